//! Judges code against a card before the driver sees it, since the driver's refusal names neither.

use std::borrow::Cow;
use std::fmt;

use super::image::Code;
use super::toolchain;
use crate::architecture::{Capability, Format, Target};
use crate::backend::Card;
use crate::{Device, Error, Result};

/// What a driver is taken to support where there is none, unless NVRTC is newer.
const ASSUMED_CUDA: (u32, u32) = (13, 0);

/// Where a program is to run.
#[derive(Clone)]
pub struct Destination {
    pub card: Card,
    /// The CUDA release that its driver supports, major and minor. A simulated card has none.
    pub driver: Option<(u32, u32)>,
    /// The newest major version of NVRTC that may be used.
    pub cuda_major: u32,
}

/// The verdict on code that was not refused.
#[derive(Clone)]
pub struct Preflight {
    name: String,
    pub(super) format: Format,
    /// `None` if it could not be read, and so nothing was checked.
    pub target: Option<Target>,
    pub capability: Capability,
    card: String,
}

impl Destination {
    pub fn of(device: Device) -> Self {
        let driver = device.backend().cuda_release();
        Self { card: device.card().clone(), driver, cuda_major: driver.map_or(u32::MAX, |(major, _)| major) }
    }

    pub(super) fn capability(&self) -> Capability {
        Capability::of(&self.card)
    }

    /// The best of `codes` in `format` that is known to run here.
    pub(super) fn best(&self, codes: &[Code], format: Format) -> Option<usize> {
        let runs = |code: &Code| code.format == format && self.has_card_for(code) && self.old_driver(code).is_none();
        (0..codes.len()).filter(|index| runs(&codes[*index])).max_by_key(|index| codes[*index].target)
    }

    /// Chooses as the driver would, a cubin before PTX. Failing both, it takes code whose target is unknown.
    pub(super) fn choose(&self, name: &str, codes: &[Code]) -> Result<(usize, Preflight)> {
        let unknown = || codes.iter().position(|code| code.target.is_none() && self.old_driver(code).is_none());
        let chosen = self.best(codes, Format::Cubin).or_else(|| self.best(codes, Format::Ptx)).or_else(unknown);
        let index = chosen.ok_or_else(|| self.refuse(name, codes))?;
        let (Code { format, target, .. }, card) = (&codes[index], self.card.name.clone());
        Ok((
            index,
            Preflight { name: name.to_owned(), format: *format, target: *target, capability: self.capability(), card },
        ))
    }

