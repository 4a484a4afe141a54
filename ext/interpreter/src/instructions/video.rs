//! The video instructions, which work on bytes and half-words within 32 bits.

use ptx::{Opcode, Operand, Type};

use super::bits::count_limit;
use super::compare::integer_relation;
use super::{Integer, require};
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::registers::Source;

type Binary = Box<dyn Fn(i128, i128) -> i128 + Send + Sync>;

/// An operand, and the `.b0` or `.h10` that may follow it.
struct Selected<'a> {
    operand: Operand,
    selector: Option<&'a str>,
    is_negated: bool,
}

pub fn decode(d: &mut Decoder) -> Decoded {
    use Opcode::*;
    let opcode = d.opcode();
    let operation: Binary = match opcode {
        Vadd | Vadd2 | Vadd4 => Box::new(|a, b| a + b),
        Vsub | Vsub2 | Vsub4 => Box::new(|a, b| a - b),
        Vabsdiff | Vabsdiff2 | Vabsdiff4 => Box::new(|a, b| (a - b).abs()),
        Vmin | Vmin2 | Vmin4 => Box::new(i128::min),
        Vmax | Vmax2 | Vmax4 => Box::new(i128::max),
        Vavrg2 | Vavrg4 => Box::new(|a, b| (a + b + i128::from(a + b >= 0)) >> 1),
        Vmad => Box::new(|a, b| a * b),
        Vset | Vset2 | Vset4 => {
            let holds = integer_relation(d)?;
            Box::new(move |a, b| holds(a, b).into())
        }
        Vshl | Vshr => {
            let limit = count_limit(d)?;
            let count = move |b: i128| limit(b as u64);
            if *opcode == Vshl { Box::new(move |a, b| a << count(b)) } else { Box::new(move |a, b| a >> count(b)) }
        }
        _ => return Err(DecodeError::Unsupported),
    };
    let result = if matches!(opcode, Vset | Vset2 | Vset4) { Type::U32 } else { d.ty()? };
    let types = [Integer::of(result)?, Integer::of(d.ty()?)?, Integer::of(d.ty()?)?];
    require(types.iter().all(|int| int.bits == 32))?;
    match opcode.name().as_bytes() {
        _ if *opcode == Vmad => multiply_add(d, types),
        [.., b'2'] => parallel(d, 2, types, operation),
        [.., b'4'] => parallel(d, 4, types, operation),
        _ => scalar(d, types, operation),
    }
}

fn selected<'a>(d: &mut Decoder<'a>) -> Decoded<Selected<'a>> {
    let (operand, is_negated) = match d.operand()? {
        Operand::Negate(inner) if *d.opcode() == Opcode::Vmad => (&**inner, true),
        operand => (operand, false),
    };
    Ok(match operand {
        Operand::Component(symbol, selector) => {
            Selected { operand: Operand::Name(symbol.clone()), selector: Some(selector), is_negated }
        }
        _ => Selected { operand: operand.clone(), selector: None, is_negated },
    })
}

impl Selected<'_> {
    fn source(&self, d: &mut Decoder) -> Decoded<Source> {
        d.source_of(&self.operand, Type::B32)
    }

    /// The shift and type of the one part that a scalar instruction selects.
    fn part(&self, int: Integer) -> Decoded<(u32, Integer)> {
        let (bits, index) = match self.selector.map(str::as_bytes) {
            None => (32, 0),
            Some(&[b'b', digit @ b'0'..=b'3']) => (8, digit - b'0'),
            Some(&[b'h', digit @ b'0'..=b'1']) => (16, digit - b'0'),
            _ => return Err(DecodeError::Malformed("a selector such as .b0 or .h1")),
        };
        Ok((bits * u32::from(index), Integer { bits, ..int }))
    }

    /// The selector's digits, lowest lane first, or else `count` of them from `start`.
    fn indexes(&self, start: u32, count: u32) -> Decoded<Vec<u32>> {
        let Some(selector) = self.selector else {
            return Ok((start..start + count).collect());
        };
        let digits = selector.chars().skip(1).map(|digit| digit.to_digit(2 * count));
        let digits: Option<Vec<_>> = digits.collect();
        digits
            .map(|digits| digits.into_iter().rev().collect())
            .ok_or(DecodeError::Malformed("a selector such as .b3210 or .h10"))
    }
}

