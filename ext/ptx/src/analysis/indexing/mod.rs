//! Which bytes each thread of one launch touches, as a function of its indices.
//!
//! The launch's sizes and integer arguments are known, so an address is a sum of multiples of the thread's indices, of
//! the turns of loops, and of values that are only bounded. Two things are assumed, as C does: see `addresses`, and
//! that a loop's counter does not wrap while it indexes a buffer.

mod affine;
mod evaluate;
mod guards;
mod value;
mod walk;
mod workload;

pub(crate) use affine::{Affine, Atom, Bounds, Fact, Interval, gcd};
use cranelift_entity::SecondaryMap;
pub(crate) use guards::Guard;
use rustc_hash::FxHashMap;
use value::Uniform;
pub(crate) use walk::Paths;
use walk::Walk;
pub use workload::Workload;

use super::addresses::Addresses;
use super::effects::is_signal;
use super::{Effect, Opaque, Pointers, dataflow};
use crate::{BlockId, Class, Function, FunctionId, Instruction, Module, Opcode};

/// A set of a launch's inputs: a bit for each parameter, and one for its sizes.
pub type Basis = u64;
pub const SHAPE: Basis = 1 << 63;

/// Late parameters share a bit.
pub fn basis_of(parameter: usize) -> Basis {
    1 << parameter.min(62)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

/// One launch of a kernel.
pub struct Invocation<'a> {
    pub shape: Shape,
    /// The bytes of each.
    pub parameters: Vec<&'a [u8]>,
    pub pointers: Pointers,
    /// The inputs that may soon change. No branch is decided by them, so that the same code suits other values.
    pub variable: Basis,
}

pub struct Indexing {
    /// The threads that it speaks of.
    pub shape: Shape,
    /// Which of `basis` may soon change, with [`SHAPE`] if its threads may.
    pub(crate) variable: Basis,
    /// It holds for any launch that differs only in other inputs.
    pub basis: Basis,
    pub(crate) accesses: Vec<Access>,
    unknowns: Vec<Interval>,
    /// The blocks that all threads leave by one way, and whether that is by their terminator.
    pub(crate) decided: Vec<(BlockId, bool)>,
    pub(crate) guard: Guard,
    /// The PTX line of a barrier or a warp's operation that some threads may come to and others not.
    pub(crate) divergence: Option<u32>,
    /// The PTX line of an access that may talk to concurrent work.
    pub(crate) signal: Option<u32>,
    /// Whether it has a loop that reads an atomic's result, and so may wait for another block.
    pub(crate) may_spin: bool,
    /// For a kernel that is one grid-stride loop: the same work, with a thread for each turn. That is the same only if
    /// the turns are independent.
    pub(crate) unrolled: Option<Box<Indexing>>,
    nests: Vec<workload::Nest>,
}

/// An access that may be to a buffer.
pub(crate) struct Access {
    /// Its place among the kernel's [`Function::addressing`]; `None` if it is in a called function.
    pub ordinal: Option<u32>,
    pub effect: Effect,
    /// A bit for each buffer that it may touch; `None` if it may touch any memory.
    targets: Option<u128>,
    /// From the start of its one buffer.
    pub offset: Option<Affine>,
    pub facts: Vec<Fact>,
    pub bytes: u32,
    traffic: workload::Traffic,
}

impl Shape {
    pub fn block_threads(self) -> u32 {
        self.block.iter().product()
    }

    pub fn blocks(self) -> u64 {
        self.grid.into_iter().map(u64::from).product()
    }

    pub fn threads(self) -> u128 {
        u128::from(self.blocks()) * u128::from(self.block_threads())
    }

    pub(crate) fn is_flat(self) -> bool {
        self.grid[1..] == [1, 1] && self.block[1..] == [1, 1]
    }
}

impl Access {
    pub fn buffers(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let rests = std::iter::successors(self.targets, |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|rest| *rest != 0).map(|rest| rest.trailing_zeros() as usize)
    }

    pub fn is_anywhere(&self) -> bool {
        self.targets.is_none()
    }
}

impl Function {
    /// Its instructions that have an address, in order. Rewriting arithmetic leaves their places as they are.
    pub(crate) fn addressing(&self) -> impl Iterator<Item = &Instruction> {
        self.instructions().filter(|instruction| instruction.has_address())
    }
}

impl Indexing {
    pub(crate) fn new(
        module: &Module,
        kernel: FunctionId,
        paths: &Paths,
        invocation: &Invocation,
    ) -> Result<Self, Opaque> {
        let (function, addresses) = (&module.functions[kernel], Addresses::new(module, kernel, &invocation.pointers)?);
        let walk = |shape, last_turn| Walk::new((function, paths), invocation, shape, last_turn);
        let whole = walk(invocation.shape, None).ok_or(Opaque::Tangled)?;
        let unrolled = whole.grid_stride().and_then(|stride| {
            let shape = stride.shape(invocation.shape)?;
            let wide = walk(shape, None).filter(|wide| wide.turns_are_threads(&stride))?;
            let mut unrolled = Self::of(module, &addresses, walk(shape, Some(stride.latch))?);
            unrolled.variable |= if stride.basis & invocation.variable == 0 { 0 } else { SHAPE };
            unrolled.basis |= wide.basis;
            Some(Box::new(unrolled))
        });
        let whole = Self::of(module, &addresses, whole);
        Ok(Self { basis: whole.basis | unrolled.as_ref().map_or(0, |it| it.basis), unrolled, ..whole })
    }

