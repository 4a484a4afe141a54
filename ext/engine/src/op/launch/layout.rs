//! Checking arguments against a kernel's parameters, and laying them out as the device reads them.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use ptx::{Parameter, ParameterKind};
use smallvec::SmallVec;

use super::{Argument, LeafRef, Path};
use crate::dtype::{signed_range, unsigned_range};
use crate::memory::exposed;
use crate::program::BitField;
use crate::{Buffer, DType, Error, Kernel, Number, Result};

const INLINE_BYTES: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Layout {
    /// Zeros stand for scratch memory and Conditions, which only a plan and a back end can fill in.
    pub bytes: SmallVec<[u8; INLINE_BYTES]>,
    /// The memory that an Integer or a packed String among the arguments points at.
    pub addressed: Vec<Buffer>,
    /// Where each leaf of the aggregates lies in `bytes`.
    pub places: Vec<Range<usize>>,
    pub has_gaps: bool,
    pub has_params: bool,
}

/// A parameter, or a part of one. It formats as the start of a message about it.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a> {
    pub kernel: &'a Kernel,
    /// The parameter's.
    pub index: usize,
    pub path: &'a Path<'a>,
    pub declared: &'a str,
    pub kind: ParameterKind,
    /// In the whole block of parameters.
    pub offset: usize,
    pub size: usize,
}

impl Layout {
    pub fn new(kernel: &Kernel, args: &[Argument]) -> Result<Self> {
        let mut layout = Self::default();
        layout.fill(kernel, args).map(|()| layout)
    }

    /// It must be empty.
    pub fn fill(&mut self, kernel: &Kernel, args: &[Argument]) -> Result<()> {
        self.fill_by(kernel, args, |layout, arg, slot| match arg {
            Argument::Leaf(leaf) => layout.add(leaf.borrowed(), slot),
            Argument::Aggregate(aggregate) => layout.add_aggregate(aggregate, slot),
        })
    }

    pub fn fill_with_leaves(&mut self, kernel: &Kernel, args: &[LeafRef]) -> Result<()> {
        self.fill_by(kernel, args, |layout, leaf, slot| layout.add(*leaf, slot))
    }

    fn fill_by<A>(
        &mut self,
        kernel: &Kernel,
        args: &[A],
        add: impl Fn(&mut Self, &A, &Slot) -> Result<()>,
    ) -> Result<()> {
        let signature = kernel.signature();
        if args.len() != signature.parameters.len() {
            return Err(wrong_count(kernel, args.len()));
        }
        // Clearing a known length is a few instructions, and any other a call.
        self.bytes = match signature.parameter_bytes {
            length @ ..=INLINE_BYTES => SmallVec::from_buf_and_len([0; INLINE_BYTES], length),
            length => SmallVec::from_elem(0, length),
        };
        args.iter().enumerate().try_for_each(|(index, arg)| add(self, arg, &Slot::of_parameter(kernel, index)))
    }

    pub fn add(&mut self, leaf: LeafRef, slot: &Slot) -> Result<()> {
        self.convert(leaf, slot).map_err(|error| error.about(slot))
    }

    /// `slot` has the field's declared type. The other bits of its bytes stay as they are.
    pub fn add_bit_field(&mut self, leaf: LeafRef, slot: &Slot, BitField { shift, width }: BitField) -> Result<()> {
        let LeafRef::Scalar(scalar) = leaf else { return Err(wrong_kind(slot.kind, leaf).about(slot)) };
        let (range, lost) = (integer_range(slot), 8 * slot.size - width);
        let value = match (scalar.number, slot.kind) {
            (Number::Bool(_), _) | (_, ParameterKind::Bool) => scalar_bits(scalar.number, slot),
            (number, _) => number.integer(range.start() >> lost..=range.end() >> lost).map(|value| value as u64),
        };
        let shifted = u128::from(value.map_err(|error| error.about(slot))? & (u64::MAX >> (64 - width))) << shift;
        self.bytes[slot.offset..].iter_mut().zip(shifted.to_le_bytes()).for_each(|(byte, bits)| *byte |= bits);
        self.has_params |= scalar.param.is_some();
        Ok(())
    }

    fn convert(&mut self, leaf: LeafRef, slot: &Slot) -> Result<()> {
        use ParameterKind::{Bits, Integer, Opaque, Pointer, Struct, Unsigned, VectorPointer};
        let (place, size) = (&mut self.bytes[slot.offset..][..slot.size], slot.size);
        let takes_address =
            matches!((slot.kind, size), (Pointer(_) | VectorPointer(_), _) | (Integer | Bits | Opaque, 8));
        let differs = |buffer: &Buffer, element| ![element, DType::U8].contains(&buffer.dtype());
        match (leaf, slot.kind) {
            (LeafRef::Scalar(scalar), _) => {
                put(place, scalar_bits(scalar.number, slot)?);
                self.has_params |= scalar.param.is_some();
            }
            (LeafRef::Buffer(buffer), Pointer(Some(element))) if differs(buffer, element) => {
                bail!(Type, "must be a buffer of {element}, not {buffer}")
            }
            (LeafRef::Buffer(buffer), kind) if takes_address => {
                slot.kernel.program().device().expect("the kernel", buffer.device(), "is a buffer, which")?;
                if let VectorPointer(element) = kind
                    && differs(buffer, element)
                {
                    slot.kernel.warn_once(slot.index, || format!("{slot} points to {element}, but is given {buffer}"));
                }
                put(place, buffer.address());
                self.has_gaps |= buffer.is_scratch();
            }
            (LeafRef::Null, _) if takes_address => {}
            (LeafRef::Condition(_), Unsigned | Integer | Bits | Opaque) if size == 8 => self.has_gaps = true,
            (LeafRef::Bytes(bytes), Struct | Opaque) if bytes.len() == size => place.copy_from_slice(bytes),
            (LeafRef::Bytes(bytes), Struct | Opaque) => {
                bail!(Argument, "must be a String of {size} bytes, padding included, not of {}", bytes.len())
            }
            _ => return Err(wrong_kind(slot.kind, leaf)),
        }
        if size >= 8 && matches!(leaf, LeafRef::Scalar(_) | LeafRef::Bytes(_)) {
            exposed::candidates(place).for_each(|address| self.addressed.extend(exposed::buffers_at(address)));
        }
        Ok(())
    }
}

