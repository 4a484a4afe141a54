//! The one way in which an instruction reports a finding.

use std::collections::BTreeSet;

use super::Context;
use crate::fault::Failure;
use crate::{FaultKind, Finding, FindingKind};

#[derive(Default)]
pub struct Findings {
    /// Those that have not been taken.
    pub new: Vec<Finding>,
    /// The steps that have had one.
    reported: BTreeSet<(usize, FindingKind)>,
    /// Those that stand only if the kernel has locks.
    suspected: Vec<Finding>,
    has_locks: bool,
}

impl Findings {
    /// A thread has given back a word that it took. Until then, a lock looks like a claim on a vertex or a slot.
    pub(super) fn note_unlock(&mut self) {
        self.has_locks = true;
        self.new.append(&mut self.suspected);
    }
}

impl Context<'_> {
    /// Blames `lane` at the running step. `what` gives the end of a sentence that begins with "kernel NAME", and is
    /// called only for the step's first finding of this kind.
    #[cold]
    pub fn report(&mut self, kind: FindingKind, lane: usize, what: impl FnOnce(&Self) -> String) {
        if self.grid.launch.is_sanitized && self.grid.findings.reported.insert((self.pc, kind)) {
            let failure = Failure { kind: FaultKind::Invalid, lane, what: what(self) };
            let message = self.explain(&failure, self.call_stack()).message;
            let line = self.grid.kernel.locate(self.call_stack());
            self.grid.findings.new.push(Finding { kind, line, message });
        }
    }

    /// Reports a race that is one only if the kernel proves to have locks.
    pub(super) fn report_if_unlocked(&mut self, lane: usize, what: impl FnOnce(&Self) -> String) {
        let before = self.grid.findings.new.len();
        self.report(FindingKind::Race, lane, what);
        let Findings { new, suspected, has_locks: false, .. } = &mut self.grid.findings else { return };
        suspected.extend(new.drain(before..));
    }

    /// The running step, and the calls that led to it.
    pub(super) fn call_stack(&self) -> impl Iterator<Item = usize> {
        std::iter::once(self.pc).chain(self.warp.calls.iter().rev().copied())
    }
}
