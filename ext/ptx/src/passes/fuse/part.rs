//! A kernel cut out of its module, and what about it bears on fusing.

use crate::analysis::indexing::Paths;
use crate::passes::dependent_launch::has_nc_behind_obstacle;
use crate::passes::relocate::{make_constants_global, redirect};
use crate::{
    CallGraph, Class, Function, FunctionId, Importer, Indexing, Instruction, Invocation, Module, Name, Opaque, Opcode,
    Operand, SharedLayout, Space, Symbol, Type, Variable, is_device_fence,
};

/// More strictly aligned parameters do not lie where PTX says.
const MAX_PARAMETER_ALIGN: u64 = 16;

pub struct Part {
    /// It holds the kernel and what that calls.
    pub(super) module: Module,
    pub(super) kernel: FunctionId,
    paths: Option<Paths>,
    /// The module variables that it uses. Each has become a pointer parameter, after the kernel's own.
    pub variables: Vec<Name>,
    /// It reads some of them from the constant bank, which is faster than what a fused kernel does.
    pub has_constants: bool,
    pub objection: Option<Unfusable>,
    pub(super) shared: SharedLayout,
    pub(super) has_barrier: bool,
    /// It relies on which threads form a warp.
    pub(super) has_warps: bool,
    pub(super) has_floats: bool,
    /// See [`crate::passes::ReadOnlyLoads::Hindered`].
    pub needs_read_only_loads: bool,
    /// The axes of `%nctaid` that it reads.
    pub(super) grid_axes: [bool; 3],
    /// For each of [`Function::addressing`].
    pub(super) transfers: Vec<Transfer>,
    /// In instructions.
    pub size: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    /// The size and number of its elements, if a register can stand in for each.
    pub elements: Option<(u8, u8)>,
    pub is_read_only: bool,
}

/// Why a launch is fused with no other. It formats as the end of a sentence that begins with the kernel's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unfusable {
    #[error(transparent)]
    Opaque(#[from] Opaque),
    #[error("uses {0}, which would not mean the same in a fused kernel")]
    Uses(String),
    #[error("calls {0}, which uses its thread's indices or its block")]
    Call(String),
    #[error("has a barrier or a warp operation that only some threads may come to (PTX line {0})")]
    Divergence(u32),
    #[error("is built for debugging")]
    Debug,
    #[error("has a parameter that is aligned to more than {MAX_PARAMETER_ALIGN} bytes")]
    Alignment,
}

impl Part {
    pub fn new(source: &Module, symbol: &str) -> Option<Self> {
        let (mut module, kernel) = extract(source, source.kernel(symbol)?);
        module.strip_debug_info();
        let is_constant = |variable: &Variable| variable.is_module_state() && variable.space == Space::Constant;
        let has_constants = module.statics.values().any(is_constant);
        if has_constants {
            make_constants_global(&mut module);
        }
        let variables = lift_variables(&mut module, kernel);
        let shared = CallGraph::new(&module).usage(&module, kernel).shared;
        let exits = module.functions[kernel].instructions_mut().filter(|it| it.opcode == Opcode::Exit);
        exits.for_each(|exit| exit.opcode = Opcode::Ret);
        // Members share the functions that they call, so those cannot keep loads that only some members may have.
        for (_, callee) in module.functions.iter_mut().filter(|(id, _)| *id != kernel) {
            callee.instructions_mut().for_each(|instruction| instruction.remove_modifier("nc"));
        }

        let function = &module.functions[kernel];
        let reads_lane = |it: &Symbol| matches!(it, Symbol::Special(name) if name.starts_with("%lane"));
        let has_operand = |wanted: Operand| function.instructions().any(|it| it.operands.contains(&wanted));
        let is_float = |ty: Type| !(ty.is_integer_or_bits() || ty == Type::Pred);
        let has_floats = module.functions.values().flat_map(Function::instructions).any(|it| it.types().any(is_float));
        let has_warps =
            function.instructions().any(Instruction::is_warp_operation) || function.symbols().any(reads_lane);
        let transfers = function.addressing().map(|instruction| Transfer::of(function, instruction)).collect();
        let (has_barrier, size) =
            (function.instructions().any(Instruction::is_block_barrier), function.instructions().count());
        Some(Self {
            paths: Paths::new(function),
            objection: objection(&module, kernel),
            needs_read_only_loads: has_nc_behind_obstacle(function),
            grid_axes: AXES.map(|axis| has_operand(special("%nctaid", axis))),
            has_barrier,
            has_warps,
            has_floats,
            transfers,
            size,
            module,
            kernel,
            variables,
            has_constants,
            shared,
        })
    }

