//! Putting work on a stream.

use std::sync::Arc;

use super::{BUSY, Stream};
use crate::backend::Instance;
use crate::graph::Operation;
use crate::plan::Action;
use crate::queue::failures::Sender;
use crate::queue::timeline::Timeline;
use crate::queue::{Holdings, host};
use crate::work::{Draft, Work};
use crate::{Buffer, DType, Placement, Result};

impl Stream {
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

    /// Queues one replay, and up to `times` if there is room. Returns the last one's number, and how many it queued.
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
}
