//! Launches that can run as one grid, because no block needs what another block of them did.

use rustc_hash::{FxHashMap, FxHashSet};

use super::placement::{Placed, Touch};
use super::{Binding, Member, Region, Scope, WARP};
use crate::analysis::dependence::Dependence;
use crate::{SHAPE, Shape, Workload};

/// These keep the time to plan and to assemble a fused kernel short.
const MAX_MEMBERS: usize = 128;
const MAX_INSTRUCTIONS: usize = 5000;
const MAX_PATTERNS: usize = 512;
/// Half of what a card allows, as sizes and limits are added.
const MAX_PARAMETER_BYTES: u64 = 16_000;
const MAX_STATIC_SHARED_BYTES: u64 = 48 << 10;
/// Each try at another block size goes over the members again.
const MAX_RESHAPES: u32 = 4;
const TEST_INSTRUCTIONS: f64 = 12.0;

#[derive(Clone)]
pub struct Stage {
    pub shape: Shape,
    /// What a fused kernel of it comes to.
    pub workload: Workload,
    pub(super) members: Vec<Placed>,
    /// The members that a barrier comes before.
    pub(super) barriers: Vec<usize>,
    /// Each distinct access, with the last member that makes it.
    pub(super) seen: Vec<(Touch, usize)>,
    /// The regions in which one thread may touch what another writes.
    pub(super) shared_regions: FxHashSet<Region>,
    pub(super) room: Room,
    /// The bytes of each buffer that have been counted as read, and as written.
    traffic: FxHashMap<Binding, [f64; 2]>,
    reshapes: u32,
}

/// What it takes of the things that a kernel has only so much of.
#[derive(Clone, Copy, Default)]
pub(super) struct Room {
    pub instructions: usize,
    pub parameter_bytes: u64,
    pub static_shared_bytes: u64,
    pub dynamic_shared_bytes: u32,
}

/// Why a launch cannot join a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// One of its blocks may touch what another block of an earlier member does, and one of the two writes.
    Dependence {
        earlier: usize,
        /// Among its own; `None` for an address of unknown origin.
        buffer: Option<usize>,
    },
    /// It needs blocks of its own size, and so does an earlier member.
    Shape,
    Full,
}

impl Stage {
    /// `None` if it is too large to be fused at all.
    pub fn new(first: &Member) -> Option<Self> {
        let mut stage = Self::empty(first.indexing.shape.block);
        stage.add(first).is_ok().then_some(stage)
    }

    fn empty(block: [u32; 3]) -> Self {
        let (workload, members, barriers, seen, shared_regions, room, traffic, reshapes) = Default::default();
        let shape = Shape { grid: [1; 3], block };
        Self { shape, workload, members, barriers, seen, shared_regions, room, traffic, reshapes }
    }

    /// For each block, static and dynamic together.
    pub fn shared_bytes(&self) -> u32 {
        self.room.static_shared_bytes as u32 + self.room.dynamic_shared_bytes
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().map(|placed| &placed.member)
    }

    pub fn scope(&self) -> Scope {
        if self.barriers.is_empty() && !self.is_cooperative() { Scope::Thread } else { Scope::Block }
    }

    /// Whether a param may change its threads.
    pub(super) fn is_variable(&self) -> bool {
        self.members.iter().any(|placed| placed.indexing().variable & SHAPE != 0)
    }

    pub(super) fn is_cooperative(&self) -> bool {
        !self.barriers.is_empty() || self.members().any(|member| member.part.is_cooperative())
    }

    /// Adds a launch that comes after all the others. After a refusal the stage is as it was.
    pub fn push(&mut self, member: &Member) -> Result<(), Refusal> {
        let own = member.indexing.shape;
        let is_larger = own.block_threads() > self.shape.block_threads() && own.threads() > self.shape.threads();
        let outcome = if is_larger && self.reshape(member) { Ok(()) } else { self.add(member) };
        outcome.or_else(|refusal| if !is_larger && self.reshape(member) { Ok(()) } else { Err(refusal) })
    }

    /// Tries to take `member` with its own block size for all.
    fn reshape(&mut self, member: &Member) -> bool {
        let block = member.indexing.shape.block;
        if block == self.shape.block || self.reshapes == MAX_RESHAPES {
            return false;
        }
        let mut other = Self { reshapes: self.reshapes + 1, ..Self::empty(block) };
        let is_taken = self.members().chain([member]).all(|member| other.add(member).is_ok());
        if is_taken {
            *self = other;
        }
        is_taken
    }

