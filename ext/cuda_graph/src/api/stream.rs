//! `Stream`, outside a capture.

use std::cell::{Cell, OnceCell};

use engine::op::Scheduling;
use engine::queue::drain_releases;
use engine::{Caller, Device, Fence, Number, Stream};
use magnus::gc::Marker;
use magnus::rb_sys::AsRawId;
use magnus::value::{LazyId, Opaque};
use magnus::{DataTypeFunctions, Ruby, TypedData, Value};

use crate::convert::{self, optional};
use crate::define::{Defined, Modules, Parameter};
use crate::error::Result;
use crate::gc::{Destroyable, InUse, Object, define_class, is_destroyed};
use crate::thread::RubyThread;

/// `Scope::USED`.
static USED: LazyId = LazyId::new("cuda_graph_stream");

pub fn init(modules: Modules) -> Defined {
    define_class::<StreamData>(modules.gem)?;
    functions!(modules;
        stream_initialize(stream, device, non_blocking, priority), stream_initialize_default(stream, device),
        stream_initialize_wrapper(stream, device, handle), stream_handle(stream), stream_route(stream, cursor),
        stream_synchronize(stream), stream_completed(stream), stream_check_alive(stream), stream_destroy(stream),
        stream_priority(stream), stream_destroyed(stream) = is_destroyed::<LazyStream>,
    )
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Stream", free_immediately, mark)]
pub struct StreamData {
    stream: Destroyable<LazyStream>,
    /// Where its verbs go while it captures for every thread.
    pub cursor: Cell<Option<Opaque<Value>>>,
}

impl DataTypeFunctions for StreamData {
    fn mark(&self, marker: &Marker) {
        self.cursor.get().into_iter().for_each(|cursor| marker.mark(cursor));
    }
}

class!(StreamData, "Stream", "stream:", stream: LazyStream);

impl StreamData {
    /// `None` if it has never needed the back end's stream, or is destroyed.
    pub fn opened(&self) -> Option<Stream> {
        let mut opened = None;
        self.stream.visit(|lazy, _| opened = lazy.opened().cloned());
        opened.filter(|_| !self.stream.is_destroyed())
    }
}

impl Drop for StreamData {
    fn drop(&mut self) {
        self.opened().inspect(Stream::forget_if_wrapped);
    }
}

/// The back end's stream is made on first use, since those of captures, bodies and branches seldom need one.
pub struct LazyStream {
    pub device: Device,
    non_blocking: bool,
    pub priority: i32,
    stream: OnceCell<Stream>,
}

impl LazyStream {
    pub fn opened(&self) -> Option<&Stream> {
        self.stream.get()
    }

    pub fn open(&self, ruby: &RubyThread) -> Result<&Stream> {
        self.opened().map_or_else(|| self.create(ruby), Ok)
    }

    #[cold]
    fn create(&self, ruby: &RubyThread) -> Result<&Stream> {
        Stream::create(ruby, self.device, self.non_blocking, self.priority).map(|new| self.stream.get_or_init(|| new))
    }
}

/// nil is the default stream of `device`.
pub fn or_default<T>(
    ruby: &RubyThread,
    stream: Value,
    device: Device,
    using: impl FnOnce(&Stream) -> Result<T>,
) -> Result<T> {
    let given = optional(stream).map(InUse::<LazyStream>::from_ruby).transpose()?;
    using(given.as_ref().map_or_else(|| Stream::default_for(ruby, device), |lazy| lazy.open(ruby))?)
}

fn initialize(
    object: Value,
    device: Device,
    non_blocking: bool,
    priority: i32,
    stream: OnceCell<Stream>,
) -> Result<()> {
    let stream = Destroyable::from(LazyStream { device, non_blocking, priority, stream });
    Object::initialize(object, StreamData { stream, cursor: Cell::default() })
}

fn stream_initialize(_: &Ruby, object: Value, device: Device, non_blocking: bool, priority: Value) -> Result<()> {
    let priority = optional(priority).map_or(Ok(Number::Signed(0)), |it| convert::number(it, "priority:"))?;
    initialize(object, device, non_blocking, Scheduling::priority_of(priority)?, OnceCell::new())
}

fn stream_initialize_default(ruby: &RubyThread, object: Value, device: Device) -> Result<()> {
    initialize(object, device, false, 0, Stream::default_for(ruby, device)?.clone().into())
}

fn stream_initialize_wrapper(ruby: &RubyThread, object: Value, device: Device, handle: Value) -> Result<()> {
    let handle = convert::count(handle, "a stream's handle", 0..=u64::MAX - 1)?;
    initialize(object, device, false, 0, ruby.without_gvl(|| Stream::wrap(device, handle))?.into())
}

fn stream_handle(ruby: &RubyThread, stream: InUse<LazyStream>) -> Result<u64> {
    engine::runtime::check_process()?;
    Ok(stream.open(ruby)?.share())
}

fn stream_priority(_: &Ruby, stream: InUse<LazyStream>) -> Result<i32> {
    Ok(stream.priority)
}

fn stream_route(_: &Ruby, stream: Object<StreamData>, cursor: Value) -> Result<()> {
    stream.cursor.set(optional(cursor).map(Opaque::from));
    Ok(())
}

fn stream_synchronize(ruby: &RubyThread, stream: InUse<LazyStream>) -> Result<()> {
    let stream = stream.open(ruby)?;
    Fence::wait_for(ruby, || Fence::for_stream(stream))
}

fn stream_completed(ruby: &RubyThread, stream: InUse<LazyStream>) -> Result<bool> {
    stream.open(ruby)?.is_completed(ruby)
}

fn stream_check_alive(_: &Ruby, _: InUse<LazyStream>) -> Result<()> {
    Ok(())
}

/// Whether this Fiber is inside a `Stream#use`.
pub fn is_any_used(ruby: &Ruby) -> bool {
    let key = LazyId::get_inner_with(&USED, ruby).as_raw();
    // SAFETY: the GVL is held, and the lookup neither allocates nor raises.
    rb_sys::TEST(unsafe { rb_sys::rb_thread_local_aref(rb_sys::rb_thread_current(), key) })
}

fn stream_destroy(ruby: &RubyThread, stream: Object<StreamData>) -> Result<()> {
    stream.opened().inspect(Stream::forget_if_wrapped);
    stream.stream.destroy();
    drain_releases(ruby)
}
