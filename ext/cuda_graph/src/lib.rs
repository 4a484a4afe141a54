//! The Ruby binding. It converts values, releases the GVL and decides nothing.
//!
//! The public classes are written in Ruby. Each instance but a `Node` keeps a native *claim* in `@native`,
//! and its methods call the functions of the private module `CudaGraph::Native`, passing `self` along.
//! On the hottest paths the method itself is native.
//!
//! No Rust lock is held while Ruby is called or allocates, since a collection takes those locks to mark.

#[macro_use]
mod function;

mod buffer;
mod capture;
mod changes;
mod checks;
mod claim;
mod convert;
mod device;
mod error;
mod event;
mod executable;
mod foreign;
mod gemm;
mod graph;
mod gvl;
mod handlers;
mod host;
mod host_data;
mod installation;
mod launch;
mod loading;
mod location;
mod natives;
mod node;
mod optimized;
mod owner;
mod pairs;
mod params;
mod place;
mod program;
mod releasing;
mod roots;
mod scopes;
mod still;
mod stream;
mod value;
mod verbs;
mod waiting;
mod watchdog;
mod weight;
mod worker;

use magnus::{Module, Ruby};

#[magnus::init]
fn init(ruby: &Ruby) -> Result<(), magnus::Error> {
    let native = ruby.define_module("CudaGraph")?.define_module("Native")?;
    roots::init(ruby, native)?;
    worker::init();
    let classes = [
        buffer::init,
        capture::init,
        checks::init,
        device::init,
        event::init,
        executable::init,
        foreign::init,
        graph::init,
        handlers::init,
        host::init,
        host_data::init,
        installation::init,
        loading::init,
        launch::init,
        location::init,
        node::init,
        optimized::init,
        program::init,
        scopes::init,
        stream::init,
        value::init,
        verbs::init,
        watchdog::init,
    ];
    classes.into_iter().try_for_each(|init| init(native))
}
