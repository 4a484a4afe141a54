//! An instantiated plan.

use std::sync::Arc;

use engine::Result;
use engine::backend::{Handle, Instance, Knob, Object};
use engine::plan::{Action, Plan, Step, StepId};
use engine::runtime::unique_id;
use engine::work::Launch;
use parking_lot::Mutex;
use ptx::Parameter;

use crate::scheduler::Scheduler;
use crate::script::Script;

pub struct Replay {
    handle: Handle,
    scheduler: &'static Scheduler,
    script: Current,
}

/// The script that the next launch runs. Queued launches share it, so a change copies it first and leaves them alone.
#[derive(Clone)]
struct Current(Arc<Mutex<Arc<Script>>>);

struct Argument {
    script: Current,
    id: StepId,
    launch: Launch,
    parameter: Parameter,
}

impl Replay {
    pub fn new(scheduler: &'static Scheduler, plan: &Plan) -> Self {
        Self { handle: unique_id(), scheduler, script: Current(Arc::new(Mutex::new(Arc::new(Script::new(plan))))) }
    }
}

impl Current {
    fn edit(&self, id: StepId, editing: impl FnOnce(&mut Step)) -> bool {
        editing(&mut Arc::make_mut(&mut self.0.lock()).levels[id.level as usize].steps[id.index as usize]);
        true
    }

    fn put(&self, id: StepId, launch: Launch) -> bool {
        self.edit(id, |own| own.action = Action::Work(launch.into()))
    }
}

impl Object for Replay {
    fn handle(&self) -> Handle {
        self.handle
    }
}

impl Instance for Replay {
    fn launch(&self, stream: Handle, times: u64) -> Result<u64> {
        (0..times).for_each(|_| self.scheduler.queue(stream, self.script.0.lock().clone()));
        Ok(times)
    }

    /// There is nowhere to upload to.
    fn upload(&self, _: Handle) -> Result<()> {
        Ok(())
    }

    fn change(&self, id: StepId, step: &Step, _: bool) -> bool {
        // Like the driver it keeps a copy of the arguments, which leaves the engine free to change its own in place.
        let action = step.action.launch().map_or_else(|| step.action.clone(), |it| Action::Work(it.clone().into()));
        self.script.edit(id, |own| *own = Step { after: std::mem::take(&mut own.after), action, ..step.clone() })
    }

    fn change_arguments(&self, id: StepId, launch: &Launch) -> bool {
        self.script.put(id, launch.clone())
    }

    fn knob(&self, id: StepId, launch: &Launch, parameter: &Parameter) -> Option<Box<dyn Knob>> {
        let (script, launch, parameter) = (self.script.clone(), launch.clone(), parameter.clone());
        Some(Box::new(Argument { script, id, launch, parameter }))
    }
}

impl Knob for Argument {
    fn turn(&mut self, bits: u64) -> bool {
        self.script.put(self.id, self.launch.with_bits(&self.parameter, bits))
    }
}
