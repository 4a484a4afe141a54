//! `Node`.

use std::sync::Arc;

use engine::graph::{Node, NodeId, NodeMeta, NodeRef, Section};
use engine::op::Kind;
use engine::plan::Trace;
use engine::{Graph, bail};
use magnus::prelude::*;
use magnus::{RArray, RHash, Ruby, Value};

use super::graph::GraphData;
use crate::convert;
use crate::define::{Defined, Modules, Parameter};
use crate::error::{Result, class_name};
use crate::gc::{InUse, Object, node_handle};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    let ruby = Ruby::get_with(modules.gem);
    node_handle::define(&ruby, modules.gem.define_class("Node", ruby.class_object())?);
    functions!(modules;
        node_identity(node), node_graph(node), node_summary(node), node_settings(node), node_dependencies(node),
        node_dependents(node), node_nested(node), node_update(node, changes, block),
    )
}

/// A node whose graph has not been destroyed.
struct LiveNode {
    graph: InUse<Graph>,
    id: NodeId,
}

impl Parameter for LiveNode {
    fn from_ruby(node: Value) -> Result<Self> {
        let (graph, id) = unpack(node)?;
        Ok(Self { graph: InUse::of(graph)?, id })
    }
}

impl LiveNode {
    fn read<T>(&self, reading: impl FnOnce(&Node) -> T) -> Result<T> {
        Ok(self.graph.peek(|dag| dag.node(self.id).map(reading))?)
    }

    fn list(&self, ruby: &Ruby, ids: impl FnOnce(&Node) -> Vec<NodeId>) -> Result<RArray> {
        convert::array(ruby, self.read(ids)?, |id| Ok(self.graph.object().node(ruby, id)))
    }
}

fn unpack(node: Value) -> Result<(Object<GraphData>, NodeId)> {
    match node_handle::of(node) {
        Some((graph, id)) => Ok((Object::from_ruby(graph)?, id)),
        None => bail!(Type, "a CudaGraph::Node is needed, not {}", class_name(node)),
    }
}

/// The node behind one of an executable's steps. It carries a summary, since `graph` may have been edited
/// or destroyed; if it can no longer be found there, that summary is all that can be read.
pub fn from_trace(ruby: &Ruby, graph: Value, trace: &Trace) -> Result<Value> {
    let outermost = InUse::<Graph>::from_ruby(graph).ok();
    let owner = match outermost.as_deref().and_then(|graph| trace.find_graph(graph)) {
        Some(_) if trace.path.is_empty() => Object::from_ruby(graph)?,
        Some(nested) => Object::new(ruby, GraphData::new(nested)),
        None => Object::new(ruby, GraphData::destroyed(trace.graph)),
    };
    let node = owner.node(ruby, trace.node);
    node.funcall::<_, _, Value>("instance_variable_set", ("@snapshot", summary(ruby, trace.kind, &trace.meta)?))?;
    Ok(node)
}

pub fn label_text(label: Value) -> Result<Arc<str>> {
    convert::label(label)?
        .map_or_else(|| bail!(Type, "a node or a label is needed, not nil"), |label| Ok(label.text.clone()))
}

pub fn reference(node: Value) -> Result<NodeRef> {
    if node_handle::of(node).is_some() {
        return unpack(node).map(|(graph, id)| NodeRef::Node(graph.identity, id));
    }
    if Object::<GraphData>::find(node).is_some() || RArray::from_value(node).is_some() {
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

/// The identity of its graph, and its id there.
fn node_identity(_: &Ruby, node: Value) -> Result<(u64, NodeId)> {
    unpack(node).map(|(graph, id)| (graph.identity, id))
}

fn node_graph(_: &Ruby, node: Value) -> Result<Value> {
    unpack(node).map(|(graph, _)| graph.value())
}

/// The type, label, file, line and section.
fn summary(ruby: &Ruby, kind: &Kind, meta: &NodeMeta) -> Result<Value> {
    let label = meta.label.as_ref().map(|label| convert::from_label(ruby, label)).transpose()?;
    let (file, line) = meta.location.map(|location| (location.file.as_str(), location.line)).unzip();
    Ok(ruby.into_value((ruby.to_symbol(kind.name), label, file, line, meta.section.as_ref().map(Section::as_str))))
}

fn node_summary(ruby: &Ruby, node: LiveNode) -> Result<Value> {
    let (kind, meta) = node.read(|node| (node.operation.kind(), node.meta.clone()))?;
    summary(ruby, kind, &meta)
}

/// What the node's readers give, by name.
fn node_settings(ruby: &Ruby, node: LiveNode) -> Result<RHash> {
    let settings = ruby.hash_new();
    for (name, setting) in node.read(|node| node.operation.report())? {
        settings.aset(ruby.sym_new(name), convert::from_setting(ruby, setting)?)?;
    }
    Ok(settings)
}

fn node_dependencies(ruby: &Ruby, node: LiveNode) -> Result<RArray> {
    node.list(ruby, |node| node.dependencies.iter().copied().collect())
}

fn node_dependents(ruby: &Ruby, node: LiveNode) -> Result<RArray> {
    node.list(ruby, |node| node.dependents.iter().copied().collect())
}

/// A conditional's bodies, or a child's graph.
fn node_nested(ruby: &Ruby, node: LiveNode) -> Result<RArray> {
    convert::array(ruby, node.read(|node| node.operation.nested().to_vec())?, |graph| Ok(GraphData::new(graph)))
}

fn node_update(ruby: &RubyThread, node: LiveNode, changes: Value, block: Value) -> Result<()> {
    let current = node.read(|node| (node.operation.kind(), node.operation.report()))?;
    let patch = convert::node_patch(ruby, current, changes, block)?;
    ruby.with_warnings(node.graph.update(node.id, patch).map_err(Into::into))
}
