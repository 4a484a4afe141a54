//! Graphs as plain data: reading and copying here, editing in `edit`, capturing in `capture`.
//!
//! A graph and the bodies of its conditionals form a *family*, which shares a device, a revision and the open sections.
//! Locks are taken from the outside in, a graph's state before any tally, and the family's last.

mod capture;
mod cycles;
mod dag;
mod edit;
mod id_list;
mod node;
mod operation;
mod ranks;
pub mod reachability;
mod recording;
mod section;
mod table;
mod tally;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub use capture::{Checkpoint, Cursor};
pub use dag::Dag;
pub use edit::NewNode;
pub use id_list::IdList;
pub use node::{Label, Location, Node, NodeId, NodeIds, NodeMeta, NodeRef};
use operation::Contents;
pub use operation::{Child, Conditional, EMPTY, NodePatch, Operation};
use recording::Savepoint;
use section::OpenSections;
pub use section::Section;
use tally::{Size, Tally};

use crate::host::Block;
use crate::runtime::unique_id;
use crate::{Device, Result};

/// How deep bodies and children nest. This is what bounds all recursion over graphs.
const MAX_DEPTH: usize = 32;
/// About what a node takes in a graph, and again in a plan.
pub(crate) const NODE_BYTES: usize = 256;

pub(crate) fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!(InvalidOperation, "bodies and child graphs nest at most {MAX_DEPTH} deep");
    }
    Ok(())
}

#[derive(Clone)]
pub struct Graph(Arc<Cell>);

struct Cell {
    /// What nodes are told apart by. An embedded copy keeps its original's.
    identity: u64,
    family: Arc<Mutex<Family>>,
    parent: Weak<Cell>,
    depth: usize,
    is_embedded: bool,
    /// It is the body of a conditional that has been removed, so it no longer counts towards its parent.
    is_detached: AtomicBool,
    state: Mutex<State>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct State {
    dag: Dag,
    is_capturing: bool,
    /// Captures under way into bodies, however deep, inside this graph.
    open_bodies: usize,
}

#[derive(Clone, Default)]
struct Family {
    revision: u64,
    instantiated_revision: Option<u64>,
    device: Option<Device>,
    /// For as long as no work has tied it to one.
    default_device: Option<Device>,
    sections: OpenSections,
}

impl Default for Graph {
    fn default() -> Self {
        Self::root(unique_id(), Family::default(), false)
    }
}

impl Graph {
    fn root(identity: u64, family: Family, is_embedded: bool) -> Self {
        Self::empty(identity, Arc::new(Mutex::new(family)), Weak::new(), 0, is_embedded)
    }

    fn new_body(&self, identity: u64) -> Self {
        let Cell { family, depth, is_embedded, .. } = &*self.0;
        Self::empty(identity, family.clone(), Arc::downgrade(&self.0), depth + 1, *is_embedded)
    }

    fn empty(identity: u64, family: Arc<Mutex<Family>>, parent: Weak<Cell>, depth: usize, is_embedded: bool) -> Self {
        let (is_detached, state, tally) = Default::default();
        Self(Arc::new(Cell { identity, family, parent, depth, is_embedded, is_detached, state, tally }))
    }

    fn ancestors(&self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.0.parent.upgrade(), |cell| cell.parent.upgrade()).map(Self)
    }

    pub fn identity(&self) -> u64 {
        self.0.identity
    }

    pub fn device(&self) -> Option<Device> {
        let family = self.0.family.lock();
        family.device.or(family.default_device)
    }

    pub(crate) fn tied_device(&self) -> Option<Device> {
        self.0.family.lock().device
    }

    /// Rises with every edit to the family.
    pub(crate) fn revision(&self) -> u64 {
        self.0.family.lock().revision
    }

    pub fn is_instantiated(&self) -> bool {
        let family = self.0.family.lock();
        family.instantiated_revision == Some(family.revision)
    }

    pub(crate) fn note_instantiated(&self, revision: u64) {
        if self.0.depth == 0 {
            self.0.family.lock().instantiated_revision = Some(revision);
        }
    }

    /// For the garbage collector; see `BlockSet::each_root`. It does not walk the nodes.
    pub fn each_root(&self, is_in_use: bool, visit: impl FnMut(Block)) {
        self.0.tally.lock().blocks.each_root(is_in_use, visit);
    }

    /// About the host memory that a copy would take.
    pub fn host_bytes(&self) -> usize {
        self.peek(Dag::node_count) * NODE_BYTES
    }

    pub fn read<T>(&self, reading: impl FnOnce(&Dag) -> Result<T>) -> Result<T> {
        let state = self.0.state.lock();
        if state.is_capturing {
            bail!(Capture, "a graph cannot be read while it is being captured into; do this after the capture ends");
        }
        reading(&state.dag)
    }

    /// Reads even during a capture, as the nodes that a capture returns must.
    pub fn peek<T>(&self, reading: impl FnOnce(&Dag) -> T) -> T {
        reading(&self.0.state.lock().dag)
    }

    /// An independent copy with nodes of its own.
    pub fn duplicate(&self) -> Result<Self> {
        self.copy(false)
    }

    /// The operation that runs this graph, as it is now, inside another.
    pub fn embedded(&self) -> Result<Operation> {
        let contents = self.contents()?;
        Ok(Operation::Child(Arc::new(Child { graph: self.copy(true)?, contents })))
    }

    fn copy(&self, is_embedded: bool) -> Result<Self> {
        let family =
            Family { instantiated_revision: None, sections: OpenSections::default(), ..self.0.family.lock().clone() };
        let copy = Self::root(self.identity_of_copy(is_embedded), family, is_embedded);
        self.copy_into(&copy)?;
        Ok(copy)
    }

    fn identity_of_copy(&self, is_embedded: bool) -> u64 {
        if is_embedded { self.identity() } else { unique_id() }
    }

    fn copy_into(&self, copy: &Self) -> Result<()> {
        let (mut dag, tally) = self.read(|dag| Ok((dag.clone(), self.0.tally.lock().clone())))?;
        for operation in dag.operations_mut() {
            let Operation::Conditional(old) = operation else { continue };
            let bodies = old.bodies.iter().map(|body| {
                let new = copy.new_body(body.identity_of_copy(copy.0.is_embedded));
                body.copy_into(&new).map(|()| new)
            });
            let bodies = bodies.collect::<Result<_>>()?;
            *old = Arc::new(Conditional { kind: old.kind, predicate: old.predicate.clone(), bodies });
        }
        copy.0.state.lock().dag = dag;
        *copy.0.tally.lock() = tally;
        Ok(())
    }

    fn contents(&self) -> Result<Contents> {
        self.read(|dag| {
            let mut total = Contents::default();
            for (_, Node { operation, .. }) in dag.nodes() {
                total.unfit_for_body = total.unfit_for_body.or(operation.unfit_for_body());
                for nested in operation.nested() {
                    let inner =
                        if let Operation::Child(child) = operation { child.contents } else { nested.contents()? };
                    total.depth = total.depth.max(inner.depth + 1);
                }
            }
            Ok(total)
        })
    }

    fn resolve(&self, dag: &Dag, node: &NodeRef) -> Result<NodeId> {
        match node {
            NodeRef::Node(graph, id) if *graph == self.identity() => dag.node(*id).map(|_| *id),
            NodeRef::Node(_, id) => {
                bail!(Argument, "node {id} belongs to another graph; a clone's nodes and a body's nodes are their own")
            }
            NodeRef::Label(label) => {
                dag.labelled(label)?.map_or_else(|| bail!(Argument, "no node of this graph is labelled {label:?}"), Ok)
            }
        }
    }
}
