//! A set of node ids in the order in which they were added: a node's edges, or the nodes that share a label.

use rustc_hash::FxHashMap;

use super::{NodeId, NodeIds};

/// No node has this id.
const HOLE: NodeId = NodeId::MAX;
/// Up to this length, scanning is quicker than hashing.
const SCANNED: usize = 32;

#[derive(Clone, Default)]
pub struct IdList {
    /// At most half are holes, and none unless there is an index.
    slots: NodeIds,
    /// The slot of each id. Only a long list that is edited gets it, so that a captured fan pays nothing.
    index: Option<Box<FxHashMap<NodeId, usize>>>,
}

impl IdList {
    pub(crate) fn len(&self) -> usize {
        self.index.as_ref().map_or(self.slots.len(), |index| index.len())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &NodeId> {
        self.slots.iter().filter(|id| **id != HOLE)
    }

    /// `id` must not be in it yet.
    pub(super) fn push(&mut self, id: NodeId) {
        if let Some(index) = &mut self.index {
            index.insert(id, self.slots.len());
        }
        self.slots.push(id);
    }

    pub(super) fn contains(&self, id: NodeId) -> bool {
        self.index.as_ref().map_or_else(|| self.slots.contains(&id), |index| index.contains_key(&id))
    }

    /// Makes [`Self::contains`] take constant time from now on.
    pub(super) fn build_index(&mut self) {
        if self.slots.len() > SCANNED {
            self.index.get_or_insert_with(|| Box::new(self.slots.iter().copied().zip(0..).collect()));
        }
    }

    pub(super) fn remove(&mut self, id: NodeId) {
        self.build_index();
        let Some(index) = &mut self.index else { return self.slots.retain(|other| *other != id) };
        let Some(slot) = index.remove(&id) else { return };
        self.slots[slot] = HOLE;
        if 2 * index.len() < self.slots.len() {
            *self = Self { slots: self.iter().copied().collect(), index: None };
        }
    }
}
