//! Going through a Hash.

use std::ffi::c_int;
use std::sync::LazyLock;

use engine::bail;
use magnus::r_hash::ForEach;
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::{RHash, Value};
use rb_sys::VALUE;

use crate::convert::class_name;
use crate::error::Result;

type Visitor = unsafe extern "C" fn(VALUE, VALUE, VALUE) -> c_int;
type Walk = unsafe extern "C" fn(VALUE, Option<Visitor>, VALUE);

/// `rb_hash_foreach` guards against a visitor that raises or changes the Hash, which takes longer than a walk over a few
/// keywords. Ruby exports the walk without that guard, but has it in no public header, so it may be missing.
static WALK: LazyLock<Walk> = LazyLock::new(|| {
    // SAFETY: the name is a C string, and that function takes the same arguments. Its result is an `int` in a register.
    let bare = unsafe {
        std::mem::transmute::<*mut libc::c_void, Option<Walk>>(libc::dlsym(
            libc::RTLD_DEFAULT,
            c"rb_hash_stlike_foreach".as_ptr(),
        ))
    };
    bare.unwrap_or(rb_sys::rb_hash_foreach)
});

pub fn each(hash: Value, what: &str, mut visit: impl FnMut(Value, Value) -> Result<()>) -> Result<()> {
    let Some(hash) = RHash::from_value(hash) else { bail!(Type, "{what} must be a Hash, not {}", class_name(hash)) };
    let mut outcome = Ok(());
    hash.foreach(|key: Value, value: Value| {
        outcome = visit(key, value);
        Ok(if outcome.is_ok() { ForEach::Continue } else { ForEach::Stop })
    })?;
    outcome
}

/// Whether `visit` accepts every pair. It sees none after one that it declines.
///
/// # Safety
/// `visit` must not run Ruby code, make a Ruby object, or panic.
#[inline(always)]
pub unsafe fn all<F: FnMut(Value, Value) -> Option<()>>(hash: RHash, visit: F) -> bool {
    unsafe extern "C" fn step<F: FnMut(Value, Value) -> Option<()>>(key: VALUE, value: VALUE, state: VALUE) -> c_int {
        // SAFETY: it is the `state` below, which outlives the walk, and Ruby gives a pair of the Hash.
        let ((visit, is_accepted), key, value) =
            unsafe { (&mut *(state as *mut (F, bool)), Value::from_raw(key), Value::from_raw(value)) };
        *is_accepted = visit(key, value).is_some();
        (if *is_accepted { rb_sys::st_retval::ST_CONTINUE } else { rb_sys::st_retval::ST_STOP }) as c_int
    }

    let mut state = (visit, true);
    // SAFETY: the GVL is held, it is a Hash, and by this function's terms nothing changes it meanwhile.
    unsafe { WALK(hash.as_raw(), Some(step::<F>), (&raw mut state) as VALUE) };
    state.1
}

/// The key and value of a Hash that has just one.
#[inline(always)]
pub fn only(hash: RHash) -> Option<(Value, Value)> {
    let mut first = None;
    // SAFETY: the visitor only moves values.
    unsafe { all(hash, |key, value| first.replace((key, value)).is_none().then_some(())) }.then_some(first)?
}
