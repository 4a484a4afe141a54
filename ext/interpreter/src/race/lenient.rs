//! An order that gives a kernel every benefit of the doubt: votes and shuffles are barriers, locks need no fences, one
//! fence serves all of a thread's later flags, and scopes do not matter. A race in shared memory even by this order is
//! a fault, whether or not the launch is sanitized.

use rustc_hash::FxHashMap;

use super::clock::{Clock, Time};
use super::order::Order;
use super::{WarpAccess, Words};
use crate::registers::Mask;

pub struct Lenient {
    pub order: Order,
    /// For each warp, the lanes that have executed a fence.
    pub fenced: Vec<Mask>,
    /// What has been released at each pair of words.
    signals: FxHashMap<u64, Clock>,
}

/// Addresses share this many clocks. A collision adds order, so it can only hide a race.
const MAX_SIGNALS: u64 = 2039;

impl Lenient {
    pub fn new(blocks: usize, block_warps: usize) -> Lenient {
        let order = Order::new(blocks, block_warps);
        Lenient { fenced: vec![0; order.warps.len()], order, signals: FxHashMap::default() }
    }

    /// Call when the whole cluster has synchronized.
    pub fn settle(&mut self) {
        self.order.forget_clocks();
        self.fenced.fill(0);
        self.signals.clear();
    }

    pub fn acquire(&mut self, access: &WarpAccess, words: Words) {
        if self.signals.is_empty() {
            return;
        }
        for (word, group) in words.of(access.lanes) {
            if let Some(clock) = self.signals.get(&(word / 2 % MAX_SIGNALS)) {
                self.order.update(access.warp, group, |seen| seen.known.join(clock));
            }
        }
    }

    /// The lanes for which `access`, a strong write, is a release.
    pub fn releasing(&self, access: &WarpAccess) -> Mask {
        let always = access.semantics.releases || access.semantics.is_exchange;
        if always { access.lanes } else { access.lanes & self.fenced[access.warp] }
    }

    pub fn release(&mut self, access: &WarpAccess, words: Words, now: Time) {
        for (word, group) in words.of(self.releasing(access)) {
            let known = self.order.warps[access.warp].history(group, now).known;
            self.signals.entry(word / 2 % MAX_SIGNALS).or_default().join(&known);
        }
    }
}
