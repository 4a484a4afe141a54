//! What the optimizer needs to know of a piece of work.

use smallvec::SmallVec;

use super::Kind;
use crate::Buffer;
use crate::cost::Cost;

pub(crate) struct Effects<'a> {
    /// Each buffer that it touches, and whether it writes there.
    pub accesses: SmallVec<[(&'a Buffer, bool); 4]>,
    pub cost: Cost,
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

/// Why a step is fused with no other. It formats as the end of a sentence that begins with the node's name.
#[derive(derive_more::Display, derive_more::From)]
pub(crate) enum Apart {
    #[from(ptx::passes::fuse::Unfusable, ptx::Opaque)]
    Code(ptx::passes::fuse::Unfusable),
    #[display("is of type :{}, which is not fused", _0.name)]
    Kind(&'static Kind),
    #[display("is launched cooperatively, in clusters or with a priority")]
    Scheduling,
    #[display("takes a Condition")]
    Condition,
    #[display("has gaps between its rows, or is not within the card's own memory")]
    Layout,
    #[display("is or has been disabled or empty")]
    Inactive,
    #[display("leaves multiply-adds to the assembler, whose choices a fused kernel could not be shown to repeat")]
    Rounding,
    #[display("leaves multiply-adds to the assembler, and its program {}", crate::program::NO_ASSEMBLER)]
    NoAssembler,
}
