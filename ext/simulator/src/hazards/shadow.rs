//! Who last touched each byte.

use std::collections::BTreeMap;
use std::ops::Range;

use engine::plan::StepId;
use interpreter::Access;

#[derive(Clone, Copy)]
pub enum Effort {
    /// May miss a path.
    Quick,
    Search,
}

/// One run of one step.
#[derive(Clone, Copy, PartialEq)]
pub struct Visit {
    pub step: StepId,
    pub time: u64,
}

pub struct Conflict {
    pub earlier: Visit,
    pub access: Access,
    pub bytes: Range<u64>,
}

/// Disjoint ranges by their start.
#[derive(Default)]
pub struct Shadow(BTreeMap<u64, Segment>);

#[derive(Clone, Default)]
struct Segment {
    end: u64,
    writer: Option<Visit>,
    /// Since the write.
    readers: Visitors,
    updaters: Visitors,
}

#[derive(Clone, Default)]
struct Visitors {
    visits: Vec<Visit>,
    prune_at: usize,
}

impl Shadow {
    /// Notes an access, unless it conflicts with an earlier one that `is_before` does not accept.
    pub fn touch(
        &mut self,
        visit: Visit,
        access: Access,
        bytes: Range<u64>,
        is_before: &mut impl FnMut(Visit, Effort) -> bool,
    ) -> Result<(), Conflict> {
        self.split(bytes.start);
        self.split(bytes.end);
        let (mut gaps, mut covered) = (Vec::new(), bytes.start);
        for (&start, segment) in self.0.range_mut(bytes.clone()) {
            gaps.extend((covered < start).then_some(covered..start));
            covered = segment.end;
            if let Some((earlier, access)) =
                segment.conflicting(access).find(|(earlier, _)| !is_before(*earlier, Effort::Search))
            {
                return Err(Conflict { earlier, access, bytes: start..segment.end });
            }
            segment.note(visit, access, is_before);
        }
        gaps.extend((covered < bytes.end).then_some(covered..bytes.end));
        for gap in gaps {
            self.0
                .entry(gap.start)
                .or_insert(Segment { end: gap.end, ..Segment::default() })
                .note(visit, access, is_before);
        }
        Ok(())
    }

    fn split(&mut self, at: u64) {
        if let Some((_, segment)) = self.0.range_mut(..at).next_back().filter(|(_, segment)| segment.end > at) {
            let upper = segment.clone();
            segment.end = at;
            self.0.insert(at, upper);
        }
    }
}

impl Segment {
    /// Reads never conflict with reads, nor atomics with atomics.
    fn conflicting(&self, access: Access) -> impl Iterator<Item = (Visit, Access)> {
        let lists = [(&self.readers, Access::Read), (&self.updaters, Access::Atomic)]
            .into_iter()
            .filter(move |(_, kind)| *kind != access);
        let others = lists.flat_map(|(list, kind)| list.visits.iter().map(move |visit| (*visit, kind)));
        self.writer.map(|writer| (writer, Access::Write)).into_iter().chain(others)
    }

    fn note(&mut self, visit: Visit, access: Access, is_before: &mut impl FnMut(Visit, Effort) -> bool) {
        match access {
            Access::Write => *self = Self { end: self.end, writer: Some(visit), ..Self::default() },
            Access::Read => self.readers.add(visit, is_before),
            Access::Atomic => self.updaters.add(visit, is_before),
        }
    }
}

impl Visitors {
    /// Whatever races with a visit also races with any that comes after it, so only the later need be kept.
    /// Pruning waits for the list to double, which keeps a wide fan linear.
    fn add(&mut self, visit: Visit, is_before: &mut impl FnMut(Visit, Effort) -> bool) {
        if self.visits.len() >= self.prune_at {
            self.visits.retain(|earlier| !is_before(*earlier, Effort::Quick));
            self.prune_at = 2 * self.visits.len() + 1;
        }
        self.visits.push(visit);
    }
}
