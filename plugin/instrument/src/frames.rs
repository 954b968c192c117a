//! Moves the locals that need redzones into a frame that the runtime lends, off the real stack.

use crate::context::{self, Context, call, call_as, calls, instructions};
use crate::order::Order;
use crate::origin::Origin;
use crate::scopes::{self, Scopes};
use crate::stack_users::is_plain_data;
use coretrace_abi::layout::{FRAME_CLASSES, FrameHeader, GRANULE, POISON, frame_class, padded, shadow_byte};
use coretrace_llvm::edit::{Builder, Convention};
use coretrace_llvm::read::{IntPredicate, Opcode, Value};
use std::mem::offset_of;

const HEADER: u64 = size_of::<FrameHeader>() as u64;
/// Locals start at a multiple of this, so that each has whole 4-byte words of shadow.
const ALIGNMENT: u64 = 32;
/// The runtime marks larger locals.
const LARGEST_INLINE: u64 = 512;

struct Local<'m> {
    alloca: Value<'m>,
    offset: u64,
    size: u64,
}

/// A change to the shadow that is to be made before an instruction.
struct Change<'m> {
    before: Value<'m>,
    /// Locals by their number, and whether each becomes valid.
    locals: Vec<(usize, bool)>,
    leaves: bool,
}

/// The address that a local has now.
enum Place<'m> {
    Frame(Value<'m>),
    /// A choice between the frame and, in a program that searches its stack, the `alloca` itself.
    Either(Value<'m>),
}

impl<'m> Place<'m> {
    fn either(at: &Builder<'m>, is_scanned: Value<'m>, in_frame: Value<'m>) -> Self {
        Self::Either(at.select(is_scanned, in_frame, in_frame))
    }

    fn take_over(self, alloca: Value<'m>) {
        let (Self::Frame(address) | Self::Either(address)) = self;
        alloca.replace_uses(address);
        match self {
            Self::Frame(_) => alloca.erase(),
            Self::Either(choice) => choice.set_operand(1, alloca),
        }
    }
}

fn stack_is_scanned<'m>(at: &Builder<'m>, frame: Value<'m>) -> Value<'m> {
    let flag = at.load(at.unit.int(8), at.offset(frame, offset_of!(FrameHeader, stack_is_scanned) as i64));
    at.compare(IntPredicate::LLVMIntNE, flag, flag.ty().zero())
}

fn mark<'m>(context: &Context<'m>, at: &Builder<'m>, frame: Value<'m>, local: &Local, valid: bool) {
    let (unit, size) = (at.unit, local.size);
    if size > LARGEST_INLINE {
        call(
            at,
            if valid { "__ct_mark_valid" } else { "__ct_poison" },
            &[at.offset(frame, local.offset as i64), unit.word(size)],
        );
        return;
    }
    let offsets = (0..size.next_multiple_of(ALIGNMENT)).step_by(GRANULE as usize);
    let bytes: Vec<_> = offsets.map(|offset| if valid { shadow_byte(size, offset) } else { POISON }).collect();
    let shadow = context.shadow_of(at, at.to_word(frame));
    for (index, chunk) in bytes.chunks(8).enumerate() {
        let number = chunk.iter().rev().fold(0, |number, &byte| number << 8 | i64::from(byte));
        let place = at.offset(shadow, (local.offset / GRANULE) as i64 + 8 * index as i64);
        at.store(unit.int(8 * chunk.len() as u32).constant(number), place);
    }
}

/// The runtime's list of variables, with its last entry.
fn table<'m>(context: &Context<'m>, function: Value<'m>, locals: &[Local<'m>]) -> Value<'m> {
    let describe = |local: &Local<'m>| {
        let variable = context.variable(Some(function), local.alloca, local.size);
        context.record(&context::Variable { place: context.unit.word(local.offset), ..variable })
    };
    let mut records: Vec<_> = locals.iter().map(describe).collect();
    records.push(records[0].ty().zero());
    context.table(context.unit.list(&records))
}

