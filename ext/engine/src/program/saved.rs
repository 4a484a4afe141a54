//! Programs in saved graphs: their code for other cards, their variables, and loading them with no compiler.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use nvrtc::Source;
use ptx::Signature;

use super::image::cubin;
use super::types::ParameterTypes;
use super::{Build, Destination, Input, Program, compiler, templates};
use crate::architecture::{Format, Suffix, Target};
use crate::backend::Card;
use crate::release::Owned;
use crate::{Buffer, DType, Device, Error, Result};

/// It ends a sentence that begins with a program's name.
pub(crate) const NO_ASSEMBLER: &str = "was saved as a cubin that only the compiler that made it is sure to repeat, so \
                                       a changed copy could round otherwise; install that release of NVRTC";

/// PTX, and the cubin that was made of it unless that is empty.
#[derive(Clone, PartialEq)]
pub struct Compiled {
    pub ptx: String,
    pub cubin: Vec<u8>,
}

/// A variable's symbol in one module, and the address and size of the memory that the module's code uses for it.
pub(super) type Placed = (String, (u64, usize));

#[derive(Default)]
pub(super) struct Saving {
    /// Only for a module that uses some of its variables and not others, or those of another module.
    pub variables: OnceLock<Vec<Placed>>,
    assembler: OnceLock<Assembler>,
}

/// What makes the very machine code of a saved cubin from its PTX, and so can be trusted to round as that does.
pub(super) enum Assembler {
    /// With the options to give it.
    Nvrtc(Source),
    Driver,
    Missing,
}

pub(crate) struct Variable {
    pub symbol: String,
    pub memory: Buffer,
    /// The bytes that loading the module fills with addresses, in order.
    pub addresses: Vec<Range<usize>>,
}

/// A kernel as a file names it.
pub(crate) struct WantedKernel<'a> {
    pub symbol: &'a str,
    /// As they are declared.
    pub parameters: &'a [String],
    pub types: ParameterTypes,
}

impl Program {
    /// Its code with no source, for each of `targets`, or else for its own card. It may call a compiler.
    pub(crate) fn portable(&self, targets: Option<&[Target]>) -> Result<Arc<Input>> {
        let (input, here) = (&self.0.build.input, Destination::of(self.device()));
        let Input::Source { source, instance } = &**input else {
            for target in targets.unwrap_or_default() {
                Build::new(input.clone(), &here.moved_to(*target))?;
            }
            return Ok(input.clone());
        };
        let (name, own) = (self.name().to_owned(), Build::new(input.clone(), &here)?);
        if own.has_other_includes_than(&self.0.build) {
            bail!(
                InvalidOperation,
                "{name} cannot be saved, since a file that it includes has changed; compile it again"
            );
        }
        let compile = |target: &Target| {
            let (mut source, is_named) = (source.clone(), source.architecture().is_some());
            if !is_named && target.suffix != Suffix::None {
                source.options.push(format!("--gpu-architecture={target}").into());
            }
            let input = Input::Source { source, instance: instance.clone() };
            let build = Build::new(input.into(), &here.moved_to(*target))?;
            if !is_named && build.preflight.target != Some(*target) {
                bail!(Argument, "archs: has {target}, but no compiler that was found can compile {name} for it");
            }
            Ok(build)
        };
        let builds = targets.map_or(Ok(vec![own]), |targets| targets.iter().map(compile).collect::<Result<_>>())?;
        let mut images = Vec::new();
        for Build { ptx, cubin, .. } in builds {
            let image = Compiled { ptx: ptx.map(|ptx| ptx.text).unwrap_or_default(), cubin };
            if !images.contains(&image) {
                images.push(image);
            }
        }
        Ok(Input::Saved { name, images }.into())
    }

    /// The variables that its kernels use. Two modules that share one give the same address.
    pub(crate) fn used_variables(&self) -> Result<Vec<Variable>> {
        let Some(ptx) = self.ptx() else { return self.variables_of_cubin() };
        let declared = HashMap::<_, _>::from_iter(ptx.module.globals().map(|(_, it)| (it.name.as_str(), it)));
        let variable = |placed: Placed| {
            let initial = declared.get(placed.0.as_str()).and_then(|it| it.lay_out().ok());
            let relocations = initial.into_iter().flat_map(|(_, contents)| contents.relocations);
            let mut addresses = Vec::from_iter(relocations.map(|it| it.offset as usize..it.offset as usize + it.size));
            addresses.sort_unstable_by_key(|range| range.start);
            addresses.dedup_by(|next, last| (last.end == next.start).then(|| last.end = next.end).is_some());
            Ok(Variable { addresses, ..self.variable_at(placed)? })
        };
        self.placed_variables()?.into_iter().map(variable).collect()
    }

