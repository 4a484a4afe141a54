//! Executes PTX on the CPU, over checked memory.
//!
//! - A kernel is decoded once (`decode`) into closures (`instructions`), so that no modifier is
//!   looked at while it runs. What cannot be decoded becomes a closure that faults.
//! - One step runs one instruction for a whole warp, over untyped 32-lane registers (`machine`).
//! - Scheduling depends on instruction counts alone, so a run can be repeated exactly, however
//!   it is sliced.

#![forbid(unsafe_code)]

mod address;
mod code;
mod decode;
mod execution;
mod fault;
mod footprint;
mod instructions;
mod machine;
mod marks;
mod memory;
mod module;
mod numeric;
mod race;
mod registers;

pub use execution::{Execution, Host, Launch, Slice};
pub use fault::{Fault, FaultKind, Finding, FindingKind};
pub use footprint::{Access, Footprint};
pub use machine::FirstAccess;
pub use memory::{Memory, SavedMarks};
pub use module::Module;
