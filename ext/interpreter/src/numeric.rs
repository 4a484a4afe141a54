//! Floating-point arithmetic in every format and rounding mode, on raw bits.
//!
//! Formats narrower than `f64` are computed in `f64` and rounded once. Where the `f64` result is
//! itself inexact it is rounded to odd, which keeps the second rounding correct in every mode.

use std::cmp::Ordering;

use half::{bf16, f16};
use ptx::Type;
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Half,
    BFloat,
    Single,
    Double,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Fused,
    Divide,
    Reciprocal,
    SquareRoot,
}

impl Rounding {
    #[inline(always)]
    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Rounding::Nearest => value.round_ties_even(),
            Rounding::Zero => value.trunc(),
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
        }
    }

    /// Corrects `nearest`, whose magnitude compares with the exact result's as `error` says.
    #[inline(always)]
    fn correct(self, nearest: u64, is_negative: bool, error: Option<Ordering>) -> u64 {
        let away = self == if is_negative { Rounding::Down } else { Rounding::Up };
        match error {
            _ if self == Rounding::Nearest => nearest,
            Some(Ordering::Greater) if !away => nearest - 1,
            Some(Ordering::Less) if away => nearest + 1,
            _ => nearest,
        }
    }
}

impl Format {
    /// The format of a float type, and how many values the type packs.
    pub fn of(ty: Type) -> Option<(Format, u32)> {
        Some(match ty {
            Type::F16 => (Format::Half, 1),
            Type::F16x2 => (Format::Half, 2),
            Type::BF16 => (Format::BFloat, 1),
            Type::BF16x2 => (Format::BFloat, 2),
            Type::F32 => (Format::Single, 1),
            Type::F32x2 => (Format::Single, 2),
            Type::F64 => (Format::Double, 1),
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Format::Half | Format::BFloat => 16,
            Format::Single => 32,
            Format::Double => 64,
        }
    }

    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn nan(self) -> u64 {
        self.sign() - 1
    }

    /// This is also the mask of the exponent.
    pub fn infinity(self) -> u64 {
        match self {
            Format::Half => 0x7c00,
            Format::BFloat => 0x7f80,
            Format::Single => 0x7f80_0000,
            Format::Double => 0x7ff0 << 48,
        }
    }

    pub fn smallest_normal(self) -> u64 {
        1 << self.infinity().trailing_zeros()
    }

    pub fn widen(self, bits: u64) -> f64 {
        match self {
            Format::Half => f16::from_bits(bits as u16).to_f32().into(),
            Format::BFloat => bf16::from_bits(bits as u16).to_f32().into(),
            Format::Single => f32::from_bits(bits as u32).into(),
            Format::Double => f64::from_bits(bits),
        }
    }

    pub fn round(self, value: f64, rounding: Rounding) -> u64 {
        let nearest = match self {
            Format::Double => return value.to_bits(),
            _ if value.is_nan() => return self.nan(),
            Format::Half => f16::from_f32(to_odd_single(value)).to_bits().into(),
            Format::BFloat => bf16::from_f32(to_odd_single(value)).to_bits().into(),
            Format::Single => (value as f32).to_bits().into(),
        };
        if rounding == Rounding::Nearest {
            return nearest;
        }
        let error = self.widen(nearest).abs().partial_cmp(&value.abs());
        rounding.correct(nearest, value.is_sign_negative(), error)
    }

    /// Rounds an integer of at most 64 bits.
    pub fn round_integer(self, value: i128, rounding: Rounding) -> u64 {
        let magnitude = value.unsigned_abs() as u64;
        let sign = if value < 0 { -1.0 } else { 1.0 };
        let nearest = sign * magnitude as f64;
        if magnitude < 1 << 53 {
            return self.round(nearest, rounding);
        }
        if self == Format::Double {
            let error = (nearest.abs() as u128).cmp(&magnitude.into());
            return rounding.correct(nearest.to_bits(), value < 0, Some(error));
        }
        let odd = magnitude & !0x7ff | u64::from(magnitude & 0x7ff != 0) << 11;
        self.round(sign * odd as f64, rounding)
    }

    /// Replaces a subnormal with a zero of its sign.
    pub fn flush(self, bits: u64) -> u64 {
        if bits & self.infinity() == 0 { bits & self.sign() } else { bits }
    }

    /// Clamps to `0.0..=1.0`, with NaN becoming 0.
    pub fn saturate(self, bits: u64) -> u64 {
        let value = self.widen(bits);
        if value > 0.0 { self.round(value.min(1.0), Rounding::Nearest) } else { 0 }
    }

    /// Clamps negative values to 0.
    pub fn rectify(self, bits: u64) -> u64 {
        match self.widen(bits) {
            value if value.is_nan() => self.nan(),
            value if value > 0.0 => bits,
            _ => 0,
        }
    }

    /// The minimum or maximum, where -0 is below +0.
    pub fn extremum(self, a: u64, b: u64, is_max: bool, keeps_nan: bool) -> u64 {
        let (x, y) = (self.widen(a), self.widen(b));
        match (x.is_nan(), y.is_nan()) {
            (false, false) if x.total_cmp(&y).is_gt() == is_max => a,
            (false, false) => b,
            (true, false) if !keeps_nan => b,
            (false, true) if !keeps_nan => a,
            _ if self == Format::Double => b | 1 << 51,
            _ => self.nan(),
        }
    }

    /// The correctly rounded result of an IEEE operation. Unused operands are ignored.
    pub fn evaluate(self, operation: Arithmetic, rounding: Rounding, operands: [u64; 3]) -> u64 {
        if self == Format::Double {
            return evaluate_double(operation, rounding, operands);
        }
        let [a, b, c] = [self.widen(operands[0]), self.widen(operands[1]), self.widen(operands[2])];
        // Products are exact. A quotient or root never comes close enough to a rounding boundary
        // of so short a format for the error of `f64` to cross it.
        let value = match operation {
            Arithmetic::Add => odd_sum(a, b, rounding),
            Arithmetic::Subtract => odd_sum(a, -b, rounding),
            Arithmetic::Multiply => a * b,
            Arithmetic::Fused => odd_sum(a * b, c, rounding),
            Arithmetic::Divide => a / b,
            Arithmetic::Reciprocal => 1.0 / a,
            Arithmetic::SquareRoot => a.sqrt(),
        };
        self.round(value, rounding)
    }

    /// A product or fused sum, or zero if it is below the normal range when rounded at full precision.
    pub fn evaluate_flushing(self, operation: Arithmetic, rounding: Rounding, operands: [u64; 3]) -> u64 {
        let result = self.evaluate(operation, rounding, operands);
        let smallest_normal = self.smallest_normal();
        if result & self.nan() != smallest_normal {
            return self.flush(result);
        }
        let [a, b, c] = operands.map(|bits| self.widen(bits));
        let value = if operation == Arithmetic::Fused { odd_sum(a * b, c, rounding) } else { a * b };
        let doubled = self.round(2.0 * value, rounding) & self.nan();
        if doubled < 2 * smallest_normal { result & self.sign() } else { result }
    }
}

/// [`Format::evaluate`] for one case, in a form that can be inlined and vectorized.
#[inline(always)]
pub fn fused_single([a, b, c]: [f32; 3], rounding: Rounding) -> f32 {
    let sum = odd_sum(f64::from(a) * f64::from(b), c.into(), rounding);
    let nearest = sum as f32;
    let error = f64::from(nearest).abs().partial_cmp(&sum.abs());
    f32::from_bits(rounding.correct(nearest.to_bits().into(), sum.is_sign_negative(), error) as u32)
}

fn to_odd_single(value: f64) -> f32 {
    let nearest = value as f32;
    match f64::from(nearest).abs().partial_cmp(&value.abs()) {
        Some(Ordering::Greater) => f32::from_bits((nearest.to_bits() - 1) | 1),
        Some(Ordering::Less) => f32::from_bits(nearest.to_bits() | 1),
        _ => nearest,
    }
}

/// `a + b` rounded to odd. `rounding` settles only the sign of a zero.
#[inline(always)]
fn odd_sum(a: f64, b: f64, rounding: Rounding) -> f64 {
    let sum = a + b;
    if sum == 0.0 && rounding == Rounding::Down && (a.is_sign_negative() || b.is_sign_negative()) {
        return -0.0;
    }
    // Knuth's two-sum.
    let from_b = sum - a;
    let error = (a - (sum - from_b)) + (b - from_b);
    if error == 0.0 || !sum.is_finite() {
        return sum;
    }
    let is_too_large = (error < 0.0) != (sum < 0.0);
    f64::from_bits((sum.to_bits() - u64::from(is_too_large)) | 1)
}

fn evaluate_double(operation: Arithmetic, rounding: Rounding, operands: [u64; 3]) -> u64 {
    let [a, b, c] = operands.map(f64::from_bits);
    let nearest = match operation {
        Arithmetic::Add => a + b,
        Arithmetic::Subtract => a - b,
        Arithmetic::Multiply => a * b,
        Arithmetic::Fused => a.mul_add(b, c),
        Arithmetic::Divide => a / b,
        Arithmetic::Reciprocal => 1.0 / a,
        Arithmetic::SquareRoot => a.sqrt(),
    };
    let mode = match rounding {
        Rounding::Zero if !nearest.is_nan() => Round::TowardZero,
        Rounding::Down if !nearest.is_nan() => Round::TowardNegative,
        Rounding::Up if !nearest.is_nan() => Round::TowardPositive,
        _ => return nearest.to_bits(),
    };
    let [x, y, z] = operands.map(|bits| Double::from_bits(bits.into()));
    let result = match operation {
        Arithmetic::Add => x.add_r(y, mode),
        Arithmetic::Subtract => x.sub_r(y, mode),
        Arithmetic::Multiply => x.mul_r(y, mode),
        Arithmetic::Fused => x.mul_add_r(y, z, mode),
        Arithmetic::Divide => x.div_r(y, mode),
        Arithmetic::Reciprocal => Double::from_bits(1f64.to_bits().into()).div_r(x, mode),
        Arithmetic::SquareRoot => {
            // Scaling keeps the residual of a tiny root from underflowing.
            let scale = if a < 1e-100 { (1u128 << 100) as f64 } else { 1.0 };
            let residual = (nearest * scale).mul_add(nearest * scale, -a * scale * scale);
            return rounding.correct(nearest.to_bits(), false, residual.partial_cmp(&0.0));
        }
    };
    result.value.to_bits() as u64
}

/// An 8-bit float.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Minifloat {
    E4M3,
    E5M2,
}

impl Minifloat {
    pub fn widen(self, bits: u8) -> f64 {
        let shifted = u64::from(bits & 0x80) << 8 | u64::from(bits & 0x7f) << 7;
        match self {
            Minifloat::E5M2 => Format::Half.widen(u64::from(bits) << 8),
            Minifloat::E4M3 if bits & 0x7f == 0x7f => f64::NAN,
            // A half with these fields differs only in its bias.
            Minifloat::E4M3 => Format::Half.widen(shifted) * 256.0,
        }
    }

    /// Rounds to nearest, stopping at the largest finite value.
    pub fn round(self, value: f64) -> u8 {
        if value.is_nan() {
            return 0x7f;
        }
        let (fraction_bits, min_exponent, largest) = match self {
            Minifloat::E4M3 => (3, -6, 448.0),
            Minifloat::E5M2 => (2, -14, 57344.0),
        };
        let magnitude = value.abs().min(largest);
        let exponent = libm::ilogb(magnitude).max(min_exponent);
        let steps = libm::scalbn(magnitude, fraction_bits - exponent).round_ties_even() as i32;
        (((exponent - min_exponent) << fraction_bits) + steps) as u8 | u8::from(value.is_sign_negative()) << 7
    }
}
