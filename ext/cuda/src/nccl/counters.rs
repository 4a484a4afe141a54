//! How far a rank's device has got with its collectives. NCCL does not say, and an event inside a graph would be
//! recorded anew by each replay that is queued. So a kernel counts in page-locked memory, before and after each
//! collective.

use engine::backend::Handle;
use engine::op::Verb;
use engine::{Placement, Result};

use crate::context::{Context, Current};

const BEGUN: u64 = 0;
const ENDED: u64 = 8;
/// That of the latest collective to begin or end.
const VERB: u64 = 16;
const BYTES: usize = 24;

pub struct Counters {
    context: &'static Context,
    address: u64,
}

impl Counters {
    pub fn new(current: &Current) -> Result<Self> {
        Ok(Self { context: current.context, address: current.allocate(BYTES, Placement::Pinned, true)? })
    }

    /// Memory that can stand for any buffer in calls that will never run.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Counts what `queue` puts on `stream`.
    pub fn around(&self, stream: Handle, verb: Verb, queue: impl FnOnce() -> Result<()>) -> Result<()> {
        let count = |counter| {
            self.context.builtins.count(self.address + counter, self.address + VERB, verb as u64).enqueue(stream as _)
        };
        count(BEGUN)?;
        queue().and(count(ENDED))
    }

    /// How many have ended, and the one that the device is in.
    pub fn read(&self) -> (u64, Option<Verb>) {
        // SAFETY: each is an aligned word of this value's own memory, which only the device writes.
        let read = |offset| unsafe { ((self.address + offset) as *const u64).read_volatile() };
        let [ended, begun, verb] = [ENDED, BEGUN, VERB].map(read);
        (ended, Verb::from_index(verb as usize).filter(|_| begun > ended))
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        let _current = self.context.enter().map(Current::relaxed);
        // SAFETY: the memory is this value's own, and all work that counts in it has kept its communicator until it
        // ended.
        unsafe { driver_status!(cuMemFreeHost(self.address as _)) };
    }
}
