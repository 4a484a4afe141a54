//! Traces the address of each access to global memory back to a kernel's buffer arguments, along every path at once and
//! through calls.
//!
//! The one assumption is C's own: adding an index to a pointer does not move it into another allocation. An index is
//! a number of at most 32 bits, or one that has been scaled. Any other 64-bit value may itself be an address, or the
//! distance between two.

mod origin;
mod parameters;
mod rules;

use cranelift_entity::EntityRef;
pub(super) use origin::MAX_POINTERS;
use origin::{Assignment, Input, Origin, Rule};
use parameters::KernelParameters;
pub use parameters::{ParameterOffset, Pointers};
use rustc_hash::FxHashMap;

use super::{Effect, Opaque, demangle};
use crate::{Call, Class, FunctionId, Instruction, Module, Opcode, Operand, Space, Symbol};

const READ: Effect = Effect { reads: true, writes: false };
const WRITE: Effect = Effect { reads: false, writes: true };
const UPDATE: Effect = Effect { reads: true, writes: true };

pub(super) struct Addresses<'a> {
    /// The kernel, then the functions that it calls.
    pub functions: Vec<FunctionId>,
    pub accesses: Vec<Access<'a>>,
}

/// An access that may be to global memory.
pub(super) struct Access<'a> {
    pub instruction: &'a Instruction,
    pub effect: Effect,
    /// A bit for each of [`Pointers::buffers`] that its address may point into; `None` if it may point anywhere.
    pub buffers: Option<u128>,
}

impl<'a> Addresses<'a> {
    pub fn new(module: &'a Module, kernel: FunctionId, pointers: &Pointers) -> Result<Self, Opaque> {
        let mut tracer = Tracer {
            module,
            kernel,
            current: kernel,
            kernel_parameters: KernelParameters::new(&module.functions[kernel], pointers)?,
            functions: Vec::new(),
            first_slots: FxHashMap::default(),
            slot_count: 0,
            assignments: Vec::new(),
            accesses: Vec::new(),
        };
        tracer.reach(kernel);
        let mut next = 0;
        while let Some(&function) = tracer.functions.get(next) {
            (tracer.current, next) = (function, next + 1);
            module.functions[function].instructions().try_for_each(|instruction| tracer.instruction(instruction))?;
        }
        let origins = origin::solve(&tracer.assignments, tracer.slot_count);
        let accesses = tracer.accesses.into_iter().map(|(instruction, effect, address)| Access {
            instruction,
            effect,
            buffers: address.origin(&origins).and_then(Origin::pointees),
        });
        Ok(Self { functions: tracer.functions, accesses: accesses.collect() })
    }
}

/// Reduces instructions to assignments between slots, and accesses. Each register has a slot, and so has each
/// `.param` variable, whose fields share it. A function has one set of slots, whoever calls it.
struct Tracer<'a> {
    module: &'a Module,
    kernel: FunctionId,
    current: FunctionId,
    kernel_parameters: KernelParameters,
    functions: Vec<FunctionId>,
    first_slots: FxHashMap<FunctionId, usize>,
    slot_count: usize,
    assignments: Vec<Assignment>,
    accesses: Vec<(&'a Instruction, Effect, Input)>,
}

impl<'a> Tracer<'a> {
    fn reach(&mut self, id: FunctionId) {
        self.first_slots.entry(id).or_insert_with(|| {
            let (function, first) = (&self.module.functions[id], self.slot_count);
            self.functions.push(id);
            self.slot_count += function.registers.len() + function.locals.len();
            first
        });
    }

