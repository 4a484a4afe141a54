//! What each step of a plan reads and writes, and what it costs.

mod footprint;

pub(crate) use footprint::{Footprint, Region, Regions};

use crate::Buffer;
use crate::cost::{Cost, LAUNCH};
use crate::op::{Barrier, Foreign, Work};
use crate::plan::{Action, Plan, StepId};

pub(crate) struct AccessAnalysis {
    /// By subplan and index. `None` for a step that only joins others.
    accesses: Vec<Vec<Option<StepAccess>>>,
    pub regions: Regions,
    /// The executable cannot be instantiated again, so its schedule must suit every change.
    pub is_frozen: bool,
}

pub(crate) struct StepAccess {
    pub footprint: Footprint,
    pub cost: Cost,
    /// Why the footprint is a barrier, and the step, perhaps a nested one, that makes it so.
    pub barrier: Option<(Barrier, StepId)>,
}

impl AccessAnalysis {
    pub fn new(plan: &Plan) -> Self {
        let is_frozen = plan.steps().any(|(_, step)| step.action.foreign().is_some_and(Foreign::allocates));
        let accesses = plan.subplans.iter().map(|_| Vec::new()).collect();
        let mut analysis = Self { accesses, regions: Regions::new(plan), is_frozen };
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
        self.regions.of(buffer)
    }

    /// A disabled step counts as if it ran, so that enabling it needs no new edges.
    fn examine(&self, plan: &Plan, id: StepId) -> Option<StepAccess> {
        let access = match &plan[id].action {
            Action::Empty | Action::Join => return None,
            _ if self.is_frozen => Err(Barrier::Frozen),
            Action::Child(subplan) => Ok(self.sum(*subplan)),
            Action::Work(work) => self.of_work(work),
            _ => Err(Barrier::Kind(plan[id].kind)),
        };
        let barring =
            |barrier, cost| StepAccess { footprint: Footprint::barrier(), cost, barrier: Some((barrier, id)) };
        Some(match access {
            Ok(access) if access.cost.is_large => barring(Barrier::Large, access.cost),
            Ok(access) => access,
            Err(barrier) => barring(barrier, Self::cost_of_barrier(plan, id)),
        })
    }

    /// A kernel whose addresses cannot be traced can still be weighed.
    fn cost_of_barrier(plan: &Plan, id: StepId) -> Cost {
        let call = plan[id].action.work().and_then(|work| work.op().call().ok());
        let known = call.zip(plan.device).and_then(|(call, device)| Some(call.cost(device, &*call.indexing().ok()?)));
        known.unwrap_or(Cost { latency: LAUNCH, ..Cost::default() })
    }

    /// What it reads and writes, even if it is large enough to be a barrier.
    pub fn of_work(&self, work: &Work) -> Result<StepAccess, Barrier> {
        let effects = work.op().effects()?;
        let memory = effects.accesses.iter().map(|(buffer, is_written)| (self.region(buffer), *is_written));
        let regions = memory.chain(matches!(work, Work::Collective(_)).then_some((Region::Ranks, true))).collect();
        Ok(StepAccess { footprint: Footprint { regions, is_barrier: false }, cost: effects.cost, barrier: None })
    }

    fn sum(&self, subplan: u32) -> StepAccess {
        let accesses = || self.accesses[subplan as usize].iter().flatten();
        let barrier = accesses().find_map(|access| access.barrier.clone());
        let mut footprint = Footprint { is_barrier: barrier.is_some(), ..Footprint::default() };
        footprint.regions.extend(accesses().flat_map(|access| access.footprint.regions.iter().copied()));
        footprint.regions.sort_unstable();
        footprint.regions.dedup();
        let latency = accesses().map(|access| access.cost.latency).sum();
        StepAccess { footprint, cost: Cost { latency, ..Cost::default() }, barrier }
    }
}
