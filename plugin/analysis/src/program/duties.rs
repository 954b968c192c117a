//! What a function shows itself to own, by releasing it somewhere (Saha et al., "Hector", 2013). That needs no
//! allocation in sight, so it covers counted references, pools, and whatever a summary has lost.

use super::beliefs::spelling;
use super::flow::Flow;
use super::releases::uncast;
use super::{Body, EntityId, Program, block_of};
use coretrace_ir::{BlockId, Call, Function, InstId, Op, Operand, Predicate, Scalar, Terminator};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A bit for each duty.
pub type Set = u32;

/// The most instructions in `a = b->c = f()` after the call.
const ASSIGNMENT: usize = 10;
/// The most instructions in a block that only releases.
const RELEASING: usize = 12;

/// One way in which a local gets something that the function releases.
#[derive(Clone, Copy)]
pub struct Duty {
    /// The call that gives it. `None` for a parameter.
    pub source: Option<InstId>,
    /// The local, as one of its releases reads it, and that release.
    pub local: Operand,
    pub release: InstId,
    place: u64,
}

/// What an instruction, or a way out of a block, does to the duties.
#[derive(Clone, Copy, Default)]
pub struct Change {
    /// The local gets a call's result, or on an edge is found not to be null. It may get something as an out-parameter.
    pub gets: Set,
    pub may_get: Set,
    pub releases: Set,
    /// It is stored, returned or found to be null, or the local is set to something else.
    pub ends: Set,
    /// The function does other work here, and can still go on to release it.
    pub goes_on: Set,
    /// It is written to, and cannot be released any more. That is a message to whoever else holds it.
    pub tells: Set,
    /// A test of the program's data, which decides nothing but the release, has said that it is somebody else's.
    pub waives: Set,
}

/// The argument of a call that may keep these, or `None` for a call whose result may say that it has released them.
pub type Loan = (Option<usize>, Set);

#[derive(Default)]
pub struct Duties {
    pub all: Vec<Duty>,
    pub changes: FxHashMap<InstId, Change>,
    pub lent: FxHashMap<InstId, SmallVec<[Loan; 1]>>,
    pub edges: FxHashMap<(BlockId, BlockId), Change>,
}

/// The local that a value is read from: a variable, a slot, or a field of a slot.
fn place(function: &Function, value: Operand) -> Option<u64> {
    let Operand::Inst(inst) = uncast(function, value) else { return None };
    match function.insts[inst].op {
        Op::Get(variable) => Some(variable.0.into()),
        Op::Load { address, .. } => place_at(function, address),
        _ => None,
    }
}

fn place_at(function: &Function, address: Operand) -> Option<u64> {
    let is_indexed = matches!(address, Operand::Inst(inst) if matches!(function.insts[inst].op, Op::Element { .. }));
    (matches!(function.root(address), Operand::Slot(_)) && !is_indexed).then(|| spelling(function, address))
}

fn call_at(function: &Function, value: Operand) -> Option<(InstId, &Call)> {
    let Operand::Inst(inst) = uncast(function, value) else { return None };
    if let Op::Call(call) = &function.insts[inst].op { Some((inst, call)) } else { None }
}

/// The local that an instruction sets, and to what.
fn assignment(function: &Function, op: &Op) -> Option<(u64, Operand)> {
    match *op {
        Op::Set(variable, value) => Some((variable.0.into(), value)),
        Op::Store { address, value, .. } => Some((place_at(function, address)?, value)),
        _ => None,
    }
}

