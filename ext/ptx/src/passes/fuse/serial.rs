//! Stages that run one after another within a kernel.
//!
//! A real block is divided into *teams*, each of which plays one of a stage's blocks at a time, with a named barrier
//! and shared memory of its own.

use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::emit::{Emitter, Indices, Team};
use super::part::special;
use super::placement::Touch;
use super::recipe::{Number, Play, Slot, StageRecipe};
use super::stage::Room;
use super::{Binding, Region, Stage, WARP};
use crate::{Opcode, Operand, Type};

/// Barrier 0 is the whole block's.
const MAX_TEAMS_WITH_BARRIERS: u32 = 15;
/// For the teams of one stage together, unless one needs more.
const TEAM_SHARED_BYTES: u64 = 16 << 10;

/// The threads that a fused kernel's barriers hold together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    /// It has none.
    Thread,
    Block,
    Cluster,
    Grid,
}

/// The launch that plays the stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Serial {
    pub scope: Scope,
    pub blocks: u32,
    /// In each block.
    pub threads: u32,
    /// How many blocks a multiprocessor must have room for.
    pub blocks_per_multiprocessor: u32,
}

/// What a stage does to a whole region.
#[derive(PartialEq)]
struct RegionAccess {
    region: Region,
    writes: bool,
    /// The stage has one block, so only the first real block makes it.
    is_single: bool,
}

impl RegionAccess {
    fn conflicts_with(&self, other: &Self) -> bool {
        (self.writes || other.writes) && self.region.may_overlap(other.region)
    }
}

impl Serial {
    /// How many of a stage's blocks one real block plays at once; `None` if it cannot play them.
    pub fn teams(&self, stage: &Stage) -> Option<u32> {
        let (width, room) = (stage.shape.block_threads(), stage.room);
        let (mut teams, blocks) = (self.threads / width, u32::try_from(stage.shape.blocks()).ok()?);
        if stage.is_cooperative() {
            let shared = room.static_shared_bytes + u64::from(room.dynamic_shared_bytes);
            teams = teams.min(MAX_TEAMS_WITH_BARRIERS).min((TEAM_SHARED_BYTES / shared.max(1)).max(1) as u32);
        }
        if !stage.is_variable() {
            teams = teams.min(blocks.div_ceil(self.blocks));
        }
        let needs_warps = stage.is_cooperative() || stage.members().any(|member| member.part.has_warps);
        let keeps_warps = !needs_warps || width.is_multiple_of(WARP) || width == self.threads;
        // A block that waits for another would wait for ever, if it is to play that one next.
        let may_hang = blocks > teams * self.blocks && stage.members().any(|member| member.indexing.may_spin);
        (teams > 0 && keeps_warps && !may_hang && blocks < 1 << 30).then_some(teams)
    }

    /// How many of `stages`, from the first, one kernel can play.
    pub fn capacity<'a>(&self, stages: impl IntoIterator<Item = &'a Stage>) -> usize {
        let (mut room, mut shared) = (Room::default(), FxHashMap::default());
        let fits = |stage: &&Stage| {
            let Some(teams) = self.teams(stage) else { return false };
            for part in stage.members().map(|member| &member.part) {
                let (bytes, most) = (
                    part.shared.static_bytes.next_multiple_of(16) * u64::from(teams),
                    shared.entry(&raw const **part).or_insert(0),
                );
                room.static_shared_bytes += bytes.saturating_sub(*most);
                *most = bytes.max(*most);
            }
            room.instructions += stage.room.instructions;
            room.parameter_bytes += stage.room.parameter_bytes;
            room.dynamic_shared_bytes = room.dynamic_shared_bytes.max(dynamic_stride(stage) * teams);
            room.is_enough()
        };
        stages.into_iter().take_while(fits).count()
    }

    /// The barrier that must come before each stage. If they are a loop, all threads have just read `flag`.
    pub fn barriers(&self, stages: &[&Stage], flag: Option<Binding>) -> Vec<Scope> {
        // The accesses that no barrier has yet covered.
        let mut pending =
            Vec::from_iter(flag.map(|flag| RegionAccess { region: flag.region, writes: false, is_single: false }));
        let (mut by_first_block, mut has_teams) = (Vec::new(), false);
        let needed = stages.iter().map(|stage| {
            let is_single = stage.shape.blocks() == 1 && !stage.is_variable();
            let access = |touch: &Touch| RegionAccess { region: touch.region, writes: touch.effect.writes, is_single };
            let touches = || stage.seen.iter().map(|(touch, _)| access(touch));
            let meets = |earlier: &RegionAccess| touches().any(|own| own.conflicts_with(earlier));
            let of_pending = pending
                .iter()
                .filter(|it| meets(it))
                .map(|it| if it.is_single && is_single { Scope::Block } else { self.scope });
            let of_first = (!is_single && by_first_block.iter().any(meets)).then_some(self.scope);
            let of_teams = if has_teams && stage.is_cooperative() { Scope::Block } else { Scope::Thread };
            let barrier = of_pending.chain(of_first).fold(of_teams, Scope::max);
            if barrier == self.scope {
                (pending, by_first_block) = Default::default();
            } else if barrier == Scope::Block {
                by_first_block.extend(pending.extract_if(.., |it| it.is_single));
            }
            has_teams = (has_teams && barrier == Scope::Thread) || stage.is_cooperative();
            for touch in touches() {
                pending.extend((!pending.contains(&touch)).then_some(touch));
            }
            barrier
        });
        needed.collect()
    }

    /// Whether a team may have more than one block of `stage` to play.
    pub(super) fn repeats(&self, stage: &Stage, teams: u32) -> bool {
        stage.is_variable() || stage.shape.blocks() > u64::from(teams * self.blocks)
    }
}

