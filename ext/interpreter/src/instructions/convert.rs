//! `cvt`.

use ptx::Type;

use super::{Integer, packed, require};
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::numeric::{Format, Minifloat, Rounding};
use crate::registers::Value;

pub fn convert(d: &mut Decoder) -> Decoded {
    if d.flag("pack") {
        return pack_integers(d);
    }
    let (to, from) = (d.ty()?, d.ty()?);
    match (Format::of(to), Format::of(from)) {
        _ if to == Type::TF32 => to_tensor_float(d, from),
        _ if minifloat(to).or(minifloat(from)).is_some() => convert_minifloats(d, to, from),
        (None, None) => between_integers(d, to, from),
        (Some((format, 1)), None) => to_float(d, format, from),
        (None, Some((format, 1))) => to_integer(d, to, from, format),
        (Some((format, count)), Some((source, 1))) => between_floats(d, (format, count), from, source),
        _ => Err(DecodeError::Unsupported),
    }
}

fn integral_rounding(d: &mut Decoder) -> Option<Rounding> {
    d.choice(&[("rni", Rounding::Nearest), ("rzi", Rounding::Zero), ("rmi", Rounding::Down), ("rpi", Rounding::Up)])
}

/// `.ftz` concerns only single precision.
fn flush_single(flushes: bool, format: Format, bits: u64) -> u64 {
    if flushes && format == Format::Single { format.flush(bits) } else { bits }
}

/// The result is extended to 64 bits, since its register may be wider than its type.
fn between_integers(d: &mut Decoder, to: Type, from: Type) -> Decoded {
    let (target, source) = (Integer::of(to)?, Integer::of(from)?);
    if d.flag("sat") {
        d.map_bits(from, move |[a]| target.clamp(source.value(a)) as u64)
    } else {
        d.map(from, move |[a]| target.extend(source.extend(a)))
    }
}

fn to_float(d: &mut Decoder, format: Format, from: Type) -> Decoded {
    let (source, rounding, saturates) = (Integer::of(from)?, d.rounding().unwrap_or(Rounding::Nearest), d.flag("sat"));
    d.ignore(&["ftz"]);
    match (format, from) {
        _ if saturates => d.map_bits(from, move |[a]| format.saturate(format.round_integer(source.value(a), rounding))),
        (Format::Single, Type::S32) if rounding == Rounding::Nearest => d.map(from, |[a]: [i32; 1]| a as f32),
        (Format::Double, Type::S32) => d.map(from, |[a]: [i32; 1]| f64::from(a)),
        _ => d.map_bits(from, move |[a]| format.round_integer(source.value(a), rounding)),
    }
}

fn to_integer(d: &mut Decoder, to: Type, from: Type, format: Format) -> Decoded {
    let (target, flushes) = (Integer::of(to)?, d.flag("ftz"));
    let rounding = integral_rounding(d).ok_or(DecodeError::Unsupported)?;
    d.ignore(&["sat"]);
    if (to, from, rounding) == (Type::S32, Type::F32, Rounding::Zero) {
        return d.map(from, |[a]: [f32; 1]| i64::from(a as i32));
    }
    let for_nan = if format == Format::Double || target.bits == 64 { target.extend(1 << (target.bits - 1)) } else { 0 };
    d.map_bits(from, move |[a]| match rounding.to_integer(format.widen(flush_single(flushes, format, a))) {
        value if value.is_nan() => for_nan,
        value if target.is_signed => target.clamp((value as i64).into()) as u64,
        value => (value as u64).min(target.mask()),
    })
}