/// The latest block that comes before every use of the locals and runs at most once. Many functions need their frame
/// only on a path that is rarely taken.
fn first_needed<'m>(order: &Order<'m>, scopes: &mut Scopes<'m>, locals: &[Local<'m>]) -> Value<'m> {
    let users = locals.iter().flat_map(|local| local.alloca.users()).filter(|&user| scopes::marked(user).is_none());
    let blocks = users.filter(|user| order.is_reachable(user.parent())).filter_map(|user| match user.opcode() {
        Some(Opcode::LLVMPHI) => order.dominator(user.parent()),
        _ => Some(user.parent()),
    });
    let upwards = |block| std::iter::successors(Some(block), |&block| order.dominator(block));
    let common =
        blocks.reduce(|common, block| upwards(common).find(|&it| order.dominates(it, block)).unwrap_or(common));
    let mut suits = |block: Value<'m>| {
        let Some(first) = block.first_insertion_point() else { return false };
        let in_doubt =
            |local: &Local<'m>| [true, false].iter().all(|&start| scopes.may_follow(local.alloca, start, first));
        !scopes::reachable(vec![block], |_| true).contains(&block) && !locals.iter().any(in_doubt)
    };
    // Each try looks at the whole function.
    common.and_then(|common| upwards(common).take(16).find(|&block| suits(block))).unwrap_or(order.blocks[0])
}

/// Takes the next frame of the ring, or asks the runtime if that one is in use.
fn enter<'m>(
    context: &Context<'m>,
    before: Value<'m>,
    class: usize,
    owner: Value<'m>,
    variables: Value<'m>,
) -> Value<'m> {
    let (unit, at) = (context.unit, context.before(before));
    let field = |frame, offset: usize| at.offset(frame, offset as i64);
    let cursor = at
        .offset(unit.declare_thread_local("__ct_frames", unit.pointer().array(FRAME_CLASSES as u64)), 8 * class as i64);
    let offered = at.load(unit.pointer(), cursor);
    let next = at.load(unit.pointer(), field(offered, offset_of!(FrameHeader, next)));
    let holder = at.load(unit.pointer(), field(offered, offset_of!(FrameHeader, owner)));
    let slow_end = before.precede_if(at.compare(IntPredicate::LLVMIntNE, holder, context.null()), true);
    let slow = context.before(slow_end);
    let given = call_as(&slow, "__ct_enter_frame", Convention::C, unit.pointer(), &[unit.word(class as u64), owner]);
    let moved = slow.load(unit.pointer(), cursor);
    let [frame, next] = [(offered, given), (next, moved)]
        .map(|(fast, slow)| at.phi(&[(offered.parent(), fast), (slow_end.parent(), slow)]));
    at.store_volatile(frame, owner);
    at.store_volatile(owner, field(frame, offset_of!(FrameHeader, owner)));
    at.store(next, cursor);
    at.store(variables, field(frame, offset_of!(FrameHeader, variables)));
    frame
}

/// Moves locals of constant size.
pub fn fixed<'m>(context: &Context<'m>, function: Value<'m>, allocas: &[(Value<'m>, u64)]) {
    let mut end = HEADER;
    let place = |&(alloca, size): &(Value<'m>, u64)| {
        let local =
            Local { alloca, offset: end.next_multiple_of(alloca.alignment().max(ALIGNMENT)), size: size.max(1) };
        end = local.offset.saturating_add(padded(local.size));
        local
    };
    let locals: Vec<_> = allocas.iter().map(place).collect();
    if locals.is_empty() || frame_class(end) >= FRAME_CLASSES {
        return;
    }
    let resumptions: Vec<_> = context::resumable_calls(function).map(context::after_return).collect();
    let (order, mut scopes) = (Order::of(function, |_| false), Scopes::of(function));
    let sinks = resumptions.is_empty() && !function.has_attribute("optnone");
    let home = if sinks { first_needed(&order, &mut scopes, &locals) } else { order.blocks[0] };
    let first = if home == order.blocks[0] {
        context::start(function)
    } else {
        home.first_insertion_point().expect("it suits")
    };
    let later = scopes::reachable(vec![home], |_| true);
    let follows = |instruction: Value| instruction.parent() == home || later.contains(&instruction.parent());

    let mut alive_at = |before: Value<'m>, valid: bool, leaves: bool| {
        let mut alive = |local: Value<'m>| {
            !scopes::markers(local).any(|(_, start)| start) || scopes.may_follow(local, true, before)
        };
        Change {
            before,
            locals: (0..locals.len()).filter(|&it| alive(locals[it].alloca)).map(|it| (it, valid)).collect(),
            leaves,
        }
    };
    let opening = alive_at(first, true, false);
    let exits = context::exits(function).into_iter().filter(|&exit| follows(exit));
    let mut changes: Vec<_> = exits.map(|exit| alive_at(exit, false, true)).collect();
    // `longjmp` passes over the markers, and so the scopes are set again where it arrives.
    for before in resumptions {
        let mut change = alive_at(before, true, false);
        let ended: Vec<_> = (0..locals.len()).filter(|&it| !change.locals.contains(&(it, true))).collect();
        change.locals.extend(ended.into_iter().map(|it| (it, false)));
        changes.push(change);
    }
    let markers: Vec<_> = locals
        .iter()
        .enumerate()
        .flat_map(|(number, local)| scopes::markers(local.alloca).map(move |it| (number, it)))
        .collect();
    let scoped = markers.iter().filter(|(_, (marker, _))| follows(*marker));
    changes.extend(scoped.map(|&(number, (before, start))| Change {
        before,
        locals: vec![(number, start)],
        leaves: false,
    }));
    let certain: Vec<_> = changes.iter().map(|change| order.dominates(home, change.before.parent())).collect();

    let start = context.before(context::start(function));
    let owner = context.before(instructions(function).next().expect("a definition")).alloca(context.unit.pointer(), 8);
    if certain.contains(&false) {
        start.store(context.null(), owner);
    }
    let frame = enter(context, first, frame_class(end), owner, table(context, function, &locals));
    let at = context.before(first);
    let is_scanned = std::cell::LazyCell::new(|| stack_is_scanned(&at, frame));
    let place = |local: &Local<'m>| {
        let in_frame = at.offset(frame, local.offset as i64);
        let is_array = local.alloca.operand(0).as_int() != Some(1);
        match is_plain_data(local.alloca.allocated_type(), is_array) {
            true => Place::Frame(in_frame),
            false => Place::either(&at, *is_scanned, in_frame),
        }
    };
    let places: Vec<_> = locals.iter().map(place).collect();
    for (change, certain) in std::iter::once((opening, true)).chain(changes.into_iter().zip(certain)) {
        let (mut at, mut frame) = (context.before(change.before), frame);
        if !certain {
            frame = at.load(context.unit.pointer(), owner);
            at = context
                .before(change.before.precede_if(at.compare(IntPredicate::LLVMIntNE, frame, context.null()), false));
        }
        change.locals.iter().for_each(|&(number, valid)| mark(context, &at, frame, &locals[number], valid));
        if change.leaves {
            at.store_volatile(context.null(), at.offset(frame, offset_of!(FrameHeader, owner) as i64));
        }
    }
    markers.into_iter().for_each(|(_, (marker, _))| marker.erase());
    for (local, place) in locals.iter().zip(places) {
        local.alloca.describe_through(owner, local.offset);
        place.take_over(local.alloca);
    }
}

