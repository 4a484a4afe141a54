//! Setting every element of a buffer, or of a rectangle in it.

use smallvec::smallvec;

use super::effects::is_large;
use super::rectangle::{self, Rectangle};
use super::{Barrier, Buffers, Effects, Keyword, Kind, Op, Scalar, Scalars, Setting, Settings, Type, Work};
use crate::{Device, Result, StridedView};

/// Memsets of this size gain from branches on an H100, and those of 1 KB do not.
const OVERLAPPING_BYTES: usize = 256 << 10;

pub static KIND: Kind = Kind {
    name: "memset",
    keywords: &[
        Keyword::new("buffer", Type::Buffer, "the buffer"),
        Keyword::new("value", Type::Scalar, "the value"),
        rectangle::keyword("rows", "rows:"),
        rectangle::keyword("width", "width:"),
        rectangle::keyword("pitch", "pitch:"),
    ],
    is_plain: true,
    build: Memset::build,
};

pub struct Memset {
    pub to: StridedView,
    /// These two are as they were given, so that a default follows a change of width.
    rectangle: Option<Rectangle>,
    pitch: Option<usize>,
    value: Scalar,
    /// One element, in the low bytes.
    pub bits: u64,
}

impl Memset {
    fn build(mut settings: Settings) -> Result<Work> {
        let (buffer, value) = (settings.buffer("buffer")?, settings.scalar("value")?);
        let encoded = value.number.encode(buffer.dtype());
        let bits = encoded.map_err(|error| error.about(format_args!("the value to memset {buffer} to")))?;
        let (rectangle, pitch) = (Rectangle::given_in(&settings)?, settings.optional_count("pitch")?);
        let to = Rectangle::view(rectangle, buffer, ("pitch", pitch))?;
        Ok(Work::Memset(Self { to, rectangle, pitch, value, bits }.into()))
    }
}

impl Op for Memset {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn device(&self) -> Option<Device> {
        Some(self.to.buffer.device())
    }

    fn settings(&self) -> Settings {
        let (buffer, value) = (Setting::Buffer(self.to.buffer.clone()), Setting::Scalar(self.value));
        Settings::from([("buffer", buffer), ("value", value), ("pitch", Setting::count(self.pitch))])
            .merged(Rectangle::settings(self.rectangle))
    }

    fn report(&self) -> Settings {
        let pitch = Setting::count(self.rectangle.map(|_| self.to.strides.pitch));
        self.settings().merged([("pitch", pitch), ("bytesize", Setting::count(self.to.bytesize()))])
    }

    fn buffers(&self) -> Buffers<'_> {
        smallvec![&self.to.buffer]
    }

    fn scalars(&self) -> Scalars {
        smallvec![self.value]
    }

    fn is_empty(&self) -> bool {
        self.to.strides.is_empty()
    }

    fn runs_as(&self, other: &Work) -> bool {
        matches!(other, Work::Memset(other) if self.to == other.to && self.bits == other.bits)
    }

    fn effects(&self) -> Result<Effects<'_>, Barrier> {
        let cost = u32::from(self.to.bytesize() >= OVERLAPPING_BYTES);
        Ok(Effects { accesses: smallvec![(&self.to.buffer, true)], cost })
    }

    fn is_large(&self) -> bool {
        is_large([self.to.bytesize()])
    }
}
