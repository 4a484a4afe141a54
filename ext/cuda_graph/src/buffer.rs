//! `Buffer` and `PinnedBuffer`.

use std::cell::RefCell;

use engine::{Buffer, DType, Device, Placement};
use magnus::gc::Marker;
use magnus::prelude::*;
use magnus::{DataTypeFunctions, RArray, RModule, RString, Ruby, Symbol, TypedData, Value};

use crate::claim::{self, Claim, Native, this};
use crate::convert;
use crate::error::Result;
use crate::host_data::{self, HostData};
use crate::owner::{Owner, OwnerRef};
use crate::still::Still;
use crate::weight::Weight;
use crate::{device, gvl, host, releasing, waiting};

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    claim::define::<BufferClaim>(native, "Buffer")?;
    functions!(native;
        buffer_new(length, dtype, device, pinned), buffer_from(data, dtype, device, pinned),
        buffer_wrap(address, length, dtype, device, owner), buffer_slice(buffer, offset, length),
        buffer_length(buffer), buffer_dtype(buffer), buffer_item_size(buffer), buffer_device(buffer), buffer_identity(buffer),
        buffer_address(buffer), buffer_write(buffer, data, offset), buffer_to_binary(buffer),
        buffer_to_a(buffer, offset, length), buffer_destroy(buffer), buffer_destroyed(buffer), dtype_size(dtype),
    )
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Buffer", free_immediately, mark)]
pub struct BufferClaim {
    claim: Claim<Buffer>,
    identity: (u64, usize, usize),
    dtype: DType,
    device: Device,
    weight: Weight,
    owner: RefCell<Option<OwnerRef>>,
}

impl DataTypeFunctions for BufferClaim {
    fn mark(&self, marker: &Marker) {
        self.owner.borrow().iter().for_each(|owner| owner.mark(marker));
    }

    fn free(self: Box<Self>) {
        self.owner.take().into_iter().for_each(OwnerRef::collected);
    }
}

impl Native for BufferClaim {
    const NAME: &str = "Buffer";
}

impl BufferClaim {
    fn view(buffer: Buffer) -> Self {
        let (identity, dtype, device) = (buffer.identity(), buffer.dtype(), buffer.device());
        let owner = OwnerRef::of(&buffer).into();
        Self { claim: Claim::new(buffer), identity, dtype, device, weight: Weight::default(), owner }
    }

    fn owner(ruby: &Ruby, buffer: Buffer) -> Self {
        Self { weight: Weight::of_bytes(ruby, buffer.bytesize()), ..Self::view(buffer) }
    }

    #[inline]
    pub fn get(&self) -> Result<Buffer> {
        self.claim.get(Self::NAME)
    }

    #[inline(always)]
    pub fn lend<'a>(&'a self, still: &'a Still) -> Option<&'a Buffer> {
        self.claim.lend(still)
    }
}

pub fn unwrap(buffer: Value, what: &str) -> Result<Buffer> {
    claim::unwrap::<BufferClaim>(buffer, what)?.get()
}

pub fn publish(ruby: &Ruby, buffer: &Buffer) -> Result<Value> {
    let class = if buffer.placement() == Placement::Pinned { "PinnedBuffer" } else { "Buffer" };
    claim::publish(ruby, class, BufferClaim::view(buffer.clone()))
}

/// A new buffer that holds a copy of `data`.
pub fn filled(ruby: &Ruby, data: Value, dtype: DType, device: Device, placement: Placement) -> Result<Buffer> {
    HostData::new(data, dtype)?.with_bytes(|bytes| {
        releasing::reclaiming(ruby, || {
            gvl::slowly(ruby, || {
                let buffer = Buffer::allocate(device, bytes.len() / dtype.size(), dtype, placement, false)?;
                buffer.write(bytes).map(|()| buffer)
            })
        })
    })
}

pub fn length(length: Value) -> Result<usize> {
    Ok(convert::count(length, "a buffer's length", 0..=u64::MAX)? as usize)
}

fn placement(pinned: Value) -> Placement {
    if pinned.to_bool() { Placement::Pinned } else { Placement::Device }
}

fn buffer_new(ruby: &Ruby, length: Value, dtype: Value, device: Value, pinned: Value) -> Result<BufferClaim> {
    let (length, dtype) = (self::length(length)?, convert::dtype(dtype)?);
    let (device, placement) = (device::from_index(device)?, placement(pinned));
    let buffer =
        releasing::reclaiming(ruby, || gvl::slowly(ruby, || Buffer::allocate(device, length, dtype, placement, true)))?;
    Ok(BufferClaim::owner(ruby, buffer))
}

fn buffer_from(ruby: &Ruby, data: Value, dtype: Value, device: Value, pinned: Value) -> Result<BufferClaim> {
    Ok(BufferClaim::owner(
        ruby,
        filled(ruby, data, convert::dtype(dtype)?, device::from_index(device)?, placement(pinned))?,
    ))
}