    fn of(module: &Module, addresses: &Addresses, walk: Walk) -> Self {
        let (function, invocation) = (walk.evaluator.function, walk.evaluator.invocation);
        let code = || {
            walk.reached().flat_map(|(block, _)| function.blocks[block].instructions.iter().map(move |it| (block, it)))
        };
        let decided = walk.reached().filter_map(|(block, visit)| match &visit.exits[..] {
            [only] if function.blocks[block].terminator()?.guard.is_some() => Some((block, only.is_taken)),
            _ => None,
        });
        let is_divergent = |(block, instruction): &(BlockId, &Instruction)| {
            let is_guarded = instruction.guard.is_some();
            (instruction.is_block_barrier() && (is_guarded || walk.control[*block] > Uniform::Block))
                || (instruction.is_warp_operation() && (is_guarded || walk.control[*block] > Uniform::Warp))
        };
        let is_atomic_in_loop = |(block, instruction): (BlockId, &Instruction)| {
            instruction.opcode == Opcode::Atom && walk.paths.structure.loop_of[block].is_some()
        };
        let mut signals = addresses.accesses.iter().filter(|it| it.buffers != Some(0) && is_signal(it.instruction));
        let mut called = addresses.functions[1..].iter().flat_map(|id| module.functions[*id].instructions());
        let divergence = code().find(is_divergent).map(|(_, instruction)| instruction.line.0);
        let may_spin = code().any(is_atomic_in_loop) || called.any(|instruction| instruction.opcode == Opcode::Atom);
        Self {
            shape: walk.evaluator.atoms.shape,
            variable: invocation.variable & (walk.basis | SHAPE),
            basis: walk.basis,
            accesses: accesses(addresses, &walk),
            decided: decided.collect(),
            guard: walk.guard(),
            divergence,
            signal: signals.next().map(|access| access.instruction.line.0),
            may_spin,
            unrolled: None,
            nests: walk.nests(module),
            unknowns: walk.evaluator.atoms.ranges,
        }
    }

    pub fn has_loop(&self) -> bool {
        self.nests.iter().any(workload::Nest::repeats)
    }

    pub(crate) fn bounds<'a>(&'a self, facts: &'a [Fact]) -> Bounds<'a> {
        Bounds { shape: self.shape, unknowns: &self.unknowns, facts }
    }
}

/// `addresses` knows which buffers each may touch, and `walk` where.
fn accesses(addresses: &Addresses, walk: &Walk) -> Vec<Access> {
    let (function, structure) = (walk.evaluator.function, &walk.paths.structure);
    let ordinals: FxHashMap<_, _> = function.addressing().map(std::ptr::from_ref).zip(0..).collect();
    let mut touches = FxHashMap::default();
    let mut invariants = SecondaryMap::<BlockId, Vec<Fact>>::new();
    for (index, held) in structure.loops.iter().enumerate() {
        let outer = held.parent.map(|parent| invariants[structure.loops[parent].header].clone());
        invariants[held.header] = outer.into_iter().flatten().chain(walk.invariants(index)).collect();
    }
    for (block, visit) in walk.reached() {
        let place = |index: usize| std::ptr::from_ref(&function.blocks[block].instructions[index]);
        touches.extend(visit.accesses.iter().map(|touch| (place(touch.index), (block, visit, touch))));
    }
    let found = addresses.accesses.iter().filter(|access| access.buffers != Some(0)).filter_map(|access| {
        let (instruction, effect, targets) = (access.instruction, access.effect, access.buffers);
        let (ordinal, bytes) = (ordinals.get(&std::ptr::from_ref(instruction)).copied(), bytes_of(instruction));
        let (offset, facts, traffic) = Default::default();
        let vague = Access { ordinal, effect, targets, offset, facts, bytes: bytes.unwrap_or(4), traffic };
        if ordinal.is_none() {
            return Some(vague);
        }
        // Such a load is of one of the compiler's tables, or no thread comes to it.
        let (block, visit, touch) = *touches.get(&std::ptr::from_ref(instruction))?;
        let mut access = Access { traffic: walk.traffic(block, visit, touch), facts: touch.facts.clone(), ..vague };
        access
            .facts
            .extend(structure.loop_of[block].iter().flat_map(|it| invariants[structure.loops[*it].header].clone()));
        let (Some(address), Some(targets), Some(_)) = (&touch.address, targets, bytes) else { return Some(access) };
        let is_pointer = |atom, _| matches!(atom, Atom::Pointer(_));
        if let [(Atom::Pointer(buffer), 1)] = address.filtered(is_pointer).terms[..]
            && targets >> buffer & 1 == 1
        {
            access.targets = Some(1 << buffer);
            access.offset = Some(address.filtered(|atom, it| !is_pointer(atom, it)));
        }
        Some(access)
    });
    found.collect()
}

/// `None` unless it moves one value or vector at its address.
fn bytes_of(instruction: &Instruction) -> Option<u32> {
    let is_simple = matches!(instruction.opcode.class(), Class::Load | Class::Store | Class::Atomic);
    is_simple.then_some((instruction.types().next()?.size() * instruction.vector_length()) as u32)
}
