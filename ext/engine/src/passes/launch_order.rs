//! A graph of just a few independent kernels, which are too short or too large to repay branches.
//!
//! They need no edge at all. The back end is asked to start each as soon as the one before has begun, which keeps them
//! in one of the driver's queues. The driver does not promise that order, and nothing relies on it.

use super::relax_edges::{Basis, Positions};
use super::{Place, Restrictions};
use crate::analysis::AccessAnalysis;
use crate::op::Work;
use crate::plan::{Plan, Step, StepId};

/// Beyond this many, branches are faster.
const MOST: usize = 8;

/// `None` if the plan is not such a graph.
pub(super) fn places(
    plan: &Plan,
    analysis: &AccessAnalysis,
    restrictions: &Restrictions,
) -> Option<Vec<Option<Place>>> {
    let [subplan] = &plan.subplans[..] else { return None };
    if !(2..=MOST).contains(&subplan.steps.len())
        || restrictions.is_refused
        || !restrictions.have_been_inactive.is_empty()
    {
        return None;
    }
    let mut footprints = Vec::new();
    for (position, &index) in subplan.order.iter().enumerate() {
        let Step { action, after, .. } = &plan[StepId { subplan: 0, index }];
        // Starting in order is an order too, so it is only for kernels that were captured in one line.
        let is_in_line = after[..] == subplan.order[position.saturating_sub(1)..position];
        let work @ Work::Launch(launch) = action.work()? else { return None };
        let footprint = analysis.of_work(work).ok()?.footprint;
        let is_free = footprints.iter().all(|earlier| footprint.conflict(earlier).is_none());
        // A kernel with a loop may run for any time, and gets a branch. A fixed order would override priorities.
        if !is_in_line
            || !is_free
            || launch.configured.scheduling.priority.is_some()
            || launch.kernel_effects().ok()?.has_loop
            || !launch.kernel().program().device().card().has_pdl()
        {
            return None;
        }
        footprints.push(footprint);
    }
    Some(footprints.iter().map(|_| Some(Place::new(Positions::new(), Basis::Branches))).collect())
}
