//! Between the user's nodes and a plan's steps.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::Result;
use crate::graph::{Label, NodeId, NodeRef};
use crate::plan::{Plan, Step, StepId};

/// Built when it is first needed, since most executables are never changed node by node.
#[derive(Default)]
pub(super) struct Lookup {
    index: Option<Index>,
    /// The nodes of the graph that was instantiated, which stay valid through updates.
    original: Option<ByNode>,
}

type ByNode = HashMap<(u64, NodeId), Vec<StepId>>;

struct Index {
    by_node: ByNode,
    /// The first step of each node that has the label.
    by_label: HashMap<Arc<str>, BTreeSet<StepId>>,
}

impl Lookup {
    /// The steps for a node: several if its graph is embedded more than once.
    pub fn steps(&mut self, plan: &Plan, node: &NodeRef) -> Result<Vec<StepId>> {
        let index = self.index.get_or_insert_with(|| Index::new(plan));
        let key = match node {
            NodeRef::Node(graph, id) => (*graph, *id),
            NodeRef::Label(label) => {
                let Some(steps) = index.by_label.get(label) else {
                    bail!(Argument, "no node of this executable is labelled {label:?}")
                };
                let named = Vec::from_iter(steps.iter().copied().take(2));
                if let [first, second] = named[..] {
                    return Label::ambiguous(label, steps.len(), [first, second].map(|id| plan[id].describe()));
                }
                node_of(plan, named[0])
            }
        };
        match index.by_node.get(&key).or_else(|| self.original.as_ref()?.get(&key)) {
            Some(steps) => Ok(steps.clone()),
            None => bail!(
                Argument,
                "node {} is not in this executable: it belongs to another graph, or was added after instantiate",
                key.1
            ),
        }
    }

    /// Call when `old` gives way to a plan of the same shape.
    pub fn note_update(&mut self, old: &Plan) {
        let index = self.index.take();
        self.original.get_or_insert_with(|| index.unwrap_or_else(|| Index::new(old)).by_node);
    }

    /// Call when the step `id` of `plan` has taken the place of `old`.
    pub fn note_replaced(&mut self, plan: &Plan, id: StepId, old: &Step) {
        if let Some(index) = &mut self.index
            && label_of(old) != label_of(&plan[id])
            && index.by_node[&node_of(plan, id)][0] == id
        {
            index.remove_label(id, old);
            index.add_label(id, &plan[id]);
        }
    }
}

impl Index {
    fn new(plan: &Plan) -> Self {
        let mut index = Self { by_node: HashMap::new(), by_label: HashMap::new() };
        for (id, step) in plan.steps() {
            let steps = index.by_node.entry(node_of(plan, id)).or_default();
            steps.push(id);
            if steps.len() == 1 {
                index.add_label(id, step);
            }
        }
        index
    }

    fn add_label(&mut self, id: StepId, step: &Step) {
        if let Some(label) = label_of(step) {
            self.by_label.entry(label.clone()).or_default().insert(id);
        }
    }

    fn remove_label(&mut self, id: StepId, step: &Step) {
        if let Some(label) = label_of(step)
            && self.by_label.get_mut(label).is_some_and(|steps| steps.remove(&id) && steps.is_empty())
        {
            self.by_label.remove(label);
        }
    }
}

fn label_of(step: &Step) -> Option<&Arc<str>> {
    step.meta.label.as_ref().map(|label| &label.text)
}

/// The identity of its graph, and its id there.
fn node_of(plan: &Plan, id: StepId) -> (u64, NodeId) {
    (plan.subplans[id.subplan as usize].graph, plan[id].node)
}
