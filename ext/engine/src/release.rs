//! Deferred release of back-end resources.
//!
//! Dropping happens anywhere: inside Ruby's GC, during a capture, under a lock. So it only queues a
//! release, and the queue is drained at a safe point, where the driver may be called.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::backend::Resource;
use crate::{Device, runtime};

/// Past either of these, waiting for a busy device is better than letting memory pile up.
const BACKLOG_COUNT: usize = 256;
const BACKLOG_BYTES: usize = 64 << 20;

static QUEUE: Mutex<Queue> = Mutex::new(Queue { quick: Vec::new(), waiting: VecDeque::new(), waiting_bytes: 0 });
static IS_PENDING: AtomicBool = AtomicBool::new(false);

type Release = Box<dyn FnOnce() + Send>;

struct Queue {
    quick: Vec<Release>,
    /// Freeing memory, a module, or an instance with conditionals waits for all work on the device.
    waiting: VecDeque<Release>,
    waiting_bytes: usize,
}

#[derive(Clone, Copy)]
enum Class {
    Quick,
    /// A graph or an instance. It goes before the memory and modules that it refers to.
    Graph,
    /// Memory of that many bytes, or a module.
    Storage(usize),
}

fn defer(release: Release, class: Class) {
    if runtime::is_forked() {
        return std::mem::forget(release);
    }
    let mut queue = QUEUE.lock();
    match class {
        Class::Quick => queue.quick.push(release),
        Class::Graph => queue.waiting.push_front(release),
        Class::Storage(bytes) => {
            queue.waiting.push_back(release);
            queue.waiting_bytes += bytes;
        }
    }
    IS_PENDING.store(true, Ordering::Relaxed);
}

pub fn is_pending() -> bool {
    IS_PENDING.load(Ordering::Relaxed)
}

/// Whether so much awaits release that the caller should wait for the device and then drain.
pub fn is_overdue() -> bool {
    let queue = QUEUE.lock();
    queue.waiting.len() > BACKLOG_COUNT || queue.waiting_bytes > BACKLOG_BYTES
}

/// Releases what never waits for the device.
pub fn drain_quick() {
    let releases = take(|queue| std::mem::take(&mut queue.quick));
    releases.into_iter().for_each(|release| release());
}

/// Releases all that is queued, which may wait for the device. One thread does so at a time, so that graphs go
/// before their memory. If another is at it, this leaves the work to that one, unless the caller `needs_memory`.
pub fn drain(needs_memory: bool) {
    static DRAINING: Mutex<()> = Mutex::new(());
    let Some(_turn) = (if needs_memory { Some(DRAINING.lock()) } else { DRAINING.try_lock() }) else { return };
    loop {
        let releases: Vec<_> = take(|queue| {
            queue.waiting_bytes = 0;
            queue.quick.drain(..).chain(queue.waiting.drain(..)).collect()
        });
        if releases.is_empty() {
            return;
        }
        releases.into_iter().for_each(|release| release());
    }
}

fn take(taking: impl FnOnce(&mut Queue) -> Vec<Release>) -> Vec<Release> {
    let mut queue = QUEUE.lock();
    let releases = taking(&mut queue);
    IS_PENDING.store(!queue.waiting.is_empty(), Ordering::Relaxed);
    releases
}

/// A resource that is released after it is dropped.
pub(crate) struct Owned(pub Device, pub Resource);

impl Drop for Owned {
    fn drop(&mut self) {
        let Self(device, resource) = *self;
        let class = match resource {
            Resource::Memory { bytes, .. } | Resource::Mapping { bytes, .. } => Class::Storage(bytes),
            Resource::Module(_) | Resource::Addresses { .. } => Class::Storage(0),
            Resource::Suballocation(_) | Resource::Graph(_) | Resource::Stream(_) | Resource::Event(_) => Class::Quick,
        };
        defer(Box::new(move || device.backend().release(device, resource)), class);
    }
}

/// A value whose own drop is put off until the queue drains.
pub(crate) struct Deferred<T: Send + 'static>(Option<T>, Class);

impl<T: Send> Deferred<T> {
    /// For a graph or an instance.
    pub fn new(value: T) -> Self {
        Self(Some(value), Class::Graph)
    }

    /// For a value whose drop never waits for the device.
    pub fn quick(value: T) -> Self {
        Self(Some(value), Class::Quick)
    }
}

impl<T: Send> Deref for Deferred<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("the value is taken only on drop")
    }
}

impl<T: Send> Drop for Deferred<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        defer(Box::new(move || drop(value)), self.1);
    }
}
