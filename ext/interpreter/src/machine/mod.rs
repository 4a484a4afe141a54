//! The state of a running launch, from the grid down to a warp's paths.

mod access;
mod allocation_cache;
mod barrier;
mod block;
mod call;
mod cluster;
mod cluster_barrier;
mod collective;
mod diagnosis;
mod findings;
mod first_access;
mod grid_barrier;
mod paths;
mod printf;
mod races;
mod run;
mod runtime;
mod slices;
mod speculative;
mod undefined;
mod warp;

use std::sync::Arc;

pub use access::{Pointer, Request, Space, little_endian};
pub use barrier::{Arrival, BARRIERS};
pub use cluster::{Cluster, Progress};
pub use collective::{Collective, Reduction, Shuffle};
pub use first_access::FirstAccess;
pub use runtime::RuntimeFunction;
pub use speculative::SpeculativeRead;

use crate::code::Kernel;
use crate::marks::Marks;
use crate::race::{GlobalMemory, RaceDetector};
use crate::registers::{LANES, Row};
use crate::{Host, Launch, Memory};

/// Everything that an instruction can reach.
pub struct Context<'a> {
    pub warp: &'a mut warp::Warp,
    pub block: &'a BlockPlace,
    pub cluster: &'a mut ClusterState,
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
    /// The blocks of a cluster. A launch without clusters has clusters of one block.
    pub cluster: [u32; 3],
    /// How much of a cluster's storage each block has.
    pub block_shared_bytes: usize,
    pub workspace: grid_barrier::Workspace,
    /// `%tid` for each warp of a block.
    pub thread_indexes: Vec<[Row; 3]>,
    pub allocations: allocation_cache::AllocationCache,
    pub findings: findings::Findings,
    pub first_accesses: Vec<FirstAccess>,
    pub races: GlobalMemory,
    /// How many clusters have started.
    pub started: u64,
    pub executed: u64,
    /// The value of `executed` at which to stop for now.
    pub pause_at: u64,
    /// The sum of every `nanosleep`.
    pub slept: u64,
}

#[derive(Clone, Copy)]
pub struct BlockPlace {
    pub index: [u32; 3],
    /// Its number within its cluster.
    pub rank: usize,
}

/// What all the warps of a cluster share.
pub struct ClusterState {
    /// The index of its first block.
    pub origin: [u32; 3],
    /// The shared memory of each block, by rank.
    pub shared: Vec<u8>,
    /// Those of `shared`, if the launch is sanitized.
    pub marks: Marks,
    pub races: RaceDetector,
    pub barrier: cluster_barrier::ClusterBarrier,
    /// One bit for each block that has exited.
    pub exited: u32,
    /// Whether a thread has made a strong read of global memory in this round.
    pub has_polled: bool,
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
        let dynamic_start = kernel.shared.last().map_or(0, |region| region.offset);
        Grid {
            cluster: launch.cluster.unwrap_or([1; 3]),
            block_shared_bytes: (dynamic_start + launch.dynamic_shared_bytes as usize).next_multiple_of(32),
            allocations: allocation_cache::AllocationCache::new(launch.is_sanitized),
            kernel,
            launch,
            workspace: Default::default(),
            thread_indexes,
            findings: Default::default(),
            first_accesses: Vec::new(),
            races: GlobalMemory::default(),
            started: 0,
            executed: 0,
            pause_at: 0,
            slept: 0,
        }
    }

    pub fn cluster_blocks(&self) -> usize {
        self.cluster.iter().product::<u32>() as usize
    }

    /// The index of block `rank` of the cluster whose first block is `origin`.
    pub fn block_index(&self, [x, y, z]: [u32; 3], rank: usize) -> [u32; 3] {
        let (rank, [width, height, _]) = (rank as u32, self.cluster);
        if rank == 0 { [x, y, z] } else { [x + rank % width, y + rank / width % height, z + rank / width / height] }
    }

    /// The index of the block that was the `number`th to start.
    pub fn block_numbered(&self, number: u64) -> [u32; 3] {
        let blocks = self.cluster_blocks() as u64;
        let mut rest = number / blocks;
        let origin = [0, 1, 2].map(|axis| {
            let clusters = u64::from(self.launch.grid[axis] / self.cluster[axis]);
            let index = rest % clusters;
            rest /= clusters;
            index as u32 * self.cluster[axis]
        });
        self.block_index(origin, (number % blocks) as usize)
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
