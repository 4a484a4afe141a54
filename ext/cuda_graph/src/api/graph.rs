//! `Graph`.

use std::cell::RefCell;

use engine::executable::Export;
use engine::graph::{Dag, NodeId};
use engine::plan::Plan;
use engine::queue::drain_releases;
use engine::{Device, Graph, runtime};
use magnus::gc::Marker;
use magnus::prelude::*;
use magnus::{DataTypeFunctions, Integer, RArray, Ruby, TypedData, Value};

use super::node;
use crate::convert;
use crate::define::{Defined, Modules, Parameter};
use crate::error::Result;
use crate::gc::{Destroyable, InUse, MemoryPressure, Object, define_class, is_destroyed, node_handle, roots};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    define_class::<GraphData>(modules.gem)?;
    functions!(modules;
        graph_initialize(graph), graph_initialize_copy(graph, original), graph_identity(graph), graph_device(graph),
        graph_node_count(graph), graph_root_node_count(graph), graph_nodes(graph), graph_root_nodes(graph),
        graph_topological_order(graph), graph_edges(graph), graph_find(graph, key), graph_add_edge(graph, from, to),
        graph_remove_edge(graph, from, to), graph_remove(graph, node), graph_validate(graph), graph_instantiated(graph),
        graph_handle(graph, device), graph_destroy(graph), graph_destroyed(graph) = is_destroyed::<Graph>,
    )
}

/// A graph that can have host blocks added and removed has only one such object.
#[derive(TypedData)]
#[magnus(class = "CudaGraph::Graph", free_immediately, mark)]
pub struct GraphData {
    pub identity: u64,
    graph: Destroyable<Graph>,
    slot: node_handle::Slot,
    export: RefCell<Option<Export>>,
    /// Only a clone or a loaded graph has any. A graph that is built makes a Ruby object for each node, which the
    /// collector does see.
    pressure: MemoryPressure,
}

impl DataTypeFunctions for GraphData {
    fn mark(&self, marker: &Marker) {
        if !runtime::is_forked() {
            self.graph.visit(|graph, is_in_use| graph.each_root(is_in_use, |block| roots::mark(marker, block)));
        }
    }
}

class!(GraphData, "Graph", "the graph", graph: Graph);

impl GraphData {
    pub fn new(graph: Graph) -> Self {
        let (slot, export, pressure) = Default::default();
        Self { identity: graph.identity(), graph: Destroyable::from(graph), slot, export, pressure }
    }

    /// For a graph that came whole, with `bytes` of buffers.
    pub fn loaded(ruby: &Ruby, graph: Graph, bytes: usize) -> Self {
        Self { pressure: MemoryPressure::of_bytes(ruby, graph.host_bytes() + bytes), ..Self::new(graph) }
    }

    /// Stands for a graph that is gone.
    pub fn destroyed(identity: u64) -> Self {
        let gone = Self { identity, ..Self::new(Graph::default()) };
        gone.graph.destroy();
        gone
    }
}

impl Object<GraphData> {
    pub fn node(&self, ruby: &Ruby, id: NodeId) -> Value {
        node_handle::new(ruby, self.value(), &self.slot, id)
    }
}

pub fn editable(graph: Value) -> Result<InUse<Graph>> {
    graph.check_frozen()?;
    InUse::from_ruby(graph)
}

fn graph_initialize(_: &Ruby, object: Value) -> Result<()> {
    Object::initialize(object, GraphData::new(Graph::default()))
}

fn graph_initialize_copy(ruby: &Ruby, object: Value, original: InUse<Graph>) -> Result<()> {
    let pressure = MemoryPressure::of_bytes(ruby, original.host_bytes());
    Object::initialize(object, GraphData { pressure, ..GraphData::new(original.duplicate()?) })
}

fn graph_identity(_: &Ruby, graph: Object<GraphData>) -> Result<u64> {
    Ok(graph.identity)
}

