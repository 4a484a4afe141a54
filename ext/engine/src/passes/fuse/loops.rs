//! Fusing a `while` node with its body, so that the test is made inside the kernel.

use ptx::passes::fuse::{Binding, Scope, Serial, Stage};

use super::candidate::{Staged, binding};
use super::chains::{block_threads, one_block, playing_cost};
use super::timeline::Timeline;
use super::{Candidate, Group, Planner, Unfused};
use crate::cost::{self, TURN};
use crate::op::{ConditionalKind, Predicate, Work};
use crate::plan::{Action, StepId};
use crate::{Device, Placement};

/// The most that every card with clusters allows.
const MAX_CLUSTER_BLOCKS: u64 = 8;
/// Loading blocks by a fixed rule, and without their read-only loads, makes large stages slower by up to this.
const LARGE_STAGE_RISK: f64 = 1.1;

impl Planner<'_> {
    pub(super) fn fuse_loop(&mut self, id: StepId) {
        if let Action::Branch { kind: ConditionalKind::While, predicate, bodies } = &self.plan[id].action {
            match self.loop_group(id, predicate, bodies[0]) {
                Ok(group) => self.adopt(group),
                Err(objection) => drop(self.fusions.objections.insert(id, objection)),
            }
        }
    }

    fn loop_group(&self, id: StepId, predicate: &Predicate, body: u32) -> Result<Group, Unfused> {
        let flag = predicate.buffer().map(|flag| binding(flag, &self.analysis.regions)).ok_or(Unfused::Condition)?;
        let mut candidates = Vec::new();
        self.gather(body, &mut candidates)?;
        // A kernel that keeps running need not see what the host or another stream writes.
        let work = || candidates.iter().filter_map(|candidate| self.plan[candidate.id].action.work());
        let mut buffers = work().flat_map(|work| work.op().buffers()).chain(predicate.buffer());
        let is_flag = |buffer| binding(buffer, &self.analysis.regions).region == flag.region;
        if buffers.any(|buffer| buffer.placement() == Placement::Pinned) || !work().flat_map(Work::written).any(is_flag)
        {
            return Err(Unfused::Outside);
        }
        let mut stages = Vec::<Staged>::new();
        for candidate in candidates.iter().cloned() {
            match stages.last_mut().and_then(|last| last.stage.push(&candidate.member).is_ok().then_some(last)) {
                Some(last) => last.candidates.push(candidate),
                None => stages.push(Staged::new(&[candidate]).ok_or(Unfused::Full)?),
            }
        }

        let (order, places) = (&self.plan.subplans[body as usize].order, &self.edges.subplans[body as usize]);
        let busy: f64 = candidates.iter().map(|candidate| candidate.cost.busy).sum();
        let as_branches = Timeline::new(body, order, places, self.analysis).end as f64 + busy;
        let in_line: f64 = stages.iter().map(|staged| staged.cost(self.device).total()).sum();
        let costs =
            ways(self.device, &stages).filter_map(|way| Some((turn_cost(self.device, way, &stages, flag)?, way)));
        let (fused, serial) = costs.min_by(|one, other| one.0.total_cmp(&other.0)).ok_or(Unfused::Full)?;
        match fused < TURN + as_branches.min(in_line) {
            true => Ok(Group { stages, serial: Some(serial), holder: Some(id) }),
            false => Err(Unfused::Cost),
        }
    }

    /// The work of a subplan and of its children, in order.
    fn gather(&self, subplan: u32, candidates: &mut Vec<Candidate>) -> Result<(), Unfused> {
        const MOST: usize = 256;
        for id in self.plan.subplans[subplan as usize].order.iter().map(|&index| StepId { subplan, index }) {
            match self.plan[id].action {
                Action::Empty | Action::Join => {}
                Action::Child(child) => self.gather(child, candidates)?,
                _ if candidates.len() == MOST => return Err(Unfused::Full),
                _ => candidates.push(self.candidate(id).ok_or(Unfused::Step(id))?),
            }
        }
        Ok(())
    }
}

/// One block, one cluster, and as much of the card as the stages can use.
fn ways(device: Device, stages: &[Staged]) -> impl Iterator<Item = Serial> {
    let (card, widest) = (device.card(), stages.iter().map(|it| it.stage.shape.blocks()).max().unwrap_or(1));
    let blocks = widest.min(MAX_CLUSTER_BLOCKS).min(card.max_cluster_blocks()) as u32;
    let threads = block_threads(device, stages, blocks);
    let cluster = Serial { scope: Scope::Cluster, blocks, threads, blocks_per_multiprocessor: 1 };

    let threads = stages.iter().map(|staged| staged.stage.shape.block_threads()).max().unwrap_or(1);
    let static_shared_bytes = stages.iter().map(|staged| staged.stage.shared_bytes()).sum();
    let resident = stages.iter().map(|staged| {
        crate::occupancy::KernelResources { static_shared_bytes, ..staged.resources() }
            .resident_blocks(card, threads, 0)
    });
    let blocks = widest.min(resident.min().unwrap_or(0).into()) as u32;
    let blocks_per_multiprocessor = blocks.div_ceil(card.sm_count.max(1));
    let grid = Serial { scope: Scope::Grid, blocks, threads, blocks_per_multiprocessor };
    [one_block(device, stages)].into_iter().chain([cluster, grid].into_iter().filter(|way| way.blocks > 1))
}

/// `None` if `serial` cannot play them.
fn turn_cost(device: Device, serial: Serial, stages: &[Staged], flag: Binding) -> Option<f64> {
    let all: Vec<&Stage> = stages.iter().map(|staged| &staged.stage).collect();
    (serial.capacity(all.iter().copied()) == all.len()).then_some(())?;
    let barriers = serial.barriers(&all, Some(flag)).into_iter().chain([serial.scope]);
    let playing = stages.iter().map(|staged| {
        let risk = if staged.cost(device).is_large { LARGE_STAGE_RISK } else { 1.0 };
        Some(playing_cost(device, serial, staged)? * risk)
    });
    Some(playing.sum::<Option<f64>>()? + barriers.map(|scope| cost::of_barrier(scope, serial.blocks)).sum::<f64>())
}
