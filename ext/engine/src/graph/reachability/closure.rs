//! The transitive closure as bit sets. It is quadratic, so it suits only a small graph.

use fixedbitset::FixedBitSet;

use crate::graph::NodeIds;

/// For each node, all that come before it. Nodes are numbered in a topological order.
pub(crate) struct Closure(Vec<FixedBitSet>);

impl Closure {
    pub fn new(nodes: usize) -> Self {
        Self(vec![FixedBitSet::with_capacity(nodes); nodes])
    }

    pub fn ancestors(&self, node: usize) -> &FixedBitSet {
        &self.0[node]
    }

    pub fn leads(&self, from: u32, to: u32) -> bool {
        from == to || self.0[to as usize].contains(from as usize)
    }

    pub fn set(&mut self, node: u32, after: &[u32]) {
        let (earlier, own) = self.0.split_at_mut(node as usize);
        own[0].clear();
        for &position in after {
            own[0].union_with(&earlier[position as usize]);
            own[0].insert(position as usize);
        }
    }

    /// Puts `node` after all of `wanted`, and returns the fewest edges that do so.
    pub fn link(&mut self, node: u32, mut wanted: FixedBitSet) -> NodeIds {
        let mut after = NodeIds::new();
        while let Some(latest) = wanted.maximum() {
            after.push(latest as u32);
            wanted.remove(latest);
            wanted.difference_with(&self.0[latest]);
        }
        after.reverse();
        self.set(node, &after);
        after
    }
}
