//! From a step back to its node.

use super::{Plan, StepId};
use crate::Graph;
use crate::graph::{NodeId, NodeMeta};
use crate::op::Kind;

/// Enough about a step's node to describe it, and to find it from the top of its graph.
pub struct Trace {
    /// From the outside in: a node, and which of its nested graphs to enter.
    pub path: Vec<(NodeId, usize)>,
    pub graph: u64,
    pub node: NodeId,
    pub kind: &'static Kind,
    pub meta: NodeMeta,
    /// The kernel's name, for a kernel.
    pub kernel: Option<String>,
}

impl Trace {
    pub(crate) fn new(plan: &Plan, id: StepId) -> Self {
        let entry = |(inner, outer): (StepId, StepId)| {
            (plan[outer].node, plan[outer].action.nested().binary_search(&inner.subplan).unwrap_or(0))
        };
        let mut path: Vec<_> = plan.lineage(id).zip(plan.lineage(id).skip(1)).map(entry).collect();
        path.reverse();
        let (step, graph) = (&plan[id], plan.subplans[id.subplan as usize].graph);
        let kernel = step.action.launch().map(|launch| launch.kernel().name().to_owned());
        Self { path, graph, node: step.node, kind: step.kind, meta: step.meta.clone(), kernel }
    }

    /// The graph within `outermost` that has the node, if edits have left it there.
    pub fn find_graph(&self, outermost: &Graph) -> Option<Graph> {
        let enter = |graph: Graph, (id, index): &(NodeId, usize)| {
            graph.peek(|dag| dag.get(*id)?.operation.nested().get(*index).cloned())
        };
        self.path.iter().try_fold(outermost.clone(), enter).filter(|graph| graph.identity() == self.graph)
    }
}
