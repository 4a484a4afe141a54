//! What a kernel takes: layout from the PTX, types from the C++ name where there is one.

mod cpp;
mod inference;
mod vectors;

pub use cpp::demangle;
pub use vectors::VECTOR_TYPES;

use crate::{CallGraph, Clustering, Function, GridSync, Module, Usage};

/// How to call one kernel.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The name in the PTX.
    pub symbol: String,
    /// The C++ name without return type or parameters, such as `ns::sum<float>`.
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Where the last parameter ends.
    pub parameter_bytes: usize,
    /// Includes the variables of called functions and the module-level ones in use.
    pub static_shared_bytes: u32,
    /// The product of `.maxntid`.
    pub max_threads: Option<u32>,
    /// `.reqntid`
    pub required_block: Option<[u32; 3]>,
    pub clustering: Clustering,
    /// Known only from PTX.
    pub grid_sync: GridSync,
}

/// One kernel parameter.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub offset: usize,
    pub size: usize,
    pub kind: ParameterKind,
    /// The C++ type, such as `const float*`, or else the PTX type, such as `u64`.
    pub declared: String,
}

/// Which values a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// The element is `None` unless the pointee is known to be a plain number.
    Pointer(Option<crate::DType>),
    /// A pointer to a vector or a complex number of this element.
    VectorPointer(crate::DType),
    Bool,
    Signed,
    Unsigned,
    /// An integer of unknown sign. One of 8 bytes may be a pointer.
    Integer,
    /// `float` or `double`, by size.
    Float,
    Half,
    BFloat,
    /// An integer or a float: even its use in the body does not tell.
    Bits,
    Struct,
    /// Only the size is known, as in a cubin.
    Opaque,
}

impl ParameterKind {
    /// The kind and the size of a C++ type, spelled as a demangler would; `None` for a class or an enum.
    pub fn of_type(name: &str) -> Option<(Self, usize)> {
        cpp::classify(name)
    }
}

impl Signature {
    /// For a kernel with no PTX, of which only the name and the parameters' places are known.
    pub fn from_layout(symbol: &str, layout: &[std::ops::Range<usize>]) -> Self {
        let opaque = layout.iter().map(|range| Parameter {
            offset: range.start,
            size: range.len(),
            kind: ParameterKind::Opaque,
            declared: format!("b8[{}]", range.len()),
        });
        let parameters: Vec<_> = opaque.collect();
        Self {
            symbol: symbol.to_owned(),
            name: demangle(symbol),
            parameters: cpp::refine(symbol, &parameters, |_| false).unwrap_or(parameters),
            parameter_bytes: layout.last().map_or(0, |range| range.end),
            static_shared_bytes: 0,
            max_threads: None,
            required_block: None,
            clustering: Clustering::default(),
            grid_sync: GridSync::Never,
        }
    }
}

impl Module {
    /// One signature for each kernel, in source order.
    pub fn signatures(&self) -> Vec<Signature> {
        let calls = CallGraph::new(self);
        self.kernels().map(|(id, kernel)| signature(self, kernel, &calls.usage(self, id))).collect()
    }
}

impl Function {
    /// Where each of a kernel's parameters lies in the block that a launch passes.
    pub fn parameter_ranges(&self) -> Vec<std::ops::Range<usize>> {
        let mut end = 0usize;
        let ranges = self.parameter_variables().map(|(_, parameter)| {
            let start = end.next_multiple_of(parameter.align() as usize);
            end = (start + parameter.size as usize).min(usize::MAX / 2);
            start..end
        });
        ranges.collect()
    }
}

fn signature(module: &Module, function: &Function, usage: &Usage) -> Signature {
    let ranges = function.parameter_ranges();
    let variables: Vec<_> = function.parameter_variables().collect();
    let parameters = variables.iter().zip(&ranges).map(|(&(id, variable), range)| {
        let ty = variable.ty.name();
        let length = range.len() / variable.ty.size();
        Parameter {
            offset: range.start,
            size: range.len(),
            kind: inference::kind(function, id),
            declared: if length == 1 && !variable.is_array() { ty.into() } else { format!("{ty}[{length}]") },
        }
    });
    let parameters: Vec<_> = parameters.collect();
    let is_float = |index: usize| variables[index].1.ty.is_float();
    Signature {
        symbol: function.name.to_string(),
        name: demangle(&function.name),
        parameters: cpp::refine(&function.name, &parameters, is_float).unwrap_or(parameters),
        parameter_bytes: ranges.last().map_or(0, |range| range.end),
        static_shared_bytes: usage.shared.static_bytes.try_into().unwrap_or(u32::MAX),
        max_threads: function.max_block().map(|block| block.into_iter().fold(1, u32::saturating_mul)),
        required_block: function.required_block(),
        clustering: function.clustering(),
        grid_sync: GridSync::of(module, usage),
    }
}
