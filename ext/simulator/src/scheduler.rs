//! The streams, their events, and the worker that runs them.
//!
//! Of the jobs at the heads of the streams, the oldest that can run goes first. Work therefore runs in
//! the order in which it was queued, except that a job that is blocked, or very long, lets others by.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use engine::backend::{Awaited, Handle};
use engine::failures::{self, Sender};
use engine::host;
use engine::op::{EventOp, Work};
use engine::{Device, Error, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::collectives::Group;
use crate::hazards::{Clock, History, NULL_STREAM, is_null_stream, stream_key};
use crate::job::{Job, Progress, Queueing};
use crate::machine::Machine;
use crate::script::Script;

/// Something that happens once, with when it did and what came before it.
pub type Signal = Arc<OnceLock<(Instant, Clock)>>;

#[derive(Default)]
pub struct Scheduler {
    state: Mutex<State>,
    /// It is locked after `state`.
    pub history: Mutex<History>,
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
    /// The blocking streams, each with the null stream that it takes turns with.
    blocking: HashMap<Handle, Handle>,
    /// For each stream with work, the end of its last job.
    tails: HashMap<Handle, Signal>,
    turns: u64,
    /// Whether the worker has taken a job.
    is_working: bool,
    /// Those that a job is waiting for.
    host_blocks: usize,
}

struct Queued {
    job: Job,
    finished: Signal,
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
    pub fn queue(&'static self, device: Device, handle: Handle, script: Arc<Script>) {
        let (mut state, stream) = (self.state.lock(), stream_key(device, handle));
        let (mut signals, mut tickets) = (HashMap::new(), HashMap::new());
        for (id, step) in script.tied_steps.iter().map(|id| (*id, script.step(*id))) {
            match step.action.work() {
                Some(Work::Event(EventOp::Record(event))) => {
                    signals
                        .insert(id, state.events.entry(event.handle()).insert_entry(Signal::default()).get().clone());
                }
                Some(Work::Event(EventOp::Wait(event))) => {
                    signals.extend(state.events.get(&event.handle()).map(|signal| (id, signal.clone())));
                }
                Some(Work::Collective(it)) if step.is_active() => {
                    _ = tickets.insert(id, Group::take_ticket(&it.communicator))
                }
                _ => {}
            }
        }
        let (null, clock) = (state.blocking.get(&stream).copied(), self.history.lock().program());
        let queueing = Queueing { scheduler: self, stream, null, gates: state.gates(stream), clock, signals, tickets };
        let (job, turn) = (Job::new(script, Some(queueing)), state.next_turn());
        state.push(stream, Queued { job, finished: Signal::default(), sender: Sender::here(handle), turn });
        self.work_arrived.notify_one();
    }

    pub fn add_blocking_stream(&self, device: Device, stream: Handle) {
        self.state.lock().blocking.insert(stream, stream_key(device, NULL_STREAM));
    }

    /// Whether any job is running, or could.
    pub fn can_run(&self) -> bool {
        self.state.lock().can_run()
    }

    /// Whether there is work, and all of it waits for something that only more work can bring.
    pub fn is_stalled(&self) -> bool {
        let state = self.state.lock();
        !state.can_run() && !state.blocked.is_empty() && state.host_blocks == 0
    }

    pub fn forget_stream(&self, stream: Handle) {
        self.state.lock().blocking.remove(&stream);
        self.history.lock().forget_stream(stream);
    }

    pub fn note_wait(&self, awaited: Awaited) {
        let state = self.state.lock();
        let mut history = self.history.lock();
        match awaited {
            Awaited::Stream(device, stream) => history.await_stream(stream_key(device, stream)),
            Awaited::Users { start, placement } => history.await_users(start, placement),
            Awaited::Event(event) => match state.events.get(&event).map(|signal| signal.get()) {
                Some(Some((_, clock))) => history.await_clock(clock),
                // Another thread has recorded it again, so the record that was waited for is gone.
                Some(None) => history.await_everything(),
                None => {}
            },
            Awaited::Everything => history.await_everything(),
        }
        if state.streams.is_empty() {
            history.forget_awaited();
        }
    }

    pub fn is_idle(&self, stream: Handle) -> bool {
        !self.state.lock().streams.contains_key(&stream)
    }

    /// When the event completed, if it does within `limit`.
    pub fn wait_for_event(&self, event: Handle, limit: Duration) -> Option<Instant> {
        let mut state = self.state.lock();
        let Some(signal) = state.events.get(&event).cloned() else { return Some(Instant::now()) };
        self.signalled.wait_while_for(&mut state, |_| signal.get().is_none(), limit);
        signal.get().map(|(instant, _)| *instant)
    }

    pub fn forget_event(&self, event: Handle) {
        self.state.lock().events.remove(&event);
    }

    /// The signal is raised when Ruby has run the block. The block can tell any thread that `clock` has been reached,
    /// so it counts as a wait. Any thread can hold the block back, so what follows it comes after all waits so far.
    pub fn request_host_block(&'static self, call: u64, clock: &Clock) -> Signal {
        self.history.lock().await_clock(clock);
        let signal = Signal::default();
        let finished = signal.clone();
        let finish = move || {
            let clock = self.history.lock().program();
            self.raise(&finished, &clock);
            self.state.lock().host_blocks -= 1;
        };
        self.state.lock().host_blocks += 1;
        host::request(call, Box::new(finish));
        signal
    }

    pub fn raise(&self, signal: &Signal, clock: &Clock) {
        self.state.lock().raise(signal, clock);
        self.work_arrived.notify_one();
    }

    fn work(&self, machine: &Machine) {
        let mut state = self.state.lock();
        loop {
            let Some((_, (stream, mut queued))) = state.heads.pop_first() else {
                self.work_arrived.wait(&mut state);
                continue;
            };
            state.is_working = true;
            let progress = MutexGuard::unlocked(&mut state, || queued.advance(machine));
            state.is_working = false;
            match progress {
                Progress::Finished => {
                    state.finish(stream);
                    // Raised last, so that whoever waited for one finds the stream idle.
                    let (records, clock) = queued.job.into_records();
                    records.iter().chain([&queued.finished]).for_each(|signal| state.raise(signal, &clock));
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
    fn advance(&mut self, machine: &Machine) -> Progress {
        // On a GPU nothing runs after a fault. Here that lasts only until the fault has been raised.
        self.job.has_failed |= failures::has_fault(self.sender);
        self.job.advance(machine, &mut |error| failures::report(self.sender, error))
    }
}

impl State {
    fn can_run(&self) -> bool {
        self.is_working || !self.heads.is_empty()
    }

    fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    /// The work on other streams that a job must let finish first.
    fn gates(&self, stream: Handle) -> Vec<Signal> {
        if is_null_stream(stream) {
            let blocking = self.tails.iter().filter(|(other, _)| self.blocking.get(other) == Some(&stream));
            blocking.map(|(_, tail)| tail.clone()).collect()
        } else {
            self.blocking.get(&stream).and_then(|null| self.tails.get(null)).cloned().into_iter().collect()
        }
    }

    fn push(&mut self, stream: Handle, queued: Queued) {
        self.tails.insert(stream, queued.finished.clone());
        match self.streams.get_mut(&stream) {
            Some(behind) => behind.push_back(queued),
            None => {
                self.streams.insert(stream, VecDeque::new());
                self.put_at_head(stream, queued);
            }
        }
    }

    fn raise(&mut self, signal: &Signal, clock: &Clock) {
        signal.get_or_init(|| (Instant::now(), clock.clone()));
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
            None => _ = (self.streams.remove(&stream), self.tails.remove(&stream)),
        }
    }
}
