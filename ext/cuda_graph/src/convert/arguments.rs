//! A kernel's arguments, and the values of params.

use engine::op::{Argument, Arguments, Condition, Leaf, LeafRef, Param, Scalar};
use engine::{Buffer, Kernel, Name, Number, bail};
use magnus::prelude::*;
use magnus::{RArray, RString, Ruby, Value};
use smallvec::SmallVec;

use super::aggregates::{AggregateReader, from_aggregate, is_aggregate};
use super::collections::{hash, walk};
use super::numbers::try_number;
use super::{each, from_number, name};
use crate::error::{Failure, Result, class_name};
use crate::gc::{InUse, NoGc, ToRuby};

/// `None` for a Hash, an Array or a Complex, which cannot be borrowed. `kernel` and `index` are only for messages.
pub fn borrow_argument<'a>(
    no_gc: &'a NoGc,
    value: Value,
    kernel: &Kernel,
    index: usize,
) -> Result<Option<LeafRef<'a>>> {
    try_leaf(no_gc, value).map_err(|error| about_argument(error, Some(kernel), index))
}

pub(super) fn try_leaf(no_gc: &NoGc, value: Value) -> Result<Option<LeafRef<'_>>> {
    Ok(Some(if let Some(buffer) = no_gc.borrow::<Buffer>(value)? {
        LeafRef::Buffer(buffer)
    } else if let Some(number) = try_number(value) {
        LeafRef::Scalar(number.into())
    } else if value.is_nil() {
        LeafRef::Null
    } else if let Some(string) = RString::from_value(value) {
        LeafRef::Bytes(no_gc.bytes(string))
    } else if let Some(param) = no_gc.borrow::<Param>(value)? {
        LeafRef::Scalar((*param).into())
    } else if let Some(condition) = no_gc.borrow::<Condition>(value)? {
        LeafRef::Condition(*condition)
    } else if is_aggregate(value) {
        return Ok(None);
    } else {
        let wanted = "a Buffer, a number, true, false, nil, a Hash, an Array or a packed String";
        bail!(Type, "must be {wanted}, not {}", class_name(value))
    }))
}

/// Copies the arguments of a launch.
pub fn copy_arguments(args: &[Value], kernel: &Kernel) -> Result<Arguments> {
    let mut reader = AggregateReader::default();
    args.iter().enumerate().map(|(index, arg)| copy_argument(&mut reader, *arg, Some(kernel), index)).collect()
}

/// The value of `args:`.
pub fn arguments(args: Value) -> Result<Arguments> {
    let Some(args) = RArray::from_value(args) else { bail!(Type, "args: must be an Array, not {}", class_name(args)) };
    let mut reader = AggregateReader::default();
    each(args, |index, arg| copy_argument(&mut reader, arg, None, index))
}

fn copy_argument(
    reader: &mut AggregateReader,
    value: Value,
    kernel: Option<&Kernel>,
    index: usize,
) -> Result<Argument> {
    // SAFETY: the leaf is copied as soon as it is borrowed.
    let leaf = try_leaf(&unsafe { NoGc::begin() }, value).map(|leaf| leaf.map(Leaf::from));
    let argument = leaf.and_then(|leaf| match leaf {
        Some(leaf) => Ok(Argument::Leaf(leaf)),
        None => Ok(Argument::Aggregate(reader.read(value)?.into())),
    });
    argument.map_err(|error| about_argument(error, kernel, index))
}

#[cold]
fn about_argument(error: Failure, kernel: Option<&Kernel>, index: usize) -> Failure {
    let name = kernel.map(|kernel| format!("{}: ", kernel.name())).unwrap_or_default();
    error.about(format_args!("{name}argument {}", index + 1))
}

pub fn from_argument(ruby: &Ruby, argument: Argument) -> Result<Value> {
    match argument {
        Argument::Leaf(leaf) => Ok(from_leaf(ruby, leaf)),
        Argument::Aggregate(aggregate) => from_aggregate(ruby, *aggregate),
    }
}

pub(super) fn from_leaf(ruby: &Ruby, leaf: Leaf) -> Value {
    match leaf {
        Leaf::Null => ruby.qnil().as_value(),
        Leaf::Scalar(scalar) => from_scalar(ruby, scalar),
        Leaf::Bytes(bytes) => ruby.str_from_slice(&bytes).as_value(),
        Leaf::Buffer(buffer) => buffer.into_ruby(ruby),
        Leaf::Condition(condition) => condition.into_ruby(ruby),
    }
}

pub fn scalar(value: Value, what: &str) -> Result<Scalar> {
    if let Some(number) = try_number(value) {
        return Ok(number.into());
    }
    match InUse::<Param>::find(value)? {
        Some(param) => Ok((*param).into()),
        None => bail!(Type, "{what} must be a number or a param, not {}", class_name(value)),
    }
}

pub fn from_scalar(ruby: &Ruby, Scalar { number, param }: Scalar) -> Value {
    param.map_or_else(|| from_number(ruby, number), |name| Param { name, default: number }.into_ruby(ruby))
}

/// What is given to `set` and to `launch(params:)`.
pub fn params(values: Value) -> Result<SmallVec<[(Name, Number); 4]>> {
    let (values, mut params) = (hash(values, "params:")?, SmallVec::new());
    let add = |key, given| {
        let name = name(key, "a param's name")?;
        match try_number(given) {
            Some(number) => params.push((name, number)),
            None => bail!(Type, "param :{name} must be a number, not {}", class_name(given)),
        }
        Ok(())
    };
    // SAFETY: reading a name or a number calls none of the user's code.
    unsafe { walk(values, add) }.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    Ok(params)
}
