//! Folding a very wide subplan into a few chains, for a driver whose costs grow faster than a graph's width.
//!
//! The result orders all that the subplan orders, and more. A GPU runs at most 128 kernels at once, and promises no
//! two steps that they will overlap.

use smallvec::SmallVec;

use crate::plan::Subplan;

const CHAINS: usize = 128;
/// A subplan with no more steps than this at one depth, or before one step, is left as it is.
const WIDE: usize = 1024;

type After = SmallVec<[u32; 4]>;

impl Subplan {
    /// For a wide subplan, other dependencies for each step, in which none has over `CHAINS` edges on either side.
    pub fn folded(&self) -> Option<Vec<After>> {
        let after = |index: u32| &self.steps[index as usize].after[..];
        is_wide(self.steps.len(), &self.order, after).then(|| fold(self.steps.len(), &self.order, after))
    }
}

fn is_wide<'a>(steps: usize, order: &[u32], after: impl Fn(u32) -> &'a [u32]) -> bool {
    if steps <= WIDE {
        return false;
    }
    let (mut depths, mut widths) = (vec![0; steps], vec![0; steps]);
    order.iter().any(|&index| {
        let depth = after(index).iter().map(|earlier| depths[*earlier as usize] + 1).max().unwrap_or(0);
        depths[index as usize] = depth;
        widths[depth] += 1;
        widths[depth].max(after(index).len()) > WIDE
    })
}

/// A step continues the chain that one of its dependencies ends, or else takes the next chain in turn.
fn fold<'a>(steps: usize, order: &[u32], after: impl Fn(u32) -> &'a [u32]) -> Vec<After> {
    let mut folded = vec![After::new(); steps];
    // For each step, its chain and its place in `order`, counted from 1.
    let mut places = vec![(0, 0); steps];
    let mut ends = [None; CHAINS];
    // For each chain, the last place in each other chain that it has an edge from.
    let mut known = vec![[0; CHAINS]; CHAINS];
    let mut turns = (0..CHAINS).cycle();
    for (place, &index) in (1..).zip(order) {
        let mut earlier: SmallVec<[_; 4]> = after(index).iter().map(|step| (places[*step as usize], *step)).collect();
        earlier.sort_unstable_by(|a, b| b.cmp(a));
        let continued = earlier.iter().find(|((chain, _), step)| ends[*chain] == Some(*step));
        let chain = continued.map(|((chain, _), _)| *chain).or_else(|| turns.next()).unwrap_or(0);
        let edges = &mut folded[index as usize];
        edges.extend(ends[chain].replace(index));
        for ((other, place), step) in earlier {
            if other != chain && known[chain][other] < place {
                known[chain][other] = place;
                edges.push(step);
            }
        }
        places[index as usize] = (chain, place);
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::reachability::{Order, Search};

    fn fan(width: u32) -> Vec<Vec<u32>> {
        [vec![]].into_iter().chain((0..width).map(|_| vec![0])).chain([(1..=width).collect()]).collect()
    }

    /// Each step depends on up to three earlier ones, and the last on a third of them.
    fn tangle(steps: u32, seed: u64) -> Vec<Vec<u32>> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut subplan = vec![vec![]];
        subplan.extend((1..steps).map(|index| (0..random.u32(..4)).map(|_| random.u32(..index)).collect()));
        subplan.push((0..steps).step_by(3).collect());
        subplan
    }

    fn in_order(subplan: &[Vec<u32>]) -> Vec<u32> {
        (0..subplan.len() as u32).collect()
    }

    fn comes_after(folded: &[After], step: u32) -> rustc_hash::FxHashSet<u32> {
        Search::new(Order::DepthFirst, &[step], |index| Some(folded[index as usize].iter())).finish()
    }

    #[test]
    fn only_wide_subplans_are_folded() {
        let wide =
            |subplan: Vec<Vec<u32>>| is_wide(subplan.len(), &in_order(&subplan), |index| &subplan[index as usize]);
        let chain = (0..5000_u32).map(|index| Vec::from_iter(index.checked_sub(1))).collect();
        assert_eq!([fan(1024), chain, fan(1025), vec![vec![]; 1025]].map(wide), [false, false, true, true]);
    }

    #[test]
    fn every_dependency_is_kept_and_no_step_has_many_edges() {
        for subplan in (0..5).map(|seed| tangle(1500, seed)).chain([fan(1500)]) {
            let folded = fold(subplan.len(), &in_order(&subplan), |index| &subplan[index as usize]);
            let mut dependents = vec![0; subplan.len()];
            for (step, (wanted, edges)) in (0..).zip(subplan.iter().zip(&folded)) {
                let reached = comes_after(&folded, step);
                assert!(wanted.iter().all(|earlier| reached.contains(earlier)), "step {step} lost a dependency");
                assert!(edges.len() <= CHAINS && edges.iter().all(|earlier| *earlier < step));
                edges.iter().for_each(|earlier| dependents[*earlier as usize] += 1);
            }
            assert!(dependents.iter().all(|count| *count <= CHAINS));
        }
    }

    #[test]
    fn a_fan_keeps_every_chain_busy() {
        let subplan = fan(1280);
        let folded = fold(subplan.len(), &in_order(&subplan), |index| &subplan[index as usize]);
        assert_eq!(folded[1281].len(), CHAINS);
        assert!(folded[1281].iter().all(|end| comes_after(&folded, *end).len() == 11));
    }
}
