//! Taking every path through a kernel at once.
//!
//! The walk is optimistic: a loop has one turn, and a register keeps its value from turn to turn, until a back edge
//! shows otherwise. It then starts again from that loop's header. Each belief can weaken only a few times.

use cranelift_entity::{EntityRef, SecondaryMap};
use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::affine::{Affine, Atom, Fact};
use super::evaluate::Evaluator;
use super::value::{Atoms, State, Uniform, Value};
use super::{Basis, Invocation, Shape};
use crate::{BlockId, ControlFlowGraph, Function, Instruction, Opcode, RegisterId, Structure, Type};

/// How often the average instruction may be visited before the walk gives up.
const MAX_VISITS: usize = 200;

/// What every walk of one kernel starts from.
pub(crate) struct Paths {
    pub graph: ControlFlowGraph,
    pub structure: Structure,
    live: SecondaryMap<BlockId, FixedBitSet>,
}

pub(super) struct Walk<'a> {
    pub paths: &'a Paths,
    pub evaluator: Evaluator<'a>,
    /// `None` for a block that no thread reaches.
    pub visits: SecondaryMap<BlockId, Option<Visit>>,
    /// Who agrees on whether each block runs.
    pub control: SecondaryMap<BlockId, Uniform>,
    /// By loop; `None` while it is not known to repeat.
    carried: Vec<Option<FxHashMap<RegisterId, Carried>>>,
    /// All that the outcome depends on.
    pub basis: Basis,
    /// A block that is to leave its loop, whatever it tests.
    last_turn: Option<BlockId>,
}

#[derive(Clone, Default)]
pub(super) struct Visit {
    pub entry: State,
    /// How many unknowns there were when it began.
    known_atoms: usize,
    pub accesses: Vec<Touch>,
    /// The predicate of its terminator.
    pub condition: Option<Value>,
    /// Who agrees on the way out of it.
    pub uniform: Uniform,
    pub exits: Vec<Exit>,
}

/// An instruction with an address.
#[derive(Clone)]
pub(super) struct Touch {
    pub index: usize,
    pub address: Option<Affine>,
    pub facts: Vec<Fact>,
    pub depth: u32,
}

#[derive(Clone)]
pub(super) struct Exit {
    /// `None` if the thread ends.
    pub to: Option<BlockId>,
    /// Whether it is by the terminator, and not by falling through.
    pub is_taken: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum Carried {
    Step(i128),
    Unknown(Uniform),
}

impl Paths {
    pub fn new(function: &Function) -> Option<Self> {
        let graph = ControlFlowGraph::new(function);
        let (structure, live) = (Structure::new(function, &graph)?, super::dataflow::live_registers(function, &graph));
        Some(Self { graph, structure, live })
    }
}

impl<'a> Walk<'a> {
    /// Threads have the indices of `shape`, but are told the size of the invocation's grid.
    pub fn new(
        (function, paths): (&'a Function, &'a Paths),
        invocation: &'a Invocation,
        shape: Shape,
        last_turn: Option<BlockId>,
    ) -> Option<Self> {
        let loops = paths.structure.loops.len();
        let evaluator = Evaluator::new(function, invocation, Atoms::new(shape, loops));
        let (visits, control, basis) = Default::default();
        let mut walk = Self { paths, evaluator, visits, control, carried: vec![None; loops], basis, last_turn };
        let (mut rank, mut budget) = (0, MAX_VISITS * (function.instructions().count() + function.layout.len()));
        while let Some(&block) = paths.structure.order.get(rank) {
            budget = budget.checked_sub(function.blocks[block].instructions.len() + 1)?;
            walk.visits[block] = walk.enter(block).map(|state| walk.visit(block, state));
            rank = walk.spread_control(block).min(walk.follow_back_edges(block));
        }
        Some(walk)
    }

    /// The blocks that some thread reaches.
    pub fn reached(&self) -> impl Iterator<Item = (BlockId, &Visit)> {
        self.visits.iter().filter_map(|(block, visit)| Some((block, visit.as_ref()?)))
    }

    pub fn repeats(&self, index: usize) -> bool {
        self.carried[index].is_some()
    }

    /// What the back edges bring to a block, or what the others do.
    fn arrivals(&self, block: BlockId, is_back: bool) -> impl Iterator<Item = &State> {
        let ranks = &self.paths.structure.ranks;
        let mut sources = self.paths.graph.predecessors(block).to_vec();
        sources.dedup();
        sources.retain(|source| (ranks[*source] >= ranks[block]) == is_back);
        let exits = sources.into_iter().flat_map(|source| &self.visits[source]).flat_map(|visit| &visit.exits);
        exits.filter(move |exit| exit.to == Some(block)).map(|exit| &exit.state)
    }

