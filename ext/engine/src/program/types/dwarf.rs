//! The types of kernels' parameters, from the DWARF in the PTX of a debug build.
//!
//! NVIDIA's compiler describes C++ as it lowers it to C. A base class is a member named `__b_` and its mangled name,
//! enums and unnamed types have mangled names, and no name has its namespace.

use std::sync::Arc;

use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, Operation, UnitOffset};
use ptx::{Module, Parameter, ParameterKind};
use rustc_hash::FxHashMap;

use super::{BitField, DataType, Field, ParameterTypes};
use crate::program::image::MAX_PARAMETER_BYTES;

/// How far types are followed into their members, bases and pointees. It bounds all recursion over a [`DataType`].
const MAX_DEPTH: usize = 64;
/// A longer chain of typedefs and qualifiers is taken for a circle.
const MAX_ALIASES: usize = 10_000;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<'a, 'a, Bytes<'a>>;
type Reading<T> = Result<T, Box<dyn std::error::Error>>;

pub(super) fn is_in(module: &Module) -> bool {
    module.is_debug() && module.sections.iter().any(|it| it.name == ".debug_info")
}

/// Takes each kernel's symbol in `module`, and the parameters of the kernel that really runs. A type whose size differs
/// from its parameter's is left out.
pub(super) fn parameter_types<'a>(
    module: &Module,
    kernels: impl Iterator<Item = (String, &'a [Parameter])>,
) -> Reading<Vec<ParameterTypes>> {
    let sections = gimli::DwarfSections::load(|id| Ok::<_, gimli::Error>(module.section_bytes(id.name())))?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
    let header = dwarf.units().next()?.ok_or("it is empty")?;
    let abbreviations = dwarf.abbreviations(&header)?;
    let unit = Unit { dwarf: &dwarf, header: &header, abbreviations: &abbreviations };
    let functions = unit.functions()?;
    let mut reader = Reader { unit, known: FxHashMap::default() };
    let types = kernels.map(|(symbol, parameters)| match functions.get(&symbol) {
        Some(function) => reader.parameters(*function, parameters),
        None => Ok(Vec::new()),
    });
    types.collect()
}

/// The one compilation unit. gimli's own type would read its line table, which only the assembler makes.
#[derive(Clone, Copy)]
struct Unit<'a> {
    dwarf: &'a gimli::Dwarf<Bytes<'a>>,
    header: &'a gimli::UnitHeader<Bytes<'a>>,
    abbreviations: &'a gimli::Abbreviations,
}

impl<'a> Unit<'a> {
    /// By symbol.
    fn functions(self) -> Reading<FxHashMap<String, UnitOffset>> {
        let (mut functions, mut entries) = (FxHashMap::default(), self.header.entries(self.abbreviations));
        while let Some((_, entry)) = entries.next_dfs()? {
            if entry.tag() == gimli::DW_TAG_subprogram && entry.attr(gimli::DW_AT_declaration)?.is_none() {
                let entry = self.entry(entry.offset())?;
                let names = [gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_linkage_name];
                functions.extend(names.into_iter().find_map(|name| self.text(&entry, name)).zip(Some(entry.offset())));
            }
        }
        Ok(functions)
    }

