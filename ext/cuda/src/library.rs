//! Calling a library that was found at run time. cudarc has declarations of these, but opens a library by its own
//! search, panics on a missing function, and returns a status as a Rust enum.

use engine::{Error, Result};

#[derive(Clone, Copy)]
pub struct Function<F> {
    pub name: &'static str,
    pub call: F,
}

/// Declares `Library`, with a [`Function`] for each `field: "symbol"(parameters) -> result;`.
macro_rules! library {
    ($name:literal; $($field:ident: $symbol:literal($($parameter:ty),*) -> $result:ty;)*) => {
        pub struct Library {
            $(pub $field: $crate::library::Function<unsafe extern "C" fn($($parameter),*) -> $result>,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn new(loaded: libloading::Library) -> engine::Result<Self> {
                // SAFETY: each field's type is the function's declaration, and the library is kept beside them.
                unsafe { Ok(Self { $($field: $crate::library::find(&loaded, $name, $symbol)?,)* _loaded: loaded }) }
            }
        }
    };
}

/// Calls a [`Function`] and has its library check the status. It must stand in an `unsafe` block.
macro_rules! checked {
    ($library:expr, $function:expr $(, $argument:expr)* $(,)?) => {
        $library.check(($function.call)($($argument),*), $function.name)
    };
}

/// # Safety
/// `F` must be the function's real type, and must not be called once `library` is dropped.
pub unsafe fn find<F: Copy>(library: &libloading::Library, owner: &str, name: &'static str) -> Result<Function<F>> {
    // SAFETY: the caller's promise.
    let symbol = unsafe { library.get::<F>(name.as_bytes()) };
    let function = symbol.map(|symbol| Function { name, call: *symbol });
    function.map_err(|_| Error::LibraryNotFound(format!("this {owner} has no {name}")))
}
