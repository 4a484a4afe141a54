//! Plain Ruby values in and out.

use std::ops::RangeInclusive;

use engine::{DType, Number, bail};
use magnus::prelude::*;
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::value::{Qfalse, Qtrue};
use magnus::{Fixnum, Float, IntoValue, RArray, RBignum, RString, Ruby, Symbol, Value};

use crate::error::Result;

/// How a message names a value of the wrong kind. It runs no Ruby code, where an interrupt could arrive and be lost.
pub fn class_name(value: Value) -> String {
    // SAFETY: the name is copied before Ruby can run again.
    if value.is_nil() { "nil".to_owned() } else { unsafe { value.classname() }.into_owned() }
}

#[inline]
pub fn optional(value: Value) -> Option<Value> {
    (!value.is_nil()).then_some(value)
}

#[inline]
pub fn try_number(value: Value) -> Option<Number> {
    plain_number(value).or_else(|| RBignum::from_value(value).map(big_number))
}

/// Any but a large Integer, over which Ruby may warn. It runs no Ruby code.
#[inline(always)]
pub fn plain_number(value: Value) -> Option<Number> {
    if let Some(small) = Fixnum::from_value(value) {
        Some(Number::Signed(small.to_i64()))
    } else if let Some(float) = Float::from_value(value) {
        Some(Number::Float(float.to_f64()))
    } else {
        Qtrue::from_value(value).map(|_| true).or(Qfalse::from_value(value).map(|_| false)).map(Number::Bool)
    }
}

/// Magnus's conversions raise and rescue when the Integer does not fit, and Ruby may switch threads meanwhile.
fn big_number(big: RBignum) -> Number {
    /// `INTEGER_PACK_LSWORD_FIRST | INTEGER_PACK_NATIVE_BYTE_ORDER`.
    const NATIVE_ORDER: i32 = 0x42;
    let mut size = 0_u64;
    // SAFETY: the GVL is held, it is an Integer, and `size` is the one word asked for. Overflow doubles the sign.
    let sign = unsafe { rb_sys::rb_integer_pack(big.as_raw(), (&raw mut size).cast(), 1, 8, 0, NATIVE_ORDER) };
    let fitting = match sign {
        1 => Some(i64::try_from(size).map_or(Number::Unsigned(size), Number::Signed)),
        -1 => 0_i64.checked_sub_unsigned(size).map(Number::Signed),
        _ => None,
    };
    fitting.unwrap_or_else(|| Number::Huge(f64::try_convert(big.as_value()).unwrap_or(f64::INFINITY)))
}

#[inline]
pub fn number(value: Value, what: &str) -> Result<Number> {
    try_number(value).map_or_else(|| bail!(Type, "{what} must be a number, not {}", class_name(value)), Ok)
}

#[inline]
pub fn from_number(ruby: &Ruby, number: Number) -> Value {
    match number {
        Number::Bool(value) => value.into_value_with(ruby),
        Number::Signed(value) => value.into_value_with(ruby),
        Number::Unsigned(value) => value.into_value_with(ruby),
        Number::Huge(value) | Number::Float(value) => value.into_value_with(ruby),
    }
}

#[inline]
pub fn count(value: Value, what: &str, range: RangeInclusive<u64>) -> Result<u64> {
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

pub fn bytes(value: Value, what: &str) -> Result<Vec<u8>> {
    match RString::from_value(value) {
        // SAFETY: the slice is copied before Ruby can run again.
        Some(string) => Ok(unsafe { string.as_slice() }.to_vec()),
        None => bail!(Type, "{what} must be a String, not {}", class_name(value)),
    }
}

/// A String or a Symbol, as UTF-8.
pub fn text(value: Value, what: &str) -> Result<String> {
    // SAFETY: the GVL is held, and taking a Symbol's name runs no Ruby code.
    let name = |symbol: Symbol| unsafe { Value::from_raw(rb_sys::rb_sym2str(symbol.as_raw())) };
    let string = Symbol::from_value(value).map_or(value, name);
    let converted = RString::from_value(string).and_then(|string| string.to_string().ok());
    converted.map_or_else(|| Ok(String::from_utf8_lossy(&bytes(string, what)?).into_owned()), Ok)
}

pub fn dtype(value: Value) -> Result<DType> {
    if Symbol::from_value(value).is_none() && RString::from_value(value).is_none() {
        bail!(Argument, "dtype: must be a Symbol such as :float32, not {}", class_name(value));
    }
    Ok(DType::named(&text(value, "dtype:")?)?)
}

/// Converts each element. The Array may change meanwhile, so it is indexed afresh each time.
#[inline]
pub fn each<T, C: FromIterator<T>>(array: RArray, mut convert: impl FnMut(usize, Value) -> Result<T>) -> Result<C> {
    (0..array.len()).map(|index| convert(index, array.entry(index as isize)?)).collect()
}

/// Each element goes into the Array as soon as it is made: in a `Vec`, the collector would not see it.
pub fn array<T, V: IntoValue>(
    ruby: &Ruby,
    items: impl IntoIterator<Item = T>,
    mut convert: impl FnMut(T) -> Result<V>,
) -> Result<RArray> {
    let items = items.into_iter();
    let array = ruby.ary_new_capa(items.size_hint().0);
    for item in items {
        array.push(convert(item)?)?;
    }
    Ok(array)
}
