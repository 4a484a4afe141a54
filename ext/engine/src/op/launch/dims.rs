//! The grid, the block and the shared memory of a launch, held to the limits of the card and of the kernel.

use crate::op::{Extent, Scalar};
use crate::{Kernel, Result};

pub(super) const DEFAULT_BLOCK: u32 = 256;
const WARP: u64 = 32;
const MAX_GRID: [u64; 3] = [i32::MAX as u64, 65_535, 65_535];
const MAX_BLOCK: [u64; 3] = [1024, 1024, 64];

/// What the sizes of a launch come to. `grid[0]` is 0 when there are no threads.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct LaunchDims {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl LaunchDims {
    /// From the keywords, of which those that were not given are empty.
    pub(super) fn new(kernel: &Kernel, [grid, block, threads]: [&Extent; 3], shared: Option<Scalar>) -> Result<Self> {
        let (grid, block) = match (threads.is_empty(), grid.is_empty(), block.is_empty()) {
            (false, true, _) => covering(threads, block, kernel)?,
            (false, false, _) => bail!(Argument, "give threads: or grid:, not both"),
            (true, false, false) => (dimensions("grid:", grid, MAX_GRID)?, dimensions("block:", block, MAX_BLOCK)?),
            (true, ..) => bail!(Argument, "give grid: and block:, or threads:"),
        };
        let (threads, most) = (block.iter().product::<u32>(), kernel.function().max_threads);
        if threads > most {
            bail!(Argument, "block: {block:?} has {threads} threads, but this kernel allows at most {most}");
        }
        if let Some(required) = kernel.signature().required_block.filter(|required| *required != block) {
            bail!(Argument, "block: must be {required:?}, as the kernel declares, not {block:?}");
        }
        Ok(Self { grid, block, shared_bytes: shared_bytes(shared, kernel)? })
    }

    /// One block of any size that the card takes, whatever the kernel allows.
    pub(super) fn of_block(kernel: &Kernel, block: &Extent, shared: Option<Scalar>) -> Result<Self> {
        if block.is_empty() {
            bail!(Type, "block: must be an Integer or an Array, not nil");
        }
        let block = dimensions("block:", block, MAX_BLOCK)?;
        let (threads, most) = (block.iter().product::<u32>(), MAX_BLOCK[0]);
        if u64::from(threads) > most {
            bail!(Argument, "block: {block:?} has {threads} threads, but a block has at most {most}");
        }
        Ok(Self { grid: [1; 3], block, shared_bytes: shared_bytes(shared, kernel)? })
    }

    pub(crate) fn threads(self) -> u128 {
        self.grid.into_iter().chain(self.block).map(u128::from).product()
    }
}

fn covering(threads: &Extent, block: &Extent, kernel: &Kernel) -> Result<([u32; 3], [u32; 3])> {
    let (sizes, rank) = (thread_counts(threads)?, threads.len());
    let block = match kernel.signature().required_block {
        _ if !block.is_empty() => dimensions("block:", block, MAX_BLOCK)?,
        Some(required) => required,
        None => default_block(sizes, kernel.function().max_threads),
    };
    if block[rank..].iter().any(|size| *size != 1) {
        let covered = if rank == 1 { "one dimension" } else { "two dimensions" };
        bail!(Argument, "threads: covers {covered}, but the block is {block:?}; give threads: a size for each");
    }
    if sizes.contains(&0) {
        return Ok(([0, 1, 1], block));
    }
    let mut grid = [1; 3];
    for axis in 0..rank {
        let (threads, size, most) = (sizes[axis], block[axis], MAX_GRID[axis]);
        let blocks = threads.div_ceil(size.max(1).into());
        if blocks > most {
            bail!(Argument, "threads: {threads} needs {blocks} blocks of {size}, over the limit of {most}");
        }
        grid[axis] = blocks as u32;
    }
    Ok((grid, block))
}

pub(super) fn thread_counts(threads: &Extent) -> Result<[u64; 3]> {
    sizes("threads:", threads, |axis| 0..=MAX_GRID[axis] * MAX_BLOCK[axis])
}

/// Rows are a warp wide, so that neighbouring threads touch neighbouring memory. They widen if there are too few rows.
pub(super) fn default_block(threads: [u64; 3], max_threads: u32) -> [u32; 3] {
    let (room, [width, height, depth]) = (u64::from(max_threads.clamp(1, DEFAULT_BLOCK)), threads.map(|it| it.max(1)));
    let row = width.min(WARP).min(room);
    let rows = height.min(room / row);
    let layers = depth.min(room / row / rows).min(MAX_BLOCK[2]);
    [width.min(room / rows / layers), rows, layers].map(|size| size as u32)
}

fn shared_bytes(bytes: Option<Scalar>, kernel: &Kernel) -> Result<u32> {
    let Some(bytes) = bytes else { return Ok(0) };
    let card = kernel.program().device().card();
    let room = card.shared_memory_per_block.saturating_sub(kernel.function().static_shared_bytes);
    Ok(bytes.number.count("shared_memory:", 0..=room.into())? as u32)
}

pub(super) fn dimensions(keyword: &str, extent: &Extent, limits: [u64; 3]) -> Result<[u32; 3]> {
    Ok(sizes(keyword, extent, |axis| 1..=limits[axis])?.map(|size| size as u32))
}

fn sizes(keyword: &str, extent: &Extent, range: impl Fn(usize) -> std::ops::RangeInclusive<u64>) -> Result<[u64; 3]> {
    if extent.len() > 3 {
        bail!(Argument, "{keyword} takes up to three dimensions, not {}", extent.len());
    }
    let mut sizes = [1; 3];
    for (axis, scalar) in extent.iter().enumerate() {
        sizes[axis] = scalar.number.count(keyword, range(axis))?;
    }
    Ok(sizes)
}
