//! Having a back end build a plan.

use std::sync::Arc;

use crate::backend::Instance;
use crate::passes::{Restrictions, Schedule};
use crate::plan::{Action, Plan, Step, StepId};
use crate::queue::beside_queued_work;
use crate::release::Deferred;
use crate::{Caller, Device, Error, Program, Result};

const AUTO_FREE: u64 = 1;
pub(super) const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;
const ALL_FLAGS: u64 = 15;
/// The driver takes about 10 ms over this many.
const MANY_STEPS: usize = 4096;

pub(super) struct Built {
    pub instance: Box<dyn Instance>,
    /// The edges that the instance has in place of the plan's, if it is optimized.
    pub schedule: Option<Schedule>,
    /// The driver's instance goes on referring to the kernels that it was first made with.
    _programs: Vec<Program>,
}

pub(super) fn build(
    device: Device,
    plan: &Plan,
    flags: u64,
    mut schedule: Option<Schedule>,
) -> Result<Arc<Deferred<Built>>> {
    plan.check_allocating_work(true)?;
    let mut programs = Vec::<Program>::new();
    plan.programs().for_each(|program| {
        if programs.last().is_none_or(|last| last.id() != program.id()) {
            programs.push(program.clone());
        }
    });
    let instantiate = |plan: &Plan| device.backend().instantiate(device, plan, flags & !UPLOAD);
    let instance = loop {
        let Some(schedule) = &mut schedule else { break instantiate(plan)? };
        match instantiate(&schedule.apply(plan)) {
            Err(error @ Error::Driver { .. }) => *schedule = schedule.plainer(plan, &error).ok_or(error)?,
            outcome => break outcome?,
        }
    };
    Ok(Arc::new(Deferred::new(Built { instance, schedule, _programs: programs })))
}

/// Builds something of the back end's from `plan`, in a way that an interrupt can end if it may take long.
pub(super) fn interruptibly<C: Caller, T: Send + 'static>(
    caller: &C,
    plan: Plan,
    build: impl FnOnce(Plan) -> Result<T> + Send + 'static,
) -> Result<T, C::Error> {
    if plan.step_count() > MANY_STEPS {
        caller.on_worker(|| build(plan))
    } else {
        beside_queued_work(caller, || build(plan))
    }
}

impl Built {
    /// For building it again.
    pub fn restrictions(&self) -> Option<Restrictions> {
        self.schedule.as_ref().map(|schedule| schedule.restrictions.clone())
    }

    /// Whether its edges are right for `plan`, which has the shape of the one that it was built from.
    pub fn suits(&self, plan: &Plan) -> bool {
        self.schedule.as_ref().is_none_or(|schedule| schedule.suits(plan))
    }

    /// Tells the back end of steps that have changed in `plan`, and whether each was active before; false if it must be
    /// built again. The steps must touch what they did, or else the plan must pass [`Self::suits`].
    pub fn change(&self, plan: &Plan, mut steps: impl Iterator<Item = (StepId, bool)>) -> bool {
        match &self.schedule {
            None => steps.all(|(id, was_active)| self.instance.change(id, &plan[id], was_active)),
            Some(schedule) => schedule.change(self.instance.as_ref(), plan, steps),
        }
    }
}

pub(super) fn check_flags(flags: u64, plan: &Plan) -> Result<()> {
    if flags > ALL_FLAGS {
        bail!(
            Argument,
            "flags: {flags} is not a sum of 1 (auto free), 2 (upload), 4 (device launch) and 8 (node priority)"
        );
    }
    if flags & DEVICE_LAUNCH == 0 {
        return Ok(());
    }
    if flags & AUTO_FREE != 0 {
        bail!(Argument, "flags 1 (auto free) and 4 (device launch) cannot be combined");
    }
    let is_fit = |step: &Step| step.kind.is_plain || matches!(step.action, Action::Child(_) | Action::Join);
    if let Some((_, step)) = plan.steps().find(|(_, step)| !is_fit(step)) {
        bail!(Argument, "flag 4 (device launch) allows only kernels, copies and memsets, not {}", step.describe());
    }
    if !plan.steps().any(|(_, step)| step.action.work().is_some_and(|work| !work.op().is_empty())) {
        bail!(Argument, "flag 4 (device launch) needs a graph with some work in it");
    }
    Ok(())
}
