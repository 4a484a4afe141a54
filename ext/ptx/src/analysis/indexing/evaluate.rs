//! What one instruction does to the values of registers.
//!
//! Sums and products are right modulo the width of their type. Widening, dividing and comparing need the number itself,
//! which is known only where its range shows that it has not wrapped.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::affine::{Affine, Atom, Fact, Interval};
use super::value::{Atoms, Outcome, State, Test, Uniform, Value};
use super::{Basis, Invocation};
use crate::analysis::dataflow;
use crate::{Class, Function, Instruction, Opcode, Operand, Symbol, Type};

/// A counter with a larger step may well wrap, as those of hashes do.
const MAX_NARROW_STEP: u64 = 1 << 28;

pub(super) struct Evaluator<'a> {
    pub function: &'a Function,
    pub invocation: &'a Invocation<'a>,
    pub atoms: Atoms,
    pub state: State,
    /// The index of each parameter.
    parameters: FxHashMap<Symbol, usize>,
    /// By dividend and divisor, so that a quotient and its remainder add up again.
    quotients: FxHashMap<(Affine, i128), Affine>,
}

/// What the operands of an instruction have in common.
struct Sources {
    basis: Basis,
    depth: u32,
    uniform: Uniform,
}

impl<'a> Evaluator<'a> {
    pub fn new(function: &'a Function, invocation: &'a Invocation, atoms: Atoms) -> Self {
        let parameters = function.parameters.iter().cloned().zip(0..).collect();
        let (state, quotients) = Default::default();
        Self { function, invocation, atoms, state, parameters, quotients }
    }

    pub fn execute(&mut self, instruction: &Instruction) {
        if !instruction.has_result() {
            return;
        }
        let sources = self.sources(instruction);
        let is_plain = instruction.guard.is_none();
        if is_plain && self.load_parameter(instruction).is_some() {
            return;
        }
        if let [Operand::Name(Symbol::Register(target)), operands @ ..] = &instruction.operands[..]
            && self.function.registers[*target].vector == 1
            && let Some(value) = is_plain.then(|| self.compute(instruction, operands, &sources)).flatten()
        {
            let form = value.form.wrapped(self.width(*target));
            self.state.registers.insert(*target, Value { form, basis: sources.basis, depth: sources.depth, ..value });
            return;
        }
        let is_load = matches!(instruction.opcode.class(), Class::Load | Class::Atomic) && may_be_global(instruction);
        let uniform = sources.uniform.max(inherent_uniform(instruction));
        for register in instruction.written_registers() {
            let form = self.unknown(self.width(register), uniform);
            let value = Value { form, test: None, basis: sources.basis, depth: sources.depth + u32::from(is_load) };
            self.state.registers.insert(register, value);
        }
    }

    /// A predicate counts as 2 bits, so that 1 stays 1.
    pub fn width(&self, register: crate::RegisterId) -> u32 {
        match self.function.registers[register].ty {
            Type::Pred => 2,
            other => bits(other).min(64),
        }
    }

    pub fn unknown(&mut self, bits: u32, uniform: Uniform) -> Affine {
        self.atoms.unknown(Interval::of_type(bits, true), uniform)
    }

