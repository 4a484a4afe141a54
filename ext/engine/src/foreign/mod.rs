//! Work that another library queued during a capture. The driver gathers it, and the gem never looks inside
//! beyond taking a census.

mod tap;

use std::collections::HashSet;

use parking_lot::{Mutex, MutexGuard};
pub use tap::{Mode, Tap, is_any_stream_tapped};

use crate::backend::{Handle, Resource};
use crate::plan::{Action, Plan, Reason, Step};
use crate::release::Owned;
use crate::runtime::unique_id;
use crate::{Buffer, Device, Result};

/// A graph that the driver gathered.
pub struct Segment {
    pub graph: Handle,
    pub census: Census,
}

/// The shape of a driver's graph.
#[derive(Default)]
pub struct Census {
    /// The type of each node, in the order in which they were added.
    pub kinds: Vec<&'static str>,
    /// Pairs of indices into `kinds`, sorted.
    pub edges: Vec<(usize, usize)>,
    /// The types of those nodes, and of all that are nested in them.
    pub all_kinds: HashSet<&'static str>,
}

pub struct Foreign {
    id: u64,
    device: Device,
    census: Census,
    /// `None` if nothing was queued, or once a back end has moved it into a graph of its own.
    graph: Mutex<Option<Handle>>,
    buffers: Vec<Buffer>,
}

impl Foreign {
    /// `buffers` are kept alive with it.
    pub fn new(device: Device, segment: Option<Segment>, buffers: Vec<Buffer>) -> Self {
        let (graph, census) = segment.map(|segment| (segment.graph, segment.census)).unzip();
        Self { id: unique_id(), device, census: census.unwrap_or_default(), graph: Mutex::new(graph), buffers }
    }

    /// Refuses buffers that another library could not use on `device`.
    pub fn check_buffers(device: Device, buffers: &[Buffer]) -> Result<()> {
        if !device.backend().runs_foreign_work() {
            bail!(Unsupported, "the simulator runs no other library's work; tag an example that needs `foreign` :gpu");
        }
        buffers.iter().try_for_each(|buffer| {
            device.expect("the stream", buffer.device(), "the buffer")?;
            buffer.expose().map(drop)
        })
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    pub fn kinds(&self) -> &[&'static str] {
        &self.census.kinds
    }

    pub(crate) fn edge_count(&self) -> usize {
        self.census.edges.len()
    }

    pub(crate) fn root_count(&self) -> usize {
        self.kinds().len() - self.census.edges.iter().map(|(_, to)| to).collect::<HashSet<_>>().len()
    }

    /// The driver cannot copy such a graph, so a back end has to take it out of [`Self::graph`].
    pub fn allocates(&self) -> bool {
        self.has("alloc") || self.has("free")
    }

    /// The driver's graphs are not safe to use from two threads at once.
    pub fn graph(&self) -> MutexGuard<'_, Option<Handle>> {
        self.graph.lock()
    }

    fn has(&self, kind: &str) -> bool {
        self.census.all_kinds.contains(kind)
    }

    pub(crate) fn is_fit_for_body(&self) -> bool {
        self.census.all_kinds.iter().all(|kind| ["kernel", "memcpy", "memset", "empty", "child"].contains(kind))
    }

    /// The work may use any buffer whose address has been read, and has that address built in.
    pub(crate) fn may_use(&self, buffer: &Buffer) -> bool {
        let is_named = self.buffers.iter().any(|named| named.shares_allocation(buffer));
        is_named || (buffer.is_exposed() && !self.kinds().is_empty())
    }

    /// Why one cannot be updated to the other, and what each is like.
    pub(crate) fn difference(&self, new: &Self) -> Option<(Reason, String, String)> {
        let differ = |reason, describe: &dyn Fn(&Census) -> String| {
            Some((reason, describe(&self.census), describe(&new.census)))
        };
        if self.kinds().len() != new.kinds().len() {
            differ(Reason::NodeCount, &|census| format!("holds {} nodes of foreign work", census.kinds.len()))
        } else if let Some(at) = self.kinds().iter().zip(new.kinds()).position(|(ours, theirs)| ours != theirs) {
            differ(Reason::NodeType, &|census| format!("has a :{} as node {at} of its foreign work", census.kinds[at]))
        } else if self.census.edges != new.census.edges {
            differ(Reason::Edges, &|census| format!("orders its foreign work by the edges {:?}", census.edges))
        } else {
            None
        }
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        drop(self.graph.get_mut().map(|graph| Owned(self.device, Resource::Graph(graph))));
    }
}

impl Plan {
    pub(crate) fn foreign_work(&self) -> impl Iterator<Item = (&Step, &Foreign)> {
        self.steps().filter_map(|(_, step)| match &step.action {
            Action::Foreign(foreign) => Some((step, foreign.as_ref())),
            _ => None,
        })
    }

    /// Call before building, so that a refusal takes no segment out of its node.
    pub(crate) fn check_allocating_work(&self, may_take: bool) -> Result<()> {
        let mut seen = HashSet::new();
        for (step, foreign) in self.foreign_work().filter(|(_, foreign)| foreign.allocates()) {
            let problem = if !may_take {
                "it cannot be shown through a handle"
            } else if !seen.insert(foreign.id) {
                "it cannot be embedded twice"
            } else if foreign.graph().is_none() {
                "it cannot be instantiated again, profiled, or changed in a way that needs a new instantiation"
            } else {
                continue;
            };
            bail!(
                Unsupported,
                "the foreign work in {} allocates memory, and the driver allows such work in only one executable, so \
                 {problem}. Capture it again, or give the library a workspace (cublasSetWorkspace)",
                step.describe()
            );
        }
        Ok(())
    }
}
