//! Streams, events and host functions.

use std::ffi::c_void;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUevent_flags, CUstreamCaptureStatus};
use engine::backend::{EventOptions, Handle, PER_THREAD_STREAM};
use engine::host;
use engine::op::{EventOp, Work};
use engine::{Device, Result, bail};

use crate::call::Call;
use crate::context::Current;
use crate::status;

/// A wait spins for this long, since waking from even the shortest sleep takes tens of microseconds.
const SPIN: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(20);
/// Each query takes the context's lock, so threads that poll together leave this gap, for each of the others, in which
/// another thread can launch.
const GAP: Duration = Duration::from_micros(2);

static POLLING: AtomicUsize = AtomicUsize::new(0);

pub fn create_stream(non_blocking: bool, priority: i32) -> Result<Handle> {
    let mut stream = null_mut();
    // SAFETY: the pointer is to a local.
    unsafe { driver!(cuStreamCreateWithPriority(&mut stream, non_blocking.into(), priority))? };
    Ok(stream as Handle)
}

/// The driver's host function. It holds the driver's thread until Ruby has run the block.
pub extern "C" fn run_host_block(call: *mut c_void) {
    let (resume, resumed) = mpsc::channel::<()>();
    host::request(call as u64, Box::new(move || drop(resume)));
    let _ = resumed.recv();
}

/// Has the kernel read a byte there, since it reports a bad address where the driver would crash.
fn is_readable(address: u64) -> bool {
    let Ok((_reader, writer)) = std::io::pipe() else { return true };
    // SAFETY: the descriptor is open, and `write` checks the address itself.
    unsafe { libc::write(writer.as_raw_fd(), address as *const c_void, 1) == 1 }
}

impl Current {
    pub fn check_stream(&self, stream: Handle, device: Device) -> Result<()> {
        // Any higher handle is a pointer that the driver follows.
        if stream > PER_THREAD_STREAM && !is_readable(stream) {
            bail!(Argument, "{stream:#x} is not a stream: it points to no memory of this process");
        }
        if self.is_stream_capturing(stream) {
            return Ok(());
        }
        let mut context = null_mut();
        // SAFETY: live handles, and a pointer to a local.
        unsafe { driver!(cuStreamGetCtx(stream as _, &mut context))? };
        if context != self.context.raw() {
            bail!(
                Argument,
                "the stream {stream:#x} does not belong to the primary context of {device}; give its device:"
            );
        }
        Ok(())
    }

    pub fn is_stream_idle(&self, stream: Handle) -> Result<bool> {
        // SAFETY: live handles.
        status::is_ready(unsafe { driver_status!(cuStreamQuery(stream as _)) }, "cuStreamQuery")
    }

    pub fn is_stream_capturing(&self, stream: Handle) -> bool {
        const IMPLICIT_CAPTURE: u32 = 906;
        let mut capture = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: live handles, and a pointer to a local.
        let status = unsafe { driver_status!(cuStreamIsCapturing(stream as _, &mut capture)) };
        status == IMPLICIT_CAPTURE || capture != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE
    }

    pub fn enqueue(&self, stream: Handle, work: &Work) -> Result<()> {
        let stream = stream as sys::CUstream;
        // SAFETY: live handles. The host function reads its pointer only as a number.
        unsafe {
            match work {
                Work::Launch(launch) => Call::new(&launch.configured, &launch.parameter_bytes(&[])).enqueue(stream),
                Work::Host(call) => driver!(cuLaunchHostFunc(stream, Some(run_host_block), call.id as _)),
                Work::Event(EventOp::Record(event)) => driver!(cuEventRecord(event.handle() as _, stream)),
                Work::Event(EventOp::Wait(event)) => driver!(cuStreamWaitEvent(stream, event.handle() as _, 0)),
                // The other library has queued it already.
                Work::Foreign(_) => Ok(()),
                _ => self.context.builtins.command(work)?.enqueue(stream),
            }
        }
    }

    pub fn create_event(&self, options: EventOptions) -> Result<Handle> {
        let flag = |is_set: bool, flag: CUevent_flags| if is_set { flag as u32 } else { 0 };
        let flags = flag(options.blocking, CUevent_flags::CU_EVENT_BLOCKING_SYNC)
            | flag(!options.timed, CUevent_flags::CU_EVENT_DISABLE_TIMING);
        let mut event = null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { driver!(cuEventCreate(&mut event, flags))? };
        Ok(event as Handle)
    }

    /// Polls, because the driver's own waits cannot be cancelled.
    pub fn wait_for_event(&self, event: Handle, limit: Duration) -> Result<bool> {
        POLLING.fetch_add(1, Ordering::Relaxed);
        let outcome = self.poll_event(event, limit);
        POLLING.fetch_sub(1, Ordering::Relaxed);
        outcome
    }

    fn poll_event(&self, event: Handle, limit: Duration) -> Result<bool> {
        let start = Instant::now();
        // SAFETY: live handles.
        while !status::is_ready(unsafe { driver_status!(cuEventQuery(event as _)) }, "cuEventQuery")? {
            match start.elapsed() {
                waited if waited >= limit => return Ok(false),
                waited if waited >= SPIN => std::thread::sleep(NAP),
                // The block that it waits for needs a core too.
                _ if host::is_pending() => std::thread::yield_now(),
                waited => {
                    let next = SPIN.min(waited + GAP * (POLLING.load(Ordering::Relaxed) - 1) as u32);
                    // With more threads than cores, the one that would launch needs this core.
                    while next > waited && start.elapsed() < next {
                        std::thread::yield_now();
                    }
                    std::hint::spin_loop();
                }
            }
        }
        Ok(true)
    }

    pub fn milliseconds_between(&self, start: Handle, stop: Handle) -> Result<f64> {
        let mut milliseconds = 0.0;
        // SAFETY: live handles, and a pointer to a local.
        unsafe { driver!(cuEventElapsedTime_v2(&mut milliseconds, start as _, stop as _))? };
        Ok(milliseconds.into())
    }
}
