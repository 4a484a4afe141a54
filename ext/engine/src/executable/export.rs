//! A back end's own graph, for other libraries to look at.

use super::interruptibly;
use crate::backend::{Handle, Object};
use crate::plan::Plan;
use crate::queue::retry_after_gc;
use crate::release::Deferred;
use crate::{Caller, Device, Graph, Result};

pub struct Export {
    object: Deferred<Box<dyn Object>>,
    /// Keeps alive all that the back end's graph points to.
    plan: Plan,
}

impl Export {
    /// `fallback` is the device for a graph that names none.
    pub fn new<C: Caller>(caller: &C, graph: &Graph, fallback: Device) -> Result<Self, C::Error> {
        retry_after_gc(caller, || interruptibly(caller, Plan::lower(graph)?, move |plan| Self::build(plan, fallback)))
    }

    fn build(mut plan: Plan, fallback: Device) -> Result<Self> {
        let device = plan.device.unwrap_or(fallback);
        plan.check_allocating_work(false)?;
        plan.allocate_scratch(device, None)?;
        // Another library can launch the graph, on streams and at times that the gem does not see.
        for buffer in plan.steps().flat_map(|(_, step)| step.action.buffers()).filter(|buffer| !buffer.is_scratch()) {
            buffer.expose()?;
        }
        Ok(Self { object: Deferred::new(device.backend().export(device, &plan)?), plan })
    }

    pub fn handle(&self) -> Handle {
        self.object.handle()
    }

    /// Whether the graph that it was made from is still as it was.
    pub fn shows(&self, graph: &Graph) -> bool {
        self.plan.revision == graph.revision()
    }
}