    /// Merges what the forward edges bring. `None` if no thread takes any.
    fn enter(&mut self, block: BlockId) -> Option<State> {
        let structure = &self.paths.structure;
        let mut states: Vec<_> = self.arrivals(block, false).cloned().collect();
        let mut merged = states.pop().or_else(|| (structure.ranks[block] == 0).then(State::default))?;
        if states.is_empty() {
            return Some(merged);
        }
        let between = &structure.order[structure.dominators[block]..structure.ranks[block]];
        let chooser = between.iter().flat_map(|it| &self.visits[*it]).map(|it| it.uniform).max().unwrap_or_default();
        merged.facts.retain(|fact| states.iter().all(|state| state.facts.contains(fact)));
        for register in self.paths.live[block].ones().map(RegisterId::new) {
            let values = states.iter().chain([&merged]).filter_map(|state| state.registers.get(&register));
            let (mut value, mut uniform, mut is_same) = (None::<Value>, chooser, true);
            for other in values {
                let all = value.get_or_insert_with(|| other.clone());
                (all.basis, all.depth) = (all.basis | other.basis, all.depth.max(other.depth));
                is_same &= all.form == other.form;
                uniform = uniform.max(self.evaluator.atoms.uniform(&other.form));
            }
            let Some(mut value) = value else { continue };
            if !is_same || states.iter().chain([&merged]).any(|state| !state.registers.contains_key(&register)) {
                (value.form, value.test) = (self.evaluator.unknown(self.evaluator.width(register), uniform), None);
            }
            merged.registers.insert(register, value);
        }
        Some(merged)
    }

    fn headed_by(&self, block: BlockId) -> Option<usize> {
        self.paths.structure.loop_of[block].filter(|index| self.paths.structure.loops[*index].header == block)
    }

    fn visit(&mut self, block: BlockId, mut state: State) -> Visit {
        let (function, known_atoms) = (self.evaluator.function, self.evaluator.atoms.ranges.len());
        if let Some(index) = self.headed_by(block) {
            self.begin_turn(index, &mut state);
        }
        let mut visit = Visit { entry: state.clone(), known_atoms, ..Visit::default() };
        self.evaluator.state = state;
        for (index, instruction) in function.blocks[block].instructions.iter().enumerate() {
            visit.accesses.extend(self.touch(index, instruction));
            self.evaluator.execute(instruction);
        }
        self.leave(block, &mut visit);
        visit
    }

    fn begin_turn(&mut self, index: usize, state: &mut State) {
        let Some(carried) = &self.carried[index] else { return };
        let (evaluator, turn) = (&mut self.evaluator, Affine::from(Atom::Turn(index as u32)));
        evaluator.atoms.turns[index] = self.control[self.paths.structure.loops[index].header];
        for (register, value) in &mut state.registers {
            let first = evaluator.atoms.uniform(&value.form);
            let (stepped, later) = match carried.get(register) {
                None | Some(Carried::Step(0)) => continue,
                Some(Carried::Step(step)) => (value.form.plus(*step, &turn), first),
                Some(Carried::Unknown(later)) => (None, *later),
            };
            value.form = stepped.unwrap_or_else(|| evaluator.unknown(evaluator.width(*register), first.max(later)));
            value.test = None;
        }
    }

    fn touch(&mut self, index: usize, instruction: &Instruction) -> Option<Touch> {
        let (state, parts) = (&self.evaluator.state, instruction.address()?);
        if !super::evaluate::may_be_global(instruction) {
            return None;
        }
        let base = instruction.address_base().and_then(|base| state.registers.get(&base.register()?));
        self.basis |= base.map_or(0, |base| base.basis);
        let address = if let [whole] = parts { self.evaluator.read(whole) } else { None };
        Some(Touch { index, address, facts: state.facts.clone(), depth: base.map_or(0, |base| base.depth) })
    }

    fn leave(&mut self, block: BlockId, visit: &mut Visit) {
        let (function, state) = (self.evaluator.function, std::mem::take(&mut self.evaluator.state));
        let terminator = function.blocks[block].terminator();
        let guard = terminator.and_then(|terminator| terminator.guard.as_ref());
        visit.condition = guard.and_then(|guard| state.registers.get(&guard.predicate.register()?)).cloned();
        self.basis |= visit.condition.as_ref().map_or(0, |condition| condition.basis);

        let successors = self.paths.graph.successors(block);
        let falls = function.blocks[block].falls_through();
        let next = successors.first().copied().filter(|_| falls && function.layout.last() != Some(&block));
        let mut ways = Vec::from_iter(falls.then_some((next, false)));
        ways.extend(successors[usize::from(next.is_some())..].iter().map(|target| (Some(*target), true)));
        ways.extend(terminator.filter(|it| it.opcode.class() == crate::Class::Exit).map(|_| (None, true)));

        let truth = |is_taken: bool| guard.is_some_and(|guard| is_taken != guard.negated);
        let known = visit.condition.as_ref().and_then(|condition| condition.form.as_constant());
        ways.retain(|(_, is_taken)| known.is_none_or(|known| (known != 0) == truth(*is_taken)));
        let is_cut = self.last_turn == Some(block);
        let ranks = &self.paths.structure.ranks;
        ways.retain(|(to, _)| !is_cut || to.is_none_or(|to| ranks[to] > ranks[block]));
        if ways.len() > 1 {
            let condition = visit.condition.as_ref().filter(|_| terminator.is_some_and(|it| it.opcode != Opcode::Brx));
            visit.uniform = condition.map_or(Uniform::Thread, |it| self.evaluator.atoms.uniform(&it.form));
        }
        for (to, is_taken) in ways {
            let mut state = if to.is_some() { state.clone() } else { State::default() };
            state.registers.retain(|register, _| to.is_some_and(|to| self.paths.live[to][register.index()]));
            if let Some(test) = visit.condition.as_ref().and_then(|it| it.test.as_ref()).filter(|_| !is_cut) {
                state.learn(&test.outcomes[usize::from(truth(is_taken))].facts);
            }
            visit.exits.push(Exit { to, is_taken, state });
        }
    }

