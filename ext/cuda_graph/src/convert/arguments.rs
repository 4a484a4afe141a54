//! A kernel's arguments, and the values of params.

use engine::op::{Argument, ArgumentRef, Arguments, Condition, Param, Scalar};
use engine::{Buffer, Kernel, Name, Number, bail};
use magnus::prelude::*;
use magnus::{RArray, RString, Ruby, Value};
use smallvec::SmallVec;

use super::numbers::try_number;
use super::{each, each_pair, from_number, name};
use crate::error::{Result, class_name};
use crate::gc::{InUse, NoGc, ToRuby};

/// `kernel` and `index` are only for messages.
pub fn borrow_argument<'a>(
    no_gc: &'a NoGc,
    value: Value,
    kernel: Option<&Kernel>,
    index: usize,
) -> Result<ArgumentRef<'a>> {
    try_argument(no_gc, value).map_err(|error| {
        let name = kernel.map(|kernel| format!("{}: ", kernel.name())).unwrap_or_default();
        error.about(format_args!("{name}argument {}", index + 1))
    })
}

fn try_argument(no_gc: &NoGc, value: Value) -> Result<ArgumentRef<'_>> {
    Ok(if let Some(buffer) = no_gc.borrow::<Buffer>(value)? {
        ArgumentRef::Buffer(buffer)
    } else if let Some(number) = try_number(value) {
        ArgumentRef::Scalar(number.into())
    } else if value.is_nil() {
        ArgumentRef::Null
    } else if let Some(string) = RString::from_value(value) {
        ArgumentRef::Bytes(no_gc.bytes(string))
    } else if let Some(param) = no_gc.borrow::<Param>(value)? {
        ArgumentRef::Scalar((*param).into())
    } else if let Some(condition) = no_gc.borrow::<Condition>(value)? {
        ArgumentRef::Condition(*condition)
    } else {
        bail!(Type, "must be a Buffer, a number, true, false, nil or a packed String, not {}", class_name(value))
    })
}

pub fn arguments(args: Value) -> Result<Arguments> {
    let Some(args) = RArray::from_value(args) else { bail!(Type, "args: must be an Array, not {}", class_name(args)) };
    // SAFETY: each argument is copied as soon as it is borrowed.
    each(args, |index, arg| Ok(borrow_argument(&unsafe { NoGc::begin() }, arg, None, index)?.into()))
}

pub fn from_argument(ruby: &Ruby, argument: Argument) -> Value {
    match argument {
        Argument::Null => ruby.qnil().as_value(),
        Argument::Scalar(scalar) => from_scalar(ruby, scalar),
        Argument::Bytes(bytes) => ruby.str_from_slice(&bytes).as_value(),
        Argument::Buffer(buffer) => buffer.into_ruby(ruby),
        Argument::Condition(condition) => condition.into_ruby(ruby),
    }
}

pub fn scalar(value: Value, what: &str) -> Result<Scalar> {
    match (try_number(value), InUse::<Param>::find(value)?) {
        (Some(number), _) => Ok(number.into()),
        (_, Some(param)) => Ok((*param).into()),
        _ => bail!(Type, "{what} must be a number or a param, not {}", class_name(value)),
    }
}

pub fn from_scalar(ruby: &Ruby, Scalar { number, param }: Scalar) -> Value {
    param.map_or_else(|| from_number(ruby, number), |name| Param { name, default: number }.into_ruby(ruby))
}

/// What is given to `set` and to `launch(params:)`.
pub fn params(values: Value) -> Result<SmallVec<[(Name, Number); 4]>> {
    let mut params = SmallVec::new();
    each_pair(values, "params:", |key, given| {
        let name = name(key, "a param's name")?;
        match try_number(given) {
            Some(number) => params.push((name, number)),
            None => bail!(Type, "param :{name} must be a number, not {}", class_name(given)),
        }
        Ok(())
    })?;
    Ok(params)
}
