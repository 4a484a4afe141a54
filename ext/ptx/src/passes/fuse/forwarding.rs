//! Keeping values in registers from one member of a stage to the next.
//!
//! A *cell* is an element at an address that follows from a thread's indices, in memory that no other thread of the
//! stage writes or needs. A register stands in for it. A load of a cell that the register holds on every path becomes a
//! move, a store that is overwritten on every path is dropped, and a load that every path makes is made early.

use cranelift_entity::SecondaryMap;
use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::builder::instruction;
use super::placement::Touch;
use super::{Region, Stage};
use crate::analysis::dataflow::{Direction, Paths, solve};
use crate::analysis::indexing::{Affine, Atom};
use crate::{BlockId, ControlFlowGraph, Effect, Function, Instruction, Opcode, Operand, Symbol, Type};

/// The cells that are kept at one time, and how many are loaded ahead of their use. Each takes a register.
const MAX_CELLS: usize = 24;
const LOOKAHEAD: usize = 12;

/// What one instruction does to the cells.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Use {
    /// See [`Function::addressing`].
    pub ordinal: u32,
    effect: Effect,
    /// One for each of its elements, or none.
    cells: SmallVec<[u32; 4]>,
    /// The other cells that it may touch.
    overlaps: Vec<u32>,
}

/// The first use of a cell, if that is a load.
pub(super) struct FirstLoad {
    pub cell: u32,
    pub buffer: usize,
    pub offset: Affine,
    /// The first member that it may be made before.
    pub earliest: usize,
}

/// Finds the cells of a stage, member by member.
pub(super) struct Cells<'a> {
    stage: &'a Stage,
    kept: Vec<Cell>,
    /// The member of each first load so far.
    loaders: Vec<usize>,
}

struct Cell {
    id: u32,
    region: Region,
    address: Affine,
    bytes: u8,
    last_member: usize,
}

impl<'a> Cells<'a> {
    pub fn new(stage: &'a Stage) -> Self {
        Self { stage, kept: Vec::new(), loaders: Vec::new() }
    }

    /// `sizes` has an entry for each cell of the whole kernel.
    pub fn add(&mut self, member: usize, sizes: &mut Vec<u8>) -> (Vec<Use>, Vec<FirstLoad>) {
        let (placed, mut loads) = (&self.stage.members[member], Vec::new());
        let address =
            |touch: &Touch| Some(touch.offset.as_ref()?.shifted(placed.member.buffers[touch.buffer?].1.address.into()));
        // A called function's accesses have no place among the kernel's instructions.
        let is_hidden = |region: Region| placed.touches.iter().any(|it| it.ordinal.is_none() && it.region == region);
        self.kept.retain(|cell| !is_hidden(cell.region));

        let mut uses = Vec::new();
        for (touch, ordinal) in placed.touches.iter().filter_map(|touch| Some((touch, touch.ordinal?))) {
            let is_private = !self.stage.shared_regions.contains(&touch.region) && !is_hidden(touch.region);
            let start = address(touch).filter(|address| is_private && address.atoms().all(Atom::is_index));
            let known = sizes.len();
            let cells = start.zip(placed.member.part.transfers[ordinal as usize].elements).and_then(
                |(start, (bytes, count))| {
                    let addresses = (0..count).map(|element| start.shifted((element * bytes).into()));
                    addresses.map(|address| self.cell(touch.region, address, bytes, member, sizes)).collect()
                },
            );
            let cells: SmallVec<_> = cells.unwrap_or_default();
            if let ([cell], Some(buffer), Some(offset)) = (&cells[..], touch.buffer, &touch.offset)
                && sizes.len() > known
                && !touch.effect.writes
            {
                let earliest = self.earliest(touch.region, member);
                loads.push(FirstLoad { cell: *cell, buffer, offset: offset.clone(), earliest });
            }
            uses.push((touch, Use { ordinal, effect: touch.effect, cells, overlaps: Vec::new() }));
        }
        for (touch, found) in &mut uses {
            let others = self.kept.iter().filter(|cell| cell.region == touch.region && !found.cells.contains(&cell.id));
            found.overlaps =
                others.filter(|cell| cell.may_overlap(address(touch), touch.bytes)).map(|it| it.id).collect();
        }
        let is_relevant = |found: &Use| !found.cells.is_empty() || !found.overlaps.is_empty();
        (uses.into_iter().map(|(_, found)| found).filter(is_relevant).collect(), loads)
    }

