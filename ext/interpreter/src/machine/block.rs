//! One block, and the scheduling of its warps.

use super::barrier::Barriers;
use super::diagnosis::explain;
use super::warp::Warp;
use super::{BlockPlace, ClusterState, Context, Grid};
use crate::code::{DecodedFunction, Kernel};
use crate::fault::Failure;
use crate::registers::{ALL, LANES, Mask, first};
use crate::{Fault, FaultKind, Host, Memory};

/// A block's state. The same storage serves one block after another.
pub struct Block {
    pub place: BlockPlace,
    pub warps: Vec<Warp>,
    pub barriers: Barriers,
    /// The warp whose turn it is in this round.
    turn: usize,
    /// Whether a warp has spun on global memory.
    pub polled_global: bool,
}

impl Block {
    pub fn new(grid: &Grid, rank: usize) -> Block {
        let warps = grid.thread_indexes.len();
        Block {
            place: BlockPlace { index: [0; 3], rank },
            warps: (0..warps).map(|index| Warp { index, id: rank * warps + index, ..Warp::default() }).collect(),
            barriers: Barriers::default(),
            turn: 0,
            polled_global: false,
        }
    }

    pub fn start(&mut self, grid: &Grid, origin: [u32; 3]) {
        self.place.index = grid.block_index(origin, self.place.rank);
        self.barriers.reset();
        self.turn = 0;
        for warp in &mut self.warps {
            let threads = (grid.block_threads() - warp.index * LANES).min(LANES);
            (warp.live, warp.has_started) = (ALL >> (LANES - threads), false);
            warp.cluster_barrier = Default::default();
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
            explain(grid, self.place.index, self.turn, &failure, [0].into_iter())
        })
    }

    /// Gives each warp a turn. Returns false if the slice ended first.
    #[inline]
    pub fn run_round(
        &mut self,
        kernel: &Kernel,
        cluster: &mut ClusterState,
        grid: &mut Grid,
        memory: &mut Memory,
        host: &mut dyn Host,
    ) -> Result<bool, Fault> {
        while self.turn < self.warps.len() {
            if !self.warps[self.turn].has_started {
                self.start_warp(grid)?;
            }
            let (warp, block) = (&mut self.warps[self.turn], &self.place);
            if warp.ready() != 0 {
                let mut context =
                    Context { warp, block, cluster, grid, memory, host, frame: Default::default(), pc: 0 };
                if !context.run(kernel)? {
                    return Ok(false);
                }
                if std::mem::take(&mut warp.yielded) != 0 {
                    self.polled_global |= std::mem::take(&mut warp.spin_detector.polled_global);
                }
                self.barriers.settle(self.turn, &mut self.warps, &mut cluster.races);
            }
            self.turn += 1;
        }
        self.turn = 0;
        Ok(true)
    }

    /// The fault of the first thread among those that `held` picks, which can never go on.
    pub fn deadlock(&self, grid: &Grid, held: fn(&Warp) -> Mask, what: impl Fn(&Warp) -> String) -> Option<Fault> {
        let warp = self.warps.iter().find(|warp| held(warp) != 0)?;
        let lane = first(held(warp));
        let stack = warp.paths.of_lane(lane).into_iter().flat_map(|path| path.stack(path.pc.saturating_sub(1)));
        let failure = Failure { kind: FaultKind::Barrier, lane, what: what(warp) };
        Some(explain(grid, self.place.index, warp.index, &failure, stack))
    }
}
