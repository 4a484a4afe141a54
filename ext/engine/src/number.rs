//! Numbers as the user wrote them, and their bit patterns as machine types.

use std::ops::RangeInclusive;

use crate::{Error, Result};

/// Its tag takes a whole word. With a byte, a copy is made of overlapping pieces, on which the processor stalls.
#[derive(Clone, Copy, Debug, derive_more::Display)]
#[repr(u64)]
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
        match self {
            Self::Signed(value) if range.contains(&value.into()) => Ok(value.into()),
            Self::Unsigned(value) if range.contains(&value.into()) => Ok(value.into()),
            _ => Err(self.not_within(range)),
        }
    }

    #[cold]
    fn not_within(self, range: RangeInclusive<i128>) -> Error {
        match self {
            Self::Bool(_) | Self::Float(_) => Error::Type(format!("must be an Integer, not {self}")),
            _ => Error::Range(format!("must be within {}..{}, not {self}", range.start(), range.end())),
        }
    }

    /// Like `Self::integer` for sizes and counts, where a value out of range is a bad argument.
    pub fn count(self, what: &str, range: RangeInclusive<u64>) -> Result<u64> {
        match self {
            Self::Signed(value @ 0..) if range.contains(&(value as u64)) => Ok(value as u64),
            Self::Unsigned(value) if range.contains(&value) => Ok(value),
            _ => Err(self.not_a_count(what, range)),
        }
    }

    #[cold]
    fn not_a_count(self, what: &str, range: RangeInclusive<u64>) -> Error {
        match self {
            Self::Bool(_) | Self::Float(_) => Error::Type(format!("{what} must be an Integer, not {self}")),
            _ => Error::Argument(format!("{what} must be within {}..{}, not {self}", range.start(), range.end())),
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
