//! The order of collectives. Two that ran side by side could begin in another order on each rank, and wait for ever.

use super::{Action, Plan};

impl Plan {
    /// Adds the edges that put all its collectives in one line, in the order in which they were added.
    pub(super) fn order_collectives(&mut self) {
        let mut has_any = vec![false; self.subplans.len()];
        for (id, subplan) in self.subplans.iter_mut().enumerate().rev() {
            // For each step, how many of the collectives so far are that step or come before it.
            let (mut follows, mut count, mut last) = (vec![0; subplan.steps.len()], 0, 0);
            for &index in &subplan.order {
                let step = &mut subplan.steps[index as usize];
                let mut before = step.after.iter().map(|earlier| follows[*earlier as usize]).max().unwrap_or(0);
                let is_nested = matches!(step.action, Action::Child(child) if has_any[child as usize]);
                if is_nested || step.action.communicator().is_some() {
                    if before < count {
                        step.after.insert(step.after.partition_point(|earlier| *earlier < last), last);
                    }
                    (count, before, last) = (count + 1, count + 1, index);
                }
                follows[index as usize] = before;
            }
            has_any[id] = count > 0;
        }
    }
}
