//! Events.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::backend::{Awaited, EventOptions, Handle, Resource};
use crate::release::Owned;
use crate::runtime::unique_id;
use crate::{Caller, Device, Result, communicator, failures};

const NEVER_RECORDED: u64 = u64::MAX;

#[derive(Clone)]
pub struct Event(Arc<Inner>);

struct Inner {
    id: u64,
    handle: Handle,
    options: EventOptions,
    /// The stream that it was last queued on.
    stream: AtomicU64,
    owned: Owned,
}

impl Event {
    pub fn new(device: Device, options: EventOptions) -> Result<Self> {
        let handle = device.backend().create_event(device, options)?;
        let (stream, owned) = (AtomicU64::new(NEVER_RECORDED), Owned(device, Resource::Event(handle)));
        Ok(Self(Arc::new(Inner { id: unique_id(), handle, options, stream, owned })))
    }

    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn handle(&self) -> Handle {
        self.0.handle
    }

    pub fn options(&self) -> EventOptions {
        self.0.options
    }

    pub fn device(&self) -> Device {
        self.0.owned.0
    }

    /// Whether it completed within `limit`. One that was never recorded has.
    pub(crate) fn wait(&self, limit: Duration) -> Result<bool> {
        self.device().backend().wait_for_event(self.device(), self.handle(), limit)
    }

    /// The stream that last recorded it, itself or through a graph.
    fn stream(&self) -> Option<Handle> {
        Some(self.0.stream.load(Ordering::Relaxed)).filter(|stream| *stream != NEVER_RECORDED)
    }

    pub fn synchronize<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        communicator::wait_for_device(caller, |limit| self.wait(limit))?;
        self.end_wait(caller)
    }

    pub fn is_completed<C: Caller>(&self, caller: &C) -> Result<bool, C::Error> {
        let is_completed = caller.without_gvl_if_blocking(|| self.wait(Duration::ZERO))?;
        if is_completed { self.end_wait(caller).map(|()| true) } else { Ok(false) }
    }

    fn end_wait<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        self.device().backend().note_wait(Awaited::Event(self.handle()));
        failures::deliver_to(caller, |stream| self.stream() == Some(stream))
    }

    /// Waits for both events.
    pub fn milliseconds_between<C: Caller>(caller: &C, start: &Self, stop: &Self) -> Result<f64, C::Error> {
        start.device().expect("the start event", stop.device(), "the stop event")?;
        for (event, which) in [(start, "start"), (stop, "stop")] {
            if !event.0.options.timed {
                bail!(InvalidOperation, "the {which} event was made with disable_timing: true, so it holds no time");
            }
            if event.stream().is_none() {
                bail!(
                    InvalidOperation,
                    "the {which} event has not been recorded; in a capture, record it with external: true"
                );
            }
        }
        start.synchronize(caller)?;
        stop.synchronize(caller)?;
        let device = start.device();
        caller.without_gvl_if_blocking(|| device.backend().milliseconds_between(device, start.handle(), stop.handle()))
    }

    pub(crate) fn note_recorded(&self, stream: Handle) {
        self.0.stream.store(stream, Ordering::Relaxed);
    }

    pub(crate) fn is_unshared(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}
