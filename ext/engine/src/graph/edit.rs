//! Changes to a graph, and the checks that every new node passes. Each is checked first and then applied whole.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::MutexGuard;

use super::{
    Conditional, Dag, Family, Graph, NodeId, NodeIds, NodeMeta, NodePatch, NodeRef, Operation, Size, State, Tally,
    check_depth,
};
use crate::op::{ConditionalKind, Predicate, Work};
use crate::runtime::unique_id;
use crate::{Device, Result};

const MAX_ARMS: usize = 1024;

/// A node that is about to be added. A conditional gets its bodies from the graph that takes it.
pub enum NewNode {
    Operation(Operation),
    Conditional { kind: ConditionalKind, predicate: Predicate, bodies: usize },
}

impl NewNode {
    /// For a stream that is not capturing.
    pub fn into_work(self) -> Result<Work> {
        match self {
            Self::Operation(Operation::Work(work)) => Ok(work),
            Self::Operation(other) => {
                bail!(Capture, "a node of type :{} exists only inside a capture", other.kind().name)
            }
            Self::Conditional { .. } => bail!(Capture, "control flow exists only inside a capture"),
        }
    }
}

impl From<Work> for NewNode {
    fn from(work: Work) -> Self {
        Self::Operation(Operation::Work(work))
    }
}

impl Graph {
    pub fn add(&self, new: NewNode, meta: NodeMeta, after: &[NodeRef]) -> Result<NodeId> {
        let operation = self.admit(new)?;
        self.edit(|dag| {
            let dependencies = self.resolve_all(dag, after)?;
            self.push(dag, operation, meta, &dependencies, None)
        })
    }

    pub fn remove(&self, node: &NodeRef) -> Result<()> {
        self.edit(|dag| self.resolve(dag, node).map(|id| self.discard(dag, id)))
    }

    pub fn add_edge(&self, from: &NodeRef, to: &NodeRef) -> Result<()> {
        self.edit(|dag| {
            let (from, to, edge) = (self.resolve(dag, from)?, self.resolve(dag, to)?, Size::of_edges(1));
            dag.prepare_edge(from, to)?;
            self.try_recount(|all| (all.size + edge).check(), &|tally| tally.size = tally.size + edge)?;
            dag.add_edge(from, to);
            Ok(())
        })
    }

    pub fn remove_edge(&self, from: &NodeRef, to: &NodeRef) -> Result<()> {
        self.edit(|dag| {
            dag.remove_edge(self.resolve(dag, from)?, self.resolve(dag, to)?)?;
            self.recount(|tally| tally.size = tally.size - Size::of_edges(1));
            Ok(())
        })
    }

    pub fn update(&self, id: NodeId, patch: NodePatch) -> Result<()> {
        let old = self.peek(|dag| dag.node(id).map(|node| node.operation.clone()))?;
        let new = old.patched(&patch)?;
        self.check_fit_for_body(&new)?;
        if new.condition() != old.condition() {
            self.check_condition(&new)?;
        }
        self.edit(|dag| {
            let old = &dag.node(id)?.operation;
            let (lost, gained) = (Size::of(old), Size::of(&new));
            let check =
                |all: &Tally| (all.size - lost + gained).check().and_then(|()| self.adopt(&new, None)).map(drop);
            self.try_recount(check, &|tally| {
                tally.subtract(old, lost);
                tally.add(&new, gained);
            })?;
            dag.replace(id, new);
            patch.label.into_iter().for_each(|label| dag.relabel(id, label));
            Ok(())
        })
    }

    fn edit<T>(&self, editing: impl FnOnce(&mut Dag) -> Result<T>) -> Result<T> {
        let mut state = self.0.state.lock();
        self.check_editable(&state)?;
        let result = editing(&mut state.dag)?;
        self.0.family.lock().revision += 1;
        Ok(result)
    }

    pub(super) fn check_editable(&self, state: &State) -> Result<()> {
        if self.0.is_embedded {
            bail!(
                InvalidOperation,
                "a child node's graph is a copy that cannot be edited; edit the original and embed it again"
            );
        }
        if state.is_capturing {
            bail!(
                Capture,
                "a graph cannot be edited while it is being captured into; use the capture's stream, or wait until it ends"
            );
        }
        Ok(())
    }

    pub(super) fn resolve_all(&self, dag: &Dag, nodes: &[NodeRef]) -> Result<NodeIds> {
        let mut ids = nodes.iter().map(|node| self.resolve(dag, node)).collect::<Result<NodeIds>>()?;
        if ids.len() > 1 {
            let mut seen = HashSet::new();
            ids.retain(|id| seen.insert(*id));
        }
        Ok(ids)
    }

