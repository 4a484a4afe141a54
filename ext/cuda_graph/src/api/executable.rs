//! `GraphExecutable`.

use std::cell::Cell;

use engine::executable::{Optimization, Outcome};
use engine::{Buffer, Device, Executable, Graph, ScratchPool, bail, queue, runtime};
use magnus::gc::Marker;
use magnus::prelude::*;
use magnus::{DataTypeFunctions, RHash, Ruby, TryConvert, TypedData, Value};

use super::capture::is_any_scope_open;
use super::{node, stream};
use crate::convert::{self, optional};
use crate::define::{Defined, Modules, Parameter};
use crate::error::Result;
use crate::gc::{Destroyable, InUse, MemoryPressure, Object, Wrapped, define_class, is_destroyed, roots};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    // A Ruby method in between would cost `set` as much as the driver's own work.
    define_class::<ExecutableData>(modules.gem)?.define_method("set", variadic!(set))?;
    functions!(modules;
        executable_initialize(executable, graph, flags, optimization, pool, device), executable_device(executable),
        executable_launch(executable, stream, times, params), executable_upload(executable, stream),
        executable_synchronize(executable), executable_params(executable), executable_rebind(executable, pairs),
        executable_enable(executable, node, enabled), executable_update_node(executable, node, changes, block),
        executable_update(executable, graph, may_reinstantiate), executable_launch_count(executable),
        executable_node_count(executable), executable_handle(executable), executable_destroy(executable),
        executable_enabled(executable, node), executable_destroyed(executable) = is_destroyed::<Executable>,
    )
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::GraphExecutable", free_immediately, mark)]
pub struct ExecutableData {
    executable: Destroyable<Executable>,
    final_launch_count: Cell<u64>,
    pressure: MemoryPressure,
}

impl DataTypeFunctions for ExecutableData {
    fn mark(&self, marker: &Marker) {
        if !runtime::is_forked() {
            self.executable.visit(|it, is_in_use| it.each_root(is_in_use, |block| roots::mark(marker, block)));
        }
    }
}

class!(ExecutableData, "GraphExecutable", "the executable");

impl Wrapped for Executable {
    type Class = ExecutableData;

    fn reference(object: &ExecutableData) -> &Destroyable<Self> {
        &object.executable
    }

    fn check_usable() -> Result<()> {
        Ok(runtime::check_process()?)
    }
}

impl ExecutableData {
    fn launch_count(&self) -> u64 {
        self.executable.visit(|executable, _| self.final_launch_count.set(executable.launch_count()));
        self.final_launch_count.get()
    }
}

/// From `[optimize, fuse]`.
impl Parameter for Optimization {
    fn from_ruby(flags: Value) -> Result<Self> {
        Ok(match TryConvert::try_convert(flags)? {
            (false, _) => Self::None,
            (true, false) => Self::Edges,
            (true, true) => Self::EdgesAndFusion,
        })
    }
}

fn executable_initialize(
    ruby: &RubyThread,
    object: Value,
    graph: InUse<Graph>,
    flags: Value,
    optimization: Optimization,
    pool: Value,
    device: Device,
) -> Result<()> {
    let flags = convert::count(flags, "flags:", 0..=u64::MAX)?;
    let pool = optional(pool).map(InUse::<ScratchPool>::from_ruby).transpose()?;
    let executable = Executable::instantiate(ruby, &graph, device, flags, optimization, pool.as_deref())?;
    let pressure = MemoryPressure::of_bytes(ruby, executable.host_bytes);
    let executable = Destroyable::from(executable);
    Object::initialize(object, ExecutableData { executable, final_launch_count: Cell::new(0), pressure })
}

fn executable_launch(
    ruby: &RubyThread,
    object: Value,
    mut stream: Value,
    times: Value,
    params: Value,
) -> Result<Value> {
    if is_any_scope_open(ruby) || (stream.is_nil() && stream::is_any_used(ruby)) {
        stream = object.funcall("real_stream", (stream, "launching an executable"))?;
    }
    let executable = InUse::<Executable>::from_ruby(object)?;
    let times = convert::count(times, "times:", 0..=u64::MAX)?;
    let params = optional(params).map(convert::params).transpose()?;
    let params = params.as_deref().unwrap_or_default();
    stream::or_default(ruby, stream, executable.device, |stream| executable.launch(ruby, stream, times, params))?;
    Ok(object)
}

