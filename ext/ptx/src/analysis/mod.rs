//! Questions about the IR. None of these changes it.

mod addresses;
mod effects;
mod grid_sync;
mod opaque;
mod signatures;
mod usage;

pub use effects::{Effect, KernelEffects};
pub use grid_sync::GridSync;
pub use opaque::Opaque;
pub use signatures::{Parameter, ParameterKind, Signature, demangle};
pub use usage::{CallGraph, SharedLayout, Usage};
