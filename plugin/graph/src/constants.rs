//! Values that can be read off the code: numbers, addresses, and the rows of constant tables.

use crate::link::{Id, Linked};
use coretrace_ir::{Binary, Function, Initializer, Module, Op, Operand, Scalar};
use std::ops::Range;

/// How many instructions deep a value is sought.
const DEEPEST: u32 = 24;
const MOST_ROWS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    Number(i64),
    Address(Id, i64),
    Parameter(u32),
    /// A parameter after some arithmetic, as when a wrapper turns bytes into words.
    Scaled(u32, Scale),
    Unknown,
}

/// `(x * times + plus) / over`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    times: i64,
    plus: i64,
    over: i64,
}

impl Scale {
    const NONE: Self = Self { times: 1, plus: 0, over: 1 };

    pub fn apply(self, value: Known) -> Known {
        value.with(Binary::Mul, self.times).with(Binary::Add, self.plus).with(Binary::SDiv, self.over)
    }

    fn then(self, op: Binary, right: i64) -> Option<Self> {
        let Self { times, plus, over } = self;
        let power = || compute(Binary::Shl, 1, right);
        Some(match op {
            Binary::Add | Binary::Sub => Self { plus: compute(op, plus, right.checked_mul(over)?)?, ..self },
            Binary::Mul if over == 1 || right == 1 => {
                Self { times: times.checked_mul(right)?, plus: plus.checked_mul(right)?, over }
            }
            Binary::SDiv | Binary::UDiv if right > 0 => Self { over: over.checked_mul(right)?, ..self },
            Binary::Shl => self.then(Binary::Mul, power()?)?,
            Binary::LShr | Binary::AShr => self.then(Binary::SDiv, power()?)?,
            _ => return None,
        })
    }
}

impl Known {
    fn with(self, op: Binary, right: i64) -> Self {
        let result = match self {
            Self::Number(left) => compute(op, left, right).map(Self::Number),
            Self::Parameter(index) => Scale::NONE.then(op, right).map(|scale| Self::Scaled(index, scale)),
            Self::Scaled(index, scale) => scale.then(op, right).map(|scale| Self::Scaled(index, scale)),
            Self::Address(..) | Self::Unknown => None,
        };
        result.unwrap_or(Self::Unknown)
    }

    /// It means something only in its own function.
    pub fn is_passed_in(self) -> bool {
        matches!(self, Self::Parameter(_) | Self::Scaled(..))
    }
}

/// The places in one global that an address can be: `offset`, plus any multiple of `stride` that stays `within`.
#[derive(Clone)]
pub struct Places {
    pub global: Id,
    offset: i64,
    stride: i64,
    within: Range<i64>,
}

impl Places {
    pub fn holds(&self, at: u64) -> bool {
        let distance = at as i64 - self.offset;
        self.within.contains(&(at as i64)) && distance.checked_rem(self.stride).unwrap_or(distance) == 0
    }
}

/// One function, with what each variable is set to if it is set only once.
pub struct Reader<'l, 'a> {
    linked: &'l Linked<'a>,
    pub id: Id,
    pub module: &'a Module,
    pub function: &'a Function,
    sole: Vec<Option<Operand>>,
}

impl<'l, 'a> Reader<'l, 'a> {
    pub fn new(linked: &'l Linked<'a>, id: Id, function: &'a Function) -> Self {
        let mut sole = vec![None; function.variables.len()];
        for inst in function.insts.values() {
            if let Op::Set(variable, value) = inst.op {
                let held = &mut sole[variable.0 as usize];
                *held = Some(if held.is_some() { Operand::Unknown } else { value });
            }
        }
        Self { linked, id, module: linked.module(id), function, sole }
    }

