//! Operations on numbers. What C leaves undefined is an error.

use crate::value::{Value, signed, unsigned};
use anyhow::{Result, ensure};
use coretrace_ir::{Binary, Cast, FloatBinary, Predicate, Scalar};

pub fn width(scalar: Scalar) -> u8 {
    if let Scalar::Int(bits) = scalar { bits } else { 64 }
}

pub fn binary(op: Binary, left: u64, right: u64, bits: u8, must_fit: bool) -> Result<u64> {
    use Binary::*;
    let (a, b) = (i128::from(signed(left, bits)), i128::from(signed(right, bits)));
    let (left, right) = (unsigned(left, bits), unsigned(right, bits));
    ensure!(right != 0 || !matches!(op, SDiv | UDiv | SRem | URem), "divides by zero");
    ensure!(right < bits.into() || !matches!(op, Shl | LShr | AShr), "shifts {bits} bits by {b}");
    let exact = match op {
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        SDiv => a / b,
        SRem => a % b,
        Shl => a << right,
        AShr => a >> right,
        UDiv => return Ok(left / right),
        URem => return Ok(left % right),
        LShr => return Ok(left >> right),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
    };
    let fits = exact == signed(exact as u64, bits).into();
    ensure!(fits || !must_fit && op != SDiv, "{exact} does not fit a signed integer of {bits} bits");
    Ok(exact as u64)
}

pub fn holds<T: PartialOrd>(predicate: Predicate, left: T, right: T) -> bool {
    match predicate {
        Predicate::Eq => left == right,
        Predicate::Ne => left != right,
        Predicate::SLt | Predicate::ULt => left < right,
        Predicate::SLe | Predicate::ULe => left <= right,
    }
}

pub fn float_binary(op: FloatBinary, left: f64, right: f64) -> f64 {
    match op {
        FloatBinary::Add => left + right,
        FloatBinary::Sub => left - right,
        FloatBinary::Mul => left * right,
        FloatBinary::Div => left / right,
        FloatBinary::Rem => left % right,
    }
}

pub fn cast(cast: Cast, value: &Value, from: Scalar, to: Scalar) -> Result<Value> {
    let number = value.used_as(from)?;
    let whole = |is_signed| if is_signed { signed(number, width(from)).into() } else { i128::from(number) };
    ensure!(!matches!(to, Scalar::Other(_)), "vectors and integers wider than 64 bits cannot be run");
    match cast {
        Cast::Truncate | Cast::ZeroExtend | Cast::Reinterpret => Ok(Value::new(number, to)),
        Cast::SignExtend => Ok(Value::new(whole(true) as u64, to)),
        Cast::IntToFloat { signed } if to == Scalar::Float(4) => Value::real((whole(signed) as f32).into(), to),
        Cast::IntToFloat { signed } => Value::real(whole(signed) as f64, to),
        Cast::SwapBytes => Ok(Value::new(number.swap_bytes() >> (64 - width(from)), to)),
        Cast::FloatResize => Value::real(value.float()?, to),
        Cast::FloatToInt { signed: is_signed } => {
            let (real, bits) = (value.float()?, width(to));
            let kept = real as i128 as u64;
            let back = if is_signed { signed(kept, bits).into() } else { i128::from(unsigned(kept, bits)) };
            ensure!(back == real as i128 && !real.is_nan(), "{real} does not fit an integer of {bits} bits");
            Ok(Value::new(kept, to))
        }
    }
}
