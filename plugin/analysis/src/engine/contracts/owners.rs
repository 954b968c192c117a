//! Smart pointers' ownership. A `shared_ptr` is its pointer and a control block, which holds the number of owners and the
//! object. Owners are counted for as long as all of them are in sight.

use crate::domain::{Traits, Value};
use crate::engine::access::Halt;
use crate::engine::effects::{Case, Given};
use crate::engine::event::{Failure, Mode, Null};
use crate::heap::Target;
use crate::program::BARE;
use coretrace_ir::{ArgumentKind, Operand, Passing};

impl Case<'_, '_> {
    /// Makes a `shared_ptr` the only owner of an object.
    pub(super) fn own(&mut self, owner: Given, object: Value) -> Result<(), Halt> {
        let (control, word) = (self.fitted_block(), self.executor.heap.word());
        let target = self.reach(owner, Value::int(2 * word), Mode::Write)?;
        let (heap, state) = (&mut self.executor.heap, &mut self.state);
        let object = self.executor.trace.stamped(object);
        for (holder, words) in
            [(Some(heap.start_of(control.term)), [Value::int(1), object]), (target, [object, control])]
        {
            for (holder, (at, value)) in holder.into_iter().cycle().zip((0..).zip(words)) {
                heap.store(state, Target { offset: holder.offset.plus(at * word), ..holder }, word, value, false);
            }
        }
        // An owner that goes out of sight releases it.
        if target.is_none() || state.object(object.term).is_some_and(|it| heap.is_owned(state, object.term, it)) {
            heap.escape(state, object);
        }
        Ok(())
    }

    /// Adds to the number of owners, and gives the new number if they are counted.
    fn add_owners(&mut self, control: Value, change: i64) -> Option<i64> {
        let target = self.place(control, BARE).filter(|it| self.executor.heap.is_private(&self.state, it.base))?;
        let owners = self.word_at(Some(target), Traits::POINTER).constant()? + change;
        self.executor.heap.store(&mut self.state, target, self.executor.heap.word(), Value::int(owners), false);
        Some(owners)
    }

    pub(super) fn share(&mut self, control: Value) {
        if self.add_owners(control, 1).is_none() {
            self.executor.heap.escape(&mut self.state, control);
        }
    }

    pub(super) fn unshare(&mut self, control: Value) {
        if self.add_owners(control, -1) == Some(0) {
            let place = self.place(control.plus(self.executor.heap.word()), BARE);
            let object = self.word_at(place, Traits::POINTER);
            self.destroy(object);
            if let Some(place) = place {
                let (word, null) = (self.executor.heap.word(), self.executor.trace.stamped(Value::ZERO));
                self.executor.heap.store(&mut self.state, place, word, null, false);
            }
        }
    }

    /// The object of a `weak_ptr`, or null if it has expired.
    pub(super) fn watched(&mut self, (weak, _): Given, control: Value) -> Value {
        if control == Value::ZERO {
            return control;
        }
        let place = self.place(control.plus(self.executor.heap.word()), BARE);
        let object = self.word_at(place, Traits::POINTER);
        // A class mostly knows that what its members watch is alive. Of a parameter, nothing says so.
        let frame = &self.executor.trace.frames[0];
        let mut parameters = frame.arguments.iter().zip(&frame.body.function.parameters);
        if parameters.any(|(&argument, parameter)| argument == weak && parameter.passing != Passing::This)
            && object.constant().is_none()
        {
            self.expect_test(object);
        }
        object
    }

    /// The function under analysis must test this result for null. One that passes it on is taken to know better.
    pub(super) fn expect_test(&mut self, result: Value) {
        if self.executor.trace.here.frame == 0 {
            let cause = Null::Returned { call: self.executor.trace.mark(), callee: self.callee, why: Failure::Shown };
            self.executor.calls.results.insert(result.term, cause);
        }
    }

    /// Ends the life of an element that owns an object.
    pub(super) fn destroy_element(&mut self, (element, _): Given) {
        if self.template_argument(0).kind == ArgumentKind::UniquePointer {
            let place = self.place(element, BARE);
            let object = self.word_at(place, Traits::POINTER);
            self.destroy(object);
        }
    }

    /// Its destructor is not run, so it may have released anything that the object holds.
    fn destroy(&mut self, object: Value) {
        if let Some(base) = self.executor.heap.object_of(object) {
            self.executor.heap.expose(&mut self.state, base);
            self.executor.delete(&mut self.state, object, Operand::Unknown);
        }
    }
}
