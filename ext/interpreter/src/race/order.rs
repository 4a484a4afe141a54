//! The happens-before order among the threads of a cluster.
//!
//! Time ticks at each synchronization. A thread "has seen" another up to some time, and is ordered
//! after that thread's earlier accesses. This is kept at several levels, so that the common cases
//! stay cheap: one time for the cluster, one for each block, a table for each warp, and full vector
//! clocks for threads that use named or cluster barriers, locks or flags.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::registers::{ALL, LANES, Mask, Row, lanes};

/// Addresses share this many clocks. A collision adds order, so it can only hide a race.
const MAX_SIGNALS: u64 = 2039;

/// How far each thread of the cluster has been seen.
#[derive(Clone)]
pub struct VectorClock(Vec<u32>);

impl VectorClock {
    /// Whether it has seen what `thread` did at `time`.
    pub fn covers(&self, thread: usize, time: u32) -> bool {
        time < self.0[thread]
    }
}

#[derive(Clone, Default)]
struct WarpOrder {
    /// The first warp of its block.
    block_start: usize,
    /// When its block last synchronized without the rest of the cluster.
    block_floor: u32,
    /// When all its lanes last synchronized.
    floor: u32,
    /// How far each lane has seen each other, once some have synchronized without the rest.
    seen: Option<Box<[[u32; LANES]; LANES]>>,
    fenced: Mask,
}

pub struct Order {
    pub now: u32,
    /// When the whole cluster last synchronized.
    pub floor: u32,
    pub blocks: usize,
    pub block_warps: usize,
    warps: Vec<WarpOrder>,
    /// One for each thread, or empty if no thread has any and no block has synchronized by itself.
    clocks: Vec<Option<Arc<VectorClock>>>,
    /// What has been released at each address.
    signals: HashMap<u64, Option<Arc<VectorClock>>>,
}

impl Order {
    pub fn new(blocks: usize, block_warps: usize) -> Order {
        let warp = |id| WarpOrder { block_start: id - id % block_warps, ..WarpOrder::default() };
        let warps = (0..blocks * block_warps).map(warp).collect();
        Order { now: 1, floor: 1, blocks, block_warps, warps, clocks: Vec::new(), signals: HashMap::new() }
    }

    /// Whether what `earlier` did at `time`, since the floor, is ordered before `thread`'s present.
    #[inline]
    pub fn precedes(&self, earlier: usize, time: u32, thread: usize) -> bool {
        if earlier / LANES == thread / LANES {
            let warp = &self.warps[thread / LANES];
            let seen = warp.seen.as_ref().map_or(0, |seen| seen[thread % LANES][earlier % LANES]);
            if earlier == thread || time < warp.floor.max(seen) {
                return true;
            }
        }
        !self.clocks.is_empty() && self.precedes_across_warps(earlier, time, thread)
    }

    #[inline(never)]
    fn precedes_across_warps(&self, earlier: usize, time: u32, thread: usize) -> bool {
        let [theirs, ours] = [earlier, thread].map(|thread| &self.warps[thread / LANES]);
        (theirs.block_start == ours.block_start && time < ours.block_floor)
            || self.clocks[thread].as_ref().is_some_and(|clock| clock.covers(earlier, time))
    }

    fn tick(&mut self) -> u32 {
        self.now = self.now.saturating_add(1);
        self.now
    }

    pub fn synchronize_all(&mut self) {
        self.floor = self.tick();
        self.clocks.clear();
        self.signals.clear();
        self.warps.iter_mut().for_each(|warp| warp.fenced = 0);
    }

    /// The warps of the block that has `warp`.
    pub fn block_of(&self, warp: usize) -> Range<usize> {
        self.warps[warp].block_start..self.warps[warp].block_start + self.block_warps
    }

    pub fn synchronize_block(&mut self, warp: usize) {
        let (now, block) = (self.tick(), self.block_of(warp));
        self.warps[block.clone()].iter_mut().for_each(|warp| warp.block_floor = now);
        self.clocks.resize(self.warps.len() * LANES, None);
        let mut joined = None;
        block.clone().for_each(|warp| self.gather(warp, ALL, &mut joined));
        self.clocks[block.start * LANES..block.end * LANES].fill(joined);
    }

    pub fn synchronize_lanes(&mut self, warp: usize, members: Mask, live: Mask) {
        let now = self.tick();
        if live & !members == 0 {
            self.warps[warp].floor = now;
        } else {
            let seen = self.warps[warp].seen.get_or_insert_default();
            let mut joined = [0; LANES];
            lanes(members).for_each(|lane| join(&mut joined, &seen[lane]));
            lanes(members).for_each(|lane| joined[lane] = now);
            lanes(members).for_each(|lane| seen[lane] = joined);
        }
        if !self.clocks.is_empty() {
            let mut joined = None;
            self.gather(warp, members, &mut joined);
            lanes(members).for_each(|lane| self.clocks[warp * LANES + lane].clone_from(&joined));
        }
    }

