//! What can go wrong in a launch.

/// Why a launch stopped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    /// What happened, then a line that says where.
    pub message: String,
}

/// The class of a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An access out of bounds, through null, or to freed memory.
    Address,
    Misaligned,
    /// A barrier or warp-wide operation that cannot complete.
    Barrier,
    SharedRace,
    Assert,
    Trap,
    StackOverflow,
    /// The launch used up its instructions.
    Budget,
    /// A thread reached an instruction that the interpreter lacks.
    Unsupported,
    /// Malformed PTX, or a launch that does not fit its kernel.
    Invalid,
}

/// A bug that lets the launch run on. Only a launch that is sanitized has any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: FindingKind,
    /// The source line that is to blame, such as `blur.cu:14`.
    pub line: String,
    /// In the form of a fault's.
    pub message: String,
}

/// The class of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FindingKind {
    Race,
    /// An access to the destination of an asynchronous copy that has not been waited for.
    UnfinishedCopy,
    /// A use of memory that nothing wrote.
    Uninitialized,
    /// An access to a part of a buffer that the kernel was not given.
    OutsideSlice,
}

impl FindingKind {
    pub fn is_race(self) -> bool {
        matches!(self, FindingKind::Race | FindingKind::UnfinishedCopy)
    }
}

impl Fault {
    pub(crate) fn invalid(message: String) -> Fault {
        Fault { kind: FaultKind::Invalid, message }
    }
}

/// A fault as an instruction sees it, before the kernel, line and thread are filled in.
#[derive(Debug)]
pub(crate) struct Failure {
    pub kind: FaultKind,
    pub lane: usize,
    /// The end of a sentence that begins with "kernel NAME".
    pub what: String,
}

/// Boxed, so that success returns in registers.
pub(crate) type Outcome<T = ()> = Result<T, Box<Failure>>;

#[cold]
pub(crate) fn fail<T>(kind: FaultKind, lane: usize, what: impl Into<String>) -> Outcome<T> {
    Err(Box::new(Failure { kind, lane, what: what.into() }))
}

/// "1 byte" or "4 bytes".
pub(crate) fn byte_count(count: usize) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
