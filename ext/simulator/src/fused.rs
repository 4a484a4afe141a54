//! Blaming the right node for what goes wrong in a fused kernel.
//!
//! Its threads, blocks and lines are not the user's. So at a fault or a finding its writes are undone, and the steps
//! that it stands in for run in its place. They then fail just as they would have without fusing.

use engine::plan::StepId;
use engine::{Buffer, Error, Result};
use interpreter::{Access, SavedMarks};

use crate::machine::Machine;
use crate::script::Script;

/// What the buffers that a fused kernel may write held before it.
pub struct Snapshot(Vec<(u64, Vec<u8>)>, SavedMarks);

impl Snapshot {
    pub fn take(script: &Script, fused: StepId, machine: &Machine) -> Result<Self> {
        let steps = [fused].into_iter().chain(script.members(fused));
        let mut written: Vec<_> =
            steps.filter_map(|id| script.step(id).action.work()).flat_map(|it| it.written()).collect();
        written.sort_unstable_by_key(|buffer| (buffer.address(), buffer.bytesize()));
        written.dedup();
        let copy =
            |it: &Buffer| Ok((it.address(), machine.with_bytes(it.address(), it.bytesize(), |bytes| bytes.to_vec())?));
        let marks = machine.memory.lock().save_marks(written.iter().map(|buffer| buffer.address()));
        Ok(Self(written.into_iter().map(copy).collect::<Result<_>>()?, marks))
    }

    pub fn restore(self, machine: &Machine) -> Result<()> {
        machine.memory.lock().restore_marks(self.1);
        self.0
            .iter()
            .try_for_each(|(address, old)| machine.with_bytes(*address, old.len(), |it| it.copy_from_slice(old)))
    }
}

/// For when the steps of a fused kernel that failed did not.
pub fn bug(error: &Error) -> Error {
    Error::Unsupported(format!(
        "a fused kernel failed where its nodes do not: this is a bug in cuda_graph, which fuse: false avoids\n{error}"
    ))
}

impl Script {
    /// The steps of its own subplan that a fused kernel stands in for; `None` for any other step.
    pub fn originals(&self, id: StepId) -> Option<&[u32]> {
        self.subplans[id.subplan as usize].fusions.get(&id.index).map(Vec::as_slice)
    }

    /// Those, and all the steps nested in them.
    pub fn members(&self, fused: StepId) -> Vec<StepId> {
        let originals = self.originals(fused).unwrap_or_default();
        let (mut all, mut next) = (Vec::from_iter(originals.iter().map(|&index| StepId { index, ..fused })), 0);
        while let Some(&id) = all.get(next) {
            for &subplan in self.step(id).action.nested() {
                all.extend(self.subplans[subplan as usize].order.iter().map(|&index| StepId { subplan, index }));
            }
            next += 1;
        }
        all
    }

    /// The step itself or, for a fused kernel, the first of its members that can have made an access.
    pub fn culprit(&self, id: StepId, access: Access, address: u64) -> StepId {
        let holds =
            |buffer: &Buffer| (buffer.address()..buffer.address() + buffer.bytesize() as u64).contains(&address);
        let fits = |member: &StepId| match (self.step(*member).action.work(), access) {
            (Some(work), Access::Write | Access::Atomic) => work.written().into_iter().any(holds),
            _ => self.step(*member).action.buffers().into_iter().any(holds),
        };
        let members = self.members(id);
        members.iter().copied().find(fits).or(members.first().copied()).unwrap_or(id)
    }
}
