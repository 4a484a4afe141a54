//! Defining native functions and methods.

use std::panic::{AssertUnwindSafe, catch_unwind};

use magnus::{IntoValue, RArray, RModule, RString, Ruby, TryConvert, Value};

use crate::error::{self, Result};
use crate::thread::RubyThread;

pub type Defined = std::result::Result<(), magnus::Error>;

/// `CudaGraph` and `CudaGraph::Native`.
#[derive(Clone, Copy)]
pub struct Modules {
    pub gem: RModule,
    pub native: RModule,
}

/// A type that a native function can declare for a parameter.
pub trait Parameter: Sized {
    fn from_ruby(value: Value) -> Result<Self>;
}

macro_rules! parameters_by_magnus {
    ($($type:ty),*) => {$(
        impl Parameter for $type {
            fn from_ruby(value: Value) -> Result<Self> {
                Ok(TryConvert::try_convert(value)?)
            }
        }
    )*};
}

parameters_by_magnus!(Value, bool, u32, RArray, RString);

/// Defines `Native.name` for each `name(parameters)`, a function of the calling thread and those parameters.
/// The function has that name too, unless `= function` follows.
macro_rules! functions {
    ($modules:expr; $($name:ident($($parameter:ident),*) $(= $function:path)?),* $(,)?) => {{
        $({
            fn guarded(ruby: &magnus::Ruby, $($parameter: magnus::Value),*) -> std::result::Result<magnus::Value, magnus::Error> {
                $(let $name = $function;)?
                $crate::define::guard(ruby, |ruby| $name(ruby, $($crate::define::Parameter::from_ruby($parameter)?),*))
            }
            magnus::Object::define_singleton_method($modules.native, stringify!($name), function_of!(guarded; $($parameter)*))?;
        })*
        Ok(())
    }};
}

/// Magnus takes the arity only as a literal.
#[rustfmt::skip]
macro_rules! function_of {
    ($f:ident;) => { magnus::function!($f, 0) };
    ($f:ident; $a:tt) => { magnus::function!($f, 1) };
    ($f:ident; $a:tt $b:tt) => { magnus::function!($f, 2) };
    ($f:ident; $a:tt $b:tt $c:tt) => { magnus::function!($f, 3) };
    ($f:ident; $a:tt $b:tt $c:tt $d:tt) => { magnus::function!($f, 4) };
    ($f:ident; $a:tt $b:tt $c:tt $d:tt $e:tt) => { magnus::function!($f, 5) };
    ($f:ident; $a:tt $b:tt $c:tt $d:tt $e:tt $g:tt) => { magnus::function!($f, 6) };
}

/// A method for Magnus to define, from a function of the calling thread, the receiver and a slice of arguments.
macro_rules! variadic {
    ($name:ident) => {{
        use magnus::{Error, Ruby, Value};
        fn guarded(ruby: &Ruby, receiver: Value, args: &[Value]) -> std::result::Result<Value, Error> {
            $crate::define::guard(ruby, |ruby| $name(ruby, receiver, args))
        }
        magnus::method!(guarded, -1)
    }};
}

/// Turns errors into exceptions, and a panic into one that can be rescued, which Magnus's cannot.
pub fn guard<T: IntoValue>(
    ruby: &Ruby,
    body: impl FnOnce(&RubyThread) -> Result<T>,
) -> std::result::Result<Value, magnus::Error> {
    match catch_unwind(AssertUnwindSafe(|| body(&RubyThread::new(ruby)))) {
        Ok(Ok(value)) => Ok(value.into_value_with(ruby)),
        Ok(Err(failure)) => Err(failure.into_ruby(ruby)),
        Err(panic) => Err(error::from_panic(ruby, panic.as_ref())),
    }
}
