//! Accesses to the shared memory of another block, each of which must come before that block exits.

use super::cell::Record;
use super::clock::{Clock, Time};
use super::{RaceDetector, WarpAccess};
use crate::registers::{ALL, LANES, lanes};

/// By the rank of the block that was visited. It is empty until there has been a visit.
#[derive(Default)]
pub struct Visits(Vec<Visited>);

#[derive(Clone, Default)]
struct Visited {
    /// Each thread's latest visit.
    latest: Vec<Record>,
    /// When the block last polled its own memory. That may be how it waited for a strong write, with no fence.
    polled: Time,
}

impl RaceDetector {
    /// Notes an access at `time` to the memory of block `owner`.
    #[inline(always)]
    pub fn note_visit(&mut self, owner: usize, access: &WarpAccess, time: Time) {
        if self.blocks > 1 {
            self.note_visit_in_cluster(owner, access, time);
        }
    }

    fn note_visit_in_cluster(&mut self, owner: usize, access: &WarpAccess, time: Time) {
        let (order, Visits(visits)) = (&self.lenient.order, &mut self.visits);
        if access.warp / order.block_warps != owner {
            visits.resize(self.blocks, Visited::default());
            let latest = &mut visits[owner].latest;
            latest.resize(order.warps.len() * LANES, Record::NONE);
            let first = Record::new(access, order.warps[access.warp].thread, time).without_copier();
            lanes(access.lanes).for_each(|lane| latest[access.warp * LANES + lane] = first.plus(lane));
        } else if let Some(visited) = visits.get_mut(owner)
            && access.kind.is_strong()
            && access.kind.reads()
        {
            visited.polled = time;
        }
    }

    /// Forgets the visits to block `rank`, and returns one that none of its threads has seen.
    pub fn exit_block(&mut self, rank: usize) -> Option<Record> {
        let Visited { latest, polled } = std::mem::take(self.visits.0.get_mut(rank)?);
        let (order, mut seen) = (&self.lenient.order, Clock::default());
        order.block_of(rank * order.block_warps).for_each(|warp| seen.join(&order.warps[warp].gather(ALL).known));
        let was_awaited = |visit: &Record| visit.kind().is_strong() && visit.kind().writes() && visit.time <= polled;
        let is_ordered = |visit: &Record| visit.time < self.floor || seen.covers(visit.thread(), visit.time);
        latest.into_iter().find(|visit| !is_ordered(visit) && !was_awaited(visit))
    }
}
