//! The fields of a `Profile` and of an `OptimizedGraph`. `graph` is the executable's source graph.

use engine::Executable;
use engine::passes::{Edge, Report};
use magnus::{RArray, Ruby, Value};

use super::{node, stream};
use crate::convert::{self, array};
use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::InUse;
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    functions!(modules;
        executable_profile(executable, stream, runs, optimized, graph), executable_report(executable, graph),
    )
}

/// Returns the total nanoseconds, and for each step the arguments of a `Profile::Step`.
fn executable_profile(
    ruby: &RubyThread,
    executable: InUse<Executable>,
    stream: Value,
    runs: Value,
    is_optimized: bool,
    graph: Value,
) -> Result<(u64, RArray)> {
    let runs = convert::count(runs, "runs:", 1..=u64::MAX)?;
    let profile = |stream: &_| executable.profile(ruby, stream, runs, is_optimized);
    let (total, timings) = stream::or_default(ruby, stream, executable.device, profile)?;
    let rows = array(ruby, timings, |timing| {
        let place = (timing.nodes[0].path.len(), timing.holder);
        let nodes = array(ruby, timing.nodes, |trace| Ok((node::from_trace(ruby, graph, &trace)?, trace.kernel)))?;
        Ok((nodes, ruby.integer_from_u128(timing.threads), place, (timing.start, timing.duration, timing.own_duration)))
    })?;
    Ok((total, rows))
}

/// For each subplan its nodes, edges, dropped edges, fusions and count of kernels; nil if the executable is not
/// optimized.
fn executable_report(ruby: &RubyThread, executable: InUse<Executable>, graph: Value) -> Result<Option<RArray>> {
    executable.report(ruby)?.map(|reports| array(ruby, reports, |report| fields(ruby, graph, report))).transpose()
}

fn fields(ruby: &Ruby, graph: Value, report: Report) -> Result<(RArray, RArray, RArray, RArray, usize)> {
    let nodes = array(ruby, report.nodes, |entry| {
        Ok((node::from_trace(ruby, graph, &entry.trace)?, entry.trace.kernel, entry.is_kept, entry.nested))
    })?;
    let edges = array(ruby, report.edges, |edge| {
        let Edge { ends: [from, to], reason, message, is_programmatic, objection, fusion_objection } = edge;
        Ok((from, to, ruby.to_symbol(reason), message, is_programmatic, objection, fusion_objection))
    })?;
    let pairs = |pairs: Vec<[u32; 2]>| array(ruby, pairs, |[first, second]| Ok((first, second)));
    let fusions = array(ruby, report.fusions, |it| Ok((pairs(it.nodes)?, ruby.to_symbol(it.scope), it.is_loop)))?;
    Ok((nodes, edges, pairs(report.dropped)?, fusions, report.kernel_count))
}
