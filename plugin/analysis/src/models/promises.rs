//! What a function's declaration promises, as a model that is applied before an otherwise unknown call.

use super::Expression::{Argument, Int};
use super::{Effect, Expression, Family, Model};
use coretrace_ir::{AccessMode, Declaration, Promise};

pub struct Promised {
    pub model: Model,
    /// A bit for each argument that the function does not keep, and for each that it does not write either.
    pub lent: u64,
    pub constant: u64,
    /// It only prints its variadic arguments.
    pub prints_rest: bool,
    /// The model gives the result.
    pub has_result: bool,
}

impl Promised {
    pub fn new(declaration: &Declaration) -> Option<Self> {
        let (mut checks, mut lent, mut constant, mut prints_rest) = (Vec::new(), 0, 0, false);
        let (mut size, mut family, mut is_valid) = (None, None, false);
        let bit = |argument: u32| 1_u64.checked_shl(argument).unwrap_or(0);
        let times = |first: Expression, count: Option<u32>| {
            count.into_iter().fold(first, |it, count| Effect::Multiply.of([it, Argument(count)]))
        };
        let named = |name: &str| Expression::Family(Family { name: name.into(), listed: false });
        for promise in &declaration.promises {
            match *promise {
                Promise::ToConst(pointer) => constant |= bit(pointer),
                Promise::NoEscape(pointer) => lent |= bit(pointer),
                Promise::NonNull(pointer) => checks.push(Effect::Use.statement([Argument(pointer)])),
                Promise::AtLeast { pointer, bytes, count } => {
                    checks.push(Effect::Room.statement([Argument(pointer), times(Int(bytes as i64), count)]));
                }
                Promise::Access { pointer, mode, count: count @ Some(_), element_bytes }
                    if mode != AccessMode::None =>
                {
                    let effect = if mode == AccessMode::ReadOnly { Effect::Read } else { Effect::Room };
                    checks.push(effect.statement([Argument(pointer), times(Int(element_bytes.max(1) as i64), count)]));
                }
                Promise::Format { ref style, format, values: Some(first) }
                    if style.ends_with("printf") && first == format + 1 =>
                {
                    checks.push(Effect::Format.statement([Argument(format)]));
                    prints_rest = true;
                }
                Promise::AllocSize { size: bytes, count } => size = Some(times(Argument(bytes), count)),
                Promise::OwnershipReturns { family: ref name } => family = Some(named(name)),
                Promise::OwnershipTakes { pointer, ref family } => {
                    checks.push(Effect::Release.statement([named(family), Argument(pointer)]));
                    constant |= bit(pointer);
                }
                Promise::ReturnsNonNull => is_valid = true,
                _ => {}
            }
        }
        // What the result refers to lives on in it.
        for promise in &declaration.promises {
            if let Promise::LifetimeBound(pointer) | Promise::OwnershipHolds { pointer, .. } = *promise {
                constant &= !bit(pointer);
            }
        }
        let result = match (family, size) {
            (Some(family), Some(size)) => Some(Effect::Allocate.of([family, size])),
            (Some(family), None) => Some(Effect::Acquire.of([family])),
            (None, Some(size)) => Some(Effect::Block.of([size])),
            (None, None) => is_valid.then(|| Effect::Object.of([])),
        };
        let has_result = result.is_some();
        checks.extend(result.map(|result| Effect::Return.statement([result])));
        let says_something = !checks.is_empty() || lent | constant != 0;
        says_something.then(|| Self {
            model: Model { cases: vec![checks], ..Model::default() },
            lent: lent | constant,
            constant,
            prints_rest,
            has_result,
        })
    }
}
