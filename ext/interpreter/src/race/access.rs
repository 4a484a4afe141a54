//! What the detector is told of an access.

use crate::registers::Mask;

/// How an access bears on others. Strong accesses are volatile or atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    /// A plain write of what another thread had just written, as in `if (hit) found = 1`.
    AgreedWrite,
    StrongRead,
    StrongWrite,
    Atomic,
    /// Compare-and-swap.
    Swap,
}

impl Kind {
    pub fn writes(self) -> bool {
        !matches!(self, Kind::Read | Kind::StrongRead)
    }

    pub fn reads(self) -> bool {
        !matches!(self, Kind::Write | Kind::AgreedWrite | Kind::StrongWrite)
    }

    pub fn is_strong(self) -> bool {
        !matches!(self, Kind::Read | Kind::Write | Kind::AgreedWrite)
    }
}

/// The threads that a strong access or a fence synchronizes with. A launch is on one device, so `.sys` is `.gpu`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Block,
    Cluster,
    #[default]
    Device,
}

impl Scope {
    pub const ALL: [Scope; 3] = [Scope::Block, Scope::Cluster, Scope::Device];
}

/// When a strong read acquires what was released at its address.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Acquire {
    /// Nothing uses what it read.
    Never,
    /// At the thread's next fence: it is `.relaxed`.
    AtFence,
    /// At once, unless it takes a lock. Volatile loads and CUDA's atomic functions are older than the memory model,
    /// and NVIDIA's own last-block reduction has no fence after its `atomicInc`.
    #[default]
    Implied,
    AtOnce,
}

/// An access's part in the memory model.
#[derive(Clone, Copy, Default)]
pub struct Semantics {
    pub scope: Scope,
    pub releases: bool,
    pub acquire: Acquire,
    /// An exchange or compare-and-swap, which is what locks are made of.
    pub is_exchange: bool,
    pub is_volatile: bool,
    /// A load that begins a compare-and-swap loop.
    pub is_seed: bool,
    /// Part of an asynchronous copy. On an mbarrier, it signals that the thread's copies are complete.
    pub is_asynchronous: bool,
}

/// One instruction's accesses.
#[derive(Clone, Copy)]
pub struct WarpAccess {
    pub warp: usize,
    pub lanes: Mask,
    /// The lanes that changed what memory held.
    pub changed: Mask,
    pub size: usize,
    /// Bytes that do not count, one bit each. Nor does a cell that has any of them.
    pub ignored: u32,
    pub kind: Kind,
    pub semantics: Semantics,
    pub pc: usize,
}

impl WarpAccess {
    /// Log2 of the widest cell that can describe it.
    pub(super) fn cell_shift(&self) -> u32 {
        self.size.trailing_zeros().min(if self.ignored == 0 { 4 } else { 2 })
    }

    /// Whether the `1 << shift` bytes at `offset` within a lane's access count.
    #[inline(always)]
    pub(super) fn counts(&self, offset: usize, shift: u32) -> bool {
        self.ignored == 0 || self.ignored >> offset & !(u32::MAX << (1 << shift)) == 0
    }
}
