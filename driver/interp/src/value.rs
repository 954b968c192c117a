//! Values, as bytes that know what they are a part of.

use anyhow::{Result, bail, ensure};
use coretrace_ir::Scalar;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Unset,
    /// Of a constant, a `char` or a cleared block, any of which may be a part of anything.
    Plain,
    Int,
    Float,
    Pointer,
}

pub type Byte = (u8, Kind);

#[derive(Default)]
pub struct Value(pub SmallVec<[Byte; 8]>);

/// A derived clone would copy byte by byte, and most steps make one.
impl Clone for Value {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

pub fn size(scalar: Scalar) -> usize {
    match scalar {
        Scalar::Int(bits) => bits.div_ceil(8).into(),
        Scalar::Pointer => 8,
        Scalar::Float(bytes) => bytes.into(),
        Scalar::Aggregate(bytes) | Scalar::Other(bytes) => bytes as usize,
    }
}

pub fn unsigned(number: u64, bits: u8) -> u64 {
    number & u64::MAX >> (64 - bits)
}

pub fn signed(number: u64, bits: u8) -> i64 {
    (number as i64) << (64 - bits) >> (64 - bits)
}

impl Kind {
    fn of(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Int(9..) => Kind::Int,
            Scalar::Pointer => Kind::Pointer,
            Scalar::Float(_) => Kind::Float,
            _ => Kind::Plain,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Kind::Float => "a floating-point number",
            Kind::Pointer => "a pointer",
            _ => "an integer",
        }
    }
}

impl Value {
    pub fn unset(scalar: Scalar) -> Self {
        Self(SmallVec::from_elem((0, Kind::Unset), size(scalar)))
    }

    pub fn new(number: u64, scalar: Scalar) -> Self {
        let number = if let Scalar::Int(bits) = scalar { unsigned(number, bits) } else { number };
        let kind = if number == 0 { Kind::Plain } else { Kind::of(scalar) };
        let bytes = number.to_le_bytes().map(|byte| (byte, kind));
        let mut value = SmallVec::from_buf_and_len(bytes, size(scalar).min(bytes.len()));
        value.resize(size(scalar), (0, kind));
        Self(value)
    }

    pub fn real(number: f64, scalar: Scalar) -> Result<Self> {
        match scalar {
            Scalar::Float(4) => Ok(Self::new((number as f32).to_bits().into(), scalar)),
            Scalar::Float(8) => Ok(Self::new(number.to_bits(), scalar)),
            _ => bail!("of floating-point types, only float and double can be run"),
        }
    }

    /// The bits, whatever they are a part of.
    pub fn bits(&self) -> u64 {
        self.0.iter().rev().fold(0, |number, byte| number << 8 | u64::from(byte.0))
    }

    /// The bits, for computing with them as a `scalar`.
    pub fn used_as(&self, scalar: Scalar) -> Result<u64> {
        ensure!(self.0.len() <= 8, "values wider than 64 bits can be moved, but not computed with");
        let wanted = Kind::of(scalar);
        match self.0.iter().map(|byte| byte.1).find(|&kind| kind != wanted && kind != Kind::Plain) {
            Some(Kind::Unset) => bail!("uses a value that was never set"),
            Some(kind) if wanted != Kind::Plain => bail!("uses {} as {}", kind.name(), wanted.name()),
            _ => Ok(self.bits()),
        }
    }

    pub fn float(&self) -> Result<f64> {
        let bits = self.used_as(Scalar::Float(8))?;
        Ok(if self.0.len() == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) })
    }

    pub fn shown(&self, scalar: Scalar) -> String {
        let (ty, text) = match scalar {
            Scalar::Int(1) => ("i1".to_owned(), self.bits().to_string()),
            Scalar::Int(bits) => (format!("i{bits}"), signed(self.bits(), bits).to_string()),
            Scalar::Float(4) => ("float".to_owned(), f32::from_bits(self.bits() as u32).to_string()),
            Scalar::Float(8) => ("double".to_owned(), f64::from_bits(self.bits()).to_string()),
            Scalar::Pointer if self.bits() == 0 => ("ptr".to_owned(), "null".to_owned()),
            Scalar::Pointer => ("ptr".to_owned(), format!("object#{}+{}", self.bits() >> 32, self.bits() as u32)),
            _ => return format!("<{} bytes>", self.0.len()),
        };
        format!("<{ty} {}>", if self.0.iter().any(|byte| byte.1 == Kind::Unset) { "undef" } else { &text })
    }
}
