//! Where a launch first touched each allocation, for the messages of races between launches.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::diagnosis::name_block;
use super::{Context, Request};
use crate::Access;
use crate::code::Kernel;

/// Formats as a source line, a block and a thread.
pub struct FirstAccess {
    pub allocation: Range<u64>,
    pub access: Access,
    kernel: Arc<Kernel>,
    step: usize,
    block: [u32; 3],
    thread: [u64; 3],
}

impl FirstAccess {
    pub fn line(&self) -> String {
        self.kernel.locate([self.step].into_iter())
    }
}

impl fmt::Display for FirstAccess {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [x, y, z] = self.thread;
        write!(f, "{}, {}, thread ({x},{y},{z})", self.line(), name_block(self.block))
    }
}

impl Context<'_> {
    /// Notes an access to the allocation at `start`, unless there has been one of its kind.
    #[inline(never)]
    pub(super) fn note_first_access(&mut self, request: &Request, start: u64, lane: usize) {
        let Some((allocation, recorder)) = self.grid.allocations.find(self.memory, start, request.access) else {
            return;
        };
        if !std::mem::replace(&mut recorder.has_first_access, true) {
            let first = FirstAccess {
                allocation: start..start + allocation.bytes.len() as u64,
                access: request.access,
                kernel: self.grid.kernel.clone(),
                step: self.blamed_step(),
                block: self.block.index,
                thread: self.grid.thread_indexes[self.warp.index].each_ref().map(|row| row[lane]),
            };
            self.grid.first_accesses.push(first);
        }
    }
}
