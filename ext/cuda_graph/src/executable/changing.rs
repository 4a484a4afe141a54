//! The ways to change an executable.

use engine::Kernel;
use engine::executable::Outcome;
use engine::graph::Kind;
use engine::plan::Plan;
use magnus::prelude::*;
use magnus::{IntoValue, RHash, RModule, Ruby, Value};

use super::{ExecutableClaim, unwrap};
use crate::claim::this;
use crate::error::Result;
use crate::params::Params;
use crate::roots::Transit;
use crate::still::Still;
use crate::{buffer, changes, convert, graph, gvl, host, node, optimized, pairs, releasing};

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    functions!(native;
        define_set(module), executable_params(executable), executable_rebind(executable, pairs),
        executable_enable(executable, node, enabled), executable_update_node(executable, node, changes, block),
        executable_update(executable, graph, may_reinstantiate),
    )
}

/// `set` is native from the start, since a Ruby method in between would cost as much as the driver's own work.
fn define_set(_: &Ruby, module: Value) -> Result<()> {
    fn guarded(ruby: &Ruby, executable: Value, args: &[Value]) -> std::result::Result<Value, magnus::Error> {
        crate::function::guard(ruby, || set(ruby, executable, args).map(|()| executable))
    }
    Ok(RModule::try_convert(module)?.define_method("set", magnus::method!(guarded, -1))?)
}

#[inline(always)]
fn set(ruby: &Ruby, executable: Value, args: &[Value]) -> Result<()> {
    // SAFETY: `set_at_once` calls no Ruby, keeps the GVL, and has no claim lend.
    if set_at_once(&unsafe { Still::begin() }, executable, args).is_some() {
        return Ok(());
    }
    set_carefully(ruby, executable, args)
}

#[inline(always)]
fn set_at_once(still: &Still, executable: Value, args: &[Value]) -> Option<()> {
    let [values] = args else { return None };
    let (key, value) = pairs::only(RHash::from_value(*values)?)?;
    let claim = still.native::<ExecutableClaim>(executable).filter(|_| gvl::is_clear())?;
    let (name, number) = (claim.names.find(key)?, convert::plain_number(value)?);
    claim.alone()?.try_set(name, number).then_some(())
}

#[inline(never)]
fn set_carefully(ruby: &Ruby, executable: Value, args: &[Value]) -> Result<()> {
    let claim = this::<ExecutableClaim>(executable)?;
    let executable = claim.get()?;
    let values = match args {
        [] => Params::new(),
        [values] => claim.names.params(*values)?,
        _ => engine::bail!(Argument, "wrong number of arguments (given {}, expected 0..1)", args.len()),
    };
    gvl::quickly(ruby, || executable.set(&values))
}

fn executable_params(ruby: &Ruby, executable: Value) -> Result<RHash> {
    let (executable, params) = (unwrap(executable)?, ruby.hash_new());
    for (name, number) in gvl::quickly(ruby, || Ok(executable.params()))? {
        params.aset(ruby.to_symbol(name.as_str()), convert::from_number(ruby, number))?;
    }
    Ok(params)
}

fn executable_rebind(ruby: &Ruby, executable: Value, pairs: Value) -> Result<()> {
    let (executable, mut buffers) = (unwrap(executable)?, Vec::new());
    pairs::each(pairs, "the buffers", |old, new| {
        buffers.push((buffer::unwrap(old, "a key")?, buffer::unwrap(new, "a replacement")?));
        Ok(())
    })?;
    releasing::release_dropped(ruby)?;
    gvl::quickly(ruby, || executable.rebind(&buffers))
}

fn executable_enable(ruby: &Ruby, executable: Value, node: Value, enabled: Value) -> Result<()> {
    let (executable, node, is_enabled) = (unwrap(executable)?, node::reference(node)?, enabled.to_bool());
    releasing::release_dropped(ruby)?;
    gvl::quickly(ruby, || executable.enable(&node, is_enabled))
}

fn executable_update_node(ruby: &Ruby, executable: Value, node: Value, changes: Value, block: Value) -> Result<()> {
    let (executable, node) = (unwrap(executable)?, node::reference(node)?);
    let update = changes::update(ruby, changes, block, || gvl::quickly(ruby, || executable.copy_target(&node)))?;
    releasing::release_dropped(ruby)?;
    if executable.is_optimized() {
        optimized::prepare(ruby, update.work.kernel.iter().map(Kernel::program))?;
    }
    gvl::quickly(ruby, || executable.update_node(&node, &update))
}

/// Returns whether it instantiated again, or for a refusal its reason, node and message.
fn executable_update(ruby: &Ruby, executable: Value, graph: Value, may_reinstantiate: Value) -> Result<Value> {
    let (executable, source, may_reinstantiate) =
        (unwrap(executable)?, graph::unwrap(graph)?, may_reinstantiate.to_bool());
    let outcome = releasing::reclaiming(ruby, || {
        let old_blocks = executable.blocks().lock().clone();
        let _blocks = (Transit::new(old_blocks), graph::blocks_in_transit(&source));
        let plan = Plan::lower(&source)?;
        if executable.is_optimized() {
            optimized::prepare(ruby, plan.programs())?;
        }
        // Another thread may be past its own look for blocks, and about to launch the new ones.
        if plan.steps().any(|(_, step)| step.kind == Kind::Host) {
            host::start_dispatcher(ruby)?;
        }
        gvl::slowly(ruby, || executable.update(plan, may_reinstantiate))
    })?;
    Ok(match outcome {
        Outcome::Updated => false.into_value_with(ruby),
        Outcome::Reinstantiated => true.into_value_with(ruby),
        Outcome::Refused { reason, node, message } => {
            let node = node.map(|trace| node::publish_trace(ruby, graph, &trace)).transpose()?;
            (ruby.to_symbol(reason.name()), node, message).into_value_with(ruby)
        }
    })
}
