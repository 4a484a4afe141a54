//! Giving independent calls to a library separate workspaces, so that they can run side by side.
//!
//! This only chooses which of them share memory. The edges that sharing needs are then found as for any scratch.

use rustc_hash::FxHashSet;

use crate::plan::{Plan, StepId};

/// Each takes the memory of a workspace.
const MAX_WORKSPACES: usize = 4;

impl Plan {
    /// Call before its scratch memory is allocated.
    pub(crate) fn separate_workspaces(&mut self) {
        let needs_one =
            |(_, step): &(StepId, &crate::plan::Step)| step.action.work().is_some_and(|it| it.op().needs_workspace());
        if self.steps().filter(needs_one).nth(1).is_some() {
            let pools = (0..self.subplans.len() as u32).flat_map(|subplan| self.choose_workspaces(subplan)).collect();
            self.divide_scratch(&pools);
        }
    }

    /// A step takes the workspace of one that it waits for anyway, if there is any.
    fn choose_workspaces(&self, subplan: u32) -> Vec<(StepId, u8)> {
        // For each workspace in use, the allocations that hold something computed after its last use began.
        let (mut chosen, mut results) = (Vec::new(), Vec::<Option<FxHashSet<u64>>>::new());
        for id in self.subplans[subplan as usize].order.iter().map(|&index| StepId { subplan, index }) {
            let Some(op) = self[id].action.work().map(|work| work.op()) else { continue };
            let Some(effects) = op.effects().ok().filter(|effects| !effects.cost.is_large) else {
                // It keeps its order against all other steps, so everything after it may share again.
                results.clear();
                continue;
            };
            let written = || effects.accesses.iter().filter(|(_, it)| *it).map(|(buffer, _)| buffer.allocation.id);
            let follows =
                |after: &FxHashSet<u64>| effects.accesses.iter().any(|(it, _)| after.contains(&it.allocation.id));
            if op.needs_workspace() {
                results.iter_mut().for_each(|after| drop(after.take_if(|after| follows(after))));
                let free = results.iter().position(Option::is_none).unwrap_or(results.len());
                let pool = if free < MAX_WORKSPACES { free } else { chosen.len() % MAX_WORKSPACES };
                results.resize(results.len().max(pool + 1), None);
                results[pool] = Some(written().collect());
                chosen.push((id, pool as u8));
            } else {
                results.iter_mut().flatten().filter(|after| follows(after)).for_each(|after| after.extend(written()));
            }
        }
        chosen
    }
}
