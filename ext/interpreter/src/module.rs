//! A loaded module: its variables in memory, and its kernels as they are decoded.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use ptx::{Declaration, Space, Variable};

use crate::code::Kernel;
use crate::memory::Class;
use crate::{Fault, FaultKind, Memory, address, decode};

/// A PTX module with its variables in one [`Memory`].
pub struct Module {
    pub(crate) source: Arc<ptx::Module>,
    /// The address and size of each variable, by name and by declaration if inside a function.
    variables: HashMap<(String, Declaration), (u64, usize)>,
    kernels: Vec<OnceLock<Result<Arc<Kernel>, Fault>>>,
}

impl Module {
    /// Allocates and initializes the module's global and constant variables.
    pub fn load(source: Arc<ptx::Module>, memory: &mut Memory) -> Result<Module, Fault> {
        if source.address_size != 64 {
            let message = "the simulator runs only PTX that declares `.address_size 64`".into();
            return Err(Fault { kind: FaultKind::Unsupported, message });
        }
        let kernels = source.functions.iter().map(|_| OnceLock::new()).collect();
        let mut module = Module { source, variables: HashMap::new(), kernels };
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
        self.variable(symbol, None)
    }

    /// Frees the module's variables.
    pub fn unload(&self, memory: &mut Memory) {
        let mut addresses: Vec<_> = self.variables.values().map(|&(address, _)| address).collect();
        addresses.sort_unstable();
        addresses.into_iter().for_each(|address| memory.free(address));
    }

    pub(crate) fn variable(&self, name: &str, declaration: Declaration) -> Option<(u64, usize)> {
        self.variables.get(&(name.to_owned(), declaration)).copied()
    }

    pub(crate) fn kernel(&self, symbol: &str) -> Result<Arc<Kernel>, Fault> {
        let is_kernel = |&index: &usize| {
            let function = &self.source.functions[index];
            function.is_entry && function.is_defined
        };
        let Some(index) = self.source.function_index(symbol).filter(is_kernel) else {
            return Err(Fault::invalid(format!("the module has no kernel {symbol}")));
        };
        self.kernels[index].get_or_init(|| decode::kernel(self, index).map(Arc::new)).clone()
    }

    fn allocate(&mut self, memory: &mut Memory) -> Result<(), Fault> {
        for (declaration, variable) in stored_variables(&self.source) {
            let (name, size) = (&variable.name, variable.size as usize);
            if self.variable(name, declaration).is_some() {
                let line = variable.line;
                return Err(Fault::invalid(format!("{name} is defined twice (PTX line {line})")));
            }
            let address = match variable.space {
                Space::Constant => memory.allocate_as(Class::Constant, size, "__constant__ variable"),
                _ => memory.allocate(size, "__device__ variable"),
            };
            let address = address
                .ok_or_else(|| Fault::invalid(format!("the host has no memory for the {size} bytes of {name}")))?;
            self.variables.insert((name.clone(), declaration), (address, size));
        }
        Ok(())
    }

    fn initialize(&self, memory: &mut Memory) -> Result<(), Fault> {
        for (declaration, variable) in stored_variables(&self.source) {
            let Variable { name, line, initializer, .. } = variable;
            let invalid = |why: &str| Fault::invalid(format!("the initializer of {name} {why} (PTX line {line})"));
            let mut write = |offset: u64, bytes: &[u8]| {
                let target = self
                    .variable(name, declaration)
                    .and_then(|(address, _)| memory.bytes_mut(address.checked_add(offset)?, bytes.len()));
                target.map(|target| target.copy_from_slice(bytes)).ok_or_else(|| invalid("does not fit"))
            };
            for (offset, bytes) in &initializer.runs {
                write(*offset, bytes)?;
            }
            for relocation in &initializer.relocations {
                let symbol = &relocation.symbol;
                let target = (self.variable(symbol, None).map(|(address, _)| address))
                    .or_else(|| self.source.function_index(symbol).map(address::of_function))
                    .ok_or_else(|| invalid(&format!("names {symbol}, which is not defined")))?;
                let value = target.wrapping_add_signed(relocation.addend).unbounded_shr(relocation.shift);
                write(relocation.offset, &value.to_le_bytes()[..relocation.size.min(8)])?;
            }
        }
        Ok(())
    }
}

/// The variables that live in global memory.
fn stored_variables(source: &ptx::Module) -> impl Iterator<Item = (Declaration, &Variable)> {
    source.all_variables().filter(|(_, variable)| variable.is_stored())
}
