//! Strings and Symbols in.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use engine::{DType, Name, bail};
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::{RString, Ruby, Symbol, Value};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::define::Parameter;
use crate::error::{Result, class_name};
use crate::gc::GvlCell;

pub fn bytes(value: Value, what: &str) -> Result<Vec<u8>> {
    match RString::from_value(value) {
        // SAFETY: the slice is copied before Ruby can run again.
        Some(string) => Ok(unsafe { string.as_slice() }.to_vec()),
        None => bail!(Type, "{what} must be a String, not {}", class_name(value)),
    }
}

/// A String or a Symbol, as UTF-8.
pub fn text(value: Value, what: &str) -> Result<String> {
    // SAFETY: the GVL is held, and taking a Symbol's name runs no Ruby code.
    let name = |symbol: Symbol| unsafe { Value::from_raw(rb_sys::rb_sym2str(symbol.as_raw())) };
    let string = Symbol::from_value(value).map_or(value, name);
    let converted = RString::from_value(string).and_then(|string| string.to_string().ok());
    converted.map_or_else(|| Ok(String::from_utf8_lossy(&bytes(string, what)?).into_owned()), Ok)
}

/// The same for a name that must read back as it was given.
pub fn exact_text(value: Value, what: &str) -> Result<String> {
    let text = text(value, what)?;
    if text.contains(char::REPLACEMENT_CHARACTER) {
        bail!(Argument, "{what} must be valid text, not {text:?}");
    }
    Ok(text)
}

pub fn path(value: Value) -> Result<PathBuf> {
    Ok(OsString::from_vec(bytes(value, "the path")?).into())
}

/// The name of a param or a keyword.
pub fn name(value: Value, what: &str) -> Result<Name> {
    /// By static Symbol, which never moves or dies.
    static KNOWN: GvlCell<FxHashMap<rb_sys::VALUE, Name>> = GvlCell::new(FxHashMap::with_hasher(FxBuildHasher));
    let ruby = Ruby::get_with(value);
    if let Some(name) = KNOWN.with(&ruby, |known| known.get(&value.as_raw()).copied()) {
        return Ok(name);
    }
    let name = Name::new(&text(value, what)?);
    if rb_sys::STATIC_SYM_P(value.as_raw()) {
        KNOWN.with(&ruby, |known| known.insert(value.as_raw(), name));
    }
    Ok(name)
}

impl Parameter for DType {
    fn from_ruby(value: Value) -> Result<Self> {
        if Symbol::from_value(value).is_none() && RString::from_value(value).is_none() {
            bail!(Argument, "dtype: must be a Symbol such as :float32, not {}", class_name(value));
        }
        Ok(engine::dtype_named(&text(value, "dtype:")?)?)
    }
}
