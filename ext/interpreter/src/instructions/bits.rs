//! Logic, shifts and bit manipulation.

use ptx::{Opcode, Type};

use super::Integer;
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::registers::{Predicate, Source, select};

pub fn logic(d: &mut Decoder) -> Decoded {
    let ty = d.ty()?;
    if ty == Type::Pred {
        return predicate_logic(d);
    }
    let int = Integer::of(ty)?;
    match d.opcode() {
        Opcode::And => d.map(ty, |[a, b]: [u64; 2]| a & b),
        Opcode::Or => d.map(ty, |[a, b]: [u64; 2]| a | b),
        Opcode::Xor => d.map(ty, |[a, b]: [u64; 2]| a ^ b),
        Opcode::Not => d.map(ty, |[a]: [u64; 1]| !a),
        _ => d.map_bits(ty, move |[a]| (a & int.mask() == 0).into()),
    }
}

fn predicate_logic(d: &mut Decoder) -> Decoded {
    let (target, a) = (d.target()?, d.predicate()?);
    let (combine, b) = match super::compare::combiner(d.opcode().name()) {
        Some(combine) => (combine, d.predicate()?),
        None => ((|a, b| a ^ b) as fn(u32, u32) -> u32, Predicate::TRUE),
    };
    d.compute(move |registers, mask| registers.set(target, mask, combine(registers.test(a), registers.test(b))))
}

pub fn table(d: &mut Decoder) -> Decoded {
    let (ty, combine) = (d.ty()?, d.claim(super::compare::combiner));
    let ([target, flag], sources, table) = (d.target_pair()?, d.sources(ty)?, d.immediate()?);
    let result = if combine.is_some() { d.temporary() } else { target };
    d.lanewise(result, sources, move |[a, b, c]| {
        let literal = |value: u64, is_set: u64| if is_set != 0 { value } else { !value };
        let terms = (0..8).filter(|row| table >> row & 1 == 1);
        terms.fold(0, |all, row| all | literal(a, row & 4) & literal(b, row & 2) & literal(c, row & 1))
    })?;
    let Some(combine) = combine else {
        return Ok(());
    };
    let other = d.predicate()?;
    d.assign(target, Source::Register(result))?;
    d.compute(move |registers, mask| {
        let nonzero = select(mask, |lane| registers.row(result)[lane] as u32 != 0);
        registers.set(flag, mask, combine(nonzero, registers.test(other)));
    })
}

pub fn shift(d: &mut Decoder) -> Decoded {
    let ty = d.ty()?;
    let int = Integer::of(ty)?;
    let (target, value, amount) = (d.target()?, d.source(ty)?, d.source(Type::U32)?);
    let sources = [value, amount];
    match d.opcode() {
        Opcode::Shl => d.vectorized(target, sources, |[a, b]: [u64; 2]| a.unbounded_shl(b as u32)),
        _ if ty == Type::S32 => d.vectorized(target, sources, |[a, b]: [i32; 2]| a >> (b as u32).min(31)),
        _ if int.is_signed => {
            d.vectorized(target, sources, move |[a, b]: [u64; 2]| (int.extend(a) as i64).unbounded_shr(b as u32))
        }
        _ => d.vectorized(target, sources, move |[a, b]: [u64; 2]| int.extend(a).unbounded_shr(b as u32)),
    }
}

/// Reads `.clamp` or `.wrap`, and returns what that does to a count of bits.
pub fn count_limit(d: &mut Decoder) -> Decoded<impl Fn(u64) -> u32 + Copy + use<>> {
    let kept = d.choice(&[("clamp", u32::MAX), ("wrap", 31)]).ok_or(DecodeError::Unsupported)?;
    Ok(move |count: u64| (count as u32 & kept).min(32))
}

pub fn funnel_shift(d: &mut Decoder) -> Decoded {
    let (ty, limit) = (d.ty()?, count_limit(d)?);
    let is_left = d.choice(&[("l", true), ("r", false)]).ok_or(DecodeError::Unsupported)?;
    d.map(ty, move |[low, high, count]: [u64; 3]| {
        (high << 32 | low & 0xffff_ffff) >> if is_left { 32 - limit(count) } else { limit(count) }
    })
}

pub fn scan(d: &mut Decoder) -> Decoded {
    let ty = d.ty()?;
    let int = Integer::of(ty)?;
    let unused = 64 - int.bits;
    match d.opcode() {
        Opcode::Popc => d.map(ty, move |[a]: [u64; 1]| (a & int.mask()).count_ones()),
        Opcode::Clz => d.map_bits(ty, move |[a]| ((a & int.mask()).leading_zeros() - unused).into()),
        Opcode::Brev => d.map_bits(ty, move |[a]| a.reverse_bits() >> unused),
        Opcode::Bfind => {
            let as_shift = d.flag("shiftamt");
            d.map_bits(ty, move |[a]| {
                let value = int.value(a);
                let position = (if value < 0 { !value } else { value }).checked_ilog2();
                position.map_or(u32::MAX, |position| if as_shift { int.bits - 1 - position } else { position }).into()
            })
        }
        _ => d.map_bits(ty, |[mask, base, offset]| nth_set_bit(mask as u32, base as u32, offset as i32).into()),
    }
}

fn nth_set_bit(mask: u32, base: u32, offset: i32) -> u32 {
    let is_set = |position: &u32| mask >> position & 1 == 1;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(u32::MAX)
}

fn ones(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

pub fn field(d: &mut Decoder) -> Decoded {
    let ty = d.ty()?;
    let int = Integer::of(ty)?;
    let byte = |operand: u64| operand as u32 & 0xff;
    let extend_from = move |value: u64, bits: u32| match bits {
        0 => 0,
        _ => Integer { bits: bits.min(64), ..int }.extend(value),
    };
    match d.opcode() {
        Opcode::Bfe => d.map_bits(ty, move |[a, start, length]| {
            extend_from(int.value(a).unbounded_shr(byte(start)) as u64, byte(length))
        }),
        Opcode::Bfi => d.map_bits(ty, move |[a, b, start, length]| {
            let field = ones(byte(length)).unbounded_shl(byte(start));
            b & !field | a.unbounded_shl(byte(start)) & field
        }),
        Opcode::Bmsk => {
            let limit = count_limit(d)?;
            d.map_bits(ty, move |[start, length]| ones(limit(length)) << limit(start))
        }
        _ => {
            let limit = count_limit(d)?;
            d.map_bits(ty, move |[a, bits]| extend_from(a, limit(bits)))
        }
    }
}

pub fn permute(d: &mut Decoder) -> Decoded {
    let ty = d.ty()?;
    // Each mode is four ordinary selectors, of which the operand picks one.
    let mode: Option<[u64; 4]> = d.choice(&[
        ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
        ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
        ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
        ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
        ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
        ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ]);
    d.map_bits(ty, move |[a, b, c]| {
        let bytes = (b << 32 | a & 0xffff_ffff).to_le_bytes();
        let selectors = mode.map_or(c, |mode| mode[c as usize % 4]);
        let pick = |selector: u64| {
            let byte = bytes[selector as usize % 8];
            if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
        };
        u32::from_le_bytes([0, 4, 8, 12].map(|shift| pick(selectors >> shift))).into()
    })
}
