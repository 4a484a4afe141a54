//! The keywords of a launch.

use std::sync::OnceLock;

use engine::bail;
use engine::op::{Keyword, LaunchOptions, Settings};
use magnus::prelude::*;
use magnus::rb_sys::AsRawValue;
use magnus::{RHash, Ruby, Value};
use rb_sys::VALUE;

use super::each_pair;
use super::settings::setting;
use crate::error::Result;

const COUNT: usize = LaunchOptions::KEYWORDS.len();

/// Those of `LaunchOptions::KEYWORDS`, then `label`. They are static Symbols, which never move or die.
static SYMBOLS: OnceLock<Vec<VALUE>> = OnceLock::new();

pub fn intern_launch_keywords(ruby: &Ruby) {
    let names = LaunchOptions::KEYWORDS.iter().map(|keyword| keyword.name).chain(["label"]);
    SYMBOLS.get_or_init(|| names.map(|name| ruby.sym_new(name).as_raw()).collect());
}

/// The values as they were given; nil for a keyword that was not.
pub struct GivenOptions {
    options: [Value; COUNT],
    pub label: Value,
}

impl GivenOptions {
    pub fn of<const GIVEN: usize>(ruby: &Ruby, given: [(&str, Value); GIVEN]) -> Self {
        let nil = ruby.qnil().as_value();
        let value = |keyword: Keyword| given.iter().find(|(name, _)| *name == keyword.name).map_or(nil, |(_, it)| *it);
        Self { options: LaunchOptions::KEYWORDS.map(value), label: nil }
    }

    /// Splits the keywords off the arguments of the native method that Ruby has called.
    pub fn split<'a>(ruby: &Ruby, args: &'a [Value]) -> Result<(&'a [Value], Self)> {
        let nil = ruby.qnil().as_value();
        let mut given = Self { options: [nil; COUNT], label: nil };
        // SAFETY: the GVL is held.
        let has_keywords = unsafe { rb_sys::rb_keyword_given_p() } != 0;
        let Some((keywords, args)) =
            args.split_last().filter(|(last, _)| has_keywords && RHash::from_value(**last).is_some())
        else {
            return Ok((args, given));
        };
        let symbols = SYMBOLS.get().expect("they are interned at load");
        each_pair(*keywords, "the keywords", |keyword, value| {
            match symbols.iter().position(|known| *known == keyword.as_raw()) {
                Some(COUNT) => given.label = value,
                Some(index) => given.options[index] = value,
                None => bail!(Argument, "unknown keyword: {}", keyword.funcall::<_, _, String>("inspect", ())?),
            }
            Ok(())
        })?;
        Ok((args, given))
    }

    /// The identities of the values.
    pub fn key(&self) -> [VALUE; COUNT] {
        self.options.map(AsRawValue::as_raw)
    }

    /// Whether all are immediate values, such as small Integers and nil, so that the same key means the same options.
    pub fn are_immediate(&self) -> bool {
        self.key().into_iter().all(rb_sys::SPECIAL_CONST_P)
    }

    pub fn convert(&self) -> Result<LaunchOptions> {
        let mut settings = Settings::default();
        for (keyword, value) in LaunchOptions::KEYWORDS.iter().zip(self.options).filter(|(_, value)| !value.is_nil()) {
            settings.extend(setting(keyword, value)?.map(|setting| (keyword.name, setting)));
        }
        Ok(LaunchOptions::take_from(&mut settings))
    }
}
