//! An order of nodes in which two are compared in constant time, and one is moved in amortized polylogarithmic time.
//!
//! This is the list labelling of Bender, Cole, Demaine, Farach-Colton and Zito: ranks are integers with gaps between
//! them, and when a gap runs out, the smallest sparse enough range around it is spread out evenly.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::NodeId;

const BITS: u32 = 63;
/// The most that a new rank lies above the one before, so that appending does not use up the room by halves.
const STRIDE: u64 = 1 << 32;
/// A range of `2^n` ranks is sparse enough when it holds under `CAPACITY_BASE^n` nodes.
const CAPACITY_BASE: f64 = 1.4;
/// Holds rank 0, so that every node has one before it. No node has this id.
const HEAD: NodeId = NodeId::MAX;

#[derive(Clone)]
pub(super) struct Ranks {
    by_node: FxHashMap<NodeId, u64>,
    by_rank: BTreeMap<u64, NodeId>,
}

impl Ranks {
    pub fn new(order: impl Iterator<Item = NodeId>) -> Self {
        let by_rank: BTreeMap<_, _> = (0..).map(|index| index * STRIDE).zip([HEAD].into_iter().chain(order)).collect();
        Self { by_node: by_rank.iter().map(|(rank, id)| (*id, *rank)).collect(), by_rank }
    }

    pub fn of(&self, id: NodeId) -> u64 {
        self.by_node[&id]
    }

    pub fn push(&mut self, id: NodeId) {
        self.insert_after(self.last_below(u64::MAX), id);
    }

    pub fn remove(&mut self, id: NodeId) {
        if let Some(rank) = self.by_node.remove(&id) {
            self.by_rank.remove(&rank);
        }
    }

    /// Puts `ids` just after `anchor`, in the order that they have now.
    pub fn move_after(&mut self, mut anchor: NodeId, mut ids: Vec<NodeId>) {
        ids.sort_unstable_by_key(|id| self.of(*id));
        for id in ids {
            self.remove(id);
            self.insert_after(std::mem::replace(&mut anchor, id), id);
        }
    }

    /// Puts `ids` just before `anchor`, in the order that they have now. They must all be after it.
    pub fn move_before(&mut self, anchor: NodeId, ids: Vec<NodeId>) {
        self.move_after(self.last_below(self.of(anchor)), ids);
    }

    fn last_below(&self, rank: u64) -> NodeId {
        self.by_rank.range(..rank).next_back().map_or(HEAD, |(_, id)| *id)
    }

    fn insert_after(&mut self, anchor: NodeId, id: NodeId) {
        if self.gap_after(anchor) < 2 {
            self.spread_around(self.of(anchor));
        }
        self.assign(id, self.of(anchor) + STRIDE.min(self.gap_after(anchor) / 2));
    }

    fn gap_after(&self, id: NodeId) -> u64 {
        let rank = self.of(id);
        self.by_rank.range(rank + 1..).next().map_or(1 << BITS, |(next, _)| *next) - rank
    }

    fn spread_around(&mut self, rank: u64) {
        let range = |bits: u32| rank >> bits << bits..((rank >> bits) + 1) << bits;
        let is_sparse =
            |bits: &u32| self.by_rank.range(range(*bits)).nth(CAPACITY_BASE.powi(*bits as i32) as usize - 1).is_none();
        let range = range((1..BITS).find(is_sparse).unwrap_or(BITS));
        let entries: Vec<_> = self.by_rank.range(range.clone()).map(|(rank, id)| (*rank, *id)).collect();
        let step = (range.end - range.start) / entries.len() as u64;
        entries.iter().for_each(|(rank, _)| _ = self.by_rank.remove(rank));
        (0..).zip(entries).for_each(|(index, (_, id))| self.assign(id, range.start + index * step));
    }

    fn assign(&mut self, id: NodeId, rank: u64) {
        self.by_node.insert(id, rank);
        self.by_rank.insert(rank, id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_survives_many_insertions_at_one_place() {
        for anchor in [0, 1] {
            let mut ranks = Ranks::new(0..5000);
            (2..5000).for_each(|id| ranks.move_before(if id == 2 { anchor } else { id - 1 }, vec![id]));
            let expected: Vec<_> = (0..anchor).chain((2..5000).rev()).chain(anchor..2).collect();
            assert!(ranks.by_rank.values().skip(1).eq(&expected));
            assert!(expected.is_sorted_by_key(|id| ranks.of(*id)));
        }
    }
}
