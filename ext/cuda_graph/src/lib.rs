//! The Ruby binding. It converts values and handles the GVL and the garbage collector; the engine decides.
//!
//! Each public class that stands for something of the engine's is typed data, defined here. Its methods are written in
//! Ruby, and call the functions of the private module `CudaGraph::Native`. `Stream#launch` and `GraphExecutable#set`
//! are native themselves.
//!
//! Each folder imports only those before it: `gc`, `thread`, `convert`, `api`.
//!
//! No Rust lock is held while Ruby is called or allocates, since a collection takes those locks to mark.

#[macro_use]
mod define;
#[macro_use]
mod gc;

mod api;
mod convert;
mod error;
mod thread;

use magnus::{Module, Ruby};

#[magnus::init]
fn init(ruby: &Ruby) -> Result<(), magnus::Error> {
    let gem = ruby.define_module("CudaGraph")?;
    let modules = define::Modules { gem, native: gem.define_module("Native")? };
    [gc::init, thread::init, api::init].into_iter().try_for_each(|init| init(modules))
}
