//! The values of a verb's keywords, to the file's form and back.

use rustc_hash::FxHashMap;

use super::memories::{LoadedMemories, SavedMemories};
use super::schema::{self, Keywords, Value, View};
use crate::graph::Label;
use crate::op::{
    Aggregate, Argument, Condition, Key, Keyword, Kind, Leaf, Predicate, Scalar, Setting, Settings, Shape, Type,
};
use crate::{Buffer, Device, Error, Kernel, Name, Number, Result};

/// Numbers what the values refer to, as it meets each.
#[derive(Default)]
pub(super) struct Encoder {
    pub memories: SavedMemories,
    pub kernels: Vec<Kernel>,
    kernel_ids: FxHashMap<(u64, usize), usize>,
    conditions: FxHashMap<u64, usize>,
}

/// Names what a value belongs to, for a message.
type User<'a> = &'a dyn Fn() -> String;

impl Encoder {
    pub fn keywords(&mut self, settings: Settings, user: User) -> Result<Keywords> {
        let given = settings.into_iter().filter(|(_, setting)| !matches!(setting, Setting::Nil));
        given.map(|(name, setting)| Ok((name.to_owned(), self.setting(setting, user)?))).collect()
    }

    pub fn predicate(&mut self, predicate: &Predicate, user: User) -> Result<Value> {
        match predicate {
            Predicate::Buffer(buffer) => self.memories.view(buffer, user).map(Value::Buffer),
            Predicate::Condition(condition) => Ok(self.condition(*condition)),
        }
    }

    fn setting(&mut self, setting: Setting, user: User) -> Result<Value> {
        Ok(match setting {
            Setting::Scalar(scalar) => scalar.into(),
            Setting::Extent(sizes) => Value::Array(sizes.into_iter().map(Value::from).collect()),
            Setting::Buffer(buffer) => Value::Buffer(self.memories.view(&buffer, user)?),
            Setting::Kernel(kernel) => Value::Kernel(*self.kernel_ids.entry(kernel.identity()).or_insert_with(|| {
                self.kernels.push(kernel.clone());
                self.kernels.len() - 1
            })),
            Setting::Arguments(args) => {
                let argument = |argument: &Argument| match argument {
                    Argument::Leaf(leaf) => self.leaf(leaf, user),
                    Argument::Aggregate(it) => self.shape(&it.shape, &mut it.leaves.iter(), user),
                };
                Value::Array(args.iter().map(argument).collect::<Result<_>>()?)
            }
            _ => unreachable!("no work that can be saved is made from such a setting"),
        })
    }

    fn shape(&mut self, shape: &Shape, leaves: &mut std::slice::Iter<Leaf>, user: User) -> Result<Value> {
        let mut part = |shape| self.shape(shape, leaves, user);
        Ok(match shape {
            Shape::Hash(fields) => {
                let fields = fields.iter().map(|(it, shape)| Ok((key(&it.name, it.is_symbol), part(shape)?)));
                Value::Hash(fields.collect::<Result<_>>()?)
            }
            Shape::Array(elements) => Value::Array(elements.iter().map(part).collect::<Result<_>>()?),
            Shape::Complex => Value::Complex([part(&Shape::Leaf)?, part(&Shape::Leaf)?].into()),
            Shape::Leaf => self.leaf(leaves.next().expect("an aggregate has a leaf for each in its shape"), user)?,
        })
    }

    fn leaf(&mut self, leaf: &Leaf, user: User) -> Result<Value> {
        Ok(match leaf {
            Leaf::Null => Value::Nil,
            Leaf::Scalar(scalar) => (*scalar).into(),
            Leaf::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
            Leaf::Buffer(buffer) => Value::Buffer(self.memories.view(buffer, user)?),
            Leaf::Condition(condition) => self.condition(*condition),
        })
    }

    fn condition(&mut self, Condition { id, default }: Condition) -> Value {
        let next = self.conditions.len();
        Value::Condition(*self.conditions.entry(id).or_insert(next), default)
    }
}

pub(super) struct Decoder {
    pub memories: LoadedMemories,
    pub kernels: std::collections::HashMap<usize, Kernel>,
    conditions: std::collections::HashMap<usize, Condition>,
}

impl Decoder {
    pub fn new(device: Device) -> Self {
        Self { memories: LoadedMemories::new(device), kernels: Default::default(), conditions: Default::default() }
    }

    /// Each value is checked against the type of its keyword, as one from Ruby is.
    pub fn settings(&mut self, kind: &Kind, keywords: Keywords) -> Result<Settings> {
        let mut settings = Settings::with_capacity(keywords.len());
        for (name, value) in keywords {
            let keyword = kind.keyword(&name)?;
            settings.push(keyword.name, self.setting(keyword, value)?);
        }
        Ok(settings)
    }

    pub fn predicate(&mut self, value: Value) -> Result<Predicate> {
        match self.leaf(value)? {
            Leaf::Buffer(buffer) => Ok(Predicate::Buffer(buffer)),
            Leaf::Condition(condition) => Ok(Predicate::Condition(condition)),
            _ => bail!(Type, "a condition must be a buffer or a Condition"),
        }
    }

    pub fn buffer(&mut self, view: View) -> Result<Buffer> {
        self.memories.view(view)
    }

