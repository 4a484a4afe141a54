//! Kernel templates, instantiated when they are asked for.
//!
//! Each instance is a compilation and a module of its own, with its own copy of every variable. So that a program
//! still has one of each, an instance that uses a variable which exists already is pointed at that one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use nvrtc::Source;
use parking_lot::Mutex;
use ptx::{CallGraph, FunctionId, Module, StaticId, Symbol, Variable};

use super::{Build, Destination, Input, Kernel, Program};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Instances {
    /// Held for a whole compilation, so never under the GVL.
    compiling: Mutex<()>,
    made: Mutex<Made>,
}

#[derive(Default)]
struct Made {
    /// Each with the variables that it was the first to need.
    instances: Vec<(Kernel, Vec<String>)>,
    /// The symbol for each spelling, such as `sum<unsigned>`. A kernel of the program itself would make a cycle.
    symbols: HashMap<String, String>,
}

impl Instances {
    pub fn kernels(&self) -> Vec<Kernel> {
        self.made.lock().instances.iter().map(|(kernel, _)| kernel.clone()).collect()
    }

    pub fn variables(&self) -> Vec<(Program, String)> {
        let made = self.made.lock();
        let each =
            made.instances.iter().flat_map(|(kernel, symbols)| symbols.iter().map(move |symbol| (kernel, symbol)));
        each.map(|(kernel, symbol)| (kernel.program.clone(), symbol.clone())).collect()
    }

    /// The symbol that `name` turned out to mean.
    pub fn symbol(&self, name: &str) -> Option<String> {
        self.made.lock().symbols.get(name).cloned()
    }
}

impl Program {
    /// Compiles the instance `name`, such as `sum<float>`, unless it exists.
    pub fn instantiate(&self, name: &str) -> Result<Kernel> {
        let _compiling = self.0.instances.compiling.lock();
        if let Some(kernel) = self.kernel(name)? {
            return Ok(kernel);
        }
        let build = self.compile_instance(name)?;
        let signature = build.signatures.iter().find(|signature| signature.symbol == build.instance);
        let mut kernels = self.kernels().chain(self.0.instances.kernels());
        let kernel = match signature.and_then(|signature| kernels.find(|kernel| kernel.has_signature(signature))) {
            Some(existing) => existing,
            None => self.load_instance(name, build)?,
        };
        self.0.instances.made.lock().symbols.insert(name.to_owned(), kernel.signature().symbol.clone());
        Ok(kernel)
    }

    /// The source, if `name` may be an instance of a template in it.
    pub(super) fn template_source(&self, name: &str) -> Option<&Source> {
        let Input::Source { source, .. } = &*self.0.build.input else { return None };
        (name.contains('<') && !name.contains(char::is_control)).then_some(source)
    }

    fn compile_instance(&self, name: &str) -> Result<Build> {
        let source = self.template_source(name).ok_or_else(|| self.no_kernel(name))?.clone();
        let input = Arc::new(Input::Source { source, instance: Some(name.to_owned()) });
        let build = match Build::new(input, &Destination::of(self.device())) {
            Err(Error::Compile { log, .. }) if is_undeclared(name, &log) => return Err(self.no_kernel(name)),
            other => other?,
        };
        if build.has_other_includes_than(&self.0.build) {
            bail!(
                InvalidOperation,
                "{name} would not match the rest of {}, since a file that it includes has changed; compile the \
                 program again",
                self.name()
            );
        }
        Ok(build)
    }

