//! What an instruction's implementation uses to read its modifiers and operands and emit steps.
//!
//! Every modifier and operand must be claimed. One that is left over might change the meaning,
//! so it makes the instruction unsupported.

use std::collections::HashMap;
use std::sync::Arc;

use ptx::{Instruction, Name, Opcode, Operand, Symbol, TargetListId, Type};

use super::speculation::Speculation;
use super::storage::{Place, Storage, component_index};
use super::{Environment, Marked};
use crate::FaultKind;
use crate::address::{LOCAL_WINDOW, SHARED_WINDOW, STACK_START, window, within_window};
use crate::code::{Operation, Step};
use crate::fault::{Outcome, fail};
use crate::machine::{Context, Pointer};
use crate::numeric::{Format, Rounding};
use crate::registers::{LANES, Mask, Predicate, Register, Registers, Row, Source, Value, accelerated, first, lanes};

/// Why an instruction cannot be decoded.
pub enum DecodeError {
    Unsupported,
    /// The instruction is known, but not this thing that it uses.
    Lacks(String),
    /// What was expected.
    Malformed(&'static str),
    Undeclared(String),
}

pub type Decoded<T = ()> = Result<T, DecodeError>;

pub struct Decoder<'a> {
    pub environment: &'a Environment<'a>,
    storage: &'a Storage<'a>,
    instruction: &'a Instruction,
    pub speculation: &'a Speculation,
    modifiers: Vec<&'a str>,
    operands: &'a [Operand],
    /// The first row after the function's own and this instruction's temporaries.
    pub(super) next_register: u32,
    constants: &'a mut HashMap<u64, Arc<Row>>,
    operations: Vec<Operation>,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(
        storage: &'a Storage<'a>,
        Marked { instruction, speculation, .. }: &'a Marked<'a>,
        next_register: u32,
        constants: &'a mut HashMap<u64, Arc<Row>>,
    ) -> Self {
        let modifiers = instruction.modifiers.iter().map(Name::as_str).collect();
        let (environment, operands, operations) = (storage.environment, &instruction.operands, Vec::new());
        Decoder {
            environment,
            storage,
            instruction,
            speculation,
            modifiers,
            operands,
            next_register,
            constants,
            operations,
        }
    }

    /// The instruction's steps, or one that faults. Only an undeclared name fails the kernel.
    pub(super) fn finish(mut self, mut outcome: Decoded) -> Result<impl Iterator<Item = Step> + use<>, String> {
        let (instruction, line) = (self.instruction, self.instruction.line.0);
        let guard = match &instruction.guard {
            None => Predicate::TRUE,
            Some(guard) => match self.place(&guard.predicate) {
                Some(Place::Register { row, ty: Type::Pred, .. }) => {
                    Predicate::of(Register(row)).negated_if(guard.negated)
                }
                _ => {
                    let name = self.name(&guard.predicate);
                    return Err(format!("uses {name}, which is not a declared predicate\n  PTX line {line}"));
                }
            },
        };
        if outcome.is_ok() && !(self.modifiers.is_empty() && self.operands.is_empty()) {
            outcome = Err(DecodeError::Unsupported);
        }
        if let Err(error) = outcome {
            let (mnemonic, lacks) = (instruction.mnemonic(), "which the simulator does not support");
            let (kind, what) = match error {
                DecodeError::Undeclared(name) => {
                    return Err(format!("uses {name}, which is not declared\n  PTX line {line}"));
                }
                DecodeError::Unsupported => {
                    (FaultKind::Unsupported, format!("reached `{mnemonic}` (PTX line {line}), {lacks}"))
                }
                DecodeError::Lacks(what) => {
                    (FaultKind::Unsupported, format!("uses {what} in `{mnemonic}` (PTX line {line}), {lacks}"))
                }
                DecodeError::Malformed(what) => {
                    (FaultKind::Invalid, format!("reached a malformed `{mnemonic}` (PTX line {line}): expected {what}"))
                }
            };
            self.operations = vec![Operation::Effect(Box::new(move |_, mask| fail(kind, first(mask), &what)))];
        }
        Ok(self.operations.into_iter().map(move |operation| Step { guard, operation }))
    }

