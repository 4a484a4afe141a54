//! Compiling ahead of time, to a cubin or to PTX that holds chosen instances of templates.
//!
//! A symbol gives one spelling of an instance, such as `sum<unsigned int, 2>`. With no compiler, nothing can tell that
//! `sum<unsigned>` means the same. So the image keeps each other spelling as an alias: a variable of one byte, whose
//! name holds both in hexadecimal.

use nvrtc::Source;

use super::image::Code;
use super::{Destination, compiler, is_same_name};
use crate::Result;
use crate::architecture::Format;

/// A name that begins with `__nv_` is not listed among a program's variables.
const ALIAS: &str = "__nv_cuda_graph_alias_";

/// The image, and the compiler's warnings.
pub fn compile(
    source: &Source,
    instances: &[String],
    format: Format,
    destination: &Destination,
) -> Result<(Vec<u8>, String)> {
    let compile = |source: &Source| compiler::compile(source, instances.iter().map(String::as_str), destination);
    let mut output = compile(source)?;
    let mut aliases: Vec<_> = instances.iter().zip(&output.symbols).filter_map(|(name, it)| alias(name, it)).collect();
    aliases.sort_unstable();
    aliases.dedup();
    if !aliases.is_empty() {
        let text = [&source.text, b"\n\n".as_slice(), aliases.concat().as_bytes()].concat();
        output = compile(&Source { text, ..source.clone() })?;
    }
    let image = match format {
        Format::Ptx => Code::ptx(destination.backdate(&output.ptx).as_bytes()).bytes,
        Format::Cubin if output.cubin.is_empty() => {
            bail!(Argument, "{} compiled to no cubin, since its options name a virtual architecture", source.name)
        }
        Format::Cubin => output.cubin,
    };
    Ok((image, output.log))
}

/// The kernel's own name, if `name` is an alias among a program's `variables`.
pub(super) fn resolve_alias(variables: &[String], name: &str) -> Option<String> {
    let mut aliases = variables.iter().filter_map(|symbol| symbol.strip_prefix(ALIAS)?.split_once('_'));
    let (_, own) = aliases.find(|(alias, _)| from_hex(alias).is_some_and(|alias| is_same_name(&alias, name)))?;
    from_hex(own)
}

/// Its definition, unless `name` is the symbol's own spelling.
fn alias(name: &str, symbol: &str) -> Option<String> {
    let own = ptx::demangle(symbol);
    (!is_same_name(&own, name)).then(|| format!("__device__ char {ALIAS}{}_{};\n", to_hex(name), to_hex(&own)))
}

fn to_hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}

fn from_hex(digits: &str) -> Option<String> {
    let byte = |start| u8::from_str_radix(digits.get(start..start + 2)?, 16).ok();
    String::from_utf8((0..digits.len()).step_by(2).map(byte).collect::<Option<_>>()?).ok()
}
