//! Writing a safetensors file, whole or not at all.
//!
//! The crate makes the header. Its own writer takes each tensor as one slice, which would be a copy on the host.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::Permissions;
use std::io::{BufWriter, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};
use tempfile::NamedTempFile;

use super::{MAX_HEADER_BYTES, check_cancelled, check_regular, io_error, stored_dtype};
use crate::backend::STAGING_BYTES;
use crate::{Buffer, Caller, DType, Error, Result};

pub(super) struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
    pub contents: Contents,
}

pub(super) enum Contents {
    Buffer(Buffer),
    Bytes(Vec<u8>),
    /// The CRC-32 of all that comes before it in the file.
    Checksum,
}

impl Entry {
    pub fn of_bytes(name: String, bytes: Vec<u8>) -> Self {
        Self { name, shape: vec![bytes.len()], contents: Contents::Bytes(bytes) }
    }
}

impl Contents {
    fn dtype(&self) -> DType {
        match self {
            Self::Buffer(buffer) => buffer.dtype(),
            Self::Bytes(_) | Self::Checksum => DType::U8,
        }
    }

    fn bytesize(&self) -> usize {
        match self {
            Self::Buffer(buffer) => buffer.bytesize(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Checksum => size_of::<u32>(),
        }
    }
}

/// No queued work may be using the buffers. The calling thread owns the temporary file, so it is gone by the time that
/// an interrupt or an error is raised.
pub(super) fn write<C: Caller>(
    caller: &C,
    path: &Path,
    metadata: Option<HashMap<String, String>>,
    mut entries: Vec<Entry>,
) -> Result<(), C::Error> {
    // Wider elements first leaves each tensor aligned. Bytes that were last stay last.
    entries.sort_by_key(|entry| Reverse(entry.contents.dtype().size()));
    let header = caller.without_gvl(|| header(metadata, &entries))?;
    let (target, temporary) = caller.without_gvl(|| {
        // A link stays one, to the new file.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        temporary_for(&target, path).map(|temporary| (target, temporary))
    })?;
    let ((file, temporary), name) = (temporary.into_parts(), path.to_owned());
    caller.on_worker(move || {
        let (mut out, failed) = (BufWriter::new(&file), |error| io_error(&name, &error));
        let mut put = |sum: &mut crc32fast::Hasher, bytes: &[u8]| {
            sum.update(bytes);
            out.write_all(bytes).map_err(failed)
        };
        let sum = &mut crc32fast::Hasher::new();
        put(sum, &header)?;
        for entry in &entries {
            match &entry.contents {
                Contents::Buffer(buffer) => {
                    _ = download(buffer, |_, piece| put(sum, piece).map(ControlFlow::Continue))?
                }
                Contents::Bytes(bytes) => put(sum, bytes)?,
                Contents::Checksum => put(&mut sum.clone(), &sum.clone().finalize().to_le_bytes())?,
            }
        }
        out.flush().and_then(|()| file.sync_all()).map_err(failed)
    })?;
    caller.without_gvl(|| temporary.persist(target).map_err(|failure| io_error(path, &failure.error)))
}

/// With its length before it.
fn header(metadata: Option<HashMap<String, String>>, entries: &[Entry]) -> Result<Vec<u8>> {
    let mut end = 0;
    let describe = |Entry { name, shape, contents }: &Entry| {
        let start = end;
        end += contents.bytesize();
        (
            name.clone(),
            TensorInfo { dtype: stored_dtype(contents.dtype()), shape: shape.clone(), data_offsets: (start, end) },
        )
    };
    let header = Metadata::new(metadata, entries.iter().map(describe).collect())
        .map_err(|error| Error::Argument(format!("the shapes do not suit the buffers: {error}")))?;
    let mut text = serde_json::to_vec(&header).expect("a header is names and numbers");
    text.resize(text.len().next_multiple_of(8), b' ');
    if text.len() > MAX_HEADER_BYTES {
        let (count, bytes, limit) = (entries.len(), text.len(), MAX_HEADER_BYTES >> 20);
        bail!(Argument, "{count} buffers need a header of {bytes} bytes, over the limit of {limit} MiB");
    }
    Ok([&(text.len() as u64).to_le_bytes()[..], &text].concat())
}

/// In the same folder, with the permissions of the file that it will replace.
fn temporary_for(target: &Path, name: &Path) -> Result<NamedTempFile> {
    let existing = target.metadata().ok();
    existing.iter().try_for_each(|existing| check_regular(name, existing))?;
    let mode = existing.as_ref().map_or(0o666, |existing| existing.permissions().mode());
    let create = |path: &Path| std::fs::File::options().write(true).create_new(true).mode(mode).open(path);
    let folder = target.parent().unwrap_or(target);
    let made = tempfile::Builder::new().prefix(".cuda_graph").make_in(folder, create).and_then(|temporary| {
        let kept = existing.map(|_| temporary.as_file().set_permissions(Permissions::from_mode(mode)));
        kept.transpose().map(|_| temporary)
    });
    made.map_err(|error| io_error(name, &error))
}

/// Gives `visit` each piece of a buffer as it is now, with its offset, until it breaks off.
pub(super) fn download(
    buffer: &Buffer,
    mut visit: impl FnMut(usize, &[u8]) -> Result<ControlFlow<()>>,
) -> Result<ControlFlow<()>> {
    let (device, bytes, mut flow) = (buffer.device(), buffer.bytesize(), ControlFlow::Continue(()));
    device.backend().with_staging(device, bytes, &mut |staging| {
        for at in (0..bytes).step_by(STAGING_BYTES) {
            check_cancelled()?;
            let piece = &mut staging[..STAGING_BYTES.min(bytes - at)];
            device.backend().read(device, buffer.address() + at as u64, buffer.placement(), piece)?;
            flow = visit(at, piece)?;
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    })?;
    Ok(flow)
}
