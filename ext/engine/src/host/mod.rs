//! Host blocks: the hand-over between a back end's thread and the one that may run Ruby.
//!
//! Queueing a block *expects* a call. When the device gets there, the back end *requests* it and holds
//! the stream back. The dispatcher takes the request, runs the block and *finishes* it.

mod block_set;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

pub(crate) use block_set::BlockSet;
use parking_lot::{Condvar, Mutex};

use crate::Error;
use crate::failures::{self, Sender};

static STATE: Mutex<State> =
    Mutex::new(State { expected: BTreeMap::new(), requests: VecDeque::new(), is_open: false, is_woken: false });
static ARRIVED: Condvar = Condvar::new();
static PENDING: AtomicUsize = AtomicUsize::new(0);
static REQUESTS: AtomicUsize = AtomicUsize::new(0);
static RUNNING_SINCE: Mutex<Option<Instant>> = Mutex::new(None);

struct State {
    expected: BTreeMap<u64, (Block, VecDeque<Sender>)>,
    requests: VecDeque<Request>,
    is_open: bool,
    is_woken: bool,
}

/// A token for a block, which only the binding can read. Whatever holds one must show it to the
/// binding's garbage collector.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Block(pub usize);

/// One place in a plan or a stream where a block runs. A back end passes on only the id, so a call
/// that arrives late, or from another library's copy of a graph, finds nothing to misuse.
#[derive(Clone, Copy)]
pub struct Call {
    pub id: u64,
    pub block: Block,
}

/// A block that the device is waiting for. Dropping it lets the device go on.
pub struct Request {
    pub block: Block,
    sender: Sender,
    resume: Option<Box<dyn FnOnce() + Send>>,
}

impl Request {
    pub fn fail(self, error: Error) {
        failures::report(self.sender, error);
    }

    pub fn skip(self) {
        self.fail(Error::InvalidOperation("a host block was skipped: the thread that runs them was killed".to_owned()));
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        PENDING.fetch_sub(1, Ordering::SeqCst);
        REQUESTS.fetch_sub(1, Ordering::Relaxed);
        if let Some(resume) = self.resume.take() {
            resume();
        }
    }
}

/// Whether a block is queued or running. If so, any driver call may wait for Ruby.
pub fn is_pending() -> bool {
    PENDING.load(Ordering::SeqCst) != 0
}

/// Whether the device has got to a block that has not finished.
pub fn is_device_waiting() -> bool {
    REQUESTS.load(Ordering::Relaxed) != 0
}

pub(crate) fn expect(call: Call, sender: Sender) {
    PENDING.fetch_add(1, Ordering::SeqCst);
    STATE.lock().expected.entry(call.id).or_insert_with(|| (call.block, VecDeque::new())).1.push_back(sender);
}

/// Takes back an expected call that will not come.
pub fn cancel(id: u64) {
    drop(take(&mut STATE.lock(), id, None));
}

/// Takes back every expected call. After a fault the driver makes none of them.
pub fn cancel_all() {
    let expected = std::mem::take(&mut STATE.lock().expected);
    PENDING.fetch_sub(expected.values().map(|(_, senders)| senders.len()).sum(), Ordering::SeqCst);
}

/// Asks for a block to be run. `resume` is called exactly once, possibly before this returns.
pub fn request(id: u64, resume: Box<dyn FnOnce() + Send>) {
    let mut state = STATE.lock();
    if !state.expected.contains_key(&id) {
        drop(state);
        return resume();
    }
    let request = take(&mut state, id, Some(resume));
    if state.is_open {
        state.requests.extend(request);
        ARRIVED.notify_one();
    } else {
        drop(state);
        request.into_iter().for_each(Request::skip);
    }
}

fn take(state: &mut State, id: u64, resume: Option<Box<dyn FnOnce() + Send>>) -> Option<Request> {
    let (block, senders) = state.expected.get_mut(&id)?;
    let request = Request { block: *block, sender: senders.pop_front()?, resume };
    REQUESTS.fetch_add(1, Ordering::Relaxed);
    if senders.is_empty() {
        state.expected.remove(&id);
    }
    Some(request)
}

/// Declares that a dispatcher is running.
pub fn open() {
    STATE.lock().is_open = true;
}

/// Declares that the dispatcher is gone, and releases the device from present and future calls.
pub fn close() {
    RUNNING_SINCE.lock().take();
    let mut state = STATE.lock();
    state.is_open = false;
    let requests = std::mem::take(&mut state.requests);
    drop(state);
    requests.into_iter().for_each(Request::skip);
}

/// Blocks until there is a request or [`wake`] is called.
pub fn await_request() {
    RUNNING_SINCE.lock().take();
    let mut state = STATE.lock();
    while state.requests.is_empty() && !std::mem::take(&mut state.is_woken) {
        ARRIVED.wait(&mut state);
    }
}

pub fn wake() {
    STATE.lock().is_woken = true;
    ARRIVED.notify_all();
}

pub fn next_request() -> Option<Request> {
    STATE.lock().requests.pop_front().inspect(|_| *RUNNING_SINCE.lock() = Some(Instant::now()))
}

/// How long the dispatcher has had its present request; zero if it has none.
pub(crate) fn running_for() -> Duration {
    RUNNING_SINCE.lock().map_or(Duration::ZERO, |start| start.elapsed())
}

/// Visits every block that is queued.
pub fn each_pending(visit: impl FnMut(Block)) {
    let state = STATE.lock();
    let expected = state.expected.values().map(|(block, _)| *block);
    expected.chain(state.requests.iter().map(|request| request.block)).for_each(visit);
}
