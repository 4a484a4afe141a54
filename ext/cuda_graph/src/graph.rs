//! `Graph`.

use engine::executable::Export;
use engine::graph::{Dag, NodeId};
use engine::plan::Plan;
use engine::{Graph, runtime};
use magnus::gc::Marker;
use magnus::prelude::*;
use magnus::{DataTypeFunctions, Integer, RArray, RModule, Ruby, TypedData, Value};
use parking_lot::Mutex;

use crate::claim::{self, Claim, Native, this};
use crate::error::Result;
use crate::place::Slot;
use crate::roots::{self, Transit};
use crate::weight::Weight;
use crate::{convert, device, node, place, releasing, waiting};

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    claim::define::<GraphClaim>(native, "Graph")?;
    functions!(native;
        graph_new(), graph_clone(graph), graph_identity(graph), graph_device(graph), graph_node_count(graph),
        graph_root_node_count(graph), graph_nodes(graph), graph_root_nodes(graph), graph_topological_order(graph),
        graph_edges(graph), graph_find(graph, key), graph_add_edge(graph, from, to), graph_remove_edge(graph, from, to),
        graph_remove(graph, node), graph_validate(graph), graph_instantiated(graph), graph_handle(graph, device),
        graph_destroy(graph), graph_destroyed(graph),
    )
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Graph", free_immediately, mark)]
pub struct GraphClaim {
    claim: Claim<Graph>,
    pub identity: u64,
    pub slot: Slot,
    export: Mutex<Option<Export>>,
    /// Only a clone has any. A graph that is built makes a Ruby object for each node, which the collector does see.
    weight: Weight,
}

impl DataTypeFunctions for GraphClaim {
    fn mark(&self, marker: &Marker) {
        if let Some(graph) = self.claim.peek().filter(|_| !runtime::is_forked()) {
            graph.each_block(|block| roots::mark(marker, block));
        }
    }
}

impl Native for GraphClaim {
    const NAME: &str = "Graph";
}

impl From<Graph> for GraphClaim {
    fn from(graph: Graph) -> Self {
        Self {
            identity: graph.identity(),
            slot: Slot::default(),
            claim: Claim::new(graph),
            export: Mutex::default(),
            weight: Weight::default(),
        }
    }
}

impl GraphClaim {
    /// Stands for a graph that is gone.
    pub fn destroyed(identity: u64) -> Self {
        let gone = Self { identity, ..Graph::default().into() };
        gone.claim.take();
        gone
    }

    #[inline]
    pub fn get(&self) -> Result<Graph> {
        self.claim.get(Self::NAME)
    }
}

pub fn unwrap(graph: Value) -> Result<Graph> {
    claim::unwrap::<GraphClaim>(graph, "the graph")?.get()
}

pub fn check_not_frozen(graph: Value) -> Result<()> {
    Ok(graph.check_frozen()?)
}

fn editable(graph: Value) -> Result<Graph> {
    check_not_frozen(graph)?;
    unwrap(graph)
}

/// For while a graph's blocks are being handed on and another thread could destroy it.
pub fn blocks_in_transit(graph: &Graph) -> Transit {
    let mut blocks = Vec::new();
    graph.each_block(|block| blocks.push(block));
    Transit::new(blocks)
}

fn graph_new(_: &Ruby) -> Result<GraphClaim> {
    Ok(Graph::default().into())
}

fn graph_clone(ruby: &Ruby, graph: Value) -> Result<Value> {
    let graph = unwrap(graph)?;
    let _blocks = blocks_in_transit(&graph);
    let weight = Weight::of_nodes(ruby, graph.read(|dag| Ok(dag.node_count()))?);
    Ok(ruby.obj_wrap(GraphClaim { weight, ..graph.duplicate()?.into() }).as_value())
}

fn graph_identity(_: &Ruby, graph: Value) -> Result<u64> {
    Ok(this::<GraphClaim>(graph)?.identity)
}

fn graph_device(_: &Ruby, graph: Value) -> Result<Option<usize>> {
    Ok(unwrap(graph)?.device().map(engine::Device::index))
}

