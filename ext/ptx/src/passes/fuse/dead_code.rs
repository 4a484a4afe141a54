//! Dropping the code that fusing has left with no use. An assembler would too, but it is quicker with less to read.

use cranelift_entity::SecondaryMap;

use crate::analysis::dataflow::inputs;
use crate::{Class, ControlFlowGraph, Function, Instruction, Opcode, Operand, RegisterId, Symbol};

pub(super) fn eliminate(function: &mut Function) {
    let graph = ControlFlowGraph::new(function);
    for block in function.layout.extract_if(.., |block| !graph.is_reachable(*block)) {
        function.blocks[block].instructions.clear();
    }
    for pair in function.layout.windows(2) {
        let next = [Operand::Name(Symbol::Block(pair[1]))];
        function.blocks[pair[0]].instructions.pop_if(|last| last.opcode == Opcode::Bra && last.operands == next);
    }

    let mut reads = SecondaryMap::<RegisterId, u32>::new();
    function.instructions().flat_map(inputs).for_each(|register| reads[register] += 1);
    // Going backward meets a value's readers before its writer, except round a loop.
    for &block in function.layout.iter().rev() {
        let mut code = std::mem::take(&mut function.blocks[block].instructions);
        code.reverse();
        code.retain(|instruction| {
            let is_dead = is_pure(instruction) && instruction.written_registers().all(|register| reads[register] == 0);
            inputs(instruction).filter(|_| is_dead).for_each(|register| reads[register] -= 1);
            !is_dead
        });
        code.reverse();
        function.blocks[block].instructions = code;
    }
}

/// A load from memory stays, as the simulator is to find its fault.
fn is_pure(instruction: &Instruction) -> bool {
    match instruction.opcode.class() {
        Class::Arithmetic => !instruction.has("cc"),
        Class::Comparison => instruction.opcode != Opcode::Vote,
        Class::Load => instruction.has("param"),
        _ => false,
    }
}
