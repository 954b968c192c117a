//! What a rule may ask about the path, and how its answer becomes a finding.
//!
//! A fault inside a followed callee is reported at the call in the function under analysis, whose values make it real.

use super::event::{Access, Grounds};
use super::state::{FOR_GOOD, Hunger, State};
use super::trace::What;
use super::{Engine, Region, Site};
use crate::domain::{Kind, Stamp, Term, Value};
use crate::program::EntityId;
use crate::summary::Report;
use coretrace_finding::{Confidence, Finding, Note, Place, Rule, Severity};
use coretrace_ir::{Op, Operand, TypeKind, VariableId};

/// How many of a path's choices, the latest, a finding shows.
const CHOICES_SHOWN: usize = 8;

pub struct Query<'q, 'a> {
    engine: &'q Engine<'a>,
    state: &'q State,
}

/// A finding in the making.
pub struct Draft {
    rule: &'static Rule,
    finding: Finding,
    since: Stamp,
    at: Option<Stamp>,
    here: Option<&'static str>,
    whatever_callee: bool,
    about: Option<Term>,
    notes: Vec<(Stamp, String)>,
}

impl Draft {
    pub fn new(rule: &'static Rule, message: String) -> Self {
        Self {
            rule,
            finding: rule.finding(Place::default(), message),
            since: 0,
            at: None,
            here: None,
            whatever_callee: false,
            about: None,
            notes: Vec::new(),
        }
    }

    pub fn cwe(mut self, cwe: u32) -> Self {
        self.finding.cwe = Some(cwe);
        self
    }

    /// Lowers it to this severity.
    pub fn severity(mut self, severity: Severity) -> Self {
        self.finding.severity = self.finding.severity.min(severity);
        self
    }

    pub fn subject(mut self, name: Option<String>) -> Self {
        self.finding.subject = name.unwrap_or_default();
        self
    }

    /// The rule speaks of this object only once in a function.
    pub fn about(self, object: Term) -> Self {
        Self { about: Some(object), ..self }
    }

    /// Places it at an earlier moment of the path.
    pub fn at(self, stamp: Stamp) -> Self {
        Self { at: Some(stamp), ..self }
    }

    /// It rests on what was so at this moment, and is dropped if the path has been in doubt since.
    pub fn since(self, stamp: Stamp) -> Self {
        Self { since: stamp, ..self }
    }

    pub fn note(mut self, stamp: Stamp, message: impl Into<String>) -> Self {
        self.notes.extend((stamp != 0).then(|| (stamp, message.into())));
        self
    }

    /// A note at the place that the path has reached, for a finding that is placed earlier.
    pub fn note_here(self, message: &'static str) -> Self {
        Self { here: Some(message), ..self }
    }

    /// The caller is at fault even if only some paths of its callee show it.
    pub fn whatever_callee(self) -> Self {
        Self { whatever_callee: true, ..self }
    }

    /// [`since`](Self::since) and [`note`](Self::note) for one moment.
    pub fn evidence(self, stamp: Stamp, message: impl Into<String>) -> Self {
        self.since(stamp).note(stamp, message)
    }

    pub fn on(self, grounds: Grounds) -> Self {
        let draft = self.since(grounds.since());
        match grounds {
            Grounds::Input(entered) => draft.note(entered, "outside input enters here"),
            Grounds::Guard(test) => draft.note(test, "this test lets the value through"),
            _ => draft,
        }
        .severity(if grounds.is_certain() { Severity::Error } else { Severity::Warning })
    }
}

impl<'q, 'a> Query<'q, 'a> {
    pub(super) fn new(engine: &'q Engine<'a>, state: &'q State) -> Self {
        Self { engine, state }
    }

    pub fn function(&self, function: EntityId) -> String {
        self.engine.program.display_name(function)
    }

    pub fn region(&self, object: Term) -> Region {
        self.engine.region(object)
    }

    pub fn number(&self, value: Value) -> Option<i64> {
        self.engine.range(self.state, value).single()
    }

