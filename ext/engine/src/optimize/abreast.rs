//! A graph of just a few independent kernels, which are too short or too large to repay branches.
//!
//! They need no edge at all. The back end is asked to start each as soon as the one before has begun, which keeps them
//! in one of the driver's queues. The driver does not promise that order, and nothing relies on it.

use super::order::{Basis, Positions};
use super::programmatic::FIRST_MAJOR;
use super::survey::Survey;
use super::{Caution, Place};
use crate::plan::{Plan, Step, StepId};
use crate::work::Work;

/// Beyond this many, branches are faster.
const MOST: usize = 8;

/// `None` if the plan is not such a graph.
pub(super) fn places(plan: &Plan, survey: &Survey, caution: &Caution) -> Option<Vec<Option<Place>>> {
    let [level] = &plan.levels[..] else { return None };
    if !(2..=MOST).contains(&level.steps.len()) || caution.is_refused || !caution.have_been_idle.is_empty() {
        return None;
    }
    let mut footprints = Vec::new();
    for (position, &index) in level.order.iter().enumerate() {
        let Step { action, after, .. } = &plan[StepId { level: 0, index }];
        // Starting in order is an order too, so it is only for kernels that were captured in one line.
        let is_in_line = after[..] == level.order[position.saturating_sub(1)..position];
        let work @ Work::Launch(launch) = action.work()? else { return None };
        let footprint = survey.weigh(work).ok()?.footprint;
        let is_free = footprints.iter().all(|earlier| footprint.clash(earlier).is_none());
        // A kernel with a loop may run for any time, and gets a branch.
        if !is_in_line || !is_free || launch.conduct().ok()?.has_loop || work.device().card().major < FIRST_MAJOR {
            return None;
        }
        footprints.push(footprint);
    }
    let place = |_| Some(Place { after: Positions::new(), basis: Basis::Branches, waits: false, is_awaited: false });
    Some(footprints.iter().map(place).collect())
}
