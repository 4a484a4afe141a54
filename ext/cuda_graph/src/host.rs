//! Running host blocks on the dispatcher thread, and raising their exceptions in the threads that they concern.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use engine::queue::{failures, host};
use engine::{Error, bail, runtime};
use magnus::prelude::*;
use magnus::{RArray, RModule, Ruby, Value};
use parking_lot::Mutex;

use crate::claim::gem_constant;
use crate::error::Result;
use crate::roots::{token_of, value_of};
use crate::{convert, gvl};

/// The Ruby thread that is running a block, or 0.
static RUNNING_ON: AtomicUsize = AtomicUsize::new(0);
static RUNNING_SINCE: Mutex<Option<Instant>> = Mutex::new(None);

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    functions!(native; dispatcher_open(), dispatcher_close(), dispatcher_run())
}

fn current_thread() -> usize {
    // SAFETY: every caller holds the GVL.
    unsafe { rb_sys::rb_thread_current() as usize }
}

pub fn is_in_block() -> bool {
    RUNNING_ON.load(Ordering::Relaxed) == current_thread()
}

/// How long the present block has been running; zero if there is none.
pub fn running_for() -> Duration {
    RUNNING_SINCE.lock().map_or(Duration::ZERO, |start| start.elapsed())
}

/// Tells the engine which Ruby thread is calling, so that a block's exception finds the one that queued it.
pub fn introduce_caller() -> Result<()> {
    failures::act_for(value_of(current_thread()).funcall("__id__", ())?);
    Ok(())
}

/// Raises what `delivery` finds for this thread, if any work has failed.
#[inline]
pub fn deliver(delivery: impl FnOnce() -> engine::Result<()>) -> Result<()> {
    if failures::is_any_waiting() {
        introduce_caller()?;
        delivery()?;
    }
    Ok(())
}

pub fn check_not_in_block() -> Result<()> {
    if is_in_block() {
        bail!(
            InvalidOperation,
            "a host block cannot use the device, which is waiting for it; pass data in and out through a PinnedBuffer"
        );
    }
    Ok(())
}

/// Call before queueing a block.
pub fn start_dispatcher(ruby: &Ruby) -> Result<()> {
    runtime::check_process()?;
    gem_constant::<RModule>(ruby, "Dispatcher")?.funcall::<_, _, Value>("start", ())?;
    introduce_caller()
}

fn dispatcher_open(_: &Ruby) -> Result<()> {
    host::open();
    Ok(())
}

fn dispatcher_close(_: &Ruby) -> Result<()> {
    host::close();
    Ok(())
}

fn note_live_threads(ruby: &Ruby) -> Result<()> {
    let threads: RArray = ruby.class_thread().funcall("list", ())?;
    failures::note_live_threads(&convert::each(threads, |_, thread| Ok(thread.funcall::<_, _, u64>("__id__", ())?))?);
    Ok(())
}

/// Runs blocks until the thread is killed.
fn dispatcher_run(ruby: &Ruby) -> Result<()> {
    unsafe extern "C" fn wake(_: *mut c_void) {
        host::wake();
    }

    loop {
        gvl::release(host::await_request, Some(wake));
        ruby.thread_check_ints()?;
        let Some(request) = host::next_request() else { continue };
        let thread = current_thread();
        RUNNING_ON.store(thread, Ordering::Relaxed);
        *RUNNING_SINCE.lock() = Some(Instant::now());
        let outcome = value_of(request.block.0).funcall::<_, _, Value>("call", ());
        *RUNNING_SINCE.lock() = None;
        RUNNING_ON.store(0, Ordering::Relaxed);
        // Staying on the stack until here keeps compaction from moving the thread.
        std::hint::black_box(thread);
        if let Err(error) = outcome {
            let Some(exception) = error.value() else {
                request.skip();
                return Err(error.into());
            };
            request.fail(Error::Raised(token_of(exception)));
            note_live_threads(ruby)?;
        }
    }
}
