//! Errors as exceptions. The classes are declared in `errors.rb`.

use std::any::Any;

use engine::Error;
use magnus::prelude::*;
use magnus::{Exception, ExceptionClass, RModule, Ruby, TryConvert, Value, kwargs};

use crate::gc::roots;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(derive_more::From)]
pub enum Failure {
    Engine(Error),
    Ruby(magnus::Error),
}

impl Failure {
    /// See [`Error::about`].
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        match self {
            Self::Engine(error) => Self::Engine(error.about(subject)),
            other => other,
        }
    }

    #[cold]
    pub fn into_ruby(self, ruby: &Ruby) -> magnus::Error {
        match self {
            Self::Engine(error) => exception(ruby, error).map_or_else(|failed| failed, Into::into),
            Self::Ruby(error) => error,
        }
    }
}

/// How a message names a value of the wrong kind. It runs no Ruby code, where an interrupt could arrive and be lost.
pub fn class_name(value: Value) -> String {
    // SAFETY: the name is copied before Ruby can run again.
    if value.is_nil() { "nil".to_owned() } else { unsafe { value.classname() }.into_owned() }
}

/// Looks past `private_constant`.
pub fn gem_constant<T: TryConvert>(ruby: &Ruby, name: &str) -> std::result::Result<T, magnus::Error> {
    ruby.class_object().const_get::<_, RModule>("CudaGraph")?.const_get(name)
}

fn exception(ruby: &Ruby, error: Error) -> std::result::Result<Exception, magnus::Error> {
    let own = |name| gem_constant::<ExceptionClass>(ruby, name);
    let message = error.to_string();
    let class = match error {
        Error::Argument(_) => ruby.exception_arg_error(),
        Error::Type(_) => ruby.exception_type_error(),
        Error::Range(_) => ruby.exception_range_error(),
        Error::Index(_) => ruby.exception_index_error(),
        Error::Key(_) => ruby.exception_key_error(),
        Error::InvalidOperation(_) => own("InvalidOperationError")?,
        Error::Capture(_) => own("CaptureError")?,
        Error::Forked => own("ForkError")?,
        Error::Format(_) => own("FormatError")?,
        Error::Hazard(_) => own("HazardError")?,
        Error::Communicator(_) => own("CommunicatorError")?,
        Error::OutOfMemory(_) => own("MemoryError")?,
        Error::NoDevice(_) => own("NoDeviceError")?,
        Error::LibraryNotFound(_) => own("LibraryNotFoundError")?,
        Error::Unsupported(_) => own("UnsupportedError")?,
        Error::Io { errno, .. } => return ruby.exception_system_call_error().funcall("new", (message, errno)),
        Error::Driver { code, .. } => {
            return own("CudaRuntimeError")?.funcall("new", (message, kwargs!(ruby, "cuda_code" => code)));
        }
        Error::KernelFault { code, .. } => {
            return own("KernelFault")?.funcall("new", (message, kwargs!(ruby, "cuda_code" => code)));
        }
        Error::Compile { log, .. } => {
            return own("CompileError")?.funcall("new", (message, kwargs!(ruby, "log" => log)));
        }
        Error::Architecture(refusal) => {
            let engine::Refusal { target, capability, device_name, .. } = *refusal;
            let fields =
                kwargs!(ruby, "target" => target, "compute_capability" => capability, "device_name" => device_name);
            return own("ArchitectureError")?.funcall("new", (message, fields));
        }
        Error::Raised(token) => return Exception::try_convert(roots::value_of(token)),
    };
    // `new_instance` would pass on the block of the native method that is failing.
    class.funcall("new", (message,))
}

#[cold]
pub fn from_panic(ruby: &Ruby, panic: &(dyn Any + Send)) -> magnus::Error {
    let cause =
        panic.downcast_ref::<&str>().copied().or_else(|| Some(panic.downcast_ref::<String>()?)).unwrap_or("a panic");
    let class = gem_constant(ruby, "Error").unwrap_or_else(|_| ruby.exception_runtime_error());
    magnus::Error::new(class, format!("internal error, which is a bug in cuda_graph: {cause}"))
}
