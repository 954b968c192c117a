//! Upper bounds on the sizes of `alloca` blocks and variable-length arrays.

use crate::domain::Range;
use crate::engine::{Client, Executor, Setting};
use crate::heap::{Path, Region};
use crate::program::{Body, EntityId, Program};
use crate::summary::Summaries;
use crate::{Extent, Models, Options};
use coretrace_ir::link::Modules;
use coretrace_ir::{BlockId, Function, InstId, Linkage, Op, Operand, Scalar, Terminator};
use rustc_hash::FxHashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How many callers up the values of parameters are sought, and at how many calls of one function.
const CALLER_DEPTH: usize = 3;
const MOST_CALLS: usize = 16;
/// Larger counts come from the limits of types and from what the engine supposes of strings, not from the code.
const MOST_ELEMENTS: i64 = 1 << 23;

struct Bounder<'a> {
    program: &'a Program<'a>,
    summaries: &'a Summaries,
    options: Options,
    calls: FxHashMap<EntityId, Vec<(EntityId, InstId)>>,
    address_taken: Vec<EntityId>,
    parameters: FxHashMap<(EntityId, usize), Vec<Option<Range>>>,
}

/// Every [`Op::Allocate`] of the modules, which are one program.
pub fn extents(modules: Modules, models: &Models, options: Options) -> Vec<Extent> {
    let allocates =
        |function: &Function| function.insts.values().iter().any(|inst| matches!(inst.op, Op::Allocate { .. }));
    let mut wanted = Vec::new();
    for (index, module) in modules.all.iter().enumerate() {
        wanted.extend(module.functions().filter(|entry| allocates(entry.1)).map(|entry| (index, entry.0)));
    }
    if wanted.is_empty() {
        return Vec::new();
    }
    let program = Program::link(modules, models, options.whole_program);
    let summaries = Summaries::new(&program);
    let mut bounder = Bounder::new(&program, &summaries, options);
    let mut extents = Vec::new();
    for (module, symbol) in wanted {
        let Some(body) = program.body(program.entity_of(module, symbol)) else { continue };
        if !modules.all[module].symbols[symbol].body().is_some_and(|own| std::ptr::eq(own, body.function)) {
            continue;
        }
        let blocks = body.function.insts.iter().filter_map(|(id, inst)| match inst.op {
            Op::Allocate { count, element, .. } => Some(((id, count), body.module.types[element].size)),
            _ => None,
        });
        let (counts, sizes): (Vec<_>, Vec<_>) = blocks.unzip();
        let ranges = bounder.ranges(body, &counts, CALLER_DEPTH);
        for (((inst, _), size), range) in counts.into_iter().zip(sizes).zip(ranges) {
            let range = range.filter(|range| range.low >= 0 && (range.high < MOST_ELEMENTS || range.low == range.high));
            let most = range.and_then(|range| size.checked_mul(range.high as u64));
            extents.push(Extent { module, function: symbol, inst, most });
        }
    }
    extents
}

impl<'a> Bounder<'a> {
    fn new(program: &'a Program<'a>, summaries: &'a Summaries, options: Options) -> Self {
        let mut calls: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (id, entity) in program.entities.iter() {
            for (inst, found) in entity.symbol.body().into_iter().flat_map(|function| function.insts.iter()) {
                if let Op::Call(call) = &found.op
                    && let Operand::Symbol(callee, _) = call.callee
                {
                    calls.entry(program.resolve(id, callee)).or_default().push((id, inst));
                }
            }
        }
        let mut address_taken = Vec::new();
        for (index, module) in program.modules.iter().enumerate() {
            let unseen = module.symbols.iter().filter(|entry| entry.1.address_taken || !module.skipped.is_empty());
            address_taken.extend(unseen.map(|entry| program.entity_of(index, entry.0)));
        }
        address_taken.sort_unstable();
        Self { program, summaries, options, calls, address_taken, parameters: FxHashMap::default() }
    }

    /// The range of each operand at its instruction, in every run of the function.
    fn ranges(&mut self, body: Body<'a>, operands: &[(InstId, Operand)], depth: usize) -> Vec<Option<Range>> {
        let parameters = self.parameters(body, depth);
        let watches = operands.iter().map(|&(inst, operand)| Watch { inst, operand, seen: None }).collect();
        let setting =
            Setting { program: self.program, summaries: self.summaries, options: self.options, is_second_pass: false };
        let run = || watch(setting, body, &parameters, watches);
        let seen = catch_unwind(AssertUnwindSafe(run)).ok().flatten().unwrap_or_default();
        let doubtful = self.doubtful_blocks(body);
        let range = |(index, &(inst, operand)): (usize, &(InstId, Operand))| match operand {
            Operand::Int(value) => Some(Range::exactly(value)),
            _ if doubtful.iter().any(|&block| body.function.blocks[block].insts().any(|own| own == inst)) => None,
            _ => seen.get(index)?.seen,
        };
        operands.iter().enumerate().map(range).collect()
    }

