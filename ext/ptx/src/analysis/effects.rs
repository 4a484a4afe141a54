//! Which of its pointer parameters a kernel reads and writes through.

use super::Opaque;
use super::addresses::{Access, Addresses, MAX_PARAMETERS};
use crate::{Class, ControlFlowGraph, Function, Instruction, Module, Opcode};

/// What a kernel may do to the memory behind one parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effect {
    pub reads: bool,
    pub writes: bool,
}

/// What a kernel does, the functions that it calls included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelEffects {
    /// One for each parameter.
    pub parameters: Vec<Effect>,
    pub has_loop: bool,
}

impl Module {
    /// The effects of the kernel `symbol`. PTX cannot tell a pointer from a 64-bit integer, so `is_pointer` says which
    /// parameters are given one.
    pub fn effects(&self, symbol: &str, is_pointer: &[bool]) -> Result<KernelEffects, Opaque> {
        let kernel = self.kernel(symbol).ok_or(Opaque::NoPtx)?;
        let addresses = Addresses::new(self, kernel, is_pointer)?;
        let mut functions = addresses.functions.iter().map(|&id| &self.functions[id]);
        if let Some(fence) = functions.clone().flat_map(Function::instructions).find(|it| is_device_fence(it)) {
            return Err(Opaque::Signal(fence.line.0));
        }

        let mut effects = vec![Effect::default(); self.functions[kernel].parameters.len()];
        for Access { instruction, effect, parameters } in addresses.accesses {
            let parameters = parameters.ok_or(Opaque::Address(instruction.line.0))?;
            if parameters != 0 && is_signal(instruction) {
                return Err(Opaque::Signal(instruction.line.0));
            }
            for (index, total) in effects.iter_mut().enumerate().take(MAX_PARAMETERS) {
                if parameters >> index & 1 == 1 {
                    total.reads |= effect.reads;
                    total.writes |= effect.writes;
                }
            }
        }
        let has_loop = functions.any(|function| ControlFlowGraph::new(function).has_loop());
        Ok(KernelEffects { parameters: effects, has_loop })
    }
}

/// Whether an access is of a kind that is made to talk to work running at the same time. Compilers write `.relaxed`
/// on some plain atomics too, but a scope beside it only for a `cuda::atomic`.
fn is_signal(access: &Instruction) -> bool {
    ["volatile", "acquire", "release", "acq_rel", "sys"].into_iter().any(|modifier| access.has(modifier))
        || (access.has("relaxed") && (matches!(access.opcode, Opcode::Ld | Opcode::St) || access.has("gpu")))
}

/// A fence that reaches other kernels can make a signal of any access before or after it.
fn is_device_fence(instruction: &Instruction) -> bool {
    instruction.opcode.class() == Class::Fence && ["gl", "gpu", "sys"].into_iter().any(|scope| instruction.has(scope))
}
