//! Why a kernel's effects are not known.

use super::addresses::MAX_POINTERS;

/// Why a kernel may touch more than its parameters point to. It formats as the end of a sentence that
/// begins with the kernel's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Opaque {
    #[error("uses an address that cannot be traced to a buffer argument (PTX line {0})")]
    Address(u32),
    /// Such an access can stand for all the work before or after it, in other buffers too.
    #[error("may signal or await other work, by a fence or a volatile or ordered access (PTX line {0})")]
    Signal(u32),
    #[error("uses the module variable {0}")]
    Variable(String),
    #[error("calls printf")]
    Printf,
    #[error("calls {0}, whose body is not in its module")]
    Call(String),
    #[error("calls a function through a pointer")]
    IndirectCall,
    #[error("uses the instruction {0}, whose effects are not known")]
    Instruction(String),
    #[error("takes more than {} buffers", MAX_POINTERS)]
    Parameters,
    #[error("has loops that are too tangled to follow")]
    Tangled,
    #[error("has no PTX to read")]
    NoPtx,
}
