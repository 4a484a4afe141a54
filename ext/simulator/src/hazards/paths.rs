//! Whether one step of a subplan comes before another.
//!
//! A table of all pairs would be quadratic. So each subplan is cut into chains, within which the answer is a
//! comparison. Between chains [`Reachability`] knows most paths, and what a search for another finds is remembered for
//! every chain that it crossed.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use engine::plan::{Reachability, Subplan};

/// By subplan.
pub struct Paths {
    places: Vec<Vec<Place>>,
    reachability: Vec<OnceLock<Box<Reachability>>>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// In the topological order.
    position: u32,
    chain: u32,
}

/// What searches have found so far in one launch.
#[derive(Default)]
pub struct Found {
    /// For a subplan, a step and a chain, a position from which on that chain is known to come after that step.
    after: HashMap<(u32, u32, u32), u32>,
    /// The step that the latest searches started from, and the edges that they have followed.
    target: (u32, u32),
    effort: usize,
    /// Once that is as many as the subplan has steps, which of them come before the target. The join of a wide
    /// fan asks about every branch.
    ancestors: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// May miss a path.
    Glance,
    Search,
}

impl Paths {
    /// `None` if every subplan is one chain.
    pub fn new(subplans: &[Subplan]) -> Option<Self> {
        let places: Vec<_> = subplans.iter().map(places).collect();
        let reachability = subplans.iter().map(|_| OnceLock::new()).collect();
        places.iter().flatten().any(|place| place.chain > 0).then_some(Self { places, reachability })
    }

    pub fn leads(
        &self,
        subplans: &[Subplan],
        subplan: u32,
        [from, to]: [u32; 2],
        effort: Effort,
        found: &mut Found,
    ) -> bool {
        let (steps, places) = (&subplans[subplan as usize].steps, &self.places[subplan as usize]);
        let origin = places[from as usize];
        let is_known = |found: &Found, place: Place| {
            place.chain == origin.chain
                || found.after.get(&(subplan, from, place.chain)).is_some_and(|start| *start <= place.position)
        };
        if is_known(found, places[to as usize]) {
            return origin.position <= places[to as usize].position;
        }
        if effort == Effort::Glance {
            return false;
        }
        let reachability =
            self.reachability[subplan as usize].get_or_init(|| Reachability::new(&subplans[subplan as usize]).into());
        if reachability.surely_leads(from, to) {
            return true;
        }
        if found.target != (subplan, to) {
            (found.target, found.effort, found.ancestors) = ((subplan, to), 0, Vec::new());
        }
        if found.effort > steps.len() {
            if found.ancestors.is_empty() {
                found.ancestors = ancestors(&subplans[subplan as usize], to);
            }
            return found.ancestors[from as usize];
        }

        let mut seen = HashSet::new();
        let mut trail = vec![(to, steps[to as usize].after.iter())];
        while let Some((_, earlier)) = trail.last_mut() {
            let Some(&next) = earlier.next() else {
                trail.pop();
                continue;
            };
            found.effort += 1;
            let place = places[next as usize];
            if place.position < origin.position || !seen.insert(next) {
                continue;
            }
            if is_known(found, place) {
                for Place { position, chain } in trail.iter().map(|(step, _)| places[*step as usize]) {
                    found.after.insert((subplan, from, chain), position);
                }
                return true;
            }
            trail.push((next, steps[next as usize].after.iter()));
        }
        false
    }
}

fn ancestors(subplan: &Subplan, of: u32) -> Vec<bool> {
    let mut is_ancestor = vec![false; subplan.steps.len()];
    is_ancestor[of as usize] = true;
    for &index in subplan.order.iter().rev() {
        if is_ancestor[index as usize] {
            subplan.steps[index as usize].after.iter().for_each(|earlier| is_ancestor[*earlier as usize] = true);
        }
    }
    is_ancestor
}

/// Each step continues the chain of a dependency that still ends one, or starts a new chain.
fn places(subplan: &Subplan) -> Vec<Place> {
    let mut places = vec![Place::default(); subplan.steps.len()];
    let mut ends = Vec::new();
    for (position, &index) in (0..).zip(&subplan.order) {
        let open = subplan.steps[index as usize]
            .after
            .iter()
            .filter(|earlier| ends[places[**earlier as usize].chain as usize] == **earlier);
        let chain = open.map(|earlier| places[*earlier as usize].chain).min().unwrap_or(ends.len() as u32);
        ends.resize(ends.len().max(chain as usize + 1), index);
        ends[chain as usize] = index;
        places[index as usize] = Place { position, chain };
    }
    places
}
