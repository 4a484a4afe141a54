//! The edges that steps get in place of the captured ones.

use super::fuse::Fusions;
use super::relax_edges::{self, Basis, Placed, Positions, Task};
use super::{Restrictions, launch_order};
use crate::analysis::AccessAnalysis;
use crate::plan::{Plan, StepId, Subplan};

#[derive(Clone, Default, PartialEq)]
pub(super) struct Edges {
    /// By subplan and index. `None` for a step that is left out.
    pub subplans: Vec<Vec<Option<Place>>>,
    /// See [`Subplan::has_launch_order`].
    pub has_launch_order: bool,
}

#[derive(Clone)]
pub(super) struct Place {
    /// Indices in the same subplan, ascending.
    pub after: Positions,
    pub basis: Basis,
    /// Its one edge in is programmatic.
    pub is_dependent: bool,
    /// Its one edge out is programmatic.
    pub has_dependent: bool,
}

impl Place {
    pub fn new(after: Positions, basis: Basis) -> Self {
        Self { after, basis, is_dependent: false, has_dependent: false }
    }
}

/// Whether a back end would be given the same.
impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        (&self.after, self.is_dependent) == (&other.after, other.is_dependent)
    }
}

impl Edges {
    /// Only those that order something, or that are cheaper than a branch.
    pub fn relaxed(plan: &Plan, analysis: &AccessAnalysis, restrictions: &Restrictions) -> Self {
        if let Some(places) = launch_order::places(plan, analysis, restrictions) {
            return Self { subplans: vec![places], has_launch_order: true };
        }
        let subplans = (0..).zip(&plan.subplans).map(|(id, subplan)| places(subplan, id, analysis)).collect();
        Self { subplans, has_launch_order: false }
    }

    pub fn place(&self, id: StepId) -> Option<&Place> {
        self.subplans[id.subplan as usize][id.index as usize].as_ref()
    }

    /// Whether a subplan has been packed into branches.
    pub fn has_branches(&self, subplan: u32) -> bool {
        self.subplans[subplan as usize].iter().flatten().any(|place| place.basis == Basis::Branches)
    }

    pub fn dependent_counts(&self, subplan: usize) -> Vec<u32> {
        let mut counts = vec![0; self.subplans[subplan].len()];
        for earlier in self.subplans[subplan].iter().flatten().flat_map(|place| &place.after) {
            counts[*earlier as usize] += 1;
        }
        counts
    }

    /// The same with a step for each fusion, after the others of its subplan, which takes the edges of those that it
    /// stands in for. Also returns those steps.
    pub fn contracted(&self, fusions: &Fusions) -> (Self, Vec<StepId>) {
        let (mut edges, mut ids) = (self.clone(), Vec::new());
        edges.has_launch_order &= fusions.all.is_empty();
        let mut targets: Vec<Vec<u32>> = self.subplans.iter().map(|it| (0..it.len() as u32).collect()).collect();
        for fusion in &fusions.all {
            let subplan = fusion.replaced()[0].subplan;
            let (places, mut after) = (&mut edges.subplans[subplan as usize], Positions::new());
            for id in fusion.replaced() {
                targets[subplan as usize][id.index as usize] = places.len() as u32;
                after.extend(places[id.index as usize].take().into_iter().flat_map(|place| place.after));
            }
            ids.push(StepId { subplan, index: places.len() as u32 });
            places.push(Some(Place::new(after, Basis::Captured)));
        }
        for (places, targets) in edges.subplans.iter_mut().zip(targets).filter(|(it, all)| it.len() > all.len()) {
            for (index, place) in (0..).zip(places.iter_mut()) {
                let Some(Place { after, .. }) = place else { continue };
                *after = after.iter().map(|earlier| targets[*earlier as usize]).filter(|it| *it != index).collect();
                after.sort_unstable();
                after.dedup();
            }
            drop_shortcuts(places);
        }
        (edges, ids)
    }
}

/// Drops each edge beside which there is a path of two, as contracting a branch leaves.
fn drop_shortcuts(places: &mut [Option<Place>]) {
    const MAX_EDGES: usize = 16;
    for index in 0..places.len() {
        let after = |index: usize| places[index].as_ref().map_or(&[][..], |place| &place.after);
        let is_implied =
            |earlier: &u32| after(index).iter().any(|it| after(*it as usize).binary_search(earlier).is_ok());
        if (2..=MAX_EDGES).contains(&after(index).len()) {
            let needed: Positions = after(index).iter().copied().filter(|earlier| !is_implied(earlier)).collect();
            places[index].iter_mut().for_each(|place| place.after = needed.clone());
        }
    }
}

fn places(subplan: &Subplan, id: u32, analysis: &AccessAnalysis) -> Vec<Option<Place>> {
    let (mut tasks, mut indices) = (Vec::new(), Vec::new());
    // The task that stands for each step. A join of one task or none needs no task of its own.
    let mut positions = vec![None; subplan.steps.len()];
    for &index in &subplan.order {
        let earlier = subplan.steps[index as usize].after.iter();
        let mut after: Positions = earlier.filter_map(|earlier| positions[*earlier as usize]).collect();
        after.sort_unstable();
        after.dedup();
        let access = analysis.access(StepId { subplan: id, index });
        positions[index as usize] = if access.is_none() && after.len() < 2 {
            after.first().copied()
        } else {
            let (footprint, cost) = access.map(|access| (&access.footprint, access.cost.bounded_latency())).unzip();
            tasks.push(Task { after, footprint, cost: cost.unwrap_or(0) });
            indices.push(index);
            Some(tasks.len() as u32 - 1)
        };
    }
    let mut places: Vec<_> = subplan.steps.iter().map(|_| None).collect();
    for (placed, index) in relax_edges::relax(&tasks, relax_edges::WINDOW).into_iter().zip(&indices) {
        places[*index as usize] = placed.map(|Placed { mut after, basis }| {
            after.iter_mut().for_each(|position| *position = indices[*position as usize]);
            after.sort_unstable();
            Place::new(after, basis)
        });
    }
    places
}
