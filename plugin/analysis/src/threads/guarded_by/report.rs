//! Puts a violation in the user's terms.

use super::Inference;
use super::ascent::Point;
use super::uses::Use;
use super::violation::Violation;
use crate::threads::class::Class;
use crate::threads::describe::{field_path, function_name, spot_of};
use crate::threads::hazard::{Hazard, Party, Role, Runner};
use coretrace_ir::{Op, Operand};

impl Inference<'_, '_> {
    pub(super) fn race(&self, Violation { bare, caller, guarded, guard }: &Violation) -> Hazard {
        let way = [&[(bare.function, bare.inst)], &caller.calls[..]].concat();
        Hazard::Race {
            object: self.datum_name(bare),
            is_global: bare.datum.0.owner().is_none(),
            here: self.party(&way, bare.writes),
            other: self.party(guard, guarded.writes),
            shown: false,
        }
    }

    /// `way` is a use, then the calls that lead to it.
    fn party(&self, way: &[Point], writes: bool) -> Party {
        let program = self.index.program;
        let locks = way.iter().rev().flat_map(|point| self.holders.at(point.0, point.1)).map(|lock| lock.name.clone());
        let located = |&(id, inst): &Point| Some((id, program.entities[id].symbol.body()?.insts[inst].location));
        let steps: Vec<_> = way.iter().filter(|point| !program.is_system(point.0)).filter_map(located).collect();
        let runner =
            Runner { function: function_name(program, steps[steps.len() - 1].0), start: None, role: Role::Thread };
        Party { at: spot_of(program, &steps), runner, writes, locks: locks.collect() }
    }

    fn datum_name(&self, &Use { datum: (class, inner), function, view: (base, ty), .. }: &Use) -> String {
        let (program, module) = (self.index.program, self.index.program.module_of(function));
        let variable = || {
            let (Operand::Inst(inst), body) = (base, program.entities[function].symbol.body()?) else { return None };
            let Op::Get(variable) = body.insts[inst].op else { return None };
            Some(&body.variables[variable].name).filter(|name| !name.is_empty())
        };
        let fields = |offset: i64| field_path(module, ty, offset.max(0) as u64);
        let name = match class {
            Class::Global(global, offset) => program.display_name(global) + &fields(offset),
            Class::Field(name, _, offset) => {
                let object = variable().map_or_else(|| format!("{name}::"), |variable| format!("{variable}->"));
                match fields(offset).strip_prefix('.') {
                    Some(fields) => object + fields,
                    None => object + "(a bit field)",
                }
            }
            Class::Named(function, _) => program.display_name(function),
        };
        if inner.is_some() { format!("*{name}") } else { name }
    }
}