    /// The engine follows only some of the paths that an exception or a `longjmp` can take.
    fn doubtful_blocks(&self, body: Body) -> Vec<BlockId> {
        let blocks = &body.function.blocks;
        let returns_twice = |op: &Op| match op {
            Op::Call(call) => matches!(call.callee, Operand::Symbol(callee, _)
                if self.program.entities[body.resolve(callee)].attributes().returns_twice),
            _ => false,
        };
        if body.function.insts.values().iter().any(|inst| returns_twice(&inst.op)) {
            return blocks.ids().collect();
        }
        let handler = |terminator: &Terminator| match *terminator {
            Terminator::Invoke { unwind, .. } => Some(unwind),
            _ => None,
        };
        let mut work: Vec<_> = blocks.values().iter().filter_map(|block| handler(&block.terminator)).collect();
        let mut seen = vec![false; blocks.len()];
        while let Some(block) = work.pop() {
            if !std::mem::replace(&mut seen[block.0 as usize], true) {
                blocks[block].terminator.for_each_successor(|next| work.push(next));
            }
        }
        blocks.ids().filter(|block| seen[block.0 as usize]).collect()
    }

    /// What the callers pass, where all of them are in sight.
    fn parameters(&mut self, body: Body<'a>, depth: usize) -> Vec<Option<Range>> {
        if let Some(known) = self.parameters.get(&(body.entity, depth)) {
            return known.clone();
        }
        let program = self.program;
        let calls = self.calls.get(&body.entity).cloned().unwrap_or_default();
        let all_seen = program.whole || program.entities[body.entity].symbol.linkage == Linkage::Internal;
        if depth == 0 || !all_seen || calls.len() > MOST_CALLS || self.address_taken.binary_search(&body.entity).is_ok()
        {
            return Vec::new();
        }
        let passed = calls.into_iter().map(|(caller, inst)| {
            let Some(caller) = program.body(caller) else { return Vec::new() };
            let Op::Call(call) = &caller.function.insts[inst].op else { unreachable!("only calls are listed") };
            let operands: Vec<_> = call.arguments.iter().map(|argument| (inst, argument.0)).collect();
            let ranges = self.ranges(caller, &operands, depth - 1).into_iter().zip(&call.arguments);
            // A value with its top bit set has two readings, and the two functions may differ in theirs.
            let plain = |(range, argument): (Option<Range>, &(Operand, Scalar))| match argument.1 {
                Scalar::Int(bits) => range.filter(|range| range.low >= 0 && range.within(Range::of_type(bits, true))),
                _ => None,
            };
            ranges.map(plain).collect::<Vec<_>>()
        });
        let hull = |left: Vec<Option<Range>>, right: Vec<Option<Range>>| {
            left.into_iter().zip(right).map(|(left, right)| Some(left?.hull(right?))).collect()
        };
        let ranges = passed.reduce(hull).unwrap_or_default();
        self.parameters.insert((body.entity, depth), ranges.clone());
        ranges
    }
}

/// The values that an operand of one instruction takes, over every path that reaches it.
struct Watch {
    inst: InstId,
    operand: Operand,
    seen: Option<Range>,
}

struct Watches(Vec<Watch>);

impl Client for Watches {
    /// Notes the watched operands of an instruction that is about to run. A bound must hold whatever aliases, threads
    /// and interrupts do, so memory other than locals yields an unknown value. Returns whether that ran the instruction.
    fn instruction(&mut self, executor: &mut Executor, inst: InstId, paths: &mut [Path]) -> bool {
        let body = executor.trace.body();
        for index in 0..self.0.len() {
            let Watch { inst: watched, operand, .. } = self.0[index];
            let is_here = watched == inst && executor.trace.here.frame == 0;
            for path in paths.iter().filter(|_| is_here) {
                let value = executor.evaluate(&path.registers, operand);
                let range = path.state.constraints.tight_range(&executor.heap.terms, value);
                let seen = &mut self.0[index].seen;
                *seen = Some(seen.map_or(range, |earlier| earlier.hull(range)));
            }
        }
        let Op::Load { address, .. } = body.function.insts[inst].op else { return false };
        let is_private = paths.iter().all(|path| {
            let address = executor.evaluate(&path.registers, address);
            executor.heap.terms.base(address).is_some_and(|base| match executor.heap.entity(base) {
                Some(global) => executor.program.is_unchanging(global),
                None => executor.heap.region(base) == Region::Stack,
            })
        });
        for path in paths.iter_mut().filter(|_| !is_private) {
            path.registers[body.layout.register(inst)] = executor.unknown_result();
        }
        !is_private
    }
}

/// Runs a function on parameters in these ranges, and fills in the watches. `None` if some path was not followed.
fn watch(setting: Setting, body: Body, parameters: &[Option<Range>], watches: Vec<Watch>) -> Option<Vec<Watch>> {
    let mut watches = Watches(watches);
    let mut executor = Executor::new(setting, body, &mut watches);
    let (arguments, mut state) = executor.entry(body);
    for (&argument, range) in arguments.iter().zip(parameters) {
        range.is_none_or(|range| executor.heap.solver(&mut state).assume(argument, range)).then_some(())?;
    }
    executor.run(body, None, arguments, state).ok()?;
    (!executor.lossy).then_some(watches.0)
}
