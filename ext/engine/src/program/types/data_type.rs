//! A C++ type, as far as passing a value of it goes.

use std::sync::{Arc, LazyLock};

use ptx::{DType, Parameter, ParameterKind};
use rustc_hash::FxHashMap;

const COMPONENTS: [&str; 4] = ["x", "y", "z", "w"];

pub(crate) struct DataType {
    pub name: String,
    pub size: usize,
    /// What a parameter of this type would take. Arrays are of the kind `Struct` too.
    pub kind: ParameterKind,
    /// What a Hash fills.
    pub fields: Option<Fields>,
    /// What an Array fills.
    pub elements: Option<Elements>,
    /// Why it takes only a packed String. It ends a sentence that begins with "it".
    pub objection: Option<&'static str>,
    /// The offset of every pointer in it, in order.
    pub pointers: Vec<usize>,
}

/// With those of base classes and of anonymous members.
pub(crate) struct Fields {
    pub all: Vec<Field>,
    by_name: FxHashMap<String, usize>,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub name: String,
    pub offset: usize,
    pub bits: Option<BitField>,
    pub ty: Arc<DataType>,
}

#[derive(Clone, Copy)]
pub(crate) struct BitField {
    /// From the lowest bit of the byte at the field's offset; less than 8.
    pub shift: usize,
    /// At most 64.
    pub width: usize,
}

/// They begin at offset 0, and have no padding between them.
#[derive(Clone)]
pub(crate) struct Elements {
    pub ty: Arc<DataType>,
    pub length: usize,
    /// A vector needs all its elements, where an array may be given its first few.
    pub is_vector: bool,
}

impl DataType {
    /// One with no parts. Unless `kind` fits its size, as for a `long double`, it takes only a packed String.
    pub(crate) fn plain(name: String, size: usize, kind: Option<(ParameterKind, usize)>) -> Self {
        let kind = kind.filter(|(_, expected)| *expected == size).map_or(ParameterKind::Struct, |(kind, _)| kind);
        let is_pointer = matches!(kind, ParameterKind::Pointer(_) | ParameterKind::VectorPointer(_));
        let pointers = Vec::from_iter(is_pointer.then_some(0));
        Self { name, size, kind, fields: None, elements: None, objection: None, pointers }
    }

    pub(super) fn opaque(name: String, size: usize, objection: &'static str) -> Self {
        Self { objection: Some(objection), ..Self::plain(name, size, None) }
    }

    pub(crate) fn array(ty: Arc<Self>, length: usize) -> Self {
        let (base, inner) = ty.name.split_at(ty.name.trim_end_matches(|it| "[0123456789]".contains(it)).len());
        let (digits, inner) = inner.split_at(inner.find('[').unwrap_or(inner.len()));
        let array = Self::plain(format!("{base}{digits}[{length}]{inner}"), ty.size * length, None);
        let pointers = (0..length).flat_map(|index| ty.pointers.iter().map(move |offset| (index, offset)));
        let pointers = pointers.map(|(index, offset)| index * ty.size + offset).collect();
        Self { pointers, elements: Some(Elements { ty, length, is_vector: false }), ..array }
    }

    /// A struct, a class or a union.
    pub(crate) fn record(name: String, size: usize, all: Vec<Field>) -> Self {
        let mut pointers: Vec<_> =
            all.iter().flat_map(|field| field.ty.pointers.iter().map(|offset| field.offset + offset)).collect();
        pointers.sort_unstable();
        pointers.dedup();
        let elements = elements(&name, size, &all);
        let by_name = all.iter().enumerate().map(|(index, field)| (field.name.clone(), index)).collect();
        Self { pointers, elements, fields: Some(Fields { all, by_name }), ..Self::plain(name, size, None) }
    }

    /// CUDA fixes the layout of its own vectors, so these need no compiler.
    pub(super) fn built_in(parameter: &Parameter) -> Option<&'static Self> {
        static VECTORS: LazyLock<FxHashMap<&str, DataType>> = LazyLock::new(|| {
            let all = ptx::VECTOR_TYPES.iter();
            all.map(|(name, (element, length))| (name.as_str(), DataType::vector(name, *element, *length))).collect()
        });
        VECTORS.get(parameter.declared.as_str()).filter(|vector| vector.size == parameter.size)
    }

    fn vector(name: &str, element: DType, length: usize) -> Self {
        let (kind, size) = match element {
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => (ParameterKind::Signed, element.size()),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => (ParameterKind::Unsigned, element.size()),
            DType::F16 => (ParameterKind::Half, 2),
            DType::BF16 => (ParameterKind::BFloat, 2),
            DType::F32 | DType::F64 => (ParameterKind::Float, element.size()),
        };
        let ty = Arc::new(Self::plain(element.to_string(), size, Some((kind, size))));
        let field =
            |index: usize| Field { name: COMPONENTS[index].into(), offset: index * size, bits: None, ty: ty.clone() };
        Self::record(name.to_owned(), length * size, (0..length).map(field).collect())
    }

    /// Whether it is a pair of floats.
    pub fn is_complex(&self) -> bool {
        self.elements.as_ref().is_some_and(|it| it.is_vector && it.length == 2 && it.ty.is_float())
    }

    fn is_float(&self) -> bool {
        matches!(self.kind, ParameterKind::Float | ParameterKind::Half | ParameterKind::BFloat)
    }
}

impl Fields {
    pub fn get(&self, name: &str) -> Option<&Field> {
        self.by_name.get(name).map(|index| &self.all[*index])
    }
}

impl Field {
    /// The bits that it takes up in its struct.
    pub fn extent(&self) -> std::ops::Range<usize> {
        let BitField { shift, width } = self.bits.unwrap_or(BitField { shift: 0, width: 8 * self.ty.size });
        8 * self.offset + shift..8 * self.offset + shift + width
    }
}

/// A struct has elements if it is a complex number, a vector with the fields `x`, `y` and so on, or only a wrapper of
/// an array, as `std::array` is.
fn elements(name: &str, size: usize, fields: &[Field]) -> Option<Elements> {
    let first = fields.first().filter(|first| first.offset == 0)?;
    if name.starts_with("complex<") {
        // The standard lays it out as an array of its two parts, however a library wraps them.
        let mut inward = std::iter::successors(Some(&first.ty), |ty| Some(&ty.fields.as_ref()?.all.first()?.ty));
        let part = inward.find(|ty| ty.is_float()).filter(|part| 2 * part.size == size)?;
        return Some(Elements { ty: part.clone(), length: 2, is_vector: true });
    }
    let is_component = |(index, field): (usize, &Field)| {
        COMPONENTS.get(index) == Some(&field.name.as_str())
            && (field.ty.kind, field.ty.size) == (first.ty.kind, first.ty.size)
            && (field.offset, field.bits.is_none()) == (index * first.ty.size, true)
    };
    if first.ty.kind != ParameterKind::Struct && fields.iter().enumerate().all(is_component) {
        return Some(Elements { ty: first.ty.clone(), length: fields.len(), is_vector: true });
    }
    first.ty.elements.clone().filter(|elements| fields.len() == 1 && !elements.is_vector)
}
