//! A kernel's instructions, boiled down to assignments and accesses. An instruction that is not named here makes
//! the kernel opaque.

use std::collections::HashSet;

use super::names::{Meaning, Names};
use super::origin::{Assignment, Input, Origin, Rule};
use super::{Effect, Opaque};
use crate::{Function, Instruction, Module, Operand, Statement};

const READ: Effect = Effect { reads: true, writes: false };
const WRITE: Effect = Effect { reads: false, writes: true };
const UPDATE: Effect = Effect { reads: true, writes: true };

/// Masks that change no more than these bits align a pointer, or measure its alignment.
const ALIGNMENT_BITS: i64 = 0xFFFF;

/// These compute their first operand from the others, and touch no memory that another kernel can see.
const ARITHMETIC: &str = "abs activemask add addc and bfe bfi bfind bmsk brev clz cnot copysign cos createpolicy \
    cvt div dp2a dp4a elect ex2 fma fns ldmatrix lg2 lop3 mad mad24 madc match max mbarrier min mma mov movmatrix mul \
    mul24 neg not or popc prmt rcp redux rem rsqrt sad selp shf shfl shl shr sin slct sqrt stmatrix sub subc szext \
    tanh vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vset vset2 \
    vset4 vshl vshr vsub vsub2 vsub4 xor";

pub(super) struct Access {
    pub address: Input,
    pub effect: Effect,
    /// It is of a kind that is made to talk to work running at the same time.
    pub is_signal: bool,
    pub line: u32,
}

pub(super) struct Trace<'a> {
    module: &'a Module,
    is_pointer: &'a [bool],
    /// The kernel, then the functions that it has been seen to call.
    functions: Vec<&'a Function>,
    called: HashSet<usize>,
    pub names: Names<'a>,
    pub assignments: Vec<Assignment>,
    pub accesses: Vec<Access>,
}

impl<'a> Trace<'a> {
    pub fn new(module: &'a Module, entry: usize, is_pointer: &'a [bool]) -> Result<Self, Opaque> {
        let (functions, names) = (vec![&module.functions[entry]], Names::new(module, entry));
        let (called, assignments, accesses) = Default::default();
        let mut trace = Self { module, is_pointer, functions, called, names, assignments, accesses };
        let mut next = 0;
        while let Some(function) = trace.functions.get(next) {
            trace.function(function)?;
            next += 1;
        }
        Ok(trace)
    }

    fn function(&mut self, function: &'a Function) -> Result<(), Opaque> {
        self.names.open();
        function.parameters.iter().chain(&function.results).for_each(|variable| self.names.declare(variable));
        for statement in &function.body {
            match statement {
                Statement::Open => self.names.open(),
                Statement::Close => self.names.close(),
                Statement::Variable(variable) => self.names.declare(variable),
                Statement::Instruction(instruction) => self.instruction(instruction)?,
                Statement::Label(_) | Statement::BranchTargets { .. } => {}
            }
        }
        self.names.close();
        Ok(())
    }

