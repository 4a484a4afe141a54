//! Streams that really queue work. Capturing is done apart from them, by a cursor.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, MutexGuard};

use super::failures::Sender;
use super::streak::Streak;
use super::timeline::Timeline;
use super::{Holdings, host};
use crate::backend::{Handle, Instance, Resource};
use crate::graph::Operation;
use crate::plan::Action;
use crate::release::Owned;
use crate::work::{Draft, Work};
use crate::{Buffer, DType, Device, Placement, Result};

/// Streams with unfinished work. The list keeps them, and so all that the work uses, alive.
static BUSY: Mutex<Vec<Stream>> = Mutex::new(Vec::new());
/// Streams that other libraries can queue work on.
static SHARED: Mutex<Vec<Weak<Inner>>> = Mutex::new(Vec::new());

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
    streak: Streak,
    /// For gemms that are queued on it, and so run one at a time.
    workspace: OnceLock<Buffer>,
}

impl Stream {
    pub fn new(device: Device, non_blocking: bool) -> Result<Self> {
        let handle = device.backend().create_stream(device, non_blocking)?;
        Ok(Self::over(device, handle, Some(Owned(device, Resource::Stream(handle)))))
    }

    pub fn wrap(device: Device, handle: Handle) -> Result<Self> {
        if let Some(ours) = Self::shared().into_iter().find(|stream| stream.handle() == handle && stream.is_owned()) {
            return Ok(ours);
        }
        device.backend().adopt_stream(device, handle)?;
        let stream = Self::over(device, handle, None);
        stream.share();
        Ok(stream)
    }

    fn over(device: Device, handle: Handle, owned: Option<Owned>) -> Self {
        let (is_shared, is_full) = Default::default();
        Self(Arc::new(Inner {
            device,
            handle,
            owned,
            is_shared,
            is_full,
            timeline: Mutex::new(Timeline::new(device, handle)),
            streak: Streak::default(),
            workspace: OnceLock::new(),
        }))
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.0.device
    }

