//! Finding the plan's own scratch buffers and Conditions.

use super::{Plan, StepId, Subplan};
use crate::op::{Condition, Rewrite};
use crate::{Buffer, Result};

/// Turns a graph's scratch buffers and Conditions into the plan's own, as the step `at` sees them.
pub(crate) struct Resolver<'a> {
    pub plan: &'a Plan,
    pub at: StepId,
}

impl Resolver<'_> {
    fn subplans(&self) -> impl Iterator<Item = &Subplan> {
        self.plan.lineage(self.at).map(|step| &self.plan.subplans[step.subplan as usize])
    }
}

impl Rewrite for Resolver<'_> {
    fn buffer(&mut self, buffer: &Buffer) -> Result<Option<Buffer>> {
        if !buffer.is_scratch() {
            return Ok(None);
        }
        match self.subplans().find_map(|subplan| subplan.scratch.get(&buffer.allocation.id)) {
            Some(own) => Ok(Some(buffer.moved(0, own))),
            None => bail!(
                InvalidOperation,
                "{} uses {buffer} that neither its graph nor one around it allocates",
                self.plan[self.at].describe()
            ),
        }
    }

    fn condition(&mut self, condition: &Condition) -> Result<Option<Condition>> {
        match self.subplans().find_map(|subplan| subplan.conditions.get(&condition.id)) {
            Some(index) => Ok(Some(Condition { id: *index as u64, ..*condition })),
            None => bail!(
                InvalidOperation,
                "{} sets a Condition that drives no if, while or switch node in its graph or one around it",
                self.plan[self.at].describe()
            ),
        }
    }
}
