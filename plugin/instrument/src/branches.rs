//! The rarely taken branches into the runtime. They are gathered first, as adding one splits a block.

use crate::access::Access;
use crate::context::{Context, call_as};
use coretrace_llvm::edit::Convention;
use coretrace_llvm::read::Value;

/// A call of the runtime, for the instruction whose position it takes.
pub struct Call<'m> {
    position: Value<'m>,
    function: String,
    arguments: Vec<Value<'m>>,
    /// Bytes to add to the first argument. Adding them only here lets the access itself fold its offset.
    shift: i64,
}

impl<'m> Call<'m> {
    pub fn new(position: Value<'m>, function: &str, arguments: &[Value<'m>]) -> Self {
        Self { position, function: function.to_owned(), arguments: arguments.to_vec(), shift: 0 }
    }

    /// An exact check of an access, which is `shift` bytes past `pointer`. `size` is in 64 bits.
    pub fn exactly(access: &Access<'m>, pointer: Value<'m>, shift: i64, size: Value<'m>) -> Self {
        let verb = if access.write { "store" } else { "load" };
        let call = match size.as_int() {
            Some(size @ (1 | 2 | 4 | 8 | 16)) => {
                Self::new(access.instruction, &format!("__ct_{verb}{size}"), &[pointer])
            }
            _ => Self::new(access.instruction, &format!("__ct_{verb}"), &[pointer, size]),
        };
        Self { shift, ..call }
    }
}

/// Calls to make before an instruction, if a condition holds.
pub struct Branch<'m> {
    pub before: Value<'m>,
    pub condition: Value<'m>,
    pub calls: Vec<Call<'m>>,
}

/// Takes those of each block in order, and adds them backwards, so that no split has much to move.
pub fn add<'m>(context: &Context<'m>, branches: Vec<Branch<'m>>, optimised: bool) {
    // The fast instruction selector knows only the C convention, which the same functions also honour.
    let convention = if optimised { Convention::PreserveAll } else { Convention::C };
    for Branch { before, condition, calls } in branches.into_iter().rev() {
        let place = match condition.as_int() {
            Some(0) => continue,
            Some(_) => before,
            None => before.precede_if(condition, true),
        };
        for Call { position, function, mut arguments, shift } in calls {
            let at = context.before(place).with_position_of(position);
            if shift != 0 {
                arguments[0] = at.offset(arguments[0], shift);
            }
            let call = call_as(&at, &function, convention, context.unit.void(), &arguments);
            if place != before {
                call.add_attribute("cold", 0);
            }
        }
    }
}
