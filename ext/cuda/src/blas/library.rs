//! The functions of cuBLAS and cuBLASLt. cuBLAS links cuBLASLt, so one handle finds both.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use engine::{Error, Result};
use nvrtc::search::{self, Wanted};

const ALLOC_FAILED: c_int = 3;
const ARCH_MISMATCH: c_int = 8;
const NOT_SUPPORTED: c_int = 15;
/// The driver's code for an unknown error, since cuBLAS's own codes are not the driver's.
const UNKNOWN: u32 = 999;

pub type Pointer = *mut c_void;
pub type Input = *const c_void;

/// A `cublasLtMatmulHeuristicResult_t`: the algorithm, and four words that are not needed here.
pub type Heuristic = [u64; 12];

pub static LIBRARY: OnceLock<Library> = OnceLock::new();

/// Declares each function as `cublas_api.h` and `cublasLt.h` do, the same in CUDA 12 and 13. Each returns a status.
macro_rules! functions {
    ($($field:ident: $symbol:literal($($parameter:ty),*);)*) => {
        pub struct Library {
            $(pub $field: Function<unsafe extern "C" fn($($parameter),*) -> c_int>,)*
            status_name: unsafe extern "C" fn(c_int) -> *const c_char,
            _loaded: libloading::Library,
        }

        impl Library {
            fn new(loaded: libloading::Library) -> Result<Self> {
                // SAFETY: each field's type is the function's declaration, and the library is kept beside them.
                unsafe {
                    Ok(Self {
                        $($field: Function { name: $symbol, call: find(&loaded, $symbol)? },)*
                        status_name: find(&loaded, "cublasGetStatusName")?,
                        _loaded: loaded,
                    })
                }
            }
        }
    };
}

// A matrix is a pointer, a `cudaDataType`, a leading dimension and, in a batch, a stride.
functions! {
    create: "cublasCreate_v2"(*mut Pointer);
    set_math_mode: "cublasSetMathMode"(Pointer, c_int);
    set_stream: "cublasSetStream_v2"(Pointer, Pointer);
    set_workspace: "cublasSetWorkspace_v2"(Pointer, Pointer, usize);
    gemm: "cublasGemmEx"(
        Pointer, c_int, c_int, c_int, c_int, c_int,
        Input, Pointer, c_int, c_int, Pointer, c_int, c_int,
        Input, Pointer, c_int, c_int,
        c_int, c_int
    );
    gemm_batched: "cublasGemmStridedBatchedEx"(
        Pointer, c_int, c_int, c_int, c_int, c_int,
        Input, Pointer, c_int, c_int, i64, Pointer, c_int, c_int, i64,
        Input, Pointer, c_int, c_int, i64,
        c_int, c_int, c_int
    );
    create_operation: "cublasLtMatmulDescCreate"(*mut Pointer, c_int, c_int);
    set_operation: "cublasLtMatmulDescSetAttribute"(Pointer, c_int, Input, usize);
    destroy_operation: "cublasLtMatmulDescDestroy"(Pointer);
    create_layout: "cublasLtMatrixLayoutCreate"(*mut Pointer, c_int, u64, u64, i64);
    set_layout: "cublasLtMatrixLayoutSetAttribute"(Pointer, c_int, Input, usize);
    destroy_layout: "cublasLtMatrixLayoutDestroy"(Pointer);
    create_preference: "cublasLtMatmulPreferenceCreate"(*mut Pointer);
    set_preference: "cublasLtMatmulPreferenceSetAttribute"(Pointer, c_int, Input, usize);
    destroy_preference: "cublasLtMatmulPreferenceDestroy"(Pointer);
    heuristic: "cublasLtMatmulAlgoGetHeuristic"(
        Pointer, Pointer, Pointer, Pointer, Pointer, Pointer, Pointer, c_int, *mut Heuristic, *mut c_int
    );
    matmul: "cublasLtMatmul"(
        Pointer, Pointer, Input, Pointer, Pointer, Pointer, Pointer, Input, Pointer, Pointer, Pointer, Pointer,
        *const Heuristic, Pointer, usize, Pointer
    );
}

#[derive(Clone, Copy)]
pub struct Function<F> {
    pub name: &'static str,
    pub call: F,
}

/// Calls a [`Function`] of a [`Library`] and checks its status. It must stand in an `unsafe` block.
macro_rules! cublas {
    ($library:expr, $function:expr, $($argument:expr),* $(,)?) => {
        $library.check(($function.call)($($argument),*), $function.name)
    };
}
pub(super) use cublas;

/// Finds a cuBLAS that a driver for CUDA `newest_major` can run.
pub fn load(newest_major: u32) -> Result<()> {
    if LIBRARY.get().is_some() {
        return Ok(());
    }
    let wanted = Wanted::cublas(newest_major);
    let loaded = search::open(&wanted).map(|found| found.library).map_err(|places| {
        Error::LibraryNotFound(format!(
            "cuBLAS, which gemm needs on a GPU, was not found. Run `cuda_graph setup --cublas` to fetch it, or set \
             CUDA_HOME to a CUDA toolkit. Looked in:\n{places}"
        ))
    })?;
    let library = Library::new(loaded)?;
    LIBRARY.get_or_init(|| library);
    Ok(())
}

/// # Safety
/// `F` must be the function's real type, and must not be called once `library` is dropped.
unsafe fn find<F: Copy>(library: &libloading::Library, name: &str) -> Result<F> {
    // SAFETY: the caller's promise.
    let symbol = unsafe { library.get::<F>(name.as_bytes()) };
    symbol.map(|symbol| *symbol).map_err(|_| Error::LibraryNotFound(format!("this cuBLAS has no {name}")))
}

impl Library {
    pub fn check(&self, status: c_int, function: &str) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a static C string for any status.
        let name = unsafe { CStr::from_ptr((self.status_name)(status)) }.to_string_lossy();
        let message = format!("{function} failed: {name}");
        Err(match status {
            ALLOC_FAILED => Error::OutOfMemory(message),
            ARCH_MISMATCH | NOT_SUPPORTED => Error::Unsupported(format!("this card cannot run that gemm. {message}")),
            _ => Error::Driver { code: UNKNOWN, message },
        })
    }
}
