//! The tests with which a kernel sends away the threads that have no work, and grid-stride loops.

use super::affine::{Affine, Atom, Fact};
use super::value::Uniform;
use super::walk::{Exit, Walk};
use super::{Basis, Shape};
use crate::{BlockId, Class, Instruction, Operand, Symbol};

/// A thread has an effect only if all of `facts` hold of its indices.
#[derive(Clone, Default)]
pub(crate) struct Guard {
    pub facts: Vec<Fact>,
    /// The blocks that test them, and whether the threads that stay take the branch.
    pub branches: Vec<(BlockId, bool)>,
    pub basis: Basis,
}

/// A loop of the form `for (i = index; i < count; i += threads)`.
pub(super) struct GridStride {
    index: usize,
    pub latch: BlockId,
    count: i128,
    pub basis: Basis,
}

impl Walk<'_> {
    pub fn guard(&self) -> Guard {
        let (mut guard, mut next) = (Guard::default(), self.paths.structure.order.first().copied());
        while let Some(block) = next.filter(|block| self.is_idle(*block)) {
            next = match self.visits[block].as_ref().map(|visit| &visit.exits[..]) {
                Some([only]) => only.to,
                _ => self.as_guard(block).and_then(|(stay, facts, basis)| {
                    guard.facts.extend_from_slice(facts);
                    guard.branches.push((block, stay.is_taken));
                    guard.basis |= basis;
                    stay.to
                }),
            };
        }
        guard
    }

    /// If `block` ends the threads that fail a test of their indices: the way on, and what that tests.
    fn as_guard(&self, block: BlockId) -> Option<(&Exit, &[Fact], Basis)> {
        let (visit, terminator) = (self.visits[block].as_ref()?, self.evaluator.function.blocks[block].terminator()?);
        let [one, other] = &visit.exits[..] else { return None };
        let (stay, _) = [(one, other), (other, one)].into_iter().find(|(_, leave)| self.is_end(block, leave))?;
        let facts = visit.exact_facts(terminator, stay)?;
        let is_of_indices = facts.iter().all(|fact| fact.form().atoms().all(Atom::is_index));
        is_of_indices.then_some((stay, facts, visit.condition.as_ref()?.basis))
    }

    /// Whether a thread that leaves `from` by `exit` returns, with nothing more done.
    fn is_end(&self, mut from: BlockId, exit: &Exit) -> bool {
        let mut to = exit.to;
        while let Some(block) = to {
            match self.visits[block].as_ref().map(|visit| &visit.exits[..]) {
                Some([only]) if self.is_idle(block) => (from, to) = (block, only.to),
                _ => return false,
            }
        }
        !self.has_effects(from)
    }

    fn has_effects(&self, block: BlockId) -> bool {
        self.evaluator.function.blocks[block].instructions.iter().any(has_effect)
    }

    fn is_idle(&self, block: BlockId) -> bool {
        !self.paths.structure.loop_of[block].is_some_and(|index| self.is_in_repeating_loop(index))
            && !self.has_effects(block)
    }

    fn is_in_repeating_loop(&self, index: usize) -> bool {
        std::iter::successors(Some(index), |inner| self.paths.structure.loops[*inner].parent).any(|it| self.repeats(it))
    }

    pub fn grid_stride(&self) -> Option<GridStride> {
        let (shape, loops) = (self.evaluator.invocation.shape, &self.paths.structure.loops);
        let threads = i128::from(shape.is_flat().then_some(shape.grid[0])?) * i128::from(shape.block[0]);
        loops.iter().enumerate().filter(|(_, held)| held.parent.is_none()).find_map(|(index, held)| {
            let [latch] = held.latches[..] else { return None };
            let (visit, terminator) =
                (self.visits[latch].as_ref()?, self.evaluator.function.blocks[latch].terminator()?);
            let again = visit.exits.iter().find(|exit| exit.to == Some(held.header))?;
            let [fact] = visit.exact_facts(terminator, again)? else { return None };
            let position = Affine::flat_index(shape.block[0]).plus(threads, &Atom::Turn(index as u32).into())?;
            let count = threads + 1 - fact.form().plus(-1, &position)?.as_constant()?;
            Some(GridStride { index, latch, count, basis: visit.condition.as_ref()?.basis })
        })
    }

    /// Whether each turn of the loop does what the first turn of a later thread would, and nothing else does anything.
    /// This walk must have a thread for each turn.
    pub fn turns_are_threads(&self, stride: &GridStride) -> bool {
        let (held, turn) = (&self.paths.structure.loops[stride.index], Atom::Turn(stride.index as u32));
        let (atoms, launched) = (&self.evaluator.atoms, self.evaluator.invocation.shape);
        let index = Affine::flat_index(launched.block[0]);
        let in_range = Fact::new(index.shifted(1 - stride.count));
        let is_blind = |block: BlockId| !self.evaluator.function.blocks[block].instructions.iter().any(reads_index);
        let is_sound = |&block: &BlockId| {
            let Some(visit) = &self.visits[block] else { return true };
            if held.holds(block) {
                let stays = |exit: &Exit| exit.to.is_some_and(|to| held.holds(to));
                return is_blind(block) && (block == stride.latch || visit.exits.iter().all(stays));
            }
            !self.has_effects(block)
                && (visit.uniform == Uniform::Grid
                    || self.as_guard(block).is_some_and(|it| *it.1 == [in_range.clone()]))
        };
        let Some(position) = index.plus(launched.threads() as i128, &turn.into()) else { return false };
        let follows_position = |form: &Affine| {
            let rest = form.plus(-i128::from(form.coefficient(Atom::Thread(0))), &position);
            rest.is_some_and(|rest| rest.coefficient(turn) == 0 && atoms.uniform(&rest) == Uniform::Grid)
        };
        self.paths.structure.order.iter().all(is_sound)
            && self.visits[held.header].as_ref().is_some_and(|first| {
                // A value that is carried but not affine is as varied as the loop's test.
                atoms.turns[stride.index] > Uniform::Grid
                    && atoms.bounds(&first.entry.facts).proves(&in_range)
                    && first.entry.registers.values().all(|value| follows_position(&value.form))
            })
    }
}

impl GridStride {
    /// The launch that has a thread for each turn.
    pub fn shape(&self, launched: Shape) -> Option<Shape> {
        let blocks = u64::try_from(self.count).ok()?.div_ceil(launched.block[0].into()).max(1);
        let shape = Shape { grid: [u32::try_from(blocks).ok()?, 1, 1], ..launched };
        (shape.threads() < 1 << 31).then_some(shape)
    }
}

fn has_effect(instruction: &Instruction) -> bool {
    match instruction.opcode.class() {
        Class::Arithmetic | Class::Video | Class::Load | Class::Branch => false,
        Class::Comparison => instruction.opcode == crate::Opcode::Vote,
        Class::Exit => instruction.opcode == crate::Opcode::Trap,
        _ => true,
    }
}

fn reads_index(instruction: &Instruction) -> bool {
    let is_index = |it: &Symbol| matches!(it, Symbol::Special(name) if name != "%ntid" && name != "%nctaid");
    instruction.operands.iter().flat_map(Operand::names).any(is_index)
}
