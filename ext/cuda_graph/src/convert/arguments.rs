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

/// False if there is a Hash, an Array or a Complex, which cannot be borrowed. `kernel` is only for messages.
pub fn borrow_arguments<'a>(
    no_gc: &'a NoGc,
    args: &[Value],
    kernel: &Kernel,
    borrowed: &mut SmallVec<[LeafRef<'a>; 8]>,
) -> Result<bool> {
    for (index, arg) in args.iter().enumerate() {
        match try_leaf(no_gc, *arg).map_err(|error| about_argument(error, Some(kernel), index))? {
            Some(leaf) => borrowed.push(leaf),
            None => return Ok(false),
        }
    }
    Ok(true)
}

#[inline]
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
pub fn copy_arguments(args: &[Value], kernel: &Kernel, copies: &mut Arguments) -> Result<()> {
    let mut reader = AggregateReader::default();
    args.iter().try_for_each(|arg| copy_argument(&mut reader, *arg, Some(kernel), copies))
}

/// The value of `args:`.
pub fn arguments(args: Value) -> Result<Arguments> {
    let Some(args) = RArray::from_value(args) else { bail!(Type, "args: must be an Array, not {}", class_name(args)) };
    let (mut reader, mut copies) = (AggregateReader::default(), Arguments::new());
    each::<_, ()>(args, |_, arg| copy_argument(&mut reader, arg, None, &mut copies)).map(|()| copies)
}

fn copy_argument(
    reader: &mut AggregateReader,
    value: Value,
    kernel: Option<&Kernel>,
    copies: &mut Arguments,
) -> Result<()> {
    let index = copies.len();
    let about = |error| about_argument(error, kernel, index);
    // SAFETY: the leaf is copied as soon as it is borrowed.
    match try_leaf(&unsafe { NoGc::begin() }, value).map_err(about)? {
        Some(leaf) => copies.push(Argument::Leaf(leaf.into())),
        None => copies.push(Argument::Aggregate(reader.read(value).map_err(about)?.into())),
    }
    Ok(())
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
