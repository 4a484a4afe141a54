//! The streams, their events, and the worker that runs them.
//!
//! Of the jobs at the heads of the streams, the oldest that can run goes first. Work therefore runs in
//! the order in which it was queued, except that a job that is blocked, or very long, lets others by.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use engine::backend::Handle;
use engine::failures::{self, Sender};
use engine::host;
use engine::op::{EventOp, Work};
use engine::plan::Action;
use engine::{Error, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::job::{Job, Progress};
use crate::machine::Machine;
use crate::script::Script;

/// Something that happens once, and when it did.
pub type Signal = Arc<OnceLock<Instant>>;

#[derive(Default)]
pub struct Scheduler {
    state: Mutex<State>,
    work_arrived: Condvar,
    signalled: Condvar,
}

#[derive(Default)]
struct State {
    /// Only streams with work, each with the jobs behind its head.
    streams: HashMap<Handle, VecDeque<Queued>>,
    /// The job at the head of each stream, by its turn, unless it is blocked or the worker has taken it.
    heads: BTreeMap<u64, (Handle, Queued)>,
    /// The heads that are blocked, by the address of the signal that each awaits.
    blocked: HashMap<usize, Vec<(Handle, Queued)>>,
    /// The latest record of each event.
    events: HashMap<Handle, Signal>,
    turns: u64,
}

struct Queued {
    job: Job,
    sender: Sender,
    turn: u64,
}

impl Scheduler {
    pub fn start(machine: &'static Machine) -> Result<&'static Self> {
        let scheduler: &Self = Box::leak(Box::default());
        let worker = std::thread::Builder::new().name("cuda_graph sim".to_owned()).spawn(|| scheduler.work(machine));
        worker
            .map(|_| scheduler)
            .map_err(|error| Error::OutOfMemory(format!("cannot start the simulator's thread: {error}")))
    }

    /// As on a GPU, a wait is for the event's latest record at the time when the wait is queued.
    pub fn queue(&'static self, stream: Handle, script: Arc<Script>) {
        let mut state = self.state.lock();
        let signals = script.event_steps.iter().filter_map(|id| match &script.step(*id).action {
            Action::Work(Work::Event(EventOp::Record(event))) => {
                Some((*id, state.events.entry(event.handle()).insert_entry(Signal::default()).get().clone()))
            }
            Action::Work(Work::Event(EventOp::Wait(event))) => Some((*id, state.events.get(&event.handle())?.clone())),
            _ => None,
        });
        let job = Job::new(script.clone(), Some(self), signals.collect());
        let turn = state.next_turn();
        state.push(stream, Queued { job, sender: Sender::here(stream), turn });
        self.work_arrived.notify_one();
    }

    pub fn is_idle(&self, stream: Handle) -> bool {
        !self.state.lock().streams.contains_key(&stream)
    }

    /// When the event completed, if it does within `limit`.
    pub fn wait_for_event(&self, event: Handle, limit: Duration) -> Option<Instant> {
        let mut state = self.state.lock();
        let Some(signal) = state.events.get(&event).cloned() else { return Some(Instant::now()) };
        self.signalled.wait_while_for(&mut state, |_| signal.get().is_none(), limit);
        signal.get().copied()
    }

    pub fn forget_event(&self, event: Handle) {
        self.state.lock().events.remove(&event);
    }

    /// The signal is raised when Ruby has run the block.
    pub fn request_host_block(&'static self, call: u64) -> Signal {
        let signal = Signal::default();
        let finished = signal.clone();
        host::request(call, Box::new(move || self.raise(&finished)));
        signal
    }

    pub fn raise(&self, signal: &Signal) {
        self.state.lock().raise(signal);
        self.work_arrived.notify_one();
    }

    fn work(&self, machine: &Machine) {
        let mut state = self.state.lock();
        loop {
            let Some((_, (stream, mut queued))) = state.heads.pop_first() else {
                self.work_arrived.wait(&mut state);
                continue;
            };
            match MutexGuard::unlocked(&mut state, || queued.advance(stream, machine)) {
                Progress::Finished => {
                    state.finish(stream);
                    // Raised last, so that whoever waited for one finds the stream idle.
                    queued.job.into_records().iter().for_each(|signal| state.raise(signal));
                }
                Progress::Blocked => state.put_at_head(stream, queued),
                Progress::Yielded => {
                    queued.turn = state.next_turn();
                    state.put_at_head(stream, queued);
                }
            }
            self.signalled.notify_all();
        }
    }
}

impl Queued {
    fn advance(&mut self, stream: Handle, machine: &Machine) -> Progress {
        // On a GPU nothing runs after a fault. Here that lasts only until the fault has been raised.
        self.job.has_failed |= failures::has_fault(stream);
        self.job.advance(machine, &mut |error| failures::report(self.sender, error))
    }
}

impl State {
    fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    fn push(&mut self, stream: Handle, queued: Queued) {
        match self.streams.get_mut(&stream) {
            Some(behind) => behind.push_back(queued),
            None => {
                self.streams.insert(stream, VecDeque::new());
                self.put_at_head(stream, queued);
            }
        }
    }

    fn raise(&mut self, signal: &Signal) {
        signal.get_or_init(Instant::now);
        for (stream, queued) in self.blocked.remove(&Arc::as_ptr(signal).addr()).into_iter().flatten() {
            self.put_at_head(stream, queued);
        }
    }

    fn put_at_head(&mut self, stream: Handle, queued: Queued) {
        match queued.job.blocked_on() {
            Some(signal) => self.blocked.entry(Arc::as_ptr(signal).addr()).or_default().push((stream, queued)),
            None => _ = self.heads.insert(queued.turn, (stream, queued)),
        }
    }

    fn finish(&mut self, stream: Handle) {
        match self.streams.get_mut(&stream).and_then(VecDeque::pop_front) {
            Some(next) => self.put_at_head(stream, next),
            None => _ = self.streams.remove(&stream),
        }
    }
}
