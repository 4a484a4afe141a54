//! Recording into a graph as if queueing on streams. No back end takes part.
//!
//! A capture has no lock of its own: nothing here blocks, so the binding uses it only under the GVL.

use std::cell::RefCell;
use std::rc::Rc;

use super::reachability::{Order, Search};
use super::{Graph, Location, NewNode, NodeId, NodeIds, NodeMeta, NodeRef, Savepoint};
use crate::{Device, Result};

/// One stream's place in a capture.
#[derive(Clone)]
pub struct Cursor {
    capture: Rc<Capture>,
    index: usize,
}

/// What an event holds when it is recorded in a capture.
#[derive(Clone)]
pub struct Checkpoint {
    capture: Rc<Capture>,
    frontier: NodeIds,
}

/// `None` once it has ended. Cursors outlive that until Ruby collects them, and must not keep the graph meanwhile.
struct Capture(RefCell<Option<Open>>);

struct Open {
    graph: Graph,
    savepoint: Savepoint,
    /// One for each stream, the first for the one that began the capture.
    positions: Vec<Position>,
}

struct Position {
    /// The nodes that the next one will depend on.
    frontier: NodeIds,
    /// How many of those have been joined since the last merge. Merging at every join would make a wide fan quadratic.
    unmerged: usize,
    forked_at: Option<Location>,
    is_branching: bool,
}

impl Position {
    fn new(frontier: NodeIds, forked_at: Option<Location>) -> Self {
        Self { frontier, unmerged: 0, forked_at, is_branching: false }
    }

    fn join(&mut self, nodes: &[NodeId]) {
        self.frontier.extend_from_slice(nodes);
        self.unmerged += nodes.len();
    }

    fn merged_frontier(&mut self, graph: &Graph) -> &[NodeId] {
        if self.unmerged > 0 {
            self.merge(graph);
        }
        &self.frontier
    }

    fn merge(&mut self, graph: &Graph) {
        graph.peek(|dag| dag.keep_latest(&mut self.frontier));
        self.unmerged = 0;
    }
}

impl Graph {
    pub fn begin_capture(&self, after: &[NodeRef]) -> Result<Cursor> {
        let (savepoint, frontier) = self.start_recording(after)?;
        let open = Open { graph: self.clone(), savepoint, positions: vec![Position::new(frontier, None)] };
        Ok(Cursor { capture: Rc::new(Capture(RefCell::new(Some(open)))), index: 0 })
    }
}

impl Cursor {
    /// That of the work so far; `None` once the capture has ended.
    pub fn device(&self) -> Option<Device> {
        self.while_open(Graph::device)?
    }

    /// `None` if the capture has ended. `using` must not use the capture.
    pub fn while_open<T>(&self, using: impl FnOnce(&Graph) -> T) -> Option<T> {
        self.capture.0.borrow().as_ref().map(|open| using(&open.graph))
    }

    /// `stream` is the device of the stream, if it takes only that one's work.
    pub(crate) fn record(&self, new: NewNode, meta: NodeMeta, stream: Option<Device>) -> Result<NodeId> {
        let mut open = self.capture.0.borrow_mut();
        let (graph, position) = self.enter(&mut open)?;
        let id = graph.record(new, meta, position.merged_frontier(graph), stream)?;
        position.frontier.clear();
        position.frontier.push(id);
        Ok(id)
    }

    /// Takes back the node that was just recorded, such as a conditional whose body raised.
    pub fn retract(&self, id: NodeId) {
        if let Some(Open { graph, positions, .. }) = &mut *self.capture.0.borrow_mut()
            && positions[self.index].frontier[..] == [id]
            && let Some(dependencies) = graph.retract(id)
        {
            positions[self.index].frontier = dependencies;
        }
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.with_position(|graph, position| Checkpoint {
            capture: self.capture.clone(),
            frontier: position.merged_frontier(graph).into(),
        })
    }

    /// Makes what is recorded next depend on `checkpoint` too.
    pub fn join(&self, checkpoint: &Checkpoint) -> Result<()> {
        if !Rc::ptr_eq(&self.capture, &checkpoint.capture) {
            bail!(Capture, "this event was recorded in another capture or body, and an edge cannot join two graphs");
        }
        self.with_position(|graph, position| {
            position.join(&checkpoint.frontier);
            if position.unmerged > position.frontier.len() / 2 {
                position.merge(graph);
            }
        })
    }

