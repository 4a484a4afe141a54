//! NVRTC, and its failures as errors.

use nvrtc::{Compiler, Output, Source};

use super::{Destination, toolchain};
use crate::architecture::Target;
use crate::{Error, Result};

pub(super) fn compile(source: &Source, instance: Option<&str>, destination: &Destination) -> Result<Output> {
    let (name, card, named) = (&source.name, destination.capability(), source.architecture());
    let target = named.as_deref().and_then(|named| Target::parse(named).ok()).unwrap_or(card.target());
    let check = |compiler: &Compiler| if named.is_some() { Ok(()) } else { check_card(compiler, source, destination) };
    let compiler = toolchain::compiler(destination.cuda_major, target, check)?;
    let architecture = toolchain::nearest(compiler, card).unwrap_or(card).target().to_string();
    match compiler.compile(source, &architecture, instance) {
        Ok(output) if output.ptx.is_empty() => {
            let message =
                format!("{name} compiled to no PTX; leave out options such as -dlto that ask for another output");
            Err(Error::Compile { message, log: output.log })
        }
        Ok(output) => Ok(output),
        Err(nvrtc::Error::Rejected { status, log, ptx }) => {
            let cause = if log.trim().is_empty() { status.as_str() } else { log.trim_end() };
            let what = instance.map_or_else(|| name.clone(), |instance| format!("{instance} in {name}"));
            let lines = assembler_lines(source, &log, &ptx).unwrap_or_default();
            let message = format!("{what} did not compile\n{lines}{cause}{}", advice(compiler, source, target, &log));
            Err(Error::Compile { message, log })
        }
        Err(error @ nvrtc::Error::LineEnds(_)) => {
            Err(Error::Compile { message: format!("{name} cannot be compiled: {error}"), log: error.to_string() })
        }
        Err(error) => {
            let causes = "is it binary, UTF-32, or UTF-16 with no byte order mark?";
            bail!(Argument, "{name} cannot be compiled: {error} ({causes})")
        }
    }
}

/// Source that has NVRTC assemble a fragment of PTX. NVRTC takes no PTX, but it pastes the text of an `asm` into its
/// own, so the fragment rides in one that closes the kernel around it.
pub(super) fn carrier(fragment: &str) -> String {
    format!(
        "extern \"C\" __global__ void cuda_graph_carrier() {{\n\
         asm volatile(R\"cuda_graph(ret; }}\n{fragment}.func cuda_graph_carrier_end() {{)cuda_graph\");\n}}\n"
    )
}

fn check_card(compiler: &Compiler, source: &Source, destination: &Destination) -> Result<()> {
    let (card, (major, minor)) = (destination.capability(), compiler.version);
    let Some(oldest) = toolchain::capabilities(compiler).min().filter(|oldest| *oldest > card) else { return Ok(()) };
    let message = format!(
        "{} cannot be compiled for {}, of compute capability {card}: NVRTC {major}.{minor} begins at {}, and no other \
         that suits the card was found. Run `cuda_graph setup --arch {}` to fetch one, or set CUDA_HOME to an older \
         CUDA toolkit",
        source.name,
        destination.card.name,
        oldest.target(),
        card.target()
    );
    Err(destination.error(Some(oldest.target().to_string()), message))
}

/// The assembler, which is what refuses a bad `asm`, counts lines of PTX. This finds the user's line for the first.
fn assembler_lines(source: &Source, log: &str, ptx: &str) -> Option<String> {
    let mut errors = log.lines().filter_map(|line| line.split_once("ptx input, line ")?.1.split_once("; "));
    let (line, problem) = errors.find(|(_, problem)| !problem.starts_with("warning"))?;
    let before: Vec<_> = ptx.lines().take(line.parse().ok()?).collect();
    let location = before.iter().rev().find_map(|line| line.trim_start().strip_prefix(".loc"))?;
    let mut numbers = location.split_whitespace();
    let (file, line) = (numbers.next()?, numbers.next()?.parse::<usize>().ok()?);
    let files: String = ptx.split_inclusive('\n').filter(|line| line.trim_start().starts_with(".file")).collect();
    let path = ptx::parse(&format!(".version 8.0\n{files}")).ok()?.files.get(&file.parse().ok()?)?.path();
    let problem = problem.split_once(": ")?.1;
    if !std::path::Path::new(&path).ends_with(source.name.trim_start_matches("./")) {
        return Some(format!("{path}({line}): error: {problem}\n"));
    }
    Some(format!("{}({line}): error: {problem}\n{}", source.name, quote(&source.text, line)))
}

/// A line of `text`, indented as NVRTC shows one.
pub(super) fn quote(text: &[u8], line: usize) -> String {
    const MAX_BYTES: usize = 200;
    let found = line.checked_sub(1).and_then(|index| text.split(|byte| *byte == b'\n').nth(index));
    let shown = found.map(|line| String::from_utf8_lossy(&line[..line.len().min(MAX_BYTES)]));
    shown.map(|line| format!("  {}\n", line.trim())).unwrap_or_default()
}

fn advice(compiler: &Compiler, source: &Source, target: Target, log: &str) -> String {
    const STANDARD: [&str; 10] =
        ["assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string", "type_traits"];
    if source.text.ends_with(b".cu") && !source.text.contains(&b'\n') {
        return "\nCudaGraph.compile takes the source itself; give a file's path to CudaGraph.load".to_owned();
    }
    if log.contains("--gpu-architecture") && !toolchain::knows(compiler, target) {
        let (major, minor) = compiler.version;
        return format!("\nNVRTC {major}.{minor} does not know {target}; try `cuda_graph setup --arch {target}`");
    }
    if log.contains("invalid character in input line") {
        return "\nIf that file is UTF-32, or UTF-16 with no byte order mark, save it as UTF-8".to_owned();
    }
    if log.contains("host functions are not allowed") {
        return "\nMark each kernel __global__ and each function that it calls __device__, and leave out host code \
                such as main"
            .to_owned();
    }
    let Some(wanted) = log.split_once("cannot open source file \"").and_then(|(_, rest)| rest.split('"').next()) else {
        return String::new();
    };
    if compiler.version < (12, 5) && log.lines().any(|line| line.contains("/cub/") && line.contains("cannot open")) {
        return "\nNVRTC cannot compile the CUB of a toolkit before 12.5; set CUDA_HOME to a later one".to_owned();
    }
    if STANDARD.contains(&wanted.trim_start_matches('c').trim_end_matches(".h")) {
        return "\nNVRTC has no standard headers. printf, assert, memcpy and the math functions need none; for the rest \
                use those in cuda/std, such as <cuda/std/cstdint>"
            .to_owned();
    }
    let missing = nvrtc::headers::missing(&compiler.includes);
    if missing.is_empty() {
        return String::new();
    }
    let (file, missing) = (compiler.file.display(), missing.join(", "));
    format!("\nSome of CUDA's headers ({missing}) are not installed with {file}. Run `cuda_graph setup` to fetch them")
}
