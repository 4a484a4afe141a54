//! `instantiate(optimize: true)`: dropping the edges that order nothing, fusing steps, and making edges programmatic.
//!
//! An executable keeps its plan as it was captured. A `Schedule` is derived from that, and only the back end sees
//! the two combined. So a change is checked and made as for any executable, and then derives the schedule again.

mod dependent_launch;
mod edges;
mod fold_fans;
mod fuse;
mod launch_order;
mod relax_edges;
mod report;
mod workspaces;

use edges::{Edges, Place};
use fuse::{Fusions, Library};
pub(crate) use fuse::{Job, Made};
pub use report::{Edge, Entry, FusedNodes, Report};
use rustc_hash::FxHashSet;

use crate::analysis::AccessAnalysis;
use crate::backend::Instance;
use crate::op::Work;
use crate::plan::{Action, Plan, Step, StepId};

/// A schedule that is not finished, since it may be waiting for compilations.
pub(crate) struct Draft {
    analysis: AccessAnalysis,
    edges: Edges,
    fusions: Fusions,
    restrictions: Restrictions,
}

pub(crate) struct Schedule {
    /// Between the plan's own steps.
    edges: Edges,
    fusions: Fusions,
    /// The step that each fusion adds to its subplan, ascending.
    fused_steps: Vec<StepId>,
    /// Between the steps that the back end runs.
    running: Edges,
    pub restrictions: Restrictions,
}

/// What an executable has learnt from its earlier schedules.
#[derive(Clone)]
pub(crate) struct Restrictions {
    /// Steps that have been disabled or empty. They stay unfused, with ordinary edges, and so can be switched in place.
    have_been_inactive: FxHashSet<StepId>,
    /// The driver would not instantiate the plan with programmatic edges, or with launch-order edges.
    is_refused: bool,
    /// `None` if nothing is to be fused.
    library: Option<Library>,
}

impl Restrictions {
    pub fn new(is_fusing: bool) -> Self {
        Self { have_been_inactive: FxHashSet::default(), is_refused: false, library: is_fusing.then(Library::default) }
    }

    /// Those that still hold for a plan of another shape.
    pub fn for_other_shape(self) -> Self {
        Self { library: self.library, ..Self::new(false) }
    }

    pub fn learn(&mut self, made: Vec<Made>) {
        if let Some(library) = &mut self.library {
            library.extend(made);
        }
    }
}

impl Draft {
    pub fn new(plan: &Plan, mut restrictions: Restrictions) -> Self {
        restrictions.have_been_inactive.extend(plan.steps().filter(|(_, step)| !step.is_active()).map(|(id, _)| id));
        let analysis = AccessAnalysis::new(plan);
        let edges = Edges::relaxed(plan, &analysis, &restrictions);
        Self { fusions: Fusions::new(plan, &analysis, &edges, &mut restrictions), analysis, edges, restrictions }
    }

    pub fn wanted(&self) -> &[Job] {
        &self.fusions.wanted
    }

    pub fn learn(&mut self, plan: &Plan, made: Vec<Made>) {
        self.restrictions.learn(made);
        self.fusions = Fusions::new(plan, &self.analysis, &self.edges, &mut self.restrictions);
    }

    /// This makes any PDL variant that it needs and that no [`Job`] has made.
    pub fn finish(self, plan: &Plan) -> Schedule {
        let Self { analysis, edges, fusions, restrictions } = self;
        let (running, fused_steps) = edges.contracted(&fusions);
        let mut schedule = Schedule { edges, fusions, fused_steps, running, restrictions };
        schedule.make_programmatic(plan, &analysis);
        schedule
    }
}

impl Schedule {
    /// It fuses only what `restrictions` has the kernels for.
    pub fn derive(plan: &Plan, restrictions: Restrictions) -> Self {
        Draft::new(plan, restrictions).finish(plan)
    }

    /// What would have to be compiled to fuse more.
    pub fn wanted(&self) -> &[Job] {
        &self.fusions.wanted
    }

    /// One that asks less of the driver: with only ordinary edges, or else with no fusion. `None` if it has neither.
    pub fn plainer(&self, plan: &Plan, refusal: &crate::Error) -> Option<Self> {
        let mut restrictions = self.restrictions.clone();
        let mut places = self.running.subplans.iter().flatten().flatten();
        if self.running.has_launch_order || places.any(|place| place.is_dependent) {
            restrictions.is_refused = true;
        } else {
            self.fusions.all.first()?;
            restrictions.learn(self.fusions.all.iter().map(|fusion| Made::failure(fusion, refusal)).collect());
        }
        Some(Self::derive(plan, restrictions))
    }

    /// Whether `plan`, of the same shape, would get the same edges and the same fused kernels.
    pub fn suits(&self, plan: &Plan) -> bool {
        let derived = Self::derive(plan, self.restrictions.clone());
        let (ours, theirs) = (&self.fusions.all, &derived.fusions.all);
        (&self.edges, &self.running, ours.len()) == (&derived.edges, &derived.running, theirs.len())
            && ours.iter().zip(theirs).all(|(ours, theirs)| ours.is_like(theirs))
            && derived.wanted().len() <= self.wanted().len()
    }

