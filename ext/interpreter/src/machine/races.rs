//! Gives accesses to the race detector, and puts its verdicts into words.

use super::diagnosis::{explain, name_block, verb};
use super::{Context, Grid, Request};
use crate::fault::{Failure, Outcome, byte_count, fail};
use crate::race::{Cause, Conflict, Record, Scope, SharedRace, Time, WarpAccess, Words};
use crate::registers::{LANES, Mask, Row};
use crate::{Fault, FaultKind, FindingKind};

/// The fault of an access to the shared memory of block `rank`, which could have exited by then.
pub fn outlived(grid: &Grid, origin: [u32; 3], rank: usize, visit: Record) -> Fault {
    let what = format!(
        "{} the shared memory of {}, which may have exited by then: no cluster barrier comes between them",
        verb(visit.kind()),
        name_block(grid.block_index(origin, rank))
    );
    let thread = visit.thread();
    let failure = Failure { kind: FaultKind::SharedRace, lane: thread.index() % LANES, what };
    let block = grid.block_index(origin, thread.block() as usize % grid.cluster_blocks());
    explain(grid, block, thread.index() / LANES, &failure, [visit.pc()].into_iter())
}

impl Context<'_> {
    #[inline(always)]
    pub(super) fn warp_access(&self, request: &Request, lanes: Mask, changed: Mask) -> WarpAccess {
        let (Request { size, kind, semantics, .. }, ignored) = (*request, request.ignored | request.deferred);
        WarpAccess { warp: self.warp.id, lanes, changed, size, ignored, kind, semantics, pc: self.blamed_step() }
    }

    /// Judges an access that has just been made. `owner` is the rank of the block whose shared memory it may be.
    #[inline(always)]
    pub(super) fn look_for_races(
        &mut self,
        access: &WarpAccess,
        words: Words,
        found_zero: Mask,
        owner: usize,
    ) -> Outcome {
        let time = self.cluster.races.now();
        let locking = if access.semantics.is_exchange { found_zero & access.changed } else { 0 };
        if access.kind.is_strong() {
            self.cluster.races.synchronize_by(&mut self.grid.races, access, words, locking);
        }
        if words.is_shared() {
            self.check_shared(access, time, words.offsets)?;
            self.cluster.races.note_visit(owner, access, time);
        } else if self.grid.launch.is_sanitized {
            self.check_global(access, time, words, locking);
        }
        Ok(())
    }

    /// The step to remember an access by: the running one, or else the call that led to it from the kernel's own file.
    #[inline(always)]
    pub(super) fn blamed_step(&self) -> usize {
        if self.warp.calls.is_empty() {
            return self.pc;
        }
        self.call_stack().find(|&pc| self.grid.kernel.is_in_own_file(pc)).unwrap_or(self.pc)
    }

    /// Judges an access that was made at `time`.
    #[inline(always)]
    pub(super) fn check_shared(&mut self, access: &WarpAccess, time: Time, offsets: &Row) -> Outcome {
        match self.cluster.races.check_shared(access, time, offsets) {
            None => Ok(()),
            Some(race) => self.report_shared_race(access, race),
        }
    }

    #[cold]
    fn report_shared_race(&mut self, access: &WarpAccess, race: SharedRace) -> Outcome {
        let (SharedRace::Fault(conflict) | SharedRace::Finding(conflict)) = &race;
        let describe = |context: &Self| {
            let place = context.place_in_cluster(conflict.place as usize);
            let other = context.of_block(conflict.other.thread().block() as usize % context.grid.cluster_blocks());
            context.describe_race(access, conflict, &place, &other, "no barrier")
        };
        if let SharedRace::Fault(_) = race {
            return fail(FaultKind::SharedRace, conflict.lane, describe(self));
        }
        if !self.is_within_group_collective(conflict) {
            self.report(kind_of(conflict), conflict.lane, describe);
        }
        Ok(())
    }

    /// For tiles of several warps, NVIDIA's cooperative groups trust a vote to order their own scratch memory.
    fn is_within_group_collective(&self, Conflict { other, .. }: &Conflict) -> bool {
        let is_in_library = |pc| self.grid.kernel.is_in_header(pc, "cooperative_groups");
        !other.thread().is_copier()
            && other.thread().index() / LANES == self.warp.index
            && is_in_library(self.pc)
            && is_in_library(other.pc())
    }

    /// Judges an access that was made at `time`. The `locking` lanes have taken a lock by it.
    pub(super) fn check_global(&mut self, access: &WarpAccess, time: Time, words: Words, locking: Mask) {
        let (locks, mut locked) = (&mut self.warp.locks, 0);
        if access.kind.is_strong() {
            let unlocking = locks.give_back(access.changed & !locking, words.origin, words.offsets);
            locks.take(locking, words.origin, words.offsets);
            locked = if access.semantics.is_volatile { locks.holders(access.lanes & !unlocking) } else { 0 };
            if unlocking != 0 {
                self.grid.findings.note_unlock();
            }
        }
        let Some(conflict) = self.cluster.races.check_global(&mut self.grid.races, access, time, locked, words) else {
            return;
        };
        let describe = |context: &Self| {
            let block = context.grid.block_numbered(conflict.other.thread().block());
            let other = if block == context.block.index { String::new() } else { format!(" of {}", name_block(block)) };
            let place = context.place_in_global(conflict.place);
            context.describe_race(access, &conflict, &place, &other, "no barrier, or fence and flag,")
        };
        if conflict.cause == Cause::BrokenLock {
            self.report_if_unlocked(conflict.lane, describe);
        } else {
            self.report(kind_of(&conflict), conflict.lane, describe);
        }
    }

    fn describe_race(&self, access: &WarpAccess, conflict: &Conflict, place: &str, block: &str, lack: &str) -> String {
        let other = conflict.other;
        let why = match conflict.cause {
            _ if other.thread().is_copier() => " in an asynchronous copy that has not been waited for".to_owned(),
            Cause::Unordered => format!(" with {lack} between them"),
            Cause::NarrowScope(Scope::Block) => ", and one of the two is atomic only within its block".to_owned(),
            Cause::NarrowScope(_) => ", and one of the two is atomic only within its cluster".to_owned(),
            Cause::BrokenLock => " with no lock between them that has a fence at each end".to_owned(),
        };
        format!(
            "{} {} {place}, which {}{block} {} at {}{why}",
            verb(access.kind),
            byte_count(access.size),
            self.grid.name_thread(other.thread().index()),
            verb(other.kind()),
            self.grid.kernel.locate([other.pc()].into_iter()),
        )
    }
}

fn kind_of(conflict: &Conflict) -> FindingKind {
    if conflict.other.thread().is_copier() { FindingKind::UnfinishedCopy } else { FindingKind::Race }
}
