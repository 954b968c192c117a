//! What a branch tells of the tags that its condition reads.

use super::Schema;
use super::tracker::{known, known_on};
use crate::domain::Terms;
use crate::domain::{Kind, Term, Value, fold};
use crate::heap::State;
use crate::tags::known::Fact;
use crate::tags::set::Set;
use coretrace_ir::Binary;
use smallvec::SmallVec;

const DEEPEST: u8 = 12;

pub struct Conditions<'c> {
    pub schema: &'c Schema,
    pub terms: &'c Terms,
}

impl Conditions<'_> {
    fn tags_in(&self, state: &State, value: Value) -> SmallVec<[(Term, Fact); 2]> {
        let mut found = SmallVec::<[(Term, Fact); 2]>::new();
        self.terms.visit_sources(value, &mut |atom| {
            let fact = known_on(state).and_then(|known| known.of(Value::of(atom)));
            if found.iter().all(|it| it.0 != atom) {
                found.extend(fact.map(|fact| (atom, fact)));
            }
        });
        found
    }

    /// Says whether the path is still possible.
    pub fn learn(&self, state: &mut State, condition: Value, truth: bool) -> bool {
        match self.tags_in(state, condition)[..] {
            [(atom, fact)] => {
                let tested = self.tags_where(fact.binding, condition, atom, |result| (result & 1 != 0) == truth);
                tested.is_none_or(|tested| self.narrow(state, atom, tested) && self.pass_on(state))
            }
            [_, _] if truth == (condition.scale > 0) => {
                let Kind::IsZero(difference) = *self.terms.kind(condition.term) else { return true };
                let [(left, first), (right, second)] = self.terms.parts(difference)[..] else { return true };
                let sides =
                    [Value::of(left), Value::of(right)].map(|side| Some((side, self.tags_in(state, side).first()?.0)));
                if let [Some(left), Some(right)] = sides
                    && (first, difference.offset) == (-second, 0)
                {
                    known(state).equal.push([left, right]);
                }
                self.pass_on(state)
            }
            _ => true,
        }
    }

    /// Narrows each tag to what those that it equals can be.
    fn pass_on(&self, state: &mut State) -> bool {
        let pairs = known_on(state).into_iter().flat_map(|known| &known.equal).flat_map(|&[a, b]| [[a, b], [b, a]]);
        pairs.collect::<Vec<_>>().into_iter().all(|[from, to]| {
            let narrowed = || {
                let (known, schema) = (known_on(state)?, self.schema);
                let (source, target) = (known.of(Value::of(from.1))?, known.of(Value::of(to.1))?);
                let result = |at: usize| self.at_tag(from.0, (from.1, schema.samples[at]), DEEPEST);
                let results: Vec<_> = source.tags.members().map(result).collect::<Option<_>>()?;
                self.tags_where(target.binding, to.0, to.1, |result| results.contains(&result))
            };
            narrowed().is_none_or(|tags| self.narrow(state, to.1, tags))
        })
    }

    fn narrow(&self, state: &mut State, atom: Term, tested: Set) -> bool {
        // A wide tag may be tested for a value that is no sample.
        if tested.is_empty() {
            return true;
        }
        for fact in known(state).facts.iter_mut().filter(|fact| fact.value == Some(Value::of(atom))) {
            let is_byte = self.schema.bindings[fact.binding].tag_bytes == 1;
            match fact.tags.meets(tested) {
                false if fact.certain && is_byte => return false,
                false if !fact.certain => (fact.tags, fact.certain) = (tested, true),
                _ => (fact.tags, fact.certain) = (fact.tags & tested, fact.certain || tested.within(fact.tags)),
            }
        }
        true
    }

    /// The tags for which `value` passes a test. `None` if it depends on more than the tag.
    fn tags_where(&self, binding: usize, value: Value, atom: Term, test: impl Fn(i64) -> bool) -> Option<Set> {
        let schema = self.schema;
        let passes =
            |at: usize| self.at_tag(value, (atom, schema.samples[at]), DEEPEST).map(|it| test(it).then_some(at));
        schema.domain(binding).members().map(passes).filter_map(|it| it.map_or(Some(None), |it| it.map(Some))).collect()
    }

    /// What a value is when an atom is this tag.
    fn at_tag(&self, value: Value, tag: (Term, i64), levels: u8) -> Option<i64> {
        let of = |value| self.at_tag(value, tag, levels.checked_sub(1)?);
        self.terms.parts(value).into_iter().try_fold(value.offset, |sum, (atom, scale)| {
            let part = match *self.terms.kind(atom) {
                _ if atom == tag.0 && self.terms.traits(atom).range.high == i8::MAX.into() => (tag.1 as i8).into(),
                _ if atom == tag.0 => tag.1,
                Kind::Wrap { value, bits, signed } => {
                    let shift = if signed { Binary::AShr } else { Binary::LShr };
                    fold(shift, of(value)? << (64 - bits), (64 - bits).into())?
                }
                Kind::Binary(op @ (Binary::Shl | Binary::LShr | Binary::AShr), a, b, _) => {
                    fold(op, of(a)?, of(b)? & 63)?
                }
                Kind::Binary(op, a, b, _) => fold(op, of(a)?, of(b)?)?,
                Kind::IsZero(value) => (of(value)? == 0).into(),
                Kind::IsNegative(value) => (of(value)? < 0).into(),
                Kind::IsBelow(a, b) => ((of(a)? as u64) < of(b)? as u64).into(),
                _ => return None,
            };
            Some(sum.wrapping_add(part.wrapping_mul(scale)))
        })
    }
}
