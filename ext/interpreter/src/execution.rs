//! One launch, and the scheduling of its blocks.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::machine::{Block, Grid, Progress};
use crate::{Fault, Footprint, Memory, Module};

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
    pub dynamic_shared_bytes: u32,
    /// The arguments, laid out as the kernel's signature says.
    pub parameters: Vec<u8>,
    pub sm_count: u32,
    /// How many warp-level instructions the launch may execute.
    pub budget: u64,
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
/// Blocks run one after another. Only when a block spins on global memory does another start
/// beside it, up to as many as the card could hold.
pub struct Execution {
    grid: Grid,
    /// The front one is running.
    resident: VecDeque<Block>,
    max_resident: usize,
    /// The first block that has not started.
    next: Option<[u32; 3]>,
    fault: Option<Fault>,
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
        let per_sm = (THREADS_PER_SM / threads as usize)
            .min(BLOCKS_PER_SM)
            .min((SHARED_BYTES_PER_SM / shared.max(1)).max(1) as usize);
        Ok(Execution {
            resident: VecDeque::new(),
            max_resident: per_sm * launch.sm_count.max(1) as usize,
            next: (!launch.grid.contains(&0)).then_some([0; 3]),
            fault: None,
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

    /// The global bytes that the launch has touched.
    pub fn into_footprint(self) -> Footprint {
        self.grid.allocations.footprint()
    }

    fn run(&mut self, memory: &mut Memory, host: &mut dyn Host) -> Result<bool, Fault> {
        if self.resident.is_empty() {
            self.admit();
        }
        while let Some(block) = self.resident.front_mut() {
            match block.run(&mut self.grid, memory, host)? {
                Progress::Paused => return Ok(false),
                Progress::Stalled => {
                    self.resident.rotate_left(1);
                    self.admit();
                }
                Progress::Finished => match take_next(&mut self.next, self.grid.launch.grid) {
                    Some(index) => block.start(&self.grid, index),
                    None => drop(self.resident.pop_front()),
                },
            }
        }
        Ok(true)
    }

    fn admit(&mut self) {
        if self.resident.len() < self.max_resident
            && let Some(index) = take_next(&mut self.next, self.grid.launch.grid)
        {
            let mut block = Block::new(&self.grid);
            block.start(&self.grid, index);
            self.resident.push_front(block);
        }
    }
}

fn take_next(next: &mut Option<[u32; 3]>, [width, height, depth]: [u32; 3]) -> Option<[u32; 3]> {
    let index @ [x, y, z] = (*next)?;
    *next = if x + 1 < width {
        Some([x + 1, y, z])
    } else if y + 1 < height {
        Some([0, y + 1, z])
    } else {
        (z + 1 < depth).then_some([0, 0, z + 1])
    };
    Some(index)
}
