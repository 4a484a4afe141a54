//! What the optimizer needs to know of a piece of work.

use std::fmt;

use smallvec::SmallVec;

use super::Kind;
use crate::Buffer;

/// Branches that each work on more than this would push one another's data out of the cache.
const LARGE_BYTES: usize = 4 << 20;

pub(crate) struct Effects<'a> {
    /// Each buffer that it touches, and whether it writes there.
    pub accesses: SmallVec<[(&'a Buffer, bool); 4]>,
    /// In small kernels. It is 0 if the card runs such work one at a time on any number of branches.
    pub cost: u32,
}

/// Why a step keeps its order against all others.
#[derive(Clone)]
pub(crate) enum Barrier {
    Opaque(ptx::Opaque),
    Large,
    Kind(&'static Kind),
    Frozen,
}

pub(super) fn are_large<'a>(buffers: impl IntoIterator<Item = &'a Buffer>) -> bool {
    buffers.into_iter().map(Buffer::bytesize).fold(0, usize::saturating_add) > LARGE_BYTES
}

impl Barrier {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Opaque(_) => "opaque",
            Self::Large => "large",
            Self::Kind(_) | Self::Frozen => "fixed",
        }
    }
}

/// Formats as the end of a sentence that begins with the node's name.
impl fmt::Display for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Opaque(opaque) => opaque.fmt(f),
            Self::Large => f.write_str("is large enough to keep the card busy by itself"),
            Self::Kind(kind) => write!(f, "is of type :{}, which always keeps its order", kind.name),
            Self::Frozen => f.write_str("is in a graph whose foreign work allocates, which is left as it was captured"),
        }
    }
}
