//! Timing each node. A copy of the plan reads the device's clock before and after every step, which,
//! unlike an event, also works inside a conditional's body and adds up over a loop's turns.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Built, Executable, Trace, build};
use crate::plan::{Action, Plan, Step, StepId};
use crate::queue::Holdings;
use crate::release::Deferred;
use crate::{Buffer, DType, Placement, Result, Stream};

pub struct Profiler {
    built: Arc<Deferred<Built>>,
    holdings: Arc<Holdings>,
    /// Nanoseconds: the whole graph's, then one for each of `timings`.
    totals: Buffer,
    timings: Vec<Timing>,
}

pub struct Timing {
    pub node: Trace,
    /// The kernel's name, for a kernel.
    pub kernel: Option<String>,
    pub threads: u128,
    pub nanoseconds: u64,
}

impl Profiler {
    pub fn new(executable: &Executable) -> Result<Self> {
        let (device, mut plan) = (executable.device, executable.state().plan.clone());
        let mut ids = Vec::new();
        list_in_order(&plan, 0, &mut ids);
        let timings = ids.iter().map(|id| Timing::new(&plan, *id)).collect();
        let totals = Buffer::allocate(device, ids.len() + 1, DType::U64, Placement::Device, true)?;

        let counts: Vec<_> = plan.levels.iter().map(|level| level.steps.len()).collect();
        let mut stops = HashMap::new();
        for (slot, id) in (1..).zip(ids) {
            stops.insert(id, bracket(&mut plan, id, &stops, totals.slice(slot, 1)?));
        }
        for (level, count) in plan.levels.iter_mut().zip(counts) {
            let triples = level.order.iter().zip((count as u32..).step_by(2));
            level.order = triples.flat_map(|(step, start)| [start, *step, start + 1]).collect();
        }
        bracket_all(&mut plan, totals.slice(0, 1)?);

        let built = build(device, &plan, 0, None)?;
        let holdings = Arc::new(Holdings::new(&plan, Some(built.clone())));
        Ok(Self { built, holdings, totals, timings })
    }

    pub fn blocks(&self) -> Vec<crate::queue::host::Block> {
        self.holdings.blocks()
    }

    /// Queues one run, in order with the executable's own launches.
    pub fn launch(&self, executable: &Executable, stream: &Stream) -> Result<()> {
        let launch = |_: &_| stream.launch(self.built.instance.as_ref(), &self.holdings, 1).map(|(number, _)| number);
        executable.state.lock().submit(stream, launch)?;
        executable.launches.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        Ok(())
    }

    /// The nanoseconds of the whole and of each node, over all runs. They must have finished.
    pub fn finish(mut self) -> Result<(u64, Vec<Timing>)> {
        let mut bytes = vec![0; self.totals.bytesize()];
        self.totals.read(&mut bytes)?;
        let mut totals = bytes.as_chunks().0.iter().map(|total| u64::from_le_bytes(*total));
        let whole = totals.next().unwrap_or(0);
        self.timings.iter_mut().zip(totals).for_each(|(timing, total)| timing.nanoseconds = total);
        Ok((whole, self.timings))
    }
}

impl Timing {
    fn new(plan: &Plan, id: StepId) -> Self {
        let launch = plan[id].action.launch();
        let kernel = launch.map(|launch| launch.kernel().name().to_owned());
        let threads = launch.map_or(0, |launch| launch.geometry().threads());
        Self { node: Trace::new(plan, id), kernel, threads, nanoseconds: 0 }
    }
}

/// Each step in topological order, followed by the steps nested in it.
fn list_in_order(plan: &Plan, level: u32, ids: &mut Vec<StepId>) {
    for &index in &plan.levels[level as usize].order {
        ids.push(StepId { level, index });
        plan[StepId { level, index }].action.nested().iter().for_each(|nested| list_in_order(plan, *nested, ids));
    }
}

/// Appends a step that starts the clock before `id` and one that stops it after; returns the latter.
fn bracket(plan: &mut Plan, id: StepId, stops: &HashMap<StepId, u32>, total: Buffer) -> u32 {
    let start = plan.levels[id.level as usize].steps.len() as u32;
    let earlier = std::mem::replace(&mut plan[id].after, smallvec::smallvec![start]);
    let earlier = earlier.iter().map(|&index| stops[&StepId { index, ..id }]);
    let clocks = [clock(&plan[id], total.clone(), true, earlier), clock(&plan[id], total, false, [id.index])];
    plan.levels[id.level as usize].steps.extend(clocks);
    start + 1
}

fn bracket_all(plan: &mut Plan, total: Buffer) {
    let level = &mut plan.levels[0];
    let Some(model) = level.steps.first().cloned() else { return };
    let start = level.steps.len() as u32;
    let mut is_leaf = vec![true; level.steps.len()];
    for step in &mut level.steps {
        step.after.iter().for_each(|index| is_leaf[*index as usize] = false);
        if step.after.is_empty() {
            step.after.push(start);
        }
    }
    let leaves = (0..start).filter(|index| is_leaf[*index as usize]);
    level.steps.extend([clock(&model, total.clone(), true, []), clock(&model, total, false, leaves)]);
    level.order.insert(0, start);
    level.order.push(start + 1);
}

fn clock(timed: &Step, total: Buffer, subtract: bool, after: impl IntoIterator<Item = u32>) -> Step {
    Step {
        action: Action::Clock { total, subtract },
        after: after.into_iter().collect(),
        is_enabled: true,
        ..timed.clone()
    }
}
