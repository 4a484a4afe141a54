//! From a plan to a driver graph.
//!
//! Children are inlined, so they can hold conditionals, which the driver's child graphs cannot.

use std::mem::Discriminant;
use std::ptr::{null, null_mut};

use cudarc::driver::sys::{
    self, CUgraph, CUgraphConditionalNodeType as ConditionalType, CUgraphDependencyType as Dependency, CUgraphNode,
};
use engine::Result;
use engine::backend::{Handle, Object};
use engine::op::{ConditionalKind, EventOp, Launch, Predicate, Work};
use engine::plan::{Action, Plan, Step};
use smallvec::{SmallVec, smallvec};

use crate::call::{Call, NodeAttributes};
use crate::capture::{self, OwnedGraph};
use crate::command::{Command, dependencies};
use crate::context::Context;
use crate::inspect::LaunchAttributes;
use crate::nccl;
use crate::queue::run_host_block;

/// The driver nodes that a step's dependents wait for.
type Ends = SmallVec<[CUgraphNode; 2]>;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Its edges are the user's own.
    Export,
    /// Very wide fans are folded.
    Instance,
}

pub struct DriverGraph {
    pub context: &'static Context,
    graph: OwnedGraph,
    /// The handle of each of the plan's conditions.
    pub conditions: Vec<u64>,
    /// For each step, by subplan and index.
    pub lowered: Vec<Vec<Lowered>>,
    purpose: Purpose,
}

/// What became of a step, as far as changing it is concerned.
#[derive(Clone)]
pub enum Lowered {
    /// Nothing that can be changed. Work that was inactive when the graph was built is this.
    Fixed,
    Launch {
        node: Handle,
        attributes: NodeAttributes,
        is_dependent: bool,
    },
    /// A copy or a fill.
    Command(Handle, Discriminant<Command>),
    /// A host or event node.
    Node(Handle),
    /// The child graph of a gemm, a collective or foreign work, with its attributes if it can be replaced.
    Child(Handle, Option<Box<LaunchAttributes>>),
    /// The id of foreign work that allocates, which cannot be replaced.
    Allocating(u64),
    /// The kernels that copy a buffer's value into a conditional's handle.
    Setters {
        condition: u64,
        nodes: Box<[Handle]>,
    },
}

impl DriverGraph {
    /// The context must be current.
    pub fn build(context: &'static Context, plan: &Plan, purpose: Purpose) -> Result<Self> {
        let mut graph = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { driver!(cuGraphCreate(&mut graph, 0))? };
        let lowered = plan.subplans.iter().map(|subplan| vec![Lowered::Fixed; subplan.steps.len()]).collect();
        let mut built = Self { context, graph: OwnedGraph(graph as Handle), conditions: Vec::new(), lowered, purpose };
        built.conditions = plan
            .condition_defaults
            .iter()
            .map(|default| built.create_condition(Some(*default)))
            .collect::<Result<_>>()?;
        built.add_subplan(plan, 0, graph, &[])?;
        Ok(built)
    }

    /// Every handle belongs to the outermost graph, so a kernel at any level of nesting can set it.
    fn create_condition(&self, default: Option<u32>) -> Result<u64> {
        let mut handle = 0;
        let flags = if default.is_some() { sys::CU_GRAPH_COND_ASSIGN_DEFAULT } else { 0 };
        // SAFETY: live handles, and a pointer to a local.
        unsafe {
            driver!(cuGraphConditionalHandleCreate(
                &mut handle,
                self.graph.raw(),
                self.context.raw(),
                default.unwrap_or(0),
                flags
            ))?
        };
        Ok(handle)
    }

    /// Adds a subplan after `entry`, and returns the nodes that it ends with.
    fn add_subplan(&mut self, plan: &Plan, id: u32, graph: CUgraph, entry: &[CUgraphNode]) -> Result<Ends> {
        let subplan = &plan.subplans[id as usize];
        let mut ends = Vec::from_iter(subplan.steps.iter().map(|_| Ends::new()));
        let mut is_leaf = vec![true; subplan.steps.len()];
        let folded = if self.purpose == Purpose::Instance { subplan.folded() } else { None };
        for index in subplan.order.iter().map(|index| *index as usize) {
            let step = &subplan.steps[index];
            let edges = folded.as_ref().map_or(&step.after[..], |folded| &folded[index]);
            edges.iter().for_each(|earlier| is_leaf[*earlier as usize] = false);
            let joined;
            let after = match *edges {
                [] => entry,
                [earlier] => &ends[earlier as usize],
                _ => {
                    joined = union(edges.iter().map(|earlier| &ends[*earlier as usize]));
                    &joined
                }
            };
            (ends[index], self.lowered[id as usize][index]) = match step.action.work() {
                Some(Work::Launch(launch)) if step.is_active() => {
                    let is_dependent = subplan.dependent_launches.contains(&(index as u32)) && *edges == *step.after;
                    self.add_launch(launch, graph, after, is_dependent && after.len() == 1)?
                }
                _ => self.add_step(plan, step, graph, after.into())?,
            };
        }
        if subplan.has_launch_order {
            for pair in subplan.order.windows(2) {
                let [earlier, later] = [pair[0], pair[1]].map(|index| ends[index as usize][0]);
                add_edge(
                    graph,
                    [earlier, later],
                    sys::CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER,
                    Dependency::CU_GRAPH_DEPENDENCY_TYPE_DEFAULT,
                )?;
            }
        }
        Ok(if subplan.order.is_empty() {
            entry.into()
        } else {
            union(ends.iter().zip(is_leaf).filter_map(|(ends, is_leaf)| is_leaf.then_some(ends)))
        })
    }

