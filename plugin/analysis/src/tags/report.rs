//! Says what became of each cast, and groups those that share a cause.

use super::schema::Schema;
use super::set::Set;
use super::{Observation, Use};
use crate::program::Namer;
use crate::program::{EntityId, Program};
use coretrace_finding::{Confidence, Finding, Note, Place, Rule, Severity};
use std::collections::BTreeMap;

const RULE: Rule = Rule {
    id: "TypeConfusion.TagMismatch",
    cwe: 843,
    severity: Severity::Error,
    title: "Value used as a type that its tag does not allow",
    explanation: "A union's payload is read or written, or an object is downcast, as a type that its tag does not stand \
        for. It is an error where the path shows the tag to be another, and a warning where nothing on the path has tested \
        it. The rule speaks only of the structs that an annotation (`--annot`) describes.\n\n\
        Test the tag first, use the member that goes with it, or store the tag that goes with the value.",
};

pub static RULES: &[&Rule] = &[&RULE];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Safe,
    /// The function's callers are asked instead.
    Required,
    /// It could not be proved, and nothing speaks against it.
    Unproved,
    Unchecked,
    Wrong,
}

/// A use of a payload, a tag or a downcast, or a call that leads to one, with its worst verdict on any path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cast {
    pub place: Place,
    /// What is used, as the source names it.
    pub subject: String,
    /// The type that it is used as.
    pub ty: String,
    pub verdict: Verdict,
    pub message: String,
    /// Where a callee makes the use.
    pub origin: Option<Place>,
    /// The tags that it can meet, and those that allow it.
    pub state: String,
}

pub(super) fn casts(program: &Program, schema: &Schema, function: EntityId, seen: &[Observation]) -> Vec<Cast> {
    let mut worst: BTreeMap<_, (&Observation, Set)> = BTreeMap::new();
    for it in seen {
        let held = worst
            .entry((it.inst, it.demand.origin, it.demand.binding, it.demand.how, &it.demand.want.ty))
            .or_insert((it, it.tags));
        match it.verdict.cmp(&held.0.verdict) {
            std::cmp::Ordering::Greater => *held = (it, it.tags),
            std::cmp::Ordering::Equal => held.1 = held.1 | it.tags,
            std::cmp::Ordering::Less => {}
        }
    }
    worst.into_values().filter_map(|(it, tags)| cast(program, schema, function, it, tags)).collect()
}

fn cast(program: &Program, schema: &Schema, function: EntityId, seen: &Observation, all: Set) -> Option<Cast> {
    let Observation { inst, demand, verdict, .. } = seen;
    let (body, home) = (program.body(function)?, program.body(demand.origin.0)?);
    let (namer, is_own) = (Namer::new(program, home), demand.origin == (function, *inst));
    let is_pointer = matches!(demand.how, Use::Downcast | Use::Restrict);
    let name = if is_pointer { namer.value(demand.pointer) } else { namer.place(demand.pointer) };
    let structure = super::Type::Struct(schema.bindings[demand.binding].structure.clone()).described();
    let what = name.as_ref().map_or_else(|| format!("a {structure}"), |name| format!("`{name}`"));
    let (ty, tags) = (demand.want.ty.described(), schema.likely(demand.binding, all));
    let action = match demand.how {
        Use::Read => format!("reads {what} as {ty}"),
        Use::Write => format!("writes {what} as {ty}"),
        Use::Retag => format!("sets {what} to stand for {ty} and stores no such payload"),
        Use::Downcast => format!("casts {what} to {ty}"),
        Use::Restrict => format!("puts {what} in a field that is restricted to {ty}"),
        Use::Untyped => format!("uses {what} through its address or as an array"),
    };
    let others = tags & !demand.want.allowed;
    let mut held: Vec<_> = schema.held(demand.binding, others).iter().map(|ty| ty.described()).collect();
    held.dedup();
    let held = match &held[..] {
        [] => "no type".to_owned(),
        [first, second, _, _, ..] => format!("{first}, {second} and more"),
        all => all.join(" or "),
    };
    let tag = if demand.how == Use::Retag { "the tag before" } else { "its tag" };
    let reason = match verdict {
        _ if demand.how == Use::Untyped => ", which is not checked against its tag".to_owned(),
        Verdict::Safe => ", which its tag allows".to_owned(),
        Verdict::Required => ", which its callers answer for".to_owned(),
        Verdict::Wrong => format!(", but {tag} is {}, which stands for {held}", schema.spell(others, 4)),
        _ if all == schema.domain(demand.binding) => format!(", but nothing has tested {tag}"),
        _ => format!(", but {tag} can be {}, which stands for {held}", schema.spell(others, 4)),
    };
    let who = if is_own {
        String::new()
    } else {
        format!("this call leads to `{}`, which ", program.display_name(home.entity))
    };
    let allowed = schema.likely(demand.binding, demand.want.allowed);
    Some(Cast {
        place: program.place(function, body.function.insts[*inst].location),
        subject: name.unwrap_or_default(),
        ty,
        verdict: *verdict,
        message: format!("{who}{action}{reason}"),
        origin: (!is_own).then(|| program.place(home.entity, home.function.insts[demand.origin.1].location)),
        state: format!("tag in {{{}}}, allowed {{{}}}", schema.spell(tags, 32), schema.spell(allowed, 32)),
    })
}

