//! Device code in its file formats.
//!
//! The driver takes an image without its length and trusts every offset in it. So each is checked here first, and
//! a fatbin is unpacked here: the driver sees only the one part that was chosen.

pub(super) mod cubin;
mod fatbin;

use crate::architecture::{Format, Target};
use crate::{Error, Result};

/// The most that a launch can pass to a kernel.
pub(super) const MAX_PARAMETER_BYTES: usize = 32_764;

/// What is wrong with an image.
type Reading<T> = std::result::Result<T, String>;

/// One version of a program, for one target.
pub(super) struct Code {
    pub format: Format,
    pub bytes: Vec<u8>,
    pub target: Option<Target>,
    /// The ISA version of PTX.
    pub version: Option<(u32, u32)>,
}

impl Code {
    pub fn ptx(bytes: &[u8]) -> Self {
        let text = to_ascii(&String::from_utf8_lossy(bytes));
        let text = text.trim_end_matches('\0');
        let header = ptx::header(text);
        let target = header.targets.iter().filter_map(|name| Target::parse(name).ok()).max();
        Self { format: Format::Ptx, bytes: text.into(), target, version: header.version }
    }

    /// PTX, then the cubin that was made of it unless that is empty.
    pub fn compiled(ptx: &str, cubin: Vec<u8>) -> Vec<Self> {
        let ptx = Self::ptx(ptx.as_bytes());
        let cubin = Self { format: Format::Cubin, bytes: cubin, version: None, ..ptx };
        [ptx, cubin].into_iter().filter(|code| !code.bytes.is_empty()).collect()
    }

    fn cubin(bytes: Vec<u8>) -> Reading<Self> {
        let target = cubin::read(&bytes)?.target;
        Ok(Self { format: Format::Cubin, bytes, target, version: None })
    }
}

/// The code in a cubin or a fatbin, whichever `bytes` turn out to be.
pub(super) fn unpack(name: &str, bytes: &[u8]) -> Result<Vec<Code>> {
    let unpacked = if bytes.starts_with(&fatbin::MAGIC) {
        fatbin::unpack(bytes)
    } else if bytes.starts_with(&object::elf::ELFMAG) {
        Code::cubin(bytes.to_vec()).map(|code| vec![code])
    } else if bytes.is_empty() {
        Err("it is empty".to_owned())
    } else {
        Err("it does not begin as a cubin or a fatbin does".to_owned())
    };
    unpacked.map_err(|problem| damaged(name, problem))
}

pub(super) fn damaged(name: &str, problem: String) -> Error {
    let message = format!("{name} is not a usable image: {problem}. Copy or build it again");
    Error::Compile { message, log: problem }
}

/// The little-endian number in the `N` bytes at `offset`.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<usize> {
    let field = bytes.get(offset..)?.first_chunk::<N>()?;
    Some(field.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte)))
}

/// The assembler refuses any other byte, even in a comment or a file's name. Those are the only places where one can
/// stand, and an octal escape means the same in both.
fn to_ascii(text: &str) -> String {
    let mut ascii = String::with_capacity(text.len());
    for byte in text.split('\u{feff}').flat_map(str::bytes) {
        if byte.is_ascii() {
            ascii.push(byte.into());
        } else {
            ascii += &format!("\\{byte:o}");
        }
    }
    ascii
}