    fn instruction(&mut self, instruction: &'a Instruction) -> Result<(), Opaque> {
        let has = |modifier| instruction.has(modifier);
        if let Some(call) = instruction.as_call() {
            return self.call(instruction, call);
        }
        let result = match (instruction.opcode.class(), &instruction.opcode) {
            (_, Opcode::Ld) if has("param") => return self.load_parameter(instruction),
            (_, Opcode::St) if has("param") => return self.store_parameter(instruction),
            (Class::Load, _) => self.access(instruction, READ)?,
            (Class::Store, _) => self.access(instruction, WRITE)?,
            (Class::Atomic, _) => self.access(instruction, UPDATE)?,
            (Class::Matrix, _) if has("load") => self.access(instruction, READ)?,
            (Class::Matrix, _) if has("store") => self.access(instruction, WRITE)?,
            (Class::AsyncCopy, _) if has("bulk") => return Err(Opaque::Instruction(instruction.mnemonic())),
            (Class::AsyncCopy, _) if has("global") => self.access(instruction, READ)?,
            (Class::AsyncCopy, _) if ["commit_group", "wait_group", "wait_all", "mbarrier"].into_iter().any(has) => {
                return Ok(());
            }
            (_, Opcode::Cvta) if has("global") || has("const") => return self.compute(instruction),
            (_, Opcode::Cvta) if has("to") => Input::NUMBER,
            (_, Opcode::Getctarank) => Input::NUMBER,
            (_, Opcode::Cvta | Opcode::Mapa | Opcode::Alloca | Opcode::Stacksave) => Input::PRIVATE,
            (Class::Arithmetic | Class::Video | Class::Collective | Class::SharedMemory, _) | (_, Opcode::Mbarrier) => {
                return self.compute(instruction);
            }
            (Class::Barrier, _) if has("red") => Input::NUMBER,
            (Class::Comparison | Class::Matrix, _) => Input::NUMBER,
            (Class::Branch | Class::Exit | Class::Barrier | Class::Fence | Class::Hint | Class::Stack, _) => {
                return Ok(());
            }
            (Class::AsyncCopy | Class::TextureLoad | Class::Call | Class::Other, _) => {
                return Err(Opaque::Instruction(instruction.mnemonic()));
            }
        };
        self.assign(instruction, Rule::Choice, &[result]);
        Ok(())
    }

    fn compute(&mut self, instruction: &Instruction) -> Result<(), Opaque> {
        let (rule, sources) = rules::of_computation(instruction, instruction.operands.get(1..).unwrap_or_default());
        let mut inputs = self.inputs(sources)?;
        inputs.extend(rules::packs(instruction).then_some(Input::UNKNOWN));
        self.assign(instruction, rule, &inputs);
        Ok(())
    }

    /// Records the access through the last address operand, and returns what a load from there gives.
    fn access(&mut self, instruction: &'a Instruction, effect: Effect) -> Result<Input, Opaque> {
        let is_private = (instruction.has("shared") || instruction.has("local")) && !instruction.has("global");
        if !is_private {
            let address = instruction.address_base().map_or(Ok(Input::NUMBER), |base| self.input(base))?;
            self.accesses.push((instruction, effect, address));
        }
        Ok(if rules::is_narrow(instruction) { Input::NUMBER } else { Input::UNKNOWN })
    }

    fn load_parameter(&mut self, instruction: &Instruction) -> Result<(), Opaque> {
        if let [targets, Operand::Address(address)] = &instruction.operands[..]
            && let [address] = &address[..]
            && let Some(place) = self.kernel_parameters.place(address).filter(|_| self.current == self.kernel)
        {
            return self.load_kernel_parameter(instruction, targets, place);
        }
        let base = instruction.address_base().filter(|base| matches!(base, Symbol::Local(_)));
        let input = base.and_then(|base| self.slot(self.current, base)).map_or(Input::UNKNOWN, Input::Slot);
        self.assign(instruction, rules::of_load(instruction), &[input]);
        Ok(())
    }

    /// Each element of a vector load has an origin of its own.
    fn load_kernel_parameter(
        &mut self,
        instruction: &Instruction,
        targets: &Operand,
        (index, offset): ParameterOffset,
    ) -> Result<(), Opaque> {
        let ty = instruction.types().next().ok_or_else(|| Opaque::Instruction(instruction.mnemonic()))?;
        let (targets, size) = match targets {
            Operand::Vector(elements) => (&elements[..], ty.size()),
            // It may be a vector register, whose elements share a slot.
            other => (std::slice::from_ref(other), instruction.vector_length() * ty.size()),
        };
        for (position, target) in targets.iter().enumerate() {
            let origin = self.kernel_parameters.origin((index, offset + position * size), size);
            for register in target.names().filter_map(Symbol::register) {
                let slot = self.first_slots[&self.current] + register.index();
                self.assignments.push(Assignment {
                    slot,
                    rule: rules::of_element(ty, size),
                    inputs: vec![Input::Known(origin)],
                });
            }
        }
        Ok(())
    }

