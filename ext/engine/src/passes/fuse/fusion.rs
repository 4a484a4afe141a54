//! Steps that run as one kernel, and keeping that right when they change.

use std::sync::Arc;

use parking_lot::Mutex;
use ptx::passes::fuse::{Fused, Recipe, Scope, Serial, Source, Strategy};

use super::Candidate;
use super::candidate::{Staged, binding};
use super::chains::playing_cost;
use crate::analysis::Regions;
use crate::op::{Call, Launch, Leaf, Work};
use crate::plan::{Action, Plan, StepId};
use crate::{Buffer, Device, Kernel, Result};

/// Stages that one block plays are given up once a change has made them this much slower than they would be apart.
const MAX_LOSS: f64 = 1.25;

/// Steps that can be fused, and how.
pub(super) struct Group {
    pub stages: Vec<Staged>,
    pub serial: Option<Serial>,
    /// The loop whose body they are.
    pub holder: Option<StepId>,
}

pub(in crate::passes) struct Fusion {
    /// In the order in which they run.
    pub members: Vec<StepId>,
    pub holder: Option<StepId>,
    pub scope: Scope,
    pub(super) recipe: Arc<Recipe>,
    kernel: Kernel,
    /// How many members each stage has.
    sizes: Vec<usize>,
    counter: Option<Buffer>,
    /// With the launch that it comes to.
    proof: Mutex<(Proof, Work)>,
}

/// What was last proved, with the latest arguments that it covers.
struct Proof {
    candidates: Vec<Candidate>,
    fused: Fused,
}

impl Group {
    pub fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.stages.iter().flat_map(|staged| &staged.candidates)
    }

    pub fn ids(&self) -> Vec<StepId> {
        self.candidates().map(|candidate| candidate.id).collect()
    }

    /// A kernel that waits for the one before it loses its read-only loads, which some cannot afford.
    pub fn strategy(&self, device: Device) -> Strategy {
        let needs_loads = |staged: &Staged| {
            let is_large = staged.cost(device).is_large;
            staged
                .stage
                .members()
                .any(|it| it.part.needs_read_only_loads || (is_large && it.part.has_read_only_loads()))
        };
        let may_wait = device.card().has_pdl() && self.holder.is_none();
        Strategy { serial: self.serial, waits: may_wait && !self.stages.iter().any(needs_loads) }
    }

    pub fn fuse(&self, plan: &Plan, strategy: Strategy, regions: &Regions) -> Option<Fused> {
        let flag = self.holder.and_then(|holder| flag(plan, holder)).map(|flag| binding(flag, regions));
        Fused::new(&Vec::from_iter(self.stages.iter().map(|staged| &staged.stage)), flag, strategy)
    }
}

fn flag(plan: &Plan, holder: StepId) -> Option<&Buffer> {
    if let Action::Branch { predicate, .. } = &plan[holder].action { predicate.buffer() } else { None }
}

impl Fusion {
    pub(super) fn new(
        plan: &Plan,
        (group, fused): (Group, Fused),
        (kernel, counter): (Kernel, Option<Buffer>),
    ) -> Result<Self> {
        let (members, holder) = (group.ids(), group.holder);
        let scope = group.serial.map_or_else(|| group.stages[0].stage.scope(), |serial| serial.scope);
        let sizes = group.stages.iter().map(|staged| staged.candidates.len()).collect();
        let (recipe, candidates) = (fused.recipe.clone(), group.stages.into_iter().flat_map(|it| it.candidates));
        let proof = Proof { candidates: candidates.collect(), fused };
        let work = proof.launch(&kernel, scope, holder.and_then(|holder| flag(plan, holder)), counter.as_ref())?;
        Ok(Self { members, holder, scope, recipe, kernel, sizes, counter, proof: (proof, work).into() })
    }

    pub fn work(&self) -> Work {
        self.proof.lock().1.clone()
    }

    /// The steps of one subplan that it stands in for.
    pub fn replaced(&self) -> &[StepId] {
        self.holder.as_ref().map_or(&self.members, std::slice::from_ref)
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (&self.members, self.holder, &self.sizes, &self.recipe)
            == (&other.members, other.holder, &other.sizes, &other.recipe)
    }

    /// Its launch now that `changed` have changed in `plan`; `None` if that takes another kernel, or no longer pays.
    pub fn follow(&self, plan: &Plan, changed: &[StepId]) -> Option<Work> {
        let (proof, work) = &mut *self.proof.lock();
        let calls = changed.iter().map(|id| {
            let position = self.members.iter().position(|member| member == id)?;
            let call: Call = plan[*id].action.work().filter(|_| plan[*id].is_active())?.op().call().ok()?;
            proof.candidates[position].covers(&call).then_some((position, call))
        });
        match calls.collect::<Option<Vec<_>>>() {
            Some(calls) => calls.into_iter().for_each(|(position, call)| proof.candidates[position].call = call),
            None => *proof = self.prove(plan)?,
        }
        let flag = self.holder.and_then(|holder| flag(plan, holder));
        *work = proof.launch(&self.kernel, self.scope, flag, self.counter.as_ref()).ok()?;
        Some(work.clone())
    }

    fn prove(&self, plan: &Plan) -> Option<Proof> {
        let (device, regions) = (self.kernel.program().device(), Regions::new(plan));
        let candidates = self.members.iter().map(|id| Candidate::new(plan, &regions, *id).ok());
        let candidates = candidates.collect::<Option<Vec<_>>>()?;
        let mut rest = &candidates[..];
        let stages = self.sizes.iter().map(|size| Staged::new(rest.split_off(..*size)?)).collect::<Option<Vec<_>>>()?;
        if let Some(serial) = self.recipe.strategy.serial {
            let together = stages.iter().map(|staged| playing_cost(device, serial, staged)).sum::<Option<f64>>()?;
            let apart = stages.iter().map(|staged| staged.cost(device).total()).sum::<f64>();
            (together < MAX_LOSS * (apart + self.holder.map_or(0.0, |_| crate::cost::TURN))).then_some(())?;
        }
        let fused = Group { stages, serial: self.recipe.strategy.serial, holder: self.holder }.fuse(
            plan,
            self.recipe.strategy,
            &regions,
        )?;
        (fused.recipe == self.recipe).then_some(Proof { candidates, fused })
    }
}

impl Proof {
    fn launch(&self, kernel: &Kernel, scope: Scope, flag: Option<&Buffer>, counter: Option<&Buffer>) -> Result<Work> {
        let pointer = |buffer: Option<&Buffer>| buffer.cloned().map_or(Leaf::Null, Leaf::Buffer);
        let arguments = self.fused.sources.iter().map(|source| match *source {
            Source::Parameter { member, index } => self.candidates[member].call.arguments[index].clone(),
            Source::Number(number) => Leaf::Scalar(crate::Number::Signed(number).into()),
            Source::Flag => pointer(flag),
            Source::Counter => pointer(counter),
        });
        Launch::fused(kernel.clone(), &self.fused, scope, arguments)
    }
}
