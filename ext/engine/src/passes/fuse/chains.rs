//! Fusing steps that follow one another: first into stages, and then small stages into one block.

use ptx::passes::fuse::{Refusal, Scope, Serial, Stage};

use super::candidate::{Staged, fused_cost};
use super::timeline::Timeline;
use super::{Candidate, Group, Planner, Unfused};
use crate::Device;
use crate::cost::{self, LAUNCH, PROGRAMMATIC_GAIN};
use crate::plan::{Action, StepId};

const MAX_BLOCK_THREADS: u32 = 1024;

impl Planner<'_> {
    /// Only steps that the capture had in order may be joined. Those that it had in one line come first, whether or not
    /// they need each other. What is left may still lie in line on a branch.
    pub(super) fn fuse_chains(&mut self, subplan: u32) {
        let (own, places) = (&self.plan.subplans[subplan as usize], &self.edges.subplans[subplan as usize]);
        let timeline = Timeline::new(subplan, &own.order, places, self.analysis);
        let mut is_taken = vec![false; own.steps.len()];
        let captured = chains(&own.order, |index| &own.steps[index as usize].after);
        let relaxed = chains(&own.order, |index| timeline.after(index));
        let relaxed = relaxed.into_iter().filter(|_| self.edges.has_branches(subplan));
        for chain in captured.into_iter().chain(relaxed) {
            let works = chain
                .into_iter()
                .filter(|index| !matches!(own.steps[*index as usize].action, Action::Empty | Action::Join));
            let mut run = Vec::new();
            for index in works.map(Some).chain([None]) {
                let id = index.filter(|index| !is_taken[*index as usize]).map(|index| StepId { subplan, index });
                if let Some(candidate) = id.and_then(|id| self.candidate(id)) {
                    run.push(candidate);
                    continue;
                }
                for group in self.groups(&std::mem::take(&mut run), &timeline) {
                    group.ids().iter().for_each(|id| is_taken[id.index as usize] = true);
                    self.adopt(group);
                }
            }
        }
    }

    fn groups(&mut self, run: &[Candidate], timeline: &Timeline) -> Vec<Group> {
        let (mut groups, mut stages, mut rest) = (Vec::new(), Vec::new(), if run.len() > 1 { run } else { &[] });
        while !rest.is_empty() {
            let (length, objection) = self.longest_stage(rest, timeline);
            self.fusions.objections.extend(rest.get(length).map(|next| (next.id, objection)));
            match Staged::new(&rest[..length]) {
                Some(staged) => stages.push(staged),
                None => groups.extend(self.share_blocks(std::mem::take(&mut stages), timeline)),
            }
            rest = &rest[length..];
        }
        groups.extend(self.share_blocks(stages, timeline));
        // Kernels that start in order have no branches to fall back on.
        let is_whole = |group: &Group| group.ids().len() == self.plan.subplans[0].steps.len();
        groups.retain(|group| !self.edges.has_launch_order || is_whole(group));
        groups
    }

    /// How many of `run` are best made one stage, and why no more.
    fn longest_stage(&self, run: &[Candidate], timeline: &Timeline) -> (usize, Unfused) {
        let Some(mut stage) = Stage::new(&run[0].member) else { return (1, Unfused::Full) };
        let (mut window, mut best, mut best_gain) = (timeline.window(), 1, 0.0);
        window.add(&run[0]);
        for (count, candidate) in (2..).zip(&run[1..]) {
            if let Err(refusal) = stage.push(&candidate.member) {
                return (best, if best + 1 == count { objection(refusal, run, candidate) } else { Unfused::Cost });
            }
            window.add(candidate);
            let total = fused_cost(self.device, &stage, &run[..count]).total();
            let gain = window.gain(total);
            // Each member takes up slack that is not its own to give, so a little less gain is still better.
            if gain > 0.0 && gain > best_gain - LAUNCH {
                (best, best_gain) = (count, gain.max(best_gain));
            } else if window.is_hopeless(total) {
                break;
            }
        }
        (best, Unfused::Cost)
    }

    fn share_blocks(&self, stages: Vec<Staged>, timeline: &Timeline) -> Vec<Group> {
        let (mut groups, mut rest) = (Vec::new(), &stages[..]);
        while let [first, ..] = rest {
            let (count, serial) = self.longest_block(rest, timeline).map_or((1, None), |(count, it)| (count, Some(it)));
            if count > 1 || first.candidates.len() > 1 {
                groups.push(Group { stages: rest[..count].to_vec(), serial, holder: None });
            }
            rest = &rest[count..];
        }
        groups
    }

    /// How many of `stages`, at least two, one block should play.
    fn longest_block(&self, stages: &[Staged], timeline: &Timeline) -> Option<(usize, Serial)> {
        const MOST: usize = 128;
        let is_small = |staged: &&Staged| {
            let alone = one_block(self.device, std::slice::from_ref(staged));
            playing_cost(self.device, alone, staged)
                .is_some_and(|it| it < staged.cost(self.device).total() - PROGRAMMATIC_GAIN)
        };
        let stages = &stages[..stages.iter().take(MOST).take_while(is_small).count()];
        let serial = one_block(self.device, stages);
        let (mut window, mut total, mut best) = (timeline.window(), LAUNCH, 0);
        for (count, staged) in (1..).zip(&stages[..serial.capacity(stages.iter().map(|it| &it.stage))]) {
            total += playing_cost(self.device, serial, staged)? + cost::of_barrier(Scope::Block, 1);
            staged.candidates.iter().for_each(|candidate| window.add(candidate));
            if window.gain(total) > 0.0 {
                best = count;
            } else if window.is_hopeless(total) {
                break;
            }
        }
        let fitted = one_block(self.device, &stages[..best]);
        let is_enough = fitted.capacity(stages[..best].iter().map(|it| &it.stage)) == best;
        (best > 1).then_some((best, if is_enough { fitted } else { serial }))
    }
}

