//! The marks of global memory, for work other than kernels.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Allocation, Class, Memory};
use crate::fault::byte_count;
use crate::marks::{Mark, Marks};

/// The marks that some allocations had, by their addresses.
pub struct SavedMarks(BTreeMap<u64, Option<Box<Marks>>>);

impl Allocation {
    /// Whether the program can read it, so that a result stored here has reached the user.
    pub(crate) fn is_visible(&self) -> bool {
        self.class == Class::Ordinary
    }

    /// Its marks, for storing an undefined value. `None` if the host has no memory for them.
    pub(crate) fn marks_or_new(&mut self) -> Option<&mut Marks> {
        if self.marks.is_none() {
            self.marks = Marks::new(self.bytes.len(), Mark::Defined).map(Box::new);
        }
        self.marks.as_deref_mut()
    }

    /// Memory with no undefined byte keeps no marks, and so costs nothing to follow.
    #[inline(always)]
    pub(crate) fn drop_spent_marks(&mut self) {
        self.marks.take_if(|marks| marks.is_all_defined());
    }

    fn offsets(&self, addresses: Range<u64>) -> Range<usize> {
        let offset = |address: u64| ((address - self.address) as usize).min(self.bytes.len());
        offset(addresses.start)..offset(addresses.end)
    }

    /// The first run of bytes among `offsets` that have one mark, of `least` or worse.
    fn describe_marked(&self, mut offsets: Range<usize>, least: Mark) -> Option<String> {
        let marks = self.marks.as_ref().filter(|marks| !marks.is_defined(offsets.clone()))?;
        let start = offsets.find(|&offset| marks.get(offset) >= least)?;
        let count = byte_count(1 + offsets.take_while(|&offset| marks.get(offset) == marks.get(start)).count());
        let (size, why) = (self.bytes.len(), marks.explain(marks.get(start)));
        Some(format!("{count} at offset {start} of a {size}-byte {}, {why}", self.description))
    }
}

impl Memory {
    /// For undoing writes to the allocations that hold `addresses`.
    pub fn save_marks(&self, addresses: impl Iterator<Item = u64>) -> SavedMarks {
        let mut saved = BTreeMap::new();
        for allocation in addresses.filter_map(|address| self.slot_of(address)).map(|slot| &self.slots[slot]) {
            saved.entry(allocation.address).or_insert_with(|| allocation.marks.clone());
        }
        SavedMarks(saved)
    }

    pub fn restore_marks(&mut self, saved: SavedMarks) {
        for (address, marks) in saved.0 {
            if let Some(allocation) = self.holder(address) {
                allocation.marks = marks;
            }
        }
    }

    /// Makes the whole of the allocation at `address` unwritten.
    pub fn mark_unwritten(&mut self, address: u64) {
        if let Some(allocation) = self.holder(address) {
            allocation.marks = Marks::new(allocation.bytes.len(), Mark::Unwritten).map(Box::new);
        }
    }

    /// Notes that defined values were stored at `addresses`, which lie in one allocation.
    pub fn mark_written(&mut self, addresses: Range<u64>) {
        if let Some(allocation) = self.holder(addresses.start) {
            let offsets = allocation.offsets(addresses);
            allocation.marks.iter_mut().for_each(|marks| marks.define(offsets.clone()));
            allocation.drop_spent_marks();
        }
    }

    /// The first undefined bytes among `addresses`, in words.
    pub fn describe_undefined(&self, addresses: Range<u64>) -> Option<String> {
        let allocation = &self.slots[self.slot_of(addresses.start)?];
        allocation.describe_marked(allocation.offsets(addresses), Mark::Unwritten)
    }

    /// Follows a copy from runs of one allocation to runs of another, or of the same. If it brings the user a result
    /// that was computed from unwritten memory, this describes its source.
    pub fn copy_marks(
        &mut self,
        from: impl Iterator<Item = Range<u64>>,
        to: impl Iterator<Item = Range<u64>>,
    ) -> Option<String> {
        let (mut from, mut to) = (from.peekable(), to.peekable());
        let (source, target) = (self.slot_of(from.peek()?.start)?, self.slot_of(to.peek()?.start)?);
        let (is_delivery, source) = (self.slots[target].is_visible(), &self.slots[source]);
        let runs: Vec<_> = source.marks.as_ref().map_or(Vec::new(), |_| from.map(|run| source.offsets(run)).collect());
        let Some(undefined) = runs.iter().find_map(|run| source.describe_marked(run.clone(), Mark::Unwritten)) else {
            to.for_each(|run| self.mark_written(run));
            return None;
        };
        let delivered =
            runs.iter().filter(|_| is_delivery).find_map(|run| source.describe_marked(run.clone(), Mark::Computed));
        let marks = source.marks.as_ref()?;
        let cause = marks.cause.clone().unwrap_or_else(|| format!("a memcpy read {undefined}").into());
        let copied: Vec<_> = runs.into_iter().flatten().map(|at| (marks.get(at), marks.undefined_bits(at))).collect();

        let target = &mut self.slots[target];
        let runs: Vec<_> = to.map(|run| target.offsets(run)).collect();
        let marks = target.marks_or_new()?;
        marks.cause.get_or_insert(cause);
        for (offset, (mark, bits)) in runs.into_iter().flatten().zip(copied) {
            marks.set(offset, if mark == Mark::Unwritten { Mark::Copied } else { mark }, bits);
        }
        delivered
    }

    pub(crate) fn marks_at(&self, address: u64) -> Option<&Marks> {
        self.slots[self.slot_of(address)?].marks.as_deref()
    }

    pub(crate) fn holder(&mut self, address: u64) -> Option<&mut Allocation> {
        self.slot_of(address).map(|slot| &mut self.slots[slot])
    }
}
