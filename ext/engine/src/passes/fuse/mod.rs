//! Which steps run as one kernel. `ptx::passes::fuse` proves what may, and the cost model says what pays.
//!
//! Nothing here compiles. A group whose kernel is not in the [`Library`] stays as it is, and is listed as wanted.

mod candidate;
mod chains;
mod fusion;
mod library;
mod loops;
mod objection;
mod timeline;

use candidate::Candidate;
pub(super) use fusion::Fusion;
use fusion::Group;
pub(super) use library::Library;
pub(crate) use library::{Job, Made};
pub(super) use objection::Unfused;
use rustc_hash::FxHashMap;

use super::{Edges, Restrictions};
use crate::Device;
use crate::analysis::AccessAnalysis;
use crate::plan::{Plan, StepId};

#[derive(Default)]
pub(super) struct Fusions {
    pub all: Vec<Fusion>,
    /// For each step that a fusion stands in for, and each loop that is one.
    by_step: FxHashMap<StepId, usize>,
    /// Why a step was not fused with the one before it, or a loop with its body.
    objections: FxHashMap<StepId, Unfused>,
    /// What must be compiled for more to be fused.
    pub wanted: Vec<Job>,
}

struct Planner<'a> {
    plan: &'a Plan,
    device: Device,
    analysis: &'a AccessAnalysis,
    edges: &'a Edges,
    restrictions: &'a Restrictions,
    /// What earlier plans had made, and what of it this one has asked for.
    known: &'a Library,
    used: Library,
    fusions: Fusions,
}

impl Fusions {
    /// Leaves in the library of `restrictions` only what the plan has a use for.
    pub fn new(plan: &Plan, analysis: &AccessAnalysis, edges: &Edges, restrictions: &mut Restrictions) -> Self {
        let (Some(known), Some(device), false) = (&restrictions.library, plan.device, analysis.is_frozen) else {
            return Self::default();
        };
        let (used, fusions) = Default::default();
        let mut planner = Planner { plan, device, analysis, edges, restrictions, known, used, fusions };
        // A subplan comes after the one that holds it, so it is known by then whether that is a fused loop.
        for (subplan, own) in (0..).zip(&plan.subplans) {
            let mut holders = own.parent.into_iter().flat_map(|parent| plan.lineage(parent));
            if !holders.any(|holder| planner.fusions.by_step.contains_key(&holder)) {
                planner.fuse_chains(subplan);
                own.order.iter().for_each(|&index| planner.fuse_loop(StepId { subplan, index }));
            }
        }
        let Planner { used, fusions, .. } = planner;
        restrictions.library = Some(used);
        fusions
    }

    pub fn index_of(&self, id: StepId) -> Option<usize> {
        self.by_step.get(&id).copied()
    }

    pub fn are_fused(&self, [one, other]: [StepId; 2], plan: &Plan) -> bool {
        let [one, other] = [one, other].map(|id| plan.lineage(id).find_map(|id| self.index_of(id)));
        one.is_some() && one == other
    }
}

impl Planner<'_> {
    /// Its steps are taken either way, so that what is wanted does not depend on what has been compiled.
    fn adopt(&mut self, group: Group) {
        let (ids, holder) = (group.ids(), group.holder);
        match self.used.fusion(self.known, (self.plan, self.analysis, self.device), group, &mut self.fusions.wanted) {
            Ok(fusion) => {
                self.fusions.by_step.extend(ids.into_iter().chain(holder).map(|id| (id, self.fusions.all.len())));
                self.fusions.all.push(fusion);
            }
            Err(objection) => {
                let later = holder.into_iter().chain(ids.into_iter().skip(1));
                self.fusions.objections.extend(later.map(|id| (id, objection.clone())));
            }
        }
    }

    fn candidate(&self, id: StepId) -> Option<Candidate> {
        Candidate::admitted(self.plan, &self.analysis.regions, self.restrictions, id).ok()
    }
}
