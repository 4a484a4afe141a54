//! The driver's capture of a stream that other libraries can reach, held open beside the gem's own.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, ThreadId};

use super::Stream;
use crate::backend::{CaptureMode, Handle, Segment};
use crate::op::Foreign;
use crate::release::Deferred;
use crate::{Device, Result};

/// The null stream and the legacy stream, which the driver cannot capture.
const UNCAPTURABLE: [Handle; 2] = [0, 1];

static OPEN: AtomicUsize = AtomicUsize::new(0);

pub fn is_any_open() -> bool {
    OPEN.load(Ordering::Relaxed) > 0
}

/// Dropping one that is still open ends the driver's capture when releases are next drained.
pub(super) struct ForeignCapture {
    stream: Stream,
    mode: CaptureMode,
    thread: ThreadId,
    /// Changed only under the stream's lock.
    is_open: AtomicBool,
}

impl ForeignCapture {
    pub fn is_possible(stream: &Stream) -> bool {
        stream.is_shared() && stream.device().backend().runs_foreign_work() && !UNCAPTURABLE.contains(&stream.handle())
    }

    pub fn open(stream: Stream, mode: CaptureMode) -> Result<Deferred<Self>> {
        let (device, handle) = (stream.device(), stream.handle());
        stream.record_marker_before(|| device.backend().begin_capture(device, handle, mode))?;
        OPEN.fetch_add(1, Ordering::Relaxed);
        let open = Self { stream, mode, thread: thread::current().id(), is_open: true.into() };
        Ok(Deferred::quick(open))
    }

    pub fn device(&self) -> Device {
        self.stream.device()
    }

    /// What has been queued since the last flush, if anything. The driver goes on capturing even after an error.
    pub fn flush(&self) -> Result<Option<Segment>> {
        let (device, handle) = (self.stream.device(), self.stream.handle());
        let backend = device.backend();
        self.stream.with_timeline(|_| {
            if !self.is_open.load(Ordering::Relaxed) || backend.is_capture_untouched(device, handle) {
                return Ok(None);
            }
            if self.mode != CaptureMode::Relaxed && self.thread != thread::current().id() {
                bail!(
                    Capture,
                    "another library has queued work in this capture, and the driver hands that only to the thread \
                     that first read the stream's handle in it; stay on that thread, or capture with mode: :relaxed"
                );
            }
            let segment = backend.end_capture(device, handle);
            match backend.begin_capture(device, handle, self.mode) {
                Ok(()) => segment.map(Some),
                Err(error) => segment.map(|lost| drop(Foreign::new(device, Some(lost), Vec::new()))).and(Err(error)),
            }
        })
    }

    /// Ends the driver's capture, and discards what has not been flushed.
    pub fn close(&self) {
        let (device, handle) = (self.stream.device(), self.stream.handle());
        self.stream.with_timeline(|_| {
            if self.is_open.swap(false, Ordering::Relaxed) {
                drop(Foreign::new(device, device.backend().end_capture(device, handle).ok(), Vec::new()));
                OPEN.fetch_sub(1, Ordering::Relaxed);
            }
        });
    }
}

impl Drop for ForeignCapture {
    fn drop(&mut self) {
        self.close();
    }
}
