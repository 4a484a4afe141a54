//! What a compiler is given, and what it gives back.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frontend {
    Nvrtc,
    Nvcc,
}

/// Its text and headers have been through [`crate::text::normalize`].
#[derive(Clone)]
pub struct Source {
    /// The file name that messages and line information show.
    pub name: String,
    pub text: Vec<u8>,
    /// They may hold paths, which need not be UTF-8.
    pub options: Vec<OsString>,
    pub headers: Vec<Header>,
    pub frontend: Frontend,
}

/// An `#include` name and its text.
pub type Header = (String, Vec<u8>);

impl Source {
    /// The architecture that the options choose, if they do.
    pub fn architecture(&self) -> Option<String> {
        let named = self.values_of("--gpu-architecture", "-arch").last()?;
        Some(String::from_utf8_lossy(named).into_owned())
    }

    /// What an option was given, as `-Ivalue`, `-I value`, `-I=value`, or in the next element.
    pub(crate) fn values_of(&self, long: &str, short: &str) -> impl Iterator<Item = &[u8]> {
        let option = |index: usize| self.options.get(index).map(|option| option.as_encoded_bytes());
        (0..self.options.len()).filter_map(move |index| {
            let whole = option(index)?.trim_ascii_start();
            let rest = [long, short].iter().find_map(|name| whole.strip_prefix(name.as_bytes()))?;
            attached_value(rest).or_else(|| option(index + 1))
        })
    }

    /// `names` have no leading dashes.
    pub(crate) fn has_option(&self, names: &[&str]) -> bool {
        let mut options = self.options.iter().map(|option| option.to_string_lossy());
        options.any(|option| names.iter().any(|name| option.trim_start_matches([' ', '-']).starts_with(name)))
    }

    /// The options to add, so that the code is for `architecture` and has line information.
    pub(crate) fn default_options(&self, architecture: &str) -> Vec<OsString> {
        let mut options = Vec::new();
        if self.architecture().is_none() {
            options.push(format!("--gpu-architecture={architecture}").into());
        }
        // The assembler rejects the line information that the compiler writes for a path with a quote in it.
        let has_quote = std::path::absolute(&self.name).is_ok_and(|path| path.to_string_lossy().contains('"'));
        if !has_quote && !self.has_option(&["G", "device-debug", "lineinfo", "generate-line-info"]) {
            options.push("--generate-line-info".into());
        }
        options
    }

    /// Whether its name means a file by way of the working directory.
    pub(crate) fn has_relative_name(&self) -> bool {
        let name = Path::new(&self.name);
        name.is_relative() && name.exists()
    }
}

/// The value in `tail`, which follows an option's name; `None` if it is in the next element.
pub(crate) fn attached_value(tail: &[u8]) -> Option<&[u8]> {
    tail.iter().position(|byte| !b" =".contains(byte)).map(|start| &tail[start..])
}

#[derive(Debug, Default, PartialEq)]
pub struct Output {
    pub ptx: String,
    /// Empty when the options name a virtual architecture.
    pub cubin: Vec<u8>,
    /// Warnings.
    pub log: String,
    /// The mangled name of each instance that was asked for.
    pub symbols: Vec<String>,
    /// A digest of the contents of the included files, if they can all be known.
    pub files: Option<[u8; 32]>,
    /// The files that the compiler says it read, which only nvcc does. The cache checks that they are unchanged.
    pub(crate) dependencies: Vec<PathBuf>,
}
