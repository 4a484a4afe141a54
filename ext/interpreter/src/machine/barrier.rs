//! The block's numbered barriers. As on a GPU, a warp first gathers all its lanes that have not
//! exited, and then arrives as 32 threads.

use super::Context;
use super::warp::Warp;
use crate::FaultKind;
use crate::fault::{Outcome, fail};
use crate::race::{Arrivals, RaceDetector};
use crate::registers::{LANES, Mask, first, lanes};

pub const BARRIERS: usize = 16;

/// One execution of a barrier instruction.
#[derive(Clone, Copy, Default)]
pub struct Arrival {
    pub barrier: usize,
    /// `None` for all the threads that have not exited.
    pub threads: Option<u32>,
    /// False for `bar.arrive`.
    pub waits: bool,
    /// Whether all lanes must use the same instruction.
    pub is_aligned: bool,
    /// The lanes whose predicate is true, for `bar.red`.
    pub votes: Mask,
}

/// A warp's side of a barrier.
#[derive(Default)]
pub struct WarpBarrier {
    /// Lanes that are held.
    pub lanes: Mask,
    /// Those of them that will go on waiting once the warp has arrived.
    waiting: Mask,
    arrival: Arrival,
    pc: usize,
    has_arrived: bool,
    /// The outcome of the last barrier that this warp waited at.
    pub result: BarrierVotes,
}

#[derive(Clone, Copy, Default)]
pub struct BarrierVotes {
    pub true_count: u32,
    pub thread_count: u32,
}

impl Context<'_> {
    pub fn reach_barrier(&mut self, arrival: Arrival, mask: Mask) -> Outcome {
        let state = &mut self.warp.barrier;
        let mut votes = arrival.votes & mask;
        if state.lanes != 0 {
            let earlier = state.arrival;
            let is_misplaced = state.pc != self.pc && (earlier.is_aligned || arrival.is_aligned);
            if earlier.barrier != arrival.barrier || is_misplaced || state.has_arrived {
                let other = self.grid.name_thread(self.warp.index * LANES + first(state.lanes));
                let place = self.grid.kernel.locate([state.pc].into_iter());
                let what = format!("reached a barrier while {other} of the same warp waits at another ({place})");
                return fail(FaultKind::Barrier, first(mask), what);
            }
            votes |= earlier.votes;
        }
        state.arrival = Arrival { votes, ..arrival };
        state.pc = self.pc;
        state.lanes |= mask;
        state.waiting |= if arrival.waits { mask } else { 0 };
        Ok(())
    }
}

#[derive(Default)]
struct Barrier {
    arrivals: u32,
    threads: Option<u32>,
    /// One bit for each warp.
    waiters: u32,
    result: BarrierVotes,
    /// What the arrivals have seen, unless all of the block will wait here.
    seen: Option<Box<Arrivals>>,
}

#[derive(Default)]
pub struct Barriers {
    all: [Barrier; BARRIERS],
    /// One bit for each barrier with arrivals.
    in_use: u32,
}

impl Barriers {
    pub fn reset(&mut self) {
        lanes(std::mem::take(&mut self.in_use)).for_each(|index| self.all[index] = Barrier::default());
    }

    /// Takes account of what a warp did in its turn.
    pub fn settle(&mut self, turn: usize, warps: &mut [Warp], races: &mut RaceDetector) {
        let warp = &mut warps[turn];
        if warp.live != 0 && warp.barrier.lanes == warp.live && !warp.barrier.has_arrived {
            self.arrive(warp, races);
        }
        for index in lanes(self.in_use) {
            let live = warps.iter().fold(0u32, |live, warp| live | u32::from(warp.live != 0) << warp.index);
            let barrier = &mut self.all[index];
            let needed = barrier.threads.map_or(live.count_ones(), |threads| threads / LANES as u32);
            if barrier.arrivals < needed {
                continue;
            }
            self.in_use &= !(1 << index);
            let Barrier { waiters, result, seen, .. } = std::mem::take(barrier);
            for warp in lanes(waiters) {
                warps[warp].barrier = WarpBarrier { result, ..WarpBarrier::default() };
            }
            match seen {
                Some(seen) if waiters != live => {
                    lanes(waiters).for_each(|warp| races.depart(warps[warp].id, crate::registers::ALL, &seen));
                }
                None if waiters != live => {}
                _ => races.synchronize_block(warps[turn].id),
            }
        }
    }

    fn arrive(&mut self, warp: &mut Warp, races: &mut RaceDetector) {
        let WarpBarrier { arrival, waiting, .. } = warp.barrier;
        let barrier = &mut self.all[arrival.barrier];
        self.in_use |= 1 << arrival.barrier;
        barrier.arrivals += 1;
        barrier.threads = arrival.threads;
        barrier.waiters |= u32::from(waiting != 0) << warp.index;
        barrier.result.true_count += arrival.votes.count_ones();
        barrier.result.thread_count += warp.live.count_ones();
        if arrival.threads.is_some() {
            races.arrive(warp.id, crate::registers::ALL, barrier.seen.get_or_insert_default());
        }
        warp.barrier.lanes = waiting;
        warp.barrier.has_arrived = waiting != 0;
    }

    pub fn describe_wait(&self, warp: &Warp, warps: &[Warp]) -> String {
        let Arrival { barrier, threads, .. } = warp.barrier.arrival;
        let (arrived, needed) = match threads {
            Some(threads) => (self.all[barrier].arrivals * LANES as u32, threads),
            None => (self.all[barrier].result.thread_count, warps.iter().map(|warp| warp.live.count_ones()).sum()),
        };
        format!("waits at barrier {barrier}, which cannot complete: {arrived} of {needed} threads reached it")
    }
}
