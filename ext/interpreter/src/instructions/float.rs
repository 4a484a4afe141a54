//! Floating-point arithmetic in all formats.

use ptx::{Opcode, Type};

use super::{packed, require};
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::numeric::{Arithmetic, Format, Rounding, fused_single};
use crate::registers::{Source, Value};

/// A float type, and the modifiers that apply on the way into and out of any operation.
#[derive(Clone, Copy)]
struct Style {
    ty: Type,
    format: Format,
    count: u32,
    flushes: bool,
    saturates: bool,
    rectifies: bool,
}

impl Style {
    fn is_plain(self) -> bool {
        !(self.flushes || self.saturates || self.rectifies)
    }

    fn flush(self, bits: u64) -> u64 {
        if self.flushes { self.format.flush(bits) } else { bits }
    }

    fn finish(self, bits: u64) -> u64 {
        match self.flush(bits) {
            bits if self.saturates => self.format.saturate(bits),
            bits if self.rectifies => self.format.rectify(bits),
            bits => bits,
        }
    }

    /// The same as `emit`, for `.f32` alone and much faster. Fast math puts `.ftz` on everything.
    fn emit_single<const N: usize>(
        self,
        d: &mut Decoder,
        f: impl Fn([f32; N]) -> f32 + Send + Sync + 'static,
    ) -> Decoded {
        let smallest = if self.flushes { f32::MIN_POSITIVE } else { 0.0 };
        let flush = move |value: f32| if value.abs() < smallest { 0f32.copysign(value) } else { value };
        d.map(
            Type::F32,
            #[inline(always)]
            move |mut operands: [f32; N]| {
                for operand in &mut operands {
                    *operand = flush(*operand);
                }
                flush(f(operands))
            },
        )
    }

    fn is_single(self) -> bool {
        self.ty == Type::F32 && !self.saturates && !self.rectifies
    }

    /// Emits `f`, applied to the bits of each value in the operands.
    fn emit<const N: usize>(self, d: &mut Decoder, f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static) -> Decoded {
        let one = move |operands: [u64; N]| self.finish(f(operands.map(|bits| self.flush(bits))));
        d.map_bits(self.ty, packed(self.format.bits(), self.count, one))
    }
}

/// The host's own arithmetic, which rounds to nearest.
macro_rules! native {
    ($operation:ident, $float:ty, $receiver:ident.$emit:ident($first:expr)) => {
        match $operation {
            Arithmetic::Add => $receiver.$emit($first, |[a, b]: [$float; 2]| a + b),
            Arithmetic::Subtract => $receiver.$emit($first, |[a, b]: [$float; 2]| a - b),
            Arithmetic::Multiply => $receiver.$emit($first, |[a, b]: [$float; 2]| a * b),
            Arithmetic::Fused => $receiver.$emit($first, |[a, b, c]: [$float; 3]| a.mul_add(b, c)),
            Arithmetic::Divide => $receiver.$emit($first, |[a, b]: [$float; 2]| a / b),
            Arithmetic::Reciprocal => $receiver.$emit($first, |[a]: [$float; 1]| 1.0 / a),
            Arithmetic::SquareRoot => $receiver.$emit($first, |[a]: [$float; 1]| a.sqrt()),
        }
    };
}

