//! The allocations whose addresses the user knows, so that a number in a kernel's arguments can be traced to one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Allocation, Buffer};
use crate::{DType, runtime};

/// Wrapped memory overlaps, so ranges are grouped by size: those of one class that reach an address start near it.
static RANGES: Mutex<BTreeMap<Key, (u64, Weak<Allocation>)>> = Mutex::new(BTreeMap::new());
/// Bounds on all the ranges that there have been, which spare most numbers the lock.
static LOWEST: AtomicU64 = AtomicU64::new(u64::MAX);
static HIGHEST: AtomicU64 = AtomicU64::new(0);

/// The number of bits in the size, the start, and the allocation's id.
type Key = (u32, u64, u64);

fn key(id: u64, range: &Range<u64>) -> Key {
    (u64::BITS - (range.end - range.start).leading_zeros(), range.start, id)
}

pub(super) fn insert(allocation: &Arc<Allocation>, range: Range<u64>) {
    // An empty wrapper can be at any address.
    if !range.is_empty() && !runtime::is_forked() {
        RANGES.lock().insert(key(allocation.id, &range), (range.end, Arc::downgrade(allocation)));
        LOWEST.fetch_min(range.start, Ordering::Relaxed);
        HIGHEST.fetch_max(range.end, Ordering::Relaxed);
    }
}

pub(super) fn remove(id: u64, range: Range<u64>) {
    if !runtime::is_forked() {
        RANGES.lock().remove(&key(id, &range));
    }
}

/// False for nearly every number that is not an address, and never for one that [`buffers_at`] knows.
pub(crate) fn may_be_address(number: u64) -> bool {
    (LOWEST.load(Ordering::Relaxed)..=HIGHEST.load(Ordering::Relaxed)).contains(&number) && !runtime::is_forked()
}

/// The numbers in `bytes` that may be addresses. A packed struct can have one at any offset.
pub(crate) fn candidates(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let numbers = bytes.windows(8).filter_map(|window| window.try_into().ok()).map(u64::from_le_bytes);
    numbers.filter(|number| may_be_address(*number))
}

/// The byte that `address` points at, in each allocation that has it. A pointer just past the end stands for the last
/// byte, unless other memory begins there: then it gives a view of no bytes, which only keeps the allocation alive.
pub(crate) fn buffers_at(address: u64) -> Vec<Buffer> {
    // The references are dropped outside the lock, which the last one's drop takes.
    let found = allocations_reaching(address);
    let is_inside_any = found.iter().any(|(range, _)| range.contains(&address));
    let view = |(range, allocation): (Range<u64>, _)| {
        let offset = (address.min(range.end - 1) - range.start) as usize;
        let length = usize::from(range.contains(&address) || !is_inside_any);
        Buffer { allocation, offset, length, dtype: DType::U8 }
    };
    found.into_iter().map(view).collect()
}

fn allocations_reaching(address: u64) -> Vec<(Range<u64>, Arc<Allocation>)> {
    let (ranges, mut found, mut lowest_class) = (RANGES.lock(), Vec::new(), 0);
    while let Some((&(class, ..), _)) = ranges.range((lowest_class, 0, 0)..).next() {
        let near = ranges.range((class, address.saturating_sub(1 << class), 0)..=(class, address, u64::MAX));
        let reaching = near.filter(|(_, (end, _))| address <= *end);
        found.extend(reaching.filter_map(|((_, start, _), (end, it))| Some((*start..*end, it.upgrade()?))));
        lowest_class = class + 1;
    }
    found
}
