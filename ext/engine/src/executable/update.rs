//! Giving an executable a whole new plan.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use super::params::Params;
use super::{Executable, State, Trace, build, check_flags};
use crate::Result;
use crate::plan::{Mismatch, Plan, Reason};

/// What came of offering an executable a new graph.
pub enum Outcome {
    Updated,
    Reinstantiated,
    Refused { reason: Reason, node: Option<Trace>, message: String },
}

impl Executable {
    /// Why [`Self::update`] would refuse `plan`.
    pub fn mismatch(&self, plan: &Plan) -> Option<Mismatch> {
        self.state().plan.mismatch(plan)
    }

    /// Takes on the settings of `plan`. If its shape differs, refuses or, when allowed to, starts afresh.
    pub fn update(&self, mut plan: Plan, may_reinstantiate: bool) -> Result<Outcome> {
        let mut state = self.state();
        plan.device.get_or_insert(self.device);
        let outcome = match state.plan.mismatch(&plan) {
            Some(Mismatch { reason, step, message }) if !may_reinstantiate || reason == Reason::Unsupported => {
                return Ok(Outcome::Refused { reason, node: step.map(|step| Trace::new(&plan, step)), message });
            }
            Some(_) => Outcome::Reinstantiated,
            None => Outcome::Updated,
        };
        check_flags(state.flags, &plan)?;
        // Launches never overlap, so the old and the new work can share scratch memory.
        plan.allocate_scratch(self.device, state.plan.arena())?;
        state.replace(plan, matches!(outcome, Outcome::Updated))?;
        self.node_count.store(state.plan.node_count(), Ordering::Relaxed);
        *self.blocks.lock() = state.holdings.blocks();
        self.has_blocks.store(!state.holdings.calls.is_empty(), Ordering::Relaxed);
        Ok(outcome)
    }
}

impl State {
    fn replace(&mut self, mut plan: Plan, is_same_shape: bool) -> Result<()> {
        keep_disabled(&self.plan, &mut plan, is_same_shape);
        let mut is_in_place = is_same_shape
            && !self.is_stale
            && plan.condition_defaults == self.plan.condition_defaults
            && self.built.suits(&plan);
        if is_in_place {
            let mut changed = plan.steps().filter(|(id, new)| !new.action.runs_as(&self.plan[*id].action));
            is_in_place = changed.all(|(id, new)| self.built.change(id, new, self.plan[id].is_active()));
            self.is_stale = !is_in_place;
        }
        if !is_in_place {
            let caution = self.built.caution().map(|learnt| if is_same_shape { learnt } else { Default::default() });
            self.built = build(self.device, &plan, self.flags, caution)?;
            self.is_stale = false;
        }
        if is_same_shape {
            self.lookup.note_update(&self.plan);
        } else {
            self.lookup = Default::default();
        }
        (self.params, self.users) = (Params::new(&plan), None);
        self.plan = plan;
        self.gather_holdings();
        Ok(())
    }
}

/// In a plan of another shape, a node is known by its label or else by its place and type.
fn keep_disabled(old: &Plan, new: &mut Plan, is_same_shape: bool) {
    let mut labels = HashSet::new();
    for (id, step) in old.steps().filter(|(_, step)| !step.is_enabled) {
        let in_place = new.levels.get_mut(id.level as usize).and_then(|level| level.steps.get_mut(id.index as usize));
        match (in_place, &step.note.label) {
            (Some(twin), _) if is_same_shape => twin.is_enabled = false,
            (_, Some(label)) => drop(labels.insert(&label.text)),
            (Some(twin), None) if twin.kind == step.kind && twin.note.label.is_none() => twin.is_enabled = false,
            _ => {}
        }
    }
    if labels.is_empty() {
        return;
    }
    for step in new.levels.iter_mut().flat_map(|level| &mut level.steps).filter(|step| step.kind.is_plain_work()) {
        step.is_enabled &= !step.note.label.as_ref().is_some_and(|label| labels.contains(&label.text));
    }
}
