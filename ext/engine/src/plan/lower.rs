//! From a graph to a plan. This is also the graph's validation.

use super::lifetimes::{Lifetime, match_frees};
use super::{Action, Plan, Resolver, Step, StepId, Subplan, scratch};
use crate::graph::{Node, NodeIds, Operation};
use crate::op::{Predicate, Work};
use crate::{Buffer, DType, Device, Graph, Name, Number, Result};

impl Plan {
    /// Touches no device. Scratch has no memory until `Plan::allocate_scratch`.
    pub fn lower(graph: &Graph) -> Result<Self> {
        let is_tied = graph.tied_device().is_some();
        let plan = Self { device: graph.device(), is_tied, revision: graph.revision(), ..Self::default() };
        let mut lowering = Lowering { plan, lifetimes: Vec::new(), has_collectives: false };
        lowering.subplan(graph, None, 0)?;
        let Lowering { mut plan, lifetimes, has_collectives } = lowering;
        if has_collectives {
            plan.order_collectives();
        }
        // Only now, since a kernel may come before the node whose Condition it sets.
        plan.resolve()?;
        scratch::lay_out(&mut plan, lifetimes)?;
        plan.check_params()?;
        Ok(plan)
    }

    fn resolve(&mut self) -> Result<()> {
        let mut resolved = Vec::new();
        for (at, step) in self.steps_with_placeholders() {
            resolved.extend(step.action.rewrite(&mut Resolver { plan: self, at })?.map(|action| (at, action)));
        }
        resolved.into_iter().for_each(|(at, action)| self[at].action = action);
        Ok(())
    }

    fn check_params(&self) -> Result<()> {
        let mut seen = std::collections::HashMap::<Name, (Number, &Step)>::new();
        for (_, step) in self.steps_with_placeholders() {
            for (name, default) in step.action.params() {
                let (first, first_step) = *seen.entry(name).or_insert((default, step));
                if first != default {
                    let (here, there) = (step.describe(), first_step.describe());
                    bail!(
                        Argument,
                        "param :{name} has conflicting defaults: {first} in {there}, and {default} in {here}"
                    );
                }
            }
        }
        Ok(())
    }
}

struct Lowering {
    plan: Plan,
    lifetimes: Vec<Lifetime>,
    has_collectives: bool,
}

impl Lowering {
    /// `family` is the subplan of the graph that this one is a body of, or this subplan itself.
    fn subplan(&mut self, graph: &Graph, parent: Option<StepId>, family: u32) -> Result<u32> {
        let subplan = self.plan.subplans.len() as u32;
        self.plan.subplans.push(Subplan { graph: graph.identity(), parent, ..Subplan::default() });
        graph.read(|dag| {
            let index_of = dag.indices();
            let mut steps = Vec::with_capacity(dag.node_count());
            let mut frees = Vec::new();
            let first_lifetime = self.lifetimes.len();
            for (index, (id, node)) in (0..).zip(dag.nodes()) {
                let action = self.action(node, StepId { subplan, index }, family)?;
                if let Operation::Free(buffer) = &node.operation {
                    frees.push((index, &**buffer));
                }
                let mut after = NodeIds::new();
                node.dependencies.iter().for_each(|id| after.push(index_of(*id)));
                after.sort_unstable();
                let (kind, meta) = (node.operation.kind(), node.meta.clone());
                steps.push(Step { action, after, is_enabled: true, node: id, kind, meta });
            }
            let own = &mut self.plan.subplans[subplan as usize];
            own.steps = steps;
            own.order = dag.topological_order().into_iter().map(index_of).collect();
            match_frees(own, subplan, &mut self.lifetimes[first_lifetime..], &frees)?;
            Ok(subplan)
        })
    }

    /// A workspace lives for its one step, so gemms in a row share memory and parallel ones do not.
    fn workspace(&mut self, device: Device, at: StepId) -> Result<Buffer> {
        let buffer = Buffer::scratch(device, device.backend().workspace_bytes(device), DType::U8)?;
        self.lifetimes.push(Lifetime { buffer: buffer.clone(), alloc: at, free: Some(at.index), pool: 0 });
        Ok(buffer)
    }

    fn action(&mut self, node: &Node, at: StepId, family: u32) -> Result<Action> {
        Ok(match &node.operation {
            Operation::Work(work) => {
                let device = if work.op().needs_workspace() { work.op().device() } else { None };
                self.has_collectives |= matches!(work, Work::Collective(_));
                let mut work = work.clone();
                work.prepare(device.map(|device| self.workspace(device, at)).transpose()?);
                Action::Work(work)
            }
            Operation::Empty => Action::Empty,
            Operation::Child(child) => {
                Action::Child(self.subplan(&child.graph, Some(at), self.plan.subplans.len() as u32)?)
            }
            Operation::Conditional(conditional) => {
                if let Predicate::Condition(condition) = &conditional.predicate {
                    let index = self.plan.condition_defaults.len();
                    self.plan.condition_defaults.push(condition.default);
                    self.plan.subplans[family as usize].conditions.insert(condition.id, index);
                }
                let bodies = conditional.bodies.iter().map(|body| self.subplan(body, Some(at), family));
                Action::Branch {
                    kind: conditional.kind,
                    predicate: conditional.predicate.clone(),
                    bodies: bodies.collect::<Result<_>>()?,
                }
            }
            Operation::Alloc(buffer) => {
                let own = Buffer::scratch(buffer.device(), buffer.length(), buffer.dtype())?;
                self.plan.subplans[at.subplan as usize].scratch.insert(buffer.allocation.id, own.clone());
                self.lifetimes.push(Lifetime { buffer: own, alloc: at, free: None, pool: 0 });
                Action::Join
            }
            Operation::Free(_) => Action::Join,
        })
    }
}