    /// `(long count, T* to, unsigned long bits)`, with a thread for each element of `bytes`.
    pub fn fill(bytes: u32) -> Option<Self> {
        Self::element_wise(bytes, "mov.u64 %value, %other")
    }

    /// `(long count, T* to, const T* from)`
    pub fn copy(bytes: u32) -> Option<Self> {
        Self::element_wise(bytes, "add.s64 %other, %other, %offset; ld.global.uBITS %value, [%other]")
    }

    fn element_wise(bytes: u32, value: &str) -> Option<Self> {
        let text = include_str!("element_wise.ptx").replace("VALUE", value);
        let text = text.replace("BITS", &(bytes * 8).to_string()).replace("BYTES", &bytes.to_string());
        Self::new(&crate::parse(&text).ok()?, "element_wise")
    }

    pub fn has_read_only_loads(&self) -> bool {
        self.transfers.iter().any(|transfer| transfer.is_read_only)
    }

    pub fn analyze(&self, invocation: &Invocation) -> Result<Indexing, Opaque> {
        Indexing::new(&self.module, self.kernel, self.paths.as_ref().ok_or(Opaque::Tangled)?, invocation)
    }

    /// Why one launch of it cannot be fused.
    pub fn objection_to(&self, indexing: &Indexing) -> Option<Unfusable> {
        let signal = indexing.signal.map(|line| Opaque::Signal(line).into());
        self.objection.clone().or(signal).or(indexing.divergence.map(Unfusable::Divergence))
    }

    pub(super) fn function(&self) -> &Function {
        &self.module.functions[self.kernel]
    }

    /// Whether the threads of a block work together.
    pub(super) fn is_cooperative(&self) -> bool {
        self.has_barrier || !self.shared.fixed.is_empty() || !self.shared.dynamic.is_empty()
    }
}

impl Transfer {
    fn of(function: &Function, instruction: &Instruction) -> Self {
        Self { elements: Self::elements(function, instruction), is_read_only: instruction.has("nc") }
    }

    fn elements(function: &Function, instruction: &Instruction) -> Option<(u8, u8)> {
        let (ty, values) = (instruction.types().next()?, super::forwarding::values(instruction)?);
        let is_plain = |value: &Operand| match value {
            Operand::Name(Symbol::Register(id)) => {
                let register = &function.registers[*id];
                let is_widened = register.ty.is_integer_or_bits() && !ty.is_float();
                register.vector == 1
                    && (2..=8).contains(&register.ty.size())
                    && (register.ty.size() == ty.size() || is_widened)
            }
            Operand::Integer(_) | Operand::Single(_) | Operand::Double(_) => true,
            _ => false,
        };
        let is_whole = values.len() == instruction.vector_length() && ty.size() <= 8 && instruction.guard.is_none();
        (is_whole && values.iter().all(is_plain)).then_some((ty.size() as u8, values.len() as u8))
    }
}

pub(super) const AXES: [&str; 3] = ["x", "y", "z"];

pub(super) fn special(name: &str, axis: &str) -> Operand {
    Operand::Component(Symbol::Special(name.into()), axis.into())
}

/// A new module with a copy of `kernel`, and of all that it mentions.
pub(super) fn extract(source: &Module, kernel: FunctionId) -> (Module, FunctionId) {
    let mut module = Module::default();
    (module.version, module.target, module.address_size) = (source.version, source.target.clone(), 64);
    let copy = Importer::new(source).import(&mut module, kernel);
    (module, copy)
}

