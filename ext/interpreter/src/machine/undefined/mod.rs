//! Follows values that come from memory which nothing wrote, until one is used.
//!
//! Reading such memory is no bug: compilers load ahead of need, and structs have padding. So a warp that loads an
//! undefined value starts to keep, for each register, which of its bits are undefined, and no other warp pays for that.
//! A use is a branch, an address, an argument of the runtime, or a computed result that is stored where the program
//! can read it.

mod memory;
mod registers;

use std::collections::HashMap;

use super::Context;
use super::paths::Frame;
use crate::FindingKind;
use crate::address::{SHARED_WINDOW, window};
use crate::code::Slot;
use crate::fault::byte_count;
use crate::marks::{Mark, Marks};
use crate::registers::{LANES, Mask, contains, lanes};

/// The undefined part of a value.
#[derive(Clone, Copy, Default)]
struct Taint {
    bits: u64,
    is_computed: bool,
    origin: Origin,
}

/// The load that it came from.
#[derive(Clone, Copy, Default)]
struct Origin {
    /// In the shared window, it counts from the start of the cluster's storage.
    address: u64,
    step: u32,
    size: u8,
    lane: u8,
    mark: Mark,
}

/// What a warp holds of undefined values.
#[derive(Default)]
pub struct Undefined {
    /// By row, the lanes with a taint, and those taints.
    rows: Vec<(Mask, Option<Box<[Taint; LANES]>>)>,
    /// By lane and offset, the undefined bytes of local memory.
    stack: HashMap<(usize, usize), Taint>,
    /// What each lane gave to its last shuffle.
    shuffled: [Taint; LANES],
    /// The bytes that an asynchronous copy has read, and is about to write.
    in_transit: Vec<Taint>,
}

impl Taint {
    fn with_bits(self, bits: u64) -> Taint {
        Taint { bits, ..self }
    }

    fn computed(self, bits: u64) -> Taint {
        Taint { bits, is_computed: true, ..self }
    }

    fn or(self, other: Taint) -> Taint {
        let takes_other = self.bits == 0 || other.bits != 0 && other.is_computed && !self.is_computed;
        (if takes_other { other } else { self }).with_bits(self.bits | other.bits)
    }

    fn byte(self, index: usize) -> Taint {
        self.with_bits(self.bits.unbounded_shr(8 * index as u32) & 0xff)
    }

    /// Joins the taints of the bytes of a value, from the lowest.
    fn of_bytes(bytes: impl Iterator<Item = Taint>) -> Taint {
        bytes.take(8).zip(0..).fold(Taint::default(), |all, (byte, at)| all.or(byte.with_bits(byte.bits << (8 * at))))
    }
}

impl Undefined {
    fn lanes_of(&self, row: usize) -> Mask {
        self.rows.get(row).map_or(0, |(lanes, _)| *lanes)
    }

    fn get(&self, row: usize, lane: usize) -> Taint {
        match self.rows.get(row) {
            Some((lanes, Some(taints))) if contains(*lanes, lane) => taints[lane],
            _ => Taint::default(),
        }
    }

    fn set(&mut self, row: usize, lane: usize, taint: Taint) {
        if taint.bits == 0 {
            return self.clear(row, 1 << lane);
        }
        if row >= self.rows.len() {
            self.rows.resize(row + 1, (0, None));
        }
        let (lanes, taints) = &mut self.rows[row];
        *lanes |= 1 << lane;
        taints.get_or_insert_default()[lane] = taint;
    }

    fn clear(&mut self, row: usize, mask: Mask) {
        self.rows.get_mut(row).into_iter().for_each(|(lanes, _)| *lanes &= !mask);
    }

    fn stack_byte(&self, lane: usize, offset: usize) -> Taint {
        self.stack.get(&(lane, offset)).copied().unwrap_or_default()
    }

    fn set_stack_byte(&mut self, lane: usize, offset: usize, taint: Taint) {
        if taint.bits != 0 {
            self.stack.insert((lane, offset), taint);
        } else if !self.stack.is_empty() {
            self.stack.remove(&(lane, offset));
        }
    }

