//! Setting every element of a buffer.

use smallvec::smallvec;

use super::{Barrier, Buffers, Effects, Keyword, Kind, Op, Scalar, Scalars, Setting, Settings, Type, Work};
use crate::{Buffer, Device, Result};

/// Memsets of this size gain from branches on an H100, and those of 1 KB do not.
const OVERLAPPING_BYTES: usize = 256 << 10;

pub static KIND: Kind = Kind {
    name: "memset",
    keywords: &[Keyword::new("buffer", Type::Buffer, "the buffer"), Keyword::new("value", Type::Scalar, "the value")],
    is_plain: true,
    build: Memset::build,
};

pub struct Memset {
    pub buffer: Buffer,
    value: Scalar,
    /// One element, in the low bytes.
    pub bits: u64,
}

impl Memset {
    fn build(mut settings: Settings) -> Result<Work> {
        let (buffer, value) = (settings.buffer("buffer")?, settings.scalar("value")?);
        let encoded = value.number.encode(buffer.dtype());
        let bits = encoded.map_err(|error| error.about(format_args!("the value to memset {buffer} to")))?;
        Ok(Work::Memset(Self { buffer, value, bits }.into()))
    }
}

impl Op for Memset {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn device(&self) -> Option<Device> {
        Some(self.buffer.device())
    }

    fn settings(&self) -> Settings {
        [("buffer", Setting::Buffer(self.buffer.clone())), ("value", Setting::Scalar(self.value))].into()
    }

    fn buffers(&self) -> Buffers<'_> {
        smallvec![&self.buffer]
    }

    fn scalars(&self) -> Scalars {
        smallvec![self.value]
    }

    fn is_empty(&self) -> bool {
        self.buffer.length() == 0
    }

    fn runs_as(&self, other: &Work) -> bool {
        matches!(other, Work::Memset(other) if self.buffer == other.buffer && self.bits == other.bits)
    }

    fn effects(&self) -> Result<Effects<'_>, Barrier> {
        let cost = u32::from(self.buffer.bytesize() >= OVERLAPPING_BYTES);
        Ok(Effects { accesses: smallvec![(&self.buffer, true)], cost })
    }
}
