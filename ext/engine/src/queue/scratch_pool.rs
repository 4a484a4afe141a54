//! Scratch memory that executables share, and the order of their launches that makes that safe.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Stream;
use crate::memory::GrowingMemory;
use crate::{Device, Result};

/// It has separate memory on each device, by index. Making one starts no back end.
#[derive(Default)]
pub struct ScratchPool(Mutex<BTreeMap<usize, Arc<SharedScratch>>>);

pub(crate) struct SharedScratch {
    pub memory: GrowingMemory,
    /// The stream and the number of the latest launch. It is locked after an executable and before a stream.
    last: Mutex<Option<(Stream, u64)>>,
}

impl ScratchPool {
    pub(crate) fn on(&self, device: Device) -> Arc<SharedScratch> {
        let new = || Arc::new(SharedScratch { memory: GrowingMemory::new(device), last: Mutex::default() });
        self.0.lock().entry(device.index()).or_insert_with(new).clone()
    }
}

impl SharedScratch {
    /// Has `queue` put something on `stream`, after all else that uses this memory. Returns its number.
    pub fn in_turn(&self, stream: &Stream, queue: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let mut last = self.last.lock();
        stream.follow_last(last.as_ref())?;
        queue().inspect(|number| stream.note_last(&mut last, *number))
    }
}
