//! One compilation.

use std::ffi::{CStr, CString, OsString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use blake3::Hash;

use crate::Error;
use crate::builtin::{self, PRELUDE_NAME};
use crate::cache::{Cache, Key};
use crate::includes::{self, StandIn, Survey};
use crate::library::{Compiler, Getter, Handle};

/// Its text and headers have been through [`crate::text::normalize`].
#[derive(Clone)]
pub struct Source {
    /// The file name that messages and line information show.
    pub name: String,
    pub text: Vec<u8>,
    /// They may hold paths, which need not be UTF-8.
    pub options: Vec<OsString>,
    pub headers: Vec<Header>,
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
            rest.iter().position(|byte| !b" =".contains(byte)).map(|start| &rest[start..]).or_else(|| option(index + 1))
        })
    }

    /// `names` have no leading dashes.
    pub(crate) fn has_option(&self, names: &[&str]) -> bool {
        let mut options = self.options.iter().map(|option| option.to_string_lossy());
        options.any(|option| names.iter().any(|name| option.trim_start_matches([' ', '-']).starts_with(name)))
    }
}

#[derive(Debug, PartialEq)]
pub struct Output {
    pub ptx: String,
    /// Empty when the options name a virtual architecture.
    pub cubin: Vec<u8>,
    /// Warnings.
    pub log: String,
    /// The mangled name of the instance that was asked for.
    pub symbol: String,
    /// A digest of the contents of the included files, if they can all be known.
    pub files: Option<[u8; 32]>,
}

impl Compiler {
    /// Compiles for `architecture`, such as `sm_90`, unless the source's options name another, or takes the output
    /// from the cache. `instance` is a template to instantiate, such as `sum<float>`.
    pub fn compile(&self, source: &Source, architecture: &str, instance: Option<&str>) -> Result<Output, Error> {
        let options = self.options(source, architecture);
        let files = includes::survey(source, &self.includes);
        if let Some(file) = files.misread {
            return Err(Error::LineEnds(file));
        }
        let place = Cache::from_environment().zip(self.key(source, &options, instance, &files));
        let output = match place.as_ref().and_then(|(cache, key)| cache.read(key)) {
            Some(output) => output,
            None => {
                let output = self.run(source, &files.stand_ins, options, instance)?;
                // A file that was saved meanwhile would leave this output under the key of its old text.
                let is_unchanged = || includes::survey(source, &self.includes).digest == files.digest;
                if let Some((cache, key)) = place.filter(|_| is_unchanged()) {
                    drop(cache.write(&key, &output));
                }
                output
            }
        };
        Ok(Output { files: files.contents.map(Into::into), ..output })
    }

    fn key(&self, source: &Source, options: &[OsString], instance: Option<&str>, files: &Survey) -> Option<Hash> {
        let library = self.file.metadata().ok()?;
        // Line information has the absolute path of each file. That of a made-up name leads nowhere in any case.
        let name = Path::new(&source.name);
        let needs_folder = files.has_relative_path || (name.is_relative() && name.exists());
        let folder = if needs_folder { std::env::current_dir().ok()? } else { PathBuf::new() };
        let compiler = (&self.file, self.version, library.len(), library.modified().ok()?);
        let mut key = Key::new();
        key.add(format!("{:?}", (compiler, folder, &source.name, options, instance, builtin::HEADERS)));
        key.add(files.digest?.as_bytes()).add(&source.text);
        for (name, text) in &source.headers {
            key.add(name).add(text);
        }
        Some(key.finish())
    }

    fn run(
        &self,
        source: &Source,
        stand_ins: &[StandIn],
        options: Vec<OsString>,
        instance: Option<&str>,
    ) -> Result<Output, Error> {
        let options = CStrings::new("an option", options.into_iter().map(OsString::into_vec))?;
        let instance = instance.map(CString::new).transpose().map_err(|_| Error::Nul("the kernel's name"))?;
        let program = Program::new(self, source, stand_ins)?;
        if let Some(instance) = &instance {
            // SAFETY: the program is live, and the name is a C string.
            program.check(unsafe { (self.add_name)(program.handle, instance.as_ptr()) })?;
        }
        // SAFETY: the program is live, and `options` holds that many C strings.
        program.check(unsafe { (self.compile)(program.handle, options.count(), options.pointers.as_ptr()) })?;
        Ok(Output {
            ptx: program.text(&self.ptx),
            cubin: program.bytes(&self.cubin),
            log: program.text(&self.log),
            symbol: instance.map(|instance| program.symbol(&instance)).transpose()?.unwrap_or_default(),
            files: None,
        })
    }

