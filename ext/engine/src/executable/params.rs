//! Named parameters: their values, the steps that use each, and setting them.

use std::collections::{BTreeSet, HashMap};

use ptx::Parameter;
use smallvec::SmallVec;
use triomphe::Arc;

use super::dial::Dial;
use super::users;
use super::{Executable, State};
use crate::plan::{Action, Plan, Step, StepId};
use crate::work::{Launch, Name, Work};
use crate::{Error, Number, Result};

#[derive(Default)]
pub(super) struct Params {
    params: Vec<Param>,
    positions: HashMap<&'static str, usize>,
}

pub(super) struct Param {
    pub name: Name,
    pub value: Number,
    pub default: Number,
    /// A step, and a place among that step's uses of params.
    uses: BTreeSet<(StepId, usize)>,
    only_use: Option<Use>,
}

/// One argument of one kernel.
struct Use {
    step: StepId,
    index: usize,
    parameter: Parameter,
}

impl Use {
    fn find(name: Name, id: StepId, step: &Step) -> Option<Self> {
        let launch = step.action.launch()?;
        let index = launch.position_of(name)?;
        Some(Self { step: id, index, parameter: launch.kernel().signature().parameters[index].clone() })
    }
}

impl Param {
    fn find_only_use(&mut self, plan: &Plan) {
        let only = self.uses.first().filter(|_| self.uses.len() == 1);
        self.only_use = only.and_then(|(id, _)| Use::find(self.name, *id, &plan[*id]));
    }

    /// Gives its only use its value back, and declines.
    #[cold]
    fn restore(&self, launch: &mut Launch) -> Option<()> {
        let Use { index, parameter, .. } = self.only_use.as_ref()?;
        launch.assign_argument(*index, parameter, self.value).and(None)
    }
}

impl Params {
    pub fn new(plan: &Plan) -> Self {
        let mut all = Self::default();
        plan.steps_with_placeholders().for_each(|(id, step)| all.add_uses(id, step));
        all.params.iter_mut().for_each(|param| param.find_only_use(plan));
        all
    }

    fn add_uses(&mut self, id: StepId, step: &Step) {
        for (place, (name, value)) in step.action.params().enumerate() {
            let position = *self.positions.entry(name.as_str()).or_insert(self.params.len());
            if position == self.params.len() {
                self.params.push(Param { name, value, default: value, uses: BTreeSet::new(), only_use: None });
            }
            self.params[position].uses.insert((id, place));
        }
    }

    /// Call when steps of `plan` have taken the places of `replaced`. A param that has lost its last use is forgotten.
    pub fn note_replaced(&mut self, plan: &Plan, replaced: &[(StepId, Step)]) {
        for (id, old) in replaced {
            for (place, (name, _)) in old.action.params().enumerate() {
                self.params[self.positions[name.as_str()]].uses.remove(&(*id, place));
            }
            self.add_uses(*id, &plan[*id]);
        }
        for (name, _) in replaced.iter().flat_map(|(id, old)| old.action.params().chain(plan[*id].action.params())) {
            match self.position(name) {
                Some(position) if self.params[position].uses.is_empty() => self.forget(position),
                Some(position) => self.params[position].find_only_use(plan),
                None => {}
            }
        }
    }

    fn forget(&mut self, position: usize) {
        self.positions.remove(self.params.swap_remove(position).name.as_str());
        if let Some(moved) = self.params.get(position) {
            self.positions.insert(moved.name.as_str(), position);
        }
    }

    /// In the order of first use.
    pub fn iter(&self) -> impl Iterator<Item = &Param> {
        let mut params = Vec::from_iter(&self.params);
        params.sort_by_key(|param| param.uses.first());
        params.into_iter()
    }

    #[inline]
    pub fn find(&self, name: Name) -> Option<&Param> {
        self.position(name).map(|position| &self.params[position])
    }

    #[inline]
    pub fn get(&self, name: Name) -> Result<&Param> {
        self.find(name).map_or_else(
            || {
                let known: Vec<_> = self.iter().map(|param| format!(":{}", param.name)).collect();
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                bail!(Argument, "this executable has no param :{name}; it has {known}")
            },
            Ok,
        )
    }

    #[inline]
    pub fn store(&mut self, name: Name, value: Number) {
        if let Some(position) = self.position(name) {
            self.params[position].value = value;
        }
    }

    /// Comparing a few pointers is faster than hashing one name.
    #[inline(always)]
    fn position(&self, name: Name) -> Option<usize> {
        if self.params.len() <= 16 {
            self.params.iter().position(|param| param.name == name)
        } else {
            self.look_up(name)
        }
    }

    #[inline(never)]
    fn look_up(&self, name: Name) -> Option<usize> {
        self.positions.get(name.as_str()).copied()
    }
}

