//! Matching a Hash, an Array or a Complex to a parameter's type. Each leaf is then laid out as an argument is.

use std::slice;

use ptx::ParameterKind;

use super::layout::{Layout, Slot, describe, wanted};
use super::{Aggregate, Argument, Key, Leaf, Path, Shape};
use crate::op::{Setting, Settings};
use crate::program::{BitField, DataType, Elements, Field, Fields};
use crate::{Caller, Error, Kernel, Result};

/// Has the compiler describe the structs that `args` are to fill, unless it has already. Laying them out cannot block,
/// so this must come first.
pub(super) fn load_types<C: Caller>(caller: &C, kernel: &Kernel, args: &[Argument]) -> Result<(), C::Error> {
    let lacks_type =
        |(index, arg): (usize, &Argument)| matches!(arg, Argument::Aggregate(_)) && kernel.lacks_type(index);
    if !args.iter().enumerate().any(lacks_type) {
        return Ok(());
    }
    let program = kernel.program().clone();
    caller.on_worker(move || program.load_types())
}

impl Settings {
    /// Call before applying these, as changes, to a node that has `current`. It may run the compiler.
    pub fn load_types<C: Caller>(&self, caller: &C, current: &Self) -> Result<(), C::Error> {
        match ["kernel", "args"].map(|name| self.get(name).or(current.get(name))) {
            [Some(Setting::Kernel(kernel)), Some(Setting::Arguments(args))] => load_types(caller, kernel, args),
            _ => Ok(()),
        }
    }
}

impl Layout {
    pub(super) fn add_aggregate(&mut self, Aggregate { shape, leaves }: &Aggregate, slot: &Slot) -> Result<()> {
        if !matches!(slot.kind, ParameterKind::Struct | ParameterKind::Opaque) {
            bail!(Type, "{slot} must be {}, not {}", wanted(slot.kind), class_name(shape));
        }
        let ty = slot.kernel.parameter_type(slot.index).map_err(|error| error.about(slot))?;
        self.places.reserve(leaves.len());
        Filler { layout: self, leaves: leaves.iter() }.fill(shape, ty, slot)
    }
}

struct Filler<'a> {
    layout: &'a mut Layout,
    /// Those that are still to be placed.
    leaves: slice::Iter<'a, Leaf>,
}

impl Filler<'_> {
    fn fill(&mut self, shape: &Shape, ty: &DataType, slot: &Slot) -> Result<()> {
        match (shape, &ty.fields, &ty.elements) {
            (Shape::Leaf, ..) => self.leaf(ty, slot, None),
            (Shape::Hash(given), Some(fields), _) => self.fields(given, fields, slot),
            (Shape::Array(given), _, Some(elements)) => self.elements(given, elements, slot),
            (Shape::Complex, _, Some(parts)) if ty.is_complex() => {
                self.elements(&[Shape::Leaf, Shape::Leaf], parts, slot)
            }
            _ => Err(wrong_type(ty, slot, class_name(shape))),
        }
    }

    fn leaf(&mut self, ty: &DataType, slot: &Slot, bits: Option<BitField>) -> Result<()> {
        let leaf = self.leaves.next().expect("an aggregate has a leaf for each in its shape");
        if ty.kind == ParameterKind::Struct && !matches!(leaf, Leaf::Bytes(_)) {
            return Err(wrong_type(ty, slot, &describe(leaf.borrowed())));
        }
        let size = bits.map_or(slot.size, |bits| (bits.shift + bits.width).div_ceil(8));
        self.layout.places.push(slot.offset..slot.offset + size);
        match bits {
            Some(bits) => self.layout.add_bit_field(leaf.borrowed(), slot, bits),
            None => self.layout.add(leaf.borrowed(), slot),
        }
    }

    fn fields(&mut self, given: &[(Key, Shape)], fields: &Fields, slot: &Slot) -> Result<()> {
        let mut filled = Vec::with_capacity(given.len());
        for (key, shape) in given {
            let path = Path::Field(slot.path, &key.name);
            let field = fields.get(&key.name).ok_or_else(|| unknown_field(fields, slot, &path))?;
            let slot = part(slot, &path, &field.ty, field.offset);
            match shape {
                Shape::Leaf => self.leaf(&field.ty, &slot, field.bits)?,
                _ => self.fill(shape, &field.ty, &slot)?,
            }
            filled.push(field);
        }
        check_apart(filled, slot)
    }

    fn elements(&mut self, given: &[Shape], Elements { ty, length, is_vector }: &Elements, slot: &Slot) -> Result<()> {
        if given.len() > *length || (*is_vector && given.len() < *length) {
            let most = if *is_vector { "" } else { "at most " };
            bail!(Argument, "{slot} must have {most}{length} elements, not {}", given.len());
        }
        given.iter().enumerate().try_for_each(|(index, shape)| {
            self.fill(shape, ty, &part(slot, &Path::Element(slot.path, index), ty, index * ty.size))
        })
    }
}

fn part<'a>(whole: &Slot<'a>, path: &'a Path, ty: &'a DataType, offset: usize) -> Slot<'a> {
    Slot { path, declared: &ty.name, kind: ty.kind, offset: whole.offset + offset, size: ty.size, ..*whole }
}

/// No leaf may lie over another, since what a Buffer or a param stands for is written again later.
fn check_apart(mut filled: Vec<&Field>, slot: &Slot) -> Result<()> {
    filled.retain(|field| !field.extent().is_empty());
    filled.sort_by_key(|field| field.extent().start);
    match filled.windows(2).find(|pair| pair[0].extent().end > pair[1].extent().start) {
        Some([one, other]) if one.name == other.name => bail!(Argument, "{slot} is given {} twice", one.name),
        Some([one, other]) => {
            bail!(Argument, "{slot} is given both {} and {}, which share the memory of a union", one.name, other.name)
        }
        _ => Ok(()),
    }
}

fn class_name(shape: &Shape) -> &'static str {
    match shape {
        Shape::Leaf => "a plain value",
        Shape::Hash(_) => "Hash",
        Shape::Array(_) => "Array",
        Shape::Complex => "Complex",
    }
}

#[cold]
fn wrong_type(ty: &DataType, slot: &Slot, given: &str) -> Error {
    let hash = ty.fields.as_ref().map(|fields| format!("a Hash of its fields ({})", names(fields)));
    let array = ty.elements.as_ref().map(|_| "an Array".to_owned());
    let forms: Vec<_> = [ty.is_complex().then(|| "a Complex".to_owned()), array, hash].into_iter().flatten().collect();
    let wanted = match (ty.kind, ty.objection) {
        (ParameterKind::Struct, Some(objection)) => format!("a packed String, since it {objection}"),
        (ParameterKind::Struct, None) if forms.is_empty() => "a packed String".to_owned(),
        (ParameterKind::Struct, None) => format!("{} or a packed String", forms.join(", ")),
        (kind, _) => wanted(kind).to_owned(),
    };
    Error::Type(format!("{slot} must be {wanted}, not {given}"))
}

#[cold]
fn unknown_field(fields: &Fields, slot: &Slot, path: &Path) -> Error {
    let argument = Slot { path: &Path::Root, ..*slot };
    let holder =
        if let Path::Root = slot.path { "it".to_owned() } else { format!("{} ({})", slot.path, slot.declared) };
    Error::Argument(format!("{argument} has no field {path}; {holder} has {}", names(fields)))
}

fn names(fields: &Fields) -> String {
    let names: Vec<_> = fields.all.iter().map(|field| field.name.as_str()).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
