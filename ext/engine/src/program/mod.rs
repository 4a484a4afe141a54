//! Loaded programs and their kernels.

mod advice;
mod build;
mod code;
mod compiler;
mod effects;
mod fused;
mod image;
mod pdl;
pub mod prebuilt;
mod preflight;
mod resources;
mod saved;
mod templates;
pub mod toolchain;
mod types;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

pub use build::{Build, Input};
pub(crate) use code::Code;
use parking_lot::Mutex;
pub use preflight::{Destination, Preflight};
use ptx::Signature;
use rustc_hash::{FxHashMap, FxHashSet};
use saved::Assembler;
pub use saved::Compiled;
pub(crate) use saved::{NO_ASSEMBLER, Variable, WantedKernel};
use templates::Instances;
use types::Types;
pub(crate) use types::{BitField, DataType, Elements, Field, Fields};

use crate::architecture::Format;
use crate::backend::{Card, Function, Handle, Image, Ptx, Resource};
use crate::release::Owned;
use crate::runtime::unique_id;
use crate::{Buffer, DType, Device, Error, Result};

/// One module on one device.
#[derive(Clone)]
pub struct Program(Arc<Loaded>);

struct Loaded {
    id: u64,
    device: Device,
    handle: Handle,
    build: Build,
    kernels: Vec<(Signature, Function)>,
    /// Indices into `kernels`, by symbol and by C++ name without spaces.
    by_name: FxHashMap<String, Vec<usize>>,
    /// Its own module, then those whose variables its code points at.
    modules: Vec<Arc<Owned>>,
    instances: Instances,
    effects: effects::EffectsCache,
    code: code::CodeCache,
    resources: resources::Assembled,
    /// The error ends a sentence that begins with the program's name.
    pdl: OnceLock<Result<pdl::PdlProgram, String>>,
    pdl_loading: Mutex<()>,
    types: Types,
    saving: saved::Saving,
    /// The index of each kernel and parameter that there has been a warning about.
    warned: Mutex<FxHashSet<(usize, usize)>>,
}

/// A kernel. It keeps its program loaded.
#[derive(Clone)]
pub struct Kernel {
    program: Program,
    index: usize,
}

impl Program {
    pub fn load(device: Device, build: Build) -> Result<Self> {
        Self::load_beside(device, build, Vec::new()).inspect(Self::assemble_if_cooperative)
    }

    fn load_beside(device: Device, mut build: Build, mut modules: Vec<Arc<Owned>>) -> Result<Self> {
        let (backend, cubin) = (device.backend(), std::mem::take(&mut build.cubin));
        let handle =
            backend.load(device, &Image { name: build.input.name(), ptx: build.ptx.as_ref(), cubin: &cubin })?;
        modules.insert(0, Arc::new(Owned(device, Resource::Module(handle))));
        let kernels = build.signatures.drain(..).map(|mut signature| {
            let function = backend.function(device, handle, &mut signature)?;
            Ok((signature, function))
        });
        let kernels: Vec<_> = kernels.collect::<Result<_>>()?;
        let by_name = index_by_name(&kernels);
        let (id, (instances, effects, code, pdl, pdl_loading, types, warned)) = (unique_id(), Default::default());
        let resources = resources::Assembled::from_cubin(&cubin);
        Ok(Self(Arc::new(Loaded {
            id,
            device,
            handle,
            build,
            kernels,
            by_name,
            modules,
            instances,
            effects,
            code,
            resources,
            pdl,
            pdl_loading,
            types,
            saving: Default::default(),
            warned,
        })))
    }

    /// Loads a changed copy of its PTX as a second module, which has variables of its own.
    pub(crate) fn with_ptx(&self, text: &str) -> Result<Self> {
        let build = Build::from_ptx(self.0.build.input.clone(), text, &Destination::of(self.device()))?;
        Self::load_beside(self.device(), build, self.0.modules[1..].to_vec())
    }

    /// For the specs: a second program from its IR as printed, and whether its syntax tree prints and parses back to
    /// the same tree. `None` if it has no PTX.
    pub fn reprint(&self) -> Result<Option<(Self, bool)>> {
        let Some(ptx) = self.ptx() else { return Ok(None) };
        let tree = ptx.text.parse::<ptx::syntax::Module>();
        let is_lossless = tree.is_ok_and(|tree| tree.to_string().parse() == Ok(tree));
        Ok(Some((self.with_ptx(&ptx.module.to_string())?, is_lossless)))
    }

