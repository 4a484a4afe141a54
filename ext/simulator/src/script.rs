//! What a job runs: the steps of a plan, or one piece of work.

use std::sync::{Arc, OnceLock};

use engine::graph::NodeMeta;
use engine::graph::reachability::Chains;
use engine::op::Work;
use engine::plan::{Action, Plan, Step, StepId, Subplan};

/// Condition handles start here, above all memory, so that a kernel given any other number faults.
pub const FIRST_CONDITION: u64 = 0xC0DE << 48;

#[derive(Clone, Default)]
pub struct Script {
    pub subplans: Vec<Subplan>,
    /// The records, waits and collectives, in the order in which they run. Each is tied to other work as it is queued.
    pub tied_steps: Vec<StepId>,
    pub condition_defaults: Vec<u32>,
    pub condition_handles: Vec<u64>,
    pub is_graph: bool,
    /// Worked out on the first launch. Changes never touch the edges, so copies share it.
    chains: Arc<OnceLock<Option<Vec<Chains>>>>,
}

impl Script {
    pub fn new(plan: &Plan) -> Self {
        let condition_handles = (FIRST_CONDITION..).take(plan.condition_defaults.len()).collect();
        let (subplans, condition_defaults) = (plan.subplans.clone(), plan.condition_defaults.clone());
        Self { subplans, condition_defaults, condition_handles, is_graph: true, ..Self::default() }.with_ties(0)
    }

    pub fn single(work: &Work) -> Self {
        let (action, after, meta) = (Action::Work(work.clone()), Default::default(), NodeMeta::default());
        let mut subplan = Subplan::default();
        subplan.steps.push(Step { action, after, is_enabled: true, node: 0, kind: work.kind(), meta });
        subplan.order.push(0);
        Self { subplans: vec![subplan], ..Self::default() }.with_ties(0)
    }

    fn with_ties(mut self, subplan: u32) -> Self {
        for position in 0..self.subplans[subplan as usize].order.len() {
            let id = StepId { subplan, index: self.subplans[subplan as usize].order[position] };
            match self.step(id).action {
                Action::Work(Work::Event(_) | Work::Collective(_)) => self.tied_steps.push(id),
                Action::Child(child) => self = self.with_ties(child),
                _ => {}
            }
        }
        self
    }

    pub fn step(&self, id: StepId) -> &Step {
        &self.subplans[id.subplan as usize].steps[id.index as usize]
    }

    /// `id`, and the steps that hold its subplan, from the inside out.
    pub fn lineage(&self, id: StepId) -> impl Iterator<Item = StepId> {
        std::iter::successors(Some(id), |id| self.subplans[id.subplan as usize].parent)
    }

    /// A line for the step, and one for each step around it.
    pub fn describe(&self, id: StepId) -> String {
        self.lineage(id).map(|id| self.step(id).describe()).collect::<Vec<_>>().join("\n    inside ")
    }

    /// By subplan. `None` if every subplan is one chain, where no two steps can race.
    pub fn chains(&self) -> Option<&[Chains]> {
        let divide = || {
            let chains: Vec<_> = self.is_graph.then_some(&self.subplans)?.iter().map(Chains::new).collect();
            (!chains.iter().all(Chains::is_one_chain)).then_some(chains)
        };
        self.chains.get_or_init(divide).as_deref()
    }
}
