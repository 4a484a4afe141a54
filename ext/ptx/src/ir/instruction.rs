//! Instructions, and the roles of their operands.

use smallvec::SmallVec;

use super::{Class, FunctionId, Guard, LocationId, Opcode, Operand, RegisterId, Symbol};
use crate::syntax::{Line, Name, Pragma, Type};

/// An instruction, such as `@!p ld.global.f32 %f1, [%rd1+4]`.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub guard: Option<Guard>,
    pub opcode: Opcode,
    /// Everything after the opcode, types included.
    pub modifiers: Vec<Name>,
    pub operands: Vec<Operand>,
    /// Whether `.unified` follows its address.
    pub is_unified: bool,
    pub annotations: Vec<Annotation>,
    pub location: Option<LocationId>,
    pub line: Line,
}

/// What is printed just before an instruction, and moves with it.
#[derive(Clone, Debug)]
pub enum Annotation {
    /// A label that nothing branches to. Debugging information may refer to it.
    Label(Name),
    Pragma(Pragma),
}

/// The operands of a `call`.
pub struct Call<'a> {
    pub results: &'a [Operand],
    /// `None` for a call through a pointer.
    pub callee: Option<FunctionId>,
    pub arguments: &'a [Operand],
}

impl Instruction {
    /// One with no guard and no place in any source.
    pub fn new(opcode: Opcode, modifiers: &[&str], operands: Vec<Operand>) -> Self {
        let modifiers = modifiers.iter().map(Name::new).collect();
        let (guard, is_unified, annotations, location, line) = Default::default();
        Self { guard, opcode, modifiers, operands, is_unified, annotations, location, line }
    }

    /// The opcode with its modifiers, as written.
    pub fn mnemonic(&self) -> String {
        self.modifiers.iter().fold(self.opcode.name().to_owned(), |text, word| text + "." + word)
    }

    /// Whether it has this modifier, with or without a qualifier such as `::cta`.
    pub fn has(&self, modifier: &str) -> bool {
        let mut rests = self.modifiers.iter().filter_map(|word| word.strip_prefix(modifier));
        rests.any(|rest| rest.is_empty() || rest.starts_with("::"))
    }

    pub(crate) fn remove_modifier(&mut self, modifier: &str) {
        self.modifiers.retain(|word| word != modifier);
    }

    /// The modifiers that are types, in order.
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.modifiers.iter().filter_map(|word| Type::from_name(word))
    }

    /// The registers that it may write. PTX puts every result in the first operand.
    pub fn written_registers(&self) -> impl Iterator<Item = RegisterId> {
        let destination = self.operands.first().filter(|first| !matches!(first, Operand::Address(_)));
        destination.into_iter().flat_map(Operand::names).filter_map(Symbol::register)
    }

    /// Whether its first operand is written, and not read.
    pub(crate) fn has_result(&self) -> bool {
        match (self.operands.first(), self.opcode.class()) {
            (None | Some(Operand::Address(_)), _) | (_, Class::Branch | Class::Hint | Class::Fence) => false,
            (Some(first), Class::Call) => matches!(first, Operand::List(_)),
            (_, Class::Barrier) => self.has("red") || self.opcode == Opcode::Mbarrier,
            _ => self.opcode != Opcode::Stackrestore,
        }
    }

    pub(crate) fn has_address(&self) -> bool {
        self.address().is_some()
    }

    /// How many elements a load or a store moves.
    pub(crate) fn vector_length(&self) -> usize {
        [("v2", 2), ("v4", 4), ("v8", 8)].into_iter().find(|(name, _)| self.has(name)).map_or(1, |(_, length)| length)
    }

    pub(crate) fn is_block_barrier(&self) -> bool {
        matches!(self.opcode, Opcode::Bar | Opcode::Barrier) && !self.has("warp")
    }

    /// Whether the lanes of a warp do it together.
    pub(crate) fn is_warp_operation(&self) -> bool {
        matches!(self.opcode.class(), Class::Collective | Class::Matrix | Class::SharedMemory)
            || self.opcode == Opcode::Vote
            || (self.opcode == Opcode::Bar && self.has("warp"))
    }

    /// What is inside its last address operand, which is the global one of an asynchronous copy.
    pub(crate) fn address(&self) -> Option<&[Operand]> {
        self.operands.iter().rev().find_map(|operand| match operand {
            Operand::Address(parts) => Some(&parts[..]),
            _ => None,
        })
    }

    /// The base of its last address operand.
    pub fn address_base(&self) -> Option<&Symbol> {
        let [address] = self.address()? else { return None };
        address.base_and_offset().map(|(base, _)| base)
    }

    pub fn as_call(&self) -> Option<Call<'_>> {
        if self.opcode.class() != Class::Call {
            return None;
        }
        let (results, rest) = match &self.operands[..] {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            all => (&[][..], all),
        };
        let callee = if let [Operand::Name(Symbol::Function(callee)), ..] = *rest { Some(callee) } else { None };
        let arguments = if let [_, Operand::List(arguments), ..] = rest { &arguments[..] } else { &[] };
        Some(Call { results, callee, arguments })
    }

    /// The functions that it mentions other than by calling one.
    pub fn function_pointers(&self) -> impl Iterator<Item = FunctionId> {
        let mut callee = self.as_call().and_then(|call| call.callee);
        self.symbols().filter_map(move |symbol| match *symbol {
            Symbol::Function(function) if callee.take_if(|callee| *callee == function).is_none() => Some(function),
            _ => None,
        })
    }

    /// Those of its operands from left to right, then its guard's.
    pub fn symbols(&self) -> impl Iterator<Item = &Symbol> {
        let mut symbols = SmallVec::new();
        self.operands.iter().for_each(|operand| operand.push_names(&mut symbols));
        symbols.extend(self.guard.as_ref().map(|guard| &guard.predicate));
        symbols.into_iter()
    }

    pub fn map_symbols(&mut self, replace: &mut impl FnMut(Symbol) -> Symbol) {
        self.operands = Operand::map_all(std::mem::take(&mut self.operands), replace);
        self.guard = self.guard.take().map(|guard| guard.map(replace));
    }
}
