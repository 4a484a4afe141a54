//! The keywords of a launch, and what they come to for one kernel.

use ptx::Shape;
use ptx::passes::fuse::Scope;
use triomphe::Arc;

use super::dims::{DEFAULT_BLOCK, default_block, thread_counts};
use super::{LaunchDims, Scheduling};
use crate::op::{Extent, Keyword, Scalar, Setting, Settings, Type};
use crate::{Kernel, Number, Result};

/// The keywords of a launch, as they were given.
#[derive(Clone, Default)]
pub struct LaunchOptions {
    grid: Extent,
    block: Extent,
    threads: Extent,
    shared_memory: Option<Scalar>,
    cooperative: Option<bool>,
    cluster: Extent,
    priority: Option<Scalar>,
}

/// A kernel and options that suit it. Launches that differ only in their arguments can share one.
pub struct ConfiguredKernel {
    pub kernel: Kernel,
    pub dims: LaunchDims,
    pub scheduling: Scheduling,
    /// Whether a later launch with the same options needs no new check.
    pub is_reusable: bool,
    pub(super) options: LaunchOptions,
    pub(super) has_params: bool,
}

impl ConfiguredKernel {
    pub fn new(kernel: Kernel, options: LaunchOptions) -> Result<Arc<Self>> {
        let resolved = options.resolve(&kernel);
        let (dims, scheduling) = resolved.map_err(|error| error.about(format_args!("{}:", kernel.name())))?;
        let is_reusable = kernel.program().device().backend().admit_launch(&kernel, dims.block)?;
        let has_params = options.scalars().any(|scalar| scalar.param.is_some());
        Ok(Arc::new(Self { kernel, dims, scheduling, is_reusable, options, has_params }))
    }

    /// Whether a back end would launch both in just the same way.
    pub(super) fn runs_as(&self, other: &Self) -> bool {
        self.kernel.identity() == other.kernel.identity()
            && self.dims == other.dims
            && self.scheduling == other.scheduling
    }

    /// Whether both have one priority, whatever params are set to.
    pub(crate) fn shares_priority_with(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|it| (it.scheduling.priority, it.options.priority.and_then(|it| it.param)));
        ours == theirs
    }

    /// What a node's readers give.
    pub(super) fn report(&self) -> Settings {
        let (LaunchDims { grid, block, shared_bytes }, Scheduling { is_cooperative, cluster, priority }) =
            (self.dims, self.scheduling);
        let threads = match &self.options.threads[..] {
            [] => None,
            [count] => Some(Setting::Scalar(count.number.into())),
            counts => Some(Setting::Extent(counts.iter().map(|count| count.number.into()).collect())),
        };
        let reported = [
            ("grid", Some(Setting::Extent(extent(grid)))),
            ("block", Some(Setting::Extent(extent(block)))),
            ("threads", threads),
            ("shared_memory", Some(Setting::Scalar(scalar(shared_bytes)))),
            ("cooperative", Some(Setting::flag(is_cooperative))),
            ("cluster", cluster.map(extent).map(Setting::Extent)),
            ("priority", priority.map(scalar).map(Setting::Scalar)),
        ];
        Settings::default().merged(reported.into_iter().filter_map(|(name, setting)| Some((name, setting?))))
    }
}

fn scalar(number: impl Into<i64>) -> Scalar {
    Number::Signed(number.into()).into()
}

fn extent(sizes: [u32; 3]) -> Extent {
    sizes.into_iter().map(scalar).collect()
}

impl LaunchOptions {
    pub const KEYWORDS: [Keyword; 7] = [
        Keyword::new("grid", Type::Extent, "grid:"),
        Keyword::new("block", Type::Extent, "block:"),
        Keyword::new("threads", Type::Extent, "threads:"),
        Keyword::new("shared_memory", Type::OptionalScalar, "shared_memory:"),
        Keyword::new("cooperative", Type::Flag, "cooperative:"),
        Keyword::new("cluster", Type::Removable(&Type::Extent), "cluster:"),
        Keyword::new("priority", Type::Removable(&Type::Scalar), "priority:"),
    ];