/// Gives each `alloca` call and variable-length array a frame of its own.
pub fn dynamic<'m>(context: &Context<'m>, function: Value<'m>, allocas: &[Origin<'m>]) {
    if allocas.is_empty() {
        return;
    }
    let unit = context.unit;
    let latest = context.before(instructions(function).next().expect("a definition")).alloca(unit.pointer(), 8);
    context.before(context::start(function)).store(context.null(), latest);
    for origin in allocas {
        let (alloca, at) = (origin.object, context.before(origin.object));
        let offset = alloca.alignment().max(HEADER);
        let variable = table(context, function, &[Local { alloca, offset, size: 0 }]);
        let arguments = [origin.extent(&at), variable, at.alloca(unit.pointer().array(2), 16), latest];
        let place = call_as(&at, "__ct_enter_dynamic", Convention::C, unit.pointer(), &arguments);
        scopes::markers(alloca).collect::<Vec<_>>().into_iter().for_each(|(marker, _)| marker.erase());
        if is_plain_data(alloca.allocated_type(), true) {
            Place::Frame(place).take_over(alloca);
        } else {
            let (is_scanned, count) = (stack_is_scanned(&at, at.offset(place, -(offset as i64))), alloca.operand(0));
            alloca.set_operand(0, at.select(is_scanned, count, count.ty().zero()));
            Place::either(&context.after(alloca), is_scanned, place).take_over(alloca);
        }
    }
    // Those that `longjmp` has left are gone from the stack, and the runtime collects their frames.
    for resumable in context::resumable_calls(function).collect::<Vec<_>>() {
        let (before, at) = (context.before(resumable), context.before(context::after_return(resumable)));
        let saved = before.load(unit.pointer(), latest);
        let stack_pointer = at.call("llvm.stacksave.p0", Convention::C, unit.pointer(), &[]);
        at.store(at.select(at.compare(IntPredicate::LLVMIntUGE, saved, stack_pointer), saved, context.null()), latest);
    }
    for restore in instructions(function).filter(|&inst| calls(inst, "llvm.stackrestore")) {
        let at = context.before(restore);
        call(&at, "__ct_leave_dynamic", &[latest, at.to_word(restore.operand(0))]);
    }
    for exit in context::exits(function) {
        call(&context.before(exit), "__ct_leave_dynamic", &[latest, unit.word(u64::MAX)]);
    }
}
