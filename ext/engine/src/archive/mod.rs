//! Files in the safetensors format: weights, and saved graphs.
//!
//! Files are read and written on a worker, a piece at a time, so an interrupt ends the call at once and the work soon
//! after. They are never mapped, since a mapped file that is cut kills the process.

pub mod graph;
mod reader;
mod upload;
pub mod weights;
mod writer;

use std::io;
use std::path::Path;

use safetensors::Dtype;

use crate::{DType, Error, Result};

/// The crate takes up to 16 times as much memory to parse one. This is room for over 100,000 tensors.
const MAX_HEADER_BYTES: usize = 16 << 20;

const DTYPES: [(DType, Dtype); 12] = [
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

fn buffer_dtype(stored: Dtype) -> Option<DType> {
    let stored = if stored == Dtype::BOOL { Dtype::U8 } else { stored };
    DTYPES.into_iter().find(|(_, it)| *it == stored).map(|(dtype, _)| dtype)
}

fn stored_dtype(dtype: DType) -> Dtype {
    DTYPES.into_iter().find(|(it, _)| *it == dtype).expect("the format has every dtype").1
}

/// Ends a worker's call once nobody waits for it.
fn check_cancelled() -> Result<()> {
    if nvrtc::cancel::is_requested() {
        bail!(InvalidOperation, "the call was interrupted");
    }
    Ok(())
}

fn io_error(path: &Path, error: &io::Error) -> Error {
    const EIO: i32 = 5;
    Error::Io { errno: error.raw_os_error().unwrap_or(EIO), message: path.display().to_string() }
}

/// Opening a pipe can block for ever, and renaming over a device would replace it.
fn check_regular(path: &Path, metadata: &std::fs::Metadata) -> Result<()> {
    const EISDIR: i32 = 21;
    if metadata.is_dir() {
        return Err(Error::Io { errno: EISDIR, message: format!("{} is a folder; name a file in it", path.display()) });
    }
    if !metadata.is_file() {
        bail!(Argument, "{} is a pipe, a socket or a device, not a regular file", path.display());
    }
    Ok(())
}
