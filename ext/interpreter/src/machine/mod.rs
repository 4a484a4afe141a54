//! The state of a running launch, from the grid down to a warp's paths.

mod access;
mod allocation_cache;
mod barrier;
mod block;
mod call;
mod collective;
mod diagnosis;
mod paths;
mod printf;
mod run;
mod runtime;
mod speculative;
mod warp;

use std::sync::Arc;

pub use access::{Pointer, Request, Space, little_endian};
pub use barrier::{Arrival, BARRIERS};
pub use block::{Block, Progress};
pub use collective::{Collective, Reduction, Shuffle};
pub use runtime::RuntimeFunction;
pub use speculative::SpeculativeRead;

use crate::code::Kernel;
use crate::race::RaceDetector;
use crate::registers::{LANES, Row};
use crate::{Host, Launch, Memory};

/// Everything that an instruction can reach.
pub struct Context<'a> {
    pub warp: &'a mut warp::Warp,
    pub block: &'a mut BlockState,
    pub grid: &'a mut Grid,
    pub memory: &'a mut Memory,
    pub host: &'a mut dyn Host,
    /// The running lanes' frame.
    pub frame: paths::Frame,
    pub pc: usize,
}

/// What all the blocks of a launch share.
pub struct Grid {
    pub kernel: Arc<Kernel>,
    pub launch: Launch,
    /// `%tid` for each warp of a block.
    pub thread_indexes: Vec<[Row; 3]>,
    pub allocations: allocation_cache::AllocationCache,
    pub executed: u64,
    /// The value of `executed` at which to stop for now.
    pub pause_at: u64,
    /// The sum of every `nanosleep`.
    pub slept: u64,
}

/// What all the warps of a block share.
pub struct BlockState {
    pub index: [u32; 3],
    pub shared: Vec<u8>,
    pub races: RaceDetector,
}

impl Grid {
    pub fn new(kernel: Arc<Kernel>, launch: Launch) -> Grid {
        let [width, height, depth] = launch.block.map(u64::from);
        let warps = ((width * height * depth) as usize).div_ceil(LANES);
        let mut thread_indexes = vec![[[0; LANES]; 3]; warps];
        let (mut x, mut y, mut z) = (0, 0, 0);
        for [xs, ys, zs] in &mut thread_indexes {
            for lane in 0..LANES {
                (xs[lane], ys[lane], zs[lane]) = (x, y, z);
                x += 1;
                if x == width {
                    (x, y, z) = if y + 1 == height { (0, 0, z + 1) } else { (0, y + 1, z) };
                }
            }
        }
        Grid { kernel, launch, thread_indexes, allocations: Default::default(), executed: 0, pause_at: 0, slept: 0 }
    }

    pub fn block_threads(&self) -> usize {
        self.launch.block.iter().product::<u32>() as usize
    }

    /// "thread (x,y,z)" for the thread with this number in its block.
    pub fn name_thread(&self, thread: usize) -> String {
        let [x, y, z] = self.thread_indexes[thread / LANES].each_ref().map(|row| row[thread % LANES]);
        format!("thread ({x},{y},{z})")
    }
}
