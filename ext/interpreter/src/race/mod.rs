//! Finds races in the shared memory of a cluster, which is most often one block. Warps and threads are numbered
//! within the cluster.
//!
//! Each cell of memory remembers a few recent accesses. A new access races with one of them if
//! the two conflict and no chain of synchronization (`order`) leads from the old to the new.
//! Forgetting an access can hide a race, but can never invent one.

mod order;
mod visits;

use std::sync::Arc;

use order::Order;
pub use order::VectorClock;
pub use visits::Visit;
use visits::Visits;

use crate::registers::{LANES, Mask, Row, contains, lanes};

/// How an access bears on others. Strong accesses are volatile or atomic, and never race with
/// each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    /// A plain write of what another thread had just written, as in `if (hit) found = 1`.
    AgreedWrite,
    StrongRead,
    StrongWrite,
    Atomic,
    /// Compare-and-swap.
    Swap,
}

impl Kind {
    const ALL: [Kind; 7] =
        [Kind::Read, Kind::Write, Kind::AgreedWrite, Kind::StrongRead, Kind::StrongWrite, Kind::Atomic, Kind::Swap];

    pub fn writes(self) -> bool {
        !matches!(self, Kind::Read | Kind::StrongRead)
    }

    pub fn is_strong(self) -> bool {
        !matches!(self, Kind::Read | Kind::Write | Kind::AgreedWrite)
    }

    fn conflicts_with(self, other: Kind) -> bool {
        match (self, other) {
            (Kind::Write, _) | (_, Kind::Write) => true,
            (Kind::AgreedWrite, kind) | (kind, Kind::AgreedWrite) => kind.writes(),
            // The usual compare-and-swap loop begins with a plain read, which the swap verifies.
            (Kind::Read, kind) | (kind, Kind::Read) => matches!(kind, Kind::StrongWrite | Kind::Atomic),
            _ => false,
        }
    }
}

/// One instruction's accesses.
#[derive(Clone, Copy)]
pub struct WarpAccess {
    pub warp: usize,
    pub lanes: Mask,
    /// The lanes that changed what memory held.
    pub changed: Mask,
    pub size: usize,
    /// Bytes that do not count, one bit each. Nor does a cell that has any of them.
    pub ignored: u32,
    pub kind: Kind,
    pub pc: usize,
}

pub struct Conflict {
    pub lane: usize,
    pub offset: usize,
    pub other_thread: usize,
    pub other_kind: Kind,
    pub other_pc: usize,
}

/// A past access: time, step, kind and thread, packed so that later ones compare greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Record(u64);

impl Record {
    const MAX_PC: usize = (1 << 22) - 1;
    const MAX_TIME: u32 = (1 << 25) - 1;

    fn new(time: u32, pc: usize, kind: Kind, thread: usize) -> Record {
        Record(u64::from(time) << 39 | (pc.min(Self::MAX_PC) as u64) << 17 | (kind as u64) << 14 | thread as u64)
    }

    fn time(self) -> u32 {
        (self.0 >> 39) as u32
    }

    fn pc(self) -> usize {
        (self.0 >> 17) as usize & Self::MAX_PC
    }

    fn kind(self) -> Kind {
        Kind::ALL[(self.0 >> 14 & 7) as usize]
    }

    fn thread(self) -> usize {
        self.0 as usize & ((1 << 14) - 1)
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    /// The last plain write.
    write: Record,
    /// Other accesses, by two different threads: an early one and the latest.
    others: [Record; 2],
}

/// Reads that are put off before they are entered in their cells.
const MAX_DEFERRED: usize = 1024;

pub struct RaceDetector {
    bytes: usize,
    /// Allocated on first use.
    cells: Vec<Cell>,
    /// Log2 of the bytes in a cell. It falls when a kernel first makes a narrower access.
    shift: u32,
    order: Order,
    visits: Visits,
    /// Whether any thread has accessed, or written, shared memory since all last synchronized.
    is_accessed: bool,
    is_written: bool,
    /// Between two barriers most kernels only read, and then no cell need be looked at.
    deferred: Vec<(WarpAccess, u32, [u32; LANES])>,
}

impl RaceDetector {
    pub fn new(bytes: usize, blocks: usize, block_warps: usize) -> RaceDetector {
        let order = Order::new(blocks, block_warps);
        RaceDetector {
            bytes,
            cells: Vec::new(),
            shift: 2,
            order,
            visits: Visits::default(),
            is_accessed: false,
            is_written: false,
            deferred: Vec::new(),
        }
    }

    /// The time, which moves on whenever threads synchronize after an access.
    pub fn now(&self) -> u32 {
        self.order.now
    }

    /// Notes an access that may be checked later, and returns its time.
    pub fn note_access(&mut self) -> u32 {
        self.is_accessed = true;
        self.order.now
    }

    #[inline(always)]
    pub fn check(&mut self, access: &WarpAccess, offsets: &Row) -> Result<(), Conflict> {
        if self.order.now >= Record::MAX_TIME {
            *self = RaceDetector::new(self.bytes, self.order.blocks, self.order.block_warps);
        }
        self.is_accessed = true;
        let mut narrow = [0; LANES];
        for lane in 0..LANES {
            narrow[lane] = offsets[lane] as u32;
        }
        self.is_written |= access.kind.writes();
        if !self.is_written && self.deferred.len() < MAX_DEFERRED {
            self.deferred.push((*access, self.order.now, narrow));
            return Ok(());
        }
        self.catch_up()?;
        self.enter(access, self.order.now, &narrow)
    }

