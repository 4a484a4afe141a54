//! Named parameters: their values, the steps that use each, and setting them.

use std::collections::HashMap;

use ptx::Parameter;
use smallvec::SmallVec;
use triomphe::Arc;

use super::dial::Dial;
use super::{Executable, State};
use crate::plan::{Action, Plan, Step, StepId};
use crate::work::{Launch, Name, Work};
use crate::{Buffer, Error, Number, Result};

#[derive(Default)]
pub(super) struct Params {
    /// In the order of first use.
    params: Vec<Param>,
    positions: HashMap<&'static str, usize>,
}

pub(super) struct Param {
    pub name: Name,
    pub value: Number,
    pub default: Number,
    pub steps: Vec<StepId>,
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
        for (id, step) in plan.steps_with_placeholders() {
            for (name, value) in step.action.params() {
                let position = *all.positions.entry(name.as_str()).or_insert(all.params.len());
                if position == all.params.len() {
                    let only_use = Use::find(name, id, step);
                    all.params.push(Param { name, value, default: value, steps: vec![id], only_use });
                    continue;
                }
                all.params[position].only_use = None;
                let steps = &mut all.params[position].steps;
                if steps.last() != Some(&id) {
                    steps.push(id);
                }
            }
        }
        all
    }

    /// For a plan whose steps have gained or lost uses.
    pub fn regather(&mut self, plan: &Plan) {
        let old = std::mem::replace(self, Self::new(plan));
        for param in &mut self.params {
            param.default = old.find(param.name).map_or(param.default, |old| old.default);
        }
    }

    /// For a step that has the uses that it had, but perhaps in other arguments or of another kernel.
    pub fn relocate(&mut self, id: StepId, step: &Step) {
        for (name, _) in step.action.params() {
            if let Some(Param { only_use: only_use @ Some(_), .. }) = self.position(name).map(|at| &mut self.params[at])
            {
                *only_use = Use::find(name, id, step);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Param> {
        self.params.iter()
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
            self.assign(&[(step, true)], &[(name, value)]).expect("the value has been checked");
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
        let (mut uses, mut old) = (SmallVec::<[(StepId, bool); 4]>::new(), SmallVec::<[(Name, Number); 4]>::new());
        for (name, _) in values {
            let param = self.params.get(*name)?;
            param.steps.iter().for_each(|id| uses.push((*id, self.plan[*id].is_active())));
            old.push((*name, param.value));
        }
        if values.len() > 1 {
            uses.sort_unstable();
            uses.dedup();
        }
        let addressed = self.addressed_by(&uses);
        if let Err(error) = self.assign(&uses, values).and_then(|()| self.publish(uses.iter().copied())) {
            return self.assign(&uses, &old).and(Err(error));
        }
        values.iter().for_each(|(name, value)| self.params.store(*name, *value));
        if self.addressed_by(&uses) != addressed {
            self.gather_holdings();
        }
        Ok(())
    }

    /// See [`Launch::addressed`].
    fn addressed_by(&self, uses: &[(StepId, bool)]) -> Vec<Buffer> {
        let launches = uses.iter().filter_map(|(id, _)| self.plan[*id].action.launch());
        launches.flat_map(Launch::addressed).cloned().collect()
    }

    #[inline(always)]
    fn assign(&mut self, uses: &[(StepId, bool)], values: &[(Name, Number)]) -> Result<()> {
        for (id, _) in uses {
            let step = &mut self.plan[*id];
            if let Action::Work(work) = &mut step.action {
                work.assign(values).map_err(|error| about_setting(error, values, step))?;
            }
        }
        Ok(())
    }
}

#[cold]
fn about_setting(error: Error, values: &[(Name, Number)], step: &Step) -> Error {
    let names: Vec<_> = values.iter().map(|(name, _)| format!(":{name}")).collect();
    error.about(format_args!("cannot set {} in {}:", names.join(", "), step.describe()))
}
