//! The loaded NVRTC library.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::PathBuf;

use libloading::Library;

use crate::search::{self, Found, Wanted};
use crate::{headers, signals};

/// Earlier releases cannot link `cudaGraphSetConditional`, and 12.0 crashes on cooperative groups.
pub(crate) const OLDEST: (u32, u32) = (12, 3);

pub(crate) type Handle = *mut c_void;
pub(crate) type Strings = *const *const c_char;

/// A pair of functions: one gives the size of an output, the other copies it out.
pub(crate) struct Getter {
    pub size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
    pub copy: unsafe extern "C" fn(Handle, *mut u8) -> c_int,
}

pub struct Compiler {
    pub(crate) create:
        unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    pub(crate) destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    pub(crate) compile: unsafe extern "C" fn(Handle, c_int, Strings) -> c_int,
    pub(crate) describe: unsafe extern "C" fn(c_int) -> *const c_char,
    pub(crate) log: Getter,
    pub(crate) ptx: Getter,
    pub(crate) cubin: Getter,
    pub(crate) add_name: unsafe extern "C" fn(Handle, *const c_char) -> c_int,
    pub(crate) lowered_name: unsafe extern "C" fn(Handle, *const c_char, *mut *const c_char) -> c_int,
    pub file: PathBuf,
    /// The CUDA release, major and minor.
    pub version: (u32, u32),
    /// What it compiles for: 90 for `sm_90`.
    pub architectures: Vec<u32>,
    /// The folders of CUDA's headers.
    pub includes: Vec<PathBuf>,
    /// A sentence on each library that the search met first, and why it would not do.
    pub passed_over: Vec<String>,
    _library: Library,
}

impl Compiler {
    /// Opens the first NVRTC whose output a driver for CUDA `newest_major` can load, and to which `objection` has
    /// none. The error has a line for each place that was tried.
    pub fn find(newest_major: u32, objection: impl Fn(&Self) -> Option<String>) -> Result<Self, String> {
        let (compiler, passed_over) = search::first(&Wanted::nvrtc(newest_major), |found| {
            let compiler = Self::open(found)?;
            let (major, minor) = compiler.version;
            objection(&compiler).map_or(Ok(compiler), |it| Err(format!("is release {major}.{minor}, which {it}")))
        })?;
        Ok(Self { passed_over, ..compiler })
    }

    pub(crate) fn open(Found { library, file }: Found) -> Result<Self, String> {
        let version = version(&library)?;
        if version < OLDEST {
            let [found, oldest] = [version, OLDEST].map(|(major, minor)| format!("{major}.{minor}"));
            return Err(format!("is release {found}, which is too old: {oldest} or later is needed"));
        }
        let architectures = architectures(&library)?;
        // SAFETY: the function is used only as an address in `library`, which is loaded.
        unsafe { signals::disarm(function(&library, c"nvrtcVersion")?) };
        // SAFETY: each type is the function's declaration in nvrtc.h, the same in CUDA 12 and 13,
        // and `Self` keeps the library loaded.
        unsafe {
            let getter = |size, copy| {
                Ok::<_, String>(Getter { size: function(&library, size)?, copy: function(&library, copy)? })
            };
            Ok(Self {
                create: function(&library, c"nvrtcCreateProgram")?,
                destroy: function(&library, c"nvrtcDestroyProgram")?,
                compile: function(&library, c"nvrtcCompileProgram")?,
                describe: function(&library, c"nvrtcGetErrorString")?,
                log: getter(c"nvrtcGetProgramLogSize", c"nvrtcGetProgramLog")?,
                ptx: getter(c"nvrtcGetPTXSize", c"nvrtcGetPTX")?,
                cubin: getter(c"nvrtcGetCUBINSize", c"nvrtcGetCUBIN")?,
                add_name: function(&library, c"nvrtcAddNameExpression")?,
                lowered_name: function(&library, c"nvrtcGetLoweredName")?,
                includes: headers::folders(file.parent().unwrap_or(&file), version.0),
                file,
                version,
                architectures,
                passed_over: Vec::new(),
                _library: library,
            })
        }
    }
}

fn version(library: &Library) -> Result<(u32, u32), String> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: that is the function's declaration, and the pointers are to locals.
    unsafe {
        let version: unsafe extern "C" fn(*mut u32, *mut u32) -> c_int = function(library, c"nvrtcVersion")?;
        version(&mut major, &mut minor);
    }
    Ok((major, minor))
}

fn architectures(library: &Library) -> Result<Vec<u32>, String> {
    type Query = unsafe extern "C" fn(*mut u32) -> c_int;
    let mut count = 0;
    // SAFETY: that is the declaration of both functions, and the second writes as many numbers as the first says.
    unsafe {
        function::<Query>(library, c"nvrtcGetNumSupportedArchs")?(&mut count);
        let mut architectures = vec![0; count as usize];
        function::<Query>(library, c"nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
        Ok(architectures)
    }
}

/// # Safety
/// `F` must be the function's real type, and must not be called once `library` is dropped.
unsafe fn function<F: Copy>(library: &Library, name: &CStr) -> Result<F, String> {
    // SAFETY: the caller's promise.
    let symbol = unsafe { library.get::<F>(name) };
    symbol.map(|symbol| *symbol).map_err(|_| format!("has no {name:?}"))
}