    fn cell(&mut self, region: Region, address: Affine, bytes: u8, member: usize, sizes: &mut Vec<u8>) -> Option<u32> {
        if let Some(cell) =
            self.kept.iter_mut().find(|it| (it.region, &it.address, it.bytes) == (region, &address, bytes))
        {
            cell.last_member = member;
            return Some(cell.id);
        }
        if self.kept.len() == MAX_CELLS {
            let stale = self.kept.iter().enumerate().filter(|(_, cell)| cell.last_member < member);
            let (oldest, _) = stale.min_by_key(|(_, cell)| cell.last_member)?;
            self.kept.remove(oldest);
        }
        self.kept.push(Cell { id: sizes.len() as u32, region, address, bytes, last_member: member });
        sizes.push(bytes);
        Some(sizes.len() as u32 - 1)
    }

    fn earliest(&mut self, region: Region, member: usize) -> usize {
        let writes = |touch: &Touch| touch.effect.writes && touch.region == region;
        let written = self.stage.members[..member].iter().rposition(|placed| placed.touches.iter().any(writes));
        let crowded = self.loaders.len().checked_sub(LOOKAHEAD).map(|index| self.loaders[index]);
        self.loaders.push(member);
        written.max(crowded).map_or(0, |earlier| earlier + 1).min(member)
    }
}

impl Cell {
    /// Within one thread.
    fn may_overlap(&self, address: Option<Affine>, bytes: u32) -> bool {
        let distance =
            address.filter(|it| it.terms == self.address.terms).map(|it| it.constant - self.address.constant);
        distance.is_none_or(|distance| -i128::from(bytes) < distance && distance < self.bytes.into())
    }
}

/// What happens at one instruction of the fused kernel.
pub(super) enum Event<'a> {
    /// `is_opaque` says that a forwarded value is to be hidden from the assembler, which could otherwise round a
    /// computation on it differently.
    Access { found: &'a Use, is_opaque: bool },
    /// It loads a cell's register, and stays only if every path needs that.
    Preload(u32),
    /// A stage begins or ends before it, so the registers stand for nothing any more.
    Boundary,
}

/// The registers or numbers that a load fills or a store takes.
pub(super) fn values(access: &Instruction) -> Option<&[Operand]> {
    let values = match (&access.opcode, &access.operands[..]) {
        (Opcode::Ld, [values, Operand::Address(_)]) | (Opcode::St, [Operand::Address(_), values]) => values,
        _ => return None,
    };
    Some(values.elements())
}

pub(super) fn register_type(bytes: u8) -> Type {
    [Type::B16, Type::B16, Type::B32, Type::B64][bytes.ilog2() as usize]
}

pub(super) struct Forwarder<'a> {
    /// In the order in which they happen within each block.
    pub events: Vec<((BlockId, usize), Event<'a>)>,
    /// By cell.
    pub registers: Vec<Operand>,
    /// A register of each of [`register_type`] that holds 0.
    pub zeros: [Operand; 3],
}

