//! A kernel's arguments.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::Buffer;
use crate::op::{Condition, Scalar};

pub type Arguments = SmallVec<[Argument; 4]>;

#[derive(Clone)]
pub enum Argument {
    Null,
    Scalar(Scalar),
    Bytes(Arc<[u8]>),
    Buffer(Buffer),
    Condition(Condition),
}

/// An [`Argument`] that is borrowed, so that passing it allocates nothing and counts no reference.
#[derive(Clone, Copy)]
pub enum ArgumentRef<'a> {
    Null,
    Scalar(Scalar),
    Bytes(&'a [u8]),
    Buffer(&'a Buffer),
    Condition(Condition),
}

impl Argument {
    pub(super) fn borrowed(&self) -> ArgumentRef<'_> {
        match self {
            Self::Null => ArgumentRef::Null,
            Self::Scalar(scalar) => ArgumentRef::Scalar(*scalar),
            Self::Bytes(bytes) => ArgumentRef::Bytes(bytes),
            Self::Buffer(buffer) => ArgumentRef::Buffer(buffer),
            Self::Condition(condition) => ArgumentRef::Condition(*condition),
        }
    }

    pub(crate) fn buffer(&self) -> Option<&Buffer> {
        if let Self::Buffer(buffer) = self { Some(buffer) } else { None }
    }

    pub(crate) fn scalar_mut(&mut self) -> Option<&mut Scalar> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }
}

impl From<ArgumentRef<'_>> for Argument {
    fn from(argument: ArgumentRef) -> Self {
        match argument {
            ArgumentRef::Null => Self::Null,
            ArgumentRef::Scalar(scalar) => Self::Scalar(scalar),
            ArgumentRef::Bytes(bytes) => Self::Bytes(bytes.into()),
            ArgumentRef::Buffer(buffer) => Self::Buffer(buffer.clone()),
            ArgumentRef::Condition(condition) => Self::Condition(condition),
        }
    }
}
