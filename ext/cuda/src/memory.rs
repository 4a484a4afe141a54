//! Allocating, and copying to and from the host at once.

use cudarc::driver::sys;
use engine::backend::STAGING_BYTES;
use engine::{Device, Error, Placement, Result};
use parking_lot::Mutex;

use crate::context::Current;

impl Current {
    pub fn free_memory(&self) -> Result<u64> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { driver!(cuMemGetInfo_v2(&mut free, &mut total))? };
        Ok(free as u64)
    }

    pub fn allocate(&self, bytes: usize, placement: Placement, zeroed: bool) -> Result<u64> {
        // The driver refuses 0 bytes, and an empty buffer still needs an address of its own.
        let size = bytes.max(1);
        let allocated = match placement {
            Placement::Device => self.allocate_on_device(size, zeroed),
            Placement::Pinned => allocate_pinned(size, zeroed),
        };
        allocated.map_err(|error| self.explain_shortage(error, bytes, placement))
    }

    pub fn explain_shortage(&self, error: Error, bytes: usize, placement: Placement) -> Error {
        match (error, placement) {
            (Error::OutOfMemory(_), Placement::Device) => {
                let free = self.free_memory().unwrap_or(0);
                Error::OutOfMemory(format!("cannot allocate {bytes} bytes: the device has {free} free"))
            }
            (Error::OutOfMemory(_) | Error::Driver { code: 1, .. }, Placement::Pinned) => {
                Error::OutOfMemory(format!("cannot allocate {bytes} bytes of page-locked host memory"))
            }
            (other, _) => other,
        }
    }

    fn allocate_on_device(&self, bytes: usize, zeroed: bool) -> Result<u64> {
        let (mut address, stream) = (0, self.context.transfer_stream as sys::CUstream);
        // SAFETY: the pointer is to a local. The memset covers just the new allocation, which nothing else knows of.
        unsafe {
            driver!(cuMemAlloc_v2(&mut address, bytes))?;
            if zeroed {
                let cleared = driver!(cuMemsetD8Async(address, 0, bytes, stream))
                    .and_then(|()| driver!(cuStreamSynchronize(stream)));
                cleared.inspect_err(|_| drop(driver!(cuMemFree_v2(address))))?;
            }
        }
        Ok(address)
    }

    pub fn bytes_from(&self, address: u64, device: Device) -> Result<Option<usize>> {
        use sys::CUpointer_attribute::*;
        let mut attributes = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut values = [0_u64; 4];
        let mut places = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
        // SAFETY: each place holds 8 bytes, and no attribute here has more. Any address may be asked about: for one
        // that it does not know, the driver leaves zeros.
        unsafe { driver!(cuPointerGetAttributes(4, attributes.as_mut_ptr(), places.as_mut_ptr(), address))? };
        let [kind, ordinal, start, size] = values;
        let is_here = kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u64 && ordinal == device.index() as u64;
        Ok(is_here.then(|| start.saturating_add(size).saturating_sub(address) as usize))
    }

    /// The memory is page-locked, so the card reaches it with no copy by the driver. Locking pages is slow and freeing
    /// them waits for the device, so it is kept for the next call.
    pub fn with_staging(&self, using: &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<()> {
        static SPARE: Mutex<Vec<u64>> = Mutex::new(Vec::new());
        let spare = SPARE.lock().pop();
        let address = spare.map_or_else(|| self.allocate(STAGING_BYTES, Placement::Pinned, true), Ok)?;
        // SAFETY: that many bytes were allocated and cleared there, and are never freed. While the address is off the
        // list, nothing else has it.
        let result = using(unsafe { std::slice::from_raw_parts_mut(address as *mut u8, STAGING_BYTES) });
        SPARE.lock().push(address);
        result
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        let stream = self.context.transfer_stream as sys::CUstream;
        // SAFETY: live handles. The copy has finished before `into` is given back.
        unsafe {
            driver!(cuMemcpyDtoHAsync_v2(into.as_mut_ptr().cast(), address, into.len(), stream))?;
            driver!(cuStreamSynchronize(stream))
        }
    }

    pub fn write(&self, address: u64, from: &[u8]) -> Result<()> {
        let stream = self.context.transfer_stream as sys::CUstream;
        // SAFETY: live handles. The copy has finished before `from` is given back.
        unsafe {
            driver!(cuMemcpyHtoDAsync_v2(address, from.as_ptr().cast(), from.len(), stream))?;
            driver!(cuStreamSynchronize(stream))
        }
    }
}

/// With unified addressing, which every supported card has, kernels use the host's address.
fn allocate_pinned(bytes: usize, zeroed: bool) -> Result<u64> {
    let mut pointer = std::ptr::null_mut();
    // SAFETY: the pointer is to a local, and on success it holds `bytes` writable bytes.
    unsafe {
        driver!(cuMemHostAlloc(&mut pointer, bytes, sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
        if zeroed {
            pointer.cast::<u8>().write_bytes(0, bytes);
        }
    }
    Ok(pointer as u64)
}

/// Makes no driver call, so a host block may use it.
pub fn read_pinned(address: u64, into: &mut [u8]) {
    // SAFETY: the engine checked the range against a live pinned allocation, which Rust holds no reference into.
    unsafe { std::ptr::copy(address as *const u8, into.as_mut_ptr(), into.len()) }
}

/// Makes no driver call, so a host block may use it.
pub fn write_pinned(address: u64, from: &[u8]) {
    // SAFETY: as for `read_pinned`.
    unsafe { std::ptr::copy(from.as_ptr(), address as *mut u8, from.len()) }
}
