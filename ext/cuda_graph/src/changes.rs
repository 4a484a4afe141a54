//! The keywords of `Node#update` and `GraphExecutable#update_node`.

use engine::graph::Update;
use engine::queue::host::Block;
use engine::{Buffer, bail};
use magnus::prelude::*;
use magnus::{Ruby, Value};

use crate::convert;
use crate::error::Result;
use crate::{buffer, event, gemm, pairs, program, roots, value, verbs};

/// `copy_target` gives the buffer that the node writes now, if it is a copy.
pub fn update(
    ruby: &Ruby,
    changes: Value,
    block: Value,
    copy_target: impl FnOnce() -> Result<Option<Buffer>>,
) -> Result<Update> {
    let block = convert::optional(block).map(|block| Block(roots::token_of(block)));
    let mut update = Update { block, ..Update::default() };
    let nil = ruby.qnil().as_value();
    let (mut shape, mut from) = ([nil; 4], None);
    pairs::each(changes, "the changes", |keyword, given| {
        match convert::text(keyword, "a keyword")?.as_str() {
            "label" => update.label = Some(value::label(given)?),
            "kernel" => update.work.kernel = Some(program::unwrap_kernel(given)?),
            "args" => update.work.args = Some(value::arguments(given, None)?),
            "grid" => shape[0] = given,
            "block" => shape[1] = given,
            "threads" => shape[2] = given,
            "shared_memory" => shape[3] = given,
            "from" => from = Some(given),
            "to" => update.work.to = Some(buffer::unwrap(given, "to:")?),
            "buffer" => update.work.buffer = Some(buffer::unwrap(given, "buffer:")?),
            "value" => update.work.value = Some(value::scalar(given, "value:")?),
            "condition" => update.test = Some(value::test(given)?),
            "event" => update.event = Some(event::unwrap(given)?),
            other => gemm::change(&mut update.work.gemm, other, given)?,
        }
        Ok(())
    })?;
    update.work.shape = value::shape(shape)?;
    if let Some(from) = from {
        let Some(to) = update.work.to.clone().map_or_else(copy_target, |to| Ok(Some(to)))? else {
            bail!(Argument, "only a node of type :memcpy has a from: to update");
        };
        update.work.from = Some(verbs::copy_source(ruby, from, &to)?);
    }
    Ok(update)
}