/// A fused kernel is in a module of its own, and must reach the program's one copy of each variable.
fn lift_variables(module: &mut Module, kernel: FunctionId) -> Vec<Name> {
    let (statics, function) = (&module.statics, &mut module.functions[kernel]);
    let is_lifted = |id| statics[id].is_module_state() && statics[id].is_stored();
    function.statics.retain(|id| !is_lifted(*id));
    let (mut names, mut loads) = (Vec::new(), Vec::new());
    for (id, holder) in redirect(function, is_lifted) {
        let parameter = Symbol::Local(function.locals.push(Variable::new(Space::Parameter, Type::U64, "at".into())));
        function.parameters.push(parameter.clone());
        let address = Operand::Address(vec![Operand::Name(parameter)]);
        loads.push(Instruction::new(Opcode::Ld, &["param", "u64"], vec![holder, address]));
        names.push(statics[id].name.clone());
    }
    function.prepend(loads);
    names
}

fn objection(module: &Module, kernel: FunctionId) -> Option<Unfusable> {
    if module.is_debug() {
        return Some(Unfusable::Debug);
    }
    if module.functions[kernel].parameter_variables().any(|(_, it)| it.align() > MAX_PARAMETER_ALIGN) {
        return Some(Unfusable::Alignment);
    }
    let is_shared = |it: &Symbol| matches!(*it, Symbol::Static(id) if module.statics[id].space == Space::Shared);
    let uses_block = |instruction: &Instruction| {
        instruction.is_block_barrier()
            || instruction.is_warp_operation()
            || instruction.opcode == Opcode::Exit
            || instruction.symbols().any(|symbol| matches!(symbol, Symbol::Special(_)) || is_shared(symbol))
    };
    module.functions.iter().find_map(|(id, function)| {
        function.instructions().find_map(|instruction| match id != kernel && uses_block(instruction) {
            true => Some(Unfusable::Call(crate::demangle(&function.name))),
            false => objection_to_instruction(module, instruction),
        })
    })
}

fn objection_to_instruction(module: &Module, instruction: &Instruction) -> Option<Unfusable> {
    if is_device_fence(instruction) {
        return Some(Opaque::Signal(instruction.line.0).into());
    }
    if let Some(function) = instruction.function_pointers().next() {
        return Some(Unfusable::Uses(format!("the address of {}", crate::demangle(&module.functions[function].name))));
    }
    let is_movable = match (&instruction.opcode, instruction.opcode.class()) {
        (
            Opcode::Activemask | Opcode::Elect | Opcode::Mapa | Opcode::Getctarank | Opcode::Mbarrier | Opcode::Ldu,
            _,
        ) => false,
        _ if instruction.has("cluster") => false,
        // An assembler may leave bits above the result, depending on what uses it.
        (Opcode::Set, _) => !matches!(instruction.types().next(), Some(Type::F16 | Type::BF16)),
        // Only the barrier of `__syncthreads()`, for all the block's threads.
        _ if instruction.is_block_barrier() => match &instruction.operands[..] {
            [Operand::Integer(0)] => instruction.has("sync"),
            [_, Operand::Integer(0), _] => instruction.has("red"),
            _ => false,
        },
        (Opcode::Prefetch, _) => true,
        (_, class) => !matches!(class, Class::AsyncCopy | Class::Stack | Class::Hint | Class::Other),
    };
    let odd_special = instruction.operands.iter().find_map(|operand| match operand {
        Operand::Component(Symbol::Special(name), axis) => {
            let is_word = instruction.types().last().is_some_and(|ty| ty.size() == 4);
            let is_index = ["%tid", "%ntid", "%ctaid", "%nctaid"].contains(&name.as_str());
            (!(is_word && is_index && AXES.contains(&axis.as_str()))).then_some(name)
        }
        Operand::Name(Symbol::Special(name) | Symbol::Undeclared(name)) => (!name.starts_with("%lane")).then_some(name),
        _ => None,
    });
    odd_special.map(Name::to_string).or((!is_movable).then(|| instruction.mnemonic())).map(Unfusable::Uses)
}
