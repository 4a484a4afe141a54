//! All that comes before loading: compiling, choosing code for the card, and reading its kernels. It needs no device.

use std::sync::Arc;

use nvrtc::{Frontend, Source};
use ptx::Signature;

use super::image::{self, Code, MAX_PARAMETER_BYTES, cubin};
use super::{Compiled, Destination, Preflight, compiler};
use crate::architecture::Format;
use crate::backend::Ptx;
use crate::{Error, Result};

/// What a program is made from.
pub enum Input {
    Source {
        source: Source,
        instance: Option<String>,
    },
    Ptx {
        name: String,
        text: Vec<u8>,
    },
    /// A cubin or a fatbin.
    Binary {
        name: String,
        bytes: Vec<u8>,
    },
    /// From a saved graph, which has an image for each of some cards.
    Saved {
        name: String,
        images: Vec<Compiled>,
    },
}

/// A program that has passed the preflight.
pub struct Build {
    pub(super) input: Arc<Input>,
    pub preflight: Preflight,
    /// The compiler's warnings.
    pub log: String,
    pub signatures: Vec<Signature>,
    /// For a GPU. Empty if the driver is to translate the PTX.
    pub(super) cubin: Vec<u8>,
    pub(super) ptx: Option<Ptx>,
    /// Whether `ptx` is what the cubin was made from. In a fatbin it may be for another target, and so other code.
    pub(super) is_ptx_exact: bool,
    /// The symbols of its `__device__` and `__constant__` variables.
    pub(super) variables: Vec<String>,
    /// The symbol of the template instance that was asked for.
    pub(super) instance: String,
    /// A digest of the included files.
    pub(super) files: Option<[u8; 32]>,
}

impl Input {
    pub fn name(&self) -> &str {
        match self {
            Self::Source { source: Source { name, .. }, .. }
            | Self::Ptx { name, .. }
            | Self::Binary { name, .. }
            | Self::Saved { name, .. } => name,
        }
    }
}

impl Build {
    pub fn new(input: Arc<Input>, destination: &Destination) -> Result<Self> {
        match &*input {
            Input::Source { source, instance } => {
                let output = compiler::compile(source, instance.as_deref(), destination)?;
                let build = Self::choose(input, Code::compiled(&output.ptx, output.cubin), destination)?;
                let instance = output.symbols.into_iter().next().unwrap_or_default();
                Ok(Self { log: output.log, instance, files: output.files, ..build })
            }
            Input::Ptx { text, .. } => Self::choose(input.clone(), vec![Code::ptx(text)], destination),
            Input::Binary { name, bytes } => Self::choose(input.clone(), image::unpack(name, bytes)?, destination),
            Input::Saved { name, images } => {
                Self::choose(input.clone(), best_image(name, images, destination)?, destination)
            }
        }
    }

    /// From a changed copy of the PTX that `input` gave. nvcc assembles it, but NVRTC takes no PTX.
    pub(super) fn from_ptx(input: Arc<Input>, text: &str, destination: &Destination) -> Result<Self> {
        let cubin = match &*input {
            Input::Source { source, .. } if source.frontend == Frontend::Nvcc => {
                compiler::assemble(source, text, destination)?
            }
            _ => Vec::new(),
        };
        Self::choose(input, Code::compiled(&destination.backdate(text), cubin), destination)
    }

    /// Whether a file that its source includes is known to have changed since the `earlier` build.
    pub(super) fn has_other_includes_than(&self, earlier: &Self) -> bool {
        self.files.zip(earlier.files).is_some_and(|(now, then)| now != then)
    }

