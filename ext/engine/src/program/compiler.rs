//! Calling NVRTC or nvcc, and their failures as errors.

use nvrtc::{Compiler, Frontend, Nvcc, Output, Source};

use super::toolchain::{self, Tool};
use super::{Destination, advice};
use crate::architecture::Target;
use crate::{Error, Result};

pub(super) fn compile<'a>(
    source: &Source,
    instances: impl IntoIterator<Item = &'a str>,
    destination: &Destination,
) -> Result<Output> {
    let instances = Vec::from_iter(instances);
    let (name, target) = (&source.name, target(source, destination));
    let what = if instances.is_empty() { name.clone() } else { format!("{} in {name}", instances.join(", ")) };
    let output = match source.frontend {
        Frontend::Nvrtc => {
            let (nvrtc, architecture) = choose::<Compiler>(source, destination)?;
            let compiled = nvrtc.compile(source, &architecture, &instances);
            compiled.map_err(|error| failure(error, &what, source, |log| advice::for_nvrtc(nvrtc, source, target, log)))
        }
        Frontend::Nvcc => {
            let (nvcc, architecture) = choose::<Nvcc>(source, destination)?;
            let compiled = nvcc.compile(source, &architecture, &instances);
            compiled.map_err(|error| failure(error, &what, source, |log| advice::for_nvcc(nvcc, source, target, log)))
        }
    }?;
    if output.ptx.is_empty() {
        let message = format!("{name} compiled to no PTX; leave out options such as -dlto that ask for another output");
        return Err(Error::Compile { message, log: output.log });
    }
    Ok(output)
}

/// The cubin of a changed copy of the PTX that nvcc made of `source`.
pub(super) fn assemble(source: &Source, ptx: &str, destination: &Destination) -> Result<Vec<u8>> {
    let (nvcc, architecture) = choose::<Nvcc>(source, destination)?;
    nvcc.assemble(source, &architecture, ptx).map_err(|error| failure(error, &source.name, source, |_| None))
}

fn target(source: &Source, destination: &Destination) -> Target {
    source.architecture().and_then(|named| Target::parse(&named).ok()).unwrap_or(destination.capability().target())
}

/// The compiler, and what it is to compile for unless the options say.
fn choose<T: Tool>(source: &Source, destination: &Destination) -> Result<(&'static T, String)> {
    let (card, is_named) = (destination.capability(), source.architecture().is_some());
    let check = |compiler: &T| if is_named { Ok(()) } else { check_card(compiler, source, destination) };
    let compiler = toolchain::compiler(destination.cuda_major, target(source, destination), check)?;
    Ok((compiler, toolchain::nearest(compiler, card).unwrap_or(card).target().to_string()))
}

/// `what` is the source's name, or that of an instance in it.
fn failure(error: nvrtc::Error, what: &str, source: &Source, advice: impl Fn(&str) -> Option<String>) -> Error {
    let message = format!("{} cannot be compiled: {error}", source.name);
    match error {
        nvrtc::Error::Rejected { status, log, ptx } => {
            let cause = if log.trim().is_empty() { status.as_str() } else { log.trim_end() };
            let lines = assembler_lines(source, &log, &ptx).unwrap_or_default();
            let advice = advice(&log).map(|advice| format!("\n{advice}")).unwrap_or_default();
            Error::Compile { message: format!("{what} did not compile\n{lines}{cause}{advice}"), log }
        }
        nvrtc::Error::Nul(_) => {
            Error::Argument(format!("{message} (is it binary, UTF-32, or UTF-16 with no byte order mark?)"))
        }
        nvrtc::Error::Unusable(_) => Error::Argument(message),
        _ => Error::Compile { message, log: error.to_string() },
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

/// The [`carrier`] of `module`, with none of a user's options. Without a `target` it is for the card.
pub(super) fn carrier_source(name: &str, module: &ptx::Module, target: Option<Target>) -> Source {
    Source {
        name: name.to_owned(),
        text: carrier(&module.to_fragment()).into(),
        options: Vec::from_iter(target.map(|target| format!("--gpu-architecture={target}").into())),
        headers: Vec::new(),
        frontend: Frontend::Nvrtc,
    }
}

fn check_card<T: Tool>(compiler: &T, source: &Source, destination: &Destination) -> Result<()> {
    let (card, (major, minor)) = (destination.capability(), compiler.version());
    let Some(oldest) = toolchain::capabilities(compiler).min().filter(|oldest| *oldest > card) else { return Ok(()) };
    // NVIDIA has no wheel of an nvcc before 13.
    let fetch = match source.frontend {
        Frontend::Nvrtc => format!("Run `cuda_graph setup --arch {}` to fetch one, or set", card.target()),
        Frontend::Nvcc => "Set".to_owned(),
    };
    let message = format!(
        "{} cannot be compiled for {}, of compute capability {card}: {} {major}.{minor} begins at {}, and no other \
         that suits the card was found. {fetch} CUDA_HOME to an older CUDA toolkit",
        source.name,
        destination.card.name,
        T::NAME,
        oldest.target(),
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
