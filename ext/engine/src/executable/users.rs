//! Which steps of a plan use which memory, so that a change need not go over all of them.

use std::collections::BTreeSet;

use crate::Buffer;
use crate::plan::{Plan, Step, StepId};

const FIRST_STEP: StepId = StepId { subplan: 0, index: 0 };

pub(super) struct Users {
    uses: BTreeSet<Use>,
    foreign: Vec<StepId>,
}

/// A view that a step uses. Views of a like size sort together, which bounds how far before a given byte one can
/// begin and still reach it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Use {
    allocation: u64,
    /// Its size in bytes, rounded up to a power of two.
    span: usize,
    offset: usize,
    step: StepId,
}

impl Use {
    pub fn new(step: StepId, view: &Buffer) -> Self {
        Self { allocation: view.allocation.id, span: view.bytesize().next_power_of_two(), offset: view.offset, step }
    }

    pub fn all_by(id: StepId, step: &Step) -> impl Iterator<Item = Self> {
        step.action.buffers().into_iter().map(move |view| Self::new(id, view))
    }
}

impl Users {
    pub fn new(plan: &Plan) -> Self {
        let foreign = plan.steps().filter(|(_, step)| step.action.foreign().is_some()).map(|(id, _)| id).collect();
        let uses = plan.steps().flat_map(|(id, step)| Use::all_by(id, step)).collect();
        Self { uses, foreign }
    }

    /// In the plan's order, the steps that may use any part of `views`, and perhaps some others. Foreign work always
    /// may.
    pub fn of<'a>(&self, views: impl Iterator<Item = &'a Buffer>) -> Vec<StepId> {
        let mut steps = self.foreign.clone();
        for view in views {
            let (allocation, start, end) = (view.allocation.id, view.offset, view.offset + view.bytesize());
            let from = |span, offset| Use { allocation, span, offset, step: FIRST_STEP };
            let span_above = |span: &usize| {
                let next = self.uses.range(from(span + 1, 0)..).next();
                next.filter(|next| next.allocation == allocation).map(|next| next.span)
            };
            for span in std::iter::successors(span_above(&0), span_above) {
                let near = self.uses.range(from(span, start.saturating_sub(span - 1))..from(span, end + 1));
                steps.extend(near.map(|found| found.step));
            }
        }
        steps.sort_unstable();
        steps.dedup();
        steps
    }

    /// Call when `steps` have come to use other views. `old` has at least the uses that they have lost.
    pub fn update(&mut self, plan: &Plan, old: impl IntoIterator<Item = Use>, steps: impl IntoIterator<Item = StepId>) {
        old.into_iter().for_each(|lost| _ = self.uses.remove(&lost));
        self.uses.extend(steps.into_iter().flat_map(|id| Use::all_by(id, &plan[id])));
    }
}
