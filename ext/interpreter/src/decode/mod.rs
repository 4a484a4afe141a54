//! Turns a kernel's IR into steps: gives its symbols storage, orders its blocks and decodes its instructions.

mod allocation;
mod decoder;
mod flow;
mod hoisting;
mod order;
mod seeds;
mod special;
mod speculation;
mod storage;

use std::collections::HashMap;
use std::sync::Arc;

pub use decoder::{DecodeError, Decoded, Decoder};
pub use flow::{Field, Flow, Rule, Update};
use ptx::syntax::TargetKind;
use ptx::{
    BlockId, EntityRef, Function, FunctionId, GridSync, Instruction, Opcode, RegisterId, SecondaryMap, StaticId,
    Symbol, Usage,
};
use speculation::Speculation;
pub use storage::Place;
use storage::Storage;

use crate::code::{DebugLocation, DecodedFunction, Kernel, Operation, SharedRegion, Step};
use crate::registers::Predicate;
use crate::{Fault, FaultKind, Module, address, instructions};

/// Shared addresses must fit in 32 bits.
const MAX_SHARED_VARIABLES: usize = 4000;
/// So must those of all the blocks of a cluster.
const MAX_MAPPED_VARIABLES: usize = address::STRIDES_PER_BLOCK as usize - 4;
/// CUDA keeps this much of a block's shared memory for its own libraries.
const RESERVED_SHARED_BYTES: usize = 1024;
const RESERVED_REGISTERS: &str = "%reserved_smem_offset";

/// What the functions of one kernel are decoded against.
pub struct Environment<'a> {
    pub module: &'a Module,
    pub parameter_bytes: usize,
    pub maps_shared: bool,
    /// The address of each shared variable.
    shared: HashMap<StaticId, u64>,
}

/// An instruction, with what has been found out about it before it is decoded.
struct Marked<'a> {
    instruction: &'a Instruction,
    /// Whether it runs in the kernel's prologue instead of in its place.
    is_hoisted: bool,
    speculation: Speculation,
}

/// A number for each register.
type Counts = SecondaryMap<RegisterId, u32>;

pub fn kernel(module: &Module, entry: FunctionId) -> Result<Kernel, Fault> {
    let source = &module.source;
    let function = &source.functions[entry];
    let usage = module.calls.usage(source, entry);
    let mut instructions = usage.functions.iter().flat_map(|&id| source.functions[id].instructions());
    let maps_shared = instructions.any(|instruction| instruction.opcode == Opcode::Mapa);
    let mut kernel = Kernel {
        name: ptx::demangle(&function.name),
        source: source.clone(),
        code: Vec::new(),
        debug_locations: Vec::new(),
        flows: Vec::new(),
        functions: Vec::new(),
        function_index: HashMap::new(),
        prologue_end: 0,
        parameters: function.parameter_ranges(),
        shared: Vec::new(),
        static_shared_bytes: usage.shared.static_bytes,
        maps_shared,
        may_sync_grid: GridSync::of(source, &usage) != GridSync::Never,
        file: function.locations.values().next().map(|location| location.position.file),
    };
    let unsupported = |what: &str| {
        let message = format!("kernel {} has {what}, which the simulator does not support", kernel.name);
        Err(Fault { kind: FaultKind::Unsupported, message })
    };
    let most = if maps_shared { MAX_MAPPED_VARIABLES } else { MAX_SHARED_VARIABLES };
    if usage.shared.fixed.len() + usage.shared.dynamic.len() > most {
        return unsupported(&format!("over {most} shared variables"));
    }
    let shared = lay_out_shared(&mut kernel, source, &usage);
    let environment = Environment { module, parameter_bytes: kernel.parameter_bytes(), maps_shared, shared };
    for &id in usage.functions.iter().filter(|&&id| source.functions[id].is_defined()) {
        let decoded = decode_function(&mut kernel, &environment, id)
            .map_err(|why| Fault::invalid(format!("kernel {} {why}", kernel.name)))?;
        kernel.function_index.insert(id, kernel.functions.len());
        kernel.functions.push(decoded);
    }
    Ok(kernel)
}

/// Gives each shared variable a region, after the reserved one and before the dynamic one.
fn lay_out_shared(kernel: &mut Kernel, source: &ptx::Module, usage: &Usage) -> HashMap<StaticId, u64> {
    let mut symbols = usage.functions.iter().flat_map(|&id| source.functions[id].symbols());
    let uses_reserved = symbols.any(|it| matches!(it, Symbol::Special(name) if name.starts_with(RESERVED_REGISTERS)));
    let mut end = 0usize;
    let mut add = |description: String, size: usize| {
        let offset = end.next_multiple_of(32);
        end = offset + size;
        kernel.shared.push(SharedRegion { description, offset, size });
        address::of_shared_region(kernel.shared.len() - 1)
    };
    add("reserved part of shared memory".into(), if uses_reserved { RESERVED_SHARED_BYTES } else { 0 });
    let mut addresses = HashMap::new();
    for &id in &usage.shared.fixed {
        let variable = &source.statics[id];
        // The optimizer may split an array into scalars named `NAME_$_0` and so on.
        let name = ptx::demangle(variable.name.split("_$_").next().unwrap_or_default());
        let description = format!("shared variable `{}`", name.rsplit("::").next().unwrap_or(&name));
        addresses.insert(id, add(description, variable.size as usize));
    }
    let address = add("dynamic shared array".into(), 0);
    addresses.extend(usage.shared.dynamic.iter().map(|&id| (id, address)));
    addresses
}

