//! Timing each node. A copy of the plan reads the device's clock before and after every step, which,
//! unlike an event, also works inside a conditional's body and adds up over a loop's turns.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Built, Executable, State, build};
use crate::plan::{Action, Plan, Step, StepId, Trace};
use crate::queue::{PlanResources, retry_after_gc};
use crate::release::Deferred;
use crate::{Buffer, Caller, DType, Placement, Result, Stream};

struct Profiler {
    built: Arc<Deferred<Built>>,
    resources: Arc<PlanResources>,
    /// The [`Readings`] of the whole graph, then those of each of `timings`.
    sums: Buffer,
    timings: Vec<Timing>,
}

/// One step. Its times are in nanoseconds, added up over all the runs and all the turns of the loops around it.
pub struct Timing {
    /// Its node, or all those that a fused kernel stands in for.
    pub nodes: Vec<Trace>,
    pub threads: u128,
    /// The position of the timing of the step that it is nested in.
    pub holder: Option<usize>,
    /// From the start of the graph. A step's subplans are taken to follow one another from the start of that step.
    pub start: u64,
    pub duration: u64,
    /// `duration`, less the time in its subplans.
    pub own_duration: u64,
    id: StepId,
}

/// The sums of the clock's readings before and after a step. They wrap, so only their differences mean anything, and
/// only between steps that ran equally often.
#[derive(Clone, Copy)]
struct Readings {
    before: u64,
    after: u64,
}

/// The nodes that each fused kernel stands in for.
type FusedNodes = HashMap<StepId, Vec<StepId>>;

