//! Allocating buffers, and reading and writing them from the host, in order with queued work.

use super::{Fence, retry_after_gc};
use crate::{Buffer, Caller, DType, Device, Placement, Result};

impl Buffer {
    pub fn zeroed<C: Caller>(
        caller: &C,
        device: Device,
        length: usize,
        dtype: DType,
        placement: Placement,
    ) -> Result<Self, C::Error> {
        retry_after_gc(caller, || caller.without_gvl(|| Self::allocate(device, length, dtype, placement, true)))
    }

    /// `bytes` must be a whole number of elements.
    pub fn from_bytes<C: Caller>(
        caller: &C,
        device: Device,
        bytes: &[u8],
        dtype: DType,
        placement: Placement,
    ) -> Result<Self, C::Error> {
        let allocate = || {
            let buffer = Self::allocate(device, bytes.len() / dtype.size(), dtype, placement, false)?;
            device.backend().write(device, buffer.address(), placement, bytes).map(|()| buffer)
        };
        retry_after_gc(caller, || caller.without_gvl(allocate))
    }

    pub fn read<C: Caller>(&self, caller: &C, into: &mut [u8]) -> Result<(), C::Error> {
        let device = self.device();
        self.transfer(caller, into.len(), || device.backend().read(device, self.address(), self.placement(), into))
    }

    pub fn write<C: Caller>(&self, caller: &C, from: &[u8]) -> Result<(), C::Error> {
        let device = self.device();
        self.transfer(caller, from.len(), || device.backend().write(device, self.address(), self.placement(), from))
    }

    /// Waits for the work that uses it, then copies. A host block is itself part of that work, so there pinned memory
    /// is used at once.
    fn transfer<C: Caller>(
        &self,
        caller: &C,
        bytes: usize,
        copy: impl FnOnce() -> Result<()> + Send,
    ) -> Result<(), C::Error> {
        self.check_real()?;
        if bytes != self.bytesize() {
            bail!(Argument, "{bytes} bytes do not match {self}");
        }
        if self.placement() == Placement::Pinned && caller.is_in_host_block() {
            return Ok(copy()?);
        }
        self.wait_for_users(caller)?;
        caller.without_gvl(copy)
    }

    pub(crate) fn wait_for_users<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        Fence::wait_for(caller, || Fence::for_users_of(self))
    }
}
