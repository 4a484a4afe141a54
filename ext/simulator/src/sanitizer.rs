//! What becomes of a finding: a bug that lets the program run on, as it would on a GPU.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use engine::{Error, failures};
use parking_lot::Mutex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sanitize {
    Off,
    /// Prints each finding at the next wait, once for each source line.
    Warn,
    /// Makes a finding the error of the work that it was found in.
    Raise,
}

static SETTING: Mutex<Sanitize> = Mutex::new(Sanitize::Warn);
/// The sites that have been warned of.
static WARNED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

pub struct Finding {
    site: u64,
    pub is_race: bool,
    /// What `Raise` raises. Its message is also the warning.
    pub error: Error,
}

impl Finding {
    /// Findings with equal sites are one bug, so a site should hold the kind of bug and its source line.
    pub fn new(site: impl Hash, is_race: bool, error: Error) -> Self {
        let mut hasher = DefaultHasher::new();
        site.hash(&mut hasher);
        Self { site: hasher.finish(), is_race, error }
    }
}

impl Sanitize {
    pub fn current() -> Self {
        *SETTING.lock()
    }

    /// Applies to launches queued from now on.
    pub fn choose(self) {
        *SETTING.lock() = self;
    }

    /// Every finding goes through here. It comes back as an error if it is to be raised.
    pub(crate) fn report(self, finding: Finding) -> Result<(), Error> {
        match self {
            Self::Raise => return Err(finding.error),
            Self::Warn if WARNED.lock().insert(finding.site) => failures::warn(finding.error.to_string()),
            Self::Warn | Self::Off => {}
        }
        Ok(())
    }
}
