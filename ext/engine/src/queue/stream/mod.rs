//! Streams that really queue work. Capturing is done apart from them, by a cursor.

mod submit;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use parking_lot::Mutex;

use super::timeline::Timeline;
use super::{beside_queued_work, release_finished_work};
use crate::backend::{Awaited, Handle, PER_THREAD_STREAM, Resource};
use crate::release::Owned;
use crate::{Buffer, Caller, Device, Result, failures};

/// A poll stops at this many unfinished streams, so its cost does not grow with their number.
const POLLED_STREAMS: usize = 16;

/// Streams with unfinished work, by address. The list keeps them, and so all that the work uses, alive.
static BUSY: Mutex<BTreeMap<usize, Stream>> = Mutex::new(BTreeMap::new());
/// Streams that other libraries can queue work on.
static SHARED: Mutex<Vec<Weak<Inner>>> = Mutex::new(Vec::new());
/// By device. The back end has started before anything asks for one.
static DEFAULTS: LazyLock<Vec<OnceLock<Stream>>> = LazyLock::new(|| vec![OnceLock::new(); Device::count()]);

#[derive(Clone)]
pub struct Stream(Arc<Inner>);

struct Inner {
    device: Device,
    handle: Handle,
    /// `None` for another library's stream.
    owned: Option<Owned>,
    is_shared: AtomicBool,
    is_full: AtomicBool,
    timeline: Mutex<Timeline>,
    /// For gemms that are queued on it, and so run one at a time.
    workspace: OnceLock<Buffer>,
}

impl Drop for Inner {
    fn drop(&mut self) {
        // Another library's stream outlives its wrapper, and can be wrapped again.
        if self.owned.is_some() {
            failures::note_stream_gone(self.handle);
        }
    }
}

impl Stream {
    pub fn create<C: Caller>(caller: &C, device: Device, non_blocking: bool, priority: i32) -> Result<Self, C::Error> {
        // A stream that nobody waits for is let go only here.
        release_finished_work(caller)?;
        beside_queued_work(caller, move || Self::new(device, non_blocking, priority))
    }

