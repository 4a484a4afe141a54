//! Putting work on a stream.

use std::sync::Arc;

use super::{BUSY, Stream};
use crate::backend::Instance;
use crate::failures::Sender;
use crate::op::{EventOp, LaunchRef, Work};
use crate::queue::timeline::Timeline;
use crate::queue::{Fence, PlanResources, before_collectives, retry_after_gc};
use crate::{Buffer, Caller, DType, Placement, Result, communicator, host};

impl Stream {
    /// Waits here, where it can be interrupted, for the room that the driver would otherwise wait for.
    pub(crate) fn wait_for_room<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        while self.is_full() {
            self.wait_for_backlog(caller)?;
        }
        Ok(())
    }

    #[cold]
    fn wait_for_backlog<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        let fence = caller.without_gvl_if_blocking(|| Ok(Fence::for_room(self)))?;
        communicator::wait_for_device(caller, |limit| fence.wait(limit))
    }

    pub fn enqueue<C: Caller>(&self, caller: &C, mut work: Work) -> Result<(), C::Error> {
        self.wait_for_room(caller)?;
        if matches!(work, Work::Host(_)) {
            caller.start_dispatcher()?;
            caller.without_gvl(|| self.submit(&mut work))
        } else if matches!(work, Work::Collective(_)) {
            before_collectives(caller, self.device())?;
            caller.without_gvl(|| communicator::while_queueing(|| self.submit(&mut work)))
        } else if work.op().needs_workspace() {
            retry_after_gc(caller, || caller.without_gvl(|| self.submit(&mut work)))
        } else {
            caller.without_gvl_if_blocking(|| self.submit(&mut work))
        }
    }

    /// [`Self::enqueue`] for a caller that has made room, and released the GVL if the call may block.
    pub fn submit(&self, work: &mut Work) -> Result<()> {
        let op = work.op();
        op.device().map(|device| self.device().expect("the stream", device, "the work")).transpose()?;
        op.check_direct()?;
        if op.is_empty() {
            return Ok(());
        }
        work.prepare(op.needs_workspace().then(|| self.workspace()).transpose()?);
        let call = if let Work::Host(call) = &work { Some(*call) } else { None };
        let queue = |timeline: &mut Timeline| {
            let enqueue = || self.device().backend().enqueue(self.device(), self.handle(), work).map(|()| 1);
            let own = if let Work::Collective(it) = &work { std::slice::from_ref(&it.communicator) } else { &[] };
            communicator::counting(own, self.handle(), 1, enqueue)?;
            if let Work::Event(EventOp::Record(event)) = &work {
                event.note_recorded(self.handle());
            }
            timeline.hold_work(work.clone());
            Ok(())
        };
        self.sequence(call.as_slice(), queue).map(drop)
    }

    /// [`Self::submit`] for borrowed arguments.
    pub fn launch_kernel(&self, launch: &LaunchRef) -> Result<()> {
        let (device, configured) = (self.device(), &launch.configured);
        if configured.kernel.program().device() != device
            || configured.dims.grid[0] == 0
            || launch.parameter_bytes().is_none()
        {
            // It is refused or skipped there.
            return self.submit(&mut launch.clone().into_work());
        }
        let queue = |timeline: &mut Timeline| {
            device.backend().launch_kernel(device, self.handle(), launch).map(|()| timeline.hold_launch(launch))
        };
        self.sequence(&[], queue).map(drop)
    }

    fn workspace(&self) -> Result<Buffer> {
        if let Some(workspace) = self.0.workspace.get() {
            return Ok(workspace.clone());
        }
        let bytes = self.device().backend().workspace_bytes(self.device());
        let new = Buffer::allocate(self.device(), bytes, DType::U8, Placement::Device, false)?;
        Ok(self.0.workspace.get_or_init(|| new).clone())
    }

    /// Queues one replay, and up to `times` if there is room. Returns the last one's number, and how many it queued.
    pub(crate) fn replay(
        &self,
        instance: &dyn Instance,
        resources: &Arc<PlanResources>,
        times: u64,
    ) -> Result<(u64, u64)> {
        let mut queued = 0;
        let queue = |timeline: &mut Timeline| {
            let room = || timeline.limit().saturating_sub(timeline.submitted).div_ceil(resources.slots);
            let times = if times > 1 && resources.calls.is_empty() { room().clamp(1, times) } else { 1 };
            let launch = || instance.launch(self.handle(), times);
            queued = communicator::counting(&resources.communicators, self.handle(), times, launch)?;
            resources.recorded.iter().for_each(|event| event.note_recorded(self.handle()));
            timeline.hold_plan(resources, queued);
            Ok(())
        };
        let sequence = || self.sequence(&resources.calls, queue);
        let number =
            if resources.communicators.is_empty() { sequence() } else { communicator::while_queueing(sequence) };
        Ok((number?, queued))
    }

    /// Returns the submission's number.
    pub(crate) fn upload(&self, instance: &dyn Instance, resources: &Arc<PlanResources>) -> Result<u64> {
        self.sequence(&[], |timeline| instance.upload(self.handle()).map(|()| timeline.hold_plan(resources, 1)))
    }

    /// Makes later work here wait for `last`, the latest of some submissions that must not overlap.
    #[inline]
    pub(crate) fn follow_last(&self, last: Option<&(Self, u64)>) -> Result<()> {
        last.filter(|(other, _)| !other.is(self)).map_or(Ok(()), |(other, number)| self.follow(other, *number))
    }

    /// Makes its submission `number` the latest of those.
    #[inline]
    pub(crate) fn note_last(&self, last: &mut Option<(Self, u64)>, number: u64) {
        match last {
            Some((stream, latest)) if stream.is(self) => *latest = number,
            _ => *last = Some((self.clone(), number)),
        }
    }

    /// Makes later work here wait for submission `number` of `other`.
    fn follow(&self, other: &Self, number: u64) -> Result<()> {
        match other.with_timeline(|timeline| timeline.marker(number))? {
            Some((_, event)) => self.submit(&mut Work::Event(EventOp::Wait(event))),
            None => {
                self.device().backend().note_order(self.device(), other.handle(), self.handle());
                Ok(())
            }
        }
    }

    /// Has `queue` put something on the stream, which makes `calls`, and returns the number that it took.
    fn sequence(&self, calls: &[host::Call], queue: impl FnOnce(&mut Timeline) -> Result<()>) -> Result<u64> {
        let timeline = &mut self.0.timeline.lock();
        if self.is_shared() || !calls.is_empty() {
            self.prepare(calls, timeline)?;
        }
        queue(timeline).inspect_err(|_| calls.iter().for_each(|call| host::cancel(call.id)))?;
        if timeline.submitted >= timeline.upkeep_at {
            self.do_upkeep(timeline);
        }
        Ok(timeline.submitted)
    }

    fn prepare(&self, calls: &[host::Call], timeline: &mut Timeline) -> Result<()> {
        if self.is_driver_capturing() {
            bail!(Capture, "this stream is being captured elsewhere, so work queued on it here would not run");
        }
        if !calls.is_empty() {
            // A block can take any time, so waiting for earlier work must not mean waiting for it.
            timeline.marker(timeline.submitted)?;
            calls.iter().for_each(|call| host::expect(*call, Sender::here(self.handle())));
        }
        Ok(())
    }

    #[cold]
    fn do_upkeep(&self, timeline: &mut Timeline) {
        if !std::mem::replace(&mut timeline.is_listed, true) {
            BUSY.lock().insert(Arc::as_ptr(&self.0).addr(), self.clone());
        }
        // Another library's stream may be gone by the time a marker is needed.
        if timeline.submitted >= timeline.next_marker() || !self.is_owned() {
            // The work is queued. A failure here is a fault, which the next wait reports.
            let _ = timeline.poll().and_then(|()| timeline.marker(timeline.submitted));
        }
        self.update_limits(timeline);
    }
}
