//! Where nvcc is installed.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use super::{Nvcc, is_quotable, process};
use crate::headers;
use crate::library::OLDEST;
use crate::search::{own_folder, pip_folders, variable};

impl Nvcc {
    /// As [`crate::Compiler::find`].
    pub fn find(newest_major: u32, objection: impl Fn(&Self) -> Option<String>) -> Result<Self, String> {
        let (mut tried, mut seen) = (Vec::new(), HashSet::new());
        for (place, folders) in places() {
            let mut line = format!("  {place}");
            let files = folders.iter().map(|folder| folder.join("nvcc")).filter(|file| file.is_file());
            for file in files.map(resolved).filter(|file| seen.insert(file.clone())) {
                let problem = match Self::open(&file, newest_major) {
                    Ok(nvcc) => match objection(&nvcc) {
                        Some(it) => format!("is release {}.{}, which {it}", nvcc.version.0, nvcc.version.1),
                        None => return Ok(nvcc),
                    },
                    Err(problem) => problem,
                };
                line = format!("{line} ({} is there but {problem})", file.display());
            }
            if !tried.contains(&line) {
                tried.push(line);
            }
        }
        Err(tried.join("\n"))
    }

    /// The C++ compiler that nvcc preprocesses with, unless an option names another.
    pub fn host_compiler() -> Option<PathBuf> {
        variable("NVCC_CCBIN").or_else(|| path().into_iter().map(|folder| folder.join("g++")).find(|it| it.is_file()))
    }

    fn open(file: &Path, newest_major: u32) -> Result<Self, String> {
        if !is_quotable(file) {
            return Err("cannot run from a path that has $, `, \" or \\ in it".to_owned());
        }
        let ask = |option| process::answer(file, option).map_err(|error| format!("does not run: {error}"));
        let version @ (major, minor) = release(&ask("--version")?).ok_or("does not say what release it is")?;
        if version < OLDEST {
            return Err(format!(
                "is release {major}.{minor}, which is too old: {}.{} or later is needed",
                OLDEST.0, OLDEST.1
            ));
        }
        if major > newest_major {
            return Err(format!("needs a driver and a card that CUDA {major} supports"));
        }
        let architectures =
            ask("--list-gpu-code")?.lines().filter_map(|name| name.strip_prefix("sm_")?.parse().ok()).collect();
        Ok(Self { file: file.into(), version, architectures, includes: headers::beside(&file.with_file_name("")) })
    }
}

/// Each place's name, and its folders.
fn places() -> Vec<(String, Vec<PathBuf>)> {
    let folder = |folder: PathBuf| (folder.display().to_string(), vec![folder]);
    let named =
        |name| variable(name).map_or((format!("{name}, which is not set"), Vec::new()), |it| folder(it.join("bin")));
    let mut places = vec![named("CUDA_HOME"), named("CUDA_PATH"), ("PATH".to_owned(), path()), named("CONDA_PREFIX")];
    places.push(folder("/usr/local/cuda/bin".into()));
    places.extend(own_folder().into_iter().chain(pip_folders()).map(|root| folder(root.join("nvidia/cu13/bin"))));
    places
}

fn path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute()).collect()
}

/// nvcc finds its tools by the path that it was run by. A link to another program, such as ccache, must keep its name.
fn resolved(file: PathBuf) -> PathBuf {
    file.canonicalize().ok().filter(|real| real.ends_with("nvcc")).unwrap_or(file)
}

/// From "Cuda compilation tools, release 13.0, V13.0.88".
fn release(banner: &str) -> Option<(u32, u32)> {
    let (major, minor) = banner.split_once("release ")?.1.split(',').next()?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}
