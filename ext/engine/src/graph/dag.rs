//! Nodes and edges. It never holds a cycle, and nothing here recurses.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::ranks::Ranks;
use super::table::Table;
use super::{IdList, Label, Node, NodeId, NodeIds, NodeMeta, Operation, cycles};
use crate::Result;
use crate::op::Foreign;

#[derive(Clone, Default)]
pub struct Dag {
    nodes: Table,
    public_node_count: usize,
    labels: HashMap<Arc<str>, IdList>,
    /// A topological order. Until an edge runs from a higher id to a lower one, the order of ids serves.
    ranks: Option<Box<Ranks>>,
}

impl Dag {
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The count that users see, with the nodes inside foreign work.
    pub fn public_node_count(&self) -> usize {
        self.public_node_count
    }

    pub fn public_root_count(&self) -> usize {
        self.roots().map(|id| self[id].operation.foreign().map_or(1, Foreign::root_count)).sum()
    }

    pub fn roots(&self) -> impl Iterator<Item = NodeId> {
        self.nodes().filter(|(_, node)| node.dependencies.is_empty()).map(|(id, _)| id)
    }

    /// The id that the next node will get.
    pub(super) fn next_id(&self) -> NodeId {
        self.nodes.next_id()
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id)
    }

    pub fn node(&self, id: NodeId) -> Result<&Node> {
        self.get(id).map_or_else(|| bail!(InvalidOperation, "node {id} has been removed from its graph"), Ok)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter()
    }

    /// A function from a node's id to its index in [`Self::nodes`].
    pub(crate) fn indices(&self) -> impl Fn(NodeId) -> u32 {
        self.nodes.indices()
    }

    pub fn labelled(&self, label: &str) -> Result<Option<NodeId>> {
        let Some(ids) = self.labels.get(label) else { return Ok(None) };
        let mut each = ids.iter().copied();
        match (each.next(), each.next()) {
            (Some(first), Some(second)) => {
                Label::ambiguous(label, ids.len(), [first, second].map(|id| self.describe(id)))
            }
            (only, _) => Ok(only),
        }
    }

    pub(crate) fn describe(&self, id: NodeId) -> String {
        self.get(id).map_or_else(|| format!("node {id}"), |node| node.meta.describe(id))
    }

    /// Every node after its dependencies; among those that are ready, the lowest id first.
    pub fn topological_order(&self) -> Vec<NodeId> {
        if self.ranks.is_none() {
            return self.nodes().map(|(id, _)| id).collect();
        }
        let index_of = self.indices();
        let mut in_degrees: Vec<_> = self.nodes().map(|(_, node)| node.dependencies.len()).collect();
        let mut ready: BinaryHeap<_> = self.roots().map(Reverse).collect();
        let mut order = Vec::with_capacity(self.node_count());
        while let Some(Reverse(id)) = ready.pop() {
            order.push(id);
            for &next in self[id].dependents.iter() {
                let unmet = &mut in_degrees[index_of(next) as usize];
                *unmet -= 1;
                if *unmet == 0 {
                    ready.push(Reverse(next));
                }
            }
        }
        order
    }

    /// `dependencies` must be distinct nodes of this graph.
    pub(super) fn push(&mut self, operation: Operation, meta: NodeMeta, dependencies: &[NodeId]) -> NodeId {
        let id = self.next_id();
        for &dependency in dependencies {
            self.node_mut(dependency).dependents.push(id);
        }
        if let Some(label) = &meta.label {
            self.labels.entry(label.text.clone()).or_default().push(id);
        }
        if let Some(ranks) = &mut self.ranks {
            ranks.push(id);
        }
        self.public_node_count += operation.node_count();
        self.nodes.push(Node { operation, meta, dependencies: IdList::default(), dependents: IdList::default() });
        let own = &mut self.node_mut(id).dependencies;
        dependencies.iter().for_each(|dependency| own.push(*dependency));
        id
    }

    /// Removes a node and its edges.
    pub(super) fn remove(&mut self, id: NodeId) -> Option<Node> {
        self.relabel(id, None);
        let node = self.nodes.remove(id)?;
        self.public_node_count -= node.operation.node_count();
        if let Some(ranks) = &mut self.ranks {
            ranks.remove(id);
        }
        node.dependencies.iter().for_each(|&other| self.node_mut(other).dependents.remove(id));
        node.dependents.iter().for_each(|&other| self.node_mut(other).dependencies.remove(id));
        Some(node)
    }

    pub(super) fn relabel(&mut self, id: NodeId, label: Option<Arc<Label>>) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        if let Some(old) = std::mem::replace(&mut node.meta.label, label.clone())
            && let Some(ids) = self.labels.get_mut(&old.text)
        {
            ids.remove(id);
            if ids.is_empty() {
                self.labels.remove(&old.text);
            }
        }
        if let Some(label) = label {
            self.labels.entry(label.text.clone()).or_default().push(id);
        }
    }

    pub(super) fn operations_mut(&mut self) -> impl Iterator<Item = &mut Operation> {
        self.nodes.nodes_mut().map(|node| &mut node.operation)
    }

    pub(super) fn replace(&mut self, id: NodeId, operation: Operation) {
        self.node_mut(id).operation = operation;
    }

    /// Refuses an edge that is there already or would close a cycle. Call it just before [`Self::add_edge`].
    pub(super) fn prepare_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        let problem = if self.find_edge(from, to) {
            "it is already there"
        } else if !self.order_before(from, to) {
            "it would close a cycle"
        } else {
            return Ok(());
        };
        bail!(Argument, "cannot add an edge from {} to {}: {problem}", self.describe(from), self.describe(to))
    }

    pub(super) fn add_edge(&mut self, from: NodeId, to: NodeId) {
        self.node_mut(from).dependents.push(to);
        self.node_mut(to).dependencies.push(from);
    }

    pub(super) fn remove_edge(&mut self, from: NodeId, to: NodeId) -> Result<()> {
        if !self.find_edge(from, to) {
            bail!(Argument, "there is no edge from {} to {}", self.describe(from), self.describe(to));
        }
        self.node_mut(from).dependents.remove(to);
        self.node_mut(to).dependencies.remove(from);
        Ok(())
    }

    /// Drops repeats from `ids`, and the nodes that another of them depends on directly.
    pub(crate) fn keep_latest(&self, ids: &mut NodeIds) {
        let mut kept = FxHashSet::with_capacity_and_hasher(ids.len(), Default::default());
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
        if dependents.len() < dependencies.len() { dependents.contains(to) } else { dependencies.contains(from) }
    }

    /// [`Self::has_edge`] in amortized constant time, even between two nodes with many edges.
    fn find_edge(&mut self, from: NodeId, to: NodeId) -> bool {
        let dependents = &mut self.node_mut(from).dependents;
        dependents.build_index();
        dependents.contains(to)
    }

    /// See [`cycles::order_before`].
    fn order_before(&mut self, from: NodeId, to: NodeId) -> bool {
        if self.ranks.is_none() && from < to {
            return true;
        }
        let ranks = self.ranks.get_or_insert_with(|| Box::new(Ranks::new(self.nodes.iter().map(|(id, _)| id))));
        cycles::order_before(&self.nodes, ranks, from, to)
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(id).expect("the id was checked, or came from an edge")
    }
}

impl std::ops::Index<NodeId> for Dag {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        self.get(id).expect("the id was checked, or came from an edge")
    }
}
