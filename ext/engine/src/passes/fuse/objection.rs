//! Why two steps are not fused, in words.

use std::sync::Arc;

use super::{Candidate, Fusions};
use crate::analysis::AccessAnalysis;
use crate::op::ConditionalKind;
use crate::passes::Restrictions;
use crate::passes::report::{name, name_with_kernel};
use crate::plan::{Action, Plan, StepId};

/// Why a step is not fused with the one before it, or a loop with its body.
#[derive(Clone)]
pub(in crate::passes) enum Unfused {
    /// With a description of the buffer, if it is known.
    Dependence {
        earlier: StepId,
        buffer: Option<String>,
    },
    Shape,
    Full,
    Cost,
    Condition,
    /// The loop may be waiting for something outside it.
    Outside,
    /// A step of the loop's body cannot be fused at all.
    Step(StepId),
    NotCompiled,
    Failed(Arc<str>),
}

/// What it takes to explain.
#[derive(Clone, Copy)]
struct Context<'a> {
    plan: &'a Plan,
    analysis: &'a AccessAnalysis,
    restrictions: &'a Restrictions,
}

impl Fusions {
    /// `None` if the two are fused.
    pub fn objection(
        &self,
        (plan, analysis, restrictions): (&Plan, &AccessAnalysis, &Restrictions),
        ids @ [from, to]: [StepId; 2],
        is_fan: bool,
    ) -> Option<String> {
        let context = Context { plan, analysis, restrictions };
        let of_loop = |id: StepId| {
            let is_loop = matches!(plan[id].action, Action::Branch { kind: ConditionalKind::While, .. });
            let why = self.objections.get(&id).map(|objection| context.describe(objection, id));
            is_loop.then(|| match why {
                Some(why) => format!("{} is a loop, and is not fused with its body: {why}", name(plan, id)),
                None => format!("{} is a loop, which is fused with its body alone", name(plan, id)),
            })
        };
        let own = || ids.into_iter().rev().find_map(|id| of_loop(id).or_else(|| context.apart(id)));
        Some(match (&restrictions.library, self.objections.get(&to)) {
            _ if self.are_fused([from, to], plan) => return None,
            (None, _) => "the executable was made with fuse: false".to_owned(),
            _ if analysis.is_frozen => "a graph whose foreign work allocates is left as it was captured".to_owned(),
            (_, Some(objection)) => own().unwrap_or_else(|| context.describe(objection, to)),
            _ if is_fan => own().unwrap_or_else(|| "it is part of a fork or a join".to_owned()),
            _ => own().unwrap_or_else(|| context.describe(&Unfused::Cost, to)),
        })
    }
}

impl Context<'_> {
    /// Why a step is fused with no other.
    fn apart(self, id: StepId) -> Option<String> {
        let apart = Candidate::admitted(self.plan, &self.analysis.regions, self.restrictions, id).err()?;
        Some(format!("{} {apart}", name_with_kernel(self.plan, id)))
    }

    fn describe(self, objection: &Unfused, id: StepId) -> String {
        const IN_ONE_BLOCK: &str = "and one block cannot do the work of both as quickly";
        match objection {
            Unfused::Dependence { earlier, buffer } => {
                let [earlier, later] = [*earlier, id].map(|id| name(self.plan, id));
                let what = buffer.as_deref().unwrap_or("memory that it finds through a pointer");
                format!("a block of {later} may depend on another block of {earlier}, in {what}, {IN_ONE_BLOCK}")
            }
            Unfused::Shape => format!("they need blocks or grids of different shapes, {IN_ONE_BLOCK}"),
            Unfused::Full => "one kernel has no room for so much code, parameters or shared memory".to_owned(),
            Unfused::Cost => "one kernel is not expected to be faster".to_owned(),
            Unfused::Condition => "it tests a Condition, not a buffer".to_owned(),
            Unfused::Outside => "it uses pinned memory, or does not write its own flag".to_owned(),
            Unfused::Step(step) => self.apart(*step).unwrap_or_default(),
            Unfused::NotCompiled => "their fused kernel would have to be compiled, which set never does".to_owned(),
            Unfused::Failed(error) => format!("their fused kernel did not load ({error})"),
        }
    }
}
