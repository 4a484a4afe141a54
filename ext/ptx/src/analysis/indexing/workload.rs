//! About how much work a launch is. Nothing here needs to be exact.

use std::ops::AddAssign;

use super::affine::Atom;
use super::value::Uniform;
use super::walk::{Touch, Visit, Walk};
use super::{Indexing, evaluate};
use crate::{BlockId, Class, Function, Instruction, Module, Opcode, Type};

const WARP: f64 = 32.0;
const LINE_BYTES: f64 = 128.0;
/// For a loop whose test and addresses say nothing of its length, such as one that halves a number.
const GUESSED_TURNS: f64 = 8.0;
/// A bound of more turns than this comes from the range of a type, not from an argument.
const MAX_KNOWN_TURNS: i128 = 1 << 24;
/// The cache lines that a warp touches through an index that it has loaded.
const GATHERED_LINES: f64 = 8.0;

/// The totals of a launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    /// The instructions of all its warps.
    pub instructions: f64,
    /// Those that are on `f64`.
    pub doubles: f64,
    /// The cache lines that its warps ask for.
    pub lines: f64,
    /// What it reads and what it writes of its buffers.
    pub bytes: f64,
    /// The instructions of its longest thread.
    pub path: f64,
    /// The loads that its longest thread waits for, one after another.
    pub waits: f64,
    /// 1 for a kernel that has a loop whose length is only guessed.
    pub unknown_loops: f64,
}

/// One turn of a loop without the loops in it, or the same of the whole kernel, for one warp.
#[derive(Clone, Default)]
pub(super) struct Nest {
    parent: usize,
    turns: Option<f64>,
    work: Workload,
}

/// How one access adds to the workload.
#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    nest: usize,
    /// The share of the threads that make it.
    share: f64,
    /// Whether its address moves from turn to turn.
    is_strided: bool,
}

impl Nest {
    pub fn repeats(&self) -> bool {
        self.turns != Some(1.0)
    }
}

impl AddAssign for Workload {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.doubles += other.doubles;
        self.lines += other.lines;
        self.bytes += other.bytes;
        self.path += other.path;
        self.waits += other.waits;
        self.unknown_loops += other.unknown_loops;
    }
}

impl Walk<'_> {
    /// The kernel, then each of its loops.
    pub fn nests(&self, module: &Module) -> Vec<Nest> {
        let (structure, function) = (&self.paths.structure, self.evaluator.function);
        let loops = structure.loops.iter().enumerate().map(|(index, held)| Nest {
            parent: held.parent.map_or(0, |parent| parent + 1),
            turns: (!self.repeats(index)).then_some(1.0),
            work: Workload::default(),
        });
        let mut nests: Vec<_> = [Nest { turns: Some(1.0), ..Nest::default() }].into_iter().chain(loops).collect();
        let mut depths = vec![Vec::new(); nests.len()];
        for (block, visit) in self.reached() {
            let (nest, warps) = (self.nest_of(block), self.share(visit, WARP));
            let (instructions, work) = (&function.blocks[block].instructions, &mut nests[nest].work);
            let weight: f64 = instructions.iter().map(|instruction| weight(module, instruction)).sum();
            let doubles = instructions.iter().filter(|it| is_double(it)).map(own_weight).sum::<f64>();
            let lines = visit.accesses.iter().map(|touch| self.lines(touch)).sum::<f64>();
            let [instructions_run, doubles, lines] = [weight, doubles, lines].map(|count| count * warps);
            *work += Workload { instructions: instructions_run, doubles, lines, path: weight, ..Workload::default() };
            let loads = visit.accesses.iter().filter(|touch| instructions[touch.index].has_result());
            depths[nest].extend(loads.map(|touch| touch.depth));
            if let Some(turns) = nest.checked_sub(1).and_then(|index| self.turns(index, visit)) {
                nests[nest].turns = Some(nests[nest].turns.map_or(turns, |known| known.min(turns)));
            }
        }
        for (nest, mut depths) in nests.iter_mut().zip(depths) {
            depths.sort_unstable();
            depths.dedup();
            nest.work.waits = depths.len() as f64;
        }
        nests
    }

    pub fn traffic(&self, block: BlockId, visit: &Visit, touch: &Touch) -> Traffic {
        let nest = self.nest_of(block);
        let turn = nest.checked_sub(1).map(|index| Atom::Turn(index as u32));
        let is_strided = touch.address.as_ref().zip(turn).is_some_and(|(address, turn)| address.coefficient(turn) != 0);
        Traffic { nest, share: self.share(visit, 1.0), is_strided }
    }

    fn nest_of(&self, block: BlockId) -> usize {
        self.paths.structure.loop_of[block].map_or(0, |index| index + 1)
    }

    /// The share of a block's threads that come here, counted in groups of `unit`.
    fn share(&self, visit: &Visit, unit: f64) -> f64 {
        let atoms = &self.evaluator.atoms;
        let range = atoms.bounds(&visit.entry.facts).of_atom(Atom::Thread(0));
        ((range.high - range.low + 1) as f64 / unit).ceil() / (f64::from(atoms.shape.block[0]) / unit).ceil()
    }

    fn lines(&self, touch: &Touch) -> f64 {
        let Some(address) = &touch.address else { return GATHERED_LINES };
        let rest = address.filtered(|atom, _| matches!(atom, Atom::Unknown(_)));
        let is_gather = touch.depth > 0 && self.evaluator.atoms.uniform(&rest) == Uniform::Thread;
        let strided = address.coefficient(Atom::Thread(0)).abs() as f64 * WARP / LINE_BYTES;
        strided.clamp(if is_gather { GATHERED_LINES } else { 1.0 }, WARP)
    }

    /// If `visit` can leave the loop, the most turns that its test allows.
    fn turns(&self, index: usize, visit: &Visit) -> Option<f64> {
        let (held, turn) = (&self.paths.structure.loops[index], Atom::Turn(index as u32));
        visit.exits.iter().find(|exit| !exit.to.is_some_and(|to| held.holds(to)))?;
        let bounds = self.evaluator.atoms.bounds(&visit.entry.facts);
        let counts = visit.condition.as_ref()?.test.as_ref()?.differences.iter().filter_map(|difference| {
            let step = i128::from(difference.coefficient(turn));
            let start = bounds.range(&difference.filtered(|atom, _| !matches!(atom, Atom::Turn(_))));
            let turns = (-if step > 0 { start.low } else { start.high }).checked_div(step)?.max(0) + 1;
            (turns < MAX_KNOWN_TURNS && start.high - start.low < 1 << 30).then_some(turns as f64)
        });
        counts.reduce(f64::min)
    }
}

