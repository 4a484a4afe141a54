//! Queued work: streams, knowing when their work has finished, and releasing what it held.

mod capture;
mod fence;
mod foreign_capture;
mod reclaim;
mod resources;
mod scratch_pool;
mod stream;
mod timeline;
mod transfer;

pub use capture::StreamCapture;
pub use fence::Fence;
pub(crate) use reclaim::{before_collectives, beside_queued_work, retry_after_gc};
pub use reclaim::{close_communicators, drain_releases, release_finished_work};
pub(crate) use resources::PlanResources;
pub use scratch_pool::ScratchPool;
pub(crate) use scratch_pool::SharedScratch;
pub use stream::Stream;
