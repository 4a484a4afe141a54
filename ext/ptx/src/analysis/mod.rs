//! Questions about the IR. None of these changes it.

mod addresses;
pub(crate) mod dataflow;
pub(crate) mod dependence;
mod effects;
mod grid_sync;
pub(crate) mod indexing;
mod opaque;
mod sections;
mod signatures;
mod usage;

pub use addresses::{ParameterOffset, Pointers};
pub(crate) use effects::is_device_fence;
pub use effects::{Effect, KernelEffects};
pub use grid_sync::GridSync;
pub use indexing::{Basis, Indexing, Invocation, SHAPE, Shape, Workload, basis_of};
pub use opaque::Opaque;
pub use signatures::{Parameter, ParameterKind, Signature, VECTOR_TYPES, demangle};
pub use usage::{CallGraph, SharedLayout, Usage};
