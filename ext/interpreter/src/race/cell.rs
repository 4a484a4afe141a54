//! What is remembered of a few bytes of memory, and which accesses to them race.

use super::clock::{Thread, Time};
use super::order::WarpOrder;
use super::{Acquire, Kind, Scope, WarpAccess};
use crate::registers::contains;

/// A past access. The time is 0 where there has been none.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Record {
    /// From the lowest bit: thread, step, kind, scope, and the flags below.
    bits: u64,
    pub time: Time,
}

impl Record {
    pub const NONE: Record = Record { bits: 0, time: 0 };
    const MAX_PC: usize = (1 << 20) - 1;
    const KIND: u32 = Thread::BITS + Self::MAX_PC.count_ones();
    const SCOPE: u32 = Self::KIND + 3;
    /// A read that a compare-and-swap verifies, or a compare-and-swap that failed.
    const TENTATIVE: u64 = 1 << 61;
    /// A strong write that a strong load has read.
    const OBSERVED: u64 = 1 << 62;
    /// A volatile access by a thread that holds a lock.
    const LOCKED: u64 = 1 << 63;

    /// The record of lane 0, which is `thread`.
    pub fn new(access: &WarpAccess, thread: Thread, time: Time) -> Record {
        let is_copy = access.semantics.is_asynchronous && !access.kind.is_strong();
        let Thread(thread) = if is_copy { thread.copier() } else { thread };
        let what = (access.kind as u64) << Self::KIND | (access.semantics.scope as u64) << Self::SCOPE;
        let flags = if access.semantics.is_seed { Self::TENTATIVE } else { 0 };
        Record { bits: flags | thread | (access.pc.min(Self::MAX_PC) as u64) << Thread::BITS | what, time }
    }

    /// The same access by a later lane.
    #[inline(always)]
    pub fn plus(self, lanes: usize) -> Record {
        Record { bits: self.bits + lanes as u64, ..self }
    }

    pub fn without_copier(self) -> Record {
        Record { bits: self.bits ^ self.thread().0 ^ self.thread().without_copier().0, ..self }
    }

    /// The record of `lane` in `access`, given that of lane 0.
    #[inline(always)]
    pub fn in_lane(self, access: &WarpAccess, lane: usize) -> Record {
        let has_failed = access.kind == Kind::Swap && !contains(access.changed, lane);
        Record { bits: self.bits | if has_failed { Self::TENTATIVE } else { 0 }, ..self }.plus(lane)
    }

    pub fn locked_if(self, is_locked: bool) -> Record {
        Record { bits: self.bits | if is_locked { Self::LOCKED } else { 0 }, ..self }
    }

    #[inline(always)]
    pub fn thread(self) -> Thread {
        Thread(self.bits % (1 << Thread::BITS))
    }

    pub fn pc(self) -> usize {
        (self.bits >> Thread::BITS) as usize & Self::MAX_PC
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        use Kind::*;
        [Read, Write, AgreedWrite, StrongRead, StrongWrite, Atomic, Swap, Swap][(self.bits >> Self::KIND & 7) as usize]
    }

    fn scope(self) -> Scope {
        Scope::ALL[(self.bits >> Self::SCOPE & 3) as usize]
    }

    fn with_kind(self, kind: Kind) -> Record {
        Record { bits: self.bits & !(7 << Self::KIND) | (kind as u64) << Self::KIND, ..self }
    }

    /// Whether the two conflict with the same accesses.
    #[inline(always)]
    fn is_like(self, other: Record) -> bool {
        (self.bits ^ other.bits) & !Self::OBSERVED < 1 << Self::KIND
    }

    fn has(self, flag: u64) -> bool {
        self.bits & flag != 0
    }
}

/// Why two accesses that nothing orders are a race.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// One is plain.
    Unordered,
    /// Both are strong, but the scope of one leaves out the other's thread.
    NarrowScope(Scope),
    /// Both are volatile, and a lock was meant to keep them apart.
    BrokenLock,
}

/// One lane's access, with all that is needed to judge it.
pub struct Judge<'a> {
    pub access: &'a WarpAccess,
    pub order: &'a WarpOrder,
    /// Records before this time are of no account.
    pub floor: Time,
    pub cluster_blocks: u64,
    /// Whether any thread of the cluster has made a strong read.
    pub has_polled: bool,
}

#[derive(Clone, Copy)]
pub struct Cell {
    /// The last plain write.
    write: Record,
    /// Other accesses, by different threads or of different kinds: early ones and the latest.
    others: [Record; 3],
}

impl Cell {
    pub const EMPTY: Cell = Cell { write: Record::NONE, others: [Record::NONE; 3] };

    /// The same accesses by a later lane.
    pub fn plus(self, lanes: usize) -> Cell {
        Cell { write: self.write.plus(lanes), others: self.others.map(|record| record.plus(lanes)) }
    }

    #[inline(always)]
    pub fn is_all_before(&self, time: Time) -> bool {
        self.others.iter().fold(self.write.time, |latest, record| latest.max(record.time)) < time
    }

    #[inline(always)]
    fn records(&self) -> [Record; 4] {
        [self.write, self.others[0], self.others[1], self.others[2]]
    }

    /// Enters `new` in a cell whose records are all of no account.
    #[inline(always)]
    pub fn begin(&mut self, new: Record) {
        if new.kind() == Kind::Write { self.begin_with_write(new) } else { self.others[0] = new }
    }

