//! Arrays and Hashes.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use engine::bail;
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::{IntoValue, RArray, RHash, Ruby, Value};
use rb_sys::{VALUE, st_retval};

use crate::error::{Result, class_name};

/// Converts each element. The Array may change meanwhile, so it is indexed afresh each time.
pub fn each<T, C: FromIterator<T>>(array: RArray, mut convert: impl FnMut(usize, Value) -> Result<T>) -> Result<C> {
    (0..array.len()).map(|index| convert(index, array.entry(index as isize)?)).collect()
}

/// Each element goes into the Array as soon as it is made: in a `Vec`, the collector would not see it.
pub fn array<T, V: IntoValue>(
    ruby: &Ruby,
    items: impl IntoIterator<Item = T>,
    mut convert: impl FnMut(T) -> Result<V>,
) -> Result<RArray> {
    let items = items.into_iter();
    let array = ruby.ary_new_capa(items.size_hint().0);
    for item in items {
        array.push(convert(item)?)?;
    }
    Ok(array)
}

pub fn hash(value: Value, what: &str) -> Result<RHash> {
    RHash::from_value(value).map_or_else(|| bail!(Type, "{what} must be a Hash, not {}", class_name(value)), Ok)
}

pub fn each_pair(value: Value, what: &str, visit: impl FnMut(Value, Value) -> Result<()>) -> Result<()> {
    let (hash, mut outcome) = (hash(value, what)?, Ok(Ok(())));
    protect(|| {
        // SAFETY: `protect` catches what the walk raises.
        outcome = unsafe { walk(hash, visit) };
        hash.as_raw()
    })?;
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Visits pairs until there is an error or a panic, which it returns.
///
/// # Safety
/// Ruby raises from here if the Hash is rebuilt meanwhile. So `visit` must call none of the user's code, or the caller
/// must catch that.
pub unsafe fn walk<F: FnMut(Value, Value) -> Result<()>>(hash: RHash, visit: F) -> std::thread::Result<Result<()>> {
    struct Frame<F>(F, std::thread::Result<Result<()>>);

    unsafe extern "C" fn step<F: FnMut(Value, Value) -> Result<()>>(key: VALUE, value: VALUE, frame: VALUE) -> c_int {
        // SAFETY: it is the `Frame` below, which outlives this call, and Ruby passes a live key and value.
        let (Frame(visit, outcome), key, value) =
            unsafe { (&mut *(frame as *mut Frame<F>), Value::from_raw(key), Value::from_raw(value)) };
        match catch_unwind(AssertUnwindSafe(|| visit(key, value))) {
            Ok(Ok(())) => st_retval::ST_CONTINUE as c_int,
            failed => {
                *outcome = failed;
                st_retval::ST_STOP as c_int
            }
        }
    }

    let mut frame = Frame(visit, Ok(Ok(())));
    // SAFETY: the GVL is held, it is a Hash, and `step` cannot unwind.
    unsafe { rb_sys::rb_hash_foreach(hash.as_raw(), Some(step::<F>), (&raw mut frame) as VALUE) };
    frame.1
}
