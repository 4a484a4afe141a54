//! `instantiate(optimize: true)`: dropping the edges that order nothing, and making others programmatic.
//!
//! An executable keeps its plan as it was captured. A `Schedule` is derived from that, and only the back end sees
//! the two combined. So a change is checked and made as for any executable, and then derives the schedule again.

mod dependent_launch;
mod fold_fans;
mod launch_order;
mod relax_edges;
mod report;

use relax_edges::{Basis, Placed, Positions, Task};
pub use report::{Edge, Entry, Report};
use rustc_hash::FxHashSet;

use crate::analysis::AccessAnalysis;
use crate::op::Work;
use crate::plan::{Action, Plan, Step, StepId, Subplan};

pub(crate) struct Schedule {
    /// By subplan and index. `None` for a join that is left out.
    subplans: Vec<Vec<Option<Place>>>,
    /// See [`Subplan::has_launch_order`].
    has_launch_order: bool,
    pub restrictions: Restrictions,
}

/// What an executable has learnt from its earlier schedules.
#[derive(Clone, Default)]
pub(crate) struct Restrictions {
    /// Steps that have been disabled or empty. Their edges stay ordinary, so that they can be switched in place.
    have_been_inactive: FxHashSet<StepId>,
    /// The driver would not instantiate the plan with programmatic edges, or with launch-order edges.
    is_refused: bool,
}

struct Place {
    /// Indices in the same subplan, ascending.
    after: Positions,
    basis: Basis,
    /// Its one edge in is programmatic.
    is_dependent: bool,
    /// Its one edge out is programmatic.
    has_dependent: bool,
}

impl Schedule {
    /// This makes any PDL variant that it needs and that [`crate::Program::load_pdl_variants`] has not made.
    pub fn derive(plan: &Plan, mut restrictions: Restrictions) -> Self {
        restrictions.have_been_inactive.extend(plan.steps().filter(|(_, step)| !step.is_active()).map(|(id, _)| id));
        let analysis = AccessAnalysis::new(plan);
        if let Some(places) = launch_order::places(plan, &analysis, &restrictions) {
            return Self { subplans: vec![places], has_launch_order: true, restrictions };
        }
        let subplans = (0..).zip(&plan.subplans).map(|(id, subplan)| places(subplan, id, &analysis)).collect();
        let mut schedule = Self { subplans, has_launch_order: false, restrictions };
        schedule.make_programmatic(plan, &analysis);
        schedule
    }

    /// The same with only ordinary edges; `None` if it has no others.
    pub fn ordinary(&self, plan: &Plan) -> Option<Self> {
        let has_any = self.has_launch_order || self.subplans.iter().flatten().flatten().any(|place| place.is_dependent);
        has_any.then(|| Self::derive(plan, Restrictions { is_refused: true, ..self.restrictions.clone() }))
    }

    /// Whether `plan`, of the same shape, would get the same edges.
    pub fn suits(&self, plan: &Plan) -> bool {
        fn edges(schedule: &Schedule) -> impl Iterator<Item = Option<(&Positions, bool)>> {
            schedule
                .subplans
                .iter()
                .flatten()
                .map(|place| place.as_ref().map(|place| (&place.after, place.is_dependent)))
        }
        let derived = Self::derive(plan, self.restrictions.clone());
        self.has_launch_order == derived.has_launch_order && edges(self).eq(edges(&derived))
    }

    /// A kernel that does not run does not wait either, so it could not pass a programmatic edge's order on. Nor
    /// does it begin, which a launch-order edge waits for.
    pub fn admits(&self, id: StepId, step: &Step) -> bool {
        step.is_active()
            || !(self.has_launch_order || self.place(id).is_some_and(|place| place.is_dependent || place.has_dependent))
    }

    /// The plan for the back end. Every step keeps its id.
    pub fn apply(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        for (subplan, places) in plan.subplans.iter_mut().zip(&self.subplans) {
            subplan.has_launch_order = self.has_launch_order;
            subplan.order.retain(|index| places[*index as usize].is_some());
            for (index, (step, place)) in (0..).zip(subplan.steps.iter_mut().zip(places)) {
                step.after = place.as_ref().map(|place| place.after.clone()).unwrap_or_default();
                subplan
                    .dependent_launches
                    .extend(place.as_ref().is_some_and(|place| place.is_dependent).then_some(index));
            }
        }
        plan
    }

    fn place(&self, id: StepId) -> Option<&Place> {
        self.subplans[id.subplan as usize][id.index as usize].as_ref()
    }
}

/// Whether a schedule that suits `old` surely suits `new`.
pub(crate) fn touches_the_same(old: &Step, new: &Step) -> bool {
    let is_same_kernel = match (&old.action, &new.action) {
        (Action::Work(Work::Launch(old)), Action::Work(Work::Launch(new))) => {
            let has_same_pointers = old.pointers() == new.pointers();
            let (old, new) = (&old.configured, &new.configured);
            old.kernel.identity() == new.kernel.identity()
                && has_same_pointers
                && old.scheduling.is_cooperative == new.scheduling.is_cooperative
                && old.shares_priority_with(new)
        }
        _ => true,
    };
    is_same_kernel && old.action.buffers() == new.action.buffers()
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
            let (footprint, cost) = access.map(|access| (&access.footprint, access.cost)).unzip();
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
            Place { after, basis, is_dependent: false, has_dependent: false }
        });
    }
    places
}
