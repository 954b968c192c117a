//! Closed intervals. Arithmetic saturates, so the ends of `i64` stand for "no bound".

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Range {
    pub low: i64,
    pub high: i64,
}

impl Range {
    pub const ALL: Self = Self::new(i64::MIN, i64::MAX);
    pub const BOOL: Self = Self::new(0, 1);
    pub const NATURAL: Self = Self::at_least(0);
    pub const ADDRESS: Self = Self::new(0, 1 << 48);

    pub const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    pub const fn exactly(value: i64) -> Self {
        Self::new(value, value)
    }

    pub const fn at_least(low: i64) -> Self {
        Self::new(low, i64::MAX)
    }

    pub const fn at_most(high: i64) -> Self {
        Self::new(i64::MIN, high)
    }

    /// The values of an integer type. 64-bit values are always held as signed, and one bit as 0 or 1.
    pub fn of_type(bits: u8, signed: bool) -> Self {
        match (bits, signed) {
            (64.., _) => Self::ALL,
            (1, _) => Self::BOOL,
            (_, true) => Self::new(-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            (_, false) => Self::new(0, i64::MAX >> (63 - bits)),
        }
    }

    /// The width and signedness of the integer type whose values these are.
    pub fn as_type(self) -> Option<(u8, bool)> {
        let (signed, bits) = (self.low < 0, 64 - self.high.leading_zeros() as u8);
        Some((bits + u8::from(signed), signed))
            .filter(|&(bits, signed)| bits > 0 && self == Self::of_type(bits, signed))
    }

    pub fn single(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub fn contains(self, value: i64) -> bool {
        self.low <= value && value <= self.high
    }

    pub fn within(self, outer: Self) -> bool {
        outer.low <= self.low && self.high <= outer.high
    }

    pub fn meet(self, other: Self) -> Self {
        Self::new(self.low.max(other.low), self.high.min(other.high))
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn plus(self, other: Self) -> Self {
        let end = |a: i64, b: i64, open: i64| if a == open || b == open { open } else { a.saturating_add(b) };
        Self::new(end(self.low, other.low, i64::MIN), end(self.high, other.high, i64::MAX))
    }

    pub fn scaled(self, factor: i64) -> Self {
        let end = |value: i64| match value {
            i64::MAX if factor < 0 => i64::MIN,
            _ => value.saturating_mul(factor),
        };
        let (a, b) = (end(self.low), end(self.high));
        Self::new(a.min(b), a.max(b))
    }

    pub fn times(self, other: Self) -> Self {
        self.scaled(other.low).hull(self.scaled(other.high))
    }

    /// The values of `x` for which `scale * x + offset` lies in this range.
    pub fn solve(self, scale: i64, offset: i64) -> Self {
        const OPEN: i128 = 1 << 126;
        let low = if self.low == i64::MIN { -OPEN } else { i128::from(self.low) - i128::from(offset) };
        let high = if self.high == i64::MAX { OPEN } else { i128::from(self.high) - i128::from(offset) };
        let (low, high) = if scale < 0 { (-high, -low) } else { (low, high) };
        let (low, high) = match i128::from(scale).abs() {
            1 => (low, high),
            step => (-(-low).div_euclid(step), high.div_euclid(step)),
        };
        if low > high || low > i64::MAX.into() || high < i64::MIN.into() {
            return Self::new(1, 0);
        }
        Self::new(low.max(i64::MIN.into()) as i64, high.min(i64::MAX.into()) as i64)
    }
}
