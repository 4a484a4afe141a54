//! Named tensors, in and out.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::buffer_dtype;
use super::reader::Reader;
use super::upload::upload;
use super::writer::{self, Contents, Entry};
use crate::queue::retry_after_gc;
use crate::{Buffer, Caller, Device, Result};

/// The header's own entry.
const RESERVED: &str = "__metadata__";

pub fn load<C: Caller>(caller: &C, path: &Path, device: Device) -> Result<Vec<(String, Buffer)>, C::Error> {
    retry_after_gc(caller, || {
        let path = path.to_owned();
        caller.on_worker(move || read(&Reader::open(&path)?, device))
    })
}

fn read(reader: &Reader, device: Device) -> Result<Vec<(String, Buffer)>> {
    let tensors = reader.tensors();
    let mut wanted = Vec::with_capacity(tensors.len());
    for (name, tensor) in &tensors {
        let Some(dtype) = buffer_dtype(tensor.dtype) else {
            let stored = tensor.dtype;
            return Err(reader.refusal(format_args!(
                "has the tensor {name:?} as {stored}, which no Buffer holds; convert it, or store its bytes as U8"
            )));
        };
        wanted.push(((tensor.data_offsets.1 - tensor.data_offsets.0) / dtype.size(), dtype));
    }
    let buffers = Buffer::allocate_all(device, &wanted)?;
    let positions = tensors.iter().map(|(_, tensor)| reader.position(tensor));
    upload(reader, device, &Vec::from_iter(buffers.iter().zip(positions)))?;
    Ok(tensors.into_iter().map(|(name, _)| name).zip(buffers).collect())
}

/// Reads only the header.
pub fn shapes<C: Caller>(caller: &C, path: &Path) -> Result<Vec<(String, Vec<usize>)>, C::Error> {
    let path = path.to_owned();
    caller.on_worker(move || {
        Ok(Reader::open(&path)?.tensors().into_iter().map(|(name, tensor)| (name, tensor.shape.clone())).collect())
    })
}

/// A buffer that has no shape has one dimension.
pub fn save<C: Caller>(
    caller: &C,
    path: &Path,
    buffers: Vec<(String, Buffer)>,
    mut shapes: HashMap<String, Vec<usize>>,
) -> Result<(), C::Error> {
    let (mut names, mut entries) = (HashSet::new(), Vec::new());
    for (name, buffer) in buffers {
        buffer.check_real()?;
        if name == RESERVED {
            bail!(Argument, "a tensor cannot be named {RESERVED}, which the format keeps for itself");
        }
        if !names.insert(name.clone()) {
            bail!(Argument, "two buffers are named {name:?}");
        }
        let shape = shapes.remove(&name).unwrap_or_else(|| vec![buffer.length()]);
        if shape.iter().copied().try_fold(1, usize::checked_mul) != Some(buffer.length()) {
            bail!(Argument, "the shape {shape:?} does not suit {name:?}, which is {buffer}");
        }
        entries.push(Entry { name, shape, contents: Contents::Buffer(buffer) });
    }
    if let Some(name) = shapes.keys().min() {
        bail!(Argument, "shapes: has {name:?}, but no buffer has that name");
    }
    for entry in &entries {
        if let Contents::Buffer(buffer) = &entry.contents {
            buffer.wait_for_users(caller)?;
        }
    }
    writer::write(caller, path, None, entries)
}
