//! The cells of a cluster's shared memory.

use super::cell::{Cause, Cell, Judge, Record};
use super::clock::Time;
use super::{Conflict, Kind, RaceDetector, WarpAccess};
use crate::registers::{LANES, Row, contains, lanes, select};

/// Reads that are put off before they are entered in their cells.
const MAX_DEFERRED: usize = 1024;

pub struct SharedMemory {
    bytes: usize,
    /// Allocated on first use.
    cells: Vec<Cell>,
    /// Log2 of the bytes in a cell. It falls when a kernel first makes a narrower access.
    shift: u32,
    /// Whether any thread has accessed, or written, shared memory since all last synchronized.
    pub is_accessed: bool,
    is_written: bool,
    /// Between two barriers most kernels only read, and then no cell need be looked at.
    deferred: Vec<(WarpAccess, Time, [u32; LANES])>,
}

/// A race in shared memory.
pub enum SharedRace {
    Fault(Conflict),
    Finding(Conflict),
}

impl SharedMemory {
    pub fn new(bytes: usize) -> SharedMemory {
        SharedMemory { bytes, cells: Vec::new(), shift: 2, is_accessed: false, is_written: false, deferred: Vec::new() }
    }

    /// Call when the whole cluster has synchronized.
    pub fn settle(&mut self) {
        self.deferred.clear();
        (self.is_accessed, self.is_written) = (false, false);
    }

    /// Makes cells no wider than `1 << shift` bytes.
    fn refine(&mut self, shift: u32) {
        if shift < self.shift {
            let copies = 1 << (self.shift - shift);
            self.cells = self.cells.iter().flat_map(|&cell| std::iter::repeat_n(cell, copies)).collect();
            self.shift = shift;
        }
        if self.cells.is_empty() {
            self.cells = vec![Cell::EMPTY; self.bytes.div_ceil(1 << self.shift)];
        }
    }
}

impl RaceDetector {
    /// Enters an access that was made at `time`, and returns its worst race.
    #[inline(always)]
    pub fn check_shared(&mut self, access: &WarpAccess, time: Time, offsets: &Row) -> Option<SharedRace> {
        self.note_activity(access.warp);
        let shared = &mut self.shared;
        shared.is_accessed = true;
        let mut narrow = [0; LANES];
        for lane in 0..LANES {
            narrow[lane] = offsets[lane] as u32;
        }
        shared.is_written |= access.kind.writes();
        self.has_copies |= access.semantics.is_asynchronous && self.model.is_some();
        if !shared.is_written && !self.has_copies && shared.deferred.len() < MAX_DEFERRED {
            shared.deferred.push((*access, time, narrow));
            return None;
        }
        if !shared.deferred.is_empty() {
            self.catch_up();
        }
        self.enter_shared(access, time, &narrow)
    }

    /// Nothing had been written when these reads were made, so they have no races.
    fn catch_up(&mut self) {
        let mut deferred = std::mem::take(&mut self.shared.deferred);
        deferred.drain(..).for_each(|(access, time, offsets)| _ = self.enter_shared(&access, time, &offsets));
        self.shared.deferred = deferred;
    }

    fn enter_shared(&mut self, access: &WarpAccess, time: Time, offsets: &[u32; LANES]) -> Option<SharedRace> {
        if self.is_out_of_time() {
            return None;
        }
        self.shared.refine(access.cell_shift());
        let (lenient, shift) = (&self.lenient.order.warps[access.warp], self.shared.shift);
        let judge = Judge {
            access,
            order: self.model.as_ref().map_or(lenient, |model| &model.order.warps[access.warp]),
            // No barrier completes a copy.
            floor: if self.has_copies { self.start } else { self.floor },
            cluster_blocks: self.blocks as u64,
            has_polled: self.has_polled,
        };
        let (first, mut found) = (Record::new(access, lenient.thread, time), None);
        let first = if self.model.is_some() { first } else { first.without_copier() };
        let mut rest = access.lanes;
        // Most writes are of one cell, and the first there since a barrier.
        if access.kind == Kind::Write && access.size == 1 << shift {
            rest = select(
                rest,
                #[inline(always)]
                |lane| {
                    let cell = &mut self.shared.cells[(offsets[lane] >> shift) as usize];
                    let is_fresh = cell.is_all_before(judge.floor);
                    if is_fresh {
                        cell.begin_with_write(first.plus(lane));
                    }
                    !is_fresh
                },
            );
        }
        for lane in lanes(rest) {
            let (offset, new) = (offsets[lane] as usize, first.in_lane(access, lane));
            let cells = &mut self.shared.cells[offset >> shift..(offset + access.size) >> shift];
            for (index, cell) in cells.iter_mut().enumerate() {
                if !access.counts(index << shift, shift) {
                    continue;
                }
                if cell.is_all_before(judge.floor) {
                    cell.begin(new);
                    continue;
                }
                let conflict = |other, cause| Conflict { lane, place: offset as u64, other, cause };
                let is_changed = contains(access.changed, lane);
                let is_surely_concurrent = |old: Record| {
                    old.time >= self.floor && !lenient.precedes(old.thread().without_copier(), old.time, lane)
                };
                if let Some(other) = cell.find_fault(access.kind, is_changed, is_surely_concurrent) {
                    return Some(SharedRace::Fault(conflict(other, Cause::Unordered)));
                }
                let is_concurrent = |old| judge.is_concurrent(old, lane);
                if self.model.is_some() && found.is_none() {
                    let race = cell.find_race(&judge, new, is_changed, is_concurrent);
                    found = race.map(|(other, cause)| SharedRace::Finding(conflict(other, cause)));
                }
                cell.remember(&judge, new, is_changed, is_concurrent);
            }
        }
        found
    }

    /// Gives back the memory of records that can no longer race, for a cluster that will wait for many others.
    pub fn shrink(&mut self) {
        if !self.shared.is_accessed && !self.has_copies {
            (self.shared.cells, self.shared.deferred) = Default::default();
        }
    }
}