fn decode_function(kernel: &mut Kernel, environment: &Environment, id: FunctionId) -> Result<DecodedFunction, String> {
    let function = &environment.module.source.functions[id];
    let mut storage = Storage::new(environment, function);
    check_branch_targets(&storage)?;
    let code = mark(&storage);
    let (rows, fixed_rows) = allocation::allocate(function, &code);
    storage.rows = rows;
    let mut decoded = DecodedFunction {
        start: kernel.code.len(),
        registers: fixed_rows as usize,
        frame_bytes: storage.frame_bytes,
        frame_align: storage.frame_align,
        parameters: if function.is_kernel { Vec::new() } else { storage.slots(&function.parameters) },
        results: storage.slots(&function.results),
    };

    let mut constants = HashMap::new();
    let mut emit = |kernel: &mut Kernel, marked: &Marked| {
        let mut decoder = Decoder::new(&storage, marked, fixed_rows, &mut constants);
        let outcome = instructions::decode(&mut decoder);
        decoded.registers = decoded.registers.max(decoder.next_register as usize);
        let location =
            DebugLocation { function: id, ptx_line: marked.instruction.line.0, location: marked.instruction.location };
        marked.speculation.confirmations(&storage).for_each(|step| kernel.push(step, location));
        let start = kernel.code.len();
        decoder.finish(outcome)?.for_each(|step| kernel.push(step, location));
        let flow = Flow::new(marked.instruction, &storage, start..kernel.code.len());
        kernel.flows[start..].fill(Some(Arc::new(flow)));
        Ok::<_, String>(())
    };
    for marked in code.iter().filter(|marked| marked.is_hoisted) {
        emit(kernel, marked)?;
        kernel.prologue_end = kernel.code.len();
    }

    let (blocks, order) = (split_by_block(function, &code), order::blocks(function));
    let mut first_steps = SecondaryMap::new();
    for (turn, &position) in order.iter().enumerate() {
        let block = function.layout[position];
        first_steps[block] = kernel.code.len();
        blocks[position].iter().filter(|marked| !marked.is_hoisted).try_for_each(|marked| emit(kernel, marked))?;
        if function.blocks[block].falls_through() && order.get(turn + 1) != Some(&(position + 1)) {
            let next = function.layout.get(position + 1);
            let opening = DebugLocation { function: id, ptx_line: function.line.0, location: None };
            let location =
                kernel.debug_locations.last().copied().filter(|location| location.function == id).unwrap_or(opening);
            let operation = next.map_or(Operation::Return, |next| Operation::Branch(next.index()));
            kernel.push(Step { guard: Predicate::TRUE, operation }, location);
        }
    }
    link_branches(&mut kernel.code[decoded.start..], &first_steps);
    Ok(decoded)
}

fn check_branch_targets(storage: &Storage) -> Result<(), String> {
    let lists = storage.function.target_lists.values().filter(|list| list.kind == TargetKind::Branch);
    match lists.flat_map(|list| &list.targets).find(|target| target.block().is_none()) {
        Some(target) => Err(format!("lists the branch target {}, which is not a label", storage.name(target))),
        None => Ok(()),
    }
}

/// The function's instructions, in order.
fn mark<'a>(storage: &Storage<'a>) -> Vec<Marked<'a>> {
    let function = storage.function;
    let writes = function.write_counts();
    let unmarked = |instruction| Marked { instruction, is_hoisted: false, speculation: Speculation::default() };
    let mut code: Vec<_> = function.instructions().map(unmarked).collect();
    seeds::mark(&mut code);
    speculation::mark(&mut code, storage, &writes);
    if function.is_kernel {
        hoisting::mark(&mut code, storage, &writes);
    }
    code
}

fn split_by_block<'a, T>(function: &Function, mut code: &'a [T]) -> Vec<&'a [T]> {
    let lengths = function.layout.iter().map(|&block| function.blocks[block].instructions.len());
    lengths.filter_map(|length| code.split_off(..length)).collect()
}

/// Branches are decoded with the numbers of blocks, and here get those of steps.
fn link_branches(steps: &mut [Step], first_steps: &SecondaryMap<BlockId, usize>) {
    let link = |target: &mut usize| *target = first_steps[BlockId::new(*target)];
    for step in steps {
        match &mut step.operation {
            Operation::Branch(target) => link(target),
            Operation::Switch(_, targets) => targets.iter_mut().for_each(link),
            _ => {}
        }
    }
}
