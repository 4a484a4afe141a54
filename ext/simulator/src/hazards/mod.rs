//! Missing dependencies: two steps with no path between them that touch the same bytes, one of them writing.
//!
//! Steps run one at a time here, so such a graph would give an answer that a GPU need not.

mod clock;
mod log;
mod shadow;
mod streams;

use std::ops::Range;

pub use clock::Clock;
use engine::Error;
use engine::graph::reachability::Memo;
use engine::plan::{Step, StepId};
use interpreter::{Access, Footprint};
pub use log::Actor;
use shadow::{Conflict, Effort, Shadow, Visit};
pub use streams::{History, NULL_STREAM, is_null_stream, stream_key};

use crate::job::Frame;
use crate::machine::Machine;
use crate::script::{FIRST_CONDITION, Script};

/// Watches one launch.
#[derive(Default)]
pub struct Tracker {
    shadow: Shadow,
    /// By subplan.
    memos: Vec<Memo>,
    time: u64,
}

impl Tracker {
    /// Rises with every step that touches memory.
    pub fn time(&self) -> u64 {
        self.time
    }

    /// Checks and notes what the step at the top of `stack` has touched.
    pub fn check(
        &mut self,
        script: &Script,
        stack: &[Frame],
        footprint: &Footprint,
        machine: &Machine,
    ) -> Result<(), Error> {
        let (Some(chains), Some(step)) = (script.chains(), stack.last().and_then(|frame| frame.step(script))) else {
            return Ok(());
        };
        let visit = Visit { step, time: self.time };
        self.time += 1;
        self.memos.resize_with(chains.len(), Memo::default);

        // Two visits are compared in the innermost subplan that has been running since the earlier one. So one
        // turn of a loop comes before the next, whatever the edges in its body.
        let mut is_before = |earlier: Visit, effort| {
            let shared = stack.iter().rfind(|frame| frame.entered <= earlier.time).and_then(|frame| frame.step(script));
            let pair = shared
                .and_then(|now| Some((script.lineage(earlier.step).find(|step| step.subplan == now.subplan)?, now)));
            pair.is_none_or(|(then, now)| {
                let (subplan, ends) = (now.subplan as usize, [then.index, now.index]);
                let memo = &mut self.memos[subplan];
                match effort {
                    Effort::Quick => chains[subplan].is_known(ends, memo),
                    Effort::Search => chains[subplan].leads(&script.subplans[subplan], ends, memo),
                }
            })
        };
        for access in Access::ALL {
            for bytes in footprint.ranges(access) {
                let touched = self.shadow.touch(visit, access, bytes, &mut is_before);
                touched.map_err(|conflict| Error::Hazard(message(script, step, access, &conflict, machine)))?;
            }
        }
        Ok(())
    }
}

fn message(script: &Script, step: StepId, access: Access, conflict: &Conflict, machine: &Machine) -> String {
    let line = |id, access| {
        let id = script.culprit(id, access, conflict.bytes.start);
        format!("{} by {}, {}", verb(access), name(script.step(id)), script.describe(id))
    };
    format!(
        "two nodes with no path between them touch {}, so on a GPU they would race\n  {}\n  {}\n\
         Put one after the other, or give each its own memory",
        place(&conflict.bytes, machine),
        line(conflict.earlier.step, conflict.access),
        line(step, access)
    )
}

fn place(bytes: &Range<u64>, machine: &Machine) -> String {
    match machine.memory.lock().allocation_at(bytes.start) {
        _ if bytes.start >= FIRST_CONDITION => "the same Condition".to_owned(),
        Some((start, size, description)) => {
            format!("bytes {}...{} of a {size}-byte {description}", bytes.start - start, bytes.end - start)
        }
        None => format!("bytes {:#x}...{:#x}", bytes.start, bytes.end),
    }
}

fn verb(access: Access) -> &'static str {
    match access {
        Access::Read => "read",
        Access::Write => "written",
        Access::Atomic => "updated atomically",
    }
}

fn name(step: &Step) -> String {
    step.action
        .launch()
        .map_or_else(|| step.kind.name.to_owned(), |launch| format!("kernel {}", launch.kernel().name()))
}