fn executable_upload(ruby: &RubyThread, executable: InUse<Executable>, stream: Value) -> Result<()> {
    stream::or_default(ruby, stream, executable.device, |stream| executable.upload(ruby, stream))
}

fn executable_synchronize(ruby: &RubyThread, executable: InUse<Executable>) -> Result<()> {
    executable.synchronize(ruby)
}

fn set(ruby: &RubyThread, object: Value, args: &[Value]) -> Result<Value> {
    let executable = InUse::<Executable>::from_ruby(object)?;
    match args {
        [] => executable.set(ruby, &[])?,
        [values] => executable.set(ruby, &convert::params(*values)?)?,
        _ => bail!(Argument, "wrong number of arguments (given {}, expected 0..1)", args.len()),
    }
    Ok(object)
}

fn executable_params(ruby: &RubyThread, executable: InUse<Executable>) -> Result<RHash> {
    let params = ruby.hash_new();
    for (name, number) in executable.params(ruby)? {
        params.aset(ruby.to_symbol(name.as_str()), convert::from_number(ruby, number))?;
    }
    Ok(params)
}

fn executable_rebind(ruby: &RubyThread, executable: InUse<Executable>, pairs: Value) -> Result<()> {
    let mut buffers = Vec::new();
    convert::each_pair(pairs, "the buffers", |old, new| {
        let (old, new) = (InUse::<Buffer>::expect(old, "a key")?, InUse::<Buffer>::expect(new, "a replacement")?);
        buffers.push((old.clone(), new.clone()));
        Ok(())
    })?;
    executable.rebind(ruby, &buffers)
}

fn executable_enable(ruby: &RubyThread, executable: InUse<Executable>, node: Value, is_enabled: bool) -> Result<()> {
    executable.enable(ruby, &node::reference(node)?, is_enabled)
}

fn executable_enabled(ruby: &RubyThread, executable: InUse<Executable>, node: Value) -> Result<bool> {
    executable.is_enabled(ruby, &node::reference(node)?)
}

fn executable_update_node(
    ruby: &RubyThread,
    executable: InUse<Executable>,
    node: Value,
    changes: Value,
    block: Value,
) -> Result<()> {
    let node = node::reference(node)?;
    let patch = convert::node_patch(ruby, executable.node_settings(ruby, &node)?, changes, block)?;
    ruby.with_warnings(executable.update_node(ruby, &node, &patch))
}

/// Returns whether it instantiated again, or for a refusal its reason, node and message.
fn executable_update(
    ruby: &RubyThread,
    executable: InUse<Executable>,
    graph: InUse<Graph>,
    may_reinstantiate: bool,
) -> Result<Value> {
    Ok(match executable.update(ruby, &graph, may_reinstantiate)? {
        Outcome::Updated => ruby.into_value(false),
        Outcome::Reinstantiated => ruby.into_value(true),
        Outcome::Refused { reason, node, message } => {
            let node = node.map(|trace| node::from_trace(ruby, graph.object().value(), &trace)).transpose()?;
            ruby.into_value((ruby.to_symbol(<&str>::from(reason)), node, message))
        }
    })
}

fn executable_launch_count(_: &Ruby, executable: Object<ExecutableData>) -> Result<u64> {
    Ok(executable.launch_count())
}

fn executable_node_count(_: &Ruby, executable: InUse<Executable>) -> Result<usize> {
    Ok(executable.node_count())
}

fn executable_device(_: &Ruby, executable: InUse<Executable>) -> Result<usize> {
    Ok(executable.device.index())
}

fn executable_handle(ruby: &RubyThread, executable: InUse<Executable>) -> Result<u64> {
    executable.handle(ruby)
}

fn executable_destroy(ruby: &RubyThread, executable: Object<ExecutableData>) -> Result<()> {
    executable.launch_count();
    executable.executable.destroy();
    executable.pressure.release();
    queue::release_finished_work(ruby)
}
