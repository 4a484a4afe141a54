//! The order of the PTX memory model: fences and strong accesses with their scopes, and waits for asynchronous copies.
//!
//! A strong write releases what its thread knew at its last fence. The clock at an address only grows, which gives
//! release sequences through atomics. Three things that every GPU does are taken as order too:
//!
//! - Lanes that execute one fence together fence one another's accesses.
//! - A barrier passes a fence on, so all may fence, meet, and leave one thread to raise the flag.
//! - A vote or shuffle passes on what a lane has acquired, so one lane may wait for its warp.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::clock::{Clock, Time};
use super::order::Order;
use super::{Acquire, GlobalMemory, Scope, WarpAccess, Words};
use crate::registers::{LANES, Mask, contains, lanes};

/// How many of a thread's groups of copies are told apart. A wait that leaves more in flight completes the oldest.
const MAX_GROUPS: usize = 64;

/// `cp.async` and `cp.async.bulk` count their groups apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Copies {
    Small,
    Bulk,
}

pub struct Model {
    pub order: Order,
    /// What has been released within the cluster: by word, and by the rank of the block if only within that.
    signals: FxHashMap<(u64, Option<usize>), Clock>,
    /// For each warp, when each lane committed the groups that it has not waited for.
    commits: FxHashMap<(usize, Copies), Box<[VecDeque<Time>; LANES]>>,
}

impl Model {
    pub fn new(blocks: usize, block_warps: usize) -> Model {
        Model { order: Order::new(blocks, block_warps), signals: FxHashMap::default(), commits: FxHashMap::default() }
    }

    pub fn start(&mut self, first_block: u64) {
        self.order.start(first_block);
        self.order.warps.iter_mut().for_each(|warp| warp.idle_since = 0);
        self.signals.clear();
        self.commits.clear();
    }

    /// The acquiring half of a fence.
    pub fn acquire_awaited(&mut self, warp: usize, mask: Mask, scope: Scope) {
        if self.order.warps[warp].has_clocks() {
            self.order.update(warp, mask, |seen| {
                seen.awaited[..=scope as usize].iter_mut().for_each(|clock| seen.known.join(&std::mem::take(clock)));
            });
        }
    }

    /// The releasing half.
    pub fn fence(&mut self, warp: usize, mask: Mask, scope: Scope, now: Time) {
        let known = self.order.warps[warp].history(mask, now).known;
        self.order.update(warp, mask, |seen| seen.fenced[..=scope as usize].fill(known.clone()));
    }

    /// The key within the cluster of what `warp` releases at `word` with `scope`, unless it is for the whole device.
    fn key(&self, warp: usize, words: Words, word: u64, scope: Scope) -> Option<(u64, Option<usize>)> {
        match scope {
            Scope::Block => Some((word, Some(warp / self.order.block_warps))),
            Scope::Device if !words.is_shared() => None,
            _ => Some((word, None)),
        }
    }

    pub fn release(&mut self, global: &mut GlobalMemory, access: &WarpAccess, words: Words, now: Time) {
        let (own, semantics) = (&self.order.warps[access.warp], access.semantics);
        if !semantics.releases && !own.has_clocks() {
            return;
        }
        for (word, group) in words.of(access.lanes) {
            let mut seen = if semantics.releases { own.history(group, now) } else { own.gather(group) };
            if semantics.is_asynchronous {
                let times = std::array::from_fn(|lane| if contains(group, lane) { now } else { 0 });
                seen.known.join(&Clock::of_warp(own.thread.copier(), times));
            }
            for scope in Scope::ALL {
                let is_whole = semantics.releases && scope <= semantics.scope;
                let clock = if is_whole { &seen.known } else { &seen.fenced[scope as usize] };
                match self.key(access.warp, words, word, scope) {
                    _ if clock.is_empty() => {}
                    Some(key) => self.signals.entry(key).or_default().join(clock),
                    None => global.signals.entry(word).or_default().join(clock),
                }
            }
        }
    }

    /// `locking` lanes have just taken a lock.
    pub fn acquire(&mut self, global: &GlobalMemory, access: &WarpAccess, words: Words, locking: Mask) {
        let waiting = match access.semantics.acquire {
            _ if self.signals.is_empty() && global.signals.is_empty() => return,
            Acquire::Never => return,
            Acquire::AtFence => access.lanes,
            Acquire::Implied => locking,
            Acquire::AtOnce => 0,
        };
        for (word, group) in words.of(access.lanes) {
            for scope in Scope::ALL.into_iter().rev() {
                let released = match self.key(access.warp, words, word, scope) {
                    Some(key) => self.signals.get(&key),
                    None => global.signals.get(&word),
                };
                let Some(clock) = released else { continue };
                if group & waiting != 0 {
                    self.order.update(access.warp, group & waiting, |seen| seen.awaited[scope as usize].join(clock));
                }
                if group & !waiting != 0 {
                    self.order.update(access.warp, group & !waiting, |seen| seen.known.join(clock));
                }
            }
        }
    }

    pub fn commit_copies(&mut self, warp: usize, mask: Mask, copies: Copies, now: Time) {
        let commits = self.commits.entry((warp, copies)).or_default();
        for lane in lanes(mask) {
            if commits[lane].len() == MAX_GROUPS {
                commits[lane].pop_front();
            }
            commits[lane].push_back(now);
        }
    }

    /// Orders each lane after its groups of copies, but for the latest `in_flight`.
    pub fn wait_for_copies(&mut self, warp: usize, mask: Mask, copies: Copies, in_flight: usize) {
        let Some(commits) = self.commits.get_mut(&(warp, copies)) else { return };
        let mut times = [0; LANES];
        for lane in lanes(mask) {
            let complete = commits[lane].len().saturating_sub(in_flight.min(MAX_GROUPS - 1));
            times[lane] = commits[lane].drain(..complete).next_back().unwrap_or(0);
        }
        // A lane learns only of its own.
        let copier = self.order.warps[warp].thread.copier();
        for lane in lanes(mask).filter(|&lane| times[lane] != 0) {
            let own = Clock::of_warp(copier, std::array::from_fn(|other| if other == lane { times[lane] } else { 0 }));
            self.order.update(warp, 1 << lane, |seen| seen.known.join(&own));
        }
    }
}
