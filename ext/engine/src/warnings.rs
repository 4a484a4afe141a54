//! Warnings for the user. They arise where Ruby cannot be called, so they wait in a queue.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::Caller;

/// About a kernel's arguments. The call that passed them prints these as it ends.
pub static ABOUT_ARGUMENTS: Warnings = Warnings::new();

pub struct Warnings {
    pending: Mutex<Vec<String>>,
    /// Spares most calls the lock.
    has_any: AtomicBool,
}

impl Warnings {
    pub(crate) const fn new() -> Self {
        Self { pending: Mutex::new(Vec::new()), has_any: AtomicBool::new(false) }
    }

    pub(crate) fn add(&self, text: String) {
        self.pending.lock().push(text);
        self.has_any.store(true, Ordering::Release);
    }

    pub fn print<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        if self.has_any.load(Ordering::Relaxed) { self.print_pending(caller) } else { Ok(()) }
    }

    #[cold]
    fn print_pending<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        // A warning that is added from here on sets the flag again.
        self.has_any.store(false, Ordering::Relaxed);
        let pending = std::mem::take(&mut *self.pending.lock());
        pending.iter().try_for_each(|text| caller.warn(text))
    }
}
