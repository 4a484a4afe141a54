//! Queued work: streams, events, host calls, and knowing when they have finished.

mod event;
pub mod failures;
mod fence;
mod holdings;
pub mod host;
mod streak;
mod stream;
mod timeline;

pub use event::Event;
pub use fence::Fence;
pub(crate) use holdings::Holdings;
pub use stream::{Stream, retire_finished_work};