    pub fn variable(&self, variable: VariableId) -> Option<String> {
        Some(self.engine.body().function.variables[variable].name.clone()).filter(|name| !name.is_empty())
    }

    pub fn expression(&self, operand: Operand) -> Option<String> {
        self.engine.namer(self.engine.here).value(operand)
    }

    /// The instruction at hand.
    pub fn current_expression(&self) -> Option<String> {
        self.expression(Operand::Inst(self.engine.here.inst?))
    }

    /// What lies at an access's address, where the function under analysis names it itself.
    pub fn place(&self, access: Access) -> Option<String> {
        (self.engine.here.activation == 0 && access.by.is_none())
            .then(|| self.engine.namer(self.engine.here).place(access.operand))?
    }

    /// A pointer's name: the caller's, if it passed the pointer down.
    pub fn pointer(&self, pointer: Value, operand: Operand) -> Option<String> {
        let engine = self.engine;
        let chain: Vec<_> = engine.chain(engine.here).collect();
        let passed = chain.last_chunk().and_then(|&[callee, call]: &[Site; 2]| {
            let base = |value: Value| engine.terms.base(value).ok_or(value.tag);
            let index = engine.activations[callee.activation as usize].arguments.iter().position(|&argument| {
                base(argument) == base(pointer)
                    || pointer.constant().is_some() && argument == Value::ZERO && argument.tag == 0
            })?;
            let Op::Call(made) = &engine.activations[0].body.function.insts[call.inst?].op else { return None };
            engine.namer(call).pointer(made.arguments[index].0).filter(|name| name != "0")
        });
        passed
            .or_else(|| engine.namer(engine.here).pointer(operand).filter(|name| name != "0" && !self.is_in_library()))
    }

    /// The name of a local or a global, or of the variable that first held a block.
    pub fn object(&self, object: Term) -> Option<String> {
        let engine = self.engine;
        let name = match *engine.terms.kind(object) {
            Kind::Slot(activation, slot) => {
                engine.activations[activation as usize].body.function.slots[slot].name.clone()
            }
            Kind::Entity(entity) if self.is_literal(object) => {
                return engine.program.body(EntityId(entity)).map(|body| self.function(body.entity));
            }
            Kind::Entity(entity) => self.function(EntityId(entity)),
            Kind::Parameter(index) => engine.activations[0].body.function.parameters[index as usize].name.clone(),
            _ => {
                let made = engine.chain(engine.birthplace(object)?).last()?;
                let result = engine.activations[0].body.function.insts[made.inst?].scalar;
                (engine.terms.traits(object).pointer == (result == Some(coretrace_ir::Scalar::Pointer)))
                    .then_some(())?;
                engine.assigned_at(made).or_else(|| {
                    engine.namer(made).value(Operand::Inst(made.inst?)).filter(|name| !name.ends_with(')'))
                })?
            }
        };
        Some(name).filter(|name| !name.is_empty())
    }

    pub fn is_literal(&self, object: Term) -> bool {
        let symbol = self.engine.entity(object).map(|entity| self.engine.program.entities[entity].symbol);
        symbol.is_some_and(|symbol| {
            symbol.global().is_none_or(|global| global.name.is_empty() && symbol.name.starts_with('.'))
        })
    }

    /// When a block or handle was acquired, or 0.
    pub fn acquired(&self, object: Term) -> Stamp {
        self.engine.resource(object).map_or(0, |resource| resource.made)
    }

    /// Whether it is a local or global number or pointer.
    pub fn is_scalar(&self, object: Term) -> bool {
        let kind = self.engine.declared_type(object).map(|(module, ty)| &module.types[ty].kind);
        matches!(kind, Some(TypeKind::Int | TypeKind::Float | TypeKind::Pointer))
    }

    /// Whether the path is one on which a callee ran out of memory.
    pub fn is_starved(&self) -> bool {
        self.state.hunger == Hunger::InCallee
    }

