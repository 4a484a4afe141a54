//! What the optimizer needs to know of a piece of work.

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

/// Why a step keeps its order against all others. It formats as the end of a sentence that begins with the node's
/// name, and converts to the name of that reason.
#[derive(Clone, derive_more::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Barrier {
    Opaque(ptx::Opaque),
    #[display("is large enough to keep the card busy by itself")]
    Large,
    #[display("is of type :{}, which always keeps its order", _0.name)]
    #[strum(serialize = "fixed")]
    Kind(&'static Kind),
    #[display("is launched cooperatively, and so may need the whole card")]
    #[strum(serialize = "fixed")]
    Cooperative,
    #[display("is in a graph whose foreign work allocates, which is left as it was captured")]
    #[strum(serialize = "fixed")]
    Frozen,
}

/// `bytes` has the size of each piece of memory that some work touches.
pub(super) fn is_large(bytes: impl IntoIterator<Item = usize>) -> bool {
    bytes.into_iter().fold(0, usize::saturating_add) > LARGE_BYTES
}