    fn choose(input: Arc<Input>, mut codes: Vec<Code>, destination: &Destination) -> Result<Self> {
        let name = input.name();
        codes.retain(|code| code.format == Format::Ptx || !cubin::is_relocatable(&code.bytes));
        if codes.is_empty() {
            let log = "it holds only relocatable code".to_owned();
            let message = format!("{name} cannot be loaded: {log}. Build it without -rdc, or link it with nvcc -dlink");
            return Err(Error::Compile { message, log });
        }
        let (chosen, preflight) = destination.choose(name, &codes)?;
        let is_cubin = codes[chosen].format == Format::Cubin;
        let is_ptx_exact = !(is_cubin && matches!(*input, Input::Binary { .. }));
        let ptx = match (is_cubin, is_ptx_exact) {
            (false, _) => Some(parse(name, &codes[chosen])?),
            (true, true) => Some(parse(name, &codes[0])?),
            // A GPU would run the cubin whatever is wrong with this.
            (true, false) => destination.best(&codes, Format::Ptx).and_then(|index| parse(name, &codes[index]).ok()),
        };
        let cubin = if is_cubin { codes.swap_remove(chosen).bytes } else { Vec::new() };
        let (signatures, variables, ptx) = match ptx {
            Some(ptx) if is_ptx_exact => (ptx.module.signatures(), variables(&ptx.module), Some(ptx)),
            _ => {
                let mut contents = cubin::read(&cubin).map_err(|problem| image::damaged(name, problem))?;
                let ptx = ptx.filter(|ptx| adopt_types(&mut contents.signatures, &ptx.module));
                (contents.signatures, contents.variables, ptx)
            }
        };
        signatures.iter().try_for_each(|signature| check_parameters(name, signature))?;
        let (log, instance) = Default::default();
        Ok(Self { input, preflight, log, signatures, cubin, ptx, is_ptx_exact, variables, instance, files: None })
    }
}

/// A cubin stays with the PTX that it was made of, which is then known to be the code that runs.
fn best_image(name: &str, images: &[Compiled], destination: &Destination) -> Result<Vec<Code>> {
    let codes_of = |Compiled { ptx, cubin }: &Compiled| {
        let cubin = if destination.loads_cubin_of(ptx) { cubin.clone() } else { Vec::new() };
        Code::compiled(&destination.backdate(ptx), cubin)
    };
    let all = images.iter().flat_map(|image| codes_of(image).into_iter().map(move |code| (image, code)));
    let (owners, codes): (Vec<_>, Vec<_>) = all.unzip();
    let (chosen, _) = destination.choose(name, &codes)?;
    if codes[chosen].format == Format::Cubin {
        cubin::read(&codes[chosen].bytes).map_err(|problem| image::damaged(name, problem))?;
    }
    Ok(codes_of(owners[chosen]))
}

fn parse(name: &str, code: &Code) -> Result<Ptx> {
    let text = String::from_utf8_lossy(&code.bytes).into_owned();
    // The driver would stop reading there.
    let nul = text.find('\0').map(|index| ptx::ParseError {
        line: text[..index].matches('\n').count() as u32 + 1,
        message: "there is a NUL byte (is the file binary, or UTF-16 with no byte order mark?)".to_owned(),
    });
    match nul.map_or_else(|| ptx::parse(&text), Err) {
        Ok(module) => Ok(Ptx { text, module: Arc::new(module) }),
        Err(ptx::ParseError { line, message }) => {
            let quoted = if text.contains('\0') { String::new() } else { compiler::quote(&code.bytes, line as usize) };
            let log = format!("{name}({line}): error: {message}\n{quoted}").trim_end().to_owned();
            Err(Error::Compile { message: format!("{name} is not valid PTX\n{log}"), log })
        }
    }
}

/// The assembler refuses such a kernel too, but the simulator has none, and each launch would allocate that much.
fn check_parameters(name: &str, Signature { name: kernel, parameter_bytes, .. }: &Signature) -> Result<()> {
    if *parameter_bytes > MAX_PARAMETER_BYTES {
        let log =
            format!("{kernel} has {parameter_bytes} bytes of parameters, over the limit of {MAX_PARAMETER_BYTES}");
        return Err(Error::Compile { message: format!("{name} cannot be loaded: {log}. Pass a buffer instead"), log });
    }
    Ok(())
}

fn variables(module: &ptx::Module) -> Vec<String> {
    module.globals().map(|(_, variable)| variable.name.to_string()).collect()
}

/// Gives a cubin's parameters the types that the PTX beside it shows, if that has the same kernels.
fn adopt_types(signatures: &mut [Signature], module: &ptx::Module) -> bool {
    let layout = |signature: &Signature| Vec::from_iter(signature.parameters.iter().map(|it| (it.offset, it.size)));
    let mut typed: std::collections::HashMap<_, _> =
        module.signatures().into_iter().map(|signature| (signature.symbol.clone(), signature)).collect();
    let matching = |signature: &Signature| typed.remove(&signature.symbol).filter(|it| layout(it) == layout(signature));
    let Some(matches) = signatures.iter().map(matching).collect::<Option<Vec<_>>>() else { return false };
    signatures.iter_mut().zip(matches).for_each(|(signature, typed)| signature.parameters = typed.parameters);
    true
}
