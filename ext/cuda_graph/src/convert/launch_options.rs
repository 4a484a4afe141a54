//! The keywords of a launch.

use std::sync::OnceLock;

use engine::bail;
use engine::op::{Keyword, LaunchOptions, Settings};
use magnus::prelude::*;
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::{RHash, Ruby, Value};
use rb_sys::VALUE;

use super::each_pair;
use super::settings::add_setting;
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

    /// Takes the keywords from the arguments of the native method that Ruby has called, and returns the others.
    pub fn split_off<'a>(&mut self, args: &'a [Value]) -> Result<&'a [Value]> {
        // SAFETY: the GVL is held.
        let has_keywords = unsafe { rb_sys::rb_keyword_given_p() } != 0;
        let (Some(keywords), [args @ .., _]) =
            (args.last().filter(|_| has_keywords).and_then(|it| RHash::from_value(*it)), args)
        else {
            return Ok(args);
        };
        // Asking for the few that are usual is quicker than walking the Hash.
        let (symbols, mut unread) = (SYMBOLS.get().expect("they are interned at load"), keywords.len());
        for (symbol, place) in symbols.iter().zip(self.options.iter_mut().chain([&mut self.label])) {
            if unread == 0 {
                break;
            }
            if let Some(value) = lookup(keywords, *symbol) {
                (*place, unread) = (value, unread - 1);
            }
        }
        if unread > 0 {
            refuse_unknown(keywords, symbols)?;
        }
        Ok(args)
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
            add_setting(&mut settings, keyword, value)?;
        }
        Ok(LaunchOptions::take_from(&mut settings))
    }
}

fn lookup(keywords: RHash, symbol: VALUE) -> Option<Value> {
    let absent = rb_sys::Qundef.into();
    // SAFETY: the GVL is held, and it is a Hash. Ruby hashes and compares a static Symbol without calling a method.
    let found = unsafe { rb_sys::rb_hash_lookup2(keywords.as_raw(), symbol, absent) };
    // SAFETY: it is one of the Hash's values.
    (found != absent).then(|| unsafe { Value::from_raw(found) })
}

#[cold]
fn refuse_unknown(keywords: RHash, symbols: &[VALUE]) -> Result<()> {
    each_pair(keywords.as_value(), "the keywords", |keyword, _| {
        if !symbols.contains(&keyword.as_raw()) {
            bail!(Argument, "unknown keyword: {}", keyword.funcall::<_, _, String>("inspect", ())?);
        }
        Ok(())
    })
}
