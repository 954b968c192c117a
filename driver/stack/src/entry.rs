//! What is reported of one entry point. This is also the form in which a run is saved.

use crate::tasks::is_standard_thread;
use crate::worst::Bound;
use coretrace_finding::Place;
use coretrace_finding::words::bare_name;
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// The stack of the code that runs at reset, with every interrupt nested on it.
    MainStack,
    /// `main`, or a reset handler.
    Main,
    Task,
    Thread,
    Interrupt,
    Constructor,
    /// A library's exported function, a callback that nothing in sight calls, or one that the user names.
    Function,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The source that holds `main`, where there are several programs.
    pub program: String,
    pub kind: Role,
    /// The linker's name.
    pub function: String,
    /// What a task is called where it is created.
    pub name: Option<String>,
    /// With `overhead`.
    pub bytes: u64,
    pub bound: Bound,
    /// What the processor and the kernel push.
    pub overhead: u64,
    pub stack_size: Option<u64>,
    /// What must stay spare: for the kernel's check, thread-local storage and the user's margin.
    #[serde(default)]
    pub reserved: u64,
    pub path: Vec<Step>,
    pub largest_locals: Vec<Local>,
    /// Why it is not bounded, and what it assumes.
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Via {
    Start,
    Call,
    TailCall,
    /// A pointer with one target, or with several.
    Pointer,
    Choice,
    Interrupt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub function: String,
    pub file: String,
    pub line: u32,
    pub via: Via,
    /// What each activation adds to the path, and the part of that which is the bound of blocks of variable size.
    pub bytes: u64,
    pub variable: u64,
    pub times: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Local {
    pub bytes: u64,
    pub name: String,
    pub function: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    Recursion,
    Block,
    Pointer,
    Code,
    External,
    Assumed,
    /// Something else that the figure takes for granted.
    Premise,
    /// The size of the stack is not known.
    Size,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reason {
    pub cause: Cause,
    pub function: String,
    pub text: String,
}

impl Step {
    pub fn place(&self) -> Place {
        Place { file: self.file.clone(), line: self.line, column: 0, function: self.function.clone() }
    }
}

impl Role {
    pub fn word(self) -> &'static str {
        match self {
            Self::MainStack => "main stack",
            Self::Main => "main",
            Self::Task => "task",
            Self::Thread => "thread",
            Self::Interrupt => "interrupt",
            Self::Constructor => "constructor",
            Self::Function => "function",
        }
    }
}

impl Entry {
    pub(crate) fn empty(function: &str) -> Self {
        let (program, name, bytes, bound, overhead, stack_size, reserved) = Default::default();
        let (kind, function, (path, largest_locals, reasons)) =
            (Role::Function, function.to_owned(), Default::default());
        Self {
            program,
            kind,
            function,
            name,
            bytes,
            bound,
            overhead,
            stack_size,
            reserved,
            path,
            largest_locals,
            reasons,
        }
    }

    pub(crate) fn add(&mut self, bytes: u64) {
        self.overhead = self.overhead.saturating_add(bytes);
        self.bytes = self.bytes.saturating_add(bytes);
    }

    pub(crate) fn note(&mut self, cause: Cause, function: &str, text: &str) {
        self.reasons.push(Reason { cause, function: function.to_owned(), text: text.to_owned() });
        self.reasons.sort();
    }

    pub(crate) fn lacks(&mut self, function: &str, text: &str) {
        self.bound = self.bound.max(Bound::AtLeast);
        self.note(Cause::Code, function, text);
    }

    /// Takes on what another figure leaves out, where that one is a part of this.
    pub(crate) fn inherit(&mut self, part: &Self) {
        self.bound = self.bound.max(part.bound);
        self.reasons.extend(part.reasons.iter().cloned());
        self.reasons.sort();
        self.reasons.dedup();
    }

    /// The least size that its stack may have.
    pub fn needed(&self) -> u64 {
        self.bytes.saturating_add(self.reserved)
    }

    pub fn has_own_stack(&self) -> bool {
        matches!(self.kind, Role::Task | Role::Thread)
    }

    pub(crate) fn spell_from(&mut self, base: &Path) {
        for step in &mut self.path {
            if let Ok(within) = Path::new(&step.file).strip_prefix(base) {
                step.file = within.to_string_lossy().into_owned();
            }
        }
    }

    pub(crate) fn overhead_name(&self) -> &'static str {
        if self.has_own_stack() { "(exception frame and saved registers)" } else { "(exception frames)" }
    }

    /// Without markup, for a table.
    pub fn label(&self) -> String {
        let function =
            if is_standard_thread(&self.function) { "std::thread".into() } else { bare_name(&self.function) };
        match &self.name {
            _ if self.kind == Role::MainStack => format!("{function} + interrupts"),
            Some(name) if *name != function => format!("{function} \"{name}\""),
            _ => function.into_owned(),
        }
    }

    /// For a sentence.
    pub fn title(&self) -> String {
        match self.kind {
            Role::MainStack => format!("`{}` with every interrupt nested", bare_name(&self.function)),
            Role::Main | Role::Function => format!("`{}`", bare_name(&self.function)),
            kind => format!("the {} `{}`", kind.word(), bare_name(&self.function)),
        }
    }
}
