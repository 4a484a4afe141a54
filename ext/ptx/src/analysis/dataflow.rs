//! Bit-vector data flow over a control-flow graph, and liveness.

use cranelift_entity::{EntityRef, SecondaryMap};
use fixedbitset::FixedBitSet;

use crate::{BlockId, Class, ControlFlowGraph, Function, Instruction, Operand, RegisterId, Symbol};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

/// Whether a bit must be set along every path, or along any.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Paths {
    All,
    Any,
}

/// For each reachable block, the bits that hold where the flow enters it. `transfer` takes them through a block. None
/// holds at the function's entry or, going backward, at its ends.
pub(crate) fn solve(
    function: &Function,
    graph: &ControlFlowGraph,
    (direction, paths, bits): (Direction, Paths, usize),
    mut transfer: impl FnMut(BlockId, &mut FixedBitSet),
) -> SecondaryMap<BlockId, FixedBitSet> {
    let none = FixedBitSet::with_capacity(bits);
    let mut start = none.clone();
    start.set_range(.., paths == Paths::All);
    let (mut entering, mut leaving) = (SecondaryMap::with_default(none.clone()), SecondaryMap::with_default(start));
    let mut order: Vec<_> = function.layout.iter().copied().filter(|block| graph.is_reachable(*block)).collect();
    if direction == Direction::Backward {
        order.reverse();
    }
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in &order {
            let (sources, is_boundary) = match direction {
                Direction::Forward => (graph.predecessors(block), function.layout[0] == block),
                Direction::Backward => (graph.successors(block), ends(function, block)),
            };
            let mut sets = sources.iter().map(|source| &leaving[*source]).chain(is_boundary.then_some(&none));
            let mut set = sets.next().unwrap_or(&none).clone();
            sets.for_each(|other| if paths == Paths::All { set.intersect_with(other) } else { set.union_with(other) });
            entering[block] = set.clone();
            transfer(block, &mut set);
            has_changed |= set != leaving[block];
            leaving[block] = set;
        }
    }
    entering
}

fn ends(function: &Function, block: BlockId) -> bool {
    function.may_return_from(block)
        || function.blocks[block].terminator().is_some_and(|last| last.opcode.class() == Class::Exit)
}

/// For each block, the registers whose values at its start may be read.
pub(crate) fn live_registers(function: &Function, graph: &ControlFlowGraph) -> SecondaryMap<BlockId, FixedBitSet> {
    let transfer = |block: BlockId, live: &mut FixedBitSet| {
        for instruction in function.blocks[block].instructions.iter().rev() {
            instruction.written_registers().for_each(|register| live.remove(register.index()));
            live.extend(inputs(instruction).map(RegisterId::index));
        }
    };
    let mut live = solve(function, graph, (Direction::Backward, Paths::Any, function.registers.len()), transfer);
    function.layout.iter().for_each(|&block| transfer(block, &mut live[block]));
    live
}

/// The registers that an instruction's outcome depends on. Those are also the ones that it may leave as they were.
pub(crate) fn inputs(instruction: &Instruction) -> impl Iterator<Item = RegisterId> {
    let is_whole = |operand: &Operand| matches!(operand, Operand::Name(_) | Operand::Vector(_) | Operand::Pair(..));
    let overwrites = instruction.guard.is_none()
        && instruction.has_result()
        && instruction.opcode.class() != Class::Other
        && instruction.operands.first().is_some_and(is_whole);
    let skipped = if overwrites { instruction.operands[0].names().count() } else { 0 };
    instruction.symbols().skip(skipped).filter_map(Symbol::register)
}
