//! Cursors and checkpoints: what a `Stream` and an `Event` are inside a capture.

use std::cell::RefCell;
use std::sync::Arc;

use engine::Device;
use engine::capture::{Checkpoint, Cursor};
use engine::foreign::Tap;
use engine::graph::{Addition, NodeId, Note, Operation};
use engine::work::Work;
use magnus::gc::Marker;
use magnus::prelude::*;
use magnus::typed_data::Obj;
use magnus::value::Opaque;
use magnus::{DataTypeFunctions, RArray, RModule, Ruby, TypedData, Value};

use crate::claim::{self, Guarded, Native, this};
use crate::convert::{self, optional};
use crate::error::Result;
use crate::graph::GraphClaim;
use crate::stream::StreamClaim;
use crate::{event, gvl, location, node};

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    claim::define::<NativeCursor>(native, "Cursor")?;
    claim::define::<NativeCheckpoint>(native, "Checkpoint")?;
    functions!(native;
        capture_begin(graph, after, stream, cursors), capture_finish(cursor), capture_abort(cursor), cursor_device(cursor), cursor_retract(cursor, id),
        cursor_checkpoint(cursor, event), cursor_join(cursor, checkpoint, event), cursor_branch(cursor, count, cursors),
        cursor_join_branches(cursor, branches), checkpoint_fork(checkpoint, stream, event),
    )
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Cursor", free_immediately, mark)]
pub struct NativeCursor {
    cursor: Cursor,
    graph: Opaque<Obj<GraphClaim>>,
    /// The device of a stream that the user chose. A stream that the gem made takes work for any.
    device: Option<Device>,
    /// The driver's capture of the stream, once other libraries can reach that.
    tap: RefCell<Option<Arc<Tap>>>,
}

impl DataTypeFunctions for NativeCursor {
    fn mark(&self, marker: &Marker) {
        marker.mark(self.graph);
    }
}

impl Native for NativeCursor {
    const NAME: &str = "Cursor";
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Checkpoint", free_immediately, mark)]
struct NativeCheckpoint {
    checkpoint: Checkpoint,
    graph: Opaque<Obj<GraphClaim>>,
}

impl DataTypeFunctions for NativeCheckpoint {
    fn mark(&self, marker: &Marker) {
        marker.mark(self.graph);
    }
}

impl Native for NativeCheckpoint {
    const NAME: &str = "Checkpoint";
}

impl NativeCursor {
    fn new(cursor: Cursor, graph: Opaque<Obj<GraphClaim>>, device: Option<Device>) -> Self {
        Self { cursor, graph, device, tap: RefCell::default() }
    }

    #[inline]
    pub fn tap(&self) -> Option<Arc<Tap>> {
        self.tap.borrow().clone()
    }

    pub fn replace_tap(&self, tap: Option<Arc<Tap>>) -> Option<Arc<Tap>> {
        self.tap.replace(tap)
    }

    /// Records what other libraries have queued, so that it comes before whatever is done next.
    #[inline]
    pub fn cut(&self, ruby: &Ruby) -> Result<()> {
        self.tap().map_or(Ok(()), |tap| self.cut_from(ruby, &tap))
    }

    #[cold]
    fn cut_from(&self, ruby: &Ruby, tap: &Tap) -> Result<()> {
        // Work that could not be recorded now stays with the driver.
        self.cursor.checkpoint()?;
        let Some(foreign) = gvl::quickly(ruby, || tap.cut())? else { return Ok(()) };
        let note = Note { label: None, location: location::caller(ruby) };
        self.record_as_is(Addition::Operation(Operation::Foreign(Arc::new(foreign))), note).map(drop)
    }

    #[inline]
    pub fn graph(&self, ruby: &Ruby) -> Guarded<GraphClaim> {
        Guarded::new(ruby.get_inner(self.graph))
    }

    pub fn record(&self, ruby: &Ruby, addition: Addition, note: Note) -> Result<NodeId> {
        match addition {
            Addition::Operation(Operation::Work(work)) => self.record_work(ruby, work, note),
            addition => self.cut(ruby).and_then(|()| self.record_as_is(addition, note)),
        }
    }

    #[inline(always)]
    pub fn record_work(&self, ruby: &Ruby, work: Work, note: Note) -> Result<NodeId> {
        self.cut(ruby)?;
        self.check_device(Some(work.device()))?;
        Ok(self.cursor.record_work(work, note)?)
    }

