//! Numbers as the elements of buffers.

use std::ops::RangeInclusive;

use half::{bf16, f16};
use strum::VariantNames;

use crate::{DType, Number, Result};

pub fn dtype_named(name: &str) -> Result<DType> {
    name.parse().or_else(|_| bail!(Argument, "unknown dtype :{name}; use one of {}", DType::VARIANTS.join(", ")))
}

impl Number {
    /// The bits of it as a `dtype`, in the low bytes.
    pub fn encode(self, dtype: DType) -> Result<u64> {
        let size = dtype.size();
        let bits = match dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => self.integer(signed_range(size))? as u64,
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => self.integer(unsigned_range(size))? as u64,
            DType::F16 => f16::from_f32(rounded_to_odd(self.float64()?)).to_bits().into(),
            DType::BF16 => bf16::from_f32(rounded_to_odd(self.float64()?)).to_bits().into(),
            DType::F32 => self.float32()?.to_bits().into(),
            DType::F64 => self.float64()?.to_bits(),
        };
        Ok(bits & (u64::MAX >> (64 - 8 * size)))
    }

    /// Reads one element from its `dtype.size()` bytes.
    pub fn decode(dtype: DType, element: &[u8]) -> Self {
        let bits = element.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        let unused = 64 - 8 * dtype.size();
        match dtype {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => Self::Signed((bits << unused) as i64 >> unused),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => {
                i64::try_from(bits).map_or(Self::Unsigned(bits), Self::Signed)
            }
            DType::F16 => Self::Float(f16::from_bits(bits as u16).into()),
            DType::BF16 => Self::Float(bf16::from_bits(bits as u16).into()),
            DType::F32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::F64 => Self::Float(f64::from_bits(bits)),
        }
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

pub(crate) fn signed_range(bytes: usize) -> RangeInclusive<i128> {
    -(1 << (8 * bytes - 1))..=(1 << (8 * bytes - 1)) - 1
}

pub(crate) fn unsigned_range(bytes: usize) -> RangeInclusive<i128> {
    0..=(1 << (8 * bytes)) - 1
}
