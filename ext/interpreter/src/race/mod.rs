//! Finds races within a launch, in shared and global memory. Each cluster, which is most often one block, has a
//! detector, and its warps are numbered within the cluster.
//!
//! Each cell of memory remembers a few recent accesses. A new access races with one of them if the two conflict
//! (`cell`) and no chain of synchronization leads from the old to the new. There are two such orders: a race by that of
//! the memory `model` is a finding, and one in shared memory even by the `lenient` order is a fault. Forgetting an
//! access can hide a race, but can never invent one.

mod access;
mod cell;
mod clock;
mod global;
mod lenient;
mod locks;
mod model;
mod order;
mod shared;
mod visits;

pub use access::{Acquire, Kind, Scope, Semantics, WarpAccess};
use cell::Judge;
pub use cell::{Cause, Record};
use clock::Thread;
pub use clock::Time;
pub use global::GlobalMemory;
use lenient::Lenient;
pub use locks::Locks;
pub use model::Copies;
use model::Model;
use order::Seen;
use shared::SharedMemory;
pub use shared::SharedRace;
use visits::Visits;

use crate::address::SHARED_WINDOW;
use crate::registers::{Mask, Row, lanes};

pub struct Conflict {
    pub lane: usize,
    /// A global address, or an offset in the cluster's shared memory.
    pub place: u64,
    pub other: Record,
    pub cause: Cause,
}

/// What the threads that have reached a barrier bring to it.
#[derive(Default)]
pub struct Arrivals {
    lenient: Seen,
    model: Seen,
}

/// Where a strong access lies, in any space: `size` bytes at `origin + offsets`.
#[derive(Clone, Copy)]
pub struct Words<'a> {
    pub origin: u64,
    pub offsets: &'a Row,
    pub size: usize,
}

impl Words<'_> {
    pub fn is_shared(self) -> bool {
        self.origin == SHARED_WINDOW
    }

    /// The number of each 4-byte word, with the neighbouring lanes of `mask` that touch it.
    fn of(self, mask: Mask) -> impl Iterator<Item = (u64, Mask)> {
        let word = move |lane: usize| (self.origin + self.offsets[lane]) / 4;
        let mut rest = lanes(mask).peekable();
        let groups = std::iter::from_fn(move || {
            let leader = rest.next()?;
            let mut group = 1 << leader;
            while let Some(lane) = rest.next_if(|&lane| word(lane) == word(leader)) {
                group |= 1 << lane;
            }
            Some((word(leader), group))
        });
        groups.flat_map(move |(first, group)| (first..).take(self.size.div_ceil(4)).map(move |word| (word, group)))
    }
}

pub struct RaceDetector {
    blocks: usize,
    /// The number of the cluster's first block.
    first_block: u64,
    now: Time,
    /// When the cluster began, and when all of it last synchronized.
    start: Time,
    floor: Time,
    lenient: Lenient,
    /// Only in a launch that is sanitized.
    model: Option<Model>,
    shared: SharedMemory,
    visits: Visits,
    /// Whether the cluster has made a strong read, and whether an asynchronous copy.
    has_polled: bool,
    has_copies: bool,
}

impl RaceDetector {
    pub fn new(shared_bytes: usize, blocks: usize, block_warps: usize, is_sanitized: bool) -> RaceDetector {
        RaceDetector {
            blocks,
            first_block: 0,
            now: 0,
            start: 0,
            floor: 0,
            lenient: Lenient::new(blocks, block_warps),
            model: is_sanitized.then(|| Model::new(blocks, block_warps)),
            shared: SharedMemory::new(shared_bytes),
            visits: Visits::default(),
            has_polled: false,
            has_copies: false,
        }
    }

    /// Begins the cluster that is the launch's `number`th.
    pub fn start(&mut self, number: u64) {
        self.first_block = number * self.blocks as u64;
        if self.first_block + self.blocks as u64 > Thread::MAX_BLOCKS {
            (self.first_block, self.model) = (0, None);
        }
        self.start = self.tick();
        self.synchronize_shared();
        self.lenient.order.start(self.first_block);
        self.model.iter_mut().for_each(|model| model.start(self.first_block));
        (self.has_polled, self.has_copies) = (false, false);
    }

    pub fn now(&self) -> Time {
        self.now
    }

    fn tick(&mut self) -> Time {
        self.now = self.now.saturating_add(1);
        self.now
    }

    /// Accesses are no longer checked once their times cannot be told apart.
    fn is_out_of_time(&self) -> bool {
        self.now == Time::MAX
    }

    /// Notes an access to shared memory that may be checked later, and returns its time.
    pub fn note_access(&mut self) -> Time {
        self.shared.is_accessed = true;
        self.now
    }

    #[inline(always)]
    fn note_activity(&mut self, warp: usize) {
        self.model.iter_mut().for_each(|model| model.order.warps[warp].idle_since = self.now);
    }

    #[inline(always)]
    fn judge<'a>(&'a mut self, access: &'a WarpAccess) -> Option<Judge<'a>> {
        self.note_activity(access.warp);
        let order = &self.model.as_ref().filter(|_| !self.is_out_of_time())?.order.warps[access.warp];
        Some(Judge { access, order, floor: 1, cluster_blocks: self.blocks as u64, has_polled: self.has_polled })
    }

