//! One launch, and the scheduling of its clusters.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::address::MAX_CLUSTER_BLOCKS;
use crate::machine::{Cluster, Grid, Progress};
use crate::{Fault, FaultKind, Finding, FindingKind, FirstAccess, Footprint, Memory, Module};

const MAX_BLOCK_THREADS: u64 = 1024;
const THREADS_PER_SM: usize = 2048;
const BLOCKS_PER_SM: usize = 32;
const SHARED_BYTES_PER_SM: u64 = 228 << 10;

/// What to run.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The kernel's name in the PTX.
    pub symbol: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The blocks of a cluster, if the launch or the kernel gives any.
    pub cluster: Option<[u32; 3]>,
    /// Whether it has a workspace for `grid.sync()`. All its blocks can then be resident.
    pub is_cooperative: bool,
    pub dynamic_shared_bytes: u32,
    /// The arguments, laid out as the kernel's signature says.
    pub parameters: Vec<u8>,
    pub sm_count: u32,
    /// How many warp-level instructions the launch may execute.
    pub budget: u64,
    /// Whether to look for [`Finding`]s.
    pub is_sanitized: bool,
    /// Within an allocation that has any of these, the kernel may touch nothing else.
    pub slices: Vec<Slice>,
}

/// The memory that a kernel was given through one pointer.
#[derive(Clone, Debug)]
pub struct Slice {
    /// Counted from 1.
    pub argument: usize,
    pub addresses: Range<u64>,
    /// Whether the kernel has any load through that pointer.
    pub may_read: bool,
    pub may_write: bool,
}

/// What a kernel can ask of the world outside memory.
pub trait Host {
    /// `cudaGraphSetConditional`. Returning false, for an unknown handle, faults the launch.
    fn set_conditional(&mut self, handle: u64, value: u32) -> bool;
    /// The output of one thread's `printf`.
    fn print(&mut self, text: &[u8]);
}

/// A launch in progress.
///
/// Clusters, which are most often single blocks, run one after another. Only when one spins on global memory or waits
/// in `grid.sync()` does another start beside it, up to as many as the card could hold.
pub struct Execution {
    grid: Grid,
    /// The front one is running.
    resident: VecDeque<Cluster>,
    max_resident: usize,
    /// The first block of the first cluster that has not started.
    next: Option<[u32; 3]>,
    /// How many clusters in a row have had a turn, and could not run at all.
    blocked_turns: usize,
    fault: Option<Fault>,
    /// Uses of uninitialized values wait for the end, since a race that is yet to be found may be their cause.
    held: Vec<Finding>,
}

impl Execution {
    /// Prepares a launch, decoding its kernel if this is the first. It runs nothing.
    pub fn start(module: &Arc<Module>, launch: Launch) -> Result<Execution, Fault> {
        let kernel = module.kernel(&launch.symbol)?;
        let refuse = |why: String| Err(Fault::invalid(format!("kernel {} {why}", kernel.name)));
        let threads = launch.block.iter().fold(1u64, |all, &n| all.saturating_mul(n.into()));
        if !(1..=MAX_BLOCK_THREADS).contains(&threads) {
            return refuse(format!("cannot run {threads} threads in a block"));
        }
        let (given, needed) = (launch.parameters.len(), kernel.parameter_bytes());
        if given < needed {
            return refuse(format!("takes {needed} bytes of arguments, but was given {given}"));
        }
        let shared = kernel.static_shared_bytes + u64::from(launch.dynamic_shared_bytes);
        if shared > crate::address::SHARED_STRIDE / 2 {
            return refuse(format!("cannot have {shared} bytes of shared memory"));
        }
        let cluster = launch.cluster.unwrap_or([1; 3]);
        let blocks = cluster.iter().fold(1usize, |all, &n| all.saturating_mul(n as usize));
        if !(1..=MAX_CLUSTER_BLOCKS).contains(&blocks)
            || (0..3).any(|axis| !launch.grid[axis].is_multiple_of(cluster[axis]))
        {
            return refuse(format!("cannot run a grid of {:?} in clusters of {cluster:?}", launch.grid));
        }
        let per_sm = (THREADS_PER_SM / threads as usize)
            .min(BLOCKS_PER_SM)
            .min((SHARED_BYTES_PER_SM / shared.max(1)).max(1) as usize);
        let room = (per_sm * launch.sm_count as usize / blocks).max(1);
        Ok(Execution {
            resident: VecDeque::new(),
            max_resident: if launch.is_cooperative { usize::MAX } else { room },
            blocked_turns: 0,
            next: (!launch.grid.contains(&0)).then_some([0; 3]),
            fault: None,
            held: Vec::new(),
            grid: Grid::new(kernel, launch),
        })
    }

