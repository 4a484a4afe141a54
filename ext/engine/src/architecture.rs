//! Which cards can run code for a given target.

use derive_more::Display;

use crate::Result;
use crate::backend::Card;

/// A compute capability, such as 9.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{major}.{minor}")]
pub struct Capability {
    pub major: u32,
    pub minor: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Format {
    #[display("PTX")]
    Ptx,
    #[display("a cubin")]
    Cubin,
}

/// How far beyond its own card a target reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Suffix {
    #[display("")]
    None,
    #[display("f")]
    Family,
    #[display("a")]
    Exact,
}

/// A target such as `sm_90`, `sm_90a` or `sm_100f`. The later and more specific of two is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("sm_{}{}{suffix}", capability.major, capability.minor)]
pub struct Target {
    pub capability: Capability,
    pub suffix: Suffix,
}

impl Capability {
    pub fn parse(text: &str) -> Result<Self> {
        match text.split_once('.').and_then(|(major, minor)| number(major).zip(number(minor))) {
            Some((major @ 1.., minor @ ..=9)) => Ok(Self { major, minor }),
            _ => bail!(Argument, "{text:?} is not a compute capability such as \"9.0\""),
        }
    }

    pub fn of(card: &Card) -> Self {
        Self { major: card.major, minor: card.minor }
    }

    /// From the 90 of `sm_90`.
    pub(crate) fn numbered(number: u32) -> Self {
        Self { major: number / 10, minor: number % 10 }
    }

    pub fn target(self) -> Target {
        Target { capability: self, suffix: Suffix::None }
    }

    /// Tegra chips share machine code neither with desktop cards nor with each other. CUDA 13 renumbered 10.1 as 11.0.
    pub(crate) fn is_tegra(self) -> bool {
        matches!((self.major, self.minor), (3, 2) | (5, 3) | (6, 2) | (7, 2) | (8, 7) | (10, 1) | (11, 0))
    }

    /// The last major version of CUDA whose libraries support it: 13 dropped all before Turing, and 10.1.
    pub fn newest_cuda_major(self) -> u32 {
        if self < Self::numbered(75) || self == Self::numbered(101) { 12 } else { u32::MAX }
    }

    fn runs_machine_code_of(self, other: Self) -> bool {
        self == other || (self > other && self.major == other.major && !self.is_tegra() && !other.is_tegra())
    }
}

impl Target {
    pub fn parse(name: &str) -> Result<Self> {
        let rest = name.strip_prefix("sm_").or_else(|| name.strip_prefix("compute_")).unwrap_or_default();
        let (digits, suffix) = match (rest.strip_suffix('a'), rest.strip_suffix('f')) {
            (Some(digits), _) => (digits, Suffix::Exact),
            (_, Some(digits)) => (digits, Suffix::Family),
            _ => (rest, Suffix::None),
        };
        match number(digits) {
            Some(number @ 10..) => Ok(Self { capability: Capability::numbered(number), suffix }),
            _ => bail!(Argument, "{name:?} is not an architecture such as sm_90"),
        }
    }

    pub fn runs_on(self, format: Format, card: Capability) -> bool {
        let own = self.capability;
        match (self.suffix, format) {
            (Suffix::Exact, _) => card == own,
            (Suffix::Family, _) | (Suffix::None, Format::Cubin) => card.runs_machine_code_of(own),
            (Suffix::None, Format::Ptx) => card >= own,
        }
    }

    /// [`Self::runs_on`] in words.
    pub(crate) fn reach(self, format: Format) -> String {
        let own = self.capability;
        match (self.suffix, format) {
            (Suffix::None, Format::Ptx) => format!("on {own} and later"),
            (Suffix::Exact, _) => format!("only on {own}"),
            _ if own.is_tegra() => format!("only on the Tegra chips of {own}"),
            (Suffix::Family, _) => format!("only on {own} and the later cards of its family"),
            (Suffix::None, Format::Cubin) => format!("only on {own} and later {}.x", own.major),
        }
    }
}

/// Unlike `parse`, it takes no sign.
fn number(digits: &str) -> Option<u32> {
    digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))
}
