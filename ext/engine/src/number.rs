//! Numbers as the user wrote them, and their bit patterns as machine types.

use std::ops::RangeInclusive;

use half::{bf16, f16};

use crate::Result;

#[derive(Clone, Copy, Debug, derive_more::Display)]
pub enum Number {
    Bool(bool),
    Signed(i64),
    /// An integer above `i64::MAX`.
    Unsigned(u64),
    /// An integer that 64 bits cannot hold. It can still become a float.
    #[display("about {_0:.3e}")]
    Huge(f64),
    #[display("{_0:?}")]
    Float(f64),
}

impl Number {
    /// The value, if it is an integer within `range`.
    pub(crate) fn integer(self, range: RangeInclusive<i128>) -> Result<i128> {
        let value = match self {
            Self::Signed(value) => Some(value.into()),
            Self::Unsigned(value) => Some(value.into()),
            Self::Huge(_) => None,
            Self::Bool(_) | Self::Float(_) => bail!(Type, "must be an Integer, not {self}"),
        };
        match value.filter(|value| range.contains(value)) {
            Some(value) => Ok(value),
            None => bail!(Range, "must be within {}..{}, not {self}", range.start(), range.end()),
        }
    }

    /// Like [`Self::integer`] for sizes and counts, where a value out of range is a bad argument.
    pub fn count(self, what: &str, range: RangeInclusive<u64>) -> Result<u64> {
        match self.integer((*range.start()).into()..=(*range.end()).into()) {
            Ok(value) => Ok(value as u64),
            Err(crate::Error::Range(text)) => bail!(Argument, "{what} {text}"),
            Err(other) => Err(other.about(what)),
        }
    }
    pub(crate) fn float64(self) -> Result<f64> {
        match self {
            Self::Signed(value) => Ok(value as f64),
            Self::Unsigned(value) => Ok(value as f64),
            Self::Huge(value) | Self::Float(value) => Ok(value),
            Self::Bool(_) => bail!(Type, "must be a Float or an Integer, not {self}"),
        }
    }
    pub(crate) fn float32(self) -> Result<f32> {
        match self {
            Self::Signed(value) => Ok(value as f32),
            Self::Unsigned(value) => Ok(value as f32),
            other => Ok(other.float64()? as f32),
        }
    }

    pub(crate) fn float16(self) -> Result<f16> {
        Ok(f16::from_f32(rounded_to_odd(self.float64()?)))
    }

    pub(crate) fn bfloat16(self) -> Result<bf16> {
        Ok(bf16::from_f32(rounded_to_odd(self.float64()?)))
    }
}

/// Narrows so that a second rounding, to 16 bits, gives what one rounding would have.
fn rounded_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if !nearest.is_finite() || f64::from(nearest) == value {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

impl PartialEq for Number {
    /// As in Ruby, `1 == 1.0`; but NaN equals itself, since this asks whether two settings agree.
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Signed(a), Self::Signed(b)) => a == b,
            (Self::Unsigned(a), Self::Unsigned(b)) => a == b,
            (a, b) => matches!((a.float64(), b.float64()), (Ok(a), Ok(b)) if a == b || (a.is_nan() && b.is_nan())),
        }
    }
}
