//! Which edges become programmatic. Such an edge lets a kernel start as soon as the blocks of the one before have
//! exited, and the kernel's first instruction waits for the rest.
//!
//! That wait covers only the kernel before. It is enough because every thread of that one, if it started early
//! too, waited in the same way.

use ptx::passes::ReadOnlyLoads;

use super::Schedule;
use crate::analysis::AccessAnalysis;
use crate::op::{Op, Work};
use crate::plan::{Plan, StepId};

/// Why an edge is an ordinary one.
#[derive(derive_more::Display)]
pub(super) enum Ordinary {
    #[display("only kernels can have a programmatic edge between them")]
    NotKernels,
    #[display("they are fused")]
    Fused,
    #[display("programmatic edges need compute capability 9.0")]
    Card,
    #[display("the driver does not allow programmatic edges in this graph")]
    Refused,
    #[display("it is part of a fork or a join")]
    Fan,
    #[display("one of its kernels is or has been disabled, or without threads")]
    Inactive,
    #[display("one of its kernels sets a Condition")]
    Condition,
    #[display("one of its kernels is launched cooperatively")]
    Cooperative,
    #[display("its kernels do not have the same priority")]
    Priority,
    /// A program's name, and what it is about that program.
    #[display("{_0} {_1}")]
    Program(String, String),
    #[display(
        "the later kernel could be slower without its read-only loads, which its variant for programmatic \
         dependent launch loses"
    )]
    Loads,
}

impl Schedule {
    pub(super) fn make_programmatic(&mut self, plan: &Plan, analysis: &AccessAnalysis) {
        for subplan in 0..self.running.subplans.len() {
            let dependents = self.running.dependent_counts(subplan);
            for index in 0..dependents.len() {
                let to = StepId { subplan: subplan as u32, index: index as u32 };
                let Some(&from) = self.running.place(to).and_then(|place| place.after.first()) else { continue };
                if self.objection(plan, analysis, [StepId { index: from, ..to }, to], &dependents).is_none() {
                    let places = &mut self.running.subplans[subplan];
                    places[index].iter_mut().for_each(|place| place.is_dependent = true);
                    places[from as usize].iter_mut().for_each(|place| place.has_dependent = true);
                }
            }
        }
    }

    /// For an edge between steps that the back end runs. `dependents` counts the edges out of those.
    pub(super) fn objection(
        &self,
        plan: &Plan,
        analysis: &AccessAnalysis,
        ids @ [from, to]: [StepId; 2],
        dependents: &[u32],
    ) -> Option<Ordinary> {
        let is_in_fused_loop = |id| plan.lineage(id).skip(1).any(|holder| self.fusions.index_of(holder).is_some());
        if from == to || is_in_fused_loop(to) {
            return Some(Ordinary::Fused);
        }
        let [Some(Work::Launch(first)), Some(Work::Launch(second))] = ids.map(|id| self.work(plan, id)) else {
            return Some(Ordinary::NotKernels);
        };
        let is_large = || analysis.access(to).is_some_and(|access| access.cost.is_large);
        Some(if !second.kernel().program().device().card().has_pdl() {
            Ordinary::Card
        } else if self.restrictions.is_refused || analysis.is_frozen {
            Ordinary::Refused
        } else if dependents[from.index as usize] > 1 || self.running.place(to)?.after.len() > 1 {
            Ordinary::Fan
        } else if ids.iter().any(|id| self.restrictions.have_been_inactive.contains(id))
            || first.is_empty()
            || second.is_empty()
        {
            Ordinary::Inactive
        } else if first.conditions().chain(second.conditions()).next().is_some() {
            Ordinary::Condition
        } else if first.configured.scheduling.is_cooperative || second.configured.scheduling.is_cooperative {
            Ordinary::Cooperative
        } else if !first.configured.shares_priority_with(&second.configured) {
            Ordinary::Priority
        } else {
            match second.kernel().pdl_variant() {
                Err(reason) => Ordinary::Program(second.kernel().program().name().to_owned(), reason.to_owned()),
                Ok(variant) => match variant.loads {
                    Some(loads) if loads == ReadOnlyLoads::Hindered || is_large() => Ordinary::Loads,
                    _ => return None,
                },
            }
        })
    }
}
