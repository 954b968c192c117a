//! Calls through a table of functions, such as a task's commands. A loop is run too few times to come to each row.

use super::{Scope, Walk};
use crate::program::EntityId;
use crate::threads::hazard::Role;
use crate::threads::value::{Kind, Value};
use coretrace_ir::Operand;

const MOST_ROWS: usize = 64;

impl<'a> Walk<'_, 'a> {
    /// In firmware, all that the call can reach, if the row is not known or if it has just gone to a second one.
    /// A handler may share a table with tasks, and use only those rows that are safe for it.
    pub(super) fn rows(&mut self, callee: Operand, target: Value) -> &'a [EntityId] {
        if self.scope != Scope::Program || !self.is_firmware() || self.role() == Role::Interrupt {
            return &[];
        }
        let program = self.index.program;
        let Some(slot) = self.index.tables.slot(self.frame().body.entity, callee) else { return &[] };
        let is_any_row = match self.kind(target) {
            Kind::Content(place, _) => {
                matches!(self.kind(self.names.atoms.array_of(place)), Kind::Entity(table) if program.is_unchanging(table))
            }
            Kind::Entity(function) => {
                let call = (self.thread, self.site());
                *self.first_rows.entry(call).or_insert(function) != function && self.is_first((call, "rows"))
            }
            _ => false,
        };
        let rows = &program.indirect.sets[slot][..];
        if is_any_row && rows.len() <= MOST_ROWS { rows } else { &[] }
    }
}
