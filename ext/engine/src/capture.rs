//! Recording into a graph as if queueing on streams. No back end takes part.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::graph::{Addition, Location, NodeId, NodeIds, NodeRef, Note, Operation, Savepoint, one};
use crate::{Graph, Result};

/// One stream's place in a capture.
#[derive(Clone)]
pub struct Cursor {
    capture: Arc<Capture>,
    lane: usize,
}

/// What an event holds when it is recorded in a capture.
#[derive(Clone)]
pub struct Checkpoint {
    capture: Arc<Capture>,
    frontier: NodeIds,
}

struct Capture {
    graph: Graph,
    savepoint: Savepoint,
    /// One for each stream, the first for the one that began the capture. Empty once it has ended.
    lanes: Mutex<Vec<Lane>>,
}

struct Lane {
    /// The nodes that the next one will depend on.
    frontier: NodeIds,
    /// How many of those have been joined since the last merge. Merging at every join would make a wide fan quadratic.
    unmerged: usize,
    forked_at: Option<Location>,
    is_branching: bool,
}

impl Lane {
    fn new(frontier: NodeIds, forked_at: Option<Location>) -> Self {
        Self { frontier, unmerged: 0, forked_at, is_branching: false }
    }

    fn join(&mut self, nodes: &[NodeId]) {
        self.frontier.extend_from_slice(nodes);
        self.unmerged += nodes.len();
    }

    #[inline]
    fn merged_frontier(&mut self, graph: &Graph) -> NodeIds {
        if self.unmerged > 0 {
            self.merge(graph);
        }
        if let [only] = self.frontier[..] { one(only) } else { self.frontier.clone() }
    }

    #[cold]
    fn merge(&mut self, graph: &Graph) {
        graph.peek(|dag| dag.keep_latest(&mut self.frontier));
        self.unmerged = 0;
    }
}

impl Cursor {
    pub fn begin(graph: &Graph, after: &[NodeRef]) -> Result<Self> {
        let (savepoint, frontier) = graph.begin_capture(after)?;
        let lanes = Mutex::new(vec![Lane::new(frontier, None)]);
        Ok(Self { capture: Arc::new(Capture { graph: graph.clone(), savepoint, lanes }), lane: 0 })
    }

    pub fn graph(&self) -> &Graph {
        &self.capture.graph
    }

    #[inline]
    pub fn record(&self, addition: Addition, note: Note) -> Result<NodeId> {
        self.with_lane(|lane| {
            let (graph, after) = (self.graph(), lane.merged_frontier(self.graph()));
            let id = match addition {
                Addition::Operation(Operation::Work(work)) => graph.record_work(work, note, after),
                addition => graph.record(addition, note, after),
            }?;
            lane.frontier = one(id);
            Ok(id)
        })
    }

    /// Takes back the node that was just recorded, such as a conditional whose body raised.
    pub fn retract(&self, id: NodeId) {
        if let Some(lane) = self.capture.lanes.lock().get_mut(self.lane).filter(|lane| lane.frontier[..] == [id])
            && let Some(dependencies) = self.graph().retract(id)
        {
            lane.frontier = dependencies;
        }
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.graph().check_recordable()?;
        self.with_lane(|lane| {
            Ok(Checkpoint { capture: self.capture.clone(), frontier: lane.merged_frontier(self.graph()) })
        })
    }

    /// Makes what is recorded next depend on `checkpoint` too.
    pub fn join(&self, checkpoint: &Checkpoint) -> Result<()> {
        if !Arc::ptr_eq(&self.capture, &checkpoint.capture) {
            bail!(Capture, "this event was recorded in another capture or body, and an edge cannot join two graphs");
        }
        self.graph().check_recordable()?;
        self.with_lane(|lane| {
            lane.join(&checkpoint.frontier);
            if lane.unmerged > lane.frontier.len() / 2 {
                lane.merge(self.graph());
            }
            Ok(())
        })
    }

    /// Starts `count` branches. This cursor is closed until [`Self::join_branches`].
    pub fn branch(&self, count: usize, location: Option<Location>) -> Result<Vec<Self>> {
        let checkpoint = self.checkpoint()?;
        let branches = (0..count).map(|_| checkpoint.fork(location)).collect::<Result<_>>()?;
        self.with_lane(|lane| {
            lane.is_branching = true;
            Ok(branches)
        })
    }

    pub fn join_branches(&self, branches: &[Self]) {
        let mut lanes = self.capture.lanes.lock();
        if lanes.is_empty() {
            return;
        }
        let ours = branches.iter().filter(|branch| Arc::ptr_eq(&branch.capture, &self.capture));
        let frontier = ours.chain([self]).flat_map(|cursor| &lanes[cursor.lane].frontier).copied().collect();
        let lane = &mut lanes[self.lane];
        (lane.frontier, lane.is_branching) = (frontier, false);
        lane.merge(self.graph());
    }

    /// Ends the capture. On an error it is still open, for [`Self::abort`].
    pub fn finish(&self) -> Result<()> {
        self.with_lane(|_| self.graph().check_recordable())?;
        let mut lanes = self.capture.lanes.lock();
        self.check_joined(&lanes)?;
        lanes.clear();
        self.graph().end_capture(None);
        Ok(())
    }

    /// Ends the capture, if it is still open, and puts the graph back as it was.
    pub fn abort(&self) {
        self.capture.abort();
    }

    fn check_joined(&self, lanes: &[Lane]) -> Result<()> {
        let [origin, forks @ ..] = lanes else { return Ok(()) };
        if forks.is_empty() {
            return Ok(());
        }
        self.graph().peek(|dag| {
            let joined: HashSet<_> = dag.walk(origin.frontier.clone(), |node| &node.dependencies).collect();
            for fork in forks {
                if let Some(loose) = fork.frontier.iter().find(|id| !joined.contains(id)) {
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

    #[inline]
    fn with_lane<T>(&self, using: impl FnOnce(&mut Lane) -> Result<T>) -> Result<T> {
        match self.capture.lanes.lock().get_mut(self.lane) {
            None => bail!(Capture, "this stream's capture has ended"),
            Some(lane) if lane.is_branching => {
                bail!(
                    Capture,
                    "the outer stream cannot be used inside a branch of parallel; use the stream that the branch was given"
                )
            }
            Some(lane) => using(lane),
        }
    }
}

impl Checkpoint {
    /// Brings another stream into the capture.
    pub fn fork(&self, location: Option<Location>) -> Result<Cursor> {
        self.capture.graph.check_recordable()?;
        let mut lanes = self.capture.lanes.lock();
        if lanes.is_empty() {
            bail!(
                Capture,
                "this event was recorded in a capture that has ended; there it was only an edge, so record it again"
            );
        }
        lanes.push(Lane::new(self.frontier.clone(), location));
        Ok(Cursor { capture: self.capture.clone(), lane: lanes.len() - 1 })
    }
}

impl Capture {
    fn abort(&self) {
        if !std::mem::take(&mut *self.lanes.lock()).is_empty() {
            self.graph.end_capture(Some(&self.savepoint));
        }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.abort();
    }
}
