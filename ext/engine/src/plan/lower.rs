//! From a graph to a plan. This is also the graph's validation.

use super::lifetimes::{Lifetime, match_frees};
use super::{Action, Level, Plan, Resolver, Step, StepId, scratch};
use crate::graph::{Node, NodeIds, Operation, Test};
use crate::queue::host;
use crate::work::{Name, Work};
use crate::{Buffer, DType, Graph, Number, Result};

impl Plan {
    /// Touches no device. Scratch has no memory until [`Plan::allocate_scratch`].
    pub fn lower(graph: &Graph) -> Result<Self> {
        let plan = Self { device: graph.device(), revision: graph.revision(), ..Self::default() };
        let mut lowering = Lowering { plan, lifetimes: Vec::new() };
        lowering.level(graph, None, 0)?;
        let Lowering { mut plan, lifetimes, .. } = lowering;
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
        let mut seen = std::collections::HashMap::<&str, (Number, &Step)>::new();
        for (_, step) in self.steps_with_placeholders() {
            for (name, default) in step.action.params() {
                let (first, first_step) = *seen.entry(Name::as_str(name)).or_insert((default, step));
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
}

impl Lowering {
    /// `family` is the level of the graph that this one is a body of, or this level itself.
    fn level(&mut self, graph: &Graph, parent: Option<StepId>, family: u32) -> Result<u32> {
        let level = self.plan.levels.len() as u32;
        self.plan.levels.push(Level { graph: graph.identity(), parent, ..Level::default() });
        graph.read(|dag| {
            let index_of = dag.indices();
            let mut steps = Vec::with_capacity(dag.node_count());
            let mut frees = Vec::new();
            let first_lifetime = self.lifetimes.len();
            for (index, (id, node)) in (0..).zip(dag.nodes()) {
                let action = self.action(node, StepId { level, index }, family)?;
                if let Operation::Free(buffer) = &node.operation {
                    frees.push((index, buffer));
                }
                let mut after = NodeIds::new();
                node.dependencies.iter().for_each(|id| after.push(index_of(*id)));
                after.sort_unstable();
                let (kind, note) = (node.operation.kind(), node.note.clone());
                steps.push(Step { action, after, is_enabled: true, node: id, kind, note });
            }
            let own = &mut self.plan.levels[level as usize];
            own.steps = steps;
            own.order = dag.topological_order().into_iter().map(index_of).collect();
            match_frees(own, level, &mut self.lifetimes[first_lifetime..], &frees)?;
            Ok(level)
        })
    }

    fn action(&mut self, node: &Node, at: StepId, family: u32) -> Result<Action> {
        Ok(match &node.operation {
            // Its workspace lives for this one step, so gemms in a row share memory and parallel ones do not.
            Operation::Work(work @ Work::Gemm(gemm)) => {
                let device = work.device();
                let workspace = Buffer::scratch(device, device.backend().gemm_workspace_bytes(device), DType::U8)?;
                self.lifetimes.push(Lifetime { buffer: workspace.clone(), alloc: at, free: Some(at.index) });
                Action::Work(gemm.with_workspace(workspace).into())
            }
            Operation::Foreign(foreign) => Action::Foreign(foreign.clone()),
            Operation::Work(work) => Action::Work(work.clone()),
            Operation::Empty => Action::Empty,
            Operation::Host(block) => Action::Host(host::Call::new(*block)),
            Operation::Record(event) => Action::Record(event.clone()),
            Operation::Wait(event) => Action::Wait(event.clone()),
            Operation::Child(child) => {
                Action::Child(self.level(&child.graph, Some(at), self.plan.levels.len() as u32)?)
            }
            Operation::Conditional(conditional) => {
                if let Test::Condition(condition) = &conditional.test {
                    let index = self.plan.condition_defaults.len();
                    self.plan.condition_defaults.push(condition.default);
                    self.plan.levels[family as usize].conditions.insert(condition.id, index);
                }
                let bodies = conditional.bodies.iter().map(|body| self.level(body, Some(at), family));
                Action::Branch {
                    flow: conditional.flow,
                    test: conditional.test.clone(),
                    bodies: bodies.collect::<Result<_>>()?,
                }
            }
            Operation::Alloc(buffer) => {
                let own = Buffer::scratch(buffer.device(), buffer.length(), buffer.dtype())?;
                self.plan.levels[at.level as usize].scratch.insert(buffer.allocation.id, own.clone());
                self.lifetimes.push(Lifetime { buffer: own, alloc: at, free: None });
                Action::Join
            }
            Operation::Free(_) => Action::Join,
        })
    }
}
