//! Buffers: typed views of allocations.

pub(crate) mod exposed;
mod growing;
mod packed;
mod strided;

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

pub(crate) use growing::GrowingMemory;
pub use strided::{StridedView, Strides};

use crate::backend::Resource;
use crate::release::Owned;
use crate::runtime::unique_id;
use crate::{DType, Device, Result};

/// What the driver gives every allocation.
pub(crate) const ALIGNMENT: usize = 256;
/// No allocation can be larger, which keeps all arithmetic on sizes far from overflow.
const MAX_BYTES: usize = 1 << 56;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Device,
    /// Page-locked host memory that kernels can also reach.
    Pinned,
}

pub(crate) struct Allocation {
    pub id: u64,
    pub device: Device,
    pub placement: Placement,
    bytes: usize,
    storage: Storage,
    /// Its address is known outside the gem, so any queued work might use it.
    exposed: AtomicBool,
}

enum Storage {
    Memory {
        address: u64,
        /// Others reach this memory by other names, so it may be the same bytes as any other buffer.
        is_borrowed: bool,
        owner: Box<dyn Any + Send + Sync>,
        /// The first buffer of the chain of wrappers that it ends. Skipping those between keeps a drop from recursing.
        origin: Option<Buffer>,
    },
    /// Stands for memory that each executable supplies. Only a plan's own copy is ever given an address.
    Scratch(OnceLock<Binding>),
}

/// Where a scratch buffer is, and the memory there if that is not its plan's arena.
#[derive(Clone)]
pub(crate) struct Binding {
    pub address: u64,
    pub _suballocation: Option<Arc<Owned>>,
}

#[derive(Clone)]
pub struct Buffer {
    pub(crate) allocation: Arc<Allocation>,
    /// In bytes.
    pub(crate) offset: usize,
    length: usize,
    dtype: DType,
}

/// Watches a buffer's memory without keeping it.
pub struct WeakBuffer(Weak<Allocation>);

impl WeakBuffer {
    /// How many views and other holders the memory has.
    pub fn references(&self) -> usize {
        self.0.strong_count()
    }
}

impl Allocation {
    fn addresses(&self) -> Range<u64> {
        let start = if let Storage::Memory { address, .. } = self.storage { address } else { 0 };
        start..start + self.bytes as u64
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if *self.exposed.get_mut() {
            exposed::remove(self.id, self.addresses());
        }
    }
}

impl Buffer {
    pub(crate) fn allocate(
        device: Device,
        length: usize,
        dtype: DType,
        placement: Placement,
        zeroed: bool,
    ) -> Result<Self> {
        let bytes = checked_bytes(length, dtype)?;
        let address = device.backend().allocate(device, bytes, placement, dtype, zeroed)?;
        let owner = Box::new(Owned(device, Resource::Memory { address, placement, bytes }));
        let storage = Storage::Memory { address, is_borrowed: false, owner, origin: None };
        Ok(Self::whole(device, placement, storage, length, dtype))
    }

    /// Device memory that lasts as long as `owner` and `parent`, and that any work may use without naming this buffer.
    pub(crate) fn borrowed(
        device: Device,
        address: u64,
        length: usize,
        dtype: DType,
        owner: Box<dyn Any + Send + Sync>,
        parent: Option<Self>,
    ) -> Result<Self> {
        checked_bytes(length, dtype)?;
        let origin = parent.map(|parent| match &parent.allocation.storage {
            Storage::Memory { origin: Some(origin), .. } => origin.clone(),
            _ => parent,
        });
        let storage = Storage::Memory { address, is_borrowed: true, owner, origin };
        let buffer = Self::whole(device, Placement::Device, storage, length, dtype);
        buffer.expose().map(|_| buffer)
    }

    /// Like `Self::borrowed` for an address from the user, which must lie in one allocation on `device`.
    pub fn wrap(
        device: Device,
        address: u64,
        length: usize,
        dtype: DType,
        owner: Box<dyn Any + Send + Sync>,
        parent: Option<Self>,
    ) -> Result<Self> {
        let bytes = checked_bytes(length, dtype)?;
        if !address.is_multiple_of(dtype.size() as u64) {
            bail!(Argument, "the address {address:#x} is not a multiple of {}, the size of a {dtype}", dtype.size());
        }
        match device.backend().bytes_from(device, address)? {
            _ if bytes == 0 => {}
            None => bail!(Argument, "the address {address:#x} is not in memory on {device}; check it, and device:"),
            Some(room) if room < bytes => {
                bail!(Argument, "{length} {dtype} take {bytes} bytes, but the memory ends {room} after {address:#x}")
            }
            Some(_) => {}
        }
        Self::borrowed(device, address, length, dtype, owner, parent)
    }

    pub fn scratch(device: Device, length: usize, dtype: DType) -> Result<Self> {
        checked_bytes(length, dtype)?;
        Ok(Self::whole(device, Placement::Device, Storage::Scratch(OnceLock::new()), length, dtype))
    }

