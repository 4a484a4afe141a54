//! Waiting in a Fiber that a scheduler runs, as under Async and Falcon, so that the thread's other Fibers go on.
//!
//! The Fiber polls and sleeps by turns. A thread that waited in its place would have to borrow from the Fiber's stack,
//! which Ruby frees without unwinding if the Fiber is never resumed.

use std::time::{Duration, Instant};

use engine::Caller;
use magnus::prelude::*;
use magnus::{RClass, Ruby, Value};

use super::{RubyThread, in_handler};
use crate::error::Result;

/// For this long a wait only lets the others have their turns, since a scheduler may round any sleep up to 1 ms.
const EAGER: Duration = Duration::from_millis(4);
/// After that it sleeps for this fraction of the time so far, which bounds what sleeping adds to the wait.
const SLEEP_DIVISOR: u32 = 32;
const MAX_SLEEP: Duration = Duration::from_millis(5);

fn fiber_class(ruby: &Ruby) -> Result<RClass> {
    Ok(ruby.class_object().const_get("Fiber")?)
}

/// The running Fiber, if a scheduler runs it.
pub fn scheduled_fiber(ruby: &Ruby) -> Result<Option<Value>> {
    let class = fiber_class(ruby)?;
    let scheduler: Option<Value> = class.funcall("current_scheduler", ())?;
    Ok(scheduler.map(|_| class.funcall("current", ())).transpose()?)
}

/// A finalizer or a trap handler has only borrowed the Fiber, perhaps from the scheduler's own code.
pub fn may_yield(ruby: &Ruby) -> Result<bool> {
    Ok(scheduled_fiber(ruby)?.is_some() && !in_handler(ruby)?)
}

pub fn wait_until(ruby: &RubyThread, mut wait: impl FnMut(Duration) -> engine::Result<bool> + Send) -> Result<()> {
    let start = Instant::now();
    while !ruby.without_gvl_if_blocking(|| wait(Duration::ZERO))? {
        let waited = start.elapsed();
        let pause = if waited < EAGER { Duration::ZERO } else { MAX_SLEEP.min(waited / SLEEP_DIVISOR) };
        ruby.module_kernel().funcall::<_, _, Value>("sleep", (pause.as_secs_f64(),))?;
        ruby.identify()?;
    }
    Ok(())
}
