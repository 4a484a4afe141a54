//! The verbs. Each makes one new node and hands it to a [`Sink`].

use engine::graph::{NewNode, NodeMeta, Operation};
use engine::host::Block;
use engine::op::{ConditionalKind, Kind, Work};
use engine::{Buffer, DType, Device, Graph, bail};
use magnus::prelude::*;
use magnus::{RArray, Ruby, Value};

use super::capture::{CursorData, is_any_scope_open};
use super::stream::{LazyStream, StreamData};
use super::{buffer, graph, node};
use crate::convert;
use crate::define::{Defined, Modules, Parameter};
use crate::error::Result;
use crate::gc::{InUse, MemoryPressure, Object, roots};
use crate::thread::{RubyThread, in_handler, location};

pub fn init(modules: Modules) -> Defined {
    modules.native.define_singleton_method("add_work", variadic!(add_work))?;
    functions!(modules;
        add_empty(sink, label), add_host(sink, label, block),
        add_child(sink, label, graph), add_if(sink, label, condition, otherwise), add_while(sink, label, condition),
        add_switch(sink, label, condition, count), add_alloc(sink, label, length, dtype, device),
        add_free(sink, label, buffer), work_types(),
    )
}

/// Where a verb's work goes.
pub enum Sink {
    Stream(InUse<LazyStream>),
    Cursor(Object<CursorData>),
    /// A graph, and the new node's `after:`. Ruby gives the two as an Array.
    Graph(InUse<Graph>, Value),
}

impl Parameter for Sink {
    #[inline]
    fn from_ruby(sink: Value) -> Result<Self> {
        Ok(match (Object::find(sink), RArray::from_value(sink)) {
            (Some(cursor), _) => Self::Cursor(cursor),
            (_, Some(pair)) => Self::Graph(graph::editable(pair.entry(0)?)?, pair.entry(1)?),
            _ => Self::Stream(InUse::from_ruby(sink)?),
        })
    }
}

impl Sink {
    /// What `StreamState#sink` gives. It asks Ruby only where the Fiber's scopes could matter.
    #[inline]
    pub fn of_stream(ruby: &Ruby, stream: Value) -> Result<Self> {
        let object = Object::<StreamData>::from_ruby(stream)?;
        match object.cursor.get() {
            Some(cursor) if !in_handler(ruby)? => Self::from_ruby(ruby.get_inner(cursor)),
            _ if is_any_scope_open(ruby) => Self::from_ruby(stream.funcall("sink", ())?),
            _ => InUse::of(object).map(Self::Stream),
        }
    }

    /// A stream queues it, and is returned. The others add it, and return the `Node`.
    pub fn add(&self, ruby: &RubyThread, label: Value, new: NewNode) -> Result<Value> {
        match self {
            Self::Stream(lazy) => lazy.open(ruby)?.enqueue(ruby, new.into_work()?).map(|()| lazy.object().value()),
            Self::Cursor(cursor) => {
                let meta = node_meta(ruby, label)?;
                cursor.flush(ruby)?;
                Ok(cursor.graph(ruby)?.node(ruby, cursor.capture.record(new, meta)?))
            }
            Self::Graph(graph, after) => {
                let id = graph.add(new, node_meta(ruby, label)?, &node::references(*after)?)?;
                Ok(graph.object().node(ruby, id))
            }
        }
    }
}

#[inline]
pub fn node_meta(ruby: &Ruby, label: Value) -> Result<NodeMeta> {
    Ok(NodeMeta { label: convert::label(label)?, location: location::caller(ruby), section: None })
}

/// For every kind of work that is made from its keywords alone. Takes a stream or what [`Sink::Graph`] does, a label,
/// the kind, and the keywords' values. Making and reading a Hash of them would take as long
/// as cuBLAS does to queue a gemm.
fn add_work(ruby: &RubyThread, _: Value, args: &[Value]) -> Result<Value> {
    let [sink, label, kind, values @ ..] = args else { bail!(Argument, "a sink, a label and a type are needed") };
    let is_graph = RArray::from_value(*sink).is_some();
    let sink = if is_graph { Sink::from_ruby(*sink)? } else { Sink::of_stream(ruby, *sink)? };
    let kind = Kind::named(convert::name(*kind, "the type")?.as_str())?;
    sink.add(ruby, *label, Work::new(ruby, kind, convert::settings(ruby, kind, values)?)?.into())
}

/// The kinds that [`add_work`] takes.
fn work_types(ruby: &Ruby) -> Result<RArray> {
    convert::array(ruby, Kind::names(), |name| Ok(ruby.to_symbol(name)))
}

fn add_empty(ruby: &RubyThread, sink: Sink, label: Value) -> Result<Value> {
    sink.add(ruby, label, NewNode::Operation(Operation::Empty))
}

fn add_host(ruby: &RubyThread, sink: Sink, label: Value, block: Value) -> Result<Value> {
    if block.is_nil() {
        bail!(Argument, "a host node needs a block");
    }
    sink.add(ruby, label, Work::from(Block(roots::token_of(block))).into())
}

fn add_child(ruby: &RubyThread, sink: Sink, label: Value, child: InUse<Graph>) -> Result<Value> {
    // The copy has no one owner to release it. The next collection resets Ruby's total anyway.
    std::mem::forget(MemoryPressure::of_bytes(ruby, child.host_bytes()));
    sink.add(ruby, label, NewNode::Operation(child.embedded()?))
}

fn conditional(kind: ConditionalKind, condition: Value, bodies: usize) -> Result<NewNode> {
    Ok(NewNode::Conditional { kind, predicate: convert::predicate(condition)?, bodies })
}

fn add_if(ruby: &RubyThread, sink: Sink, label: Value, condition: Value, has_else: bool) -> Result<Value> {
    sink.add(ruby, label, conditional(ConditionalKind::If, condition, 1 + usize::from(has_else))?)
}

fn add_while(ruby: &RubyThread, sink: Sink, label: Value, condition: Value) -> Result<Value> {
    sink.add(ruby, label, conditional(ConditionalKind::While, condition, 1)?)
}

fn add_switch(ruby: &RubyThread, sink: Sink, label: Value, condition: Value, count: Value) -> Result<Value> {
    let arms = convert::count(count, "the number of arms", 0..=u32::MAX.into())? as usize;
    sink.add(ruby, label, conditional(ConditionalKind::Switch, condition, arms)?)
}

fn add_alloc(
    ruby: &RubyThread,
    sink: Sink,
    label: Value,
    length: Value,
    dtype: DType,
    device: Device,
) -> Result<Value> {
    let scratch = Buffer::scratch(device, buffer::length(length)?, dtype)?;
    sink.add(ruby, label, NewNode::Operation(Operation::Alloc(scratch.into())))
}

fn add_free(ruby: &RubyThread, sink: Sink, label: Value, buffer: InUse<Buffer>) -> Result<Value> {
    sink.add(ruby, label, NewNode::Operation(Operation::free(buffer.clone())?))
}