    pub fn take_from(settings: &mut Settings) -> Self {
        Self {
            grid: settings.extent("grid").unwrap_or_default(),
            block: settings.extent("block").unwrap_or_default(),
            threads: settings.extent("threads").unwrap_or_default(),
            shared_memory: settings.given("shared_memory").scalar().ok(),
            cooperative: settings.given("cooperative").flag().ok(),
            cluster: settings.extent("cluster").unwrap_or_default(),
            priority: settings.given("priority").scalar().ok(),
        }
    }

    /// What [`Self::take_from`] takes.
    pub(super) fn as_given(&self) -> impl Iterator<Item = (&'static str, Setting)> {
        let Self { grid, block, threads, shared_memory, cooperative, cluster, priority } = self.clone();
        let extent = |sizes: Extent| (!sizes.is_empty()).then_some(Setting::Extent(sizes));
        let given = [
            ("grid", extent(grid)),
            ("block", extent(block)),
            ("threads", extent(threads)),
            ("shared_memory", shared_memory.map(Setting::Scalar)),
            ("cooperative", cooperative.map(Setting::flag)),
            ("cluster", extent(cluster)),
            ("priority", priority.map(Setting::Scalar)),
        ];
        given.into_iter().filter_map(|(name, setting)| Some((name, setting?)))
    }

    pub(super) fn of_fused(Shape { grid, block }: Shape, shared_bytes: u32, scope: Scope) -> Self {
        let cluster = if scope == Scope::Cluster { extent(grid) } else { Extent::default() };
        let (shared_memory, cooperative) = (Some(scalar(shared_bytes)), Some(scope == Scope::Grid));
        Self { grid: extent(grid), block: extent(block), shared_memory, cooperative, cluster, ..Self::default() }
    }

    /// Gives it the priority of the stream that it is captured on, unless it has its own or that is the default.
    pub fn inheriting(self, priority: i32) -> Self {
        Self { priority: self.priority.or((priority != 0).then(|| scalar(priority))), ..self }
    }

    /// How many blocks of this size, with this much shared memory, the card holds at once. It may call a compiler.
    pub fn resident_blocks(&self, kernel: &Kernel) -> Result<u32> {
        let dims = LaunchDims::of_block(kernel, &self.block, self.shared_memory);
        let dims = dims.map_err(|error| error.about(format_args!("{}:", kernel.name())))?;
        kernel.resident_blocks(dims.block, dims.shared_bytes)
    }

    pub(super) fn scalars(&self) -> impl Iterator<Item = Scalar> {
        let sizes = [&self.grid, &self.block, &self.threads, &self.cluster].into_iter().flatten();
        sizes.copied().chain(self.shared_memory).chain(self.priority)
    }

    pub(super) fn scalars_mut(&mut self) -> impl Iterator<Item = &mut Scalar> {
        let sizes = [&mut self.grid, &mut self.block, &mut self.threads, &mut self.cluster].into_iter().flatten();
        sizes.chain(&mut self.shared_memory).chain(&mut self.priority)
    }

    /// `grid` and `threads` replace each other.
    pub(super) fn overridden_by(&self, changes: &mut Settings) -> Self {
        let [keeps_cluster, keeps_priority] = ["cluster", "priority"].map(|name| changes.get(name).is_none());
        let mut new = Self::take_from(changes);
        if new.grid.is_empty() && new.threads.is_empty() {
            (new.grid, new.threads) = (self.grid.clone(), self.threads.clone());
        }
        if new.block.is_empty() {
            new.block = self.block.clone();
        }
        if new.block.is_empty() && new.threads.is_empty() {
            let counts = thread_counts(&self.threads).ok().filter(|counts| !counts.contains(&0));
            new.block = extent(counts.map_or([DEFAULT_BLOCK, 1, 1], |counts| default_block(counts, DEFAULT_BLOCK)));
        }
        if keeps_cluster {
            new.cluster = self.cluster.clone();
        }
        new.shared_memory = new.shared_memory.or(self.shared_memory);
        new.cooperative = new.cooperative.or(self.cooperative);
        if keeps_priority {
            new.priority = self.priority;
        }
        new
    }

    fn resolve(&self, kernel: &Kernel) -> Result<(LaunchDims, Scheduling)> {
        let dims = LaunchDims::new(kernel, [&self.grid, &self.block, &self.threads], self.shared_memory)?;
        let scheduling = Scheduling::new(kernel, self.cooperative == Some(true), &self.cluster, self.priority)?;
        scheduling.check(kernel, dims).map(|()| (dims, scheduling))
    }
}
