//! Accesses to the shared memory of another block, each of which must come before that block exits.

use super::order::Order;
use super::{Kind, Record, WarpAccess};
use crate::registers::{ALL, LANES, lanes};

pub struct Visit {
    pub thread: usize,
    pub kind: Kind,
    pub pc: usize,
}

/// By the rank of the block that was visited. It is empty until there has been a visit.
#[derive(Default)]
pub struct Visits(Vec<Visited>);

#[derive(Clone, Default)]
struct Visited {
    /// Each thread's latest visit.
    latest: Vec<Record>,
    /// When the block last polled its own memory. That may be how it waited for a strong write, with no fence.
    polled: u32,
}

impl Visits {
    #[inline(never)]
    pub fn note(&mut self, owner: usize, access: &WarpAccess, order: &Order) {
        if order.block_of(access.warp).start != owner * order.block_warps {
            self.0.resize(order.blocks, Visited::default());
            let latest = &mut self.0[owner].latest;
            latest.resize(order.blocks * order.block_warps * LANES, Record::default());
            for thread in lanes(access.lanes).map(|lane| access.warp * LANES + lane) {
                latest[thread] = Record::new(order.now, access.pc, access.kind, thread);
            }
        } else if let Some(visited) = self.0.get_mut(owner)
            && matches!(access.kind, Kind::StrongRead | Kind::Atomic | Kind::Swap)
        {
            visited.polled = order.now;
        }
    }

    /// Forgets the visits to block `rank`, and returns one that none of its threads has seen.
    pub fn take_unordered(&mut self, rank: usize, order: &mut Order) -> Option<Visit> {
        let Visited { latest, polled } = std::mem::take(self.0.get_mut(rank)?);
        let mut seen = None;
        order.block_of(rank * order.block_warps).for_each(|warp| order.release(warp, ALL, &mut seen));
        let seen = seen?;
        let was_awaited = |visit: &Record| visit.kind().is_strong() && visit.kind().writes() && visit.time() <= polled;
        let is_ordered = |visit: &Record| visit.time() < order.floor || seen.covers(visit.thread(), visit.time());
        let visit = latest.into_iter().find(|visit| !is_ordered(visit) && !was_awaited(visit))?;
        Some(Visit { thread: visit.thread(), kind: visit.kind(), pc: visit.pc() })
    }
}
