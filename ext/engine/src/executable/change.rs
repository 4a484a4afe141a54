//! Changing an executable node by node. Each change makes new steps first, then commits them all or none.

use smallvec::SmallVec;

use super::users::Use;
use super::{Executable, State};
use crate::graph::{Kind, NodeRef, Test, Update};
use crate::optimize::touches_the_same;
use crate::plan::{Action, Resolver, Step, StepId};
use crate::queue::host::Call;
use crate::work::{Rewrite, Value};
use crate::{Buffer, Result};

pub(super) type Steps = SmallVec<[(StepId, Step); 1]>;

impl Executable {
    pub fn enable(&self, node: &NodeRef, is_enabled: bool) -> Result<()> {
        let state = &mut *self.state();
        let steps = state.lookup.steps(&state.plan, node)?.into_iter().map(|id| match &state.plan[id] {
            step if step.kind.is_plain_work() => Ok((id, Step { is_enabled, ..step.clone() })),
            step => bail!(
                Argument,
                "only kernels, copies and memsets can be disabled, but {} is of type :{}",
                step.describe(),
                step.kind.name()
            ),
        });
        let mut steps = steps.collect::<Result<Steps>>()?;
        state.commit(&mut steps)
    }

    /// The buffer that a copy node writes, whose dtype a snapshot for it must have.
    pub fn copy_target(&self, node: &NodeRef) -> Result<Option<Buffer>> {
        let state = &mut *self.state();
        let step = &state.plan[state.lookup.steps(&state.plan, node)?[0]];
        Ok(step.action.buffers().last().filter(|_| step.kind == Kind::Memcpy).cloned())
    }

    pub fn update_node(&self, node: &NodeRef, update: &Update) -> Result<()> {
        let state = &mut *self.state();
        let ids = state.lookup.steps(&state.plan, node)?;
        let mut steps =
            ids.into_iter().map(|id| Ok((id, state.updated(id, update.clone())?))).collect::<Result<Steps>>()?;
        state.plan.check_scratch_uses(steps.iter().map(|(id, step)| (*id, step)))?;
        state.commit(&mut steps)?;

        state.params.note_replaced(&state.plan, &steps);
        let (id, old) = &steps[0];
        let is_replaced = update.event.is_some() || update.block.is_some() || update.work.kernel.is_some();
        if is_replaced || !old.action.buffers().eq(state.plan[*id].action.buffers()) {
            state.outdate_holdings(steps.len());
        }
        if let Some(block) = update.block {
            for (id, _) in &steps {
                let place = state.users().hosts_before(*id);
                self.blocks.lock()[place] = block;
            }
        }
        Ok(())
    }
}

impl State {
    fn updated(&self, at: StepId, mut update: Update) -> Result<Step> {
        let step = &self.plan[at];
        update.check_fits(step.kind)?;
        self.resolve(at, &mut update)?;
        let action = match (&step.action, update.test, update.event) {
            (Action::Work(work), ..) => Action::Work(work.changed(update.work)?),
            (Action::Branch { flow, test: Test::Buffer(_), bodies }, Some(test @ Test::Buffer(_)), _) => {
                test.check()?;
                Action::Branch { flow: *flow, test, bodies: bodies.clone() }
            }
            (_, Some(_), _) => {
                bail!(Argument, "update_node can only replace one buffer condition by another; use update or recapture")
            }
            (Action::Record(_), _, Some(event)) => Action::Record(event),
            (Action::Wait(_), _, Some(event)) => Action::Wait(event),
            (Action::Host(call), ..) => Action::Host(update.block.map_or(*call, Call::new)),
            (unchanged, ..) => unchanged.clone(),
        };
        let event_device =
            if let Action::Record(event) | Action::Wait(event) = &action { Some(event.device()) } else { None };
        let test_device =
            if let Action::Branch { test, .. } = &action { test.buffer().map(Buffer::device) } else { None };
        if let Some(device) = action.work().map(|work| work.device()).or(test_device).or(event_device) {
            self.device.expect("the executable", device, "the replacement")?;
        }
        check_direction(step, &action)?;
        let mut step = Step { action, ..step.clone() };
        step.note.label = update.label.unwrap_or(step.note.label);
        Ok(step)
    }

    /// Turns the scratch, Conditions and params that the user named into this executable's own.
    fn resolve(&self, at: StepId, update: &mut Update) -> Result<()> {
        let mut resolver = Resolver { plan: &self.plan, at };
        let changes = &mut update.work;
        let mut buffers: Vec<_> = [&mut changes.from, &mut changes.to, &mut changes.buffer]
            .into_iter()
            .chain(&mut changes.gemm.matrices)
            .flatten()
            .collect();
        let mut scalars: Vec<_> = changes
            .shape
            .scalars_mut()
            .chain(&mut changes.value)
            .chain(changes.gemm.factors.iter_mut().flatten())
            .collect();
        for arg in changes.args.iter_mut().flatten() {
            match arg {
                Value::Buffer(buffer) => buffers.push(buffer),
                Value::Scalar(scalar) => scalars.push(scalar),
                Value::Condition(condition) => *condition = resolver.condition(condition)?.unwrap_or(*condition),
                Value::Null | Value::Bytes(_) => {}
            }
        }
        if let Some(Test::Buffer(buffer)) = &mut update.test {
            buffers.push(buffer);
        }
        for buffer in buffers {
            if let Some(own) = resolver.buffer(buffer)? {
                *buffer = own;
            }
        }
        let mut introduced = Vec::new();
        for scalar in scalars {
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
        self.publish(steps.iter().map(|(id, old)| (*id, old.is_active()))).inspect_err(|_| self.swap(steps))?;
        for (id, old) in steps.iter() {
            self.lookup.note_replaced(&self.plan, *id, old);
            if let Some(users) = &mut self.users {
                users.update(&self.plan, Use::all_by(*id, old), [*id]);
            }
        }
        Ok(())
    }

    /// Tells the back end of steps that have changed in the plan, and whether each was active before.
    #[inline]
    pub(super) fn publish(&mut self, mut steps: impl Iterator<Item = (StepId, bool)>) -> Result<()> {
        let built = &self.built;
        self.is_stale = self.is_stale || !steps.all(|(id, was_active)| built.change(id, &self.plan[id], was_active));
        if self.is_stale { self.rebuild() } else { Ok(()) }
    }

    fn swap(&mut self, steps: &mut Steps) {
        steps.iter_mut().for_each(|(id, step)| std::mem::swap(&mut self.plan[*id], step));
    }
}

pub(super) fn check_direction(old: &Step, new: &Action) -> Result<()> {
    match (old.action.direction(), new.direction()) {
        (Some(was), Some(is)) if was != is => {
            bail!(Argument, "an executable's copy cannot change from {was} to {is}; use recapture")
        }
        _ => Ok(()),
    }
}