    /// Its source, if that runs as a cubin that `frontend` made. For a saved cubin, the options that make it again.
    fn assembled_by(&self, frontend: nvrtc::Frontend) -> Option<&nvrtc::Source> {
        match (&*self.0.build.input, self.preflight().format) {
            (Input::Source { source, .. }, Format::Cubin) if source.frontend == frontend => Some(source),
            _ => match self.saved_assembler()? {
                Assembler::Nvrtc(source) => Some(source).filter(|source| source.frontend == frontend),
                _ => None,
            },
        }
    }

    /// Compiles other source as this was compiled; `None` unless this runs as a cubin that NVRTC made.
    pub(crate) fn with_source(&self, text: String) -> Option<Result<Self>> {
        let source = nvrtc::Source { text: text.into(), ..self.assembled_by(nvrtc::Frontend::Nvrtc)?.clone() };
        let input = Input::Source { source, instance: None };
        Some(Build::new(input.into(), &Destination::of(self.device())).and_then(|it| Self::load(self.device(), it)))
    }

    /// The cubin that its own assembler, with its own options, makes of other PTX; `None` if it has no assembler.
    fn assemble_alike(&self, module: &ptx::Module) -> Result<Option<Vec<u8>>> {
        let destination = Destination::of(self.device());
        if let Some(source) = self.assembled_by(nvrtc::Frontend::Nvrtc) {
            let source = nvrtc::Source { text: compiler::carrier(&module.to_fragment()).into(), ..source.clone() };
            return compiler::compile(&source, None, &destination).map(|output| Some(output.cubin));
        }
        match self.assembled_by(nvrtc::Frontend::Nvcc) {
            _ if self.lacks_assembler() => bail!(Unsupported, "{} {NO_ASSEMBLER}", self.name()),
            Some(source) => compiler::assemble(source, &module.to_string(), &destination).map(Some),
            None => self.device().backend().assemble(self.device(), &destination.backdate(&module.to_string())),
        }
    }

    /// Checks that it would load on `card`, compiling it again if it came from source. Returns the signatures
    /// of its kernels there.
    pub fn check_for(&self, card: &Card) -> Result<Vec<Signature>> {
        let destination = Destination { card: card.clone(), driver: None, ..Destination::of(self.device()) };
        for instance in self.0.instances.kernels() {
            instance.program.check_for(card)?;
        }
        Ok(Build::new(self.0.build.input.clone(), &destination)?.signatures)
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }

    pub fn device(&self) -> Device {
        self.0.device
    }

    pub fn name(&self) -> &str {
        self.0.build.input.name()
    }

    pub fn preflight(&self) -> &Preflight {
        &self.0.build.preflight
    }

    /// PTX that this device can run, if it has any.
    pub fn ptx(&self) -> Option<&Ptx> {
        self.0.build.ptx.as_ref()
    }

    /// Its PTX, if that is surely the code that runs, so that what is proved of it holds.
    pub(crate) fn exact_ptx(&self) -> Option<&Ptx> {
        self.ptx().filter(|_| self.0.build.is_ptx_exact)
    }

    /// The kernels of this module, without the template instances that were compiled later.
    pub(crate) fn kernels(&self) -> impl Iterator<Item = Kernel> {
        (0..self.0.kernels.len()).map(|index| Kernel { program: self.clone(), index })
    }

    pub fn kernel_names(&self) -> Vec<String> {
        self.kernels().chain(self.0.instances.kernels()).map(|kernel| kernel.name().to_owned()).collect()
    }

    /// Finds a kernel by its C++ name, in which spaces do not count, or by its mangled name. `None` means that
    /// it may be a template, which [`Self::instantiate`] would compile.
    pub fn kernel(&self, name: &str) -> Result<Option<Kernel>> {
        let alias = prebuilt::resolve_alias(&self.0.build.variables, name);
        let name = alias.as_deref().unwrap_or(name);
        let symbol = self.0.instances.symbol(name).unwrap_or_else(|| name.to_owned());
        let is_match = |kernel: &Kernel| kernel.signature().symbol == symbol || is_same_name(kernel.name(), name);
        let keys = [&symbol, &name.replace(' ', "")];
        let indices: BTreeSet<_> = keys.into_iter().filter_map(|key| self.0.by_name.get(key)).flatten().collect();
        let own = indices.into_iter().map(|&index| Kernel { program: self.clone(), index });
        let mut matches: Vec<_> = own.chain(self.0.instances.kernels()).filter(is_match).collect();
        if matches.len() > 1 {
            let symbols: Vec<_> = matches.iter().map(|kernel| kernel.signature().symbol.as_str()).collect();
            bail!(Argument, "{name} is overloaded in {}; ask for one of {}", self.name(), symbols.join(", "));
        }
        match matches.pop() {
            None if self.template_source(name).is_none() => Err(self.no_kernel(name)),
            found => Ok(found),
        }
    }

