//! Where a buffer of unknown size ends, on the word of the code that walks it: at the limit that its reads are tested
//! against, or at its terminator.

use super::Executor;
use super::event::{Access, Event, Grounds, Mode};
use crate::domain::{Constraints, Kind, Solver, Stamp, Term, Value};
use crate::heap::{Heap, State, Target};
use crate::program::{block_of, is_required, spelling};
use crate::trace::Step;
use crate::trace::What;
use coretrace_ir::Function;
use coretrace_ir::{InstId, Op, Operand};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// How many ends are kept, the latest, and how many of a path's latest steps can be the test of a read.
const ENDS: usize = 12;
const GUARDS: usize = 2;
const TESTS: usize = 12;
/// How many merged paths are looked at for one read.
const WAYS: usize = 6;

#[derive(Default)]
pub struct Ends {
    limits: Vec<Limit>,
    /// The objects that a loop reads until it meets a zero.
    strings: Vec<Term>,
    /// Those of which any byte is compared with zero.
    terminated: FxHashSet<Term>,
}

#[derive(Clone, Copy)]
struct Limit {
    /// The address after a buffer's last byte, and the atom that sets it.
    end: Value,
    atom: Term,
    /// The spelling of the pointer or the index that is tested against it.
    cursor: u64,
}

fn cursor(function: &Function, address: Operand) -> u64 {
    match address {
        Operand::Inst(inst) if let Op::Element { index: index @ Operand::Inst(_), .. } = function.insts[inst].op => {
            spelling(function, index)
        }
        _ => spelling(function, address),
    }
}

fn tests_cursor(function: &Function, step: &Step, cursor: u64) -> bool {
    let What::Choice { operand: Operand::Inst(test), .. } = step.what else { return false };
    let is_it = |side| spelling(function, side) == cursor;
    step.site.frame == 0
        && matches!(function.insts[test].op, Op::Compare { left, right, .. } if is_it(left) || is_it(right))
}

/// A byte that a path has tested.
pub struct Tested {
    /// From the pointer at hand, where that is constant.
    distance: Option<i64>,
    byte: Value,
    stamp: Stamp,
    is_loop_test: bool,
}

