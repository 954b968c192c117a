//! Instructions other than calls, addresses and terminators.

use super::Body;
use coretrace_ir::{Binary, Cast, FloatBinary, Op, Operand, Order, Predicate, Scalar};
use coretrace_llvm::read::Opcode::{self, *};
use coretrace_llvm::read::{IntPredicate, Ordering, RealPredicate, Update, Value};

impl<'m> Body<'_, 'm> {
    /// Emits an instruction or a constant expression, and returns what stands for its value.
    pub(super) fn instruction(&mut self, inst: Value<'m>) -> Option<Operand> {
        let opcode = inst.opcode()?;
        let op = match opcode {
            LLVMAlloca => return self.allocate(inst),
            LLVMCall | LLVMInvoke | LLVMCallBr => return self.call(inst),
            LLVMGetElementPtr => return Some(self.address(inst)),
            LLVMFreeze => return Some(self.input(inst, 0)),
            LLVMLoad => match self.variables.get(&inst.operand(0)) {
                Some(&variable) => Op::Get(variable),
                None => Op::Load { address: self.input(inst, 0), order: order(inst) },
            },
            LLVMStore => {
                let value = self.input(inst, 0);
                let op = match self.variables.get(&inst.operand(1)) {
                    Some(&variable) => Op::Set(variable, value),
                    None => {
                        let scalar = self.scalar(inst.operand(0));
                        Op::Store { address: self.input(inst, 1), value, scalar, order: order(inst) }
                    }
                };
                self.emit(op, None);
                return None;
            }
            LLVMAtomicRMW | LLVMAtomicCmpXchg => {
                let new = inst.operand(inst.operand_count() - 1);
                let (address, value) = (self.input(inst, 0), self.operand(new));
                let update = match inst.update() {
                    Some(Update::LLVMAtomicRMWBinOpAdd) => Some(Binary::Add),
                    Some(Update::LLVMAtomicRMWBinOpSub) => Some(Binary::Sub),
                    _ => None,
                };
                Op::Exchange { address, value, update, scalar: self.scalar(new), order: order(inst) }
            }
            LLVMFence => Op::Fence(order(inst)),
            LLVMPHI => {
                self.phis.push((self.next_inst(), inst));
                Op::Phi(Box::default())
            }
            LLVMLandingPad => Op::LandingPad,
            LLVMSelect if self.scalar(inst.operand(0)) == Scalar::Int(1) => {
                Op::Select { condition: self.input(inst, 0), then: self.input(inst, 1), otherwise: self.input(inst, 2) }
            }
            LLVMExtractValue => match (self.checked.get(&inst.operand(0)), inst.indices()) {
                (Some(parts), &[part]) => return Some(parts[part as usize]),
                _ => Op::Extract { aggregate: self.input(inst, 0), offset: self.part_offset(inst) },
            },
            LLVMInsertValue => Op::Insert {
                aggregate: self.input(inst, 0),
                offset: self.part_offset(inst),
                value: self.input(inst, 1),
                scalar: self.scalar(inst.operand(1)),
            },
            _ => match self.arithmetic(inst, opcode) {
                Some(op) => op,
                None => {
                    // A pointer that goes into a vector or a wide integer is lost from sight.
                    let writes = inst.operands().any(|value| self.scalar(value) == Scalar::Pointer);
                    return Some(self.unknown(inst, inst.operands(), writes));
                }
            },
        };
        Some(self.emit(op, self.module.types.scalar(inst.ty())))
    }

    /// Operand `index` of an instruction, which for a call is that argument.
    pub(super) fn input(&mut self, inst: Value<'m>, index: u32) -> Operand {
        self.operand(inst.operand(index))
    }

    fn part_offset(&self, inst: Value<'m>) -> u32 {
        let parts = inst.indices().iter().try_fold((inst.operand(0).ty(), 0), |(ty, offset), &index| {
            self.module.step(ty, index.into()).map(|(inner, step)| (inner, offset + step))
        });
        parts.expect("the indices lead through aggregates").1 as u32
    }

    /// `None` for what has no form here, such as the same operations on vectors.
    fn arithmetic(&mut self, inst: Value<'m>, opcode: Opcode) -> Option<Op> {
        let from = self.scalar(inst.operands().next()?);
        let to = self.scalar(inst);
        if [from, to].iter().any(|scalar| matches!(scalar, Scalar::Other(_) | Scalar::Aggregate(_))) {
            return None;
        }
        Some(if let Some(op) = binary(opcode) {
            Op::Binary { op, left: self.input(inst, 0), right: self.input(inst, 1), signed: inst.no_signed_wrap() }
        } else if let Some(cast) = cast(opcode) {
            Op::Cast { cast, value: self.input(inst, 0), from }
        } else if opcode == LLVMICmp {
            let (predicate, swap) = int_predicate(inst.int_predicate());
            let bits = if let Scalar::Int(bits) = from { bits } else { self.pointer_bits() };
            Op::Compare {
                predicate,
                left: self.input(inst, swap.into()),
                right: self.input(inst, (!swap).into()),
                bits,
            }
        } else if opcode == LLVMFCmp {
            let (predicate, swap) = real_predicate(inst.real_predicate())?;
            Op::FloatCompare { predicate, left: self.input(inst, swap.into()), right: self.input(inst, (!swap).into()) }
        } else if opcode == LLVMFNeg {
            let left = Operand::Float((-0f64).to_bits());
            Op::FloatBinary { op: FloatBinary::Sub, left, right: self.input(inst, 0) }
        } else {
            Op::FloatBinary { op: float_binary(opcode)?, left: self.input(inst, 0), right: self.input(inst, 1) }
        })
    }
}

