//! Nodes and edges. It never holds a cycle, and nothing here recurses.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::sync::Arc;

use super::{Label, Node, NodeId, NodeIds, Note, Operation};
use crate::Result;

#[derive(Clone, Default)]
pub struct Dag {
    /// Ids are indices and are never reused, so a removed node leaves a hole.
    nodes: Vec<Option<Node>>,
    count: usize,
    labels: HashMap<Arc<str>, NodeIds>,
    /// Until an edge runs from a higher id to a lower one, the order of ids is a topological order.
    has_back_edge: bool,
    has_had_foreign_work: bool,
}

impl Dag {
    pub fn node_count(&self) -> usize {
        self.count
    }

    /// The count that users see; see [`Operation::weight`].
    pub fn weight(&self) -> usize {
        if self.has_had_foreign_work {
            self.nodes().map(|(_, node)| node.operation.weight().0).sum()
        } else {
            self.count
        }
    }

    /// The id that the next node will get.
    pub(crate) fn next_id(&self) -> NodeId {
        self.nodes.len() as NodeId
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id as usize)?.as_ref()
    }

    pub fn node(&self, id: NodeId) -> Result<&Node> {
        self.get(id).map_or_else(|| bail!(InvalidOperation, "node {id} has been removed from its graph"), Ok)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        (0..).zip(&self.nodes).filter_map(|(id, node)| Some((id, node.as_ref()?)))
    }

    pub fn labelled(&self, label: &str) -> Result<Option<NodeId>> {
        match self.labels.get(label).map_or(&[][..], |ids| ids) {
            [] => Ok(None),
            [id] => Ok(Some(*id)),
            ids => {
                let (first, second, count) = (self.describe(ids[0]), self.describe(ids[1]), ids.len());
                bail!(
                    Argument,
                    "the label {label:?} is ambiguous: {count} nodes have it, among them {first} and {second}"
                )
            }
        }
    }

    pub(crate) fn describe(&self, id: NodeId) -> String {
        self.get(id).map_or_else(|| format!("node {id}"), |node| node.note.describe(id))
    }

    /// Every node after its dependencies; among those that are ready, the lowest id first.
    pub fn topological_order(&self) -> Vec<NodeId> {
        if !self.has_back_edge {
            return self.nodes().map(|(id, _)| id).collect();
        }
        let mut waiting: Vec<_> =
            self.nodes.iter().map(|node| node.as_ref().map_or(0, |node| node.dependencies.len())).collect();
        let roots = self.nodes().filter(|(_, node)| node.dependencies.is_empty());
        let mut ready: BinaryHeap<_> = roots.map(|(id, _)| Reverse(id)).collect();
        let mut order = Vec::with_capacity(self.count);
        while let Some(Reverse(id)) = ready.pop() {
            order.push(id);
            for &next in &self[id].dependents {
                waiting[next as usize] -= 1;
                if waiting[next as usize] == 0 {
                    ready.push(Reverse(next));
                }
            }
        }
        order
    }

    /// `dependencies` must be distinct nodes of this graph.
    #[inline(always)]
    pub(super) fn push(&mut self, operation: Operation, note: Note, dependencies: NodeIds) -> NodeId {
        let id = self.next_id();
        for &dependency in &dependencies {
            self.node_mut(dependency).dependents.push(id);
        }
        if let Some(label) = &note.label {
            self.labels.entry(label.text.clone()).or_default().push(id);
        }
        self.has_had_foreign_work |= matches!(operation, Operation::Foreign(_));
        self.nodes.push(Some(Node { operation, note, dependencies, dependents: NodeIds::new() }));
        self.count += 1;
        id
    }

    /// Removes a node and its edges.
    pub(super) fn remove(&mut self, id: NodeId) {
        self.relabel(id, None);
        let Some(node) = self.nodes[id as usize].take() else { return };
        self.count -= 1;
        node.dependencies.iter().for_each(|&other| erase(&mut self.node_mut(other).dependents, id));
        node.dependents.iter().for_each(|&other| erase(&mut self.node_mut(other).dependencies, id));
    }

    pub(super) fn remove_from(&mut self, first: NodeId) {
        (first..self.next_id()).rev().for_each(|id| self.remove(id));
    }

    pub(super) fn relabel(&mut self, id: NodeId, label: Option<Label>) {
        let Some(node) = &mut self.nodes[id as usize] else { return };
        if let Some(old) = std::mem::replace(&mut node.note.label, label.clone())
            && let Some(ids) = self.labels.get_mut(&old.text)
        {
            erase(ids, id);
            if ids.is_empty() {
                self.labels.remove(&old.text);
            }
        }
        if let Some(label) = label {
            self.labels.entry(label.text).or_default().push(id);
        }
    }

    pub(super) fn operations_mut(&mut self) -> impl Iterator<Item = &mut Operation> {
        self.nodes.iter_mut().flatten().map(|node| &mut node.operation)
    }

    pub(super) fn replace(&mut self, id: NodeId, operation: Operation) {
        self.node_mut(id).operation = operation;
    }

    pub(super) fn add_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        let problem = if self.has_edge(from, to) {
            "it is already there"
        } else if self.reaches(to, from) {
            "it would close a cycle"
        } else {
            self.node_mut(from).dependents.push(to);
            self.node_mut(to).dependencies.push(from);
            self.has_back_edge |= from > to;
            return Ok(());
        };
        bail!(Argument, "cannot add an edge from {} to {}: {problem}", self.describe(from), self.describe(to))
    }

    pub(super) fn remove_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        if !self.has_edge(from, to) {
            bail!(Argument, "there is no edge from {} to {}", self.describe(from), self.describe(to));
        }
        erase(&mut self.node_mut(from).dependents, to);
        erase(&mut self.node_mut(to).dependencies, from);
        Ok(())
    }

    /// Drops repeats from `ids`, and the nodes that another of them depends on directly.
    pub(crate) fn keep_latest(&self, ids: &mut NodeIds) {
        let mut kept = HashSet::with_capacity(ids.len());
        ids.retain(|id| kept.insert(*id));
        for &id in ids.iter() {
            let dependencies = &self[id].dependencies;
            // The join of a wide fan has many dependencies, and may be merged with one other node many times.
            if dependencies.len() > ids.len() {
                kept.retain(|other| !self.has_edge(*other, id));
            } else {
                dependencies.iter().for_each(|earlier| _ = kept.remove(earlier));
            }
        }
        ids.retain(|id| kept.contains(id));
    }

    fn has_edge(&self, from: NodeId, to: NodeId) -> bool {
        let (dependents, dependencies) = (&self[from].dependents, &self[to].dependencies);
        if dependents.len() < dependencies.len() { dependents.contains(&to) } else { dependencies.contains(&from) }
    }

    /// Searches from both ends by turns and stops when either runs out, so that growing a chain or
    /// a fan edge by edge, in either direction, stays linear.
    fn reaches(&self, from: NodeId, to: NodeId) -> bool {
        if from == to || (!self.has_back_edge && from > to) {
            return from == to;
        }
        let forward = self.walk([from], |node| &node.dependents);
        let backward = self.walk([to], |node| &node.dependencies);
        forward.zip(backward).any(|(ahead, behind)| ahead == to || behind == from)
    }

    /// `start` and all that `edges` lead to, each once, found only as they are asked for.
    pub(crate) fn walk<'a>(
        &'a self,
        start: impl IntoIterator<Item = NodeId> + 'a,
        edges: fn(&Node) -> &NodeIds,
    ) -> impl Iterator<Item = NodeId> + 'a {
        let mut start = start.into_iter();
        let mut stack: Vec<std::slice::Iter<NodeId>> = Vec::new();
        let mut seen = HashSet::new();
        std::iter::from_fn(move || {
            loop {
                let id = match stack.last_mut().map(Iterator::next) {
                    Some(Some(&id)) => id,
                    Some(None) => {
                        stack.pop();
                        continue;
                    }
                    None => start.next()?,
                };
                if seen.insert(id) {
                    stack.push(edges(&self[id]).iter());
                    return Some(id);
                }
            }
        })
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node {
        self.nodes[id as usize].as_mut().expect("the id was checked, or came from an edge")
    }
}

impl std::ops::Index<NodeId> for Dag {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        self.get(id).expect("the id was checked, or came from an edge")
    }
}

/// Searches from the back, where a capture that is being undone finds its nodes at once.
fn erase(ids: &mut NodeIds, id: NodeId) {
    if let Some(index) = ids.iter().rposition(|other| *other == id) {
        ids.remove(index);
    }
}
