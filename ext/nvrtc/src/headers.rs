//! Where CUDA's headers are, given where NVRTC is.

use std::path::{Path, PathBuf};

use crate::search::{children, own_folder};

/// One header from each of the packages that kernels commonly need. Any of them can be installed alone.
const LANDMARKS: [&str; 4] = ["cuda_fp16.h", "cooperative_groups.h", "crt/host_defines.h", "cub/version.cuh"];

/// The header of cuRAND's device functions, which few kernels need.
const CURAND: &str = "curand_kernel.h";

/// The folders that belong to the libraries in `folder`. If they lack a package, the installer's follow them.
pub(crate) fn folders(folder: &Path, major: u32) -> Vec<PathBuf> {
    let mut folders = beside(folder);
    if !missing(&folders).is_empty() {
        let extra: Vec<_> = installed(major).into_iter().filter(|extra| !folders.contains(extra)).collect();
        folders.extend(extra);
    }
    folders.extend(curand_elsewhere(&folders, major));
    folders
}

/// The installer's folder of cuRAND's headers, if none of `folders` has them.
pub(crate) fn curand_elsewhere(folders: &[PathBuf], major: u32) -> Option<PathBuf> {
    let has_curand = |folder: &PathBuf| folder.join(CURAND).exists();
    if folders.iter().any(has_curand) { None } else { installed(major).into_iter().find(has_curand) }
}

fn installed(major: u32) -> Vec<PathBuf> {
    let package = if major == 12 { "cuda_nvrtc".to_owned() } else { format!("cu{major}") };
    own_folder().map(|own| beside(&own.join("nvidia").join(package).join("lib"))).unwrap_or_default()
}

/// The landmarks that are in none of `folders`.
pub fn missing(folders: &[PathBuf]) -> Vec<&'static str> {
    LANDMARKS.into_iter().filter(|name| !folders.iter().any(|folder| folder.join(name).exists())).collect()
}

pub(crate) fn beside(folder: &Path) -> Vec<PathBuf> {
    let Some(parent) = folder.parent() else { return Vec::new() };
    // Debian puts libraries one level down, in lib/x86_64-linux-gnu.
    let prefix = parent.parent().filter(|_| parent.ends_with("lib")).unwrap_or(parent);
    let mut candidates = vec![prefix.join("include")];
    candidates.extend(children(&prefix.join("targets"), "").iter().map(|target| target.join("include")));
    if let Some(wheels) = prefix.parent().filter(|wheels| wheels.ends_with("nvidia") && prefix.ends_with("cuda_nvrtc"))
    {
        candidates
            .extend(["cuda_runtime", "cuda_nvcc", "cuda_cccl", "curand"].map(|name| wheels.join(name).join("include")));
    }
    let with_cccl = candidates.into_iter().flat_map(|folder| [folder.join("cccl"), folder]);
    with_cccl.filter(|folder| folder.is_dir()).collect()
}