    fn entry(self, offset: UnitOffset) -> Reading<Entry<'a>> {
        Ok(self.header.entry(self.abbreviations, offset)?)
    }

    fn children(self, parent: UnitOffset, tag: DwTag) -> Reading<Vec<Entry<'a>>> {
        let mut tree = self.header.entries_tree(self.abbreviations, Some(parent))?;
        let (mut found, mut children) = (Vec::new(), tree.root()?.children());
        while let Some(child) = children.next()? {
            if child.entry().tag() == tag {
                found.push(self.entry(child.entry().offset())?);
            }
        }
        Ok(found)
    }

    fn text(self, entry: &Entry<'a>, name: DwAt) -> Option<String> {
        let text = entry.attr(name).ok()??.string_value(&self.dwarf.debug_str)?;
        Some(text.to_string_lossy().into_owned())
    }

    /// The type that `entry` has or points to, past typedefs and qualifiers; `None` for `void`.
    fn type_of(self, entry: &Entry<'a>) -> Reading<Option<Entry<'a>>> {
        let mut entry = entry.clone();
        for _ in 0..MAX_ALIASES {
            entry = match entry.attr_value(gimli::DW_AT_type)? {
                Some(AttributeValue::UnitRef(offset)) => self.entry(offset)?,
                Some(_) => return Err("a type is in another unit".into()),
                None => return Ok(None),
            };
            use gimli::{DW_TAG_const_type, DW_TAG_restrict_type, DW_TAG_typedef, DW_TAG_volatile_type};
            if ![DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type, DW_TAG_restrict_type].contains(&entry.tag()) {
                return Ok(Some(entry));
            }
        }
        Err("a typedef has no end".into())
    }

    /// A type's name, which for an array or a function is not given.
    fn name(self, ty: &Entry<'a>) -> Reading<String> {
        let (mut pointee, mut stars) = (Some(ty.clone()), 0);
        while let Some(pointer) = pointee.take_if(|ty| is_pointer(ty) && stars < MAX_DEPTH) {
            (pointee, stars) = (self.type_of(&pointer)?, stars + 1);
        }
        let name = pointee.and_then(|ty| self.text(&ty, gimli::DW_AT_name));
        Ok(name.map_or_else(|| "void".to_owned(), |name| ptx::demangle(&name)) + &"*".repeat(stars))
    }

    /// Where a member begins in its struct, and how wide it is if it is a bit-field, both in bits.
    fn position(self, member: &Entry<'a>, ty: &DataType) -> Reading<(usize, Option<usize>)> {
        let bytes = match member.attr_value(gimli::DW_AT_data_member_location)? {
            Some(AttributeValue::Exprloc(expression)) => match expression.operations(self.header.encoding()).next()? {
                Some(Operation::PlusConstant { value }) => value,
                _ => return Err("a member has no fixed offset".into()),
            },
            Some(constant) => constant.udata_value().ok_or("a member has no fixed offset")?,
            None => 0,
        };
        let width = number(member, gimli::DW_AT_bit_size);
        // The older attribute counts from the top bit of a word at that offset. In a packed struct it may be negative.
        let bits = match number(member, gimli::DW_AT_bit_offset).zip(width) {
            Some((above, width)) => {
                8 * number(member, gimli::DW_AT_byte_size).unwrap_or(ty.size as i128) - above - width
            }
            None => number(member, gimli::DW_AT_data_bit_offset).unwrap_or(0),
        };
        Ok((bounded(8 * i128::from(bytes) + bits)?, width.map(bounded).transpose()?))
    }
}

struct Reader<'a> {
    unit: Unit<'a>,
    /// By entry and depth.
    known: FxHashMap<(UnitOffset, usize), Arc<DataType>>,
}

impl<'a> Reader<'a> {
    fn parameters(&mut self, function: UnitOffset, parameters: &[Parameter]) -> Reading<ParameterTypes> {
        let described = self.unit.children(function, gimli::DW_TAG_formal_parameter)?;
        if described.len() != parameters.len() {
            return Ok(Vec::new());
        }
        let types = described.iter().zip(parameters).map(|(entry, parameter)| {
            let ty = (parameter.kind == ParameterKind::Struct).then(|| self.type_of(entry, 0)).transpose()?;
            Ok(ty.filter(|ty| ty.size == parameter.size))
        });
        types.collect()
    }

    /// The type of a parameter, a member or an array's element.
    fn type_of(&mut self, holder: &Entry<'a>, depth: usize) -> Reading<Arc<DataType>> {
        let entry = self.unit.type_of(holder)?.ok_or("a value has no type")?;
        let key = (entry.offset(), depth);
        if !self.known.contains_key(&key) {
            let ty = self.read(&entry, depth)?;
            self.known.insert(key, ty);
        }
        Ok(self.known[&key].clone())
    }

    fn read(&mut self, entry: &Entry<'a>, depth: usize) -> Reading<Arc<DataType>> {
        let name = self.unit.name(entry)?;
        let size = if is_pointer(entry) { 8 } else { bounded(number(entry, gimli::DW_AT_byte_size).unwrap_or(0))? };
        let kind = ParameterKind::of_type(&name);
        Ok(Arc::new(match entry.tag() {
            // The sign of an enum is not given.
            gimli::DW_TAG_enumeration_type => DataType::plain(name, size, Some((ParameterKind::Integer, size.min(8)))),
            gimli::DW_TAG_array_type if depth <= MAX_DEPTH => return self.array(entry, depth),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
                if kind.is_none_or(|(_, expected)| expected != size) =>
            {
                match if depth < MAX_DEPTH { self.fields(entry, size, depth)? } else { Err("is nested too deep") } {
                    Ok(fields) => DataType::record(name, size, fields),
                    Err(objection) => DataType::opaque(name, size, objection),
                }
            }
            _ => DataType::plain(name, size, kind),
        }))
    }