    /// If it `is_dependent`, its one edge is programmatic.
    fn add_launch(
        &self,
        launch: &Launch,
        graph: CUgraph,
        after: &[CUgraphNode],
        is_dependent: bool,
    ) -> Result<(Ends, Lowered)> {
        let bytes = launch.parameter_bytes(&self.conditions);
        let node =
            Call::of_node(launch, &bytes, is_dependent)?.add_to(graph, if is_dependent { &[] } else { after })?;
        if is_dependent {
            let port = sys::CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
            add_edge(graph, [after[0], node], port, Dependency::CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC)?;
        }
        Ok((
            smallvec![node],
            Lowered::Launch { node: node as Handle, attributes: NodeAttributes::of(launch), is_dependent },
        ))
    }

    fn add_step(&mut self, plan: &Plan, step: &Step, graph: CUgraph, after: Ends) -> Result<(Ends, Lowered)> {
        let (context, builtins) = (self.context, &self.context.builtins);
        let (node, lowered) = match &step.action {
            Action::Work(Work::Gemm(gemm)) if step.is_active() => {
                add_child(graph, &after, context.blas.capture(gemm)?.raw())?
            }
            // NCCL ties what it has prepared to the graph that it captured, so the node is never changed.
            Action::Work(Work::Collective(collective)) if step.is_active() => {
                let (node, _) = add_child(graph, &after, nccl::capture(collective)?.raw())?;
                (node, Lowered::Child(node as Handle, None))
            }
            Action::Work(Work::Foreign(foreign)) if foreign.kinds().is_empty() => {
                return Ok((gather(graph, after)?, Lowered::Fixed));
            }
            Action::Work(Work::Foreign(foreign)) => match *foreign.graph() {
                Some(child) if !foreign.allocates() => add_child(graph, &after, child as _)?,
                ref mut child => (capture::move_child(graph, &after, child)?, Lowered::Allocating(foreign.id)),
            },
            Action::Work(work @ (Work::Host(_) | Work::Event(_))) => {
                let node = add_plain(graph, &after, Some(work))?;
                (node, Lowered::Node(node as Handle))
            }
            Action::Work(work) if step.is_active() => {
                let command = builtins.command(work)?;
                let node = command.add_to(graph, &after, context)?;
                (node, Lowered::Command(node as Handle, std::mem::discriminant(&command)))
            }
            Action::Work(_) | Action::Empty => (add_plain(graph, &after, None)?, Lowered::Fixed),
            Action::Clock(sum) => (builtins.add_clock(sum).add_to(graph, &after, context)?, Lowered::Fixed),
            Action::Branch { kind, predicate, bodies } => {
                self.add_branch(plan, (*kind, predicate, bodies), graph, after)?
            }
            Action::Join => return Ok((gather(graph, after)?, Lowered::Fixed)),
            Action::Child(subplan) => {
                let ends = self.add_subplan(plan, *subplan, graph, &gather(graph, after)?)?;
                return Ok((gather(graph, ends)?, Lowered::Fixed));
            }
        };
        Ok((smallvec![node], lowered))
    }

    /// A buffer is read by a kernel before the node and, in a loop, by another at the end of each turn.
    fn add_branch(
        &mut self,
        plan: &Plan,
        branch: (ConditionalKind, &Predicate, &[u32]),
        graph: CUgraph,
        mut after: Ends,
    ) -> Result<(CUgraphNode, Lowered)> {
        let (kind, predicate, bodies) = branch;
        let (condition, setter) = match predicate {
            Predicate::Condition(condition) => (self.conditions[condition.id as usize], None),
            Predicate::Buffer(buffer) => {
                let condition = self.create_condition(None)?;
                (condition, Some(self.context.builtins.set_condition(condition, buffer)))
            }
        };
        let mut setters = Vec::new();
        if let Some(setter) = &setter {
            after = smallvec![setter.add_to(graph, &after, self.context)?];
            setters.push(after[0] as Handle);
        }
        let (node, graphs) = self.add_conditional(graph, &after, kind, condition, bodies.len())?;
        for (subplan, body) in bodies.iter().zip(graphs) {
            let ends = self.add_subplan(plan, *subplan, body, &[])?;
            if let Some(setter) = setter.as_ref().filter(|_| kind == ConditionalKind::While) {
                setters.push(setter.add_to(body, &ends, self.context)? as Handle);
            }
        }
        Ok((
            node,
            if setters.is_empty() { Lowered::Fixed } else { Lowered::Setters { condition, nodes: setters.into() } },
        ))
    }

