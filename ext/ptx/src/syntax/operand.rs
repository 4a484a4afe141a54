//! Operands, guards and constants. The parser limits how deep an operand nests, so walking one may recurse.

use smallvec::SmallVec;

use super::Name;

/// `@p` or `@!p`.
#[derive(Clone, Debug, PartialEq)]
pub struct Guard<N = Name> {
    pub predicate: N,
    pub negated: bool,
}

/// An operand, with constant expressions already folded.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand<N = Name> {
    /// A register, variable, label or function.
    Name(N),
    /// `%tid.x` or `r.b0`: a name and a selector.
    Component(N, Name),
    /// `name+bytes`
    Offset(N, i64),
    /// `name[index]`
    Element(N, Box<Self>),
    Integer(i64),
    /// The bits of a `0f` literal.
    Single(u32),
    /// The bits of any other float.
    Double(u64),
    /// `_`
    Sink,
    /// `!p`
    Not(Box<Self>),
    /// `-r`
    Negate(Box<Self>),
    /// `d|p`
    Pair(Box<Self>, Box<Self>),
    /// `[address]`, or a texture's `[handle, coordinates]`.
    Address(Vec<Self>),
    /// `{a, b}`
    Vector(Vec<Self>),
    /// The `(a, b)` of a call.
    List(Vec<Self>),
}

/// The value of a constant expression. Floats are kept as bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    Signed(i64),
    Unsigned(u64),
    Single(u32),
    Double(u64),
}

impl<N> Guard<N> {
    pub fn map<M>(self, replace: impl FnOnce(N) -> M) -> Guard<M> {
        Guard { predicate: replace(self.predicate), negated: self.negated }
    }
}

impl<N> Operand<N> {
    /// Every name in it, from left to right.
    pub fn names(&self) -> impl Iterator<Item = &N> {
        let mut names = SmallVec::new();
        self.push_names(&mut names);
        names.into_iter()
    }

    pub(crate) fn push_names<'a>(&'a self, names: &mut SmallVec<[&'a N; 6]>) {
        match self {
            Self::Name(name) | Self::Component(name, _) | Self::Offset(name, _) => names.push(name),
            Self::Element(name, index) => {
                names.push(name);
                index.push_names(names);
            }
            Self::Not(inner) | Self::Negate(inner) => inner.push_names(names),
            Self::Pair(first, second) => {
                first.push_names(names);
                second.push_names(names);
            }
            Self::Address(items) | Self::Vector(items) | Self::List(items) => {
                items.iter().for_each(|item| item.push_names(names));
            }
            Self::Integer(_) | Self::Single(_) | Self::Double(_) | Self::Sink => {}
        }
    }

    /// The items of a vector, or else the operand alone.
    pub(crate) fn elements(&self) -> &[Self] {
        if let Self::Vector(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// The parts of `name` or `name+bytes`.
    pub fn base_and_offset(&self) -> Option<(&N, i64)> {
        match self {
            Self::Name(base) => Some((base, 0)),
            Self::Offset(base, offset) => Some((base, *offset)),
            _ => None,
        }
    }

    /// The same, with each name replaced.
    pub fn map<M>(self, replace: &mut impl FnMut(N) -> M) -> Operand<M> {
        match self {
            Self::Name(name) => Operand::Name(replace(name)),
            Self::Component(name, selector) => Operand::Component(replace(name), selector),
            Self::Offset(name, offset) => Operand::Offset(replace(name), offset),
            Self::Element(name, index) => Operand::Element(replace(name), index.map(replace).into()),
            Self::Integer(value) => Operand::Integer(value),
            Self::Single(bits) => Operand::Single(bits),
            Self::Double(bits) => Operand::Double(bits),
            Self::Sink => Operand::Sink,
            Self::Not(inner) => Operand::Not(inner.map(replace).into()),
            Self::Negate(inner) => Operand::Negate(inner.map(replace).into()),
            Self::Pair(first, second) => Operand::Pair(first.map(replace).into(), second.map(replace).into()),
            Self::Address(items) => Operand::Address(Self::map_all(items, replace)),
            Self::Vector(items) => Operand::Vector(Self::map_all(items, replace)),
            Self::List(items) => Operand::List(Self::map_all(items, replace)),
        }
    }

    pub(crate) fn map_all<M>(operands: Vec<Self>, replace: &mut impl FnMut(N) -> M) -> Vec<Operand<M>> {
        operands.into_iter().map(|operand| operand.map(replace)).collect()
    }
}

impl Constant {
    pub(crate) fn from_float(value: f64) -> Self {
        Self::Double(value.to_bits())
    }

    pub(crate) fn integer(self) -> Option<i64> {
        match self {
            Self::Signed(value) => Some(value),
            Self::Unsigned(value) => Some(value as i64),
            Self::Single(_) | Self::Double(_) => None,
        }
    }

    pub(crate) fn float(self) -> f64 {
        match self {
            Self::Signed(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::Single(bits) => f32::from_bits(bits).into(),
            Self::Double(bits) => f64::from_bits(bits),
        }
    }
}
