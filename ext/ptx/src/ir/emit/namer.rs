//! Gives things their own names where it can, and otherwise makes those unique.

use rustc_hash::FxHashSet;

use crate::syntax::Name;

#[derive(Default)]
pub(super) struct Namer {
    taken: FxHashSet<Name>,
    suffixes: u32,
}

impl Namer {
    /// Keeps a name that means something else from being given out.
    pub fn reserve(&mut self, name: &Name) {
        self.taken.insert(name.clone());
    }

    pub fn unique(&mut self, wanted: &Name) -> Name {
        let mut name = wanted.clone();
        while !self.taken.insert(name.clone()) {
            self.suffixes += 1;
            name = format!("{wanted}${}", self.suffixes).into();
        }
        name
    }
}
