//! Running without the GVL, and on which native thread.

use std::ffi::{CStr, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use engine::Caller;

use super::RubyThread;
use crate::error::Result;

/// How many threads are using the engine without the GVL. It rises only under the GVL.
static ELSEWHERE: AtomicUsize = AtomicUsize::new(0);

/// Counts a thread as using the engine without the GVL, until it is dropped.
pub struct Busy(());

impl Busy {
    pub fn begin() -> Self {
        ELSEWHERE.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        ELSEWHERE.fetch_sub(1, Ordering::SeqCst);
    }
}

pub fn is_engine_idle() -> bool {
    ELSEWHERE.load(Ordering::SeqCst) == 0
}

/// Runs `call` to its end. An interrupt that is already pending is handled first.
pub fn without<T>(ruby: &RubyThread, call: impl FnOnce() -> engine::Result<T> + Send) -> Result<T> {
    let mut call = Some(call);
    loop {
        let busy = Busy::begin();
        let result = release(|| call.take().map(|call| call()), None);
        drop(busy);
        match result.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))) {
            Some(Some(result)) => return Ok(result?),
            _ => {
                ruby.check_interrupts()?;
                // The thread may have come back on another native one.
                ruby.identify()?;
            }
        }
    }
}

/// Runs `body` without the GVL, unless an interrupt is pending. Ruby calls `unblock` to ask it to return.
/// Interrupts are left for the caller to handle, so no result is ever lost to one.
pub fn release<T, F>(body: F, unblock: Option<unsafe extern "C" fn(*mut c_void)>) -> Option<std::thread::Result<T>>
where
    F: FnOnce() -> T + Send,
{
    struct Frame<T, F>(Option<F>, Option<std::thread::Result<T>>);

    unsafe extern "C" fn run<T, F: FnOnce() -> T>(frame: *mut c_void) -> *mut c_void {
        // SAFETY: it is the `Frame` below, which outlives this call and which nothing else touches meanwhile.
        let Frame(body, result) = unsafe { &mut *frame.cast::<Frame<T, F>>() };
        *result = body.take().map(|body| catch_unwind(AssertUnwindSafe(body)));
        std::ptr::null_mut()
    }

    let mut frame = Frame(Some(body), None);
    // SAFETY: the caller holds the GVL. `body` is `Send`, so it holds no Ruby value; `run` cannot unwind;
    // and this variant of the function never raises.
    unsafe {
        rb_sys::rb_thread_call_without_gvl2(Some(run::<T, F>), (&raw mut frame).cast(), unblock, std::ptr::null_mut())
    };
    frame.1
}

/// Keeps this Ruby thread on its native thread, as the driver's stricter modes need. False if it may move.
pub fn pin_to_native_thread() -> bool {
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
