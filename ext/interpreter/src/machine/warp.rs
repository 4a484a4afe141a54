//! The state of one warp.

use super::barrier::WarpBarrier;
use super::cluster_barrier::WarpClusterBarrier;
use super::collective::Exchange;
use super::grid_barrier::WarpGridBarrier;
use super::paths::{Frame, Path, Paths};
use super::speculative::PendingRead;
use super::undefined::Undefined;
use crate::code::{DecodedFunction, Kernel};
use crate::race::Locks;
use crate::registers::{LANES, Mask, Registers, lanes, poison};

/// CUDA's limit on local memory for one thread.
const MAX_STACK_BYTES: usize = 512 << 10;
const MAX_REGISTERS: usize = 1 << 18;

#[derive(Default)]
pub struct Warp {
    /// Its number within the block.
    pub index: usize,
    /// Its number within the cluster.
    pub id: usize,
    pub registers: Registers,
    pub stack: Stack,
    pub paths: Paths,
    /// The steps whose calls the running lanes are inside, outermost first.
    pub calls: Vec<usize>,
    /// Lanes that have not exited.
    pub live: Mask,
    pub has_started: bool,
    /// Lanes that were spinning, and now let all others run.
    pub yielded: Mask,
    pub barrier: WarpBarrier,
    pub cluster_barrier: WarpClusterBarrier,
    pub grid_barrier: WarpGridBarrier,
    pub exchange: Exchange,
    pub locks: Locks,
    pub spin_detector: SpinDetector,
    pub unconfirmed: Vec<PendingRead>,
    /// `None` until it loads an undefined value.
    pub undefined: Option<Box<Undefined>>,
}

impl Warp {
    /// Puts the warp at the start of the kernel, or returns `None` if its frame does not fit.
    pub fn start(&mut self, kernel: &Kernel) -> Option<()> {
        let (function, lanes) = (&kernel.functions[0], self.live);
        let frame = Frame { stack_top: function.frame_bytes, ..Frame::default() };
        self.enter(frame, function, lanes)?;
        let pc = if lanes & !self.registers.prepared == 0 { kernel.prologue_end } else { 0 };
        self.registers.prepared |= lanes;
        self.paths.push(Path { lanes, pc, frame, callers: Vec::new() });
        (self.has_started, self.spin_detector, self.locks) = (true, SpinDetector::default(), Locks::default());
        self.undefined = None;
        Some(())
    }

    /// Makes room for a new frame, or returns `None` if it does not fit.
    pub fn enter(&mut self, frame: Frame, function: &DecodedFunction, mask: Mask) -> Option<()> {
        let registers = Some(frame.registers + function.registers).filter(|&n| n <= MAX_REGISTERS)?;
        self.registers.reserve(registers)?;
        self.stack.claim(frame.stack_base, frame.stack_top, mask)
    }

    /// Lanes that can run.
    pub fn ready(&self) -> Mask {
        let at_barriers = self.barrier.lanes | self.cluster_barrier.waiting | self.grid_barrier.waiting;
        self.live & !(self.yielded | at_barriers | self.exchange.waiting)
    }
}

/// Local memory, with each lane's stack `stride` bytes after the last.
#[derive(Default)]
pub struct Stack {
    pub bytes: Vec<u8>,
    pub stride: usize,
}

impl Stack {
    /// Readies `start..end` of each lane's stack, or returns `None` if that is too much.
    pub fn claim(&mut self, start: usize, end: usize, mask: Mask) -> Option<()> {
        if end > MAX_STACK_BYTES {
            return None;
        }
        if end > self.stride {
            // The odd cache line keeps the lanes' stacks out of one another's cache sets.
            let stride = end.next_power_of_two() + 64;
            let mut bytes = bytemuck::allocation::try_zeroed_vec(stride * LANES).ok()?;
            for lane in 0..LANES {
                bytes[lane * stride..][..self.stride].copy_from_slice(self.lane(lane));
            }
            *self = Stack { bytes, stride };
        }
        if start < end {
            lanes(mask).for_each(|lane| poison(&mut self.lane(lane)[start..end]));
        }
        Some(())
    }

    pub fn lane(&mut self, lane: usize) -> &mut [u8] {
        &mut self.bytes[lane * self.stride..][..self.stride]
    }
}

/// Notices loops that wait for another thread. Yielding in every loop would be simpler, but
/// would keep lanes from reconverging after it as they do on a GPU.
#[derive(Default)]
pub struct SpinDetector {
    /// A hash of what volatile loads and atomics have returned in this turn of the loop.
    seen: u64,
    recent: [u64; 4],
    repeats: u32,
    turns: u32,
    /// Whether another block could be what the warp waits for.
    pub polled_global: bool,
}

impl SpinDetector {
    const MAX_REPEATS: u32 = 4;
    /// For loops that wait in a way that the hash does not show.
    const MAX_TURNS: u32 = 1 << 16;

    pub fn observe(&mut self, address: u64, value: u64) {
        let mixed = self.seen.rotate_left(23) ^ address.rotate_left(32) ^ value;
        self.seen = mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
    }

    /// Makes the next backward branch yield.
    pub fn give_up(&mut self) {
        self.turns = Self::MAX_TURNS;
    }

    /// Counts a backward branch, and returns whether the lanes that took it should yield.
    #[inline]
    pub fn is_spinning(&mut self) -> bool {
        self.turns += 1;
        let seen = std::mem::take(&mut self.seen);
        if seen != 0 && self.recent.contains(&seen) {
            self.repeats += 1;
        } else if seen != 0 {
            self.recent[self.turns as usize % 4] = seen;
            self.repeats = 0;
        }
        let is_spinning = self.repeats >= Self::MAX_REPEATS || self.turns >= Self::MAX_TURNS;
        if is_spinning {
            (self.repeats, self.turns) = (0, 0);
        }
        is_spinning
    }
}