pub(super) fn dynamic_stride(stage: &Stage) -> u32 {
    stage.room.dynamic_shared_bytes.next_multiple_of(16)
}

/// Where a thread is in its team. Every thread works that out, so later stages of the same shape need not.
struct Seat {
    thread: Operand,
    team: Operand,
    barrier: Option<(Operand, u32)>,
    /// The first block that its team plays, and the thread's indices in that.
    block: Operand,
    indices: Indices,
}

/// A barrier for the whole grid. The counter only ever grows, by the number of blocks each time.
struct GridBarrier {
    counter: Operand,
    /// What the counter will be once all have arrived.
    goal: Operand,
}

impl<'a> Emitter<'a> {
    pub(super) fn serial(
        &mut self,
        serial: Serial,
        stages: &'a [StageRecipe],
        flag: Option<Slot>,
        counter: Option<Slot>,
    ) {
        let grid = counter.map(|slot| {
            let counter = self.load(slot, 0, Type::U64);
            GridBarrier::new(&mut self.code, counter, serial.blocks)
        });
        let [again, end] = [(); 2].map(|()| self.code.new_block());
        self.code.enter(again);
        if let Some(flag) = flag {
            let flag = Operand::Address(vec![self.load(flag, 0, Type::U64)]);
            let value = self.code.value(Opcode::Ld, "global.u32", Type::B32, [flag]);
            self.code.branch_if("eq.u32", [value, Operand::Integer(0)], end);
        }
        let mut seats = FxHashMap::default();
        for (stage, play) in stages.iter().filter_map(|stage| Some((stage, stage.play.as_ref()?))) {
            self.barrier(play.barrier, serial, grid.as_ref());
            let key = (stage.block, play.teams, play.sides);
            let seat = seats.entry(key).or_insert_with(|| self.seat(stage.block, play, serial));
            self.play(stage, play, serial, seat);
        }
        if flag.is_some() {
            self.barrier(serial.scope, serial, grid.as_ref());
            self.code.jump(again);
        }
        self.code.enter(end);
    }

    fn barrier(&mut self, scope: Scope, serial: Serial, grid: Option<&GridBarrier>) {
        match (scope, grid) {
            (Scope::Thread, _) => {}
            (Scope::Grid, Some(grid)) => grid.wait(&mut self.code, serial.blocks),
            (Scope::Cluster, _) => {
                self.code.emit(Opcode::Barrier, "cluster.arrive.aligned", []);
                self.code.emit(Opcode::Barrier, "cluster.wait.aligned", []);
            }
            _ => self.code.emit(Opcode::Bar, "sync", [Operand::Integer(0)]),
        }
    }

