//! Ruby's values as the engine's, and back. Objects of the gem's own classes are reached through `gc::Wrapped`.

mod aggregates;
mod arguments;
mod collections;
pub mod host_data;
mod launch_options;
mod numbers;
mod settings;
mod text;

pub use arguments::{borrow_arguments, copy_arguments, params};
pub use collections::{array, each, each_pair};
pub use launch_options::{GivenOptions, intern_launch_keywords};
use magnus::Value;
use magnus::prelude::*;
pub use numbers::{count, from_number, number, position};
pub use settings::{from_label, from_setting, label, node_patch, predicate, settings};
pub use text::{bytes, exact_text, name, path, text};

pub fn optional(value: Value) -> Option<Value> {
    (!value.is_nil()).then_some(value)
}
