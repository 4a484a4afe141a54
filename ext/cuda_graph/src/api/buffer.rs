//! `Buffer` and `PinnedBuffer`.

use std::cell::RefCell;
use std::sync::OnceLock;

use engine::queue::drain_releases;
use engine::{Buffer, Caller, DType, Device, Number, Placement};
use magnus::gc::Marker;
use magnus::prelude::*;
use magnus::value::Opaque;
use magnus::{DataTypeFunctions, RArray, RClass, RString, Ruby, Symbol, TypedData, Value};

use crate::convert;
use crate::convert::host_data::{self, HostData, memory_view_bytes};
use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::owner::{Owner, OwnerRef};
use crate::gc::{Destroyable, InUse, MemoryPressure, Object, ToRuby, define_class, is_destroyed};
use crate::thread::RubyThread;

static PINNED_CLASS: OnceLock<Opaque<RClass>> = OnceLock::new();

pub fn init(modules: Modules) -> Defined {
    let pinned = modules.gem.define_class("PinnedBuffer", define_class::<BufferData>(modules.gem)?)?;
    Ruby::get_with(pinned).gc_register_mark_object(pinned);
    PINNED_CLASS.get_or_init(|| pinned.into());
    functions!(modules;
        buffer_initialize(buffer, length, dtype, device), buffer_initialize_from(buffer, data, dtype, device),
        buffer_wrap(address, length, dtype, device, owner), buffer_slice(buffer, offset, length),
        buffer_length(buffer), buffer_dtype(buffer), buffer_item_size(buffer), buffer_device(buffer),
        buffer_identity(buffer), buffer_address(buffer), buffer_write(buffer, data, offset), buffer_to_binary(buffer),
        buffer_to_a(buffer, offset, length), buffer_destroy(buffer), buffer_destroyed(buffer) = is_destroyed::<Buffer>,
        dtype_size(dtype), memory_view_bytes(object),
    )
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Buffer", free_immediately, mark)]
pub struct BufferData {
    buffer: Destroyable<Buffer>,
    identity: (u64, usize, usize),
    dtype: DType,
    device: Device,
    pressure: MemoryPressure,
    owner: RefCell<Option<OwnerRef>>,
}

impl DataTypeFunctions for BufferData {
    fn mark(&self, marker: &Marker) {
        self.owner.borrow().iter().for_each(|owner| owner.mark(marker));
    }

    fn free(self: Box<Self>) {
        self.owner.take().into_iter().for_each(OwnerRef::collected);
    }
}

class!(BufferData, "Buffer", "the buffer", buffer: Buffer);

impl ToRuby for Buffer {
    /// `self` outlives the allocation of the object, and so roots the owner of wrapped memory until that marks it.
    fn into_ruby(self, ruby: &Ruby) -> Value {
        wrap(ruby, &self, MemoryPressure::default())
    }
}

/// The object for new memory, which the collector is told of.
pub fn owning(ruby: &Ruby, buffer: &Buffer) -> Value {
    wrap(ruby, buffer, MemoryPressure::of_bytes(ruby, buffer.bytesize()))
}

fn wrap(ruby: &Ruby, buffer: &Buffer, pressure: MemoryPressure) -> Value {
    let class = if buffer.placement() == Placement::Pinned { pinned_class(ruby) } else { BufferData::class(ruby) };
    ruby.wrap_as(BufferData::new(buffer.clone(), pressure), class).as_value()
}

impl BufferData {
    fn new(buffer: Buffer, pressure: MemoryPressure) -> Self {
        let (identity, dtype, device) = (buffer.identity(), buffer.dtype(), buffer.device());
        let owner = OwnerRef::of(&buffer).into();
        Self { buffer: Destroyable::from(buffer), identity, dtype, device, pressure, owner }
    }
}

fn pinned_class(ruby: &Ruby) -> RClass {
    ruby.get_inner(*PINNED_CLASS.get().expect("it is set at load"))
}

/// Gives `object` the new memory that `allocate` makes for its class.
fn initialize(ruby: &Ruby, object: Value, allocate: impl FnOnce(Placement) -> Result<Buffer>) -> Result<()> {
    let buffer = allocate(if object.is_kind_of(pinned_class(ruby)) { Placement::Pinned } else { Placement::Device })?;
    let pressure = MemoryPressure::of_bytes(ruby, buffer.bytesize());
    Object::initialize(object, BufferData::new(buffer, pressure))
}

pub fn length(length: Value) -> Result<usize> {
    Ok(convert::count(length, "a buffer's length", 0..=u64::MAX)? as usize)
}

fn buffer_initialize(ruby: &RubyThread, object: Value, count: Value, dtype: DType, device: Device) -> Result<()> {
    initialize(ruby, object, |placement| Buffer::zeroed(ruby, device, length(count)?, dtype, placement))
}

fn buffer_initialize_from(ruby: &RubyThread, object: Value, data: Value, dtype: DType, device: Device) -> Result<()> {
    initialize(ruby, object, |placement| host_data::to_buffer(ruby, data, dtype, device, placement))
}

/// An owner that is one of the gem's buffers could be destroyed, so its memory is held too.
fn buffer_wrap(
    ruby: &RubyThread,
    address: Value,
    count: Value,
    dtype: DType,
    device: Device,
    owner: Value,
) -> Result<Value> {
    let (address, length) = (convert::count(address, "the address", 0..=u64::MAX)?, length(count)?);
    let memory = InUse::<Buffer>::find(owner)?.as_deref().cloned();
    let owner = Owner::new(owner);
    let wrap = || Buffer::wrap(device, address, length, dtype, Box::new(owner.clone()), memory);
    let buffer = ruby.without_gvl_if_blocking(wrap)?;
    owner.watch(&buffer);
    Ok(buffer.into_ruby(ruby))
}

fn slice(buffer: &Buffer, offset: Value, length: Value) -> Result<Buffer> {
    Ok(buffer.slice(convert::position(offset, "the offset")?, convert::position(length, "the length")?)?)
}

fn buffer_slice(ruby: &Ruby, buffer: InUse<Buffer>, offset: Value, length: Value) -> Result<Value> {
    Ok(slice(&buffer, offset, length)?.into_ruby(ruby))
}

fn buffer_length(_: &Ruby, buffer: Object<BufferData>) -> Result<usize> {
    Ok(buffer.identity.2)
}

fn buffer_dtype(ruby: &Ruby, buffer: Object<BufferData>) -> Result<Symbol> {
    Ok(ruby.to_symbol(<&str>::from(buffer.dtype)))
}

fn buffer_item_size(_: &Ruby, buffer: Object<BufferData>) -> Result<usize> {
    Ok(buffer.dtype.size())
}

fn dtype_size(_: &Ruby, dtype: DType) -> Result<usize> {
    Ok(dtype.size())
}

fn buffer_device(_: &Ruby, buffer: Object<BufferData>) -> Result<usize> {
    Ok(buffer.device.index())
}

fn buffer_identity(_: &Ruby, buffer: Object<BufferData>) -> Result<(u64, usize, usize)> {
    Ok(buffer.identity)
}

fn buffer_address(_: &Ruby, buffer: InUse<Buffer>) -> Result<u64> {
    engine::runtime::check_process()?;
    Ok(buffer.expose()?)
}

fn buffer_write(ruby: &RubyThread, buffer: InUse<Buffer>, data: Value, offset: Value) -> Result<()> {
    let offset = convert::position(offset, "offset:")?;
    HostData::new(data, buffer.dtype())?
        .with_bytes(|bytes| buffer.slice(offset, (bytes.len() / buffer.dtype().size()) as i64)?.write(ruby, bytes))
}

fn read(ruby: &RubyThread, buffer: &Buffer) -> Result<RString> {
    buffer.check_real()?;
    host_data::new_string(ruby, buffer.bytesize(), |bytes| buffer.read(ruby, bytes))
}

fn buffer_to_binary(ruby: &RubyThread, buffer: InUse<Buffer>) -> Result<RString> {
    read(ruby, &buffer)
}

fn buffer_to_a(ruby: &RubyThread, buffer: InUse<Buffer>, offset: Value, length: Value) -> Result<RArray> {
    let dtype = buffer.dtype();
    HostData::new(read(ruby, &slice(&buffer, offset, length)?)?.as_value(), dtype)?.with_bytes(|bytes| {
        let elements = bytes.chunks_exact(dtype.size());
        convert::array(ruby, elements, |element| Ok(convert::from_number(ruby, Number::decode(dtype, element))))
    })
}

fn buffer_destroy(ruby: &RubyThread, buffer: Object<BufferData>) -> Result<()> {
    buffer.buffer.destroy();
    buffer.owner.take();
    buffer.pressure.release();
    drain_releases(ruby)
}