    fn setting(&mut self, keyword: &Keyword, value: Value) -> Result<Setting> {
        let wrong = || Error::Type(format!("{} has a value of the wrong kind", keyword.role));
        let scalar = |value| match value {
            Value::Number(number) => Ok(Number::from(number).into()),
            Value::Param(name, default) => Ok(param(&name, default)),
            _ => Err(wrong()),
        };
        let count = |number: schema::Number, max| Number::from(number).count(keyword.role, 0..=max);
        Ok(match (keyword.type_, value) {
            (Type::Removable(&type_), value) => self.setting(&Keyword { type_, ..*keyword }, value)?,
            (Type::Scalar | Type::OptionalScalar, value) => Setting::Scalar(scalar(value)?),
            (Type::Extent, Value::Array(sizes)) => {
                Setting::Extent(sizes.into_iter().map(scalar).collect::<Result<_>>()?)
            }
            (Type::Count { max }, Value::Number(number)) => Setting::count(count(number, max.into())? as usize),
            (Type::OptionalCount { max }, Value::Number(number)) => Setting::count(count(number, max)? as usize),
            (Type::Flag, Value::Number(schema::Number::Bool(flag))) => Setting::flag(flag),
            (Type::Buffer | Type::OptionalBuffer | Type::Source { .. }, Value::Buffer(view)) => {
                Setting::Buffer(self.buffer(view)?)
            }
            (Type::Kernel, Value::Kernel(id)) => {
                let Some(kernel) = self.kernels.get(&id) else { bail!(Index, "there is no kernel {id}") };
                Setting::Kernel(kernel.clone())
            }
            (Type::Arguments, Value::Array(args)) => {
                Setting::Arguments(Box::new(args.into_iter().map(|it| self.argument(it)).collect::<Result<_>>()?))
            }
            _ => return Err(wrong()),
        })
    }

    fn argument(&mut self, value: Value) -> Result<Argument> {
        let mut leaves = Vec::new();
        Ok(match self.shape(value, &mut leaves, 0)? {
            Shape::Leaf => Argument::Leaf(leaves.remove(0)),
            shape => Argument::Aggregate(Aggregate { shape: shape.into(), leaves }.into()),
        })
    }

    fn shape(&mut self, value: Value, leaves: &mut Vec<Leaf>, depth: usize) -> Result<Shape> {
        if depth > Shape::MAX_DEPTH {
            bail!(Argument, "an argument is nested more than {} deep", Shape::MAX_DEPTH);
        }
        let mut part = |value| self.shape(value, leaves, depth + 1);
        Ok(match value {
            Value::Array(elements) => Shape::Array(elements.into_iter().map(part).collect::<Result<_>>()?),
            Value::Hash(fields) => {
                let field = |(key, value)| {
                    let Label { text, is_symbol } = Label::from(key);
                    Ok((Key { name: text.to_string(), is_symbol }, part(value)?))
                };
                Shape::Hash(fields.into_iter().map(field).collect::<Result<_>>()?)
            }
            Value::Complex(parts) => {
                let [real, imaginary] = *parts;
                leaves.extend([self.leaf(real)?, self.leaf(imaginary)?]);
                Shape::Complex
            }
            value => {
                leaves.push(self.leaf(value)?);
                Shape::Leaf
            }
        })
    }

    fn leaf(&mut self, value: Value) -> Result<Leaf> {
        Ok(match value {
            Value::Nil => Leaf::Null,
            Value::Number(number) => Leaf::Scalar(Number::from(number).into()),
            Value::Param(name, default) => Leaf::Scalar(param(&name, default)),
            Value::Bytes(bytes) => Leaf::Bytes(bytes.into()),
            Value::Buffer(view) => Leaf::Buffer(self.buffer(view)?),
            Value::Condition(id, default) => {
                Leaf::Condition(*self.conditions.entry(id).or_insert_with(|| Condition::new(default)))
            }
            _ => bail!(Type, "a value that has parts is where a plain one belongs"),
        })
    }
}

fn param(name: &str, default: schema::Number) -> Scalar {
    Scalar { number: default.into(), param: Some(Name::new(name)) }
}

fn key(text: &str, is_symbol: bool) -> schema::Key {
    if is_symbol { schema::Key::Symbol(text.to_owned()) } else { schema::Key::String(text.to_owned()) }
}

impl From<&Label> for schema::Key {
    fn from(label: &Label) -> Self {
        key(&label.text, label.is_symbol)
    }
}

impl From<schema::Key> for Label {
    fn from(key: schema::Key) -> Self {
        match key {
            schema::Key::String(text) => Self { text: text.into(), is_symbol: false },
            schema::Key::Symbol(text) => Self { text: text.into(), is_symbol: true },
        }
    }
}

impl From<Scalar> for Value {
    fn from(Scalar { number, param }: Scalar) -> Self {
        let number = match number {
            Number::Bool(value) => schema::Number::Bool(value),
            Number::Signed(value) => schema::Number::Int(value),
            Number::Unsigned(value) => schema::Number::Uint(value),
            Number::Huge(value) => schema::Number::Huge(value.to_bits()),
            Number::Float(value) => schema::Number::Float(value.to_bits()),
        };
        match param {
            Some(name) => Self::Param(name.as_str().to_owned(), number),
            None => Self::Number(number),
        }
    }
}

impl From<schema::Number> for Number {
    fn from(number: schema::Number) -> Self {
        match number {
            schema::Number::Bool(value) => Self::Bool(value),
            schema::Number::Int(value) => Self::Signed(value),
            schema::Number::Uint(value) => i64::try_from(value).map_or(Self::Unsigned(value), Self::Signed),
            schema::Number::Huge(bits) if !f64::from_bits(bits).is_nan() => Self::Huge(f64::from_bits(bits)),
            schema::Number::Huge(bits) | schema::Number::Float(bits) => Self::Float(f64::from_bits(bits)),
        }
    }
}
