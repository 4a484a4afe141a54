//! Values that are supplied later: params by an executable, and conditions by the device.

use crate::runtime::unique_id;
use crate::{Buffer, DType, Name, Number, Result};

#[derive(Clone, Copy)]
pub struct Param {
    pub name: Name,
    pub default: Number,
}

/// A number, and the param that it is the present value of, if any.
#[derive(Clone, Copy)]
pub struct Scalar {
    pub number: Number,
    pub param: Option<Name>,
}

impl Scalar {
    /// Takes a new value for its param, and returns whether there was one.
    pub(super) fn assign(&mut self, value_of: impl Fn(Name) -> Option<Number>) -> bool {
        self.param.and_then(value_of).map(|number| self.number = number).is_some()
    }
}

impl From<Number> for Scalar {
    fn from(number: Number) -> Self {
        Self { number, param: None }
    }
}

impl From<Param> for Scalar {
    fn from(Param { name, default }: Param) -> Self {
        Self { number: default, param: Some(name) }
    }
}

/// A value that a kernel sets and one conditional node reads.
#[derive(Clone, Copy, PartialEq)]
pub struct Condition {
    /// Unique in a graph. In a plan it is an index into the plan's conditions instead.
    pub id: u64,
    pub default: u32,
}

impl Condition {
    pub fn new(default: u32) -> Self {
        Self { id: unique_id(), default }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionalKind {
    If,
    While,
    Switch,
}

/// Where a conditional node's value comes from.
#[derive(Clone, PartialEq)]
pub enum Predicate {
    Buffer(Buffer),
    Condition(Condition),
}

impl Predicate {
    pub fn buffer(&self) -> Option<&Buffer> {
        if let Self::Buffer(buffer) = self { Some(buffer) } else { None }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.buffer() {
            Some(buffer) if buffer.dtype() != DType::I32 => {
                bail!(Type, "a condition must be a buffer of 1 int32, not {buffer}")
            }
            Some(buffer) if buffer.length() != 1 => {
                bail!(Argument, "a condition must be a buffer of 1 int32, not {buffer}; use slice to pick one element")
            }
            _ => Ok(()),
        }
    }
}
