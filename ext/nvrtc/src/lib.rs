//! Finds NVRTC or nvcc, and compiles CUDA C++ with it. Neither needs a GPU or a driver.
//!
//! NVRTC is opened by path, which cudarc cannot do: it would bind to whichever
//! `libnvrtc.so` the loader finds first, not to the one whose headers are in use.

mod builtin;
mod cache;
pub mod cancel;
pub mod headers;
mod implicit;
mod includes;
mod isolation;
mod library;
pub mod loader;
mod nvcc;
mod program;
pub mod search;
mod signals;
mod source;
pub mod text;

pub use cache::Cache;
pub use library::Compiler;
pub use nvcc::Nvcc;
pub use source::{Frontend, Output, Source};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The compiler refused the source or an option. There is PTX if it was the assembler that refused.
    #[error("{status}")]
    Rejected { status: String, log: String, ptx: String },
    #[error("{0} contains a NUL byte")]
    Nul(&'static str),
    /// An included file that NVRTC would misread, and that no corrected text can stand in for.
    #[error(
        "{} has CR line ends, and another file answers to the same #include; save it with LF or CRLF line ends",
        .0.display()
    )]
    LineEnds(std::path::PathBuf),
    /// An option or a header's name that cannot be given to nvcc.
    #[error("{0}")]
    Unusable(String),
    #[error("nvcc could not be run: {0}")]
    Io(#[from] std::io::Error),
    #[error("the compilation was interrupted")]
    Cancelled,
}
