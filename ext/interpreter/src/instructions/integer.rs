//! Integer arithmetic.

use ptx::{Opcode, Type};

use super::{Integer, packed};
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::registers::{ALL, Source, contains, select};

pub fn arithmetic(d: &mut Decoder, ty: Type) -> Decoded {
    let opcode = d.opcode();
    if matches!(ty, Type::U16x2 | Type::S16x2) {
        return pairs(d, ty);
    }
    let int = Integer::of(ty)?;
    let sets_carry = d.flag("cc");
    if sets_carry || matches!(opcode, Opcode::Addc | Opcode::Subc | Opcode::Madc) {
        return with_carry(d, ty, int, sets_carry);
    }
    let value = move |bits| int.value(bits);
    match opcode {
        Opcode::Add if d.flag("sat") => d.map_bits(ty, move |[a, b]| int.clamp(value(a) + value(b)) as u64),
        Opcode::Sub if d.flag("sat") => d.map_bits(ty, move |[a, b]| int.clamp(value(a) - value(b)) as u64),
        Opcode::Add => d.map(ty, |[a, b]: [u64; 2]| a.wrapping_add(b)),
        Opcode::Sub => d.map(ty, |[a, b]: [u64; 2]| a.wrapping_sub(b)),
        Opcode::Neg => d.map(ty, |[a]: [u64; 1]| a.wrapping_neg()),
        Opcode::Abs => d.map(ty, move |[a]: [u64; 1]| (int.extend(a) as i64).wrapping_abs()),
        Opcode::Mul | Opcode::Mad => multiply(d, ty, int),
        Opcode::Mul24 | Opcode::Mad24 => multiply_24(d, ty, int),
        Opcode::Sad => d.map_bits(ty, move |[a, b, c]| c.wrapping_add(value(a).abs_diff(value(b)) as u64)),
        Opcode::Div | Opcode::Rem => divide(d, ty, int),
        Opcode::Min | Opcode::Max => extremum(d, ty, int),
        _ => Err(DecodeError::Unsupported),
    }
}

fn pairs(d: &mut Decoder, ty: Type) -> Decoded {
    let int = Integer { bits: 16, is_signed: ty == Type::S16x2 };
    let floor = if d.flag("relu") { 0 } else { i128::MIN };
    let operation: fn(i128, i128) -> i128 = match d.opcode() {
        Opcode::Add => |a, b| a + b,
        Opcode::Sub => |a, b| a - b,
        Opcode::Min => i128::min,
        Opcode::Max => i128::max,
        _ => return Err(DecodeError::Unsupported),
    };
    d.map_bits(ty, packed(16, 2, move |[a, b]| operation(int.value(a), int.value(b)).max(floor) as u64))
}

fn high_product(int: Integer, a: u64, b: u64) -> u64 {
    (int.value(a).wrapping_mul(int.value(b)) >> int.bits) as u64
}

fn multiply(d: &mut Decoder, ty: Type, int: Integer) -> Decoded {
    let part = d.one_of(&["lo", "hi", "wide"]).ok_or(DecodeError::Unsupported)?;
    let wide = move |a, b| int.extend(a).wrapping_mul(int.extend(b));
    let low_halves = |a: u64, b: u64| u64::from(a as u32) * u64::from(b as u32);
    match (d.opcode(), part) {
        (Opcode::Mul, "lo") if int.bits <= 32 => d.map(ty, move |[a, b]| low_halves(a, b)),
        (Opcode::Mad, "lo") if int.bits <= 32 => d.map(ty, move |[a, b, c]| low_halves(a, b).wrapping_add(c)),
        (Opcode::Mul, "wide") if ty == Type::U32 => d.map(ty, move |[a, b]| low_halves(a, b)),
        (Opcode::Mul, "wide") if ty == Type::S32 => d.map(ty, |[a, b]: [i32; 2]| i64::from(a) * i64::from(b)),
        (Opcode::Mul, "lo" | "wide") => d.map(ty, move |[a, b]| wide(a, b)),
        (Opcode::Mad, "lo" | "wide") => d.map(ty, move |[a, b, c]| wide(a, b).wrapping_add(c)),
        (Opcode::Mul, _) => d.map(ty, move |[a, b]| high_product(int, a, b)),
        _ if d.flag("sat") => {
            d.map_bits(ty, move |[a, b, c]| int.clamp(int.value(high_product(int, a, b)) + int.value(c)) as u64)
        }
        _ => d.map_bits(ty, move |[a, b, c]| high_product(int, a, b).wrapping_add(c)),
    }
}