    #[inline(always)]
    pub fn begin_with_write(&mut self, new: Record) {
        self.write = new;
    }

    /// An access that `new` races with by the memory model.
    #[inline(always)]
    pub fn find_race(
        &self,
        judge: &Judge,
        new: Record,
        is_changed: bool,
        is_concurrent: impl Fn(Record) -> bool,
    ) -> Option<(Record, Cause)> {
        let writes = new.kind().writes();
        for old in self.records() {
            if old.time >= judge.floor
                && (writes || old.kind().writes())
                && let Some(cause) = judge.conflict(old, new, is_changed)
                && is_concurrent(old)
            {
                return Some((old, cause));
            }
        }
        None
    }

    /// An access that `new` races with so surely that it is a fault: their order makes a difference to the values.
    #[inline(always)]
    pub fn find_fault(&self, new: Kind, is_changed: bool, is_concurrent: impl Fn(Record) -> bool) -> Option<Record> {
        let conflicts = |old: Kind| match (new, old) {
            (Kind::Write, _) => is_changed,
            (_, Kind::Write) => true,
            (kind, Kind::AgreedWrite) => kind.writes(),
            (Kind::Read, kind) | (kind, Kind::Read) => matches!(kind, Kind::StrongWrite | Kind::Atomic),
            _ => false,
        };
        let others = self.others.into_iter().filter(|old| old.kind() != Kind::AgreedWrite);
        std::iter::once(self.write).chain(others).find(|&old| is_concurrent(old) && conflicts(old.kind()))
    }

    #[inline(always)]
    pub fn remember(&mut self, judge: &Judge, new: Record, is_changed: bool, is_concurrent: impl Fn(Record) -> bool) {
        let is_concurrent = |old: Record| old.time >= judge.floor && is_concurrent(old);
        if new.kind() != Kind::Write {
            if new.kind().is_strong() && new.kind().reads() && judge.access.semantics.acquire != Acquire::Never {
                self.observe(judge, new);
            }
            self.add_other(judge.floor, new, is_concurrent);
        } else if !is_changed && is_concurrent(self.write) {
            let rival = std::mem::replace(&mut self.write, new.with_kind(Kind::AgreedWrite));
            self.add_other(judge.floor, rival.with_kind(Kind::AgreedWrite), is_concurrent);
        } else {
            self.write = new;
        }
    }

    /// Whatever follows a strong read also follows the strong writes that it has read, with no fence. So the last block
    /// to draw a ticket may reset the counter with a plain store.
    fn observe(&mut self, judge: &Judge, new: Record) {
        for old in &mut self.others {
            if old.kind().is_strong() && old.kind().writes() && judge.narrow_scope(*old, new).is_none() {
                if new.kind().writes() && !new.has(Record::TENTATIVE) && new.scope() <= old.scope() {
                    old.time = 0;
                } else {
                    old.bits |= Record::OBSERVED;
                }
            }
        }
    }

    #[inline(always)]
    fn add_other(&mut self, floor: Time, new: Record, is_concurrent: impl Fn(Record) -> bool) {
        let others = self.others;
        let place = (others.iter().position(|&old| old.time < floor || old.is_like(new) && !is_concurrent(old)))
            .or_else(|| others.iter().position(|&old| !old.is_like(new) && !is_concurrent(old)))
            .or_else(|| others.iter().rposition(|old| old.is_like(new)));
        self.others[place.unwrap_or(others.len() - 1)] = new;
    }
}

impl Judge<'_> {
    /// Whether the memory model wants two accesses ordered, given that one of them writes.
    #[inline]
    fn conflict(&self, old: Record, new: Record, is_changed: bool) -> Option<Cause> {
        let kinds = [old.kind(), new.kind()];
        let are_stores = !kinds[0].reads() && !kinds[1].reads();
        match kinds {
            _ if are_stores && !is_changed => None,
            [a, b] if a.is_strong() && b.is_strong() => {
                // Old code makes volatile what a lock guards. A look at it from outside the lock is allowed.
                let [was_locked, is_locked] = [old, new].map(|record| record.has(Record::LOCKED));
                let is_broken = was_locked && is_locked || are_stores && (was_locked || is_locked);
                self.narrow_scope(old, new).map(Cause::NarrowScope).or(is_broken.then_some(Cause::BrokenLock))
            }
            [Kind::Read, Kind::Swap] | [Kind::Swap, Kind::Read]
                if [old, new].iter().any(|it| it.has(Record::TENTATIVE)) =>
            {
                None
            }
            _ if old.has(Record::OBSERVED) && self.has_polled => None,
            _ => Some(Cause::Unordered),
        }
    }

    /// The scope of one of two strong accesses, if it leaves out the other's thread.
    fn narrow_scope(&self, old: Record, new: Record) -> Option<Scope> {
        let (scope, [a, b]) = (old.scope().min(new.scope()), [old, new].map(|record| record.thread().block()));
        let is_narrow = match scope {
            Scope::Block => a != b,
            Scope::Cluster => a / self.cluster_blocks != b / self.cluster_blocks,
            Scope::Device => false,
        };
        is_narrow.then_some(scope)
    }

    /// Whether nothing orders `old` before the present of `lane`.
    #[inline(always)]
    pub fn is_concurrent(&self, old: Record, lane: usize) -> bool {
        !self.order.precedes(old.thread(), old.time, lane)
    }
}
