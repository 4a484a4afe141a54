//! Opening a safetensors file, and saying what is wrong with one that is not.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use safetensors::tensor::{Metadata, TensorInfo};

use super::{MAX_HEADER_BYTES, check_regular, io_error};
use crate::{Error, Result};

/// The header's length comes first, in this many bytes.
const LENGTH_BYTES: usize = 8;

const PICKLE: &str = "a pickle, as PyTorch writes; fetch the model's .safetensors file, or convert this one";
/// How the files begin that are found in the place of one.
const OTHER_KINDS: [(&[u8], &str); 11] = [
    (b"version https://git-lfs", "a Git LFS pointer; fetch the file that it stands for with `git lfs pull`"),
    (b"PK\x03\x04", "a zip archive, such as PyTorch's pickled .bin and .pt; fetch the model's .safetensors file"),
    (b"\x80\x02", PICKLE),
    (b"\x80\x03", PICKLE),
    (b"\x80\x04", PICKLE),
    (b"\x80\x05", PICKLE),
    (b"GGUF", "a GGUF file"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"\x1f\x8b", "compressed with gzip; unpack it first"),
    (b"<", "HTML or XML, such as the error page of a download"),
    (b"{", "JSON; if that is the index of a sharded model, load each file that it lists"),
];

/// A file whose header is sound, and describes exactly the bytes that follow it.
pub(super) struct Reader {
    path: PathBuf,
    file: File,
    pub header: Metadata,
    /// Where the tensors begin.
    start: u64,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| io_error(path, &error);
        check_regular(path, &path.metadata().map_err(failed)?)?;
        let file = File::open(path).map_err(failed)?;
        let size = file.metadata().map_err(failed)?.len();
        let empty = Metadata::new(None, Vec::new()).expect("no tensors are consistent");
        let mut reader = Self { path: path.to_owned(), file, header: empty, start: 0 };

        let mut text = vec![0; reader.header_length(size)?];
        reader.read_at(LENGTH_BYTES as u64, &mut text)?;
        reader.start = (LENGTH_BYTES + text.len()) as u64;
        reader.header = serde_json::from_slice(&text)
            .map_err(|error| reader.damaged(format_args!("its header is not that of a safetensors file ({error})")))?;
        let described = u128::from(reader.start) + reader.header.data_len() as u128;
        if described != size.into() {
            let problem = if described > size.into() { "is cut short" } else { "is too long" };
            return Err(
                reader.refusal(format_args!("{problem}: it has {size} bytes, but its header describes {described}"))
            );
        }
        Ok(reader)
    }

    fn header_length(&self, size: u64) -> Result<usize> {
        let mut first = vec![0; size.min(32) as usize];
        self.read_at(0, &mut first)?;
        let length = first.first_chunk().map_or(u64::MAX, |bytes| u64::from_le_bytes(*bytes));
        let is_inside = length <= size.saturating_sub(LENGTH_BYTES as u64);
        if is_inside && length <= MAX_HEADER_BYTES as u64 {
            return Ok(length as usize);
        }
        Err(self.refusal(match (first.get(LENGTH_BYTES), OTHER_KINDS.iter().find(|(it, _)| first.starts_with(it))) {
            (Some(b'{'), _) if is_inside => {
                format!("has a header of {length} bytes, over the limit of {} MiB", MAX_HEADER_BYTES >> 20)
            }
            (Some(b'{'), _) => format!("is cut short or damaged: it has {size} bytes, but its header takes {length}"),
            (None, _) if size == 0 => "is empty".to_owned(),
            (None, _) => format!("is cut short: it has only {size} bytes"),
            (_, Some((_, kind))) => format!("is not a safetensors file, but {kind}"),
            (_, None) => "is not a safetensors file: it does not begin with a header".to_owned(),
        }))
    }

    /// In the file's order.
    pub fn tensors(&self) -> Vec<(String, &TensorInfo)> {
        let mut tensors = Vec::from_iter(self.header.tensors());
        tensors.sort_unstable_by(|(a, first), (b, second)| (first.data_offsets, a).cmp(&(second.data_offsets, b)));
        tensors
    }

    /// Where a tensor begins in the file.
    pub fn position(&self, tensor: &TensorInfo) -> u64 {
        self.start + tensor.data_offsets.0 as u64
    }

    /// The position and the bytes of a tensor.
    pub fn find(&self, name: &str) -> Option<(u64, usize)> {
        self.header.info(name).map(|tensor| (self.position(tensor), tensor.data_offsets.1 - tensor.data_offsets.0))
    }

    pub fn size(&self) -> u64 {
        self.start + self.header.data_len() as u64
    }

    /// Only one can be in use at a time.
    pub fn stream(&self, position: u64, bytes: usize) -> Result<impl BufRead + '_> {
        (&self.file).seek(SeekFrom::Start(position)).map_err(|error| self.failure(&error))?;
        Ok(BufReader::new((&self.file).take(bytes as u64)))
    }

    pub fn read_at(&self, position: u64, into: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(into, position).map_err(|error| self.failure(&error))
    }

    pub fn failure(&self, error: &io::Error) -> Error {
        match error.kind() {
            ErrorKind::UnexpectedEof => self.refusal("was cut short while it was being read"),
            _ => io_error(&self.path, error),
        }
    }

    /// `problem` ends a sentence that begins with the file's name.
    pub fn refusal(&self, problem: impl Display) -> Error {
        Error::Format(format!("{} {problem}", self.path.display()))
    }

    pub fn damaged(&self, problem: impl Display) -> Error {
        self.refusal(format_args!("is damaged: {:.600}", problem.to_string()))
    }
}
