//! The ways to put an executable on a stream: replaying, uploading and profiling.

use engine::executable::Profiler;
use engine::{Executable, Stream};
use magnus::prelude::*;
use magnus::{Fixnum, RArray, RClass, RModule, Ruby, Value};

use super::{ExecutableClaim, unwrap};
use crate::claim::this;
use crate::convert::{self, optional};
use crate::error::Result;
use crate::params::Params;
use crate::roots::Transit;
use crate::still::Still;
use crate::stream::StreamClaim;
use crate::{function, gvl, host, node, releasing, scopes, stream, waiting};

/// Launches queued between looks for an interrupt.
const BATCH: u64 = 256;

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    functions!(native;
        define_replay(class), executable_upload(executable, stream), executable_profile(executable, stream, runs, graph),
    )
}

/// The private method behind `launch`. It is the executable's own, since each step that Ruby takes shows in a replay.
fn define_replay(_: &Ruby, class: Value) -> Result<()> {
    fn guarded(
        ruby: &Ruby,
        executable: Value,
        stream: Value,
        times: Value,
        params: Value,
    ) -> std::result::Result<Value, magnus::Error> {
        function::guard(ruby, || replay(ruby, executable, stream, times, params).map(|()| executable))
    }
    Ok(RClass::try_convert(class)?.define_private_method("replay", magnus::method!(guarded, 3))?)
}

#[inline(always)]
fn replay(ruby: &Ruby, executable: Value, stream: Value, times: Value, params: Value) -> Result<()> {
    let is_plain = params.is_nil() && Fixnum::from_value(times).is_some_and(|times| times.to_i64() == 1);
    if is_plain
        && scopes::are_none_open(ruby)
        // SAFETY: `launch_at_once` calls no Ruby and keeps the GVL. Only the stream's claim lends, and it is only read.
        && let Some(outcome) = launch_at_once(&unsafe { Still::begin() }, executable, stream)
    {
        return Ok(outcome?);
    }
    launch_carefully(ruby, executable, stream, times, params)
}

/// One replay, with no reference counted, if it cannot block.
#[inline(always)]
fn launch_at_once(still: &Still, executable: Value, stream: Value) -> Option<engine::Result<()>> {
    let mut executable = still.native::<ExecutableClaim>(executable)?.alone().filter(|it| !it.has_blocks())?;
    let stream = if stream.is_nil() {
        executable.device().existing_default_stream().filter(|stream| stream::is_ready(stream))?
    } else {
        still.native::<StreamClaim>(stream)?.ready(still)?
    };
    Some(executable.replay(stream))
}

/// Each batch sets `params` again, so another thread's `set` cannot reach these launches.
#[inline(never)]
fn launch_carefully(ruby: &Ruby, receiver: Value, mut stream: Value, times: Value, params: Value) -> Result<()> {
    if !scopes::are_none_open(ruby) {
        stream = receiver.funcall("real_stream", (stream, "launching an executable"))?;
    }
    let claim = this::<ExecutableClaim>(receiver)?;
    let executable = claim.get()?;
    let mut left = convert::count(times, "times:", 0..=u64::MAX)?;
    let params = if params.is_nil() { Params::new() } else { claim.names.params(params)? };
    // The driver may hold up each launch until an earlier host block has run.
    let batch = if executable.has_blocks() { 1 } else { BATCH };
    with_stream(ruby, &executable, stream, |stream| {
        loop {
            left -= queue(ruby, &executable, stream, || executable.launch(stream, left.min(batch), &params))?;
            if left == 0 {
                return Ok(());
            }
            ruby.thread_check_ints()?;
        }
    })
}

fn executable_upload(ruby: &Ruby, executable: Value, stream: Value) -> Result<()> {
    let executable = unwrap(executable)?;
    with_stream(ruby, &executable, stream, |stream| {
        waiting::for_room(ruby, stream)?;
        gvl::slowly(ruby, || executable.upload(stream))
    })
}

/// Returns the total nanoseconds, and for each node its depth, kernel name, threads and nanoseconds.
fn executable_profile(
    ruby: &Ruby,
    executable: Value,
    stream: Value,
    runs: Value,
    graph: Value,
) -> Result<(u64, RArray)> {
    let (executable, runs) = (unwrap(executable)?, convert::count(runs, "runs:", 1..=u64::MAX)?);
    let blocks = executable.blocks().lock().clone();
    let _blocks = Transit::new(blocks.clone());
    let profiler = releasing::reclaiming(ruby, || gvl::slowly(ruby, || Profiler::new(&executable)))?;
    if profiler.blocks() != blocks {
        engine::bail!(InvalidOperation, "another thread updated the executable while it was being profiled");
    }
    with_stream(ruby, &executable, stream, |stream| {
        (0..runs).try_for_each(|_| {
            ruby.thread_check_ints()?;
            if !blocks.is_empty() {
                host::start_dispatcher(ruby)?;
            }
            waiting::for_room(ruby, stream)?;
            gvl::slowly(ruby, || profiler.launch(&executable, stream))
        })
    })?;
    waiting::for_fence(ruby, || Ok(executable.fence()))?;
    let (total, timings) = gvl::slowly(ruby, || profiler.finish())?;
    let rows = convert::array(ruby, timings, |timing| {
        let node = node::publish_trace(ruby, graph, &timing.node)?;
        Ok((node, timing.node.path.len(), timing.kernel, ruby.integer_from_u128(timing.threads), timing.nanoseconds))
    })?;
    Ok((total, rows))
}

/// nil is the default stream of the executable's device.
#[inline]
fn with_stream<T>(
    ruby: &Ruby,
    executable: &Executable,
    stream: Value,
    using: impl FnOnce(&Stream) -> Result<T>,
) -> Result<T> {
    match optional(stream) {
        Some(stream) => using(&stream::unwrap(ruby, stream)?),
        None => using(stream::default_for(ruby, executable.device())?),
    }
}

/// Queueing a host block needs the dispatcher, and the GVL must be free for it from that moment.
#[inline]
fn queue<T>(
    ruby: &Ruby,
    executable: &Executable,
    stream: &Stream,
    launch: impl FnOnce() -> engine::Result<T> + Send,
) -> Result<T> {
    waiting::for_room(ruby, stream)?;
    if !executable.has_blocks() {
        gvl::quickly(ruby, launch)
    } else {
        host::start_dispatcher(ruby)?;
        gvl::slowly(ruby, launch)
    }
}