    fn instruction(&mut self, instruction: &Instruction) -> Result<(), Opaque> {
        let has = |modifier| instruction.has(modifier);
        let result = match instruction.opcode.as_str() {
            "call" => return self.call(instruction),
            "ld" if has("param") => return self.load_parameter(instruction),
            "st" if has("param") => return self.store_parameter(instruction),
            "ld" | "ldu" => self.access(instruction, READ)?,
            "st" => self.access(instruction, WRITE)?,
            "atom" | "red" => self.access(instruction, UPDATE)?,
            "wmma" if has("load") => self.access(instruction, READ)?,
            "wmma" if has("store") => self.access(instruction, WRITE)?,
            "cp" if has("bulk") => return Err(Opaque::Instruction(instruction.mnemonic())),
            "cp" if has("global") => self.access(instruction, READ)?,
            "cp" if has("commit_group") || has("wait_group") || has("wait_all") || has("mbarrier") => return Ok(()),
            "bar" | "barrier" if has("red") => Input::NUMBER,
            "setp" | "set" | "testp" | "isspacep" | "vote" | "wmma" => Input::NUMBER,
            "cvta" if has("global") || has("const") => return self.compute(instruction),
            "cvta" if has("to") => Input::NUMBER,
            "cvta" | "alloca" | "stacksave" => Input::PRIVATE,
            "membar" | "fence" if orders_other_kernels(instruction) => return Err(Opaque::Signal(instruction.line)),
            "bra" | "brx" | "ret" | "exit" | "trap" | "bar" | "barrier" | "membar" | "fence" | "nanosleep"
            | "pmevent" | "griddepcontrol" | "setmaxnreg" | "prefetch" | "prefetchu" | "stackrestore" => return Ok(()),
            opcode if ARITHMETIC.split(' ').any(|known| known == opcode) => return self.compute(instruction),
            _ => return Err(Opaque::Instruction(instruction.mnemonic())),
        };
        self.assign(instruction.operands.first(), Rule::Choice, &[result]);
        Ok(())
    }

    fn compute(&mut self, instruction: &Instruction) -> Result<(), Opaque> {
        let Some((target, sources)) = instruction.operands.split_first() else { return Ok(()) };
        let is_whole = moves_whole_words(instruction);
        let is_widening = instruction.has("wide") && instruction.types().all(|ty| ty.size() == 4);
        let (rule, sources) = match (instruction.opcode.as_str(), sources) {
            ("and", [_, Operand::Integer(0..=ALIGNMENT_BITS)]) => (Rule::Index, &[][..]),
            ("mad", _) if is_widening => (Rule::ProductSum, sources),
            _ if is_narrow(instruction) => (Rule::Index, sources),
            _ if !is_whole => (Rule::Other, sources),
            ("mad", [_, _, _]) if instruction.has("lo") && scales(&sources[..2]) => (Rule::ProductSum, sources),
            ("mul", _) if instruction.has("hi") || scales(sources) => (Rule::Index, sources),
            ("div" | "rem", _) | ("shl", [_, Operand::Integer(1..32)]) => (Rule::Index, sources),
            ("shr", [_, Operand::Integer(17..)]) | ("and", [_, Operand::Integer(0..=0xFFFF_FFFF)]) => {
                (Rule::Index, sources)
            }
            ("and", [_, Operand::Integer(mask)]) if mask | ALIGNMENT_BITS == -1 => (Rule::Choice, &sources[..1]),
            ("and", [_, Operand::Integer(_)]) => (Rule::Other, &sources[..1]),
            ("or", [_, Operand::Integer(0..=ALIGNMENT_BITS)]) => (Rule::Choice, &sources[..1]),
            ("selp", [_, _, _]) => (Rule::Choice, &sources[..2]),
            ("mov" | "cvta" | "min" | "max", _) => (Rule::Choice, sources),
            ("add", _) => (Rule::Sum, sources),
            ("sub", _) => (Rule::Difference, sources),
            _ => (Rule::Other, sources),
        };
        let mut inputs = self.inputs(sources)?;
        // These can put an address together from narrow parts.
        let packs =
            matches!((instruction.opcode.as_str(), sources), ("shl" | "bfi", _) | ("mov", [Operand::Vector(_)]));
        inputs.extend(packs.then_some(Input::UNKNOWN));
        self.assign(Some(target), rule, &inputs);
        Ok(())
    }

    /// Notes the access through the last address operand, and returns what a load from there gives.
    fn access(&mut self, instruction: &Instruction, effect: Effect) -> Result<Input, Opaque> {
        let is_private = (instruction.has("shared") || instruction.has("local")) && !instruction.has("global");
        if !is_private {
            let address = match address(instruction) {
                Some(name) => self.input(name)?,
                None => Input::NUMBER,
            };
            self.accesses.push(Access { address, effect, is_signal: is_signal(instruction), line: instruction.line });
        }
        Ok(if is_narrow(instruction) { Input::NUMBER } else { Input::UNKNOWN })
    }