    fn options(&self, source: &Source, architecture: &str) -> Vec<OsString> {
        let mut options = vec![format!("--pre-include={PRELUDE_NAME}").into()];
        if source.architecture().is_none() {
            options.push(format!("--gpu-architecture={architecture}").into());
        }
        // NVRTC's assembler rejects the line information that NVRTC writes for a path with a quote in it.
        let has_quote = std::path::absolute(&source.name).is_ok_and(|path| path.to_string_lossy().contains('"'));
        if !has_quote && !source.has_option(&["G", "device-debug", "lineinfo", "generate-line-info"]) {
            options.push("--generate-line-info".into());
        }
        options.extend(source.options.iter().cloned());
        let include = |folder: &PathBuf| OsString::from_iter(["--include-path=".as_ref(), folder.as_os_str()]);
        options.extend(self.includes.iter().map(include));
        options
    }
}

struct Program<'a> {
    compiler: &'a Compiler,
    handle: Handle,
}

impl<'a> Program<'a> {
    fn new(compiler: &'a Compiler, source: &Source, stand_ins: &[StandIn]) -> Result<Self, Error> {
        let text = CString::new(source.text.as_slice()).map_err(|_| Error::Nul("the source"))?;
        let name = CString::new(source.name.as_str()).map_err(|_| Error::Nul("the name"))?;
        let given = source.headers.iter().map(|(name, text)| (name.as_bytes(), text.as_slice()));
        let given = given.chain(stand_ins.iter().map(|(name, text)| (name.as_slice(), text.as_slice())));
        let supplied = builtin::HEADERS.into_iter().map(|(name, text)| (name.as_bytes(), text.as_bytes()));
        let supplied = supplied.filter(|(name, _)| given.clone().all(|(other, _)| other != *name));
        let headers: Vec<_> = given.clone().chain(supplied).collect();
        let names = CStrings::new("a header's name", headers.iter().map(|(name, _)| *name))?;
        let texts = CStrings::new("a header", headers.iter().map(|(_, text)| *text))?;

        let mut program = Self { compiler, handle: std::ptr::null_mut() };
        // SAFETY: all strings end in NUL and outlive the call, and both lists have `names.count()` entries.
        let status = unsafe {
            let (texts, count, names) = (texts.pointers.as_ptr(), names.count(), names.pointers.as_ptr());
            (compiler.create)(&mut program.handle, text.as_ptr(), name.as_ptr(), count, texts, names)
        };
        program.check(status)?;
        Ok(program)
    }

    fn check(&self, status: c_int) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: NVRTC returns a static C string for every value.
        let status = unsafe { CStr::from_ptr((self.compiler.describe)(status)) }.to_string_lossy().into_owned();
        Err(Error::Rejected { status, log: self.text(&self.compiler.log), ptx: self.text(&self.compiler.ptx) })
    }

    fn symbol(&self, instance: &CStr) -> Result<String, Error> {
        let mut symbol = std::ptr::null();
        // SAFETY: the program is live. On success NVRTC stores a C string that lives as long as the program.
        unsafe {
            self.check((self.compiler.lowered_name)(self.handle, instance.as_ptr(), &mut symbol))?;
            Ok(if symbol.is_null() { String::new() } else { CStr::from_ptr(symbol).to_string_lossy().into_owned() })
        }
    }

    fn bytes(&self, getter: &Getter) -> Vec<u8> {
        let mut size = 0;
        // SAFETY: NVRTC rejects a null handle, and writes no more than the size that it reported.
        unsafe {
            if (getter.size)(self.handle, &mut size) != 0 || size == 0 {
                return Vec::new();
            }
            let mut bytes = vec![0; size];
            (getter.copy)(self.handle, bytes.as_mut_ptr());
            bytes
        }
    }

    fn text(&self, getter: &Getter) -> String {
        String::from_utf8_lossy(&self.bytes(getter)).trim_end_matches('\0').to_owned()
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is this program's own, or null, which NVRTC rejects.
        unsafe { (self.compiler.destroy)(&mut self.handle) };
    }
}

/// A `const char**` and the strings behind it.
struct CStrings {
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new(what: &'static str, items: impl IntoIterator<Item: Into<Vec<u8>>>) -> Result<Self, Error> {
        let strings: Vec<_> =
            items.into_iter().map(CString::new).collect::<Result<_, _>>().map_err(|_| Error::Nul(what))?;
        Ok(Self { pointers: strings.iter().map(|string| string.as_ptr()).collect(), _strings: strings })
    }

    fn count(&self) -> c_int {
        c_int::try_from(self.pointers.len()).unwrap_or(c_int::MAX)
    }
}
