//! Device memory that grows in place, so that the plans which point into it stay valid.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Buffer, Placement, Storage};
use crate::backend::Resource;
use crate::release::Owned;
use crate::{DType, Device, Result};

pub(crate) struct GrowingMemory {
    device: Device,
    /// `None` until it is first asked for bytes. The lock is held across back-end calls.
    reserved: Arc<Mutex<Option<Reserved>>>,
}

/// Addresses for as much memory as the card has. The fields drop in order, so the mappings go before the addresses.
struct Reserved {
    mappings: Vec<Owned>,
    _addresses: Owned,
    address: u64,
    capacity: usize,
    mapped: usize,
}

impl GrowingMemory {
    pub fn new(device: Device) -> Self {
        Self { device, reserved: Arc::default() }
    }

    /// Its first `bytes`, which must not be 0. The buffer keeps all of the memory alive.
    pub fn first(&self, bytes: usize) -> Result<Buffer> {
        let address = match &mut *self.reserved.lock() {
            Some(reserved) => reserved.grow(self.device, bytes)?,
            none => none.insert(Reserved::new(self.device)?).grow(self.device, bytes)?,
        };
        let storage =
            Storage::Memory { address, is_borrowed: false, owner: Box::new(self.reserved.clone()), origin: None };
        Ok(Buffer::whole(self.device, Placement::Device, storage, bytes, DType::U8))
    }
}

impl Reserved {
    fn new(device: Device) -> Result<Self> {
        let (address, capacity) = device.backend().reserve_addresses(device, device.card().total_memory as usize)?;
        let _addresses = Owned(device, Resource::Addresses { address, bytes: capacity });
        Ok(Self { mappings: Vec::new(), _addresses, address, capacity, mapped: 0 })
    }

    /// Returns where it starts.
    fn grow(&mut self, device: Device, wanted: usize) -> Result<u64> {
        if wanted > self.capacity {
            bail!(OutOfMemory, "cannot allocate {wanted} bytes: the device has {} in all", device.card().total_memory);
        }
        if wanted > self.mapped {
            let address = self.address + self.mapped as u64;
            let bytes = device.backend().map_memory(device, address, wanted - self.mapped)?;
            self.mappings.push(Owned(device, Resource::Mapping { address, bytes }));
            self.mapped += bytes;
        }
        Ok(self.address)
    }
}
