//! `Safetensors`.

use std::collections::HashMap;

use engine::archive::weights;
use engine::{Buffer, Device, bail};
use magnus::{RArray, RHash, Value};

use super::buffer;
use crate::convert;
use crate::define::{Defined, Modules};
use crate::error::{Result, class_name};
use crate::gc::InUse;
use crate::thread::RubyThread;

pub fn init(modules: Modules) -> Defined {
    functions!(modules; weights_load(path, device), weights_shapes(path), weights_save(path, buffers, shapes))
}

fn weights_load(ruby: &RubyThread, path: Value, device: Device) -> Result<RHash> {
    let tensors = ruby.hash_new();
    for (name, buffer) in weights::load(ruby, &convert::path(path)?, device)? {
        tensors.aset(name, buffer::owning(ruby, &buffer))?;
    }
    Ok(tensors)
}

fn weights_shapes(ruby: &RubyThread, path: Value) -> Result<RHash> {
    let shapes = ruby.hash_new();
    for (name, shape) in weights::shapes(ruby, &convert::path(path)?)? {
        shapes.aset(name, convert::array(ruby, shape, Ok)?)?;
    }
    Ok(shapes)
}

fn weights_save(ruby: &RubyThread, path: Value, buffers: Value, shapes: Value) -> Result<()> {
    let (mut named, mut given) = (Vec::new(), HashMap::new());
    convert::each_pair(buffers, "the buffers", |name, buffer| {
        let name = convert::exact_text(name, "a tensor's name")?;
        let buffer = InUse::<Buffer>::expect(buffer, &format!("the tensor {name:?}"))?;
        named.push((name, buffer.clone()));
        Ok(())
    })?;
    convert::each_pair(shapes, "shapes:", |name, shape| {
        let name = convert::exact_text(name, "a tensor's name")?;
        let Some(sizes) = RArray::from_value(shape) else {
            bail!(Type, "the shape of {name:?} must be an Array, not {}", class_name(shape))
        };
        let size = |_, size| Ok(convert::count(size, "a size in a shape", 0..=i64::MAX as u64)? as usize);
        given.insert(name, convert::each(sizes, size)?);
        Ok(())
    })?;
    weights::save(ruby, &convert::path(path)?, named, given)
}
