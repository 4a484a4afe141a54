//! Gemms, through cuBLAS, and through cuBLASLt for those with a bias.

mod call;
mod library;
mod lt;

use std::ffi::c_int;
use std::ptr::null_mut;

use call::Call;
use engine::backend::Handle;
use engine::op::Gemm;
use engine::{Result, bail};
pub use library::load;
use library::{LIBRARY, Library, Pointer};
use parking_lot::Mutex;

use crate::capture::{self, OwnedGraph};
use crate::queue;

/// `CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION`: sums of 16-bit floats stay in 32 bits to the end.
const FULL_PRECISION: c_int = 16;
const DEFAULT_ALGORITHM: c_int = -1;

/// A context's use of cuBLAS. The context must be current, and the thread relaxed, for each call: cuBLAS allocates
/// and loads kernels when it likes.
#[derive(Default)]
pub struct Blas(Mutex<Option<Session>>);

/// Lives as long as the process, as its context does.
struct Session {
    library: &'static Library,
    handle: Handle,
    capture_stream: Handle,
    /// What the handle was last given: a stream, and a workspace's address and size.
    target: Option<(Handle, usize, usize)>,
}

impl Blas {
    pub fn enqueue(&self, stream: Handle, gemm: &Gemm) -> Result<()> {
        self.with_session(|session| session.multiply(stream, gemm))
    }

    /// The nodes that cuBLAS makes of a gemm. With a workspace, none of them allocates.
    pub fn capture(&self, gemm: &Gemm) -> Result<OwnedGraph> {
        self.with_session(|session| {
            let stream = session.capture_stream;
            capture::of_calls(stream, || session.multiply(stream, gemm))
        })
    }

    fn with_session<T>(&self, using: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        match &mut *self.0.lock() {
            Some(session) => using(session),
            empty => using(empty.insert(Session::open()?)),
        }
    }
}

impl Session {
    fn open() -> Result<Self> {
        let Some(library) = LIBRARY.get() else { bail!(LibraryNotFound, "cuBLAS has not been loaded") };
        let mut handle = null_mut();
        // SAFETY: the pointer is to a local, and the handle is used only once it has been made.
        unsafe {
            checked!(library, library.create, &mut handle)?;
            checked!(library, library.set_math_mode, handle, FULL_PRECISION)?;
        }
        Ok(Self { library, handle: handle as Handle, capture_stream: queue::create_stream(true, 0)?, target: None })
    }

    /// Gives the handle a stream and a workspace, unless it has those.
    fn aim(&mut self, stream: Handle, (workspace, bytes): (Pointer, usize)) -> Result<()> {
        let (library, handle, target) = (self.library, self.handle as Pointer, (stream, workspace.addr(), bytes));
        if self.target.take() != Some(target) {
            // SAFETY: live handles, and the session's lock keeps this one to one thread.
            unsafe {
                // Setting the stream resets the workspace, so it comes first.
                checked!(library, library.set_stream, handle, stream as Pointer)?;
                checked!(library, library.set_workspace, handle, workspace, bytes)?;
            }
        }
        self.target = Some(target);
        Ok(())
    }

    #[rustfmt::skip]
    fn multiply(&mut self, stream: Handle, gemm: &Gemm) -> Result<()> {
        let (library, handle, call) = (self.library, self.handle as Pointer, Call::new(gemm));
        if let Some(bias) = &gemm.bias {
            return lt::multiply(library, handle, stream as Pointer, &call, bias.address());
        }
        self.aim(stream, call.workspace)?;
        let Call { sizes: [m, n, k], operands: [a, b, c], batch, compute_type, .. } = call;
        let [alpha, beta] = call.factors();
        // SAFETY: live handles, and the engine checked that the matrices hold these sizes. The factors have the type
        // that `compute_type` asks for, and are read during the call. The session's lock keeps the handle to one
        // thread.
        unsafe {
            if batch == 1 {
                checked!(
                    library, library.gemm, handle, a.operation, b.operation, m, n, k,
                    alpha, a.pointer, a.data_type, a.leading, b.pointer, b.data_type, b.leading,
                    beta, c.pointer, c.data_type, c.leading,
                    compute_type, DEFAULT_ALGORITHM,
                )
            } else {
                checked!(
                    library, library.gemm_batched, handle, a.operation, b.operation, m, n, k,
                    alpha, a.pointer, a.data_type, a.leading, a.stride, b.pointer, b.data_type, b.leading, b.stride,
                    beta, c.pointer, c.data_type, c.leading, c.stride,
                    batch, compute_type, DEFAULT_ALGORITHM,
                )
            }
        }
    }
}
