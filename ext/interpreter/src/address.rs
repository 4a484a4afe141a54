//! The map of the generic address space.
//!
//! Shared, local and parameter memory each have a 4 GiB window, and the low 32 bits of a generic
//! address are the address within that space. Global and constant addresses are already generic.

use ptx::FunctionId;

/// The workspace of a cooperative launch. It counts as global memory.
pub const WORKSPACE: u64 = 0x6c << 32;
pub const SHARED_WINDOW: u64 = 0x70 << 32;
pub const LOCAL_WINDOW: u64 = 0x74 << 32;
pub const PARAMETER_WINDOW: u64 = 0x78 << 32;
const FUNCTION_WINDOW: u64 = 0x7c << 32;
/// As on a GPU, it is no round number that a kernel might be given for another reason.
pub const GLOBAL_START: u64 = 0x05b3_d9a7 << 20;

/// The local address of the bottom of a thread's stack. It is not 0, so that null stays invalid.
pub const STACK_START: u64 = 1 << 24;

/// Shared variables lie this far apart, so that overrunning one does not land in the next.
pub const SHARED_STRIDE: u64 = 1 << 20;

pub const MAX_CLUSTER_BLOCKS: usize = 16;
/// In a kernel that uses `mapa`, the shared window is cut into parts of this many strides. The first part is the
/// running block's, and then comes one for each block of the cluster, by rank.
pub const STRIDES_PER_BLOCK: u64 = 224;
const BLOCK_SPAN: u64 = STRIDES_PER_BLOCK * SHARED_STRIDE;

/// The rank of the block that a shared address names, if it names one, and the address within that block.
pub fn split_shared(address: u64) -> (Option<usize>, u64) {
    (((within_window(address) / BLOCK_SPAN) as usize).checked_sub(1), within_window(address) % BLOCK_SPAN)
}

/// The shared address of the same place in block `rank`. A rank that no cluster has stays one that none has.
pub fn in_block(address: u64, rank: usize) -> u64 {
    (rank.min(MAX_CLUSTER_BLOCKS) as u64 + 1) * BLOCK_SPAN + split_shared(address).1
}

pub fn window(address: u64) -> u64 {
    address & !0xffff_ffff
}

pub fn within_window(address: u64) -> u64 {
    address & 0xffff_ffff
}

pub fn of_shared_region(index: usize) -> u64 {
    (index as u64 + 1) * SHARED_STRIDE
}

pub fn of_function(id: FunctionId) -> u64 {
    FUNCTION_WINDOW + 16 * u64::from(id.as_u32())
}

pub fn to_function(address: u64) -> Option<FunctionId> {
    let is_function = window(address) == FUNCTION_WINDOW && address.is_multiple_of(16);
    is_function.then_some(FunctionId::from_u32(within_window(address) as u32 / 16))
}
