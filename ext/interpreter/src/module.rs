//! A loaded module: its variables in memory, and its kernels as they are decoded.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use ptx::{CallGraph, EntityRef, Name, Space, StaticId, Symbol, Variable};

use crate::code::Kernel;
use crate::memory::Class;
use crate::{Fault, FaultKind, Memory, address, decode};

/// A PTX module with its variables in one [`Memory`].
pub struct Module {
    pub(crate) source: Arc<ptx::Module>,
    pub(crate) calls: CallGraph,
    /// Of the variables that live in global memory.
    addresses: BTreeMap<StaticId, u64>,
    /// Those that the host can ask for.
    globals: HashMap<Name, StaticId>,
    kernels: Vec<OnceLock<Result<Arc<Kernel>, Fault>>>,
}

impl Module {
    /// Allocates and initializes the module's global and constant variables.
    pub fn load(source: Arc<ptx::Module>, memory: &mut Memory) -> Result<Module, Fault> {
        if source.address_size != 64 {
            let message = "the simulator runs only PTX that declares `.address_size 64`".into();
            return Err(Fault { kind: FaultKind::Unsupported, message });
        }
        let (calls, globals) = (CallGraph::new(&source), globals(&source)?);
        let kernels = source.functions.keys().map(|_| OnceLock::new()).collect();
        let mut module = Module { source, calls, addresses: BTreeMap::new(), globals, kernels };
        match module.allocate(memory).and_then(|()| module.initialize(memory)) {
            Ok(()) => Ok(module),
            Err(fault) => {
                module.unload(memory);
                Err(fault)
            }
        }
    }

    /// The address and size of a `__device__` or `__constant__` variable.
    pub fn global(&self, symbol: &str) -> Option<(u64, usize)> {
        let id = *self.globals.get(symbol)?;
        Some((self.address_of(id)?, self.source.statics[id].size as usize))
    }

    /// Frees the module's variables.
    pub fn unload(&self, memory: &mut Memory) {
        self.addresses.values().for_each(|&address| memory.free(address));
    }

    pub(crate) fn address_of(&self, variable: StaticId) -> Option<u64> {
        self.addresses.get(&variable).copied()
    }

    pub(crate) fn kernel(&self, symbol: &str) -> Result<Arc<Kernel>, Fault> {
        let Some(id) = self.source.kernel(symbol) else {
            return Err(Fault::invalid(format!("the module has no kernel {symbol}")));
        };
        self.kernels[id.index()].get_or_init(|| decode::kernel(self, id).map(Arc::new)).clone()
    }

    fn allocate(&mut self, memory: &mut Memory) -> Result<(), Fault> {
        for (id, variable) in self.source.statics.iter().filter(|(_, variable)| variable.is_stored()) {
            let (name, size) = (&variable.name, variable.size as usize);
            let address = match variable.space {
                Space::Constant => memory.allocate_as(Class::Constant, size, "__constant__ variable"),
                _ => memory.allocate(size, "__device__ variable"),
            };
            let address = address
                .ok_or_else(|| Fault::invalid(format!("the host has no memory for the {size} bytes of {name}")))?;
            self.addresses.insert(id, address);
        }
        Ok(())
    }

    fn initialize(&self, memory: &mut Memory) -> Result<(), Fault> {
        for (&id, &address) in &self.addresses {
            let variable @ Variable { name, line, .. } = &self.source.statics[id];
            let invalid = |why: &str| Fault::invalid(format!("the initializer of {name} {why} (PTX line {})", line.0));
            let mut write = |offset: u64, bytes: &[u8]| {
                let target = address.checked_add(offset).and_then(|start| memory.bytes_mut(start, bytes.len()));
                target.map(|target| target.copy_from_slice(bytes)).ok_or_else(|| invalid("does not fit"))
            };
            let (_, contents) = variable.lay_out().map_err(Fault::invalid)?;
            for (offset, bytes) in &contents.runs {
                write(*offset, bytes)?;
            }
            for relocation in &contents.relocations {
                let target = self.referent_address(relocation.target);
                let target = target.map_err(|name| invalid(&format!("names {name}, which is not defined")))?;
                let value = target.wrapping_add_signed(relocation.addend).unbounded_shr(relocation.shift);
                write(relocation.offset, &value.to_le_bytes()[..relocation.size.min(8)])?;
            }
        }
        Ok(())
    }

    /// The error is the name of what has no address.
    fn referent_address<'a>(&'a self, referent: &'a Symbol) -> Result<u64, &'a str> {
        match *referent {
            Symbol::Static(id) => self.address_of(id).ok_or(&self.source.statics[id].name),
            Symbol::Function(id) => Ok(address::of_function(id)),
            Symbol::Undeclared(ref name) => Err(name),
            _ => Err("something of a function's own"),
        }
    }
}

fn globals(source: &ptx::Module) -> Result<HashMap<Name, StaticId>, Fault> {
    let mut globals = HashMap::new();
    for (id, Variable { name, line, .. }) in source.globals() {
        if globals.insert(name.clone(), id).is_some() {
            return Err(Fault::invalid(format!("{name} is defined twice (PTX line {})", line.0)));
        }
    }
    Ok(globals)
}
