//! All that a plan uses, gathered so that a launch keeps it alive with one reference.

use std::any::Any;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::op::{EventOp, Op, Work};
use crate::plan::{Action, Plan};
use crate::{Buffer, Communicator, Event, host};

/// The slots in the driver's queue, of about 1,020, that one replay takes; a plain one takes 1.
const SLOTS_WITH_HOST_BLOCK: u64 = 40;
const SLOTS_WITH_CONDITIONAL: u64 = 2;
/// The driver blocks at the 19th replay with a few collectives.
const SLOTS_WITH_COLLECTIVES: u64 = 56;
/// What each collective adds. NCCL takes about 10 to reach another process. These are twice what it takes, since a
/// stream that has any room admits a whole replay.
const SLOTS_OF_LOCAL_COLLECTIVE: u64 = 4;
const SLOTS_OF_COLLECTIVE: u64 = 20;

pub(crate) struct PlanResources {
    pub allocations: FxHashSet<u64>,
    pub recorded: Vec<Event>,
    pub calls: Vec<host::Call>,
    /// One for each collective that a replay runs.
    pub communicators: Vec<Communicator>,
    pub copies_between_cards: bool,
    /// How much of a stream's backlog one replay counts as.
    pub slots: u64,
    _kept: (Vec<Action>, Option<Buffer>),
    _built: Option<Arc<dyn Any + Send + Sync>>,
}

pub(super) fn slots_of_collective(communicator: &Communicator) -> u64 {
    if communicator.is_local() { SLOTS_OF_LOCAL_COLLECTIVE } else { SLOTS_OF_COLLECTIVE }
}

impl PlanResources {
    pub fn new(plan: &Plan) -> Self {
        let mut actions = Vec::with_capacity(plan.step_count());
        plan.subplans.iter().for_each(|it| actions.extend(it.steps.iter().map(|step| step.action.clone())));
        let (mut allocations, mut recorded, mut calls, mut slots) = (FxHashSet::default(), Vec::new(), Vec::new(), 1);
        let (mut communicators, mut copies_between_cards) = (Vec::new(), false);
        for action in &actions {
            action.buffers().iter().for_each(|buffer| _ = allocations.insert(buffer.allocation.id));
            match action {
                Action::Work(Work::Host(call)) => calls.push(*call),
                Action::Work(Work::Event(EventOp::Record(event))) => recorded.push(event.clone()),
                Action::Work(Work::Collective(it)) if !it.is_empty() => communicators.push(it.communicator.clone()),
                Action::Work(Work::Memcpy(copy)) => copies_between_cards |= copy.is_between_cards(),
                Action::Branch { .. } => slots = SLOTS_WITH_CONDITIONAL,
                _ => {}
            }
        }
        let slots = match communicators.iter().map(slots_of_collective).sum::<u64>() {
            0 if calls.is_empty() => slots,
            0 => SLOTS_WITH_HOST_BLOCK,
            own @ 1.. => SLOTS_WITH_COLLECTIVES + own,
        };
        let _kept = (actions, plan.arena.clone());
        Self { allocations, recorded, calls, communicators, copies_between_cards, slots, _kept, _built: None }
    }

    /// `built` is what the back end made of the plan.
    pub fn with(self, built: Arc<dyn Any + Send + Sync>) -> Arc<Self> {
        Arc::new(Self { _built: Some(built), ..self })
    }

    pub fn blocks(&self) -> impl Iterator<Item = host::Block> {
        self.calls.iter().map(|call| call.block)
    }
}
