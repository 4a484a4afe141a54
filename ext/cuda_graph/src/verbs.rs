//! The verbs. Each makes one operation and hands it to a sink: a stream queues it and is returned; a
//! cursor, or a pair of a graph and its `after:`, adds it as a node, which is returned.

use engine::graph::{Addition, Flow, Note, Operation};
use engine::queue::host::Block;
use engine::work::{self, Launch, Work};
use engine::{Buffer, Placement, bail};
use magnus::prelude::*;
use magnus::{RArray, RModule, Ruby, Value};

use crate::buffer::BufferClaim;
use crate::capture::NativeCursor;
use crate::claim::{find, this};
use crate::error::Result;
use crate::graph::GraphClaim;
use crate::{
    buffer, convert, device, event, graph, gvl, host, location, node, place, program, releasing, roots, stream, value,
    waiting,
};

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    functions!(native;
        add_kernel(sink, label, kernel, args, grid, block, threads, shared_memory), add_memcpy(sink, label, from, to),
        add_memset(sink, label, buffer, value), add_gemm(sink, label, values),
        add_empty(sink, label), add_host(sink, label, block), add_child(sink, label, graph),
        add_if(sink, label, condition, otherwise), add_while(sink, label, condition), add_switch(sink, label, condition, count),
        add_alloc(sink, label, length, dtype, device), add_free(sink, label, buffer), add_record(sink, label, event),
        add_wait(sink, label, event),
    )
}

#[inline]
fn submit(ruby: &Ruby, sink: Value, label: Value, addition: Addition) -> Result<Value> {
    let note =
        || Ok::<_, crate::error::Failure>(Note { label: value::label(label)?, location: location::caller(ruby) });
    if let Some(cursor) = find::<NativeCursor>(sink) {
        let id = cursor.record(ruby, addition, note()?)?;
        return Ok(place::new_node(ruby, &cursor.graph(ruby), id));
    }
    if let Some(pair) = RArray::from_value(sink) {
        graph::check_not_frozen(pair.entry(0)?)?;
        let graph = this::<GraphClaim>(pair.entry(0)?)?;
        let id = graph.get()?.add(addition, note()?, &node::references(pair.entry(1)?)?)?;
        return Ok(place::new_node(ruby, &graph, id));
    }
    let Addition::Operation(operation) = addition else { bail!(Capture, "control flow exists only inside a capture") };
    let stream = stream::unwrap(ruby, sink)?;
    waiting::for_room(ruby, &stream)?;
    if matches!(operation, Operation::Host(_)) {
        host::start_dispatcher(ruby)?;
        gvl::slowly(ruby, || stream.enqueue(operation))?;
    } else if matches!(operation, Operation::Work(Work::Gemm(_))) {
        // It may allocate a workspace, and cuBLAS may load kernels.
        releasing::reclaiming(ruby, || gvl::slowly(ruby, || stream.enqueue(operation.clone())))?;
    } else {
        gvl::quickly(ruby, || stream.enqueue(operation))?;
    }
    Ok(sink)
}

#[inline]
pub fn submit_work(ruby: &Ruby, sink: Value, label: Value, work: impl Into<Work>) -> Result<Value> {
    submit(ruby, sink, label, Addition::Operation(Operation::Work(work.into())))
}

#[allow(clippy::too_many_arguments)]
fn add_kernel(
    ruby: &Ruby,
    sink: Value,
    label: Value,
    kernel: Value,
    args: Value,
    grid: Value,
    block: Value,
    threads: Value,
    shared_memory: Value,
) -> Result<Value> {
    let form = program::with_form(kernel, [grid, block, threads, shared_memory], Clone::clone)?;
    let args = value::arguments(args, Some(form.kernel()))?;
    submit_work(ruby, sink, label, Launch::new(form, args)?)
}

