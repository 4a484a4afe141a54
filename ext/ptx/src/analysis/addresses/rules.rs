//! The rule by which each instruction passes on the origins of its operands.

use super::origin::Rule;
use crate::syntax::Operand::Integer;
use crate::{Instruction, Opcode, Operand, Type};

/// Masks that change no more than these bits align a pointer, or measure its alignment.
const ALIGNMENT_BITS: i64 = 0xFFFF;

/// The rule of an instruction that computes its result from `sources`, and those of them that count.
pub(super) fn of_computation<'a>(instruction: &Instruction, sources: &'a [Operand]) -> (Rule, &'a [Operand]) {
    use Opcode::{Add, And, Cvta, Div, Mad, Max, Min, Mov, Mul, Or, Rem, Selp, Shl, Shr, Sub};
    let is_widening = instruction.has("wide") && instruction.types().all(|ty| ty.size() == 4);
    match (&instruction.opcode, sources) {
        (And, [_, Integer(0..=ALIGNMENT_BITS)]) => (Rule::Index, &[]),
        (Mad, _) if is_widening => (Rule::ProductSum, sources),
        _ if is_narrow(instruction) => (Rule::Index, sources),
        _ if !moves_whole_words(instruction) => (Rule::Other, sources),
        (Mad, [_, _, _]) if instruction.has("lo") && scales(&sources[..2]) => (Rule::ProductSum, sources),
        (Mul, _) if instruction.has("hi") || scales(sources) => (Rule::Index, sources),
        (Div | Rem, _) | (Shl, [_, Integer(1..32)]) => (Rule::Index, sources),
        (Shr, [_, Integer(17..)]) | (And, [_, Integer(0..=0xFFFF_FFFF)]) => (Rule::Index, sources),
        (And, [_, Integer(mask)]) if mask | ALIGNMENT_BITS == -1 => (Rule::Choice, &sources[..1]),
        (And, [_, Integer(_)]) => (Rule::Other, &sources[..1]),
        (Or, [_, Integer(0..=ALIGNMENT_BITS)]) => (Rule::Choice, &sources[..1]),
        (Selp, [_, _, _]) => (Rule::Choice, &sources[..2]),
        (Mov | Cvta | Min | Max, _) => (Rule::Choice, sources),
        (Add, _) => (Rule::Sum, sources),
        (Sub, _) => (Rule::Difference, sources),
        _ => (Rule::Other, sources),
    }
}

/// The rule of a load from a call's parameter or result.
pub(super) fn of_load(instruction: &Instruction) -> Rule {
    if is_narrow(instruction) { Rule::Index } else { of_store(instruction) }
}

/// The rule of a register that is loaded with `size` bytes of `ty` from a kernel's parameter.
pub(super) fn of_element(ty: Type, size: usize) -> Rule {
    match (ty.size(), size) {
        (..8, _) => Rule::Index,
        (8, 8) if ty.is_integer_or_bits() => Rule::Choice,
        _ => Rule::Other,
    }
}

/// The rule of a store to a parameter.
pub(super) fn of_store(instruction: &Instruction) -> Rule {
    if moves_whole_words(instruction) { Rule::Choice } else { Rule::Other }
}

/// Whether it can put an address together from narrow parts.
pub(super) fn packs(instruction: &Instruction) -> bool {
    matches!(
        (&instruction.opcode, &instruction.operands[..]),
        (Opcode::Shl | Opcode::Bfi, _) | (Opcode::Mov, [_, Operand::Vector(_)])
    )
}

/// Whether its result has come through 32 bits or fewer.
pub(super) fn is_narrow(instruction: &Instruction) -> bool {
    let mut narrow = instruction.types().map(|ty| ty.size() < 8);
    if instruction.opcode == Opcode::Cvt { narrow.any(|it| it) } else { narrow.all(|it| it) }
}

/// Whether it may be an address that was written into the source.
pub(super) fn is_wide_constant(operand: &Operand) -> bool {
    match operand {
        Operand::Integer(value) | Operand::Offset(_, value) => value.unsigned_abs() > u32::MAX.into(),
        Operand::Double(_) => true,
        _ => false,
    }
}

/// Whether multiplying by these changes a value's scale, without moving it into the upper half of an address.
fn scales(factors: &[Operand]) -> bool {
    !factors.iter().any(|factor| matches!(factor, Operand::Integer(-1 | 1)) || is_wide_constant(factor))
}

/// Whether it works on single 64-bit integers. Anything else takes an address apart.
fn moves_whole_words(instruction: &Instruction) -> bool {
    let is_plain = |operand: &Operand| {
        matches!(operand, Operand::Name(_) | Operand::Offset(..) | Operand::Integer(_) | Operand::Address(_))
    };
    instruction.types().all(|ty| ty.size() == 8 && ty.is_integer_or_bits()) && instruction.operands.iter().all(is_plain)
}
