//! Which semaphores are locks. Kernels have one pair of calls for those and for the ones that signal.

use crate::models::{Effect, Model};
use crate::program::EntityId;
use crate::threads::class::Class;
use crate::threads::index::Index;
use crate::threads::log::Shape;
use coretrace_ir::{Function, Op, Operand};
use rustc_hash::FxHashSet;

/// By the variable or the field that is the semaphore, or that holds its handle.
#[derive(Default)]
pub struct Semaphores<'a> {
    /// They are created as mutexes.
    mutexes: FxHashSet<Class<'a>>,
    /// A function takes one and then gives it.
    paired: FxHashSet<Class<'a>>,
    /// A function gives one that it has neither taken nor created.
    signalled: FxHashSet<Class<'a>>,
}

fn op(function: &Function, operand: Operand) -> Option<&Op> {
    if let Operand::Inst(inst) = operand { Some(&function.insts[inst].op) } else { None }
}

impl<'a> Semaphores<'a> {
    pub fn new(index: &Index<'a>) -> Self {
        let mut semaphores = Self::default();
        for id in index.reach.ids().filter(|&id| index.reach[id] != 0 && index.is_users(id)) {
            semaphores.read(index, id);
        }
        semaphores
    }

    fn read(&mut self, index: &Index<'a>, id: EntityId) {
        let (program, module) = (index.program, index.program.module_of(id));
        let Some(function) = program.entities[id].symbol.body() else { return };
        let class = |address: Operand| match (address, op(function, address)) {
            (Operand::Symbol(symbol, offset), _) => Some(Class::Global(program.resolve(id, symbol), offset)),
            (_, Some(&Op::Field { ty, index, .. })) => {
                Some(Class::field(&Shape { start: 0, module, ty }, module.field(ty, index)?.offset as i64))
            }
            _ => None,
        };
        let model_of = |op: &Op| match op {
            Op::Call(call) if let Operand::Symbol(callee, _) = call.callee => {
                index.models[program.resolve(id, callee)].as_deref()
            }
            _ => None,
        };
        let does = |model: &Model, wanted: Effect| model.applies(|effect, _| effect == wanted);
        let (mut taken, mut created) = (Vec::new(), Vec::new());
        for inst in function.insts.values() {
            if let Op::Store { address, value, .. } = inst.op
                && let Some(model) = op(function, value).and_then(model_of)
            {
                created.extend(class(address));
                self.mutexes.extend(class(address).filter(|_| does(model, Effect::NewLock)));
            }
            let (Op::Call(call), Some(model)) = (&inst.op, model_of(&inst.op).or_else(|| inlined(index, id, &inst.op)))
            else {
                continue;
            };
            let semaphore = call.arguments.first().and_then(|&(argument, _)| match op(function, argument) {
                Some(&Op::Load { address, .. }) => class(address),
                _ => class(argument),
            });
            match semaphore {
                Some(class) if does(model, Effect::Take) => taken.push(class),
                Some(class) if does(model, Effect::Give) && taken.contains(&class) => _ = self.paired.insert(class),
                Some(class) if does(model, Effect::Give) && !created.contains(&class) => {
                    _ = self.signalled.insert(class)
                }
                _ => {}
            }
        }
    }

    pub fn is_mutex(&self, classes: &[Class<'a>]) -> bool {
        classes.iter().any(|class| self.mutexes.contains(class))
    }

    pub fn is_used_as_lock(&self, classes: &[Class<'a>]) -> bool {
        classes.iter().any(|class| self.paired.contains(class)) && !classes.iter().any(|it| self.signalled.contains(it))
    }
}

/// The model of the only call that a callee makes, as a kernel's inline function does.
fn inlined<'i>(index: &'i Index, caller: EntityId, op: &Op) -> Option<&'i Model> {
    let Op::Call(call) = op else { return None };
    let Operand::Symbol(callee, _) = call.callee else { return None };
    let [only] = index.callees[index.program.resolve(caller, callee)][..] else { return None };
    index.models[only].as_deref()
}
