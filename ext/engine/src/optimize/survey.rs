//! The footprint of each step of a plan.

use std::fmt;

use rustc_hash::FxHashMap;

use super::footprint::{Footprint, Region};
use crate::graph::Kind;
use crate::plan::{Action, Plan, StepId};
use crate::work::{Direction, Launch, Work};
use crate::{Buffer, Device};

/// A kernel with more threads than this for each multiprocessor fills the card by itself, twice over.
const LARGE_THREADS_PER_SM: u128 = 4096;
/// Branches that each work on more than this would push one another's data out of the cache.
const LARGE_BYTES: usize = 4 << 20;
/// A kernel with a loop may run for any time. It counts as just enough small ones to repay a branch.
const LOOP_LENGTH: u32 = 3;
/// Memsets of this size gain from branches on an H100, and those of 1 KB do not.
const OVERLAPPING_FILL_BYTES: usize = 256 << 10;

pub(super) struct Survey {
    /// By level and index. `None` for a step that only joins others.
    findings: Vec<Vec<Option<Finding>>>,
    /// The region of each scratch allocation, by its id.
    scratch: FxHashMap<u64, Region>,
    /// The executable cannot be instantiated again, so its schedule must suit every change.
    pub is_frozen: bool,
}

pub(super) struct Finding {
    pub footprint: Footprint,
    pub length: u32,
    /// Why the footprint is a barrier, and the step, perhaps a nested one, that makes it so.
    pub barrier: Option<(Barrier, StepId)>,
}

#[derive(Clone)]
pub(super) enum Barrier {
    Opaque(ptx::Opaque),
    Large,
    Kind(Kind),
    Frozen,
}

impl Survey {
    pub fn new(plan: &Plan) -> Self {
        let is_frozen = plan.steps().any(|(_, step)| matches!(&step.action, Action::Foreign(it) if it.allocates()));
        let findings = plan.levels.iter().map(|_| Vec::new()).collect();
        let mut survey = Self { findings, scratch: scratch_regions(plan), is_frozen };
        for (level, steps) in plan.levels.iter().map(|level| level.steps.len() as u32).enumerate().rev() {
            let findings = (0..steps).map(|index| survey.examine(plan, StepId { level: level as u32, index }));
            survey.findings[level] = findings.collect();
        }
        survey
    }

    pub fn finding(&self, id: StepId) -> Option<&Finding> {
        self.findings[id.level as usize][id.index as usize].as_ref()
    }

    pub fn region(&self, buffer: &Buffer) -> Region {
        match self.scratch.get(&buffer.allocation.id) {
            Some(region) => *region,
            None if buffer.is_borrowed() => Region::Borrowed,
            None => Region::Allocation(buffer.allocation.id),
        }
    }

    /// A disabled step counts as if it ran, so that enabling it needs no new edges.
    fn examine(&self, plan: &Plan, id: StepId) -> Option<Finding> {
        let finding = match &plan[id].action {
            Action::Empty | Action::Join => return None,
            _ if self.is_frozen => Err(Barrier::Frozen),
            Action::Child(level) => Ok(self.sum(*level)),
            Action::Work(work) => {
                self.weigh(work).and_then(|it| if is_large(work) { Err(Barrier::Large) } else { Ok(it) })
            }
            _ => Err(Barrier::Kind(plan[id].kind)),
        };
        let barring = |barrier| Finding { footprint: Footprint::barrier(), length: 1, barrier: Some((barrier, id)) };
        Some(finding.unwrap_or_else(barring))
    }

    /// Whatever its size.
    pub fn weigh(&self, work: &Work) -> Result<Finding, Barrier> {
        let mut length = u32::from(!takes_turns(work));
        let entry = |(buffer, is_written)| (self.region(buffer), is_written);
        let regions = match work {
            Work::Launch(launch) => {
                let conduct = launch.conduct().map_err(Barrier::Opaque)?;
                length = if conduct.has_loop { LOOP_LENGTH } else { 1 };
                let used = launch.args().iter().zip(&conduct.parameters).filter(|(_, it)| it.reads || it.writes);
                used.filter_map(|(arg, effect)| Some((arg.buffer()?, effect.writes))).map(entry).collect()
            }
            Work::Copy(_) => work.buffers().zip([false, true]).map(entry).collect(),
            Work::Fill(_) => work.buffers().zip([true]).map(entry).collect(),
            Work::Gemm(_) => work.buffers().zip([false, false, true, true]).map(entry).collect(),
        };
        Ok(Finding { footprint: Footprint { regions, is_barrier: false }, length, barrier: None })
    }

    fn sum(&self, level: u32) -> Finding {
        let findings = || self.findings[level as usize].iter().flatten();
        let barrier = findings().find_map(|finding| finding.barrier.clone());
        let mut footprint = Footprint { is_barrier: barrier.is_some(), ..Footprint::default() };
        footprint.regions.extend(findings().flat_map(|finding| finding.footprint.regions.iter().copied()));
        footprint.regions.sort_unstable();
        footprint.regions.dedup();
        Finding { footprint, length: findings().map(|finding| finding.length).sum(), barrier }
    }
}

pub(super) fn is_large(work: &Work) -> bool {
    match work {
        Work::Launch(launch) if fills(launch, work.device()) => true,
        Work::Gemm(gemm) => gemm.used().iter().map(Buffer::bytesize).sum::<usize>() > LARGE_BYTES,
        _ => work.buffers().map(Buffer::bytesize).fold(0, usize::saturating_add) > LARGE_BYTES,
    }
}

/// Whether the card runs such work one at a time on any number of branches, so that it cannot repay one.
fn takes_turns(work: &Work) -> bool {
    match work {
        Work::Copy(copy) => matches!(copy.direction(), Direction::HostToDevice | Direction::DeviceToHost),
        Work::Fill(fill) => fill.buffer().bytesize() < OVERLAPPING_FILL_BYTES,
        Work::Launch(_) | Work::Gemm(_) => false,
    }
}

fn fills(launch: &Launch, device: Device) -> bool {
    launch.geometry().threads() > u128::from(device.card().sm_count) * LARGE_THREADS_PER_SM
}

/// Scratch buffers whose lifetimes the captured edges keep apart may share bytes, and are then one region.
fn scratch_regions(plan: &Plan) -> FxHashMap<u64, Region> {
    let mut places = plan.scratch_places();
    places.sort_unstable_by_key(|(_, offset)| *offset);
    let (mut start, mut end) = (0, 0);
    let regions = places.into_iter().map(|(buffer, offset)| {
        start = if offset < end { start } else { offset };
        end = end.max(offset + buffer.bytesize().max(1));
        (buffer.allocation.id, Region::Arena(start))
    });
    regions.collect()
}

impl Barrier {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Opaque(_) => "opaque",
            Self::Large => "large",
            Self::Kind(_) | Self::Frozen => "fixed",
        }
    }
}

/// It reads on from the node's name.
impl fmt::Display for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Opaque(opaque) => opaque.fmt(f),
            Self::Large => f.write_str("is large enough to keep the card busy by itself"),
            Self::Kind(kind) => write!(f, "is of type :{}, which always keeps its order", kind.name()),
            Self::Frozen => f.write_str("is in a graph whose foreign work allocates, which is left as it was captured"),
        }
    }
}
