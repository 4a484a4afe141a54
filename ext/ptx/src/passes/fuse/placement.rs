//! One launch among the threads of a fused kernel, and what it touches there.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Contraction, Part, WARP};
use crate::analysis::dependence::{Dependence, Pattern};
use crate::analysis::indexing::{Access, Affine, Atom, Bounds, Fact};
use crate::{Effect, Indexing, ParameterOffset, Shape};

/// Beyond this many accesses, where each lies is not looked into.
const MAX_ACCESSES: usize = 96;

/// A launch that [`Part::objection_to`] has nothing against.
#[derive(Clone)]
pub struct Member {
    pub part: Arc<Part>,
    pub indexing: Arc<Indexing>,
    pub contraction: Contraction,
    /// For each of [`crate::Pointers::buffers`].
    pub buffers: SmallVec<[(ParameterOffset, Binding); 4]>,
    pub dynamic_shared_bytes: u32,
}

/// What a pointer points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    pub region: Region,
    pub address: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    /// Memory that no other such region shares, named by any number.
    Own(u64),
    /// Memory that may lie within any region.
    Borrowed,
}

/// How a member's threads are found among a stage's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Mapping {
    /// They have the same indices, in blocks of the same size.
    Same,
    /// They have the same indices, and the stage's blocks have more.
    Within([u32; 3]),
    /// They have the same place in the whole grid, whose blocks are not of this width.
    Flat(u32),
}

#[derive(Clone)]
pub(super) struct Placed {
    pub member: Member,
    is_unrolled: bool,
    pub mapping: Mapping,
    /// The stage's blocks that it needs.
    pub grid: [u32; 3],
    /// Which of their threads it needs.
    pub guard: Vec<Fact>,
    pub touches: Vec<Touch>,
}

#[derive(Clone)]
pub(super) struct Touch {
    /// See [`Access::ordinal`].
    pub ordinal: Option<u32>,
    pub effect: Effect,
    /// Among the member's; `None` if it may touch any memory.
    pub buffer: Option<usize>,
    pub region: Region,
    /// From the start of the buffer, by the stage's indices.
    pub offset: Option<Affine>,
    pub bytes: u32,
    pub pattern: Pattern,
}

impl Region {
    pub(super) fn may_overlap(self, other: Self) -> bool {
        self == other || self == Self::Borrowed || other == Self::Borrowed
    }
}

impl Touch {
    pub fn dependence(&self, other: &Self) -> Dependence {
        match (self.effect.writes || other.effect.writes) && self.region.may_overlap(other.region) {
            true => self.pattern.dependence(&other.pattern),
            false => Dependence::None,
        }
    }
}

impl Placed {
    /// `None` if it cannot run in blocks of that size.
    pub fn new(member: &Member, block: [u32; 3]) -> Option<Self> {
        let is_private = |placed: &Self| {
            let pairs = placed.touches.iter().flat_map(|one| placed.touches.iter().map(move |other| (one, other)));
            pairs.into_iter().all(|(one, other)| one.dependence(other) <= Dependence::Thread)
        };
        let (part, is_local) = (&member.part, |it: &crate::Variable| it.space == crate::Space::Local);
        let may_unroll = !part.is_cooperative() && !part.has_warps && !part.function().locals.values().any(is_local);
        let unrolled = (may_unroll && member.indexing.unrolled.is_some()).then(|| Self::place(member, true, block));
        unrolled.flatten().filter(is_private).or_else(|| Self::place(member, false, block))
    }

    pub fn indexing(&self) -> &Indexing {
        chosen(&self.member, self.is_unrolled)
    }