    /// By byte.
    fn read_slot(&self, (frame, slot): (Frame, Slot), lane: usize) -> Vec<Taint> {
        if let Slot::Frame { offset, size } = slot {
            return (0..size).map(|index| self.stack_byte(lane, frame.stack_base + offset + index)).collect();
        }
        let (rows, size) = rows_of(frame, slot);
        rows.flat_map(|row| (0..size).map(move |index| self.get(row, lane).byte(index))).collect()
    }

    /// What `bytes` does not cover becomes defined.
    fn write_slot(&mut self, (frame, slot): (Frame, Slot), lane: usize, bytes: &[Taint]) {
        let mut bytes = bytes.iter().copied().chain(std::iter::repeat(Taint::default()));
        if let Slot::Frame { offset, size } = slot {
            let offsets = (frame.stack_base + offset..).take(size);
            return offsets.zip(bytes).for_each(|(offset, taint)| self.set_stack_byte(lane, offset, taint));
        }
        let (rows, size) = rows_of(frame, slot);
        rows.for_each(|row| self.set(row, lane, Taint::of_bytes(bytes.by_ref().take(size))));
    }

    /// Follows an argument or a result of a call.
    #[cold]
    pub(super) fn pass(&mut self, from: (Frame, Slot), to: (Frame, Slot), mask: Mask) {
        lanes(mask).for_each(|lane| self.write_slot(to, lane, &self.read_slot(from, lane)));
    }
}

/// The rows of a slot that is in registers, and the bytes of each.
fn rows_of(frame: Frame, slot: Slot) -> (impl Iterator<Item = usize>, usize) {
    let (first, count, size) = match slot {
        Slot::Register(register) | Slot::Predicate(register) => (register.0, 1, 8),
        Slot::Vector { first, count, size } => (first.0, count, size),
        Slot::Frame { .. } => (0, 0, 0),
    };
    ((frame.registers + first as usize..).take(count), size)
}

const PASSED_TO_RUNTIME: &str = "gave printf or the runtime";

impl Context<'_> {
    fn undefined(&mut self) -> &mut Undefined {
        self.warp.undefined.get_or_insert_default()
    }

    #[cold]
    pub(super) fn follow_runtime_call(&mut self, arguments: &[Slot], results: &[Slot], mask: Mask) {
        let frame = self.frame;
        for lane in lanes(mask) {
            for &argument in arguments {
                let taint = Taint::of_bytes(self.undefined().read_slot((frame, argument), lane).into_iter());
                self.report_use(PASSED_TO_RUNTIME, lane, taint);
            }
            results.iter().for_each(|&result| self.undefined().write_slot((frame, result), lane, &[]));
        }
    }

    /// Reports `taint`, if it has any bits. `verb` takes "an uninitialized value" as its object.
    fn report_use(&mut self, verb: &str, lane: usize, taint: Taint) {
        if taint.bits != 0 {
            self.report(FindingKind::Uninitialized, lane, |context| {
                format!("{verb} an uninitialized value: {}", context.describe_origin(taint.origin))
            });
        }
    }

    fn marks_at(&self, address: u64) -> Option<&Marks> {
        if window(address) == SHARED_WINDOW { Some(&self.cluster.marks) } else { self.memory.marks_at(address) }
    }

    fn describe_origin(&self, Origin { address, step, size, lane, mark }: Origin) -> String {
        let place = if window(address) == SHARED_WINDOW {
            self.place_in_cluster((address - SHARED_WINDOW) as usize)
        } else {
            self.place_in_global(address)
        };
        format!(
            "at {}, {} read {} {place}, {}",
            self.grid.kernel.locate([step as usize].into_iter()),
            self.grid.name_thread(self.warp.index * LANES + usize::from(lane)),
            byte_count(size.into()),
            self.marks_at(address).unwrap_or(&Marks::default()).explain(mark)
        )
    }
}
