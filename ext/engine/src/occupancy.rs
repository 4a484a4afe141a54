//! How many blocks of a kernel a card holds at once, by the rules of NVIDIA's occupancy calculator.
//!
//! Launches are checked by this arithmetic on every back end, since they are checked where the driver cannot be called.

use crate::backend::Card;

const WARP: u32 = 32;
/// A multiprocessor's registers are split evenly among this many schedulers, and a warp has only its own scheduler's.
const PARTITIONS: u32 = 4;
/// A warp's registers are allocated in multiples of this.
const REGISTER_UNIT: u32 = 256;

/// What one multiprocessor has room for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Multiprocessor {
    pub threads: u32,
    pub blocks: u32,
    pub registers: u32,
    pub shared_bytes: u32,
    /// The shared memory that the driver adds to each block's.
    pub reserved_shared_bytes: u32,
}

/// What the assembler gave a kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelResources {
    /// For each thread.
    pub registers: u32,
    /// For each thread.
    pub local_bytes: u32,
    pub static_shared_bytes: u32,
    /// The numbered barriers of a block. It is 0 if that is not known.
    pub barriers: u32,
}

impl KernelResources {
    /// How many of its threads a multiprocessor has registers for.
    pub(crate) fn threads_by_registers(self, card: &Card) -> u32 {
        let per_warp = (u64::from(self.registers) * u64::from(WARP)).next_multiple_of(REGISTER_UNIT.into());
        let warps = u64::from(card.multiprocessor.registers / PARTITIONS).checked_div(per_warp);
        warps.map_or(u32::MAX, |warps| warps as u32 * PARTITIONS * WARP)
    }

    /// On the whole card, for blocks of at least one thread.
    pub(crate) fn resident_blocks(self, card: &Card, threads: u32, dynamic_shared_bytes: u32) -> u32 {
        let (room, threads) = (card.multiprocessor, threads.next_multiple_of(WARP));
        let shared = [self.static_shared_bytes, room.reserved_shared_bytes, dynamic_shared_bytes].map(u64::from);
        let shared = shared.iter().sum::<u64>().next_multiple_of(if card.major >= 8 { 128 } else { 256 });
        // Barriers limit it from 9.0. A card with room for 32 blocks has two for each, and any other has one.
        let barriers = (card.major >= 9).then_some(if room.blocks == 32 { 64 } else { room.blocks });
        let limits = [
            Some(room.threads.min(self.threads_by_registers(card)) / threads),
            u64::from(room.shared_bytes).checked_div(shared).map(|blocks| blocks as u32),
            barriers.and_then(|barriers| barriers.checked_div(self.barriers)),
        ];
        limits.into_iter().flatten().fold(room.blocks, u32::min) * card.sm_count
    }
}