impl<'a> Slot<'a> {
    pub fn of_parameter(kernel: &'a Kernel, index: usize) -> Self {
        let Parameter { offset, size, kind, ref declared } = kernel.signature().parameters[index];
        Self { kernel, index, path: &Path::Root, declared, kind, offset, size }
    }
}

impl fmt::Display for Slot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let declared = &self.kernel.signature().parameters[self.index].declared;
        write!(f, "{}: argument {} ({declared})", self.kernel.name(), self.index + 1)?;
        match self.path {
            Path::Root => Ok(()),
            path => write!(f, "{} ({})", path.suffix(), self.declared),
        }
    }
}

/// Lays out one scalar.
pub(super) fn put(place: &mut [u8], bits: u64) {
    // A copy of a known length is one instruction, and any other a call.
    match place.len() {
        8 => place.copy_from_slice(&bits.to_le_bytes()),
        4 => place.copy_from_slice(&bits.to_le_bytes()[..4]),
        length => place.copy_from_slice(&bits.to_le_bytes()[..length]),
    }
}

fn scalar_bits(number: Number, slot: &Slot) -> Result<u64> {
    use ParameterKind::{BFloat, Bits, Float, Half, Opaque, Pointer, Struct, VectorPointer};
    let (kind, size) = (slot.kind, slot.size);
    match (kind, number) {
        (Pointer(_) | VectorPointer(_) | Struct, _) => Err(wrong_kind(kind, LeafRef::Scalar(number.into()))),
        (Opaque, _) if !matches!(size, 1 | 2 | 4 | 8) => Err(wrong_kind(kind, LeafRef::Scalar(number.into()))),
        _ if !(1..=8).contains(&size) => bail!(Unsupported, "a scalar parameter of {size} bytes cannot be passed"),
        (BFloat, _) => number.encode(DType::BF16),
        (Half | Float, _) | (Bits | Opaque, Number::Float(_)) if size > 1 => {
            number.encode([DType::F16, DType::F32, DType::F64][size.ilog2() as usize - 1])
        }
        (_, Number::Bool(value)) => Ok(value.into()),
        _ => Ok(number.integer(integer_range(slot))? as u64),
    }
}

/// Where the sign is not known, either will do.
fn integer_range(&Slot { kind, size, .. }: &Slot) -> RangeInclusive<i128> {
    match kind {
        ParameterKind::Bool => 0..=1,
        ParameterKind::Signed => signed_range(size),
        ParameterKind::Unsigned => unsigned_range(size),
        _ => *signed_range(size).start()..=*unsigned_range(size).end(),
    }
}

/// What a value of `kind` must be.
pub(super) fn wanted(kind: ParameterKind) -> &'static str {
    match kind {
        ParameterKind::Pointer(_) | ParameterKind::VectorPointer(_) => "a Buffer, a PinnedBuffer or nil",
        ParameterKind::Struct => "a packed String, or a Hash for a struct, or an Array for a vector",
        ParameterKind::Opaque => "a packed String, or another value of its size",
        ParameterKind::Bool => "true or false",
        ParameterKind::Float | ParameterKind::Half | ParameterKind::BFloat | ParameterKind::Bits => "a number",
        ParameterKind::Signed | ParameterKind::Unsigned | ParameterKind::Integer => "an Integer",
    }
}

/// How a message names a value of the wrong kind.
pub(super) fn describe(given: LeafRef) -> String {
    match given {
        LeafRef::Null => "nil".to_owned(),
        LeafRef::Scalar(scalar) => scalar.number.to_string(),
        LeafRef::Bytes(_) => "a String".to_owned(),
        LeafRef::Buffer(buffer) => buffer.to_string(),
        LeafRef::Condition(_) => "a Condition".to_owned(),
    }
}

#[cold]
fn wrong_kind(kind: ParameterKind, given: LeafRef) -> Error {
    Error::Type(format!("must be {}, not {}", wanted(kind), describe(given)))
}

#[cold]
fn wrong_count(kernel: &Kernel, given: usize) -> Error {
    let declared: Vec<_> = kernel.signature().parameters.iter().map(|parameter| parameter.declared.as_str()).collect();
    let (name, list, expected) = (kernel.name(), declared.join(", "), declared.len());
    Error::Argument(format!("wrong number of arguments for {name}({list}) (given {given}, expected {expected})"))
}
