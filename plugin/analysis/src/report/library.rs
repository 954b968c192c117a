//! What a rule may ask about the calls of the C++ library.

use super::Query;
use crate::domain::{Stamp, Value};
use crate::engine::event::Access;
use crate::models::Invalidation;
use crate::trace::{Site, What};
use coretrace_ir::{Call, Op, Operand, Passing, Symbol};

impl<'a> Query<'_, 'a> {
    /// The call that the user's code makes at a site or on the way to it, with its callee.
    fn call_at(&self, site: Site) -> Option<(&'a Call, &'a Symbol)> {
        let body = self.engine.trace.frame(site).body;
        let Op::Call(call) = &body.function.insts[site.inst?].op else { return None };
        let Operand::Symbol(callee, _) = call.callee else { return None };
        Some((call, self.engine.program.entities[body.resolve(callee)].symbol))
    }

    fn receiver_of(&self, site: Site) -> Option<String> {
        let (call, callee) = self.call_at(self.user_site(site))?;
        let function = callee.library.as_ref().filter(|function| function.object.bytes != 0)?;
        self.engine
            .trace
            .namer(self.user_site(site))
            .object(call.arguments.get(usize::from(function.returns_in_place))?.0)
    }

    /// The object that a member of the library is being called on, or the array that is being indexed.
    pub fn receiver(&self) -> Option<String> {
        self.receiver_of(self.engine.trace.here).or_else(|| self.engine.trace.name_at(self.engine.trace.here))
    }

    /// The iterator that makes an access.
    pub fn iterator(&self, access: Access) -> Option<String> {
        self.receiver().filter(|_| access.by.is_some_and(|by| self.function(by).contains("_iterator::")))
    }

    pub fn receiver_at(&self, stamp: Stamp) -> Option<String> {
        self.receiver_of(self.engine.trace.step(stamp).site)
    }

    /// Whether the code stores through the reference that the current call gives.
    pub fn writes_result(&self) -> bool {
        let (function, result) = (self.engine.trace.body().function, self.engine.trace.here.inst.map(Operand::Inst));
        let mut addresses = function.insts.values().iter().filter_map(|inst| match inst.op {
            Op::Store { address, .. } => Some(function.root(address)),
            _ => None,
        });
        addresses.any(|address| Some(address) == result)
    }

    /// Why a container ended its references at this moment, if it did, and whether this pointer is surely one of them.
    pub fn invalidation(&self, stamp: Stamp, pointer: Option<Value>) -> Option<(Invalidation, bool)> {
        let What::Invalidated { cause, from } = self.engine.trace.step(stamp).what else { return None };
        let is_after = |(pointer, from): (Value, Value)| {
            let same_parts = self.engine.heap.terms.combined(pointer, from, -1).is_empty();
            same_parts && pointer.offset >= from.offset
        };
        Some((cause, cause != Invalidation::Shortened && (from.is_none() || pointer.zip(from).is_some_and(is_after))))
    }

    /// The name of what the function under analysis gave away as an rvalue at this moment. `None` if it gave nothing so.
    pub fn moved_at(&self, stamp: Stamp) -> Option<Option<String>> {
        let site = self.engine.trace.chain(self.engine.trace.step(stamp).site).last()?;
        let (call, callee) = self.call_at(site)?;
        let given = match callee.body().filter(|_| callee.library.is_none()) {
            Some(body) => body.parameters.iter().position(|it| it.passing == Passing::RvalueReference)?,
            None => call.arguments.len().checked_sub(1)?,
        };
        Some(self.engine.trace.namer(site).object(call.arguments.get(given)?.0))
    }
}