fn objection(refusal: Refusal, run: &[Candidate], refused: &Candidate) -> Unfused {
    match refusal {
        Refusal::Dependence { earlier, buffer } => {
            let buffer = buffer.map(|buffer| refused.call.buffers[buffer].1.to_string());
            Unfused::Dependence { earlier: run[earlier].id, buffer }
        }
        Refusal::Shape => Unfused::Shape,
        Refusal::Full => Unfused::Full,
    }
}

/// The smallest block that plays all the blocks of each stage at once, if the card has room for that.
pub(super) fn one_block(device: Device, stages: &[Staged]) -> Serial {
    Serial { scope: Scope::Block, blocks: 1, threads: block_threads(device, stages, 1), blocks_per_multiprocessor: 1 }
}

pub(super) fn block_threads(device: Device, stages: &[Staged], blocks: u32) -> u32 {
    let rooms = stages.iter().map(|staged| staged.resources().threads_by_registers(device.card()));
    let room = rooms.fold(MAX_BLOCK_THREADS, u32::min);
    let wanted = stages.iter().map(|Staged { stage, .. }| {
        let width = stage.shape.block_threads();
        width * stage.shape.blocks().div_ceil(blocks.into()).min((room / width).max(1).into()) as u32
    });
    wanted.max().unwrap_or(1)
}

/// `None` if `serial` cannot play it.
pub(super) fn playing_cost(device: Device, serial: Serial, Staged { stage, .. }: &Staged) -> Option<f64> {
    Some(cost::of_playing(device.card(), serial, serial.teams(stage)?, stage.shape, &stage.workload))
}

/// Divides a graph into paths, each edge of which is the only one out of a step and the only one into the next.
fn chains<'a>(order: &[u32], after: impl Fn(u32) -> &'a [u32]) -> Vec<Vec<u32>> {
    let (mut dependents, mut chain_of) = (vec![0; order.len()], vec![0; order.len()]);
    order.iter().flat_map(|index| after(*index)).for_each(|earlier| dependents[*earlier as usize] += 1);
    let mut chains = Vec::<Vec<_>>::new();
    for &index in order {
        chain_of[index as usize] = match *after(index) {
            [earlier] if dependents[earlier as usize] == 1 => chain_of[earlier as usize],
            _ => chains.len(),
        };
        chains.resize_with(chains.len().max(chain_of[index as usize] + 1), Vec::new);
        chains[chain_of[index as usize]].push(index);
    }
    chains.retain(|chain| chain.len() > 1);
    chains
}
