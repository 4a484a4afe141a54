//! A graph's nodes by id. Ids are never reused, yet the room that removed nodes took is given back.

use super::{Node, NodeId};

#[derive(Clone, Default)]
pub(super) struct Table {
    /// In the order of their ids. At most half are holes.
    slots: Vec<Option<Node>>,
    /// The ids of the first slots: those that were left when the holes were last squeezed out.
    survivors: Vec<NodeId>,
    /// The ids of the other slots count up from this.
    first_consecutive: NodeId,
    count: usize,
}

impl Table {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn next_id(&self) -> NodeId {
        self.first_consecutive + (self.slots.len() - self.survivors.len()) as NodeId
    }

    fn slot(&self, id: NodeId) -> Option<usize> {
        match id.checked_sub(self.first_consecutive) {
            Some(offset) => Some(self.survivors.len() + offset as usize),
            None => self.survivors.binary_search(&id).ok(),
        }
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.slots.get(self.slot(id)?)?.as_ref()
    }

    pub fn get_mut(&mut self, id: NodeId) -> Option<&mut Node> {
        let slot = self.slot(id)?;
        self.slots.get_mut(slot)?.as_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        let ids = self.survivors.iter().copied().chain(self.first_consecutive..self.next_id());
        ids.zip(&self.slots).filter_map(|(id, node)| Some((id, node.as_ref()?)))
    }

    pub fn nodes_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        self.slots.iter_mut().flatten()
    }

    /// A function from a node's id to its index in [`Self::iter`].
    pub fn indices(&self) -> impl Fn(NodeId) -> u32 {
        let before =
            |count: &mut u32, node: &Option<Node>| Some(std::mem::replace(count, *count + u32::from(node.is_some())));
        let by_slot: Vec<_> = self.slots.iter().scan(0, before).collect();
        move |id| by_slot[self.slot(id).expect("the id is of a node in this graph")]
    }

    pub fn push(&mut self, node: Node) {
        self.slots.push(Some(node));
        self.count += 1;
    }

    pub fn remove(&mut self, id: NodeId) -> Option<Node> {
        let slot = self.slot(id)?;
        let node = self.slots.get_mut(slot)?.take()?;
        self.count -= 1;
        if 2 * self.count < self.slots.len() {
            (self.survivors, self.first_consecutive) = (self.iter().map(|(id, _)| id).collect(), self.next_id());
            self.slots.retain(Option::is_some);
            self.slots.shrink_to(2 * self.count);
        }
        Some(node)
    }
}
