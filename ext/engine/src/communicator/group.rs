//! The ranks that this process has of one id. They fail together, and close when the last is dropped.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, RwLock};

use super::{Loss, UniqueId, shared_card, watchdog};
use crate::backend::{Progress, Transport};
use crate::failures::Sender;
use crate::{Device, Error, Result};

/// Each is here until its watchdog has ended. This is locked before a group's state.
static GROUPS: Mutex<Vec<Arc<Group>>> = Mutex::new(Vec::new());
/// How many watchdogs may yet call the back end.
static ALIVE: AtomicUsize = AtomicUsize::new(0);
/// Read while a collective is queued, and written while none may be. It is locked before a stream.
static QUEUEING: RwLock<()> = RwLock::new(());

pub(super) struct Group {
    id: UniqueId,
    pub size: u32,
    pub transport: Box<dyn Transport>,
    /// It is set under the lock of `state`.
    failure: OnceLock<Loss>,
    pub state: Mutex<State>,
    /// Wakes the watchdog.
    pub changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    pub ranks: Vec<Rank>,
    leases: usize,
}

pub(super) struct Rank {
    pub number: u32,
    device: Device,
    pub timeout: Duration,
    /// What the watchdog last saw, and since when.
    pub seen: (Progress, Instant),
    queued: u64,
    /// Who has queued collectives that may not have ended, each with what `queued` came to then.
    senders: Vec<(Sender, u64)>,
}

/// Keeps a group open.
pub(super) struct Lease(Arc<Group>);

impl Rank {
    pub fn new(number: u32, device: Device, timeout: Duration) -> Self {
        Self { number, device, timeout, seen: (Progress::default(), Instant::now()), queued: 0, senders: Vec::new() }
    }

    pub fn observe(&mut self, progress: Progress) {
        if progress != self.seen.0 {
            self.seen = (progress, Instant::now());
        }
        // Another library may have launched some, through a graph's handle.
        self.queued = self.queued.max(progress.ended);
        self.senders.retain(|(_, queued)| *queued > progress.ended);
    }

    pub fn expect(&mut self, count: u64, sender: Sender) {
        self.queued += count;
        self.senders.retain(|(other, _)| *other != sender);
        self.senders.push((sender, self.queued));
    }

    /// For collectives that were expected, and then not queued.
    pub fn withdraw(&mut self, count: u64) {
        self.queued -= count;
        self.senders.iter_mut().for_each(|(_, queued)| *queued = self.queued.min(*queued));
    }

    pub fn waiting_for(&self) -> Duration {
        self.seen.0.wait.map_or(Duration::ZERO, |_| self.seen.1.elapsed())
    }
}

impl Group {
    /// Has `rank` begin to join.
    pub fn admit(id: &UniqueId, size: u32, rank: Rank) -> Result<Lease> {
        let mut groups = GROUPS.lock();
        if let Some(group) = groups.iter().find(|group| group.id == *id) {
            return group.add(size, rank);
        }
        let (transport, (failure, state, changed)) = (rank.device.backend().transport(id, size)?, Default::default());
        let group = Arc::new(Self { id: *id, size, transport, failure, state, changed });
        let lease = group.add(size, rank)?;
        watchdog::start(group.clone())?;
        groups.push(group);
        ALIVE.fetch_add(1, Ordering::Relaxed);
        Ok(lease)
    }

    fn add(self: &Arc<Self>, size: u32, rank: Rank) -> Result<Lease> {
        self.check()?;
        let mut state = self.state.lock();
        if size != self.size {
            bail!(Argument, "size: is {size}, but another rank of this id was given {}", self.size);
        }
        if state.is_released() || state.ranks.iter().any(|other| other.number == rank.number) {
            bail!(Argument, "this id has had its rank {} already; each set of ranks needs a new id", rank.number);
        }
        if let Some(other) = state.ranks.iter().find(|other| other.device == rank.device) {
            return Err(shared_card([other.number, rank.number], rank.device));
        }
        self.transport.join(rank.number, rank.device)?;
        state.ranks.push(rank);
        state.leases += 1;
        Ok(Lease(self.clone()))
    }

