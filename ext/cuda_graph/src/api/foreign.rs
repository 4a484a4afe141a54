//! Other libraries' work: the driver's capture of a stream, and the `foreign` verb.

use engine::backend::CaptureMode;
use engine::op::Foreign;
use engine::{Buffer, Caller};
use magnus::{RArray, Value};

use super::capture::CursorData;
use super::stream::{LazyStream, StreamData};
use super::verbs::node_meta;
use crate::convert;
use crate::define::{Defined, Modules, Parameter};
use crate::error::Result;
use crate::gc::{InUse, Object, ToRuby};
use crate::thread::{RubyThread, pin_to_native_thread, scheduled_fiber};

pub fn init(modules: Modules) -> Defined {
    functions!(modules;
        foreign_begin(cursor, stream, mode), foreign_flush(cursor), foreign_discard(cursor), foreign_end(cursor),
        foreign_buffers(stream, buffers), foreign_yield(stream), add_foreign(sink, label, buffers),
    )
}

/// Starts the driver's capture, if other libraries can reach the stream and it has not started yet.
fn foreign_begin(ruby: &RubyThread, cursor: Object<CursorData>, stream: Object<StreamData>, mode: Value) -> Result<()> {
    let mode = convert::text(mode, "mode:")?;
    // The driver knows nothing of Fibers, and would forbid the scheduler's others what it allows other threads.
    let is_scheduled = mode == "thread_local" && scheduled_fiber(ruby)?.is_some();
    let choose_mode = || match mode.as_str() {
        "global" if pin_to_native_thread() => CaptureMode::Global,
        "thread_local" if !is_scheduled && pin_to_native_thread() => CaptureMode::ThreadLocal,
        _ => CaptureMode::Relaxed,
    };
    stream.opened().map_or(Ok(()), |stream| cursor.capture.begin_foreign(ruby, stream, choose_mode))
}

fn foreign_flush(ruby: &RubyThread, cursor: Object<CursorData>) -> Result<()> {
    cursor.flush(ruby)
}

fn foreign_discard(ruby: &RubyThread, cursor: Object<CursorData>) -> Result<()> {
    cursor.capture.discard_foreign(ruby)
}

fn foreign_end(ruby: &RubyThread, cursor: Object<CursorData>) -> Result<()> {
    cursor.capture.end_foreign(ruby)
}

fn buffers(given: RArray) -> Result<Vec<Buffer>> {
    convert::each(given, |_, buffer| Ok(InUse::<Buffer>::expect(buffer, "what foreign is given")?.clone()))
}

/// Objects of the verb's own, which the user's block cannot destroy.
fn foreign_buffers(ruby: &RubyThread, stream: InUse<LazyStream>, given: RArray) -> Result<RArray> {
    let buffers = buffers(given)?;
    Foreign::check_buffers(stream.device, &buffers)?;
    convert::array(ruby, buffers, |buffer| Ok(buffer.into_ruby(ruby)))
}

/// Yields with the stream's context current. The stream lasts until the block ends, whoever destroys it.
fn foreign_yield(ruby: &RubyThread, stream: InUse<LazyStream>) -> Result<()> {
    let (handle, mut outcome) = (stream.open(ruby)?.handle(), Ok(()));
    ruby.check_not_in_host_block()?;
    pin_to_native_thread();
    stream.device.with_context(|| outcome = ruby.yield_value::<_, Value>(handle).map(drop))?;
    Ok(outcome?)
}

fn add_foreign(ruby: &RubyThread, sink: Value, label: Value, given: RArray) -> Result<Value> {
    let buffers = buffers(given)?;
    let Some(cursor) = Object::<CursorData>::find(sink) else {
        let lazy = InUse::<LazyStream>::from_ruby(sink)?;
        let (stream, mut work) = (lazy.open(ruby)?, Foreign::new(lazy.device, None, buffers).into());
        return ruby.without_gvl_if_blocking(|| stream.submit(&mut work)).map(|()| sink);
    };
    let id = cursor.capture.record_foreign(ruby, buffers, node_meta(ruby, label)?)?;
    Ok(cursor.graph(ruby)?.node(ruby, id))
}