    fn add_conditional(
        &self,
        graph: CUgraph,
        after: &[CUgraphNode],
        kind: ConditionalKind,
        condition: u64,
        bodies: usize,
    ) -> Result<(CUgraphNode, Vec<CUgraph>)> {
        let (mut node, (after, count)) = (null_mut(), dependencies(after));
        let type_ = match kind {
            ConditionalKind::If => ConditionalType::CU_GRAPH_COND_TYPE_IF,
            ConditionalKind::While => ConditionalType::CU_GRAPH_COND_TYPE_WHILE,
            ConditionalKind::Switch => ConditionalType::CU_GRAPH_COND_TYPE_SWITCH,
        };
        // SAFETY: live handles. All zeros is a valid `CUgraphNodeParams`, and the driver requires them in what is
        // unused. On success `phGraph_out` points to `size` graphs, which the node owns.
        unsafe {
            let mut params: sys::CUgraphNodeParams = std::mem::zeroed();
            params.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
            let conditional = &mut params.__bindgen_anon_1.conditional;
            (conditional.handle, conditional.type_, conditional.size, conditional.ctx) =
                (condition, type_, bodies as u32, self.context.raw());
            driver!(cuGraphAddNode_v2(&mut node, graph, after, null(), count, &mut params))?;
            Ok((node, std::slice::from_raw_parts(params.__bindgen_anon_1.conditional.phGraph_out, bodies).to_vec()))
        }
    }
}

/// Adds a copy of `child`.
fn add_child(graph: CUgraph, after: &[CUgraphNode], child: CUgraph) -> Result<(CUgraphNode, Lowered)> {
    let (mut node, (after, count)) = (null_mut(), dependencies(after));
    // SAFETY: live handles, and a pointer to a local.
    unsafe { driver!(cuGraphAddChildGraphNode(&mut node, graph, after, count, child))? };
    Ok((node, Lowered::Child(node as Handle, LaunchAttributes::of(child).map(Box::new))))
}

/// Adds an edge between kernels that is not an ordinary one.
fn add_edge(graph: CUgraph, [from, to]: [CUgraphNode; 2], port: u32, type_: Dependency) -> Result<()> {
    let edge = sys::CUgraphEdgeData { from_port: port as u8, to_port: 0, type_: type_ as u8, reserved: [0; 5] };
    // SAFETY: live handles, and pointers to one local each, which the driver copies from during the call.
    unsafe { driver!(cuGraphAddDependencies_v2(graph, &from, &to, &edge, 1)) }
}

/// Adds a host or event node, or else an empty one.
fn add_plain(graph: CUgraph, after: &[CUgraphNode], work: Option<&Work>) -> Result<CUgraphNode> {
    let (mut node, (after, count)) = (null_mut(), dependencies(after));
    // SAFETY: live handles, and pointers to locals that the driver copies from during the call.
    unsafe {
        match work {
            Some(Work::Host(call)) => {
                driver!(cuGraphAddHostNode(&mut node, graph, after, count, &host_params(call.id)))
            }
            Some(Work::Event(EventOp::Record(event))) => {
                driver!(cuGraphAddEventRecordNode(&mut node, graph, after, count, event.handle() as _))
            }
            Some(Work::Event(EventOp::Wait(event))) => {
                driver!(cuGraphAddEventWaitNode(&mut node, graph, after, count, event.handle() as _))
            }
            _ => driver!(cuGraphAddEmptyNode(&mut node, graph, after, count)),
        }?;
    }
    Ok(node)
}

pub fn host_params(call: u64) -> sys::CUDA_HOST_NODE_PARAMS {
    sys::CUDA_HOST_NODE_PARAMS { fn_: Some(run_host_block), userData: call as _ }
}

/// At most one node that stands for all of `nodes`, so that joining two fans takes n + m edges, not n × m.
fn gather(graph: CUgraph, nodes: Ends) -> Result<Ends> {
    Ok(if nodes.len() > 1 { smallvec![add_plain(graph, &nodes, None)?] } else { nodes })
}

/// The driver refuses a repeated dependency, and steps without a node of their own can share one.
fn union<'a>(ends: impl Iterator<Item = &'a Ends>) -> Ends {
    let mut nodes: Ends = ends.flatten().copied().collect();
    if nodes.len() > 1 {
        let mut seen = std::collections::HashSet::with_capacity(nodes.len());
        nodes.retain(|node| seen.insert(*node));
    }
    nodes
}

impl Object for DriverGraph {
    fn handle(&self) -> Handle {
        self.graph.0
    }
}