impl Duties {
    /// Adds the callees that it looks at to `consulted`.
    pub fn new(program: &Program, body: Body, consulted: &mut impl Extend<EntityId>) -> Self {
        let (function, mut duties) = (body.function, Self::default());
        let released = |call: &Call| {
            program.callees(body.entity, call).fold(0, |mask, callee| mask | program.entities[callee].releases)
        };
        let mut releases = Vec::new();
        for (inst, found) in function.insts.iter() {
            let Op::Call(call) = &found.op else { continue };
            consulted.extend(program.callees(body.entity, call));
            let (mask, is_tested) = (released(call), body.layout.usage[inst].uses > 0);
            for (index, &(local, _)) in (0..Set::BITS).zip(&call.arguments) {
                releases.extend(
                    place(function, local).filter(|_| mask >> index & 1 != 0).map(|it| (it, local, inst, is_tested)),
                );
            }
        }
        for (inst, found) in function.insts.iter().filter(|_| !releases.is_empty()) {
            let mut add = |place, source| {
                let release =
                    releases.iter().find(|it| it.0 == place && !it.3).filter(|_| duties.all.len() < Set::BITS as usize);
                duties.all.extend(release.map(|&(_, local, release, _)| Duty { source, local, release, place }));
                release.map_or(0, |_| 1 << (duties.all.len() - 1))
            };
            let mut change = Change::default();
            match (assignment(function, &found.op), &found.op) {
                (Some((place, Operand::Parameter(index))), _)
                    if function.parameters[index as usize].scalar == Scalar::Pointer =>
                {
                    change.may_get = add(place, None)
                }
                (Some((place, value)), _) if let Some((source, call)) = call_at(function, value) => {
                    let is_only = function.insts.values()[source.0 as usize..].iter().take(ASSIGNMENT).filter(
                        |it| matches!(it.op, Op::Set(_, stored) | Op::Store { value: stored, .. } if stored == value),
                    );
                    if function.insts[source].scalar == Some(Scalar::Pointer)
                        && is_only.count() == 1
                        && program.callees(body.entity, call).any(|callee| program.entities[callee].acquires.anything())
                    {
                        change.gets = add(place, Some(source));
                    }
                }
                (_, Op::Call(call)) => {
                    let places = call.arguments.iter().filter_map(|argument| place_at(function, argument.0));
                    places.for_each(|place| change.may_get |= add(place, Some(inst)));
                }
                _ => {}
            }
            duties.changes.extend((change.gets | change.may_get != 0).then_some((inst, change)));
        }
        if !duties.all.is_empty() {
            releases.iter().for_each(|&(place, _, inst, is_tested)| duties.note_release(place, inst, is_tested));
            duties.note_uses(function);
            duties.note_branches(function);
        }
        duties
    }

    fn of(&self, place: Option<u64>) -> Set {
        (0..).zip(&self.all).filter(|it| Some(it.1.place) == place).map(|it| 1 << it.0).sum()
    }

    /// Those of the locals that a value is, or points into.
    fn within(&self, function: &Function, value: Operand) -> Set {
        self.of(place(function, function.root(uncast(function, value))))
    }

    /// Whether a test is of a member, or of what a function says of one of these.
    fn asks_data(&self, function: &Function, test: InstId, set: Set) -> bool {
        let tested = match function.insts[test].op {
            Op::Compare { left, .. } => left,
            _ => Operand::Inst(test),
        };
        let Operand::Inst(tested) = uncast(function, tested) else { return false };
        match &function.insts[tested].op {
            &Op::Load { address, .. } => {
                matches!(function.root(address), Operand::Inst(_)) && function.root(address) != address
            }
            Op::Call(call) => call.arguments.iter().any(|argument| self.within(function, argument.0) & set != 0),
            _ => false,
        }
    }

    fn note_release(&mut self, place: u64, inst: InstId, is_tested: bool) {
        let set = self.of(Some(place));
        match is_tested {
            true => self.lent.entry(inst).or_default().push((None, set)),
            false => self.changes.entry(inst).or_default().releases |= set,
        }
    }

    fn note_uses(&mut self, function: &Function) {
        for (inst, found) in function.insts.iter() {
            let mut ends = self.of(assignment(function, &found.op).map(|it| it.0));
            // A struct that is handed on or copied takes its fields along.
            let holders = |address| {
                let is_inside = |duty: &Duty| {
                    matches!(uncast(function, duty.local), Operand::Inst(load)
                        if matches!(function.insts[load].op, Op::Load { address: at, .. } if function.root(at) == function.root(address)))
                };
                (0..).zip(&self.all).filter(|it| is_inside(it.1)).map(|it| 1 << it.0).sum::<Set>()
            };
            match &found.op {
                &Op::Set(_, value) => ends |= self.of(place(function, value)),
                &(Op::Store { value, .. } | Op::Exchange { value, .. } | Op::Insert { value, .. }) => {
                    ends |= self.within(function, value) | holders(value)
                }
                &Op::Load { address, .. } if found.scalar.is_some_and(|it| matches!(it, Scalar::Aggregate(_))) => {
                    ends |= holders(address)
                }
                &Op::Select { then, otherwise, .. } => {
                    ends |= self.within(function, then) | self.within(function, otherwise)
                }
                Op::Call(call) => {
                    ends |= call.arguments.iter().fold(0, |set, argument| set | holders(argument.0));
                    for (index, argument) in call.arguments.iter().enumerate() {
                        let set = self.within(function, argument.0);
                        if set != 0 {
                            self.lent.entry(inst).or_default().push((Some(index), set));
                        }
                    }
                }
                Op::Phi(edges) => {
                    for &(from, value) in edges {
                        let set = self.within(function, value);
                        self.edges.entry((from, block_of(function, inst))).or_default().ends |= set;
                    }
                }
                _ => {}
            }
            if ends != 0 {
                self.changes.entry(inst).or_default().ends |= ends;
            }
        }
        for block in function.blocks.values() {
            if let Terminator::Return(Some(value @ Operand::Inst(inst))) = block.terminator {
                self.changes.entry(inst).or_default().ends |= self.within(function, value);
            }
        }
    }

