//! What a step touches, and when two steps must keep their order.

use smallvec::SmallVec;

/// Memory that is told apart from all other. A kernel may run past its slice, so it is a whole allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Region {
    Allocation(u64),
    /// The scratch buffers that overlap in the arena from this offset on.
    Arena(usize),
    /// Memory that has other names, so it may be part of any region.
    Borrowed,
}

#[derive(Clone, Default)]
pub(crate) struct Footprint {
    /// Each region, and whether it is written.
    pub regions: SmallVec<[(Region, bool); 4]>,
    /// It keeps its order against every other step.
    pub is_barrier: bool,
}

impl Footprint {
    pub fn barrier() -> Self {
        Self { is_barrier: true, ..Self::default() }
    }

    /// An entry of each that cannot change places with the other.
    pub fn conflict(&self, later: &Self) -> Option<[(Region, bool); 2]> {
        let pairs = self.regions.iter().flat_map(|ours| later.regions.iter().map(move |theirs| [*ours, *theirs]));
        let mut writing = pairs.filter(|[ours, theirs]| ours.1 || theirs.1);
        let certain = writing.clone().find(|[ours, theirs]| ours.0 == theirs.0);
        certain.or_else(|| writing.find(|pair| pair.iter().any(|(region, _)| *region == Region::Borrowed)))
    }
}