fn order(inst: Value) -> Order {
    use Ordering::*;
    match inst.ordering() {
        LLVMAtomicOrderingNotAtomic if inst.is_volatile() => Order::Volatile,
        LLVMAtomicOrderingNotAtomic => Order::Plain,
        LLVMAtomicOrderingUnordered | LLVMAtomicOrderingMonotonic => Order::Relaxed,
        LLVMAtomicOrderingAcquire => Order::Acquire,
        LLVMAtomicOrderingRelease => Order::Release,
        LLVMAtomicOrderingAcquireRelease => Order::AcquireRelease,
        LLVMAtomicOrderingSequentiallyConsistent => Order::Sequential,
    }
}

fn binary(opcode: Opcode) -> Option<Binary> {
    Some(match opcode {
        LLVMAdd => Binary::Add,
        LLVMSub => Binary::Sub,
        LLVMMul => Binary::Mul,
        LLVMSDiv => Binary::SDiv,
        LLVMUDiv => Binary::UDiv,
        LLVMSRem => Binary::SRem,
        LLVMURem => Binary::URem,
        LLVMShl => Binary::Shl,
        LLVMLShr => Binary::LShr,
        LLVMAShr => Binary::AShr,
        LLVMAnd => Binary::And,
        LLVMOr => Binary::Or,
        LLVMXor => Binary::Xor,
        _ => return None,
    })
}

fn float_binary(opcode: Opcode) -> Option<FloatBinary> {
    Some(match opcode {
        LLVMFAdd => FloatBinary::Add,
        LLVMFSub => FloatBinary::Sub,
        LLVMFMul => FloatBinary::Mul,
        LLVMFDiv => FloatBinary::Div,
        LLVMFRem => FloatBinary::Rem,
        _ => return None,
    })
}

fn cast(opcode: Opcode) -> Option<Cast> {
    Some(match opcode {
        LLVMTrunc => Cast::Truncate,
        LLVMZExt => Cast::ZeroExtend,
        LLVMSExt => Cast::SignExtend,
        LLVMPtrToInt | LLVMIntToPtr | LLVMBitCast | LLVMAddrSpaceCast => Cast::Reinterpret,
        LLVMSIToFP | LLVMUIToFP => Cast::IntToFloat { signed: opcode == LLVMSIToFP },
        LLVMFPToSI | LLVMFPToUI => Cast::FloatToInt { signed: opcode == LLVMFPToSI },
        LLVMFPTrunc | LLVMFPExt => Cast::FloatResize,
        _ => return None,
    })
}

/// The predicate, and whether the operands change places.
fn int_predicate(predicate: IntPredicate) -> (Predicate, bool) {
    use IntPredicate::*;
    let ours = match predicate {
        LLVMIntEQ => Predicate::Eq,
        LLVMIntNE => Predicate::Ne,
        LLVMIntSLT | LLVMIntSGT => Predicate::SLt,
        LLVMIntSLE | LLVMIntSGE => Predicate::SLe,
        LLVMIntULT | LLVMIntUGT => Predicate::ULt,
        LLVMIntULE | LLVMIntUGE => Predicate::ULe,
    };
    (ours, matches!(predicate, LLVMIntSGT | LLVMIntSGE | LLVMIntUGT | LLVMIntUGE))
}

fn real_predicate(predicate: RealPredicate) -> Option<(Predicate, bool)> {
    use RealPredicate::*;
    Some(match predicate {
        LLVMRealOEQ | LLVMRealUEQ => (Predicate::Eq, false),
        LLVMRealONE | LLVMRealUNE => (Predicate::Ne, false),
        LLVMRealOLT | LLVMRealULT => (Predicate::SLt, false),
        LLVMRealOGT | LLVMRealUGT => (Predicate::SLt, true),
        LLVMRealOLE | LLVMRealULE => (Predicate::SLe, false),
        LLVMRealOGE | LLVMRealUGE => (Predicate::SLe, true),
        _ => return None,
    })
}
