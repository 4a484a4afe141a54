//! The keywords of a verb or of an update, each converted as the engine's description of it says.

use std::sync::Arc;

use engine::graph::{Label, NodePatch};
use engine::host::Block;
use engine::op::{Condition, Extent, Keyword, Kind, Predicate, Setting, Settings, Type};
use engine::{Buffer, Communicator, Event, Kernel, Number, Placement, bail};
use magnus::prelude::*;
use magnus::{IntoValue, RArray, Ruby, Symbol, Value};

use super::arguments::{arguments, from_argument, from_scalar, scalar};
use super::numbers::try_flag;
use super::{array, count, each, each_pair, host_data, name, optional, text};
use crate::error::{Result, class_name};
use crate::gc::{InUse, Object, ToRuby, Wrapped, roots};
use crate::thread::RubyThread;

/// Settings that are being converted.
struct Conversion {
    settings: Settings,
    /// A source that is not a buffer, and the keyword that gives its dtype. It waits until that one is known.
    host_data: Option<(&'static Keyword, &'static str, Value)>,
}

impl Conversion {
    fn with_capacity(keywords: usize) -> Self {
        Self { settings: Settings::with_capacity(keywords), host_data: None }
    }

    fn add(&mut self, keyword: &'static Keyword, value: Value) -> Result<()> {
        match keyword.type_ {
            Type::Source { like } if Object::<<Buffer as Wrapped>::Class>::find(value).is_none() => {
                self.host_data = Some((keyword, like, value));
                Ok(())
            }
            _ => add_setting(&mut self.settings, keyword, value),
        }
    }

    /// `current` is what the node has now, if these are changes to one.
    fn finish(mut self, ruby: &RubyThread, current: &Settings) -> Result<Settings> {
        if let Some((keyword, like, data)) = self.host_data
            && let Some(Setting::Buffer(like)) = self.settings.get(like).or(current.get(like))
        {
            // The snapshot is pinned, since a graph reads it at every replay.
            let snapshot = host_data::to_buffer(ruby, data, like.dtype(), like.device(), Placement::Pinned)?;
            self.settings.push(keyword.name, Setting::Buffer(snapshot));
        }
        Ok(self.settings)
    }
}

/// What a verb is given: a value for each of the keywords of `kind`, in their order.
pub fn settings(ruby: &RubyThread, kind: &Kind, values: &[Value]) -> Result<Settings> {
    if values.len() != kind.keywords.len() {
        bail!(Argument, "work of type :{} takes {} values, not {}", kind.name, kind.keywords.len(), values.len());
    }
    let mut conversion = Conversion::with_capacity(values.iter().filter(|value| !value.is_nil()).count());
    for (keyword, value) in kind.keywords.iter().zip(values) {
        // New work has nothing that nil would put back to its default.
        if !(value.is_nil() && matches!(keyword.type_, Type::OptionalCount { .. } | Type::OptionalBuffer)) {
            conversion.add(keyword, *value)?;
        }
    }
    conversion.finish(ruby, &Settings::default())
}

/// What `Node#update` and `update_node` are given, for a node of `kind` that has `current`.
pub fn node_patch(
    ruby: &RubyThread,
    (kind, current): (&Kind, Settings),
    changes: Value,
    block: Value,
) -> Result<NodePatch> {
    let (mut conversion, mut new_label) = (Conversion::with_capacity(0), None);
    each_pair(changes, "the changes", |key, value| match name(key, "a keyword")?.as_str() {
        "label" => label(value).map(|it| new_label = Some(it)),
        other => conversion.add(kind.keyword(other)?, value),
    })?;
    let settings = conversion.finish(ruby, &current)?;
    settings.load_types(ruby, &current)?;
    Ok(NodePatch { settings, label: new_label, block: optional(block).map(|block| Block(roots::token_of(block))) })
}

