//! A parameter's kind from the PTX alone.

use rustc_hash::FxHashSet;

use super::ParameterKind;
use crate::{Function, Instruction, LocalId, Opcode, Operand, Symbol, Type};

pub(super) fn kind(function: &Function, id: LocalId) -> ParameterKind {
    let parameter = &function.locals[id];
    match parameter.ty {
        _ if parameter.is_array() || parameter.vector > 1 => ParameterKind::Struct,
        _ if parameter.pointee.is_some() && parameter.size == 8 => ParameterKind::Pointer(None),
        Type::F32 | Type::F64 => ParameterKind::Float,
        Type::F16 => ParameterKind::Half,
        Type::BF16 => ParameterKind::BFloat,
        Type::Pred => ParameterKind::Bool,
        Type::B16 | Type::B32 | Type::B64 => from_use(function, id),
        Type::B8 | Type::TexRef | Type::SamplerRef | Type::SurfRef => ParameterKind::Integer,
        // Compilers write `.u32` for `int` too, so the letter says nothing of the sign.
        ty if ty.is_integer() => ParameterKind::Integer,
        _ => ParameterKind::Struct,
    }
}

/// Follows an untyped parameter through its copies, and believes its uses if they all agree.
fn from_use(function: &Function, id: LocalId) -> ParameterKind {
    let (parameter, symbol) = (&function.locals[id], Symbol::Local(id));
    let mut holders = FxHashSet::from_iter([&symbol]);
    let mut kinds = Vec::new();
    for instruction in function.instructions() {
        let loads_parameter = instruction.opcode == Opcode::Ld && instruction.has("param");
        let mut copied = false;
        for (position, operand) in instruction.operands.iter().enumerate() {
            let is_address = matches!(operand, Operand::Address(_));
            let held = operand.names().any(|symbol| holders.contains(symbol));
            if !held || (position == 0 && !is_address) || matches!(operand, Operand::Vector(_)) {
                continue;
            }
            if is_address && !loads_parameter {
                kinds.push(ParameterKind::Integer);
            } else {
                kinds.extend(evidence(instruction, position, parameter.ty.size()));
                copied |= loads_parameter || matches!(instruction.opcode, Opcode::Mov | Opcode::Selp);
            }
        }
        if let Some(Operand::Name(written)) = instruction.operands.first() {
            if copied {
                holders.insert(written);
            } else {
                holders.remove(written);
            }
        }
    }
    match kinds.first() {
        Some(&first) if kinds.iter().all(|&kind| kind == first) => first,
        _ if parameter.ty == Type::B16 => ParameterKind::Integer,
        _ => ParameterKind::Bits,
    }
}

/// What it says of a value of `size` bytes that it is this instruction's operand.
fn evidence(instruction: &Instruction, position: usize, size: usize) -> Option<ParameterKind> {
    use Opcode::{Call, Ld, Mov, Selp, Shfl, Shl, Shr, Slct, St};
    let opcode = &instruction.opcode;
    // Compilers move floats with integer types, so only arithmetic vouches for an integer.
    let only_moves = matches!(opcode, Ld | St | Mov | Selp | Slct | Shfl | Call);
    match instruction.types().last()? {
        _ if matches!(opcode, Shl | Shr) && position == 2 => Some(ParameterKind::Integer),
        ty if ty.is_integer() && !only_moves => Some(ParameterKind::Integer),
        ty if ty.size() != size || *opcode == Slct => None,
        Type::F32 | Type::F64 => Some(ParameterKind::Float),
        Type::F16 => Some(ParameterKind::Half),
        Type::BF16 => Some(ParameterKind::BFloat),
        _ => None,
    }
}