    /// Gives PTX the driver's version if it claims a later one. NVRTC writes its own whatever the code uses, and the
    /// driver still refuses an instruction that it does not know.
    pub(super) fn backdate<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match ptx::header(text).version.zip(self.driver.and_then(newest_ptx)) {
            Some((version, newest)) if version > newest => {
                let [from, to] = [version, newest].map(|(major, minor)| format!(".version {major}.{minor}"));
                text.replacen(&from, &to, 1).into()
            }
            _ => text.into(),
        }
    }

    /// A driver loads no cubin from a later major release of CUDA, which the PTX beside it tells.
    pub(super) fn loads_cubin_of(&self, ptx: &str) -> bool {
        let versions = ptx::header(ptx).version.zip(self.driver.and_then(newest_ptx));
        versions.is_none_or(|((major, _), (newest, _))| major <= newest)
    }

    pub(super) fn error(&self, target: Option<String>, message: String) -> Error {
        let (capability, device_name) = (self.capability().to_string(), self.card.name.clone());
        Error::Architecture(Box::new(crate::Refusal { message, target, capability, device_name }))
    }

    fn has_card_for(&self, code: &Code) -> bool {
        code.target.is_some_and(|target| target.runs_on(code.format, self.capability()))
    }

    /// The driver's release, if `code` is PTX from a later one.
    fn old_driver(&self, code: &Code) -> Option<(u32, u32)> {
        let is_too_old = |release: &(u32, u32)| {
            newest_ptx(*release).zip(code.version).is_some_and(|(newest, version)| version > newest)
        };
        let mut release = Some(self.driver.unwrap_or(ASSUMED_CUDA)).filter(is_too_old)?;
        if self.driver.is_none() {
            let nvrtc = toolchain::compiler::<nvrtc::Compiler>(self.cuda_major, self.capability().target(), |_| Ok(()));
            release = nvrtc.map_or(release, |nvrtc| nvrtc.version.max(release));
        }
        Some(release).filter(is_too_old)
    }

    fn refuse(&self, name: &str, codes: &[Code]) -> Error {
        let (card, capability) = (&self.card.name, self.capability());
        let suitable = codes.iter().filter(|code| code.target.is_none() || self.has_card_for(code));
        if let Some((code, release)) = suitable.filter_map(|code| Some((code, self.old_driver(code)?))).next() {
            let [version, newest, release] = [code.version, newest_ptx(release), Some(release)]
                .map(|pair| pair.map(|(major, minor)| format!("{major}.{minor}")).unwrap_or_default());
            let target = code.target.map(|target| target.to_string());
            let (driver, cure) = match self.driver {
                Some(_) => ("supports", "Update the driver"),
                None => ("is taken to support", "Install a newer NVRTC, whose release the simulator follows"),
            };
            let message = format!(
                "{name} is PTX {version} for {}, but the driver of {card} (compute capability {capability}) {driver} \
                 CUDA {release}, which reads PTX up to {newest}. {cure}, or build it with CUDA {release}, or as a \
                 cubin for {}",
                target.as_deref().unwrap_or("an unknown target"),
                capability.target()
            );
            return self.error(target, message);
        }
        let mut known: Vec<_> = codes.iter().filter_map(|code| Some((code.target?, code.format))).collect();
        known.sort_unstable();
        let described =
            known.iter().map(|(target, format)| format!("{format} for {target}, which runs {}", target.reach(*format)));
        let mut targets: Vec<_> = known.iter().map(|(target, _)| target.to_string()).collect();
        targets.dedup();
        let tegra = if capability.is_tegra() { ". A Tegra chip runs no cubin but its own" } else { "" };
        let message = format!(
            "{name} cannot run on {card}, of compute capability {capability}: it has {}{tegra}. Build it with \
             -arch={}, or let the gem compile its source for the card",
            described.collect::<Vec<_>>().join("; and "),
            capability.target()
        );
        self.error(Some(targets.join(", ")), message)
    }
}

/// The newest PTX that a CUDA release reads. Past CUDA 13 the driver is left to judge.
fn newest_ptx(release: (u32, u32)) -> Option<(u32, u32)> {
    match release {
        (12, minor @ ..=5) => Some((8, minor)),
        (12, minor) => Some((8, minor - 1)),
        (13, minor) => Some((9, minor)),
        _ => None,
    }
}

impl fmt::Display for Preflight {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, format, capability, card, .. } = self;
        match self.target {
            Some(target) => {
                write!(f, "{name}: {format} for {target} runs on {card}, of compute capability {capability}")
            }
            None => write!(
                f,
                "{name}: {format} with no readable target was not checked against {card}, of compute capability \
                 {capability}"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ptx_from_after_the_driver_is_backdated() {
        let card = Card { name: "card".into(), major: 9, minor: 0, ..Card::default() };
        let text = "// PTX\n.version 8.8\n.target sm_90";
        let on = |driver| Destination { card: card.clone(), driver, cuda_major: 12 }.backdate(text);
        assert_eq!(on(Some((12, 8))), "// PTX\n.version 8.7\n.target sm_90");
        assert_eq!([Some((12, 9)), Some((13, 0)), None].map(on), [text; 3]);
    }

    #[test]
    fn a_cubin_needs_a_driver_of_its_major_release() {
        let loads = |(driver, ptx)| Destination { card: Card::default(), driver, cuda_major: 12 }.loads_cubin_of(ptx);
        let [old, new] = [".version 8.8\n.target sm_90", ".version 9.0\n.target sm_90"];
        let cases = [(Some((12, 8)), old), (Some((12, 8)), new), (Some((13, 0)), new), (None, new)];
        assert_eq!(cases.map(loads), [true, false, true, true]);
    }
}
