//! Arguments that are Hashes, Arrays or Complex numbers.

use engine::bail;
use engine::op::{Aggregate, Key, Leaf, Path, Shape};
use magnus::prelude::*;
use magnus::{RArray, RComplex, RHash, RString, Ruby, Symbol, Value};

use super::arguments::{from_leaf, try_leaf};
use super::{array, each, each_pair, text};
use crate::error::{Result, class_name};
use crate::gc::NoGc;

/// A launch passes under 32 KB, but an Array that holds another many times over can stand for any number of values.
/// Each byte of a String or a key counts as one more.
const MAX_VALUES: usize = 1 << 20;

pub fn is_aggregate(value: Value) -> bool {
    RHash::from_value(value).is_some() || RArray::from_value(value).is_some() || RComplex::from_value(value).is_some()
}

/// Reads the aggregates of one launch. It runs no Ruby code.
#[derive(Default)]
pub struct AggregateReader {
    leaves: Vec<Leaf>,
    values: usize,
}

impl AggregateReader {
    /// An error ends a sentence that begins with the argument's name.
    pub fn read(&mut self, value: Value) -> Result<Aggregate> {
        let shape = self.shape(value, &Path::Root, 0)?.into();
        Ok(Aggregate { shape, leaves: std::mem::take(&mut self.leaves) })
    }

    fn shape(&mut self, value: Value, path: &Path, depth: usize) -> Result<Shape> {
        self.count(value)?;
        if depth == Shape::MAX_DEPTH && is_aggregate(value) {
            bail!(Argument, "is nested more than {depth} deep, or contains itself");
        }
        if RHash::from_value(value).is_some() {
            let mut fields = Vec::new();
            each_pair(value, "a struct", |key, field| {
                let key = self.key(key, path)?;
                let shape = self.shape(field, &Path::Field(path, &key.name), depth + 1)?;
                fields.push((key, shape));
                Ok(())
            })?;
            Ok(Shape::Hash(fields))
        } else if let Some(array) = RArray::from_value(value) {
            each(array, |index, element| self.shape(element, &Path::Element(path, index), depth + 1)).map(Shape::Array)
        } else if let Some(complex) = RComplex::from_value(value) {
            self.leaf(complex.real()?, &Path::Field(path, "real"))?;
            self.leaf(complex.imag()?, &Path::Field(path, "imaginary")).map(|()| Shape::Complex)
        } else {
            self.leaf(value, path).map(|()| Shape::Leaf)
        }
    }

    fn leaf(&mut self, value: Value, path: &Path) -> Result<()> {
        // SAFETY: the leaf is copied as soon as it is borrowed.
        let leaf = try_leaf(&unsafe { NoGc::begin() }, value).map(|leaf| leaf.map(Leaf::from));
        match leaf.map_err(|error| error.about(path.suffix().trim_start()))? {
            Some(leaf) => self.leaves.push(leaf),
            None => bail!(Type, "{} must be a number, not {}", path.suffix().trim_start(), class_name(value)),
        }
        Ok(())
    }

    fn key(&mut self, key: Value, path: &Path) -> Result<Key> {
        let is_symbol = Symbol::from_value(key).is_some();
        if !is_symbol && RString::from_value(key).is_none() {
            let problem = format!("{} must have Symbols or Strings as keys, not {}", path.suffix(), class_name(key));
            bail!(Type, "{}", problem.trim_start());
        }
        let name = text(key, "a field's name")?;
        self.add(name.len()).map(|()| Key { name, is_symbol })
    }

    fn count(&mut self, value: Value) -> Result<()> {
        self.add(1 + RString::from_value(value).map_or(0, RString::len))
    }

    fn add(&mut self, values: usize) -> Result<()> {
        self.values += values;
        if self.values > MAX_VALUES {
            bail!(Argument, "holds far more than a launch can pass; put the data in a Buffer");
        }
        Ok(())
    }
}

pub fn from_aggregate(ruby: &Ruby, Aggregate { shape, leaves }: Aggregate) -> Result<Value> {
    let mut leaves = leaves.into_iter();
    from_shape(ruby, &shape, &mut || from_leaf(ruby, leaves.next().expect("it has a leaf for each in its shape")))
}

fn from_shape(ruby: &Ruby, shape: &Shape, next_leaf: &mut dyn FnMut() -> Value) -> Result<Value> {
    Ok(match shape {
        Shape::Leaf => next_leaf(),
        Shape::Complex => ruby.module_kernel().funcall("Complex", (next_leaf(), next_leaf()))?,
        Shape::Array(elements) => array(ruby, elements, |element| from_shape(ruby, element, next_leaf))?.as_value(),
        Shape::Hash(fields) => {
            let hash = ruby.hash_new();
            for (Key { name, is_symbol }, field) in fields {
                let key = if *is_symbol { ruby.to_symbol(name).as_value() } else { ruby.str_new(name).as_value() };
                hash.aset(key, from_shape(ruby, field, next_leaf)?)?;
            }
            hash.as_value()
        }
    })
}
