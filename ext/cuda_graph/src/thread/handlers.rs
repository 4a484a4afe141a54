//! Telling whether the caller is a finalizer or a trap handler. Ruby runs those in the middle of whichever Fiber it
//! finds, and has no call that says so.

use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::value::Opaque;
use magnus::{Class, Module, RClass, RString, Ruby, Value};
use rb_sys::VALUE;

use crate::define::{Defined, Modules};
use crate::error::Result;

/// The methods written in C that collect garbage. The others are written in [`GC_FILE`].
const GC_METHODS: [&[u8]; 3] = [b"compact", b"verify_compaction_references", b"warmup"];
const GC_FILE: &[u8] = b"<internal:gc>";

/// A Mutex that is locked only for an instant, with no thread switch between.
static PROBE: OnceLock<Opaque<Value>> = OnceLock::new();

/// The last Fiber that was seen outside any `GC.start`, and the number of collections until then. Used under the GVL.
static OUTSIDE_FIBER: AtomicU64 = AtomicU64::new(0);
static OUTSIDE_COLLECTIONS: AtomicUsize = AtomicUsize::new(0);

pub fn init(modules: Modules) -> Defined {
    let ruby = Ruby::get_with(modules.gem);
    let mutex = ruby.class_thread().const_get::<_, RClass>("Mutex")?.new_instance(())?;
    ruby.gc_register_mark_object(mutex);
    PROBE.get_or_init(|| mutex.into());
    functions!(modules; in_handler())
}

pub fn in_handler(ruby: &Ruby) -> Result<bool> {
    Ok(is_trap_context(ruby)? || is_inside_gc_call())
}

/// That covers trap handlers, and the finalizers of a collection that Ruby began by itself. No Mutex can be locked
/// there.
fn is_trap_context(ruby: &Ruby) -> Result<bool> {
    let mutex = ruby.get_inner(*PROBE.get().expect("it is set at load")).as_raw();
    // SAFETY: the GVL is held, it is a live Mutex, and `protect` catches what is raised.
    match protect(|| unsafe { rb_sys::rb_mutex_unlock(rb_sys::rb_mutex_lock(mutex)) }) {
        Ok(_) => Ok(false),
        Err(error) if error.is_kind_of(ruby.exception_thread_error()) => Ok(true),
        Err(interrupt) => Err(interrupt.into()),
    }
}

/// `GC.start` and its like run finalizers before they return. Each such call counts as a collection first, so the
/// stack needs another look only when the count has changed.
fn is_inside_gc_call() -> bool {
    // SAFETY: the GVL is held, and the Fiber is only compared.
    let (fiber, collections) = unsafe { (rb_sys::rb_fiber_current(), rb_sys::rb_gc_count() as usize) };
    if (OUTSIDE_FIBER.load(Relaxed), OUTSIDE_COLLECTIONS.load(Relaxed)) == (fiber, collections) {
        return false;
    }
    let is_inside = frames().into_iter().any(is_gc_call);
    if !is_inside {
        OUTSIDE_FIBER.store(fiber, Relaxed);
        OUTSIDE_COLLECTIONS.store(collections, Relaxed);
    }
    is_inside
}

/// This Fiber's whole stack. The collector does not see the result, so it is good only until Ruby allocates.
fn frames() -> Vec<VALUE> {
    let mut frames = vec![0; 128];
    loop {
        // SAFETY: the GVL is held, `frames` has the room that is stated, and lines are optional.
        let count = unsafe { rb_sys::rb_profile_frames(0, frames.len() as _, frames.as_mut_ptr(), null_mut()) };
        if (count as usize) < frames.len() {
            frames.truncate(count as usize);
            return frames;
        }
        frames.resize(frames.len() * 4, 0);
    }
}

fn is_gc_call(frame: VALUE) -> bool {
    // SAFETY: the frame is on this Fiber's stack, neither function allocates, and the bytes are compared at once.
    unsafe {
        let text = |value| RString::from_value(Value::from_raw(value));
        match text(rb_sys::rb_profile_frame_path(frame)) {
            Some(path) => path.as_slice() == GC_FILE,
            None => {
                text(rb_sys::rb_profile_frame_method_name(frame)).is_some_and(|it| GC_METHODS.contains(&it.as_slice()))
            }
        }
    }
}
