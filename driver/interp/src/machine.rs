//! Links the modules, and moves from instruction to instruction.

use crate::memory::{Memory, Storage};
use crate::value::{Kind, Value, signed};
use anyhow::{Context, Result, bail, ensure};
use coretrace_ir::link::{Bound, Modules};
use coretrace_ir::{BlockId, Call, Function, InstId, Module, Op, Operand, Passing, Scalar, Symbol, Terminator};
use std::collections::HashMap;
use std::io::Write;

const DEEPEST: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Settings {
    pub steps: u64,
    /// Write a line for each step.
    pub trace: bool,
}

pub(crate) struct Frame<'a> {
    pub module: usize,
    name: &'a str,
    pub function: &'a Function,
    block: BlockId,
    pub next: InstId,
    pub arguments: Vec<Value>,
    pub variables: Vec<Value>,
    pub results: Vec<Value>,
    /// The address of each slot, then of all else that ends with the call.
    pub objects: Vec<u64>,
}

pub(crate) struct Machine<'a> {
    pub modules: &'a [&'a Module],
    /// By module and symbol.
    pub addresses: Vec<Vec<u64>>,
    symbols: HashMap<u64, (usize, &'a Symbol)>,
    pub memory: Memory,
    pub output: &'a mut dyn Write,
    settings: Settings,
}

/// Runs the constructors and then the function `entry`, and gives its result as text, such as `<i32 3>`.
pub fn run<'a>(
    modules: &'a [&'a Module],
    entry: &str,
    settings: Settings,
    output: &'a mut dyn Write,
) -> Result<String> {
    let is_usual = |module: &&Module| module.target.pointer_bytes == 8 && !module.target.big_endian;
    ensure!(modules.iter().all(is_usual), "only code for 64-bit little-endian targets can be run");
    let (addresses, symbols, memory) = Default::default();
    let mut machine = Machine { modules, addresses, symbols, memory, output, settings };
    let entry = machine.link(entry)?;
    for (index, module) in modules.iter().enumerate() {
        for constructor in &module.constructors {
            machine.finish(machine.addresses[index][constructor.0 as usize])?;
        }
    }
    machine.finish(entry)
}

impl Frame<'_> {
    fn place(&self) -> String {
        format!("at(@{}%{}#{})", self.name, self.block.0, self.next.0 - self.function.blocks[self.block].start.0)
    }
}

impl<'a> Machine<'a> {
    /// Gives each function and global an address. Returns that of the entry.
    fn link(&mut self, entry: &str) -> Result<u64> {
        let bindings = Modules::from(self.modules).bind();
        if let Some(name) = bindings.ambiguous.first() {
            bail!("`{name}` is defined in two of the files");
        }
        let (mut addresses, mut globals) = (Vec::new(), Vec::new());
        for &Bound { symbol, module, .. } in &bindings.bound {
            let address = match symbol
                .global()
                .and_then(|it| Some((it, it.initializer.as_ref().filter(|data| !data.partial)?)))
            {
                Some((global, data)) => {
                    let address =
                        self.memory.create(Storage::Global, self.modules[module].types[global.ty].size, Kind::Plain)?;
                    globals.push((module, address, global.constant, data));
                    address
                }
                None => self.memory.create(Storage::Opaque, 0, Kind::Unset)?,
            };
            self.symbols.insert(address, (module, symbol));
            addresses.push(address);
        }
        let each = |ids: &Vec<u32>| ids.iter().map(|&id| addresses[id as usize]).collect();
        self.addresses = bindings.resolved.iter().map(each).collect();
        for (module, address, constant, data) in globals {
            self.memory.write(address, &data.bytes.iter().map(|&byte| (byte, Kind::Plain)).collect::<Vec<_>>())?;
            for it in &data.addresses {
                let target = self.addresses[module][it.symbol.0 as usize].wrapping_add_signed(it.offset);
                self.memory.write(address + it.at, &Value::new(target, Scalar::Pointer).0)?;
            }
            self.memory.object(address)?.0 = if constant { Storage::Constant } else { Storage::Global };
        }
        Ok(addresses[bindings.find(entry).with_context(|| format!("there is no function `{entry}`"))?])
    }