    #[inline]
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

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.0.is_shared.load(Ordering::Relaxed)
    }

    #[inline]
    fn is_owned(&self) -> bool {
        self.0.owned.is_some()
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether the caller should wait for [`super::Fence::for_room`] before queueing more.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.0.is_full.load(Ordering::Relaxed)
    }

    /// Whether all its work has finished.
    pub fn is_idle(&self) -> Result<bool> {
        self.with_timeline(|timeline| {
            let is_idle =
                !self.is_driver_capturing() && self.device().backend().is_stream_idle(self.device(), self.handle())?;
            if is_idle {
                timeline.retire(timeline.submitted);
            }
            Ok(is_idle)
        })
    }

    #[inline]
    pub(super) fn is_driver_capturing(&self) -> bool {
        self.is_shared() && self.device().backend().is_stream_capturing(self.device(), self.handle())
    }

    pub fn enqueue(&self, operation: Operation) -> Result<()> {
        if let Some(device) = operation.device() {
            self.device().expect("the stream", device, "the work")?;
        }
        let action = match operation {
            Operation::Work(work) => {
                work.check_direct()?;
                if work.is_empty() {
                    return Ok(());
                }
                match work {
                    Work::Gemm(gemm) => Action::Work(gemm.with_workspace(self.workspace()?).into()),
                    work => Action::Work(work),
                }
            }
            Operation::Host(block) => Action::Host(host::Call::new(block)),
            Operation::Foreign(foreign) => Action::Foreign(foreign),
            Operation::Record(event) => Action::Record(event),
            Operation::Wait(event) => Action::Wait(event),
            other => bail!(Capture, "a node of type :{} exists only inside a capture", other.kind().name()),
        };
        self.enqueue_action(action)
    }

    #[inline(always)]
    pub fn launch_kernel(&self, draft: &Draft) -> Result<()> {
        let device = self.device();
        device.expect("the stream", draft.form().kernel().program().device(), "the work")?;
        if draft.form().geometry().grid[0] == 0 {
            return Ok(());
        }
        self.submit(&[], |timeline| {
            device.backend().launch_kernel(device, self.handle(), draft).map(|()| timeline.hold_launch(draft))
        })
        .map(drop)
    }

    fn workspace(&self) -> Result<Buffer> {
        if let Some(workspace) = self.0.workspace.get() {
            return Ok(workspace.clone());
        }
        let bytes = self.device().backend().gemm_workspace_bytes(self.device());
        let new = Buffer::allocate(self.device(), bytes, DType::U8, Placement::Device, false)?;
        Ok(self.0.workspace.get_or_init(|| new).clone())
    }

    /// Runs `begin`, which starts a driver capture, after marking all work so far. No mark can be recorded during
    /// that capture, and now none will be needed.
    pub(crate) fn sealed(&self, begin: impl FnOnce() -> Result<()>) -> Result<()> {
        self.with_timeline(|timeline| {
            if self.is_driver_capturing() {
                bail!(Capture, "this stream is already being captured, by another library or through another Stream");
            }
            timeline.poll()?;
            timeline.submitted += 1;
            timeline.mark(timeline.submitted)?;
            begin()
        })
    }

    /// Keeps other threads from queueing on it, or marking it, during `using`.
    pub(crate) fn exclusively<T>(&self, using: impl FnOnce() -> T) -> T {
        self.with_timeline(|_| using())
    }

    fn enqueue_action(&self, action: Action) -> Result<()> {
        let call = if let Action::Host(call) = &action { Some(*call) } else { None };
        self.submit(call.as_slice(), |timeline| {
            self.device().backend().enqueue(self.device(), self.handle(), &action)?;
            if let Action::Record(event) = &action {
                event.note_recorded(self.handle());
            }
            timeline.hold_action(action);
            Ok(())
        })
        .map(drop)
    }

    /// Queues one replay, and up to `times` if there is room. Returns the number of the last
    /// submission, and how many it queued.
    #[inline(never)]
    pub(crate) fn launch(&self, instance: &dyn Instance, holdings: &Arc<Holdings>, times: u64) -> Result<(u64, u64)> {
        let (mut timeline, mut queued) = (self.lock(), 0);
        let number = self.submit_to(&mut timeline, &holdings.calls, |timeline| {
            let room = || timeline.limit().saturating_sub(timeline.submitted).div_ceil(holdings.places);
            let times = if times > 1 && holdings.calls.is_empty() { room().clamp(1, times) } else { 1 };
            queued = instance.launch(self.handle(), times)?;
            holdings.recorded.iter().for_each(|event| event.note_recorded(self.handle()));
            timeline.hold_plan(holdings, queued);
            Ok(())
        })?;
        self.0.streak.begin(holdings, &timeline);
        Ok((number, queued))
    }

    /// One [`Self::launch`], while no other thread is in the engine. Returns its number.
    #[inline(always)]
    pub(crate) fn replay(&self, instance: &dyn Instance, holdings: &Arc<Holdings>) -> Result<u64> {
        let Some(number) = self.0.streak.next(holdings).filter(|_| !self.is_shared()) else {
            return self.launch(instance, holdings, 1).map(|(number, _)| number);
        };
        instance.launch(self.handle(), 1)?;
        self.0.streak.extend(number);
        Ok(number)
    }

    /// Returns the submission's number.
    pub(crate) fn upload(&self, instance: &dyn Instance, holdings: &Arc<Holdings>) -> Result<u64> {
        self.submit(&[], |timeline| instance.upload(self.handle()).map(|()| timeline.hold_plan(holdings, 1)))
    }

    /// Makes later work here wait for submission `number` of `other`.
    pub(crate) fn follow(&self, other: &Self, number: u64) -> Result<()> {
        match other.with_timeline(|timeline| timeline.mark(number))? {
            Some((_, event)) => self.enqueue_action(Action::Wait(event)),
            None => Ok(()),
        }
    }

    #[inline(always)]
    fn submit(&self, calls: &[host::Call], queue: impl FnOnce(&mut Timeline) -> Result<()>) -> Result<u64> {
        self.submit_to(&mut self.lock(), calls, queue)
    }

    #[inline(always)]
    fn submit_to(
        &self,
        timeline: &mut Timeline,
        calls: &[host::Call],
        queue: impl FnOnce(&mut Timeline) -> Result<()>,
    ) -> Result<u64> {
        if self.is_shared() || !calls.is_empty() {
            self.prepare(calls, timeline)?;
        }
        queue(timeline).inspect_err(|_| calls.iter().for_each(|call| host::cancel(call.id)))?;
        if timeline.submitted >= timeline.upkeep_at {
            self.keep_up(timeline);
        }
        Ok(timeline.submitted)
    }

    #[inline(never)]
    fn prepare(&self, calls: &[host::Call], timeline: &mut Timeline) -> Result<()> {
        if self.is_driver_capturing() {
            bail!(Capture, "this stream is being captured elsewhere, so work queued on it here would not run");
        }
        if !calls.is_empty() {
            // A block can take any time, so waiting for earlier work must not mean waiting for it.
            timeline.mark(timeline.submitted)?;
            calls.iter().for_each(|call| host::expect(*call, Sender::here(self.handle())));
        }
        Ok(())
    }

    #[inline(never)]
    fn keep_up(&self, timeline: &mut Timeline) {
        if !std::mem::replace(&mut timeline.is_listed, true) {
            BUSY.lock().push(self.clone());
        }
        // Another library's stream may be gone by the time a mark is needed.
        if timeline.submitted >= timeline.next_mark() || !self.is_owned() {
            // The work is queued. A failure here is a fault, which the next wait reports.
            let _ = timeline.poll().and_then(|()| timeline.mark(timeline.submitted));
        }
        self.take_stock(timeline);
    }

    #[inline]
    pub(super) fn with_timeline<T>(&self, using: impl FnOnce(&mut Timeline) -> T) -> T {
        let mut timeline = self.lock();
        let result = using(&mut timeline);
        self.take_stock(&mut timeline);
        result
    }

    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, Timeline> {
        let mut timeline = self.0.timeline.lock();
        self.0.streak.end(&mut timeline);
        timeline
    }

    fn take_stock(&self, timeline: &mut Timeline) {
        self.0.is_full.store(timeline.submitted >= timeline.limit(), Ordering::Relaxed);
        let is_routine = timeline.is_listed && self.is_owned();
        timeline.upkeep_at = if is_routine { timeline.next_mark().min(timeline.limit()) } else { 0 };
    }

    pub(super) fn busy() -> Vec<Self> {
        BUSY.lock().clone()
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
                BUSY.lock().retain(|stream| !stream.is(self));
            }
            is_finished
        })
    }
}

/// Lets go of what finished work was holding, without waiting. Returns whether all has finished.
pub fn retire_finished_work() -> bool {
    let unfinished = Stream::busy().into_iter().filter(|stream| {
        // An error is a fault, which the next wait reports.
        if !(stream.is_owned() && stream.is_idle().unwrap_or(false)) {
            let _ = stream.with_timeline(Timeline::poll);
        }
        !stream.retire(0)
    });
    unfinished.count() == 0
}