    /// The checks that need no lock on this graph, or that lock others.
    #[inline]
    pub(super) fn admit(&self, new: NewNode) -> Result<Operation> {
        let operation = match new {
            NewNode::Operation(operation) => operation,
            NewNode::Conditional { kind, predicate, bodies } => {
                predicate.check()?;
                if !(1..=MAX_ARMS).contains(&bodies) {
                    bail!(Argument, "a switch has 1 to {MAX_ARMS} arms, not {bodies}");
                }
                let bodies = (0..bodies).map(|_| self.new_body(unique_id())).collect();
                Operation::Conditional(Arc::new(Conditional { kind, predicate, bodies }))
            }
        };
        let below = match &operation {
            Operation::Child(child) => child.contents.depth + 1,
            other => usize::from(!other.nested().is_empty()),
        };
        check_depth(self.0.depth + below)?;
        self.check_fit_for_body(&operation)?;
        self.check_condition(&operation)?;
        Ok(operation)
    }

    fn check_fit_for_body(&self, operation: &Operation) -> Result<()> {
        if self.0.depth > 0
            && let Some(what) = operation.unfit_for_body()
        {
            let how = if matches!(operation, Operation::Child(_)) { ", and this child graph has one" } else { "" };
            bail!(
                Capture,
                "a conditional's body runs on the device alone, so it cannot hold {what}{how}; put it before or after \
                 the conditional"
            );
        }
        Ok(())
    }

    fn check_condition(&self, operation: &Operation) -> Result<()> {
        let Some(condition) = operation.condition() else { return Ok(()) };
        let outermost = std::iter::successors(self.holder(), Self::holder).last().unwrap_or_else(|| self.clone());
        if !outermost.0.tally.lock().conditions.contains(&condition.id) {
            return Ok(());
        }
        let mut graphs = vec![outermost];
        while let Some(graph) = graphs.pop() {
            graph.peek(|dag| -> Result<()> {
                for (id, node) in dag.nodes() {
                    if node.operation.condition() == Some(condition) {
                        bail!(
                            InvalidOperation,
                            "a Condition drives one node, and this one already drives {}; make another",
                            dag.describe(id)
                        );
                    }
                    if let Operation::Conditional(conditional) = &node.operation {
                        graphs.extend(conditional.bodies.iter().cloned());
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Adds a node if it fits within the limits.
    pub(super) fn push(
        &self,
        dag: &mut Dag,
        operation: Operation,
        mut meta: NodeMeta,
        dependencies: &[NodeId],
        stream: Option<Device>,
    ) -> Result<NodeId> {
        if dag.next_id() == NodeId::MAX {
            bail!(InvalidOperation, "this graph has used all {} node ids, which are never reused", NodeId::MAX);
        }
        let size = Size::of(&operation) + Size::of_edges(dependencies.len());
        let check = |all: &Tally| {
            (all.size + size).check()?;
            self.adopt(&operation, stream).map(|family| family.sections.name(&mut meta))
        };
        self.try_recount(check, &|tally| tally.add(&operation, size))?;
        Ok(dag.push(operation, meta, dependencies))
    }

    /// Removes a node, if it is still there, and lets go of all that it holds.
    pub(super) fn discard(&self, dag: &mut Dag, id: NodeId) {
        let Some(node) = dag.remove(id) else { return };
        let size = Size::of(&node.operation) + Size::of_edges(node.dependencies.len() + node.dependents.len());
        self.recount(|tally| tally.subtract(&node.operation, size));
        if let Operation::Conditional(conditional) = &node.operation {
            for body in &conditional.bodies {
                body.0.is_detached.store(true, Ordering::Relaxed);
                self.recount(|tally| tally.subtract_conditions(body));
            }
        }
    }

    /// Ties the family to the operation's device, and returns it still locked. `stream` is as for `Cursor::record`.
    fn adopt(&self, operation: &Operation, stream: Option<Device>) -> Result<MutexGuard<'_, Family>> {
        let device = operation.device();
        let default = if device.is_none() { operation.default_device() } else { None };
        let mut family = self.0.family.lock();
        if let Some(device) = device {
            stream.map_or(Ok(()), |stream| stream.expect("the stream", device, "the work"))?;
            family.device.get_or_insert(device).expect("the rest of the graph", device, "this node")?;
        } else if let Some(default) = default {
            family.default_device.get_or_insert(stream.unwrap_or(default));
        }
        family.revision += 1;
        Ok(family)
    }
}
