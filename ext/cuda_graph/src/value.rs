//! What a verb can be given: arguments, params, conditions, shapes and labels.

use engine::graph::{Label, Test};
use engine::work::{self, Arguments, Condition, Extent, Name, Scalar, Shape};
use engine::{Kernel, bail};
use magnus::prelude::*;
use magnus::{DataTypeFunctions, RArray, RModule, RObject, RString, Ruby, Symbol, TypedData, Value};

use crate::buffer::{self, BufferClaim};
use crate::claim::{self, Native, cast, find, this};
use crate::convert::{self, class_name, optional};
use crate::error::Result;
use crate::still::Still;

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    claim::define::<NativeParam>(native, "Param")?;
    claim::define::<NativeCondition>(native, "Condition")?;
    functions!(native; param_new(name, default), param_fields(param), condition_new(default), condition_fields(condition))
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Param", free_immediately)]
struct NativeParam(Scalar);

impl DataTypeFunctions for NativeParam {}

impl Native for NativeParam {
    const NAME: &str = "Param";
}

#[derive(TypedData)]
#[magnus(class = "CudaGraph::Native::Condition", free_immediately)]
struct NativeCondition(Condition);

impl DataTypeFunctions for NativeCondition {}

impl Native for NativeCondition {
    const NAME: &str = "Condition";
}

fn param_new(ruby: &Ruby, name: Value, default: Value) -> Result<Value> {
    let (name, number) = (param_name(name)?, convert::number(default, "a param's default")?);
    publish_scalar(ruby, Scalar { number, param: Some(name) })
}

fn param_fields(ruby: &Ruby, param: Value) -> Result<(Option<Symbol>, Value)> {
    let Scalar { number, param } = this::<NativeParam>(param)?.0;
    Ok((param.map(|name| ruby.to_symbol(name.as_str())), convert::from_number(ruby, number)))
}

fn condition_new(_: &Ruby, default: Value) -> Result<NativeCondition> {
    let default = match convert::number(default, "default:")? {
        engine::Number::Bool(value) => value.into(),
        other => other.count("default:", 0..=u32::MAX.into())? as u32,
    };
    Ok(NativeCondition(Condition::new(default)))
}

fn condition_fields(_: &Ruby, condition: Value) -> Result<(u64, u32)> {
    let Condition { id, default } = this::<NativeCondition>(condition)?.0;
    Ok((id, default))
}

pub fn param_name(name: Value) -> Result<Name> {
    Ok(Name::new(&convert::text(name, "a param's name")?))
}

#[inline]
fn try_scalar(value: Value) -> Option<Scalar> {
    convert::try_number(value).map(Scalar::from).or_else(|| Some(find::<NativeParam>(value)?.0))
}

#[inline]
pub fn scalar(value: Value, what: &str) -> Result<Scalar> {
    try_scalar(value).map_or_else(|| bail!(Type, "{what} must be a number or a param, not {}", class_name(value)), Ok)
}

pub fn publish_scalar(ruby: &Ruby, scalar: Scalar) -> Result<Value> {
    match scalar.param {
        Some(_) => claim::publish(ruby, NativeParam::NAME, NativeParam(scalar)),
        None => Ok(convert::from_number(ruby, scalar.number)),
    }
}

/// `kernel` is only for messages.
pub fn arguments(args: Value, kernel: Option<&Kernel>) -> Result<Arguments> {
    let Some(args) = RArray::from_value(args) else { bail!(Type, "args: must be an Array, not {}", class_name(args)) };
    convert::each(args, |index, arg| argument(arg, kernel, index))
}

pub fn argument(value: Value, kernel: Option<&Kernel>, index: usize) -> Result<work::Value> {
    convert_argument(value).map_err(|error| {
        let name = kernel.map(|kernel| format!("{}: ", kernel.name())).unwrap_or_default();
        error.about(format_args!("{name}argument {}", index + 1))
    })
}

