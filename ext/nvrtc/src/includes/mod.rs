//! Every file that a compilation may read.

mod directives;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use blake3::Hash;

use crate::cache::Key;
use crate::{Frontend, Source, builtin, text};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// With these the compiler reads or writes files that no directive names.
const SIDE_EFFECTS: [&str; 5] = ["pch", "create-pch", "use-pch", "time", "fdevice-time-trace"];

pub(crate) struct IncludedFiles {
    /// Of the files' paths and contents; `None` if something else can change the output too.
    pub digest: Option<Hash>,
    /// Of the contents alone, so it is the same from any working directory.
    pub contents: Option<Hash>,
    /// Whether any file was found by way of the working directory.
    pub has_relative_path: bool,
    /// NVRTC cannot read a file with a byte order mark or CR line ends. These headers take the place of such files.
    pub stand_ins: Vec<StandIn>,
    /// A file with CR line ends that has no stand-in. NVRTC would skip its lines without a word.
    pub misread: Option<PathBuf>,
    /// The standard headers that may be asked for.
    pub standard_names: Vec<&'static str>,
    /// The names and texts that take the place of NVIDIA's headers.
    pub replacements: Vec<(&'static str, &'static str)>,
}

/// An `#include` name and its text.
type StandIn = (Name, Vec<u8>);

/// A name as a directive spells it.
type Name = Vec<u8>;

#[derive(Default)]
struct Walk {
    folders: Vec<PathBuf>,
    pending: Vec<(Name, PathBuf)>,
    asked: HashSet<(Name, Option<PathBuf>)>,
    found: BTreeMap<Name, Vec<PathBuf>>,
    /// The files that NVRTC cannot read as they are, normalized.
    corrected: HashMap<PathBuf, Vec<u8>>,
    with_cr_line_ends: HashSet<PathBuf>,
    /// Whether the gem supplies standard headers, and those whose own includes were followed.
    has_builtins: bool,
    builtins: HashSet<&'static str>,
    is_open_ended: bool,
}

/// `toolkit` is the folders of CUDA's own headers.
///
/// A name counts in every folder that has it, so a new file that shadows another changes the digest too.
pub(crate) fn find(source: &Source, toolkit: &[PathBuf]) -> IncludedFiles {
    let texts = source.headers.iter().map(|(name, text)| (name, text)).chain([(&source.name, &source.text)]);
    let mut folders = vec![PathBuf::from(".")];
    folders.extend(texts.clone().map(|(name, _)| Path::new(".").join(name).with_file_name("")));
    for (long, short) in [("--include-path", "-I"), ("--system-include", "-isystem"), ("-iquote", "-iquote")] {
        folders.extend(source.values_of(long, short).map(|folder| OsStr::from_bytes(folder).into()));
    }
    folders.extend_from_slice(toolkit);
    folders.sort();
    folders.dedup();

    let (has_builtins, is_open_ended) = (source.frontend == Frontend::Nvrtc, source.has_option(&SIDE_EFFECTS));
    let mut walk = Walk { folders, has_builtins, is_open_ended, ..Walk::default() };
    // A name that is supplied implicitly may bring in libcu++.
    walk.ask(b"cuda/std/__cccl/version.h", None);
    source.values_of("--pre-include", "-include").for_each(|name| walk.ask(name, None));
    for text in texts.map(|(_, text)| text.as_slice()).chain(source.options.iter().map(|option| option.as_bytes())) {
        walk.follow(text, None, false);
    }
    let (mut key, mut contents) = (Key::new(), BTreeSet::new());
    while let Some((name, path)) = walk.pending.pop() {
        let Some(bytes) = walk.read(&path) else { continue };
        let text = text::normalize(&bytes);
        let hash = *blake3::hash(&bytes).as_bytes();
        key.add(path.as_os_str().as_bytes()).add(hash);
        contents.insert(hash);
        walk.follow(&text, path.parent(), toolkit.iter().any(|folder| path.starts_with(folder)));
        if *text != *bytes {
            walk.corrected.insert(path.clone(), text.into_owned());
            walk.with_cr_line_ends.extend(text::has_cr_line_ends(&bytes).then(|| path.clone()));
        }
        walk.found.entry(name).or_default().push(path);
    }
    let (stand_ins, misread) = walk.stand_ins(source);
    IncludedFiles {
        digest: (!walk.is_open_ended).then(|| key.finish()),
        contents: (!walk.is_open_ended).then(|| blake3::hash(Vec::from_iter(contents).as_flattened())),
        has_relative_path: walk.found.values().flatten().any(|path| path.is_relative()),
        stand_ins,
        misread,
        standard_names: builtin::names().filter(|name| walk.may_ask_for(name)).collect(),
        replacements: walk.replacements(source),
    }
}

