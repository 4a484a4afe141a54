//! A kernel with its arguments and shape.

use std::borrow::Cow;

use ptx::Parameter;
use smallvec::SmallVec;
use triomphe::Arc;

use super::value::{scalar_bits, try_scalar_bits};
use super::{Condition, Geometry, Name, Rewrite, Scalar, Shape, Value};
use crate::memory::exposed;
use crate::{Buffer, Error, Kernel, Number, Result};

/// A kernel's parameters, laid out as the device reads them.
type ParameterBytes = SmallVec<[u8; INLINE_BYTES]>;
const INLINE_BYTES: usize = 64;

pub type Arguments = SmallVec<[Value; 4]>;

/// A kernel and a shape that suits it. Launches that differ only in their arguments can share one.
pub struct Form {
    kernel: Kernel,
    shape: Shape,
    geometry: Geometry,
    has_params: bool,
}

#[derive(Clone)]
pub struct Launch {
    form: Arc<Form>,
    args: Arguments,
    /// Zeros stand for scratch memory and Conditions, which only a plan and a back end can fill in.
    bytes: ParameterBytes,
    /// See [`Self::addressed`].
    addressed: Box<[Buffer]>,
    has_gaps: bool,
    has_placeholders: bool,
}

impl Form {
    pub fn new(kernel: Kernel, shape: Shape) -> Result<Arc<Self>> {
        let geometry = shape.resolve(&kernel).map_err(|error| error.about(format_args!("{}:", kernel.name())))?;
        let has_params = shape.scalars().any(|scalar| scalar.param.is_some());
        Ok(Arc::new(Self { kernel, shape, geometry, has_params }))
    }

    #[inline]
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    #[inline]
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }
}

impl Launch {
    pub fn new(form: Arc<Form>, args: Arguments) -> Result<Self> {
        let bytes = ParameterBytes::from_elem(0, form.kernel.signature().parameter_bytes);
        let (has_placeholders, addressed) = (form.has_params, Box::default());
        let mut launch = Self { has_placeholders, form, args, bytes, addressed, has_gaps: false };
        launch.lay_out()?;
        launch.trace_addresses();
        Ok(launch)
    }

    /// For arguments that have been checked, that leave no gap in `bytes`, and that hide no address.
    #[inline(always)]
    pub(super) fn laid_out<const ROOM: usize>(
        form: Arc<Form>,
        args: impl Iterator<Item = Value>,
        bytes: &[u8; ROOM],
    ) -> Arc<Self> {
        let length = form.kernel.signature().parameter_bytes;
        // A copy of fixed size calls no `memcpy`.
        let bytes = match bytes.first_chunk() {
            Some(inline) if length <= INLINE_BYTES => ParameterBytes::from_buf_and_len(*inline, length),
            _ => ParameterBytes::from_slice(&bytes[..length]),
        };
        let mut own = Arguments::new();
        args.for_each(|arg| own.push(arg));
        Arc::new(Self {
            has_placeholders: form.has_params,
            form,
            args: own,
            bytes,
            addressed: Box::default(),
            has_gaps: false,
        })
    }

    /// Checks the arguments, and puts them in `bytes`.
    fn lay_out(&mut self) -> Result<()> {
        let kernel = &self.form.kernel;
        let (parameters, bytes) = (&kernel.signature().parameters, &mut self.bytes[..]);
        if self.args.len() != parameters.len() {
            return Err(wrong_count(kernel, self.args.len()));
        }
        for (index, (arg, parameter)) in self.args.iter().zip(parameters).enumerate() {
            let about = |error| about_argument(error, kernel, index);
            match arg {
                Value::Scalar(scalar) => {
                    put(bytes, parameter, scalar_bits(scalar.number, parameter).map_err(about)?);
                    self.has_placeholders |= scalar.param.is_some();
                    continue;
                }
                other => other.check(parameter).map_err(about)?,
            }
            match arg {
                Value::Buffer(buffer) => {
                    kernel
                        .program()
                        .device()
                        .expect("the kernel", buffer.device(), "is a buffer, which")
                        .map_err(about)?;
                    put(bytes, parameter, buffer.address());
                    self.has_gaps |= buffer.is_scratch();
                }
                Value::Bytes(given) => bytes[parameter.offset..][..parameter.size].copy_from_slice(given),
                Value::Condition(_) => self.has_gaps = true,
                Value::Null | Value::Scalar(_) => {}
            }
        }
        self.has_placeholders |= self.has_gaps;
        Ok(())
    }

    fn trace_addresses(&mut self) {
        let parameters = self.args.iter().zip(&self.kernel().signature().parameters);
        let plain = parameters.filter(|(arg, _)| matches!(arg, Value::Scalar(_) | Value::Bytes(_)));
        let addresses = plain.flat_map(|(_, it)| exposed::candidates(&self.bytes[it.offset..][..it.size]));
        self.addressed = addresses.flat_map(exposed::buffers_at).collect();
    }

    /// The memory that an Integer or a packed String among its arguments points at. The launch holds it, but cannot
    /// repoint it, since the number may not be meant as an address.
    #[inline]
    pub(crate) fn addressed(&self) -> &[Buffer] {
        &self.addressed
    }

    #[inline]
    pub fn kernel(&self) -> &Kernel {
        &self.form.kernel
    }

    #[inline]
    pub fn args(&self) -> &[Value] {
        &self.args
    }

    pub fn shape(&self) -> &Shape {
        &self.form.shape
    }

    #[inline]
    pub fn geometry(&self) -> Geometry {
        self.form.geometry
    }

