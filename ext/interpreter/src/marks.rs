//! Which bytes of a region of memory hold a defined value.

use std::ops::Range;
use std::sync::Arc;

/// What is known of one byte.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    #[default]
    Defined,
    Unwritten,
    /// It holds a copy of an unwritten byte.
    Copied,
    /// It holds a part of a result that was computed from unwritten bytes.
    Computed,
}

/// In a code, it says that only some bits of the byte are undefined.
const PARTLY: u8 = 4;

#[derive(Clone, Default)]
pub struct Marks {
    /// Each mark XOR `first`, so that the pages of bytes that are never touched take none of the host's memory.
    codes: Box<[u8]>,
    first: u8,
    undefined: usize,
    /// The undefined bits of each byte that is `PARTLY` so. It is empty until one is.
    bits: Box<[u8]>,
    /// Describes the read of unwritten memory behind the first undefined value that was stored here.
    pub cause: Option<Arc<str>>,
}

impl Marks {
    /// Gives every byte `mark`, or returns `None` if the host has no memory for that.
    pub fn new(size: usize, mark: Mark) -> Option<Marks> {
        let codes = bytemuck::allocation::try_zeroed_slice_box(size).ok()?;
        let undefined = if mark == Mark::Defined { 0 } else { size };
        Some(Marks { codes, first: mark as u8, undefined, ..Marks::default() })
    }

    /// Makes every byte unwritten.
    #[inline]
    pub fn reset(&mut self) {
        if !self.codes.is_empty() {
            self.codes.fill(Mark::Unwritten as u8 ^ self.first);
            (self.undefined, self.cause) = (self.codes.len(), None);
        }
    }

    #[inline(always)]
    pub fn is_all_defined(&self) -> bool {
        self.undefined == 0
    }

    pub fn get(&self, offset: usize) -> Mark {
        [Mark::Defined, Mark::Unwritten, Mark::Copied, Mark::Computed][usize::from(self.codes[offset] ^ self.first) % 4]
    }

    pub fn undefined_bits(&self, offset: usize) -> u8 {
        match self.get(offset) {
            Mark::Defined => 0,
            _ if self.codes[offset] & PARTLY != 0 => self.bits[offset],
            _ => u8::MAX,
        }
    }

    /// Gives `mark` to some bits of a byte, and makes the others defined.
    pub fn set(&mut self, offset: usize, mark: Mark, bits: u8) {
        let is_partial = !matches!(bits, 0 | u8::MAX);
        if is_partial && self.bits.is_empty() {
            self.bits = bytemuck::allocation::try_zeroed_slice_box(self.codes.len()).unwrap_or_default();
        }
        // Without the memory to tell its bits apart, a byte gets the benefit of the doubt.
        let is_kept = is_partial && self.bits.get_mut(offset).map(|kept| *kept = bits).is_some();
        let mark = if is_kept || bits == u8::MAX { mark } else { Mark::Defined };
        self.undefined += usize::from(mark != Mark::Defined);
        self.undefined -= usize::from(self.get(offset) != Mark::Defined);
        self.codes[offset] = mark as u8 ^ self.first | if is_kept { PARTLY } else { 0 };
    }

    #[inline(always)]
    pub fn is_defined(&self, bytes: Range<usize>) -> bool {
        match self.codes[bytes] {
            [a, b, c, d] => [a, b, c, d] == [self.first; 4],
            ref codes => codes.iter().fold(0, |any, code| any | code ^ self.first) == 0,
        }
    }

    #[inline(always)]
    pub fn define(&mut self, bytes: Range<usize>) {
        if !self.is_defined(bytes.clone()) {
            let codes = &mut self.codes[bytes];
            self.undefined -= codes.iter().filter(|&&code| code != self.first).count();
            codes.fill(self.first);
        }
    }

    /// What follows the place of a byte with `mark` in a message.
    pub fn explain(&self, mark: Mark) -> String {
        let cause = self.cause.as_ref().map(|cause| format!("\n  the first such value there came from this: {cause}"));
        match mark {
            Mark::Defined | Mark::Unwritten => "which nothing had written".to_owned(),
            Mark::Copied => format!("which held a copy of unwritten memory{}", cause.unwrap_or_default()),
            Mark::Computed => {
                format!("which held a result computed from unwritten memory{}", cause.unwrap_or_default())
            }
        }
    }
}
