//! Reachability for many pairs at once, without a table of all pairs.
//!
//! Two spanning forests prove most paths in constant time. A short search from the first node finds most others, such
//! as those through a join. What is left takes one pass over the graph for every [`BATCH`] first nodes.

use super::{Order, Search, Topology};

/// The edges that a short search follows.
const SHORT_SEARCH: usize = 32;
/// A bit for each first node of a pass.
type Sources = [u64; 8];
const BATCH: usize = 8 * size_of::<Sources>();

/// Nodes are known here by their positions in the graph's order.
pub(crate) struct Reachability {
    positions: Vec<u32>,
    dependents: Vec<Vec<u32>>,
    /// Each node hangs from the dependency that ends the longest path to it.
    from_roots: Forest,
    /// Each node hangs from the dependent that begins the longest path from it.
    from_leaves: Forest,
}

/// For each node, its number in preorder and the size of its subtree.
struct Forest(Vec<(u32, u32)>);

impl Forest {
    /// `order` has each node after all of its `candidates`.
    fn new(order: impl DoubleEndedIterator<Item = usize> + Clone, candidates: &[Vec<u32>]) -> Self {
        let count = candidates.len();
        let (mut parents, mut depths) = (vec![None; count], vec![0_u32; count]);
        for node in order.clone() {
            parents[node] = candidates[node].iter().map(|other| *other as usize).max_by_key(|other| depths[*other]);
            depths[node] = parents[node].map_or(0, |parent| depths[parent] + 1);
        }
        let mut subtrees = vec![(0, 1); count];
        for (node, parent) in order.clone().rev().filter_map(|node| Some((node, parents[node]?))) {
            subtrees[parent].1 += subtrees[node].1;
        }
        // The number for each node's next child, and last that for the next root.
        let mut next = vec![0; count + 1];
        for node in order {
            let number = &mut next[parents[node].unwrap_or(count)];
            subtrees[node].0 = std::mem::replace(number, *number + subtrees[node].1);
            next[node] = subtrees[node].0 + 1;
        }
        Self(subtrees)
    }

    fn is_within(&self, node: u32, subtree: u32) -> bool {
        let (first, size) = self.0[subtree as usize];
        (first..first + size).contains(&self.0[node as usize].0)
    }
}

impl Reachability {
    pub fn new(graph: &impl Topology) -> Self {
        let (order, mut positions) = (graph.order(), vec![0; graph.node_count()]);
        (0..).zip(order).for_each(|(position, index)| positions[*index as usize] = position);
        let dependencies: Vec<Vec<_>> = order
            .iter()
            .map(|index| graph.dependencies(*index).iter().map(|earlier| positions[*earlier as usize]).collect())
            .collect();
        let mut dependents = vec![Vec::new(); order.len()];
        for (position, earlier) in (0..).zip(&dependencies) {
            earlier.iter().for_each(|earlier| dependents[*earlier as usize].push(position));
        }
        let from_roots = Forest::new(0..order.len(), &dependencies);
        let from_leaves = Forest::new((0..order.len()).rev(), &dependents);
        Self { positions, dependents, from_roots, from_leaves }
    }

    /// The place in `pairs` of the first with no path from its one index to its other. A node has a path to itself.
    pub fn first_unordered(&self, pairs: impl Iterator<Item = [u32; 2]>) -> Option<usize> {
        let pairs = pairs.map(|pair| pair.map(|index| self.positions[index as usize])).zip(0..);
        let mut open: Vec<_> = pairs.filter(|([from, to], _)| !self.is_evident(*from, *to)).collect();
        open.sort_unstable();
        let by_source: Vec<_> = open.chunk_by(|(one, _), (other, _)| one[0] == other[0]).collect();
        by_source.chunks(BATCH).filter_map(|batch| self.first_unordered_in(batch)).min()
    }

    /// Takes constant time, and may miss a path. Both indices must be in the graph's order.
    pub fn surely_leads(&self, from: u32, to: u32) -> bool {
        self.is_evident(self.positions[from as usize], self.positions[to as usize])
    }

