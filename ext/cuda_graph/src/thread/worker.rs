//! Threads for calls that cannot be cancelled. Each call owns its inputs, so Ruby can stop waiting for it.

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};

use engine::{Caller, Error};
use nvrtc::cancel::Token;
use parking_lot::Mutex;

use super::RubyThread;
use super::gvl::Busy;
use crate::error::Result;

/// NVRTC recurses deeply on templates.
const STACK_BYTES: usize = 64 << 20;

type Job = Box<dyn FnOnce() + Send>;

/// One thread is kept between calls, with the process that it lives in: a fork's child does not have it.
static SPARE: Mutex<Option<(u32, Sender<Job>)>> = Mutex::new(None);
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// It does nothing to a call that has ended.
struct CancelOnDrop(Token);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub fn init() {
    // SAFETY: the GVL is held, and the hook touches nothing of Ruby's.
    unsafe { rb_sys::ruby_vm_at_exit(Some(before_exit)) };
}

/// An interrupt abandons the wait. Of the work, it stops only a run of nvcc.
pub fn run<T: Send + 'static>(
    ruby: &RubyThread,
    call: impl FnOnce() -> engine::Result<T> + Send + 'static,
) -> Result<T> {
    let busy = Busy::begin();
    let token = Token::default();
    let _cancel = CancelOnDrop(token.clone());
    let call = move || {
        token.adopt();
        call()
    };
    let receiver = ruby.without_gvl(|| start(busy, call))?;
    let mut result = None;
    let slot = &mut result;
    ruby.wait_until(move |limit| match receiver.recv_timeout(limit) {
        Err(RecvTimeoutError::Timeout) => Ok(false),
        received => {
            *slot = received.ok();
            Ok(true)
        }
    })?;
    Ok(result.expect("a worker always answers").unwrap_or_else(|panic| resume_unwind(panic))?)
}

/// Starts `call`. Its result, or its panic, arrives on the channel.
fn start<T: Send + 'static>(
    busy: Busy,
    call: impl FnOnce() -> T + Send + 'static,
) -> engine::Result<Receiver<std::thread::Result<T>>> {
    let spare = SPARE.lock().take().filter(|(process, _)| *process == std::process::id());
    let jobs = spare.map_or_else(spawn, |(_, jobs)| Ok(jobs))?;
    let (sender, receiver) = mpsc::channel();
    let own = jobs.clone();
    RUNNING.fetch_add(1, Ordering::SeqCst);
    let job = move || {
        let result = catch_unwind(AssertUnwindSafe(call));
        RUNNING.fetch_sub(1, Ordering::SeqCst);
        drop(busy);
        *SPARE.lock() = Some((std::process::id(), own));
        drop(sender.send(result));
    };
    jobs.send(Box::new(job)).expect("a worker runs for as long as it has a sender");
    Ok(receiver)
}

fn spawn() -> engine::Result<Sender<Job>> {
    let (sender, jobs) = mpsc::channel::<Job>();
    let thread = std::thread::Builder::new().name("cuda_graph".to_owned()).stack_size(STACK_BYTES);
    match thread.spawn(|| jobs.into_iter().for_each(|job| job())) {
        Ok(_) => Ok(sender),
        Err(error) => Err(Error::OutOfMemory(format!("cannot start a thread: {error}"))),
    }
}

/// The compiler, the driver and NCCL destroy their globals at exit, which would crash a call that is still inside
/// them. So if there may be one, the process ends before those destructors run: this handler, being the newest,
/// is first.
unsafe extern "C" fn before_exit(_: *mut rb_sys::ruby_vm_t) {
    unsafe extern "C" {
        fn on_exit(handler: unsafe extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }

    unsafe extern "C" fn leave(status: c_int, _: *mut c_void) {
        // SAFETY: a null stream means all of them, and `_exit` has no preconditions.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(status)
        }
    }

    if RUNNING.load(Ordering::SeqCst) != 0 || !engine::queue::close_communicators() {
        // SAFETY: the handler has the type that glibc expects, and ignores its argument.
        unsafe { on_exit(leave, std::ptr::null_mut()) };
    }
}