    /// When an object came to be.
    pub fn began(&self, object: Term) -> Stamp {
        self.engine.began(object)
    }

    /// The function that the one under analysis called at this moment.
    pub fn called_at(&self, stamp: Stamp) -> Option<String> {
        let site = self.engine.chain(self.engine.trace[stamp as usize].site).last()?;
        let Op::Call(call) = &self.engine.activations[site.activation as usize].body.function.insts[site.inst?].op
        else {
            return None;
        };
        self.engine.namer(site).value(call.callee)
    }

    /// Whether the current call is told a size.
    pub fn call_has_size(&self) -> bool {
        let op = self.engine.here.inst.map(|inst| &self.engine.body().function.insts[inst].op);
        matches!(op, Some(Op::Call(call)) if call.arguments[..call.fixed as usize].iter().any(|argument| argument.1 != coretrace_ir::Scalar::Pointer))
    }

    /// Whether the fault is in a header of the C++ library.
    pub fn is_in_library(&self) -> bool {
        self.engine.in_system_code(self.engine.here) && !self.engine.options.system
    }

    pub fn arose_in_library(&self, stamp: Stamp) -> bool {
        stamp != 0 && self.engine.in_system_code(self.engine.trace[stamp as usize].site) && !self.engine.options.system
    }

    /// Whether the user's code called the library on an iterator or a smart pointer that it had from before `since`,
    /// and that points into the object.
    pub fn is_through_stale_handle(&self, object: Term, since: Stamp) -> bool {
        let engine = self.engine;
        let entered = engine.chain(engine.here).take_while(|&site| engine.in_system_code(site)).last();
        let called =
            entered.map(|site| &engine.activations[site.activation as usize]).filter(|called| called.started > since);
        called.and_then(|called| called.arguments.first()).is_some_and(|handle| {
            let mut held = self.state.object(handle.term).into_iter().flat_map(|handle| handle.values());
            matches!(engine.terms.kind(handle.term), Kind::Slot(..))
                && engine.size(handle.term) == Some(Value::int(engine.word()))
                && held.any(|value| engine.terms.base(value) == Some(object))
        })
    }

    /// Whether library code is handling an object of its own, which it knows better than the engine does.
    pub fn is_library_business(&self, object: Term) -> bool {
        self.is_in_library() && self.engine.belongs_to_library(object)
    }
}