    /// Runs about `slice` warp instructions, and returns whether the launch has finished.
    /// After a fault, every call returns that fault.
    pub fn advance(&mut self, memory: &mut Memory, host: &mut dyn Host, slice: u64) -> Result<bool, Fault> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        self.grid.pause_at = self.grid.executed.saturating_add(slice.max(1)).min(self.grid.launch.budget);
        self.run(memory, host).inspect_err(|fault| self.fault = Some(fault.clone()))
    }

    /// The warp instructions executed so far.
    pub fn executed(&self) -> u64 {
        self.grid.executed
    }

    /// What has been found since the last call. A launch has one finding of each kind for each instruction.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        let mut found = std::mem::take(&mut self.grid.findings.new);
        self.held.extend(found.extract_if(.., |finding| finding.kind == FindingKind::Uninitialized));
        if self.fault.as_ref().map_or(self.resident.is_empty(), |fault| fault.kind != FaultKind::SharedRace) {
            found.append(&mut self.held);
        }
        found
    }

    /// For each allocation, its first access of each kind. Only a launch that is sanitized has any.
    pub fn take_first_accesses(&mut self) -> Vec<FirstAccess> {
        std::mem::take(&mut self.grid.first_accesses)
    }

    /// The global bytes that the launch has touched.
    pub fn into_footprint(self) -> Footprint {
        self.grid.allocations.footprint()
    }

    fn run(&mut self, memory: &mut Memory, host: &mut dyn Host) -> Result<bool, Fault> {
        if self.resident.is_empty() {
            self.admit();
        }
        while let Some(cluster) = self.resident.front_mut() {
            let before = self.grid.executed;
            let progress = cluster.run(&mut self.grid, memory, host)?;
            let is_stuck = matches!(progress, Progress::Blocked) && self.grid.executed == before;
            self.blocked_turns = if is_stuck { self.blocked_turns + 1 } else { 0 };
            match progress {
                Progress::Paused => return Ok(false),
                // All clusters leave a barrier before any reaches the next. A late one would otherwise read a count
                // that an early one had added to again, and so be ordered after all that it did in between.
                Progress::Polled if self.next.is_none() => self.resident.rotate_left(1),
                Progress::Polled => {}
                Progress::Stalled | Progress::Blocked => {
                    self.resident.rotate_left(1);
                    self.admit();
                    self.check_grid_barrier()?;
                }
                Progress::Finished => match take_next(&mut self.next, &self.grid) {
                    Some(origin) => cluster.start(&mut self.grid, origin),
                    None => drop(self.resident.pop_front()),
                },
            }
        }
        Ok(true)
    }

    fn admit(&mut self) {
        if self.resident.len() < self.max_resident
            && let Some(origin) = take_next(&mut self.next, &self.grid)
        {
            let mut cluster = Cluster::new(&self.grid);
            cluster.start(&mut self.grid, origin);
            self.resident.push_front(cluster);
        }
    }

    fn check_grid_barrier(&self) -> Result<(), Fault> {
        if self.blocked_turns < self.resident.len() {
            return Ok(());
        }
        let arrived = self.resident.iter().map(Cluster::blocks_at_grid_barrier).sum();
        self.resident.iter().find_map(|cluster| cluster.grid_deadlock(&self.grid, arrived)).map_or(Ok(()), Err)
    }
}

fn take_next(next: &mut Option<[u32; 3]>, grid: &Grid) -> Option<[u32; 3]> {
    let (origin @ [x, y, z], [width, height, depth], step) = ((*next)?, grid.launch.grid, grid.cluster);
    *next = if x + step[0] < width {
        Some([x + step[0], y, z])
    } else if y + step[1] < height {
        Some([0, y + step[1], z])
    } else {
        (z + step[2] < depth).then_some([0, 0, z + step[2]])
    };
    Some(origin)
}
