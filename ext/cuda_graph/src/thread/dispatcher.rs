//! Running host blocks, on the one Ruby thread that does.

use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

use engine::{Error, failures, host};
use magnus::prelude::*;
use magnus::{RArray, Ruby, Value};

use super::{RubyThread, gvl};
use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::roots::{token_of, value_of};

/// The Ruby thread that is running a block, or 0.
static RUNNING_ON: AtomicUsize = AtomicUsize::new(0);

pub fn init(modules: Modules) -> Defined {
    functions!(modules; dispatcher_open(), dispatcher_close(), dispatcher_run())
}

fn current_thread() -> usize {
    // SAFETY: every caller holds the GVL.
    unsafe { rb_sys::rb_thread_current() as usize }
}

pub fn is_current_thread() -> bool {
    RUNNING_ON.load(Ordering::Relaxed) == current_thread()
}

fn dispatcher_open(_: &Ruby) -> Result<()> {
    host::open();
    Ok(())
}

fn dispatcher_close(_: &Ruby) -> Result<()> {
    host::close();
    Ok(())
}

fn live_threads(ruby: &Ruby) -> Result<HashSet<u64>> {
    let threads: RArray = ruby.class_thread().funcall("list", ())?;
    threads.into_iter().map(|thread| Ok(thread.funcall("__id__", ())?)).collect()
}

/// Runs blocks until the thread is killed.
fn dispatcher_run(ruby: &RubyThread) -> Result<()> {
    unsafe extern "C" fn wake(_: *mut c_void) {
        host::wake();
    }

    loop {
        gvl::release(host::await_request, Some(wake));
        ruby.thread_check_ints()?;
        let Some(request) = host::next_request() else { continue };
        let thread = current_thread();
        RUNNING_ON.store(thread, Ordering::Relaxed);
        let outcome = value_of(request.block.0).funcall::<_, _, Value>("call", ());
        RUNNING_ON.store(0, Ordering::Relaxed);
        // Staying on the stack until here keeps compaction from moving the thread.
        let thread = thread as rb_sys::VALUE;
        rb_sys::rb_gc_guard!(thread);
        if let Err(error) = outcome {
            let Some(exception) = error.value() else {
                request.skip();
                return Err(error.into());
            };
            request.fail(Error::Raised(token_of(exception)));
            failures::note_live_threads(&live_threads(ruby)?);
        }
    }
}
