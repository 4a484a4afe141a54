//! Telling the garbage collector of memory that it cannot see, so that dropped objects bring a collection on.

use std::cell::Cell;

use magnus::Ruby;

/// Bytes that count as Ruby's own until this is dropped. Make and drop it only under the GVL.
#[derive(Default)]
pub struct MemoryPressure(Cell<isize>);

impl MemoryPressure {
    /// It may collect, so no Rust lock may be held.
    pub fn of_bytes(ruby: &Ruby, bytes: usize) -> Self {
        ruby.gc_adjust_memory_usage(bytes as isize);
        // Ruby compares its total with its limit only when it calls malloc, which a loop may never do.
        // SAFETY: the GVL is held, and the block is freed at once.
        let _ = magnus::rb_sys::protect(|| unsafe {
            rb_sys::ruby_xfree(rb_sys::ruby_xmalloc(1));
            rb_sys::Qnil.into()
        });
        Self(Cell::new(bytes as isize))
    }

    pub fn release(&self) {
        let bytes = self.0.take();
        if bytes != 0 {
            // SAFETY: the GVL is held, and a decrease never starts a collection.
            unsafe { rb_sys::rb_gc_adjust_memory_usage(-bytes as _) };
        }
    }
}

impl Drop for MemoryPressure {
    fn drop(&mut self) {
        self.release();
    }
}
