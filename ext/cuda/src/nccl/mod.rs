//! Collectives, through NCCL.
//!
//! Its communicators are non-blocking: a call goes on in a thread of NCCL's, and is polled here until it has queued its
//! work. All the connections that a collective needs are made as the ranks join, because the gem sets
//! `NCCL_RUNTIME_CONNECT=0`. So no later call waits for a rank, but the first exchange with one.

mod call;
mod counters;
mod library;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use call::Target;
use counters::Counters;
use engine::backend::{Handle, Progress, Transport, Wait};
use engine::communicator::UniqueId;
use engine::op::Collective;
use engine::{Device, Result, bail};
use library::{Config, IN_PROGRESS, Id, Library, Pointer};
use parking_lot::Mutex;

use crate::capture::{self, OwnedGraph};
use crate::context::{Context, Current};
use crate::library::Function;
use crate::{Cuda, queue};

/// A call that waits for no rank ends within this.
const SPIN: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(200);

pub struct Group {
    cuda: &'static Cuda,
    library: &'static Library,
    id: Id,
    size: u32,
    ranks: Mutex<BTreeMap<u32, Arc<Rank>>>,
    is_aborted: AtomicBool,
}

struct Rank {
    number: u32,
    context: &'static Context,
    /// Locked from a call until NCCL has finished with it, and in the order of the ranks. `None` once it is freed.
    communicator: Mutex<Option<Handle>>,
    capture_stream: Handle,
    counters: Counters,
    /// What it is waiting for on the host.
    wait: Mutex<Option<Wait>>,
    peers: Mutex<BTreeSet<u32>>,
}

/// The file and the version of the NCCL that would be used. The error lists the places tried.
pub fn find() -> Result<(PathBuf, String), String> {
    library::find().map(|(_, file, version)| (file, version))
}

/// It needs no device, so a process can still fork its ranks afterwards.
pub fn unique_id() -> Result<UniqueId> {
    let (library, mut id) = (library::load()?, Id([0; size_of::<Id>()]));
    // SAFETY: the pointer is to a local.
    unsafe { checked!(library, library.unique_id, &mut id) }.map(|()| id.0)
}

/// The context must be current, and the thread relaxed, for this and for [`capture`].
pub fn enqueue(stream: Handle, collective: &Collective) -> Result<()> {
    Group::call(collective, |_, queue| queue(stream))
}

/// The nodes that NCCL makes of a collective.
pub fn capture(collective: &Collective) -> Result<OwnedGraph> {
    Group::call(collective, |rank, queue| capture::of_calls(rank.capture_stream, || queue(rank.capture_stream)))
}

impl Group {
    pub fn new(cuda: &'static Cuda, id: &UniqueId, size: u32) -> Result<Self> {
        let (ranks, is_aborted) = Default::default();
        Ok(Self { cuda, library: library::load()?, id: Id(*id), size, ranks, is_aborted })
    }

    fn rank(&self, number: u32) -> Option<Arc<Rank>> {
        self.ranks.lock().get(&number).cloned()
    }

    fn own(&self, number: u32) -> Arc<Rank> {
        self.rank(number).expect("the engine names only ranks that have joined")
    }

