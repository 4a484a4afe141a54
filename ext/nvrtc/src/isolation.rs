//! Keeping unoptimized compilations away from the others.
//!
//! After one compilation with `-G` or `-Ofc=max`, NVRTC leaves some optimizations off for the rest of the process: it
//! then reads a `__grid_constant__` struct through a generic address, for one. No option turns them on again. So such
//! compilations go to a second copy of the library, which has globals of its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::search::Found;
use crate::{Compiler, Source, loader};

/// By the original's file, since each kind of card opens a [`Compiler`] of its own. `None` if the copy did not load.
static COPIES: Mutex<BTreeMap<PathBuf, Option<&'static Compiler>>> = Mutex::new(BTreeMap::new());

impl Compiler {
    /// The copy to compile `source` with. Where none can be loaded, later code is still right, if slower.
    pub(crate) fn isolated_for(&self, source: &Source) -> &Self {
        if !source.has_option(&["G", "device-debug", "Ofc", "Ofast-compile"]) {
            return self;
        }
        let load = || self.load_copy().ok().map(|copy| &*Box::leak(Box::new(copy)));
        let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
        copies.entry(self.file.clone()).or_insert_with(load).unwrap_or(self)
    }

    /// The loader knows a file by its inode, so only a real copy is loaded again.
    fn load_copy(&self) -> io::Result<Self> {
        // SAFETY: the name is a C string, and nothing else owns the new descriptor.
        let mut copy = match unsafe { libc::memfd_create(c"libnvrtc".as_ptr(), libc::MFD_CLOEXEC) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            descriptor => unsafe { File::from_raw_fd(descriptor) },
        };
        io::copy(&mut File::open(&self.file)?, &mut copy)?;
        let library = loader::open(format!("/proc/self/fd/{}", copy.as_raw_fd())).map_err(io::Error::other)?;
        // The loader knows it by that path too, so the number must never be used again.
        let _ = copy.into_raw_fd();
        Self::open(Found { library, file: self.file.clone() }).map_err(io::Error::other)
    }
}
