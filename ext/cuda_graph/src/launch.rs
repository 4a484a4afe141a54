//! `Stream#launch`. It is native from the start, since a Ruby method with a splat and keywords takes longer to
//! enter than all the rest of a launch takes.

use std::sync::OnceLock;

use engine::bail;
use engine::graph::Note;
use engine::work::{Draft, Launch, Work};
use magnus::prelude::*;
use magnus::rb_sys::AsRawValue;
use magnus::{RHash, RModule, RObject, Ruby, StaticSymbol, Value};

use crate::claim::{Guarded, this};
use crate::error::Result;
use crate::still::Still;
use crate::stream::StreamClaim;
use crate::{function, handlers, location, pairs, place, program, scopes, value, verbs};

const KEYWORDS: [&str; 5] = ["grid", "block", "threads", "shared_memory", "label"];

/// [`KEYWORDS`] as static Symbols, which never move or die.
static SYMBOLS: OnceLock<Symbols> = OnceLock::new();

struct Symbols([rb_sys::VALUE; 5]);

pub fn init(native: RModule) -> std::result::Result<(), magnus::Error> {
    functions!(native; define_launch(module))
}

fn define_launch(ruby: &Ruby, module: Value) -> Result<()> {
    fn guarded(ruby: &Ruby, stream: Value, args: &[Value]) -> std::result::Result<Value, magnus::Error> {
        function::guard(ruby, || launch(ruby, stream, args))
    }
    SYMBOLS.get_or_init(|| Symbols(KEYWORDS.map(|keyword| StaticSymbol::as_raw(ruby.sym_new(keyword)))));
    Ok(RModule::try_convert(module)?.define_method("launch", magnus::method!(guarded, -1))?)
}

#[inline(always)]
fn launch(ruby: &Ruby, stream: Value, mut args: &[Value]) -> Result<Value> {
    let symbols = SYMBOLS.get().expect("it is set before the method is defined");
    let mut given = [ruby.qnil().as_value(); 5];
    if let [rest @ .., last] = args
        && let Some(hash) = RHash::from_value(*last)
        // SAFETY: the GVL is held, and this is the method that Ruby called.
        && unsafe { rb_sys::rb_keyword_given_p() } != 0
    {
        symbols.read_keywords(hash, &mut given)?;
        args = rest;
    }
    let [shape @ .., label] = given;
    let [kernel, args @ ..] = args else { bail!(Argument, "wrong number of arguments (given 0, expected 1+)") };

    let mut work = None;
    let queued = program::with_form(*kernel, shape, |form| {
        // SAFETY: what follows calls no Ruby, keeps the GVL, and only reads claims.
        let still = unsafe { Still::begin() };
        let claim = still.native::<StreamClaim>(stream)?;
        Draft::with(form, args.iter().map(|arg| value::plain_argument(&still, *arg)), |draft| {
            if claim.cursor.get().is_none()
                && scopes::are_none_open(ruby)
                && let Some(stream) = claim.ready(&still)
            {
                return Some(stream.launch_kernel(draft));
            }
            work = Some(Work::Launch(draft.to_launch()));
            None
        })?
    })?;
    match queued {
        Some(queued) => Ok(queued.map(|()| stream)?),
        None => submit(ruby, stream, label, work.map_or_else(|| check(*kernel, shape, args), Ok)?),
    }
}

/// For a launch that can have no draft.
#[inline(never)]
fn check(kernel: Value, shape: [Value; 4], args: &[Value]) -> Result<Work> {
    let form = program::with_form(kernel, shape, Clone::clone)?;
    let args = args.iter().enumerate().map(|(index, arg)| value::argument(*arg, Some(form.kernel()), index));
    let args = args.collect::<Result<_>>()?;
    Ok(Launch::new(form, args)?.into())
}

#[inline(never)]
fn submit(ruby: &Ruby, stream: Value, label: Value, work: Work) -> Result<Value> {
    let cursor = this::<StreamClaim>(stream)?.cursor.get().map(|cursor| Guarded::new(ruby.get_inner(cursor)));
    if let Some(cursor) = cursor
        && !handlers::in_handler(ruby)?
    {
        let note = Note { label: value::label(label)?, location: location::direct_caller(ruby) };
        let id = cursor.record_work(ruby, work, note)?;
        return Ok(place::new_node(ruby, &cursor.graph(ruby), id));
    }
    if scopes::are_none_open(ruby) {
        return verbs::submit_work(ruby, stream, label, work);
    }
    let sink = RObject::try_convert(stream)?.ivar_get::<_, Value>("@state")?.funcall("sink", ())?;
    verbs::submit_work(ruby, sink, label, work)
}

impl Symbols {
    #[inline(always)]
    fn read_keywords(&self, hash: RHash, given: &mut [Value; 5]) -> Result<()> {
        let mut read = |keyword: Value, value| {
            given[self.0.iter().position(|known| *known == keyword.as_raw())?] = value;
            Some(())
        };
        // SAFETY: `read` calls no Ruby and cannot panic.
        if unsafe { pairs::all(hash, &mut read) } { Ok(()) } else { self.refuse_unknown(hash) }
    }

    #[cold]
    fn refuse_unknown(&self, hash: RHash) -> Result<()> {
        pairs::each(hash.as_value(), "the keywords", |keyword, _| {
            if !self.0.contains(&keyword.as_raw()) {
                bail!(Argument, "unknown keyword: {}", keyword.funcall::<_, _, String>("inspect", ())?);
            }
            Ok(())
        })
    }
}
