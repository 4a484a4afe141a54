//! Errors and warnings from work that has left its caller behind, kept for the next wait.

use std::cell::Cell;
use std::collections::HashSet;
use std::mem::discriminant;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::backend::Handle;
use crate::communicator::Loss;
use crate::warnings::Warnings;
use crate::{Caller, Error, Result, runtime};

/// How many exceptions are kept beyond the next one that each live thread, and each stream, would raise.
const MAX_SURPLUS: usize = 16;

static FAILURES: Mutex<Vec<Failure>> = Mutex::new(Vec::new());
static ANY: AtomicBool = AtomicBool::new(false);
static WARNINGS: Warnings = Warnings::new();

thread_local! {
    static CALLER: Cell<u64> = const { Cell::new(0) };
    static ISOLATED_AS: Cell<Option<NonZeroU64>> = const { Cell::new(None) };
}

/// Names the Ruby thread that this native one is running. Ruby reuses native threads, and may share them.
pub fn act_for(caller: u64) {
    CALLER.set(caller);
}

/// Isolated threads neither raise nor are stopped by one another's failures, so each can run a test. The Ruby thread
/// must have been named to [`act_for`], and must stay on this native one. Its Fibers are isolated with it.
pub fn set_isolated(is_isolated: bool) {
    ISOLATED_AS.set(NonZeroU64::new(CALLER.get()).filter(|_| is_isolated));
}

pub(crate) fn current_thread() -> u64 {
    CALLER.get()
}

fn is_any_waiting() -> bool {
    ANY.load(Ordering::Acquire)
}

struct Failure {
    sender: Sender,
    error: Error,
    is_stream_alive: bool,
    is_thread_alive: bool,
}

/// Where work was queued, and by whom.
#[derive(Clone, Copy, PartialEq)]
pub struct Sender {
    pub(crate) stream: Handle,
    pub(crate) thread: u64,
    isolated_as: Option<NonZeroU64>,
}

impl Sender {
    pub fn here(stream: Handle) -> Self {
        Self { stream, thread: CALLER.get(), isolated_as: ISOLATED_AS.get() }
    }

    pub(crate) fn is_isolated_from(self, other: Self) -> bool {
        self.isolated_as.zip(other.isolated_as).is_some_and(|(ours, theirs)| ours != theirs)
    }
}

/// Keeps only a sender's first failure of each kind, so that a thousand failed replays raise once.
pub fn report(sender: Sender, error: Error) {
    let mut failures = FAILURES.lock();
    let repeats =
        |it: &Failure| it.sender == sender && it.is_stream_alive && discriminant(&it.error) == discriminant(&error);
    if !failures.iter().any(repeats) {
        failures.push(Failure { sender, error, is_stream_alive: true, is_thread_alive: true });
        ANY.store(true, Ordering::Release);
    }
}

/// The next wait, on any thread, prints `text`.
pub fn warn(text: String) {
    WARNINGS.add(text);
}

pub(crate) fn note_stream_gone(stream: Handle) {
    if is_any_waiting() && !runtime::is_forked() {
        release_surplus(|failure| failure.is_stream_alive &= failure.sender.stream != stream);
    }
}

/// `threads` are named as for [`act_for`].
pub fn note_live_threads(threads: &HashSet<u64>) {
    release_surplus(|failure| failure.is_thread_alive = threads.contains(&failure.sender.thread));
}

/// Host blocks' exceptions would pile up for ever in a program that never waits for them. The oldest stay.
fn release_surplus(mut update: impl FnMut(&mut Failure)) {
    let (mut streams, mut threads, mut surplus) = (HashSet::new(), HashSet::new(), 0);
    FAILURES.lock().retain_mut(|failure| {
        update(failure);
        if concerns_everyone(&failure.error) {
            return true;
        }
        let is_next_of_stream = failure.is_stream_alive && streams.insert(failure.sender.stream);
        let is_next_of_thread = failure.is_thread_alive && threads.insert(failure.sender.thread);
        let is_surplus = !is_next_of_stream && !is_next_of_thread;
        surplus += usize::from(is_surplus);
        !is_surplus || surplus <= MAX_SURPLUS
    });
}

/// Whether device work on the sender's stream has failed and nobody has been told yet.
pub fn has_fault(sender: Sender) -> bool {
    let stops =
        |it: &Failure| it.sender.stream == sender.stream && is_fault(&it.error) && !it.sender.is_isolated_from(sender);
    is_any_waiting() && FAILURES.lock().iter().any(stops)
}

/// As on a GPU, a fault concerns everyone, and so does a hazard. A host block's exception concerns
/// the thread that queued the block, and whoever waits for its stream.
fn take_failure(waited_for: impl Fn(Handle) -> bool) -> Result<()> {
    if !is_any_waiting() {
        return Ok(());
    }
    let mut failures = FAILURES.lock();
    let concerns = |Failure { sender, error, .. }: &Failure| {
        let waiter = Sender::here(sender.stream);
        !sender.is_isolated_from(waiter)
            && (concerns_everyone(error) || sender.thread == waiter.thread || waited_for(sender.stream))
    };
    let Some(index) = failures.iter().position(concerns) else { return Ok(()) };
    let error = failures.remove(index).error;
    ANY.store(!failures.is_empty(), Ordering::Release);
    Err(error)
}

/// Prints the warnings, and returns the oldest failure that concerns `caller`, who has just waited for the streams that
/// `waited_for` accepts.
pub fn deliver_to<C: Caller>(caller: &C, waited_for: impl Fn(Handle) -> bool) -> Result<(), C::Error> {
    WARNINGS.print(caller)?;
    if is_any_waiting() || Loss::is_any_pending() {
        caller.identify()?;
    }
    take_failure(&waited_for)?;
    Ok(Loss::take(waited_for)?)
}

/// Visits the token of each exception that is waiting here.
pub fn each_token(mut visit: impl FnMut(usize)) {
    for Failure { error, .. } in FAILURES.lock().iter() {
        if let Error::Raised(token) = error {
            visit(*token);
        }
    }
}

fn concerns_everyone(error: &Error) -> bool {
    is_fault(error) || matches!(error, Error::Hazard(_))
}

fn is_fault(error: &Error) -> bool {
    matches!(error, Error::KernelFault { .. } | Error::Unsupported(_))
}
