//! What code that the engine does not see may keep and change.

use super::Heap;
use super::object::{Content, Life};
use super::state::{Marks, State};
use crate::domain::{Kind, Term, Value};
use std::rc::Rc;

impl Heap<'_> {
    /// Notes that the caller's pointers in a value outlive the call.
    pub fn keep_parameters(&self, state: &mut State, value: Value) {
        for (atom, _) in self.terms.parts(value) {
            if let Kind::Parameter(index) = *self.terms.kind(atom) {
                state.marks.kept |= Marks::bit(index);
            }
        }
    }

    /// Lets unknown code hold the value, and so all that it leads to.
    pub fn escape(&self, state: &mut State, value: Value) {
        if value.constant().is_some() {
            return;
        }
        let mut pending = smallvec::SmallVec::<[Value; 4]>::from_elem(value, 1);
        while let Some(value) = pending.pop() {
            self.keep_parameters(state, value);
            for (atom, _) in self.terms.parts(value) {
                if self.is_local(atom) && !state.object(atom).is_some_and(|object| object.escaped) {
                    let object = self.object_mut(state, atom);
                    object.escaped = true;
                    pending.extend(object.values());
                }
            }
        }
    }

    /// Lets unknown code hold what an object holds, though not the object.
    pub fn expose(&self, state: &mut State, base: Term) {
        if let Ok(at) = state.position(base) {
            state.objects[at].1.clone().values().for_each(|value| self.escape(state, value));
        }
    }

    /// Lets unknown code write the object.
    pub fn havoc_object(&mut self, state: &mut State, base: Term, imprecise: bool) {
        if self.is_unchanging(base) || !self.terms.traits(base).pointer {
            return;
        }
        self.expose(state, base);
        let version = self.next_version();
        let content = if imprecise { Content::imprecise(base, version, 0) } else { Content::unknown(base, version, 0) };
        self.object_to_write(state, base).reset(content, version);
    }

    /// Lets unknown code write all that it can reach.
    pub fn havoc_all(&mut self, state: &mut State) {
        let outside = state.objects.iter().filter(|entry| !self.is_local(entry.0));
        let held: Vec<_> = outside.flat_map(|entry| entry.1.values()).collect();
        held.into_iter().for_each(|value| self.escape(state, value));
        state.epoch = self.next_version();
        state.marks.clobbered = true;
        state.objects.retain_mut(|(base, object)| {
            let is_local = self.is_local(*base);
            let is_blank = object.cells.is_empty() && object.text.is_none() && matches!(object.rest, Content::Ambient);
            if !is_local && object.life == Life::Live {
                return false;
            }
            if (object.escaped || !is_local) && !is_blank {
                Rc::make_mut(object).reset(Content::Ambient, 0);
            }
            true
        });
    }

    /// What an unknown function may do with an argument.
    pub fn escape_and_write(&mut self, state: &mut State, argument: Value) {
        self.escape(state, argument);
        if let Some(Kind::Parameter(index)) = self.terms.base(argument).map(|base| *self.terms.kind(base)) {
            state.marks.written |= Marks::bit(index);
        }
    }
}
