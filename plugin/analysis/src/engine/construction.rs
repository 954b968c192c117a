//! The objects that a C++ function is given to make, or to use up.

use super::Executor;
use crate::domain::Value;
use crate::heap::State;
use crate::heap::object::Content;
use crate::names::is_constructor;
use crate::program::Body;
use crate::trace::What;
use coretrace_ir::Passing;

impl Executor<'_> {
    pub(super) fn enter_objects(&mut self, body: Body, arguments: &[Value], state: &mut State) {
        for (index, parameter) in (0..u64::BITS).zip(&body.function.parameters) {
            self.heap.exclusive |= u64::from(matches!(parameter.passing, Passing::Result | Passing::Indirect)) << index;
        }
        // A second unnamed parameter is the table of a class whose virtual bases have been made already.
        let has_table = body.function.parameters.get(1).is_some_and(|second| second.name.is_empty());
        if let Some(this) = self.constructed(body, arguments).filter(|_| !has_table) {
            let since = self.trace.record(state, What::Mark);
            self.heap.object_mut(state, this.term).rest = Content::Uninitialised(since);
        }
    }

    /// The object, if the function is a constructor.
    pub(super) fn constructed(&self, body: Body, arguments: &[Value]) -> Option<Value> {
        let has_this = body.function.parameters.first().is_some_and(|first| first.passing == Passing::This);
        arguments
            .first()
            .copied()
            .filter(|_| has_this && is_constructor(&self.program.entities[body.entity].symbol.name))
    }
}
