//! Strings and Arrays as the bytes of a buffer.

use std::mem::MaybeUninit;

use engine::{Buffer, DType, Device, Placement, bail};
use magnus::prelude::*;
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::{RArray, RString, Ruby, Value};

use super::numbers::try_number;
use crate::error::{Result, class_name};
use crate::thread::RubyThread;

/// Ruby may keep a shorter String's bytes inside an object. Compaction protects the pages of objects, pinned ones too,
/// against threads without the GVL, so such bytes are copied.
const LONGEST_EMBEDDED: usize = 4096;

pub enum HostData {
    Packed(Vec<u8>),
    /// A frozen String that shares its bytes with the user's, so that other threads cannot change them.
    Shared(RString),
}

impl HostData {
    pub fn new(data: Value, dtype: DType) -> Result<Self> {
        if let Some(string) = RString::from_value(data) {
            if string.len() % dtype.size() != 0 {
                bail!(Argument, "a String of {} bytes is not a whole number of {dtype} elements", string.len());
            }
            if string.len() <= LONGEST_EMBEDDED {
                return super::bytes(data, "data").map(Self::Packed);
            }
            return Ok(Self::Shared(RString::new_frozen(string)));
        }
        let Some(array) = RArray::from_value(data) else {
            bail!(Type, "data must be an Array or a binary String, not {}", class_name(data));
        };
        let mut bytes = Vec::with_capacity(array.len() * dtype.size());
        super::each::<_, ()>(array, |index, element| {
            let bits = try_number(element).map_or_else(
                || bail!(Type, "must be a number, not {}", class_name(element)),
                |number| number.encode(dtype),
            );
            let bits = bits.map_err(|error| error.about(format_args!("element {index} of the {dtype} data")))?;
            bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.size()]);
            Ok(())
        })?;
        Ok(Self::Packed(bytes))
    }

    /// The bytes stay valid during `using`, even if it releases the GVL.
    pub fn with_bytes<T>(&self, using: impl FnOnce(&[u8]) -> T) -> T {
        let result = using(match self {
            Self::Packed(bytes) => bytes,
            // SAFETY: the String is frozen, and the guard below keeps it alive and in place.
            Self::Shared(string) => unsafe { string.as_slice() },
        });
        if let Self::Shared(string) = self {
            let raw = string.as_raw();
            rb_sys::rb_gc_guard!(raw);
        }
        result
    }
}

/// A new buffer that holds a copy of `data`.
pub fn to_buffer(ruby: &RubyThread, data: Value, dtype: DType, device: Device, placement: Placement) -> Result<Buffer> {
    HostData::new(data, dtype)?.with_bytes(|bytes| Buffer::from_bytes(ruby, device, bytes, dtype, placement))
}

/// A new binary String of `length` bytes, which `fill` must write and may release the GVL to write.
pub fn new_string(ruby: &Ruby, length: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<RString> {
    if length <= LONGEST_EMBEDDED {
        let mut bytes = vec![0; length];
        return fill(&mut bytes).map(|()| ruby.str_from_slice(&bytes));
    }
    // SAFETY: with a null pointer Ruby allocates `length` bytes, or raises, which `protect` catches. Nothing else
    // refers to the String until it is returned, and it is on the stack, so it neither moves nor dies.
    unsafe {
        let raw = protect(|| rb_sys::rb_str_new(std::ptr::null(), length as _))?;
        let string = RString::try_convert(Value::from_raw(raw))?;
        fill(std::slice::from_raw_parts_mut(rb_sys::RSTRING_PTR(raw).cast_mut().cast(), length))?;
        rb_sys::rb_gc_guard!(raw);
        Ok(string)
    }
}

/// A copy of a MemoryView exporter's bytes and the size of its items, or nil for any other object.
pub fn memory_view_bytes(ruby: &Ruby, object: Value) -> Result<Option<(Value, isize)>> {
    let mut view = MaybeUninit::<rb_sys::rb_memory_view_t>::zeroed();
    let mut is_exported = false;
    // SAFETY: the view is read only after Ruby has filled it, and then released. An exporter promises `byte_size`
    // bytes at `data` for a view that is contiguous or has no strides.
    unsafe {
        protect(|| {
            let flags = rb_sys::ruby_memory_view_flags::RUBY_MEMORY_VIEW_SIMPLE as _;
            is_exported = rb_sys::rb_memory_view_get(object.as_raw(), view.as_mut_ptr(), flags);
            ruby.qnil().as_raw()
        })?;
        if !is_exported {
            return Ok(None);
        }
        let view = view.assume_init_mut();
        let is_plain =
            !view.data.is_null() && (view.strides.is_null() || rb_sys::rb_memory_view_is_row_major_contiguous(view));
        let bytes = is_plain.then(|| protect(|| rb_sys::rb_str_new(view.data.cast(), view.byte_size as _)));
        let item_size = view.item_size as isize;
        rb_sys::rb_memory_view_release(view);
        let Some(bytes) = bytes else { bail!(Argument, "a MemoryView must be contiguous and row-major") };
        Ok(Some((Value::from_raw(bytes?), item_size)))
    }
}
