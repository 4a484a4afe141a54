//! Arrays and Hashes.

use engine::bail;
use magnus::r_hash::ForEach;
use magnus::{IntoValue, RArray, RHash, Ruby, Value};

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

pub fn each_pair(hash: Value, what: &str, mut visit: impl FnMut(Value, Value) -> Result<()>) -> Result<()> {
    let Some(hash) = RHash::from_value(hash) else { bail!(Type, "{what} must be a Hash, not {}", class_name(hash)) };
    let mut outcome = Ok(());
    hash.foreach(|key: Value, value: Value| {
        outcome = visit(key, value);
        Ok(if outcome.is_ok() { ForEach::Continue } else { ForEach::Stop })
    })?;
    outcome
}
