//! All that decides a fused kernel's code, and apart from it the arguments of one launch.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::forwarding::{Cells, Use};
use super::placement::{Mapping, Placed, below};
use super::serial::dynamic_stride;
use super::{Binding, Contraction, Part, Scope, Serial, Stage};
use crate::analysis::indexing::{Affine, Atom, Bounds, Fact, Interval};
use crate::{BlockId, SHAPE, Shape};

/// `threads:` gives blocks of any size up to this.
const USUAL_BLOCK_THREADS: u32 = 256;

/// The index of one of the fused kernel's parameters.
pub(super) type Slot = u32;

/// How some stages are to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strategy {
    /// `None` for one stage that is a grid of its own.
    pub serial: Option<Serial>,
    /// It begins by waiting for the kernel before it, and so can follow a programmatic edge.
    pub waits: bool,
}

pub struct Fused {
    pub recipe: Arc<Recipe>,
    /// For each parameter.
    pub sources: Vec<Source>,
    pub shape: Shape,
    pub dynamic_shared_bytes: u32,
}

/// Where an argument of the fused kernel comes from.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// Members are counted through all the stages.
    Parameter {
        member: usize,
        index: usize,
    },
    Number(i64),
    /// The buffer that a loop tests.
    Flag,
    /// A `u64` that starts as 0, and that only this kernel uses.
    Counter,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Recipe {
    pub strategy: Strategy,
    pub(super) parameters: Vec<Parameter>,
    pub(super) stages: Vec<StageRecipe>,
    /// The size of each value that a register may stand in for.
    pub(super) cells: Vec<u8>,
    pub(super) max_threads: u32,
    /// One whose argument is 0, which the assembler cannot know.
    pub(super) zero: Slot,
    pub(super) flag: Option<Slot>,
    pub(super) counter: Option<Slot>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Parameter {
    /// A pointer or a number.
    Word,
    Bytes {
        size: u64,
        align: u64,
    },
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct StageRecipe {
    /// Zeros for a stage that reads its own.
    pub block: [u32; 3],
    pub play: Option<Play>,
    pub members: Vec<MemberRecipe>,
}

/// How teams play a stage.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Play {
    /// What comes before it.
    pub barrier: Scope,
    pub teams: u32,
    pub blocks: Number,
    /// The width and height of a grid that is not a row.
    pub sides: Option<[Number; 2]>,
    pub repeats: bool,
    pub has_shared_memory: bool,
    /// Between the dynamic shared memory of two teams.
    pub dynamic_stride: u32,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct MemberRecipe {
    pub part: SamePart,
    pub contraction: Contraction,
    pub slots: Vec<Slot>,
    pub mapping: Mapping,
    /// What it reads as `%nctaid`.
    pub grid: [Option<Slot>; 3],
    /// See [`crate::Indexing::decided`]. Its guards are among these, as `tests` takes their place.
    pub decided: Vec<(BlockId, bool)>,
    /// Members that follow one another share their tests, which nest. This many stay open from earlier members.
    pub depth: usize,
    pub follows_barrier: bool,
    pub tests: Vec<Test>,
    pub preloads: Vec<Preload>,
    pub uses: Vec<Use>,
    pub keeps_read_only_loads: bool,
}

/// A load that is made ahead of its member.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Preload {
    pub cell: u32,
    /// A parameter, and the place of the pointer in it.
    pub pointer: (Slot, usize),
    pub terms: Terms,
    pub offset: Number,
}

/// A thread passes if its `terms` come to at most `limit`.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Test {
    pub terms: Terms,
    pub limit: Slot,
    /// Both sides fit 32 bits.
    pub is_narrow: bool,
}

/// Part of the code, unless a param may change it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Number {
    Fixed(i64),
    Given(Slot),
}

/// A sum of multiples of a thread's indices.
pub(super) type Terms = SmallVec<[(Index, i64); 2]>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Index {
    Thread(u8),
    Block(u8),
    /// `%ctaid * %ntid + %tid`
    Global(u8),
}

/// It equals only itself.
pub(super) struct SamePart(pub Arc<Part>);

