//! Stopping a compilation that nobody waits for any more. Only nvcc's can be stopped.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::Error;

thread_local! {
    static CURRENT: RefCell<Token> = RefCell::default();
}

/// Shared by the thread that compiles and the thread that waits for it.
#[derive(Clone, Default)]
pub struct Token(Arc<State>);

#[derive(Default)]
struct State {
    is_requested: AtomicBool,
    /// Held while there are child processes or temporary files.
    busy: Mutex<()>,
}

impl Token {
    /// The one that governs this thread.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    /// Makes it govern what this thread compiles from now on.
    pub fn adopt(self) {
        CURRENT.set(self);
    }

    /// Returns once the compilation has left nothing behind, which takes milliseconds.
    pub fn cancel(&self) {
        self.0.is_requested.store(true, Ordering::SeqCst);
        drop(self.0.busy.lock());
    }
}

/// Whether this thread's work has been cancelled.
pub fn is_requested() -> bool {
    CURRENT.with_borrow(|token| token.0.is_requested.load(Ordering::SeqCst))
}

/// Runs `work` unless it is cancelled already. [`Token::cancel`] waits for it, so it must watch [`is_requested`].
pub(crate) fn watching<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let token = Token::current();
    let _busy = token.0.busy.lock().unwrap_or_else(PoisonError::into_inner);
    if is_requested() { Err(Error::Cancelled) } else { work() }
}
