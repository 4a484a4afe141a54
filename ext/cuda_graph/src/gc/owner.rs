//! The Ruby object that owns wrapped memory.
//!
//! It is a root while anything but a `Buffer` object uses the memory. Otherwise only those objects mark it, so an owner
//! that keeps its own `Buffer` is collected with it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use engine::{Buffer, WeakBuffer};
use magnus::Value;
use magnus::gc::Marker;
use parking_lot::Mutex;

use super::roots::{token_of, value_of};

/// Locked only under the GVL.
static OWNERS: Mutex<Vec<(Arc<Owner>, WeakBuffer)>> = Mutex::new(Vec::new());

/// Its fields are used only under the GVL.
pub struct Owner {
    /// 0 once the object may have been collected.
    token: AtomicUsize,
    /// The collection that last marked it.
    marked_in: AtomicUsize,
    /// The `Buffer` objects that hold the memory, each by one reference.
    buffer_objects: AtomicUsize,
}

impl Owner {
    /// The caller keeps `object` on its stack until it has called [`Self::watch`].
    pub fn new(object: Value) -> Arc<Self> {
        Arc::new(Self { token: token_of(object).into(), marked_in: usize::MAX.into(), buffer_objects: 0.into() })
    }

    pub fn watch(self: Arc<Self>, memory: &Buffer) {
        OWNERS.lock().push((self, memory.downgrade()));
    }

    fn mark(&self, marker: &Marker) {
        if let token @ 1.. = self.token.load(Relaxed) {
            marker.mark(value_of(token));
            self.marked_in.store(collections(), Relaxed);
        }
    }
}

/// Marks the owners of the memory that graphs, executables, queued work or a running call use.
pub fn mark_those_in_use(marker: &Marker) {
    OWNERS.lock().retain(|(owner, memory)| {
        let references = memory.references();
        if references > owner.buffer_objects.load(Relaxed) {
            owner.mark(marker);
        }
        references > 0
    });
}

/// One `Buffer` object's hold on an owner.
pub struct OwnerRef(Arc<Owner>);

impl OwnerRef {
    /// `None` unless the memory is wrapped. The caller holds `buffer` until the new object exists, which roots the
    /// owner.
    pub fn of(buffer: &Buffer) -> Option<Self> {
        let owner = buffer.owner()?.downcast_ref::<Arc<Owner>>()?;
        owner.buffer_objects.fetch_add(1, Relaxed);
        Some(Self(owner.clone()))
    }

    pub fn mark(&self, marker: &Marker) {
        self.0.mark(marker);
    }

    /// Call when the collector frees the `Buffer` object. If this collection has not marked the owner, it may be freed
    /// too, and must not be marked again for a launch that has come upon the memory by its address since.
    pub fn collected(self) {
        if self.0.marked_in.load(Relaxed) != collections() {
            self.0.token.store(0, Relaxed);
        }
    }
}

impl Drop for OwnerRef {
    fn drop(&mut self) {
        self.0.buffer_objects.fetch_sub(1, Relaxed);
    }
}

fn collections() -> usize {
    // SAFETY: every caller holds the GVL.
    unsafe { rb_sys::rb_gc_count() as usize }
}
