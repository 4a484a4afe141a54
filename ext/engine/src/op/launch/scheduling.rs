//! How the card places the blocks of a launch: all at once, in clusters, or ahead of other work.

use ptx::GridSync;

use super::dims::{LaunchDims, dimensions};
use crate::op::{Extent, Scalar};
use crate::{Error, Kernel, Number, Result};

/// What the driver calls a launch's attributes.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Scheduling {
    pub is_cooperative: bool,
    /// As it was given or compiled in.
    pub cluster: Option<[u32; 3]>,
    /// Lower numbers go first.
    pub priority: Option<i32>,
}

impl Scheduling {
    /// The driver takes any `int`, and clamps it to the card's range.
    pub fn priority_of(number: Number) -> Result<i32> {
        match number.integer(i32::MIN.into()..=i32::MAX.into()) {
            Ok(priority) => Ok(priority as i32),
            Err(Error::Range(text)) => bail!(Argument, "priority: {text}"),
            Err(other) => Err(other.about("priority:")),
        }
    }

    pub(super) fn new(
        kernel: &Kernel,
        is_cooperative: bool,
        cluster: &Extent,
        priority: Option<Scalar>,
    ) -> Result<Self> {
        let priority = priority.map(|priority| Self::priority_of(priority.number)).transpose()?;
        Ok(Self { is_cooperative, cluster: cluster_size(kernel, cluster)?, priority })
    }

    /// The grid in blocks. A kernel with `__block_size__` may be given it in clusters.
    pub fn blocks(self, kernel: &Kernel, grid: [u32; 3]) -> [u32; 3] {
        match self.cluster.filter(|_| kernel.signature().clustering.grid_counts_clusters) {
            Some(cluster) => [0, 1, 2].map(|axis| grid[axis].saturating_mul(cluster[axis])),
            None => grid,
        }
    }

    pub(super) fn check(self, kernel: &Kernel, dims: LaunchDims) -> Result<()> {
        let grid = self.blocks(kernel, dims.grid);
        if grid[0] == 0 {
            return Ok(());
        }
        if let Some(cluster) = self.cluster.filter(|it| (0..3).any(|axis| !grid[axis].is_multiple_of(it[axis]))) {
            bail!(Argument, "the grid of {grid:?} blocks is not a whole number of clusters of {cluster:?}");
        }
        if self.is_cooperative {
            return self.check_resident(
                kernel,
                dims,
                kernel.resident_limit(dims.block, dims.shared_bytes, self.cluster),
            );
        }
        if kernel.signature().grid_sync == GridSync::Always {
            bail!(Argument, "it calls grid.sync(), which traps unless it is launched with cooperative: true");
        }
        Ok(())
    }

    /// Refuses a grid of more than `resident` blocks.
    pub fn check_resident(self, kernel: &Kernel, dims: LaunchDims, resident: u32) -> Result<()> {
        let blocks: u128 = self.blocks(kernel, dims.grid).into_iter().map(u128::from).product();
        if blocks > resident.into() {
            let (threads, shared) = (dims.block.iter().product::<u32>(), dims.shared_bytes);
            let shared =
                if shared > 0 { format!(" and {shared} bytes of dynamic shared memory") } else { String::new() };
            let clusters = self.cluster.map(|cluster| format!(", in clusters of {cluster:?}")).unwrap_or_default();
            bail!(
                Argument,
                "all {blocks} blocks of a cooperative grid must be resident at once, but {} holds {resident} with \
                 {threads} threads{shared} each{clusters}. Kernel#resident_blocks gives the limit",
                kernel.program().device().card().name
            );
        }
        Ok(())
    }
}

fn cluster_size(kernel: &Kernel, given: &Extent) -> Result<Option<[u32; 3]>> {
    let (declared, card) = (kernel.signature().clustering, kernel.program().device().card());
    let given = (!given.is_empty()).then(|| dimensions("cluster:", given, [u16::MAX.into(); 3])).transpose()?;
    let cluster = match (given, kernel.function().compiled_cluster()) {
        (Some(given), Some(compiled)) if given != compiled => {
            bail!(Argument, "cluster: must be {compiled:?}, as the kernel's __cluster_dims__ declares, not {given:?}")
        }
        (Some(cluster), _) | (_, Some(cluster)) => cluster,
        // The driver refuses to launch such a kernel with no size at all.
        (None, None) => return Ok(declared.is_explicit.then_some([1; 3])),
    };
    let blocks = cluster.into_iter().map(u64::from).fold(1, u64::saturating_mul);
    let (name, major, minor) = (&card.name, card.major, card.minor);
    match (card.max_cluster_blocks(), declared.max_blocks.filter(|most| *most > 0)) {
        (1, _) if blocks == 1 => Ok(None),
        (1, _) => bail!(Argument, "cluster: needs compute capability 9.0 (sm_90), but {name} has {major}.{minor}"),
        (most, _) if blocks > most => {
            bail!(Argument, "a cluster of {cluster:?} has {blocks} blocks, but {name} allows at most {most}")
        }
        (_, Some(most)) if blocks > most.into() => {
            bail!(Argument, "a cluster of {cluster:?} has {blocks} blocks, but this kernel allows at most {most}")
        }
        _ => Ok(Some(cluster)),
    }
}
