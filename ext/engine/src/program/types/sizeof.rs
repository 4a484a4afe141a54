//! The size of a type, as the compiler evaluates it.

use nvrtc::Source;

use crate::{Error, Program, Result};

const MAX_NAME_BYTES: usize = 4096;
/// All that a type's name needs besides letters and digits. With these it can neither end the declaration that it is
/// put in, nor begin a call, a body, a string, a comment or a directive.
const PUNCTUATION: &str = "_:<>,*[]- ";
/// The file name of the lines that are added to the source, and the variable that they define.
const PROBE: &str = "cuda_graph_sizeof";

impl Program {
    /// The bytes of the type `name`, as it is seen from the end of the source.
    pub fn sizeof(&self, name: &str) -> Result<u64> {
        check_name(name)?;
        let Some((source, _)) = self.source() else {
            bail!(
                Unsupported,
                "{} was loaded without its source, and only the compiler knows a type's size",
                self.name()
            );
        };
        if let Some(size) = self.0.types.sizes.lock().get(name) {
            return Ok(*size);
        }
        let probe = format!(
            "\n\n#line 1 \"{PROBE}\"\nusing {PROBE}_type = {name};\n\
             extern \"C\" {{ __device__ unsigned long long {PROBE} = sizeof({PROBE}_type); }}\n"
        );
        let source = Source { text: [&source.text, probe.as_bytes()].concat(), ..source.clone() };
        let module = self.compile_again(source, None, &format!("the size of {name}")).map_err(|error| {
            let complaint = if let Error::Compile { log, .. } = &error { complaint_about_probe(log) } else { None };
            complaint
                .map_or(error, |it| Error::Key(format!("{} has no complete type named {name} ({it})", self.name())))
        })?;
        let variable = module.globals().find(|(_, variable)| variable.name == PROBE);
        let Some(Ok((8, contents))) = variable.map(|(_, variable)| variable.lay_out()) else {
            bail!(Unsupported, "the compiler did not give the size of {name} in {}", self.name());
        };
        let mut bytes = [0; 8];
        contents.runs.iter().for_each(|(offset, run)| bytes[*offset as usize..][..run.len()].copy_from_slice(run));
        Ok(*self.0.types.sizes.lock().entry(name.to_owned()).or_insert(u64::from_le_bytes(bytes)))
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES {
        bail!(Argument, "a type's name cannot be blank, or longer than {MAX_NAME_BYTES} bytes");
    }
    match name.chars().find(|character| !character.is_alphanumeric() && !PUNCTUATION.contains(*character)) {
        Some(character) => {
            bail!(Argument, "a type's name cannot contain {character:?}; give such a type a name in the source")
        }
        None => Ok(()),
    }
}

/// The compiler's first error in the added lines.
fn complaint_about_probe(log: &str) -> Option<String> {
    let mut lines = log.lines().filter(|line| line.starts_with(PROBE));
    lines.find_map(|line| Some(line.split_once("error: ")?.1.replace(&format!("\"{PROBE}_type\" "), "")))
}
