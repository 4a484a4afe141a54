//! `Node`.

use std::sync::Arc;

use engine::bail;
use engine::executable::Trace;
use engine::graph::{Kind, Node, NodeId, NodeRef, Note, Operation};
use engine::work::Work;
use magnus::prelude::*;
use magnus::{IntoValue, RArray, RClass, RHash, RModule, Ruby, Value};

use crate::claim::{self, Guarded, Native, this};
use crate::convert::{self, class_name};
use crate::error::Result;
use crate::graph::GraphClaim;
use crate::{buffer, changes, event, place, program, value};

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    functions!(native;
        define_node(class), node_place(node), node_summary(node), node_settings(node), node_dependencies(node),
        node_dependents(node), node_nested(node), node_update(node, changes, block),
    )
}

fn define_node(ruby: &Ruby, class: Value) -> Result<()> {
    place::define(ruby, RClass::try_convert(class)?);
    Ok(())
}

/// The node behind one of an executable's steps. It carries a summary, since `graph` may have been edited
/// or destroyed; if it can no longer be found there, that summary is all that can be read.
pub fn publish_trace(ruby: &Ruby, graph: Value, trace: &Trace) -> Result<Value> {
    let enter = |graph: engine::Graph, (id, index): &(NodeId, usize)| {
        graph.peek(|dag| dag.get(*id)?.operation.nested().get(*index).cloned())
    };
    let outermost = this::<GraphClaim>(graph)?;
    let found = outermost.get().ok().and_then(|graph| trace.path.iter().try_fold(graph, enter));
    let owner = match found.filter(|graph| graph.identity() == trace.graph) {
        Some(_) if trace.path.is_empty() => outermost,
        Some(nested) => Guarded::new(ruby.obj_wrap(nested.into())),
        None => Guarded::new(ruby.obj_wrap(GraphClaim::destroyed(trace.graph))),
    };
    let node = place::new_node(ruby, &owner, trace.node);
    node.funcall::<_, _, Value>("instance_variable_set", ("@snapshot", summary(ruby, trace.kind, &trace.note)?))?;
    Ok(node)
}

fn place(node: Value) -> Result<(Guarded<GraphClaim>, NodeId)> {
    place::of(node).map_or_else(|| bail!(Type, "a CudaGraph::Node is needed, not {}", class_name(node)), Ok)
}

/// The identity of its graph, and its id there.
fn node_place(_: &Ruby, node: Value) -> Result<(u64, NodeId)> {
    place(node).map(|(graph, id)| (graph.identity, id))
}

pub fn label_text(label: Value) -> Result<Arc<str>> {
    value::label(label)?.map_or_else(|| bail!(Type, "a node or a label is needed, not nil"), |label| Ok(label.text))
}

pub fn reference(node: Value) -> Result<NodeRef> {
    if let Some((graph, id)) = place::of(node) {
        return Ok(NodeRef::Node(graph.identity, id));
    }
    if claim::find::<GraphClaim>(node).is_some() || RArray::from_value(node).is_some() {
        bail!(Type, "a node or a label is needed, not {}", class_name(node));
    }
    label_text(node).map(NodeRef::Label)
}

/// From nil, one node or an Array of them.
pub fn references(nodes: Value) -> Result<Vec<NodeRef>> {
    match RArray::from_value(nodes) {
        Some(nodes) => convert::each(nodes, |_, node| reference(node)),
        None => convert::optional(nodes).into_iter().map(reference).collect(),
    }
}

fn read<T>(node: Value, reading: impl FnOnce(&Node) -> T) -> Result<T> {
    let (graph, id) = place(node)?;
    Ok(graph.get()?.peek(|dag| dag.node(id).map(reading))?)
}

/// The type, label, file and line.
fn summary(ruby: &Ruby, kind: Kind, note: &Note) -> Result<Value> {
    let label = note.label.as_ref().map(|label| value::publish_label(ruby, label)).transpose()?;
    let (file, line) = note.location.map(|location| (location.file.as_str(), location.line)).unzip();
    Ok((ruby.to_symbol(kind.name()), label, file, line).into_value_with(ruby))
}

