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
    _kept: (Vec<Action>, Option<Buffer>),
    _built: Option<Arc<dyn Any + Send + Sync>>,
}

impl PlanResources {
    pub fn new(plan: &Plan) -> Self {
        let mut actions = Vec::with_capacity(plan.step_count());
        plan.subplans.iter().for_each(|it| actions.extend(it.steps.iter().map(|step| step.action.clone())));
        let (mut allocations, mut recorded, mut calls, mut slots) = (FxHashSet::default(), Vec::new(), Vec::new(), 1);
        for action in &actions {
            action.buffers().iter().for_each(|buffer| _ = allocations.insert(buffer.allocation.id));
            match action {
                Action::Work(Work::Host(call)) => calls.push(*call),
                Action::Work(Work::Event(EventOp::Record(event))) => recorded.push(event.clone()),
                Action::Branch { .. } => slots = SLOTS_WITH_CONDITIONAL,
                _ => {}
            }
        }
        let slots = if calls.is_empty() { slots } else { SLOTS_WITH_HOST_BLOCK };
        Self { allocations, recorded, calls, slots, _kept: (actions, plan.arena.clone()), _built: None }
    }

    /// `built` is what the back end made of the plan.
    pub fn with(self, built: Arc<dyn Any + Send + Sync>) -> Arc<Self> {
        Arc::new(Self { _built: Some(built), ..self })
    }

    pub fn blocks(&self) -> impl Iterator<Item = host::Block> {
        self.calls.iter().map(|call| call.block)
    }
}