    fn enter(&mut self, address: u64, mut arguments: Vec<Value>) -> Result<Frame<'a>> {
        let (module, symbol) = self.symbols[&address];
        let (name, types) = (&symbol.name[..], &self.modules[module].types);
        let function = symbol.body().with_context(|| format!("`{name}` is not in the given files"))?;
        let wanted = function.parameters.len();
        ensure!(arguments.len() >= wanted, "`{name}` takes {wanted} arguments, and is given {}", arguments.len());
        let slots =
            function.slots.values().iter().map(|it| self.memory.create(Storage::Stack, types[it.ty].size, Kind::Unset));
        let mut objects = slots.collect::<Result<Vec<_>>>()?;
        for (argument, parameter) in arguments.iter_mut().zip(&function.parameters) {
            if let Passing::Copied(bytes) = parameter.passing {
                let original = self.memory.bytes(argument.used_as(Scalar::Pointer)?, bytes, false)?.to_vec();
                let copy = self.memory.create(Storage::Stack, bytes, Kind::Unset)?;
                self.memory.write(copy, &original)?;
                objects.push(copy);
                *argument = Value::new(copy, Scalar::Pointer);
            }
        }
        let variables = function.variables.values().iter().map(|it| Value::unset(it.scalar)).collect();
        let (block, results) = (BlockId(0), vec![Value::default(); function.insts.len()]);
        Ok(Frame {
            module,
            name,
            function,
            block,
            next: function.blocks[block].start,
            arguments,
            variables,
            results,
            objects,
        })
    }

    fn finish(&mut self, entry: u64) -> Result<String> {
        let (mut frame, mut callers) = (self.enter(entry, Vec::new())?, Vec::new());
        loop {
            match self.advance(&mut frame, &mut callers) {
                Ok(None) => {}
                Ok(Some(result)) => return Ok(result),
                Err(error) => {
                    let block = &frame.function.blocks[frame.block];
                    let at =
                        if frame.next < block.end { frame.function.insts[frame.next].location } else { block.location };
                    let file = &self.modules[frame.module].files[at.file].path;
                    let source =
                        if at.line == 0 { String::new() } else { format!(" ({file}:{}:{})", at.line, at.column) };
                    bail!("{}: {error:#}{source}", frame.place())
                }
            }
        }
    }

    pub(crate) fn trace(&mut self, frame: &Frame, text: impl FnOnce() -> String) -> Result<()> {
        if self.settings.trace {
            writeln!(self.output, "{}: {}", frame.place(), text())?;
        }
        Ok(())
    }

    /// Takes one step. Gives the result once there is one.
    fn advance(&mut self, frame: &mut Frame<'a>, callers: &mut Vec<Frame<'a>>) -> Result<Option<String>> {
        self.settings.steps = self.settings.steps.checked_sub(1).context("the steps are used up; see --max-steps")?;
        let (function, block) = (frame.function, &frame.function.blocks[frame.block]);
        if frame.next < block.end {
            let inst = &function.insts[frame.next];
            frame.results[frame.next.0 as usize] = match &inst.op {
                Op::Call(call) => match self.call(frame, call, inst.scalar)? {
                    Ok(result) => result,
                    Err(callee) => {
                        ensure!(callers.len() < DEEPEST, "calls nest deeper than {DEEPEST}");
                        callers.push(std::mem::replace(frame, callee));
                        return Ok(None);
                    }
                },
                _ => self.step(frame, inst)?,
            };
            frame.next.0 += 1;
            return Ok(None);
        }
        let target = match &block.terminator {
            &Terminator::Jump(target) | &Terminator::Invoke { normal: target, .. } => target,
            &Terminator::Branch { condition, then, otherwise } => {
                if self.number(frame, condition, Scalar::Int(1))? & 1 == 1 { then } else { otherwise }
            }
            Terminator::Switch { value, bits, cases, default } => {
                let value = signed(self.number(frame, *value, Scalar::Int(*bits))?, *bits);
                cases.iter().find(|case| signed(case.0 as u64, *bits) == value).map_or(*default, |case| case.1)
            }
            &Terminator::Return(result) => {
                let result =
                    result.zip(function.result).map(|(it, scalar)| self.value(frame, it, scalar)).transpose()?;
                let shown =
                    || result.as_ref().zip(function.result).map_or("<void>".to_owned(), |(it, ty)| it.shown(ty));
                self.trace(frame, || format!("ret({})", shown()))?;
                frame.objects.iter().try_for_each(|&object| self.memory.end(object, Storage::Stack).map(drop))?;
                let Some(caller) = callers.pop() else { return Ok(Some(shown())) };
                *frame = caller;
                frame.results[frame.next.0 as usize] = result.unwrap_or_default();
                frame.next.0 += 1;
                return Ok(None);
            }
            Terminator::Unreachable => bail!("reaches code that is marked unreachable"),
            Terminator::AnyOf(_) | Terminator::Resume => bail!("computed jumps and exceptions cannot be run"),
        };
        self.trace(frame, || format!("jump(%{})", target.0))?;
        let mut phis = Vec::new();
        for inst in function.blocks[target].insts().map(|id| &function.insts[id]) {
            let (Op::Phi(edges), Some(scalar)) = (&inst.op, inst.scalar) else { break };
            let operand = edges.iter().find(|edge| edge.0 == frame.block).map_or(Operand::Unknown, |edge| edge.1);
            phis.push(self.value(frame, operand, scalar)?);
        }
        (frame.block, frame.next) = (target, function.blocks[target].start);
        for value in phis {
            frame.results[frame.next.0 as usize] = value;
            frame.next.0 += 1;
        }
        Ok(None)
    }

    /// A library function's result, or else the frame to go on in.
    fn call(&mut self, frame: &Frame, call: &Call, result: Option<Scalar>) -> Result<Result<Value, Frame<'a>>> {
        let address = self.number(frame, call.callee, Scalar::Pointer)?;
        let symbol = self.symbols.get(&address).context("calls what is not a function")?.1;
        let arguments = call.arguments.iter().map(|&(it, scalar)| Ok((self.value(frame, it, scalar)?, scalar)));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let shown = || arguments.iter().map(|(value, scalar)| value.shown(*scalar)).collect::<Vec<_>>().join(", ");
        self.trace(frame, || format!("call(@{}, [{}])", symbol.name, shown()))?;
        Ok(match symbol.body() {
            Some(_) => Err(self.enter(address, arguments.into_iter().map(|it| it.0).collect())?),
            None => Ok(self.library(&symbol.name, &arguments, result.unwrap_or(Scalar::Int(64)))?),
        })
    }
}