fn graph_node_count(_: &Ruby, graph: Value) -> Result<usize> {
    Ok(unwrap(graph)?.read(|dag| Ok(dag.weight()))?)
}

fn roots(dag: &Dag) -> impl Iterator<Item = NodeId> {
    dag.nodes().filter(|(_, node)| node.dependencies.is_empty()).map(|(id, _)| id)
}

fn graph_root_node_count(_: &Ruby, graph: Value) -> Result<usize> {
    Ok(unwrap(graph)?.read(|dag| Ok(roots(dag).map(|id| dag[id].operation.root_count()).sum()))?)
}

fn list(ruby: &Ruby, graph: Value, select: impl FnOnce(&Dag) -> Vec<NodeId>) -> Result<RArray> {
    let graph = this::<GraphClaim>(graph)?;
    convert::array(ruby, graph.get()?.read(|dag| Ok(select(dag)))?, |id| Ok(place::new_node(ruby, &graph, id)))
}

fn graph_nodes(ruby: &Ruby, graph: Value) -> Result<RArray> {
    list(ruby, graph, |dag| dag.nodes().map(|(id, _)| id).collect())
}

fn graph_root_nodes(ruby: &Ruby, graph: Value) -> Result<RArray> {
    list(ruby, graph, |dag| roots(dag).collect())
}

fn graph_topological_order(ruby: &Ruby, graph: Value) -> Result<RArray> {
    list(ruby, graph, Dag::topological_order)
}

/// The two ends of each edge, one after the other.
fn graph_edges(ruby: &Ruby, graph: Value) -> Result<RArray> {
    list(ruby, graph, |dag| {
        dag.nodes().flat_map(|(from, node)| node.dependents.iter().flat_map(move |to| [from, *to])).collect()
    })
}

fn graph_find(ruby: &Ruby, graph: Value, key: Value) -> Result<Option<Value>> {
    let graph = this::<GraphClaim>(graph)?;
    let found = if Integer::from_value(key).is_some() {
        let id = NodeId::try_from(convert::position(key, "an id")?).ok();
        graph.get()?.read(|dag| Ok(id.filter(|id| dag.get(*id).is_some())))?
    } else {
        let label = node::label_text(key)?;
        graph.get()?.read(|dag| dag.labelled(&label))?
    };
    Ok(found.map(|id| place::new_node(ruby, &graph, id)))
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

fn graph_validate(_: &Ruby, graph: Value) -> Result<()> {
    Plan::lower(&unwrap(graph)?)?;
    Ok(())
}

fn graph_instantiated(_: &Ruby, graph: Value) -> Result<bool> {
    Ok(unwrap(graph)?.is_instantiated())
}

/// The handle lasts until the graph is destroyed, or is edited and asked for another.
fn graph_handle(ruby: &Ruby, graph: Value, device: Value) -> Result<u64> {
    let (claim, device) = (this::<GraphClaim>(graph)?, device::from_index(device)?);
    let graph = claim.get()?;
    graph.read(|_| Ok(()))?;
    let current =
        || claim.export.lock().as_ref().filter(|export| export.revision() == graph.revision()).map(Export::handle);
    if let Some(handle) = current() {
        return Ok(handle);
    }
    let export = releasing::reclaiming(ruby, || {
        waiting::building(ruby, Plan::lower(&graph)?, move |plan| Export::new(plan, device))
    })?;
    // Another thread may have got there first, and its caller holds that handle.
    Ok(current().unwrap_or_else(|| claim.export.lock().insert(export).handle()))
}

fn graph_destroy(ruby: &Ruby, graph: Value) -> Result<()> {
    let graph = this::<GraphClaim>(graph)?;
    graph.claim.take();
    graph.export.lock().take();
    graph.weight.lift();
    releasing::release_dropped(ruby)
}

fn graph_destroyed(_: &Ruby, graph: Value) -> Result<bool> {
    Ok(this::<GraphClaim>(graph)?.claim.is_given_up())
}
