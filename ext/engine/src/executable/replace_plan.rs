//! Giving an executable a whole new plan.

use std::collections::HashSet;
use std::sync::atomic::Ordering;

use super::params::Params;
use super::{Executable, State, build, check_flags, load_pdl_variants};
use crate::op::{Reason, Work};
use crate::passes::Schedule;
use crate::plan::{Mismatch, Plan, Trace};
use crate::queue::retry_after_gc;
use crate::{Caller, Graph, Result};

/// What came of offering an executable a new graph.
pub enum Outcome {
    Updated,
    Reinstantiated,
    Refused { reason: Reason, node: Option<Trace>, message: String },
}

impl Executable {
    /// Why [`Self::update`] would refuse `plan`.
    pub fn mismatch<C: Caller>(&self, caller: &C, plan: &Plan) -> Result<Option<Mismatch>, C::Error> {
        self.with_state(caller, |state| Ok(state.plan.mismatch(plan)))
    }

    /// Takes on the settings of `graph`. If its shape differs, refuses or, when allowed to, starts afresh.
    pub fn update<C: Caller>(&self, caller: &C, graph: &Graph, may_reinstantiate: bool) -> Result<Outcome, C::Error> {
        retry_after_gc(caller, || {
            let plan = Plan::lower(graph)?;
            if self.is_optimized {
                load_pdl_variants(caller, plan.programs())?;
            }
            // Another thread may be past its own look for blocks, and about to launch the new ones.
            if plan.steps().any(|(_, step)| matches!(step.action.work(), Some(Work::Host(_)))) {
                caller.start_dispatcher()?;
            }
            let outcome = caller.without_gvl(|| self.replace_plan(plan, may_reinstantiate))?;
            self.fuse_more(caller).map(|()| outcome)
        })
    }

    fn replace_plan(&self, mut plan: Plan, may_reinstantiate: bool) -> Result<Outcome> {
        let mut state = self.state.lock();
        let outcome = match state.plan.mismatch(&plan) {
            Some(Mismatch { reason, step, message }) if !may_reinstantiate || reason == Reason::Unsupported => {
                return Ok(Outcome::Refused { reason, node: step.map(|step| Trace::new(&plan, step)), message });
            }
            Some(_) => Outcome::Reinstantiated,
            None => Outcome::Updated,
        };
        plan.device = Some(self.device);
        check_flags(state.flags, &plan)?;
        if self.is_optimized {
            plan.separate_workspaces();
        }
        // Launches never overlap, so the old and the new work can share scratch memory.
        match &state.pool {
            Some(pool) => plan.share_scratch(self.device, &pool.memory)?,
            None => plan.allocate_scratch(self.device, state.plan.arena.as_ref())?,
        }
        state.replace(plan, matches!(outcome, Outcome::Updated))?;
        self.node_count.store(state.plan.node_count(), Ordering::Relaxed);
        self.note_blocks(&state);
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
            let changed = plan.steps().filter(|(id, new)| !new.action.runs_as(&self.plan[*id].action));
            is_in_place = self.built.change(&plan, changed.map(|(id, _)| (id, self.plan[id].is_active())));
            self.is_stale = !is_in_place;
        }
        if !is_in_place {
            let restrictions =
                self.built.restrictions().map(|learnt| if is_same_shape { learnt } else { learnt.for_other_shape() });
            let schedule = restrictions.map(|restrictions| Schedule::derive(&plan, restrictions));
            self.built = build(self.device, &plan, self.flags, schedule)?;
            self.is_stale = false;
        }
        if is_same_shape {
            self.lookup.note_update(&self.plan);
        } else {
            self.lookup = Default::default();
        }
        (self.params, self.users) = (Params::new(&plan), None);
        self.plan = plan;
        self.gather_resources();
        Ok(())
    }
}

/// In a plan of another shape, a node is known by its label or else by its place and type.
fn keep_disabled(old: &Plan, new: &mut Plan, is_same_shape: bool) {
    let mut labels = HashSet::new();
    for (id, step) in old.steps().filter(|(_, step)| !step.is_enabled) {
        let in_place =
            new.subplans.get_mut(id.subplan as usize).and_then(|subplan| subplan.steps.get_mut(id.index as usize));
        match (in_place, &step.meta.label) {
            (Some(counterpart), _) if is_same_shape => counterpart.is_enabled = false,
            (_, Some(label)) => drop(labels.insert(&label.text)),
            (Some(counterpart), None) if counterpart.kind == step.kind && counterpart.meta.label.is_none() => {
                counterpart.is_enabled = false
            }
            _ => {}
        }
    }
    if labels.is_empty() {
        return;
    }
    for step in new.subplans.iter_mut().flat_map(|subplan| &mut subplan.steps).filter(|step| step.kind.is_plain) {
        step.is_enabled &= !step.meta.label.as_ref().is_some_and(|label| labels.contains(&label.text));
    }
}