    /// `conditions` has the back end's handle for each of the plan's conditions.
    #[inline]
    pub fn parameter_bytes(&self, conditions: &[u64]) -> Cow<'_, [u8]> {
        self.complete_bytes().map_or_else(|| self.filled_in(conditions).into(), Cow::from)
    }

    /// [`Self::parameter_bytes`], unless it takes scratch memory or a Condition.
    #[inline(always)]
    pub fn complete_bytes(&self) -> Option<&[u8]> {
        (!self.has_gaps).then(|| &self.bytes[..])
    }

    fn filled_in(&self, conditions: &[u64]) -> Vec<u8> {
        let mut bytes = self.bytes.to_vec();
        for (arg, parameter) in self.args.iter().zip(&self.kernel().signature().parameters) {
            match arg {
                Value::Buffer(buffer) => put(&mut bytes, parameter, buffer.address()),
                Value::Condition(condition) => put(&mut bytes, parameter, conditions[condition.id as usize]),
                Value::Null | Value::Scalar(_) | Value::Bytes(_) => {}
            }
        }
        bytes
    }

    #[inline]
    pub(crate) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.args.iter().filter_map(Value::buffer).chain(&self.addressed)
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.args.iter().filter_map(|arg| if let Value::Condition(condition) = arg { Some(condition) } else { None })
    }

    pub(super) fn scalars(&self) -> impl Iterator<Item = Scalar> {
        let args =
            self.args.iter().filter_map(|arg| if let Value::Scalar(scalar) = arg { Some(*scalar) } else { None });
        args.chain(self.form.shape.scalars())
    }

    #[inline]
    pub(super) fn has_placeholders(&self) -> bool {
        self.has_placeholders
    }

    #[inline]
    pub(super) fn runs_as(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.form, &other.form);
        (Arc::ptr_eq(ours, theirs)
            || (ours.kernel.identity() == theirs.kernel.identity() && ours.geometry == theirs.geometry))
            && self.bytes == other.bytes
            && (!(self.has_gaps || other.has_gaps)
                || (self.buffers().eq(other.buffers()) && self.conditions().eq(other.conditions())))
    }

    /// After an error, some of the values may have been assigned.
    #[inline]
    pub(super) fn assign(&mut self, values: &[(Name, Number)]) -> Result<()> {
        if self.form.has_params {
            self.assign_shape(values)?;
        }
        let (kernel, bytes) = (&self.form.kernel, &mut self.bytes[..]);
        for (index, arg) in self.args.iter_mut().enumerate() {
            if let Value::Scalar(scalar @ Scalar { param: Some(_), .. }) = arg {
                let (new, parameter) = (scalar.assigned(values), &kernel.signature().parameters[index]);
                let bits = scalar_bits(new.number, parameter).map_err(|error| about_argument(error, kernel, index))?;
                put(bytes, parameter, bits);
                *scalar = new;
            }
        }
        self.trace_addresses();
        Ok(())
    }

    /// The first argument that `name` stands for.
    pub(crate) fn position_of(&self, name: Name) -> Option<usize> {
        self.args.iter().position(|arg| matches!(arg, Value::Scalar(scalar) if scalar.param == Some(name)))
    }

    /// Gives the scalar at `index`, which is for `parameter`, a new value. `None`, with nothing changed, if it does not
    /// fit or might change what the launch holds.
    #[inline(always)]
    pub(crate) fn assign_argument(&mut self, index: usize, parameter: &Parameter, number: Number) -> Option<()> {
        let bits = try_scalar_bits(number, parameter).filter(|_| self.addressed.is_empty())?;
        let Value::Scalar(scalar) = self.args.get_mut(index)? else { return None };
        scalar.number = number;
        put(&mut self.bytes, parameter, bits);
        Some(())
    }

    /// A copy for a back end to run, which passes `bits` for `parameter` whatever its arguments say.
    pub fn with_bits(&self, parameter: &Parameter, bits: u64) -> Self {
        let mut copy = self.clone();
        put(&mut copy.bytes, parameter, bits);
        copy
    }

    #[inline(never)]
    fn assign_shape(&mut self, values: &[(Name, Number)]) -> Result<()> {
        let mut shape = self.form.shape.clone();
        shape.scalars_mut().for_each(|scalar| *scalar = scalar.assigned(values));
        self.form = Form::new(self.form.kernel.clone(), shape)?;
        Ok(())
    }

    pub(super) fn rewrite(&self, with: &mut impl Rewrite) -> Result<Option<Self>> {
        let mut args = None;
        for (index, arg) in self.args.iter().enumerate() {
            let replacement = match arg {
                Value::Buffer(buffer) => with.buffer(buffer)?.map(Value::Buffer),
                Value::Condition(condition) => with.condition(condition)?.map(Value::Condition),
                Value::Null | Value::Scalar(_) | Value::Bytes(_) => None,
            };
            if let Some(replacement) = replacement {
                args.get_or_insert_with(|| self.args.clone())[index] = replacement;
            }
        }
        args.map(|args| Self::new(self.form.clone(), args)).transpose()
    }
}

/// Lays out one scalar. The common sizes are spelled out, so that they compile to one store each.
#[inline(always)]
pub fn put(bytes: &mut [u8], parameter: &Parameter, bits: u64) {
    let place = &mut bytes[parameter.offset..][..parameter.size];
    if let Ok(word) = <&mut [u8; 8]>::try_from(&mut *place) {
        *word = bits.to_le_bytes();
    } else if let Ok(word) = <&mut [u8; 4]>::try_from(&mut *place) {
        *word = (bits as u32).to_le_bytes();
    } else {
        put_any(place, bits);
    }
}

#[cold]
fn put_any(place: &mut [u8], bits: u64) {
    place.copy_from_slice(&bits.to_le_bytes()[..place.len()]);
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