    pub fn default_for<C: Caller>(caller: &C, device: Device) -> Result<&'static Self, C::Error> {
        DEFAULTS[device.index()].get().map_or_else(|| caller.without_gvl(|| Self::default_of(device)), Ok)
    }

    pub(crate) fn default_of(device: Device) -> Result<&'static Self> {
        let default = &DEFAULTS[device.index()];
        default.get().map_or_else(|| Self::new(device, false, 0).map(|new| default.get_or_init(|| new)), Ok)
    }

    fn new(device: Device, non_blocking: bool, priority: i32) -> Result<Self> {
        let handle = device.backend().create_stream(device, non_blocking, priority)?;
        Ok(Self::over(device, handle, Some(Owned(device, Resource::Stream(handle)))))
    }

    pub fn wrap(device: Device, handle: Handle) -> Result<Self> {
        if handle == PER_THREAD_STREAM {
            bail!(
                Argument,
                "the per-thread default stream (handle {handle}) cannot be wrapped: it is another stream on each \
                 thread, so waits would miss its work. Give the other library a stream that was created"
            );
        }
        if let Some(ours) = Self::shared().into_iter().find(|stream| stream.handle() == handle && stream.is_owned()) {
            return Ok(ours);
        }
        device.backend().adopt_stream(device, handle)?;
        let stream = Self::over(device, handle, None);
        stream.share();
        Ok(stream)
    }

    fn over(device: Device, handle: Handle, owned: Option<Owned>) -> Self {
        let (is_shared, is_full, workspace) = Default::default();
        let timeline = Mutex::new(Timeline::new(device, handle));
        Self(Arc::new(Inner { device, handle, owned, is_shared, is_full, timeline, workspace }))
    }

    pub fn device(&self) -> Device {
        self.0.device
    }

    pub fn handle(&self) -> Handle {
        self.0.handle
    }

    /// The handle, for the user. From now on the stream may hold work that the gem did not queue.
    pub fn share(&self) -> Handle {
        if !self.0.is_shared.swap(true, Ordering::Relaxed) {
            let mut shared = SHARED.lock();
            shared.retain(|stream| stream.strong_count() > 0);
            shared.push(Arc::downgrade(&self.0));
        }
        self.handle()
    }

    /// Stops looking at another library's stream, which that library may now destroy.
    pub fn forget_if_wrapped(&self) {
        if !self.is_owned() {
            self.0.is_shared.store(false, Ordering::Relaxed);
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.0.is_shared.load(Ordering::Relaxed)
    }

    fn is_owned(&self) -> bool {
        self.0.owned.is_some()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether the caller should `Self::wait_for_room` before queueing more.
    pub fn is_full(&self) -> bool {
        self.0.is_full.load(Ordering::Relaxed)
    }

    /// Whether all its work has finished. If so, it raises what went wrong there.
    pub fn is_completed<C: Caller>(&self, caller: &C) -> Result<bool, C::Error> {
        let is_idle = caller.without_gvl_if_blocking(|| self.is_idle())?;
        if is_idle {
            self.device().backend().note_wait(Awaited::Stream(self.device(), self.handle()));
            failures::deliver_to(caller, |handle| handle == self.handle())?;
        }
        Ok(is_idle)
    }

    fn is_idle(&self) -> Result<bool> {
        self.with_timeline(|timeline| {
            let is_idle =
                !self.is_driver_capturing() && self.device().backend().is_stream_idle(self.device(), self.handle())?;
            if is_idle {
                timeline.retire(timeline.submitted);
            }
            Ok(is_idle)
        })
    }

    pub(super) fn is_driver_capturing(&self) -> bool {
        self.is_shared() && self.device().backend().is_stream_capturing(self.device(), self.handle())
    }

    /// Runs `begin`, which starts a driver capture, after recording a marker event behind all work so far. None can
    /// be recorded during that capture, and now none will be needed.
    pub(crate) fn record_marker_before(&self, begin: impl FnOnce() -> Result<()>) -> Result<()> {
        self.with_timeline(|timeline| {
            if self.is_driver_capturing() {
                bail!(Capture, "this stream is already being captured, by another library or through another Stream");
            }
            timeline.poll()?;
            timeline.submitted += 1;
            timeline.marker(timeline.submitted)?;
            begin()
        })
    }

    /// Keeps other threads from queueing on it, or marking it, during `using`.
    pub(super) fn with_timeline<T>(&self, using: impl FnOnce(&mut Timeline) -> T) -> T {
        let mut timeline = self.0.timeline.lock();
        let result = using(&mut timeline);
        self.update_limits(&mut timeline);
        result
    }

    fn update_limits(&self, timeline: &mut Timeline) {
        self.0.is_full.store(timeline.submitted >= timeline.limit(), Ordering::Relaxed);
        let is_routine = timeline.is_listed && self.is_owned();
        timeline.upkeep_at = if is_routine { timeline.next_marker().min(timeline.limit()) } else { 0 };
    }

    pub(super) fn busy() -> Vec<Self> {
        BUSY.lock().values().cloned().collect()
    }

    pub(super) fn shared() -> Vec<Self> {
        SHARED.lock().iter().filter_map(Weak::upgrade).map(Self).filter(Self::is_shared).collect()
    }

    /// Notes that work up to `number` has finished. If that is all, it takes the stream off the busy list and says so.
    pub(super) fn retire(&self, number: u64) -> bool {
        self.with_timeline(|timeline| {
            timeline.retire(number);
            let is_finished = timeline.completed == timeline.submitted;
            if is_finished && std::mem::take(&mut timeline.is_listed) {
                BUSY.lock().remove(&Arc::as_ptr(&self.0).addr());
            }
            is_finished
        })
    }
}

/// Lets go of what finished work was holding, without waiting. Returns whether all has finished.
/// Each call goes on from the stream at which the last one stopped.
pub(super) fn retire_finished_work() -> bool {
    static RESUME_AT: AtomicUsize = AtomicUsize::new(0);
    let (mut at, count) = (RESUME_AT.load(Ordering::Relaxed), BUSY.lock().len());
    let in_turn = std::iter::from_fn(|| {
        let busy = BUSY.lock();
        let (address, stream) = busy.range(at..).next().or(busy.first_key_value())?;
        at = address + 1;
        Some(stream.clone())
    });
    let unfinished = in_turn.take(count).filter(|stream| {
        // An error is a fault, which the next wait reports.
        if !(stream.is_owned() && stream.is_idle().unwrap_or(false)) {
            let _ = stream.with_timeline(Timeline::poll);
        }
        !stream.retire(0)
    });
    unfinished.take(POLLED_STREAMS).for_each(drop);
    RESUME_AT.store(at, Ordering::Relaxed);
    BUSY.lock().is_empty()
}
