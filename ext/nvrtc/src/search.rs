//! Where NVIDIA's libraries are installed.

use std::collections::{BTreeSet, HashSet};
use std::env;
use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use libloading::Library;

use crate::loader;

const CUDA_MAJORS: [u32; 2] = [13, 12];

/// A place that may hold a library.
enum Place {
    Folder(PathBuf),
    Loader,
    /// An environment variable that would have named a folder.
    Unset(&'static str),
}

/// A library that was found, and its file, with links resolved.
pub struct Found {
    pub library: Library,
    pub file: PathBuf,
}

/// What to look for.
pub struct Wanted<'a> {
    /// `nvrtc` for `libnvrtc.so.13`.
    pub name: &'a str,
    /// The folder under `nvidia/` in its wheel. Those of CUDA 13's toolkit all share `cu13` instead.
    pub wheel: &'a str,
    /// The prefix of a library beside it that it needs, but that the loader may not find.
    pub companion: Option<&'a str>,
    /// The numbers that its soname may end in, best first. For the toolkit's libraries they are CUDA's major versions.
    pub majors: &'a [u32],
    /// Any function that it exports.
    pub symbol: &'a CStr,
    /// The newest CUDA major version that the driver can use.
    pub newest_major: u32,
}

impl Wanted<'static> {
    pub fn nvrtc(newest_major: u32) -> Self {
        Self {
            name: "nvrtc",
            wheel: "cuda_nvrtc",
            companion: Some("libnvrtc-builtins"),
            majors: &CUDA_MAJORS,
            symbol: c"nvrtcVersion",
            newest_major,
        }
    }

    pub fn cublas(newest_major: u32) -> Self {
        Self {
            name: "cublas",
            wheel: "cublas",
            companion: Some("libcublasLt"),
            majors: &CUDA_MAJORS,
            symbol: c"cublasCreate_v2",
            newest_major,
        }
    }

    pub fn nccl() -> Self {
        Self { name: "nccl", wheel: "nccl", companion: None, majors: &[2], symbol: c"ncclGetVersion", newest_major: 2 }
    }
}

/// Opens the first match. The error has a line for each place that was tried.
pub fn open(wanted: &Wanted) -> Result<Found, String> {
    first(wanted, Ok).map(|(found, _)| found)
}

