//! A schedule in words: each edge, and why it is there.

use super::dependent_launch::Ordinary;
use super::relax_edges::{Basis, WINDOW};
use super::{Place, Schedule};
use crate::analysis::{AccessAnalysis, Region};
use crate::op::ConditionalKind;
use crate::plan::{Action, Plan, StepId, Trace};

/// One subplan. Those nested in it come later in the list of reports.
pub struct Report {
    pub nodes: Vec<Entry>,
    pub edges: Vec<Edge>,
    /// The captured edges that are gone. Like all edges here they are between positions in `nodes`.
    pub dropped: Vec<[u32; 2]>,
    pub fusions: Vec<FusedNodes>,
    /// The kernels that a GPU runs for it, without those of nested subplans.
    pub kernel_count: usize,
}

pub struct FusedNodes {
    /// Each by the position of its report, and its own there. A loop comes before the work of its body.
    pub nodes: Vec<[u32; 2]>,
    pub scope: &'static str,
    pub is_loop: bool,
}

pub struct Entry {
    pub trace: Trace,
    /// False for a join that is left out.
    pub is_kept: bool,
    /// The positions of its nested subplans' reports.
    pub nested: Vec<u32>,
}

pub struct Edge {
    pub ends: [u32; 2],
    pub reason: &'static str,
    pub message: String,
    pub is_programmatic: bool,
    /// Why not.
    pub objection: Option<String>,
    /// Why its ends are not fused, unless they are.
    pub fusion_objection: Option<String>,
}

impl Schedule {
    pub fn report(&self, plan: &Plan) -> Vec<Report> {
        let analysis = AccessAnalysis::new(plan);
        let subplans = 0..plan.subplans.len() as u32;
        let mut reports: Vec<_> = subplans.map(|subplan| self.report_subplan(plan, &analysis, subplan)).collect();
        for (fusion, id) in self.fusions.all.iter().zip(&self.fused_steps) {
            let nodes = fusion.holder.iter().chain(&fusion.members).map(|id| [id.subplan, id.index]).collect();
            let report = &mut reports[id.subplan as usize];
            report.fusions.push(FusedNodes { nodes, scope: fusion.scope.into(), is_loop: fusion.holder.is_some() });
            report.kernel_count += 1;
        }
        reports
    }

    fn report_subplan(&self, plan: &Plan, analysis: &AccessAnalysis, subplan: u32) -> Report {
        let mut report =
            Report { nodes: Vec::new(), edges: Vec::new(), dropped: Vec::new(), fusions: Vec::new(), kernel_count: 0 };
        let [captured, running] = [&self.edges, &self.running].map(|edges| edges.dependent_counts(subplan as usize));
        for (index, step) in (0..).zip(&plan.subplans[subplan as usize].steps) {
            let to = StepId { subplan, index };
            let (trace, nested, place) = (Trace::new(plan, to), step.action.nested().to_vec(), self.edges.place(to));
            report.nodes.push(Entry { trace, is_kept: place.is_some(), nested });
            report.kernel_count += match &step.action {
                _ if self.fusions.index_of(to).is_some() || !step.is_active() => 0,
                Action::Work(work) => work.op().is_kernel().into(),
                // One tests the buffer before the node, and one at the end of each turn.
                Action::Branch { kind, predicate, .. } if predicate.buffer().is_some() => {
                    1 + usize::from(*kind == ConditionalKind::While)
                }
                _ => 0,
            };

            let is_kept = |earlier: &&u32| place.is_some_and(|place| place.after.binary_search(earlier).is_ok());
            report.dropped.extend(step.after.iter().filter(|earlier| !is_kept(earlier)).map(|from| [*from, index]));
            let Some(place) = place else { continue };
            for ids in place.after.iter().map(|from| [StepId { subplan, index: *from }, to]) {
                let (reason, message) = self.explain(plan, analysis, ids);
                let runners = ids.map(|id| self.runner(id));
                let is_kept = |it: &Place| it.is_dependent && it.after[..] == [runners[0].index];
                let is_programmatic = self.running.place(runners[1]).is_some_and(is_kept);
                // Only `disable` and `set` remove an objection without deriving the schedule again.
                let objection = self.objection(plan, analysis, runners, &running).unwrap_or(Ordinary::Inactive);
                let objection = (!is_programmatic).then(|| objection.to_string());
                let is_fan = place.after.len() > 1 || captured[ids[0].index as usize] > 1;
                let fusion_objection = self.fusions.objection((plan, analysis, &self.restrictions), ids, is_fan);
                let ends = ids.map(|id| id.index);
                report.edges.push(Edge { ends, reason, message, is_programmatic, objection, fusion_objection });
            }
        }
        report
    }

