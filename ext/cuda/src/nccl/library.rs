//! The functions of NCCL.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::OnceLock;

use engine::communicator::UniqueId;
use engine::{Error, Result};
use nvrtc::search::{self, Found, Wanted};

use crate::status::UNKNOWN;

/// The oldest that has been tried. Early ones keep the state of an unfinished call in the thread that made it.
const OLDEST: c_int = 22_800;
pub const IN_PROGRESS: c_int = 7;

pub type Pointer = *mut c_void;

static LIBRARY: OnceLock<Library> = OnceLock::new();

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Id(pub UniqueId);

/// The start of an `ncclConfig_t`. NCCL gives the later fields their defaults.
#[repr(C)]
pub struct Config {
    size: usize,
    magic: u32,
    version: u32,
    blocking: c_int,
    cluster_size: c_int,
}

impl Config {
    /// No call waits for another rank, so every wait can be given up.
    pub const NON_BLOCKING: Self =
        Self { size: size_of::<Self>(), magic: 0xcafe_beef, version: 21_400, blocking: 0, cluster_size: c_int::MIN };
}

// As `nccl.h` declares them. A collective takes its buffers, a count, a data type, perhaps an op or a rank, a
// communicator and a stream.
library! {
    "NCCL";
    version: "ncclGetVersion"(*mut c_int) -> c_int;
    error_string: "ncclGetErrorString"(c_int) -> *const c_char;
    last_error: "ncclGetLastError"(Pointer) -> *const c_char;
    unique_id: "ncclGetUniqueId"(*mut Id) -> c_int;
    init_rank: "ncclCommInitRankConfig"(*mut Pointer, c_int, Id, c_int, *const Config) -> c_int;
    async_error: "ncclCommGetAsyncError"(Pointer, *mut c_int) -> c_int;
    abort: "ncclCommAbort"(Pointer) -> c_int;
    destroy: "ncclCommDestroy"(Pointer) -> c_int;
    group_start: "ncclGroupStart"() -> c_int;
    group_end: "ncclGroupEnd"() -> c_int;
    all_reduce: "ncclAllReduce"(Pointer, Pointer, usize, c_int, c_int, Pointer, Pointer) -> c_int;
    broadcast: "ncclBroadcast"(Pointer, Pointer, usize, c_int, c_int, Pointer, Pointer) -> c_int;
    all_gather: "ncclAllGather"(Pointer, Pointer, usize, c_int, Pointer, Pointer) -> c_int;
    reduce_scatter: "ncclReduceScatter"(Pointer, Pointer, usize, c_int, c_int, Pointer, Pointer) -> c_int;
    send: "ncclSend"(Pointer, usize, c_int, c_int, Pointer, Pointer) -> c_int;
    receive: "ncclRecv"(Pointer, usize, c_int, c_int, Pointer, Pointer) -> c_int;
}

/// The first NCCL that is new enough, with its file and its version. The error lists the places tried.
pub fn find() -> Result<(Library, PathBuf, String), String> {
    let accept = |Found { library, file }| {
        let (library, mut code) = (Library::new(library).map_err(|error| format!("is too old: {error}"))?, 0);
        // SAFETY: the pointer is to a local.
        unsafe { (library.version.call)(&mut code) };
        match code {
            OLDEST.. => Ok((library, file, version(code))),
            _ => Err(format!("is version {}, and {} or later is needed", version(code), version(OLDEST))),
        }
    };
    search::first(&Wanted::nccl(), accept).map(|(found, _)| found)
}

fn version(code: c_int) -> String {
    format!("{}.{}.{}", code / 10_000, code / 100 % 100, code % 100)
}

pub fn load() -> Result<&'static Library> {
    if let Some(library) = LIBRARY.get() {
        return Ok(library);
    }
    let (library, ..) = find().map_err(|places| {
        Error::LibraryNotFound(format!(
            "NCCL, which a Communicator needs on a GPU, was not found. Run `cuda_graph setup --nccl` to fetch it. \
             Looked in:\n{places}"
        ))
    })?;
    Ok(LIBRARY.get_or_init(|| library))
}

impl Library {
    /// A call that is still in progress has not failed.
    pub fn check(&self, status: c_int, function: &str) -> Result<()> {
        if status == 0 || status == IN_PROGRESS {
            return Ok(());
        }
        // SAFETY: both return static C strings, and the second ignores its argument.
        let [cause, detail] = unsafe {
            [(self.error_string.call)(status), (self.last_error.call)(null_mut())]
                .map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        let detail = if detail.trim().is_empty() { String::new() } else { format!(". NCCL says: {}", detail.trim()) };
        Err(Error::Driver { code: UNKNOWN, message: format!("{function} failed: {cause}{detail}") })
    }

    /// Has NCCL take all that `calls` asks of it as one operation.
    pub fn grouped(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        // SAFETY: they take nothing, and each start has its end.
        unsafe {
            checked!(self, self.group_start)?;
            calls().and(checked!(self, self.group_end))
        }
    }
}
