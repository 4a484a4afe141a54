//! Compiler output kept on disk.
//!
//! An entry is written under another name and then renamed, so processes need no lock, and it ends with a
//! checksum, so a damaged one is a miss. No failure here is an error: the caller just compiles.

use std::ffi::OsStr;
use std::fmt::Debug;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use blake3::{Hash, Hasher};

use crate::includes::{self, IncludedFiles};
use crate::search::variable;
use crate::{Error, Output, Source};

/// It changes with the layout of an entry.
const FORMAT: &str = "cuda_graph cache 2";
const SUFFIX: &str = ".nvrtc";
const MAX_BYTES: u64 = 1 << 30;

/// Hashes a sequence of fields so that no two sequences run together.
pub(crate) struct Key(Hasher);

impl Key {
    pub fn new() -> Self {
        Self(Hasher::new_derive_key(FORMAT))
    }

    pub fn add(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        let field = field.as_ref();
        self.0.update(&field.len().to_le_bytes()).update(field);
        self
    }

    pub fn finish(&self) -> Hash {
        self.0.finalize()
    }

    /// `settings` is all else that decides the output. `None` if it cannot be cached.
    pub fn of_compilation(
        compiler: &Path,
        source: &Source,
        files: &IncludedFiles,
        settings: impl Debug,
    ) -> Option<Hash> {
        // Line information has the absolute path of each file. That of a made-up name leads nowhere in any case.
        let needs_folder = files.has_relative_path || source.has_relative_name();
        let folder = if needs_folder { std::env::current_dir().ok()? } else { PathBuf::new() };
        let mut key = Key::new();
        key.add(format!("{:?}", (identity(compiler)?, folder, &source.name, settings)));
        key.add(files.digest?.as_bytes()).add(&source.text);
        for (name, text) in &source.headers {
            key.add(name).add(text);
        }
        Some(key.finish())
    }
}

/// Tells one build of a compiler from another.
pub(crate) fn identity(file: &Path) -> Option<(PathBuf, u64, SystemTime)> {
    let metadata = file.metadata().ok()?;
    Some((file.canonicalize().ok()?, metadata.len(), metadata.modified().ok()?))
}

/// The output kept under `key`, or else that of `compile`, which is then kept. `files` is what `source` includes,
/// given the folders `toolkit`.
pub(crate) fn fetch(
    key: Option<Hash>,
    source: &Source,
    files: &IncludedFiles,
    toolkit: &[PathBuf],
    compile: impl FnOnce() -> Result<Output, Error>,
) -> Result<Output, Error> {
    let place = Cache::from_environment().zip(key);
    let output = match place.as_ref().and_then(|(cache, key)| cache.read(key)) {
        Some(output) => output,
        None => {
            let output = compile()?;
            // A file that was saved meanwhile would leave this output under the key of its old text.
            if let Some((cache, key)) = place.filter(|_| includes::find(source, toolkit).digest == files.digest) {
                drop(cache.write(&key, &output));
            }
            output
        }
    };
    Ok(Output { files: files.contents.map(Into::into), ..output })
}

pub struct Cache {
    pub folder: PathBuf,
    max_bytes: u64,
}

impl Cache {
    /// `None` if it is switched off, or has no home.
    pub fn from_environment() -> Option<Self> {
        let folder = match variable("CUDA_GRAPH_CACHE") {
            Some(setting) if setting.as_os_str() == "off" => return None,
            Some(folder) => folder,
            None => variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("cuda_graph"),
        };
        Some(Self { folder, max_bytes: MAX_BYTES })
    }

    pub(crate) fn read(&self, key: &Hash) -> Option<Output> {
        let path = self.path(key);
        fs::metadata(&path).ok().filter(|entry| entry.is_file() && entry.len() <= self.max_bytes)?;
        let output = decode(key, &fs::read(&path).ok()?)?;
        // Pruning goes by this time. A read-only cache is still read.
        drop(File::open(&path).and_then(|file| file.set_modified(SystemTime::now())));
        Some(output)
    }

