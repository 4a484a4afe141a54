//! Copies.

use smallvec::smallvec;

use super::{Barrier, Buffers, Difference, Effects, Keyword, Kind, Op, Reason, Setting, Settings, Type, Work};
use crate::{Buffer, Device, Placement, Result};

pub static KIND: Kind = Kind {
    name: "memcpy",
    keywords: &[Keyword::new("from", Type::Source { like: "to" }, "from:"), Keyword::new("to", Type::Buffer, "to:")],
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

pub struct Memcpy {
    pub from: Buffer,
    pub to: Buffer,
}

impl Memcpy {
    fn build(mut settings: Settings) -> Result<Work> {
        let (from, to) = (settings.buffer("from")?, settings.buffer("to")?);
        to.device().expect("to:", from.device(), "memcpy from:")?;
        if from.dtype() != to.dtype() {
            bail!(Type, "memcpy does not convert, but from: is {from} and to: is {to}");
        }
        if from.length() != to.length() {
            bail!(
                Argument,
                "memcpy needs equal lengths, but from: is {from} and to: is {to}; use slice to copy a part"
            );
        }
        if from.overlaps(&to) {
            bail!(Argument, "memcpy from: and to: overlap, which a GPU leaves undefined; copy through another buffer");
        }
        Ok(Work::Memcpy(Self { from, to }.into()))
    }

    pub fn direction(&self) -> Direction {
        match (self.from.placement(), self.to.placement()) {
            (Placement::Pinned, Placement::Device) => Direction::HostToDevice,
            (Placement::Device, Placement::Pinned) => Direction::DeviceToHost,
            (Placement::Device, Placement::Device) => Direction::DeviceToDevice,
            (Placement::Pinned, Placement::Pinned) => Direction::HostToHost,
        }
    }
}

impl Op for Memcpy {
    fn kind(&self) -> &'static Kind {
        &KIND
    }

    fn device(&self) -> Option<Device> {
        Some(self.to.device())
    }

    fn settings(&self) -> Settings {
        [("from", Setting::Buffer(self.from.clone())), ("to", Setting::Buffer(self.to.clone()))].into()
    }

    fn report(&self) -> Settings {
        self.settings().merged([("direction", Setting::Symbol(self.direction().into()))])
    }

    fn buffers(&self) -> Buffers<'_> {
        smallvec![&self.from, &self.to]
    }

    fn is_empty(&self) -> bool {
        self.to.length() == 0
    }

    fn runs_as(&self, other: &Work) -> bool {
        matches!(other, Work::Memcpy(other) if self.from == other.from && self.to == other.to)
    }

    fn difference(&self, new: &Work) -> Option<Difference> {
        let Work::Memcpy(new) = new else { return None };
        let (was, is) = (self.direction(), new.direction());
        (was != is).then(|| (Reason::CopyDirection, format!("copies {was}"), format!("copies {is}")))
    }

    fn check_replacement(&self, new: &Work) -> Result<()> {
        match new {
            Work::Memcpy(new) if self.direction() != new.direction() => {
                let (was, is) = (self.direction(), new.direction());
                bail!(Argument, "an executable's copy cannot change from {was} to {is}; use recapture")
            }
            _ => Ok(()),
        }
    }

    fn effects(&self) -> Result<Effects<'_>, Barrier> {
        let crosses_the_bus = matches!(self.direction(), Direction::HostToDevice | Direction::DeviceToHost);
        Ok(Effects { accesses: smallvec![(&self.from, false), (&self.to, true)], cost: u32::from(!crosses_the_bus) })
    }
}
