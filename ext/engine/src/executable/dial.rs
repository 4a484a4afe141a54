//! A param that is set again and again. The back end keeps its kernel's call ready, and the plan learns the latest
//! value only when something else needs the plan.

use ptx::Parameter;

use crate::Number;
use crate::backend::Knob;
use crate::plan::StepId;
use crate::work::{Name, try_scalar_bits};

pub(super) struct Dial {
    pub name: Name,
    pub step: StepId,
    /// What the instance has.
    pub value: Number,
    pub parameter: Parameter,
    pub knob: Box<dyn Knob>,
}

impl Dial {
    /// `None`, with nothing changed, if the value does not fit or the back end declines.
    #[inline(always)]
    pub fn turn(&mut self, value: Number) -> Option<()> {
        self.knob.turn(try_scalar_bits(value, &self.parameter)?).then(|| self.value = value)
    }
}