    /// Joins the vector clocks of some lanes into `target`.
    fn gather(&self, warp: usize, mask: Mask, target: &mut Option<Arc<VectorClock>>) {
        let mut previous = None;
        for clock in lanes(mask).filter_map(|lane| self.clocks.get(warp * LANES + lane)?.as_ref()) {
            if previous.replace(Arc::as_ptr(clock)) != Some(Arc::as_ptr(clock)) {
                merge(target, clock);
            }
        }
    }

    pub fn release(&mut self, warp: usize, mask: Mask, target: &mut Option<Arc<VectorClock>>) {
        let now = self.tick();
        self.gather(warp, mask, target);
        let clock = target.get_or_insert_with(|| Arc::new(VectorClock(vec![0; self.warps.len() * LANES])));
        let (times, WarpOrder { block_start, block_floor, floor, seen, .. }) =
            (&mut Arc::make_mut(clock).0, &self.warps[warp]);
        if self.blocks > 1 {
            let block = &mut times[block_start * LANES..][..self.block_warps * LANES];
            block.iter_mut().for_each(|time| *time = (*time).max(*block_floor));
        }
        let own = &mut times[warp * LANES..][..LANES];
        join(own, &[*floor; LANES]);
        for lane in lanes(mask) {
            seen.iter().for_each(|seen| join(own, &seen[lane]));
            own[lane] = now;
        }
    }

    pub fn acquire(&mut self, warp: usize, mask: Mask, clock: &Arc<VectorClock>) {
        self.clocks.resize(self.warps.len() * LANES, None);
        // Neighbours mostly hold the same clock, and can then share the result.
        let mut last: Option<[Option<Arc<VectorClock>>; 2]> = None;
        for lane in lanes(mask) {
            let own = &mut self.clocks[warp * LANES + lane];
            match &last {
                Some([before, after]) if before.as_ref().map(Arc::as_ptr) == own.as_ref().map(Arc::as_ptr) => {
                    own.clone_from(after)
                }
                _ => {
                    let before = own.clone();
                    merge(own, clock);
                    last = Some([before, own.clone()]);
                }
            }
        }
    }

    pub fn fence(&mut self, warp: usize, mask: Mask) {
        self.warps[warp].fenced |= mask;
    }

    pub fn fenced(&self, warp: usize) -> Mask {
        self.warps[warp].fenced
    }

    pub fn record_strong_write(&mut self, warp: usize, mask: Mask, releases: bool, origin: u64, offsets: &Row) {
        let mask = if releases { mask } else { mask & self.warps[warp].fenced };
        for (key, group) in by_signal(mask, origin, offsets) {
            let mut clock = self.signals.remove(&key).flatten();
            self.release(warp, group, &mut clock);
            self.signals.insert(key, clock);
        }
    }

    pub fn record_strong_read(&mut self, warp: usize, mask: Mask, origin: u64, offsets: &Row) {
        if self.signals.is_empty() {
            return;
        }
        for (key, group) in by_signal(mask, origin, offsets) {
            if let Some(clock) = self.signals.get(&key).cloned().flatten() {
                self.acquire(warp, group, &clock);
            }
        }
    }
}

/// Groups neighbouring lanes that use the same 8 bytes.
fn by_signal(mask: Mask, origin: u64, offsets: &Row) -> impl Iterator<Item = (u64, Mask)> {
    let key = move |lane: usize| (origin + offsets[lane]) / 8 % MAX_SIGNALS;
    let mut rest = lanes(mask).peekable();
    std::iter::from_fn(move || {
        let leader = rest.next()?;
        let mut group = 1 << leader;
        while let Some(lane) = rest.next_if(|&lane| key(lane) == key(leader)) {
            group |= 1 << lane;
        }
        Some((key(leader), group))
    })
}

fn join(target: &mut [u32], other: &[u32]) {
    target.iter_mut().zip(other).for_each(|(time, other)| *time = (*time).max(*other));
}

fn merge(target: &mut Option<Arc<VectorClock>>, other: &Arc<VectorClock>) {
    let exceeds = |a: &VectorClock, b: &VectorClock| a.0.iter().zip(&b.0).fold(false, |any, (a, b)| any | (a > b));
    match target {
        Some(own) if Arc::ptr_eq(own, other) || !exceeds(other, own) => {}
        Some(own) if exceeds(own, other) => join(&mut Arc::make_mut(own).0, &other.0),
        _ => *target = Some(Arc::clone(other)),
    }
}