impl Executable {
    pub fn params(&self) -> Vec<(Name, Number)> {
        self.state().params.iter().map(|param| (param.name, param.value)).collect()
    }

    pub fn set(&self, values: &[(Name, Number)]) -> Result<()> {
        self.state.lock().set(values)
    }

    /// The usual [`Self::set`], by the only thread that has the executable. False, with no value changed, for any other.
    #[inline(always)]
    pub fn try_set(&mut self, name: Name, value: Number) -> bool {
        self.state.get_mut().set_one(name, value).is_some()
    }
}

impl State {
    pub(super) fn set(&mut self, values: &[(Name, Number)]) -> Result<()> {
        match values {
            &[(name, value)] if self.set_one(name, value).is_some() => Ok(()),
            _ => self.set_many(values),
        }
    }

    #[inline(always)]
    fn set_one(&mut self, name: Name, value: Number) -> Option<()> {
        match &mut self.dial {
            Some(dial) if dial.name == name => dial.turn(value),
            _ => self.set_argument(name, value),
        }
    }

    pub(super) fn put_dial_away(&mut self) {
        if let Some(Dial { name, step, value, .. }) = self.dial.take() {
            self.assign(&[(step, 0, true)], &[(name, value)]).expect("the value has been checked");
            self.params.store(name, value);
            self.last_set = None;
        }
    }

    /// For a param that is one argument of one kernel, a value that fits it, and a back end that takes the change. The
    /// first `set` goes the long way, which gives the plan its own copy of a launch that it shared with its graph.
    #[inline(never)]
    fn set_argument(&mut self, name: Name, value: Number) -> Option<()> {
        self.put_dial_away();
        let position = self.params.position(name).filter(|_| !self.is_stale)?;
        let param = self.params.params.get_mut(position)?;
        let Use { step, index, parameter } = param.only_use.as_ref()?;
        let Step { action: Action::Work(Work::Launch(launch)), is_enabled: true, .. } = &mut self.plan[*step] else {
            return None;
        };
        let launch = Arc::get_mut(launch).filter(|launch| launch.geometry().grid[0] != 0)?;
        launch.assign_argument(*index, parameter, value)?;
        if !self.built.instance.change_arguments(*step, launch) {
            return param.restore(launch);
        }
        param.value = value;
        if self.last_set.replace(name) == Some(name) {
            let knob = self.built.instance.knob(*step, launch, parameter);
            self.dial = knob.map(|knob| Dial { name, step: *step, value, parameter: parameter.clone(), knob });
        }
        Some(())
    }

    /// Assigns in place. The old values are known to be valid, so assigning them again undoes it.
    #[inline(never)]
    fn set_many(&mut self, values: &[(Name, Number)]) -> Result<()> {
        self.put_dial_away();
        let (mut uses, mut old) = (SmallVec::<[Assignment; 4]>::new(), Values::new());
        for (index, (name, _)) in values.iter().enumerate() {
            let param = self.params.get(*name)?;
            param.uses.iter().for_each(|(id, _)| uses.push((*id, index, self.plan[*id].is_active())));
            old.push((*name, param.value));
        }
        uses.sort_unstable();
        uses.dedup();
        let addressed = self.addressed_by(&uses);
        let steps = by_step(&uses).map(|uses| (uses[0].0, uses[0].2));
        if let Err(error) = self.assign(&uses, values).and_then(|()| self.publish(steps)) {
            return self.assign(&uses, &old).and(Err(error));
        }
        values.iter().for_each(|(name, value)| self.params.store(*name, *value));
        if self.addressed_by(&uses) != addressed {
            if let Some(users) = &mut self.users {
                users.update(&self.plan, addressed, uses.iter().map(|(id, ..)| *id));
            }
            self.outdate_holdings(uses.len());
        }
        Ok(())
    }

    /// See [`Launch::addressed`].
    fn addressed_by(&self, uses: &[Assignment]) -> Vec<users::Use> {
        let launches = uses.iter().filter_map(|(id, ..)| Some((*id, self.plan[*id].action.launch()?)));
        launches.flat_map(|(id, launch)| launch.addressed().iter().map(move |it| users::Use::new(id, it))).collect()
    }

    /// Each step is shown only the values that it uses.
    #[inline(always)]
    fn assign(&mut self, uses: &[Assignment], values: &[(Name, Number)]) -> Result<()> {
        for uses in by_step(uses) {
            let step = &mut self.plan[uses[0].0];
            if let Action::Work(work) = &mut step.action {
                let used: Values = uses.iter().map(|(_, index, _)| values[*index]).collect();
                work.assign(&used).map_err(|error| about_setting(error, values, step))?;
            }
        }
        Ok(())
    }
}

type Values = SmallVec<[(Name, Number); 4]>;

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
