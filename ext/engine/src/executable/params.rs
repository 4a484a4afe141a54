//! Named parameters: their values, the steps that use each, and setting them.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Executable, State, users};
use crate::plan::{Action, Plan, Step, StepId};
use crate::{Caller, Error, Name, Number, Result};

#[derive(Default)]
pub(super) struct Params(FxHashMap<Name, Param>);

pub(super) struct Param {
    pub value: Number,
    pub default: Number,
    /// A step, and a place among that step's uses of params.
    uses: BTreeSet<(StepId, usize)>,
}

impl Params {
    pub fn new(plan: &Plan) -> Self {
        let mut all = Self::default();
        plan.steps_with_placeholders().for_each(|(id, step)| all.add_uses(id, step));
        all
    }

    fn add_uses(&mut self, id: StepId, step: &Step) {
        for (place, (name, value)) in step.action.params().enumerate() {
            let param = self.0.entry(name).or_insert_with(|| Param { value, default: value, uses: BTreeSet::new() });
            param.uses.insert((id, place));
        }
    }

    /// Call when steps of `plan` have taken the places of `replaced`. A param that has lost its last use is forgotten.
    pub fn note_replaced(&mut self, plan: &Plan, replaced: &[(StepId, Step)]) {
        for (id, old) in replaced {
            for (place, (name, _)) in old.action.params().enumerate() {
                self.0.entry(name).and_modify(|param| _ = param.uses.remove(&(*id, place)));
            }
            self.add_uses(*id, &plan[*id]);
        }
        for (name, _) in replaced.iter().flat_map(|(_, old)| old.action.params()) {
            if self.find(name).is_some_and(|param| param.uses.is_empty()) {
                self.0.remove(&name);
            }
        }
    }

    /// The present values, in the order of first use.
    fn values(&self) -> Vec<(Name, Number)> {
        let mut params = Vec::from_iter(&self.0);
        params.sort_by_key(|(_, param)| param.uses.first());
        params.into_iter().map(|(name, param)| (*name, param.value)).collect()
    }

    pub fn find(&self, name: Name) -> Option<&Param> {
        self.0.get(&name)
    }

    fn get(&self, name: Name) -> Result<&Param> {
        self.find(name).ok_or_else(|| self.unknown(name))
    }

    #[cold]
    fn unknown(&self, name: Name) -> Error {
        let known: Vec<_> = self.values().iter().map(|(name, _)| format!(":{name}")).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Error::Argument(format!("this executable has no param :{name}; it has {known}"))
    }
}

impl Executable {
    pub fn params<C: Caller>(&self, caller: &C) -> Result<Vec<(Name, Number)>, C::Error> {
        self.with_state(caller, |state| Ok(state.params.values()))
    }

    pub fn set<C: Caller>(&self, caller: &C, values: &[(Name, Number)]) -> Result<(), C::Error> {
        self.with_state(caller, |state| state.set(values))
    }
}

impl State {
    /// Assigns in place. The old values are known to be valid, so assigning them again undoes it.
    pub(super) fn set(&mut self, values: &[(Name, Number)]) -> Result<()> {
        let mut uses = SmallVec::<[Assignment; 4]>::new();
        for (index, (name, _)) in values.iter().enumerate() {
            for (id, _) in &self.params.get(*name)?.uses {
                uses.push((*id, index, self.plan[*id].is_active()));
            }
        }
        if uses.len() > 1 {
            uses.sort_unstable();
            uses.dedup();
        }
        let mut addressed = Addressed::default();
        let steps = by_step(&uses).map(|uses| (uses[0].0, uses[0].2));
        if let Err(error) = self.assign(&uses, values, &mut addressed).and_then(|()| self.push_to_backend(steps)) {
            let old = Vec::from_iter(values.iter().map(|(name, _)| (*name, self.params.0[name].value)));
            return self.assign(&uses, &old, &mut addressed).and(Err(error));
        }
        for (name, value) in values {
            self.params.0.get_mut(name).expect("it was found above").value = *value;
        }
        if addressed.before != addressed.after {
            if let Some(users) = &mut self.users {
                users.update(&self.plan, addressed.before, uses.iter().map(|(id, ..)| *id));
            }
            self.outdate_resources(uses.len());
        }
        Ok(())
    }

    /// Each step is shown only the values that it uses.
    fn assign(&mut self, uses: &[Assignment], values: &[(Name, Number)], addressed: &mut Addressed) -> Result<()> {
        for uses in by_step(uses) {
            let (id, used) = (uses[0].0, || uses.iter().map(|(_, index, _)| &values[*index]));
            let step = &mut self.plan[id];
            add_addressed(&mut addressed.before, id, step);
            if let Action::Work(work) = &mut step.action {
                let value_of = |name| used().rfind(|(other, _)| *other == name).map(|(_, value)| *value);
                work.assign(value_of).map_err(|error| about_setting(error, values, step))?;
            }
            add_addressed(&mut addressed.after, id, step);
        }
        Ok(())
    }
}

/// The memory that numbers among the arguments of some steps point at, before an assignment and after it.
#[derive(Default)]
struct Addressed {
    before: Vec<users::Use>,
    after: Vec<users::Use>,
}

fn add_addressed(all: &mut Vec<users::Use>, id: StepId, step: &Step) {
    if let Some(views @ [_, ..]) = step.action.launch().map(|launch| launch.addressed()) {
        all.extend(views.iter().map(|view| users::Use::new(id, view)));
    }
}

/// A step, the index of a value for it, and whether the step was active before.
type Assignment = (StepId, usize, bool);

fn by_step(sorted: &[Assignment]) -> impl Iterator<Item = &[Assignment]> {
    sorted.chunk_by(|one, other| one.0 == other.0)
}

#[cold]
fn about_setting(error: Error, values: &[(Name, Number)], step: &Step) -> Error {
    let names: Vec<_> = values.iter().map(|(name, _)| format!(":{name}")).collect();
    error.about(format_args!("cannot set {} in {}:", names.join(", "), step.describe()))
}