impl Executable {
    /// Really runs it, in order with its other launches: as it was captured, or with the edges and fused kernels that
    /// it has if `is_optimized`. Returns the nanoseconds of the whole, and each step followed by those nested in it.
    pub fn profile<C: Caller>(
        &self,
        caller: &C,
        stream: &Stream,
        runs: u64,
        is_optimized: bool,
    ) -> Result<(u64, Vec<Timing>), C::Error> {
        let Profiler { built, resources, sums, mut timings } =
            retry_after_gc(caller, || caller.without_gvl(|| Profiler::new(self, is_optimized)))?;
        for _ in 0..runs {
            caller.check_interrupts()?;
            if !resources.calls.is_empty() {
                caller.start_dispatcher()?;
            }
            caller.identify()?;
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
        let mut bytes = vec![0; sums.bytesize()];
        sums.read(caller, &mut bytes)?;
        let readings =
            bytes.as_chunks().0.as_chunks().0.iter().map(|[before, after]| Readings {
                before: u64::from_le_bytes(*before),
                after: u64::from_le_bytes(*after),
            });
        let readings: Vec<_> = readings.collect();
        fill_in(&mut timings, &readings[1..]);
        Ok((elapsed(readings[0].before, readings[0].after), timings))
    }
}

impl State {
    fn plan_to_time(&mut self, is_optimized: bool) -> Result<(Plan, FusedNodes)> {
        if is_optimized && self.is_stale {
            self.rebuild()?;
        }
        let Some(schedule) = self.built.schedule.as_ref().filter(|_| is_optimized) else {
            return Ok((self.plan.clone(), FusedNodes::new()));
        };
        let mut plan = schedule.apply(&self.plan);
        // A kernel that started early would be running before its clock was read.
        for subplan in &mut plan.subplans {
            subplan.dependent_launches.clear();
            subplan.has_launch_order = false;
        }
        Ok((plan, schedule.fused_nodes().collect()))
    }
}

impl Profiler {
    fn new(executable: &Executable, is_optimized: bool) -> Result<Self> {
        let (device, (mut plan, fused)) = (executable.device, executable.state.lock().plan_to_time(is_optimized)?);
        let mut timings = Vec::new();
        list_in_order(&plan, &fused, (0, None), &mut timings);
        let sums = Buffer::allocate(device, 2 * (timings.len() + 1), DType::U64, Placement::Device, true)?;
        let pair = |slot: i64| -> Result<_> { Ok([sums.slice(2 * slot, 1)?, sums.slice(2 * slot + 1, 1)?]) };

        let mut stops = HashMap::new();
        for (slot, timing) in (1..).zip(&timings) {
            stops.insert(timing.id, bracket(&mut plan, timing.id, &stops, pair(slot)?));
        }
        for (subplan, own) in (0..).zip(&mut plan.subplans) {
            // The body of a fused loop has no clocks.
            let with_clocks = |index: u32| match stops.get(&StepId { subplan, index }) {
                Some(&stop) => vec![stop - 1, index, stop],
                None => vec![index],
            };
            own.order = own.order.iter().copied().flat_map(with_clocks).collect();
        }
        bracket_all(&mut plan, pair(0)?);

        let built = build(device, &plan, 0, None)?;
        let resources = PlanResources::new(&plan).with(built.clone());
        Ok(Self { built, resources, sums, timings })
    }
}

/// Each step in topological order, followed by the steps nested in it.
fn list_in_order(plan: &Plan, fused: &FusedNodes, (subplan, holder): (u32, Option<usize>), timings: &mut Vec<Timing>) {
    for id in plan.subplans[subplan as usize].order.iter().map(|&index| StepId { subplan, index }) {
        let nodes = fused.get(&id).map_or(std::slice::from_ref(&id), Vec::as_slice);
        let nodes = nodes.iter().map(|node| Trace::new(plan, *node)).collect();
        let threads = plan[id].action.launch().map_or(0, |launch| launch.dims().threads());
        let position = timings.len();
        timings.push(Timing { nodes, threads, holder, start: 0, duration: 0, own_duration: 0, id });
        for nested in plan[id].action.nested() {
            list_in_order(plan, fused, (*nested, Some(position)), timings);
        }
    }
}

/// Appends a step that reads the clock before `id` and one that reads it after; returns the latter.
fn bracket(plan: &mut Plan, id: StepId, stops: &HashMap<StepId, u32>, [before, after]: [Buffer; 2]) -> u32 {
    let start = plan.subplans[id.subplan as usize].steps.len() as u32;
    let earlier = std::mem::replace(&mut plan[id].after, smallvec::smallvec![start]);
    let earlier = earlier.iter().map(|&index| stops[&StepId { index, ..id }]);
    let clocks = [clock(&plan[id], before, earlier), clock(&plan[id], after, [id.index])];
    plan.subplans[id.subplan as usize].steps.extend(clocks);
    start + 1
}

fn bracket_all(plan: &mut Plan, [before, after]: [Buffer; 2]) {
    let subplan = &mut plan.subplans[0];
    let Some(model) = subplan.steps.first().cloned() else { return };
    let start = subplan.steps.len() as u32;
    let mut is_leaf = vec![true; subplan.steps.len()];
    for index in &subplan.order {
        let step = &mut subplan.steps[*index as usize];
        step.after.iter().for_each(|index| is_leaf[*index as usize] = false);
        if step.after.is_empty() {
            step.after.push(start);
        }
    }
    subplan.order.insert(0, start);
    let leaves = subplan.order.iter().copied().filter(|index| is_leaf.get(*index as usize) == Some(&true));
    let stop = clock(&model, after, leaves.chain((subplan.order.len() == 1).then_some(start)));
    subplan.steps.extend([clock(&model, before, []), stop]);
    subplan.order.push(start + 1);
}

fn clock(timed: &Step, sum: Buffer, after: impl IntoIterator<Item = u32>) -> Step {
    let mut after: smallvec::SmallVec<_> = after.into_iter().collect();
    after.sort_unstable();
    Step { action: Action::Clock(sum), after, is_enabled: true, ..timed.clone() }
}

/// Gives each timing its times. The steps of a subplan run equally often, so their readings can be compared.
fn fill_in(timings: &mut [Timing], readings: &[Readings]) {
    let mut spans = HashMap::<u32, Readings>::new();
    for (timing, step) in timings.iter().zip(readings) {
        let span = spans.entry(timing.id.subplan).or_insert(*step);
        span.before = span.before.wrapping_sub(elapsed(step.before, span.before));
        span.after = span.after.wrapping_add(elapsed(span.after, step.after));
    }
    let mut starts = HashMap::new();
    for (position, step) in readings.iter().enumerate() {
        let Timing { id, holder, .. } = timings[position];
        let span = spans[&id.subplan];
        let subplan_start = *starts.entry(id.subplan).or_insert_with(|| {
            let Some(holder) = holder.map(|holder| &mut timings[holder]) else { return 0 };
            let start = holder.start + holder.duration - holder.own_duration;
            holder.own_duration = holder.own_duration.saturating_sub(elapsed(span.before, span.after));
            start
        });
        let (timing, duration) = (&mut timings[position], elapsed(step.before, step.after));
        timing.start = subplan_start + elapsed(span.before, step.before);
        (timing.duration, timing.own_duration) = (duration, duration);
    }
}

/// Between sums that wrap; 0 if `to` is the earlier.
fn elapsed(from: u64, to: u64) -> u64 {
    to.wrapping_sub(from).cast_signed().max(0).cast_unsigned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes each step's subplan, holder and readings, and gives its start, duration and own duration.
    fn times(steps: &[(u32, Option<usize>, u64, u64)]) -> Vec<[u64; 3]> {
        let timing = |&(subplan, holder, ..): &(u32, Option<usize>, u64, u64)| {
            let id = StepId { subplan, index: 0 };
            Timing { nodes: Vec::new(), threads: 0, holder, start: 0, duration: 0, own_duration: 0, id }
        };
        let mut timings: Vec<_> = steps.iter().map(timing).collect();
        fill_in(&mut timings, &Vec::from_iter(steps.iter().map(|&(.., before, after)| Readings { before, after })));
        timings.iter().map(|timing| [timing.start, timing.duration, timing.own_duration]).collect()
    }

    #[test]
    fn branches_keep_their_overlap_where_the_sums_wrap() {
        let steps = [(0, None, 2, 30), (0, None, u64::MAX - 2, 10), (0, None, 31, 35)];
        assert_eq!(times(&steps), [[5, 28, 28], [0, 13, 13], [34, 4, 4]]);
    }

    #[test]
    fn arms_follow_one_another_within_their_conditional() {
        let (taken, never, also) =
            ([(1, Some(1), 7000, 7020), (1, Some(1), 7025, 7030)], (2, Some(1), 0, 0), (3, Some(1), 500, 540));
        let steps = [(0, None, 100, 110), (0, None, 110, 210), taken[0], taken[1], never, also];
        assert_eq!(times(&steps), [[0, 10, 10], [10, 100, 30], [10, 20, 20], [35, 5, 5], [40, 0, 0], [40, 40, 40]]);
    }
}
