//! A resource is lost where the last use of its last pointer lies behind, which may be long before the function ends.
//! What the path guesses or forgets from there on has no bearing on the leak.

use super::Executor;
use crate::domain::{Term, Value};
use crate::heap::{Exit, Path, State};
use fixedbitset::FixedBitSet;

pub struct Loss {
    object: Term,
    state: State,
    /// Every path into its block loses the like of it.
    is_unavoidable: bool,
}

impl Executor<'_> {
    /// For the paths of the function under analysis that enter a block with these registers live.
    pub(super) fn note_losses(&mut self, paths: &mut [Path], live: &FixedBitSet) {
        let (first, mut common) = (self.losses.len(), None::<Vec<_>>);
        for path in paths {
            let before = self.losses.len();
            self.note_losses_of(path, live);
            let own = self.losses[before..].iter().map(|loss| self.source_of(loss.object));
            common = Some(own.filter(|source| common.as_ref().is_none_or(|it| it.contains(source))).collect());
        }
        for at in first..self.losses.len() {
            let Loss { object, state, .. } = &self.losses[at];
            self.losses[at].is_unavoidable =
                self.is_on_written_way(state) && common.iter().flatten().any(|&it| it == self.source_of(*object));
        }
    }

    fn note_losses_of(&mut self, Path { state, registers, .. }: &mut Path, live: &FixedBitSet) {
        let variables = self.trace.body().function.variables.len();
        for dead in live.zeroes().take_while(|&at| at < variables) {
            let object = registers[dead].term;
            if self.heap.resource(object).is_none() || self.losses.len() >= u32::BITS as usize {
                continue;
            }
            registers[dead] = Value::ZERO;
            if state.object(object).is_some_and(|it| self.heap.is_owned(state, object, it)) {
                let holders = state
                    .objects
                    .iter()
                    .map(|it| it.0)
                    .filter(|&it| !self.heap.is_private(state, it) || self.heap.local(it).is_some());
                let reachable =
                    self.closure(state, holders.map(Value::of).chain(live.ones().map(|at| registers[at])).collect());
                if self.leaks(state, |it| !reachable.contains(&it)).contains(&object) {
                    state.debts.lost |= 1 << self.losses.len();
                    self.losses.push(Loss { object, state: state.clone(), is_unavoidable: false });
                }
            }
        }
    }

    /// `lost` has what each exit is still known to lose. Such an exit is the one to name, if there is one.
    pub(super) fn announce_losses(&mut self, exits: &[Exit], lost: &[Vec<Term>]) {
        for (at, Loss { object, state, is_unavoidable }) in std::mem::take(&mut self.losses).into_iter().enumerate() {
            let reached = exits.iter().zip(lost).filter(|it| {
                !it.0.throws
                    && it.0.state.debts.lost >> at & 1 != 0
                    && self.heap.guards.overlap(it.0.state.guard, state.guard)
            });
            if let Some((exit, _)) = reached.min_by_key(|it| !it.1.contains(&object)) {
                self.trace.here.location = exit.at;
                self.announce_leak(&state, object, false, false);
                if is_unavoidable && !self.is_failed_assertion(exit) {
                    self.announce_leak(&state, object, false, true);
                }
            }
        }
    }
}