    /// Enters an access to global memory that was made at `time`, and returns its first race.
    /// The `locked` lanes hold a lock.
    #[inline]
    pub fn check_global(
        &mut self,
        global: &mut GlobalMemory,
        access: &WarpAccess,
        time: Time,
        locked: Mask,
        Words { origin, offsets, .. }: Words,
    ) -> Option<Conflict> {
        let judge = self.judge(access)?;
        global.enter(&judge, Record::new(access, judge.order.thread, time), locked, origin, offsets)
    }

    /// The short cut for a plain access by a whole warp to one run of global memory, before it is made.
    /// Returns false if it takes `check_global` to judge it.
    #[inline]
    pub fn admits_run(&mut self, global: &mut GlobalMemory, access: &WarpAccess, address: u64) -> bool {
        let now = self.now;
        self.judge(access)
            .is_none_or(|judge| global.enter_run(&judge, Record::new(access, judge.order.thread, now), address))
    }

    /// Releases and acquires as a strong access does. The `locking` lanes have taken a lock by it.
    pub fn synchronize_by(&mut self, global: &mut GlobalMemory, access: &WarpAccess, words: Words, locking: Mask) {
        let (reads, writes) = (access.kind.reads(), access.kind.writes());
        self.has_polled |= reads;
        if writes && self.lenient.releasing(access) != 0 {
            self.tick();
        }
        if self.shared.is_accessed && reads {
            self.lenient.acquire(access, words);
        }
        if self.shared.is_accessed && writes {
            self.lenient.release(access, words, self.now);
        }
        // The lanes of one atomic instruction acquire from one another, so the release comes first.
        if let Some(model) = self.model.as_mut().filter(|_| writes) {
            model.release(global, access, words, self.now);
        }
        if let Some(model) = self.model.as_mut().filter(|_| reads) {
            model.acquire(global, access, words, locking);
        }
    }

    fn synchronize_shared(&mut self) {
        self.floor = self.now;
        if self.shared.is_accessed {
            self.lenient.settle();
            self.shared.settle();
        }
    }

    /// Orders everything that the block of `warp` has done before everything that it will do.
    pub fn synchronize_block(&mut self, warp: usize) {
        let now = self.tick();
        if self.blocks == 1 {
            self.synchronize_shared();
        } else {
            self.lenient.order.synchronize_block(warp, now);
        }
        self.model.iter_mut().for_each(|model| model.order.synchronize_block(warp, now));
    }

    /// `__syncwarp`, or else a vote or shuffle, among `members` of a warp whose `live` lanes have not exited.
    pub fn synchronize_lanes(&mut self, warp: usize, members: Mask, live: Mask, is_barrier: bool) {
        let now = self.tick();
        if self.shared.is_accessed {
            self.lenient.order.synchronize_lanes(warp, members, live, now);
        }
        match &mut self.model {
            Some(model) if is_barrier => model.order.synchronize_lanes(warp, members, live, now),
            Some(model) => model.order.share_clocks(warp, members),
            None => {}
        }
    }

    /// Adds to `arrivals` all that these lanes have done and seen.
    pub fn arrive(&mut self, warp: usize, mask: Mask, arrivals: &mut Arrivals) {
        let now = self.tick();
        if self.shared.is_accessed {
            arrivals.lenient.join(&self.lenient.order.warps[warp].history(mask, now));
        }
        self.model.iter().for_each(|model| arrivals.model.join(&model.order.warps[warp].history(mask, now)));
    }

    /// The same for an arrival that is relaxed, and so brings only what a fence has covered.
    pub fn arrive_relaxed(&mut self, warp: usize, mask: Mask, arrivals: &mut Arrivals) {
        let (now, fenced) = (self.tick(), mask & self.lenient.fenced[warp]);
        if fenced != 0 {
            arrivals.lenient.join(&self.lenient.order.warps[warp].history(fenced, now));
        }
        if let Some(model) = &self.model {
            arrivals.model.known.join(&model.order.warps[warp].gather(mask).fenced[Scope::Cluster as usize]);
        }
    }

    /// Orders all that `arrivals` brought before whatever these lanes do next.
    pub fn depart(&mut self, warp: usize, mask: Mask, arrivals: &Arrivals) {
        if self.shared.is_accessed {
            self.lenient.order.update(warp, mask, |seen| seen.join(&arrivals.lenient));
        }
        self.model.iter_mut().for_each(|model| model.order.update(warp, mask, |seen| seen.join(&arrivals.model)));
    }

    /// `scope` is `None` for a fence between proxies, which orders no two threads.
    pub fn fence(&mut self, warp: usize, mask: Mask, scope: Option<Scope>, acquires: bool, releases: bool) {
        if self.shared.is_accessed {
            self.lenient.fenced[warp] |= mask;
        }
        let Some(scope) = scope.filter(|_| self.model.is_some()) else { return };
        let now = self.tick();
        if let Some(model) = self.model.as_mut().filter(|_| acquires) {
            model.acquire_awaited(warp, mask, scope);
        }
        if let Some(model) = self.model.as_mut().filter(|_| releases) {
            model.fence(warp, mask, scope, now);
        }
    }

    pub fn commit_copies(&mut self, warp: usize, mask: Mask, copies: Copies) {
        let now = self.tick();
        self.model.iter_mut().for_each(|model| model.commit_copies(warp, mask, copies, now));
    }

    pub fn wait_for_copies(&mut self, warp: usize, mask: Mask, copies: Copies, in_flight: usize) {
        self.model.iter_mut().for_each(|model| model.wait_for_copies(warp, mask, copies, in_flight));
    }
}
