//! Recording into a graph as if queueing on streams. No back end takes part.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::graph::{Addition, Location, NodeId, NodeIds, NodeRef, Note, Savepoint, one};
use crate::work::Work;
use crate::{Device, Graph, Result};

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

/// `None` once it has ended. Cursors outlive that until Ruby collects them, and must not keep the graph meanwhile.
struct Capture(Mutex<Option<Open>>);

struct Open {
    graph: Graph,
    savepoint: Savepoint,
    /// One for each stream, the first for the one that began the capture.
    lanes: Vec<Lane>,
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
        let open = Open { graph: graph.clone(), savepoint, lanes: vec![Lane::new(frontier, None)] };
        Ok(Self { capture: Arc::new(Capture(Mutex::new(Some(open)))), lane: 0 })
    }

    /// That of the work so far; `None` once the capture has ended.
    pub fn device(&self) -> Option<Device> {
        self.capture.0.lock().as_ref()?.graph.device()
    }

    pub fn record(&self, addition: Addition, note: Note) -> Result<NodeId> {
        self.advance(|graph, after| graph.record(addition, note, after))
    }

    /// [`Self::record`], in short.
    #[inline(always)]
    pub fn record_work(&self, work: Work, note: Note) -> Result<NodeId> {
        self.advance(|graph, after| graph.record_work(work, note, after))
    }

    #[inline(always)]
    fn advance(&self, record: impl FnOnce(&Graph, NodeIds) -> Result<NodeId>) -> Result<NodeId> {
        let mut open = self.capture.0.lock();
        let (graph, lane) = self.enter(&mut open)?;
        let id = record(graph, lane.merged_frontier(graph))?;
        lane.frontier = one(id);
        Ok(id)
    }

    /// Takes back the node that was just recorded, such as a conditional whose body raised.
    pub fn retract(&self, id: NodeId) {
        if let Some(Open { graph, lanes, .. }) = &mut *self.capture.0.lock()
            && lanes[self.lane].frontier[..] == [id]
            && let Some(dependencies) = graph.retract(id)
        {
            lanes[self.lane].frontier = dependencies;
        }
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.with_lane(|graph, lane| Checkpoint {
            capture: self.capture.clone(),
            frontier: lane.merged_frontier(graph),
        })
    }

    /// Makes what is recorded next depend on `checkpoint` too.
    pub fn join(&self, checkpoint: &Checkpoint) -> Result<()> {
        if !Arc::ptr_eq(&self.capture, &checkpoint.capture) {
            bail!(Capture, "this event was recorded in another capture or body, and an edge cannot join two graphs");
        }
        self.with_lane(|graph, lane| {
            lane.join(&checkpoint.frontier);
            if lane.unmerged > lane.frontier.len() / 2 {
                lane.merge(graph);
            }
        })
    }

    /// Starts `count` branches. This cursor is closed until [`Self::join_branches`].
    pub fn branch(&self, count: usize, location: Option<Location>) -> Result<Vec<Self>> {
        let checkpoint = self.checkpoint()?;
        let branches = (0..count).map(|_| checkpoint.fork(location)).collect::<Result<_>>()?;
        self.with_lane(|_, lane| lane.is_branching = true).map(|()| branches)
    }

    pub fn join_branches(&self, branches: &[Self]) {
        let Some(Open { graph, lanes, .. }) = &mut *self.capture.0.lock() else { return };
        let ours = branches.iter().filter(|branch| Arc::ptr_eq(&branch.capture, &self.capture));
        let frontier = ours.chain([self]).flat_map(|cursor| &lanes[cursor.lane].frontier).copied().collect();
        let lane = &mut lanes[self.lane];
        (lane.frontier, lane.is_branching) = (frontier, false);
        lane.merge(graph);
    }

    /// Ends the capture. On an error it is still open, for [`Self::abort`].
    pub fn finish(&self) -> Result<()> {
        let mut open = self.capture.0.lock();
        self.enter(&mut open)?.0.check_recordable()?;
        open.iter().try_for_each(Open::check_joined)?;
        open.take().inspect(|ended| ended.graph.end_capture(None));
        Ok(())
    }

    /// Ends the capture, if it is still open, and puts the graph back as it was.
    pub fn abort(&self) {
        self.capture.abort();
    }

    fn with_lane<T>(&self, using: impl FnOnce(&Graph, &mut Lane) -> T) -> Result<T> {
        let mut open = self.capture.0.lock();
        open.iter().try_for_each(|open| open.graph.check_recordable())?;
        self.enter(&mut open).map(|(graph, lane)| using(graph, lane))
    }

    #[inline(always)]
    fn enter<'a>(&self, open: &'a mut Option<Open>) -> Result<(&'a Graph, &'a mut Lane)> {
        let Some(Open { graph, lanes, .. }) = open else { bail!(Capture, "this stream's capture has ended") };
        let lane = &mut lanes[self.lane];
        if lane.is_branching {
            bail!(
                Capture,
                "the outer stream cannot be used inside a branch of parallel; use the stream that the branch was given"
            );
        }
        Ok((graph, lane))
    }
}

impl Checkpoint {
    /// Brings another stream into the capture.
    pub fn fork(&self, location: Option<Location>) -> Result<Cursor> {
        let Some(Open { graph, lanes, .. }) = &mut *self.capture.0.lock() else {
            bail!(
                Capture,
                "this event was recorded in a capture that has ended; there it was only an edge, so record it again"
            );
        };
        graph.check_recordable()?;
        lanes.push(Lane::new(self.frontier.clone(), location));
        Ok(Cursor { capture: self.capture.clone(), lane: lanes.len() - 1 })
    }
}

impl Open {
    fn check_joined(&self) -> Result<()> {
        let [origin, forks @ ..] = &self.lanes[..] else { return Ok(()) };
        if forks.is_empty() {
            return Ok(());
        }
        self.graph.peek(|dag| {
            // An older node on a frontier is one that the whole capture comes after.
            let first = self.savepoint.first;
            let joined = dag.ancestry_since(first, &origin.frontier);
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
        let open = self.0.lock().take();
        if let Some(Open { graph, savepoint, .. }) = open {
            graph.end_capture(Some(&savepoint));
        }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.abort();
    }
}
