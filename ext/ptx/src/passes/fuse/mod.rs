//! Fusion: one kernel that does the work of several launches.
//!
//! Each kernel is first cut out of its module, as a [`Part`]. Launches whose threads need nothing from other blocks
//! join a [`Stage`], which runs as one grid and keeps values in registers. Stages that do need more run one after
//! another, with a barrier between them, in one block, one cluster or one cooperative grid: see [`Serial`].
//!
//! Planning gives a [`Recipe`], which decides the code, and apart from it the arguments. So other sizes, scalars and
//! buffers mostly come to the same recipe, and need no new code.

mod builder;
mod contraction;
mod dead_code;
mod emit;
mod forwarding;
mod part;
mod placement;
mod recipe;
mod serial;
mod stage;

pub use contraction::{Contraction, Probe};
pub use part::{Part, Unfusable};
pub use placement::{Binding, Member, Region};
pub use recipe::{Fused, Recipe, Source, Strategy};
pub use serial::{Scope, Serial};
pub use stage::{Refusal, Stage};

/// The name of every fused kernel.
pub const KERNEL: &str = "cuda_graph_fused";

const WARP: u32 = 32;
