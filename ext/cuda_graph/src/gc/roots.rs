//! Keeping the Ruby objects that the engine holds from the garbage collector: host blocks, their exceptions, and the
//! owners of wrapped memory.
//!
//! The engine holds each as a bare `VALUE`. Whatever can still use it marks it, and so pins it: a graph, an
//! executable, or, for queued blocks and undelivered exceptions, the one [`Roots`] object.

use std::sync::atomic::{AtomicU64, Ordering};

use engine::host::{self, Block};
use engine::{failures, runtime};
use magnus::gc::Marker;
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::{DataTypeFunctions, Ruby, TypedData, Value};

use super::{define_hidden_class, owner};
use crate::define::{Defined, Modules};

static MARKINGS: AtomicU64 = AtomicU64::new(0);

pub fn init(modules: Modules) -> Defined {
    let ruby = Ruby::get_with(define_hidden_class::<Roots>(modules.native)?);
    ruby.gc_register_mark_object(ruby.wrap(Roots));
    Ok(())
}

/// It has no write barrier, so every collection marks it, and an incremental one again at its end.
#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Roots", mark)]
struct Roots;

class!(Roots, "Roots", "the roots");

impl DataTypeFunctions for Roots {
    fn mark(&self, marker: &Marker) {
        MARKINGS.fetch_add(1, Ordering::Relaxed);
        owner::mark_those_in_use(marker);
        // A forked child runs no block, and these locks may belong to threads that it does not have.
        if !runtime::is_forked() {
            host::each_pending(|block| mark(marker, block));
            failures::each_token(|token| marker.mark(value_of(token)));
        }
    }
}

/// Rises whenever Ruby marks. Until it does, no object's address can become another's.
pub fn markings() -> u64 {
    MARKINGS.load(Ordering::Relaxed)
}

pub fn token_of(value: Value) -> usize {
    value.as_raw() as usize
}

pub fn value_of(token: usize) -> Value {
    // SAFETY: every token came from `token_of` and, as the module comment says, has been marked ever since.
    unsafe { Value::from_raw(token as rb_sys::VALUE) }
}

pub fn mark(marker: &Marker, block: Block) {
    marker.mark(value_of(block.0));
}