    /// Tells `instance` of steps that have changed in `plan`, and whether each was active before. See
    /// [`Instance::change`].
    pub fn change(&self, instance: &dyn Instance, plan: &Plan, steps: impl Iterator<Item = (StepId, bool)>) -> bool {
        let mut fused = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (id, was_active) in steps {
            if let Some(fusion) = self.fusions.index_of(id) {
                // It has no node, but the simulator keeps it, to find out whose fault a fault is.
                instance.change(id, &plan[id], was_active);
                fused.entry(fusion).or_default().push(id);
            } else if !(self.admits(id, &plan[id]) && instance.change(id, &plan[id], was_active)) {
                return false;
            }
        }
        fused.into_iter().all(|(index, changed)| {
            let work = self.fusions.all[index].follow(plan, &changed);
            work.is_some_and(|work| instance.change(self.fused_steps[index], &self.fused_step(plan, index, work), true))
        })
    }

    /// A kernel that does not run does not wait either, so it could not pass a programmatic edge's order on. Nor
    /// does it begin, which a launch-order edge waits for.
    fn admits(&self, id: StepId, step: &Step) -> bool {
        let is_programmatic = |place: &Place| place.is_dependent || place.has_dependent;
        step.is_active() || !(self.running.has_launch_order || self.running.place(id).is_some_and(is_programmatic))
    }

    fn fused_step(&self, plan: &Plan, fusion: usize, work: Work) -> Step {
        let first = &plan[self.fusions.all[fusion].replaced()[0]];
        Step { kind: work.op().kind(), action: Action::Work(work), ..first.clone() }
    }

    /// The plan for the back end. Every step keeps its id.
    pub fn apply(&self, source: &Plan) -> Plan {
        let mut plan = source.clone();
        for (index, (fusion, id)) in self.fusions.all.iter().zip(&self.fused_steps).enumerate() {
            let subplan = &mut plan.subplans[id.subplan as usize];
            subplan.steps.push(self.fused_step(source, index, fusion.work()));
            subplan.fusions.insert(id.index, fusion.replaced().iter().map(|id| id.index).collect());
        }
        for (subplan, places) in plan.subplans.iter_mut().zip(&self.running.subplans) {
            subplan.has_launch_order = self.running.has_launch_order;
            let leaders: rustc_hash::FxHashMap<_, _> =
                subplan.fusions.iter().map(|(own, all)| (all[0], *own)).collect();
            subplan.order.iter_mut().for_each(|index| *index = leaders.get(index).copied().unwrap_or(*index));
            subplan.order.retain(|index| places[*index as usize].is_some());
            for (index, (step, place)) in (0..).zip(subplan.steps.iter_mut().zip(places)) {
                step.after = place.as_ref().map(|place| place.after.clone()).unwrap_or_default();
                subplan
                    .dependent_launches
                    .extend(place.as_ref().is_some_and(|place| place.is_dependent).then_some(index));
            }
        }
        plan
    }

    /// Each step that [`Self::apply`] adds, with those that it does the work of. A loop comes before its body.
    pub fn fused_nodes(&self) -> impl Iterator<Item = (StepId, Vec<StepId>)> {
        let nodes =
            self.fusions.all.iter().map(|fusion| fusion.holder.iter().chain(&fusion.members).copied().collect());
        self.fused_steps.iter().copied().zip(nodes)
    }

    /// What a step that the back end runs does.
    fn work(&self, plan: &Plan, id: StepId) -> Option<Work> {
        match plan.subplans[id.subplan as usize].steps.get(id.index as usize) {
            Some(step) => step.action.work().cloned(),
            None => Some(self.fusions.all[self.fused_steps.binary_search(&id).ok()?].work()),
        }
    }

    /// The step that the back end runs for `id`: itself, or the fusion that stands in for it.
    fn runner(&self, id: StepId) -> StepId {
        let fused = self.fusions.index_of(id).map(|fusion| self.fused_steps[fusion]);
        fused.filter(|fused| fused.subplan == id.subplan).unwrap_or(id)
    }
}

/// Whether a schedule that suits `old` surely suits `new`.
pub(crate) fn touches_the_same(old: &Step, new: &Step) -> bool {
    let is_same_kernel = match (&old.action, &new.action) {
        (Action::Work(Work::Launch(old)), Action::Work(Work::Launch(new))) => {
            let has_same_pointers = old.pointers() == new.pointers();
            let (old, new) = (&old.configured, &new.configured);
            old.kernel.identity() == new.kernel.identity()
                && has_same_pointers
                && old.scheduling.is_cooperative == new.scheduling.is_cooperative
                && old.shares_priority_with(new)
        }
        _ => true,
    };
    is_same_kernel && old.action.buffers() == new.action.buffers()
}
