//! An instantiated plan.

use std::sync::Arc;

use engine::backend::{Handle, Instance, Object};
use engine::plan::{Plan, Step, StepId};
use engine::runtime::unique_id;
use engine::{Device, Result};
use parking_lot::Mutex;

use crate::scheduler::Scheduler;
use crate::script::Script;

pub struct Replay {
    handle: Handle,
    device: Device,
    scheduler: &'static Scheduler,
    /// What the next launch runs. Queued launches share it, so a change copies it first and leaves them alone.
    script: Mutex<Arc<Script>>,
}

impl Replay {
    pub fn new(scheduler: &'static Scheduler, device: Device, plan: &Plan) -> Self {
        Self { handle: unique_id(), device, scheduler, script: Mutex::new(Arc::new(Script::new(plan))) }
    }
}

impl Object for Replay {
    fn handle(&self) -> Handle {
        self.handle
    }
}

impl Instance for Replay {
    fn launch(&self, stream: Handle, times: u64) -> Result<u64> {
        (0..times).for_each(|_| self.scheduler.queue(self.device, stream, self.script.lock().clone()));
        Ok(times)
    }

    /// There is nowhere to upload to.
    fn upload(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn change(&self, id: StepId, step: &Step, _: bool) -> bool {
        let mut script = self.script.lock();
        let own = &mut Arc::make_mut(&mut script).subplans[id.subplan as usize].steps[id.index as usize];
        *own = Step { after: std::mem::take(&mut own.after), ..step.clone() };
        true
    }
}
