//! Changing an executable node by node. Each change makes new steps first, then commits them all or none.

use smallvec::SmallVec;

use super::users::Use;
use super::{Executable, State, load_pdl_variants};
use crate::graph::{NodePatch, NodeRef};
use crate::op::{Kind, Predicate, Setting, Settings, Work};
use crate::passes::touches_the_same;
use crate::plan::{Action, Resolver, Step, StepId};
use crate::{Buffer, Caller, Result};

pub(super) type Steps = SmallVec<[(StepId, Step); 1]>;

impl Executable {
    pub fn enable<C: Caller>(&self, caller: &C, node: &NodeRef, is_enabled: bool) -> Result<(), C::Error> {
        self.change(caller, |state| {
            let steps = state.lookup.steps(&state.plan, node)?.into_iter().map(|id| match &state.plan[id] {
                step if step.kind.is_plain => Ok((id, Step { is_enabled, ..step.clone() })),
                step => bail!(
                    Argument,
                    "only kernels, copies and memsets can be disabled, but {} is of type :{}",
                    step.describe(),
                    step.kind.name
                ),
            });
            let mut steps = steps.collect::<Result<Steps>>()?;
            state.commit(&mut steps)
        })
    }

    pub fn is_enabled<C: Caller>(&self, caller: &C, node: &NodeRef) -> Result<bool, C::Error> {
        self.with_state(caller, |state| Ok(state.plan[state.lookup.steps(&state.plan, node)?[0]].is_enabled))
    }

    /// The kind of a node and what it has now, which say how to read a patch for it.
    pub fn node_settings<C: Caller>(&self, caller: &C, node: &NodeRef) -> Result<(&'static Kind, Settings), C::Error> {
        self.with_state(caller, |state| {
            let step = &state.plan[state.lookup.steps(&state.plan, node)?[0]];
            Ok((step.kind, step.action.work().map(|work| work.op().settings()).unwrap_or_default()))
        })
    }

    pub fn update_node<C: Caller>(&self, caller: &C, node: &NodeRef, patch: &NodePatch) -> Result<(), C::Error> {
        if let Some(Setting::Kernel(kernel)) = patch.settings.get("kernel").filter(|_| self.is_optimized) {
            load_pdl_variants(caller, [kernel.program()].into_iter())?;
        }
        self.change(caller, |state| {
            let ids = state.lookup.steps(&state.plan, node)?;
            let mut steps =
                ids.into_iter().map(|id| Ok((id, state.patched(id, patch.clone())?))).collect::<Result<Steps>>()?;
            state.plan.check_scratch_uses(steps.iter().map(|(id, step)| (*id, step)))?;
            state.commit(&mut steps)?;

            state.params.note_replaced(&state.plan, &steps);
            let (id, old) = &steps[0];
            let is_kept =
                |it: &Setting| matches!(it, Setting::Kernel(_) | Setting::Event(_) | Setting::Communicator(_));
            let brings_more = patch.settings.values().any(is_kept);
            if brings_more || patch.block.is_some() || old.action.buffers() != state.plan[*id].action.buffers() {
                state.outdate_resources(steps.len());
            }
            for (_, old) in &steps {
                if let (Some(Work::Host(call)), Some(block)) = (old.action.work(), patch.block) {
                    let mut blocks = self.blocks.lock();
                    blocks.add(block);
                    blocks.remove(call.block);
                }
            }
            Ok(())
        })
    }
}

impl State {
    fn patched(&self, at: StepId, mut patch: NodePatch) -> Result<Step> {
        let step = &self.plan[at];
        let is_buffer = |predicate: &Predicate| predicate.buffer().is_some();
        if let (Action::Branch { predicate: old, .. }, Some(new)) = (&step.action, patch.predicate()?)
            && !(is_buffer(old) && is_buffer(&new))
        {
            bail!(Argument, "update_node can only replace one buffer condition by another; use update or recapture");
        }
        self.resolve(at, &mut patch.settings)?;
        let (action, device) = match (&step.action, patch.apply(step.kind, step.action.work())?, patch.predicate()?) {
            (_, Some(work), _) => (Action::Work(work.clone()), work.op().device()),
            (Action::Branch { kind, bodies, .. }, _, Some(predicate)) => {
                let device = predicate.buffer().map(Buffer::device);
                (Action::Branch { kind: *kind, predicate, bodies: bodies.clone() }, device)
            }
            (unchanged, ..) => (unchanged.clone(), None),
        };
        device.map(|device| self.device.expect("the executable", device, "the replacement")).transpose()?;
        check_replaceable(step, &action)?;
        let mut step = Step { action, ..step.clone() };
        step.meta.label = patch.label.unwrap_or(step.meta.label);
        Ok(step)
    }

    /// Turns the scratch, Conditions and params that the user named into this executable's own.
    fn resolve(&self, at: StepId, settings: &mut Settings) -> Result<()> {
        settings.rewrite(&mut Resolver { plan: &self.plan, at })?;
        let mut introduced = Vec::new();
        for scalar in settings.scalars_mut() {
            let Some(name) = scalar.param else { continue };
            introduced.push((name, scalar.number));
            let first = introduced.iter().find(|(other, _)| *other == name).map_or(scalar.number, |(_, first)| *first);
            let (default, value) = self.params.find(name).map_or((first, first), |param| (param.default, param.value));
            if default != scalar.number {
                bail!(Argument, "param :{name} has conflicting defaults: {default} and {}", scalar.number);
            }
            scalar.number = value;
        }
        Ok(())
    }

    /// Puts `steps` in place, leaving the old ones in `steps`. On an error the plan is as it was.
    pub(super) fn commit(&mut self, steps: &mut Steps) -> Result<()> {
        self.swap(steps);
        if self.built.schedule.is_some() && !steps.iter().all(|(id, old)| touches_the_same(old, &self.plan[*id])) {
            self.is_stale = self.is_stale || !self.built.suits(&self.plan);
        }
        self.push_to_backend(steps.iter().map(|(id, old)| (*id, old.is_active()))).inspect_err(|_| self.swap(steps))?;
        for (id, old) in steps.iter() {
            self.lookup.note_replaced(&self.plan, *id, old);
            if let Some(users) = &mut self.users {
                users.update(&self.plan, Use::all_by(*id, old), [*id]);
            }
        }
        Ok(())
    }

    /// Tells the back end of steps that have changed in the plan, and whether each was active before.
    pub(super) fn push_to_backend(&mut self, steps: impl Iterator<Item = (StepId, bool)>) -> Result<()> {
        self.is_stale = self.is_stale || !self.built.change(&self.plan, steps);
        if self.is_stale { self.rebuild() } else { Ok(()) }
    }

    fn swap(&mut self, steps: &mut Steps) {
        steps.iter_mut().for_each(|(id, step)| std::mem::swap(&mut self.plan[*id], step));
    }
}

pub(super) fn check_replaceable(old: &Step, new: &Action) -> Result<()> {
    old.action.work().zip(new.work()).map_or(Ok(()), |(old, new)| old.op().check_replacement(new))
}
