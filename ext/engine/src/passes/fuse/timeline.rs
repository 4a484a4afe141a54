//! When the steps of a subplan would run unfused, and so whether running some as one kernel delays anything.

use std::collections::BTreeSet;

use super::Candidate;
use crate::analysis::AccessAnalysis;
use crate::cost::{BRANCH, PROGRAMMATIC_GAIN};
use crate::passes::edges::Place;
use crate::plan::StepId;

/// Times are in nanoseconds, and count only what can overlap.
pub(super) struct Timeline<'a> {
    places: &'a [Option<Place>],
    dependents: Vec<Vec<u32>>,
    earliest_end: Vec<u64>,
    /// Beyond which the whole would take longer.
    latest_start: Vec<u64>,
    latest_end: Vec<u64>,
    pub end: u64,
}

/// Steps that are to run as one kernel.
pub(super) struct Window<'a> {
    timeline: &'a Timeline<'a>,
    members: BTreeSet<u32>,
    /// When all that they wait for has ended.
    start: u64,
    /// The latest end of any.
    end: u64,
    /// The steps that wait for them, by their latest starts.
    waiting: BTreeSet<(u64, u32)>,
    /// The time that they took from all other work.
    busy: f64,
    has_branches: bool,
    last: Option<u32>,
}

impl<'a> Timeline<'a> {
    pub fn new(subplan: u32, order: &[u32], places: &'a [Option<Place>], analysis: &AccessAnalysis) -> Self {
        let duration =
            |index| analysis.access(StepId { subplan, index }).map_or(0, |access| access.cost.bounded_latency());
        let (mut dependents, mut earliest_end) = (vec![Vec::new(); places.len()], vec![0u64; places.len()]);
        for (&index, place) in order.iter().filter_map(|index| Some((index, places[*index as usize].as_ref()?))) {
            place.after.iter().for_each(|earlier| dependents[*earlier as usize].push(index));
            let start = place.after.iter().map(|earlier| earliest_end[*earlier as usize]).max().unwrap_or(0);
            earliest_end[index as usize] = start.saturating_add(duration(index));
        }
        let (end, mut latest_start) = (earliest_end.iter().copied().max().unwrap_or(0), vec![0u64; places.len()]);
        let mut latest_end = latest_start.clone();
        for &index in order.iter().rev() {
            let next = dependents[index as usize].iter().map(|later| latest_start[*later as usize]).min();
            latest_end[index as usize] = next.unwrap_or(end);
            latest_start[index as usize] = next.unwrap_or(end).saturating_sub(duration(index));
        }
        Self { places, dependents, earliest_end, latest_start, latest_end, end }
    }

    pub fn after(&self, index: u32) -> &[u32] {
        self.places[index as usize].as_ref().map_or(&[], |place| &place.after)
    }

    pub fn window(&self) -> Window<'_> {
        let (members, start, end, waiting, busy, has_branches, last) = Default::default();
        Window { timeline: self, members, start, end, waiting, busy, has_branches, last }
    }
}

impl Window<'_> {
    pub fn add(&mut self, candidate: &Candidate) {
        let (timeline, index) = (self.timeline, candidate.id.index);
        let outside = timeline.after(index).iter().filter(|earlier| !self.members.contains(earlier));
        self.start = outside.map(|earlier| timeline.earliest_end[*earlier as usize]).fold(self.start, u64::max);
        self.has_branches |= self.last.replace(index).is_some_and(|last| !timeline.after(index).contains(&last));
        self.waiting.remove(&(timeline.latest_start[index as usize], index));
        self.waiting
            .extend(timeline.dependents[index as usize].iter().map(|it| (timeline.latest_start[*it as usize], *it)));
        self.end = self.end.max(timeline.latest_end[index as usize]);
        self.members.insert(index);
        self.busy += candidate.cost.busy;
    }

    /// The time that is gained if a kernel that takes `total` stands in for them.
    pub fn gain(&self, total: f64) -> f64 {
        self.gain_by(self.waiting.first().map_or(self.timeline.end, |(time, _)| *time), total)
    }

    /// Whether that would lose too much to be made up for, even if the steps that wait for them were to join them.
    pub fn is_hopeless(&self, total: f64) -> bool {
        self.gain_by(self.end, total) < -2.0 * BRANCH
    }

    fn gain_by(&self, deadline: u64, total: f64) -> f64 {
        let edges = if self.has_branches { BRANCH } else { -PROGRAMMATIC_GAIN * (self.members.len() - 1) as f64 };
        deadline as f64 - self.start as f64 + edges + self.busy - total
    }
}
