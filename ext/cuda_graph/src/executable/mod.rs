//! `GraphExecutable`.

mod changing;
mod launching;

use std::cell::{Cell, RefMut};

use engine::executable::Blocks;
use engine::plan::Plan;
use engine::{Executable, runtime};
use magnus::gc::Marker;
use magnus::prelude::*;
use magnus::{DataTypeFunctions, RModule, Ruby, TypedData, Value};
use triomphe::Arc;

use crate::claim::{Claim, Native, this};
use crate::error::Result;
use crate::params::Names;
use crate::weight::Weight;
use crate::{convert, device, graph, gvl, optimized, releasing, roots, waiting};

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    crate::claim::define::<ExecutableClaim>(native, "Executable")?;
    changing::init(native)?;
    launching::init(native)?;
    functions!(native;
        executable_new(graph, flags, optimize, device), executable_synchronize(executable),
        executable_launch_count(executable), executable_node_count(executable), executable_handle(executable),
        executable_destroy(executable), executable_destroyed(executable),
    )
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Executable", free_immediately, mark)]
struct ExecutableClaim {
    claim: Claim<Arc<Executable>>,
    /// Marked even after `destroy!`, when another thread may still be in the middle of a launch.
    blocks: Blocks,
    final_launch_count: Cell<u64>,
    names: Names,
    weight: Weight,
}

impl DataTypeFunctions for ExecutableClaim {
    fn mark(&self, marker: &Marker) {
        if !runtime::is_forked() {
            self.blocks.lock().iter().for_each(|block| roots::mark(marker, *block));
        }
    }
}

impl Native for ExecutableClaim {
    const NAME: &str = "GraphExecutable";
}

impl ExecutableClaim {
    #[inline]
    fn get(&self) -> Result<Arc<Executable>> {
        runtime::check_process()?;
        self.claim.get(Self::NAME)
    }

    /// See [`Claim::touch`]. `None` while any other call has the executable.
    #[inline(always)]
    fn alone(&self) -> Option<RefMut<'_, Executable>> {
        RefMut::filter_map(self.claim.touch()?, Arc::get_mut).ok()
    }
}

pub fn unwrap(executable: Value) -> Result<Arc<Executable>> {
    this::<ExecutableClaim>(executable)?.get()
}

fn executable_new(ruby: &Ruby, graph: Value, flags: Value, optimize: Value, device: Value) -> Result<Value> {
    let (graph, device) = (graph::unwrap(graph)?, device::from_index(device)?);
    let flags = convert::count(flags, "flags:", 0..=u64::MAX)?;
    let (optimize, mut _blocks, mut weight) = (optimize.to_bool(), None, Weight::default());
    let executable = releasing::reclaiming(ruby, || {
        _blocks = Some(graph::blocks_in_transit(&graph));
        let (plan, graph) = (Plan::lower(&graph)?, graph.clone());
        weight = Weight::of_plan(ruby, &plan, device);
        if optimize {
            optimized::prepare(ruby, plan.programs())?;
        }
        waiting::building(ruby, plan, move |plan| Executable::new(&graph, plan, device, flags, optimize))
    })?;
    let blocks = executable.blocks().clone();
    Ok(ruby
        .obj_wrap(ExecutableClaim {
            claim: Claim::new(Arc::new(executable)),
            blocks,
            final_launch_count: Cell::new(0),
            names: Names::default(),
            weight,
        })
        .as_value())
}

fn executable_synchronize(ruby: &Ruby, executable: Value) -> Result<()> {
    let executable = unwrap(executable)?;
    waiting::for_fence(ruby, || Ok(executable.fence()))
}

fn executable_launch_count(_: &Ruby, executable: Value) -> Result<u64> {
    let claim = this::<ExecutableClaim>(executable)?;
    Ok(claim.claim.peek().map_or_else(|| claim.final_launch_count.get(), |executable| executable.launch_count()))
}

fn executable_node_count(_: &Ruby, executable: Value) -> Result<usize> {
    Ok(unwrap(executable)?.node_count())
}

fn executable_handle(ruby: &Ruby, executable: Value) -> Result<u64> {
    let executable = unwrap(executable)?;
    gvl::quickly(ruby, || Ok(executable.handle()))
}

fn executable_destroy(ruby: &Ruby, executable: Value) -> Result<()> {
    let claim = this::<ExecutableClaim>(executable)?;
    if let Some(executable) = claim.claim.take() {
        claim.final_launch_count.set(executable.launch_count());
    }
    claim.weight.lift();
    releasing::tidy(ruby, false)
}

fn executable_destroyed(_: &Ruby, executable: Value) -> Result<bool> {
    Ok(this::<ExecutableClaim>(executable)?.claim.is_given_up())
}