/// Adds nothing for an option that is nil.
pub(super) fn add_setting(settings: &mut Settings, keyword: &Keyword, value: Value) -> Result<()> {
    let what = keyword.role;
    let setting = match keyword.type_ {
        Type::Extent | Type::OptionalScalar if value.is_nil() => return Ok(()),
        Type::OptionalCount { .. } | Type::OptionalBuffer | Type::Removable(_) if value.is_nil() => Setting::Nil,
        Type::Removable(&type_) => return add_setting(settings, &Keyword { type_, ..*keyword }, value),
        Type::Scalar | Type::OptionalScalar => Setting::Scalar(scalar(value, what)?),
        Type::Extent => Setting::Extent(extent(value, what)?),
        Type::Count { max } => Setting::Scalar(Number::Signed(count(value, what, 0..=max.into())? as i64).into()),
        Type::OptionalCount { max } => Setting::Scalar(Number::Signed(count(value, what, 0..=max)? as i64).into()),
        Type::Flag => match try_flag(value) {
            Some(flag) => Setting::Scalar(Number::Bool(flag).into()),
            None => bail!(Type, "{what} must be true or false, not {}", class_name(value)),
        },
        Type::Buffer | Type::OptionalBuffer | Type::Source { .. } => {
            Setting::Buffer(InUse::<Buffer>::expect(value, what)?.clone())
        }
        Type::Kernel => Setting::Kernel(InUse::<Kernel>::expect(value, what)?.clone()),
        Type::Event => Setting::Event(InUse::<Event>::expect(value, what)?.clone()),
        Type::Communicator => Setting::Communicator(InUse::<Communicator>::expect(value, what)?.clone()),
        Type::OneOf(names) => Setting::Symbol(one_of(names, value, what)?),
        Type::Arguments => Setting::Arguments(arguments(value)?.into()),
        Type::Predicate => Setting::Predicate(predicate(value)?),
    };
    settings.push(keyword.name, setting);
    Ok(())
}

pub fn from_setting(ruby: &Ruby, setting: Setting) -> Result<Value> {
    Ok(match setting {
        Setting::Nil => ruby.qnil().as_value(),
        Setting::Scalar(scalar) => from_scalar(ruby, scalar),
        Setting::Extent(sizes) => array(ruby, sizes, |size| Ok(from_scalar(ruby, size)))?.as_value(),
        Setting::Buffer(buffer) | Setting::Predicate(Predicate::Buffer(buffer)) => buffer.into_ruby(ruby),
        Setting::Predicate(Predicate::Condition(condition)) => condition.into_ruby(ruby),
        Setting::Kernel(kernel) => kernel.into_ruby(ruby),
        Setting::Event(event) => event.into_ruby(ruby),
        Setting::Communicator(communicator) => communicator.into_ruby(ruby),
        Setting::Arguments(args) => array(ruby, *args, |arg| from_argument(ruby, arg))?.as_value(),
        Setting::Symbol(name) => ruby.to_symbol(name).into_value_with(ruby),
        Setting::List(items) => array(ruby, items, |item| from_setting(ruby, item))?.as_value(),
    })
}

fn one_of(names: &[&'static str], value: Value, what: &str) -> Result<&'static str> {
    let Some(given) = Symbol::from_value(value).map(|_| text(value, what)).transpose()? else {
        bail!(Type, "{what} must be a Symbol, not {}", class_name(value))
    };
    let known = names.iter().copied().find(|known| *known == given);
    known.map_or_else(|| bail!(Argument, "{what} must be one of :{}, not :{given:.200}", names.join(", :")), Ok)
}

fn extent(value: Value, what: &str) -> Result<Extent> {
    match RArray::from_value(value) {
        Some(sizes) if sizes.is_empty() => bail!(Argument, "{what} needs at least one dimension"),
        Some(sizes) => each(sizes, |_, size| scalar(size, what)),
        None => Ok(Extent::from_buf([scalar(value, what)?])),
    }
}

pub fn predicate(value: Value) -> Result<Predicate> {
    match (InUse::<Buffer>::find(value)?, InUse::<Condition>::find(value)?) {
        (Some(buffer), _) => Ok(Predicate::Buffer(buffer.clone())),
        (_, Some(condition)) => Ok(Predicate::Condition(*condition)),
        _ => bail!(
            Type,
            "a condition is read on the device, so it must be a buffer of 1 int32 or a Condition, not {}",
            class_name(value)
        ),
    }
}

#[inline]
pub fn label(value: Value) -> Result<Option<Arc<Label>>> {
    let Some(value) = optional(value) else { return Ok(None) };
    let text = text(value.funcall("to_s", ())?, "a label")?.into();
    Ok(Some(Label { text, is_symbol: Symbol::from_value(value).is_some() }.into()))
}

pub fn from_label(ruby: &Ruby, label: &Label) -> Result<Value> {
    let text = ruby.str_new(&label.text);
    Ok(if label.is_symbol { text.funcall("to_sym", ())? } else { text.as_value() })
}
