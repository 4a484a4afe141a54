//! Allocating many buffers at once.

use std::sync::Arc;

use super::{ALIGNMENT, Buffer, Placement, Storage, checked_bytes};
use crate::backend::Resource;
use crate::release::Owned;
use crate::{DType, Device, Result};

/// A block is freed with the last of its buffers, so this bounds what a small one keeps.
const BLOCK_BYTES: usize = 32 << 20;

impl Buffer {
    /// Device buffers of these lengths, with undefined contents. The driver takes about as long to allocate one as to
    /// fill it, so neighbours share a block.
    pub(crate) fn allocate_all(device: Device, wanted: &[(usize, DType)]) -> Result<Vec<Self>> {
        let placement = Placement::Device;
        if !device.backend().packs_buffers() {
            let allocate = |&(length, dtype)| Self::allocate(device, length, dtype, placement, false);
            return wanted.iter().map(allocate).collect();
        }
        let room = |&(length, dtype)| Ok(checked_bytes(length, dtype)?.max(1).next_multiple_of(ALIGNMENT));
        let sizes = wanted.iter().map(room).collect::<Result<Vec<_>>>()?;
        let mut buffers = Vec::with_capacity(wanted.len());
        while buffers.len() < wanted.len() {
            let members = first_block(&sizes[buffers.len()..]);
            let bytes = members.iter().sum();
            let mut address = device.backend().allocate(device, bytes, placement, DType::U8, false)?;
            let block = Arc::new(Owned(device, Resource::Memory { address, placement, bytes }));
            for (size, &(length, dtype)) in members.iter().zip(&wanted[buffers.len()..]) {
                let storage =
                    Storage::Memory { address, is_borrowed: false, owner: Box::new(block.clone()), origin: None };
                buffers.push(Self::whole(device, placement, storage, length, dtype));
                address += *size as u64;
            }
        }
        Ok(buffers)
    }
}

/// As many of `sizes` as one block holds, and at least one.
fn first_block(sizes: &[usize]) -> &[usize] {
    let mut total = 0;
    let fitting = sizes.iter().take_while(|size| {
        total += **size;
        total <= BLOCK_BYTES
    });
    &sizes[..fitting.count().max(1)]
}