    pub fn opcode(&self) -> &'a Opcode {
        &self.instruction.opcode
    }

    // Modifiers.

    /// Claims the first modifier that `read` makes something of.
    pub fn claim<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) = self.modifiers.iter().enumerate().find_map(|(index, word)| Some((index, read(word)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    pub fn one_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.claim(|word| names.contains(&word).then_some(word))
    }

    pub fn choice<T: Copy>(&mut self, options: &[(&str, T)]) -> Option<T> {
        self.claim(|word| options.iter().find(|(name, _)| *name == word).map(|&(_, value)| value))
    }

    /// Claims modifiers that cannot change the result, such as cache hints.
    pub fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|word| !names.contains(word));
    }

    /// Claims the next type.
    pub fn ty(&mut self) -> Decoded<Type> {
        self.claim(Type::from_name).ok_or(DecodeError::Unsupported)
    }

    pub fn rounding(&mut self) -> Option<Rounding> {
        self.choice(&[("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)])
    }

    // Operands, which are claimed in order.

    pub fn remaining(&self) -> &'a [Operand] {
        self.operands
    }

    pub fn operand(&mut self) -> Decoded<&'a Operand> {
        self.operands.split_off_first().ok_or(DecodeError::Malformed("another operand"))
    }

    pub fn source(&mut self, ty: Type) -> Decoded<Source> {
        let operand = self.operand()?;
        self.source_of(operand, ty)
    }

    pub fn sources<const N: usize>(&mut self, ty: Type) -> Decoded<[Source; N]> {
        let mut sources = [const { Source::Register(Register::SINK) }; N];
        for source in &mut sources {
            *source = self.source(ty)?;
        }
        Ok(sources)
    }

    pub fn optional_source(&mut self, ty: Type) -> Decoded<Option<Source>> {
        (!self.operands.is_empty()).then(|| self.source(ty)).transpose()
    }

    pub fn target(&mut self) -> Decoded<Register> {
        let operand = self.operand()?;
        self.target_of(operand)
    }

    /// `d` or `d|p`.
    pub fn target_pair(&mut self) -> Decoded<[Register; 2]> {
        Ok(match self.operand()? {
            Operand::Pair(first, second) => [self.target_of(first)?, self.target_of(second)?],
            only => [self.target_of(only)?, Register::SINK],
        })
    }

    pub fn predicate(&mut self) -> Decoded<Predicate> {
        match self.operand()? {
            Operand::Integer(value) => Ok(Predicate::TRUE.negated_if(*value == 0)),
            Operand::Not(inner) => Ok(Predicate::of(self.target_of(inner)?).negated_if(true)),
            Operand::Name(Symbol::Special(name)) if name == "%is_explicit_cluster" => {
                let target = self.temporary();
                self.effect(move |context, mask| {
                    let is_explicit = context.grid.launch.cluster.is_some();
                    context.warp.registers.set(target, mask, if is_explicit { mask } else { 0 });
                    Ok(())
                })?;
                Ok(Predicate::of(target))
            }
            operand => self.target_of(operand).map(Predicate::of),
        }
    }

    pub fn immediate(&mut self) -> Decoded<u64> {
        match self.operand()? {
            Operand::Integer(value) => Ok(*value as u64),
            _ => Err(DecodeError::Malformed("a constant")),
        }
    }

    pub fn place(&self, symbol: &Symbol) -> Option<Place> {
        self.storage.place(symbol)
    }

    pub fn declared(&self, symbol: &Symbol) -> Decoded<Place> {
        self.place(symbol).ok_or_else(|| DecodeError::Undeclared(self.name(symbol)))
    }

    fn name(&self, symbol: &Symbol) -> String {
        self.storage.name(symbol).to_owned()
    }

    pub fn target_list(&self, id: TargetListId) -> &'a ptx::TargetList {
        &self.storage.function.target_lists[id]
    }

    pub fn target_of(&self, operand: &Operand) -> Decoded<Register> {
        let (symbol, index) = match operand {
            Operand::Sink => return Ok(Register::SINK),
            Operand::Name(symbol) => (symbol, Some(0)),
            Operand::Component(symbol, component) => (symbol, component_index(component)),
            Operand::Vector(items) if items.len() == 1 => return self.target_of(&items[0]),
            _ => return Err(DecodeError::Malformed("a register")),
        };
        match (self.declared(symbol)?, index) {
            (Place::Register { row, vector, .. }, Some(index)) if index < vector => Ok(Register(row + index)),
            _ => Err(DecodeError::Malformed("a register")),
        }
    }

    /// The `count` registers of a braced list, a vector register or a `.b128`.
    pub fn targets_of(&self, operand: &Operand, count: usize) -> Decoded<Vec<Register>> {
        let registers = match operand {
            Operand::Vector(items) => items.iter().map(|item| self.target_of(item)).collect::<Decoded<_>>()?,
            Operand::Sink => vec![Register::SINK; count],
            Operand::Name(symbol) if count > 1 => match self.declared(symbol)? {
                Place::Register { row, ty: Type::B128, .. } => vec![Register(row), Register(row + 1)],
                Place::Register { row, vector, .. } => (row..row + vector).map(Register).collect(),
                _ => Vec::new(),
            },
            _ => vec![self.target_of(operand)?],
        };
        if registers.len() == count { Ok(registers) } else { Err(DecodeError::Malformed("a vector of another length")) }
    }

    pub fn sources_of(&mut self, operand: &Operand, count: usize, ty: Type) -> Decoded<Vec<Source>> {
        match operand {
            Operand::Vector(items) if items.len() == count => {
                items.iter().map(|item| self.source_of(item, ty)).collect()
            }
            _ if count == 1 => Ok(vec![self.source_of(operand, ty)?]),
            _ => Ok(self.targets_of(operand, count)?.into_iter().map(Source::Register).collect()),
        }
    }

    pub fn source_of(&mut self, operand: &Operand, ty: Type) -> Decoded<Source> {
        let format = match ty {
            Type::B32 => Format::Single,
            _ => Format::of(ty).map_or(Format::Double, |(format, _)| format),
        };
        let float = |value: f64| format.round(value, Rounding::Nearest);
        let bits = match *operand {
            Operand::Integer(value) if matches!(ty, Type::F32 | Type::F64) => float(value as f64),
            Operand::Integer(value) => value as u64,
            Operand::Single(bits) if ty.is_float() && ty != Type::F32 => float(f32::from_bits(bits).into()),
            Operand::Single(bits) => bits.into(),
            Operand::Double(bits) => float(f64::from_bits(bits)),
            _ if self.is_special(operand) => {
                let temporary = self.temporary();
                self.copy_special(operand, temporary)?;
                return Ok(Source::Register(temporary));
            }
            Operand::Name(_) | Operand::Offset(..) | Operand::Element(..) => {
                let pointer = self.pointer_of(operand, false)?;
                return self.materialize(pointer);
            }
            _ => return self.target_of(operand).map(Source::Register),
        };
        Ok(self.constant(bits))
    }

    pub fn is_special(&self, operand: &Operand) -> bool {
        matches!(operand, Operand::Name(symbol) | Operand::Component(symbol, _) if self.place(symbol).is_none())
    }

    pub fn copy_special(&mut self, operand: &Operand, target: Register) -> Decoded {
        match operand {
            Operand::Name(Symbol::Special(name)) => self.read_special(name, None, target),
            Operand::Component(Symbol::Special(name), component) => self.read_special(name, Some(component), target),
            Operand::Name(symbol) | Operand::Component(symbol, _) => Err(DecodeError::Undeclared(self.name(symbol))),
            _ => Err(DecodeError::Malformed("a special register")),
        }
    }

    /// An address. A variable's name gives its generic address if `is_generic`, and otherwise
    /// its address within its own space.
    pub fn pointer_of(&mut self, operand: &Operand, is_generic: bool) -> Decoded<Pointer> {
        let (symbol, mut offset, index) = match operand {
            Operand::Address(parts) if parts.len() == 1 => return self.pointer_of(&parts[0], is_generic),
            Operand::Integer(address) => return Ok(Pointer { base: self.constant(0), offset: *address as u64 }),
            Operand::Name(symbol) => (symbol, 0, None),
            Operand::Offset(symbol, offset) => (symbol, *offset as u64, None),
            Operand::Element(symbol, index) => (symbol, 0, Some(self.source_of(index, Type::U32)?)),
            _ => return Err(DecodeError::Malformed("an address")),
        };
        let (mut base, element) = match self.declared(symbol)? {
            Place::Register { row, .. } => (Source::Register(Register(row)), 1),
            Place::Function(id) => (self.constant(crate::address::of_function(id)), 1),
            Place::Static { address, element } => {
                let is_narrow = !is_generic && window(address) == SHARED_WINDOW;
                (self.constant(if is_narrow { within_window(address) } else { address }), element)
            }
            Place::Frame { offset: position, element, .. } => {
                let (start, target) =
                    (STACK_START + position as u64 + if is_generic { LOCAL_WINDOW } else { 0 }, self.temporary());
                self.effect(move |context, mask| {
                    let address = start + context.frame.stack_base as u64;
                    context.warp.registers.write(target, mask, |_| address);
                    Ok(())
                })?;
                (Source::Register(target), element)
            }
            Place::External => return Err(DecodeError::Lacks(format!("the external variable {}", self.name(symbol)))),
            Place::Opaque => return Err(DecodeError::Lacks(format!("the texture or surface {}", self.name(symbol)))),
            Place::Block(_) | Place::Targets(_) => return Err(DecodeError::Malformed("a value, not a label")),
        };
        match index {
            Some(Source::Constant(index)) => offset = index[0].wrapping_mul(element),
            Some(index) => {
                let target = self.temporary();
                self.lanewise(target, [base, index], move |[base, index]| {
                    base.wrapping_add(index as u32 as u64 * element)
                })?;
                base = Source::Register(target);
            }
            None => {}
        }
        Ok(Pointer { base, offset })
    }

    /// The address itself, as a value.
    fn materialize(&mut self, Pointer { base, offset }: Pointer) -> Decoded<Source> {
        match base {
            _ if offset == 0 => Ok(base),
            Source::Constant(row) => Ok(self.constant(row[0].wrapping_add(offset))),
            Source::Register(_) => {
                let target = self.temporary();
                self.vectorized(target, [base], move |[base]: [u64; 1]| base.wrapping_add(offset))?;
                Ok(Source::Register(target))
            }
        }
    }

    pub fn constant(&mut self, bits: u64) -> Source {
        Source::Constant(self.constants.entry(bits).or_insert_with(|| Arc::new([bits; LANES])).clone())
    }

    /// A register that lasts for the steps of this instruction.
    pub fn temporary(&mut self) -> Register {
        self.next_register += 1;
        Register(self.next_register - 1)
    }

    // Steps.

    pub fn emit(&mut self, operation: Operation) -> Decoded {
        self.operations.push(operation);
        Ok(())
    }

    pub fn compute(&mut self, run: impl Fn(&mut Registers, Mask) + Send + Sync + 'static) -> Decoded {
        self.emit(Operation::Compute(Box::new(run)))
    }

    pub fn effect(&mut self, run: impl Fn(&mut Context, Mask) -> Outcome + Send + Sync + 'static) -> Decoded {
        self.emit(Operation::Effect(Box::new(run)))
    }

    pub fn synchronize(&mut self, run: impl Fn(&mut Context, Mask) -> Outcome + Send + Sync + 'static) -> Decoded {
        self.emit(Operation::Synchronize(Box::new(run)))
    }

    /// Applies `f` in a loop of its own that the compiler can vectorize. For common instructions.
    pub fn vectorized<const N: usize, A: Value, R: Value>(
        &mut self,
        target: Register,
        sources: [Source; N],
        f: impl Fn([A; N]) -> R + Send + Sync + 'static,
    ) -> Decoded {
        self.compute(move |registers, mask| {
            accelerated(
                #[inline(always)]
                || {
                    registers.map(
                        target,
                        &sources,
                        mask,
                        #[inline(always)]
                        |_, values| f(values),
                    )
                },
            );
        })
    }

    pub fn assign(&mut self, target: Register, source: Source) -> Decoded {
        self.vectorized(target, [source], |[a]: [u64; 1]| a)
    }

    /// Applies `f` by a call for each lane, which keeps the many rare instructions small.
    pub fn lanewise<const N: usize>(
        &mut self,
        target: Register,
        sources: [Source; N],
        f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Decoded {
        self.lanewise_boxed(target, sources, Box::new(f))
    }

    fn lanewise_boxed<const N: usize>(
        &mut self,
        target: Register,
        sources: [Source; N],
        f: Box<dyn Fn([u64; N]) -> u64 + Send + Sync>,
    ) -> Decoded {
        self.compute(move |registers, mask| {
            for lane in lanes(mask) {
                registers.row_mut(target)[lane] = f(registers.column(&sources, lane));
            }
        })
    }

    /// [`Self::vectorized`] for the usual `d, a, b, ...`.
    pub fn map<const N: usize, A: Value, R: Value>(
        &mut self,
        ty: Type,
        f: impl Fn([A; N]) -> R + Send + Sync + 'static,
    ) -> Decoded {
        let (target, sources) = (self.target()?, self.sources(ty)?);
        self.vectorized(target, sources, f)
    }

    /// [`Self::lanewise`] for the usual `d, a, b, ...`.
    pub fn map_bits<const N: usize>(
        &mut self,
        ty: Type,
        f: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Decoded {
        let (target, sources) = (self.target()?, self.sources(ty)?);
        self.lanewise(target, sources, f)
    }
}
