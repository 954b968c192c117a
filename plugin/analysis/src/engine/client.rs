//! What plugs into the executor: the bug rules, the check of tags, and the bounds on `alloca`.

use super::Executor;
use super::event::Event;
use crate::domain::Value;
use crate::heap::{Path, State};
use crate::program::EntityId;
use coretrace_ir::InstId;

pub trait Client {
    /// The path has met a fault.
    fn fault(&mut self, _executor: &mut Executor, _state: &State, _event: &Event) {}

    /// An instruction is about to run on these paths. Returns whether the client has run it instead.
    fn instruction(&mut self, _executor: &mut Executor, _inst: InstId, _paths: &mut [Path]) -> bool {
        false
    }

    /// The path has assumed a condition. Returns whether it is still possible.
    fn assumed(&mut self, _executor: &Executor, _state: &mut State, _condition: Value, _truth: bool) -> bool {
        true
    }

    /// The function under analysis calls one whose findings rest on what its arguments are.
    fn passes(&mut self, _executor: &Executor, _state: &State, _call: InstId, _arguments: &[Value]) {}

    /// The path calls a function that is not inlined.
    fn call(&mut self, _executor: &mut Executor, _state: &mut State, _callee: EntityId, _arguments: &[Value]) {}
}