    fn no_kernel(&self, name: &str) -> Error {
        let known = list(self.kernel_names(), "no __global__ function");
        let advice = match &*self.0.build.input {
            Input::Source { source, .. } if !name.contains('<') && templates::may_define(source, name) => {
                format!(". If it is a template, give its arguments, as in {name}<float>")
            }
            _ => String::new(),
        };
        Error::Key(format!("{} has no kernel named {name}; it has {known}{advice}", self.name()))
    }

    /// A buffer over a `__device__` or `__constant__` variable, by its C++ or its mangled name.
    pub fn global(&self, name: &str, dtype: DType) -> Result<Buffer> {
        let variables = self.variables();
        let exact = variables.iter().find(|(_, symbol)| symbol == name);
        let Some((home, symbol)) =
            exact.or_else(|| variables.iter().find(|(_, it)| is_same_name(&ptx::demangle(it), name)))
        else {
            let known = list(variables.iter().map(|(_, symbol)| ptx::demangle(symbol)).collect(), "none");
            bail!(Key, "{} has no __device__ or __constant__ variable named {name}; it has {known}", self.name());
        };
        home.variable(symbol, dtype)
    }

    fn variable(&self, symbol: &str, dtype: DType) -> Result<Buffer> {
        let (address, bytes) = self.locate(symbol)?;
        if !bytes.is_multiple_of(dtype.size()) {
            let name = ptx::demangle(symbol);
            bail!(Argument, "{name} has {bytes} bytes, which is not a whole number of {dtype} elements");
        }
        self.module_memory(address, bytes / dtype.size(), dtype)
    }

    /// A buffer over memory of its modules, which keeps those loaded.
    fn module_memory(&self, address: u64, length: usize, dtype: DType) -> Result<Buffer> {
        Buffer::borrowed(self.device(), address, length, dtype, Box::new(self.0.modules.clone()), None)
    }

    /// The symbols of this module's variables, without those that the compiler made.
    fn own_variables(&self) -> impl Iterator<Item = &String> {
        self.0.build.variables.iter().filter(|symbol| !templates::is_invented(symbol))
    }

    /// Each variable's symbol, with the module that holds it.
    fn variables(&self) -> Vec<(Program, String)> {
        self.own_variables().map(|symbol| (self.clone(), symbol.clone())).chain(self.0.instances.variables()).collect()
    }

    fn locate(&self, symbol: &str) -> Result<(u64, usize)> {
        self.device().backend().variable(self.device(), self.0.handle, symbol)
    }
}

impl Kernel {
    pub fn signature(&self) -> &Signature {
        &self.program.0.kernels[self.index].0
    }

    pub fn function(&self) -> Function {
        self.program.0.kernels[self.index].1
    }

    pub fn name(&self) -> &str {
        &self.signature().name
    }

    /// The module that holds it. For a template instance that is not the program that was asked for it.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Whether `other`, from another compilation of its source, is of the same kernel.
    pub(crate) fn has_signature(&self, other: &Signature) -> bool {
        let own = self.signature();
        let types = |it: &Signature| Vec::from_iter(it.parameters.iter().map(|it| (it.declared.clone(), it.size)));
        own.symbol == other.symbol
            || (templates::identity(&own.symbol) == templates::identity(&other.symbol) && types(own) == types(other))
    }

    pub fn identity(&self) -> (u64, usize) {
        (self.program.id(), self.index)
    }

    /// Warns, unless there has been a warning about this parameter.
    #[cold]
    pub(crate) fn warn_once(&self, parameter: usize, message: impl FnOnce() -> String) {
        if self.program.0.warned.lock().insert((self.index, parameter)) {
            crate::warnings::ABOUT_ARGUMENTS.add(message());
        }
    }
}

fn index_by_name(kernels: &[(Signature, Function)]) -> FxHashMap<String, Vec<usize>> {
    let mut by_name = FxHashMap::<_, Vec<_>>::default();
    for (index, (signature, _)) in kernels.iter().enumerate() {
        for key in [signature.symbol.clone(), signature.name.replace(' ', "")] {
            by_name.entry(key).or_default().push(index);
        }
    }
    by_name
}

fn is_same_name(ours: &str, theirs: &str) -> bool {
    ours.bytes().filter(|byte| *byte != b' ').eq(theirs.bytes().filter(|byte| *byte != b' '))
}

/// A library's headers can bring in hundreds of names.
fn list(names: Vec<String>, none: &str) -> String {
    const MAX_NAMES: usize = 30;
    match names.len() {
        0 => none.to_owned(),
        1..=MAX_NAMES => names.join(", "),
        count => format!("{} and {} more", names[..MAX_NAMES].join(", "), count - MAX_NAMES),
    }
}
