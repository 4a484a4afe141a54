//! Which edges become programmatic. Such an edge lets a kernel start as soon as the blocks of the one before have
//! exited, and the kernel's first instruction waits for the rest.
//!
//! That wait covers only the kernel before. It is enough because every thread of that one, if it started early
//! too, waited in the same way.

use ptx::passes::ReadOnlyLoads;

use super::Schedule;
use crate::analysis::AccessAnalysis;
use crate::op::Work;
use crate::plan::{Plan, StepId};
use crate::program::FIRST_PDL_MAJOR;

/// Why an edge is an ordinary one.
#[derive(derive_more::Display)]
pub(super) enum Ordinary<'a> {
    #[display("only kernels can have a programmatic edge between them")]
    NotKernels,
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
    Program(&'a str, &'a str),
    #[display(
        "the later kernel could be slower without its read-only loads, which its variant for programmatic \
         dependent launch loses"
    )]
    Loads,
}

impl Schedule {
    pub(super) fn make_programmatic(&mut self, plan: &Plan, analysis: &AccessAnalysis) {
        for subplan in 0..self.subplans.len() {
            let dependents = self.dependent_counts(subplan);
            for index in 0..dependents.len() {
                let to = StepId { subplan: subplan as u32, index: index as u32 };
                let Some(&from) = self.place(to).and_then(|place| place.after.first()) else { continue };
                if self.objection(plan, analysis, [StepId { index: from, ..to }, to], &dependents).is_none() {
                    self.subplans[subplan][index].iter_mut().for_each(|place| place.is_dependent = true);
                    self.subplans[subplan][from as usize].iter_mut().for_each(|place| place.has_dependent = true);
                }
            }
        }
    }

    pub(super) fn dependent_counts(&self, subplan: usize) -> Vec<u32> {
        let mut counts = vec![0; self.subplans[subplan].len()];
        for earlier in self.subplans[subplan].iter().flatten().flat_map(|place| &place.after) {
            counts[*earlier as usize] += 1;
        }
        counts
    }

    pub(super) fn objection<'a>(
        &self,
        plan: &'a Plan,
        analysis: &AccessAnalysis,
        [from, to]: [StepId; 2],
        dependents: &[u32],
    ) -> Option<Ordinary<'a>> {
        let (Some(Work::Launch(first)), Some(work @ Work::Launch(second))) =
            (plan[from].action.work(), plan[to].action.work())
        else {
            return Some(Ordinary::NotKernels);
        };
        Some(if second.kernel().program().device().card().major < FIRST_PDL_MAJOR {
            Ordinary::Card
        } else if self.restrictions.is_refused || analysis.is_frozen {
            Ordinary::Refused
        } else if dependents[from.index as usize] > 1 || self.place(to)?.after.len() > 1 {
            Ordinary::Fan
        } else if [from, to]
            .iter()
            .any(|id| self.restrictions.have_been_inactive.contains(id) || !plan[*id].is_active())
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
                Err(reason) => Ordinary::Program(second.kernel().program().name(), reason),
                Ok(variant) => match variant.loads {
                    Some(loads) if loads == ReadOnlyLoads::Hindered || work.op().is_large() => Ordinary::Loads,
                    _ => return None,
                },
            }
        })
    }
}
