//! Which of its buffer arguments a kernel reads and writes.

use super::Opaque;
use super::addresses::{Access, Addresses, Pointers};
use crate::{Class, ControlFlowGraph, Function, Instruction, Module, Opcode};

/// What a kernel may do to one buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Effect {
    pub reads: bool,
    pub writes: bool,
}

/// What a kernel does, the functions that it calls included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelEffects {
    /// One for each of [`Pointers::buffers`].
    pub buffers: Vec<Effect>,
    pub has_loop: bool,
}

impl Module {
    /// The effects of the kernel `symbol`.
    pub fn effects(&self, symbol: &str, pointers: &Pointers) -> Result<KernelEffects, Opaque> {
        let kernel = self.kernel(symbol).ok_or(Opaque::NoPtx)?;
        let addresses = Addresses::new(self, kernel, pointers)?;
        let mut functions = addresses.functions.iter().map(|&id| &self.functions[id]);
        if let Some(fence) = functions.clone().flat_map(Function::instructions).find(|it| is_device_fence(it)) {
            return Err(Opaque::Signal(fence.line.0));
        }

        let mut effects = vec![Effect::default(); pointers.buffers.len()];
        for Access { instruction, effect, buffers } in addresses.accesses {
            let buffers = buffers.ok_or(Opaque::Address(instruction.line.0))?;
            if buffers != 0 && is_signal(instruction) {
                return Err(Opaque::Signal(instruction.line.0));
            }
            for (index, total) in effects.iter_mut().enumerate() {
                if buffers >> index & 1 == 1 {
                    total.reads |= effect.reads;
                    total.writes |= effect.writes;
                }
            }
        }
        let has_loop = functions.any(|function| ControlFlowGraph::new(function).has_loop());
        Ok(KernelEffects { buffers: effects, has_loop })
    }
}

/// Whether an access is of a kind that is made to talk to work running at the same time. Compilers write `.relaxed`
/// on some plain atomics too, but a scope beside it only for a `cuda::atomic`.
pub(super) fn is_signal(access: &Instruction) -> bool {
    ["volatile", "acquire", "release", "acq_rel", "sys"].into_iter().any(|modifier| access.has(modifier))
        || (access.has("relaxed") && (matches!(access.opcode, Opcode::Ld | Opcode::St) || access.has("gpu")))
}

/// A fence that reaches other kernels can make a signal of any access before or after it.
pub(crate) fn is_device_fence(instruction: &Instruction) -> bool {
    instruction.opcode.class() == Class::Fence && ["gl", "gpu", "sys"].into_iter().any(|scope| instruction.has(scope))
}