fn between_floats(d: &mut Decoder, (format, count): (Format, u32), from: Type, source: Format) -> Decoded {
    let (integral, rounding) = (integral_rounding(d), d.rounding().unwrap_or(Rounding::Nearest));
    let [flushes, saturates, rectifies, stays_finite] = ["ftz", "sat", "relu", "satfinite"].map(|name| d.flag(name));
    if (format, source, count) == (Format::Single, Format::Single, 1) && !(rectifies || stays_finite) {
        return d.map(
            from,
            #[inline(always)]
            move |[a]: [u64; 1]| {
                let value = f32::unpack(flush_single(flushes, Format::Single, a));
                match integral.map_or(value, |integral| integral.to_integer(value.into()) as f32) {
                    value if !saturates => value,
                    value if value > 0.0 => value.min(1.0),
                    _ => 0.0,
                }
            },
        );
    }
    let is_plain = !(flushes || saturates || rectifies || stays_finite) && integral.is_none() && count == 1;
    match (format, source) {
        (Format::Double, Format::Single) if is_plain => return d.map(from, |[a]: [f32; 1]| f64::from(a)),
        // Unlike arithmetic, these two keep a NaN's payload.
        (Format::Single, Format::Double) if is_plain && rounding == Rounding::Nearest => {
            return d.map(from, |[a]: [f64; 1]| (a as f32).to_bits());
        }
        (Format::Single, Format::BFloat) if is_plain => return d.map(from, |[a]: [u32; 1]| a << 16),
        _ => {}
    }
    let one = move |bits: u64| {
        let value = source.widen(flush_single(flushes, source, bits));
        let value = integral.map_or(value, |integral| integral.to_integer(value));
        let mut bits = flush_single(flushes, format, format.round(value, rounding));
        if stays_finite && bits & format.nan() == format.infinity() {
            bits -= 1;
        }
        match bits {
            _ if saturates => format.saturate(bits),
            _ if rectifies => format.rectify(bits),
            _ => bits,
        }
    };
    match count {
        1 => d.map_bits(from, move |[a]| one(a)),
        _ => d.map_bits(from, move |[high, low]| one(high) << format.bits() | one(low)),
    }
}

fn to_tensor_float(d: &mut Decoder, from: Type) -> Decoded {
    const DROPPED: u64 = 0x1fff;
    require(from == Type::F32)?;
    let mode = d.one_of(&["rna", "rn", "rz"]).ok_or(DecodeError::Unsupported)?;
    let (bias, breaks_ties) = (if mode == "rz" { 0 } else { DROPPED / 2 + u64::from(mode == "rna") }, mode == "rn");
    let (stays_finite, rectifies, format) = (d.flag("satfinite"), d.flag("relu"), Format::Single);
    d.map_bits(from, move |[a]| {
        if f32::unpack(a).is_nan() {
            return format.nan() & !DROPPED;
        }
        let magnitude = ((a & format.nan()) + bias + (a >> 13 & u64::from(breaks_ties))) & !DROPPED;
        let largest = if stays_finite { format.infinity() - DROPPED - 1 } else { format.infinity() };
        let bits = a & format.sign() | magnitude.min(largest);
        if rectifies { format.rectify(bits) } else { bits }
    })
}

fn minifloat(ty: Type) -> Option<Minifloat> {
    match ty {
        Type::E4M3x2 => Some(Minifloat::E4M3),
        Type::E5M2x2 => Some(Minifloat::E5M2),
        _ => None,
    }
}

fn convert_minifloats(d: &mut Decoder, to: Type, from: Type) -> Decoded {
    require(d.flag("rn"))?;
    let rectifies = d.flag("relu");
    let rectify = move |value: f64| if rectifies && value <= 0.0 { 0.0 } else { value };
    match (minifloat(to), Format::of(from), minifloat(from), Format::of(to)) {
        (Some(small), Some((format, count)), ..) if d.flag("satfinite") => {
            let one = move |bits: u64| u64::from(small.round(rectify(format.widen(bits))));
            match count {
                1 => d.map_bits(from, move |[high, low]| one(high) << 8 | one(low)),
                _ => d.map_bits(from, move |[pair]| one(pair >> format.bits()) << 8 | one(pair)),
            }
        }
        (.., Some(small), Some((format, 2))) => {
            let both = packed(format.bits(), 2, move |[bits]| {
                format.round(rectify(small.widen(bits as u8)), Rounding::Nearest)
            });
            d.map_bits(from, move |[pair]| both([(pair >> 8 & 0xff) << format.bits() | pair & 0xff]))
        }
        _ => Err(DecodeError::Unsupported),
    }
}

fn pack_integers(d: &mut Decoder) -> Decoded {
    let widths = [("16", 16), ("8", 8), ("4", 4), ("2", 2)];
    let narrow = d.claim(|word| {
        let &(_, bits) = widths.iter().find(|(name, _)| word.strip_prefix(['s', 'u']) == Some(name))?;
        Some(Integer { bits, is_signed: word.starts_with('s') })
    });
    let narrow = narrow.ok_or(DecodeError::Unsupported)?;
    require(d.flag("sat") && d.flag("s32"))?;
    let one = move |bits: u64| narrow.clamp((bits as i32).into()) as u64 & narrow.mask();
    if d.flag("b32") {
        d.map_bits(Type::S32, move |[a, b, c]| (c << narrow.bits | one(a)) << narrow.bits | one(b))
    } else {
        d.map_bits(Type::S32, move |[a, b]| one(a) << narrow.bits | one(b))
    }
}