    /// Marks the blocks that depend on the way out of `block`. Returns the rank at which the walk goes on.
    fn spread_control(&mut self, block: BlockId) -> usize {
        let (structure, mut seen) = (&self.paths.structure, FxHashSet::default());
        let mut next = structure.ranks[block] + 1;
        let Some(visit) = self.visits[block].as_ref().filter(|visit| visit.uniform > Uniform::Grid) else {
            return next;
        };
        let mut pending: Vec<_> = visit.exits.iter().filter_map(|exit| exit.to).collect();
        while let Some(dependent) = pending.pop() {
            if Some(dependent) != structure.post_dominators[block] && seen.insert(dependent) {
                pending.extend(self.paths.graph.successors(dependent));
                if self.control[dependent] < visit.uniform {
                    self.control[dependent] = visit.uniform;
                    next = next.min(structure.ranks[dependent]);
                }
            }
        }
        next
    }

    /// Weakens what is believed of the loops that `block` leads back into. Returns the rank of the first that changed.
    fn follow_back_edges(&mut self, block: BlockId) -> usize {
        let (ranks, mut restart) = (&self.paths.structure.ranks, usize::MAX);
        let Some(visit) = &self.visits[block] else { return restart };
        for exit in &visit.exits {
            let Some(header) = exit.to.filter(|to| ranks[*to] <= ranks[block]) else { continue };
            let (Some(index), Some(first)) = (self.headed_by(header), &self.visits[header]) else { continue };
            let mut has_changed = self.carried[index].is_none();
            let carried = self.carried[index].get_or_insert_default();
            for (register, before) in &first.entry.registers {
                let after = exit.state.registers.get(register);
                let is_truth = self.evaluator.function.registers[*register].ty == Type::Pred;
                let step = after.and_then(|after| after.form.plus(-1, &before.form));
                let step = step.and_then(|step| step.wrapped(self.evaluator.width(*register)).as_constant());
                let uniform = after.map_or(Uniform::Thread, |after| self.evaluator.atoms.uniform(&after.form));
                let uniform = uniform.max(self.control[block]);
                let old = carried.get(register).copied();
                let new = match (old, step.filter(|step| !is_truth || *step == 0)) {
                    (Some(Carried::Unknown(known)), _) => Carried::Unknown(known.max(uniform)),
                    (_, Some(step)) if old.is_none_or(|old| old == Carried::Step(step)) => Carried::Step(step),
                    _ => Carried::Unknown(uniform),
                };
                self.basis |= after.map_or(0, |after| after.basis & !before.basis);
                has_changed |= carried.insert(*register, new) != Some(new);
            }
            restart = if has_changed { restart.min(ranks[header]) } else { restart };
        }
        restart
    }

    /// What holds all through every turn of a loop, because it is tested before the first and before each other.
    pub fn invariants(&self, index: usize) -> Vec<Fact> {
        let (held, turn) = (&self.paths.structure.loops[index], Atom::Turn(index as u32));
        let mut arrivals = self.arrivals(held.header, true);
        let (Some(first), Some(state), None) = (&self.visits[held.header], arrivals.next(), arrivals.next()) else {
            return Vec::new();
        };
        let is_outside = |atom| match atom {
            Atom::Turn(other) => self.paths.structure.loops[other as usize].holds(held.header),
            Atom::Unknown(id) => (id as usize) < first.known_atoms,
            _ => true,
        };
        let forms = state.facts.iter().map(Fact::form).filter(|form| form.atoms().all(is_outside));
        let next_turn = forms.map(|form| form.shifted(-i128::from(form.coefficient(turn))));
        let bounds = self.evaluator.atoms.bounds(&first.entry.facts);
        let holds = |form: &Affine| form.coefficient(turn) != 0 && bounds.proves(&Fact::new(form.with(turn, 0)));
        next_turn.filter(holds).map(Fact::new).collect()
    }
}

impl Visit {
    /// The facts that hold just when a thread leaves by `exit`.
    pub fn exact_facts(&self, terminator: &Instruction, exit: &Exit) -> Option<&[Fact]> {
        let truth = exit.is_taken != terminator.guard.as_ref()?.negated;
        let outcome = &self.condition.as_ref()?.test.as_ref()?.outcomes[usize::from(truth)];
        outcome.is_exact.then_some(&outcome.facts[..])
    }
}
