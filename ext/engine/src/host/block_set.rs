//! The host blocks of a graph or of an executable, for the garbage collector to mark.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Block;

#[derive(Default)]
pub(crate) struct BlockSet {
    /// How many nodes hold each.
    counts: FxHashMap<Block, usize>,
    /// A call that is under way may have read these before they were removed.
    removed: Vec<Block>,
}

impl BlockSet {
    pub fn iter(&self) -> impl Iterator<Item = Block> {
        self.counts.keys().copied()
    }

    pub fn add(&mut self, block: Block) {
        *self.counts.entry(block).or_default() += 1;
    }

    pub fn remove(&mut self, block: Block) {
        match self.counts.entry(block) {
            Entry::Occupied(mut holders) if *holders.get() > 1 => *holders.get_mut() -= 1,
            Entry::Occupied(last) => self.removed.push(last.remove_entry().0),
            Entry::Vacant(_) => {}
        }
    }

    pub fn replace(&mut self, blocks: impl Iterator<Item = Block>) {
        self.removed.extend(self.counts.drain().map(|(block, _)| block));
        blocks.for_each(|block| self.add(block));
    }

    /// Visits the blocks that must stay alive. Removed ones are forgotten the first time that no call is under way.
    pub fn each_root(&mut self, is_in_use: bool, visit: impl FnMut(Block)) {
        if !is_in_use {
            self.removed = Vec::new();
        }
        self.iter().chain(self.removed.iter().copied()).for_each(visit);
    }
}

/// A copy leaves out the removed blocks, which nothing would mark on its behalf.
impl Clone for BlockSet {
    fn clone(&self) -> Self {
        Self { counts: self.counts.clone(), removed: Vec::new() }
    }
}
