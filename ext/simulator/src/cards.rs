//! The cards that can be simulated.

use engine::backend::Card;
use engine::occupancy::Multiprocessor;
use engine::{Result, bail};

pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
/// For each card, and again for its pinned memory.
pub const MEMORY: u64 = 4 << 30;

/// An architecture, the multiprocessors of a common card that has it, its KB of shared memory per block, and the
/// threads and the blocks that a multiprocessor holds.
const CARDS: [(u32, u32, u32, u32, u32); 12] = [
    (70, 80, 96, 2048, 32),
    (75, 40, 64, 1024, 16),
    (80, 108, 163, 2048, 32),
    (86, 82, 99, 1536, 16),
    (87, 16, 163, 1536, 16),
    (89, 128, 99, 1536, 24),
    (90, 132, 227, 2048, 32),
    (100, 148, 227, 2048, 32),
    (103, 148, 227, 2048, 32),
    (110, 20, 227, 1536, 24),
    (120, 170, 99, 1536, 24),
    (121, 48, 99, 1536, 24),
];

pub fn parse(list: &str) -> Result<Vec<Card>> {
    list.split(',').map(|name| card(&name.trim().to_lowercase())).collect()
}

fn card(name: &str) -> Result<Card> {
    let Some(&(number, sm_count, shared, threads, blocks)) =
        CARDS.iter().find(|(number, ..)| name == format!("sm_{number}"))
    else {
        let known = CARDS.map(|(number, ..)| format!("sm_{number}")).join(", ");
        bail!(Argument, "CUDA_GRAPH_SIMULATE names {name:?}; it takes a comma-separated list of {known}");
    };
    let (major, minor) = (number / 10, number % 10);
    let reserved_shared_bytes = if major >= 8 { 1 << 10 } else { 0 };
    let shared_bytes = (shared << 10) + reserved_shared_bytes;
    Ok(Card {
        name: format!("Simulated {name}"),
        major,
        minor,
        sm_count,
        total_memory: MEMORY,
        shared_memory_per_block: shared << 10,
        multiprocessor: Multiprocessor { threads, blocks, registers: 64 << 10, shared_bytes, reserved_shared_bytes },
    })
}