impl Executor<'_> {
    pub(super) fn check_ends(&mut self, state: &State, access: Access, target: Target) {
        let is_unbounded = self.heap.size(target.base).is_none() && self.heap.view_of(access.pointer).is_none();
        if is_unbounded && access.bytes == Value::int(1) && access.by.is_none() {
            self.check_last_byte(state, access, target);
        }
        if self.trace.here.frame != 0
            || access.bytes != Value::int(1)
            || access.by.is_some()
            || !is_unbounded
            || self.is_silent()
        {
            return;
        }
        let cursor = cursor(self.trace.body().function, access.operand);
        let is_guarded = access.mode == Mode::Read && self.learn_limit(state, access, cursor);
        for at in 0..self.ends.limits.len() {
            let Limit { end, atom, cursor: own } = self.ends.limits[at];
            // An index that walks a counted buffer beside a string is tested for the buffer's sake.
            let is_shared =
                self.ends.limits.iter().any(|it| (it.atom, it.cursor) == (atom, own) && it.end.term != end.term);
            if is_shared && self.ends.terminated.contains(&target.base) {
                continue;
            }
            let excess = self.heap.terms.subtract(access.pointer, end).plus(1);
            let range = state.constraints.tight_range(&self.heap.terms, excess);
            if (range.low == 1 || range.high == 1) && (access.mode == Mode::Write || excess.constant().is_some()) {
                // The code counts on there being more, such as a terminator.
                self.ends.limits[at].end = end.plus(1);
            } else if own != cursor
                || is_guarded
                || range.high < 1
                || access.mode == Mode::Write
                || self.is_in_macro(state)
            {
            } else if let Some(test) = self.last_test_of(state, atom) {
                let event = |is_found| Event::PastEnd { access, test, is_string: false, is_found, is_tainted: false };
                let found = self.found_at_end(state, excess, test);
                match found.filter(|_| !self.is_behind_test(state, self.ends.limits[at], range.low == 1)) {
                    Some(there) => self.announce(&there, &event(true)),
                    None if range.high == 1 => self.announce_where(state, excess, &event(false)),
                    None => {}
                }
            }
        }
        if access.mode == Mode::Read && !self.is_in_macro(state) {
            self.check_terminator(state, access, target.base);
        }
    }

    pub(super) fn note_zero_test(&mut self, tested: Value) {
        let bytes = self.heap.terms.atoms(tested).filter_map(|atom| match *self.heap.terms.kind(atom) {
            Kind::Load { base, bytes: 1, .. } => Some(base),
            _ => None,
        });
        self.ends.terminated.extend(bytes);
    }

    /// `text[strlen(text) - 1]`, where nothing shows that the text has a last character.
    fn check_last_byte(&mut self, state: &State, access: Access, Target { base, offset, .. }: Target) {
        let is_length = |atom| matches!(*self.heap.terms.kind(atom), Kind::Length { base: own, offset, unit: 1, .. } if (own, offset) == (base, Value::ZERO));
        let Some((length, 1)) = self.heap.terms.parts(offset).into_iter().find(|part| is_length(part.0)) else {
            return;
        };
        let range = self.heap.range(state, offset);
        let tested = self.tested_bytes(state, Value::of(base));
        if offset.offset != -1 || range.low >= 0 || !tested.is_empty() || self.trace.in_system_code(self.trace.here) {
            return;
        }
        let (traits, mut is_measured) = (self.heap.terms.traits(length), false);
        for (condition, _) in self.trace.path(state).take(TESTS).filter_map(|step| step.1.assumption()) {
            self.heap.terms.visit_sources(condition, &mut |atom| {
                is_measured |= matches!(self.heap.terms.kind(atom), Kind::Length { .. })
            });
        }
        let grounds = match self.last_test_of(state, length) {
            Some(test) if range.high < 0 => Grounds::Guard(test),
            _ if offset.term != length || state.constraints.is_sanitised(length) || is_measured => return,
            _ if traits.taint != 0 => Grounds::Taint(traits.taint),
            _ if self.trace.here.frame == 0 => Grounds::Certain(0),
            _ => return,
        };
        let excess = self.heap.terms.scale(offset, -1);
        self.announce_where(state, excess, &Event::BeforeStart { access, grounds });
    }

    /// Those of the merged paths on which a test has found the cursor to be at the end.
    fn found_at_end(&mut self, state: &State, excess: Value, since: Stamp) -> Option<State> {
        self.unmerged(state, excess).into_iter().take(WAYS).find_map(|(guard, excess)| {
            let Heap { terms, guards, .. } = &mut self.heap;
            let there =
                guards.latest_tests(guard, TESTS).into_iter().filter(|_| excess.constant().is_none()).find_map(
                    |test| {
                        let condition = test.condition?;
                        let truth = [false, true].into_iter().find(|&truth| {
                            let mut alone = Constraints::default();
                            Solver { terms, constraints: &mut alone }.assume_truth(condition, truth)
                                && alone.tight_range(terms, excess).low == 1
                        })?;
                        guards.only_if(guard, test, truth).map(|guard| State { guard, ..state.clone() })
                    },
                )?;
            self.witness(&there, since, None).is_ok().then_some(there)
        })
    }

    /// Whether only one side of a recent test leads to the read at hand: the cursor's latest, or one that holds it to
    /// another limit than this.
    fn is_behind_test(&self, state: &State, Limit { atom, cursor, .. }: Limit, is_at_end: bool) -> bool {
        let (function, Some(read)) = (self.trace.body().function, self.trace.here.inst) else { return false };
        let tests =
            self.trace.path(state).take(TESTS).map(|step| step.1).filter(|step| tests_cursor(function, step, cursor));
        tests.enumerate().any(|(age, step)| {
            let What::Choice { condition, operand, truth } = step.what else { return false };
            let shape = |atom| self.heap.terms.shape(Value::of(atom));
            let mut is_other = true;
            self.heap.terms.visit_sources(condition, &mut |source| is_other &= shape(source) != shape(atom));
            (is_other || age == 0 && !is_at_end) && is_required(function, operand, truth, read)
        })
    }

    /// A macro that tests a byte and reads on, as a decoder of UTF-8 does, knows its data.
    fn is_in_macro(&self, state: &State) -> bool {
        self.trace
            .path(state)
            .take(TESTS)
            .any(|step| step.1.assumption().is_some() && step.1.site.location == self.trace.here.location)
    }

    fn last_test_of(&self, state: &State, limit: Term) -> Option<Stamp> {
        let mut steps = self.trace.path(state).take(TESTS).filter(|step| step.1.site.frame == 0);
        steps
            .find(|step| step.1.assumption().is_some_and(|it| self.heap.terms.mentions(it.0, limit)))
            .map(|step| step.0)
    }

    /// A test of `cursor < limit` just before a read at the cursor says where the buffer ends. Returns whether there is one.
    fn learn_limit(&mut self, state: &State, Access { pointer, operand, .. }: Access, cursor: u64) -> bool {
        let function = self.trace.body().function;

        // In a loop that only scans, a count that goes down as the cursor goes up is of what is left.
        let nest = &self.trace.body().layout.nest;
        let within = self.trace.here.inst.and_then(|inst| nest.innermost[block_of(function, inst)]);
        let only_scans = within.is_some_and(|within| nest.loops[within].effects.is_empty())
            && matches!(operand, Operand::Inst(it) if matches!(function.insts[it].op, Op::Get(_)));
        let counts_down = |step: &Step| {
            only_scans && step.assumption().is_some_and(|it| matches!(self.heap.terms.kind(it.0.term), Kind::IsZero(_)))
        };
        let steps = self
            .trace
            .path(state)
            .take(GUARDS)
            .filter(|step| tests_cursor(function, step.1, cursor) || counts_down(step.1));
        let tests: SmallVec<[_; GUARDS]> = steps.filter_map(|step| step.1.assumption()).collect();
        let (terms, mut is_guarded) = (&mut self.heap.terms, false);
        for (condition, truth) in tests {
            // It is at least 1 here.
            let room = match (*terms.kind(condition.term), truth == (condition.scale > 0)) {
                (Kind::IsNegative(gap), true) => terms.scale(gap, -1),
                (Kind::IsNegative(gap), false) => gap.plus(1),
                (Kind::IsZero(left), false)
                    if terms.parts(left).iter().any(|it| it.1 < 0 && *terms.kind(it.0) == Kind::Counter) =>
                {
                    left
                }
                (Kind::IsBelow(cursor, limit), true) => terms.subtract(limit, cursor),
                (Kind::IsBelow(limit, cursor), false) => terms.subtract(limit, cursor).plus(1),
                _ => continue,
            };
            let (moving, parts) = (terms.parts(pointer), terms.parts(room));
            let limit = parts.iter().find(|part| part.1 == 1 && moving.iter().all(|own| own.0 != part.0));
            let (Some(&(limit, _)), true) = (limit, parts.iter().any(|part| moving.contains(&(part.0, -part.1))))
            else {
                continue;
            };
            let end = terms.add(pointer, room);
            is_guarded = true;
            let is_open = |atom| {
                matches!(terms.kind(atom), Kind::Counter | Kind::Length { .. })
                    || terms.traits(atom).imprecise && terms.arms(atom).is_empty()
            };
            let is_new = self.ends.limits.iter().all(|known| known.end.term != end.term);
            // A limit from which something is taken off only leaves room for that.
            if is_new && !terms.atoms(end).any(is_open) && terms.parts(end).iter().all(|part| part.1 > 0) {
                self.ends.limits.drain(..(self.ends.limits.len() + 1).saturating_sub(ENDS));
                self.ends.limits.push(Limit {
                    end: Value { offset: end.offset.max(0), tag: 0, ..end },
                    atom: limit,
                    cursor,
                });
            }
        }
        is_guarded
    }

    /// The bytes of a pointer's object that the path has lately tested, the latest first.
    pub(super) fn tested_bytes(&mut self, state: &State, pointer: Value) -> SmallVec<[Tested; 4]> {
        let Some((object, at)) = self.heap.terms.split(pointer) else { return SmallVec::new() };
        let (terms, mut found) = (&self.heap.terms, SmallVec::new());
        for (stamp, step) in self.trace.path(state).take(TESTS) {
            let mut note = |atom| match *terms.kind(atom) {
                Kind::Load { base, offset, bytes: 1, .. } if base == object => {
                    let distance = ((offset.term, offset.scale) == (at.term, at.scale))
                        .then(|| offset.offset.wrapping_sub(at.offset));
                    found.push(Tested {
                        distance,
                        byte: Value::of(atom),
                        stamp,
                        is_loop_test: self.trace.is_loop_guard(step),
                    });
                }
                _ => {}
            };
            // A character's class is looked up in a table.
            terms.visit_sources(
                step.assumption().map_or(Value::ZERO, |it| it.0),
                &mut |atom| match *terms.kind(atom) {
                    Kind::Load { base, offset, .. } if base != object => terms.visit_sources(offset, &mut note),
                    _ => note(atom),
                },
            );
            if matches!(step.what, What::Outcome { .. } | What::LaterIteration) {
                break;
            }
        }
        found
    }

    /// A walk through a string may not step over a byte that can be the terminator.
    fn check_terminator(&mut self, state: &State, access: Access, object: Term) {
        let tested = self.tested_bytes(state, access.pointer);
        let is_zero = |it: &Tested| self.heap.range(state, it.byte).single() == Some(0);
        let may_be_zero = |it: &Tested| state.constraints.may_be(&self.heap.terms, it.byte, 0);
        let ends_at_zero = |it: &Tested| {
            let condition = self.trace.step(it.stamp).assumption().map(|it| *self.heap.terms.kind(it.0.term));
            it.is_loop_test && condition == Some(Kind::IsZero(it.byte)) && !may_be_zero(it)
        };
        if !self.ends.strings.contains(&object) {
            if !tested.iter().any(ends_at_zero) {
                return;
            }
            self.ends.strings.push(object);
        }
        let Some(last) =
            tested.iter().max_by_key(|it| it.distance).filter(|_| tested.iter().all(|it| it.distance.is_some()))
        else {
            return;
        };
        let is_found = is_zero(last);
        if last.distance == Some(if is_found { -1 } else { -2 }) && (is_found || self.is_uninterrupted(last.stamp)) {
            let is_tainted = self.heap.terms.traits(last.byte.term).taint != 0;
            self.announce(state, &Event::PastEnd { access, test: last.stamp, is_string: true, is_found, is_tainted });
        }
    }

    /// Whether no call lies in the text between a test and here, or anywhere in the loop around them. One could have
    /// looked at the bytes in between.
    fn is_uninterrupted(&self, test: Stamp) -> bool {
        let (body, step) = (self.trace.body(), self.trace.step(test));
        let (What::Choice { operand: Operand::Inst(from), .. } | What::Case { operand: Operand::Inst(from), .. }) =
            step.what
        else {
            return false;
        };
        let (nest, here) = (&body.layout.nest, self.trace.here.inst.unwrap_or(from));
        let is_call =
            |inst: InstId| matches!(body.function.insts[inst].op, Op::Call(_)) && body.layout.usage[inst].tested;
        match nest.innermost[block_of(body.function, from)] {
            _ if step.site.frame != 0 => false,
            Some(within) => !nest.loops[within].effects.iter().any(|it| is_call(it.0)),
            None => !(from.0..here.0).map(InstId).any(is_call),
        }
    }
}