/// The first match that `accept` takes, and a sentence on each that was passed over. `accept` refuses with the end of
/// such a sentence, and so unloads the library.
pub fn first<T>(
    wanted: &Wanted,
    mut accept: impl FnMut(Found) -> Result<T, String>,
) -> Result<(T, Vec<String>), String> {
    let (mut tried, mut passed_over, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for place in places(wanted.wheel) {
        let mut line = format!("  {place}");
        for &major in wanted.majors {
            let soname = format!("lib{}.so.{major}", wanted.name);
            for candidate in place.candidates(&soname, wanted.symbol) {
                let file = candidate.canonicalize().unwrap_or_else(|_| candidate.clone());
                if !seen.insert(file.clone()) {
                    continue;
                }
                let loaded = if major <= wanted.newest_major {
                    load(&candidate, wanted, major)
                } else {
                    Err(format!("needs a driver and a card that CUDA {major} supports"))
                };
                match loaded.and_then(&mut accept) {
                    Ok(accepted) => {
                        taken().extend(matches!(place, Place::Folder(_)).then_some(file));
                        return Ok((accepted, passed_over));
                    }
                    Err(problem) => {
                        let shown = if matches!(place, Place::Loader) { &candidate } else { Path::new(&soname) };
                        line = format!("{line} ({} is there but {problem})", shown.display());
                        passed_over.push(format!("{} {problem}", candidate.display()));
                    }
                }
            }
        }
        if !tried.contains(&line) {
            tried.push(line);
        }
    }
    Err(tried.join("\n"))
}

/// The files that were taken from a folder. While one is loaded, the loader gives it for its soname, though it may not
/// be on the loader's path.
fn taken() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    static TAKEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    TAKEN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Place {
    fn candidates(&self, soname: &str, symbol: &CStr) -> Vec<PathBuf> {
        match self {
            Self::Folder(folder) => Vec::from_iter(Some(folder.join(soname)).filter(|file| file.exists())),
            Self::Loader => {
                // Only the loader knows of run paths, and of what another gem has loaded.
                let choice = loader::open(soname).ok().and_then(|library| loader::file_of(&library, symbol));
                choice.filter(|file| !taken().contains(file)).into_iter().chain(loader::files(soname)).collect()
            }
            Self::Unset(_) => Vec::new(),
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Folder(folder) => write!(f, "{}", folder.display()),
            Self::Loader => f.write_str("the dynamic loader's path"),
            Self::Unset(name) => write!(f, "{name}, which is not set"),
        }
    }
}

fn places(wheel: &str) -> Vec<Place> {
    let toolkit = |prefix: PathBuf| {
        let targets = children(&prefix.join("targets"), env::consts::ARCH).into_iter().map(|target| target.join("lib"));
        [prefix.join("lib64"), prefix.join("lib")].into_iter().chain(targets).map(Place::Folder).collect()
    };
    let named = |name| variable(name).map_or_else(|| vec![Place::Unset(name)], toolkit);
    let wheels = |root: PathBuf| ["cu13", wheel].map(|name| Place::Folder(root.join("nvidia").join(name).join("lib")));

    let mut places = Vec::from_iter(["CUDA_HOME", "CUDA_PATH"].into_iter().flat_map(named));
    places.push(Place::Loader);
    places.extend(named("CONDA_PREFIX"));
    places.push(Place::Folder("/usr/local/cuda/lib64".into()));
    places.extend(own_folder().into_iter().chain(pip_folders()).flat_map(wheels));
    places
}

/// The per-user folder that the gem's installer unpacks wheels into.
pub fn own_folder() -> Option<PathBuf> {
    let data = variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(".local/share")))?;
    Some(data.join("cuda_graph"))
}

pub(crate) fn pip_folders() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let pythons = env::split_paths(&path).filter(|bin| bin.join("python3").exists());
    let prefixes = ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONUSERBASE"]
        .into_iter()
        .filter_map(variable)
        .chain(variable("HOME").map(|home| home.join(".local")))
        .chain(pythons.filter_map(|bin| bin.parent().map(Path::to_owned)))
        .chain(["/usr/local".into()]);
    let mut folders: Vec<_> = variable("PYTHONPATH").iter().flat_map(env::split_paths).collect();
    folders.retain(|folder| folder.is_absolute());
    let libraries = prefixes.flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]);
    for python in libraries.flat_map(|library| children(&library, "python3")) {
        for packages in ["site-packages", "dist-packages"].map(|name| python.join(name)) {
            if packages.is_dir() && !folders.contains(&packages) {
                folders.push(packages);
            }
        }
    }
    folders
}

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(crate) fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let named = entries.filter(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn load(path: &Path, wanted: &Wanted, major: u32) -> Result<Found, String> {
    if loader::is_stub(path) {
        return Err("is a stub, which is only for linking".to_owned());
    }
    let open_companions = |file: &Path| {
        let Some(prefix) = wanted.companion else { return };
        for companion in children(&file.with_file_name(""), &format!("{prefix}.so.{major}")) {
            // It has to stay loaded for as long as the library that uses it, which is for ever.
            std::mem::forget(loader::open(&companion));
        }
    };
    open_companions(path);
    let library = loader::open(path).map_err(|problem| format!("does not load: {problem}"))?;
    let file = loader::file_of(&library, wanted.symbol).ok_or_else(|| format!("has no {:?}", wanted.symbol))?;
    open_companions(&file);
    Ok(Found { library, file })
}