    pub fn record_as_is(&self, addition: Addition, note: Note) -> Result<NodeId> {
        self.check_device(addition.device())?;
        Ok(self.cursor.record(addition, note)?)
    }

    #[inline(always)]
    fn check_device(&self, theirs: Option<Device>) -> engine::Result<()> {
        self.device.zip(theirs).map_or(Ok(()), |(ours, theirs)| ours.expect("the stream", theirs, "the work"))
    }
}

fn device_of(stream: Value) -> Result<Device> {
    let stream = claim::unwrap::<StreamClaim>(stream, "stream:")?;
    stream.check_alive().map(|()| stream.device)
}

/// Adds the cursor to `cursors`. `stream` is nil unless the user chose it.
fn capture_begin(ruby: &Ruby, graph: Value, after: Value, stream: Value, cursors: Value) -> Result<()> {
    engine::runtime::check_process()?;
    let (graph, device) = (this::<GraphClaim>(graph)?, optional(stream).map(device_of).transpose()?);
    let cursor = Cursor::begin(&graph.get()?, &node::references(after)?)?;
    Ok(RArray::try_convert(cursors)?.push(ruby.obj_wrap(NativeCursor::new(cursor, graph.object().into(), device)))?)
}

fn capture_finish(ruby: &Ruby, cursor: Value) -> Result<()> {
    let cursor = this::<NativeCursor>(cursor)?;
    cursor.graph(ruby).get()?;
    Ok(cursor.cursor.finish()?)
}

fn capture_abort(_: &Ruby, cursor: Value) -> Result<()> {
    this::<NativeCursor>(cursor)?.cursor.abort();
    Ok(())
}

fn cursor_device(_: &Ruby, cursor: Value) -> Result<Option<usize>> {
    Ok(this::<NativeCursor>(cursor)?.cursor.device().map(Device::index))
}

fn cursor_retract(_: &Ruby, cursor: Value, id: Value) -> Result<()> {
    this::<NativeCursor>(cursor)?.cursor.retract(NodeId::try_convert(id)?);
    Ok(())
}

fn cursor_checkpoint(ruby: &Ruby, cursor: Value, event: Value) -> Result<NativeCheckpoint> {
    let (event, cursor) = (event::unwrap(event)?, this::<NativeCursor>(cursor)?);
    cursor.device.map(|ours| ours.expect("the stream", event.device(), "the event")).transpose()?;
    cursor.cut(ruby)?;
    Ok(NativeCheckpoint { checkpoint: cursor.cursor.checkpoint()?, graph: cursor.graph })
}

fn cursor_join(ruby: &Ruby, cursor: Value, checkpoint: Value, event: Value) -> Result<()> {
    event::unwrap(event)?;
    let cursor = this::<NativeCursor>(cursor)?;
    cursor.cut(ruby)?;
    Ok(cursor.cursor.join(&this::<NativeCheckpoint>(checkpoint)?.checkpoint)?)
}

/// Adds a cursor for each branch to `cursors`.
fn cursor_branch(ruby: &Ruby, cursor: Value, count: Value, cursors: Value) -> Result<()> {
    let trunk = this::<NativeCursor>(cursor)?;
    trunk.cut(ruby)?;
    let branches = trunk.cursor.branch(usize::try_convert(count)?, location::caller(ruby))?;
    let cursors = RArray::try_convert(cursors)?;
    Ok(branches
        .into_iter()
        .try_for_each(|cursor| cursors.push(NativeCursor::new(cursor, trunk.graph, trunk.device)))?)
}

fn cursor_join_branches(_: &Ruby, cursor: Value, branches: Value) -> Result<()> {
    let branches: Vec<_> =
        convert::each(RArray::try_convert(branches)?, |_, branch| Ok(this::<NativeCursor>(branch)?.cursor.clone()))?;
    this::<NativeCursor>(cursor)?.cursor.join_branches(&branches);
    Ok(())
}

fn checkpoint_fork(ruby: &Ruby, checkpoint: Value, stream: Value, event: Value) -> Result<NativeCursor> {
    event::unwrap(event)?;
    let (checkpoint, device) = (this::<NativeCheckpoint>(checkpoint)?, Some(device_of(stream)?));
    Ok(NativeCursor::new(checkpoint.checkpoint.fork(location::caller(ruby))?, checkpoint.graph, device))
}
