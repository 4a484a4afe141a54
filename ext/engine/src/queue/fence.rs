//! Points in streams to wait for.

use std::time::Duration;

use smallvec::SmallVec;

use super::timeline::Timeline;
use super::{Stream, drain_releases};
use crate::backend::Awaited;
use crate::{Buffer, Caller, Device, Result, communicator, failures, runtime};

/// A wait keeps the GVL for this long, since taking it back would delay the caller after small work.
const BRIEF: Duration = Duration::from_micros(20);

/// For some streams, a submission in each. Work queued after the fence was made is not part of it.
#[derive(Default)]
pub struct Fence {
    points: SmallVec<[(Stream, u64); 2]>,
    /// What the points stand for, with the work that is known to have finished and so has none.
    awaited: Option<Awaited>,
}

impl Fence {
    /// Waits for the fence that `make` gives, then raises what went wrong before it.
    pub fn wait_for<C: Caller>(caller: &C, make: impl FnOnce() -> Result<Self> + Send) -> Result<(), C::Error> {
        let fence = caller.without_gvl_if_blocking(make)?;
        if !(fence.points.is_empty() || caller.cannot_block() && fence.wait(BRIEF)?) {
            communicator::wait_for_device(caller, |limit| fence.wait(limit))?;
        }
        if let (Some(awaited), Some(backend)) = (fence.awaited, runtime::started()) {
            backend.note_wait(awaited);
        }
        drain_releases(caller)?;
        failures::deliver_to(caller, |handle| fence.points.iter().any(|(stream, _)| stream.handle() == handle))
    }

    fn new(awaited: Awaited, points: impl IntoIterator<Item = (Stream, u64)>) -> Self {
        Self { points: points.into_iter().collect(), awaited: Some(awaited) }
    }

    pub(crate) fn at(stream: &Stream, number: u64) -> Self {
        Self::new(Awaited::Stream(stream.device(), stream.handle()), [(stream.clone(), number)])
    }

    /// All that is queued on the stream, by anyone.
    pub fn for_stream(stream: &Stream) -> Result<Self> {
        if stream.is_driver_capturing() {
            bail!(Capture, "a stream cannot be waited for while it is being captured");
        }
        Ok(Self::at(stream, end_of(stream, stream.is_shared())))
    }

    /// Enough of a full stream's work to make room for more.
    pub(super) fn for_room(stream: &Stream) -> Self {
        Self::at(stream, stream.with_timeline(|timeline| timeline.submitted.min(timeline.completed + 1)))
    }

    /// All that the gem has queued, on any device.
    pub fn for_everything() -> Self {
        Self::new(Awaited::Everything, Stream::busy().into_iter().map(|it| (it.clone(), end_of(&it, false))))
    }

    /// All that is queued on the streams that the gem knows. The default stream stands for the null stream too.
    pub fn for_device(device: Device) -> Result<Self> {
        let open_ended = Stream::shared().into_iter().chain([Stream::default_of(device)?.clone()]);
        let open_ended = open_ended.map(|stream| (stream, true));
        let streams = Stream::busy().into_iter().map(|stream| (stream, false)).chain(open_ended);
        let streams = streams.filter(|(stream, _)| stream.device() == device);
        let ends = streams.map(|(stream, is_open_ended)| (stream.clone(), end_of(&stream, is_open_ended)));
        Ok(Self::new(Awaited::Everything, ends))
    }

    /// The work that may use `buffer`. Once its address is known outside the gem, that is any on its card, and any copy
    /// between cards.
    pub(super) fn for_users_of(buffer: &Buffer) -> Result<Self> {
        if buffer.is_exposed() {
            let mut fence = Self::for_device(buffer.device())?;
            if Device::count() > 1 {
                fence.points.extend(in_busy_streams(Timeline::last_copy_between_cards));
            }
            return Ok(fence);
        }
        let users = Awaited::Users { start: buffer.allocation_address(), placement: buffer.placement() };
        Ok(Self::new(users, in_busy_streams(|timeline| timeline.last_use(&buffer.allocation))))
    }

    /// Waits for about `limit` at most, and says whether the fence has been passed.
    pub(super) fn wait(&self, limit: Duration) -> Result<bool> {
        for (stream, number) in &self.points {
            let Some((marked, event)) = stream.with_timeline(|timeline| timeline.marker(*number))? else { continue };
            if !event.wait(limit)? {
                return Ok(false);
            }
            drop(event);
            stream.retire(marked);
        }
        Ok(true)
    }
}

fn in_busy_streams(find: impl Fn(&Timeline) -> Option<u64>) -> impl Iterator<Item = (Stream, u64)> {
    let point = move |stream: Stream| stream.with_timeline(|timeline| find(timeline)).map(|number| (stream, number));
    Stream::busy().into_iter().filter_map(point)
}

/// Others' work has no numbers. Taking a new one forces a new marker, which comes after that work.
fn end_of(stream: &Stream, may_hold_foreign_work: bool) -> u64 {
    stream.with_timeline(|timeline| {
        timeline.submitted += u64::from(may_hold_foreign_work && !stream.is_driver_capturing());
        timeline.submitted
    })
}
