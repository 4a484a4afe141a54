//! The line of the user's code that is calling, found without making a Ruby object.

use std::ffi::CStr;
use std::sync::OnceLock;

use engine::Name;
use engine::graph::Location;
use magnus::rb_sys::FromRawValue;
use magnus::{RString, Ruby, Value};
use rb_sys::VALUE;

use crate::define::{Defined, Modules};
use crate::error::Result;
use crate::gc::{GvlCell, roots};

static LIBRARY_FOLDER: OnceLock<Vec<u8>> = OnceLock::new();

/// The files of the frames seen lately, and the [`roots::markings`] that they hold for.
static FILES: GvlCell<(u64, Vec<FrameFile>)> = GvlCell::new((0, Vec::new()));

/// `None` for the gem's own.
type FrameFile = (VALUE, Option<Name>);

const REMEMBERED: usize = 32;

pub fn init(modules: Modules) -> Defined {
    functions!(modules; skip_frames_in(folder))
}

fn skip_frames_in(_: &Ruby, folder: RString) -> Result<()> {
    // SAFETY: the bytes are copied before Ruby runs again.
    LIBRARY_FOLDER.get_or_init(|| unsafe { folder.as_slice() }.to_vec());
    Ok(())
}

/// Each frame has a cost. The caller is usually the innermost Ruby frame, or one of the next few.
pub fn caller(ruby: &Ruby) -> Option<Location> {
    innermost(ruby).or_else(|| among::<6>(ruby)).or_else(|| among::<64>(ruby))
}

fn innermost(ruby: &Ruby) -> Option<Location> {
    // SAFETY: the GVL is held. The path is null or a C string, which is copied before Ruby runs again.
    unsafe {
        let path = Some(rb_sys::rb_sourcefile()).filter(|path| !path.is_null())?;
        let file = file_of(ruby, path as VALUE, || Some(CStr::from_ptr(path).to_bytes().to_vec()))?;
        Some(Location { file, line: u32::try_from(rb_sys::rb_sourceline()).ok().filter(|line| *line > 0)? })
    }
}

fn among<const FRAMES: usize>(ruby: &Ruby) -> Option<Location> {
    let (mut frames, mut lines) = ([0; FRAMES], [0; FRAMES]);
    // SAFETY: the GVL is held, and both arrays have room for `FRAMES` entries.
    let count = unsafe { rb_sys::rb_profile_frames(0, FRAMES as i32, frames.as_mut_ptr(), lines.as_mut_ptr()) };
    // SAFETY: the frame is on this thread's stack, and the path's bytes are copied before Ruby runs again.
    let path = |frame| unsafe {
        RString::from_value(Value::from_raw(rb_sys::rb_profile_frame_path(frame))).map(|it| it.as_slice().to_vec())
    };
    let mut with_lines = frames.into_iter().zip(lines).take(count as usize).filter(|(_, line)| *line > 0);
    with_lines
        .find_map(|(frame, line)| Some(Location { file: file_of(ruby, frame, || path(frame))?, line: line as u32 }))
}

/// `key` is the address of something that stands for the path until the next collection.
fn file_of(ruby: &Ruby, key: VALUE, path: impl FnOnce() -> Option<Vec<u8>>) -> Option<Name> {
    FILES.with(ruby, |(markings, files)| {
        if std::mem::replace(markings, roots::markings()) != *markings || files.len() > REMEMBERED {
            files.clear();
        }
        files.iter().find(|(known, _)| *known == key).map(|(_, file)| *file).unwrap_or_else(|| {
            let file = path().and_then(|path| users_file(&path));
            files.push((key, file));
            file
        })
    })
}

#[cold]
fn users_file(path: &[u8]) -> Option<Name> {
    let is_ours = LIBRARY_FOLDER.get().is_some_and(|folder| path.starts_with(folder));
    (!is_ours && !path.starts_with(b"<internal:")).then(|| Name::new(&String::from_utf8_lossy(path)))
}
