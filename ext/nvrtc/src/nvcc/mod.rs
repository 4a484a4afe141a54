//! Compiling whole programs with nvcc, which keeps their device code.
//!
//! nvcc starts its own tools through a shell, and does not escape what it passes on. So no text of the user's is on
//! its command line unless it is plain: the source is copied into a [`Workspace`], and paths and macros reach the
//! preprocessor in a response file.

mod options;
mod process;
mod search;
mod workspace;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use options::Options;
use workspace::Workspace;

use crate::cache::{self, Key};
use crate::{Error, Output, Source, cancel, includes};

/// The variables through which nvcc and the host's compiler take options.
const ENVIRONMENT: [&str; 7] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "CUDAFE_FLAGS",
    "PTXAS_FLAGS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
];
/// With a number after it, a variable that points at a template instance, so that the PTX shows its symbol.
const INSTANCE: &str = "__nv_cuda_graph_instance";

pub struct Nvcc {
    pub file: PathBuf,
    /// The CUDA release, major and minor.
    pub version: (u32, u32),
    /// What it compiles for: 90 for `sm_90`.
    pub architectures: Vec<u32>,
    /// The folders of CUDA's headers.
    includes: Vec<PathBuf>,
}

impl Nvcc {
    /// As [`crate::Compiler::compile`].
    pub fn compile(&self, source: &Source, architecture: &str, instances: &[&str]) -> Result<Output, Error> {
        let options = self.options(source, architecture)?;
        self.cached(source, &options, instances, |workspace| {
            // The file's name is the one that NVRTC gives to such a line.
            let pointer = |(index, name)| {
                format!("#line 1 \"__nv_name_map\"\n__device__ void* {INSTANCE}{index} = (void*) {name};\n")
            };
            let ending: String = instances.iter().enumerate().map(pointer).collect();
            let inputs = workspace.write_source(source, &options, &ending)?;
            let mut log = self.run(workspace, "--ptx", &options, &inputs, &workspace.ptx())?;
            let mut ptx = workspace.read_text(&workspace.ptx());
            let symbols = (0..instances.len()).filter_map(|index| take_instance(&mut ptx, index)).collect();
            let assembled = self.cubin(workspace, source, &options, &ptx)?;
            log += &assembled.log;
            Ok(Output { ptx, log, symbols, dependencies: workspace.dependencies()?, ..assembled })
        })
    }

    /// The cubin of `ptx`, a changed copy of what `source` gave, from the same assembler with the same options. It is
    /// empty if they name a virtual architecture.
    pub fn assemble(&self, source: &Source, architecture: &str, ptx: &str) -> Result<Vec<u8>, Error> {
        let options = self.options(source, architecture)?;
        let task = ("assemble", blake3::hash(ptx.as_bytes()));
        Ok(self.cached(source, &options, task, |workspace| self.cubin(workspace, source, &options, ptx))?.cubin)
    }

    fn options(&self, source: &Source, architecture: &str) -> Result<Options, Error> {
        Options::new(source, architecture, crate::headers::curand_elsewhere(&self.includes, self.version.0))
    }

    fn cached(
        &self,
        source: &Source,
        options: &Options,
        task: impl std::fmt::Debug,
        compile: impl FnOnce(&Workspace) -> Result<Output, Error>,
    ) -> Result<Output, Error> {
        let files = includes::find(source, &self.includes);
        let host = Self::host_compiler().and_then(|file| cache::identity(&file));
        let key = Key::of_compilation(&self.file, source, &files, (options, task, host, ENVIRONMENT.map(env::var_os)));
        cache::fetch(key, source, &files, &self.includes, || cancel::watching(|| compile(&Workspace::new()?)))
    }

    fn cubin(&self, workspace: &Workspace, source: &Source, options: &Options, ptx: &str) -> Result<Output, Error> {
        if source.architecture().is_some_and(|name| name.starts_with("compute_")) {
            return Ok(Output::default());
        }
        std::fs::write(workspace.ptx(), ptx)?;
        let log = self.run(workspace, "--cubin", options, &[workspace.ptx().into()], &workspace.cubin())?;
        Ok(Output { cubin: std::fs::read(workspace.cubin())?, log, ..Output::default() })
    }

    /// Returns the warnings.
    fn run(
        &self,
        workspace: &Workspace,
        phase: &str,
        options: &Options,
        inputs: &[OsString],
        output: &Path,
    ) -> Result<String, Error> {
        let mut command = Command::new(&self.file);
        command.arg(phase).args(inputs).arg("-o").arg(output).args(&options.nvcc).env("TMPDIR", workspace.path());
        let status = process::run(command, &workspace.log())?;
        let log = workspace.read_log();
        if status.is_none_or(|status| status.success()) && output.exists() {
            return Ok(log);
        }
        let status = status.filter(|status| !status.success());
        let status = status.map_or("nvcc wrote no output".to_owned(), |status| format!("nvcc ended with {status}"));
        Err(Error::Rejected { status, log, ptx: workspace.read_text(&workspace.ptx()) })
    }
}

/// Takes out the initializer of an [`INSTANCE`], since taking a kernel's address calls for the device runtime.
fn take_instance(ptx: &mut String, index: usize) -> Option<String> {
    let variable = format!(" {INSTANCE}{index}");
    let start = ptx.find(&format!("{variable} = "))? + variable.len();
    let end = start + ptx[start..].find(';')?;
    Some(ptx.drain(start..end).as_str().trim_start_matches([' ', '=']).to_owned())
}

/// Whether a shell takes `path` as it is between double quotes, which is how nvcc writes one.
fn is_quotable(path: &Path) -> bool {
    !path.as_os_str().as_encoded_bytes().iter().any(|byte| b"$`\"\\\n".contains(byte))
}
