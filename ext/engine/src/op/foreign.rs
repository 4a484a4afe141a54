//! Work that another library queued during a capture. The driver captures it, and the gem reads only its shape.

use std::collections::HashSet;

use parking_lot::{Mutex, MutexGuard};

use super::{Buffers, Difference, Kind, Op, Reason, Setting, Settings, Work};
use crate::backend::{Handle, Resource, Segment};
use crate::release::Owned;
use crate::runtime::unique_id;
use crate::{Buffer, Device, Result};

static KIND: Kind = Kind::new("foreign", &[]);

/// The shape of a driver's graph.
#[derive(Default)]
pub struct GraphShape {
    /// The type of each node, in the order in which they were added.
    pub kinds: Vec<&'static str>,
    /// Pairs of indices into `kinds`, sorted.
    pub edges: Vec<(usize, usize)>,
    /// The types of those nodes, and of all that are nested in them.
    pub all_kinds: HashSet<&'static str>,
}

pub struct Foreign {
    pub id: u64,
    device: Device,
    shape: GraphShape,
    /// `None` if nothing was queued, or once a back end has moved it into a graph of its own.
    graph: Mutex<Option<Handle>>,
    buffers: Vec<Buffer>,
}

impl Foreign {
    /// `buffers` are kept alive with it.
    pub fn new(device: Device, segment: Option<Segment>, buffers: Vec<Buffer>) -> Self {
        let (graph, shape) = segment.map(|segment| (segment.graph, segment.shape)).unzip();
        Self { id: unique_id(), device, shape: shape.unwrap_or_default(), graph: Mutex::new(graph), buffers }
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

    pub fn kinds(&self) -> &[&'static str] {
        &self.shape.kinds
    }

    pub(crate) fn edge_count(&self) -> usize {
        self.shape.edges.len()
    }

    pub(crate) fn root_count(&self) -> usize {
        self.kinds().len() - self.shape.edges.iter().map(|(_, to)| to).collect::<HashSet<_>>().len()
    }

    /// The driver cannot copy such a graph, so a back end has to take it out of [`Self::graph`].
    pub fn allocates(&self) -> bool {
        ["alloc", "free"].iter().any(|kind| self.shape.all_kinds.contains(kind))
    }

    /// The driver's graphs are not safe to use from two threads at once.
    pub fn graph(&self) -> MutexGuard<'_, Option<Handle>> {
        self.graph.lock()
    }

    /// The work may use any buffer whose address has been read, and has that address built in.
    pub(crate) fn may_use(&self, buffer: &Buffer) -> bool {
        let is_named = self.buffers.iter().any(|named| named.shares_allocation(buffer));
        is_named || (buffer.is_exposed() && !self.kinds().is_empty())
    }
}

impl Op for Foreign {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn device(&self) -> Option<Device> {
        Some(self.device)
    }

    fn report(&self) -> Settings {
        let buffers = self.buffers.iter().cloned().map(Setting::Buffer).collect();
        let types = self.kinds().iter().copied().map(Setting::Symbol).collect();
        [("buffers", Setting::List(buffers)), ("inner_types", Setting::List(types))].into()
    }

    fn buffers(&self) -> Buffers<'_> {
        self.buffers.iter().collect()
    }

    fn unfit_for_body(&self) -> Option<&'static str> {
        let is_fit = |kind| ["kernel", "memcpy", "memset", "empty", "child"].contains(kind);
        (!self.shape.all_kinds.iter().all(is_fit))
            .then_some("foreign work that allocates, calls the host or uses external events")
    }

    fn runs_as(&self, other: &Work) -> bool {
        matches!(other, Work::Foreign(other) if self.id == other.id)
    }

    fn difference(&self, new: &Work) -> Option<Difference> {
        let Work::Foreign(new) = new else { return None };
        let differ = |reason, describe: &dyn Fn(&GraphShape) -> String| {
            Some((reason, describe(&self.shape), describe(&new.shape)))
        };
        if self.kinds().len() != new.kinds().len() {
            differ(Reason::NodeCount, &|shape| format!("holds {} nodes of foreign work", shape.kinds.len()))
        } else if let Some(at) = self.kinds().iter().zip(new.kinds()).position(|(ours, theirs)| ours != theirs) {
            differ(Reason::NodeType, &|shape| format!("has a :{} as node {at} of its foreign work", shape.kinds[at]))
        } else if self.shape.edges != new.shape.edges {
            differ(Reason::Edges, &|shape| format!("orders its foreign work by the edges {:?}", shape.edges))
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