    fn variables_of_cubin(&self) -> Result<Vec<Variable>> {
        // Nothing here can have reached them.
        if !self.device().backend().runs_machine_code() {
            return Ok(Vec::new());
        }
        if cubin::stores_addresses(&self.running_cubin()?) {
            bail!(
                InvalidOperation,
                "{} cannot be saved: some of its variables start as addresses, and without its PTX they cannot be \
                 told from data. Load it from its source, or from a fatbin that has PTX",
                self.name()
            );
        }
        self.placed_variables()?.into_iter().map(|placed| self.variable_at(placed)).collect()
    }

    fn placed_variables(&self) -> Result<Vec<Placed>> {
        let all_own = || self.own_variables().map(|symbol| Ok((symbol.clone(), self.locate(symbol)?))).collect();
        self.0.saving.variables.get().cloned().map_or_else(all_own, Ok)
    }

    fn variable_at(&self, (symbol, (address, bytes)): Placed) -> Result<Variable> {
        let memory = self.module_memory(address, bytes, DType::U8)?;
        Ok(Variable { symbol, memory, addresses: Vec::new() })
    }

    /// Loads saved code, with only `kernels`, in their order. Each of `variables` is the module's own, unless it comes
    /// with the memory of another module's. Returns the memory of each; `None` if the code for this card lacks it.
    pub(crate) fn restore(
        device: Device,
        input: Input,
        kernels: Vec<WantedKernel>,
        variables: &[(&str, Option<Buffer>)],
    ) -> Result<(Self, Vec<Option<Buffer>>)> {
        let destination = Destination::of(device);
        let mut build = Build::new(input.into(), &destination)?;
        let symbols = Symbols::new(&build.variables);
        let variables = Vec::from_iter(variables.iter().map(|(symbol, home)| (symbols.find(symbol), home)));
        let shared = variables.iter().filter_map(|(symbol, home)| Some((symbol.as_deref()?, home.as_ref()?)));
        let shared = HashMap::<_, _>::from_iter(shared);
        let mut modules = Vec::new();
        if !shared.is_empty() {
            (build, modules) = relocated(build, &shared, &destination)?;
        }
        build.signatures = choose_kernels(&build, &kernels)?;
        let program = Self::load_beside(device, build, modules)?;
        program.assemble_if_cooperative();
        program.adopt_types(kernels.into_iter().map(|kernel| kernel.types).collect())?;

        let (mut placed, mut memories) = (Vec::new(), Vec::new());
        for (symbol, home) in variables {
            let Some(symbol) = symbol else {
                memories.push(None);
                continue;
            };
            let memory = home.clone().map_or_else(|| program.variable(&symbol, DType::U8), Ok)?;
            placed.push((symbol, (memory.address(), memory.bytesize())));
            memories.push(Some(memory));
        }
        program.0.saving.variables.get_or_init(|| placed);
        Ok((program, memories))
    }

    /// `None` unless it runs as a saved cubin. The first call assembles it.
    pub(super) fn saved_assembler(&self) -> Option<&Assembler> {
        let is_saved = matches!(*self.0.build.input, Input::Saved { .. }) && self.preflight().format == Format::Cubin;
        is_saved.then(|| self.0.saving.assembler.get_or_init(|| self.find_assembler().unwrap_or(Assembler::Missing)))
    }

    /// Whether it is a saved cubin that, as has turned out, nothing here reproduces.
    pub(crate) fn lacks_assembler(&self) -> bool {
        matches!(self.0.saving.assembler.get(), Some(Assembler::Missing))
    }

