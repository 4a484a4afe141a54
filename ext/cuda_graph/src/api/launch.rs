//! Launching a kernel. `Stream#launch` is native itself, since entering a Ruby method with a splat and keywords takes
//! longer than all the rest of a launch.

use engine::op::{Launch, LaunchRef, Work};
use engine::{Caller, Kernel, bail};
use magnus::prelude::*;
use magnus::{TypedData, Value};
use smallvec::SmallVec;

use super::kernel;
use super::stream::StreamData;
use super::verbs::Sink;
use crate::convert::{self, GivenOptions};
use crate::define::{Defined, Modules, Parameter};
use crate::error::Result;
use crate::gc::{InUse, NoGc};
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    let ruby = magnus::Ruby::get_with(modules.gem);
    convert::intern_launch_keywords(&ruby);
    StreamData::class(&ruby).define_method("launch", variadic!(stream_launch))?;
    modules.native.define_singleton_method("add_kernel", variadic!(add_kernel))
}

fn stream_launch(ruby: &RubyThread, stream: Value, args: &[Value]) -> Result<Value> {
    let mut options = GivenOptions::of(ruby, []);
    let args = options.split_off(args)?;
    ruby.with_warnings(launch(ruby, &Sink::of_stream(ruby, stream)?, args, &options))
}

/// Takes a sink, and then what `Stream#launch` takes.
fn add_kernel(ruby: &RubyThread, _: Value, args: &[Value]) -> Result<Value> {
    let mut options = GivenOptions::of(ruby, []);
    let [sink, args @ ..] = options.split_off(args)? else { bail!(Argument, "a sink is needed") };
    ruby.with_warnings(launch(ruby, &Sink::from_ruby(*sink)?, args, &options))
}

/// The arguments stay borrowed if none is an aggregate and a stream can take the launch without blocking. Otherwise
/// they are copied.
fn launch(ruby: &RubyThread, sink: &Sink, args: &[Value], options: &GivenOptions) -> Result<Value> {
    let [kernel, args @ ..] = args else { bail!(Argument, "wrong number of arguments (given 0, expected 1+)") };
    let priority = if let Sink::Cursor(cursor) = sink { cursor.capture.priority } else { 0 };
    let kernel = kernel::configure(&InUse::<Kernel>::from_ruby(*kernel)?, options, priority)?;
    if let Sink::Stream(lazy) = sink
        && let Some(stream) = lazy.opened().filter(|stream| ruby.cannot_block() && !stream.is_full())
    {
        // SAFETY: this block keeps the GVL, and calls Ruby only for the message of an error that ends it.
        let no_gc = unsafe { NoGc::begin() };
        let mut borrowed = SmallVec::new();
        if convert::borrow_arguments(&no_gc, args, &kernel.kernel, &mut borrowed)? {
            stream.launch_kernel(&LaunchRef::new(kernel, &borrowed)?)?;
            return Ok(lazy.object().value());
        }
    }
    let launch = Launch::build(ruby, kernel, |kernel, copies| convert::copy_arguments(args, kernel, copies))?;
    sink.add(ruby, options.label, Work::Launch(launch).into())
}
