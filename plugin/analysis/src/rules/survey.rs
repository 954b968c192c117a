//! What a rule may ask of a function's text, for patterns that lie on no one path.

use crate::program::Namer;
use crate::program::{Body, EntityId, Program};
pub use coretrace_finding::{Confidence, Finding, Note, Rule, Severity};
pub use coretrace_ir::{Inst, InstId, Location, Op, Operand};

pub struct Survey<'a> {
    pub program: &'a Program<'a>,
    pub body: Body<'a>,
    /// The other entities that the findings depend on.
    pub consulted: &'a mut Vec<EntityId>,
}

impl<'a> Survey<'a> {
    pub fn namer(&self) -> Namer<'a> {
        Namer::new(self.program, self.body)
    }

    pub fn insts(&self) -> impl Iterator<Item = (InstId, &'a Inst)> + use<'a> {
        self.body.function.insts.iter()
    }

    pub fn finding(&self, rule: &Rule, at: Location, subject: &str, message: String) -> Finding {
        let confidence = if rule.severity == Severity::Info { Confidence::Low } else { Confidence::High };
        let place = self.program.place(self.body.entity, at);
        Finding { subject: subject.to_owned(), confidence, ..rule.finding(place, message) }
    }

    pub fn note(&self, at: Location, message: &str) -> Note {
        Note { place: self.program.place(self.body.entity, at), message: message.to_owned() }
    }
}
