//! Ruby's threads: the GVL, calls that block, and what is running on the caller's stack.

mod dispatcher;
mod gvl;
mod handlers;
pub mod location;
mod scheduler;
mod watchdog;
mod worker;

use std::time::Duration;

use engine::{Caller, Error, failures, runtime};
pub use gvl::pin_to_native_thread;
pub use handlers::in_handler;
use magnus::prelude::*;
use magnus::{RModule, Ruby, Value};
pub use scheduler::scheduled_fiber;

use crate::define::{Defined, Modules};
use crate::error::{Failure, Result, gem_constant};

pub fn init(modules: Modules) -> Defined {
    worker::init();
    [dispatcher::init, handlers::init, location::init, watchdog::init].into_iter().try_for_each(|init| init(modules))
}

/// The Ruby thread that has called the extension. It holds the GVL.
#[derive(derive_more::Deref)]
pub struct RubyThread(Ruby);

impl RubyThread {
    pub fn new(ruby: &Ruby) -> Self {
        Self(Ruby::get_with(ruby.qnil()))
    }

    /// Passes on the `result` of a call that has laid out a kernel's arguments, after any warnings about them.
    #[inline]
    pub fn with_warnings<T>(&self, result: Result<T>) -> Result<T> {
        // An exception or a throw that is on its way must not meet other Ruby code.
        if !matches!(result, Err(Failure::Ruby(_))) {
            engine::warnings::ABOUT_ARGUMENTS.print(self)?;
        }
        result
    }

    /// A host block is work that the device is waiting for, so it cannot use the device itself.
    pub fn check_not_in_host_block(&self) -> Result<()> {
        if self.is_in_host_block() {
            engine::bail!(
                InvalidOperation,
                "a host block cannot use the device, which is waiting for it; pass data in and out through a PinnedBuffer"
            );
        }
        Ok(())
    }
}

impl Caller for RubyThread {
    type Error = Failure;

    fn is_alone(&self) -> bool {
        gvl::is_engine_idle()
    }

    fn is_in_host_block(&self) -> bool {
        dispatcher::is_current_thread()
    }

    fn is_only_thread(&self) -> Result<bool> {
        Ok(gem_constant::<RModule>(self, "OtherThreads")?.funcall("none?", ())?)
    }

    fn without_gvl<T>(&self, call: impl FnOnce() -> engine::Result<T> + Send) -> Result<T> {
        runtime::check_process()?;
        self.check_not_in_host_block()?;
        gvl::without(self, call)
    }

    fn on_worker<T: Send + 'static>(&self, call: impl FnOnce() -> engine::Result<T> + Send + 'static) -> Result<T> {
        worker::run(self, call)
    }

    fn wait_until(&self, wait: impl FnMut(Duration) -> engine::Result<bool> + Send) -> Result<()> {
        if scheduler::may_yield(self)? { scheduler::wait_until(self, wait) } else { self.block_until(wait) }
    }

    fn check_interrupts(&self) -> Result<()> {
        Ok(self.thread_check_ints()?)
    }

    /// A scheduler's Fibers are as unrelated as threads are.
    fn identify(&self) -> Result<()> {
        let caller = scheduled_fiber(self)?.unwrap_or_else(|| self.thread_current().as_value());
        failures::act_for(caller.funcall("__id__", ())?);
        Ok(())
    }

    fn start_dispatcher(&self) -> Result<()> {
        runtime::check_process()?;
        gem_constant::<RModule>(self, "Dispatcher")?.funcall::<_, _, Value>("start", ())?;
        self.identify()
    }

    fn collect_garbage(&self) -> Result<()> {
        Ok(self.module_gc().funcall::<_, _, Value>("start", ()).map(drop)?)
    }

    fn warn(&self, text: &str) -> Result<()> {
        Ok(self.module_kernel().funcall::<_, _, Value>("warn", (format!("cuda_graph: {text}"),)).map(drop)?)
    }

    fn is_out_of_memory(error: &Failure) -> bool {
        matches!(error, Failure::Engine(Error::OutOfMemory(_)))
    }
}
