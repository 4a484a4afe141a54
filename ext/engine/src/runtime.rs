//! The process's one back end, and its devices.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::backend::Card;
use crate::{Backend, Error, Result};

static BACKEND: OnceLock<Box<dyn Backend>> = OnceLock::new();
static FORKED: AtomicBool = AtomicBool::new(false);

/// Makes `backend` the process's back end, unless it has one.
pub fn start(backend: Box<dyn Backend>) {
    BACKEND.get_or_init(|| backend);
}

/// Call in the child of a fork. It inherits handles that mean nothing there, and locks that threads
/// which no longer exist may hold, so from then on it touches neither.
pub fn note_fork() {
    FORKED.store(true, Ordering::Relaxed);
}

pub(crate) fn started() -> Option<&'static dyn Backend> {
    BACKEND.get().map(Box::as_ref)
}

pub fn is_forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}

pub fn check_process() -> Result<()> {
    if is_forked() { Err(Error::Forked) } else { Ok(()) }
}

/// A number that nothing else in this process has had.
pub fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A device that exists. Having one proves that the back end has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display("device {_0}")]
pub struct Device(u32);

impl Device {
    pub fn count() -> usize {
        BACKEND.get().map_or(0, |backend| backend.cards().len())
    }

    pub fn new(index: i64) -> Result<Self> {
        match u32::try_from(index) {
            Ok(valid) if (valid as usize) < Self::count() => Ok(Self(valid)),
            _ => bail!(NoDevice, "there is no device {index}: this machine has {}, numbered from 0", Self::count()),
        }
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub(crate) fn backend(self) -> &'static dyn Backend {
        BACKEND.get().expect("a Device is made only after the back end has started").as_ref()
    }

    pub fn card(self) -> &'static Card {
        &self.backend().cards()[self.index()]
    }

    pub fn free_memory(self) -> Result<u64> {
        self.backend().free_memory(self)
    }

    /// See [`Backend::with_context`].
    pub fn with_context(self, mut body: impl FnMut()) -> Result<()> {
        self.backend().with_context(self, &mut body)
    }

    /// Refuses a call that mixes devices. `ours` and `theirs` name what is on each.
    pub fn expect(self, ours: &str, other: Self, theirs: &str) -> Result<()> {
        if self == other { Ok(()) } else { Err(self.mixed_with(ours, other, theirs)) }
    }

    #[cold]
    fn mixed_with(self, ours: &str, other: Self, theirs: &str) -> Error {
        Error::Argument(format!("{theirs} is on {other} but {ours} is on {self}; one call cannot mix devices"))
    }
}
