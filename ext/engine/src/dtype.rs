//! The element types of buffers.

use std::fmt;
use std::ops::RangeInclusive;

use half::{bf16, f16};

use crate::{Number, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

const NAMES: [(DType, &str); 12] = [
    (DType::I8, "int8"),
    (DType::I16, "int16"),
    (DType::I32, "int32"),
    (DType::I64, "int64"),
    (DType::U8, "uint8"),
    (DType::U16, "uint16"),
    (DType::U32, "uint32"),
    (DType::U64, "uint64"),
    (DType::F16, "float16"),
    (DType::BF16, "bfloat16"),
    (DType::F32, "float32"),
    (DType::F64, "float64"),
];

impl DType {
    pub fn named(name: &str) -> Result<Self> {
        match NAMES.iter().find(|(_, known)| *known == name) {
            Some((dtype, _)) => Ok(*dtype),
            None => bail!(Argument, "unknown dtype :{name}; use one of {}", NAMES.map(|(_, name)| name).join(", ")),
        }
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The bits of `number` in this type, in the low bytes.
    #[inline]
    pub fn encode(self, number: Number) -> Result<u64> {
        let size = self.size();
        let bits = match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => number.integer(signed_range(size))? as u64,
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => number.integer(unsigned_range(size))? as u64,
            Self::F16 => number.float16()?.to_bits().into(),
            Self::BF16 => number.bfloat16()?.to_bits().into(),
            Self::F32 => number.float32()?.to_bits().into(),
            Self::F64 => number.float64()?.to_bits(),
        };
        Ok(bits & (u64::MAX >> (64 - 8 * size)))
    }

    /// Reads one element from its `self.size()` bytes.
    #[inline]
    pub fn decode(self, element: &[u8]) -> Number {
        let bits = element.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        let unused = 64 - 8 * self.size();
        match self {
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Number::Signed((bits << unused) as i64 >> unused),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => {
                i64::try_from(bits).map_or(Number::Unsigned(bits), Number::Signed)
            }
            Self::F16 => Number::Float(f16::from_bits(bits as u16).into()),
            Self::BF16 => Number::Float(bf16::from_bits(bits as u16).into()),
            Self::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            Self::F64 => Number::Float(f64::from_bits(bits)),
        }
    }
}

pub(crate) fn signed_range(bytes: usize) -> RangeInclusive<i128> {
    -(1 << (8 * bytes - 1))..=(1 << (8 * bytes - 1)) - 1
}

pub(crate) fn unsigned_range(bytes: usize) -> RangeInclusive<i128> {
    0..=(1 << (8 * bytes)) - 1
}

impl From<ptx::Element> for DType {
    #[inline]
    fn from(element: ptx::Element) -> Self {
        use ptx::Element;
        match element {
            Element::I8 => Self::I8,
            Element::I16 => Self::I16,
            Element::I32 => Self::I32,
            Element::I64 => Self::I64,
            Element::U8 => Self::U8,
            Element::U16 => Self::U16,
            Element::U32 => Self::U32,
            Element::U64 => Self::U64,
            Element::F16 => Self::F16,
            Element::BF16 => Self::BF16,
            Element::F32 => Self::F32,
            Element::F64 => Self::F64,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
