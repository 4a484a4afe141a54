//! Filling buffers from a file.
//!
//! One thread reads the page cache several times slower than the bus carries data. So a few take pieces in turn, each
//! reading into staging memory of its own while the others' pieces are copied.

use std::num::NonZero;

use nvrtc::cancel::Token;
use parking_lot::Mutex;

use super::check_cancelled;
use super::reader::Reader;
use crate::backend::STAGING_BYTES;
use crate::{Buffer, Device, Result};

const MAX_THREADS: usize = 8;
/// Less than this does not pay for a thread and its staging memory.
const BYTES_PER_THREAD: usize = 16 << 20;

/// Fills each buffer from its position in the file. No queued work may be using them.
pub(super) fn upload(reader: &Reader, device: Device, targets: &[(&Buffer, u64)]) -> Result<()> {
    let pieces =
        targets.iter().flat_map(|target| (0..target.0.bytesize()).step_by(STAGING_BYTES).map(move |at| (target, at)));
    let pieces = Mutex::new(pieces);
    let next = || pieces.lock().next();
    let copy = |staging: &mut [u8]| {
        while let Some(((buffer, position), at)) = next() {
            check_cancelled()?;
            let piece = &mut staging[..STAGING_BYTES.min(buffer.bytesize() - at)];
            reader.read_at(position + at as u64, piece)?;
            device.backend().write(device, buffer.address() + at as u64, buffer.placement(), piece)?;
        }
        Ok(())
    };
    let bytes: usize = targets.iter().map(|(buffer, _)| buffer.bytesize()).sum();
    let work = || device.backend().with_staging(device, bytes, &mut { copy });

    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
    let threads =
        if bytes > BYTES_PER_THREAD { bytes.div_ceil(BYTES_PER_THREAD).min(MAX_THREADS).min(cores()) } else { 1 };
    std::thread::scope(|scope| {
        let spawn = |_| {
            let token = Token::current();
            let help = move || {
                token.adopt();
                work()
            };
            std::thread::Builder::new().spawn_scoped(scope, help).ok()
        };
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let own = work();
        let results = helpers.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        results.fold(own, Result::and)
    })
}
