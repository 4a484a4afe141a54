//! A kernel's arguments, as they were given.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::Buffer;
use crate::op::{Condition, Scalar};

pub type Arguments = SmallVec<[Argument; 4]>;

#[derive(Clone)]
pub enum Argument {
    Leaf(Leaf),
    Aggregate(Box<Aggregate>),
}

/// A value with no parts.
#[derive(Clone)]
pub enum Leaf {
    Null,
    Scalar(Scalar),
    Bytes(Arc<[u8]>),
    Buffer(Buffer),
    Condition(Condition),
}

/// A [`Leaf`] that is borrowed, so that passing it allocates nothing and counts no reference.
#[derive(Clone, Copy)]
pub enum LeafRef<'a> {
    Null,
    Scalar(Scalar),
    Bytes(&'a [u8]),
    Buffer(&'a Buffer),
    Condition(Condition),
}

/// A Hash, an Array or a Complex. Its leaves are kept apart from its shape, so that most code can ignore the nesting.
#[derive(Clone)]
pub struct Aggregate {
    pub shape: Arc<Shape>,
    /// One for each [`Shape::Leaf`], from left to right.
    pub leaves: Vec<Leaf>,
}

/// It nests at most [`Shape::MAX_DEPTH`] deep, so walking it may recurse.
pub enum Shape {
    Leaf,
    Hash(Vec<(Key, Shape)>),
    Array(Vec<Shape>),
    /// Two leaves.
    Complex,
}

pub struct Key {
    pub name: String,
    pub is_symbol: bool,
}

/// The way from an argument to one of its parts, such as `inner.sizes[2]`.
#[derive(Clone, Copy)]
pub enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Element(&'a Path<'a>, usize),
}

impl Argument {
    pub(crate) fn leaves(&self) -> &[Leaf] {
        match self {
            Self::Leaf(leaf) => std::slice::from_ref(leaf),
            Self::Aggregate(aggregate) => &aggregate.leaves,
        }
    }

    pub(crate) fn leaves_mut(&mut self) -> &mut [Leaf] {
        match self {
            Self::Leaf(leaf) => std::slice::from_mut(leaf),
            Self::Aggregate(aggregate) => &mut aggregate.leaves,
        }
    }

    /// How many values it is made of, as a measure of the memory that it takes.
    pub(crate) fn value_count(&self) -> usize {
        match self {
            Self::Leaf(_) => 1,
            Self::Aggregate(aggregate) => aggregate.shape.count() + aggregate.leaves.len(),
        }
    }
}

impl Leaf {
    pub(super) fn borrowed(&self) -> LeafRef<'_> {
        match self {
            Self::Null => LeafRef::Null,
            Self::Scalar(scalar) => LeafRef::Scalar(*scalar),
            Self::Bytes(bytes) => LeafRef::Bytes(bytes),
            Self::Buffer(buffer) => LeafRef::Buffer(buffer),
            Self::Condition(condition) => LeafRef::Condition(*condition),
        }
    }

    pub(crate) fn buffer(&self) -> Option<&Buffer> {
        if let Self::Buffer(buffer) = self { Some(buffer) } else { None }
    }

    pub(crate) fn scalar_mut(&mut self) -> Option<&mut Scalar> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }
}

impl Shape {
    pub const MAX_DEPTH: usize = 32;

    fn count(&self) -> usize {
        1 + match self {
            Self::Leaf | Self::Complex => 0,
            Self::Hash(fields) => fields.iter().map(|(_, field)| field.count()).sum(),
            Self::Array(elements) => elements.iter().map(Self::count).sum(),
        }
    }
}

impl From<LeafRef<'_>> for Leaf {
    #[inline]
    fn from(leaf: LeafRef) -> Self {
        match leaf {
            LeafRef::Null => Self::Null,
            LeafRef::Scalar(scalar) => Self::Scalar(scalar),
            LeafRef::Bytes(bytes) => Self::Bytes(bytes.into()),
            LeafRef::Buffer(buffer) => Self::Buffer(buffer.clone()),
            LeafRef::Condition(condition) => Self::Condition(condition),
        }
    }
}

impl Path<'_> {
    /// What follows an argument's name in a message, such as ` field a.b`.
    pub fn suffix(&self) -> String {
        match self.to_string() {
            path if path.is_empty() => path,
            path if path.starts_with('[') => format!(" element {path}"),
            path => format!(" field {path}"),
        }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, name) => write!(f, "{name:.200}"),
            Self::Field(outer, name) => write!(f, "{outer}.{name:.200}"),
            Self::Element(outer, index) => write!(f, "{outer}[{index}]"),
        }
    }
}
