//! Cursors and checkpoints: what a `Stream` and an `Event` are inside a capture.

use std::sync::OnceLock;

use engine::graph::{Checkpoint, NodeId};
use engine::queue::StreamCapture;
use engine::{Device, Event, Graph};
use magnus::gc::Marker;
use magnus::prelude::*;
use magnus::value::Opaque;
use magnus::{DataTypeFunctions, RArray, RHash, Ruby, TypedData, Value};

use super::graph::GraphData;
use super::node;
use super::stream::LazyStream;
use crate::convert;
use crate::define::{Defined, Modules, Parameter};
use crate::error::Result;
use crate::gc::{InUse, Object, define_hidden_class};
use crate::thread::{RubyThread, location};

/// `Scope::OPEN`: the captures, bodies and branches that any Fiber is inside.
static OPEN_SCOPES: OnceLock<Opaque<RHash>> = OnceLock::new();

pub fn init(modules: Modules) -> Defined {
    let ruby = Ruby::get_with(modules.gem);
    let scopes = ruby.hash_new();
    ruby.gc_register_mark_object(scopes);
    OPEN_SCOPES.get_or_init(|| scopes.into());
    modules.native.const_set("OPEN_SCOPES", scopes)?;
    define_hidden_class::<CursorData>(modules.native)?;
    define_hidden_class::<CheckpointData>(modules.native)?;
    functions!(modules;
        capture_begin(graph, after, stream, chosen, cursors), capture_finish(cursor), capture_abort(cursor),
        cursor_device(cursor), cursor_retract(cursor, id), cursor_checkpoint(cursor, event),
        cursor_join(cursor, checkpoint, event), cursor_branch(cursor, count, cursors),
        cursor_join_branches(cursor, branches), checkpoint_fork(checkpoint, stream, event),
    )
}

/// While no scope is open, nothing that Ruby would check about captures can apply.
pub fn is_any_scope_open(ruby: &Ruby) -> bool {
    OPEN_SCOPES.get().is_some_and(|scopes| !ruby.get_inner(*scopes).is_empty())
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Cursor", free_immediately, mark)]
pub struct CursorData {
    pub capture: StreamCapture,
    graph: Opaque<Value>,
}

// SAFETY: a capture, and every clone of its `Rc`, is used only under the GVL. No cursor can leave a native call.
unsafe impl Send for CursorData {}

impl DataTypeFunctions for CursorData {
    fn mark(&self, marker: &Marker) {
        marker.mark(self.graph);
    }
}

class!(CursorData, "Cursor", "the cursor");

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Checkpoint", free_immediately, mark)]
struct CheckpointData {
    checkpoint: Checkpoint,
    graph: Opaque<Value>,
}

// SAFETY: as for `CursorData`.
unsafe impl Send for CheckpointData {}

impl DataTypeFunctions for CheckpointData {
    fn mark(&self, marker: &Marker) {
        marker.mark(self.graph);
    }
}

class!(CheckpointData, "Checkpoint", "the checkpoint");

impl CursorData {
    pub fn graph(&self, ruby: &Ruby) -> Result<Object<GraphData>> {
        Object::from_ruby(ruby.get_inner(self.graph))
    }

    /// Records what other libraries have queued, so that it comes before whatever is done next.
    pub fn flush(&self, ruby: &RubyThread) -> Result<()> {
        self.capture.flush(ruby, || location::caller(ruby))
    }
}

/// Adds the cursor to `cursors`. A stream that the user chose takes only its own device's work.
fn capture_begin(
    ruby: &Ruby,
    graph: InUse<Graph>,
    after: Value,
    stream: InUse<LazyStream>,
    is_chosen: bool,
    cursors: RArray,
) -> Result<()> {
    engine::runtime::check_process()?;
    let device = is_chosen.then_some(stream.device);
    let capture = StreamCapture::new(graph.begin_capture(&node::references(after)?)?, device, stream.priority);
    Ok(cursors.push(ruby.wrap(CursorData { capture, graph: graph.object().value().into() }))?)
}

fn capture_finish(ruby: &Ruby, cursor: Object<CursorData>) -> Result<()> {
    let _graph = InUse::<Graph>::of(cursor.graph(ruby)?)?;
    Ok(cursor.capture.cursor.finish()?)
}

fn capture_abort(_: &Ruby, cursor: Object<CursorData>) -> Result<()> {
    cursor.capture.cursor.abort();
    Ok(())
}

fn cursor_device(_: &Ruby, cursor: Object<CursorData>) -> Result<Option<usize>> {
    Ok(cursor.capture.cursor.device().map(Device::index))
}

fn cursor_retract(_: &Ruby, cursor: Object<CursorData>, id: NodeId) -> Result<()> {
    cursor.capture.cursor.retract(id);
    Ok(())
}

fn cursor_checkpoint(ruby: &RubyThread, cursor: Object<CursorData>, event: InUse<Event>) -> Result<CheckpointData> {
    cursor.capture.check_device(event.device(), "the event")?;
    cursor.flush(ruby)?;
    Ok(CheckpointData { checkpoint: cursor.capture.cursor.checkpoint()?, graph: cursor.graph })
}

fn cursor_join(
    ruby: &RubyThread,
    cursor: Object<CursorData>,
    at: Object<CheckpointData>,
    _: InUse<Event>,
) -> Result<()> {
    cursor.flush(ruby)?;
    Ok(cursor.capture.cursor.join(&at.checkpoint)?)
}

/// Adds a cursor for each branch to `cursors`.
fn cursor_branch(ruby: &RubyThread, trunk: Object<CursorData>, count: u32, cursors: RArray) -> Result<()> {
    trunk.flush(ruby)?;
    for capture in trunk.capture.branch(count as usize, location::caller(ruby))? {
        cursors.push(CursorData { capture, graph: trunk.graph })?;
    }
    Ok(())
}

fn cursor_join_branches(_: &Ruby, trunk: Object<CursorData>, branches: RArray) -> Result<()> {
    let cursor = |_, branch| Ok(Object::<CursorData>::from_ruby(branch)?.capture.cursor.clone());
    trunk.capture.cursor.join_branches(&convert::each::<_, Vec<_>>(branches, cursor)?);
    Ok(())
}

fn checkpoint_fork(
    ruby: &Ruby,
    at: Object<CheckpointData>,
    stream: InUse<LazyStream>,
    _: InUse<Event>,
) -> Result<CursorData> {
    let cursor = at.checkpoint.fork(location::caller(ruby))?;
    Ok(CursorData { capture: StreamCapture::new(cursor, Some(stream.device), stream.priority), graph: at.graph })
}
