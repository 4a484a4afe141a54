//! The keywords of a launch, held to the limits of the card and of the kernel.

use triomphe::Arc;

use crate::op::{Extent, Keyword, Scalar, Setting, Settings, Type};
use crate::{Kernel, Number, Result};

const DEFAULT_BLOCK: u64 = 256;
const MAX_GRID: [u64; 3] = [i32::MAX as u64, 65_535, 65_535];
const MAX_BLOCK: [u64; 3] = [1024, 1024, 64];

/// The keywords of a launch, as they were given.
#[derive(Clone, Default)]
pub struct LaunchOptions {
    grid: Extent,
    block: Extent,
    threads: Option<Scalar>,
    shared_memory: Option<Scalar>,
}

/// What a [`LaunchOptions`] comes to. `grid[0]` is 0 when there are no threads.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct LaunchDims {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// A kernel and options that suit it. Launches that differ only in their arguments can share one.
pub struct ConfiguredKernel {
    pub kernel: Kernel,
    pub dims: LaunchDims,
    pub(super) options: LaunchOptions,
    pub(super) has_params: bool,
}

impl ConfiguredKernel {
    pub fn new(kernel: Kernel, options: LaunchOptions) -> Result<Arc<Self>> {
        let dims = options.resolve(&kernel).map_err(|error| error.about(format_args!("{}:", kernel.name())))?;
        let has_params = options.scalars().any(|scalar| scalar.param.is_some());
        Ok(Arc::new(Self { kernel, dims, options, has_params }))
    }

    /// Whether a back end would launch both in just the same way.
    pub(super) fn runs_as(&self, other: &Self) -> bool {
        self.kernel.identity() == other.kernel.identity() && self.dims == other.dims
    }

    /// What a node's readers give.
    pub(super) fn report(&self) -> Settings {
        let scalar = |size: u32| Scalar::from(Number::Signed(size.into()));
        let extent = |sizes: [u32; 3]| Setting::Extent(sizes.into_iter().map(scalar).collect());
        let LaunchDims { grid, block, shared_bytes } = self.dims;
        let threads = self.options.threads.map(|threads| ("threads", Setting::Scalar(threads.number.into())));
        let shared_memory = Setting::Scalar(scalar(shared_bytes));
        Settings::from([("grid", extent(grid)), ("block", extent(block)), ("shared_memory", shared_memory)])
            .merged(threads)
    }
}

impl LaunchDims {
    pub(crate) fn threads(self) -> u128 {
        self.grid.into_iter().chain(self.block).map(u128::from).product()
    }
}

impl LaunchOptions {
    pub const KEYWORDS: [Keyword; 4] = [
        Keyword::new("grid", Type::Extent, "grid:"),
        Keyword::new("block", Type::Extent, "block:"),
        Keyword::new("threads", Type::Length, "threads:"),
        Keyword::new("shared_memory", Type::OptionalScalar, "shared_memory:"),
    ];

    pub fn take_from(settings: &mut Settings) -> Self {
        Self {
            grid: settings.extent("grid").unwrap_or_default(),
            block: settings.extent("block").unwrap_or_default(),
            threads: settings.scalar("threads").ok(),
            shared_memory: settings.scalar("shared_memory").ok(),
        }
    }

    pub(super) fn scalars(&self) -> impl Iterator<Item = Scalar> {
        self.grid.iter().chain(&self.block).copied().chain(self.threads).chain(self.shared_memory)
    }

    pub(super) fn scalars_mut(&mut self) -> impl Iterator<Item = &mut Scalar> {
        self.grid.iter_mut().chain(&mut self.block).chain(&mut self.threads).chain(&mut self.shared_memory)
    }

    /// `grid` and `threads` replace each other.
    pub(super) fn overridden_by(&self, mut new: Self) -> Self {
        if new.grid.is_empty() && new.threads.is_none() {
            (new.grid, new.threads) = (self.grid.clone(), self.threads);
        }
        if new.block.is_empty() {
            new.block = self.block.clone();
        }
        if let (true, None, Some(threads)) = (new.block.is_empty(), new.threads, self.threads) {
            let chosen = threads.number.count("threads:", 1..=DEFAULT_BLOCK).unwrap_or(DEFAULT_BLOCK);
            new.block.push(Number::Signed(chosen as i64).into());
        }
        new.shared_memory = new.shared_memory.or(self.shared_memory);
        new
    }

    fn resolve(&self, kernel: &Kernel) -> Result<LaunchDims> {
        let (grid, block) = match (self.threads, self.grid.is_empty(), self.block.is_empty()) {
            (Some(threads), true, _) => self.covering(threads, kernel)?,
            (Some(_), false, _) => bail!(Argument, "give threads: or grid:, not both"),
            (None, false, false) => {
                (dimensions("grid:", &self.grid, MAX_GRID)?, dimensions("block:", &self.block, MAX_BLOCK)?)
            }
            (None, ..) => bail!(Argument, "give grid: and block:, or threads:"),
        };
        let (threads, most) = (block.iter().product::<u32>(), kernel.function().max_threads);
        if threads > most {
            bail!(Argument, "block: {block:?} has {threads} threads, but this kernel allows at most {most}");
        }
        if let Some(required) = kernel.signature().required_block.filter(|required| *required != block) {
            bail!(Argument, "block: must be {required:?}, as the kernel declares, not {block:?}");
        }
        Ok(LaunchDims { grid, block, shared_bytes: self.shared_bytes(kernel)? })
    }

    fn covering(&self, threads: Scalar, kernel: &Kernel) -> Result<([u32; 3], [u32; 3])> {
        let threads = threads.number.count("threads:", 0..=MAX_GRID[0] * MAX_BLOCK[0])?;
        let block = if self.block.is_empty() {
            let width = threads.min(DEFAULT_BLOCK).min(kernel.function().max_threads.into()).max(1);
            kernel.signature().required_block.unwrap_or([width as u32, 1, 1])
        } else {
            dimensions("block:", &self.block, MAX_BLOCK)?
        };
        if block[1..] != [1, 1] {
            bail!(Argument, "threads: covers one dimension, but the block is {block:?}; give grid: instead");
        }
        let blocks = threads.div_ceil(block[0].max(1).into());
        if blocks > MAX_GRID[0] {
            bail!(
                Argument,
                "threads: {threads} needs {blocks} blocks of {}, over the limit of {}",
                block[0],
                MAX_GRID[0]
            );
        }
        Ok(([blocks as u32, 1, 1], block))
    }

    fn shared_bytes(&self, kernel: &Kernel) -> Result<u32> {
        let Some(bytes) = self.shared_memory else { return Ok(0) };
        let card = kernel.program().device().card();
        let room = card.shared_memory_per_block.saturating_sub(kernel.function().static_shared_bytes);
        Ok(bytes.number.count("shared_memory:", 0..=room.into())? as u32)
    }
}

fn dimensions(keyword: &str, extent: &Extent, limits: [u64; 3]) -> Result<[u32; 3]> {
    if extent.len() > 3 {
        bail!(Argument, "{keyword} takes up to three dimensions, not {}", extent.len());
    }
    let mut sizes = [1; 3];
    for (axis, scalar) in extent.iter().enumerate() {
        sizes[axis] = scalar.number.count(keyword, 1..=limits[axis])? as u32;
    }
    Ok(sizes)
}
