//! Everything about CUDA graphs that does not depend on Ruby or on where the work runs.
//!
//! A [`Graph`] is plain data. Instantiating lowers it to a [`plan::Plan`], which a [`Backend`] runs.
//!
//! Nothing here waits for the device unasked. A call that would have to returns a [`Fence`], and the
//! caller waits on that in a way that it can interrupt. The locks of graphs and captures are never
//! held across a back-end call, so editing and recording cannot block.

#![forbid(unsafe_code)]

#[macro_use]
mod error;

pub mod architecture;
pub mod backend;
pub mod capture;
mod dtype;
pub mod executable;
pub mod foreign;
pub mod graph;
mod memory;
mod number;
pub mod optimize;
pub mod plan;
mod program;
pub mod queue;
pub mod release;
pub mod runtime;
pub mod work;

pub use backend::Backend;
pub use dtype::DType;
pub use error::{Error, Refusal, Result};
pub use executable::Executable;
pub use graph::Graph;
pub use memory::{Buffer, Placement, WeakBuffer};
pub use number::Number;
pub use nvrtc::Source;
pub use program::{Build, Destination, Input, Kernel, Preflight, Program, toolchain};
pub use queue::{Event, Fence, Stream};
pub use runtime::Device;