    /// Gives `using` the rank, and a function that queues `collective` on a stream.
    fn call<T>(
        collective: &Collective,
        using: impl FnOnce(&Rank, &dyn Fn(Handle) -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        let own = &collective.communicator;
        let group: &Self = (own.transport() as &dyn Any).downcast_ref().expect("a process has one back end");
        own.explaining(|| {
            group.connect(own.rank(), &collective.peers())?;
            let rank = group.own(own.rank());
            let communicator = rank.communicator.lock();
            using(&rank, &|stream| {
                let target = group.target(*communicator, stream)?;
                rank.counters.around(stream, collective.verb, || {
                    target.transfer(&collective.transfer).and_then(|()| group.finish(target.communicator))
                })
            })
        })
    }

    fn target(&self, communicator: Option<Handle>, stream: Handle) -> Result<Target> {
        let Some(communicator) = communicator else { bail!(InvalidOperation, "the communicator has been closed") };
        Ok(Target { library: self.library, communicator: communicator as Pointer, stream: stream as Pointer })
    }

    /// Whether NCCL has finished its last call, or else the error that it has met since.
    fn has_finished(&self, communicator: Pointer) -> Result<bool> {
        let (library, mut status) = (self.library, 0);
        // SAFETY: live handles, and a pointer to a local.
        unsafe { checked!(library, library.async_error, communicator, &mut status)? };
        library.check(status, "a transfer").map(|()| status != IN_PROGRESS)
    }

    fn finish(&self, communicator: Pointer) -> Result<()> {
        let start = Instant::now();
        while !self.has_finished(communicator)? {
            if self.is_aborted.load(Ordering::Relaxed) {
                bail!(InvalidOperation, "the communicator has been aborted");
            }
            if start.elapsed() < SPIN { std::thread::yield_now() } else { std::thread::sleep(NAP) }
        }
        Ok(())
    }

    /// Connects each rank to its peers, both ways, by capturing exchanges and never running them. The ranks ascend.
    fn connect_all(&self, ranks: &[(&Rank, &[u32])]) -> Result<()> {
        let communicators: Vec<_> = ranks.iter().map(|(rank, _)| rank.communicator.lock()).collect();
        let mut exchanges = Vec::new();
        for ((rank, peers), communicator) in ranks.iter().zip(&communicators) {
            let (target, known) = (self.target(**communicator, rank.capture_stream)?, rank.peers.lock());
            exchanges.extend(peers.iter().filter(|peer| !known.contains(peer)).map(|peer| (rank, target, *peer)));
        }
        let exchange = |(rank, target, peer): &(&&Rank, Target, u32)| {
            // SAFETY: the calls are only captured.
            unsafe { target.exchange([Some((rank.counters.address(), 1, *peer)); 2]) }
        };
        let note = |wait| ranks.iter().for_each(|(rank, _)| *rank.wait.lock() = wait);
        note(Some(Wait::Connection));
        let outcome = discarding(ranks, &|| {
            self.library.grouped(|| exchanges.iter().try_for_each(exchange))?;
            exchanges.iter().try_for_each(|(_, target, _)| self.finish(target.communicator))
        });
        note(None);
        outcome.map(|()| exchanges.iter().for_each(|(rank, _, peer)| _ = rank.peers.lock().insert(*peer)))
    }

    /// Frees all the communicators at once, since each may wait for the others. NCCL also waits there until every graph
    /// that has one of their collectives is destroyed.
    fn free(&self, function: Function<unsafe extern "C" fn(Pointer) -> i32>) {
        let ranks: Vec<_> = self.ranks.lock().values().cloned().collect();
        let communicators: Vec<_> = ranks.iter().filter_map(|rank| rank.communicator.lock().take()).collect();
        let _current = ranks.first().map(|rank| rank.context.enter().map(Current::relaxed));
        // SAFETY: each was taken out of its rank, so nothing uses it again.
        let free = |communicator: &Handle| unsafe { checked!(self.library, function, *communicator as Pointer) };
        // Nobody is left to tell of an error.
        let _ = self.library.grouped(|| communicators.iter().map(free).fold(Ok(()), Result::and));
    }
}

/// Runs `calls` while the stream of each rank is being captured.
fn discarding(ranks: &[(&Rank, &[u32])], calls: &dyn Fn() -> Result<()>) -> Result<()> {
    let [(first, _), others @ ..] = ranks else { return calls() };
    let _current = first.context.enter()?.relaxed();
    capture::of_calls(first.capture_stream, || discarding(others, calls)).map(drop)
}

impl Transport for Group {
    fn join(&self, number: u32, device: Device) -> Result<()> {
        let (current, library, mut raw) = (self.cuda.enter_relaxed(device)?, self.library, null_mut());
        let mut rank = Rank {
            number,
            context: current.context,
            communicator: Mutex::default(),
            counters: Counters::new(&current)?,
            capture_stream: queue::create_stream(true, 0)?,
            wait: Mutex::new(Some(Wait::Join)),
            peers: Mutex::new([number].into()),
        };
        let (size, config) = (self.size as i32, Config::NON_BLOCKING);
        // SAFETY: the pointers are to locals. NCCL copies the configuration during the call.
        unsafe { checked!(library, library.init_rank, &mut raw, size, self.id, number as i32, &config)? };
        *rank.communicator.get_mut() = Some(raw as Handle);
        self.ranks.lock().insert(number, Arc::new(rank));
        Ok(())
    }

    fn progress(&self, number: u32) -> Result<Progress> {
        let rank = self.own(number);
        let (ended, verb) = rank.counters.read();
        let is_joining = *rank.wait.lock() == Some(Wait::Join);
        // Whoever holds the lock looks for errors. An idle rank has none that matters: another may have ended its work.
        if let Some(guard) = rank.communicator.try_lock().filter(|_| is_joining || verb.is_some())
            && let Some(communicator) = *guard
            && self.has_finished(communicator as Pointer)?
        {
            *rank.wait.lock() = None;
        }
        Ok(Progress { ended, wait: verb.map(Wait::Collective).or(*rank.wait.lock()) })
    }

    fn is_connected(&self, number: u32, peers: &[u32]) -> bool {
        peers.iter().all(|peer| self.own(number).peers.lock().contains(peer))
    }

    fn connect(&self, number: u32, peers: &[u32]) -> Result<()> {
        let (own, mut remote) = (self.own(number), Vec::new());
        for peer in BTreeSet::from_iter(peers).into_iter().filter(|peer| !self.is_connected(number, &[**peer])) {
            let Some(other) = self.rank(*peer) else {
                remote.push(*peer);
                continue;
            };
            let mut pair = [(&*own, &[*peer][..]), (&*other, &[number][..])];
            pair.sort_by_key(|(rank, _)| rank.number);
            self.connect_all(&pair)?;
        }
        if remote.is_empty() { Ok(()) } else { self.connect_all(&[(&own, &remote)]) }
    }

    fn abort(&self) {
        self.is_aborted.store(true, Ordering::Relaxed);
        self.free(self.library.abort);
    }

    fn close(&self) {
        self.free(self.library.destroy);
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        let _current = self.context.enter().map(Current::relaxed);
        // SAFETY: the stream is this value's own.
        unsafe { driver_status!(cuStreamDestroy_v2(self.capture_stream as _)) };
    }
}
