//! Everything about CUDA graphs that does not depend on Ruby or on where the work runs.
//!
//! A [`Graph`] is plain data. Instantiating lowers it to a [`plan::Plan`], which a [`Backend`] runs.
//!
//! Each folder imports only those before it: `host`, `communicator`, `memory`, `program`, `op`, `graph`, `plan`,
//! `analysis`, `passes`, `queue`, `executable`, `archive`. All may call the back end, whose trait names their types.
//!
//! A function that may block takes the [`Caller`], and blocks only through it. The locks of graphs are never
//! held across a back-end call, so editing and recording cannot block.

#![forbid(unsafe_code)]

#[macro_use]
mod error;

mod analysis;
pub mod architecture;
pub mod archive;
pub mod backend;
mod caller;
pub mod communicator;
mod cost;
mod dtype;
mod event;
pub mod executable;
pub mod failures;
pub mod graph;
pub mod host;
mod memory;
mod name;
mod number;
pub mod occupancy;
pub mod op;
pub mod passes;
pub mod plan;
mod program;
pub mod queue;
mod release;
pub mod runtime;
pub mod warnings;

pub use backend::Backend;
pub use caller::Caller;
pub use communicator::Communicator;
pub use dtype::dtype_named;
pub use error::{Error, Refusal, Result};
pub use event::Event;
pub use executable::Executable;
pub use graph::Graph;
pub use memory::{Buffer, Placement, StridedView, Strides, WeakBuffer};
pub use name::Name;
pub use number::Number;
pub use nvrtc::Source;
pub use program::{Build, Compiled, Destination, Input, Kernel, Preflight, Program, prebuilt, toolchain};
pub use ptx::DType;
pub use queue::{Fence, ScratchPool, Stream};
pub use runtime::Device;