pub fn arithmetic(d: &mut Decoder, ty: Type) -> Decoded {
    let (format, count) = Format::of(ty).ok_or(DecodeError::Unsupported)?;
    let style =
        Style { ty, format, count, flushes: d.flag("ftz"), saturates: d.flag("sat"), rectifies: d.flag("relu") };
    let sign = format.sign();
    let operation = match d.opcode() {
        _ if d.flag("approx") => return approximate(d, style),
        Opcode::Abs | Opcode::Neg => return change_sign(d, style),
        Opcode::Copysign => return style.emit(d, move |[a, b]| a & sign | b & !sign),
        Opcode::Min | Opcode::Max => return extremum(d, style),
        Opcode::Add => Arithmetic::Add,
        Opcode::Sub => Arithmetic::Subtract,
        Opcode::Mul => Arithmetic::Multiply,
        Opcode::Mad | Opcode::Fma => Arithmetic::Fused,
        Opcode::Div => {
            d.ignore(&["full"]);
            Arithmetic::Divide
        }
        Opcode::Rcp => Arithmetic::Reciprocal,
        Opcode::Sqrt => Arithmetic::SquareRoot,
        _ => return Err(DecodeError::Unsupported),
    };
    let rounding = d.rounding().unwrap_or(Rounding::Nearest);
    if let Some(narrow) = d.claim(Type::from_name) {
        return mixed_precision(d, style, narrow, operation, rounding);
    }
    let is_nearest = rounding == Rounding::Nearest;
    match (ty, operation) {
        (_, Arithmetic::Multiply | Arithmetic::Fused) if style.flushes => {
            flushed_product(d, style, operation, rounding)
        }
        (Type::F32, _) if is_nearest && style.is_plain() => native!(operation, f32, d.map(ty)),
        (Type::F64, _) if is_nearest && style.is_plain() => native!(operation, f64, d.map(ty)),
        _ if is_nearest && style.is_single() => native!(operation, f32, style.emit_single(d)),
        // Every `expf` has an `fma.rm`.
        (_, Arithmetic::Fused) if style.is_single() => style.emit_single(
            d,
            #[inline(always)]
            move |operands| fused_single(operands, rounding),
        ),
        (_, Arithmetic::Fused) => style.emit(d, move |operands| format.evaluate(operation, rounding, operands)),
        (_, Arithmetic::Reciprocal | Arithmetic::SquareRoot) => {
            style.emit(d, move |[a]| format.evaluate(operation, rounding, [a, 0, 0]))
        }
        _ => style.emit(d, move |[a, b]| format.evaluate(operation, rounding, [a, b, 0])),
    }
}

/// A GPU flushes a result that would be below the normal range if the exponent had no lower limit.
/// That includes some which IEEE arithmetic rounds up to the smallest normal number.
fn flushed_product(d: &mut Decoder, style: Style, operation: Arithmetic, rounding: Rounding) -> Decoded {
    const ROUNDS_TO_NORMAL: f64 = f32::MIN_POSITIVE as f64 * (1.0 - f32::EPSILON as f64 / 4.0);
    let (format, is_fused) = (style.format, operation == Arithmetic::Fused);
    let keep = |result: f32, wide: f64| if wide.abs() < ROUNDS_TO_NORMAL { 0f32.copysign(result) } else { result };
    let evaluate = move |operands| format.evaluate_flushing(operation, rounding, operands);
    match (style.is_single(), rounding, is_fused) {
        (true, Rounding::Nearest, false) => {
            style.emit_single(d, move |[a, b]| keep(a * b, f64::from(a) * f64::from(b)))
        }
        (true, Rounding::Nearest, true) => style.emit_single(
            d,
            #[inline(always)]
            move |[a, b, c]| keep(a.mul_add(b, c), f64::from(a) * f64::from(b) + f64::from(c)),
        ),
        (true, _, true) => style.emit_single(
            d,
            #[inline(always)]
            move |operands| match fused_single(operands, rounding) {
                result if result.abs() != f32::MIN_POSITIVE => result,
                _ => f32::unpack(evaluate(operands.map(|value| value.to_bits().into()))),
            },
        ),
        (.., true) => style.emit(d, evaluate),
        (.., false) => style.emit(d, move |[a, b]| evaluate([a, b, 0])),
    }
}

/// Forms like `fma.f32.f16`, where all but the last operand are narrow.
fn mixed_precision(d: &mut Decoder, style: Style, narrow: Type, operation: Arithmetic, rounding: Rounding) -> Decoded {
    require(style.ty == Type::F32 && matches!(narrow, Type::F16 | Type::BF16))?;
    let (from, _) = Format::of(narrow).ok_or(DecodeError::Unsupported)?;
    let widen = move |bits| Format::Single.round(from.widen(bits), Rounding::Nearest);
    let evaluate = move |operands| style.finish(Format::Single.evaluate(operation, rounding, operands));
    let (target, a): (_, Source) = (d.target()?, d.source(narrow)?);
    if operation == Arithmetic::Fused {
        let sources = [a, d.source(narrow)?, d.source(Type::F32)?];
        d.lanewise(target, sources, move |[a, b, c]| evaluate([widen(a), widen(b), c]))
    } else {
        let sources = [a, d.source(Type::F32)?];
        d.lanewise(target, sources, move |[a, b]| evaluate([widen(a), b, 0]))
    }
}

