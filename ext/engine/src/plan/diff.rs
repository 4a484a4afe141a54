//! Whether one plan can stand in for another without a new instantiation. The rule is the driver's:
//! nodes are paired in the order in which they were added, and only their settings may differ.

use super::{Plan, Step, StepId, Subplan};
use crate::op::{Difference, Reason};

pub struct Mismatch {
    pub reason: Reason,
    /// The step of the new plan that differs, if there is one.
    pub step: Option<StepId>,
    pub message: String,
}

impl Plan {
    /// Without a mismatch, every `StepId` means the same place in both plans.
    pub fn mismatch(&self, new: &Self) -> Option<Mismatch> {
        if let Some((ours, theirs)) = self.device.zip(new.device).filter(|(ours, theirs)| new.is_tied && ours != theirs)
        {
            let message = format!("the new graph is on {theirs}, but the executable is on {ours}");
            return Some(Mismatch { reason: Reason::Unsupported, step: None, message });
        }
        self.subplan_mismatch(new, 0)
    }

    fn subplan_mismatch(&self, new: &Self, subplan: u32) -> Option<Mismatch> {
        let (ours, theirs) = (&self.subplans[subplan as usize], &new.subplans[subplan as usize]);
        if ours.steps.len() != theirs.steps.len() {
            return Some(count_mismatch(ours, theirs, subplan));
        }
        (0..).zip(ours.steps.iter().zip(&theirs.steps)).find_map(|(index, (old, step))| {
            let Some((reason, was, is)) = difference((ours, old), (theirs, step)) else {
                return step.action.nested().iter().find_map(|nested| self.subplan_mismatch(new, *nested));
            };
            let message = format!("{}, {is}, but the executable's {}, {was}", step.describe(), old.describe());
            Some(Mismatch { reason, step: Some(StepId { subplan, index }), message })
        })
    }
}

fn count_mismatch(old: &Subplan, new: &Subplan, subplan: u32) -> Mismatch {
    let paired = old.steps.iter().zip(&new.steps);
    let index = paired.take_while(|(old, new)| old.kind == new.kind && old.after == new.after).count();
    let at = |subplan: &Subplan| match (subplan.steps.get(index), subplan.steps.last()) {
        (Some(step), _) => step.describe(),
        (None, Some(last)) => format!("nothing after {}", last.describe()),
        (None, None) => "nothing".to_owned(),
    };
    let message = format!(
        "the new {} has {} nodes but the executable's has {}; where they part, it has {}, and the executable has {}",
        if subplan == 0 { "graph" } else { "nested graph" },
        new.steps.len(),
        old.steps.len(),
        at(new),
        at(old)
    );
    let step = (index < new.steps.len()).then_some(StepId { subplan, index: index as u32 }).or(new.parent);
    Mismatch { reason: Reason::NodeCount, step, message }
}

fn difference(old: (&Subplan, &Step), new: (&Subplan, &Step)) -> Option<Difference> {
    let differ = |reason, describe: &dyn Fn(&Subplan, &Step) -> String| {
        Some((reason, describe(old.0, old.1), describe(new.0, new.1)))
    };
    if old.1.kind != new.1.kind {
        differ(Reason::NodeType, &|_, step| format!("is of type :{}", step.kind.name))
    } else if old.1.after != new.1.after {
        differ(Reason::Edges, &|subplan, step| {
            let nodes: Vec<_> = step.after.iter().map(|index| subplan.steps[*index as usize].node).collect();
            format!("comes after nodes {nodes:?}")
        })
    } else if old.1.action.nested().len() != new.1.action.nested().len() {
        differ(Reason::NodeCount, &|_, step| format!("has {} bodies", step.action.nested().len()))
    } else {
        old.1.action.work()?.op().difference(new.1.action.work()?)
    }
}
