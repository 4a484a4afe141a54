//! One cluster: blocks that run side by side, and can reach one another's shared memory.

use std::sync::Arc;

use super::block::Block;
use super::races::outlived;
use super::warp::Warp;
use super::{ClusterState, Grid, cluster_barrier};
use crate::marks::{Mark, Marks};
use crate::race::RaceDetector;
use crate::registers::poison;
use crate::{Fault, Host, Memory};

/// Rounds in which warps spin and no thread exits before other clusters get a turn.
const PATIENCE: u32 = 2;

pub enum Progress {
    Finished,
    /// The slice has ended.
    Paused,
    /// The cluster may be waiting for another.
    Stalled,
    /// The cluster may just have ended a wait for another.
    Polled,
    /// No thread can run until the rest of the grid reaches its `grid.sync()`.
    Blocked,
}

/// A cluster's state. The same storage serves one cluster after another.
pub struct Cluster {
    state: ClusterState,
    blocks: Vec<Block>,
    /// The block whose turn it is in this round.
    turn: usize,
    idle_rounds: u32,
    live_threads: u32,
}

impl Cluster {
    pub fn new(grid: &Grid) -> Cluster {
        let blocks = grid.cluster_blocks();
        let bytes = blocks * grid.block_shared_bytes;
        let races = RaceDetector::new(bytes, blocks, grid.thread_indexes.len(), grid.launch.is_sanitized);
        Cluster {
            state: ClusterState {
                origin: [0; 3],
                shared: vec![0; bytes],
                marks: Marks::new(if grid.launch.is_sanitized { bytes } else { 0 }, Mark::Defined).unwrap_or_default(),
                races,
                barrier: Default::default(),
                exited: 0,
                has_polled: false,
            },
            blocks: (0..blocks).map(|rank| Block::new(grid, rank)).collect(),
            turn: 0,
            idle_rounds: 0,
            live_threads: 0,
        }
    }

    /// `origin` is the index of its first block.
    pub fn start(&mut self, grid: &mut Grid, origin: [u32; 3]) {
        (self.state.origin, self.state.exited) = (origin, 0);
        self.state.barrier.reset();
        if !self.state.shared.is_empty() {
            poison(&mut self.state.shared);
            self.state.marks.reset();
        }
        self.state.races.start(grid.started);
        grid.started += 1;
        (self.turn, self.idle_rounds) = (0, 0);
        self.blocks.iter_mut().for_each(|block| block.start(grid, origin));
    }

    pub fn run(&mut self, grid: &mut Grid, memory: &mut Memory, host: &mut dyn Host) -> Result<Progress, Fault> {
        let kernel = Arc::clone(&grid.kernel);
        loop {
            while let Some(block) = self.blocks.get_mut(self.turn) {
                if !block.run_round(&kernel, &mut self.state, grid, memory, host)? {
                    return Ok(Progress::Paused);
                }
                if self.blocks.len() > 1 {
                    self.note_exit(grid)?;
                }
                self.turn += 1;
            }
            self.turn = 0;
            if let Some(progress) = self.end_round(grid)? {
                return Ok(progress);
            }
        }
    }

    fn warps(&self) -> impl Iterator<Item = &Warp> {
        self.blocks.iter().flat_map(|block| &block.warps)
    }

    /// A block's shared memory goes with it, so all that others did there must come before.
    #[inline(never)]
    fn note_exit(&mut self, grid: &Grid) -> Result<(), Fault> {
        let rank = self.turn;
        if self.state.exited >> rank & 1 == 1 || self.blocks[rank].warps.iter().any(|warp| warp.live != 0) {
            return Ok(());
        }
        self.state.exited |= 1 << rank;
        self.state.races.exit_block(rank).map_or(Ok(()), |visit| Err(outlived(grid, self.state.origin, rank, visit)))
    }

    fn end_round(&mut self, grid: &Grid) -> Result<Option<Progress>, Fault> {
        self.state.barrier.settle(&mut self.blocks, &mut self.state.races);
        let has_polled = std::mem::take(&mut self.state.has_polled);
        let (mut polled_global, mut live, mut ready) = (false, 0, 0);
        for block in &mut self.blocks {
            polled_global |= std::mem::take(&mut block.polled_global);
            if grid.launch.is_cooperative {
                block.warps.iter_mut().for_each(|warp| warp.grid_barrier.settle(&grid.workspace));
            }
            for warp in block.warps.iter().filter(|warp| warp.live != 0) {
                (live, ready) = (warp.live, warp.ready() | ready);
                if ready != 0 {
                    break;
                }
            }
        }
        if ready == 0 {
            return if live == 0 { Ok(Some(Progress::Finished)) } else { self.come_to_rest(grid).map(Some) };
        }
        if !polled_global {
            return Ok(has_polled.then_some(Progress::Polled));
        }
        let live_threads = self.warps().map(|warp| warp.live.count_ones()).sum();
        let is_idle = std::mem::replace(&mut self.live_threads, live_threads) == live_threads;
        self.idle_rounds = if is_idle { self.idle_rounds.saturating_add(1) } else { 0 };
        Ok((self.idle_rounds >= PATIENCE).then_some(Progress::Stalled))
    }

    /// Says why no live thread can run.
    #[cold]
    fn come_to_rest(&mut self, grid: &Grid) -> Result<Progress, Fault> {
        if self.blocks_at_grid_barrier() > 0 {
            self.state.races.shrink();
            return Ok(Progress::Blocked);
        }
        // A stuck warp-wide operation holds up every barrier, and a block's barrier the cluster's, so each is the
        // likelier cause.
        let in_warp = |block: &Block| {
            block.deadlock(grid, |warp| warp.exchange.waiting, |warp| warp.exchange.describe_wait(warp.live))
        };
        let in_block = |block: &Block| {
            block.deadlock(grid, |warp| warp.barrier.lanes, |warp| block.barriers.describe_wait(warp, &block.warps))
        };
        let in_cluster =
            |block: &Block| block.deadlock(grid, |warp| warp.live, |_| cluster_barrier::describe_wait(&self.blocks));
        let blocks = || self.blocks.iter();
        let fault = blocks().find_map(in_warp).or_else(|| blocks().find_map(in_block));
        fault.or_else(|| blocks().find_map(in_cluster)).map_or(Ok(Progress::Finished), Err)
    }

    pub fn blocks_at_grid_barrier(&self) -> usize {
        self.blocks.iter().filter(|block| block.warps.iter().any(|warp| warp.grid_barrier.waiting != 0)).count()
    }

    /// The fault of a `grid.sync()` that only `arrived` blocks will ever reach, if this cluster waits there.
    pub fn grid_deadlock(&self, grid: &Grid, arrived: usize) -> Option<Fault> {
        let blocks: u128 = grid.launch.grid.into_iter().map(u128::from).product();
        let what =
            |_: &Warp| format!("waits in grid.sync(), which cannot complete: {arrived} of {blocks} blocks reached it");
        self.blocks.iter().find_map(|block| block.deadlock(grid, |warp| warp.grid_barrier.waiting, what))
    }
}
