//! What a `Node` object holds: its graph and its id there.
//!
//! A capture makes one for every verb, so both are packed into the object's data pointer. Allocating for each would
//! cost more than the call: such blocks outlive the capture, and scatter the heap that the driver then allocates from.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;

use engine::graph::NodeId;
use magnus::prelude::*;
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::value::Opaque;
use magnus::{RClass, RTypedData, Ruby, Value};
use parking_lot::Mutex;
use rb_sys::rbimpl_typeddata_flags::{RUBY_TYPED_FREE_IMMEDIATELY, RUBY_TYPED_WB_PROTECTED};
use rb_sys::{VALUE, rb_data_type_t};
use slab::Slab;

static NODE: OnceLock<NodeType> = OnceLock::new();

/// The graphs that have had nodes. An entry is no root: it is marked, and so pinned, only through a live node.
/// It is locked only under the GVL.
static GRAPHS: Mutex<Slab<VALUE>> = Mutex::new(Slab::new());

struct NodeType {
    class: Opaque<RClass>,
    data_type: rb_data_type_t,
}

// SAFETY: it never changes, and its only pointer to data is to a literal.
unsafe impl Sync for NodeType {}
// SAFETY: as above.
unsafe impl Send for NodeType {}

/// A graph's index in [`GRAPHS`] and the address that is stored there, once it has made a node.
#[derive(Default)]
pub struct Slot(Cell<Option<(usize, VALUE)>>);

impl Slot {
    /// A graph with no live node may have been moved, and then its address is stored again.
    fn index_for(&self, graph: VALUE) -> usize {
        let index = match self.0.get() {
            Some((index, stored)) if stored == graph => return index,
            Some((index, _)) => {
                GRAPHS.lock()[index] = graph;
                index
            }
            None => GRAPHS.lock().insert(graph),
        };
        self.0.set(Some((index, graph)));
        index
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Some((index, _)) = self.0.get() {
            GRAPHS.lock().remove(index);
        }
    }
}

/// Makes `class` that of nodes, and takes away its allocator.
pub fn define(ruby: &Ruby, class: RClass) {
    unsafe extern "C" fn mark(data: *mut c_void) {
        let (graph, _) = unpack(data);
        // SAFETY: Ruby is marking a live node, whose graph has been marked with it ever since it was made.
        unsafe { rb_sys::rb_gc_mark(graph) };
    }

    class.undef_default_alloc_func();
    ruby.gc_register_mark_object(class);
    // SAFETY: all zeros is a type with no functions.
    let mut data_type: rb_data_type_t = unsafe { std::mem::zeroed() };
    data_type.wrap_struct_name = c"CudaGraph::Node".as_ptr();
    data_type.function.dmark = Some(mark);
    data_type.flags = RUBY_TYPED_FREE_IMMEDIATELY as VALUE | RUBY_TYPED_WB_PROTECTED as VALUE;
    NODE.get_or_init(|| NodeType { class: class.into(), data_type });
}

/// `slot` must be that of `graph`.
pub fn new(ruby: &Ruby, graph: Value, slot: &Slot, id: NodeId) -> Value {
    let NodeType { class, data_type } = NODE.get().expect("it is set at load");
    // Ruby does not mark through a null pointer, so indices count from 1 here.
    let data = (slot.index_for(graph.as_raw()) + 1) << 32 | id as usize;
    // SAFETY: the GVL is held, the type is static, and nothing follows `data` as a pointer.
    unsafe { Value::from_raw(rb_sys::rb_data_typed_object_wrap(ruby.get_inner(*class).as_raw(), data as _, data_type)) }
}

/// A node's graph and id; `None` for anything else.
pub fn of(node: Value) -> Option<(Value, NodeId)> {
    let (raw, ours) = (RTypedData::from_value(node)?.as_raw(), &NODE.get()?.data_type);
    // SAFETY: it is typed data, and its pointer is unpacked only if `new` packed it. The node keeps its graph alive.
    unsafe {
        let (graph, id) =
            std::ptr::eq(rb_sys::RTYPEDDATA_TYPE(raw), ours).then(|| unpack(rb_sys::RTYPEDDATA_GET_DATA(raw)))?;
        Some((Value::from_raw(graph), id))
    }
}

fn unpack(data: *mut c_void) -> (VALUE, NodeId) {
    (GRAPHS.lock()[(data as usize >> 32) - 1], data as usize as NodeId)
}
