//! The temporary folder of one compilation. It is removed when dropped.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use super::options::Options;
use crate::builtin::write;
use crate::{Error, Source, includes};

const PROFILER_API: &str = include_str!("../../include/cuda_profiler_api.h");

pub(super) struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> io::Result<Self> {
        // nvcc splits the values of its options at commas, and passes some on to a shell without quotes.
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-".contains(byte);
        let parent =
            std::env::temp_dir().canonicalize().ok().filter(|it| it.as_os_str().as_bytes().iter().all(is_plain));
        tempfile::Builder::new().prefix("cuda_graph").tempdir_in(parent.unwrap_or("/tmp".into())).map(Self)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn ptx(&self) -> PathBuf {
        self.path().join("program.ptx")
    }

    pub fn cubin(&self) -> PathBuf {
        self.path().join("program.cubin")
    }

    pub fn log(&self) -> PathBuf {
        self.path().join("log")
    }

    fn rule(&self) -> PathBuf {
        self.path().join("rule")
    }

    /// Empty if there is no such file.
    pub fn read_text(&self, file: &Path) -> String {
        String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
    }

    /// It calls the PTX what NVRTC's log does, and does not name the copy of the source.
    pub fn read_log(&self) -> String {
        let log = self.read_text(&self.log()).replace(&self.ptx().display().to_string(), "ptx input");
        let copy = format!(" in the compilation of \"{}", self.path().display());
        log.lines()
            .map(|line| line.split_once(&copy).map_or(format!("{line}\n"), |(count, _)| format!("{count}.\n")))
            .collect()
    }

    /// Writes the source with `ending` after it, its headers, and the preprocessor's options. Returns the arguments
    /// that give them to nvcc.
    pub fn write_source(&self, source: &Source, options: &Options, ending: &str) -> Result<[OsString; 3], Error> {
        let mut text = Vec::new();
        for file in &options.pre_includes {
            let file = file.canonicalize().unwrap_or_else(|_| file.clone());
            text.extend([b"#include \"", file.as_os_str().as_bytes(), b"\"\n"].concat());
        }
        text.extend(named(&source.name, &source.text, "the source")?);
        text.extend(format!("\n\n{ending}\n").bytes());

        let folder = self.nest(source, &text);
        for (name, text) in &source.headers {
            let (file, text) = (folder.join(name), named(name, text, "a header")?);
            if Path::new(name).is_absolute() {
                return Err(Error::Unusable(format!(
                    "nvcc cannot be given a header with an absolute name, such as {name}"
                )));
            }
            write(&file, &text)
                .map_err(|error| Error::Unusable(format!("{name:?} cannot be a header's name: {error}")))?;
        }
        let main = folder.join("cuda_graph_source.cu");
        write(&main, &text)?;

        let fallback = self.path().join("fallback");
        write(&fallback.join("cuda_profiler_api.h"), PROFILER_API.as_bytes())?;

        let own = [("-iquote", folder.clone()), ("-I", folder), ("-idirafter", fallback), ("-MF", self.rule())];
        let own = own.map(|(name, path)| (name, path.into()));
        let mut response = b"-MD -MT rule\n".to_vec();
        for (name, value) in own.iter().chain(&options.preprocessor) {
            let escaped = value.as_bytes().iter().flat_map(|byte| [b'\\', *byte]);
            response.extend(name.bytes().chain(escaped).chain([b'\n']));
        }
        let response_file = self.path().join("options");
        fs::write(&response_file, response)?;
        Ok([main.into(), "-Xcompiler".into(), OsString::from_iter(["@".as_ref(), response_file.as_os_str()])])
    }

    /// A folder so deep that no name with `..` in it leads out of the workspace.
    fn nest(&self, source: &Source, text: &[u8]) -> PathBuf {
        /// A name that climbs further is no header's, and is never written to.
        const MAX_DEPTH: usize = 1024;
        let climb = |name: &[u8]| {
            Path::new(OsStr::from_bytes(name)).components().filter(|it| *it == Component::ParentDir).count()
        };
        let deepest_include =
            |text: &[u8]| includes::names_in(text).map(|name| climb(&name).min(MAX_DEPTH)).max().unwrap_or(0);
        let headers = source.headers.iter().map(|(name, text)| climb(name.as_bytes()) + deepest_include(text));
        let depth = headers.chain([deepest_include(text)]).max().unwrap_or(0);
        self.path().join("source").join("_/".repeat(depth))
    }

    /// The files outside the workspace that the preprocessor read, from the rule that it wrote for `make`.
    pub fn dependencies(&self) -> io::Result<Vec<PathBuf>> {
        let rule = fs::read(self.rule())?;
        Ok(words(&rule).into_iter().skip(1).filter(|file| !file.starts_with(self.path())).collect())
    }
}

/// `text` under a directive that makes messages and line information show `name`.
fn named(name: &str, text: &[u8], what: &'static str) -> Result<Vec<u8>, Error> {
    let escaped = name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r");
    let named = [format!("#line 1 \"{escaped}\"\n").as_bytes(), text].concat();
    if named.contains(&0) { Err(Error::Nul(what)) } else { Ok(named) }
}

/// A name that is misread here is of no file, so its compilation is not cached.
fn words(mut rule: &[u8]) -> Vec<PathBuf> {
    let mut words = vec![Vec::new()];
    loop {
        let (byte, rest) = match rule {
            [] => break,
            [b'\\', b'\n', rest @ ..] | [b' ' | b'\n', rest @ ..] => (None, rest),
            [b'\\', byte @ (b' ' | b'\t' | b'#'), rest @ ..] | [b'$', byte @ b'$', rest @ ..] | [byte, rest @ ..] => {
                (Some(*byte), rest)
            }
        };
        match byte.zip(words.last_mut()) {
            Some((byte, word)) => word.push(byte),
            None => words.push(Vec::new()),
        }
        rule = rest;
    }
    words.into_iter().filter(|word| !word.is_empty()).map(|word| OsString::from_vec(word).into()).collect()
}
