//! Prepares a module for programmatic dependent launch (PDL). Its kernels may then start before the kernel ahead of
//! them has finished, because each begins by waiting for it.

use std::collections::HashMap;

use cranelift_entity::PrimaryMap;

use crate::{
    CallGraph, Class, ControlFlowGraph, Function, FunctionId, Instruction, Module, Name, Opcode, Symbol, demangle,
};

const FIRST_ARCHITECTURE: u32 = 90;

/// The variant of a module for programmatic dependent launch.
#[derive(Clone, Debug)]
pub struct PdlModule {
    /// It has no line information.
    pub module: Module,
    /// By symbol, the kernels whose loads lost `.nc`, which would let them be moved above the wait.
    pub without_nc: HashMap<Name, ReadOnlyLoads>,
}

/// What becomes of a kernel's `.nc` loads as plain ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOnlyLoads {
    /// They can be issued as early as before.
    Unhindered,
    /// One may have to wait for a store or a barrier that it could have overtaken.
    Hindered,
}

/// Why a second module could not stand in for the first. It formats as the end of a sentence that begins with the
/// program's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoPdlVariant {
    #[error("is built for {0}, and programmatic edges need sm_90 or later")]
    Target(String),
    #[error("has the module variable {0}, which a second module would not share")]
    Variable(String),
    #[error("takes the address of {0}, which would differ in a second module")]
    FunctionAddress(String),
    #[error("uses {0}, whose reads may be moved above a wait")]
    Instruction(String),
    #[error("is built for debugging")]
    Debug,
    #[error("has no PTX to copy")]
    NoPtx,
}

pub fn dependent_launch(original: &Module) -> Result<PdlModule, NoPdlVariant> {
    check(original)?;
    let mut module = original.clone();
    module.strip_debug_info();
    for function in module.functions.values_mut() {
        function.instructions_mut().for_each(|instruction| instruction.remove_modifier("nc"));
        if function.is_kernel && function.is_defined() {
            function.prepend(vec![Instruction::new(Opcode::Griddepcontrol, &["wait"], Vec::new())]);
        }
    }
    Ok(PdlModule { module, without_nc: kernels_with_nc(original) })
}

fn check(module: &Module) -> Result<(), NoPdlVariant> {
    let architecture = module.architecture();
    if crate::architecture_number(architecture) < FIRST_ARCHITECTURE {
        return Err(NoPdlVariant::Target(architecture.to_owned()));
    }
    // Headers declare variables that nothing uses, and those do no harm.
    for instruction in module.functions.values().flat_map(Function::instructions) {
        if instruction.opcode == Opcode::Ldu || instruction.opcode.class() == Class::TextureLoad {
            return Err(NoPdlVariant::Instruction(instruction.mnemonic()));
        }
        for symbol in instruction.symbols() {
            if let Symbol::Static(id) = *symbol
                && module.statics[id].is_module_state()
            {
                return Err(NoPdlVariant::Variable(demangle(&module.statics[id].name)));
            }
        }
        if let Some(id) = instruction.function_pointers().next() {
            return Err(NoPdlVariant::FunctionAddress(demangle(&module.functions[id].name)));
        }
    }
    if module.is_debug() { Err(NoPdlVariant::Debug) } else { Ok(()) }
}

fn kernels_with_nc(module: &Module) -> HashMap<Name, ReadOnlyLoads> {
    let calls = CallGraph::new(module);
    let has_nc: PrimaryMap<FunctionId, _> = module.functions.values().map(|it| it.instructions().any(is_nc)).collect();
    let judge = |(id, kernel): (FunctionId, &Function)| {
        let loads = if calls.usage(module, id).functions[1..].iter().any(|&callee| has_nc[callee]) {
            ReadOnlyLoads::Hindered
        } else if !has_nc[id] {
            return None;
        } else if has_nc_behind_obstacle(kernel) {
            ReadOnlyLoads::Hindered
        } else {
            ReadOnlyLoads::Unhindered
        };
        Some((kernel.name.clone(), loads))
    };
    module.kernels().filter_map(judge).collect()
}

/// Whether a `.nc` load may run after something that the assembler would not move a plain load above. Such a
/// kernel can be several times slower without `.nc`, since its loads then wait for one another.
pub(super) fn has_nc_behind_obstacle(kernel: &Function) -> bool {
    let instructions = |block| kernel.blocks[block].instructions.iter();
    let obstacles = kernel.layout.iter().copied().filter(|&block| instructions(block).any(holds_back_loads));
    let is_behind = ControlFlowGraph::new(kernel).reachable_from(obstacles);
    kernel.layout.iter().any(|&block| {
        instructions(block).skip_while(|instruction| !is_behind[block] && !holds_back_loads(instruction)).any(is_nc)
    })
}

fn is_nc(instruction: &Instruction) -> bool {
    instruction.has("nc")
}

fn holds_back_loads(instruction: &Instruction) -> bool {
    match instruction.opcode.class() {
        Class::Store | Class::Atomic => !["shared", "local", "param"].into_iter().any(|space| instruction.has(space)),
        Class::Matrix => instruction.has("store"),
        Class::Barrier | Class::Fence | Class::Call | Class::AsyncCopy => true,
        _ => false,
    }
}
