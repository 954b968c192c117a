//! What the walks have not followed, as caveats for the report. [`super::firmware::gaps`] has firmware's own.

use super::describe::function_name;
use super::index::Index;
use crate::models::{Effect, Model};
use crate::program::EntityId;

/// `walked` are the functions that take locks or run beside threads.
pub fn exceptions(index: &Index, walked: impl Iterator<Item = EntityId>) -> Option<String> {
    let program = index.program;
    let has = |model: &Model, wanted| model.applies(|effect, _| effect == wanted);
    // A function that may also return, as `new` does, is taken to.
    let throws_or_catches = |&callee: &EntityId| {
        let never_returns = program.entities[callee].attributes().no_return;
        program.model(callee).is_some_and(|it| has(it, Effect::Caught) || never_returns && has(it, Effect::Throw))
    };
    let first = walked.filter(|&id| index.is_users(id) && index.callees[id].iter().any(throws_or_catches)).min()?;
    Some(format!(
        "the concurrency rules do not follow exceptions, as in `{}`, so races and kept locks on their paths are not found",
        function_name(program, first)
    ))
}

/// `caller` is where a thread has made a call that its walk could not enter.
pub fn unfollowed(index: &Index, caller: Option<EntityId>) -> Option<String> {
    Some(format!(
        "some calls of threads are not followed, as in `{}`, so races in queued work or in large callees may not be found",
        function_name(index.program, caller?)
    ))
}
