//! The user's options, sorted into those for nvcc and those for its preprocessor.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::source::attached_value;
use crate::{Error, Source};

/// nvcc's long and short name of each option whose value may be any text. The short one is the preprocessor's too.
const TEXT_OPTIONS: [(&str, &str); 6] = [
    ("--include-path", "-I"),
    ("--define-macro", "-D"),
    ("--undefine-macro", "-U"),
    ("--system-include", "-isystem"),
    ("--pre-include", "-include"),
    ("-iquote", "-iquote"),
];
/// With these, kernels can call `std::min`, and host code can have lambdas for the device.
const DEFAULTS: [&str; 2] = ["--expt-relaxed-constexpr", "--extended-lambda"];

#[derive(Debug, Default)]
pub(super) struct Options {
    /// They mean nothing to a shell.
    pub nvcc: Vec<OsString>,
    /// Each option and its value.
    pub preprocessor: Vec<(&'static str, OsString)>,
    pub pre_includes: Vec<PathBuf>,
}

impl Options {
    /// `last_folder` is searched for headers after the system's.
    pub fn new(source: &Source, architecture: &str, last_folder: Option<PathBuf>) -> Result<Self, Error> {
        if source.options.iter().any(|option| option.as_bytes().contains(&0)) {
            return Err(Error::Nul("an option"));
        }
        let mut options = Self { nvcc: source.default_options(architecture), ..Self::default() };
        options.nvcc.extend(DEFAULTS.map(OsString::from));
        let mut given = source.options.iter().map(|option| option.as_bytes().trim_ascii_start());
        while let Some(option) = given.next() {
            options.take(option, &mut given)?;
        }
        // The copy of the source lies elsewhere, but its includes are still looked for beside the original.
        options.preprocessor.push(("-iquote", Path::new(".").join(&source.name).with_file_name("").into()));
        options.preprocessor.extend(last_folder.map(|folder| ("-idirafter", folder.into())));
        Ok(options)
    }

    fn take<'a>(&mut self, option: &'a [u8], rest: &mut impl Iterator<Item = &'a [u8]>) -> Result<(), Error> {
        let known = TEXT_OPTIONS.iter().find_map(|(long, short)| {
            Some((*short, [long, short].iter().find_map(|name| option.strip_prefix(name.as_bytes()))?))
        });
        if let Some((name, tail)) = known {
            let value = attached_value(tail).or_else(|| rest.next()).filter(|value| !value.is_empty());
            let value = OsStr::from_bytes(value.ok_or_else(|| Error::Unusable(format!("{name} needs a value")))?);
            match name {
                "-include" => self.pre_includes.push(value.into()),
                _ => self.preprocessor.push((name, value.into())),
            }
            return Ok(());
        }
        // NVRTC takes an option and its value in one element, with a space between.
        let parts = if option.starts_with(b"-") { 2 } else { 1 };
        let mut words: Vec<_> = option.splitn(parts, |byte| *byte == b' ').filter(|word| !word.is_empty()).collect();
        // The value of an option such as -Xptxas looks like an option itself.
        let is_forwarding = option.starts_with(b"-X") || option.ends_with(b"-options");
        if is_forwarding && words.len() == 1 && !option.contains(&b'=') {
            words.extend(rest.next());
        }
        words.into_iter().try_for_each(|word| self.push_plain(word))
    }

    fn push_plain(&mut self, word: &[u8]) -> Result<(), Error> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b" _+-=,./:@%".contains(byte);
        let word = OsStr::from_bytes(word);
        if let Some(byte) = word.as_bytes().iter().find(|byte| !is_plain(byte)) {
            return Err(Error::Unusable(format!(
                "the option {word:?} has a {:?}, which nvcc would pass to a shell; only -I, -D, -U, -include and \
                 -isystem take any text",
                char::from(*byte)
            )));
        }
        self.nvcc.push(word.into());
        Ok(())
    }
}
