//! The classes, and the functions of `CudaGraph::Native` that their methods call.

mod buffer;
mod capture;
mod checks;
mod communicator;
mod device;
mod event;
mod executable;
mod foreign;
mod graph;
mod installation;
mod kernel;
mod launch;
mod loading;
mod node;
mod param;
mod program;
mod reports;
mod safetensors;
mod saving;
mod scratch_pool;
mod section;
mod stream;
mod verbs;

use crate::define::{Defined, Modules};

pub fn init(modules: Modules) -> Defined {
    let inits = [
        buffer::init,
        capture::init,
        checks::init,
        communicator::init,
        device::init,
        event::init,
        executable::init,
        foreign::init,
        graph::init,
        installation::init,
        kernel::init,
        loading::init,
        node::init,
        param::init,
        program::init,
        reports::init,
        section::init,
        scratch_pool::init,
        safetensors::init,
        saving::init,
        stream::init,
        launch::init,
        verbs::init,
    ];
    inits.into_iter().try_for_each(|init| init(modules))
}
