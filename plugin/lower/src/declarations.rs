//! Restates what the front end read of a function in terms of the IR's arguments.

use coretrace_ir::{AccessMode, Argument, Declaration, Promise};
use coretrace_llvm::front_end::{Claim, ClaimKind, Signature, Slot};
use coretrace_llvm::read::Value;

pub fn lower(signature: &Signature, function: Value) -> Declaration {
    let arguments = function.parameters().count() as u32;
    let places = places(&signature.slots, function, arguments);
    let mut promises: Vec<_> = signature.claims.iter().filter_map(|claim| promise(claim, &places, arguments)).collect();
    promises.sort();
    promises.dedup();
    Declaration {
        system: signature.system,
        parameters: signature.has_prototype.then_some(signature.parameters),
        arguments,
        variadic: signature.variadic,
        promises,
    }
}

/// The argument that each slot is passed in, where it is one argument and that is sure.
fn places(slots: &[Slot], function: Value, count: u32) -> Vec<Option<Argument>> {
    let arguments: Vec<_> = (0..count).filter(|&index| !function.parameter_has(index, "sret")).collect();
    let is_one = |slot: &&Slot| **slot == Slot::One;
    let ones = slots.iter().filter(is_one).count();
    let mut places = vec![None; slots.len()];
    if ones > arguments.len() || (ones == slots.len() && ones < arguments.len()) {
        return places;
    }
    // Before the first struct and after the last, slots and arguments go in step.
    let first = slots.iter().take_while(is_one).count();
    let last = slots[first..].iter().rev().take_while(is_one).count();
    let between = &arguments[first..arguments.len() - last];
    // Between structs, their parts are told by what they lack: a part may hold padding, so it is not `noundef`.
    let is_whole = |&&index: &&u32| function.parameter_has(index, "noundef") && !function.parameter_has(index, "byval");
    let whole: Vec<_> = between.iter().filter(is_whole).copied().collect();
    let mut whole = if whole.len() == ones - first - last { whole } else { Vec::new() }.into_iter();
    for (index, place) in places.iter_mut().enumerate().filter(|&(index, _)| slots[index] == Slot::One) {
        *place = match slots.len() - index {
            _ if index < first => Some(arguments[index]),
            from_end if from_end <= last => Some(arguments[arguments.len() - from_end]),
            _ => whole.next(),
        };
    }
    places
}

/// `None` if it speaks of a parameter whose place is not known.
fn promise(claim: &Claim, places: &[Option<Argument>], arguments: u32) -> Option<Promise> {
    let place = |slot: i32| *places.get(usize::try_from(slot).ok()?)?;
    let own = || place(claim.slot);
    let other = if claim.other < 0 { None } else { Some(place(claim.other)?) };
    let word = || claim.word.clone();
    Some(match claim.kind {
        ClaimKind::ToConst => Promise::ToConst(own()?),
        ClaimKind::NonNull => Promise::NonNull(own()?),
        ClaimKind::Nullable => Promise::Nullable(own()?),
        ClaimKind::NoEscape => Promise::NoEscape(own()?),
        ClaimKind::LifetimeBound => Promise::LifetimeBound(own()?),
        ClaimKind::AtLeast if claim.number > 0 => {
            Promise::AtLeast { pointer: own()?, bytes: claim.number, count: other }
        }
        ClaimKind::Access => {
            let mode = match claim.word.as_str() {
                "none" => AccessMode::None,
                "read_only" => AccessMode::ReadOnly,
                "write_only" => AccessMode::WriteOnly,
                "read_write" => AccessMode::ReadWrite,
                _ => return None,
            };
            Promise::Access { pointer: own()?, mode, count: other, element_bytes: claim.number }
        }
        ClaimKind::Format => {
            let values = (claim.number != 0).then_some(other.unwrap_or(arguments));
            Promise::Format { style: claim.word.trim_start_matches("gnu_").to_owned(), format: own()?, values }
        }
        ClaimKind::ReturnsNonNull => Promise::ReturnsNonNull,
        ClaimKind::ReturnsNullable => Promise::ReturnsNullable,
        ClaimKind::Malloc => Promise::Malloc,
        ClaimKind::ReleasedBy => {
            let function = claim.word.trim_start_matches("__builtin_").to_owned();
            Promise::ReleasedBy { function, parameter: claim.number as u32 }
        }
        ClaimKind::AllocSize => Promise::AllocSize { size: own()?, count: other },
        ClaimKind::OwnershipReturns => Promise::OwnershipReturns { family: word() },
        ClaimKind::OwnershipTakes => Promise::OwnershipTakes { pointer: own()?, family: word() },
        ClaimKind::OwnershipHolds => Promise::OwnershipHolds { pointer: own()?, family: word() },
        ClaimKind::AnalyzerNoReturn => Promise::AnalyzerNoReturn,
        _ => return None,
    })
}