impl PartialEq for SamePart {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SamePart {}

impl Hash for SamePart {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

#[derive(Default)]
struct Planner {
    parameters: Vec<Parameter>,
    sources: Vec<Source>,
    /// Members that take the same pointer share its parameter.
    pointers: FxHashMap<u64, Slot>,
    cells: Vec<u8>,
    members: usize,
}

impl Fused {
    /// With a `flag`, the stages are the body of a loop that goes on while that is not 0. `None` if `strategy` cannot
    /// run them.
    pub fn new(stages: &[&Stage], flag: Option<Binding>, strategy: Strategy) -> Option<Self> {
        let (mut planner, mut recipes) = (Planner::default(), Vec::new());
        let touches = || stages.iter().flat_map(|stage| &stage.seen).map(|(touch, _)| touch);
        let mut written: Vec<_> = touches().filter(|touch| touch.effect.writes).map(|touch| touch.region).collect();
        written.dedup();
        let keeps_read_only_loads = |placed: &Placed| {
            let is_read_only = |ordinal: u32| placed.member.part.transfers[ordinal as usize].is_read_only;
            let mut loads = placed.touches.iter().filter(|touch| touch.ordinal.is_none_or(is_read_only));
            !strategy.waits && loads.all(|load| !written.iter().any(|region| region.may_overlap(load.region)))
        };
        for stage in stages {
            let members = planner.members(stage, keeps_read_only_loads);
            recipes.push(StageRecipe { block: [0; 3], play: None, members });
        }
        let (shape, max_threads, dynamic_shared_bytes) = match (strategy.serial, stages) {
            (None, [stage]) if flag.is_none() => {
                (stage.shape, stage.shape.block_threads().max(USUAL_BLOCK_THREADS), stage.room.dynamic_shared_bytes)
            }
            (Some(serial), _) if serial.capacity(stages.iter().copied()) == stages.len() => {
                let mut shared_bytes = 0;
                for ((stage, recipe), barrier) in stages.iter().zip(&mut recipes).zip(serial.barriers(stages, flag)) {
                    let play = planner.play(stage, serial, barrier)?;
                    shared_bytes = shared_bytes.max(play.dynamic_stride * play.teams);
                    (recipe.block, recipe.play) = (stage.shape.block, Some(play));
                }
                (Shape { grid: [serial.blocks, 1, 1], block: [serial.threads, 1, 1] }, serial.threads, shared_bytes)
            }
            _ => return None,
        };
        let zero = planner.number(0);
        let flag = flag.map(|_| planner.add(Parameter::Word, Source::Flag));
        let is_grid = strategy.serial.is_some_and(|serial| serial.scope == Scope::Grid);
        let counter = is_grid.then(|| planner.add(Parameter::Word, Source::Counter));
        let Planner { parameters, sources, cells, .. } = planner;
        let recipe = Recipe { strategy, parameters, stages: recipes, cells, max_threads, zero, flag, counter };
        Some(Self { recipe: recipe.into(), sources, shape, dynamic_shared_bytes })
    }
}

impl Planner {
    fn add(&mut self, parameter: Parameter, source: Source) -> Slot {
        self.parameters.push(parameter);
        self.sources.push(source);
        self.sources.len() as Slot - 1
    }

    fn number(&mut self, number: i128) -> Slot {
        self.add(Parameter::Word, Source::Number(number.clamp(i64::MIN.into(), i64::MAX.into()) as i64))
    }

    fn fixed_unless(&mut self, is_variable: bool, number: i128) -> Number {
        i32::try_from(number)
            .ok()
            .filter(|_| !is_variable)
            .map_or_else(|| Number::Given(self.number(number)), |it| Number::Fixed(it.into()))
    }

    fn test(&mut self, fact: &Fact, shape: Shape) -> Test {
        let (form, words) = (fact.form(), Interval::of_type(32, true));
        let range = Bounds { shape, unknowns: &[], facts: &[] }.range(&form.shifted(-form.constant));
        let is_narrow = words.holds(range) && words.holds(Interval { low: -form.constant, high: -form.constant });
        Test { terms: terms(form, shape), limit: self.number(-form.constant), is_narrow }
    }

    fn play(&mut self, stage: &Stage, serial: Serial, barrier: Scope) -> Option<Play> {
        let (teams, grid, is_variable) = (serial.teams(stage)?, stage.shape.grid, stage.is_variable());
        Some(Play {
            barrier,
            teams,
            blocks: self.fixed_unless(is_variable, stage.shape.blocks().into()),
            sides: (grid[1..] != [1, 1]).then(|| [0, 1].map(|axis| self.fixed_unless(is_variable, grid[axis].into()))),
            repeats: serial.repeats(stage, teams),
            has_shared_memory: stage.shared_bytes() > 0,
            dynamic_stride: dynamic_stride(stage),
        })
    }