    fn array(&mut self, entry: &Entry<'a>, depth: usize) -> Reading<Arc<DataType>> {
        let dimensions = self.unit.children(entry.offset(), gimli::DW_TAG_subrange_type)?;
        let mut ty = self.type_of(entry, depth + dimensions.len().max(1))?;
        let mut lengths = dimensions.iter().rev().map(|dimension| {
            let from_bound = || number(dimension, gimli::DW_AT_upper_bound).map(|last| last + 1);
            bounded(number(dimension, gimli::DW_AT_count).or_else(from_bound).unwrap_or(0).max(0))
        });
        if depth + dimensions.len() > MAX_DEPTH {
            let size = lengths.try_fold(ty.size, |size, length| bounded(size as i128 * length? as i128))?;
            return Ok(DataType::opaque(format!("{}[]", ty.name), size, "is nested too deep").into());
        }
        for length in lengths {
            let length = length?;
            bounded(ty.size as i128 * length as i128)?;
            ty = DataType::array(ty, length).into();
        }
        Ok(ty)
    }

    /// The fields of a struct, or the objection to filling it by them.
    fn fields(&mut self, entry: &Entry<'a>, size: usize, depth: usize) -> Reading<Result<Vec<Field>, &'static str>> {
        // Each field, with the base class that it comes from.
        let mut fields = Vec::new();
        // Where the member before ends, if it is a bit-field of a struct.
        let mut end_of_bits = None;
        let mut members = self.unit.children(entry.offset(), gimli::DW_TAG_inheritance)?;
        members.extend(self.unit.children(entry.offset(), gimli::DW_TAG_member)?);
        for member in members.iter().filter(|member| !matches!(member.attr(gimli::DW_AT_declaration), Ok(Some(_)))) {
            let (name, ty) = (self.unit.text(member, gimli::DW_AT_name), self.type_of(member, depth + 1)?);
            let (start, width) = match (self.unit.position(member, &ty)?, end_of_bits) {
                // A bit-field as wide as its type passes for a plain member. In a packed struct it may still begin
                // within a byte, and is then said to lie over the one before.
                ((start, None), Some(end))
                    if (start + 1..start + 8).contains(&end) && ty.kind != ParameterKind::Struct =>
                {
                    (end, Some(8 * ty.size))
                }
                (position, _) => position,
            };
            end_of_bits = width.filter(|_| entry.tag() != gimli::DW_TAG_union_type).map(|width| start + width);
            if start + width.unwrap_or(8 * ty.size) > 8 * size {
                return Err("a member lies outside its struct".into());
            }
            let base = match name.as_deref() {
                Some("__vptr") => return Ok(Err("has virtual functions or bases")),
                Some(name) => name.strip_prefix("__b_").map(|mangled| ptx::demangle(&format!("_Z{mangled}"))),
                None => (member.tag() == gimli::DW_TAG_inheritance).then(|| ty.name.clone()),
            };
            match (name.filter(|_| base.is_none()), width) {
                (Some(_), Some(_)) if ty.kind == ParameterKind::Struct => return Ok(Err("has a 128-bit bit-field")),
                (Some(name), _) if name.starts_with("__nv_no_debug_dummy") => {}
                (Some(name), _) => {
                    let bits = width.map(|width| BitField { shift: start % 8, width: width.clamp(1, 8 * ty.size) });
                    fields.push((Field { name, offset: start / 8, bits, ty }, None));
                }
                (None, _) => {
                    if let Some(objection) = ty.objection {
                        return Ok(Err(objection));
                    }
                    let inner = ty.fields.iter().flat_map(|fields| &fields.all);
                    fields
                        .extend(inner.map(|it| (Field { offset: start / 8 + it.offset, ..it.clone() }, base.clone())));
                }
            }
        }
        Ok(Ok(qualified(fields)))
    }
}

/// As in C++, an inherited field that is hidden or ambiguous goes by `Base::name`.
fn qualified(fields: Vec<(Field, Option<String>)>) -> Vec<Field> {
    let mut counts = FxHashMap::<_, usize>::default();
    fields.iter().for_each(|(field, _)| *counts.entry(field.name.clone()).or_default() += 1);
    let qualify = |(field, base): (Field, Option<String>)| match base {
        Some(base) if counts[&field.name] > 1 => Field { name: format!("{base}::{}", field.name), ..field },
        _ => field,
    };
    fields.into_iter().map(qualify).collect()
}

fn is_pointer(ty: &Entry) -> bool {
    [gimli::DW_TAG_pointer_type, gimli::DW_TAG_reference_type, gimli::DW_TAG_rvalue_reference_type].contains(&ty.tag())
}

/// A negative constant may be written as an unsigned one of 64 bits.
fn number(entry: &Entry, name: DwAt) -> Option<i128> {
    let value = entry.attr(name).ok()??.raw_value();
    value.udata_value().map(|value| value as i64).or(value.sdata_value()).map(i128::from)
}

/// A count of bits or bytes, none of which can exceed what a launch passes.
fn bounded(count: i128) -> Reading<usize> {
    Ok(usize::try_from(count).ok().filter(|count| *count <= 8 * MAX_PARAMETER_BYTES).ok_or("a type is too large")?)
}