    /// Starts `count` branches. This cursor is closed until [`Self::join_branches`].
    pub fn branch(&self, count: usize, location: Option<Location>) -> Result<Vec<Self>> {
        let checkpoint = self.checkpoint()?;
        let branches = (0..count).map(|_| checkpoint.fork(location)).collect::<Result<_>>()?;
        self.with_position(|_, position| position.is_branching = true).map(|()| branches)
    }

    pub fn join_branches(&self, branches: &[Self]) {
        let Some(Open { graph, positions, .. }) = &mut *self.capture.0.borrow_mut() else { return };
        let ours = branches.iter().filter(|branch| Rc::ptr_eq(&branch.capture, &self.capture));
        let frontier = ours.chain([self]).flat_map(|cursor| &positions[cursor.index].frontier).copied().collect();
        let position = &mut positions[self.index];
        (position.frontier, position.is_branching) = (frontier, false);
        position.merge(graph);
    }

    /// Ends the capture. On an error it is still open, for [`Self::abort`].
    pub fn finish(&self) -> Result<()> {
        let mut open = self.capture.0.borrow_mut();
        self.enter(&mut open)?.0.check_recordable()?;
        open.iter().try_for_each(Open::check_joined)?;
        open.take().inspect(|ended| ended.graph.stop_recording(None));
        Ok(())
    }

    /// Ends the capture, if it is still open, and puts the graph back as it was.
    pub fn abort(&self) {
        self.capture.abort();
    }

    fn with_position<T>(&self, using: impl FnOnce(&Graph, &mut Position) -> T) -> Result<T> {
        let mut open = self.capture.0.borrow_mut();
        open.iter().try_for_each(|open| open.graph.check_recordable())?;
        self.enter(&mut open).map(|(graph, position)| using(graph, position))
    }

    fn enter<'a>(&self, open: &'a mut Option<Open>) -> Result<(&'a Graph, &'a mut Position)> {
        let Some(Open { graph, positions, .. }) = open else { bail!(Capture, "this stream's capture has ended") };
        let position = &mut positions[self.index];
        if position.is_branching {
            bail!(
                Capture,
                "the outer stream cannot be used inside a branch of parallel; use the stream that the branch was given"
            );
        }
        Ok((graph, position))
    }
}

impl Checkpoint {
    /// Brings another stream into the capture.
    pub fn fork(&self, location: Option<Location>) -> Result<Cursor> {
        let Some(Open { graph, positions, .. }) = &mut *self.capture.0.borrow_mut() else {
            bail!(
                Capture,
                "this event was recorded in a capture that has ended; there it was only an edge, so record it again"
            );
        };
        graph.check_recordable()?;
        positions.push(Position::new(self.frontier.clone(), location));
        Ok(Cursor { capture: self.capture.clone(), index: positions.len() - 1 })
    }
}

impl Open {
    fn check_joined(&self) -> Result<()> {
        let [origin, forks @ ..] = &self.positions[..] else { return Ok(()) };
        if forks.is_empty() {
            return Ok(());
        }
        self.graph.peek(|dag| {
            // An older node on a frontier is one that the whole capture comes after.
            let first = self.savepoint.first;
            let edges = |id| (id >= first).then(|| dag[id].dependencies.iter());
            let joined = Search::new(Order::DepthFirst, &origin.frontier, edges).finish();
            for fork in forks {
                if let Some(loose) = fork.frontier.iter().find(|id| **id >= first && !joined.contains(id)) {
                    let place = fork.forked_at.map(|location| format!(" at {location}")).unwrap_or_default();
                    bail!(
                        Capture,
                        "the stream forked{place} was never joined, so nothing waits for {}; record an event on it and \
                         wait for that on the stream that began the capture",
                        dag.describe(*loose)
                    );
                }
            }
            Ok(())
        })
    }
}

impl Capture {
    fn abort(&self) {
        let open = self.0.take();
        if let Some(Open { graph, savepoint, .. }) = open {
            graph.stop_recording(Some(&savepoint));
        }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.abort();
    }
}
