//! A graph's side of a capture: closing it to edits, taking the recorded nodes, and undoing them.

use super::{Family, Graph, NewNode, NodeId, NodeIds, NodeMeta, NodeRef, State};
use crate::{Device, Result};

/// What it takes to undo a capture.
pub(super) struct Savepoint {
    /// The id of the first node that it records.
    pub first: NodeId,
    family: Family,
}

impl Graph {
    /// Closes the graph to all but [`Self::record`]. Returns the nodes that `after` names.
    pub(super) fn start_recording(&self, after: &[NodeRef]) -> Result<(Savepoint, NodeIds)> {
        let mut state = self.0.state.lock();
        self.check_editable(&state)?;
        let frontier = self.resolve_all(&state.dag, after)?;
        state.is_capturing = true;
        let first = state.dag.next_id();
        drop(state);
        self.ancestors().for_each(|ancestor| ancestor.0.state.lock().open_bodies += 1);
        Ok((Savepoint { first, family: self.0.family.lock().clone() }, frontier))
    }

    pub(super) fn record(
        &self,
        new: NewNode,
        meta: NodeMeta,
        dependencies: &[NodeId],
        stream: Option<Device>,
    ) -> Result<NodeId> {
        let operation = self.admit(new)?;
        let mut state = self.0.state.lock();
        Self::check_no_open_body(&state)?;
        self.push(&mut state.dag, operation, meta, dependencies, stream)
    }

    pub(super) fn check_recordable(&self) -> Result<()> {
        Self::check_no_open_body(&self.0.state.lock())
    }

    fn check_no_open_body(state: &State) -> Result<()> {
        if state.open_bodies > 0 {
            bail!(
                Capture,
                "the outer stream cannot be used inside a conditional's body; use the stream that the body's block was given"
            );
        }
        Ok(())
    }

    /// Takes back the last node that was recorded.
    pub(super) fn retract(&self, id: NodeId) -> Option<NodeIds> {
        let dag = &mut self.0.state.lock().dag;
        let dependencies =
            dag.get(id).filter(|node| node.dependents.is_empty())?.dependencies.iter().copied().collect();
        self.discard(dag, id);
        Some(dependencies)
    }

    /// With `undo`, also puts the graph back as it was.
    pub(super) fn stop_recording(&self, undo: Option<&Savepoint>) {
        let mut state = self.0.state.lock();
        state.is_capturing = false;
        self.0.family.lock().sections.close_all_in(self.identity());
        if let Some(saved) = undo {
            (saved.first..state.dag.next_id()).rev().for_each(|id| self.discard(&mut state.dag, id));
            // Other parts of a body's family may have changed meanwhile.
            if self.0.depth == 0 {
                let mut family = self.0.family.lock();
                (family.device, family.default_device) = (saved.family.device, saved.family.default_device);
                let was_instantiated = saved.family.instantiated_revision == Some(saved.family.revision);
                family.instantiated_revision = was_instantiated.then_some(family.revision);
            }
        }
        drop(state);
        for ancestor in self.ancestors() {
            ancestor.0.state.lock().open_bodies -= 1;
        }
    }
}
