//! A happens-before order, as the threads of one cluster know it.
//!
//! A thread "has seen" another up to some time, and is ordered after that thread's earlier accesses. Barriers of a
//! whole block or warp only raise a floor. Everything else takes vector clocks.

use std::ops::Range;

use super::Scope;
use super::clock::{Clock, Thread, Time};
use crate::registers::{ALL, LANES, Mask, contains};

/// What some threads have seen. A barrier passes all of it on.
#[derive(Clone, Default)]
pub struct Seen {
    /// What is ordered before their next access.
    pub known: Clock,
    /// What they knew at their last fence of each scope, and so what a strong write releases.
    pub fenced: [Clock; Scope::ALL.len()],
    /// What their next fence of each scope will acquire.
    pub awaited: [Clock; Scope::ALL.len()],
}

impl Seen {
    pub fn join(&mut self, other: &Seen) {
        self.known.join(&other.known);
        for scope in 0..Scope::ALL.len() {
            self.fenced[scope].join(&other.fenced[scope]);
            self.awaited[scope].join(&other.awaited[scope]);
        }
    }
}

pub struct WarpOrder {
    /// Its lane 0.
    pub thread: Thread,
    /// When its block last synchronized.
    block_floor: Time,
    /// When all its lanes last did.
    floor: Time,
    /// It has made no access since then. An order that does not keep track leaves this at the end of time.
    pub idle_since: Time,
    /// Lanes that have seen the same. No two groups overlap, and lanes in none have seen only the floors.
    groups: Vec<(Mask, Seen)>,
}

impl WarpOrder {
    /// Whether what `earlier` did at `time` is ordered before the present of `lane`.
    #[inline(always)]
    pub fn precedes(&self, earlier: Thread, time: Time, lane: usize) -> bool {
        earlier == self.thread.plus(lane)
            || self.is_below_floor(earlier, time)
            || self.groups.iter().any(|(lanes, seen)| contains(*lanes, lane) && seen.known.covers(earlier, time))
    }

    /// Whether all lanes are known to be ordered after what the whole warp of `earlier` did at `time`.
    #[inline]
    pub fn follows_warp(&self, earlier: Thread, time: Time) -> bool {
        self.is_below_floor(earlier, time)
            || matches!(&self.groups[..], [(ALL, seen)] if seen.known.covers_warp(earlier, time))
    }

    #[inline(always)]
    fn is_below_floor(&self, earlier: Thread, time: Time) -> bool {
        earlier.shares_barriers(self.thread)
            && (time < self.block_floor || earlier.shares_warp(self.thread) && time < self.floor)
    }

    fn groups_in(&self, mask: Mask) -> impl Iterator<Item = &(Mask, Seen)> {
        self.groups.iter().filter(move |(lanes, _)| lanes & mask != 0)
    }

    /// What the lanes of `mask` have seen between them, apart from the floors.
    pub fn gather(&self, mask: Mask) -> Seen {
        let mut all = Seen::default();
        self.groups_in(mask).for_each(|(_, seen)| all.join(seen));
        all
    }

    /// All that the lanes of `mask` have seen, and have done before `now`.
    pub fn history(&self, mask: Mask, now: Time) -> Seen {
        let mut all = self.gather(mask);
        let mut own = Clock::of_block(self.thread, self.block_floor);
        // The clock of a grid barrier then has only an entry for each block.
        if self.idle_since >= self.block_floor {
            let times = std::array::from_fn(|lane| if contains(mask, lane) { now } else { self.floor });
            own.join(&Clock::of_warp(self.thread, times));
        }
        all.known.join(&own);
        all
    }

    pub fn has_clocks(&self) -> bool {
        !self.groups.is_empty()
    }

    fn set(&mut self, mask: Mask, seen: Seen) {
        self.groups.retain_mut(|(lanes, _)| {
            *lanes &= !mask;
            *lanes != 0
        });
        self.groups.push((mask, seen));
    }
}

pub struct Order {
    pub block_warps: usize,
    pub warps: Vec<WarpOrder>,
    /// One bit for each block in which clocks have changed since its last barrier.
    changed: u32,
}

impl Order {
    pub fn new(blocks: usize, block_warps: usize) -> Order {
        let warp =
            |_| WarpOrder { thread: Thread(0), block_floor: 0, floor: 0, idle_since: Time::MAX, groups: Vec::new() };
        Order { block_warps, warps: (0..blocks * block_warps).map(warp).collect(), changed: 0 }
    }

    /// Forgets everything, for a cluster whose blocks are numbered from `first_block`.
    pub fn start(&mut self, first_block: u64) {
        for (block, warps) in (first_block..).zip(self.warps.chunks_mut(self.block_warps)) {
            for (index, warp) in warps.iter_mut().enumerate() {
                warp.thread = Thread::new(block, index * LANES);
            }
        }
        self.forget_clocks();
    }

    pub fn forget_clocks(&mut self) {
        self.warps.iter_mut().for_each(|warp| warp.groups.clear());
        self.changed = 0;
    }

    /// The warps of the block that has `warp`.
    pub fn block_of(&self, warp: usize) -> Range<usize> {
        let start = warp - warp % self.block_warps;
        start..start + self.block_warps
    }

    pub fn synchronize_block(&mut self, warp: usize, now: Time) {
        let (bit, block) = (1 << (warp / self.block_warps), self.block_of(warp));
        let warps = &mut self.warps[block];
        warps.iter_mut().for_each(|warp| warp.block_floor = now);
        if self.changed & bit != 0 {
            self.changed &= !bit;
            let mut all = Seen::default();
            warps.iter().flat_map(|warp| &warp.groups).for_each(|(_, seen)| all.join(seen));
            warps.iter_mut().for_each(|warp| warp.set(ALL, all.clone()));
        }
    }

    /// A barrier among `members` of a warp whose `live` lanes have not exited.
    pub fn synchronize_lanes(&mut self, warp: usize, members: Mask, live: Mask, now: Time) {
        if live & !members == 0 {
            self.warps[warp].floor = now;
            self.share_clocks(warp, ALL);
        } else {
            self.set(warp, members, self.warps[warp].history(members, now));
        }
    }

    /// Gives each of `members` the clocks of all. It does not order their own accesses.
    pub fn share_clocks(&mut self, warp: usize, members: Mask) {
        let own = &self.warps[warp];
        if own.groups_in(members).any(|(lanes, _)| members & !lanes != 0) {
            self.set(warp, members, own.gather(members));
        }
    }

    fn set(&mut self, warp: usize, mask: Mask, seen: Seen) {
        self.changed |= 1 << (warp / self.block_warps);
        self.warps[warp].set(mask, seen);
    }

    /// Applies `change` to what each lane of `mask` has seen.
    pub fn update(&mut self, warp: usize, mask: Mask, mut change: impl FnMut(&mut Seen)) {
        self.changed |= 1 << (warp / self.block_warps);
        let (groups, mut rest) = (&mut self.warps[warp].groups, mask);
        for index in 0..groups.len() {
            let (inside, outside) = (groups[index].0 & mask, groups[index].0 & !mask);
            if inside != 0 {
                if outside != 0 {
                    groups.push((outside, groups[index].1.clone()));
                }
                groups[index].0 = inside;
                change(&mut groups[index].1);
                rest &= !inside;
            }
        }
        if rest != 0 {
            let mut seen = Seen::default();
            change(&mut seen);
            groups.push((rest, seen));
        }
    }
}
