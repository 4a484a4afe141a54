//! The functions of cuBLAS and cuBLASLt. cuBLAS links cuBLASLt, so one handle finds both.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use engine::{Error, Result};
use nvrtc::search::{self, Wanted};

use crate::status::UNKNOWN;

const ALLOC_FAILED: c_int = 3;
const ARCH_MISMATCH: c_int = 8;
const NOT_SUPPORTED: c_int = 15;

pub type Pointer = *mut c_void;
pub type Input = *const c_void;

/// A `cublasLtMatmulHeuristicResult_t`: the algorithm, and four words that are not needed here.
pub type Heuristic = [u64; 12];

pub static LIBRARY: OnceLock<Library> = OnceLock::new();

// As `cublas_api.h` and `cublasLt.h` declare them, the same in CUDA 12 and 13. A matrix is a pointer, a
// `cudaDataType`, a leading dimension and, in a batch, a stride.
library! {
    "cuBLAS";
    status_name: "cublasGetStatusName"(c_int) -> *const c_char;
    create: "cublasCreate_v2"(*mut Pointer) -> c_int;
    set_math_mode: "cublasSetMathMode"(Pointer, c_int) -> c_int;
    set_stream: "cublasSetStream_v2"(Pointer, Pointer) -> c_int;
    set_workspace: "cublasSetWorkspace_v2"(Pointer, Pointer, usize) -> c_int;
    gemm: "cublasGemmEx"(
        Pointer, c_int, c_int, c_int, c_int, c_int,
        Input, Pointer, c_int, c_int, Pointer, c_int, c_int,
        Input, Pointer, c_int, c_int,
        c_int, c_int
    ) -> c_int;
    gemm_batched: "cublasGemmStridedBatchedEx"(
        Pointer, c_int, c_int, c_int, c_int, c_int,
        Input, Pointer, c_int, c_int, i64, Pointer, c_int, c_int, i64,
        Input, Pointer, c_int, c_int, i64,
        c_int, c_int, c_int
    ) -> c_int;
    create_operation: "cublasLtMatmulDescCreate"(*mut Pointer, c_int, c_int) -> c_int;
    set_operation: "cublasLtMatmulDescSetAttribute"(Pointer, c_int, Input, usize) -> c_int;
    destroy_operation: "cublasLtMatmulDescDestroy"(Pointer) -> c_int;
    create_layout: "cublasLtMatrixLayoutCreate"(*mut Pointer, c_int, u64, u64, i64) -> c_int;
    set_layout: "cublasLtMatrixLayoutSetAttribute"(Pointer, c_int, Input, usize) -> c_int;
    destroy_layout: "cublasLtMatrixLayoutDestroy"(Pointer) -> c_int;
    create_preference: "cublasLtMatmulPreferenceCreate"(*mut Pointer) -> c_int;
    set_preference: "cublasLtMatmulPreferenceSetAttribute"(Pointer, c_int, Input, usize) -> c_int;
    destroy_preference: "cublasLtMatmulPreferenceDestroy"(Pointer) -> c_int;
    heuristic: "cublasLtMatmulAlgoGetHeuristic"(
        Pointer, Pointer, Pointer, Pointer, Pointer, Pointer, Pointer, c_int, *mut Heuristic, *mut c_int
    ) -> c_int;
    matmul: "cublasLtMatmul"(
        Pointer, Pointer, Input, Pointer, Pointer, Pointer, Pointer, Input, Pointer, Pointer, Pointer, Pointer,
        *const Heuristic, Pointer, usize, Pointer
    ) -> c_int;
}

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

impl Library {
    pub fn check(&self, status: c_int, function: &str) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a static C string for any status.
        let name = unsafe { CStr::from_ptr((self.status_name.call)(status)) }.to_string_lossy();
        let message = format!("{function} failed: {name}");
        Err(match status {
            ALLOC_FAILED => Error::OutOfMemory(message),
            ARCH_MISMATCH | NOT_SUPPORTED => Error::Unsupported(format!("this card cannot run that gemm. {message}")),
            _ => Error::Driver { code: UNKNOWN, message },
        })
    }
}
