//! Declarations of registers, parameters and variables.

use super::{Initializer, Line, Linkage, Name, Type, Verbatim};

/// A state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Register,
    Parameter,
    Local,
    Shared,
    Global,
    Constant,
    Texture,
}

/// The declaration of one name.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable<N = Name> {
    pub linkage: Option<Linkage>,
    pub space: Space,
    /// What is inside `.attribute(...)`.
    pub attribute: Option<Verbatim>,
    /// What `.align` says, which is a power of two.
    pub stated_align: Option<u32>,
    /// The `N` of `.vN`, or 1.
    pub vector: u32,
    pub ty: Type,
    /// For a parameter that is marked `.ptr`.
    pub pointee: Option<Pointee>,
    pub name: Name,
    /// `Some(N)` for `name<N>`, which declares `name0` to `name{N-1}`. The IR has none of these.
    pub count: Option<u32>,
    /// An array's lengths, outermost first. `None` is `[]`.
    pub dimensions: Vec<Option<u64>>,
    pub initializer: Option<Initializer<N>>,
    /// In bytes, as follows from the fields above. It is 0 for an array of unstated length with no initializer.
    pub size: u64,
    pub line: Line,
}

/// What follows `.ptr`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pointee {
    pub space: Option<Space>,
    pub align: Option<u32>,
}

impl Space {
    pub(crate) const DIRECTIVES: [(&str, Self); 7] = [
        (".reg", Self::Register),
        (".param", Self::Parameter),
        (".local", Self::Local),
        (".shared", Self::Shared),
        (".global", Self::Global),
        (".const", Self::Constant),
        (".tex", Self::Texture),
    ];
}

impl<N> Variable<N> {
    /// A scalar with no qualifiers.
    pub fn new(space: Space, ty: Type, name: Name) -> Self {
        Self {
            linkage: None,
            space,
            attribute: None,
            stated_align: None,
            vector: 1,
            ty,
            pointee: None,
            name,
            count: None,
            dimensions: Vec::new(),
            initializer: None,
            size: ty.size() as u64,
            line: Line::default(),
        }
    }

    /// The bytes of one element of an array, or of the whole of anything else.
    pub fn element_size(&self) -> u64 {
        self.ty.size() as u64 * u64::from(self.vector)
    }

    /// In bytes, and a power of two.
    pub fn align(&self) -> u64 {
        self.stated_align.map_or(self.element_size(), u64::from)
    }

    pub fn is_array(&self) -> bool {
        !self.dimensions.is_empty()
    }

    pub fn is_extern(&self) -> bool {
        self.linkage == Some(Linkage::Extern)
    }

    /// Whether loading the module gives it a place in global memory.
    pub fn is_stored(&self) -> bool {
        matches!(self.space, Space::Global | Space::Constant) && !self.is_extern()
    }

    /// The same, with each name in its initializer replaced.
    pub fn map<M>(self, replace: &mut impl FnMut(N) -> M) -> Variable<M> {
        Variable {
            linkage: self.linkage,
            space: self.space,
            attribute: self.attribute,
            stated_align: self.stated_align,
            vector: self.vector,
            ty: self.ty,
            pointee: self.pointee,
            name: self.name,
            count: self.count,
            dimensions: self.dimensions,
            initializer: self.initializer.map(|initializer| initializer.map(replace)),
            size: self.size,
            line: self.line,
        }
    }
}