fn graph_device(_: &Ruby, graph: InUse<Graph>) -> Result<Option<usize>> {
    Ok(graph.device().map(Device::index))
}

fn graph_node_count(_: &Ruby, graph: InUse<Graph>) -> Result<usize> {
    Ok(graph.read(|dag| Ok(dag.public_node_count()))?)
}

fn graph_root_node_count(_: &Ruby, graph: InUse<Graph>) -> Result<usize> {
    Ok(graph.read(|dag| Ok(dag.public_root_count()))?)
}

fn list(ruby: &Ruby, graph: &InUse<Graph>, select: impl FnOnce(&Dag) -> Vec<NodeId>) -> Result<RArray> {
    convert::array(ruby, graph.read(|dag| Ok(select(dag)))?, |id| Ok(graph.object().node(ruby, id)))
}

fn graph_nodes(ruby: &Ruby, graph: InUse<Graph>) -> Result<RArray> {
    list(ruby, &graph, |dag| dag.nodes().map(|(id, _)| id).collect())
}

fn graph_root_nodes(ruby: &Ruby, graph: InUse<Graph>) -> Result<RArray> {
    list(ruby, &graph, |dag| dag.roots().collect())
}

fn graph_topological_order(ruby: &Ruby, graph: InUse<Graph>) -> Result<RArray> {
    list(ruby, &graph, Dag::topological_order)
}

/// The two ends of each edge, one after the other.
fn graph_edges(ruby: &Ruby, graph: InUse<Graph>) -> Result<RArray> {
    list(ruby, &graph, |dag| {
        dag.nodes().flat_map(|(from, node)| node.dependents.iter().flat_map(move |to| [from, *to])).collect()
    })
}

fn graph_find(ruby: &Ruby, graph: InUse<Graph>, key: Value) -> Result<Option<Value>> {
    let found = if Integer::from_value(key).is_some() {
        let id = NodeId::try_from(convert::position(key, "an id")?).ok();
        graph.read(|dag| Ok(id.filter(|id| dag.get(*id).is_some())))?
    } else {
        let label = node::label_text(key)?;
        graph.read(|dag| dag.labelled(&label))?
    };
    Ok(found.map(|id| graph.object().node(ruby, id)))
}

fn graph_add_edge(_: &Ruby, graph: Value, from: Value, to: Value) -> Result<()> {
    Ok(editable(graph)?.add_edge(&node::reference(from)?, &node::reference(to)?)?)
}

fn graph_remove_edge(_: &Ruby, graph: Value, from: Value, to: Value) -> Result<()> {
    Ok(editable(graph)?.remove_edge(&node::reference(from)?, &node::reference(to)?)?)
}

fn graph_remove(_: &Ruby, graph: Value, node: Value) -> Result<()> {
    Ok(editable(graph)?.remove(&node::reference(node)?)?)
}

fn graph_validate(_: &Ruby, graph: InUse<Graph>) -> Result<()> {
    Ok(Plan::lower(&graph).map(drop)?)
}

fn graph_instantiated(_: &Ruby, graph: InUse<Graph>) -> Result<bool> {
    Ok(graph.is_instantiated())
}

/// The handle lasts until the graph is destroyed, or is edited and asked for another.
fn graph_handle(ruby: &RubyThread, graph: InUse<Graph>, device: Device) -> Result<u64> {
    graph.read(|_| Ok(()))?;
    let kept = &graph.object().export;
    let current = || kept.borrow().as_ref().filter(|export| export.shows(&graph)).map(Export::handle);
    if let Some(handle) = current() {
        return Ok(handle);
    }
    let export = Export::new(ruby, &graph, device)?;
    // Another thread may have got there first, and its caller holds that handle.
    Ok(current().unwrap_or_else(|| kept.borrow_mut().insert(export).handle()))
}

fn graph_destroy(ruby: &RubyThread, graph: Object<GraphData>) -> Result<()> {
    graph.graph.destroy();
    graph.export.take();
    graph.pressure.release();
    drain_releases(ruby)
}
