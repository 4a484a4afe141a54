//! All that a plan uses, gathered so that a launch keeps it alive with one reference.

use std::any::Any;
use std::sync::Arc;

use rustc_hash::FxHashMap as HashMap;

use super::{Event, host};
use crate::memory::Allocation;
use crate::plan::{Action, Plan};
use crate::{Buffer, Program};

/// The places in the driver's queue, of about 1,020, that one replay takes; a plain one takes 1.
const PLACES_WITH_HOST_BLOCK: u64 = 40;
const PLACES_WITH_CONDITIONAL: u64 = 2;

#[derive(Default)]
pub(crate) struct Holdings {
    allocations: HashMap<u64, Arc<Allocation>>,
    programs: HashMap<u64, Program>,
    awaited: Vec<Event>,
    pub recorded: Vec<Event>,
    pub calls: Vec<host::Call>,
    /// How much of a stream's backlog one replay counts as.
    pub places: u64,
    _built: Option<Arc<dyn Any + Send + Sync>>,
}

impl Holdings {
    /// `built` is what the back end made of the plan.
    pub fn new(plan: &Plan, built: Option<Arc<dyn Any + Send + Sync>>) -> Self {
        let mut holdings = Self { _built: built, places: 1, ..Self::default() };
        plan.arena().into_iter().for_each(|arena| holdings.hold(arena));
        // Neighbours tend to use the same things, and comparing is quicker than hashing.
        let (mut last_allocation, mut last_program) = (None, None);
        for step in plan.levels.iter().flat_map(|level| &level.steps) {
            let mut hold = |buffer: &Buffer| {
                if last_allocation.replace(buffer.allocation.id) != Some(buffer.allocation.id) {
                    holdings.hold(buffer);
                }
            };
            if let Some(launch) = step.action.launch() {
                launch.buffers().for_each(&mut hold);
                let program = launch.kernel().program();
                if last_program.replace(program.id()) != Some(program.id()) {
                    holdings.programs.entry(program.id()).or_insert_with(|| program.clone());
                }
                continue;
            }
            step.action.buffers().for_each(hold);
            match &step.action {
                Action::Host(call) => holdings.calls.push(*call),
                Action::Record(event) => holdings.recorded.push(event.clone()),
                Action::Wait(event) => holdings.awaited.push(event.clone()),
                Action::Branch { .. } => holdings.places = PLACES_WITH_CONDITIONAL,
                _ => {}
            }
        }
        if !holdings.calls.is_empty() {
            holdings.places = PLACES_WITH_HOST_BLOCK;
        }
        holdings
    }

    fn hold(&mut self, buffer: &Buffer) {
        self.allocations.entry(buffer.allocation.id).or_insert_with(|| buffer.allocation.clone());
    }

    pub fn blocks(&self) -> Vec<host::Block> {
        self.calls.iter().map(|call| call.block).collect()
    }

    pub fn uses(&self, allocation: &Allocation) -> bool {
        self.allocations.contains_key(&allocation.id)
    }
}
