//! What every step knows of the module, and the tables that describe its variables to the runtime.

use crate::settings::Settings;
use coretrace_abi::event::Storage;
use coretrace_abi::layout::GRANULE;
use coretrace_abi::machine::Machine;
use coretrace_llvm::edit::{Builder, Convention};
use coretrace_llvm::read::{Node, Opcode, Unit, Value};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// Starts the name of every symbol that instrumentation adds.
pub const PREFIX: &str = "__ct_";
/// Marks the functions whose accesses are checked. It also keeps the optimiser from adding accesses of its own.
pub const CHECKED: &str = "sanitize_address";

pub struct Context<'m> {
    pub unit: Unit<'m>,
    pub machine: Machine,
    pub settings: Settings,
    /// The module poisons memory itself, so that being inside a variable does not make an access valid.
    pub poisons: bool,
    /// The module is C++, so that a global of another file may not have been constructed yet.
    pub constructs: bool,
    texts: RefCell<FxHashMap<String, Value<'m>>>,
    descriptions: RefCell<FxHashMap<Value<'m>, Value<'m>>>,
    /// The declarations of the locals of the function that was last asked about.
    declared: RefCell<(Option<Value<'m>>, FxHashMap<Value<'m>, Node<'m>>)>,
}

/// The fields of the runtime's `Variable`.
pub struct Variable<'m> {
    pub name: String,
    pub function: Option<Value<'m>>,
    pub declaration: Option<Node<'m>>,
    pub place: Value<'m>,
    pub size: u64,
    pub storage: Storage,
}

impl<'m> Context<'m> {
    pub fn new(unit: Unit<'m>, machine: Machine, settings: Settings) -> Self {
        let poisoners =
            ["coretrace_poison", "__asan_poison_memory_region", "__sanitizer_annotate_contiguous_container"];
        let poisons = poisoners.iter().any(|name| unit.function(name).is_some());
        let constructs = settings.as_asan
            && unit.functions().any(|it| ["_Z", "_GLOBAL__"].iter().any(|start| it.name().starts_with(start)));
        Self {
            unit,
            machine,
            settings,
            poisons,
            constructs,
            texts: <_>::default(),
            descriptions: <_>::default(),
            declared: <_>::default(),
        }
    }

    pub fn checked_functions(&self) -> Vec<Value<'m>> {
        self.unit.functions().filter(|function| !function.is_declaration() && function.has_attribute(CHECKED)).collect()
    }

    pub fn erase_calls(&self, name: &str) {
        let calls: Vec<_> = self.unit.function(name).into_iter().flat_map(Value::users).collect();
        calls.into_iter().for_each(Value::erase);
    }

    pub fn before(&self, instruction: Value<'m>) -> Builder<'m> {
        Builder::before(self.unit, instruction)
    }

    /// Inserts after an instruction that does not end its block.
    pub fn after(&self, instruction: Value<'m>) -> Builder<'m> {
        self.before(instruction.next().expect("a block ends with a terminator")).with_position_of(instruction)
    }

    pub fn null(&self) -> Value<'m> {
        self.unit.pointer().zero()
    }

    /// The shadow of an address.
    pub fn shadow_of(&self, at: &Builder<'m>, mut address: Value<'m>) -> Value<'m> {
        if self.machine.address_mask() != u64::MAX {
            address = at.and(address, at.unit.word(self.machine.address_mask()));
        }
        at.to_pointer(at.add(at.shift_right(address, GRANULE.ilog2()), at.unit.word(self.machine.shadow_offset())))
    }

    /// The address of a C string.
    pub fn text(&self, text: &str) -> Value<'m> {
        let add = || self.unit.add_private("__ct_text", self.unit.text(text), true);
        *self.texts.borrow_mut().entry(text.to_owned()).or_insert_with(add)
    }

    pub fn record(&self, variable: &Variable<'m>) -> Value<'m> {
        self.record_of_global(variable, false)
    }

    pub fn record_of_global(&self, variable: &Variable<'m>, awaits_constructor: bool) -> Value<'m> {
        let (unit, declaration) = (self.unit, variable.declaration);
        let file =
            declaration.and_then(Node::file).map(|file| std::path::Path::new(&*file.directory()).join(&*file.name()));
        unit.record(&[
            self.text(&variable.name),
            self.text(&variable.function.map(Value::name).unwrap_or_default()),
            self.text(&file.unwrap_or_default().to_string_lossy()),
            variable.place,
            unit.word(variable.size),
            unit.int(32).constant(declaration.map_or(0, Node::line).into()),
            unit.int(8).constant(variable.storage as i64),
            unit.int(8).constant(awaits_constructor.into()),
        ])
    }

    /// Describes a local of `function`, or a global.
    pub fn variable(&self, function: Option<Value<'m>>, object: Value<'m>, size: u64) -> Variable<'m> {
        let (function, declaration, storage) = match function.filter(|_| !object.is_variable()) {
            Some(function) => (Some(function), self.declaration(function, object), Storage::Stack),
            None => (None, object.definition(), Storage::Global),
        };
        let symbol = Some(object.name()).filter(|name| storage == Storage::Global && !name.starts_with('.'));
        let name = declaration.map(Node::name).or(symbol).unwrap_or_default().into_owned();
        Variable { name, function, declaration, place: self.unit.word(0), size, storage }
    }

    /// The address of the same description.
    pub fn description(&self, function: Value<'m>, object: Value<'m>, size: u64) -> Value<'m> {
        let add = || self.table(self.record(&self.variable(Some(function), object, size)));
        *self.descriptions.borrow_mut().entry(object).or_insert_with(add)
    }

    pub fn table(&self, contents: Value<'m>) -> Value<'m> {
        self.unit.add_private("__ct_table", contents, true)
    }

    /// Whether the debug information has a local as one of the source's variables.
    pub fn is_declared(&self, function: Value<'m>, local: Value<'m>) -> bool {
        self.declaration(function, local).is_some_and(|variable| !variable.is_artificial())
    }

    fn declaration(&self, function: Value<'m>, local: Value<'m>) -> Option<Node<'m>> {
        let (known, declared) = &mut *self.declared.borrow_mut();
        if known.replace(function) != Some(function) {
            *declared = function.declares().map(|declare| (declare.address, declare.variable)).collect();
        }
        declared.get(&local).copied()
    }
}