    fn seat(&mut self, size: [u32; 3], play: &Play, serial: Serial) -> Seat {
        let (width, sides) = (size.iter().product::<u32>(), self.sides(play));
        let (code, number) = (&mut self.code, |it: u32| Operand::Integer(it.into()));
        let thread = code.word(Opcode::Mov, [special("%tid", "x")]);
        let (local, team) =
            if play.teams > 1 { code.divide(thread.clone(), number(width)) } else { (thread.clone(), number(0)) };
        let own = code.word(Opcode::Mov, [if serial.blocks > 1 { special("%ctaid", "x") } else { number(0) }]);
        let block = code.value(Opcode::Mad, "lo.u32", Type::B32, [team.clone(), number(serial.blocks), own]);
        let id = if play.teams > 1 { code.word(Opcode::Add, [team.clone(), number(1)]) } else { number(1) };
        let indices = Indices {
            thread: code.coordinates(local, (size[1..] != [1, 1]).then(|| [number(size[0]), number(size[1])])),
            block_size: size.map(|size| code.word(Opcode::Mov, [number(size)])),
            block: code.coordinates(block.clone(), sides),
        };
        Seat { thread, team, barrier: (width < serial.threads).then_some((id, width)), block, indices }
    }

    fn sides(&mut self, play: &Play) -> Option<[Operand; 2]> {
        play.sides.map(|sides| sides.map(|side| self.number(side, Type::U32)))
    }

    fn play(&mut self, stage: &'a StageRecipe, play: &Play, serial: Serial, seat: &Seat) {
        let (width, number) = (stage.block.iter().product::<u32>(), |it: u32| Operand::Integer(it.into()));
        let [again, done] = [(); 2].map(|()| self.code.new_block());
        if play.teams * width < serial.threads {
            self.code.branch_if("ge.u32", [seat.thread.clone(), number(play.teams * width)], done);
        }
        let (block, mut indices) = (self.code.word(Opcode::Mov, [seat.block.clone()]), seat.indices.clone());
        self.code.enter(again);
        if play.blocks != Number::Fixed((play.teams * serial.blocks).into()) {
            let count = self.number(play.blocks, Type::U32);
            self.code.branch_if("ge.u32", [block.clone(), count], done);
        }
        if play.repeats {
            let sides = self.sides(play);
            indices.block = self.code.coordinates(block.clone(), sides);
        }
        let (index, barrier) = (seat.team.clone(), seat.barrier.clone());
        let team = Team { index, count: play.teams, barrier, dynamic_stride: play.dynamic_stride };
        self.stage(stage, &indices, &team);
        if play.repeats {
            if play.has_shared_memory {
                team.synchronize(&mut self.code);
            }
            self.code.emit(Opcode::Add, "u32", [block.clone(), block, number(play.teams * serial.blocks)]);
            self.code.jump(again);
        }
        self.code.enter(done);
    }
}

impl GridBarrier {
    /// No block passes a barrier before all have read the counter here, so it is less than one round ahead.
    fn new(code: &mut Builder, counter: Operand, blocks: u32) -> Self {
        let (counter, goal) =
            (Operand::Address(vec![counter]), code.value(Opcode::Mov, "u64", Type::B64, [Operand::Integer(0)]));
        Self::on_first_thread(code, |code| {
            let seen = code.value(Opcode::Ld, "relaxed.gpu.global.u64", Type::B64, [counter.clone()]);
            let early = code.value(Opcode::Rem, "u64", Type::B64, [seen.clone(), Operand::Integer(blocks.into())]);
            code.emit(Opcode::Sub, "u64", [goal.clone(), seen, early]);
        });
        Self { counter, goal }
    }

    fn wait(&self, code: &mut Builder, blocks: u32) {
        code.emit(Opcode::Bar, "sync", [Operand::Integer(0)]);
        Self::on_first_thread(code, |code| {
            code.emit(Opcode::Red, "release.gpu.global.add.u64", [self.counter.clone(), Operand::Integer(1)]);
            code.emit(Opcode::Add, "u64", [self.goal.clone(), self.goal.clone(), Operand::Integer(blocks.into())]);
            let spin = code.new_block();
            code.enter(spin);
            let seen = code.value(Opcode::Ld, "acquire.gpu.global.u64", Type::B64, [self.counter.clone()]);
            code.branch_if("lt.u64", [seen, self.goal.clone()], spin);
        });
        code.emit(Opcode::Bar, "sync", [Operand::Integer(0)]);
    }

    fn on_first_thread(code: &mut Builder, body: impl FnOnce(&mut Builder)) {
        let (after, thread) = (code.new_block(), code.word(Opcode::Mov, [special("%tid", "x")]));
        code.branch_if("ne.u32", [thread, Operand::Integer(0)], after);
        body(code);
        code.enter(after);
    }
}