    fn members(&mut self, stage: &Stage, keeps_read_only_loads: impl Fn(&Placed) -> bool) -> Vec<MemberRecipe> {
        let (mut recipes, mut cells) = (Vec::<MemberRecipe>::new(), Cells::new(stage));
        // The tests that are open, each with the member that began it.
        let (mut open, mut since_barrier) = (Vec::<(Vec<Fact>, usize)>::new(), 0);
        for (index, placed) in stage.members.iter().enumerate() {
            let (Placed { member, mapping, .. }, indexing) = (placed, placed.indexing());
            let (follows_barrier, facts) = (stage.barriers.contains(&index), guard(placed, stage.shape));
            let own = Bounds { shape: stage.shape, unknowns: &[], facts: &facts };
            let depth = open.iter().take_while(|(known, _)| known.iter().all(|fact| implies(own, fact))).count();
            open.truncate(if follows_barrier { 0 } else { depth });
            since_barrier = if follows_barrier { index } else { since_barrier };
            let (depth, known) = (open.len(), Vec::from_iter(open.iter().flat_map(|(facts, _)| facts).cloned()));
            let is_new = |fact: &&Fact| !implies(Bounds { facts: &known, ..own }, fact);
            let new: Vec<_> = facts.iter().filter(is_new).cloned().collect();
            let tests = new.iter().map(|fact| self.test(fact, stage.shape)).collect();
            open.extend((!new.is_empty()).then_some((new, index)));

            let (uses, loads) = cells.add(index, &mut self.cells);
            let grid = member.indexing.shape.grid;
            recipes.push(MemberRecipe {
                part: SamePart(member.part.clone()),
                contraction: member.contraction,
                slots: self.slots(placed),
                mapping: *mapping,
                grid: [0, 1, 2].map(|axis| member.part.grid_axes[axis].then(|| self.number(grid[axis].into()))),
                decided: indexing.decided.iter().chain(&indexing.guard.branches).copied().collect(),
                depth,
                follows_barrier,
                tests,
                preloads: Vec::new(),
                uses,
                keeps_read_only_loads: keeps_read_only_loads(placed),
            });
            for load in loads {
                let (terms, (parameter, place)) = (terms(&load.offset, stage.shape), member.buffers[load.buffer].0);
                let site = load.earliest.max(open.last().map_or(since_barrier, |(_, began)| *began));
                // The multiples are part of the code, and the second is a width that a param may give.
                if site < index && (terms.len() <= 1 || indexing.variable == 0) {
                    let (pointer, offset) = (
                        (recipes[index].slots[parameter], place),
                        self.fixed_unless(indexing.variable != 0, load.offset.constant),
                    );
                    recipes[site].preloads.push(Preload { cell: load.cell, pointer, terms, offset });
                }
            }
        }
        recipes
    }

    fn slots(&mut self, placed: &Placed) -> Vec<Slot> {
        let member = self.members;
        self.members += 1;
        let slots = placed.member.part.function().parameter_variables().enumerate().map(|(index, (_, variable))| {
            let (source, size) = (Source::Parameter { member, index }, variable.size);
            match placed.member.buffers.iter().find(|(place, _)| *place == (index, 0) && size == 8) {
                Some((_, binding)) => self.pointers.get(&binding.address).copied().unwrap_or_else(|| {
                    let slot = self.add(Parameter::Word, source);
                    *self.pointers.entry(binding.address).or_insert(slot)
                }),
                None => self.add(Parameter::Bytes { size, align: variable.align() }, source),
            }
        });
        slots.collect()
    }
}

/// Which threads of a stage do a member's work. A test that all pass is left out, unless a param may change that.
fn guard(placed: &Placed, shape: Shape) -> Vec<Fact> {
    let (indexing, all) = (placed.indexing(), Bounds { shape, unknowns: &[], facts: &[] });
    let shorter = (0..3).filter(|axis| placed.grid[*axis] < shape.grid[*axis]);
    let mut facts = placed.guard.clone();
    facts.extend(shorter.map(|axis| below(Atom::Block(axis as u8), placed.grid[axis])));
    if indexing.variable & (indexing.guard.basis | SHAPE) == 0 {
        facts.retain(|fact| !all.proves(fact));
    }
    for index in (0..facts.len()).rev() {
        let fact = facts.remove(index);
        if !implies(Bounds { facts: &facts, ..all }, &fact) {
            facts.insert(index, fact);
        }
    }
    facts
}

/// Whether the facts alone imply `fact`, however large the grid and the block may become.
fn implies(known: Bounds, fact: &Fact) -> bool {
    Bounds { shape: Shape { grid: [u32::MAX; 3], block: [u32::MAX; 3] }, ..known }.proves(fact)
}

fn terms(form: &Affine, shape: Shape) -> Terms {
    let mut terms = Terms::new();
    for axis in 0..3 {
        let [thread, block] = [Atom::Thread(axis), Atom::Block(axis)].map(|index| form.coefficient(index));
        match block == thread * i64::from(shape.block[axis as usize]) {
            true => terms.push((Index::Global(axis), thread)),
            false => terms.extend([(Index::Thread(axis), thread), (Index::Block(axis), block)]),
        }
    }
    terms.retain(|(_, factor)| *factor != 0);
    terms
}
