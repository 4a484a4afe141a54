//! Which global bytes a launch touched.

use std::collections::BTreeMap;
use std::ops::Range;

/// A way of touching memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
    Atomic,
}

impl Access {
    /// Every kind of access.
    pub const ALL: [Access; 3] = [Access::Read, Access::Write, Access::Atomic];
}

/// A set of bytes for each kind of access.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// Ends by start. No two ranges overlap or touch.
    sets: [BTreeMap<u64, u64>; 3],
}

impl Footprint {
    /// Adds `range` to the set for `access`.
    pub fn add(&mut self, access: Access, range: Range<u64>) {
        let Range { mut start, mut end } = range;
        if start >= end {
            return;
        }
        let set = &mut self.sets[access as usize];
        while let Some((&other_start, &other_end)) = set.range(..=end).next_back()
            && other_end >= start
        {
            set.remove(&other_start);
            (start, end) = (start.min(other_start), end.max(other_end));
        }
        set.insert(start, end);
    }

    /// The set for `access`, sorted and coalesced.
    pub fn ranges(&self, access: Access) -> impl Iterator<Item = Range<u64>> {
        self.sets[access as usize].iter().map(|(&start, &end)| start..end)
    }
}

const PAGE_WORDS: usize = 128;

/// Collects offsets within one allocation, faster than a `Footprint` could. A coalesced access only extends
/// `run`, and anything else falls into a sparse bitmap.
#[derive(Default)]
pub(crate) struct Recorder {
    /// Offsets whose access needs no closer look: none before the first, and then all, or else the slice last used.
    pub cleared: Range<u64>,
    pub has_first_access: bool,
    run: Range<u64>,
    pages: Vec<Option<Box<[u64; PAGE_WORDS]>>>,
}

impl Recorder {
    #[inline]
    pub fn add(&mut self, range: Range<u64>) {
        if range.start <= self.run.end && range.end >= self.run.start {
            self.run = self.run.start.min(range.start)..self.run.end.max(range.end);
        } else {
            let finished = std::mem::replace(&mut self.run, range);
            self.mark(finished);
        }
    }

    fn mark(&mut self, Range { mut start, end }: Range<u64>) {
        while start < end {
            let (word, bit) = ((start / 64) as usize, start % 64);
            let count = (end - start).min(64 - bit);
            if word / PAGE_WORDS >= self.pages.len() {
                self.pages.resize(word / PAGE_WORDS + 1, None);
            }
            let page = self.pages[word / PAGE_WORDS].get_or_insert_with(|| Box::new([0; PAGE_WORDS]));
            page[word % PAGE_WORDS] |= (u64::MAX >> (64 - count)) << bit;
            start += count;
        }
    }

    /// Adds what was recorded to `footprint`, for an allocation at `base`.
    pub fn report(&self, base: u64, access: Access, footprint: &mut Footprint) {
        let mut open = 0..0;
        for (index, page) in self.pages.iter().enumerate() {
            for (word, mut bits) in (index * PAGE_WORDS..).zip(page.iter().flat_map(|page| **page)) {
                while bits != 0 {
                    let first = bits.trailing_zeros();
                    let count = (bits >> first).trailing_ones();
                    bits &= u64::MAX.unbounded_shl(first + count);
                    let start = base + word as u64 * 64 + u64::from(first);
                    if start != open.end {
                        footprint.add(access, open);
                        open = start..start;
                    }
                    open.end += u64::from(count);
                }
            }
        }
        footprint.add(access, open);
        footprint.add(access, base + self.run.start..base + self.run.end);
    }
}
