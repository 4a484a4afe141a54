//! `Param` and `Condition`, which stand for values that a graph supplies.

use engine::Number;
use engine::op::{Condition, Param};
use magnus::{DataTypeFunctions, Ruby, Symbol, TypedData, Value};

use crate::convert;
use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::{Destroyable, InUse, Object, ToRuby, define_class};

pub fn init(modules: Modules) -> Defined {
    define_class::<ParamData>(modules.gem)?;
    define_class::<ConditionData>(modules.gem)?;
    functions!(modules;
        param_new(name, default), param_initialize_copy(param, original), param_fields(param),
        condition_initialize(condition, default), condition_initialize_copy(condition, original),
        condition_fields(condition),
    )
}

#[derive(DataTypeFunctions, TypedData, derive_more::From)]
#[magnus(class = "CudaGraph::Param", free_immediately)]
#[from(Param)]
pub struct ParamData(Destroyable<Param>);

class!(ParamData, "Param", "the param", 0: Param);

#[derive(DataTypeFunctions, TypedData, derive_more::From)]
#[magnus(class = "CudaGraph::Condition", free_immediately)]
#[from(Condition)]
pub struct ConditionData(Destroyable<Condition>);

class!(ConditionData, "Condition", "the condition", 0: Condition);

fn param_new(ruby: &Ruby, name: Value, default: Value) -> Result<Value> {
    let name = convert::name(name, "a param's name")?;
    Ok(Param { name, default: convert::number(default, "a param's default")? }.into_ruby(ruby))
}

fn param_initialize_copy(_: &Ruby, object: Value, original: InUse<Param>) -> Result<()> {
    Object::initialize(object, ParamData::from(*original))
}

fn param_fields(ruby: &Ruby, param: InUse<Param>) -> Result<(Symbol, Value)> {
    Ok((ruby.to_symbol(param.name.as_str()), convert::from_number(ruby, param.default)))
}

fn condition_initialize(_: &Ruby, object: Value, default: Value) -> Result<()> {
    let default = match convert::number(default, "default:")? {
        Number::Bool(value) => value.into(),
        other => other.count("default:", 0..=u32::MAX.into())? as u32,
    };
    Object::initialize(object, ConditionData::from(Condition::new(default)))
}

fn condition_initialize_copy(_: &Ruby, object: Value, original: InUse<Condition>) -> Result<()> {
    Object::initialize(object, ConditionData::from(*original))
}

fn condition_fields(_: &Ruby, condition: InUse<Condition>) -> Result<(u64, u32)> {
    Ok((condition.id, condition.default))
}
