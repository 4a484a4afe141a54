//! One stream's part in a capture: the gem's own cursor, and the driver's capture of other libraries' work beside it.

use std::cell::RefCell;
use std::sync::Arc;

use super::Stream;
use super::foreign_capture::ForeignCapture;
use crate::backend::CaptureMode;
use crate::graph::{Cursor, Location, NewNode, NodeId, NodeMeta};
use crate::op::{Foreign, Work};
use crate::release::Deferred;
use crate::{Buffer, Caller, Device, Result, runtime};

pub struct StreamCapture {
    pub cursor: Cursor,
    /// The device of a stream that the user chose. A stream that the gem made takes work for any.
    device: Option<Device>,
    /// The priority of the stream, which its kernels keep unless they are given their own.
    pub priority: i32,
    /// There is one once other libraries can reach the stream.
    foreign: RefCell<Option<Arc<Deferred<ForeignCapture>>>>,
}

impl StreamCapture {
    pub fn new(cursor: Cursor, device: Option<Device>, priority: i32) -> Self {
        Self { cursor, device, priority, foreign: RefCell::default() }
    }

    pub fn branch(&self, count: usize, location: Option<Location>) -> Result<Vec<Self>> {
        Ok(self
            .cursor
            .branch(count, location)?
            .into_iter()
            .map(|cursor| Self::new(cursor, self.device, self.priority))
            .collect())
    }

    pub fn check_device(&self, theirs: Device, what: &str) -> Result<()> {
        self.device.map_or(Ok(()), |ours| ours.expect("the stream", theirs, what))
    }

    /// Call [`Self::flush`] first.
    #[inline]
    pub fn record(&self, new: NewNode, meta: NodeMeta) -> Result<NodeId> {
        self.cursor.record(new, meta, self.device)
    }

    /// Starts the driver's capture, if other libraries can reach the stream and it has not started yet.
    pub fn begin_foreign<C: Caller>(
        &self,
        caller: &C,
        stream: Stream,
        mode: impl FnOnce() -> CaptureMode,
    ) -> Result<(), C::Error> {
        if ForeignCapture::is_possible(&stream) && self.foreign().is_none() {
            let mode = mode();
            let foreign = caller.without_gvl_if_blocking(|| ForeignCapture::open(stream, mode))?;
            self.foreign.replace(Some(Arc::new(foreign)));
        }
        Ok(())
    }

    /// Records what other libraries have queued, if anything, so that it comes before whatever is done next.
    pub fn flush<C: Caller>(&self, caller: &C, location: impl FnOnce() -> Option<Location>) -> Result<(), C::Error> {
        let Some(foreign) = self.foreign() else { return Ok(()) };
        // Work that could not be recorded now stays with the driver.
        self.cursor.checkpoint()?;
        if let Some(segment) = caller.without_gvl_if_blocking(|| foreign.flush())? {
            let work = Work::from(Foreign::new(foreign.device(), Some(segment), Vec::new()));
            self.record(work.into(), NodeMeta { location: location(), ..NodeMeta::default() })?;
        }
        Ok(())
    }

    /// Records what other libraries have queued, even if that is nothing, as work that uses `buffers`.
    pub fn record_foreign<C: Caller>(
        &self,
        caller: &C,
        buffers: Vec<Buffer>,
        meta: NodeMeta,
    ) -> Result<NodeId, C::Error> {
        let Some(foreign) = self.foreign() else {
            bail!(Capture, "the driver cannot capture the null stream; capture another library's work on a Stream.new")
        };
        let segment = caller.without_gvl_if_blocking(|| foreign.flush())?;
        Ok(self.record(Work::from(Foreign::new(foreign.device(), segment, buffers)).into(), meta)?)
    }

    /// Forgets what has been queued since the last flush. The user has an exception of their own, so none is raised.
    pub fn discard_foreign<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        self.clean_up(caller, |foreign| {
            drop(Foreign::new(foreign.device(), foreign.flush().ok().flatten(), Vec::new()))
        })
    }

    /// An interrupt may arrive before the driver's capture is closed, and the next attempt must still find it.
    pub fn end_foreign<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        self.clean_up(caller, ForeignCapture::close).map(|()| drop(self.foreign.take()))
    }

    /// Where the driver cannot be called, a capture that is dropped closes later.
    fn clean_up<C: Caller>(&self, caller: &C, step: fn(&ForeignCapture)) -> Result<(), C::Error> {
        let Some(foreign) = self.foreign().filter(|_| !runtime::is_forked() && !caller.is_in_host_block()) else {
            return Ok(());
        };
        caller.without_gvl_if_blocking(|| {
            step(&foreign);
            Ok(())
        })
    }

    fn foreign(&self) -> Option<Arc<Deferred<ForeignCapture>>> {
        self.foreign.borrow().clone()
    }
}
