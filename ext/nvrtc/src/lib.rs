//! Finds NVRTC and compiles CUDA C++ with it. NVRTC needs no GPU and no driver.
//!
//! The library is opened by path, which cudarc cannot do: it would bind to whichever
//! `libnvrtc.so` the loader finds first, not to the one whose headers are in use.

mod builtin;
mod cache;
pub mod headers;
mod includes;
mod library;
pub mod loader;
mod program;
pub mod search;
mod signals;
pub mod text;

pub use cache::Cache;
pub use library::Compiler;
pub use program::{Output, Source};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// NVRTC refused the source or an option. There is PTX if it was the assembler that refused.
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
}