impl Forwarder<'_> {
    pub fn run(self, function: &mut Function) {
        let graph = ControlFlowGraph::new(function);
        let mut by_block = SecondaryMap::<BlockId, Vec<usize>>::new();
        self.events.iter().enumerate().for_each(|(id, ((block, _), _))| by_block[*block].push(id));
        // For each event, whether `step` returned true when the flow had settled.
        let analyze = |direction, step: &dyn Fn(usize, &mut FixedBitSet) -> bool| {
            let mut verdicts = vec![false; self.events.len()];
            solve(function, &graph, (direction, Paths::All, self.registers.len()), |block, cells| {
                let mut ids = by_block[block].clone();
                if direction == Direction::Backward {
                    ids.reverse();
                }
                ids.into_iter().for_each(|id| verdicts[id] = step(id, cells));
            });
            verdicts
        };

        let is_anticipated = analyze(Direction::Backward, &|id, cells| match &self.events[id].1 {
            Event::Preload(cell) => cells[*cell as usize],
            Event::Access { found, .. } if found.effect.writes => found.update(cells, Some(false), true),
            Event::Access { found, .. } => found.update(cells, Some(true), false),
            Event::Boundary => clear(cells),
        });
        let is_available = analyze(Direction::Forward, &|id, cells| match &self.events[id].1 {
            Event::Preload(cell) => is_anticipated[id] && cells.put(*cell as usize),
            Event::Access { found, .. } => found.update(cells, Some(true), found.effect.writes),
            Event::Boundary => clear(cells),
        });
        let is_overwritten = analyze(Direction::Backward, &|id, cells| match &self.events[id].1 {
            Event::Preload(_) => false,
            Event::Access { found, .. } if !found.effect.reads => found.update(cells, Some(true), false),
            Event::Access { found, .. } => found.update(cells, (!is_available[id]).then_some(false), true),
            Event::Boundary => clear(cells),
        });

        for (id, &((block, index), ref event)) in self.events.iter().enumerate().rev() {
            let code = match (event, function.blocks[block].instructions.get(index)) {
                (Event::Preload(_), _) if !is_anticipated[id] => Vec::new(),
                (Event::Access { found, is_opaque }, Some(access)) if !found.cells.is_empty() => {
                    let is_redundant = if found.effect.writes { is_overwritten[id] } else { is_available[id] };
                    self.rewrite(function, access, found, is_redundant, *is_opaque)
                }
                _ => continue,
            };
            function.blocks[block].instructions.splice(index..=index, code);
        }
    }

    fn rewrite(
        &self,
        function: &Function,
        access: &Instruction,
        found: &Use,
        is_redundant: bool,
        is_opaque: bool,
    ) -> Vec<Instruction> {
        let mut code = Vec::from_iter((!is_redundant).then(|| access.clone()));
        let Some(ty) = access.types().next() else { return vec![access.clone()] };
        let (bits, width) = (ty.size() * 8, register_type(ty.size() as u8).size() * 8);
        for (value, cell) in values(access).unwrap_or_default().iter().zip(&found.cells) {
            let (value, cell) = (value.clone(), self.registers[*cell as usize].clone());
            let register = value.names().find_map(Symbol::register);
            let own = register.map_or(width, |register| function.registers[register].ty.size() * 8);
            let sign = if ty.is_signed() { 's' } else { 'u' };
            code.push(match found.effect.reads && is_redundant {
                true if own > bits => instruction(Opcode::Cvt, &format!("{sign}{own}.{sign}{bits}"), [value, cell]),
                true if is_opaque => {
                    let zero = self.zeros[width.ilog2() as usize - 4].clone();
                    instruction(Opcode::Xor, &format!("b{width}"), [value, cell, zero])
                }
                true => instruction(Opcode::Mov, &format!("b{width}"), [value, cell]),
                false if own > width => instruction(Opcode::Cvt, &format!("u{width}.u{own}"), [cell, value]),
                false if register.is_none() && ty.is_float() => instruction(Opcode::Mov, ty.name(), [cell, value]),
                false => instruction(Opcode::Mov, &format!("b{width}"), [cell, value]),
            });
        }
        code
    }
}

impl Use {
    /// Sets or clears the bits of its own cells, and perhaps clears those of the cells that it overlaps. Returns
    /// whether it has cells and all their bits were set.
    fn update(&self, bits: &mut FixedBitSet, own: Option<bool>, clears_overlaps: bool) -> bool {
        let were_set = !self.cells.is_empty() && self.cells.iter().all(|cell| bits[*cell as usize]);
        self.overlaps.iter().filter(|_| clears_overlaps).for_each(|cell| bits.remove(*cell as usize));
        self.cells.iter().zip(own.iter().cycle()).for_each(|(cell, own)| bits.set(*cell as usize, *own));
        were_set
    }
}

fn clear(bits: &mut FixedBitSet) -> bool {
    bits.clear();
    false
}