    /// `None` for a register that has not been written, and for whatever is not a number.
    pub fn read(&self, operand: &Operand) -> Option<Affine> {
        let register = |symbol: &Symbol| Some(self.state.registers.get(&symbol.register()?)?.form.clone());
        match operand {
            Operand::Integer(value) => Some(i128::from(*value).into()),
            Operand::Name(symbol) => register(symbol),
            Operand::Offset(symbol, offset) => Some(register(symbol)?.shifted((*offset).into())),
            Operand::Component(Symbol::Special(name), selector) => {
                let (axis, shape) = (["x", "y", "z"].iter().position(|it| it == selector)?, self.atoms.shape);
                let index = |atom: Atom, count| if axis > 0 && count == 1 { Affine::default() } else { atom.into() };
                match name.as_str() {
                    "%tid" => Some(index(Atom::Thread(axis as u8), shape.block[axis])),
                    "%ctaid" => Some(index(Atom::Block(axis as u8), shape.grid[axis])),
                    "%ntid" => Some(i128::from(shape.block[axis]).into()),
                    "%nctaid" => Some(i128::from(self.invocation.shape.grid[axis]).into()),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn sources(&self, instruction: &Instruction) -> Sources {
        let mut sources = Sources { basis: 0, depth: 0, uniform: Uniform::Grid };
        for value in dataflow::inputs(instruction).map(|register| self.state.registers.get(&register)) {
            sources.uniform = sources.uniform.max(value.map_or(Uniform::Thread, |it| self.atoms.uniform(&it.form)));
            sources.basis |= value.map_or(0, |it| it.basis);
            sources.depth = sources.depth.max(value.map_or(0, |it| it.depth));
        }
        let is_special = |operand: &&Operand| operand.names().any(|it| matches!(it, Symbol::Special(_)));
        for special in instruction.operands.iter().filter(is_special) {
            let uniform = self.read(special).map_or(Uniform::Thread, |form| self.atoms.uniform(&form));
            (sources.uniform, sources.basis) = (sources.uniform.max(uniform), sources.basis | super::SHAPE);
        }
        sources
    }

    fn load_parameter(&mut self, load: &Instruction) -> Option<()> {
        let [targets, Operand::Address(address)] = &load.operands[..] else { return None };
        let [address] = &address[..] else { return None };
        let (base, offset) = address.base_and_offset()?;
        let offset = usize::try_from(offset).ok()?;
        let (index, ty) = (*self.parameters.get(base)?, load.types().next()?);
        let mut values = SmallVec::<[_; 4]>::new();
        for (target, offset) in targets.elements().iter().zip((offset..).step_by(ty.size())) {
            let Operand::Name(Symbol::Register(target)) = *target else { return None };
            let bytes = self.invocation.parameters[index].get(offset..offset + ty.size()).filter(|it| it.len() <= 8)?;
            let overlaps = |at: &(usize, usize)| at.0 == index && at.1 < offset + bytes.len() && offset < at.1 + 8;
            let pointers = &self.invocation.pointers.buffers;
            let (form, basis) = match pointers.iter().position(overlaps) {
                _ if self.function.registers[target].vector > 1 => return None,
                Some(pointer) if pointers[pointer].1 == offset && bytes.len() == 8 => {
                    (Atom::Pointer(pointer as u8).into(), 0)
                }
                None if !ty.is_float() => {
                    let number = Affine::from(bytes.iter().rfold(0, |high, byte| high << 8 | i128::from(*byte)));
                    (if ty.is_signed() { number.wrapped(bits(ty)) } else { number }, super::basis_of(index))
                }
                _ => (self.atoms.unknown(Interval::of_type(self.width(target), true), Uniform::Grid), 0),
            };
            values.push((target, Value { form: form.wrapped(self.width(target)), basis, ..Value::default() }));
        }
        self.state.registers.extend(values);
        Some(())
    }

    fn compute(&mut self, instruction: &Instruction, operands: &[Operand], sources: &Sources) -> Option<Value> {
        let ty = instruction.types().last()?;
        if ty == Type::Pred {
            return self.combine(&instruction.opcode, operands, sources);
        }
        let is_integral = |ty: Type| ty.is_integer_or_bits() && ty.size() <= 8;
        if !instruction.types().all(is_integral) || ["sat", "cc", "hi", "relu"].iter().any(|it| instruction.has(it)) {
            return None;
        }
        let forms: SmallVec<[_; 3]> = operands.iter().map(|operand| self.read(operand)).collect::<Option<_>>()?;
        let form = match (&instruction.opcode, &forms[..]) {
            (Opcode::Setp, [a, b]) => return self.compare(instruction, [a, b], ty, sources),
            (Opcode::Mov, [a]) => a.clone(),
            (Opcode::Cvta, [a]) if instruction.has("global") => a.clone(),
            (Opcode::Cvt, [a]) => {
                let (target, number) = (instruction.types().next()?, self.number(a, ty));
                let is_exact = instruction.written_registers().all(|it| self.width(it) == bits(target));
                let narrowed = if target.size() <= ty.size() { a.clone() } else { number };
                if is_exact { narrowed } else { self.number(&narrowed, target) }
            }
            (Opcode::Add, [a, b]) => a.plus(1, b)?,
            (Opcode::Sub, [a, b]) => a.plus(-1, b)?,
            (Opcode::Neg, [a]) => a.negated(),
            (Opcode::Not, [a]) => a.negated().shifted(-1),
            (Opcode::Mul | Opcode::Mad, [a, b, added @ ..]) => {
                let product = match instruction.has("wide") {
                    true => self.number(a, ty).times(&self.number(b, ty))?,
                    false => a.clone().wrapped(bits(ty)).times(&b.clone().wrapped(bits(ty)))?,
                };
                added.iter().try_fold(product, |sum, term| sum.plus(1, term))?
            }
            (Opcode::Shl, [a, b]) => a.times(&power_of_two(b, ty)?.into())?,
            (Opcode::Shr, [a, b]) => {
                let number = self.number(a, ty);
                self.divide(&number, power_of_two(b, ty)?)?.0
            }
            (Opcode::Div | Opcode::Rem, [a, b]) => {
                let (dividend, divisor) = (self.number(a, ty), self.number(b, ty).as_constant()?);
                (divisor > 0 && self.range(&dividend).low >= 0).then_some(())?;
                let (quotient, remainder) = self.divide(&dividend, divisor)?;
                if instruction.opcode == Opcode::Div { quotient } else { remainder }
            }
            (Opcode::And, [a, b]) => self.mask(a, b.clone().wrapped(bits(ty)).as_constant()?, ty, sources)?,
            // Compilers write `or` for adding to a multiple of a power of two.
            (Opcode::Or, [a, b]) => {
                let added = u64::try_from(b.as_constant()?).ok()?;
                let unit = i128::from(added.checked_add(1)?.checked_next_power_of_two()?);
                let is_multiple = a.terms.iter().all(|(_, it)| i128::from(*it) % unit == 0);
                (is_multiple && a.constant & i128::from(added) == 0).then(|| a.shifted(added.into()))?
            }
            _ => return None,
        };
        Some(Value { form, ..Value::default() })
    }

    fn range(&self, form: &Affine) -> Interval {
        self.atoms.bounds(&self.state.facts).range(form)
    }

    /// The number that `form` stands for as a value of `ty`. A loop's counter is taken not to wrap, which only
    /// addresses may rely on.
    fn number(&mut self, form: &Affine, ty: Type) -> Affine {
        let (form, wanted) = (form.clone().wrapped(bits(ty)), Interval::of_type(bits(ty), ty.is_signed()));
        let start = self.range(&form.filtered(|atom, _| !matches!(atom, Atom::Turn(_))));
        if form.has_turns() {
            let is_slow = |(atom, step): &(Atom, i64)| {
                !matches!(atom, Atom::Turn(_)) || ty.size() == 8 || step.unsigned_abs() <= MAX_NARROW_STEP
            };
            if ty.size() >= 4 && Interval::of_type(bits(ty), true).holds(start) && form.terms.iter().all(is_slow) {
                return form;
            }
        } else {
            let shift = -((start.low - wanted.low) >> bits(ty)) << bits(ty);
            if start.high + shift <= wanted.high {
                return form.shifted(shift);
            }
        }
        self.atoms.unknown(wanted, self.atoms.uniform(&form))
    }

    /// The quotient, rounded down, and the remainder.
    fn divide(&mut self, dividend: &Affine, divisor: i128) -> Option<(Affine, Affine)> {
        if dividend.has_turns() {
            return None;
        }
        let small = i64::try_from(divisor).ok()?;
        let mut whole = dividend.filtered(|_, coefficient| coefficient % small == 0);
        whole.terms.iter_mut().for_each(|(_, coefficient)| *coefficient /= small);
        whole.constant = 0;
        let rest = dividend.filtered(|_, coefficient| coefficient % small != 0);
        let [low, high] = [self.range(&rest).low, self.range(&rest).high].map(|end| end.div_euclid(divisor));
        let part = match self.quotients.get(&(rest.clone(), divisor)) {
            _ if low == high => low.into(),
            Some(known) => known.clone(),
            None => {
                // It may be met again where other facts hold.
                let always = self.atoms.bounds(&[]).range(&rest);
                let [low, high] = [always.low, always.high].map(|end| end.div_euclid(divisor));
                let uniform = if divisor % 32 == 0 { Atoms::uniform_in_warps } else { Atoms::uniform };
                (low.abs().max(high.abs()) >> 64 == 0).then_some(())?;
                let atom = self.atoms.unknown(Interval { low, high }, uniform(&self.atoms, &rest));
                self.quotients.entry((rest.clone(), divisor)).or_insert(atom).clone()
            }
        };
        let remainder = rest.plus(-divisor, &part)?;
        if low != high {
            self.state.learn(&[Fact::new(remainder.negated()), Fact::new(remainder.shifted(1 - divisor))]);
        }
        Some((whole.plus(1, &part)?, remainder))
    }

    fn mask(&mut self, form: &Affine, mask: i128, ty: Type, sources: &Sources) -> Option<Affine> {
        let number = self.number(form, ty);
        let low_bits = if mask < 0 { !mask } else { mask };
        let parts = (low_bits & (low_bits + 1) == 0).then(|| self.divide(&number, low_bits + 1)).flatten();
        match parts {
            Some((quotient, _)) if mask < 0 => quotient.times(&(low_bits + 1).into()),
            Some((_, remainder)) => Some(remainder),
            None if mask < 0 => None,
            None => Some(self.atoms.unknown(Interval { low: 0, high: mask }, sources.uniform)),
        }
    }

    fn compare(&mut self, setp: &Instruction, sides: [&Affine; 2], ty: Type, sources: &Sources) -> Option<Value> {
        let [a, b] = sides.map(|side| self.number(side, ty));
        let (difference, relation) = (a.plus(-1, &b)?, setp.modifiers.first()?.as_str());
        let range = self.range(&difference);
        let (less, more) = (difference.shifted(1), difference.negated().shifted(1));
        // It is true if all of these are at most 0, or the other way round.
        let (forms, is_inverted) = match relation {
            "lt" | "lo" | "ge" | "hs" => (vec![less], matches!(relation, "ge" | "hs")),
            "gt" | "le" | "ls" => (vec![more], relation != "gt"),
            "eq" | "ne" if range.low == 0 && !difference.has_turns() => (vec![difference.clone()], relation == "ne"),
            "eq" | "ne" => (vec![difference.clone(), difference.negated()], relation == "ne"),
            _ => return None,
        };
        let uniform = match &forms[..] {
            [form] => self.atoms.uniform_in_warps(&form.shifted(-1)),
            _ => self.atoms.uniform(&difference),
        };
        let holds: Vec<_> = forms.iter().cloned().map(Fact::new).collect();
        let fails: Vec<_> = forms.iter().map(|form| Fact::new(form.negated().shifted(1))).collect();
        let bounds = self.atoms.bounds(&self.state.facts);
        let is_settled = !a.has_turns() && !b.has_turns() && sources.basis & self.invocation.variable == 0;
        if is_settled && (holds.iter().all(|it| bounds.proves(it)) || fails.iter().any(|it| bounds.proves(it))) {
            let is_true = holds.iter().all(|fact| bounds.proves(fact)) != is_inverted;
            return Some(Value { form: i128::from(is_true).into(), ..Value::default() });
        }
        let failing = if fails.len() == 1 { Outcome { facts: fails, is_exact: true } } else { Outcome::default() };
        let mut outcomes = [failing, Outcome { facts: holds, is_exact: true }];
        outcomes.rotate_left(is_inverted.into());
        // An unsigned counter that goes down may be meant to wrap.
        if !ty.is_signed() && [a, b].iter().any(|side| side.has_turns() && self.range(side).low < 0) {
            outcomes = Default::default();
        }
        let test = Some(Rc::new(Test { outcomes, differences: vec![difference] }));
        Some(Value { form: self.unknown(2, uniform), test, ..Value::default() })
    }

    fn combine(&mut self, opcode: &Opcode, operands: &[Operand], sources: &Sources) -> Option<Value> {
        let value = |operand: &Operand| match operand {
            Operand::Name(symbol) => self.state.registers.get(&symbol.register()?).cloned(),
            Operand::Integer(truth) => Some(Value { form: i128::from(*truth != 0).into(), ..Value::default() }),
            _ => None,
        };
        let values: SmallVec<[_; 2]> = operands.iter().map(value).collect::<Option<_>>()?;
        let test = |value: &Value| value.test.as_deref().cloned().unwrap_or_default();
        let test = match (opcode, &values[..]) {
            (Opcode::Mov, [a]) => return Some(a.clone()),
            (Opcode::Not, [a]) if a.form.terms.is_empty() => {
                return Some(Value { form: a.form.negated().shifted(1), ..Value::default() });
            }
            (Opcode::Not, [a]) => {
                let Test { outcomes: [no, yes], differences } = test(a);
                Test { outcomes: [yes, no], differences }
            }
            (Opcode::And | Opcode::Or, [a, b]) => {
                // The outcome that needs both to have it.
                let joint = usize::from(*opcode == Opcode::And);
                match [(a, b), (b, a)].into_iter().find(|(known, _)| known.form.terms.is_empty()) {
                    Some((known, other)) if known.form.constant == joint as i128 => return Some(other.clone()),
                    Some((known, _)) => return Some(known.clone()),
                    None => {}
                }
                let (mut all, other) = (test(a), test(b));
                all.outcomes[joint].facts.extend(other.outcomes[joint].facts.iter().cloned());
                all.outcomes[joint].is_exact &= other.outcomes[joint].is_exact;
                all.outcomes[1 - joint] = Outcome::default();
                all.differences.extend(other.differences);
                (all.differences.len() <= 16).then_some(all)?
            }
            _ => return None,
        };
        Some(Value { form: self.unknown(2, sources.uniform), test: Some(Rc::new(test)), ..Value::default() })
    }
}

pub(super) fn may_be_global(access: &Instruction) -> bool {
    access.has("global") || !["param", "shared", "local", "const"].iter().any(|space| access.has(space))
}

/// Who agrees on its result, given that all agree on its operands.
fn inherent_uniform(instruction: &Instruction) -> Uniform {
    match (instruction.opcode.class(), &instruction.opcode) {
        (_, Opcode::Vote | Opcode::Addc | Opcode::Subc | Opcode::Madc) => Uniform::Thread,
        (Class::Arithmetic | Class::Video | Class::Comparison, _) => Uniform::Grid,
        (Class::Load, _) if instruction.has("global") || instruction.has("const") => Uniform::Grid,
        (Class::Load, _) if instruction.has("shared") => Uniform::Block,
        (Class::Barrier, _) if instruction.has("red") => Uniform::Block,
        _ => Uniform::Thread,
    }
}

fn bits(ty: Type) -> u32 {
    ty.size() as u32 * 8
}

fn power_of_two(exponent: &Affine, ty: Type) -> Option<i128> {
    exponent.as_constant().filter(|exponent| (0..bits(ty).into()).contains(exponent)).map(|exponent| 1 << exponent)
}
