//! The names of params and of source files.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use parking_lot::Mutex;

/// A string that is kept for the life of the process, so that nodes copy and compare it as a pointer.
#[derive(Clone, Copy, Eq, derive_more::Display)]
pub struct Name(&'static String);

impl Name {
    pub fn new(text: &str) -> Self {
        static NAMES: Mutex<BTreeSet<&'static String>> = Mutex::new(BTreeSet::new());
        let text = text.to_owned();
        let mut names = NAMES.lock();
        let kept = names.get(&text).copied().unwrap_or_else(|| Box::leak(Box::new(text)));
        names.insert(kept);
        Self(kept)
    }

    pub fn as_str(self) -> &'static str {
        self.0
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}