    fn catch_up(&mut self) -> Result<(), Conflict> {
        let mut deferred = std::mem::take(&mut self.deferred);
        deferred.drain(..).try_for_each(|(access, time, offsets)| self.enter(&access, time, &offsets))?;
        self.deferred = deferred;
        Ok(())
    }

    fn enter(&mut self, access: &WarpAccess, time: u32, offsets: &[u32; LANES]) -> Result<(), Conflict> {
        self.refine(access.size.trailing_zeros());
        let (order, shift) = (&self.order, self.shift);
        let floor = Record::new(order.floor, 0, Kind::Read, 0);
        for lane in lanes(access.lanes) {
            let (offset, thread) = (offsets[lane] as usize, access.warp * LANES + lane);
            let record = Record::new(time, access.pc, access.kind, thread);
            let is_concurrent = |old: Record| old >= floor && !order.precedes(old.thread(), old.time(), thread);
            let cells = &mut self.cells[offset >> shift..(offset + access.size) >> shift];
            for (index, cell) in cells.iter_mut().enumerate() {
                if access.ignored != 0 && access.ignored >> (index << shift) & !(u32::MAX << (1 << shift)) != 0 {
                    continue;
                }
                let past = [cell.write, cell.others[0], cell.others[1]];
                if access.kind == Kind::Write && !contains(access.changed, lane) {
                    // No order of this write and its rivals could make a difference.
                    let kind = if is_concurrent(cell.write) { Kind::AgreedWrite } else { Kind::Write };
                    cell.write = Record::new(time, access.pc, kind, thread);
                    continue;
                }
                let races =
                    |old: &Record| *old >= floor && access.kind.conflicts_with(old.kind()) && is_concurrent(*old);
                if let Some(old) = past.into_iter().find(races) {
                    return Err(Conflict {
                        lane,
                        offset,
                        other_thread: old.thread(),
                        other_kind: old.kind(),
                        other_pc: old.pc(),
                    });
                }
                if access.kind == Kind::Write {
                    cell.write = record;
                } else {
                    cell.others[usize::from(is_concurrent(cell.others[0]))] = record;
                }
            }
        }
        Ok(())
    }

    /// Makes cells no wider than `1 << shift` bytes.
    fn refine(&mut self, shift: u32) {
        if shift < self.shift {
            let copies = 1 << (self.shift - shift);
            self.cells = self.cells.iter().flat_map(|&cell| std::iter::repeat_n(cell, copies)).collect();
            self.shift = shift;
        }
        if self.cells.is_empty() {
            self.cells = vec![Cell::default(); self.bytes.div_ceil(1 << self.shift)];
        }
    }

    /// Gives back the memory of records that can no longer race, for a cluster that will wait for many others.
    pub fn shrink(&mut self) {
        if !self.is_accessed {
            (self.cells, self.deferred) = Default::default();
        }
    }

    /// Notes an access that has been checked, to the memory of block `owner`.
    #[inline]
    pub fn note_visit(&mut self, owner: usize, access: &WarpAccess) {
        if self.order.blocks > 1 {
            self.visits.note(owner, access, &self.order);
        }
    }

    /// An access to the memory of block `rank` by another block, which is not ordered before the exit of any thread.
    pub fn exit_block(&mut self, rank: usize) -> Option<Visit> {
        self.visits.take_unordered(rank, &mut self.order)
    }

    /// Orders everything that the block of `warp` has done before everything that it will do.
    pub fn synchronize_block(&mut self, warp: usize) {
        if self.order.blocks == 1 {
            self.synchronize_all();
        } else if self.is_accessed {
            self.order.synchronize_block(warp);
        }
    }

    /// The same for the whole cluster.
    pub fn synchronize_all(&mut self) {
        if self.is_accessed {
            self.order.synchronize_all();
            self.deferred.clear();
            (self.is_accessed, self.is_written) = (false, false);
        }
    }

    /// The same among `members` of a warp whose `live` lanes have not exited.
    pub fn synchronize_lanes(&mut self, warp: usize, members: Mask, live: Mask) {
        if self.is_accessed {
            self.order.synchronize_lanes(warp, members, live);
        }
    }

    /// Adds to `clock` all that these lanes have done and seen.
    pub fn release(&mut self, warp: usize, mask: Mask, clock: &mut Option<Arc<VectorClock>>) {
        if self.is_accessed {
            self.order.release(warp, mask, clock);
        }
    }

    /// Orders all that `clock` covers before whatever these lanes do next.
    pub fn acquire(&mut self, warp: usize, mask: Mask, clock: &Arc<VectorClock>) {
        if self.is_accessed && mask != 0 {
            self.order.acquire(warp, mask, clock);
        }
    }

    /// Makes these lanes' later strong writes releases.
    pub fn fence(&mut self, warp: usize, mask: Mask) {
        if self.is_accessed {
            self.order.fence(warp, mask);
        }
    }

    /// The lanes that have executed a fence.
    pub fn fenced(&self, warp: usize) -> Mask {
        self.order.fenced(warp)
    }

    /// Notes strong writes at `origin + offsets`, in any space.
    pub fn record_strong_write(&mut self, warp: usize, mask: Mask, releases: bool, origin: u64, offsets: &Row) {
        if self.is_accessed {
            self.order.record_strong_write(warp, mask, releases, origin, offsets);
        }
    }

    /// Notes strong reads, which acquire whatever was released there.
    pub fn record_strong_read(&mut self, warp: usize, mask: Mask, origin: u64, offsets: &Row) {
        if self.is_accessed {
            self.order.record_strong_read(warp, mask, origin, offsets);
        }
    }
}