    fn load_instance(&self, name: &str, mut build: Build) -> Result<Kernel> {
        let symbol = build.instance.clone();
        let ptx = build.ptx.take().ok_or_else(|| self.no_kernel(name))?;
        let module = &*ptx.module;
        let existing: HashMap<_, _> = self.variables().into_iter().map(|found| (identity(&found.1), found)).collect();
        let home = |variable: &Variable| existing.get(&identity(&variable.name));
        let used = used_variables(module, module.kernel(&symbol).ok_or_else(|| self.no_kernel(name))?);

        let (mut addresses, mut modules, mut new) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut placed = Vec::new();
        for (id, variable) in used.into_iter().filter(|(_, variable)| !is_invented(&variable.name)) {
            let is_sound = variable.referents().into_iter().all(|referent| {
                let pointee = if let Symbol::Static(id) = *referent { Some(&module.statics[id]) } else { None };
                // A function's address holds only in its own module, and an initializer cannot be redirected.
                if home(variable).is_some() { pointee.is_some() } else { pointee.and_then(home).is_none() }
            });
            if !is_sound {
                bail!(
                    Unsupported,
                    "{name} is compiled apart from the rest of {}, and cannot share the addresses in {} with it. \
                     Instantiate it in the source: template __global__ void {name}(...);",
                    self.name(),
                    ptx::demangle(&variable.name)
                );
            }
            match home(variable) {
                Some((program, symbol)) => {
                    let place = program.locate(symbol)?;
                    addresses.insert(id, place.0);
                    placed.push((variable.name.to_string(), place));
                    modules.extend(program.0.modules.iter().cloned());
                }
                None => new.push(variable.name.to_string()),
            }
        }
        // Each instance passes on the modules that it was given, so repeats would double from one to the next.
        modules.sort_unstable_by_key(Arc::as_ptr);
        modules.dedup_by_key(|module| Arc::as_ptr(module));
        if addresses.is_empty() {
            build.ptx = Some(ptx);
        } else {
            let text = ptx::passes::relocate(module.clone(), &addresses).to_string();
            build =
                Build { files: build.files, ..Build::from_ptx(build.input, &text, &Destination::of(self.device()))? };
        }
        build.signatures.retain(|signature| signature.symbol == symbol);
        let kernel = Kernel { program: Self::load_beside(self.device(), build, modules)?, index: 0 };
        for symbol in &new {
            placed.push((symbol.clone(), kernel.program.locate(symbol)?));
        }
        kernel.program.0.saving.variables.get_or_init(|| placed);
        self.0.instances.made.lock().instances.push((kernel.clone(), new));
        Ok(kernel)
    }
}

/// The variables that a kernel names, and those that their initializers point at.
fn used_variables(module: &Module, kernel: FunctionId) -> Vec<(StaticId, &Variable)> {
    let reached = CallGraph::new(module).usage(module, kernel).reachable_statics(module);
    let mut used: Vec<_> = module.globals().filter(|(id, _)| reached.contains(id)).collect();
    used.sort_by_key(|(_, variable)| &variable.name);
    used
}

/// String literals, tables and vtables that the compiler made. They are read-only, and the same name may mean
/// another one in another compilation.
pub(super) fn is_invented(symbol: &str) -> bool {
    symbol.contains('$')
        || ["__cudart_", "__unnamed_", "__const", "__nv_", "_ZT"].iter().any(|start| symbol.starts_with(start))
}

/// The same for a variable or a kernel in every compilation of a source. The symbol of a private one need not be.
pub(super) fn identity(symbol: &str) -> String {
    if symbol.contains("_INTERNAL_") || symbol.contains("_GLOBAL__N_") {
        ptx::demangle(symbol)
    } else {
        symbol.to_owned()
    }
}

/// Whether the compiler's complaint is that there is no such template, not that its arguments are wrong.
fn is_undeclared(name: &str, log: &str) -> bool {
    let template = name.split('<').next().unwrap_or_default();
    let complaints = template
        .split("::")
        .map(str::trim)
        .flat_map(|part| [format!("identifier \"{part}\" is undefined"), format!("has no member \"{part}\"")]);
    let first = log.lines().find(|line| line.contains("error")).filter(|line| line.starts_with("__nv_name_map"));
    first.is_some_and(|line| { complaints }.any(|complaint| line.contains(&complaint)))
}

/// A guess, good enough for a hint.
pub(super) fn may_define(source: &Source, name: &str) -> bool {
    let text = String::from_utf8_lossy(&source.text);
    text.contains("template") && text.contains(&format!(" {}(", name.rsplit("::").next().unwrap_or(name)))
}
