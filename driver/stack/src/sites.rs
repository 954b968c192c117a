//! Where a call through a pointer goes: what the model states, or else what the points-to analysis finds.

use crate::Input;
use crate::graph::{Context, Gap};
use crate::image::Names;
use crate::link::{Id, Linked};
use crate::model::Name;
use crate::pointers::Site;
use crate::premises::unseen_statements;
use coretrace_ir::{Function, InstId, Scalar};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::rc::Rc;

/// A function whose address the build takes where the facts do not show it.
pub struct Unexplained {
    pub name: String,
    pub function: Option<Id>,
}

/// Marks the globals that the image's code without a source names, and those that only the build's compiler sees assigned.
pub fn mark_set_elsewhere(linked: &mut Linked, input: &Input, image: Option<&Names>) {
    let named = input.image.zip(image).into_iter().flat_map(|(image, names)| names.named_without_source(image));
    for id in Vec::from_iter(named.filter_map(|name| linked.find(name))) {
        linked.entities[id].is_set_elsewhere = true;
    }
    let assigned: FxHashSet<_> = unseen_statements(input).filter_map(|it| it.assigned.as_ref()).collect();
    for entity in &mut linked.entities {
        entity.is_set_elsewhere |= entity.symbol.global().is_some_and(|global| assigned.contains(&global.name));
    }
}

/// Those that the model does not account for.
pub fn unexplained(linked: &Linked, input: &Input, image: Option<&Names>) -> Vec<Unexplained> {
    let code = || input.generated.iter().flat_map(|generated| generated.code.iter().flatten());
    let function = |name: &str| linked.ids().find(|&id| linked.is_function(id) && linked.name(id) == name);
    let is_function = |name: &&str| match input.image {
        Some(image) => image.names().any(|own| own == *name),
        None => function(name).is_some() || code().any(|code| code.routines.iter().any(|it| it.name == *name)),
    };
    let mut names: BTreeSet<_> =
        code().flat_map(|code| &code.unseen_uses.names).map(String::as_str).filter(is_function).collect();
    names.extend(input.image.zip(image).into_iter().flat_map(|(image, names)| names.unexplained(image, linked)));
    names.retain(|name| !input.model.explains(name));
    names.into_iter().map(|name| Unexplained { name: name.to_owned(), function: function(name) }).collect()
}

#[derive(Default)]
pub struct Targets<'l> {
    pub functions: Rc<[Id]>,
    /// The names that stand for no function of the facts.
    pub others: Vec<&'l str>,
    pub gaps: Vec<Gap>,
}

impl<'l> Context<'l, '_> {
    /// What the model says that a function's pointers lead to.
    pub fn stated_targets(&self, caller: &str) -> Option<Targets<'l>> {
        self.model.calls(caller).map(|names| self.named(&names))
    }

    fn named(&self, names: &[&'l Name]) -> Targets<'l> {
        let (linked, mut functions, mut others) = (self.linked, Vec::new(), Vec::new());
        for name in names {
            let before = functions.len();
            functions.extend(linked.ids().filter(|&id| linked.is_function(id) && name.matches(linked.name(id))));
            others.extend((functions.len() == before).then_some(name.text.as_str()));
        }
        Targets { functions: functions.into(), others, gaps: Vec::new() }
    }

    /// The targets of each of a function's calls through pointers.
    pub fn pointer_calls(&self, function: Id) -> Vec<Targets<'l>> {
        let sites = self.pointers.calls.get(&function).map_or(&[][..], Vec::as_slice);
        let one = |(inst, site): &(InstId, Site)| {
            let stated = self.model.calls_at(|| self.linked.place_of(function, Some(*inst)));
            let stated = stated.map(|names| self.named(&names));
            stated
                .or_else(|| self.stated_targets(self.linked.name(function)))
                .unwrap_or_else(|| self.seen(function, *inst, site))
        };
        sites.iter().map(one).collect()
    }

    fn seen(&self, function: Id, inst: InstId, site: &Site) -> Targets<'l> {
        let mut targets = Targets { functions: site.targets.clone(), ..Targets::default() };
        let arguments: Vec<Scalar> = self.linked.call_at(function, inst).arguments.iter().map(|it| it.1).collect();
        let fits = |body: Option<&Function>| {
            body.is_none_or(|body| body.variadic || body.parameters.iter().map(|it| &it.scalar).eq(&arguments))
        };
        if self.pointers.unset.contains(&(function, inst)) {
            let is_uncalled = |id: &Id| self.pointers.uncalled.binary_search(id).is_ok();
            targets.functions = site.targets.iter().copied().filter(is_uncalled).collect();
            targets.gaps.push(Gap::Unset((function, inst)));
        } else if let Some(vendors) = self.vendors_callbacks.as_ref().filter(|_| site.is_open_by_alias) {
            // The image holds all that unread code can hand out: its own functions, and those that it was given.
            let handed = self.pointers.handed.values().flatten().copied().filter(|&id| fits(self.linked.body(id)));
            targets.functions = site.targets.iter().copied().chain(handed).collect();
            targets.others.extend(vendors);
            let text = "calls a pointer, which is taken not to lead into the C library or out of the image";
            targets.gaps.push(Gap::Premise(text.to_owned()));
        } else if site.is_open {
            targets.gaps.push(Gap::OpenCall(Some((function, inst))));
        }
        targets
            .gaps
            .extend(self.premises.of_calls.get(&(function, inst)).into_iter().flatten().cloned().map(Gap::Premise));
        for Unexplained { name, function: known } in self.unexplained {
            let body = known.and_then(|id| self.linked.body(id));
            if fits(body) {
                targets.others.extend(body.is_none().then_some(name.as_str()));
                targets.functions = targets.functions.iter().copied().chain(known.filter(|_| body.is_some())).collect();
                let why =
                    format!("the build takes the address of `{name}` where the sources, as clang reads them, do not");
                targets.gaps.push(Gap::Doubt(why));
            }
        }
        targets
    }

    /// The functions with such parameters, and an `int` for their result, that a library may find in its structs.
    pub fn escaped_with(&self, parameters: &[Scalar]) -> Targets<'l> {
        let fits = |&id: &Id| {
            let body = self.linked.body(id).filter(|body| body.result == Some(Scalar::Int(32)));
            body.is_some_and(|body| body.parameters.iter().map(|it| &it.scalar).eq(parameters))
        };
        Targets { functions: self.pointers.escaped.iter().copied().filter(fits).collect(), ..Targets::default() }
    }

    /// Whether a function's address goes where it is not followed.
    pub fn has_escaped(&self, function: Id) -> bool {
        self.pointers.escaped.binary_search(&function).is_ok()
    }
}