impl Indexing {
    /// `sizes` has the bytes of each buffer. `traffic` is told of each buffer's bytes that are read, and then written.
    pub fn workload(&self, sizes: &[u64], mut traffic: impl FnMut(usize, [f64; 2])) -> Workload {
        let (threads, block) = (self.shape.threads() as f64, f64::from(self.shape.block_threads()));
        let warps = threads / block * (block / WARP).ceil();
        let (mut total, mut counts) = (Workload::default(), Vec::with_capacity(self.nests.len()));
        for (index, nest) in self.nests.iter().enumerate() {
            let entries = counts.get(nest.parent).copied().unwrap_or(1.0);
            let count = entries * nest.turns.unwrap_or_else(|| self.guess_turns(index, sizes, threads * entries));
            counts.push(count);
            let Workload { instructions, doubles, lines, path, waits, .. } = nest.work;
            let [instructions, doubles, lines] = [instructions, doubles, lines].map(|it| it * warps * count);
            total += Workload {
                instructions,
                doubles,
                lines,
                path: path * count,
                waits: waits * count,
                ..Workload::default()
            };
            total.unknown_loops = total.unknown_loops.max(nest.turns.is_none().into());
        }
        let mut touched = vec![[0.0; 2]; sizes.len()];
        for access in &self.accesses {
            let bytes = threads * access.traffic.share * counts[access.traffic.nest] * f64::from(access.bytes);
            for buffer in access.buffers() {
                touched[buffer][0] += if access.effect.reads { bytes } else { 0.0 };
                touched[buffer][1] += if access.effect.writes { bytes } else { 0.0 };
            }
        }
        for (buffer, (touched, size)) in touched.into_iter().zip(sizes).enumerate() {
            let bytes = touched.map(|bytes: f64| bytes.min(*size as f64));
            total.bytes += bytes[0] + bytes[1];
            traffic(buffer, bytes);
        }
        total
    }

    /// A loop of unknown length that walks through a buffer is taken to share all of it among its `entries`.
    fn guess_turns(&self, nest: usize, sizes: &[u64], entries: f64) -> f64 {
        let walks = self.accesses.iter().filter(|access| access.traffic.nest == nest && access.traffic.is_strided);
        let bytes_per_turn =
            |buffer| walks.clone().filter(|it| it.buffers().eq([buffer])).map(|it| it.bytes).sum::<u32>();
        let buffers = walks.clone().flat_map(|access| access.buffers());
        let turns = buffers.map(|buffer| sizes[buffer] as f64 / (entries * f64::from(bytes_per_turn(buffer).max(1))));
        turns.reduce(f64::max).map_or(GUESSED_TURNS, |turns| turns.max(1.0))
    }
}

/// In simple instructions. Of a function that it calls, only the body's own are counted, and once.
fn weight(module: &Module, instruction: &Instruction) -> f64 {
    let callee = instruction.as_call().and_then(|call| call.callee).map(|callee| &module.functions[callee]);
    own_weight(instruction) + callee.into_iter().flat_map(Function::instructions).map(own_weight).sum::<f64>()
}

fn own_weight(instruction: &Instruction) -> f64 {
    match (&instruction.opcode, instruction.opcode.class()) {
        (Opcode::Mov | Opcode::Cvta, _) => 0.0,
        (_, Class::Load) if instruction.has("param") => 0.0,
        (Opcode::Div | Opcode::Rem | Opcode::Sqrt | Opcode::Rcp, _) if !instruction.has("approx") => 16.0,
        (Opcode::Ex2 | Opcode::Lg2 | Opcode::Sin | Opcode::Cos | Opcode::Tanh | Opcode::Rsqrt | Opcode::Rcp, _) => 4.0,
        (_, Class::Matrix) | (Opcode::Mma, _) => 16.0,
        (_, Class::Barrier | Class::Collective | Class::Atomic) => 6.0,
        (_, Class::Load) if !evaluate::may_be_global(instruction) => 3.0,
        _ => 1.0,
    }
}

fn is_double(instruction: &Instruction) -> bool {
    instruction.opcode.class() == Class::Arithmetic && instruction.types().any(|ty| ty == Type::F64)
}
