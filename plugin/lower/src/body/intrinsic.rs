//! LLVM's intrinsics, in terms of what the source said.

use super::Body;
use coretrace_ir::{Binary, Cast, FloatBinary, Op, Operand, Predicate, Scalar};
use coretrace_llvm::read::Value;

const FLAG: Scalar = Scalar::Int(1);

impl<'m> Body<'_, 'm> {
    pub(super) fn intrinsic(&mut self, inst: Value<'m>, callee: Value<'m>) -> Option<Operand> {
        let name = callee.name();
        let mut words = name.split('.').skip(1);
        let (first, second) = (words.next()?, words.next().unwrap_or_default());
        let scalar = self.scalar(inst);
        Some(match (first, second, scalar) {
            ("lifetime", ..) => {
                self.scope_marker(inst, second == "start");
                return None;
            }
            ("stacksave", ..) => {
                self.stack_saved = true;
                return None;
            }
            ("assume", ..) => {
                let condition = self.input(inst, 0);
                self.emit(Op::Assume(condition), None);
                return None;
            }
            ("bswap", _, Scalar::Int(_)) => {
                let value = self.input(inst, 0);
                self.emit(Op::Cast { cast: Cast::SwapBytes, value, from: scalar }, scalar)
            }
            ("dbg" | "debugtrap" | "donothing" | "fake" | "instrprof" | "invariant" | "prefetch", ..)
            | ("pseudoprobe" | "sideeffect" | "stackrestore", ..)
            | ("var", "annotation", _)
            | ("experimental", "noalias", _) => return None,
            ("annotation" | "expect" | "launder" | "strip" | "threadlocal", ..)
            | ("ptr", "annotation", _)
            | ("ssa", "copy", _) => self.input(inst, 0),
            ("is", "constant", _) => Operand::Int(0),
            // The second argument asks for a lower bound.
            ("objectsize", ..) => Operand::Int(if inst.operand(1).is_zero() { -1 } else { 0 }),
            ("trap" | "ubsantrap", ..) => self.library_call(inst, "abort", Vec::new()),
            ("memcpy" | "memmove", ..) => self.twin(inst, first, 3),
            ("memset", ..) if self.scalar(inst.operand(1)) == Scalar::Int(8) => {
                let mut arguments = self.arguments(inst.arguments().take(3));
                arguments[1] = (self.extend(arguments[1].0, 8, 32, false), Scalar::Int(32));
                self.library_call(inst, first, arguments)
            }
            ("va_start" | "va_end", ..) | ("fabs", _, Scalar::Float(_)) | ("abs", _, Scalar::Int(_)) => {
                self.twin(inst, first, 1)
            }
            ("va_copy", ..) => self.twin(inst, first, 2),
            ("smin" | "smax" | "umin" | "umax", _, Scalar::Int(bits)) => {
                let (left, right) = (self.input(inst, 0), self.input(inst, 1));
                let predicate = if first.starts_with('s') { Predicate::SLt } else { Predicate::ULt };
                let condition = self.emit(Op::Compare { predicate, left, right, bits }, FLAG);
                let (then, otherwise) = if first.ends_with("min") { (left, right) } else { (right, left) };
                self.emit(Op::Select { condition, then, otherwise }, scalar)
            }
            ("fmuladd", _, Scalar::Float(_)) => {
                let [left, right, added] = [0, 1, 2].map(|index| self.input(inst, index));
                let product = self.emit(Op::FloatBinary { op: FloatBinary::Mul, left, right }, scalar);
                self.emit(Op::FloatBinary { op: FloatBinary::Add, left: product, right: added }, scalar)
            }
            (_, "with", _) if let Some(result) = self.checked_operation(inst, first) => result,
            // Whoever resumes the coroutine finds its locals again.
            ("coro", "suspend", _) => {
                let operands = self.function.slots.ids().map(Operand::Slot).collect();
                self.emit(Op::Unknown { operands, writes: true }, scalar)
            }
            _ => self.unknown(inst, inst.arguments(), !callee.only_reads() || scalar == Scalar::Pointer),
        })
    }

    fn twin(&mut self, inst: Value<'m>, name: &str, count: usize) -> Operand {
        let arguments = self.arguments(inst.arguments().take(count));
        self.library_call(inst, name, arguments)
    }

    fn extend(&mut self, value: Operand, from: u8, to: u8, signed: bool) -> Operand {
        match value {
            Operand::Int(number) if signed => Operand::Int(number),
            Operand::Int(number) => Operand::Int(number & (u64::MAX >> (64 - from)) as i64),
            _ => {
                let cast = if signed { Cast::SignExtend } else { Cast::ZeroExtend };
                self.emit(Op::Cast { cast, value, from: Scalar::Int(from) }, Scalar::Int(to))
            }
        }
    }

    fn wrapping(&mut self, op: Binary, left: Operand, right: Operand, bits: u8) -> Operand {
        self.emit(Op::Binary { op, left, right, signed: false }, Scalar::Int(bits))
    }

    /// `name.with.overflow`, as the wrapping operation and a comparison. `None` if no comparison says it.
    fn checked_operation(&mut self, inst: Value<'m>, name: &str) -> Option<Operand> {
        let Scalar::Int(bits) = self.scalar(inst.operand(0)) else { return None };
        let signed = name.starts_with('s');
        let op = match &name[1..] {
            "add" => Binary::Add,
            "sub" => Binary::Sub,
            "mul" => Binary::Mul,
            _ => return None,
        };
        let (left, right) = match (self.input(inst, 0), self.input(inst, 1)) {
            (constant @ Operand::Int(_), other) if op != Binary::Sub => (other, constant),
            both => both,
        };
        let factor = match right {
            Operand::Int(factor @ 1..) if !signed => Some(factor as u64),
            _ => None,
        };
        if op == Binary::Mul && factor.is_none() && bits > 32 {
            return None;
        }
        let result = self.wrapping(op, left, right, bits);
        let compare = |predicate, left, right, bits| Op::Compare { predicate, left, right, bits };
        let overflowed = match (op, factor) {
            (Binary::Add, _) if !signed => compare(Predicate::ULt, result, left, bits),
            (Binary::Sub, _) if !signed => compare(Predicate::ULt, left, right, bits),
            (Binary::Mul, Some(factor)) => {
                let most = if factor == 1 { -1 } else { ((u64::MAX >> (64 - bits)) / factor) as i64 };
                compare(Predicate::ULt, Operand::Int(most), left, bits)
            }
            _ if bits <= 32 => {
                let [left, right, result] = [left, right, result].map(|value| self.extend(value, bits, 64, signed));
                compare(Predicate::Ne, self.wrapping(op, left, right, 64), result, 64)
            }
            // Adding a negative number must lower the result, and so must taking away a positive one.
            _ => {
                let zero = Operand::Int(0);
                let (low, high) = if op == Binary::Add { (right, zero) } else { (zero, right) };
                let should_fall = self.emit(compare(Predicate::SLt, low, high, bits), FLAG);
                let fell = self.emit(compare(Predicate::SLt, result, left, bits), FLAG);
                compare(Predicate::Ne, should_fall, fell, 1)
            }
        };
        let overflowed = self.emit(overflowed, FLAG);
        self.checked.insert(inst, [result, overflowed]);
        let (whole, offset) = (self.scalar(inst), self.module.unit.offset_of(inst.ty(), 1) as u32);
        let first = Op::Insert { aggregate: Operand::Unknown, offset: 0, value: result, scalar: Scalar::Int(bits) };
        let aggregate = self.emit(first, whole);
        Some(self.emit(Op::Insert { aggregate, offset, value: overflowed, scalar: FLAG }, whole))
    }
}
