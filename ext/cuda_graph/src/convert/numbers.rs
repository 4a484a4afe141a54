//! Numbers in and out. Reading one runs no Ruby code.

use std::ops::RangeInclusive;

use engine::{Number, bail};
use magnus::rb_sys::AsRawValue;
use magnus::value::{Qfalse, Qtrue};
use magnus::{Fixnum, Float, IntoValue, RBignum, Ruby, Value};

use crate::error::{Result, class_name};

pub fn try_number(value: Value) -> Option<Number> {
    if let Some(small) = Fixnum::from_value(value) {
        Some(Number::Signed(small.to_i64()))
    } else if let Some(float) = Float::from_value(value) {
        Some(Number::Float(float.to_f64()))
    } else {
        try_flag(value).map(Number::Bool).or_else(|| RBignum::from_value(value).map(big_number))
    }
}

pub fn try_flag(value: Value) -> Option<bool> {
    Qtrue::from_value(value).map(|_| true).or(Qfalse::from_value(value).map(|_| false))
}

/// Magnus's conversions raise and rescue when the Integer does not fit, and Ruby's own warns past the largest Float.
#[cold]
fn big_number(big: RBignum) -> Number {
    /// `INTEGER_PACK_LSWORD_FIRST | INTEGER_PACK_NATIVE_BYTE_ORDER`.
    const NATIVE_ORDER: i32 = 0x42;
    /// The top word of the least magnitude that rounds to infinity.
    const INFINITE: u64 = u64::MAX << 10;
    let mut words = [0_u64; 16];
    // SAFETY: the GVL is held, it is an Integer, and `words` has the room that is stated. Overflow doubles the sign.
    let sign = unsafe { rb_sys::rb_integer_pack(big.as_raw(), words.as_mut_ptr().cast(), 16, 8, 0, NATIVE_ORDER) };
    if sign.abs() > 1 || words[15] >= INFINITE {
        return Number::Huge(f64::INFINITY.copysign(sign.into()));
    }
    let fitting = match words {
        [_, rest @ ..] if rest != [0; 15] => None,
        [size, ..] if sign > 0 => Some(i64::try_from(size).map_or(Number::Unsigned(size), Number::Signed)),
        [size, ..] => 0_i64.checked_sub_unsigned(size).map(Number::Signed),
    };
    // SAFETY: the GVL is held, and it is a large Integer within the range of a Float.
    fitting.unwrap_or_else(|| Number::Huge(unsafe { rb_sys::rb_big2dbl(big.as_raw()) }))
}

pub fn number(value: Value, what: &str) -> Result<Number> {
    try_number(value).map_or_else(|| bail!(Type, "{what} must be a number, not {}", class_name(value)), Ok)
}

pub fn from_number(ruby: &Ruby, number: Number) -> Value {
    match number {
        Number::Bool(value) => value.into_value_with(ruby),
        Number::Signed(value) => value.into_value_with(ruby),
        Number::Unsigned(value) => value.into_value_with(ruby),
        Number::Huge(value) | Number::Float(value) => value.into_value_with(ruby),
    }
}

pub fn count(value: Value, what: &str, range: RangeInclusive<u64>) -> Result<u64> {
    match Fixnum::from_value(value).map(Fixnum::to_i64) {
        Some(small @ 0..) if range.contains(&(small as u64)) => Ok(small as u64),
        _ => large_or_bad_count(value, what, range),
    }
}

#[cold]
fn large_or_bad_count(value: Value, what: &str, range: RangeInclusive<u64>) -> Result<u64> {
    match try_number(value) {
        Some(number) => Ok(number.count(what, range)?),
        None => bail!(Type, "{what} must be an Integer, not {}", class_name(value)),
    }
}

/// A position, which is left for its container to judge. One too large to hold becomes the largest that is not.
pub fn position(value: Value, what: &str) -> Result<i64> {
    match try_number(value) {
        Some(Number::Signed(value)) => Ok(value),
        Some(Number::Unsigned(_) | Number::Huge(_)) => Ok(i64::MAX),
        _ => bail!(Type, "{what} must be an Integer, not {}", class_name(value)),
    }
}