    fn whole(device: Device, placement: Placement, storage: Storage, length: usize, dtype: DType) -> Self {
        let (bytes, exposed) = (length * dtype.size(), AtomicBool::new(false));
        let allocation = Allocation { id: unique_id(), device, placement, bytes, storage, exposed };
        Self { allocation: Arc::new(allocation), offset: 0, length, dtype }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn bytesize(&self) -> usize {
        self.length * self.dtype.size()
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn device(&self) -> Device {
        self.allocation.device
    }

    pub fn placement(&self) -> Placement {
        self.allocation.placement
    }

    pub fn is_scratch(&self) -> bool {
        matches!(self.allocation.storage, Storage::Scratch(_))
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        matches!(self.allocation.storage, Storage::Memory { is_borrowed: true, .. })
    }

    /// What keeps its memory valid.
    pub fn owner(&self) -> Option<&(dyn Any + Send + Sync)> {
        if let Storage::Memory { owner, .. } = &self.allocation.storage { Some(owner.as_ref()) } else { None }
    }

    pub fn downgrade(&self) -> WeakBuffer {
        WeakBuffer(Arc::downgrade(&self.allocation))
    }

    /// Equal for two views exactly when they are the same elements of the same allocation.
    pub fn identity(&self) -> (u64, usize, usize) {
        (self.allocation.id, self.offset, self.length)
    }

    /// The address, for a back end. Scratch that is not in a plan has none, and gives 0.
    pub fn address(&self) -> u64 {
        match &self.allocation.storage {
            Storage::Memory { address, .. } => address + self.offset as u64,
            Storage::Scratch(binding) => binding.get().map_or(0, |binding| binding.address + self.offset as u64),
        }
    }

    /// The same for the buffer that this is a slice of.
    pub fn allocation_address(&self) -> u64 {
        self.address().saturating_sub(self.offset as u64)
    }

    pub(crate) fn is_slice(&self) -> bool {
        self.bytesize() < self.allocation.bytes
    }

    /// The address, for the user, who may hand it to work that the gem cannot see into.
    pub fn expose(&self) -> Result<u64> {
        self.check_real()?;
        if !self.allocation.exposed.swap(true, Ordering::Relaxed) {
            exposed::insert(&self.allocation, self.allocation.addresses());
        }
        Ok(self.address())
    }

    pub fn is_exposed(&self) -> bool {
        self.allocation.exposed.load(Ordering::Relaxed)
    }

    pub fn slice(&self, offset: i64, length: i64) -> Result<Self> {
        match (usize::try_from(offset), usize::try_from(length)) {
            (Ok(offset), Ok(length)) if offset + length <= self.length => {
                Ok(Self { offset: self.offset + offset * self.dtype.size(), length, ..self.clone() })
            }
            _ => bail!(Index, "{length} elements at offset {offset} do not lie within {self}"),
        }
    }

    /// A view of `length` elements of `dtype`, from its byte `offset` on.
    pub(crate) fn view(&self, offset: usize, length: usize, dtype: DType) -> Result<Self> {
        let end = length.checked_mul(dtype.size()).and_then(|bytes| bytes.checked_add(offset));
        if end.is_none_or(|end| end > self.bytesize()) || !offset.is_multiple_of(dtype.size()) {
            bail!(Index, "{length} {dtype} at byte {offset} are not elements of {self}");
        }
        Ok(Self { allocation: self.allocation.clone(), offset: self.offset + offset, length, dtype })
    }

    /// The buffer that this is a slice of.
    pub(crate) fn all_of_allocation(&self) -> Self {
        Self { offset: 0, length: self.allocation.bytes / self.dtype.size(), ..self.clone() }
    }

    /// A view of at most `length` elements from its start.
    pub(crate) fn first(&self, length: usize) -> Self {
        Self { length: length.min(self.length), ..self.clone() }
    }

    pub fn check_real(&self) -> Result<()> {
        if self.is_scratch() {
            bail!(
                InvalidOperation,
                "{self} exists only while its graph runs; inside the graph, memcpy it to a Buffer and use that"
            );
        }
        Ok(())
    }

    fn bytes(&self) -> Range<usize> {
        self.offset..self.offset + self.bytesize()
    }

    pub(crate) fn shares_allocation(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.allocation, &other.allocation)
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.bytes(), other.bytes());
        self.shares_allocation(other) && ours.start.max(theirs.start) < ours.end.min(theirs.end)
    }

    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.shares_allocation(other) && self.offset <= other.offset && other.bytes().end <= self.bytes().end
    }

    /// The view that lies in `new` as this one lies in a buffer that starts at byte `origin`.
    pub(crate) fn moved(&self, origin: usize, new: &Self) -> Self {
        Self { allocation: new.allocation.clone(), offset: new.offset + (self.offset - origin), ..*self }
    }

    pub(crate) fn bind_scratch(&self, binding: Binding) {
        if let Storage::Scratch(cell) = &self.allocation.storage {
            cell.get_or_init(|| binding);
        }
    }
}

fn checked_bytes(length: usize, dtype: DType) -> Result<usize> {
    match length.checked_mul(dtype.size()).filter(|bytes| *bytes <= MAX_BYTES) {
        Some(bytes) => Ok(bytes),
        None => bail!(OutOfMemory, "{length} {dtype} elements are more than any device can hold"),
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl fmt::Display for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = match self.placement() {
            Placement::Pinned => "pinned ",
            Placement::Device if self.is_scratch() => "scratch ",
            Placement::Device => "",
        };
        write!(f, "a {kind}buffer of {} {}", self.length, self.dtype)
    }
}
