//! The order of collectives. Two that ran side by side could begin in another order on each rank, and wait for ever.

use super::{Action, Plan, Step, Subplan};
use crate::op::Work;

impl Plan {
    /// Adds the edges that put all its collectives in one line: in the order in which they were added, unless edges
    /// say otherwise.
    pub(super) fn order_collectives(&mut self) {
        let mut has_any = vec![false; self.subplans.len()];
        for (id, subplan) in self.subplans.iter_mut().enumerate().rev() {
            let is_collective = |step: &Step| match step.action {
                Action::Child(child) => has_any[child as usize],
                Action::Work(Work::Collective(_)) => true,
                _ => false,
            };
            let marks: Vec<_> = subplan.steps.iter().map(is_collective).collect();
            if !subplan.order.iter().filter(|index| marks[**index as usize]).is_sorted() {
                subplan.order =
                    subplan.order_beginning_with((0..).zip(&marks).filter_map(|(index, is)| is.then_some(index)));
            }
            subplan.chain(&marks);
            has_any[id] = marks.contains(&true);
        }
    }
}

impl Subplan {
    /// A topological order that has each of `first` as early as it can, in turn.
    fn order_beginning_with(&self, first: impl Iterator<Item = u32>) -> Vec<u32> {
        let (mut order, mut is_seen) = (Vec::with_capacity(self.order.len()), vec![false; self.steps.len()]);
        for goal in first.chain(self.order.iter().copied()) {
            // Each step, and whether all that it depends on has been placed.
            let mut stack = vec![(goal, false)];
            while let Some((index, is_ready)) = stack.pop() {
                if is_ready {
                    order.push(index);
                } else if !std::mem::replace(&mut is_seen[index as usize], true) {
                    stack.push((index, true));
                    stack.extend(self.steps[index as usize].after.iter().rev().map(|earlier| (*earlier, false)));
                }
            }
        }
        order
    }

    /// Puts each marked step after the one before it in the order, unless a path does.
    fn chain(&mut self, marks: &[bool]) {
        // For each step, how many of the marked ones are that step or come before it.
        let (mut follows, mut count, mut last) = (vec![0; self.steps.len()], 0, 0);
        for &index in &self.order {
            let step = &mut self.steps[index as usize];
            let mut before = step.after.iter().map(|earlier| follows[*earlier as usize]).max().unwrap_or(0);
            if marks[index as usize] {
                if before < count {
                    step.after.insert(step.after.partition_point(|earlier| *earlier < last), last);
                }
                (count, before, last) = (count + 1, count + 1, index);
            }
            follows[index as usize] = before;
        }
    }
}