    fn explain(&self, plan: &Plan, analysis: &AccessAnalysis, ids: [StepId; 2]) -> (&'static str, String) {
        let [Some(first), Some(second)] = ids.map(|id| analysis.access(id)) else {
            return ("join", "it joins branches as they were captured".to_owned());
        };
        if let Some(conflict) = first.footprint.conflict(&second.footprint) {
            return describe_conflict(plan, analysis, ids, conflict);
        }
        if let Some((barrier, id)) = first.barrier.as_ref().or(second.barrier.as_ref()) {
            let holders = plan.lineage(*id).skip(1).take_while(|holder| holder.subplan >= ids[0].subplan);
            let holders: String = holders.map(|holder| format!(" in {}", name(plan, holder))).collect();
            return (barrier.into(), format!("{}{holders} {barrier}", name_with_kernel(plan, *id)));
        }
        match ids.map(|id| self.edges.place(id).map(|place| place.basis)) {
            [Some(Basis::Window), _] | [_, Some(Basis::Window)] => {
                ("window", format!("a long graph is optimized {WINDOW} nodes at a time, and two such parts meet here"))
            }
            [_, Some(Basis::Branches)] => ("shared_branch", "they are independent, but share a branch".to_owned()),
            _ => ("no_gain", "they are independent, but another branch would cost more than it saves".to_owned()),
        }
    }
}

fn describe_conflict(
    plan: &Plan,
    analysis: &AccessAnalysis,
    ids: [StepId; 2],
    conflict: [(Region, bool); 2],
) -> (&'static str, String) {
    let [first, second] = ids.map(|id| name(plan, id));
    let [did, does] = conflict.map(|(_, is_written)| if is_written { "writes" } else { "reads" });
    let [ours, theirs] = [0, 1].map(|end| {
        plan[ids[end]].action.buffers().into_iter().find(|buffer| analysis.region(buffer) == conflict[end].0)
    });
    let are_apart = ours.zip(theirs).is_some_and(|(ours, theirs)| ours.allocation.id != theirs.allocation.id);
    let are_slices = ours.zip(theirs).is_some_and(|(ours, theirs)| !ours.overlaps(theirs));
    let [what, subject] = [ours, theirs].map(|buffer| buffer.map_or("memory".to_owned(), ToString::to_string));
    match conflict.map(|(region, _)| region) {
        [Region::Borrowed, _] | [_, Region::Borrowed] => {
            ("may_alias", format!("{second} {does} {subject}, which may be {what} that {first} {did}: one is wrapped"))
        }
        [Region::Ranks, _] => ("collective", "every rank must run its collectives in the same order".to_owned()),
        _ if are_apart => ("scratch", format!("{second} reuses the scratch memory of {first}")),
        _ if are_slices => ("memory", format!("{second} {does} one slice of a buffer, and {first} {did} another")),
        _ => ("memory", format!("{second} {does} {subject} that {first} {did}")),
    }
}

pub(super) fn name_with_kernel(plan: &Plan, id: StepId) -> String {
    let kernel = plan[id].action.launch().map(|launch| format!(" ({})", launch.kernel().name()));
    name(plan, id) + &kernel.unwrap_or_default()
}

pub(super) fn name(plan: &Plan, id: StepId) -> String {
    let label = plan[id].meta.label.as_ref().map(|label| format!(" {:?}", label.text)).unwrap_or_default();
    format!("node {}{label}", plan[id].node)
}