    pub(crate) fn write(&self, key: &Hash, output: &Output) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.folder)?;
        file.write_all(&encode(key, output)?)?;
        file.persist(self.path(key))?;
        self.prune()
    }

    fn path(&self, key: &Hash) -> PathBuf {
        self.folder.join(format!("{key}{SUFFIX}"))
    }

    /// Keeps the most recently used entries that fit. Half-written ones that a killed process left age out too.
    fn prune(&self) -> io::Result<()> {
        let ours = self.folder.read_dir()?.flatten();
        let ours = ours.filter(|entry| entry.file_name().as_encoded_bytes().ends_with(SUFFIX.as_bytes()));
        let described = ours.filter_map(|entry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        });
        let mut entries: Vec<_> = described.collect();
        entries.sort_unstable();
        let mut total = 0;
        for (_, bytes, path) in entries.into_iter().rev() {
            total += bytes;
            if total > self.max_bytes {
                drop(fs::remove_file(path));
            }
        }
        Ok(())
    }
}

fn checksum(key: &Hash, body: &[u8]) -> Hash {
    blake3::keyed_hash(key.as_bytes(), body)
}

fn digest(files: &[PathBuf]) -> io::Result<Hash> {
    let mut key = Key::new();
    for file in files {
        // Reading a pipe could block for ever.
        if !fs::metadata(file)?.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        key.add(fs::read(file)?);
    }
    Ok(key.finish())
}

fn encode(key: &Hash, output: &Output) -> io::Result<Vec<u8>> {
    let (mut entry, digest) = (Vec::new(), digest(&output.dependencies)?);
    let symbols = output.symbols.join(" ");
    let fields = [output.ptx.as_bytes(), &output.cubin, output.log.as_bytes(), symbols.as_bytes(), digest.as_bytes()];
    for field in fields.into_iter().chain(output.dependencies.iter().map(|file| file.as_os_str().as_bytes())) {
        entry.extend((field.len() as u64).to_le_bytes());
        entry.extend(field);
    }
    entry.extend(checksum(key, &entry).as_bytes());
    Ok(entry)
}

/// `None` also if one of its dependencies has changed.
fn decode(key: &Hash, entry: &[u8]) -> Option<Output> {
    let (mut body, _) = entry.split_last_chunk::<32>().filter(|(body, sum)| checksum(key, body) == **sum)?;
    let mut field = || {
        let (length, rest) = body.split_first_chunk()?;
        let (field, rest) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        body = rest;
        Some(field)
    };
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).ok();
    let (ptx, cubin, log, symbols) = (text(field()?)?, field()?.to_vec(), text(field()?)?, text(field()?)?);
    let kept_digest = field()?;
    let dependencies: Vec<_> = std::iter::from_fn(field).map(|file| OsStr::from_bytes(file).into()).collect();
    (digest(&dependencies).ok()? == *kept_digest).then_some(Output {
        ptx,
        cubin,
        log,
        symbols: symbols.split_whitespace().map(str::to_owned).collect(),
        files: None,
        dependencies,
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn output(ptx: &str) -> Output {
        Output {
            ptx: ptx.into(),
            cubin: vec![1, 2],
            log: "log".into(),
            symbols: vec!["_Z1k".into(), "_Z1j".into()],
            ..Output::default()
        }
    }

    fn key(name: &str) -> Hash {
        Key::new().add(name).finish()
    }

    #[test]
    fn any_cut_or_changed_byte_is_a_miss_and_so_is_another_key() {
        let entry = encode(&key("a"), &output("text")).unwrap();
        assert_eq!(decode(&key("a"), &entry), Some(output("text")));
        assert_eq!(decode(&key("b"), &entry), None);
        for index in 0..entry.len() {
            let mut changed = entry.clone();
            changed[index] ^= 1;
            assert_eq!((decode(&key("a"), &changed), decode(&key("a"), &entry[..index])), (None, None));
        }
    }

    #[test]
    fn the_least_recently_used_entry_goes_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let bytes = encode(&key("a"), &output("a")).unwrap().len() as u64;
        let cache = Cache { folder: folder.path().into(), max_bytes: 2 * bytes };
        fs::write(folder.path().join("notes.txt"), vec![0; 1000]).unwrap();
        for (name, age) in [("a", 20), ("b", 10)] {
            cache.write(&key(name), &output(name)).unwrap();
            let then = SystemTime::now() - Duration::from_secs(age);
            File::open(cache.path(&key(name))).unwrap().set_modified(then).unwrap();
        }
        cache.read(&key("a")).unwrap();
        cache.write(&key("c"), &output("c")).unwrap();
        assert_eq!(["a", "b", "c"].map(|name| cache.read(&key(name)).is_some()), [true, false, true]);
        assert!(folder.path().join("notes.txt").exists());
    }
}
