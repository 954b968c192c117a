//! An annotation bound to a program's structs: where each tag lies, and which tags allow which type.

use super::annotation::{Annotation, Application, Case, FieldAt, FieldName, Mode, Type};
use super::set::{SAMPLES, Set};
use super::syntax::Problem;
use coretrace_ir::{Field, Module, TypeId, TypeKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// One tag of one struct.
pub struct Binding {
    pub structure: String,
    pub refiner: usize,
    pub tag_offset: i64,
    pub tag_bytes: i64,
    /// `None` where the tag tells the type of the whole object.
    pub payload_offset: Option<i64>,
}

/// A field that holds, or points to, a tagged struct with only some of its tags.
pub struct Restriction {
    pub structure: String,
    pub offset: i64,
    pub is_pointer: bool,
    pub binding: usize,
    pub ty: Type,
    pub allowed: Set,
}

pub struct Schema {
    pub(super) annotation: Annotation,
    pub(crate) samples: Vec<i64>,
    pub(crate) bindings: Vec<Binding>,
    pub(crate) restrictions: Vec<Restriction>,
    /// By refiner: the tags of each case, and those that a value whose tag is unknown is taken to have.
    cases: Vec<Vec<Set>>,
    usual: Vec<Set>,
    /// Each struct with one that it starts with, or is a downcast of.
    bases: FxHashSet<(String, String)>,
    /// The structs that the annotation names, by their bare names, unless another struct has the same.
    by_bare_name: FxHashMap<String, String>,
    /// Struct names in cases that the program never looks into.
    pub unused: Vec<Problem>,
}

pub fn structure(module: &Module, ty: TypeId) -> Option<(&str, &[Field])> {
    if let TypeKind::Struct { name, fields } = &module.types[ty].kind { Some((name, fields)) } else { None }
}

/// `Node` for `class.ns::Node<int>`.
fn bare(name: &str) -> &str {
    let name = name.trim_end_matches(".base");
    name.split('<').next().and_then(|scoped| scoped.rsplit(['.', ':']).next()).unwrap_or(name)
}

type Structs<'m> = FxHashMap<&'m str, (&'m Module, &'m [Field])>;

impl Schema {
    pub fn bind(annotation: Annotation, modules: &[&Module]) -> Result<Self, Problem> {
        let (mut structs, mut bases) = (Structs::default(), FxHashSet::default());
        for &module in modules {
            for (name, fields) in module.types.ids().filter_map(|ty| structure(module, ty)) {
                structs.entry(name).or_insert((module, fields));
                let mut inner = fields;
                while let Some((first, fields)) = inner.first().and_then(|field| structure(module, field.ty)) {
                    bases.insert((name.to_owned(), first.trim_end_matches(".base").to_owned()));
                    inner = fields;
                }
            }
        }
        let (samples, mut unused) = (samples(&annotation)?, Vec::new());
        let mut names: FxHashSet<_> = annotation.applications.iter().map(|it| &it.structure).collect();
        for case in annotation.refiners.iter().flat_map(|refiner| &refiner.cases) {
            let named = if let Type::Pointer(to) = &case.ty { to } else { &case.ty };
            let Type::Struct(name) = named else { continue };
            names.insert(name);
            if !structs.contains_key(&name[..]) {
                unused.push(case.at.problem(format!("the code never uses a field of {named}")));
            }
        }
        let is_sole =
            |name: &&String| structs.keys().all(|it| bare(it) != bare(name) || it.trim_end_matches(".base") == *name);
        let by_bare_name =
            names.into_iter().filter(is_sole).map(|name| (bare(name).to_owned(), name.clone())).collect();
        let tags_of = |case: &Case| (0..samples.len()).filter(|&at| case.condition.at(samples[at]) != 0).collect();
        let cases = annotation.refiners.iter().map(|refiner| refiner.cases.iter().map(tags_of).collect()).collect();
        let (bindings, restrictions, usual) = Default::default();
        let mut schema =
            Self { annotation, samples, bindings, restrictions, cases, usual, bases, by_bare_name, unused };
        let mut applications = std::mem::take(&mut schema.annotation.applications);
        applications.sort_by_key(|application| matches!(application.mode, Mode::Restrict { .. }));
        applications.iter().try_for_each(|application| schema.apply(application, &structs))?;
        schema.usual = (0..schema.cases.len()).map(|refiner| schema.settle(refiner)).collect::<Result<_, _>>()?;
        Ok(schema)
    }

    fn apply(&mut self, application: &Application, structs: &Structs) -> Result<(), Problem> {
        let (name, refiner) = (&application.structure, application.refiner);
        let Some(&(module, fields)) = structs.get(&name[..]) else {
            let near = structs.keys().filter(|known| bare(known).eq_ignore_ascii_case(bare(name))).min();
            let hint = near.map_or_else(
                || ": the code uses none of that name".to_owned(),
                |near| format!("; did you mean \"{near}\"?"),
            );
            return Err(application.at.problem(format!("unknown struct \"{name}\"{hint}")));
        };
        let find = |(at, field): &FieldAt| {
            let (found, wanted) = match field {
                FieldName::Index(index) => (fields.get(*index), index.to_string()),
                FieldName::Name(name) => (fields.iter().find(|field| field.name == *name), format!("\"{name}\"")),
            };
            found.ok_or_else(|| {
                let known: Vec<_> =
                    fields.iter().enumerate().map(|(index, it)| format!("{index} {}", it.name)).collect();
                at.problem(format!("unknown field {wanted}: \"{name}\" has {}", known.join(", ")))
            })
        };
        let (tag, payload_offset) = match &application.mode {
            Mode::Cast { payload, tag } => (tag, Some(find(payload)?.offset as i64)),
            Mode::Downcast { tag } => {
                for case in &self.annotation.refiners[refiner].cases {
                    match &case.ty {
                        Type::Struct(derived) => _ = self.bases.insert((derived.clone(), name.clone())),
                        Type::Void => {}
                        _ => return Err(case.at.problem("a case of a downcast must name a struct")),
                    }
                }
                (tag, None)
            }
            Mode::Restrict { field } => return self.restrict(application, module, find(field)?),
        };
        let (field, at) = (find(tag)?, tag.0);
        let (tag_offset, held) = (field.offset as i64, &module.types[field.ty]);
        if held.kind != TypeKind::Int || held.size > 8 || payload_offset == Some(tag_offset) {
            return Err(at.problem("a tag must be an integer field, other than the payload"));
        }
        let (structure, tag_bytes) = (name.clone(), held.size as i64);
        self.bindings.push(Binding { structure, refiner, tag_offset, tag_bytes, payload_offset });
        Ok(())
    }

    fn restrict(&mut self, application: &Application, module: &Module, field: &Field) -> Result<(), Problem> {
        let (parent, kept) =
            self.annotation.refiners[application.refiner].restricts.as_ref().expect("parsing saw to it");
        let held = structure(module, field.ty);
        // A pointer may share a union with another form of itself, such as an offset.
        let only = held.filter(|it| it.0.starts_with("union.")).and_then(|it| it.1.first()).unwrap_or(field);
        let (is_pointer, held) = (module.types[only.ty].kind == TypeKind::Pointer, held.map(|held| held.0));
        let fits = |binding: &Binding| binding.refiner == *parent && (is_pointer || held == Some(&binding.structure));
        let binding = self.bindings.iter().position(fits).ok_or_else(|| {
            let parent = &self.annotation.refiners[*parent].name;
            application.at.problem(format!("the field neither holds nor points to a struct that `{parent}` applies to"))
        })?;
        let allowed = self.tags_where(*parent, |ty| kept.contains(ty));
        let (structure, offset) = (application.structure.clone(), field.offset as i64);
        self.restrictions.push(Restriction { structure, offset, is_pointer, binding, ty: kept[0].clone(), allowed });
        Ok(())
    }

    /// Refuses cases that contradict each other. The usual tags have no bit set that no case reads and, where a case
    /// narrows another, match both.
    fn settle(&self, refiner: usize) -> Result<Set, Problem> {
        let cases: Vec<_> = self.annotation.refiners[refiner].cases.iter().zip(&self.cases[refiner]).collect();
        let (mut narrowed, mut both) = (Set::default(), Set::default());
        for (index, &(case, &tags)) in cases.iter().enumerate() {
            if tags.is_empty() {
                return Err(case.at.problem("no tag meets this condition"));
            }
            for &(earlier, &others) in cases[..index].iter().filter(|it| tags.meets(*it.1) && it.0.ty != case.ty) {
                if !self.is_a(&case.ty, &earlier.ty) && !self.is_a(&earlier.ty, &case.ty) {
                    let (tag, line) = (self.spell(tags & others, 1), earlier.at.line);
                    return Err(case.at.problem(format!(
                        "this case contradicts the one at line {line}: tag {tag} would be both {} and {}",
                        earlier.ty, case.ty
                    )));
                }
                (narrowed, both) = (narrowed | tags | others, both | tags & others);
            }
        }
        let is_read = |bit: &i64| {
            let differs = |case: &Case, tag| (case.condition.at(tag) != 0) != (case.condition.at(tag ^ bit) != 0);
            cases.iter().any(|case| self.samples.iter().any(|&tag| differs(case.0, tag)))
        };
        let read = (0..64).map(|bit| 1 << bit).filter(is_read).fold(0, |all, bit| all | bit);
        let plain: Set = (0..self.samples.len()).filter(|&at| self.samples[at] & !read == 0).collect();
        Ok(self.tags_where(refiner, |_| true) & plain & (both | !narrowed))
    }

    /// The annotation's struct that the source calls so.
    pub(super) fn known_as(&self, bare: &str) -> Option<&str> {
        self.by_bare_name.get(bare).map(String::as_str)
    }

    pub(super) fn is_a(&self, ty: &Type, base: &Type) -> bool {
        match (ty, base) {
            (Type::Pointer(ty), Type::Pointer(base)) => self.is_a(ty, base),
            (Type::Struct(ty), Type::Struct(base)) if ty != base => self.bases.contains(&(ty.clone(), base.clone())),
            _ => ty == base,
        }
    }

    fn tags_where(&self, refiner: usize, wanted: impl Fn(&Type) -> bool) -> Set {
        let cases = self.annotation.refiners[refiner].cases.iter().zip(&self.cases[refiner]);
        cases.filter(|case| wanted(&case.0.ty)).fold(Set::default(), |all, case| all | *case.1)
    }

    /// The tags under which the payload, or the object, may be used as `wanted`.
    pub(crate) fn allowing(&self, binding: usize, wanted: &Type) -> Set {
        let refiner = self.bindings[binding].refiner;
        let exact = self.tags_where(refiner, |held| self.is_a(held, wanted));
        match wanted {
            Type::Pointer(to) if **to == Type::Void => {
                self.tags_where(refiner, |held| matches!(held, Type::Pointer(_)))
            }
            // A type that no case names is reached through a plain pointer.
            Type::Pointer(_) if exact.is_empty() => self.tags_where(refiner, |held| {
                self.is_a(wanted, held)
                    || matches!(held, Type::Pointer(to) if matches!(**to, Type::Void | Type::Int(1)))
            }),
            _ => exact,
        }
    }

    /// The narrowest types that these tags stand for.
    pub(crate) fn held(&self, binding: usize, tags: Set) -> Vec<&Type> {
        let refiner = self.bindings[binding].refiner;
        let cases = self.annotation.refiners[refiner].cases.iter().zip(&self.cases[refiner]);
        let mut all: Vec<_> = cases.filter(|case| case.1.meets(tags)).map(|case| &case.0.ty).collect();
        all.sort();
        all.dedup();
        all.iter().copied().filter(|&ty| !all.iter().any(|&other| other != ty && self.is_a(other, ty))).collect()
    }

    /// Those of `tags` that a value is to be expected to have.
    pub(crate) fn likely(&self, binding: usize, tags: Set) -> Set {
        if tags.count() == 1 { tags } else { tags & self.usual[self.bindings[binding].refiner] }
    }

    /// The samples that a tag of this binding can be.
    pub(crate) fn domain(&self, binding: usize) -> Set {
        (0..if self.bindings[binding].tag_bytes == 1 { 256 } else { self.samples.len() }).collect()
    }

    /// The sample that stands for a tag: itself, or one that meets the same cases.
    pub(crate) fn exactly(&self, binding: usize, tag: i64) -> Set {
        let Binding { refiner, tag_bytes, .. } = self.bindings[binding];
        let (tag, cases) = (if tag_bytes == 1 { tag & 0xff } else { tag }, &self.annotation.refiners[refiner].cases);
        let alike =
            |&sample: &i64| cases.iter().all(|it| (it.condition.at(sample) != 0) == (it.condition.at(tag) != 0));
        let same = self.samples.iter().position(|&sample| sample == tag);
        same.or_else(|| self.samples.iter().position(alike)).into_iter().collect()
    }

    pub(super) fn spell(&self, tags: Set, most: usize) -> String {
        let spell = |at: usize| {
            if self.samples[at] < 10 { self.samples[at].to_string() } else { format!("{:#x}", self.samples[at]) }
        };
        let more = if most > 1 && tags.count() as usize > most { ", …" } else { "" };
        tags.members().take(most).map(spell).collect::<Vec<_>>().join(", ") + more
    }
}

/// Every byte, then the wider numbers that conditions name and, while there is room, their neighbours.
fn samples(annotation: &Annotation) -> Result<Vec<i64>, Problem> {
    let mut samples: Vec<i64> = (0..256).collect();
    for step in [0, 1, -1] {
        for case in annotation.refiners.iter().flat_map(|refiner| &refiner.cases) {
            let mut numbers = Vec::new();
            case.condition.numbers(&mut numbers);
            for number in numbers.into_iter().map(|number| number.wrapping_add(step)) {
                match (samples.contains(&number), samples.len() < SAMPLES) {
                    (false, true) => samples.push(number),
                    (false, false) if step == 0 => {
                        return Err(case.at.problem("an annotation may name at most 256 numbers outside 0 to 255"));
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(samples)
}
