//! What the compiler knows of a program's types: the fields of its kernels' structs, and sizes.
//!
//! Neither is in the code that runs, so each takes another compilation of the source, when it is first needed.

mod data_type;
mod dwarf;
mod sizeof;

use std::ffi::OsString;
use std::sync::{Arc, OnceLock};

pub(crate) use data_type::{BitField, DataType, Elements, Field, Fields};
use nvrtc::Source;
use parking_lot::Mutex;
use ptx::{Module, ParameterKind, Signature};
use rustc_hash::FxHashMap;

use super::{Build, Destination, Input, Kernel, Program};
use crate::{Error, Result};

/// One for each parameter of a kernel, but `None` for one that is not a struct.
pub(crate) type ParameterTypes = Vec<Option<Arc<DataType>>>;

#[derive(Default)]
pub(super) struct Types {
    /// Held for a whole compilation, so never under the GVL.
    compiling: Mutex<()>,
    /// For each of the program's kernels. It is empty where the compiler's account does not fit the kernel.
    parameters: OnceLock<Vec<ParameterTypes>>,
    sizes: Mutex<FxHashMap<String, u64>>,
}

impl Kernel {
    /// Whether [`Program::load_types`] must come before [`Self::parameter_type`].
    pub(crate) fn lacks_type(&self, index: usize) -> bool {
        let is_struct = |it: &ptx::Parameter| it.kind == ParameterKind::Struct && DataType::built_in(it).is_none();
        self.program.0.types.parameters.get().is_none()
            && self.program.source().is_some()
            && self.signature().parameters.get(index).is_some_and(is_struct)
    }

    /// The type of a parameter that is a struct. An error ends a sentence that begins with the argument's name.
    pub(crate) fn parameter_type(&self, index: usize) -> Result<&DataType> {
        let name = self.program.name();
        if let Some(vector) = DataType::built_in(&self.signature().parameters[index]) {
            return Ok(vector);
        }
        if let Some(Some(found)) = self.known_types().get(index) {
            return Ok(found);
        }
        if self.program.source().is_none() {
            bail!(
                Type,
                "must be a packed String: {name} was loaded without its source, and only the compiler knows where a \
                 struct's fields lie"
            );
        }
        if self.program.0.types.parameters.get().is_none() {
            bail!(InvalidOperation, "another thread changed the kernel of this node meanwhile");
        }
        bail!(Type, "must be a packed String: a debug build of {name} has no struct of that size here")
    }

    /// Empty until its program's types have been loaded.
    pub(crate) fn known_types(&self) -> &[Option<Arc<DataType>>] {
        self.program.0.types.parameters.get().map_or(&[], |kernels| &kernels[self.index])
    }
}

impl Program {
    /// Takes the types that were saved for each of its kernels.
    pub(super) fn adopt_types(&self, kernels: Vec<ParameterTypes>) -> Result<()> {
        for (types, (signature, _)) in kernels.iter().zip(&self.0.kernels) {
            let size = |index: usize| signature.parameters.get(index).map(|parameter| parameter.size);
            if types.iter().enumerate().any(|(index, ty)| ty.as_ref().is_some_and(|ty| Some(ty.size) != size(index))) {
                bail!(Argument, "the structs of {} have other sizes in the code for this card", signature.name);
            }
        }
        self.0.types.parameters.get_or_init(|| kernels);
        Ok(())
    }

    /// Reads the structs of all its kernels from the debugging information of a second build, once.
    pub(crate) fn load_types(&self) -> Result<()> {
        let _compiling = self.0.types.compiling.lock();
        let (None, Some((source, instance))) = (self.0.types.parameters.get(), self.source()) else { return Ok(()) };
        let own = self.ptx().map(|ptx| &ptx.module).filter(|module| dwarf::is_in(module));
        let module = match own {
            Some(module) => module.clone(),
            None => self.compile_again(for_debugging(source), instance, "the fields of its structs")?,
        };
        let signatures = module.signatures();
        let by_name = FxHashMap::from_iter(signatures.iter().map(|it| (overload(it), it.symbol.as_str())));
        let symbol = |signature: &Signature| match module.kernel(&signature.symbol) {
            Some(_) => signature.symbol.clone(),
            // The symbol of a kernel that is private to its file need not be the same twice.
            None => by_name.get(&overload(signature)).copied().unwrap_or_default().to_owned(),
        };
        let kernels = self.0.kernels.iter().map(|(signature, _)| (symbol(signature), &signature.parameters[..]));
        let types = dwarf::parameter_types(&module, kernels).map_err(|problem| {
            Error::Unsupported(format!(
                "the compiler's account of the types in {} is unreadable: {problem}",
                self.name()
            ))
        })?;
        self.0.types.parameters.get_or_init(|| types);
        Ok(())
    }

    /// With the template instance that it was compiled for.
    fn source(&self) -> Option<(&Source, Option<String>)> {
        let Input::Source { source, instance } = &*self.0.build.input else { return None };
        Some((source, instance.clone()))
    }

    /// Compiles a changed copy of its source to PTX, which is only read. `wanted` says what for.
    fn compile_again(&self, mut source: Source, instance: Option<String>, wanted: &str) -> Result<Arc<Module>> {
        let name = self.name();
        // A virtual architecture spares the assembler, which may refuse a debug build for its size.
        if let (None, Some(ptx)) = (source.architecture(), self.ptx()) {
            source
                .options
                .push(format!("--gpu-architecture={}", ptx.module.architecture().replace("sm_", "compute_")).into());
        }
        let destination = Destination { driver: None, ..Destination::of(self.device()) };
        let build =
            Build::new(Input::Source { source, instance }.into(), &destination).map_err(|error| match error {
                Error::Compile { message, log } => {
                    Error::Compile { message: format!("{name} was compiled again for {wanted}, and {message}"), log }
                }
                other => other,
            })?;
        if build.has_other_includes_than(&self.0.build) {
            bail!(
                InvalidOperation,
                "a file that {name} includes has changed, so the compiler can no longer give {wanted}; compile the \
                 program again"
            );
        }
        build.ptx.map(|ptx| ptx.module).ok_or_else(|| Error::Unsupported(format!("{name} compiled to no PTX")))
    }
}

/// `-G` would define a macro that the first build did not see, and `-dopt` leaves out the types.
fn for_debugging(source: &Source) -> Source {
    let mut options = vec![OsString::from("-G"), "-U__CUDACC_DEBUG__".into()];
    let mut given = source.options.iter();
    while let Some(option) = given.next() {
        match option.to_string_lossy().trim().trim_start_matches('-') {
            "dopt" => _ = given.next(),
            "G" | "device-debug" => {}
            name if name.starts_with("dopt") => {}
            _ => options.push(option.clone()),
        }
    }
    Source { options, ..source.clone() }
}

/// What tells a kernel from the others, without its symbol.
fn overload(signature: &Signature) -> (&str, Vec<&str>) {
    (&signature.name, signature.parameters.iter().map(|parameter| parameter.declared.as_str()).collect())
}
