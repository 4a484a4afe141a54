//! The failure of a group, and who has yet to be told of it.
//!
//! Each thread that had queued one of its collectives is told once. So that it is never missed, it also goes to whoever
//! waits for the stream of such a collective while nobody has been told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::backend::Handle;
use crate::failures::{Sender, current_thread};
use crate::{Error, Result};

/// A thread may end without waiting again, so the oldest beyond this are dropped once anyone has been told of them.
const MAX_PENDING: usize = 64;

static PENDING: Mutex<Vec<Pending>> = Mutex::new(Vec::new());
static IS_ANY_PENDING: AtomicBool = AtomicBool::new(false);

#[derive(Clone)]
pub(crate) struct Loss(Arc<str>);

struct Pending {
    loss: Loss,
    /// Those whose threads have not been told.
    senders: Vec<Sender>,
    is_known: bool,
}

impl Pending {
    fn is_for_this_thread(&self) -> bool {
        self.senders.iter().any(|sender| sender.thread == current_thread())
    }
}

impl Loss {
    pub(super) fn report(cause: &str, senders: Vec<Sender>) -> Self {
        let loss =
            Self(format!("{cause}\nThis communicator cannot be used again; every rank must make a new one").into());
        change(|pending| {
            let oldest_known = pending.iter().position(|it| it.is_known).filter(|_| pending.len() >= MAX_PENDING);
            oldest_known.map(|index| pending.remove(index));
            pending.push(Pending { loss: loss.clone(), senders, is_known: false });
        });
        loss
    }

    /// The error for this thread, which then counts as told.
    pub(super) fn tell(&self) -> Error {
        change(|pending| {
            for own in pending.iter_mut().filter(|it| Arc::ptr_eq(&it.loss.0, &self.0)) {
                own.senders.retain(|sender| sender.thread != current_thread());
                own.is_known = true;
            }
        });
        Error::Communicator(self.0.to_string())
    }

    pub fn is_any_pending() -> bool {
        IS_ANY_PENDING.load(Ordering::Acquire)
    }

    pub(super) fn is_any_for_this_thread() -> bool {
        Self::is_any_pending() && PENDING.lock().iter().any(Pending::is_for_this_thread)
    }

    /// The oldest that concerns this thread, which has just waited for the streams that `waited_for` accepts.
    pub fn take(waited_for: impl Fn(Handle) -> bool) -> Result<()> {
        if !Self::is_any_pending() {
            return Ok(());
        }
        let is_awaited =
            |sender: &Sender| waited_for(sender.stream) && !sender.is_isolated_from(Sender::here(sender.stream));
        let concerns = |it: &&Pending| it.is_for_this_thread() || (!it.is_known && it.senders.iter().any(is_awaited));
        let loss = PENDING.lock().iter().find(concerns).map(|it| it.loss.clone());
        loss.map_or(Ok(()), |loss| Err(loss.tell()))
    }
}

fn change(changing: impl FnOnce(&mut Vec<Pending>)) {
    let mut pending = PENDING.lock();
    changing(&mut pending);
    pending.retain(|it| !it.senders.is_empty());
    IS_ANY_PENDING.store(!pending.is_empty(), Ordering::Release);
}
