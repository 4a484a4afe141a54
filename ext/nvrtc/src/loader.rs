//! The dynamic loader, and the libraries that its first choice hides.
//!
//! Asked for a soname, the loader gives a library of that name that is already loaded, or else the first on its path.
//! Any other has to be opened by its own path.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use libloading::Library;

/// `file` is a path or a soname of one of NVIDIA's libraries. The error is the loader's own.
pub fn open(file: impl AsRef<OsStr>) -> Result<Library, String> {
    // SAFETY: the initialisers of NVIDIA's libraries have no preconditions.
    unsafe { Library::new(file.as_ref()) }
        .map_err(|error| std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string))
}

/// Whether `problem`, from [`open`], says that there is no such library, and not that it is broken.
pub fn is_absent(soname: &str, problem: &str) -> bool {
    problem.starts_with(&format!("{soname}: cannot open shared object"))
}

/// Every file named `soname` in `LD_LIBRARY_PATH`, the loader's cache and the system's folders, in that order.
pub fn files(soname: &str) -> Vec<PathBuf> {
    let listed = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let listed = env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty());
    // Each format of the cache keeps its paths as C strings.
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    let cached = cache.split(|byte| *byte == 0).map(|text| Path::new(OsStr::from_bytes(text)));
    let cached = cached.filter(|path| path.is_absolute() && path.ends_with(soname)).map(Path::to_owned);
    let system = [format!("/usr/lib/{}-linux-gnu", env::consts::ARCH), "/usr/lib64".into(), "/usr/lib".into()];
    let system = system.into_iter().map(|folder| Path::new(&folder).join(soname));
    listed.map(|folder| folder.join(soname)).chain(cached).chain(system).filter(|file| file.exists()).collect()
}

/// Whether it is one of a toolkit's stubs, which are only for linking against. This does not call it, since most
/// answer every call by printing a line.
pub fn is_stub(file: &Path) -> bool {
    const MAX_STUB_BYTES: u64 = 1 << 20;
    let Ok(file) = file.canonicalize() else { return false };
    let says_so = || fs::read(&file).is_ok_and(|bytes| memchr::memmem::find(&bytes, b"the stub version of").is_some());
    file.parent().is_some_and(|folder| folder.ends_with("stubs"))
        || (file.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_STUB_BYTES) && says_so())
}

/// The file that `symbol` came from, with links resolved.
pub fn file_of(library: &Library, symbol: &CStr) -> Option<PathBuf> {
    // SAFETY: the symbol is used as an address and never called. `Dl_info` is plain data, and after
    // `dladdr` succeeds `dli_fname` is a C string that lives as long as the library.
    let file = unsafe {
        let address = *library.get::<*const libc::c_void>(symbol).ok()?;
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
    };
    Path::new(OsStr::from_bytes(file.to_bytes())).canonicalize().ok()
}
