//! An instantiated driver graph.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUgraphExec};
use engine::Result;
use engine::backend::{Handle, Instance, Knob, Object};
use engine::graph::Test;
use engine::plan::{Action, Step, StepId};
use engine::work::{Launch, Work};
use ptx::Parameter;

use crate::builder::{DriverGraph, Lowered, host_params};
use crate::call::Call;
use crate::inspect::LaunchAttributes;
use crate::knob::DriverKnob;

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

    #[inline]
    fn raw(&self) -> CUgraphExec {
        self.instance as CUgraphExec
    }

    #[inline(always)]
    fn lowered(&self, id: StepId) -> &Lowered {
        &self.graph.lowered[id.level as usize][id.index as usize]
    }

    /// A kernel's node and its call, unless that takes scratch memory or a Condition.
    #[inline(always)]
    fn plain_call<'a>(&self, id: StepId, launch: &'a Launch) -> Option<(Handle, Call<'a>)> {
        let (node, function) = match self.lowered(id) {
            Lowered::Launch(node, _) => (*node, launch.kernel().function()),
            Lowered::Waiting(node, _) => (*node, launch.kernel().waiting_function()?),
            _ => return None,
        };
        Some((node, Call { function: function.handle, geometry: launch.geometry(), bytes: launch.complete_bytes()? }))
    }

    /// The context must be current.
    #[inline(always)]
    fn launch_once(&self, stream: Handle) -> Result<()> {
        // SAFETY: live handles.
        unsafe { driver!(cuGraphLaunch(self.raw(), stream as _)) }
    }

    #[inline(never)]
    fn launch_many(&self, stream: Handle, times: u64) -> Result<u64> {
        let _current = self.graph.context.enter()?;
        self.launch_once(stream)?;
        Ok(1 + (1..times).take_while(|_| self.launch_once(stream).is_ok()).count() as u64)
    }

    /// The context must be current: without one, the driver crashes in these calls.
    fn try_change(&self, lowered: &Lowered, step: &Step, was_active: bool) -> Result<bool> {
        let context = self.graph.context;
        match (lowered, &step.action) {
            (Lowered::Launch(node, _) | Lowered::Command(node, _), _) if !step.is_active() => {
                self.enable(*node, false)?
            }
            (Lowered::Launch(_, cluster) | Lowered::Waiting(_, cluster), Action::Work(Work::Launch(launch)))
                if launch.kernel().function().cluster != *cluster =>
            {
                return Ok(false);
            }
            (Lowered::Launch(node, _), Action::Work(Work::Launch(launch))) => {
                Call::of(launch, &self.graph.conditions, |call| call.put_into(self.raw(), *node as _))?;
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
                if !was_active {
                    self.enable(*node, true)?;
                }
            }
            (Lowered::Waiting(node, _), Action::Work(Work::Launch(launch))) if step.is_active() => {
                Call::waiting(launch, |call| call.put_into(self.raw(), *node as _))?;
            }
            (Lowered::Child(node, Some(kept)), Action::Work(Work::Gemm(gemm))) if step.is_active() => {
                let _relaxed = context.enter()?.relaxed();
                return self.change_child(*node, kept, context.blas.capture(gemm)?.raw());
            }
            (Lowered::Child(node, Some(kept)), Action::Foreign(foreign)) => match *foreign.graph() {
                Some(child) if !foreign.allocates() => return self.change_child(*node, kept, child as _),
                _ => return Ok(false),
            },
            (Lowered::Allocating(id), Action::Foreign(foreign)) => return Ok(foreign.id() == *id),
            (Lowered::Fixed, Action::Foreign(foreign)) => return Ok(foreign.kinds().is_empty()),
            (Lowered::Node(node), action) => return self.change_plain(*node as _, action),
            (Lowered::Setters { condition, nodes }, Action::Branch { test: Test::Buffer(buffer), .. }) => {
                let setter = context.builtins.set_condition(*condition, buffer);
                nodes.iter().try_for_each(|node| setter.put_into(self.raw(), *node as _, context))?;
            }
            (Lowered::Fixed, Action::Work(_)) => return Ok(!step.is_active()),
            (Lowered::Fixed, Action::Empty | Action::Join | Action::Child(_)) => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn change_plain(&self, node: sys::CUgraphNode, action: &Action) -> Result<bool> {
        // SAFETY: live handles, and a pointer to a local that the driver copies from during the call.
        unsafe {
            match action {
                Action::Host(call) => driver!(cuGraphExecHostNodeSetParams(self.raw(), node, &host_params(call.id)))?,
                Action::Record(event) => {
                    driver!(cuGraphExecEventRecordNodeSetEvent(self.raw(), node, event.handle() as _))?
                }
                Action::Wait(event) => {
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
        if times > 1 || !self.graph.context.is_current() {
            return self.launch_many(stream, times);
        }
        self.launch_once(stream).map(|()| 1)
    }

    fn upload(&self, stream: Handle) -> Result<()> {
        let _current = self.graph.context.enter()?.relaxed();
        // SAFETY: live handles.
        unsafe { driver!(cuGraphUpload(self.raw(), stream as _)) }
    }

    fn change(&self, id: StepId, step: &Step, was_active: bool) -> bool {
        let current = self.graph.context.enter();
        current.and_then(|_current| self.try_change(self.lowered(id), step, was_active)).unwrap_or(false)
    }

    fn change_arguments(&self, id: StepId, launch: &Launch) -> bool {
        let Some((node, call)) = self.plain_call(id, launch) else { return false };
        self.graph.context.is_current() && call.put_into(self.raw(), node as _).is_ok()
    }

    fn knob(&self, id: StepId, launch: &Launch, parameter: &Parameter) -> Option<Box<dyn Knob>> {
        let (node, call) = self.plain_call(id, launch)?;
        Some(Box::new(DriverKnob::new(self.graph.context, [self.instance, node], call, parameter.clone())))
    }
}

impl Drop for DriverInstance {
    fn drop(&mut self) {
        let _current = self.graph.context.enter().map(crate::context::Current::relaxed);
        // SAFETY: the instance is this value's own.
        unsafe { driver_status!(cuGraphExecDestroy(self.raw())) };
    }
}