/// Calls a function of the runtime that returns nothing.
pub fn call<'m>(at: &Builder<'m>, name: &str, arguments: &[Value<'m>]) -> Value<'m> {
    call_as(at, name, Convention::C, at.unit.void(), arguments)
}

pub fn call_as<'m>(
    at: &Builder<'m>,
    name: &str,
    convention: Convention,
    result: coretrace_llvm::read::Type<'m>,
    arguments: &[Value<'m>],
) -> Value<'m> {
    let new = at.unit.function(name).is_none();
    let call = at.call(name, convention, result, arguments);
    if new {
        // Merged calls would lose their lines, and the loader's lazy binding would not keep every register.
        for attribute in ["nounwind", "nomerge", "nonlazybind"] {
            call.callee().add_attribute(attribute, 0);
        }
    }
    call
}

/// Whether a function must be left as it is.
pub fn is_exempt(function: Value) -> bool {
    function.is_declaration()
        || function.is_resolver()
        || ["naked", "disable_sanitizer_instrumentation"].iter().any(|it| function.has_attribute(it))
}

pub fn instructions(function: Value) -> impl Iterator<Item = Value> {
    function.blocks().flat_map(Value::instructions)
}

/// The function that a call names.
pub fn called(instruction: Value) -> Option<Value> {
    instruction.is_call().then(|| instruction.callee()).filter(|callee| callee.is_function())
}

/// Whether it is a call of a function whose name starts so.
pub fn calls(instruction: Value, prefix: &str) -> bool {
    called(instruction).is_some_and(|callee| callee.name().starts_with(prefix))
}

/// The calls, of `setjmp` or the like, to which a function may be brought back.
pub fn resumable_calls(function: Value) -> impl Iterator<Item = Value> {
    instructions(function).filter(|&inst| {
        inst.is_call() && inst.has_attribute("returns_twice")
            || called(inst)
                .is_some_and(|callee| callee.has_attribute("returns_twice") || callee.name() == "llvm.eh.sjlj.setjmp")
    })
}

pub fn returns_twice(function: Value) -> bool {
    resumable_calls(function).next().is_some()
}

/// The instruction that a call returns to.
pub fn after_return(call: Value) -> Value {
    let of_invoke = || call.successors().next()?.first_insertion_point();
    call.next().or_else(of_invoke).expect("a call returns to a block with room for code")
}

/// The instructions before which a function's last work must go.
pub fn exits(function: Value) -> Vec<Value> {
    let ends = function.blocks().map(Value::terminator);
    ends.filter(|end| matches!(end.opcode(), Some(Opcode::LLVMRet | Opcode::LLVMResume)))
        .map(|end| end.previous().filter(|last| last.is_must_tail()).unwrap_or(end))
        .collect()
}

/// The first instruction after the `alloca`s that a function starts with.
pub fn start(function: Value) -> Value {
    instructions(function).find(|inst| !is_fixed_local(*inst)).expect("a block ends with a terminator")
}

/// Whether it is an `alloca` of constant size. In the entry block, that is a fixed part of the frame.
pub fn is_fixed_local(instruction: Value) -> bool {
    instruction.opcode() == Some(Opcode::LLVMAlloca) && instruction.operand(0).as_int().is_some()
}
