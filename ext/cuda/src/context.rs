//! A device's primary context, and making it current.

use std::marker::PhantomData;
use std::ptr::null_mut;

use cudarc::driver::sys::{CUcontext, CUstreamCaptureMode};
use engine::backend::Handle;
use engine::{Error, Result};

use crate::blas::Blas;
use crate::command::Builtins;
use crate::queue;

/// Lives as long as the process, as the CUDA runtime's does.
pub struct Context {
    handle: Handle,
    /// For reads, writes and clearing, which must not wait behind the user's work.
    pub transfer_stream: Handle,
    pub builtins: Builtins,
    pub blas: Blas,
}

impl Context {
    pub fn retain(ordinal: usize) -> Result<Self> {
        let (mut device, mut handle) = (0, null_mut());
        // SAFETY: the pointers are to locals.
        unsafe {
            driver!(cuDeviceGet(&mut device, ordinal as i32))?;
            driver!(cuDevicePrimaryCtxRetain(&mut handle, device)).map_err(|error| match error {
                Error::OutOfMemory(_) => Error::OutOfMemory(format!(
                    "device {ordinal} has no room for this process's context; nvidia-smi shows what is using its memory"
                )),
                other => other,
            })?;
        }
        let _switch = Switch::to(handle)?.relaxed();
        // Loading a module waits for all running work, so it is done before there is any.
        Ok(Self {
            handle: handle as Handle,
            transfer_stream: queue::create_stream(true, 0)?,
            builtins: Builtins::load()?,
            blas: Blas::default(),
        })
    }

    pub fn raw(&self) -> CUcontext {
        self.handle as CUcontext
    }

    pub fn enter(&'static self) -> Result<Current> {
        Ok(Current { context: self, switch: Switch::to(self.raw())? })
    }
}

/// Null if this thread has none, or if the driver fails, as it then does in the next call too.
fn current() -> CUcontext {
    let mut current = null_mut();
    // SAFETY: the pointer is to a local.
    unsafe { driver_status!(cuCtxGetCurrent(&mut current)) };
    current
}

/// While this lives, a context is current on this thread.
pub struct Current {
    pub context: &'static Context,
    switch: Switch,
}

impl Current {
    /// Lets this thread make the calls that a capture elsewhere would forbid.
    pub fn relaxed(self) -> Self {
        Self { context: self.context, switch: self.switch.relaxed() }
    }
}

/// Changes to this thread's driver state, undone on drop.
struct Switch {
    is_pushed: bool,
    previous_mode: Option<CUstreamCaptureMode>,
    _this_thread_only: PhantomData<*const ()>,
}

impl Switch {
    /// Another library's context is put back afterwards. A thread that had none keeps ours.
    fn to(context: CUcontext) -> Result<Self> {
        let current = current();
        let is_pushed = !current.is_null() && current != context;
        if is_pushed {
            // SAFETY: the context is retained for good.
            unsafe { driver!(cuCtxPushCurrent_v2(context))? };
        } else if current.is_null() {
            // SAFETY: as above.
            unsafe { driver!(cuCtxSetCurrent(context))? };
        }
        Ok(Self { is_pushed, previous_mode: None, _this_thread_only: PhantomData })
    }

    fn relaxed(mut self) -> Self {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is to a local.
        self.previous_mode = unsafe { driver!(cuThreadExchangeStreamCaptureMode(&mut mode)) }.ok().map(|()| mode);
        self
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        // SAFETY: the pointers are to locals, and each call undoes one that this thread made.
        unsafe {
            if let Some(mut mode) = self.previous_mode {
                driver_status!(cuThreadExchangeStreamCaptureMode(&mut mode));
            }
            if self.is_pushed {
                driver_status!(cuCtxPopCurrent_v2(&mut null_mut()));
            }
        }
    }
}