/// `None` for what a draft cannot hold, and for a destroyed buffer.
#[inline(always)]
pub fn plain_argument(still: &Still, value: Value) -> Option<work::Argument<'_>> {
    if RObject::from_value(value).is_some() {
        still.native::<BufferClaim>(value)?.lend(still).map(work::Argument::Buffer)
    } else if let Some(number) = convert::plain_number(value) {
        Some(work::Argument::Number(number))
    } else if let Some(string) = RString::from_value(value) {
        Some(work::Argument::Bytes(still.bytes(string)))
    } else {
        value.is_nil().then_some(work::Argument::Null)
    }
}

fn convert_argument(value: Value) -> Result<work::Value> {
    let native = crate::natives::of(value);
    Ok(if let Some(buffer) = cast::<BufferClaim>(native) {
        work::Value::Buffer(buffer.get()?)
    } else if let Some(number) = convert::try_number(value) {
        work::Value::Scalar(number.into())
    } else if let Some(param) = cast::<NativeParam>(native) {
        work::Value::Scalar(param.0)
    } else if value.is_nil() {
        work::Value::Null
    } else if RString::from_value(value).is_some() {
        work::Value::Bytes(convert::bytes(value, "a struct")?.into())
    } else if let Some(condition) = cast::<NativeCondition>(native) {
        work::Value::Condition(condition.0)
    } else {
        bail!(Type, "must be a Buffer, a number, true, false, nil or a packed String, not {}", class_name(value))
    })
}

pub fn publish_argument(ruby: &Ruby, value: &work::Value) -> Result<Value> {
    match value {
        work::Value::Null => Ok(ruby.qnil().as_value()),
        work::Value::Scalar(scalar) => publish_scalar(ruby, *scalar),
        work::Value::Bytes(bytes) => Ok(ruby.str_from_slice(bytes).as_value()),
        work::Value::Buffer(buffer) => buffer::publish(ruby, buffer),
        work::Value::Condition(condition) => claim::publish(ruby, NativeCondition::NAME, NativeCondition(*condition)),
    }
}

#[inline]
pub fn shape([grid, block, threads, shared_memory]: [Value; 4]) -> Result<Shape> {
    if RArray::from_value(threads).is_some() {
        bail!(Type, "threads: covers one dimension, so it cannot be an Array; for more, give grid: and block:");
    }
    let single = |value, what| optional(value).map(|value| scalar(value, what)).transpose();
    let (grid, block) = (extent(grid, "grid:")?, extent(block, "block:")?);
    Ok(Shape {
        grid,
        block,
        threads: single(threads, "threads:")?,
        shared_memory: single(shared_memory, "shared_memory:")?,
    })
}

#[inline]
fn extent(value: Value, what: &str) -> Result<Extent> {
    match RArray::from_value(value) {
        Some(sizes) if sizes.is_empty() => bail!(Argument, "{what} needs at least one dimension"),
        Some(sizes) => convert::each(sizes, |_, size| scalar(size, what)),
        None if value.is_nil() => Ok(Extent::new()),
        None => Ok(Extent::from_buf([scalar(value, what)?])),
    }
}

pub fn test(value: Value) -> Result<Test> {
    match (find::<BufferClaim>(value), find::<NativeCondition>(value)) {
        (Some(buffer), _) => Ok(Test::Buffer(buffer.get()?)),
        (_, Some(condition)) => Ok(Test::Condition(condition.0)),
        _ => bail!(
            Type,
            "a condition is read on the device, so it must be a buffer of 1 int32 or a Condition, not {}",
            class_name(value)
        ),
    }
}

pub fn publish_test(ruby: &Ruby, test: &Test) -> Result<Value> {
    match test {
        Test::Buffer(buffer) => buffer::publish(ruby, buffer),
        Test::Condition(condition) => publish_argument(ruby, &work::Value::Condition(*condition)),
    }
}

#[inline(always)]
pub fn label(value: Value) -> Result<Option<Label>> {
    if value.is_nil() { Ok(None) } else { given_label(value) }
}

fn given_label(value: Value) -> Result<Option<Label>> {
    let text = convert::text(value.funcall("to_s", ())?, "a label")?.into();
    Ok(Some(Label { text, is_symbol: Symbol::from_value(value).is_some() }))
}

pub fn publish_label(ruby: &Ruby, label: &Label) -> Result<Value> {
    let text = ruby.str_new(&label.text);
    Ok(if label.is_symbol { text.funcall("to_sym", ())? } else { text.as_value() })
}