    fn store_parameter(&mut self, instruction: &Instruction) -> Result<(), Opaque> {
        let base = instruction.address_base().filter(|base| matches!(base, Symbol::Local(_)));
        let slot = base.and_then(|base| self.slot(self.current, base)).ok_or(Opaque::Address(instruction.line.0))?;
        let mut inputs = self.inputs(&instruction.operands[1..])?;
        // Narrow fields may be loaded as one word.
        inputs.extend(rules::is_narrow(instruction).then_some(Input::UNKNOWN));
        self.assignments.push(Assignment { slot, rule: rules::of_store(instruction), inputs });
        Ok(())
    }

    fn call(&mut self, instruction: &Instruction, call: Call) -> Result<(), Opaque> {
        let id = call.callee.ok_or(Opaque::IndirectCall)?;
        let callee = &self.module.functions[id];
        match callee.name.as_str() {
            _ if callee.is_defined() && !callee.is_kernel => self.reach(id),
            // It never returns, and nothing that the graph did can be read after it.
            "__assertfail" => return Ok(()),
            "vprintf" => return Err(Opaque::Printf),
            name => return Err(Opaque::Call(demangle(name))),
        }
        let untraced = || Opaque::Address(instruction.line.0);
        for (parameter, argument) in callee.parameters.iter().zip(call.arguments) {
            let slot = self.slot(id, parameter).ok_or_else(untraced)?;
            self.copy(slot, self.operand_slot(argument));
        }
        for (result, receiver) in callee.results.iter().zip(call.results) {
            let slot = self.operand_slot(receiver).ok_or_else(untraced)?;
            self.copy(slot, self.slot(id, result));
        }
        Ok(())
    }

    fn slot(&self, id: FunctionId, symbol: &Symbol) -> Option<usize> {
        let function = &self.module.functions[id];
        let index = match *symbol {
            Symbol::Register(register) => register.index(),
            Symbol::Local(_) if id == self.kernel && self.kernel_parameters.is_base(symbol) => return None,
            Symbol::Local(local) if function.locals[local].space == Space::Parameter => {
                function.registers.len() + local.index()
            }
            _ => return None,
        };
        Some(self.first_slots[&id] + index)
    }

    fn operand_slot(&self, operand: &Operand) -> Option<usize> {
        if let Operand::Name(symbol) = operand { self.slot(self.current, symbol) } else { None }
    }

    /// One for each symbol, and one for each operand that has none.
    fn inputs(&mut self, operands: &[Operand]) -> Result<Vec<Input>, Opaque> {
        let mut inputs = Vec::new();
        for operand in operands {
            if rules::is_wide_constant(operand) {
                inputs.push(Input::UNKNOWN);
            } else if operand.names().next().is_none() {
                inputs.push(Input::NUMBER);
            }
            for symbol in operand.names() {
                inputs.push(self.input(symbol)?);
            }
        }
        Ok(inputs)
    }

    fn input(&mut self, symbol: &Symbol) -> Result<Input, Opaque> {
        Ok(match (symbol, self.slot(self.current, symbol)) {
            (Symbol::Register(_), Some(slot)) => Input::Slot(slot),
            // Its address is taken, so anything may be stored in it.
            (_, Some(slot)) => {
                self.copy(slot, None);
                Input::PRIVATE
            }
            (&Symbol::Static(id), _) if self.module.statics[id].is_module_state() => {
                return Err(Opaque::Variable(demangle(&self.module.statics[id].name)));
            }
            (Symbol::Static(_) | Symbol::Local(_), _) => Input::PRIVATE,
            _ => Input::NUMBER,
        })
    }

    fn copy(&mut self, slot: usize, from: Option<usize>) {
        let inputs = vec![from.map_or(Input::UNKNOWN, Input::Slot)];
        self.assignments.push(Assignment { slot, rule: Rule::Choice, inputs });
    }

    fn assign(&mut self, instruction: &Instruction, rule: Rule, inputs: &[Input]) {
        for register in instruction.written_registers() {
            let slot = self.first_slots[&self.current] + register.index();
            self.assignments.push(Assignment { slot, rule, inputs: inputs.to_vec() });
        }
    }
}
