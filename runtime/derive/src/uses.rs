//! Turns a function's model and its signature into a row of the runtime's table.
//!
//! A model says how much a function *may* write, and the runtime checks only what it did write. So a length comes from
//! the result where that counts it, and a buffer of characters is checked as the string that it holds afterwards.

use crate::headers::{Signature, Type};
use crate::models::effect::{Effect, Expression, Statement};

/// What a model does through one parameter.
#[derive(Default)]
struct Effects<'a> {
    is_string: bool,
    is_used: bool,
    is_changed: bool,
    read: Option<&'a Expression>,
    written: Option<&'a Expression>,
}

fn visit<'a>(expression: &'a Expression, each: &mut impl FnMut(Effect, &'a [Expression])) {
    if let Expression::Apply(effect, operands) = expression {
        each(*effect, operands);
        operands.iter().for_each(|operand| visit(operand, each));
    }
}

impl<'a> Effects<'a> {
    fn on(cases: &'a [Vec<Statement>], index: usize) -> Self {
        let (mut found, parameter) = (Self::default(), Expression::Argument(index as u32));
        for statement in cases.iter().flatten() {
            visit(&statement.expression, &mut |effect, operands| match (effect, operands) {
                (Effect::Release, [_, pointer]) if *pointer == parameter => found.is_used = true,
                (_, [pointer, ..]) if *pointer != parameter => {}
                (Effect::Length, [_]) => found.is_string = true,
                (Effect::Use | Effect::Load, _) => found.is_used = true,
                (Effect::Forget | Effect::Store, _) => found.is_changed = true,
                (Effect::Read | Effect::Send, [_, count]) => found.read = Some(count),
                (Effect::Write | Effect::Receive | Effect::Room, [_, count]) => found.written = Some(count),
                _ => {}
            });
        }
        found
    }
}

fn constant(expression: &Expression) -> Option<usize> {
    match *expression {
        Expression::Int(number) => number.try_into().ok(),
        Expression::Apply(Effect::Word, _) => Some(size_of::<usize>()),
        _ => None,
    }
}

/// The parameter that counts some elements, and the bytes of each.
fn counted(bytes: &Expression) -> Option<(usize, usize)> {
    match bytes {
        &Expression::Argument(index) => Some((index as usize, 1)),
        Expression::Apply(Effect::Multiply, factors) => Some((counted(&factors[0])?.0, constant(&factors[1])?)),
        _ => None,
    }
}

/// The parameter that points to a length.
fn loaded(bytes: &Expression) -> Option<u32> {
    let Expression::Apply(Effect::Load, operands) = bytes else { return None };
    operands[0].argument()
}

/// Whether the result counts the elements that were written.
fn returns_count(cases: &[Vec<Statement>], signature: &Signature) -> bool {
    let mut found = signature.result == Type::Number { bytes: 8, signed: true };
    for statement in cases.iter().flatten() {
        visit(&statement.expression, &mut |effect, operands| {
            if let (Effect::Return, [Expression::Apply(Effect::Any | Effect::Input, range)]) = (effect, operands) {
                found |= matches!(range[..], [_, Expression::Argument(_)]);
            }
        });
    }
    found
}

/// The row, without the name. `None` if the model leaves nothing to check.
pub fn row(cases: &[Vec<Statement>], signature: &Signature) -> Option<String> {
    /// A stream or a folder is a heap block until it is closed, and has at least so many bytes.
    const HANDLE: usize = 4;
    let returns_count = returns_count(cases, signature);
    let each = |(index, bytes): (usize, usize)| {
        let is_int = signature.parameters[index].size() == Some(4);
        format!("{}({index}, {bytes})", if is_int { "EachInt" } else { "Each" })
    };
    let usage = |(index, ty): (usize, &Type)| {
        let Type::Pointer(target) = ty else { return None };
        let effects = Effects::on(cases, index);
        let stated = effects.read.into_iter().chain(effects.written).filter_map(constant);
        let size = stated.chain(target.size()).max();
        let is_written = effects.is_changed || effects.written.is_some();
        Some(match (effects.read.and_then(counted), effects.written.and_then(counted)) {
            _ if effects.is_string => format!("Text({index})"),
            (Some(count), _) => format!("Reads({index}, {})", each(count)),
            (_, Some((count, bytes))) if returns_count => {
                format!("Writes({index}, Result({count}, {}))", target.size().unwrap_or(bytes))
            }
            _ if **target == Type::Char && effects.written.is_some() => format!("WritesText({index})"),
            (_, Some(count)) => format!("Writes({index}, {})", each(count)),
            _ if let Some(length) = effects.written.and_then(loaded) => format!("Writes({index}, Returned({length}))"),
            _ if is_written && effects.read.is_some() => format!("Updates({index}, Bytes({}))", size?),
            _ if is_written => format!("Writes({index}, Bytes({}))", size?),
            _ if **target == Type::Record(None) && effects.is_used => format!("Reads({index}, Bytes({HANDLE}))"),
            _ if effects.is_used || effects.read.is_some() => format!("Reads({index}, Bytes({}))", size?),
            _ => return None,
        })
    };
    let uses: Vec<_> = signature.parameters.iter().enumerate().filter_map(usage).collect();
    let success = match signature.result {
        _ if !uses.iter().any(|usage| usage.starts_with("Writes")) => "Always",
        Type::Pointer(_) => "Pointer",
        Type::Number { bytes: 8, .. } => "Length",
        Type::Number { .. } if returns_count => "Count",
        Type::Number { .. } => "Zero",
        _ => "Always",
    };
    (!uses.is_empty()).then(|| format!("{success} [{}]", uses.join(", ")))
}
