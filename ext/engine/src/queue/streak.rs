//! Replays of one plan in a row, counted without the timeline's lock, whose two atomic operations show in each.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

use super::Holdings;
use super::timeline::Timeline;

/// Whoever takes the lock ends it, so the timeline is never seen to lag.
#[derive(Default)]
pub(super) struct Streak {
    /// Only ever compared. The timeline's last entry keeps it alive.
    plan: AtomicPtr<Holdings>,
    submitted: AtomicU64,
    upkeep_at: AtomicU64,
}

impl Streak {
    /// The timeline's last submission must be a replay of `plan`.
    #[inline]
    pub fn begin(&self, plan: &Holdings, timeline: &Timeline) {
        if plan.calls.is_empty() && plan.recorded.is_empty() {
            self.plan.store(std::ptr::from_ref(plan).cast_mut(), Relaxed);
            self.submitted.store(timeline.submitted, Relaxed);
            self.upkeep_at.store(timeline.upkeep_at, Relaxed);
        }
    }

    /// The number that one more replay would take, if it can join.
    #[inline(always)]
    pub fn next(&self, plan: &Holdings) -> Option<u64> {
        let number = self.submitted.load(Relaxed) + plan.places;
        (std::ptr::eq(self.plan.load(Relaxed), plan) && number < self.upkeep_at.load(Relaxed)).then_some(number)
    }

    #[inline(always)]
    pub fn extend(&self, number: u64) {
        self.submitted.store(number, Relaxed);
    }

    #[inline(always)]
    pub fn end(&self, timeline: &mut Timeline) {
        if !self.plan.load(Relaxed).is_null() {
            self.plan.store(null_mut(), Relaxed);
            timeline.prolong_last(self.submitted.load(Relaxed));
        }
    }
}
