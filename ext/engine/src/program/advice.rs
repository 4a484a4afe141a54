//! What to do about a compilation that failed, going by the compiler's log.

use nvrtc::{Compiler, Nvcc, Source};

use super::toolchain::{self, Tool};
use crate::architecture::Target;

const WHOLE_PROGRAMS: &str = "pass compiler: :nvcc (--nvcc to the cuda_graph command), which takes whole programs";

pub(super) fn for_nvrtc(compiler: &Compiler, source: &Source, target: Target, log: &str) -> Option<String> {
    if let Some(advice) = for_either(compiler, source, target, log) {
        return Some(advice);
    }
    if log.contains("invalid character in input line") {
        return Some("If that file is UTF-32, or UTF-16 with no byte order mark, save it as UTF-8".to_owned());
    }
    if log.contains("allowed in JIT mode") {
        return Some(format!(
            "NVRTC compiles no host code. Mark each kernel __global__ and each function that it calls __device__, and \
             leave out the rest, such as main; or {WHOLE_PROGRAMS}"
        ));
    }
    let Some(wanted) = log.split_once("cannot open source file \"").and_then(|(_, rest)| rest.split('"').next()) else {
        let lacks_std = log.contains("namespace \"std\" has no member");
        return lacks_std
            .then(|| format!("NVRTC has only part of the standard library; for the rest, {WHOLE_PROGRAMS}"));
    };
    if compiler.version < (12, 5) && log.lines().any(|line| line.contains("/cub/") && line.contains("cannot open")) {
        return Some("NVRTC cannot compile the CUB of a toolkit before 12.5; set CUDA_HOME to a later one".to_owned());
    }
    let missing = nvrtc::headers::missing(&compiler.includes);
    if wanted.starts_with("curand") {
        Some(for_header(wanted))
    } else if is_for_the_host(wanted) {
        Some(format!("{wanted} is for host code, which NVRTC does not compile. Leave it out, or {WHOLE_PROGRAMS}"))
    } else if missing.is_empty() {
        Some(format!("{}. If it is for host code, {WHOLE_PROGRAMS}", for_header(wanted)))
    } else {
        let (file, missing) = (compiler.file.display(), missing.join(", "));
        Some(format!(
            "Some of CUDA's headers ({missing}) are not installed with {file}. Run `cuda_graph setup` to fetch them"
        ))
    }
}

pub(super) fn for_nvcc(nvcc: &Nvcc, source: &Source, target: Target, log: &str) -> Option<String> {
    if let Some(advice) = for_either(nvcc, source, target, log) {
        return Some(advice);
    }
    if log.contains("host compiler properties") {
        return Some(
            "nvcc needs the host's C++ compiler; on Debian or Ubuntu, run: sudo apt-get install g++".to_owned(),
        );
    }
    if log.contains("unsupported GNU version") {
        return Some("Name a g++ that this nvcc supports, as in options: [\"-ccbin=g++-13\"]".to_owned());
    }
    let (_, wanted) = log.split_once(": No such file or directory")?.0.rsplit_once("fatal error: ")?;
    Some(for_header(wanted))
}

fn for_either<T: Tool>(compiler: &T, source: &Source, target: Target, log: &str) -> Option<String> {
    if source.text.ends_with(b".cu") && !source.text.contains(&b'\n') {
        return Some("CudaGraph.compile takes the source itself; give a file's path to CudaGraph.load".to_owned());
    }
    let is_about_target = log.contains("--gpu-architecture") || log.contains("gpu architecture");
    let (major, minor) = compiler.version();
    (is_about_target && !toolchain::knows(compiler, target))
        .then(|| format!("{} {major}.{minor} does not know {target}; try `{} --arch {target}`", T::NAME, T::SETUP))
}

fn for_header(wanted: &str) -> String {
    match ["curand", "cublas"].into_iter().find(|library| wanted.starts_with(library)) {
        Some(library) => format!("Run `cuda_graph setup --{library}` to fetch {wanted}"),
        None => format!("Give the folder of {wanted} as options: [\"-I/that/folder\"], or its text in headers:"),
    }
}

/// C++'s own headers have no extension, and neither have libcu++'s.
fn is_for_the_host(header: &str) -> bool {
    const STARTS: [&str; 8] = ["sys/", "unistd.h", "pthread.h", "omp.h", "errno.h", "ctype.h", "fcntl.h", "cublas"];
    !header.contains(['.', '/']) || STARTS.iter().any(|start| header.starts_with(start))
}
