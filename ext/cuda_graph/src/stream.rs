//! `Stream`, outside a capture.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};

use engine::queue::failures;
use engine::{Device, Fence, Stream};
use magnus::gc::Marker;
use magnus::prelude::*;
use magnus::typed_data::Obj;
use magnus::value::Opaque;
use magnus::{DataTypeFunctions, RModule, Ruby, TypedData, Value};

use crate::capture::NativeCursor;
use crate::claim::{self, Claim, Native, this};
use crate::error::Result;
use crate::still::Still;
use crate::{convert, device, gvl, releasing, waiting};

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    claim::define::<StreamClaim>(native, "Stream")?;
    functions!(native;
        stream_new(device, non_blocking), stream_default(device), stream_wrap(device, handle), stream_handle(stream),
        stream_route(stream, cursor),
        stream_synchronize(stream), stream_completed(stream), stream_check_alive(stream), stream_destroy(stream), stream_destroyed(stream),
    )
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Stream", free_immediately, mark)]
pub struct StreamClaim {
    pub device: Device,
    non_blocking: bool,
    /// Filled on first use, since the streams of captures, bodies and branches seldom need a real one.
    claim: Claim<Arc<OnceLock<Stream>>>,
    /// Where its verbs go while it captures for every thread.
    pub cursor: Cell<Option<Opaque<Obj<NativeCursor>>>>,
}

impl DataTypeFunctions for StreamClaim {
    fn mark(&self, marker: &Marker) {
        self.cursor.get().into_iter().for_each(|cursor| marker.mark(cursor));
    }
}

impl Native for StreamClaim {
    const NAME: &str = "Stream";
}

impl StreamClaim {
    fn over(stream: Stream) -> Self {
        Self {
            device: stream.device(),
            non_blocking: false,
            claim: Claim::new(Arc::new(stream.into())),
            cursor: Cell::default(),
        }
    }

    #[inline]
    pub fn get(&self, ruby: &Ruby) -> Result<Stream> {
        self.claim.look(|slot| slot.get().cloned()).map_or_else(|| self.open(ruby), Ok)
    }

    #[cold]
    fn open(&self, ruby: &Ruby) -> Result<Stream> {
        let slot = self.claim.get(Self::NAME)?;
        // A stream that nobody waits for is let go only here.
        releasing::tidy(ruby, false)?;
        let (device, non_blocking) = (self.device, self.non_blocking);
        let stream = waiting::beside_queued_work(ruby, move || Stream::new(device, non_blocking))?;
        Ok(slot.get_or_init(|| stream).clone())
    }

    /// The stream, if queueing on it with the GVL cannot block.
    #[inline(always)]
    pub fn ready<'a>(&'a self, still: &'a Still) -> Option<&'a Stream> {
        self.claim.lend(still)?.get().filter(|stream| is_ready(stream))
    }

    /// The stream, if other libraries can reach it.
    pub fn shared(&self) -> Option<Stream> {
        self.claim.look(|slot| slot.get().filter(|stream| stream.is_shared()).cloned())
    }

    pub fn check_alive(&self) -> Result<()> {
        self.claim.get(Self::NAME).map(drop)
    }

    fn give_up(&self) {
        self.claim.take().as_deref().and_then(OnceLock::get).inspect(|stream| stream.forget_if_wrapped());
    }
}

impl Drop for StreamClaim {
    fn drop(&mut self) {
        self.give_up();
    }
}

#[inline(always)]
pub fn is_ready(stream: &Stream) -> bool {
    gvl::is_clear() && !stream.is_full()
}

#[inline]
pub fn default_for(ruby: &Ruby, device: Device) -> Result<&'static Stream> {
    device.existing_default_stream().map_or_else(|| gvl::slowly(ruby, || device.default_stream()), Ok)
}

#[inline]
pub fn unwrap(ruby: &Ruby, stream: Value) -> Result<Stream> {
    claim::unwrap::<StreamClaim>(stream, "stream:")?.get(ruby)
}

fn stream_new(_: &Ruby, device: Value, non_blocking: Value) -> Result<StreamClaim> {
    Ok(StreamClaim {
        device: device::from_index(device)?,
        non_blocking: non_blocking.to_bool(),
        claim: Claim::new(Arc::default()),
        cursor: Cell::default(),
    })
}

fn stream_default(ruby: &Ruby, device: Value) -> Result<StreamClaim> {
    Ok(StreamClaim::over(default_for(ruby, device::from_index(device)?)?.clone()))
}

fn stream_wrap(ruby: &Ruby, device: Value, handle: Value) -> Result<StreamClaim> {
    let (device, handle) =
        (device::from_index(device)?, convert::count(handle, "a stream's handle", 0..=u64::MAX - 1)?);
    gvl::slowly(ruby, || Stream::wrap(device, handle)).map(StreamClaim::over)
}

fn stream_handle(ruby: &Ruby, stream: Value) -> Result<u64> {
    engine::runtime::check_process()?;
    Ok(unwrap(ruby, stream)?.share())
}

fn stream_route(_: &Ruby, stream: Value, cursor: Value) -> Result<()> {
    this::<StreamClaim>(stream)?.cursor.set(claim::find::<NativeCursor>(cursor).map(|cursor| cursor.object().into()));
    Ok(())
}

fn stream_synchronize(ruby: &Ruby, stream: Value) -> Result<()> {
    let stream = unwrap(ruby, stream)?;
    waiting::for_fence(ruby, || Fence::for_stream(&stream))
}

fn stream_completed(ruby: &Ruby, stream: Value) -> Result<bool> {
    let stream = unwrap(ruby, stream)?;
    let is_idle = gvl::quickly(ruby, || stream.is_idle())?;
    if is_idle {
        crate::host::deliver(|| failures::deliver(|handle| handle == stream.handle()))?;
    }
    Ok(is_idle)
}

fn stream_check_alive(_: &Ruby, stream: Value) -> Result<()> {
    this::<StreamClaim>(stream)?.check_alive()
}

fn stream_destroy(ruby: &Ruby, stream: Value) -> Result<()> {
    this::<StreamClaim>(stream)?.give_up();
    releasing::release_dropped(ruby)
}

fn stream_destroyed(_: &Ruby, stream: Value) -> Result<bool> {
    Ok(this::<StreamClaim>(stream)?.claim.is_given_up())
}
