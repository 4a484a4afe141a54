//! `grid.sync()`. One thread of each block adds to a counter in the launch's workspace, and then reads it until its top
//! bit flips. That code runs as it is, but a thread that has read the old bit is held until the flip. So waiting takes
//! nothing from the budget, and a barrier that cannot complete is noticed.

use crate::race::Kind;
use crate::registers::Mask;

/// A size, which nothing reads, and the counter.
#[derive(Default)]
pub struct Workspace(pub [u8; 8]);

impl Workspace {
    fn phase(&self) -> bool {
        self.0[7] >> 7 == 1
    }
}

/// A warp's side of the barrier.
#[derive(Default)]
pub struct WarpGridBarrier {
    /// The phase in which it last arrived.
    phase: bool,
    pub waiting: Mask,
}

impl WarpGridBarrier {
    /// Call before `lanes` access the workspace.
    pub fn note_access(&mut self, workspace: &Workspace, kind: Kind, lanes: Mask) {
        match kind {
            Kind::Atomic => self.phase = workspace.phase(),
            Kind::StrongRead if self.phase == workspace.phase() => self.waiting |= lanes,
            _ => {}
        }
    }

    pub fn settle(&mut self, workspace: &Workspace) {
        if self.phase != workspace.phase() {
            self.waiting = 0;
        }
    }
}
