//! The cells of the global memory that one launch has touched.

use rustc_hash::FxHashMap;

use super::cell::{Cell, Judge, Record};
use super::clock::{Clock, Thread};
use super::{Conflict, WarpAccess};
use crate::registers::{LANES, Mask, Row, contains, lanes};

const LINE_BYTES: usize = 128;
const PAGE_LINES: usize = 16;
const RECENT: usize = 16;
/// When the cells take this much, all are forgotten.
const MAX_BYTES: usize = 1 << 30;

enum Line {
    /// Only runs of neighbouring lanes have touched it, each lane `1 << shift` bytes. The cell is that of the first.
    Run { cell: Cell, shift: u8 },
    /// Cells of one width, which is that of the narrowest access.
    Cells(Box<[Cell]>),
}

#[derive(Default)]
pub struct GlobalMemory {
    #[expect(clippy::vec_box, reason = "a vector of the pages themselves would double its memory as it grew")]
    pages: Vec<Box<[Line; PAGE_LINES]>>,
    /// Indexes into `pages`, by address.
    index: FxHashMap<u64, usize>,
    /// Entries of `index` that were used lately, by a hash of the address.
    recent: [(u64, usize); RECENT],
    bytes: usize,
    /// What has been released to the whole device at each word.
    pub(super) signals: FxHashMap<u64, Clock>,
}

impl GlobalMemory {
    #[inline(always)]
    fn page(&mut self, number: u64) -> usize {
        let guess = (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT.ilog2())) as usize;
        if self.recent[guess].0 != number {
            self.recent[guess] = (number, self.find_page(number));
        }
        self.recent[guess].1
    }

    #[inline(never)]
    fn find_page(&mut self, number: u64) -> usize {
        *self.index.entry(number).or_insert_with(|| {
            self.pages.push(Box::new([const { Line::Run { cell: Cell::EMPTY, shift: 0 } }; PAGE_LINES]));
            self.bytes += size_of::<[Line; PAGE_LINES]>();
            self.pages.len() - 1
        })
    }

    fn keep_to_limit(&mut self) {
        if self.bytes > MAX_BYTES {
            (self.pages, self.index, self.recent, self.bytes) = Default::default();
        }
    }

    /// Enters a plain access by a whole warp to the run of bytes at `address`, a line at a time. Returns false if it
    /// may race, or must be entered lane by lane for another reason.
    #[inline]
    pub(super) fn enter_run(&mut self, judge: &Judge, first: Record, address: u64) -> bool {
        let size = judge.access.size;
        if !address.is_multiple_of(LINE_BYTES as u64) || size * LANES < LINE_BYTES {
            return false;
        }
        self.keep_to_limit();
        let own_shift = size.trailing_zeros() as u8;
        (0..size * LANES / LINE_BYTES).all(|part| {
            let number = address / LINE_BYTES as u64 + part as u64;
            let (page, new) = (self.page(number / PAGE_LINES as u64), first.plus((part * LINE_BYTES) >> own_shift));
            let Line::Run { cell, shift } = &mut self.pages[page][number as usize % PAGE_LINES] else { return false };
            if *shift == 0 {
                *shift = own_shift;
                cell.begin(new);
                return true;
            }
            let is_concurrent =
                |old: Record| old.thread() != new.thread() && !judge.order.follows_warp(old.thread(), old.time);
            let is_clear = *shift == own_shift && cell.find_race(judge, new, true, is_concurrent).is_none();
            if is_clear {
                cell.remember(judge, new, true, is_concurrent);
            }
            is_clear
        })
    }

    /// Enters an access at `origin + offsets`, and returns its first race. `locked` lanes hold a lock.
    pub(super) fn enter(
        &mut self,
        judge: &Judge,
        first: Record,
        locked: Mask,
        origin: u64,
        offsets: &Row,
    ) -> Option<Conflict> {
        self.keep_to_limit();
        let (access, mut found) = (judge.access, None);
        // Neighbouring lanes mostly meet the records of the same few warps.
        let verdicts = [const { std::cell::Cell::new((Thread(0), 0, false)) }; 4];
        let follows_warp = |old: Record| {
            let known = &verdicts[(old.kind() as usize + 2 * (old.time as usize)) % verdicts.len()];
            if !matches!(known.get(), (thread, time, _) if time == old.time && thread.shares_warp(old.thread())) {
                known.set((old.thread(), old.time, judge.order.follows_warp(old.thread(), old.time)));
            }
            known.get().2
        };
        let has_clocks = judge.order.has_clocks();
        for lane in lanes(access.lanes) {
            let address = origin + offsets[lane];
            let page = self.page(address / (LINE_BYTES * PAGE_LINES) as u64);
            let line = &mut self.pages[page][address as usize / LINE_BYTES % PAGE_LINES];
            let cells = line.cells_for(access, &mut self.bytes);
            let shift = LINE_BYTES.trailing_zeros() - cells.len().trailing_zeros();
            let (new, is_changed) =
                (first.in_lane(access, lane).locked_if(contains(locked, lane)), contains(access.changed, lane));
            let is_concurrent = |old| !(has_clocks && follows_warp(old)) && judge.is_concurrent(old, lane);
            let own = cells[(address as usize % LINE_BYTES) >> shift..].iter_mut().take(access.size >> shift);
            for (_, cell) in own.enumerate().filter(|(index, _)| access.counts(index << shift, shift)) {
                if cell.is_all_before(judge.floor) {
                    cell.begin(new);
                    continue;
                }
                if found.is_none() {
                    let race = cell.find_race(judge, new, is_changed, is_concurrent);
                    found = race.map(|(other, cause)| Conflict { lane, place: address, other, cause });
                }
                cell.remember(judge, new, is_changed, is_concurrent);
            }
        }
        found
    }
}

impl Line {
    /// Its cells, made narrow enough for `access`. What that takes is added to `bytes`.
    #[inline(always)]
    fn cells_for(&mut self, access: &WarpAccess, bytes: &mut usize) -> &mut [Cell] {
        let count = LINE_BYTES >> access.cell_shift();
        if !matches!(self, Line::Cells(cells) if cells.len() >= count) {
            *bytes += self.divide(count) * size_of::<Cell>();
        }
        match self {
            Line::Cells(cells) => cells,
            Line::Run { .. } => &mut [],
        }
    }

    /// Gives it at least `count` cells, and returns how many are new.
    fn divide(&mut self, count: usize) -> usize {
        let (cells, before): (Box<[Cell]>, _) = match self {
            Line::Run { shift: 0, .. } => (vec![Cell::EMPTY; count].into(), 0),
            Line::Run { cell, shift } => {
                let lanes = LINE_BYTES >> *shift;
                let count = count.max(lanes);
                ((0..count).map(|index| cell.plus(index / (count / lanes))).collect(), 0)
            }
            Line::Cells(wide) => ((0..count).map(|index| wide[index / (count / wide.len())]).collect(), wide.len()),
        };
        let added = cells.len() - before;
        *self = Line::Cells(cells);
        added
    }
}