/// The names that `text` may include.
pub(crate) fn names_in(text: &[u8]) -> impl Iterator<Item = Name> + use<> {
    directives::scan(text).names.into_iter().map(|(name, _)| name)
}

impl Walk {
    /// Looks in `folder`, or else in every folder of the search path.
    fn ask(&mut self, name: &[u8], folder: Option<&PathBuf>) {
        if self.asked.insert((name.to_vec(), folder.cloned())) {
            let folders = folder.map_or(self.folders.as_slice(), std::slice::from_ref);
            self.pending.extend(folders.iter().map(|folder| (name.to_vec(), folder.join(OsStr::from_bytes(name)))));
        }
    }

    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        let file = fs::metadata(path).ok().filter(|file| !file.is_dir())?;
        let bytes = (file.is_file() && file.len() <= MAX_FILE_BYTES).then(|| fs::read(path).ok()).flatten();
        self.is_open_ended |= bytes.is_none();
        bytes
    }

    /// CUDA's headers compute the names only of others of their release, whose version header is in the digest.
    fn follow(&mut self, text: &[u8], folder: Option<&Path>, is_toolkit: bool) {
        let found = directives::scan(text);
        self.is_open_ended |= !is_toolkit && (found.has_computed_name || directives::reads_the_clock(text));
        // Canonical, or files that include each other through `..` would have ever longer names.
        let folder = folder.filter(|_| found.names.iter().any(|(_, is_quoted)| *is_quoted));
        let folder = folder.and_then(|folder| folder.canonicalize().ok());
        for (name, is_quoted) in found.names {
            self.ask(&name, None);
            if is_quoted {
                self.ask(&name, folder.as_ref());
            }
            if !is_toolkit {
                self.follow_builtin(&name);
            }
        }
    }

    /// The toolkit's headers name many of the gem's, but only in branches for a host compiler.
    fn follow_builtin(&mut self, name: &[u8]) {
        if let Some(header) = builtin::named(name).filter(|it| self.has_builtins && self.builtins.insert(it.path)) {
            self.follow(header.text.as_bytes(), None, false);
        }
    }

    fn may_ask_for(&self, name: &str) -> bool {
        self.is_open_ended || self.asked.contains(&(name.into(), None))
    }

    /// A file of the user's that has such a name is left to answer to it.
    fn replacements(&self, source: &Source) -> Vec<(&'static str, &'static str)> {
        // NVRTC can compile the real `cuda.h` if it takes every function for the device's.
        let takes_cuda_h = source.has_option(&["default-device", "device-as-default"]);
        let needed = builtin::REPLACED.into_iter().filter(|(name, neighbour, _)| {
            let mut files = self.found.get(name.as_bytes()).into_iter().flatten();
            files.all(|file| file.with_file_name(neighbour).exists()) && !(takes_cuda_h && *name == "cuda.h")
        });
        needed.map(|(name, _, text)| (name, text)).collect()
    }

    /// A header given as text answers to its name wherever that is spelt, so the name must mean one file. It leads
    /// on to the file's full path, so that what that includes is still looked for beside it.
    fn stand_ins(&self, source: &Source) -> (Vec<StandIn>, Option<PathBuf>) {
        let given: HashSet<_> = source.headers.iter().map(|(name, _)| name.as_bytes()).collect();
        let (mut by_name, mut misread) = (BTreeMap::new(), None);
        for (name, paths) in self.found.iter().filter(|(name, _)| !given.contains(name.as_slice())) {
            let Some(text) = paths.iter().find_map(|path| self.corrected.get(path)) else { continue };
            let files: BTreeSet<_> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
            match files.first().filter(|_| files.len() == 1).map(|file| file.as_os_str().as_bytes()) {
                Some(file) => {
                    let [open, close]: [&[u8]; 2] = if file.contains(&b'"') { [b"<", b">"] } else { [b"\"", b"\""] };
                    by_name.entry(name.clone()).or_insert_with(|| [b"#include ", open, file, close].concat());
                    by_name.insert(file.to_vec(), text.clone());
                }
                None => misread = misread.or(paths.iter().find(|path| self.with_cr_line_ends.contains(*path))),
            }
        }
        (by_name.into_iter().collect(), misread.cloned())
    }
}
