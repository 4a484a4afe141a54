//! The types of a matrix's elements.

use ptx::Type;

use crate::decode::{DecodeError, Decoded, Decoder};
use crate::instructions::Integer;
use crate::numeric::{Format, Minifloat};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Float(Format),
    /// An `.f32` whose low 13 bits are ignored.
    Tf32,
    Minifloat(Minifloat),
    Signed(u32),
    Unsigned(u32),
}

impl Element {
    pub const F16: Element = Element::Float(Format::Half);
    pub const F32: Element = Element::Float(Format::Single);
    pub const F64: Element = Element::Float(Format::Double);
    pub const S32: Element = Element::Signed(32);
    pub const B1: Element = Element::Unsigned(1);

    /// Claims the next type.
    pub fn claim(d: &mut Decoder) -> Decoded<Element> {
        let element = d.choice(&[
            ("f16", Element::F16),
            ("bf16", Element::Float(Format::BFloat)),
            ("tf32", Element::Tf32),
            ("f32", Element::F32),
            ("f64", Element::F64),
            ("e4m3", Element::Minifloat(Minifloat::E4M3)),
            ("e5m2", Element::Minifloat(Minifloat::E5M2)),
            ("s32", Element::S32),
            ("s8", Element::Signed(8)),
            ("u8", Element::Unsigned(8)),
            ("s4", Element::Signed(4)),
            ("u4", Element::Unsigned(4)),
            ("b1", Element::B1),
        ]);
        element.ok_or(DecodeError::Unsupported)
    }

    pub fn bits(self) -> usize {
        match self {
            Element::Float(format) => format.bits() as usize,
            Element::Tf32 => 32,
            Element::Minifloat(_) => 8,
            Element::Signed(bits) | Element::Unsigned(bits) => bits as usize,
        }
    }

    pub fn per_register(self) -> usize {
        32usize.div_ceil(self.bits())
    }

    /// The type of a constant that stands for a register of these.
    pub fn register_type(self) -> Type {
        match self {
            Element::F32 => Type::F32,
            Element::F64 => Type::F64,
            _ => Type::B32,
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Element::Signed(_) | Element::Unsigned(_))
    }

    /// Whether A or B can have this type.
    pub fn is_factor(self) -> bool {
        !matches!(self, Element::F32 | Element::S32)
    }

    /// Whether products of this type can be summed in `accumulator`.
    pub fn accumulates_in(self, accumulator: Element) -> bool {
        match self {
            Element::F16 | Element::Minifloat(_) => matches!(accumulator, Element::F16 | Element::F32),
            Element::F64 => accumulator == Element::F64,
            Element::Float(_) | Element::Tf32 => accumulator == Element::F32,
            Element::Signed(_) | Element::Unsigned(_) => accumulator == Element::S32,
        }
    }

    /// The exact value of the element in the low bits.
    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        match self {
            Element::Float(format) => format.widen(bits),
            Element::Tf32 => Format::Single.widen(bits & !0x1fff),
            Element::Minifloat(format) => format.widen(bits as u8),
            Element::Signed(width) => Integer { bits: width, is_signed: true }.extend(bits) as i64 as f64,
            Element::Unsigned(width) => Integer { bits: width, is_signed: false }.extend(bits) as f64,
        }
    }
}