    fn load_parameter(&mut self, instruction: &Instruction) -> Result<(), Opaque> {
        let input = match address(instruction).map(|name| self.names.meaning(name)) {
            Some(Meaning::KernelParameter(index)) if self.is_pointer.get(index) == Some(&true) => {
                Input::Known(Origin::parameter(index))
            }
            Some(Meaning::Argument(slot)) => Input::Slot(slot),
            _ => Input::UNKNOWN,
        };
        self.assign(instruction.operands.first(), copying(instruction), &[input]);
        Ok(())
    }

    fn store_parameter(&mut self, instruction: &Instruction) -> Result<(), Opaque> {
        let Some(Meaning::Argument(slot)) = address(instruction).map(|name| self.names.meaning(name)) else {
            return Err(Opaque::Address(instruction.line));
        };
        let mut inputs = self.inputs(&instruction.operands[1..])?;
        // Narrow fields may be loaded as one word.
        inputs.extend(is_narrow(instruction).then_some(Input::UNKNOWN));
        let rule = if moves_whole_words(instruction) { Rule::Choice } else { Rule::Other };
        self.assignments.push(Assignment { slot, rule, inputs });
        Ok(())
    }

    /// A function has one set of slots, whoever calls it.
    fn call(&mut self, instruction: &Instruction) -> Result<(), Opaque> {
        let (results, name, arguments) = match &instruction.operands[..] {
            [Operand::List(results), Operand::Name(name), Operand::List(arguments)] => {
                (&results[..], name, &arguments[..])
            }
            [Operand::List(results), Operand::Name(name)] => (&results[..], name, &[][..]),
            [Operand::Name(name), Operand::List(arguments)] => (&[][..], name, &arguments[..]),
            [Operand::Name(name)] => (&[][..], name, &[][..]),
            _ => return Err(Opaque::IndirectCall),
        };
        let index = self.module.function_index(name).ok_or(Opaque::IndirectCall)?;
        let callee = &self.module.functions[index];
        match callee.name.as_str() {
            _ if callee.is_defined && !callee.is_entry => {}
            // It never returns, and nothing that the graph did can be read after it.
            "__assertfail" => return Ok(()),
            "vprintf" => return Err(Opaque::Printf),
            name => return Err(Opaque::Call(crate::demangle(name))),
        }
        if self.called.insert(index) {
            self.functions.push(callee);
        }
        for (parameter, argument) in callee.parameters.iter().zip(arguments) {
            let input = self.slot(argument).map_or(Input::UNKNOWN, Input::Slot);
            let slot = self.names.slot(parameter, 0);
            self.assignments.push(Assignment { slot, rule: Rule::Choice, inputs: vec![input] });
        }
        for (result, target) in callee.results.iter().zip(results) {
            let inputs = vec![Input::Slot(self.names.slot(result, 0))];
            let slot = self.slot(target).ok_or(Opaque::Address(instruction.line))?;
            self.assignments.push(Assignment { slot, rule: Rule::Choice, inputs });
        }
        Ok(())
    }

    fn slot(&mut self, operand: &Operand) -> Option<usize> {
        let Operand::Name(name) = operand else { return None };
        match self.names.meaning(name) {
            Meaning::Register(slot) | Meaning::Argument(slot) => Some(slot),
            _ => None,
        }
    }

    /// One for each name, and one for each operand that has none.
    fn inputs(&mut self, operands: &[Operand]) -> Result<Vec<Input>, Opaque> {
        let mut inputs = Vec::new();
        for operand in operands {
            let mut names = Vec::new();
            operand.visit_names(&mut |name| names.push(name));
            if is_wide_constant(operand) {
                inputs.push(Input::UNKNOWN);
            } else if names.is_empty() {
                inputs.push(Input::NUMBER);
            }
            for name in names {
                inputs.push(self.input(name)?);
            }
        }
        Ok(inputs)
    }

