//! Whether a path of edges leads from one step of a subplan to another, for many pairs, without a table of all pairs.
//!
//! Two spanning forests prove most paths in constant time. A short search from the first step finds most others, such
//! as those through a join. What is left takes one pass over the subplan for every [`BATCH`] first steps.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::Subplan;

/// The edges that a short search follows.
const SHORT_SEARCH: usize = 32;
/// A bit for each first step of a pass.
type Sources = [u64; 8];
const BATCH: usize = 8 * size_of::<Sources>();

/// Steps are known here by their positions in the subplan's order.
pub struct Reachability {
    positions: Vec<u32>,
    dependents: Vec<Vec<u32>>,
    /// Each step hangs from the dependency that ends the longest path to it.
    from_roots: Forest,
    /// Each step hangs from the dependent that begins the longest path from it.
    from_leaves: Forest,
}

/// For each step, its number in preorder and the size of its subtree.
struct Forest(Vec<(u32, u32)>);

impl Forest {
    /// `order` has each step after all of its `candidates`.
    fn new(order: impl DoubleEndedIterator<Item = usize> + Clone, candidates: &[Vec<u32>]) -> Self {
        let count = candidates.len();
        let (mut parents, mut depths) = (vec![None; count], vec![0_u32; count]);
        for step in order.clone() {
            parents[step] = candidates[step].iter().map(|other| *other as usize).max_by_key(|other| depths[*other]);
            depths[step] = parents[step].map_or(0, |parent| depths[parent] + 1);
        }
        let mut subtrees = vec![(0, 1); count];
        for (step, parent) in order.clone().rev().filter_map(|step| Some((step, parents[step]?))) {
            subtrees[parent].1 += subtrees[step].1;
        }
        // The number for each step's next child, and last that for the next root.
        let mut next = vec![0; count + 1];
        for step in order {
            let number = &mut next[parents[step].unwrap_or(count)];
            subtrees[step].0 = std::mem::replace(number, *number + subtrees[step].1);
            next[step] = subtrees[step].0 + 1;
        }
        Self(subtrees)
    }

    fn is_within(&self, step: u32, subtree: u32) -> bool {
        let (first, size) = self.0[subtree as usize];
        (first..first + size).contains(&self.0[step as usize].0)
    }
}

impl Reachability {
    pub fn new(subplan: &Subplan) -> Self {
        Self::of(subplan.steps.len(), &subplan.order, |index| &subplan.steps[index as usize].after)
    }

    fn of<'a>(steps: usize, order: &[u32], after: impl Fn(u32) -> &'a [u32]) -> Self {
        let mut positions = vec![0; steps];
        (0..).zip(order).for_each(|(position, index)| positions[*index as usize] = position);
        let dependencies: Vec<Vec<_>> = order
            .iter()
            .map(|index| after(*index).iter().map(|earlier| positions[*earlier as usize]).collect())
            .collect();
        let mut dependents = vec![Vec::new(); order.len()];
        for (position, earlier) in (0..).zip(&dependencies) {
            earlier.iter().for_each(|earlier| dependents[*earlier as usize].push(position));
        }
        let from_roots = Forest::new(0..order.len(), &dependencies);
        let from_leaves = Forest::new((0..order.len()).rev(), &dependents);
        Self { positions, dependents, from_roots, from_leaves }
    }

    /// The place in `pairs` of the first with no path from its one index to its other. A step has a path to itself.
    pub(super) fn first_unordered(&self, pairs: impl Iterator<Item = [u32; 2]>) -> Option<usize> {
        let pairs = pairs.map(|pair| pair.map(|index| self.positions[index as usize])).zip(0..);
        let mut open: Vec<_> = pairs.filter(|([from, to], _)| !self.is_evident(*from, *to)).collect();
        open.sort_unstable();
        let by_source: Vec<_> = open.chunk_by(|(one, _), (other, _)| one[0] == other[0]).collect();
        by_source.chunks(BATCH).filter_map(|batch| self.first_unordered_in(batch)).min()
    }

    /// Takes constant time, and may miss a path. Both indices must be in the subplan's order.
    pub fn surely_leads(&self, from: u32, to: u32) -> bool {
        self.is_evident(self.positions[from as usize], self.positions[to as usize])
    }

    fn is_evident(&self, from: u32, to: u32) -> bool {
        let leads = |step: u32| {
            self.from_roots.is_within(to, step)
                || self.from_leaves.is_within(step, to)
                || self.dependents[step as usize].binary_search(&to).is_ok()
        };
        leads(from) || breadth_first(from, |step| &self.dependents[step as usize], SHORT_SEARCH).any(leads)
    }

    /// The pairs of each group share their first step, and the groups are in the order of those steps.
    fn first_unordered_in(&self, groups: &[&[([u32; 2], usize)]]) -> Option<usize> {
        let pairs = || (0..).zip(groups).flat_map(|(bit, group)| group.iter().map(move |pair| (bit, *pair)));
        let first = groups[0][0].0[0] as usize;
        let last = pairs().flat_map(|(_, (ends, _))| ends).max()? as usize;
        let mut reached_from = vec![Sources::default(); last + 1 - first];
        for (bit, ([from, _], _)) in pairs() {
            reached_from[from as usize - first][bit / 64_usize] |= 1 << (bit % 64);
        }
        for step in first..last {
            let sources = reached_from[step - first];
            for next in self.dependents[step].iter().map(|next| *next as usize).take_while(|next| *next <= last) {
                reached_from[next - first].iter_mut().zip(sources).for_each(|(ours, theirs)| *ours |= theirs);
            }
        }
        let is_reached = |bit: usize, to: u32| {
            (to as usize).checked_sub(first).is_some_and(|at| reached_from[at][bit / 64] >> (bit % 64) & 1 == 1)
        };
        pairs().filter(|(bit, ([_, to], _))| !is_reached(*bit, *to)).map(|(_, (_, place))| place).min()
    }
}

