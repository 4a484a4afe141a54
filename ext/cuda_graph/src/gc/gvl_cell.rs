//! Static data that the GVL guards, so that it needs no lock of its own.

use std::cell::RefCell;

use magnus::Ruby;

pub struct GvlCell<T>(RefCell<T>);

// SAFETY: the only way in takes a `Ruby`, which shows that the GVL is held, and the extension does not declare itself
// safe for Ractors.
unsafe impl<T: Send> Sync for GvlCell<T> {}

impl<T> GvlCell<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// `using` must run no Ruby code, which could switch threads.
    pub fn with<R>(&self, _: &Ruby, using: impl FnOnce(&mut T) -> R) -> R {
        using(&mut self.0.borrow_mut())
    }
}