/// An owner that is one of the gem's buffers could be destroyed, so its memory is held too.
fn buffer_wrap(ruby: &Ruby, address: Value, length: Value, dtype: Value, device: Value, owner: Value) -> Result<Value> {
    let (address, length) = (convert::count(address, "the address", 0..=u64::MAX)?, self::length(length)?);
    let (dtype, device) = (convert::dtype(dtype)?, device::from_index(device)?);
    let memory = claim::find::<BufferClaim>(owner).map(|owner| owner.get()).transpose()?;
    let owner = Owner::new(owner);
    let buffer = gvl::quickly(ruby, || Buffer::wrap(device, address, length, dtype, Box::new(owner.clone()), memory))?;
    owner.watch(&buffer);
    publish(ruby, &buffer)
}

fn part(buffer: Value, offset: Value, length: Value) -> Result<Buffer> {
    let buffer = this::<BufferClaim>(buffer)?.get()?;
    Ok(buffer.slice(convert::position(offset, "the offset")?, convert::position(length, "the length")?)?)
}

fn buffer_slice(ruby: &Ruby, buffer: Value, offset: Value, length: Value) -> Result<Value> {
    publish(ruby, &part(buffer, offset, length)?)
}

fn buffer_length(_: &Ruby, buffer: Value) -> Result<usize> {
    Ok(this::<BufferClaim>(buffer)?.identity.2)
}

fn buffer_dtype(ruby: &Ruby, buffer: Value) -> Result<Symbol> {
    Ok(ruby.to_symbol(this::<BufferClaim>(buffer)?.dtype.name()))
}

fn buffer_item_size(_: &Ruby, buffer: Value) -> Result<usize> {
    Ok(this::<BufferClaim>(buffer)?.dtype.size())
}

fn dtype_size(_: &Ruby, dtype: Value) -> Result<usize> {
    Ok(convert::dtype(dtype)?.size())
}

fn buffer_device(_: &Ruby, buffer: Value) -> Result<usize> {
    Ok(this::<BufferClaim>(buffer)?.device.index())
}

fn buffer_identity(_: &Ruby, buffer: Value) -> Result<(u64, usize, usize)> {
    Ok(this::<BufferClaim>(buffer)?.identity)
}

fn buffer_address(_: &Ruby, buffer: Value) -> Result<u64> {
    engine::runtime::check_process()?;
    Ok(this::<BufferClaim>(buffer)?.get()?.expose()?)
}

/// Waits for the work that uses `buffer`, then copies. A host block is itself part of that work, so there
/// pinned memory is used at once.
fn access(ruby: &Ruby, buffer: &Buffer, copy: impl FnOnce() -> engine::Result<()> + Send) -> Result<()> {
    if buffer.placement() == Placement::Pinned && host::is_in_block() {
        return Ok(copy()?);
    }
    waiting::for_fence(ruby, || buffer.fence())?;
    gvl::slowly(ruby, copy)
}

fn buffer_write(ruby: &Ruby, buffer: Value, data: Value, offset: Value) -> Result<()> {
    let (buffer, offset) = (this::<BufferClaim>(buffer)?.get()?, convert::position(offset, "offset:")?);
    HostData::new(data, buffer.dtype())?.with_bytes(|bytes| {
        let part = buffer.slice(offset, (bytes.len() / buffer.dtype().size()) as i64)?;
        access(ruby, &part, || part.write(bytes))
    })
}

fn read(ruby: &Ruby, buffer: &Buffer) -> Result<RString> {
    buffer.check_real()?;
    host_data::new_string(ruby, buffer.bytesize(), |bytes| access(ruby, buffer, || buffer.read(bytes)))
}

fn buffer_to_binary(ruby: &Ruby, buffer: Value) -> Result<RString> {
    read(ruby, &this::<BufferClaim>(buffer)?.get()?)
}

fn buffer_to_a(ruby: &Ruby, buffer: Value, offset: Value, length: Value) -> Result<RArray> {
    let part = part(buffer, offset, length)?;
    let dtype = part.dtype();
    HostData::new(read(ruby, &part)?.as_value(), dtype)?.with_bytes(|bytes| {
        convert::array(ruby, bytes.chunks_exact(dtype.size()), |element| {
            Ok(convert::from_number(ruby, dtype.decode(element)))
        })
    })
}

fn buffer_destroy(ruby: &Ruby, buffer: Value) -> Result<()> {
    let buffer = this::<BufferClaim>(buffer)?;
    buffer.claim.take();
    buffer.owner.take();
    buffer.weight.lift();
    releasing::release_dropped(ruby)
}

fn buffer_destroyed(_: &Ruby, buffer: Value) -> Result<bool> {
    Ok(this::<BufferClaim>(buffer)?.claim.is_given_up())
}
