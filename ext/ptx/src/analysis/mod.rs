//! Questions about the IR. None of these changes it.

mod addresses;
mod effects;
mod grid_sync;
mod opaque;
mod sections;
mod signatures;
mod usage;

pub use addresses::{ParameterOffset, Pointers};
pub use effects::{Effect, KernelEffects};
pub use grid_sync::GridSync;
pub use opaque::Opaque;
pub use signatures::{Parameter, ParameterKind, Signature, VECTOR_TYPES, demangle};
pub use usage::{CallGraph, SharedLayout, Usage};
