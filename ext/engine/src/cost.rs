//! The cost model: about how long work takes in a graph, in nanoseconds.
//!
//! The constants were measured on an H100. Other cards differ by the number of their multiprocessors and by their rate
//! for `f64`, which is near enough to choose between ways of running the same work.

use ptx::passes::fuse::{Scope, Serial};
use ptx::{Shape, Workload};

use crate::backend::Card;
use crate::occupancy::KernelResources;

/// From the end of one kernel to the start of the next, and how much of that a programmatic edge hides.
pub(crate) const LAUNCH: f64 = 750.0;
pub(crate) const PROGRAMMATIC_GAIN: f64 = 250.0;
/// What a kernel of more blocks adds to that, for the square root of their number.
const BLOCK_LAUNCH: f64 = 16.0;
/// What a fork and its join add to a replay, on the host and on the device together.
pub(crate) const BRANCH: f64 = 2000.0;
/// From the end of a `while` node's body to its next start.
pub(crate) const TURN: f64 = 4600.0;
/// A loop of unknown length may run for any time. It counts as just enough to repay a branch.
const UNKNOWN_LOOP: f64 = BRANCH + 100.0;

/// For one thread: an instruction, a load from the card's cache, and one from its multiprocessor's.
const INSTRUCTION: f64 = 1.5;
const FAR_LOAD: f64 = 200.0;
const NEAR_LOAD: f64 = 80.0;
/// For one multiprocessor: a warp's instruction, one on `f64` where that is slow, and a cache line.
const ISSUE: f64 = 0.2;
const SLOW_DOUBLE: f64 = 8.0;
const LINE: f64 = 0.6;
/// The bytes that a multiprocessor moves in a nanosecond when it is alone, and when all are busy.
const LONE_BANDWIDTH: f64 = 100.0;
const BANDWIDTH: f64 = 30.0;
/// Its multiply-adds in a nanosecond, in a library's product.
const PRODUCTS: f64 = 150.0;
/// The least that such a product takes, and what each term of its sums adds.
const PRODUCT_START: f64 = 6000.0;
const PRODUCT_TERM: f64 = 4.0;

/// The least that a collective takes, and the bytes that it moves in a nanosecond. These two are guesses.
const COLLECTIVE_START: f64 = 10_000.0;
const LINK_BANDWIDTH: f64 = 100.0;

/// Branches that each touch more than this would push one another's data out of the cache.
const LARGE_BYTES: f64 = (4 << 20) as f64;
/// Memsets of this size gain from branches, and those of 1 KB do not.
const OVERLAPPING_FILL_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    /// The time during which the card could do other work.
    pub latency: f64,
    /// The time that it takes from all other work, on any number of branches.
    pub busy: f64,
    /// It keeps the card busy by itself, so that a branch would gain nothing.
    pub is_large: bool,
}

impl Cost {
    pub fn total(self) -> f64 {
        self.latency + self.busy
    }

    /// It mostly waits for other cards, and leaves this one free.
    pub fn of_collective(bytes: usize) -> Self {
        Self { latency: COLLECTIVE_START + bytes as f64 / LINK_BANDWIDTH, ..Self::default() }
    }

    /// In whole nanoseconds, and small enough that sums of it stay within range.
    pub fn bounded_latency(self) -> u64 {
        const MAX_LATENCY: f64 = 1e12;
        self.latency.min(MAX_LATENCY) as u64
    }

    pub fn of_kernel(card: &Card, shape: Shape, work: &Workload, resources: KernelResources) -> Self {
        let resident = f64::from(resources.resident_blocks(card, shape.block_threads(), 0).max(1));
        let waves = (shape.blocks() as f64 / resident).ceil();
        let thread = work.path * INSTRUCTION + waiting(work, FAR_LOAD);
        let whole_card = throughput(card, work, BANDWIDTH) / multiprocessors(card);
        // On fewer multiprocessors it takes longer, but leaves the others free.
        let own = throughput(card, work, LONE_BANDWIDTH) / multiprocessors(card).min(shape.blocks() as f64);
        let fills_twice = shape.threads() as f64 > 2.0 * f64::from(card.multiprocessor.threads) * multiprocessors(card);
        Self {
            latency: LAUNCH
                + BLOCK_LAUNCH * resident.min(shape.blocks() as f64).sqrt()
                + thread
                + (own - whole_card).max(0.0)
                + work.unknown_loops * UNKNOWN_LOOP,
            busy: whole_card.max(thread * (waves - 1.0)),
            is_large: fills_twice || work.bytes > LARGE_BYTES,
        }
    }

