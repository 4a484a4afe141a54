//! Maps a function's registers to rows.
//!
//! Compilers use a new register for every value, thousands in a large kernel. Most live for a few
//! instructions with no branch target among them, and those share rows, which keeps a warp within the cache.

use ptx::{Function, Instruction, Operand, RegisterId, SecondaryMap, Symbol, Type};

use super::Marked;
use crate::registers::Register;

#[derive(Clone, Copy)]
struct LiveRange {
    first: usize,
    last: usize,
    /// Whether no value is carried into `first..=last` from outside.
    is_short: bool,
}

/// Returns the first row of each register, and how many rows they need.
pub fn allocate(function: &Function, code: &[Marked]) -> (SecondaryMap<RegisterId, u32>, u32) {
    let mut ranges = live_ranges(function, code);
    // No register is given the sink's row, so that stands for none yet.
    let mut rows = SecondaryMap::with_default(Register::SINK.0);
    let mut count = Register::SINK.0 + 1;
    let mut fresh = |register| {
        count += width(function, register);
        count - width(function, register)
    };
    for register in function.parameters.iter().chain(&function.results).filter_map(Symbol::register) {
        (ranges[register], rows[register]) = (None, fresh(register));
    }

    let (mut free, mut ended) = (Vec::new(), Vec::new());
    for (position, Marked { instruction, .. }) in code.iter().enumerate() {
        for register in instruction.symbols().filter_map(Symbol::register) {
            let range = ranges[register].filter(|range| range.is_short);
            if rows[register] == Register::SINK.0 {
                rows[register] = range.and_then(|_| free.pop()).unwrap_or_else(|| fresh(register));
            }
            if range.is_some_and(|range| range.last == position) {
                ranges[register] = None;
                ended.push(rows[register]);
            }
        }
        free.append(&mut ended);
    }
    (rows, count)
}

fn width(function: &Function, register: RegisterId) -> u32 {
    let ptx::Register { ty, vector, .. } = function.registers[register];
    vector * if ty == Type::B128 { 2 } else { 1 }
}

fn live_ranges(function: &Function, code: &[Marked]) -> SecondaryMap<RegisterId, Option<LiveRange>> {
    let mut is_target = SecondaryMap::new();
    let branches = function.blocks.values().filter_map(ptx::Block::terminator);
    branches.flat_map(|branch| function.targets(branch)).for_each(|block| is_target[block] = true);

    let mut ranges = SecondaryMap::<_, Option<LiveRange>>::with_capacity(function.registers.len());
    let (mut last_target, mut start) = (0, 0);
    for &block in &function.layout {
        let end = start + function.blocks[block].instructions.len();
        if is_target[block] {
            last_target = start;
        }
        for (position, Marked { instruction, is_hoisted, .. }) in (start..).zip(&code[start..end]) {
            // The first operand's symbols come first, so any later mention is a read.
            let written = surely_written(instruction);
            for (index, symbol) in instruction.symbols().enumerate() {
                let Some(register) = symbol.register() else { continue };
                let is_write = index < written;
                let is_short = is_write && !is_hoisted && width(function, register) == 1;
                let range = ranges[register].get_or_insert(LiveRange { first: position, last: position, is_short });
                range.last = position;
                range.is_short &= range.first >= last_target && (is_write || range.first < position);
            }
        }
        start = end;
    }
    ranges
}

/// How many of its symbols it writes in every lane.
fn surely_written(instruction: &Instruction) -> usize {
    match instruction.operands.first() {
        _ if instruction.guard.is_some() || !instruction.opcode.always_writes() => 0,
        Some(first @ (Operand::Name(_) | Operand::Vector(_) | Operand::Pair(..))) => first.names().count(),
        _ => 0,
    }
}