fn multiply_24(d: &mut Decoder, ty: Type, int: Integer) -> Decoded {
    let shift = d.choice(&[("lo", 0), ("hi", 16)]).ok_or(DecodeError::Unsupported)?;
    let narrow = Integer { bits: 24, ..int };
    let product = move |a, b| ((narrow.value(a) * narrow.value(b)) >> shift) as u64;
    match d.opcode() {
        Opcode::Mul24 => d.map_bits(ty, move |[a, b]| product(a, b)),
        _ if d.flag("sat") => {
            d.map_bits(ty, move |[a, b, c]| int.clamp(int.value(product(a, b)) + int.value(c)) as u64)
        }
        _ => d.map_bits(ty, move |[a, b, c]| product(a, b).wrapping_add(c)),
    }
}

/// PTX leaves division by zero to the machine. Here every bit of the result is set.
fn divide(d: &mut Decoder, ty: Type, int: Integer) -> Decoded {
    let signed = move |bits| int.extend(bits) as i64;
    let is_zero = move |bits| int.extend(bits) == 0;
    match (d.opcode(), int.is_signed) {
        (Opcode::Div, true) => d.map(ty, move |[a, b]| if is_zero(b) { -1 } else { signed(a).wrapping_div(signed(b)) }),
        (_, true) => d.map(ty, move |[a, b]| if is_zero(b) { -1 } else { signed(a).wrapping_rem(signed(b)) }),
        (Opcode::Div, false) => d.map(ty, move |[a, b]| int.extend(a).checked_div(int.extend(b)).unwrap_or(u64::MAX)),
        (_, false) => d.map(ty, move |[a, b]| int.extend(a).checked_rem(int.extend(b)).unwrap_or(u64::MAX)),
    }
}

fn extremum(d: &mut Decoder, ty: Type, int: Integer) -> Decoded {
    let is_max = *d.opcode() == Opcode::Max;
    let pick = move |a, b| if (int.value(a) > int.value(b)) == is_max { a } else { b };
    match ty {
        _ if d.flag("relu") => d.map_bits(ty, move |[a, b]| int.value(pick(a, b)).max(0) as u64),
        Type::S32 if is_max => d.map(ty, |[a, b]: [i32; 2]| a.max(b)),
        Type::S32 => d.map(ty, |[a, b]: [i32; 2]| a.min(b)),
        _ => d.map(ty, move |[a, b]| pick(a, b)),
    }
}

/// `add.cc`, `addc` and their kin. The ISA speaks of a borrow, but a subtraction adds the
/// complement and leaves that sum's carry: NVRTC's 128-bit division reads it with `addc`.
fn with_carry(d: &mut Decoder, ty: Type, int: Integer, sets_carry: bool) -> Decoded {
    let (multiplies, inverts) = match d.opcode() {
        Opcode::Add | Opcode::Addc => (false, false),
        Opcode::Sub | Opcode::Subc => (false, true),
        Opcode::Mad | Opcode::Madc => (true, false),
        _ => return Err(DecodeError::Unsupported),
    };
    let uses_carry = matches!(d.opcode(), Opcode::Addc | Opcode::Subc | Opcode::Madc);
    let target = d.target()?;
    let [mut left, mut right] = d.sources(ty)?;
    if multiplies {
        let (is_high, product) = (d.one_of(&["hi", "lo"]) == Some("hi"), d.temporary());
        d.lanewise(
            product,
            [left, right],
            move |[a, b]| if is_high { high_product(int, a, b) } else { a.wrapping_mul(b) },
        )?;
        (left, right) = (Source::Register(product), d.source(ty)?);
    }
    let sources = [left, right];
    let plain_carry = if inverts { ALL } else { 0 };
    d.compute(move |registers, mask| {
        let carry_in = if uses_carry { registers.carry } else { plain_carry };
        let carry_out = select(mask, |lane| {
            let [a, b]: [u64; 2] = registers.column(&sources, lane);
            let addend = i128::from((if inverts { !b } else { b }) & int.mask());
            let total = i128::from(a & int.mask()) + addend + i128::from(contains(carry_in, lane));
            registers.row_mut(target)[lane] = total as u64;
            total >> int.bits != 0
        });
        if sets_carry {
            registers.carry = registers.carry & !mask | carry_out;
        }
    })
}

pub fn dot_product(d: &mut Decoder) -> Decoded {
    let (left, right) = (Integer::of(d.ty()?)?, Integer::of(d.ty()?)?);
    let count = if *d.opcode() == Opcode::Dp4a { 4 } else { 2 };
    let skipped = if count == 2 { d.choice(&[("lo", 0), ("hi", 2)]).ok_or(DecodeError::Unsupported)? } else { 0 };
    let (left, right) = (Integer { bits: 32 / count, ..left }, Integer { bits: 8, ..right });
    d.map_bits(Type::B32, move |[a, b, c]| {
        let term =
            |index: u32| left.extend(a >> (index * left.bits)).wrapping_mul(right.extend(b >> ((index + skipped) * 8)));
        (0..count).map(term).fold(c, u64::wrapping_add)
    })
}