    pub fn op(&self, operand: Operand) -> Option<&'a Op> {
        if let Operand::Inst(inst) = operand { Some(&self.function.insts[inst].op) } else { None }
    }

    /// Looks through variables that are set once.
    pub fn origin(&self, mut operand: Operand) -> Operand {
        for _ in 0..DEEPEST {
            let Some(Op::Get(variable)) = self.op(operand) else { break };
            operand = self.sole[variable.0 as usize].unwrap_or(Operand::Unknown);
        }
        operand
    }

    /// `None` unless the address lies in a constant whose contents are known.
    pub fn in_constant(&self, address: Operand) -> Option<Places> {
        self.places(address, DEEPEST)
    }

    fn places(&self, address: Operand, depth: u32) -> Option<Places> {
        let (address, depth) = (self.origin(address), depth.checked_sub(1)?);
        let moved = |places: Places, by: i64| Some(Places { offset: places.offset.checked_add(by)?, ..places });
        match (address, self.op(address)) {
            (Operand::Symbol(symbol, offset), _) => {
                let global = self.linked.resolve(self.id, symbol);
                let defined = self.linked.entities[global].symbol.global().filter(|it| it.initializer.is_some())?;
                let size = self.linked.module(global).types[defined.ty].size as i64;
                defined.constant.then_some(Places { global, offset, stride: 0, within: 0..size })
            }
            (_, Some(&Op::Field { base, ty, index })) => {
                moved(self.places(base, depth)?, self.module.field(ty, index)?.offset as i64)
            }
            (_, Some(&Op::Element { base, index, element, count })) => {
                let (mut places, size) = (self.places(base, depth)?, self.module.types[element].size as i64);
                if let Operand::Int(index) = index {
                    return moved(places, index.checked_mul(size)?);
                }
                if let (0, Some(count)) = (places.stride, count) {
                    places.within = places.offset..places.offset.saturating_add(size.saturating_mul(count as i64));
                }
                let (mut stride, mut rest) = (size, places.stride);
                while rest != 0 {
                    (stride, rest) = (rest, stride % rest);
                }
                Some(Places { stride, ..places })
            }
            _ => None,
        }
    }

    /// One value, or one for each row of the table that it is read from.
    pub fn values(&self, operand: Operand) -> Vec<Known> {
        self.evaluate(operand, DEEPEST)
    }

    fn evaluate(&self, operand: Operand, depth: u32) -> Vec<Known> {
        let operand = self.origin(operand);
        let one = match (operand, self.op(operand).filter(|_| depth > 0)) {
            (Operand::Int(number), _) => Known::Number(number),
            (Operand::Symbol(symbol, offset), _) => Known::Address(self.linked.resolve(self.id, symbol), offset),
            (Operand::Parameter(index), _) => Known::Parameter(index),
            (_, Some(&Op::Cast { value, .. } | &Op::Element { base: value, index: Operand::Int(0), .. })) => {
                return self.evaluate(value, depth - 1);
            }
            (_, Some(&Op::Binary { op, left, right, .. })) => {
                let right = self.evaluate(right, depth / 2);
                let apply = |left: Known| match right[..] {
                    [Known::Number(right)] => left.with(op, right),
                    _ => Known::Unknown,
                };
                return self.evaluate(left, depth / 2).into_iter().map(apply).collect();
            }
            (Operand::Inst(inst), Some(&Op::Load { address, .. })) => {
                let Some(places) = self.in_constant(address) else { return vec![Known::Unknown] };
                let bytes = match self.function.insts[inst].scalar {
                    Some(Scalar::Int(bits)) => bits.div_ceil(8),
                    _ => self.module.target.pointer_bytes,
                };
                let first = places.within.start + (places.offset - places.within.start) % places.stride.max(1);
                let rows = (first..places.within.end).step_by(places.stride.max(1) as usize).take(MOST_ROWS + 1);
                let rows: Vec<_> = if places.stride == 0 { vec![places.offset] } else { rows.collect() };
                match rows.len() {
                    1..=MOST_ROWS => {
                        return rows.iter().map(|&at| read(self.linked, places.global, at, bytes)).collect();
                    }
                    _ => Known::Unknown,
                }
            }
            _ => Known::Unknown,
        };
        vec![one]
    }
}

fn compute(op: Binary, left: i64, right: i64) -> Option<i64> {
    match op {
        Binary::Add => left.checked_add(right),
        Binary::Sub => left.checked_sub(right),
        Binary::Mul => left.checked_mul(right),
        Binary::SDiv | Binary::UDiv => left.checked_div(right),
        Binary::Shl => left.checked_shl(right.try_into().ok()?),
        Binary::LShr | Binary::AShr => left.checked_shr(right.try_into().ok()?),
        _ => None,
    }
}

pub fn initializer<'a>(linked: &Linked<'a>, global: Id) -> Option<&'a Initializer> {
    linked.entities[global].symbol.global()?.initializer.as_ref()
}

/// The first contents of some bytes of a global.
pub fn read(linked: &Linked, global: Id, at: i64, bytes: u8) -> Known {
    let (Some(first), Ok(start)) = (initializer(linked, global), usize::try_from(at)) else { return Known::Unknown };
    if let Some(address) = first.addresses.iter().find(|address| address.at == start as u64) {
        return Known::Address(linked.resolve(global, address.symbol), address.offset);
    }
    if first.partial && first.bytes.len() < start + usize::from(bytes) {
        return Known::Unknown;
    }
    let is_big = linked.module(global).target.big_endian;
    let byte = |index: u8| {
        let shift = 8 * if is_big { bytes - 1 - index } else { index };
        i64::from(*first.bytes.get(start + usize::from(index)).unwrap_or(&0)) << shift
    };
    Known::Number((0..bytes).map(byte).fold(0, |all, byte| all | byte))
}

pub fn string(linked: &Linked, value: Known) -> Option<String> {
    let Known::Address(global, offset) = value else { return None };
    let text =
        initializer(linked, global)?.bytes.get(usize::try_from(offset).ok()?..)?.split(|&byte| byte == 0).next()?;
    (!text.is_empty()).then(|| String::from_utf8_lossy(text).into_owned())
}