    fn add(&mut self, member: &Member) -> Result<(), Refusal> {
        let room = self.room_with(member).ok_or(Refusal::Full)?;
        let placed = Placed::new(member, self.shape.block).ok_or(Refusal::Shape)?;
        let grid = [0, 1, 2].map(|axis| self.shape.grid[axis].max(placed.grid[axis]));
        let (shape, own) = (Shape { grid, ..self.shape }, Shape { grid: placed.grid, ..self.shape });
        // Grids that are long on different axes would come to one that is mostly idle.
        if shape.blocks() / 2 > self.shape.blocks() + own.blocks() {
            return Err(Refusal::Shape);
        }
        let (index, since_barrier) = (self.members.len(), self.barriers.last().copied().unwrap_or(0));
        let mut needs_barrier = self.members[since_barrier..].iter().any(|it| share_memory(&it.member, member));
        let mut shared_regions = Vec::new();
        for touch in &placed.touches {
            let own = placed.touches.iter().map(|other| (other, index));
            for (other, by) in self.seen.iter().map(|(other, by)| (other, *by)).chain(own) {
                match touch.dependence(other) {
                    Dependence::None => continue,
                    Dependence::Thread if touch.region == other.region => continue,
                    Dependence::Grid if by < index => {
                        return Err(Refusal::Dependence { earlier: by, buffer: touch.buffer });
                    }
                    Dependence::Block if by < index => needs_barrier |= by >= since_barrier,
                    _ => {}
                }
                shared_regions.extend([touch.region, other.region]);
            }
        }

        (self.shape, self.room) = (shape, room);
        self.barriers.extend(needs_barrier.then_some(index));
        self.shared_regions.extend(shared_regions);
        for touch in &placed.touches {
            let is_same =
                |it: &Touch| (it.region, it.effect, &it.pattern) == (touch.region, touch.effect, &touch.pattern);
            match self.seen.iter_mut().find(|(other, _)| is_same(other)) {
                Some((_, by)) => *by = index,
                None => self.seen.push((touch.clone(), index)),
            }
        }
        self.count_work(&placed, needs_barrier);
        self.members.push(placed);
        Ok(())
    }

    fn room_with(&self, member: &Member) -> Option<Room> {
        let (part, mut room) = (&member.part, self.room);
        room.instructions += part.size;
        room.parameter_bytes += part.function().parameter_variables().map(|(_, it)| it.size + it.align()).sum::<u64>();
        room.dynamic_shared_bytes = room.dynamic_shared_bytes.max(member.dynamic_shared_bytes);
        if !self.members().any(|other| std::sync::Arc::ptr_eq(&other.part, part)) {
            room.static_shared_bytes += part.shared.static_bytes.next_multiple_of(16);
        }
        let fits = self.members.len() < MAX_MEMBERS && self.seen.len() < MAX_PATTERNS && room.is_enough();
        fits.then_some(room)
    }

    /// What an earlier member has read or written is taken to be still at hand, unless a loop has pushed it out.
    fn count_work(&mut self, placed: &Placed, follows_barrier: bool) {
        let (indexing, buffers, mut saved) = (placed.indexing(), &placed.member.buffers, 0.0);
        let sizes: Vec<_> = buffers.iter().map(|(_, binding)| binding.bytes).collect();
        let mut work = indexing.workload(&sizes, |buffer, [read, written]| {
            if !indexing.has_loop() {
                let counted = self.traffic.entry(buffers[buffer].1).or_default();
                saved += read.min(counted[0].max(counted[1])) + written.min(counted[1]);
                *counted = [counted[0].max(read), counted[1].max(written)];
            }
        });
        if !self.members.is_empty() && !follows_barrier && !indexing.has_loop() {
            work.waits = (work.waits - 1.0).max(0.0);
            work.lines *= 1.0 - saved / work.bytes.max(1.0);
        }
        work.bytes -= saved;
        // All the stage's threads must find out whether a member of another shape has work for them.
        if self.members.last().is_some_and(|last| (last.grid, last.mapping) != (placed.grid, placed.mapping)) {
            work.instructions += TEST_INSTRUCTIONS * self.shape.threads().div_ceil(WARP.into()) as f64;
        }
        self.workload += work;
    }
}

impl Room {
    pub fn is_enough(self) -> bool {
        self.instructions <= MAX_INSTRUCTIONS
            && self.parameter_bytes <= MAX_PARAMETER_BYTES
            && self.static_shared_bytes + u64::from(self.dynamic_shared_bytes) <= MAX_STATIC_SHARED_BYTES
    }
}

/// Whether they use the same shared memory in a fused kernel.
fn share_memory(one: &Member, other: &Member) -> bool {
    let [ours, theirs] = [one, other].map(|member| &member.part.shared);
    (std::ptr::eq(ours, theirs) && !ours.fixed.is_empty()) || (!ours.dynamic.is_empty() && !theirs.dynamic.is_empty())
}
