//! The usual launch, with no param, scratch memory, Condition or bare address, laid out without allocating or counting a reference.

use arrayvec::ArrayVec;
use triomphe::Arc;

use super::launch::put;
use super::value::{takes_address, takes_buffer, takes_bytes, try_scalar_bits};
use super::{Form, Launch, Value};
use crate::memory::exposed;
use crate::{Buffer, Number};

const MAX_ARGUMENTS: usize = 16;
const MAX_BYTES: usize = 8 * MAX_ARGUMENTS;

pub struct Draft<'a> {
    form: &'a Arc<Form>,
    args: &'a [Argument<'a>],
    bytes: &'a [u8; MAX_BYTES],
    length: usize,
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Null,
    Number(Number),
    Bytes(&'a [u8]),
    Buffer(&'a Buffer),
}

impl Draft<'_> {
    /// `None` for any other launch, right or wrong. [`Launch::new`] takes those, and says what is wrong.
    #[inline(always)]
    pub fn with<'a, T>(
        form: &Arc<Form>,
        given: impl ExactSizeIterator<Item = Option<Argument<'a>>>,
        using: impl FnOnce(&Draft) -> T,
    ) -> Option<T> {
        let (signature, device) = (form.kernel().signature(), form.kernel().program().device());
        let length = signature.parameter_bytes;
        if given.len() != signature.parameters.len() || length > MAX_BYTES {
            return None;
        }
        let (mut args, mut bytes) = (ArrayVec::<_, MAX_ARGUMENTS>::new(), [0; MAX_BYTES]);
        for (arg, parameter) in given.zip(&signature.parameters) {
            match arg? {
                Argument::Number(number) => put(&mut bytes, parameter, try_scalar_bits(number, parameter)?),
                Argument::Buffer(buffer) if buffer.is_scratch() || buffer.device() != device => return None,
                Argument::Buffer(buffer) if takes_buffer(parameter, buffer) => {
                    put(&mut bytes, parameter, buffer.address())
                }
                Argument::Bytes(given)
                    if takes_bytes(parameter, given) && exposed::candidates(given).next().is_none() =>
                {
                    bytes[parameter.offset..][..parameter.size].copy_from_slice(given)
                }
                Argument::Null if takes_address(parameter) => {}
                _ => return None,
            }
            args.try_push(arg?).ok()?;
        }
        Some(using(&Draft { form, args: &args, bytes: &bytes, length }))
    }

    #[inline(always)]
    pub fn form(&self) -> &Form {
        self.form
    }

    /// The parameters, laid out as the kernel reads them.
    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    #[inline(always)]
    pub(crate) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.args.iter().filter_map(|arg| if let Argument::Buffer(buffer) = arg { Some(*buffer) } else { None })
    }

    #[inline]
    pub fn to_launch(&self) -> Arc<Launch> {
        let args = self.args.iter().map(|arg| match arg {
            Argument::Null => Value::Null,
            Argument::Number(number) => Value::Scalar((*number).into()),
            Argument::Bytes(bytes) => Value::Bytes((*bytes).into()),
            Argument::Buffer(buffer) => Value::Buffer((*buffer).clone()),
        });
        Launch::laid_out(self.form.clone(), args, self.bytes)
    }
}