    /// For a kernel of which only the size of its buffers is known.
    pub fn of_unknown(card: &Card, bytes: usize) -> Self {
        Self { latency: LAUNCH + UNKNOWN_LOOP, ..Self::of_copy(card, bytes) }
    }

    /// `bytes` counts both sides.
    pub fn of_copy(card: &Card, bytes: usize) -> Self {
        let bytes = bytes as f64;
        Self {
            latency: LAUNCH + FAR_LOAD,
            busy: bytes / BANDWIDTH / multiprocessors(card),
            is_large: bytes > LARGE_BYTES,
        }
    }

    pub fn of_fill(card: &Card, bytes: usize) -> Self {
        let cost = Self::of_copy(card, bytes);
        if bytes < OVERLAPPING_FILL_BYTES { cost.one_at_a_time() } else { cost }
    }

    /// `depth` is the length of each sum, and `bytes` the size of all the matrices.
    pub fn of_product(card: &Card, products: f64, depth: u32, bytes: usize) -> Self {
        let moving = Self::of_copy(card, bytes);
        let busy = moving.busy.max(products / PRODUCTS / multiprocessors(card));
        Self { latency: PRODUCT_START + PRODUCT_TERM * f64::from(depth), busy, ..moving }
    }

    /// The same for work that the card does not overlap with more of its kind.
    pub fn one_at_a_time(self) -> Self {
        Self { latency: 0.0, busy: self.total(), ..self }
    }
}

/// How long `serial` takes to play the blocks of `shape`, `teams` at a time in each of its own.
pub(crate) fn of_playing(card: &Card, serial: Serial, teams: u32, shape: Shape, work: &Workload) -> f64 {
    let turns = shape.blocks().div_ceil((teams * serial.blocks).into()) as f64;
    // Those with which a team finds its next block.
    let own = if turns > 1.0 { if shape.grid[1..] == [1, 1] { 6.0 } else { 16.0 } } else { 2.0 };
    let work = &Workload { instructions: work.instructions + own * shape.threads().div_ceil(32) as f64, ..*work };
    let load = if serial.scope == Scope::Block { NEAR_LOAD } else { FAR_LOAD };
    let used = multiprocessors(card).min(serial.blocks.into()).min(shape.blocks() as f64);
    let bandwidth = LONE_BANDWIDTH.min(BANDWIDTH * multiprocessors(card) / used);
    let thread = (work.path + own) * INSTRUCTION + waiting(work, load);
    turns * thread + throughput(card, work, bandwidth) / used + work.unknown_loops * UNKNOWN_LOOP
}

pub(crate) fn of_barrier(scope: Scope, blocks: u32) -> f64 {
    match scope {
        Scope::Thread => 0.0,
        Scope::Block => 20.0,
        Scope::Cluster => 500.0,
        Scope::Grid => 750.0 + 2.0 * f64::from(blocks),
    }
}

/// Where the first few loads find their data depends on where the work runs. Later ones are in loops, and may hit or
/// miss.
fn waiting(work: &Workload, first_loads: f64) -> f64 {
    let first = work.waits.min(4.0);
    first * first_loads + (work.waits - first) * FAR_LOAD.midpoint(NEAR_LOAD)
}

/// The time that one multiprocessor would need for all of it.
fn throughput(card: &Card, work: &Workload, bandwidth: f64) -> f64 {
    let has_fast_doubles = card.minor == 0 && card.major <= 10;
    let doubles = work.doubles * if has_fast_doubles { ISSUE } else { SLOW_DOUBLE };
    (work.instructions * ISSUE + doubles).max(work.lines * LINE).max(work.bytes / bandwidth)
}

fn multiprocessors(card: &Card) -> f64 {
    card.sm_count.max(1).into()
}
