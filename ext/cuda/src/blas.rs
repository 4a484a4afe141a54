//! Gemms, through cuBLAS.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use engine::backend::{CaptureMode, Handle};
use engine::op::{Gemm, Product};
use engine::{Buffer, DType, Error, Result, bail};
use nvrtc::search::{self, Wanted};
use parking_lot::Mutex;

use crate::capture::{self, OwnedGraph};
use crate::queue;

const ALLOC_FAILED: c_int = 3;
const ARCH_MISMATCH: c_int = 8;
const NOT_SUPPORTED: c_int = 15;
/// `CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION`: sums of 16-bit floats stay in 32 bits to the end.
const FULL_PRECISION: c_int = 16;
const DEFAULT_ALGORITHM: c_int = -1;
/// The driver's code for an unknown error, since cuBLAS's own codes are not the driver's.
const UNKNOWN: u32 = 999;

type Pointer = *mut c_void;

/// A matrix is a pointer, a `cudaDataType` and a leading dimension.
#[rustfmt::skip]
type GemmEx = unsafe extern "C" fn(
    Pointer, c_int, c_int, c_int, c_int, c_int,
    *const c_void, Pointer, c_int, c_int, Pointer, c_int, c_int,
    *const c_void, Pointer, c_int, c_int,
    c_int, c_int,
) -> c_int;

struct Library {
    create: unsafe extern "C" fn(*mut Pointer) -> c_int,
    set_math_mode: unsafe extern "C" fn(Pointer, c_int) -> c_int,
    set_stream: unsafe extern "C" fn(Pointer, Pointer) -> c_int,
    set_workspace: unsafe extern "C" fn(Pointer, Pointer, usize) -> c_int,
    gemm: GemmEx,
    status_name: unsafe extern "C" fn(c_int) -> *const c_char,
    _loaded: libloading::Library,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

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
    // SAFETY: each field's type is the function's declaration in cublas_api.h, the same in CUDA 12 and 13, and the
    // library is kept beside them.
    let library = unsafe {
        Library {
            create: function(&loaded, c"cublasCreate_v2")?,
            set_math_mode: function(&loaded, c"cublasSetMathMode")?,
            set_stream: function(&loaded, c"cublasSetStream_v2")?,
            set_workspace: function(&loaded, c"cublasSetWorkspace_v2")?,
            gemm: function(&loaded, c"cublasGemmEx")?,
            status_name: function(&loaded, c"cublasGetStatusName")?,
            _loaded: loaded,
        }
    };
    LIBRARY.get_or_init(|| library);
    Ok(())
}

/// # Safety
/// `F` must be the function's real type, and must not be called once `library` is dropped.
unsafe fn function<F: Copy>(library: &libloading::Library, name: &CStr) -> Result<F> {
    // SAFETY: the caller's promise.
    let symbol = unsafe { library.get::<F>(name) };
    symbol.map(|symbol| *symbol).map_err(|_| Error::LibraryNotFound(format!("this cuBLAS has no {name:?}")))
}

impl Library {
    fn check(&self, status: c_int, function: &str) -> Result<()> {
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

/// A context's use of cuBLAS. The context must be current, and the thread relaxed, for each call: cuBLAS allocates
/// and loads kernels when it likes.
#[derive(Default)]
pub struct Blas(Mutex<Option<Session>>);

/// Lives as long as the process, as its context does.
#[derive(Clone, Copy)]
struct Session {
    library: &'static Library,
    handle: Handle,
    capture_stream: Handle,
}

impl Blas {
    pub fn enqueue(&self, stream: Handle, gemm: &Gemm) -> Result<()> {
        self.with_session(|session| session.multiply(stream, gemm))
    }

    /// The nodes that cuBLAS makes of a gemm. With a workspace, none of them allocates.
    pub fn capture(&self, gemm: &Gemm) -> Result<OwnedGraph> {
        self.with_session(|session| {
            capture::begin(session.capture_stream, CaptureMode::Relaxed)?;
            let multiplied = session.multiply(session.capture_stream, gemm);
            multiplied.and(capture::end(session.capture_stream))
        })
    }

    fn with_session<T>(&self, using: impl FnOnce(Session) -> Result<T>) -> Result<T> {
        let mut slot = self.0.lock();
        let session = slot.map_or_else(Session::open, Ok)?;
        using(*slot.insert(session))
    }
}

impl Session {
    fn open() -> Result<Self> {
        let Some(library) = LIBRARY.get() else { bail!(LibraryNotFound, "cuBLAS has not been loaded") };
        let mut handle = null_mut();
        // SAFETY: the pointer is to a local, and the handle is used only once it has been made.
        unsafe {
            library.check((library.create)(&mut handle), "cublasCreate")?;
            library.check((library.set_math_mode)(handle, FULL_PRECISION), "cublasSetMathMode")?;
        }
        Ok(Self { library, handle: handle as Handle, capture_stream: queue::create_stream(true)? })
    }

    /// cuBLAS is column-major, and a row-major matrix is its transpose there, so this asks for cᵀ = bᵀ aᵀ.
    #[rustfmt::skip]
    fn multiply(self, stream: Handle, gemm: &Gemm) -> Result<()> {
        let (library, handle) = (self.library, self.handle as Pointer);
        let Product { m, n, k, transpose_a, transpose_b } = gemm.product;
        let [m, n, k] = [m, n, k].map(|size| size as c_int);
        let [a_stride, b_stride] = [if transpose_a { m } else { k }, if transpose_b { k } else { n }].map(|n| n.max(1));
        let pointer = |buffer: &Buffer| buffer.address() as Pointer;
        let [a, b, c] = gemm.matrices.each_ref().map(pointer);
        let (workspace, bytes) = gemm.workspace.as_ref().map_or((null_mut(), 0), |space| (pointer(space), space.bytesize()));

        let (wide, narrow) = (gemm.factors, gemm.factors.map(|factor| factor as f32));
        let narrow_factors = narrow.each_ref().map(|factor| std::ptr::from_ref(factor).cast::<c_void>());
        // The numbers are `cudaDataType` and `cublasComputeType_t`.
        let (data, compute, [alpha, beta]) = match gemm.matrices[2].dtype() {
            DType::F64 => (1, 70, wide.each_ref().map(|factor| std::ptr::from_ref(factor).cast::<c_void>())),
            DType::F16 => (2, 68, narrow_factors),
            DType::BF16 => (14, 68, narrow_factors),
            _ => (0, 68, narrow_factors),
        };
        // SAFETY: live handles, and the engine checked that the matrices hold these sizes. The factors have the type
        // that `compute` asks for, and are read during the call. The lock on the session keeps the handle to one thread.
        unsafe {
            // Setting the stream resets the workspace, so it comes first.
            library.check((library.set_stream)(handle, stream as Pointer), "cublasSetStream")?;
            library.check((library.set_workspace)(handle, workspace, bytes), "cublasSetWorkspace")?;
            let status = (library.gemm)(
                handle, transpose_b.into(), transpose_a.into(), n, m, k,
                alpha, b, data, b_stride, a, data, a_stride,
                beta, c, data, n,
                compute, DEFAULT_ALGORITHM,
            );
            library.check(status, "cublasGemmEx")
        }
    }
}
