//! Copies, of whole buffers or of rectangles, within a card or between two.

use smallvec::smallvec;

use super::rectangle::{self, Rectangle};
use super::{Apart, Call, Leaf};
use super::{Barrier, Buffers, Difference, Effects, Keyword, Kind, Op, Reason, Setting, Settings, Type, Work};
use crate::cost::Cost;
use crate::program::Code;
use crate::{Device, Placement, Result, StridedView};

pub static KIND: Kind = Kind {
    name: "memcpy",
    keywords: &[
        Keyword::new("from", Type::Source { like: "to" }, "from:"),
        Keyword::new("to", Type::Buffer, "to:"),
        rectangle::keyword("rows", "rows:"),
        rectangle::keyword("width", "width:"),
        rectangle::keyword("from_pitch", "from_pitch:"),
        rectangle::keyword("to_pitch", "to_pitch:"),
    ],
    is_plain: true,
    build: Memcpy::build,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
}

#[derive(PartialEq, derive_more::Display)]
#[display("{_0}{_1}")]
struct Route(Direction, &'static str);

pub struct Memcpy {
    pub from: StridedView,
    pub to: StridedView,
    /// These two are as they were given, so that a default follows a change of width.
    rectangle: Option<Rectangle>,
    pitches: [Option<usize>; 2],
}

impl Memcpy {
    fn build(mut settings: Settings) -> Result<Work> {
        let (from, to) = (settings.buffer("from")?, settings.buffer("to")?);
        if from.dtype() != to.dtype() {
            bail!(Type, "memcpy does not convert, but from: is {from} and to: is {to}");
        }
        let rectangle = Rectangle::given_in(&settings)?;
        let pitches = [settings.given("from_pitch").count().ok(), settings.given("to_pitch").count().ok()];
        if rectangle.is_none() && pitches == [None; 2] && from.length() != to.length() {
            bail!(
                Argument,
                "memcpy needs equal lengths, but from: is {from} and to: is {to}; use slice to copy a part"
            );
        }
        let from = Rectangle::view(rectangle, from, ("from_pitch", pitches[0]))?;
        let to = Rectangle::view(rectangle, to, ("to_pitch", pitches[1]))?;
        if from.overlaps(&to) {
            bail!(Argument, "memcpy from: and to: overlap, which a GPU leaves undefined; copy through another buffer");
        }
        Ok(Work::Memcpy(Self { from, to, rectangle, pitches }.into()))
    }

    /// Only the driver's copies reach another card's memory; a kernel does not.
    pub fn is_between_cards(&self) -> bool {
        self.from.buffer.device() != self.to.buffer.device()
    }

    pub fn direction(&self) -> Direction {
        match (self.from.buffer.placement(), self.to.buffer.placement()) {
            (Placement::Pinned, Placement::Device) => Direction::HostToDevice,
            (Placement::Device, Placement::Pinned) => Direction::DeviceToHost,
            (Placement::Device, Placement::Device) => Direction::DeviceToDevice,
            (Placement::Pinned, Placement::Pinned) => Direction::HostToHost,
        }
    }

    /// What an executable's copy must keep.
    fn route(&self) -> Route {
        Route(self.direction(), if self.is_between_cards() { " between cards" } else { "" })
    }

    pub fn is_kernel(&self) -> bool {
        let has_gaps = !self.from.is_contiguous() || !self.to.is_contiguous();
        self.direction() == Direction::HostToHost || (has_gaps && !self.is_between_cards())
    }
}

impl Op for Memcpy {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn device(&self) -> Option<Device> {
        self.default_device().filter(|_| !self.is_between_cards())
    }

    fn default_device(&self) -> Option<Device> {
        Some(self.to.buffer.device())
    }

    fn unfit_for_body(&self) -> Option<&'static str> {
        self.is_between_cards().then_some("a copy between cards")
    }

    fn settings(&self) -> Settings {
        let (from, to) = (Setting::Buffer(self.from.buffer.clone()), Setting::Buffer(self.to.buffer.clone()));
        let [from_pitch, to_pitch] = self.pitches.map(Setting::count);
        Settings::from([("from", from), ("to", to), ("from_pitch", from_pitch), ("to_pitch", to_pitch)])
            .merged(Rectangle::settings(self.rectangle))
    }

    fn report(&self) -> Settings {
        let pitch = |view: &StridedView| Setting::count(self.rectangle.map(|_| view.strides.pitch));
        self.settings().merged([
            ("from_pitch", pitch(&self.from)),
            ("to_pitch", pitch(&self.to)),
            ("direction", Setting::Symbol(self.direction().into())),
            ("bytesize", Setting::count(self.to.bytesize())),
        ])
    }

    fn buffers(&self) -> Buffers<'_> {
        smallvec![&self.from.buffer, &self.to.buffer]
    }

    fn is_empty(&self) -> bool {
        self.to.strides.is_empty()
    }

    fn runs_as(&self, other: &Work) -> bool {
        matches!(other, Work::Memcpy(other) if self.from == other.from && self.to == other.to)
    }

    fn difference(&self, new: &Work) -> Option<Difference> {
        let Work::Memcpy(new) = new else { return None };
        let (was, is) = (self.route(), new.route());
        (was != is).then(|| (Reason::CopyDirection, format!("copies {was}"), format!("copies {is}")))
    }

    fn check_replacement(&self, new: &Work) -> Result<()> {
        match new {
            Work::Memcpy(new) if self.route() != new.route() => {
                let (was, is) = (self.route(), new.route());
                bail!(Argument, "an executable's copy cannot change from {was} to {is}; use recapture")
            }
            _ => Ok(()),
        }
    }

    fn effects(&self) -> Result<Effects<'_>, Barrier> {
        let crosses_the_bus =
            self.is_between_cards() || matches!(self.direction(), Direction::HostToDevice | Direction::DeviceToHost);
        let cost = Cost::of_copy(self.to.buffer.device().card(), self.to.bytesize().saturating_mul(2));
        Ok(Effects {
            accesses: smallvec![(&self.from.buffer, false), (&self.to.buffer, true)],
            cost: if crosses_the_bus { cost.one_at_a_time() } else { cost },
        })
    }

    fn call(&self) -> Result<Call, Apart> {
        let (from, to) = (self.from.span(), self.to.span());
        let is_plain = self.direction() == Direction::DeviceToDevice && !self.is_kernel() && !self.is_between_cards();
        let code = Code::copy(to.dtype().size()).filter(|_| is_plain && from.dtype().size() == to.dtype().size());
        Call::element_wise(code, to, Leaf::Buffer(from)).ok_or(Apart::Layout)
    }

    fn is_kernel(&self) -> bool {
        Self::is_kernel(self)
    }
}