    fn input(&mut self, name: &str) -> Result<Input, Opaque> {
        Ok(match self.names.meaning(name) {
            Meaning::Register(slot) => Input::Slot(slot),
            // Its address is taken, so anything may be stored in it.
            Meaning::Argument(slot) => {
                self.assignments.push(Assignment { slot, rule: Rule::Choice, inputs: vec![Input::UNKNOWN] });
                Input::PRIVATE
            }
            Meaning::Memory(variable) if variable.is_module_state() => {
                return Err(Opaque::Variable(crate::demangle(name)));
            }
            Meaning::Memory(_) | Meaning::KernelParameter(_) => Input::PRIVATE,
            Meaning::Other => Input::NUMBER,
        })
    }

    fn assign(&mut self, target: Option<&Operand>, rule: Rule, inputs: &[Input]) {
        let Some(target) = target.filter(|target| !matches!(target, Operand::Address(_))) else { return };
        target.visit_names(&mut |name| {
            if let Meaning::Register(slot) = self.names.meaning(name) {
                self.assignments.push(Assignment { slot, rule, inputs: inputs.to_vec() });
            }
        });
    }
}

/// The name in the last address operand, which is the global one of an asynchronous copy.
fn address(instruction: &Instruction) -> Option<&str> {
    let parts = instruction.operands.iter().rev().find_map(|operand| match operand {
        Operand::Address(parts) => Some(&parts[..]),
        _ => None,
    });
    match parts? {
        [Operand::Name(name) | Operand::Offset(name, _)] => Some(name),
        _ => None,
    }
}

/// Compilers write `.relaxed` on some plain atomics too, but a scope beside it only for a `cuda::atomic`.
fn is_signal(instruction: &Instruction) -> bool {
    ["volatile", "acquire", "release", "acq_rel", "sys"].into_iter().any(|modifier| instruction.has(modifier))
        || (instruction.has("relaxed")
            && (matches!(instruction.opcode.as_str(), "ld" | "st") || instruction.has("gpu")))
}

/// A fence that reaches other kernels can make a signal of any access before or after it.
fn orders_other_kernels(fence: &Instruction) -> bool {
    ["gl", "gpu", "sys"].into_iter().any(|scope| fence.has(scope))
}

/// Whether it works on single 64-bit integers. Anything else takes an address apart.
fn moves_whole_words(instruction: &Instruction) -> bool {
    let is_plain = |operand: &Operand| {
        matches!(operand, Operand::Name(_) | Operand::Offset(..) | Operand::Integer(_) | Operand::Address(_))
    };
    instruction.types().all(|ty| ty.size() == 8 && (ty.is_integer() || ty.is_bits()))
        && instruction.operands.iter().all(is_plain)
}

fn copying(instruction: &Instruction) -> Rule {
    match instruction {
        _ if moves_whole_words(instruction) => Rule::Choice,
        _ if is_narrow(instruction) => Rule::Index,
        _ => Rule::Other,
    }
}

/// Whether its result has come through 32 bits or fewer.
fn is_narrow(instruction: &Instruction) -> bool {
    let mut narrow = instruction.types().map(|ty| ty.size() < 8);
    if instruction.opcode == "cvt" { narrow.any(|it| it) } else { narrow.all(|it| it) }
}

/// Whether it may be an address that was written into the source.
fn is_wide_constant(operand: &Operand) -> bool {
    match operand {
        Operand::Integer(value) | Operand::Offset(_, value) => value.unsigned_abs() > u32::MAX.into(),
        Operand::Double(_) => true,
        _ => false,
    }
}

/// Whether multiplying by these changes a value's scale, without moving it into the upper half of an address.
fn scales(factors: &[Operand]) -> bool {
    !factors.iter().any(|factor| matches!(factor, Operand::Integer(-1 | 1)) || is_wide_constant(factor))
}
