//! All that a plan uses, gathered so that a launch keeps it alive with one reference.

use std::any::Any;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::op::{EventOp, Work};
use crate::plan::{Action, Plan};
use crate::{Buffer, Event, host};

/// The slots in the driver's queue, of about 1,020, that one replay takes; a plain one takes 1.
const SLOTS_WITH_HOST_BLOCK: u64 = 40;
const SLOTS_WITH_CONDITIONAL: u64 = 2;

pub(crate) struct PlanResources {
    pub allocations: FxHashSet<u64>,
    pub recorded: Vec<Event>,
    pub calls: Vec<host::Call>,
    /// How much of a stream's backlog one replay counts as.
    pub slots: u64,
    _kept: (Vec<Action>, Option<Buffer>, Arc<dyn Any + Send + Sync>),
}

impl PlanResources {
    /// `built` is what the back end made of the plan.
    pub fn new(plan: &Plan, built: Arc<dyn Any + Send + Sync>) -> Self {
        let actions: Vec<_> = plan.subplans.iter().flat_map(|it| &it.steps).map(|step| step.action.clone()).collect();
        let (mut allocations, mut recorded, mut calls, mut slots) = (FxHashSet::default(), Vec::new(), Vec::new(), 1);
        for action in &actions {
            allocations.extend(action.buffers().iter().map(|buffer| buffer.allocation.id));
            match action {
                Action::Work(Work::Host(call)) => calls.push(*call),
                Action::Work(Work::Event(EventOp::Record(event))) => recorded.push(event.clone()),
                Action::Branch { .. } => slots = SLOTS_WITH_CONDITIONAL,
                _ => {}
            }
        }
        let slots = if calls.is_empty() { slots } else { SLOTS_WITH_HOST_BLOCK };
        Self { allocations, recorded, calls, slots, _kept: (actions, plan.arena.clone(), built) }
    }

    pub fn blocks(&self) -> impl Iterator<Item = host::Block> {
        self.calls.iter().map(|call| call.block)
    }
}