    fn place(member: &Member, is_unrolled: bool, block: [u32; 3]) -> Option<Self> {
        let indexing = chosen(member, is_unrolled);
        let (own, mapping) = (indexing.shape, mapping(&member.part, indexing, block)?);
        let (mut shape, mut limits) = (own, Vec::new());
        if let Mapping::Flat(_) = mapping {
            shape = Shape { grid: [own.threads().div_ceil(block[0].into()) as u32, 1, 1], block };
            limits.push(Fact::new(Affine::flat_index(block[0]).shifted(1 - own.threads() as i128)));
        }
        let convert = |form: &Affine| match mapping {
            Mapping::Flat(width) => reshape(form, width, block[0]),
            _ => Some(form.clone()),
        };
        let convert_all = |facts: &[Fact]| {
            let converted = facts.iter().filter_map(|fact| convert(fact.form())).map(Fact::new);
            converted.chain(limits.iter().cloned()).collect::<Vec<_>>()
        };

        let (mut touches, is_detailed) = (Vec::<Touch>::new(), indexing.accesses.len() <= MAX_ACCESSES);
        for access @ &Access { effect, bytes, .. } in &indexing.accesses {
            let ordinal = access.ordinal.filter(|_| is_detailed);
            let offset = access.offset.as_ref().filter(|_| is_detailed).and_then(convert);
            let facts = convert_all(if is_detailed { &access.facts } else { &[] });
            let pattern = Pattern::new(offset.clone(), bytes, Bounds { shape, ..indexing.bounds(&facts) });
            for buffer in access.buffers().map(Some).chain(access.is_anywhere().then_some(None)) {
                if is_detailed || !touches.iter().any(|it| (it.buffer, it.effect) == (buffer, effect)) {
                    let binding = buffer.map(|buffer| member.buffers[buffer].1);
                    let region = binding.map_or(Region::Borrowed, |binding| binding.region);
                    let pattern = pattern.moved(binding.map_or(0, |binding| binding.address.into()));
                    touches.push(Touch { ordinal, effect, buffer, region, offset: offset.clone(), bytes, pattern });
                }
            }
        }
        let mut guard = convert_all(&indexing.guard.facts);
        let narrower = (0..3).filter(|axis| shape.block[*axis] < block[*axis]);
        guard.extend(narrower.map(|axis| below(Atom::Thread(axis as u8), shape.block[axis])));
        Some(Self { member: member.clone(), is_unrolled, mapping, grid: shape.grid, guard, touches })
    }
}

pub(super) fn below(index: Atom, count: u32) -> Fact {
    Fact::new(Affine::from(index).shifted(1 - i128::from(count)))
}

fn chosen(member: &Member, is_unrolled: bool) -> &Indexing {
    member.indexing.unrolled.as_deref().filter(|_| is_unrolled).unwrap_or(&member.indexing)
}

fn mapping(part: &Part, indexing: &Indexing, block: [u32; 3]) -> Option<Mapping> {
    let own = indexing.shape;
    if own.block == block {
        return Some(Mapping::Same);
    }
    let keeps_warps = own.block[0].is_multiple_of(WARP) && block[0].is_multiple_of(WARP);
    if part.is_cooperative() || (part.has_warps && !keeps_warps) {
        return None;
    }
    let is_flat = |form: &Affine| reshape(form, own.block[0], block[0]).is_some();
    let may_flatten = own.is_flat()
        && block[1..] == [1, 1]
        && own.threads() < 1 << 31
        && indexing.guard.facts.iter().all(|fact| is_flat(fact.form()));
    let fits = (0..3).all(|axis| own.block[axis] <= block[axis]);
    match may_flatten && (!fits || indexing.accesses.iter().flat_map(|access| &access.offset).all(is_flat)) {
        true => Some(Mapping::Flat(own.block[0])),
        false => fits.then_some(Mapping::Within(own.block)),
    }
}

/// The same in blocks of another width; `None` unless it depends only on the place in the whole grid.
fn reshape(form: &Affine, from: u32, to: u32) -> Option<Affine> {
    let factor = i128::from(form.coefficient(Atom::Thread(0)));
    let rest = form.plus(-factor, &Affine::flat_index(from)).filter(|rest| !rest.atoms().any(Atom::is_index))?;
    rest.plus(factor, &Affine::flat_index(to))
}
