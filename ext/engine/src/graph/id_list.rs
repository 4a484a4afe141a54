//! A set of node ids in the order in which they were added: a node's edges, or the nodes that share a label.

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;

use super::{NodeId, NodeIds};

/// No node has this id.
const HOLE: NodeId = NodeId::MAX;
/// Up to this length, scanning is quicker than hashing.
const SCANNED: usize = 32;

#[derive(Clone)]
pub struct IdList(Storage);

#[derive(Clone)]
enum Storage {
    Inline(ArrayVec<NodeId, 4>),
    Heap(Box<Heap>),
}

#[derive(Clone)]
struct Heap {
    /// At most half are holes.
    slots: Vec<NodeId>,
    holes: usize,
    /// The slot of each id. Only a long list that is edited gets it, so that a captured fan pays nothing.
    index: Option<FxHashMap<NodeId, u32>>,
}

impl IdList {
    pub fn len(&self) -> usize {
        match &self.0 {
            Storage::Inline(ids) => ids.len(),
            Storage::Heap(heap) => heap.slots.len() - heap.holes,
        }
    }
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
    pub fn iter(&self) -> impl Iterator<Item = &NodeId> {
        self.slots().iter().filter(|id| **id != HOLE)
    }
    fn slots(&self) -> &[NodeId] {
        match &self.0 {
            Storage::Inline(ids) => ids,
            Storage::Heap(heap) => &heap.slots,
        }
    }

    /// `id` must not be in it yet.
    pub(super) fn push(&mut self, id: NodeId) {
        match &mut self.0 {
            Storage::Inline(ids) if !ids.is_full() => ids.push(id),
            Storage::Inline(ids) => *self = NodeIds::from_iter(ids.iter().copied().chain([id])).into(),
            Storage::Heap(heap) => {
                if let Some(index) = &mut heap.index {
                    index.insert(id, heap.slots.len() as u32);
                }
                heap.slots.push(id);
            }
        }
    }

    pub(super) fn contains(&self, id: NodeId) -> bool {
        self.slot_of(id).is_some()
    }

    /// Makes [`Self::contains`] take constant time from now on.
    pub(super) fn build_index(&mut self) {
        if let Storage::Heap(heap) = &mut self.0
            && heap.slots.len() > SCANNED
        {
            let entries = heap.slots.iter().copied().zip(0..).filter(|(id, _)| *id != HOLE);
            heap.index.get_or_insert_with(|| entries.collect());
        }
    }

    pub(super) fn remove(&mut self, id: NodeId) {
        self.build_index();
        let Some(slot) = self.slot_of(id) else { return };
        let heap = match &mut self.0 {
            Storage::Inline(ids) => {
                ids.remove(slot);
                return;
            }
            Storage::Heap(heap) => heap,
        };
        heap.slots[slot] = HOLE;
        heap.holes += 1;
        if let Some(index) = &mut heap.index {
            index.remove(&id);
        }
        if 2 * heap.holes > heap.slots.len() {
            *self = NodeIds::from_iter(self.iter().copied()).into();
        }
    }

    fn slot_of(&self, id: NodeId) -> Option<usize> {
        if let Storage::Heap(heap) = &self.0
            && let Some(index) = &heap.index
        {
            return index.get(&id).map(|slot| *slot as usize);
        }
        self.slots().iter().position(|other| *other == id)
    }
}

impl Default for IdList {
    fn default() -> Self {
        Self(Storage::Inline(ArrayVec::new()))
    }
}

impl From<NodeIds> for IdList {
    /// The ids must be distinct.
    fn from(ids: NodeIds) -> Self {
        Self(match ids.len() {
            ..=4 => Storage::Inline(ids.iter().copied().collect()),
            _ => Storage::Heap(Box::new(Heap { slots: ids.into_vec(), holes: 0, index: None })),
        })
    }
}

impl IntoIterator for IdList {
    type Item = NodeId;
    type IntoIter = <NodeIds as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        NodeIds::from_iter(self.iter().copied()).into_iter()
    }
}
