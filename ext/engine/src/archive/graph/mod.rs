//! Saved graphs. `schema` is the format; docs/saving.md describes it for readers of the file.
//!
//! Loading is building: each record goes through the call that a user's would, and so through its checks and limits.

mod load;
mod memories;
mod save;
mod schema;
mod types;
mod values;

pub use load::{Loaded, load};
pub use save::save;

use crate::Buffer;
use crate::graph::Label;

/// What is saved with a graph for its loader.
#[derive(Default)]
pub struct Names {
    pub graph: Option<Label>,
    pub buffers: Vec<(Label, Buffer)>,
}

/// The entry of one of a file's tables, which `what` names.
fn entry<'a, T>(table: &'a [T], index: usize, what: &str) -> crate::Result<&'a T> {
    table.get(index).map_or_else(|| bail!(Index, "there is no {what} {index}"), Ok)
}