    fn find_assembler(&self) -> Option<Assembler> {
        let (ptx, saved, destination) = (self.ptx()?, self.running_cubin().ok()?, Destination::of(self.device()));
        let is_same = |made: &[u8]| {
            let mut symbols = self.0.kernels.iter().map(|(signature, _)| &signature.symbol);
            symbols.all(|symbol| cubin::code(&saved, symbol).is_some_and(|it| cubin::code(made, symbol) == Some(it)))
        };
        let mut module = ptx::Module::clone(&ptx.module);
        module.strip_debug_info();
        let source = compiler::carrier_source("saved.cu", &module, Some(self.preflight().target?));
        if compiler::compile(&source, None, &destination).is_ok_and(|output| is_same(&output.cubin)) {
            return Some(Assembler::Nvrtc(Source { text: Vec::new(), ..source }));
        }
        let made = self.device().backend().assemble(self.device(), &module.to_string()).ok()??;
        is_same(&made).then_some(Assembler::Driver)
    }

    fn running_cubin(&self) -> Result<Vec<u8>> {
        Ok(Build::new(self.0.build.input.clone(), &Destination::of(self.device()))?.cubin)
    }
}

impl Destination {
    fn moved_to(&self, target: Target) -> Self {
        let (major, minor) = (target.capability.major, target.capability.minor);
        let card = Card { name: format!("the {target} of archs:"), major, minor, ..Card::default() };
        Self { card, driver: None, cuda_major: self.cuda_major }
    }
}

/// Finds a variable by the symbol that it had in another compilation of its source.
struct Symbols(HashMap<String, String>);

impl Symbols {
    fn new(symbols: &[String]) -> Self {
        let by_identity = symbols.iter().map(|symbol| (templates::identity(symbol), symbol.clone()));
        Self(by_identity.chain(symbols.iter().map(|symbol| (symbol.clone(), symbol.clone()))).collect())
    }

    fn find(&self, symbol: &str) -> Option<String> {
        self.0.get(symbol).or_else(|| self.0.get(&templates::identity(symbol))).cloned()
    }
}

/// The build whose code finds the `shared` variables in other modules, and those modules.
fn relocated(
    build: Build,
    shared: &HashMap<&str, &Buffer>,
    destination: &Destination,
) -> Result<(Build, Vec<Arc<Owned>>)> {
    let unshareable = || Error::Argument(format!("{} cannot share its variables", build.input.name()));
    let module = &build.ptx.as_ref().filter(|_| build.is_ptx_exact).ok_or_else(unshareable)?.module;
    let (mut addresses, mut modules) = (BTreeMap::new(), BTreeMap::new());
    for (id, variable) in module.globals() {
        let Some(home) = shared.get(variable.name.as_str()) else { continue };
        let owners = home.variable_modules().filter(|_| home.bytesize() as u64 == variable.size);
        modules.extend(owners.ok_or_else(unshareable)?.iter().map(|module| (Arc::as_ptr(module), module.clone())));
        addresses.insert(id, home.address());
    }
    let text = ptx::passes::relocate(ptx::Module::clone(module), &addresses).to_string();
    Ok((Build::from_ptx(build.input, &text, destination)?, modules.into_values().collect()))
}

fn choose_kernels(build: &Build, wanted: &[WantedKernel]) -> Result<Vec<Signature>> {
    let declared = |signature: &Signature| Vec::from_iter(signature.parameters.iter().map(|it| it.declared.clone()));
    let by_symbol = HashMap::<_, _>::from_iter(build.signatures.iter().map(|it| (it.symbol.as_str(), it)));
    let overloads = build.signatures.iter().map(|it| ((templates::identity(&it.symbol), declared(it)), it));
    let overloads = HashMap::<_, _>::from_iter(overloads);
    if wanted.len() > build.signatures.len() {
        bail!(Key, "{} has {} kernels, not {}", build.input.name(), build.signatures.len(), wanted.len());
    }
    let find = |WantedKernel { symbol, parameters, .. }: &WantedKernel| {
        let overload = || overloads.get(&(templates::identity(symbol), parameters.to_vec()));
        match by_symbol.get(symbol).or_else(overload) {
            Some(signature) => Ok(Signature::clone(signature)),
            None => bail!(Key, "the code of {} for this card has no kernel {symbol}", build.input.name()),
        }
    };
    wanted.iter().map(find).collect()
}

impl Buffer {
    /// The modules that keep it, if it is a program's variable.
    pub(crate) fn variable_modules(&self) -> Option<&Vec<Arc<Owned>>> {
        self.owner()?.downcast_ref()
    }
}