fn node_summary(ruby: &Ruby, node: Value) -> Result<Value> {
    let (kind, note) = read(node, |node| (node.operation.kind(), node.note.clone()))?;
    summary(ruby, kind, &note)
}

/// What the node's verb was given, by keyword.
fn node_settings(ruby: &Ruby, node: Value) -> Result<RHash> {
    let settings = ruby.hash_new();
    let put =
        |keyword: &str, value: Value| Ok::<_, crate::error::Failure>(settings.aset(ruby.sym_new(keyword), value)?);
    let triple = |[x, y, z]: [u32; 3]| (x, y, z).into_value_with(ruby);
    match read(node, |node| node.operation.clone())? {
        Operation::Work(Work::Launch(launch)) => {
            put("kernel", program::publish_kernel(ruby, launch.kernel())?)?;
            put("args", convert::array(ruby, launch.args(), |arg| value::publish_argument(ruby, arg))?.as_value())?;
            put("grid", triple(launch.geometry().grid))?;
            put("block", triple(launch.geometry().block))?;
            put("shared_memory", launch.geometry().shared_bytes.into_value_with(ruby))?;
            put(
                "threads",
                launch.shape().threads.map(|threads| convert::from_number(ruby, threads.number)).into_value_with(ruby),
            )?;
        }
        Operation::Work(Work::Copy(copy)) => {
            put("from", buffer::publish(ruby, copy.from())?)?;
            put("to", buffer::publish(ruby, copy.to())?)?;
            put("direction", ruby.to_symbol(copy.direction().name()).as_value())?;
        }
        Operation::Work(Work::Fill(fill)) => {
            put("buffer", buffer::publish(ruby, fill.buffer())?)?;
            put("value", value::publish_scalar(ruby, fill.value())?)?;
        }
        Operation::Work(Work::Gemm(gemm)) => crate::gemm::each_setting(ruby, &gemm, put)?,
        Operation::Foreign(foreign) => {
            put("buffers", convert::array(ruby, foreign.buffers(), |held| buffer::publish(ruby, held))?.as_value())?;
            put("inner_types", convert::array(ruby, foreign.kinds(), |kind| Ok(ruby.to_symbol(kind)))?.as_value())?;
        }
        Operation::Conditional(conditional) => put("condition", value::publish_test(ruby, &conditional.test)?)?,
        Operation::Alloc(scratch) | Operation::Free(scratch) => put("buffer", buffer::publish(ruby, &scratch)?)?,
        Operation::Record(event) | Operation::Wait(event) => put("event", event::publish(ruby, &event)?)?,
        Operation::Empty | Operation::Host(_) | Operation::Child(_) => {}
    }
    Ok(settings)
}

fn neighbours(ruby: &Ruby, node: Value, ids: impl IntoIterator<Item = NodeId>) -> Result<RArray> {
    let (graph, _) = place(node)?;
    convert::array(ruby, ids, |id| Ok(place::new_node(ruby, &graph, id)))
}

fn node_dependencies(ruby: &Ruby, node: Value) -> Result<RArray> {
    neighbours(ruby, node, read(node, |node| node.dependencies.clone())?)
}

fn node_dependents(ruby: &Ruby, node: Value) -> Result<RArray> {
    neighbours(ruby, node, read(node, |node| node.dependents.clone())?)
}

/// A conditional's bodies, or a child's graph.
fn node_nested(ruby: &Ruby, node: Value) -> Result<RArray> {
    let graphs = read(node, |node| node.operation.nested().to_vec())?;
    convert::array(ruby, graphs, |graph| claim::publish(ruby, GraphClaim::NAME, GraphClaim::from(graph)))
}

fn node_update(ruby: &Ruby, node: Value, changes: Value, block: Value) -> Result<()> {
    let target = |node: &Node| {
        if let Operation::Work(Work::Copy(copy)) = &node.operation { Some(copy.to().clone()) } else { None }
    };
    let update = changes::update(ruby, changes, block, || read(node, target))?;
    let (graph, id) = place(node)?;
    Ok(graph.get()?.update(id, update)?)
}
