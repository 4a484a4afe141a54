//! The thread that calls the engine. The engine says which calls may block, and the binding how to make them.

use std::time::Duration;

use crate::{Error, Result, communicator, host, runtime};

/// How long a wait goes between looks for an interrupt.
const SLICE: Duration = Duration::from_millis(20);

pub trait Caller {
    /// One of the engine's errors, or an interrupt.
    type Error: From<Error>;

    /// Whether no other thread is in the engine, where it could hold a lock or be blocked in the driver.
    fn is_alone(&self) -> bool;
    fn is_in_host_block(&self) -> bool;
    /// Whether the program has no other thread, and no scheduled Fiber, that could queue work while this one waits.
    fn is_only_thread(&self) -> Result<bool, Self::Error>;
    /// For a back-end call that may take a while. It cannot be interrupted, but other threads run.
    fn without_gvl<T>(&self, call: impl FnOnce() -> Result<T> + Send) -> Result<T, Self::Error>;
    /// For a call that may take long. An interrupt abandons the wait, and of the work stops only nvcc.
    fn on_worker<T: Send + 'static>(&self, call: impl FnOnce() -> Result<T> + Send + 'static)
    -> Result<T, Self::Error>;
    fn check_interrupts(&self) -> Result<(), Self::Error>;
    /// Calls [`crate::failures::act_for`], so that the failure of a host block or a collective finds who queued it.
    fn identify(&self) -> Result<(), Self::Error>;
    /// Call before queueing a host block. The GVL must be free for the block from then on.
    fn start_dispatcher(&self) -> Result<(), Self::Error>;
    fn collect_garbage(&self) -> Result<(), Self::Error>;
    fn warn(&self, text: &str) -> Result<(), Self::Error>;
    fn is_out_of_memory(error: &Self::Error) -> bool;

    /// Whether nothing can hold up a back-end call.
    fn cannot_block(&self) -> bool {
        self.is_alone() && !host::is_pending() && !communicator::is_any_alive() && !runtime::is_forked()
    }

    /// For a back-end call that returns at once unless something holds it up.
    fn without_gvl_if_blocking<T>(&self, call: impl FnOnce() -> Result<T> + Send) -> Result<T, Self::Error> {
        if self.cannot_block() { Ok(call()?) } else { self.without_gvl(call) }
    }

    /// Repeats `wait`, which must return within about the time that it is given, until it says it is done.
    /// Between attempts the caller may run other code, so it must hold no lock.
    fn wait_until(&self, wait: impl FnMut(Duration) -> Result<bool> + Send) -> Result<(), Self::Error>;

    /// [`Self::wait_until`] for a thread that has nothing else to do.
    fn block_until(&self, mut wait: impl FnMut(Duration) -> Result<bool> + Send) -> Result<(), Self::Error> {
        while !self.without_gvl(|| wait(SLICE))? {
            self.check_interrupts()?;
        }
        Ok(())
    }
}
