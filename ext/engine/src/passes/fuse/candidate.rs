//! A step that could be fused with others.

use ptx::passes::fuse::{Binding, Contraction, Member, Region, Stage};

use crate::analysis::{self, Regions};
use crate::cost::Cost;
use crate::occupancy::KernelResources;
use crate::op::{Apart, Call, Leaf};
use crate::passes::Restrictions;
use crate::plan::{Plan, StepId};
use crate::{Buffer, Device};

/// What a fused kernel takes beyond its largest member, for indices and values that it keeps.
const OWN_REGISTERS: u32 = 10;

#[derive(Clone)]
pub(super) struct Candidate {
    pub id: StepId,
    pub call: Call,
    pub member: Member,
    /// As it runs by itself.
    pub cost: Cost,
}

/// A stage, and the steps that are its members.
#[derive(Clone)]
pub(super) struct Staged {
    pub stage: Stage,
    pub candidates: Vec<Candidate>,
}

impl Candidate {
    pub fn new(plan: &Plan, regions: &Regions, id: StepId) -> Result<Self, Apart> {
        let step = &plan[id];
        let op = step.action.work().ok_or(Apart::Kind(step.kind))?.op();
        let (call, device) = (step.is_active().then(|| op.call()).ok_or(Apart::Inactive)??, op.device());
        let (indexing, device) = (call.indexing()?, device.ok_or(Apart::Kind(step.kind))?);
        call.code.part.objection_to(&indexing).map_or(Ok(()), Err)?;
        let lacks_assembler = || call.kernel.as_ref().is_some_and(|kernel| kernel.program().lacks_assembler());
        let unknown = || if lacks_assembler() { Apart::NoAssembler } else { Apart::Rounding };
        // Until it is known, the likeliest is compiled at the same time.
        let contraction = call.code.contraction().unwrap_or(Some(Contraction::WithinBlocks)).ok_or_else(unknown)?;
        let contraction = if device.backend().runs_machine_code() { contraction } else { Contraction::Never };

        let variables = call.buffers.len() - call.code.variables.len();
        let buffers = call.buffers.iter().enumerate().map(|(index, (place, buffer))| {
            let own = Binding { region: Region::Own(buffer.address() << 2 | 2), ..binding(buffer, regions) };
            (*place, if index < variables { binding(buffer, regions) } else { own })
        });
        let cost = match call.kernel {
            Some(_) => call.cost(device, &indexing),
            None => op.effects().map(|effects| effects.cost).unwrap_or_default(),
        };
        let (part, dynamic_shared_bytes) = (call.code.part.clone(), call.shared_bytes);
        let member = Member { part, indexing, contraction, buffers: buffers.collect(), dynamic_shared_bytes };
        Ok(Self { id, call, member, cost })
    }

    /// As [`Self::new`], but a step that has been inactive stays apart, so that it can be switched in place.
    pub fn admitted(plan: &Plan, regions: &Regions, restrictions: &Restrictions, id: StepId) -> Result<Self, Apart> {
        let candidate = Self::new(plan, regions, id)?;
        if restrictions.have_been_inactive.contains(&id) { Err(Apart::Inactive) } else { Ok(candidate) }
    }

    /// Whether all that was proved of `self` holds of `call`.
    pub fn covers(&self, call: &Call) -> bool {
        let (own, basis) = (&self.call, self.member.indexing.basis);
        let is_covered = |(index, pair): (usize, (&Leaf, &Leaf))| match pair {
            (Leaf::Bytes(old), Leaf::Bytes(new)) => basis & ptx::basis_of(index) == 0 || old == new,
            (old, new) => old.buffer() == new.buffer(),
        };
        std::sync::Arc::ptr_eq(&own.code, &call.code)
            && (own.shape, own.shared_bytes, own.variable) == (call.shape, call.shared_bytes, call.variable)
            && (&own.buffers, &own.nulls) == (&call.buffers, &call.nulls)
            && own.arguments.iter().zip(&call.arguments).enumerate().all(is_covered)
    }
}

pub(super) fn binding(buffer: &Buffer, regions: &Regions) -> Binding {
    let region = match regions.of(buffer) {
        analysis::Region::Allocation(id) => Region::Own(id << 2),
        analysis::Region::Arena(offset) => Region::Own((offset as u64) << 2 | 1),
        analysis::Region::Borrowed | analysis::Region::Ranks => Region::Borrowed,
    };
    Binding { region, address: buffer.address(), bytes: buffer.bytesize() as u64 }
}

impl Staged {
    /// `None` unless they make one stage.
    pub fn new(candidates: &[Candidate]) -> Option<Self> {
        let (first, rest) = candidates.split_first()?;
        let mut stage = Stage::new(&first.member)?;
        rest.iter().try_for_each(|candidate| stage.push(&candidate.member)).ok()?;
        Some(Self { stage, candidates: candidates.to_vec() })
    }

    pub fn resources(&self) -> KernelResources {
        resources(&self.stage, &self.candidates)
    }

    /// As a kernel of its own.
    pub fn cost(&self, device: Device) -> Cost {
        match &self.candidates[..] {
            [only] => only.cost,
            all => fused_cost(device, &self.stage, all),
        }
    }
}

fn resources(stage: &Stage, candidates: &[Candidate]) -> KernelResources {
    let registers = candidates.iter().map(|candidate| candidate.call.code.resources.registers).max().unwrap_or(0);
    KernelResources {
        registers: registers + OWN_REGISTERS,
        static_shared_bytes: stage.shared_bytes(),
        ..Default::default()
    }
}

pub(super) fn fused_cost(device: Device, stage: &Stage, candidates: &[Candidate]) -> Cost {
    let cost = Cost::of_kernel(device.card(), stage.shape, &stage.workload, resources(stage, candidates));
    // Work that gains nothing from its neighbours may lose a little, to fewer resident blocks or to slower constants.
    let risk = if stage.members().any(|member| member.part.has_constants) { 1.3 } else { 1.05 };
    Cost { busy: cost.busy * risk, ..cost }
}
