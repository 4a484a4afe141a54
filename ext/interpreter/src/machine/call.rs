//! Calls, returns and the stack.

use super::Context;
use super::paths::{Caller, Frame, Path};
use crate::code::{Call, Kernel, Operation, Slot};
use crate::fault::{Outcome, fail};
use crate::registers::{LANES, Mask, Predicate, Register, Row, first, lanes, select};
use crate::{FaultKind, address};

const MAX_DEPTH: usize = 1024;

impl Context<'_> {
    pub(super) fn call(&mut self, kernel: &Kernel, path: &mut Path, mask: Mask, call: &Call) -> Outcome {
        let target = self.narrow_to_one_value(path, mask, &call.callee);
        let (mask, lane) = (path.lanes, first(path.lanes));
        let index = address::to_function(target).and_then(|function| kernel.function_index.get(&function));
        let Some(&index) = index.filter(|&&index| index != 0) else {
            let what = format!("called address {target:#x}, which is not a function of its module");
            return fail(FaultKind::Address, lane, what);
        };
        let function = &kernel.functions[index];
        if function.parameters.len() != call.arguments.len() || function.results.len() < call.results.len() {
            return fail(FaultKind::Invalid, lane, "called a function of another signature");
        }

        let outer = path.frame;
        let stack_base = outer.stack_top.next_multiple_of(function.frame_align);
        let inner = Frame {
            function: index,
            registers: outer.registers + kernel.functions[outer.function].registers,
            stack_base,
            stack_top: stack_base + function.frame_bytes,
        };
        let depth = path.callers.len();
        if depth == MAX_DEPTH || self.warp.enter(inner, function, mask).is_none() {
            return fail(FaultKind::StackOverflow, lane, format!("overflowed its stack, {depth} calls deep"));
        }
        for (&argument, &parameter) in call.arguments.iter().zip(&function.parameters) {
            self.pass((outer, argument), (inner, parameter), mask);
        }
        path.callers.push(Caller { frame: outer, pc: self.pc });
        (path.frame, path.pc) = (inner, function.start);
        Ok(())
    }

    pub(super) fn finish_call(&mut self, kernel: &Kernel, path: &mut Path) -> Outcome {
        let Some(caller) = path.callers.pop() else {
            self.exit(path.lanes);
            return Ok(());
        };
        if let Operation::Call(call) = &kernel.code[caller.pc].operation {
            let results = &kernel.functions[path.frame.function].results;
            for (&result, &receiver) in results.iter().zip(&call.results) {
                self.pass((path.frame, result), (caller.frame, receiver), path.lanes);
            }
        }
        (path.frame, path.pc) = (caller.frame, caller.pc + 1);
        Ok(())
    }

    /// Grows the frame by `size` bytes, and returns their local address.
    pub fn allocate_on_stack(&mut self, size: u64, align: usize, mask: Mask) -> Outcome<u64> {
        let start = self.frame.stack_top.next_multiple_of(align);
        let end = start.saturating_add(size as usize);
        if self.warp.stack.claim(start, end, mask).is_none() {
            let what = format!("overflowed its stack by allocating {size} bytes on it");
            return fail(FaultKind::StackOverflow, first(mask), what);
        }
        self.frame.stack_top = end;
        Ok(address::STACK_START + start as u64)
    }

    /// Gives back all that was allocated on the stack above the local address `top`.
    pub fn restore_stack(&mut self, top: u64, mask: Mask) -> Outcome {
        let top = address::within_window(top).wrapping_sub(address::STACK_START) as usize;
        let fixed = self.frame.stack_base + self.grid.kernel.functions[self.frame.function].frame_bytes;
        if !(fixed..=self.frame.stack_top).contains(&top) {
            return fail(FaultKind::Address, first(mask), "restored a stack pointer that it had not saved");
        }
        self.frame.stack_top = top;
        Ok(())
    }

    fn pass(&mut self, from: (Frame, Slot), to: (Frame, Slot), mask: Mask) {
        if let Some(undefined) = &mut self.warp.undefined {
            undefined.pass(from, to, mask);
        }
        if let (Slot::Frame { offset: source, size }, Slot::Frame { offset: target, size: room }) = (from.1, to.1) {
            let (source, target) = (from.0.stack_base + source, to.0.stack_base + target);
            for lane in lanes(mask) {
                self.warp.stack.lane(lane).copy_within(source..source + size.min(room), target);
            }
        } else {
            for word in 0..from.1.words().min(to.1.words()) {
                let values = self.read_slot(from, word, mask);
                self.write_slot(to, word, mask, &values);
            }
        }
    }

    /// One 8-byte word of a slot.
    pub(super) fn read_slot(&mut self, (frame, slot): (Frame, Slot), word: usize, mask: Mask) -> Row {
        let (registers, mut values) = (&mut self.warp.registers, [0; LANES]);
        registers.base = frame.registers;
        match slot {
            Slot::Register(register) => values = *registers.row(register),
            Slot::Predicate(register) => {
                lanes(registers.test(Predicate::of(register))).for_each(|lane| values[lane] = 1);
            }
            Slot::Vector { first, count, size } => {
                for (register, shift) in components(first, count, size, word) {
                    let (row, bits) = (registers.row(register), u64::MAX >> (64 - 8 * size));
                    lanes(mask).for_each(|lane| values[lane] |= (row[lane] & bits) << shift);
                }
            }
            Slot::Frame { offset, size } => {
                for lane in lanes(mask) {
                    let bytes =
                        &self.warp.stack.lane(lane)[frame.stack_base + offset..][8 * word..size.min(8 * word + 8)];
                    values[lane] = super::access::little_endian(bytes);
                }
            }
        }
        values
    }

    pub(super) fn write_slot(&mut self, (frame, slot): (Frame, Slot), word: usize, mask: Mask, values: &Row) {
        let registers = &mut self.warp.registers;
        registers.base = frame.registers;
        match slot {
            Slot::Register(register) => registers.write(register, mask, |lane| values[lane]),
            Slot::Predicate(register) => registers.set(register, mask, select(mask, |lane| values[lane] & 1 == 1)),
            Slot::Vector { first, count, size } => {
                for (register, shift) in components(first, count, size, word) {
                    registers.write(register, mask, |lane| values[lane] >> shift);
                }
            }
            Slot::Frame { offset, size } => {
                for lane in lanes(mask) {
                    let bytes =
                        &mut self.warp.stack.lane(lane)[frame.stack_base + offset..][8 * word..size.min(8 * word + 8)];
                    bytes.copy_from_slice(&values[lane].to_le_bytes()[..bytes.len()]);
                }
            }
        }
    }
}

/// The registers of a vector that lie in one of its 8-byte words, each with its first bit there.
fn components(first: Register, count: usize, size: usize, word: usize) -> impl Iterator<Item = (Register, usize)> {
    let within = (0..count).filter(move |index| index * size / 8 == word);
    within.map(move |index| (Register(first.0 + index as u32), index * size % 8 * 8))
}
