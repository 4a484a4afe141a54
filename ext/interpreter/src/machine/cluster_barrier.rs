//! The cluster's barrier. Each thread arrives by itself, and waits later.

use super::Context;
use super::block::Block;
use crate::FaultKind;
use crate::fault::{Outcome, fail};
use crate::race::{Arrivals, RaceDetector};
use crate::registers::{Mask, first};

#[derive(Default)]
pub struct ClusterBarrier {
    has_arrivals: bool,
    /// What the arrivals have seen.
    gathered: Arrivals,
    /// The same, when it last completed.
    completed: Arrivals,
}

/// A warp's side of the barrier.
#[derive(Default)]
pub struct WarpClusterBarrier {
    arrived: Mask,
    /// Lanes for which it has completed, and which have yet to wait.
    passed: Mask,
    pub waiting: Mask,
}

impl Context<'_> {
    pub fn arrive_at_cluster_barrier(&mut self, releases: bool, mask: Mask) -> Outcome {
        let (own, cluster) = (&mut self.warp.cluster_barrier, &mut *self.cluster);
        if own.arrived & mask != 0 {
            let what = "arrived at its cluster's barrier twice, without waiting in between";
            return fail(FaultKind::Barrier, first(own.arrived & mask), what);
        }
        (own.arrived, own.passed) = (own.arrived | mask, own.passed & !mask);
        cluster.barrier.has_arrivals = true;
        if releases {
            cluster.races.arrive(self.warp.id, mask, &mut cluster.barrier.gathered);
        } else {
            cluster.races.arrive_relaxed(self.warp.id, mask, &mut cluster.barrier.gathered);
        }
        Ok(())
    }

    pub fn wait_at_cluster_barrier(&mut self, mask: Mask) {
        let own = &mut self.warp.cluster_barrier;
        self.cluster.races.depart(self.warp.id, own.passed & mask, &self.cluster.barrier.completed);
        (own.waiting, own.passed) = (own.waiting | mask & !own.passed, own.passed & !mask);
    }
}

impl ClusterBarrier {
    /// For the next cluster. What it last completed with can stay, as no thread of that one has passed it.
    #[inline]
    pub fn reset(&mut self) {
        if self.has_arrivals {
            *self = Self::default();
        }
    }

    /// Completes it if every thread has arrived or exited.
    #[inline]
    pub fn settle(&mut self, blocks: &mut [Block], races: &mut RaceDetector) {
        if self.has_arrivals && count(blocks, |live, arrived| live & !arrived) == 0 {
            self.complete(blocks, races);
        }
    }

    #[inline(never)]
    fn complete(&mut self, blocks: &mut [Block], races: &mut RaceDetector) {
        for warp in blocks.iter().flat_map(|block| &block.warps).filter(|warp| !warp.cluster_barrier.arrived != 0) {
            races.arrive(warp.id, !warp.cluster_barrier.arrived, &mut self.gathered);
        }
        *self = Self { completed: std::mem::take(&mut self.gathered), ..Self::default() };
        for warp in blocks.iter_mut().flat_map(|block| &mut block.warps) {
            let WarpClusterBarrier { arrived, waiting, .. } = std::mem::take(&mut warp.cluster_barrier);
            warp.cluster_barrier.passed = arrived & !waiting;
            races.depart(warp.id, waiting, &self.completed);
        }
    }
}

pub fn describe_wait(blocks: &[Block]) -> String {
    let (arrived, needed) = (count(blocks, |live, arrived| live & arrived), count(blocks, |live, _| live));
    format!("waits at its cluster's barrier, which cannot complete: {arrived} of {needed} threads arrived")
}

/// How many threads `pick` chooses, given each warp's live lanes and those that have arrived.
fn count(blocks: &[Block], pick: fn(Mask, Mask) -> Mask) -> u32 {
    let warps = blocks.iter().flat_map(|block| &block.warps);
    warps.map(|warp| pick(warp.live, warp.cluster_barrier.arrived).count_ones()).sum()
}
