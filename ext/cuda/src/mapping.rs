//! Reserving addresses and mapping memory to them, by the driver's virtual memory management.

use cudarc::driver::sys::{self, CUmemAllocationProp};
use engine::{Device, Error, Placement, Result};

use crate::context::Current;

impl Current {
    pub fn reserve_addresses(&self, device: Device, bytes: usize) -> Result<(u64, usize)> {
        let (mut address, size) = (0, in_whole_pages(&properties(device), bytes)?);
        // SAFETY: the pointer is to a local. The zeros leave the alignment and the place to the driver.
        unsafe { driver!(cuMemAddressReserve(&mut address, size, 0, 0, 0))? };
        Ok((address, size))
    }

    pub fn map_memory(&self, device: Device, address: u64, bytes: usize) -> Result<usize> {
        let properties = properties(device);
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = sys::CUmemAccessDesc { location: properties.location, flags };
        let (mut memory, size) = (0, in_whole_pages(&properties, bytes)?);
        let explain = |error: Error| self.explain_shortage(error, bytes, Placement::Device);
        // SAFETY: the pointers are to locals. The addresses are reserved and not yet mapped, and begin at a page, since
        // every earlier mapping was of whole pages. A mapping keeps its memory after the handle is released.
        unsafe {
            driver!(cuMemCreate(&mut memory, size, &properties, 0)).map_err(explain)?;
            let mapped = driver!(cuMemMap(address, size, 0, memory, 0)).and_then(|()| {
                driver!(cuMemSetAccess(address, size, &access, 1))
                    .inspect_err(|_| drop(driver!(cuMemUnmap(address, size))))
            });
            driver_status!(cuMemRelease(memory));
            mapped.map(|()| size).map_err(explain)
        }
    }
}

/// Ordinary memory on `device`, which no other process can open.
fn properties(device: Device) -> CUmemAllocationProp {
    CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
        location: sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: device.index() as i32,
        },
        win32HandleMetaData: std::ptr::null_mut(),
        allocFlags: sys::CUmemAllocationProp_st__bindgen_ty_1 {
            compressionType: 0,
            gpuDirectRDMACapable: 0,
            usage: 0,
            reserved: [0; 4],
        },
    }
}

fn in_whole_pages(properties: &CUmemAllocationProp, bytes: usize) -> Result<usize> {
    let (mut page, smallest) = (0, sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    // SAFETY: the pointers are to a local and to a live value.
    unsafe { driver!(cuMemGetAllocationGranularity(&mut page, properties, smallest))? };
    Ok(bytes.next_multiple_of(page))
}
