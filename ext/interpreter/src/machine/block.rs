//! One block, and the scheduling of its warps.

use std::sync::Arc;

use super::barrier::Barriers;
use super::diagnosis::explain;
use super::warp::Warp;
use super::{BlockState, Context, Grid};
use crate::code::DecodedFunction;
use crate::fault::Failure;
use crate::race::RaceDetector;
use crate::registers::{ALL, LANES, first, poison};
use crate::{Fault, FaultKind, Host, Memory};

/// Rounds in which warps spin and no thread exits before other blocks get a turn.
const PATIENCE: u32 = 2;

pub enum Progress {
    Finished,
    /// The slice has ended.
    Paused,
    /// The block may be waiting for another.
    Stalled,
}

/// A block's state. The same storage serves one block after another.
pub struct Block {
    state: BlockState,
    warps: Vec<Warp>,
    barriers: Barriers,
    /// The warp whose turn it is in this round.
    turn: usize,
    polled_global: bool,
    idle_rounds: u32,
    live_threads: u32,
}

impl Block {
    pub fn new(grid: &Grid) -> Block {
        let dynamic_start = grid.kernel.shared.last().map_or(0, |region| region.offset);
        let bytes = dynamic_start + grid.launch.dynamic_shared_bytes as usize;
        let warps = grid.thread_indexes.len();
        Block {
            state: BlockState { index: [0; 3], shared: vec![0; bytes], races: RaceDetector::new(bytes, warps) },
            warps: (0..warps).map(|index| Warp { index, ..Warp::default() }).collect(),
            barriers: Barriers::default(),
            turn: 0,
            polled_global: false,
            idle_rounds: 0,
            live_threads: 0,
        }
    }

    pub fn start(&mut self, grid: &Grid, index: [u32; 3]) {
        self.state.index = index;
        poison(&mut self.state.shared);
        self.state.races.synchronize_block();
        self.barriers.reset();
        (self.turn, self.idle_rounds) = (0, 0);
        for warp in &mut self.warps {
            let threads = (grid.block_threads() - warp.index * LANES).min(LANES);
            (warp.live, warp.has_started) = (ALL >> (LANES - threads), false);
        }
    }

    fn start_warp(&mut self, grid: &Grid) -> Result<(), Fault> {
        // Taking over from a warp that has finished, or not begun, keeps a kernel without
        // barriers to one set of registers, which stays in the cache.
        let previous = self.turn.checked_sub(1).unwrap_or(self.warps.len() - 1);
        if let Ok([warp, donor]) = self.warps.get_disjoint_mut([self.turn, previous])
            && (donor.live == 0 || !donor.has_started)
            && donor.registers.prepared != 0
        {
            std::mem::swap(&mut warp.registers, &mut donor.registers);
            std::mem::swap(&mut warp.stack, &mut donor.stack);
        }
        self.warps[self.turn].start(&grid.kernel).ok_or_else(|| {
            let DecodedFunction { frame_bytes, registers, .. } = grid.kernel.functions[0];
            let what =
                format!("needs {frame_bytes} bytes of local memory and {registers} registers, too much for one thread");
            let failure = Failure { kind: FaultKind::StackOverflow, lane: 0, what };
            explain(grid, self.state.index, self.turn, &failure, [0].into_iter())
        })
    }

    pub fn run(&mut self, grid: &mut Grid, memory: &mut Memory, host: &mut dyn Host) -> Result<Progress, Fault> {
        let kernel = Arc::clone(&grid.kernel);
        loop {
            while self.turn < self.warps.len() {
                if !self.warps[self.turn].has_started {
                    self.start_warp(grid)?;
                }
                let warp = &mut self.warps[self.turn];
                if warp.ready() != 0 {
                    let block = &mut self.state;
                    let mut context = Context { warp, block, grid, memory, host, frame: Default::default(), pc: 0 };
                    if !context.run(&kernel)? {
                        return Ok(Progress::Paused);
                    }
                    if std::mem::take(&mut warp.yielded) != 0 {
                        self.polled_global |= std::mem::take(&mut warp.spin_detector.polled_global);
                    }
                    self.barriers.settle(self.turn, &mut self.warps, &mut self.state.races);
                }
                self.turn += 1;
            }
            self.turn = 0;
            if let Some(progress) = self.end_round(grid)? {
                return Ok(progress);
            }
        }
    }

    fn end_round(&mut self, grid: &Grid) -> Result<Option<Progress>, Fault> {
        let polled_global = std::mem::take(&mut self.polled_global);
        if self.warps.iter().all(|warp| warp.ready() == 0) {
            return match self.warps.iter().find(|warp| warp.live != 0) {
                Some(warp) => Err(self.deadlock(grid, warp)),
                None => Ok(Some(Progress::Finished)),
            };
        }
        if !polled_global {
            return Ok(None);
        }
        let live_threads = self.warps.iter().map(|warp| warp.live.count_ones()).sum();
        let is_idle = std::mem::replace(&mut self.live_threads, live_threads) == live_threads;
        self.idle_rounds = if is_idle { self.idle_rounds.saturating_add(1) } else { 0 };
        Ok((self.idle_rounds >= PATIENCE).then_some(Progress::Stalled))
    }

    fn deadlock(&self, grid: &Grid, first_live: &Warp) -> Fault {
        // A stuck warp-wide operation holds up every barrier, so it is the likelier cause.
        let stuck = self.warps.iter().find(|warp| warp.exchange.waiting != 0);
        let (warp, lane, what) = match stuck {
            Some(warp) => (warp, first(warp.exchange.waiting), warp.exchange.describe_wait(warp.live)),
            None => (first_live, first(first_live.live), self.barriers.describe_wait(first_live, &self.warps)),
        };
        let stack = warp.paths.of_lane(lane).into_iter().flat_map(|path| path.stack(path.pc - 1));
        let failure = Failure { kind: FaultKind::Barrier, lane, what };
        explain(grid, self.state.index, warp.index, &failure, stack)
    }
}
