//! Calling the driver. cudarc supplies the declarations, but not the calls: it returns a status as a Rust enum, in
//! which a newer driver's code would be an invalid value, and it panics on a missing function.

use std::ffi::c_void;
use std::sync::OnceLock;

use cudarc::driver::sys::CUresult;

use crate::probe;

/// `CUDA_ERROR_NOT_FOUND`, the status of a function that the driver lacks.
pub const NOT_FOUND: u32 = 500;

/// Calls a driver function and gives its status as a number. It must stand in an `unsafe` block.
macro_rules! driver_status {
    (@inferred $argument:expr) => { _ };
    ($function:ident($($argument:expr),* $(,)?)) => {{
        static SYMBOL: $crate::driver::Symbol = $crate::driver::Symbol::new(stringify!($function));
        let declaration: unsafe fn($(driver_status!(@inferred $argument)),*) -> _ = cudarc::driver::sys::$function;
        match SYMBOL.function(declaration) {
            Some(function) => function($($argument),*),
            None => $crate::driver::NOT_FOUND,
        }
    }};
}

/// Calls a driver function and checks its status. It must stand in an `unsafe` block.
macro_rules! driver {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::status::check(driver_status!($function($($argument),*)), stringify!($function))
    };
}

/// A name in the driver's library, looked up on first use.
pub struct Symbol {
    name: &'static str,
    address: OnceLock<Option<usize>>,
}

impl Symbol {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: OnceLock::new() }
    }

    pub fn address(&self) -> Option<usize> {
        // SAFETY: the symbol is only looked up, and the library stays loaded.
        let find = || unsafe { probe::library()?.get::<*const c_void>(self.name.as_bytes()) }.ok();
        *self.address.get_or_init(|| find().map(|symbol| *symbol as usize))
    }

    /// # Safety
    /// `D` must declare the parameters of the function that has this name.
    pub unsafe fn function<D: Declaration>(&self, _: D) -> Option<D::Function> {
        // SAFETY: `D::Function` is a function pointer, and by this function's terms one of the right type.
        self.address().map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}

/// The type of one of cudarc's functions.
pub trait Declaration {
    /// The driver's own function, with its status as a number.
    type Function;
}

macro_rules! declarations {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first, $($rest),*> Declaration for unsafe fn($first, $($rest),*) -> CUresult {
            type Function = unsafe extern "C" fn($first, $($rest),*) -> u32;
        }
        declarations!($($rest)*);
    };
}

declarations!(A B C D E F G H);
