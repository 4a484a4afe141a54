//! What each step of a plan reads and writes, and what it costs.

mod footprint;

pub(crate) use footprint::{Footprint, Region};
use rustc_hash::FxHashMap;

use crate::Buffer;
use crate::op::{Barrier, Foreign, Work};
use crate::plan::{Action, Plan, StepId};

pub(crate) struct AccessAnalysis {
    /// By subplan and index. `None` for a step that only joins others.
    accesses: Vec<Vec<Option<StepAccess>>>,
    /// The region of each scratch allocation, by its id.
    scratch: FxHashMap<u64, Region>,
    /// The executable cannot be instantiated again, so its schedule must suit every change.
    pub is_frozen: bool,
}

pub(crate) struct StepAccess {
    pub footprint: Footprint,
    pub cost: u32,
    /// Why the footprint is a barrier, and the step, perhaps a nested one, that makes it so.
    pub barrier: Option<(Barrier, StepId)>,
}

impl AccessAnalysis {
    pub fn new(plan: &Plan) -> Self {
        let is_frozen = plan.steps().any(|(_, step)| step.action.foreign().is_some_and(Foreign::allocates));
        let accesses = plan.subplans.iter().map(|_| Vec::new()).collect();
        let mut analysis = Self { accesses, scratch: scratch_regions(plan), is_frozen };
        for (subplan, steps) in plan.subplans.iter().map(|subplan| subplan.steps.len() as u32).enumerate().rev() {
            let accesses = (0..steps).map(|index| analysis.examine(plan, StepId { subplan: subplan as u32, index }));
            analysis.accesses[subplan] = accesses.collect();
        }
        analysis
    }

    pub fn access(&self, id: StepId) -> Option<&StepAccess> {
        self.accesses[id.subplan as usize][id.index as usize].as_ref()
    }

    pub fn region(&self, buffer: &Buffer) -> Region {
        match self.scratch.get(&buffer.allocation.id) {
            Some(region) => *region,
            None if buffer.is_borrowed() => Region::Borrowed,
            None => Region::Allocation(buffer.allocation.id),
        }
    }

    /// A disabled step counts as if it ran, so that enabling it needs no new edges.
    fn examine(&self, plan: &Plan, id: StepId) -> Option<StepAccess> {
        let access = match &plan[id].action {
            Action::Empty | Action::Join => return None,
            _ if self.is_frozen => Err(Barrier::Frozen),
            Action::Child(subplan) => Ok(self.sum(*subplan)),
            Action::Work(work) => {
                self.of_work(work).and_then(|it| if work.op().is_large() { Err(Barrier::Large) } else { Ok(it) })
            }
            _ => Err(Barrier::Kind(plan[id].kind)),
        };
        let barring = |barrier| StepAccess { footprint: Footprint::barrier(), cost: 1, barrier: Some((barrier, id)) };
        Some(access.unwrap_or_else(barring))
    }

    /// What it reads and writes, even if it is large enough to be a barrier.
    pub fn of_work(&self, work: &Work) -> Result<StepAccess, Barrier> {
        let effects = work.op().effects()?;
        let regions = effects.accesses.iter().map(|(buffer, is_written)| (self.region(buffer), *is_written)).collect();
        Ok(StepAccess { footprint: Footprint { regions, is_barrier: false }, cost: effects.cost, barrier: None })
    }

    fn sum(&self, subplan: u32) -> StepAccess {
        let accesses = || self.accesses[subplan as usize].iter().flatten();
        let barrier = accesses().find_map(|access| access.barrier.clone());
        let mut footprint = Footprint { is_barrier: barrier.is_some(), ..Footprint::default() };
        footprint.regions.extend(accesses().flat_map(|access| access.footprint.regions.iter().copied()));
        footprint.regions.sort_unstable();
        footprint.regions.dedup();
        StepAccess { footprint, cost: accesses().map(|access| access.cost).sum(), barrier }
    }
}

/// Scratch buffers whose lifetimes the captured edges keep apart may share bytes, and are then one region.
fn scratch_regions(plan: &Plan) -> FxHashMap<u64, Region> {
    let mut places = plan.scratch_places();
    places.sort_unstable_by_key(|(_, offset)| *offset);
    let (mut start, mut end) = (0, 0);
    let regions = places.into_iter().map(|(buffer, offset)| {
        start = if offset < end { start } else { offset };
        end = end.max(offset + buffer.bytesize().max(1));
        (buffer.allocation.id, Region::Arena(start))
    });
    regions.collect()
}
