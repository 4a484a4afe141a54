//! Timing each node. A copy of the plan reads the device's clock before and after every step, which,
//! unlike an event, also works inside a conditional's body and adds up over a loop's turns.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Built, Executable, build};
use crate::plan::{Action, Plan, Step, StepId, Trace};
use crate::queue::{PlanResources, retry_after_gc};
use crate::release::Deferred;
use crate::{Buffer, Caller, DType, Placement, Result, Stream};

struct Profiler {
    built: Arc<Deferred<Built>>,
    resources: Arc<PlanResources>,
    /// Nanoseconds: the whole graph's, then one for each of `timings`.
    totals: Buffer,
    timings: Vec<Timing>,
}

pub struct Timing {
    pub node: Trace,
    pub threads: u128,
    pub nanoseconds: u64,
}

impl Executable {
    /// Really runs it, in order with its other launches. Returns the nanoseconds of the whole and of each node.
    pub fn profile<C: Caller>(&self, caller: &C, stream: &Stream, runs: u64) -> Result<(u64, Vec<Timing>), C::Error> {
        let Profiler { built, resources, totals, mut timings } =
            retry_after_gc(caller, || caller.without_gvl(|| Profiler::new(self)))?;
        for _ in 0..runs {
            caller.check_interrupts()?;
            if !resources.calls.is_empty() {
                caller.start_dispatcher()?;
            }
            stream.wait_for_room(caller)?;
            caller.without_gvl(|| {
                let mut state = self.state.lock();
                state.submit(stream, |_| {
                    stream.replay(built.instance.as_ref(), &resources, 1).map(|(number, _)| number)
                })?;
                Ok(self.launches.fetch_add(1, Ordering::Relaxed))
            })?;
        }
        self.synchronize(caller)?;
        let mut bytes = vec![0; totals.bytesize()];
        totals.read(caller, &mut bytes)?;
        let mut totals = bytes.as_chunks().0.iter().map(|total| u64::from_le_bytes(*total));
        let whole = totals.next().unwrap_or(0);
        timings.iter_mut().zip(totals).for_each(|(timing, total)| timing.nanoseconds = total);
        Ok((whole, timings))
    }
}

impl Profiler {
    fn new(executable: &Executable) -> Result<Self> {
        let (device, mut plan) = (executable.device, executable.state.lock().plan.clone());
        let mut ids = Vec::new();
        list_in_order(&plan, 0, &mut ids);
        let timings = ids.iter().map(|id| Timing::new(&plan, *id)).collect();
        let totals = Buffer::allocate(device, ids.len() + 1, DType::U64, Placement::Device, true)?;

        let counts: Vec<_> = plan.subplans.iter().map(|subplan| subplan.steps.len()).collect();
        let mut stops = HashMap::new();
        for (slot, id) in (1..).zip(ids) {
            stops.insert(id, bracket(&mut plan, id, &stops, totals.slice(slot, 1)?));
        }
        for (subplan, count) in plan.subplans.iter_mut().zip(counts) {
            let triples = subplan.order.iter().zip((count as u32..).step_by(2));
            subplan.order = triples.flat_map(|(step, start)| [start, *step, start + 1]).collect();
        }
        bracket_all(&mut plan, totals.slice(0, 1)?);

        let built = build(device, &plan, 0, None)?;
        let resources = PlanResources::new(&plan).with(built.clone());
        Ok(Self { built, resources, totals, timings })
    }
}

impl Timing {
    fn new(plan: &Plan, id: StepId) -> Self {
        let threads = plan[id].action.launch().map_or(0, |launch| launch.dims().threads());
        Self { node: Trace::new(plan, id), threads, nanoseconds: 0 }
    }
}

/// Each step in topological order, followed by the steps nested in it.
fn list_in_order(plan: &Plan, subplan: u32, ids: &mut Vec<StepId>) {
    for &index in &plan.subplans[subplan as usize].order {
        ids.push(StepId { subplan, index });
        plan[StepId { subplan, index }].action.nested().iter().for_each(|nested| list_in_order(plan, *nested, ids));
    }
}

/// Appends a step that starts the clock before `id` and one that stops it after; returns the latter.
fn bracket(plan: &mut Plan, id: StepId, stops: &HashMap<StepId, u32>, total: Buffer) -> u32 {
    let start = plan.subplans[id.subplan as usize].steps.len() as u32;
    let earlier = std::mem::replace(&mut plan[id].after, smallvec::smallvec![start]);
    let earlier = earlier.iter().map(|&index| stops[&StepId { index, ..id }]);
    let clocks = [clock(&plan[id], total.clone(), true, earlier), clock(&plan[id], total, false, [id.index])];
    plan.subplans[id.subplan as usize].steps.extend(clocks);
    start + 1
}

fn bracket_all(plan: &mut Plan, total: Buffer) {
    let subplan = &mut plan.subplans[0];
    let Some(model) = subplan.steps.first().cloned() else { return };
    let start = subplan.steps.len() as u32;
    let mut is_leaf = vec![true; subplan.steps.len()];
    for step in &mut subplan.steps {
        step.after.iter().for_each(|index| is_leaf[*index as usize] = false);
        if step.after.is_empty() {
            step.after.push(start);
        }
    }
    let leaves = (0..start).filter(|index| is_leaf[*index as usize]);
    subplan.steps.extend([clock(&model, total.clone(), true, []), clock(&model, total, false, leaves)]);
    subplan.order.insert(0, start);
    subplan.order.push(start + 1);
}

fn clock(timed: &Step, total: Buffer, subtract: bool, after: impl IntoIterator<Item = u32>) -> Step {
    Step {
        action: Action::Clock { total, subtract },
        after: after.into_iter().collect(),
        is_enabled: true,
        ..timed.clone()
    }
}
