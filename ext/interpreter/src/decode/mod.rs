//! Turns a kernel's syntax into steps: resolves names, orders the code and decodes it.

mod allocation;
mod decoder;
mod hoisting;
mod names;
mod order;
mod special;
mod speculation;

use std::collections::HashMap;

pub use decoder::{Decoded, Decoder, Rejection};
pub use names::Symbol;
use ptx::Declaration;

use crate::code::{Kernel, Operation, Routine, SharedRegion, Site, Step};
use crate::registers::Predicate;
use crate::{Fault, FaultKind, Module, address, instructions};

/// Shared addresses must fit in 32 bits.
const MAX_SHARED_VARIABLES: usize = 4000;
/// CUDA keeps this much of a block's shared memory for its own libraries.
const RESERVED_SHARED_BYTES: usize = 1024;
const RESERVED_REGISTERS: &str = "%reserved_smem_offset";

/// What the functions of one kernel are decoded against.
pub struct Environment<'a> {
    pub module: &'a Module,
    pub parameter_bytes: usize,
    /// The address of each shared variable.
    shared: HashMap<(&'a str, Declaration), u64>,
}

pub fn kernel(module: &Module, entry: usize) -> Result<Kernel, Fault> {
    let source = &module.source;
    let function = &source.functions[entry];
    let usage = source.usage(entry);
    let mut kernel = Kernel {
        name: ptx::demangle(&function.name),
        source: source.clone(),
        code: Vec::new(),
        sites: Vec::new(),
        routines: Vec::new(),
        routine_of: HashMap::new(),
        prologue_end: 0,
        parameters: function.parameter_ranges(),
        shared: Vec::new(),
        static_shared_bytes: usage.shared.static_bytes,
        file: function.locations.first().map(|location| location.file),
    };
    let unsupported = |what: &str| {
        let message = format!("kernel {} has {what}, which the simulator does not support", kernel.name);
        Err(Fault { kind: FaultKind::Unsupported, message })
    };
    if usage.shared.variables.len() > MAX_SHARED_VARIABLES {
        return unsupported(&format!("over {MAX_SHARED_VARIABLES} shared variables"));
    }
    if function.required_cluster.is_some_and(|blocks| blocks != [1; 3]) {
        return unsupported("clusters of several blocks");
    }
    let environment =
        Environment { module, parameter_bytes: kernel.parameter_bytes(), shared: lay_out_shared(&mut kernel, &usage) };
    for &index in usage.functions.iter().filter(|&&index| source.functions[index].is_defined) {
        let routine = add_routine(&mut kernel, &environment, index)
            .map_err(|why| Fault::invalid(format!("kernel {} {why}", kernel.name)))?;
        kernel.routine_of.insert(index, kernel.routines.len());
        kernel.routines.push(routine);
    }
    Ok(kernel)
}

/// Gives each shared variable a region, after the reserved one and before the dynamic one.
fn lay_out_shared<'a>(kernel: &mut Kernel, usage: &'a ptx::Usage) -> HashMap<(&'a str, Declaration), u64> {
    let mut uses_reserved = false;
    for instruction in usage.functions.iter().flat_map(|&index| kernel.source.functions[index].instructions()) {
        for operand in &instruction.operands {
            operand.visit_names(&mut |name| uses_reserved |= name.starts_with(RESERVED_REGISTERS));
        }
    }
    let mut end = 0usize;
    let mut add = |description: String, size: usize| {
        let offset = end.next_multiple_of(32);
        end = offset + size;
        kernel.shared.push(SharedRegion { description, offset, size });
        address::of_shared_region(kernel.shared.len() - 1)
    };
    add("reserved part of shared memory".into(), if uses_reserved { RESERVED_SHARED_BYTES } else { 0 });
    let mut addresses = HashMap::new();
    let (fixed, dynamic): (Vec<_>, Vec<_>) =
        usage.shared.variables.iter().partition(|variable| variable.size.is_some());
    for variable in fixed {
        // The optimizer may split an array into scalars named `NAME_$_0` and so on.
        let name = ptx::demangle(variable.name.split("_$_").next().unwrap_or_default());
        let description = format!("shared variable `{}`", name.rsplit("::").next().unwrap_or(&name));
        let address = add(description, variable.size.unwrap_or(0) as usize);
        addresses.insert((&*variable.name, variable.declaration), address);
    }
    let address = add("dynamic shared array".into(), 0);
    addresses.extend(dynamic.iter().map(|variable| ((&*variable.name, variable.declaration), address)));
    addresses
}

fn add_routine(kernel: &mut Kernel, environment: &Environment, index: usize) -> Result<Routine, String> {
    let names::Resolved { mut lines, mut routine, registers } = names::resolve(environment, index)?;
    let function = &environment.module.source.functions[index];
    speculation::mark(&mut lines, registers.len());
    if function.is_entry {
        hoisting::mark(&mut lines, registers.len());
    }
    let fixed_registers = allocation::allocate(&mut lines, &mut routine, &registers);
    (routine.start, routine.registers) = (kernel.code.len(), fixed_registers as usize);

    let mut constants = HashMap::new();
    let mut emit = |kernel: &mut Kernel, line: &names::Line| {
        let mut decoder = Decoder::new(environment, line, fixed_registers, &mut constants);
        let outcome = instructions::decode(&mut decoder);
        routine.registers = routine.registers.max(decoder.next_register as usize);
        let site = Site { function: index, ptx_line: line.instruction.line, location: line.instruction.location };
        line.confirmations().for_each(|step| kernel.push(step, site));
        decoder.finish(outcome).map(|steps| steps.into_iter().for_each(|step| kernel.push(step, site)))
    };
    for line in lines.iter().filter(|line| line.is_hoisted) {
        emit(kernel, line)?;
        kernel.prologue_end = kernel.code.len();
    }

    // The step at which each line begins. One line past the last stands for the closing brace.
    let mut steps = vec![0; lines.len() + 1];
    let blocks = order::blocks(&lines);
    let implied = |kernel: &mut Kernel, operation| {
        let opening = Site { function: index, ptx_line: function.line, location: None };
        let site = kernel.sites.last().copied().filter(|site| site.function == index);
        kernel.push(Step { guard: Predicate::TRUE, operation }, site.unwrap_or(opening));
    };
    for (position, block) in blocks.iter().enumerate() {
        for number in block.lines.clone() {
            steps[number] = kernel.code.len();
            match lines.get(number) {
                Some(line) if line.is_hoisted => {}
                Some(line) => emit(kernel, line)?,
                None => implied(kernel, Operation::Return),
            }
        }
        let next = blocks.get(position + 1).map(|next| next.lines.start);
        if block.falls_through && next != Some(block.lines.end) {
            implied(kernel, Operation::Branch(block.lines.end));
        }
    }
    for step in &mut kernel.code[routine.start..] {
        match &mut step.operation {
            Operation::Branch(target) => *target = steps[*target],
            Operation::Switch(_, targets) => targets.iter_mut().for_each(|target| *target = steps[*target]),
            _ => {}
        }
    }
    Ok(routine)
}
