//! Keeping the Ruby objects that the engine holds from the garbage collector: host blocks, their exceptions, and the
//! owners of wrapped memory.
//!
//! The engine holds each as a bare `VALUE`. Whatever can still use it marks it, and so pins it: a graph, an
//! executable, or, for queued blocks, undelivered exceptions and objects in transit, the one [`Roots`] object.

use std::collections::BTreeMap;

use engine::queue::failures;
use engine::queue::host::{self, Block};
use engine::runtime;
use magnus::gc::Marker;
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::{DataTypeFunctions, RModule, Ruby, TypedData, Value};
use parking_lot::Mutex;

static IN_TRANSIT: Mutex<BTreeMap<u64, Vec<Block>>> = Mutex::new(BTreeMap::new());

pub fn init(ruby: &Ruby, native: RModule) -> Result<(), magnus::Error> {
    crate::claim::define::<Roots>(native, "Roots")?;
    ruby.gc_register_mark_object(ruby.obj_wrap(Roots));
    Ok(())
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Roots", mark)]
struct Roots;

impl DataTypeFunctions for Roots {
    fn mark(&self, marker: &Marker) {
        // This has no write barrier, so every collection marks it, and an incremental one again at its end.
        crate::natives::forget();
        crate::location::forget();
        crate::owner::mark_those_in_use(marker);
        // A forked child runs no block, and these locks may belong to threads that it does not have.
        if !runtime::is_forked() {
            host::each_pending(|block| mark(marker, block));
            failures::each_token(|token| marker.mark(value_of(token)));
            IN_TRANSIT.lock().values().flatten().for_each(|block| mark(marker, *block));
        }
    }
}

/// Keeps Ruby objects alive until it is dropped, on any thread: blocks that are passing from one holder to another,
/// or the owner of wrapped memory.
pub struct Transit(Option<u64>);

impl Transit {
    pub fn new(blocks: Vec<Block>) -> Self {
        Self((!blocks.is_empty()).then(runtime::unique_id).inspect(|id| drop(IN_TRANSIT.lock().insert(*id, blocks))))
    }
}

impl Drop for Transit {
    fn drop(&mut self) {
        self.0.filter(|_| !runtime::is_forked()).inspect(|id| drop(IN_TRANSIT.lock().remove(id)));
    }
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
