//! Finds the instructions of a kernel that give the same value in every thread of a launch.
//!
//! In a short kernel, reading arguments and dimensions is a third of the work. Such instructions move to
//! a prologue, which a warp skips if it takes over registers that have been through it.

use ptx::{Instruction, Opcode, Operand, RegisterId, Symbol};

use super::storage::{Place, Storage};
use super::{Counts, Marked};

/// Each hoisted value takes a row for good.
const MAX_HOISTED: usize = 48;

pub fn mark(code: &mut [Marked], storage: &Storage, writes: &Counts) {
    let mut hoisted = Vec::new();
    for marked in code {
        if let [Operand::Name(Symbol::Register(target)), source] = &marked.instruction.operands[..]
            && writes[*target] == 1
            && hoisted.len() < MAX_HOISTED
            && is_invariant(marked.instruction, source, storage, &hoisted)
        {
            marked.is_hoisted = true;
            hoisted.push(*target);
        }
    }
}

fn is_invariant(instruction: &Instruction, source: &Operand, storage: &Storage, hoisted: &[RegisterId]) -> bool {
    match (&instruction.opcode, &instruction.modifiers[..], source) {
        _ if instruction.guard.is_some() => false,
        (Opcode::Ld, [space, _], Operand::Address(_)) if space == "param" => {
            matches!(instruction.address_base().and_then(|base| storage.place(base)), Some(Place::Static { .. }))
        }
        (Opcode::Mov, [_], Operand::Component(Symbol::Special(name), _)) => name == "%ntid" || name == "%nctaid",
        (Opcode::Cvta, modifiers, Operand::Name(Symbol::Register(address))) => {
            modifiers == ["to", "global", "u64"] && hoisted.contains(address)
        }
        _ => false,
    }
}