    pub fn all() -> Vec<Arc<Self>> {
        GROUPS.lock().clone()
    }

    pub fn forget(self: Arc<Self>) {
        GROUPS.lock().retain(|other| !Arc::ptr_eq(other, &self));
        // The last reference may go here, and the back end's resources with it.
        drop(self);
        ALIVE.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn local_ranks(&self) -> usize {
        self.state.lock().ranks.len()
    }

    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// A thread that is told here is not told again at its next wait.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |loss| Err(loss.tell()))
    }

    pub fn with_rank(&self, number: u32, using: impl FnOnce(&mut Rank)) {
        self.state.lock().ranks.iter_mut().find(|rank| rank.number == number).map(using);
    }

    /// The failure is reported before the watchdog aborts, so no wait can see a collective end without seeing it.
    pub fn fail(&self, cause: &str) {
        let mut state = self.state.lock();
        self.failure.get_or_init(|| {
            self.refresh(&mut state);
            Loss::report(cause, state.ranks.iter().flat_map(|rank| &rank.senders).map(|(sender, _)| *sender).collect())
        });
        self.changed.notify_all();
    }

    /// Asks how far each rank has got. Returns the first error that the back end has met since it joined.
    pub fn refresh(&self, state: &mut State) -> Option<(u32, Error)> {
        let observe = |rank: &mut Rank| {
            self.transport.progress(rank.number).map(|it| rank.observe(it)).err().map(|error| (rank.number, error))
        };
        state.ranks.iter_mut().map(observe).fold(None, Option::or)
    }

    /// For each rank, its card and how many of its collectives have not ended. It is empty unless one of them could be
    /// waiting for a thread of this process.
    fn backlogs(&self) -> Vec<(Device, u64)> {
        let mut state = self.state.lock();
        if state.ranks.len() == 1 || self.has_failed() {
            return Vec::new();
        }
        self.refresh(&mut state);
        state.ranks.iter().map(|rank| (rank.device, rank.queued.saturating_sub(rank.seen.0.ended))).collect()
    }
}

impl State {
    pub fn is_released(&self) -> bool {
        self.leases == 0 && !self.ranks.is_empty()
    }
}

impl Deref for Lease {
    type Target = Group;

    fn deref(&self) -> &Group {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.state.lock().leases -= 1;
        self.changed.notify_all();
    }
}

pub fn is_any_alive() -> bool {
    ALIVE.load(Ordering::Relaxed) > 0
}

/// How long the rank that has waited longest for the others has done so.
pub(crate) fn longest_wait() -> Duration {
    let longest = |group: &Arc<Group>| group.state.lock().ranks.iter().map(Rank::waiting_for).max();
    Group::all().iter().filter(|group| !group.has_failed()).filter_map(longest).max().unwrap_or_default()
}

pub(crate) fn while_queueing<T>(queue: impl FnOnce() -> T) -> T {
    let _queueing = QUEUEING.read();
    queue()
}

/// Whether this process has several ranks of one group.
pub(crate) fn has_several_ranks() -> bool {
    is_any_alive() && Group::all().iter().any(|group| group.local_ranks() > 1)
}

/// The cards whose ranks have yet to queue collectives that other ranks of this process have queued.
pub(crate) fn lagging_cards() -> Vec<Device> {
    let lagging = |group: &Arc<Group>| {
        let backlogs = group.backlogs();
        let longest = backlogs.iter().map(|(_, count)| *count).max();
        backlogs.into_iter().filter(move |(_, count)| Some(*count) < longest).map(|(device, _)| device)
    };
    Group::all().iter().flat_map(lagging).collect()
}

/// Runs `release`, which waits for a device, unless that device could then be waiting for this very thread.
pub(crate) fn between_collectives(release: impl FnOnce()) {
    let _held_off = has_several_ranks().then(|| QUEUEING.write());
    if Group::all().iter().flat_map(|group| group.backlogs()).all(|(_, count)| count == 0) {
        release();
    }
}
