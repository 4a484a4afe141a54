//! One compilation by NVRTC.

use std::ffi::{CStr, CString, OsString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::builtin::{self, PRELUDE};
use crate::cache::{self, Key};
use crate::implicit::{self, Implicit};
use crate::includes::{self, IncludedFiles};
use crate::library::{Compiler, Getter, Handle};
use crate::{Error, Output, Source};

impl Compiler {
    /// Compiles for `architecture`, such as `sm_90`, unless the source's options name another, or takes the output
    /// from the cache. `instances` are templates to instantiate, such as `sum<float>`.
    pub fn compile(&self, source: &Source, architecture: &str, instances: &[&str]) -> Result<Output, Error> {
        let mut options = options(source, architecture);
        let files = includes::find(source, &self.includes);
        if let Some(file) = files.misread {
            return Err(Error::LineEnds(file));
        }
        let key = Key::of_compilation(
            &self.file,
            source,
            &files,
            (self.version, &options, &self.includes, instances, builtin::digest()),
        );
        cache::fetch(key, source, &files, &self.includes, || {
            // With nowhere to write, a source that needs no standard header still compiles. The gem's headers come
            // before the toolkit's, since on Debian those are in /usr/include.
            let standard =
                (!files.standard_names.is_empty()).then(|| builtin::folder(&files.standard_names).ok()).flatten();
            let folders = standard.iter().map(|folder| folder.path()).chain(self.includes.iter().map(PathBuf::as_path));
            options.extend(folders.map(|folder| OsString::from_iter(["--include-path=".as_ref(), folder.as_os_str()])));
            let mut implicit = Implicit::default();
            loop {
                match self.isolated_for(source).run(source, &files, &implicit, options.clone(), instances) {
                    Err(Error::Rejected { log, .. }) if implicit.learn(&log) => {}
                    result => return result,
                }
            }
        })
    }

    fn run(
        &self,
        source: &Source,
        files: &IncludedFiles,
        implicit: &Implicit,
        options: Vec<OsString>,
        instances: &[&str],
    ) -> Result<Output, Error> {
        let options = CStrings::new("an option", options.into_iter().map(OsString::into_vec))?;
        let instances = CStrings::new("the kernel's name", instances.iter().copied())?;
        let program = Program::new(self, source, files, &implicit.text())?;
        for instance in &instances.strings {
            // SAFETY: the program is live, and the name is a C string.
            program.check(unsafe { (self.add_name)(program.handle, instance.as_ptr()) })?;
        }
        // SAFETY: the program is live, and `options` holds that many C strings.
        program.check(unsafe { (self.compile)(program.handle, options.count(), options.pointers.as_ptr()) })?;
        Ok(Output {
            ptx: program.text(&self.ptx),
            cubin: program.bytes(&self.cubin),
            log: program.text(&self.log),
            symbols: instances.strings.iter().map(|instance| program.symbol(instance)).collect::<Result<_, _>>()?,
            ..Output::default()
        })
    }
}

fn options(source: &Source, architecture: &str) -> Vec<OsString> {
    let pre_includes = [PRELUDE.path, implicit::PATH].map(|path| format!("--pre-include={path}").into());
    [&pre_includes[..], &source.default_options(architecture), &source.options].concat()
}

struct Program<'a> {
    compiler: &'a Compiler,
    handle: Handle,
}

impl<'a> Program<'a> {
    fn new(compiler: &'a Compiler, source: &Source, files: &IncludedFiles, implicit: &str) -> Result<Self, Error> {
        let text = CString::new(source.text.as_slice()).map_err(|_| Error::Nul("the source"))?;
        let name = CString::new(source.name.as_str()).map_err(|_| Error::Nul("the name"))?;
        let given = source.headers.iter().map(|(name, text)| (name.as_bytes(), text.as_slice()));
        let given = given.chain(files.stand_ins.iter().map(|(name, text)| (name.as_slice(), text.as_slice())));
        let supplied = builtin::texts().chain(files.replacements.iter().copied());
        let supplied = supplied.map(|(name, text)| (name.as_bytes(), text.as_bytes()));
        let supplied = supplied.chain([(implicit::PATH.as_bytes(), implicit.as_bytes())]);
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
    strings: Vec<CString>,
}

impl CStrings {
    fn new(what: &'static str, items: impl IntoIterator<Item: Into<Vec<u8>>>) -> Result<Self, Error> {
        let strings: Vec<_> =
            items.into_iter().map(CString::new).collect::<Result<_, _>>().map_err(|_| Error::Nul(what))?;
        Ok(Self { pointers: strings.iter().map(|string| string.as_ptr()).collect(), strings })
    }

    fn count(&self) -> c_int {
        c_int::try_from(self.pointers.len()).unwrap_or(c_int::MAX)
    }
}
