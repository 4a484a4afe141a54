//! The values given to `set` and to `launch(params:)`.

use std::cell::RefCell;

use engine::work::Name;
use engine::{Number, bail};
use magnus::rb_sys::AsRawValue;
use magnus::{RHash, Value};
use smallvec::SmallVec;

use crate::convert::{self, class_name};
use crate::error::Result;
use crate::{pairs, value};

const REMEMBERED: usize = 32;

pub type Params = SmallVec<[(Name, Number); 4]>;

/// The keys that an executable has been given lately, since a hot loop repeats them. They are static Symbols, which
/// never move or die.
#[derive(Default)]
pub struct Names(RefCell<Vec<(rb_sys::VALUE, Name)>>);

impl Names {
    #[inline(always)]
    pub fn find(&self, key: Value) -> Option<Name> {
        self.0.try_borrow().ok()?.iter().find(|(known, _)| *known == key.as_raw()).map(|(_, name)| *name)
    }

    pub fn params(&self, values: Value) -> Result<Params> {
        self.known(values).map_or_else(|| self.learn(values), Ok)
    }

    fn known(&self, values: Value) -> Option<Params> {
        let (hash, mut params) = (RHash::from_value(values)?, Params::new());
        let keep = |key, value| self.find(key).zip(convert::plain_number(value)).map(|param| params.push(param));
        // SAFETY: `keep` calls no Ruby and cannot panic.
        unsafe { pairs::all(hash, keep) }.then_some(params)
    }

    fn learn(&self, values: Value) -> Result<Params> {
        let mut params = Params::new();
        pairs::each(values, "params:", |key, given| {
            let name = value::param_name(key)?;
            let Some(number) = convert::try_number(given) else {
                bail!(Type, "param :{name} must be a number, not {}", class_name(given))
            };
            params.push((name, number));
            if rb_sys::STATIC_SYM_P(key.as_raw()) && self.find(key).is_none() {
                let mut known = self.0.borrow_mut();
                known.truncate(REMEMBERED - 1);
                known.insert(0, (key.as_raw(), name));
            }
            Ok(())
        })?;
        Ok(params)
    }
}