/// One finding for each wrong cast, and one for each value that a function takes for a type on trust: those uses, and
/// the calls that lead to them. With `debug`, each message ends with the cast's state.
pub fn findings<'c>(casts: impl IntoIterator<Item = &'c Cast>, debug: bool) -> Vec<Finding> {
    let mut groups: BTreeMap<_, Vec<&Cast>> = BTreeMap::new();
    for cast in casts {
        let Place { file, function, .. } = cast.origin.as_ref().unwrap_or(&cast.place);
        let cause = if cast.verdict == Verdict::Wrong {
            Err(&cast.place)
        } else {
            Ok((file, function, &cast.subject, &cast.ty))
        };
        groups.entry((cause, cast.verdict)).or_default().push(cast);
    }
    // A report keeps one finding of a value at a place, and a call may lead to several uses of one.
    let mut leading: BTreeMap<_, Vec<&Cast>> = BTreeMap::new();
    for mut group in groups.into_values() {
        group.sort_by_key(|&cast| (cast.origin.is_some(), cast));
        group.dedup_by_key(|cast| (&cast.place, &cast.origin));
        leading.entry((&group[0].place, &group[0].subject, group[0].verdict)).or_default().extend(group);
    }
    let text = |cast: &Cast| if debug { format!("{} [{}]", cast.message, cast.state) } else { cast.message.clone() };
    let finding = |group: Vec<&Cast>| {
        let (first, rest) = (group[0], &group[1..]);
        let (severity, confidence) = match first.verdict {
            Verdict::Wrong => (Severity::Error, Confidence::High),
            Verdict::Unchecked => (Severity::Warning, Confidence::Medium),
            _ => (Severity::Warning, Confidence::Low),
        };
        let origin =
            |cast: &Cast| cast.origin.clone().map(|place| Note { place, message: "it happens here".to_owned() });
        let also = |cast: &Cast| Note { place: cast.place.clone(), message: format!("also: {}", text(cast)) };
        let is_new = |cast: &&Cast| cast.origin != first.origin && cast.origin.as_ref() != Some(&first.place);
        let others = rest.iter().flat_map(|cast| [Some(also(cast)), Some(*cast).filter(is_new).and_then(origin)]);
        let (subject, related) = (first.subject.clone(), [origin(first)].into_iter().chain(others).flatten().collect());
        Finding { severity, confidence, subject, related, ..RULE.finding(first.place.clone(), text(first)) }
    };
    leading.into_values().map(finding).collect()
}
