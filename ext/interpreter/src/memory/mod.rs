//! Global memory: separate allocations in one sparse address space.

mod undefined;

use std::collections::{BTreeMap, VecDeque};

pub use undefined::SavedMarks;

use crate::address::GLOBAL_START;
use crate::marks::Marks;

/// Allocations start this far apart, which no 32-bit index into elements of up to 64 bytes can span. It is not a
/// power of two, so that one which has wrapped misses the other allocations with larger elements too.
pub(crate) const SPACING: u64 = (1 << 39) + (1031 << 20);
/// How many allocations the address space has room for.
const PLACES: u64 = (1 << 62) / SPACING - 1024;
/// How many freed allocations are remembered, for fault messages.
const REMEMBERED: usize = 1024;
/// CUDA's default for `malloc` in device code.
const HEAP_LIMIT: usize = 8 << 20;

/// All of a simulated device's global memory. An address is reused only after eight million other allocations.
#[derive(Clone, Default)]
pub struct Memory {
    slots: Vec<Allocation>,
    vacant: Vec<usize>,
    by_address: BTreeMap<u64, usize>,
    freed: VecDeque<Extent>,
    /// How many places have been used or passed over.
    turns: u64,
    heap_bytes: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Class {
    #[default]
    Ordinary,
    /// Kernels may only read it.
    Constant,
    /// From `malloc` in a kernel.
    Heap,
    /// Only kernels and copies can read it.
    Scratch,
}

#[derive(Clone, Default)]
pub(crate) struct Allocation {
    /// 0 in a vacant slot.
    pub address: u64,
    pub bytes: Box<[u8]>,
    pub class: Class,
    /// `None` if every byte is defined.
    pub marks: Option<Box<Marks>>,
    pub description: &'static str,
}

/// Where an allocation is or was.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub address: u64,
    pub size: usize,
    pub description: &'static str,
    pub is_freed: bool,
}

impl Allocation {
    fn extent(&self, is_freed: bool) -> Extent {
        Extent { address: self.address, size: self.bytes.len(), description: self.description, is_freed }
    }
}

impl Extent {
    /// How far outside `address` is.
    pub fn distance(&self, address: u64) -> u64 {
        let end = self.address + self.size as u64;
        self.address.saturating_sub(address).max(address.saturating_sub(end))
    }
}

impl Memory {
    /// Allocates zeroed bytes, or returns `None` if the host cannot. Fault messages use the
    /// description, as in "a 4096-byte float32 buffer".
    pub fn allocate(&mut self, bytes: usize, description: &'static str) -> Option<u64> {
        self.allocate_as(Class::Ordinary, bytes, description)
    }

    /// The same for memory that the program cannot read.
    pub fn allocate_scratch(&mut self, bytes: usize, description: &'static str) -> Option<u64> {
        self.allocate_as(Class::Scratch, bytes, description)
    }

    /// Frees the allocation that starts at `address`, if there is one.
    pub fn free(&mut self, address: u64) {
        let Some(slot) = self.by_address.remove(&address) else {
            return;
        };
        let allocation = std::mem::take(&mut self.slots[slot]);
        self.vacant.push(slot);
        if allocation.class == Class::Heap {
            self.heap_bytes -= heap_charge(allocation.bytes.len());
        }
        self.freed.truncate(REMEMBERED - 1);
        self.freed.push_front(allocation.extent(true));
    }

    /// The bytes at `address`, if they lie wholly inside one live allocation.
    pub fn bytes(&self, address: u64, length: usize) -> Option<&[u8]> {
        let allocation = &self.slots[self.slot_of(address)?];
        allocation.bytes.get((address - allocation.address) as usize..)?.get(..length)
    }

    /// Like [`Memory::bytes`], for writing.
    pub fn bytes_mut(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        let slot = self.slot_of(address)?;
        let allocation = &mut self.slots[slot];
        allocation.bytes.get_mut((address - allocation.address) as usize..)?.get_mut(..length)
    }

    /// The start, size and description of the live allocation that holds `address`.
    pub fn allocation_at(&self, address: u64) -> Option<(u64, usize, &'static str)> {
        let allocation = &self.slots[self.slot_of(address)?];
        Some((allocation.address, allocation.bytes.len(), allocation.description))
    }

    pub(crate) fn allocate_as(&mut self, class: Class, size: usize, description: &'static str) -> Option<u64> {
        let charge = if class == Class::Heap { heap_charge(size) } else { 0 };
        if charge > HEAP_LIMIT - self.heap_bytes || size as u64 > SPACING / 4 || self.by_address.len() as u64 == PLACES
        {
            return None;
        }
        let bytes = bytemuck::allocation::try_zeroed_slice_box(size).ok()?;
        let place = |turn: u64| GLOBAL_START + turn % PLACES * SPACING;
        let turn = (self.turns..).find(|&turn| !self.by_address.contains_key(&place(turn)))?;
        let address = place(turn);
        self.turns = turn + 1;
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Allocation::default());
            self.slots.len() - 1
        });
        self.slots[slot] = Allocation { address, bytes, class, marks: None, description };
        self.by_address.insert(address, slot);
        self.heap_bytes += charge;
        Some(address)
    }

    /// The slot of the allocation that contains `address` or ends exactly there.
    pub(crate) fn slot_of(&self, address: u64) -> Option<usize> {
        let (start, &slot) = self.by_address.range(..=address).next_back()?;
        (address - start <= self.slots[slot].bytes.len() as u64).then_some(slot)
    }

    pub(crate) fn slot(&mut self, slot: usize) -> Option<&mut Allocation> {
        self.slots.get_mut(slot)
    }

    pub(crate) fn class_of(&self, address: u64) -> Option<Class> {
        self.slot_of(address).map(|slot| self.slots[slot].class)
    }

    /// The allocation, live or lately freed, that a stray `address` was most likely meant for.
    pub(crate) fn nearest(&self, address: u64) -> Option<Extent> {
        let below = self.by_address.range(..=address).next_back();
        let above = self.by_address.range(address..).next();
        let live = below.into_iter().chain(above).map(|(_, &slot)| self.slots[slot].extent(false));
        live.chain(self.freed.iter().copied())
            .min_by_key(|extent| extent.distance(address))
            .filter(|extent| extent.distance(address) < SPACING / 2)
    }
}

fn heap_charge(size: usize) -> usize {
    size.max(16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_wrap_round_and_pass_over_live_allocations() {
        let mut memory = Memory::default();
        let [kept, freed] = [(); 2].map(|()| memory.allocate(4, "buffer").unwrap());
        memory.free(freed);
        memory.turns = PLACES - 1;
        let [last, next] = [(); 2].map(|()| memory.allocate(4, "buffer").unwrap());
        assert!(kept < last && last < 1 << 62);
        assert_eq!(next, freed);
    }
}
