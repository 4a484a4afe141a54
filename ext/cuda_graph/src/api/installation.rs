//! What is installed on this machine, for the `cuda_graph` command. Nothing here starts a back end.

use std::path::{Path, PathBuf};

use engine::architecture::Target;
use engine::{Error, toolchain};
use magnus::{Ruby, Value};
use nvrtc::search::{self, Wanted};
use nvrtc::{Cache, Compiler, Nvcc, headers};

use crate::convert;
use crate::define::{Defined, Modules};
use crate::error::Result;

pub fn init(modules: Modules) -> Defined {
    functions!(modules;
        driver_release(), newest_cuda_major(target), find_nvrtc(newest_major), find_nvrtc_for(newest_major, target),
        find_nvcc_for(newest_major, target), host_compiler(), find_cublas(newest_major), find_nccl(),
        library_folder(), cache_folder(),
    )
}

fn driver_release(_: &Ruby) -> Result<Option<(u32, u32)>> {
    Ok(cuda::driver_release())
}

fn target(name: Value) -> Result<Target> {
    Ok(Target::parse(&convert::text(name, "the target")?)?)
}

fn newest_cuda_major(_: &Ruby, name: Value) -> Result<u32> {
    Ok(target(name)?.capability.newest_cuda_major())
}

/// The first NVRTC, whatever the card. The error lists the places tried.
fn find_nvrtc(ruby: &Ruby, newest_major: u32) -> Result<Value> {
    let nvrtc = Compiler::find(newest_major, |_| None).map_err(Error::LibraryNotFound)?;
    Ok(describe(ruby, nvrtc, None))
}

/// The NVRTC that would compile for a target.
fn find_nvrtc_for(ruby: &Ruby, newest_major: u32, name: Value) -> Result<Value> {
    let target = target(name)?;
    let nvrtc = toolchain::search(newest_major, target).map_err(Error::LibraryNotFound)?;
    let output = output(&nvrtc, target);
    Ok(describe(ruby, nvrtc, output))
}

/// The nvcc that would compile for a target: its file, its version, and what it would compile for.
fn find_nvcc_for(_: &Ruby, newest_major: u32, name: Value) -> Result<(String, (u32, u32), Option<String>)> {
    let target = target(name)?;
    let nvcc: Nvcc = toolchain::search(newest_major, target).map_err(Error::LibraryNotFound)?;
    Ok((shown(&nvcc.file), nvcc.version, output(&nvcc, target).map(|target| target.to_string())))
}

fn host_compiler(_: &Ruby) -> Result<Option<String>> {
    Ok(Nvcc::host_compiler().map(|file| shown(&file)))
}

fn output(compiler: &impl toolchain::Tool, target: Target) -> Option<Target> {
    let nearest = toolchain::nearest(compiler, target.capability).map(|capability| capability.target());
    if toolchain::knows(compiler, target) { Some(target) } else { nearest }
}

/// Its file, its version, the folders of its headers, the headers that they lack, the libraries that were passed over,
/// and what it would compile for.
fn describe(ruby: &Ruby, nvrtc: Compiler, output: Option<Target>) -> Value {
    let folders: Vec<_> = nvrtc.includes.iter().map(|folder| shown(folder)).collect();
    let (missing, output) = (headers::missing(&nvrtc.includes), output.map(|target| target.to_string()));
    ruby.into_value((shown(&nvrtc.file), nvrtc.version, folders, missing, nvrtc.passed_over, output))
}

/// Its file. The error lists the places tried.
fn find_cublas(_: &Ruby, newest_major: u32) -> Result<String> {
    let wanted = Wanted::cublas(newest_major);
    Ok(shown(&search::open(&wanted).map_err(Error::LibraryNotFound)?.file))
}

/// Its file and its version. The error lists the places tried.
fn find_nccl(_: &Ruby) -> Result<(String, String)> {
    let (file, version) = cuda::nccl::find().map_err(Error::LibraryNotFound)?;
    Ok((shown(&file), version))
}

fn library_folder(_: &Ruby) -> Result<Option<PathBuf>> {
    Ok(search::own_folder())
}

fn cache_folder(_: &Ruby) -> Result<Option<PathBuf>> {
    Ok(Cache::from_environment().map(|cache| cache.folder))
}

fn shown(path: &Path) -> String {
    path.display().to_string()
}
