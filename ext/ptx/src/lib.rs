//! A small compiler from PTX to PTX.
//!
//! The parser makes a [`syntax`] tree of the text, and resolving its names gives the IR, which is what this crate
//! exports at its root. Analyses read the IR, and [`passes`] turn it into other IR. Both trees print as PTX.
//!
//! Instructions are parsed by their shape alone (opcode, modifiers, operands), so a module parses and prints
//! whether or not anything here knows what its instructions mean.

#![forbid(unsafe_code)]

mod analysis;
mod dtype;
mod ir;
mod parser;
pub mod passes;
mod print;
pub mod syntax;

pub use analysis::*;
pub use cranelift_entity::{EntityRef, SecondaryMap};
pub use dtype::DType;
pub use ir::*;
pub use parser::{Header, ParseError, header};
pub use syntax::{Name, Space, Type};

/// Parses a PTX module, and resolves its names.
pub fn parse(text: &str) -> Result<Module, ParseError> {
    text.parse().map(ir::resolve)
}
