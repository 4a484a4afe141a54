//! Other libraries' work: tapping a capturing stream, and the `foreign` verb.

use std::ffi::CStr;
use std::sync::Arc;

use engine::foreign::{Foreign, Mode, Tap};
use engine::graph::{Addition, Note, Operation};
use engine::{Buffer, bail, runtime};
use magnus::prelude::*;
use magnus::{RArray, RModule, Ruby, Value};

use crate::capture::NativeCursor;
use crate::claim::{find, this};
use crate::error::Result;
use crate::stream::StreamClaim;
use crate::{buffer, convert, gvl, host, location, place, stream, value};

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    functions!(native;
        cursor_tap(cursor, stream, mode), cursor_cut(cursor), cursor_discard(cursor), cursor_untap(cursor),
        foreign_claims(stream, buffers), foreign_yield(stream), add_foreign(sink, label, buffers),
    )
}

/// Starts the driver's capture, if other libraries can reach the stream and it has not started yet.
fn cursor_tap(ruby: &Ruby, cursor: Value, stream: Value, mode: Value) -> Result<()> {
    let cursor = this::<NativeCursor>(cursor)?;
    let Some(stream) = this::<StreamClaim>(stream)?.shared().filter(Tap::is_possible) else { return Ok(()) };
    if cursor.tap().is_some() {
        return Ok(());
    }
    let mode = match convert::text(mode, "mode:")?.as_str() {
        "global" if pin_thread() => Mode::Global,
        "thread_local" if pin_thread() => Mode::ThreadLocal,
        _ => Mode::Relaxed,
    };
    cursor.replace_tap(Some(Arc::new(gvl::quickly(ruby, || Tap::open(stream, mode))?)));
    Ok(())
}

/// Keeps this Ruby thread on its native thread, as the driver's stricter modes need. False if it may move.
fn pin_thread() -> bool {
    // SAFETY: the name is a C string, and the symbol is only looked up.
    let lookup = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    let lock = lookup(c"rb_thread_lock_native_thread");
    if !lock.is_null() {
        // SAFETY: this is its declaration in ruby/thread.h, and the GVL is held.
        unsafe { std::mem::transmute::<*mut libc::c_void, unsafe extern "C" fn() -> bool>(lock)() };
        return true;
    }
    // Ruby 3.3, which added this function too, moves threads but cannot pin them.
    lookup(c"rb_postponed_job_preregister").is_null() || std::env::var_os("RUBY_MN_THREADS").is_none()
}

fn cursor_cut(ruby: &Ruby, cursor: Value) -> Result<()> {
    this::<NativeCursor>(cursor)?.cut(ruby)
}

/// Forgets what has been queued since the last cut. The user has an exception of their own, so none is raised.
fn cursor_discard(ruby: &Ruby, cursor: Value) -> Result<()> {
    with_tap(ruby, this::<NativeCursor>(cursor)?.tap(), |tap| drop(tap.cut()))
}

fn cursor_untap(ruby: &Ruby, cursor: Value) -> Result<()> {
    // An interrupt may arrive before the tap is closed, and the next attempt must still find it.
    let cursor = this::<NativeCursor>(cursor)?;
    with_tap(ruby, cursor.tap(), Tap::close).map(|()| drop(cursor.replace_tap(None)))
}

/// Where the driver cannot be called, a tap that is dropped closes later.
fn with_tap(ruby: &Ruby, tap: Option<Arc<Tap>>, using: fn(&Tap)) -> Result<()> {
    let Some(tap) = tap.filter(|_| !runtime::is_forked() && !host::is_in_block()) else { return Ok(()) };
    gvl::quickly(ruby, || {
        using(&tap);
        Ok(())
    })
}

fn unwrap_all(buffers: Value) -> Result<Vec<Buffer>> {
    convert::each(RArray::try_convert(buffers)?, |_, buffer| buffer::unwrap(buffer, "what foreign is given"))
}

/// Claims of the verb's own, which the user's block cannot destroy.
fn foreign_claims(ruby: &Ruby, stream: Value, buffers: Value) -> Result<RArray> {
    let buffers = unwrap_all(buffers)?;
    this::<StreamClaim>(stream)?.check_alive()?;
    Foreign::check_buffers(this::<StreamClaim>(stream)?.device, &buffers)?;
    convert::array(ruby, &buffers, |buffer| buffer::publish(ruby, buffer))
}

/// Yields with the stream's context current. The stream lasts until the block ends, whoever destroys it.
fn foreign_yield(ruby: &Ruby, stream: Value) -> Result<()> {
    let (stream, mut outcome) = (stream::unwrap(ruby, stream)?, Ok(()));
    host::check_not_in_block()?;
    pin_thread();
    stream.device().with_context(|| outcome = ruby.yield_value::<_, Value>(stream.handle()).map(drop))?;
    Ok(outcome?)
}

fn add_foreign(ruby: &Ruby, sink: Value, label: Value, buffers: Value) -> Result<Value> {
    let buffers = unwrap_all(buffers)?;
    let Some(cursor) = find::<NativeCursor>(sink) else {
        let stream = stream::unwrap(ruby, sink)?;
        let operation = Operation::Foreign(Arc::new(Foreign::new(stream.device(), None, buffers)));
        return gvl::quickly(ruby, || stream.enqueue(operation)).map(|()| sink);
    };
    let Some(tap) = cursor.tap() else {
        bail!(Capture, "the driver cannot capture the null stream; capture another library's work on a Stream.new")
    };
    let note = Note { label: value::label(label)?, location: location::caller(ruby) };
    let foreign = gvl::quickly(ruby, || tap.cut_holding(buffers))?;
    let id = cursor.record_as_is(Addition::Operation(Operation::Foreign(Arc::new(foreign))), note)?;
    Ok(place::new_node(ruby, &cursor.graph(ruby), id))
}
