//! Kernel arguments, and how each converts to a parameter.

use std::sync::Arc;

use ptx::{Parameter, ParameterKind};

use super::Name;
use crate::dtype::{signed_range, unsigned_range};
use crate::memory::exposed;
use crate::runtime::unique_id;
use crate::{Buffer, DType, Number, Result};

/// A number, and the named parameter that it is the present value of, if any.
#[derive(Clone, Copy)]
pub struct Scalar {
    pub number: Number,
    pub param: Option<Name>,
}

impl Scalar {
    /// With its param's value from `values`, if that is among them.
    #[inline]
    pub(super) fn assigned(self, values: &[(Name, Number)]) -> Self {
        let given = values.iter().rfind(|(name, _)| Some(*name) == self.param);
        Self { number: given.map_or(self.number, |(_, number)| *number), ..self }
    }
}

impl From<Number> for Scalar {
    fn from(number: Number) -> Self {
        Self { number, param: None }
    }
}

/// A value that a kernel sets and one conditional node reads.
#[derive(Clone, Copy, PartialEq)]
pub struct Condition {
    /// Unique in a graph. In a plan it is an index into the plan's conditions instead.
    pub id: u64,
    pub default: u32,
}

impl Condition {
    pub fn new(default: u32) -> Self {
        Self { id: unique_id(), default }
    }
}

#[derive(Clone)]
pub enum Value {
    Null,
    Scalar(Scalar),
    Bytes(Arc<[u8]>),
    Buffer(Buffer),
    Condition(Condition),
}

impl Value {
    pub(crate) fn buffer(&self) -> Option<&Buffer> {
        if let Self::Buffer(buffer) = self { Some(buffer) } else { None }
    }

    /// Checks that this can be passed for `parameter`.
    #[inline]
    pub(super) fn check(&self, parameter: &Parameter) -> Result<()> {
        use ParameterKind::{Bits, Integer, Opaque, Pointer, Struct, Unsigned};
        let is_wide = parameter.size == 8;
        match (self, parameter.kind) {
            (Self::Buffer(buffer), _) if takes_buffer(parameter, buffer) => Ok(()),
            (Self::Buffer(buffer), Pointer(Some(element))) => {
                bail!(Type, "must be a buffer of {}, not {buffer}", DType::from(element))
            }
            (Self::Null, _) if takes_address(parameter) => Ok(()),
            (Self::Condition(_), Unsigned | Integer | Bits | Opaque) if is_wide => Ok(()),
            (Self::Bytes(bytes), _) if takes_bytes(parameter, bytes) => Ok(()),
            (Self::Bytes(bytes), Struct | Opaque) => {
                bail!(
                    Argument,
                    "must be a String of {} bytes, padding included, not of {}",
                    parameter.size,
                    bytes.len()
                )
            }
            (Self::Scalar(scalar), _) => scalar_bits(scalar.number, parameter).map(drop),
            _ => Err(wrong_kind(parameter, self)),
        }
    }
}

#[inline(always)]
pub(super) fn takes_buffer(parameter: &Parameter, buffer: &Buffer) -> bool {
    match parameter.kind {
        ParameterKind::Pointer(Some(element)) => buffer.dtype() == element.into() || buffer.dtype() == DType::U8,
        _ => takes_address(parameter),
    }
}

#[inline(always)]
pub(super) fn takes_address(parameter: &Parameter) -> bool {
    use ParameterKind::{Bits, Integer, Opaque, Pointer};
    matches!((parameter.kind, parameter.size), (Pointer(_), _) | (Integer | Bits | Opaque, 8))
}

#[inline(always)]
pub(super) fn takes_bytes(parameter: &Parameter, bytes: &[u8]) -> bool {
    matches!(parameter.kind, ParameterKind::Struct | ParameterKind::Opaque) && bytes.len() == parameter.size
}

/// [`scalar_bits`] without the reason for a refusal. It also declines what may be an address. An `int` or a `float` takes no call.
#[inline(always)]
pub(crate) fn try_scalar_bits(number: Number, parameter: &Parameter) -> Option<u64> {
    #[inline(never)]
    fn any(number: Number, parameter: &Parameter) -> Option<u64> {
        scalar_bits(number, parameter).ok().filter(|bits| parameter.size < 8 || !exposed::may_be_address(*bits))
    }

    use ParameterKind::{Float, Integer, Signed};
    match (number, parameter.size, parameter.kind) {
        (Number::Signed(value), 4, Signed | Integer) => i32::try_from(value).ok().map(|_| value as u64),
        (Number::Float(value), 4, Float) => Some((value as f32).to_bits().into()),
        _ => any(number, parameter),
    }
}

pub(super) fn scalar_bits(number: Number, parameter: &Parameter) -> Result<u64> {
    use ParameterKind::{BFloat, Bits, Bool, Float, Half, Integer, Opaque, Pointer, Signed, Struct, Unsigned};
    let size = parameter.size;
    let range = match (parameter.kind, number) {
        (Pointer(_) | Struct, _) => return Err(wrong_kind(parameter, &Value::Scalar(number.into()))),
        (Opaque, _) if !matches!(size, 1 | 2 | 4 | 8) => {
            return Err(wrong_kind(parameter, &Value::Scalar(number.into())));
        }
        _ if !(1..=8).contains(&size) => bail!(Unsupported, "a scalar parameter of {size} bytes cannot be passed"),
        (BFloat, _) => return DType::BF16.encode(number),
        (Half | Float, _) | (Bits | Opaque, Number::Float(_)) if size > 1 => {
            return [DType::F16, DType::F32, DType::F64][size.ilog2() as usize - 1].encode(number);
        }
        (_, Number::Bool(value)) => return Ok(value.into()),
        (Bool, _) => 0..=1,
        (Signed, _) => signed_range(size),
        (Unsigned, _) => unsigned_range(size),
        (Integer | Bits | Opaque | Half | Float, _) => *signed_range(size).start()..=*unsigned_range(size).end(),
    };
    Ok(number.integer(range)? as u64)
}

#[cold]
fn wrong_kind(parameter: &Parameter, given: &Value) -> crate::Error {
    let wanted = match parameter.kind {
        ParameterKind::Pointer(_) => "a Buffer, a PinnedBuffer or nil",
        ParameterKind::Struct => "a packed String",
        ParameterKind::Opaque => "a packed String, or another value of its size",
        ParameterKind::Bool => "true or false",
        ParameterKind::Float | ParameterKind::Half | ParameterKind::BFloat | ParameterKind::Bits => "a number",
        ParameterKind::Signed | ParameterKind::Unsigned | ParameterKind::Integer => "an Integer",
    };
    let given = match given {
        Value::Null => "nil".to_owned(),
        Value::Scalar(scalar) => scalar.number.to_string(),
        Value::Bytes(_) => "a String".to_owned(),
        Value::Buffer(buffer) => buffer.to_string(),
        Value::Condition(_) => "a Condition".to_owned(),
    };
    crate::Error::Type(format!("must be {wanted}, not {given}"))
}
