//! Checking arguments against a kernel's parameters, and laying them out as the device reads them.

use ptx::{Parameter, ParameterKind};
use smallvec::SmallVec;

use super::ArgumentRef;
use crate::dtype::{signed_range, unsigned_range};
use crate::memory::exposed;
use crate::{Buffer, DType, Error, Kernel, Number, Result};

#[derive(Clone, Default)]
pub(super) struct Layout {
    /// Zeros stand for scratch memory and Conditions, which only a plan and a back end can fill in.
    pub bytes: SmallVec<[u8; 64]>,
    /// The memory that an Integer or a packed String among the arguments points at.
    pub addressed: Vec<Buffer>,
    pub has_gaps: bool,
    pub has_params: bool,
}

impl Layout {
    pub fn new<'a>(kernel: &Kernel, args: impl ExactSizeIterator<Item = ArgumentRef<'a>>) -> Result<Self> {
        let signature = kernel.signature();
        if args.len() != signature.parameters.len() {
            return Err(wrong_count(kernel, args.len()));
        }
        let mut layout = Self { bytes: SmallVec::from_elem(0, signature.parameter_bytes), ..Self::default() };
        for (index, (arg, parameter)) in args.zip(&signature.parameters).enumerate() {
            layout.add(kernel, arg, parameter).map_err(|error| about_argument(error, kernel, index))?;
        }
        Ok(layout)
    }

    fn add(&mut self, kernel: &Kernel, arg: ArgumentRef, parameter: &Parameter) -> Result<()> {
        use ParameterKind::{Bits, Integer, Opaque, Pointer, Struct, Unsigned};
        let (place, size) = (&mut self.bytes[parameter.offset..][..parameter.size], parameter.size);
        let takes_address = matches!((parameter.kind, size), (Pointer(_), _) | (Integer | Bits | Opaque, 8));
        match (arg, parameter.kind) {
            (ArgumentRef::Scalar(scalar), _) => {
                put(place, scalar_bits(scalar.number, parameter)?);
                self.has_params |= scalar.param.is_some();
            }
            (ArgumentRef::Buffer(buffer), Pointer(Some(element)))
                if ![element, DType::U8].contains(&buffer.dtype()) =>
            {
                bail!(Type, "must be a buffer of {element}, not {buffer}")
            }
            (ArgumentRef::Buffer(buffer), _) if takes_address => {
                kernel.program().device().expect("the kernel", buffer.device(), "is a buffer, which")?;
                put(place, buffer.address());
                self.has_gaps |= buffer.is_scratch();
            }
            (ArgumentRef::Null, _) if takes_address => {}
            (ArgumentRef::Condition(_), Unsigned | Integer | Bits | Opaque) if size == 8 => self.has_gaps = true,
            (ArgumentRef::Bytes(bytes), Struct | Opaque) if bytes.len() == size => place.copy_from_slice(bytes),
            (ArgumentRef::Bytes(bytes), Struct | Opaque) => {
                bail!(Argument, "must be a String of {size} bytes, padding included, not of {}", bytes.len())
            }
            _ => return Err(wrong_kind(parameter, arg)),
        }
        if matches!(arg, ArgumentRef::Scalar(_) | ArgumentRef::Bytes(_)) {
            exposed::candidates(place).for_each(|address| self.addressed.extend(exposed::buffers_at(address)));
        }
        Ok(())
    }
}

/// Lays out one scalar.
pub(super) fn put(place: &mut [u8], bits: u64) {
    place.copy_from_slice(&bits.to_le_bytes()[..place.len()]);
}

fn scalar_bits(number: Number, parameter: &Parameter) -> Result<u64> {
    use ParameterKind::{BFloat, Bits, Bool, Float, Half, Integer, Opaque, Pointer, Signed, Struct, Unsigned};
    let size = parameter.size;
    let range = match (parameter.kind, number) {
        (Pointer(_) | Struct, _) => return Err(wrong_kind(parameter, ArgumentRef::Scalar(number.into()))),
        (Opaque, _) if !matches!(size, 1 | 2 | 4 | 8) => {
            return Err(wrong_kind(parameter, ArgumentRef::Scalar(number.into())));
        }
        _ if !(1..=8).contains(&size) => bail!(Unsupported, "a scalar parameter of {size} bytes cannot be passed"),
        (BFloat, _) => return number.encode(DType::BF16),
        (Half | Float, _) | (Bits | Opaque, Number::Float(_)) if size > 1 => {
            return number.encode([DType::F16, DType::F32, DType::F64][size.ilog2() as usize - 1]);
        }
        (_, Number::Bool(value)) => return Ok(value.into()),
        (Bool, _) => 0..=1,
        (Signed, _) => signed_range(size),
        (Unsigned, _) => unsigned_range(size),
        (Integer | Bits | Opaque | Half | Float, _) => *signed_range(size).start()..=*unsigned_range(size).end(),
    };
    Ok(number.integer(range)? as u64)
}

#[cold]
fn wrong_kind(parameter: &Parameter, given: ArgumentRef) -> Error {
    let wanted = match parameter.kind {
        ParameterKind::Pointer(_) => "a Buffer, a PinnedBuffer or nil",
        ParameterKind::Struct => "a packed String",
        ParameterKind::Opaque => "a packed String, or another value of its size",
        ParameterKind::Bool => "true or false",
        ParameterKind::Float | ParameterKind::Half | ParameterKind::BFloat | ParameterKind::Bits => "a number",
        ParameterKind::Signed | ParameterKind::Unsigned | ParameterKind::Integer => "an Integer",
    };
    let given = match given {
        ArgumentRef::Null => "nil".to_owned(),
        ArgumentRef::Scalar(scalar) => scalar.number.to_string(),
        ArgumentRef::Bytes(_) => "a String".to_owned(),
        ArgumentRef::Buffer(buffer) => buffer.to_string(),
        ArgumentRef::Condition(_) => "a Condition".to_owned(),
    };
    Error::Type(format!("must be {wanted}, not {given}"))
}

#[cold]
fn about_argument(error: Error, kernel: &Kernel, index: usize) -> Error {
    let declared = &kernel.signature().parameters[index].declared;
    error.about(format_args!("{}: argument {} ({declared})", kernel.name(), index + 1))
}

#[cold]
fn wrong_count(kernel: &Kernel, given: usize) -> Error {
    let declared: Vec<_> = kernel.signature().parameters.iter().map(|parameter| parameter.declared.as_str()).collect();
    let (name, list, expected) = (kernel.name(), declared.join(", "), declared.len());
    Error::Argument(format!("wrong number of arguments for {name}({list}) (given {given}, expected {expected})"))
}
