//! Source as NVRTC reads it: no byte order mark, and a line feed in every line end.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

/// Bytes that are not UTF-8 stay as they are, since a string literal may mean them.
pub fn normalize(bytes: &[u8]) -> Cow<'_, [u8]> {
    let mut text = decode(bytes);
    // To NVRTC a carriage return is a blank, so a `//` or a `#` would take the rest of the file with it.
    for index in Vec::from_iter(bare_returns(&text)) {
        text.to_mut()[index] = b'\n';
    }
    text
}

pub(crate) fn has_cr_line_ends(bytes: &[u8]) -> bool {
    bare_returns(&decode(bytes)).next().is_some()
}

fn decode(bytes: &[u8]) -> Cow<'_, [u8]> {
    match Encoding::for_bom(bytes) {
        None => bytes.into(),
        Some((encoding, mark)) if encoding == UTF_8 => bytes[mark..].into(),
        Some((encoding, _)) => encoding.decode(bytes).0.into_owned().into_bytes().into(),
    }
}

fn bare_returns(text: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr_iter(b'\r', text).filter(|index| text.get(index + 1) != Some(&b'\n'))
}