/// On a GPU these are arithmetic, so a NaN comes out as it would from an addition.
fn change_sign(d: &mut Decoder, style: Style) -> Decoded {
    let (is_abs, format) = (*d.opcode() == Opcode::Abs, style.format);
    let (kept, flipped) = if is_abs { (!format.sign(), 0) } else { (u64::MAX, format.sign()) };
    match style.ty {
        Type::F32 if style.is_single() => {
            style.emit_single(d, move |[a]| f32::unpack(u64::from(a.to_bits()) & kept ^ flipped))
        }
        Type::F64 => d.map(Type::F64, move |[a]: [u64; 1]| a & kept ^ flipped),
        _ => style.emit(d, move |[a]| if format.widen(a).is_nan() { format.nan() } else { a & kept ^ flipped }),
    }
}

fn extremum(d: &mut Decoder, style: Style) -> Decoded {
    let (format, is_max) = (style.format, *d.opcode() == Opcode::Max);
    let (keeps_nan, xors_signs) = (d.flag("NaN"), d.flag("xorsign"));
    let kept = if d.flag("abs") { !format.sign() } else { u64::MAX };
    let pick = move |a: u64, b: u64| format.extremum(a & kept, b & kept, is_max, keeps_nan);
    if d.remaining().len() == 4 {
        return style.emit(d, move |[a, b, c]| pick(pick(a, b), c));
    }
    if style.is_single() && !keeps_nan && kept == u64::MAX {
        return style.emit_single(d, move |[a, b]| {
            if b.is_nan() || (!a.is_nan() && a.total_cmp(&b).is_gt() == is_max) { a } else { b }
        });
    }
    style.emit(d, move |[a, b]| match pick(a, b) {
        result if xors_signs && !format.widen(result).is_nan() => result | (a ^ b) & format.sign(),
        result => result,
    })
}

/// The results are at least as accurate as the ISA promises, but not a GPU's bit for bit.
fn approximate(d: &mut Decoder, style: Style) -> Decoded {
    let function: fn(f64) -> f64 = match d.opcode() {
        Opcode::Div => return approximate_quotient(d, style),
        Opcode::Rcp if style.is_single() => return style.emit_single(d, |[a]| 1.0 / a),
        Opcode::Rcp => |x| 1.0 / x,
        Opcode::Sqrt => f64::sqrt,
        Opcode::Rsqrt => |x| 1.0 / x.sqrt(),
        Opcode::Sin => libm::sin,
        Opcode::Cos => libm::cos,
        Opcode::Lg2 => libm::log2,
        Opcode::Ex2 => libm::exp2,
        Opcode::Tanh => libm::tanh,
        _ => return Err(DecodeError::Unsupported),
    };
    if style.is_single() {
        return style.emit_single(d, move |[a]| function(a.into()) as f32);
    }
    let format = style.format;
    if format == Format::Double && style.flushes {
        // These are the seeds of the math library's iterations, and use only the high word.
        const HIGH: u64 = 0xffff_ffff << 32;
        return style.emit(d, move |[a]| match function(f64::from_bits(a & HIGH)) {
            result if result.is_nan() => format.nan() & HIGH,
            result => (result.to_bits() + (1 << 31)) & HIGH,
        });
    }
    style.emit(d, move |[a]| format.round(function(format.widen(a)), Rounding::Nearest))
}

fn approximate_quotient(d: &mut Decoder, style: Style) -> Decoded {
    require(style.is_single())?;
    // It multiplies by a reciprocal, which underflows for a huge divisor.
    style.emit_single(d, |[a, b]| if (1.0 / b).is_subnormal() { a * 0f32.copysign(b) } else { a / b })
}
