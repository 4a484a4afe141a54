//! An instantiated driver graph.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUgraphExec};
use engine::Result;
use engine::backend::{Handle, Instance, Object};
use engine::op::{EventOp, Predicate, Work};
use engine::plan::{Action, Step, StepId};

use crate::builder::{DriverGraph, Lowered, host_params};
use crate::call::{Call, NodeAttributes};
use crate::inspect::LaunchAttributes;

pub struct DriverInstance {
    instance: Handle,
    /// Kept because the driver names an instance's nodes by those of the graph that it came from.
    graph: DriverGraph,
}

impl DriverInstance {
    /// The graph's context must be current.
    pub fn new(graph: DriverGraph, flags: u64) -> Result<Self> {
        let mut instance = null_mut();
        // SAFETY: live handles, and a pointer to a local.
        unsafe { driver!(cuGraphInstantiateWithFlags(&mut instance, graph.handle() as _, flags))? };
        Ok(Self { instance: instance as Handle, graph })
    }

    fn raw(&self) -> CUgraphExec {
        self.instance as CUgraphExec
    }

    /// The context must be current: without one, the driver crashes in these calls.
    fn try_change(&self, lowered: &Lowered, step: &Step, was_active: bool) -> Result<bool> {
        let (context, is_active) = (self.graph.context, step.is_active());
        let is_fill = |variant| variant == &std::mem::discriminant(&context.builtins.idle_fill());
        match (lowered, &step.action) {
            (Lowered::Command(node, variant), _) if !step.is_active() && is_fill(variant) => {
                context.builtins.idle_fill().put_into(self.raw(), *node as _, context)?
            }
            // A replay may fault once the driver has disabled such a node.
            (Lowered::Launch { attributes, .. }, _) if !step.is_active() && attributes.is_cooperative() => {
                return Ok(false);
            }
            (Lowered::Launch { node, is_dependent: false, .. } | Lowered::Command(node, _), _) if !is_active => {
                self.enable(*node, false)?
            }
            (Lowered::Launch { node, attributes, is_dependent }, Action::Work(Work::Launch(launch)))
                if is_active && NodeAttributes::of(launch) == *attributes =>
            {
                let bytes = launch.parameter_bytes(&self.graph.conditions);
                Call::of_node(launch, &bytes, *is_dependent)?.put_into(self.raw(), *node as _)?;
                if !was_active {
                    self.enable(*node, true)?;
                }
            }
            (Lowered::Command(node, variant), Action::Work(work)) => {
                let command = context.builtins.command(work)?;
                if std::mem::discriminant(&command) != *variant {
                    return Ok(false);
                }
                command.put_into(self.raw(), *node as _, context)?;
                if !was_active && !is_fill(variant) {
                    self.enable(*node, true)?;
                }
            }
            (Lowered::Child(node, Some(kept)), Action::Work(Work::Gemm(gemm))) if is_active => {
                let _relaxed = context.enter()?.relaxed();
                return self.change_child(*node, kept, context.blas.capture(gemm)?.raw());
            }
            (Lowered::Child(node, Some(kept)), Action::Work(Work::Foreign(foreign))) => match *foreign.graph() {
                Some(child) if !foreign.allocates() => return self.change_child(*node, kept, child as _),
                _ => return Ok(false),
            },
            (Lowered::Allocating(id), Action::Work(Work::Foreign(foreign))) => return Ok(foreign.id == *id),
            (Lowered::Fixed, Action::Work(Work::Foreign(foreign))) => return Ok(foreign.kinds().is_empty()),
            (Lowered::Node(node), Action::Work(work)) => return self.change_plain(*node as _, work),
            (Lowered::Setters { condition, nodes }, Action::Branch { predicate: Predicate::Buffer(buffer), .. }) => {
                let setter = context.builtins.set_condition(*condition, buffer);
                nodes.iter().try_for_each(|node| setter.put_into(self.raw(), *node as _, context))?;
            }
            (Lowered::Fixed, Action::Work(_)) => return Ok(!is_active),
            (Lowered::Fixed, Action::Empty | Action::Join | Action::Child(_)) => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn change_plain(&self, node: sys::CUgraphNode, work: &Work) -> Result<bool> {
        // SAFETY: live handles, and a pointer to a local that the driver copies from during the call.
        unsafe {
            match work {
                Work::Host(call) => driver!(cuGraphExecHostNodeSetParams(self.raw(), node, &host_params(call.id)))?,
                Work::Event(EventOp::Record(event)) => {
                    driver!(cuGraphExecEventRecordNodeSetEvent(self.raw(), node, event.handle() as _))?
                }
                Work::Event(EventOp::Wait(event)) => {
                    driver!(cuGraphExecEventWaitNodeSetEvent(self.raw(), node, event.handle() as _))?
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// The node keeps the launch attributes that it was made with, so `child` must have the same.
    fn change_child(&self, node: Handle, kept: &LaunchAttributes, child: sys::CUgraph) -> Result<bool> {
        if LaunchAttributes::of(child).as_ref() != Some(kept) {
            return Ok(false);
        }
        // SAFETY: live handles. The driver copies the child's settings during the call.
        unsafe { driver!(cuGraphExecChildGraphNodeSetParams(self.raw(), node as _, child)) }.map(|()| true)
    }

    fn enable(&self, node: Handle, is_enabled: bool) -> Result<()> {
        // SAFETY: live handles.
        unsafe { driver!(cuGraphNodeSetEnabled(self.raw(), node as _, is_enabled.into())) }
    }
}

impl Object for DriverInstance {
    fn handle(&self) -> Handle {
        self.instance
    }
}

impl Instance for DriverInstance {
    fn launch(&self, stream: Handle, times: u64) -> Result<u64> {
        let _current = self.graph.context.enter()?;
        // SAFETY: live handles.
        let launch = || unsafe { driver!(cuGraphLaunch(self.raw(), stream as _)) };
        launch()?;
        Ok(1 + (1..times).take_while(|_| launch().is_ok()).count() as u64)
    }

    fn upload(&self, stream: Handle) -> Result<()> {
        let _current = self.graph.context.enter()?.relaxed();
        // SAFETY: live handles.
        unsafe { driver!(cuGraphUpload(self.raw(), stream as _)) }
    }

    fn change(&self, id: StepId, step: &Step, was_active: bool) -> bool {
        let lowered = &self.graph.lowered[id.subplan as usize][id.index as usize];
        self.graph.context.enter().and_then(|_current| self.try_change(lowered, step, was_active)).unwrap_or(false)
    }
}

impl Drop for DriverInstance {
    fn drop(&mut self) {
        let _current = self.graph.context.enter().map(crate::context::Current::relaxed);
        // SAFETY: the instance is this value's own.
        unsafe { driver_status!(cuGraphExecDestroy(self.raw())) };
    }
}
