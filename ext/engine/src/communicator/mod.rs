//! Communicators: the ranks that collectives run between.
//!
//! A collective waits on the device for the other ranks, and nothing there ends that wait. So the ranks that this
//! process has of one id form a `Group`, whose watchdog fails them all if one waits past its timeout.

mod group;
mod loss;
mod watchdog;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use group::is_any_alive;
use group::{Group, Lease, Rank};
pub(crate) use group::{between_collectives, has_several_ranks, lagging_cards, longest_wait, while_queueing};
pub(crate) use loss::Loss;

use crate::backend::{Handle, Transport, Wait};
use crate::failures::Sender;
use crate::release::Deferred;
use crate::{Caller, Device, Error, Result, runtime};

pub const MAX_SIZE: u32 = 1 << 20;

const JOIN_POLL: Duration = Duration::from_millis(1);
/// Between two looks for another thread that could end a stall.
const STALL_CHECKS: Duration = Duration::from_millis(250);

/// What the ranks of one group have in common. On a GPU it is NCCL's.
pub type UniqueId = [u8; 128];

/// One rank.
#[derive(Clone)]
pub struct Communicator(Arc<Inner>);

struct Inner {
    id: u64,
    rank: u32,
    device: Device,
    lease: Deferred<Lease>,
}

impl Communicator {
    /// Makes each of `ranks`, which are below `size`, and waits until all the others have been made, here or elsewhere.
    pub fn join<C: Caller>(
        caller: &C,
        id: UniqueId,
        size: u32,
        ranks: Vec<(u32, Device)>,
        timeout: Duration,
    ) -> Result<Vec<Self>, C::Error> {
        check_cards(&ranks)?;
        let begin = move |(rank, device)| {
            let lease = Deferred::new(Group::admit(&id, size, Rank::new(rank, device, timeout))?);
            Ok(Self(Arc::new(Inner { id: runtime::unique_id(), rank, device, lease })))
        };
        let all: Vec<_> = caller.on_worker(move || ranks.into_iter().map(begin).collect())?;
        for own in &all {
            caller.wait_until(|limit| own.has_joined(limit)).inspect_err(|_| {
                own.fail(&format!("rank {} stopped waiting for the others to join", own.rank()));
            })?;
        }
        Ok(all)
    }

    fn has_joined(&self, limit: Duration) -> Result<bool> {
        self.group().check()?;
        // After an error the watchdog fails the group.
        let has_joined = self.transport().progress(self.rank()).is_ok_and(|it| it.wait != Some(Wait::Join));
        if !has_joined {
            std::thread::sleep(limit.min(JOIN_POLL));
        }
        Ok(has_joined)
    }

    fn group(&self) -> &Group {
        &self.0.lease
    }

    pub fn id(&self) -> u64 {
        self.0.id
    }

    pub fn rank(&self) -> u32 {
        self.0.rank
    }

    pub fn size(&self) -> u32 {
        self.group().size
    }

    pub fn device(&self) -> Device {
        self.0.device
    }

    pub fn transport(&self) -> &dyn Transport {
        self.group().transport.as_ref()
    }

    /// Whether this process has all the ranks.
    pub(crate) fn is_local(&self) -> bool {
        self.group().local_ranks() == self.size() as usize
    }

    /// Ends the collectives of all the ranks here, for good. Whoever queued one is told `cause` at their next wait.
    pub fn fail(&self, cause: &str) {
        self.group().fail(cause);
    }

    /// Refuses a rank that has failed.
    fn check(&self) -> Result<()> {
        self.group().check()
    }

    /// Runs a back-end call that may wait for another rank. If that was cut short, the error says why.
    pub fn explaining<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check().and_then(|()| call()).or_else(|error| self.check().and(Err(error)))
    }
}

/// Has `queue` put up to `times` runs of some work on `stream`, and returns how many it did. The work has one
/// collective for each of `communicators`.
#[inline]
pub(crate) fn counting(
    communicators: &[Communicator],
    stream: Handle,
    times: u64,
    queue: impl FnOnce() -> Result<u64>,
) -> Result<u64> {
    // They are expected first, so that a failure at any time after the check finds whom to tell.
    communicators
        .iter()
        .for_each(|it| it.group().with_rank(it.rank(), |rank| rank.expect(times, Sender::here(stream))));
    let outcome = communicators.iter().try_for_each(Communicator::check).and_then(|()| queue());
    if let unqueued @ 1.. = times - outcome.as_ref().unwrap_or(&0) {
        communicators.iter().for_each(|it| it.group().with_rank(it.rank(), |rank| rank.withdraw(unqueued)));
    }
    outcome
}

fn check_cards(ranks: &[(u32, Device)]) -> Result<()> {
    for (position, (rank, device)) in ranks.iter().enumerate() {
        if let Some((other, _)) = ranks[..position].iter().find(|(_, other)| other == device) {
            return Err(shared_card([*other, *rank], *device));
        }
    }
    Ok(())
}

fn shared_card([first, second]: [u32; 2], device: Device) -> Error {
    Error::Argument(format!("ranks {first} and {second} are both on {device}, but NCCL needs a card for each rank"))
}

/// [`Caller::wait_until`] for queued work. It ends early if a collective that this caller queued has failed, since
/// aborting takes a while. And if the back end can tell that all work waits for a rank, and no other thread is left to
/// queue that rank's part, the collectives fail at once and not at their timeout.
pub(crate) fn wait_for_device<C: Caller>(
    caller: &C,
    mut wait: impl FnMut(Duration) -> Result<bool> + Send,
) -> Result<(), C::Error> {
    let Some(backend) = runtime::started().filter(|_| is_any_alive()) else { return caller.wait_until(wait) };
    let (mut is_done, mut next_check) = (false, Instant::now());
    loop {
        caller.identify()?;
        caller.wait_until(|limit| {
            is_done = wait(limit)?;
            Ok(is_done || Loss::is_any_for_this_thread() || (Instant::now() >= next_check && backend.is_stalled()))
        })?;
        if is_done {
            return Ok(());
        }
        if Loss::is_any_for_this_thread() {
            Loss::take(|_| false)?;
        } else if caller.is_only_thread()? {
            // A thread that has just ended may have queued something first.
            caller.without_gvl(|| {
                if backend.is_stalled() && !wait(Duration::ZERO)? {
                    watchdog::fail_stalled();
                }
                Ok(())
            })?;
        }
        next_check = Instant::now() + STALL_CHECKS;
    }
}

/// For the end of the process: lets the communicators send what they still hold. Returns whether all have closed.
pub fn wait_until_closed(limit: Duration) -> bool {
    let start = Instant::now();
    while is_any_alive() && start.elapsed() < limit {
        std::thread::sleep(JOIN_POLL);
    }
    !is_any_alive()
}
