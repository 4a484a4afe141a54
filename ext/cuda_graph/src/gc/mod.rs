//! Living with the garbage collector: the objects that hold the engine's values, and what keeps each alive.

#[macro_use]
mod destroyable;
mod gvl_cell;
mod no_gc;
pub mod node_handle;
mod object;
pub mod owner;
mod pressure;
pub mod roots;

pub use destroyable::{Destroyable, InUse, ToRuby, Wrapped, is_destroyed};
pub use gvl_cell::GvlCell;
pub use no_gc::NoGc;
pub use object::{Class, Object, define_class, define_hidden_class};
pub use pressure::MemoryPressure;
pub use roots::init;