    fn is_evident(&self, from: u32, to: u32) -> bool {
        let leads = |node: u32| {
            self.from_roots.is_within(to, node)
                || self.from_leaves.is_within(node, to)
                || self.dependents[node as usize].binary_search(&to).is_ok()
        };
        let edges = |node: u32| Some(self.dependents[node as usize].iter());
        leads(from) || Search::new(Order::BreadthFirst, &[from], edges).take(SHORT_SEARCH).any(leads)
    }

    /// The pairs of each group share their first node, and the groups are in the order of those nodes.
    fn first_unordered_in(&self, groups: &[&[([u32; 2], usize)]]) -> Option<usize> {
        let pairs = || (0..).zip(groups).flat_map(|(bit, group)| group.iter().map(move |pair| (bit, *pair)));
        let first = groups[0][0].0[0] as usize;
        let last = pairs().flat_map(|(_, (ends, _))| ends).max()? as usize;
        let mut reached_from = vec![Sources::default(); last + 1 - first];
        for (bit, ([from, _], _)) in pairs() {
            reached_from[from as usize - first][bit / 64_usize] |= 1 << (bit % 64);
        }
        for node in first..last {
            let sources = reached_from[node - first];
            for next in self.dependents[node].iter().map(|next| *next as usize).take_while(|next| *next <= last) {
                reached_from[next - first].iter_mut().zip(sources).for_each(|(ours, theirs)| *ours |= theirs);
            }
        }
        let is_reached = |bit: usize, to: u32| {
            (to as usize).checked_sub(first).is_some_and(|at| reached_from[at][bit / 64] >> (bit % 64) & 1 == 1)
        };
        pairs().filter(|(bit, ([_, to], _))| !is_reached(*bit, *to)).map(|(_, (_, place))| place).min()
    }
}

#[cfg(test)]
mod tests {
    use fixedbitset::FixedBitSet;

    use super::*;
    use crate::graph::reachability::{Chains, Memo};

    const NODES: u32 = 1500;

    /// The dependencies of each node, and the order.
    impl Topology for (&[Vec<u32>], &[u32]) {
        fn node_count(&self) -> usize {
            self.0.len()
        }

        fn order(&self) -> &[u32] {
            self.1
        }

        fn dependencies(&self, node: u32) -> &[u32] {
            &self.0[node as usize]
        }
    }

    /// Each node depends on up to three of the `span` before it. Indices run against the order.
    fn tangle(span: u32, below: &mut impl FnMut(u32) -> u32) -> Vec<Vec<u32>> {
        let later = |index: u32| span.min(NODES - 1 - index);
        (0..NODES)
            .map(|index| (0..later(index).min(below(4))).map(|_| index + 1 + below(later(index))).collect())
            .collect()
    }

    #[test]
    fn it_agrees_with_the_table_of_all_pairs() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut below = |limit| random.u32(..limit);
        for span in [3, 30, 300] {
            let (graph, order) = (tangle(span, &mut below), Vec::from_iter((0..NODES).rev()));
            let mut ancestors = vec![FixedBitSet::with_capacity(NODES as usize); NODES as usize];
            for index in (0..NODES as usize).rev() {
                ancestors[index].insert(index);
                for earlier in &graph[index] {
                    ancestors[index] = &ancestors[index] | &ancestors[*earlier as usize];
                }
            }
            let topology = (&graph[..], &order[..]);
            let paths = Reachability::new(&topology);
            let pairs = (0..100_000).map(|_| [below(NODES), below(NODES)]);
            let (ordered, unordered): (Vec<_>, Vec<_>) =
                pairs.partition(|[from, to]| ancestors[*to as usize].contains(*from as usize));
            assert_eq!(paths.first_unordered(ordered.iter().copied()), None);
            assert_eq!(paths.first_unordered(ordered.iter().chain(&unordered).copied()), Some(ordered.len()));
            assert!(unordered[..300].iter().all(|pair| paths.first_unordered([*pair].into_iter()) == Some(0)));

            let (chains, mut memo) = (Chains::new(&topology), Memo::default());
            assert!(ordered.iter().all(|pair| chains.leads(&topology, *pair, &mut memo)));
            assert!(!unordered[..3000].iter().any(|pair| chains.leads(&topology, *pair, &mut memo)));
            for from in 0..NODES {
                assert_eq!(chains.leads(&topology, [from, 0], &mut memo), ancestors[0].contains(from as usize));
            }
        }
    }
}