/// `start`, then the steps that `next` leads to, nearest first, until `budget` edges have been followed.
pub(super) fn breadth_first<'a>(
    start: u32,
    next: impl Fn(u32) -> &'a [u32],
    mut budget: usize,
) -> impl Iterator<Item = u32> {
    let (mut seen, mut queue, mut edges) = (FxHashSet::default(), VecDeque::new(), next(start).iter());
    let others = std::iter::from_fn(move || {
        loop {
            let Some(&step) = edges.next() else {
                edges = next(queue.pop_front()?).iter();
                continue;
            };
            budget = budget.checked_sub(1)?;
            if seen.insert(step) {
                queue.push_back(step);
                return Some(step);
            }
        }
    });
    std::iter::once(start).chain(others)
}

#[cfg(test)]
mod tests {
    use fixedbitset::FixedBitSet;

    use super::*;

    const STEPS: u32 = 1500;

    /// Each step depends on up to three of the `span` before it. Indices run against the order.
    fn tangle(span: u32, below: &mut impl FnMut(u32) -> u32) -> Vec<Vec<u32>> {
        let later = |index: u32| span.min(STEPS - 1 - index);
        (0..STEPS)
            .map(|index| (0..later(index).min(below(4))).map(|_| index + 1 + below(later(index))).collect())
            .collect()
    }

    #[test]
    fn it_agrees_with_the_table_of_all_pairs() {
        let mut seed = 1_u64;
        let mut below = |limit: u32| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as u32 % limit
        };
        for span in [3, 30, 300] {
            let (subplan, order) = (tangle(span, &mut below), Vec::from_iter((0..STEPS).rev()));
            let mut ancestors = vec![FixedBitSet::with_capacity(STEPS as usize); STEPS as usize];
            for index in (0..STEPS as usize).rev() {
                ancestors[index].insert(index);
                for earlier in &subplan[index] {
                    ancestors[index] = &ancestors[index] | &ancestors[*earlier as usize];
                }
            }
            let paths = Reachability::of(subplan.len(), &order, |index| &subplan[index as usize]);
            let pairs = (0..100_000).map(|_| [below(STEPS), below(STEPS)]);
            let (ordered, unordered): (Vec<_>, Vec<_>) =
                pairs.partition(|[from, to]| ancestors[*to as usize].contains(*from as usize));
            assert_eq!(paths.first_unordered(ordered.iter().copied()), None);
            assert_eq!(paths.first_unordered(ordered.iter().chain(&unordered).copied()), Some(ordered.len()));
            assert!(unordered[..300].iter().all(|pair| paths.first_unordered([*pair].into_iter()) == Some(0)));
        }
    }
}
