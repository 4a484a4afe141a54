//! Finds the loads that begin compare-and-swap loops.
//!
//! The loop in CUDA's programming guide begins with a plain read of the word that others are swapping. That is no race
//! worth reporting, since the swap verifies the value. A read that only decides whether to swap is one.

use ptx::{Instruction, Opcode, Operand, RegisterId, SecondaryMap, Symbol};

use super::Marked;

pub fn mark(code: &mut [Marked]) {
    let instructions = || code.iter().map(|marked| marked.instruction);
    let is_swap = |it: &&Instruction| it.opcode == Opcode::Atom && it.has("cas");
    let mut pending: Vec<_> = instructions().filter(is_swap).flat_map(|swap| registers(swap.operands.get(2))).collect();
    // In a debug build the swap is in a function of its own, so any load may be for one.
    let has_calls = instructions().any(|instruction| instruction.opcode == Opcode::Call);

    let mut is_expected = SecondaryMap::<RegisterId, bool>::new();
    if !pending.is_empty() {
        let mut sources = SecondaryMap::<RegisterId, Vec<RegisterId>>::new();
        for copy in instructions().filter(|it| matches!(it.opcode, Opcode::Mov | Opcode::Cvt | Opcode::Selp)) {
            // The last operand of `selp` only chooses.
            copy.written_registers().for_each(|to| sources[to].extend(registers(copy.operands.iter().skip(1).take(2))));
        }
        while let Some(register) = pending.pop() {
            is_expected[register] = true;
            pending.append(&mut sources[register]);
        }
    }
    for Marked { instruction, speculation, .. } in code.iter_mut().filter(|it| it.instruction.opcode == Opcode::Ld) {
        speculation.is_seed = has_calls || instruction.written_registers().any(|register| is_expected[register]);
    }
}

fn registers<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> impl Iterator<Item = RegisterId> {
    operands.into_iter().flat_map(Operand::names).filter_map(Symbol::register)
}