fn scalar(d: &mut Decoder, [result, left, right]: [Integer; 3], operation: Binary) -> Decoded {
    let (saturates, second) = (
        d.flag("sat"),
        d.choice::<fn(i128, i128) -> i128>(&[("add", |a, b| a + b), ("min", i128::min), ("max", i128::max)]),
    );
    let [to, a, b] = [selected(d)?, selected(d)?, selected(d)?];
    let ((shift, part), (a_shift, left), (b_shift, right)) = (to.part(result)?, a.part(left)?, b.part(right)?);
    let c = d.optional_source(Type::B32)?.unwrap_or_else(|| d.constant(0));
    let (target, sources) = (d.target_of(&to.operand)?, [a.source(d)?, b.source(d)?, c]);
    d.lanewise(target, sources, move |[a, b, c]| {
        let value = operation(left.value(a >> a_shift), right.value(b >> b_shift));
        let value = if saturates { part.clamp(value) } else { value };
        match second {
            Some(second) => second(value, result.value(c)) as u64,
            None => c & !(part.mask() << shift) | (value as u64 & part.mask()) << shift,
        }
    })
}

fn multiply_add(d: &mut Decoder, [_, left, right]: [Integer; 3]) -> Decoded {
    let (saturates, plus_one, scale) =
        (d.flag("sat"), d.flag("po"), d.choice(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0));
    let (target, [a, b, c]) = (d.target()?, [selected(d)?, selected(d)?, selected(d)?]);
    let ((a_shift, left), (b_shift, right)) = (a.part(left)?, b.part(right)?);
    let [product_sign, addend_sign] =
        [a.is_negated != b.is_negated, c.is_negated].map(|negated| if negated { -1 } else { 1 });
    let result =
        Integer { bits: 32, is_signed: left.is_signed || right.is_signed || product_sign < 0 || addend_sign < 0 };
    // Before a shift a GPU extends the addend's sign even in an unsigned sum, whatever the ISA says.
    let addend = Integer { is_signed: result.is_signed || scale > 0, ..result };
    let sources = [a.source(d)?, b.source(d)?, c.source(d)?];
    d.lanewise(target, sources, move |[a, b, c]| {
        let product = product_sign * left.value(a >> a_shift) * right.value(b >> b_shift);
        let value = (product + addend_sign * addend.value(c) + i128::from(plus_one)) >> scale;
        (if saturates { result.clamp(value) } else { value }) as u64
    })
}

fn parallel(d: &mut Decoder, count: u32, types: [Integer; 3], operation: Binary) -> Decoded {
    let (saturates, accumulates, bits) = (d.flag("sat"), d.flag("add"), 32 / count);
    let [result, left, right] = types.map(|int| Integer { bits, ..int });
    let [to, a, b] = [selected(d)?, selected(d)?, selected(d)?];
    let (written, from_a, from_b) = (to.indexes(0, count)?, a.indexes(0, count)?, b.indexes(count, count)?);
    require(
        from_a.len() == count as usize && from_b.len() == count as usize && written.iter().all(|&index| index < count),
    )?;
    let (target, sources) = (d.target_of(&to.operand)?, [a.source(d)?, b.source(d)?, d.source(Type::B32)?]);
    d.lanewise(target, sources, move |[a, b, c]| {
        let both = b << 32 | a & 0xffff_ffff;
        written.iter().fold(c, |all, &index| {
            let value = operation(
                left.value(both >> (from_a[index as usize] * bits)),
                right.value(both >> (from_b[index as usize] * bits)),
            );
            let value = (if saturates { result.clamp(value) } else { value }) as u64;
            match accumulates {
                true => all.wrapping_add(value),
                false => all & !(result.mask() << (index * bits)) | (value & result.mask()) << (index * bits),
            }
        })
    })
}
