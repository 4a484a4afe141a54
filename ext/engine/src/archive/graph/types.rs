//! The layouts of structs, which let a loaded launch take a Hash with no compiler.

use std::sync::Arc;

use ptx::ParameterKind;
use rustc_hash::FxHashMap;

use super::entry;
use super::schema::{self, Takes, Type};
use crate::program::{BitField, DataType, Field};
use crate::{Result, dtype_named};

/// Both are beyond what the compiler's account of a type may have.
const MAX_SIZE: usize = 1 << 18;
const MAX_DEPTH: usize = 80;
/// A type lists the pointers in all its parts, and an array's name repeats its element's. This bounds those in a file.
const MAX_DERIVED: usize = 1 << 22;

/// The types that are to be written, each after its parts.
#[derive(Default)]
pub(super) struct SavedTypes {
    pub records: Vec<Type>,
    positions: FxHashMap<usize, usize>,
}

impl SavedTypes {
    /// `ty` must outlive this.
    pub fn add(&mut self, ty: &Arc<DataType>) -> usize {
        if let Some(position) = self.positions.get(&Arc::as_ptr(ty).addr()) {
            return *position;
        }
        let (name, size) = (ty.name.clone(), ty.size);
        let record = match (&ty.fields, &ty.elements) {
            (Some(fields), _) => {
                let field = |Field { name, offset, bits, ty }: &Field| {
                    let bits = bits.map(|bits| (bits.shift, bits.width));
                    schema::Field { name: name.clone(), offset: *offset, bits, ty: self.add(ty) }
                };
                Type::Record { name, size, fields: fields.all.iter().map(field).collect() }
            }
            (None, Some(elements)) => Type::Array { element: self.add(&elements.ty), length: elements.length },
            (None, None) => Type::Plain { name, size, takes: takes(ty.kind) },
        };
        self.positions.insert(Arc::as_ptr(ty).addr(), self.records.len());
        self.records.push(record);
        self.records.len() - 1
    }
}

/// The types that have been read, each with how deep it nests. Every part of one lies within it.
#[derive(Default)]
pub(super) struct LoadedTypes {
    all: Vec<(Arc<DataType>, usize)>,
    derived: usize,
}

impl LoadedTypes {
    pub fn get(&self, position: usize) -> Result<Arc<DataType>> {
        Ok(entry(&self.all, position, "type")?.0.clone())
    }

    pub fn add(&mut self, record: Type) -> Result<()> {
        let mut depth = 0;
        let ty = match record {
            Type::Plain { name, size, takes } => plain(name, checked_size(size)?, takes)?,
            Type::Array { element, length } => {
                let element = self.part(element, checked_size(length)?, &mut depth)?;
                checked_size(element.size * length)?;
                self.derive(length + element.name.len())?;
                DataType::array(element, length)
            }
            Type::Record { name, size, fields } => {
                let size = checked_size(size)?;
                let fields = fields.into_iter().map(|field| self.field(field, size, &mut depth));
                DataType::record(name, size, fields.collect::<Result<_>>()?)
            }
        };
        if depth > MAX_DEPTH {
            bail!(Argument, "a type is nested more than {MAX_DEPTH} deep");
        }
        self.all.push((ty.into(), depth));
        Ok(())
    }

    /// A type that another has `count` of, which makes that one at least `depth` deep.
    fn part(&mut self, position: usize, count: usize, depth: &mut usize) -> Result<Arc<DataType>> {
        let (ty, inner) = entry(&self.all, position, "type")?.clone();
        *depth = (*depth).max(inner + 1);
        self.derive(count * ty.pointers.len()).map(|()| ty)
    }

    fn field(&mut self, record: schema::Field, room: usize, depth: &mut usize) -> Result<Field> {
        let (ty, bits) = (self.part(record.ty, 1, depth)?, record.bits.map(|(shift, width)| BitField { shift, width }));
        let is_plain = ty.fields.is_none() && ty.elements.is_none() && ty.pointers.is_empty();
        let is_sound = bits.is_none_or(|bits| is_plain && bits.shift < 8 && (1..=8 * ty.size).contains(&bits.width));
        let field = Field { name: record.name, offset: checked_size(record.offset)?, bits, ty };
        if !is_sound || field.extent().end > 8 * room {
            bail!(Argument, "the field {} does not lie within its struct", field.name);
        }
        Ok(field)
    }

    fn derive(&mut self, count: usize) -> Result<()> {
        self.derived += count;
        if self.derived > MAX_DERIVED {
            bail!(Argument, "its structs have more than {MAX_DERIVED} elements and pointers in all");
        }
        Ok(())
    }
}

fn checked_size(size: usize) -> Result<usize> {
    if size > MAX_SIZE { bail!(Argument, "a type is larger than a launch can pass") } else { Ok(size) }
}

fn takes(kind: ParameterKind) -> Takes {
    match kind {
        ParameterKind::Pointer(element) => Takes::Pointer(element.map(|dtype| dtype.to_string())),
        ParameterKind::VectorPointer(element) => Takes::VectorPointer(element.to_string()),
        ParameterKind::Bool => Takes::Bool,
        ParameterKind::Signed => Takes::Signed,
        ParameterKind::Unsigned => Takes::Unsigned,
        ParameterKind::Integer => Takes::Integer,
        ParameterKind::Float => Takes::Float,
        ParameterKind::Half => Takes::Half,
        ParameterKind::BFloat => Takes::Bfloat,
        ParameterKind::Struct | ParameterKind::Bits | ParameterKind::Opaque => Takes::Bytes,
    }
}

/// One whose size does not suit what it takes, takes only a packed String.
fn plain(name: String, size: usize, takes: Takes) -> Result<DataType> {
    let scalar_size = size.clamp(1, 8).next_power_of_two();
    let kind = match takes {
        Takes::Pointer(element) => (ParameterKind::Pointer(element.as_deref().map(dtype_named).transpose()?), 8),
        Takes::VectorPointer(element) => (ParameterKind::VectorPointer(dtype_named(&element)?), 8),
        Takes::Bool => (ParameterKind::Bool, 1),
        Takes::Signed => (ParameterKind::Signed, scalar_size),
        Takes::Unsigned => (ParameterKind::Unsigned, scalar_size),
        Takes::Integer => (ParameterKind::Integer, scalar_size),
        Takes::Float => (ParameterKind::Float, scalar_size.max(4)),
        Takes::Half => (ParameterKind::Half, 2),
        Takes::Bfloat => (ParameterKind::BFloat, 2),
        Takes::Bytes => (ParameterKind::Struct, size),
    };
    Ok(DataType::plain(name, size, Some(kind)))
}
