//! Transformations. Each takes a module and gives a module, which prints as PTX.

mod dependent_launch;
pub mod fuse;
mod relocate;

pub use dependent_launch::{NoPdlVariant, PdlModule, ReadOnlyLoads, dependent_launch};
pub use relocate::relocate;
