//! How far one stream has got.
//!
//! Each submission takes the next number and leaves behind what it uses. No event is recorded for it:
//! a *marker* is an event after some number, recorded only when someone needs to know, and every so
//! often so that what has finished gets released.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::PlanResources;
use super::resources::slots_of_collective;
use crate::backend::{EventOptions, Handle};
use crate::memory::Allocation;
use crate::op::{EventOp, LaunchRef, Work};
use crate::{Device, Event, Placement, Program, Result};

const MARKER_EVERY: u64 = 128;
/// The driver blocks a launch, beyond any interrupt, once 1,021 are queued. Callers wait short of that.
const MAX_BACKLOG: u64 = 960;

/// What a submission keeps alive until it has finished.
pub(crate) enum KeepAlive {
    Work(Work),
    Launch(Program, SmallVec<[Arc<Allocation>; 4]>),
    Plan(Arc<PlanResources>),
}

impl KeepAlive {
    /// A host block may touch any pinned buffer.
    fn may_use(&self, allocation: &Allocation) -> bool {
        let is_pinned = allocation.placement == Placement::Pinned;
        match self {
            Self::Work(Work::Host(_)) => is_pinned,
            Self::Work(work) => work.op().buffers().iter().any(|buffer| buffer.allocation.id == allocation.id),
            Self::Launch(_, used) => used.iter().any(|used| used.id == allocation.id),
            Self::Plan(resources) => {
                resources.allocations.contains(&allocation.id) || (is_pinned && !resources.calls.is_empty())
            }
        }
    }

    fn copies_between_cards(&self) -> bool {
        match self {
            Self::Work(Work::Memcpy(copy)) => copy.is_between_cards(),
            Self::Plan(resources) => resources.copies_between_cards,
            _ => false,
        }
    }
}

pub(super) struct Timeline {
    device: Device,
    stream: Handle,
    pub submitted: u64,
    pub completed: u64,
    markers: VecDeque<(u64, Event)>,
    spare_events: Vec<Event>,
    held: VecDeque<(u64, KeepAlive)>,
    /// Whether the stream is in the list of those with unfinished work.
    pub is_listed: bool,
    /// Submissions below this number call for no marker, no listing and no wait for room.
    pub upkeep_at: u64,
}

impl Timeline {
    pub fn new(device: Device, stream: Handle) -> Self {
        let (markers, spare_events, held) = Default::default();
        Self { device, stream, submitted: 0, completed: 0, markers, spare_events, held, is_listed: false, upkeep_at: 0 }
    }

    pub fn hold_work(&mut self, work: Work) {
        self.submitted +=
            if let Work::Collective(collective) = &work { slots_of_collective(&collective.communicator) } else { 1 };
        self.held.push_back((self.submitted, KeepAlive::Work(work)));
    }

    /// Launches in a row that use the same program and memory share an entry.
    pub fn hold_launch(&mut self, launch: &LaunchRef) {
        self.submitted += 1;
        let (program, used) = (launch.configured.kernel.program(), || launch.buffers().map(|it| &it.allocation));
        match self.held.back_mut() {
            Some((number, KeepAlive::Launch(last, kept)))
                if last.id() == program.id() && used().map(Arc::as_ptr).eq(kept.iter().map(Arc::as_ptr)) =>
            {
                *number = self.submitted;
            }
            _ => self.held.push_back((self.submitted, KeepAlive::Launch(program.clone(), used().cloned().collect()))),
        }
    }

    /// Replays of one executable share an entry. Each takes as many numbers as it fills slots in the driver's queue.
    pub fn hold_plan(&mut self, resources: &Arc<PlanResources>, times: u64) {
        self.submitted += resources.slots * times;
        match self.held.back_mut() {
            Some((number, KeepAlive::Plan(last))) if Arc::ptr_eq(last, resources) => *number = self.submitted,
            _ => self.held.push_back((self.submitted, KeepAlive::Plan(resources.clone()))),
        }
    }

    pub fn last_use(&self, allocation: &Allocation) -> Option<u64> {
        self.last(|held| held.may_use(allocation))
    }

    pub fn last_copy_between_cards(&self) -> Option<u64> {
        self.last(KeepAlive::copies_between_cards)
    }

    fn last(&self, is_wanted: impl Fn(&KeepAlive) -> bool) -> Option<u64> {
        self.held.iter().rev().find(|(_, held)| is_wanted(held)).map(|(number, _)| *number)
    }

    /// The number at which the next marker is due.
    pub fn next_marker(&self) -> u64 {
        self.markers.back().map_or(self.completed, |(number, _)| *number) + MARKER_EVERY
    }

    /// The number at which the stream is full.
    pub fn limit(&self) -> u64 {
        self.completed + MAX_BACKLOG
    }

    /// The earliest marker that covers `number`, recorded now if there is none; `None` if it has finished.
    pub fn marker(&mut self, number: u64) -> Result<Option<(u64, Event)>> {
        if number <= self.completed {
            return Ok(None);
        }
        if let Some(marker) = self.markers.iter().find(|(marked, _)| *marked >= number) {
            return Ok(Some(marker.clone()));
        }
        let event = match self.spare_events.pop() {
            Some(event) => event,
            None => Event::new(self.device, EventOptions { blocking: false, timed: false })?,
        };
        self.device.backend().enqueue(self.device, self.stream, &Work::Event(EventOp::Record(event.clone())))?;
        self.markers.push_back((self.submitted, event.clone()));
        Ok(Some((self.submitted, event)))
    }

    /// Retires the work before each marker that has passed.
    pub fn poll(&mut self) -> Result<()> {
        while let Some((number, event)) = self.markers.front() {
            if !event.wait(Duration::ZERO)? {
                break;
            }
            self.retire(*number);
        }
        Ok(())
    }

    pub fn retire(&mut self, number: u64) {
        self.completed = self.completed.max(number);
        while self.held.front().is_some_and(|(held, _)| *held <= number) {
            self.held.pop_front();
        }
        while self.markers.front().is_some_and(|(marked, _)| *marked <= number) {
            // Recording it again under a thread that still waits for it would prolong that wait.
            self.spare_events.extend(self.markers.pop_front().map(|(_, event)| event).filter(Event::is_unshared));
        }
    }
}