impl Engine<'_> {
    /// The nearest site that is in the user's code.
    fn user_site(&self, site: Site) -> Site {
        self.chain(site).find(|&site| !self.in_system_code(site)).unwrap_or(site)
    }

    fn place_of(&self, site: Site) -> Place {
        self.program.place(self.activations[site.activation as usize].body.entity, site.location)
    }

    fn note_at(&self, site: Site, message: String) -> Note {
        Note { place: self.place_of(self.user_site(site)), message }
    }

    pub(super) fn file(&mut self, state: &State, draft: Draft) {
        let Draft { rule, mut finding, since, at, here, whatever_callee, about, notes } = draft;
        let called = self.chain(self.here).take_while(|site| site.activation != 0).last();
        let is_callers = called.is_some_and(|site| since < self.activations[site.activation as usize].started);
        let is_latent = state.guess != 0 && at.is_none() && !(whatever_callee && is_callers);
        if since != 0 && since < state.doubt
            || state.doubt == FOR_GOOD
            || is_latent
            || finding.severity == Severity::Info && !self.options.advice
        {
            return;
        }
        let site = at.map_or(self.here, |stamp| self.trace[stamp as usize].site);
        let sites: Vec<Site> = self.chain(site).collect();
        let key = (rule.id, sites[sites.len() - 1].location);
        let earlier = self.reported.get(&key).copied();
        let is_repeat = about.is_some_and(|object| !self.spoken_of.insert((rule.id, object)));
        let path = self.options.formulas.then(|| state.constraints.formula(&self.terms, self.claim));
        // A report that stands for this one too may be dropped only if this path is impossible as well.
        match (earlier, &path) {
            (Some(at), Some(_)) => self.reports[at].add_path(path.as_ref()),
            (None, Some(_)) if is_repeat => {
                let alike = self.reports.iter_mut().filter(|report| report.finding.rule == rule.id);
                alike.for_each(|report| report.add_path(path.as_ref()));
            }
            _ => {}
        }
        if earlier.map_or(is_repeat, |at| self.reports[at].finding.severity >= finding.severity) {
            return;
        }
        let chain: Vec<Place> = sites.iter().rev().map(|&site| self.place_of(site)).collect();
        finding.place = chain[0].clone();
        if finding.severity < Severity::Error {
            finding.confidence =
                if finding.severity == Severity::Warning { Confidence::Medium } else { Confidence::Low };
        }
        finding.trace = self.story(state, &notes);
        finding.related =
            notes.into_iter().map(|(stamp, message)| self.note_at(self.trace[stamp as usize].site, message)).collect();
        if let Some(note) = here.map(|message| self.note_at(self.here, message.to_owned())) {
            finding.related.push(note.clone());
            finding.trace.push(note);
        }
        if let Some(&[callee, _]) = sites.last_chunk().filter(|_| at.is_none()) {
            let name = |site: Site| self.program.display_name(self.activations[site.activation as usize].body.entity);
            finding.message += &format!(", in this call to `{}`", name(callee));
            let inside = self.user_site(site);
            finding.related.extend(
                (inside.activation != 0)
                    .then(|| self.note_at(inside, format!("it happens here, in `{}`", name(inside)))),
            );
        }
        match earlier {
            Some(at) => (self.reports[at].finding, self.reports[at].chain) = (finding, chain),
            None => {
                self.reported.insert(key, self.reports.len());
                self.reports.push(Report { finding, chain, paths: path.into_iter().collect() });
            }
        }
    }

    /// The path as the user needs it: the evidence, the calls that lead to it and to the fault, and the last choices.
    fn story(&self, state: &State, notes: &[(Stamp, String)]) -> Vec<Note> {
        let site_at = |stamp: Stamp| self.trace[stamp as usize].site;
        let mut told: Vec<(Stamp, Note)> =
            notes.iter().map(|(stamp, message)| (*stamp, self.note_at(site_at(*stamp), message.clone()))).collect();
        for site in notes.iter().map(|note| site_at(note.0)).chain([self.here]).flat_map(|site| self.chain(site)) {
            let activation = &self.activations[site.activation as usize];
            if let Some(caller) = activation.caller.filter(|_| !activation.body.system) {
                told.push((
                    activation.started,
                    self.note_at(caller, format!("calls `{}`", self.program.display_name(activation.body.entity))),
                ));
            }
        }
        let visible = self.steps(state).filter(|step| self.is_active(step.1.site) && !self.in_system_code(step.1.site));
        let choices = visible.filter_map(|(stamp, step)| {
            let namer = self.namer(step.site);
            let message = match step.what {
                What::Choice { operand, truth, .. } => match namer.condition(operand, truth) {
                    Some(condition) => format!("assuming `{condition}`"),
                    None => format!("assuming that this condition is {truth}"),
                },
                What::Case { operand, value: Some(value), .. } => match namer.value(operand) {
                    Some(name) => format!("assuming `{name} == {value}`"),
                    None => format!("taking case {value}"),
                },
                What::Case { value: None, .. } => "taking none of the cases".to_owned(),
                What::Outcome { callee, value } if self.program.entities[callee].symbol.body()?.result.is_some() => {
                    format!("assuming that `{}` returns {}", self.program.display_name(callee), value.constant()?)
                }
                What::LaterTurn => "on a later turn of this loop".to_owned(),
                _ => return None,
            };
            Some((stamp, self.note_at(step.site, message)))
        });
        told.extend(choices.take(CHOICES_SHOWN));
        told.sort_by_key(|step| step.0);
        told.dedup_by_key(|step| step.0);
        told.into_iter().map(|step| step.1).collect()
    }
}
