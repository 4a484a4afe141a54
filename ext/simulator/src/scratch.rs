//! Scratch memory is unwritten whenever a lifetime begins: in each launch, and in each turn of a loop that allocates
//! it.

use std::collections::{HashMap, HashSet};

use engine::plan::{StepId, Subplan};

use crate::machine::Machine;
use crate::script::Script;

/// The scratch buffer that holds each suballocation, by the address of that. A lifetime is taken to begin at its first
/// use, since a schedule need not keep the node that allocates it in its place.
#[derive(Default)]
pub struct LiveScratch(HashMap<u64, u64>);

impl LiveScratch {
    /// Call before step `id` runs.
    pub fn begin(&mut self, script: &Script, id: StepId, machine: &Machine) {
        let mut seen = HashSet::new();
        for (address, holder) in uses(script, id) {
            // A lifetime that begins within a fused kernel takes the memory as the one before leaves it.
            let is_new = self.0.insert(address, holder) != Some(holder);
            if seen.insert(address) && is_new {
                machine.memory.lock().mark_unwritten(address);
            }
        }
    }

    /// Goes back to the start of a fused kernel, whose members will run in its place.
    pub fn rewind(&mut self, script: &Script, fused: StepId) {
        self.0.extend(uses(script, fused).into_iter().rev());
    }

    /// Ends what is left of the last run of `subplan`.
    pub fn end(&mut self, subplan: &Subplan) {
        subplan.scratch().for_each(|buffer| _ = self.0.remove(&buffer.allocation_address()));
    }
}

/// The suballocations that a step is given, each with its buffer, in the order of a fused kernel's members.
fn uses(script: &Script, id: StepId) -> Vec<(u64, u64)> {
    let members = script.members(id);
    let steps = if members.is_empty() { &[id] } else { &members[..] };
    let buffers = steps.iter().flat_map(|&id| script.step(id).action.buffers()).filter(|buffer| buffer.is_scratch());
    buffers.map(|buffer| (buffer.allocation_address(), buffer.identity().0)).collect()
}
