//! Setting every element of a buffer, or of a rectangle in it.

use smallvec::smallvec;

use super::rectangle::{self, Rectangle};
use super::{
    Apart, Barrier, Buffers, Call, Effects, Keyword, Kind, Leaf, Op, Scalar, Scalars, Setting, Settings, Type, Work,
};
use crate::cost::Cost;
use crate::program::Code;
use crate::{Device, Placement, Result, StridedView};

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
        let (buffer, value) = (settings.buffer("buffer")?, settings.given("value").scalar()?);
        let encoded = value.number.encode(buffer.dtype());
        let bits = encoded.map_err(|error| error.about(format_args!("the value to memset {buffer} to")))?;
        let (rectangle, pitch) = (Rectangle::given_in(&settings)?, settings.given("pitch").count().ok());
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
        let cost = Cost::of_fill(self.to.buffer.device().card(), self.to.bytesize());
        Ok(Effects { accesses: smallvec![(&self.to.buffer, true)], cost })
    }

    fn call(&self) -> Result<Call, Apart> {
        let (to, code) = (self.to.span(), Code::fill(self.to.buffer.dtype().size()));
        let is_plain = self.to.is_contiguous() && to.placement() == Placement::Device;
        Call::element_wise(code.filter(|_| is_plain), to, Leaf::word(self.bits)).ok_or(Apart::Layout)
    }

    fn is_kernel(&self) -> bool {
        !self.to.is_contiguous() || (self.to.buffer.dtype().size() == 8 && self.bits != 0)
    }
}
