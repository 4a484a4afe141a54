//! What a step touches, and when two steps must keep their order.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Buffer;
use crate::plan::Plan;

/// Memory that is told apart from all other. A kernel may run past its slice, so it is a whole allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Region {
    Allocation(u64),
    /// The scratch buffers that overlap in the arena from this offset on.
    Arena(usize),
    /// Memory that has other names, so it may be part of any region.
    Borrowed,
    /// What every collective writes, so that they keep their order.
    Ranks,
}

/// The region of each scratch allocation of a plan, by its id.
pub(crate) struct Regions(FxHashMap<u64, Region>);

#[derive(Clone, Default)]
pub(crate) struct Footprint {
    /// Each region, and whether it is written.
    pub regions: SmallVec<[(Region, bool); 4]>,
    /// It keeps its order against every other step.
    pub is_barrier: bool,
}

impl Regions {
    /// Scratch buffers whose lifetimes the captured edges keep apart may share bytes, and are then one region.
    pub fn new(plan: &Plan) -> Self {
        let mut places = plan.scratch_places();
        places.sort_unstable_by_key(|(_, offset)| *offset);
        let (mut start, mut end) = (0, 0);
        let regions = places.into_iter().map(|(buffer, offset)| {
            start = if offset < end { start } else { offset };
            end = end.max(offset + buffer.bytesize().max(1));
            (buffer.allocation.id, Region::Arena(start))
        });
        Self(regions.collect())
    }

    pub fn of(&self, buffer: &Buffer) -> Region {
        match self.0.get(&buffer.allocation.id) {
            Some(region) => *region,
            None if buffer.is_borrowed() => Region::Borrowed,
            None => Region::Allocation(buffer.allocation.id),
        }
    }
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
