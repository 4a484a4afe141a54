//! The allocations that a launch has touched: a fast way to find them again, and which bytes.

use std::collections::BTreeMap;

use crate::footprint::Recorder;
use crate::memory::{Allocation, SPACING};
use crate::{Access, Footprint, Memory};

const CACHE_SIZE: usize = 31;

#[derive(Default)]
pub struct AllocationCache {
    is_sanitized: bool,
    entries: Vec<Entry>,
    by_address: BTreeMap<u64, usize>,
    /// Guesses at an index into `entries`, by a hash of the address.
    cache: [usize; CACHE_SIZE],
}

struct Entry {
    address: u64,
    size: u64,
    slot: usize,
    recorders: [Recorder; 3],
}

impl AllocationCache {
    pub fn new(is_sanitized: bool) -> Self {
        Self { is_sanitized, ..Self::default() }
    }

    /// The live allocation around `address`, and where to record an `access` to it.
    #[inline(always)]
    pub fn find<'a>(
        &mut self,
        memory: &'a mut Memory,
        address: u64,
        access: Access,
    ) -> Option<(&'a mut Allocation, &mut Recorder)> {
        let key = (address / SPACING) as u32 as usize % CACHE_SIZE;
        let guess = self.entries.get(self.cache[key]);
        if guess.is_none_or(|entry| address.wrapping_sub(entry.address) >= entry.size) {
            self.cache[key] = self.look_up(memory, address)?;
        }
        let entry = &mut self.entries[self.cache[key]];
        // The allocation may have been freed since it was first found.
        let allocation = memory.slot(entry.slot).filter(|found| found.address == entry.address)?;
        Some((allocation, &mut entry.recorders[access as usize]))
    }

    #[cold]
    fn look_up(&mut self, memory: &mut Memory, address: u64) -> Option<usize> {
        let slot = memory.slot_of(address)?;
        let allocation = memory.slot(slot)?;
        // What it writes will not be followed, so no mark could be trusted afterwards.
        allocation.marks.take_if(|_| !self.is_sanitized);
        let (address, size) = (allocation.address, allocation.bytes.len() as u64);
        Some(*self.by_address.entry(address).or_insert_with(|| {
            self.entries.push(Entry { address, size, slot, recorders: Default::default() });
            self.entries.len() - 1
        }))
    }

    pub fn footprint(&self) -> Footprint {
        let mut footprint = Footprint::default();
        for entry in &self.entries {
            for (recorder, access) in entry.recorders.iter().zip(Access::ALL) {
                recorder.report(entry.address, access, &mut footprint);
            }
        }
        footprint
    }
}
