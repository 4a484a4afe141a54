//! An instantiated plan.

use std::sync::Arc;

use engine::Result;
use engine::backend::{Handle, Instance, Object};
use engine::plan::{Action, Plan, Step, StepId};
use engine::runtime::unique_id;
use engine::work::Launch;
use parking_lot::Mutex;

use crate::scheduler::Scheduler;
use crate::script::Script;

pub struct Replay {
    handle: Handle,
    scheduler: &'static Scheduler,
    /// Queued launches share it, so a change copies it first and leaves them alone.
    script: Mutex<Arc<Script>>,
}

impl Replay {
    pub fn new(scheduler: &'static Scheduler, plan: &Plan) -> Self {
        Self { handle: unique_id(), scheduler, script: Mutex::new(Arc::new(Script::new(plan))) }
    }

    fn edit(&self, id: StepId, editing: impl FnOnce(&mut Step)) {
        editing(&mut Arc::make_mut(&mut self.script.lock()).levels[id.level as usize].steps[id.index as usize]);
    }
}

impl Object for Replay {
    fn handle(&self) -> Handle {
        self.handle
    }
}

impl Instance for Replay {
    fn launch(&self, stream: Handle, times: u64) -> Result<u64> {
        (0..times).for_each(|_| self.scheduler.queue(stream, self.script.lock().clone()));
        Ok(times)
    }

    /// There is nowhere to upload to.
    fn upload(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn change(&self, id: StepId, step: &Step, _: bool) -> bool {
        self.edit(id, |own| *own = Step { after: std::mem::take(&mut own.after), ..step.clone() });
        // Like the driver it keeps a copy of the arguments, which leaves the engine free to change its own in place.
        step.action.launch().is_none_or(|launch| self.change_arguments(id, launch))
    }

    fn change_arguments(&self, id: StepId, launch: &Launch) -> bool {
        self.edit(id, |own| own.action = Action::Work(launch.clone().into()));
        true
    }
}
