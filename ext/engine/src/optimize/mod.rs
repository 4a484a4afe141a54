//! `instantiate(optimize: true)`: dropping the edges that order nothing, and making others programmatic.
//!
//! An executable keeps its plan as it was captured. A [`Schedule`] is derived from that, and only the back end sees
//! the two combined. So a change is checked and made as for any executable, and then derives the schedule again.

mod abreast;
mod footprint;
mod order;
mod programmatic;
mod report;
mod study;
mod survey;

use order::{Basis, Placed, Positions, Task};
pub use report::{Edge, Entry, Report};
use rustc_hash::FxHashSet;
pub(crate) use study::Study;
use survey::Survey;

use crate::plan::{Action, Level, Plan, Step, StepId};
use crate::work::{Value, Work};

pub(crate) struct Schedule {
    /// By level and index. `None` for a join that is left out.
    levels: Vec<Vec<Option<Place>>>,
    /// See [`Level::is_abreast`].
    is_abreast: bool,
    caution: Caution,
}

/// What an executable has learnt from its earlier schedules.
#[derive(Clone, Default)]
pub(crate) struct Caution {
    /// Steps that have been disabled or empty. Their edges stay ordinary, so that they can be switched in place.
    have_been_idle: FxHashSet<StepId>,
    /// The driver would not instantiate the plan with programmatic edges, or with kernels abreast.
    is_refused: bool,
}

struct Place {
    /// Indices in the same level, ascending.
    after: Positions,
    basis: Basis,
    /// Its one edge is programmatic.
    waits: bool,
    /// The next step waits for it.
    is_awaited: bool,
}

impl Schedule {
    /// This makes any waiting copy that it needs and that [`crate::Program::make_waiting_copy`] has not made.
    pub fn derive(plan: &Plan, mut caution: Caution) -> Self {
        caution.have_been_idle.extend(plan.steps().filter(|(_, step)| !step.is_active()).map(|(id, _)| id));
        let survey = Survey::new(plan);
        if let Some(places) = abreast::places(plan, &survey, &caution) {
            return Self { levels: vec![places], is_abreast: true, caution };
        }
        let levels = (0..).zip(&plan.levels).map(|(id, level)| places(level, id, &survey)).collect();
        let mut schedule = Self { levels, is_abreast: false, caution };
        schedule.link(plan, &survey);
        schedule
    }

    pub fn caution(&self) -> Caution {
        self.caution.clone()
    }

    /// The same with only ordinary edges; `None` if it has no others.
    pub fn ordinary(&self, plan: &Plan) -> Option<Self> {
        let has_any = self.is_abreast || self.levels.iter().flatten().flatten().any(|place| place.waits);
        has_any.then(|| Self::derive(plan, Caution { is_refused: true, ..self.caution() }))
    }

    /// Whether `plan`, of the same shape, would get the same edges.
    pub fn suits(&self, plan: &Plan) -> bool {
        fn edges(schedule: &Schedule) -> impl Iterator<Item = Option<(&Positions, bool)>> {
            schedule.levels.iter().flatten().map(|place| place.as_ref().map(|place| (&place.after, place.waits)))
        }
        let derived = Self::derive(plan, self.caution());
        self.is_abreast == derived.is_abreast && edges(self).eq(edges(&derived))
    }

    /// A kernel that does not run does not wait either, so it could not pass a programmatic edge's order on. Nor
    /// does it begin, which the next of kernels abreast looks for.
    #[inline]
    pub fn admits(&self, id: StepId, step: &Step) -> bool {
        step.is_active() || !(self.is_abreast || self.place(id).is_some_and(|place| place.waits || place.is_awaited))
    }

    /// The plan for the back end. Every step keeps its id.
    pub fn apply(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        for (level, places) in plan.levels.iter_mut().zip(&self.levels) {
            level.is_abreast = self.is_abreast;
            level.order.retain(|index| places[*index as usize].is_some());
            for (index, (step, place)) in (0..).zip(level.steps.iter_mut().zip(places)) {
                step.after = place.as_ref().map(|place| place.after.clone()).unwrap_or_default();
                level.waiting.extend(place.as_ref().is_some_and(|place| place.waits).then_some(index));
            }
        }
        plan
    }

    fn place(&self, id: StepId) -> Option<&Place> {
        self.levels[id.level as usize][id.index as usize].as_ref()
    }
}

/// Whether a schedule that suits `old` surely suits `new`.
pub(crate) fn touches_the_same(old: &Step, new: &Step) -> bool {
    let is_same_kernel = match (&old.action, &new.action) {
        (Action::Work(Work::Launch(old)), Action::Work(Work::Launch(new))) => {
            let kinds = [old, new].map(|launch| launch.args().iter().map(std::mem::discriminant::<Value>));
            let [old_kinds, new_kinds] = kinds;
            old.kernel().identity() == new.kernel().identity() && old_kinds.eq(new_kinds)
        }
        _ => true,
    };
    is_same_kernel && old.action.buffers().eq(new.action.buffers())
}

fn places(level: &Level, id: u32, survey: &Survey) -> Vec<Option<Place>> {
    let (mut tasks, mut indices) = (Vec::new(), Vec::new());
    // The task that stands for each step. A join of one task or none needs no task of its own.
    let mut positions = vec![None; level.steps.len()];
    for &index in &level.order {
        let earlier = level.steps[index as usize].after.iter();
        let mut after: Positions = earlier.filter_map(|earlier| positions[*earlier as usize]).collect();
        after.sort_unstable();
        after.dedup();
        let finding = survey.finding(StepId { level: id, index });
        positions[index as usize] = if finding.is_none() && after.len() < 2 {
            after.first().copied()
        } else {
            let (footprint, length) = finding.map(|finding| (&finding.footprint, finding.length)).unzip();
            tasks.push(Task { after, footprint, length: length.unwrap_or(0) });
            indices.push(index);
            Some(tasks.len() as u32 - 1)
        };
    }
    let mut places: Vec<_> = level.steps.iter().map(|_| None).collect();
    for (placed, index) in order::relax(&tasks, order::WINDOW).into_iter().zip(&indices) {
        places[*index as usize] = placed.map(|Placed { mut after, basis }| {
            after.iter_mut().for_each(|position| *position = indices[*position as usize]);
            after.sort_unstable();
            Place { after, basis, waits: false, is_awaited: false }
        });
    }
    places
}