    fn note_branches(&mut self, function: &Function) {
        let flow = Flow::new(function);
        let acquired: Set = (0..).zip(&self.all).filter(|it| it.1.source.is_some()).map(|it| 1 << it.0).sum();
        let releases_in = |duties: &Self, block: BlockId| {
            function.blocks[block]
                .insts()
                .filter_map(|inst| duties.changes.get(&inst))
                .fold(0, |set, it| set | it.releases)
        };
        // Those that can be released from the start of each block on, before their locals are set again.
        let mut ahead = vec![0; function.blocks.len()];
        let mut pending: Vec<_> = function.blocks.ids().collect();
        let mut is_pending = FixedBitSet::from_iter(0..pending.len());
        while let Some(block) = pending.pop() {
            is_pending.remove(block.0 as usize);
            let mut set: Set = 0;
            function.blocks[block].terminator.for_each_successor(|next| set |= ahead[next.0 as usize]);
            for inst in function.blocks[block].insts().rev() {
                if let Some(change) = self.changes.get(&inst) {
                    set = set & !(change.ends | change.gets | change.may_get) | change.releases;
                }
                match function.insts[inst].op {
                    Op::Call(_) if set != 0 => self.changes.entry(inst).or_default().goes_on = set,
                    Op::Store { address, .. } if let written @ 1.. = self.within(function, address) => {
                        self.changes.entry(inst).or_default().tells = written & !set
                    }
                    _ => {}
                }
            }
            if std::mem::replace(&mut ahead[block.0 as usize], set) != set {
                pending.extend(flow.predecessors[block].iter().filter(|it| !is_pending.put(it.0 as usize)));
            }
        }
        for (id, block) in function.blocks.iter() {
            let Terminator::Branch { condition: Operand::Inst(test), then, otherwise } = block.terminator else {
                continue;
            };
            let (mut ends, mut found, mut waived) = ([0, 0], [0, 0], [0, 0]);
            if let Op::Compare { predicate: predicate @ (Predicate::Eq | Predicate::Ne), left, right, .. } =
                function.insts[test].op
            {
                let assigned = |value| {
                    block
                        .insts()
                        .rev()
                        .find_map(|inst| assignment(function, &function.insts[inst].op).filter(|it| it.1 == value))
                };
                let of = |value| self.of(place(function, value).or_else(|| assigned(value).map(|it| it.0)));
                ends[usize::from(predicate == Predicate::Eq)] = of(left) | of(right);
                found[usize::from(predicate == Predicate::Ne)] =
                    if right == Operand::Int(0) { of(left) & acquired } else { 0 };
            }
            // A test that decides nothing but the release is the author's word on who owns it.
            for (side, [taken, skipped]) in [[then, otherwise], [otherwise, then]].into_iter().enumerate() {
                let mut block = taken;
                while let Terminator::Branch { then, otherwise, .. } = function.blocks[block].terminator
                    && let Some(next) =
                        [(then, otherwise), (otherwise, then)].into_iter().find(|it| it.1 == skipped && it.0 > block)
                {
                    block = next.0;
                }
                let only_releases = function.blocks[block].insts().count() <= RELEASING
                    && matches!(function.blocks[block].terminator, Terminator::Jump(next) if next == skipped);
                let decided = if only_releases { releases_in(self, block) } else { 0 };
                ends[side] |= decided;
                waived[side] = if self.asks_data(function, test, decided) { decided } else { 0 };
            }
            for (side, to) in [otherwise, then].into_iter().enumerate().filter(|it| ends[it.0] | found[it.0] != 0) {
                let change = self.edges.entry((id, to)).or_default();
                (change.ends, change.gets, change.waives) = (change.ends | ends[side], found[side], waived[side]);
            }
        }
    }
}