/// A buffer, or a snapshot of host data. The snapshot is pinned, since a graph reads it at every replay.
pub fn copy_source(ruby: &Ruby, from: Value, to: &Buffer) -> Result<Buffer> {
    match find::<BufferClaim>(from) {
        Some(buffer) => buffer.get(),
        None => buffer::filled(ruby, from, to.dtype(), to.device(), Placement::Pinned),
    }
}

fn add_memcpy(ruby: &Ruby, sink: Value, label: Value, from: Value, to: Value) -> Result<Value> {
    let to = buffer::unwrap(to, "to:")?;
    submit_work(ruby, sink, label, work::Copy::new(copy_source(ruby, from, &to)?, to)?)
}

fn add_memset(ruby: &Ruby, sink: Value, label: Value, buffer: Value, value: Value) -> Result<Value> {
    let fill = work::Fill::new(buffer::unwrap(buffer, "the buffer")?, value::scalar(value, "the value")?)?;
    submit_work(ruby, sink, label, fill)
}

fn add_gemm(ruby: &Ruby, sink: Value, label: Value, values: Value) -> Result<Value> {
    submit_work(ruby, sink, label, crate::gemm::new(ruby, values)?)
}

fn add_empty(ruby: &Ruby, sink: Value, label: Value) -> Result<Value> {
    submit(ruby, sink, label, Addition::Operation(Operation::Empty))
}

fn add_host(ruby: &Ruby, sink: Value, label: Value, block: Value) -> Result<Value> {
    if block.is_nil() {
        bail!(Argument, "a host node needs a block");
    }
    submit(ruby, sink, label, Addition::Operation(Operation::Host(Block(roots::token_of(block)))))
}

fn add_child(ruby: &Ruby, sink: Value, label: Value, graph: Value) -> Result<Value> {
    let child = graph::unwrap(graph)?;
    let _blocks = graph::blocks_in_transit(&child);
    crate::weight::Weight::of_nodes(ruby, child.peek(engine::graph::Dag::node_count)).leave();
    submit(ruby, sink, label, Addition::Operation(child.embedded()?))
}

fn add_if(ruby: &Ruby, sink: Value, label: Value, condition: Value, otherwise: Value) -> Result<Value> {
    let bodies = 1 + usize::from(otherwise.to_bool());
    submit(ruby, sink, label, Addition::Conditional { flow: Flow::If, test: value::test(condition)?, bodies })
}

fn add_while(ruby: &Ruby, sink: Value, label: Value, condition: Value) -> Result<Value> {
    submit(ruby, sink, label, Addition::Conditional { flow: Flow::While, test: value::test(condition)?, bodies: 1 })
}

fn add_switch(ruby: &Ruby, sink: Value, label: Value, condition: Value, count: Value) -> Result<Value> {
    let bodies = convert::count(count, "the number of arms", 0..=u32::MAX.into())? as usize;
    submit(ruby, sink, label, Addition::Conditional { flow: Flow::Switch, test: value::test(condition)?, bodies })
}

fn add_alloc(ruby: &Ruby, sink: Value, label: Value, length: Value, dtype: Value, device: Value) -> Result<Value> {
    let scratch = Buffer::scratch(device::from_index(device)?, buffer::length(length)?, convert::dtype(dtype)?)?;
    submit(ruby, sink, label, Addition::Operation(Operation::Alloc(scratch)))
}

fn add_free(ruby: &Ruby, sink: Value, label: Value, buffer: Value) -> Result<Value> {
    submit(ruby, sink, label, Addition::Operation(Operation::free(buffer::unwrap(buffer, "the buffer")?)?))
}

fn add_record(ruby: &Ruby, sink: Value, label: Value, event: Value) -> Result<Value> {
    submit(ruby, sink, label, Addition::Operation(Operation::Record(event::unwrap(event)?)))
}

fn add_wait(ruby: &Ruby, sink: Value, label: Value, event: Value) -> Result<Value> {
    submit(ruby, sink, label, Addition::Operation(Operation::Wait(event::unwrap(event)?)))
}
