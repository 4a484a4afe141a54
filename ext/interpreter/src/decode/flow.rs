//! How undefined bits pass through an instruction. `machine::undefined` follows them.

use std::ops::Range;

use ptx::{Class, Instruction, Opcode, Operand, Symbol, Type};

use super::storage::{Place, Storage, component_index};
use crate::registers::Register;

/// One row of a register.
#[derive(Clone, Copy)]
pub struct Field {
    pub register: Register,
    /// The bits that it has. A predicate has one.
    pub bits: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// Moves or masks bits, and so only copies.
    Bitwise,
    /// Each bit of the result depends on the same bit of each source.
    Xor,
    /// And on those below it.
    Sum,
    /// The same, unless a factor is zero.
    Product,
    /// Each 16-bit half depends on the same half of each source.
    Halves,
    /// Converts two sources to the two halves of the result.
    Pack,
    /// All of the result depends on all of each source.
    Whole,
    Shuffle,
    Ballot,
    /// The result depends on the source of every lane.
    Collective,
    Load {
        size: usize,
        is_signed: bool,
    },
    Store {
        size: usize,
    },
    Atomic {
        size: usize,
        update: Update,
    },
    /// From memory to memory.
    Copy,
    Branch,
    Call,
    /// Whatever it writes counts as defined.
    Opaque,
}

/// What an atomic does to the bits in memory. Cooperative groups clear their barriers one bit at a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Update {
    Exchange,
    And,
    Or,
    Other,
}

pub struct Flow {
    pub rule: Rule,
    pub steps: Range<usize>,
    /// `None` stands for a sink, or among sources for a constant, so that a vector's elements keep their places.
    pub targets: Vec<Option<Field>>,
    pub sources: Vec<Option<Field>>,
    /// The first source, if that is an integer.
    pub constant: u64,
    /// Operands that steer it, such as the amount of a shift.
    pub controls: Vec<Field>,
    pub addresses: Vec<Field>,
    pub guard: Option<Field>,
}

impl Flow {
    pub(super) fn new(instruction: &Instruction, storage: &Storage, steps: Range<usize>) -> Flow {
        let rule = Rule::of(instruction);
        let is_address = |operand: &&Operand| matches!(operand, Operand::Address(_) | Operand::Element(..));
        let (addresses, values): (Vec<_>, Vec<_>) = instruction.operands.iter().partition(is_address);
        let has_target = !matches!(rule, Rule::Branch | Rule::Call)
            && instruction.operands.first().is_some_and(|first| !is_address(&first));
        let (targets, inputs) = values.split_at(has_target.into());
        let (sources, controls) = inputs.split_at(data_operands(instruction, rule).min(inputs.len()));
        let fields = |operands: &[&Operand]| {
            let mut fields = Vec::new();
            operands.iter().for_each(|operand| add_fields(&mut fields, operand, storage));
            fields
        };
        let names = addresses.into_iter().flat_map(Operand::names);
        Flow {
            rule,
            steps,
            targets: fields(targets),
            sources: fields(sources),
            constant: if let Some(Operand::Integer(value)) = sources.first() { *value as u64 } else { 0 },
            // A call's lists of arguments and results are followed as they are passed.
            controls: fields(controls).into_iter().flatten().collect(),
            addresses: names.flat_map(|name| rows(name, storage)).collect(),
            guard: instruction.guard.as_ref().and_then(|guard| rows(&guard.predicate, storage).next()),
        }
    }
}

impl Rule {
    fn of(instruction: &Instruction) -> Rule {
        use Opcode::*;
        let has = |word: &str| instruction.has(word);
        let ty = instruction.types().next().unwrap_or(Type::B32);
        let is_integer = instruction.types().all(Type::is_integer_or_bits) && !has("sat") && !has("pack");
        let (is_paired, size) = (ty.name().ends_with("x2"), ty.size().min(8));
        match &instruction.opcode {
            Mov | Cvta | And | Or | Not | Brev | Shl | Shr | Shf | Bfe | Bfi | Prmt | Selp | Slct | Szext => {
                Rule::Bitwise
            }
            Cvt if is_integer => Rule::Bitwise,
            Cvt if is_paired && instruction.operands.len() == 3 => Rule::Pack,
            Xor => Rule::Xor,
            Add | Sub | Neg if is_integer => Rule::Sum,
            Mul | Mad if is_integer => Rule::Product,
            Shfl => Rule::Shuffle,
            Vote if has("ballot") => Rule::Ballot,
            Vote | Redux => Rule::Collective,
            Match => Rule::Whole,
            Ld | Ldu => Rule::Load { size, is_signed: ty.is_signed() },
            St => Rule::Store { size },
            Atom | Red => {
                let updates = [("exch", Update::Exchange), ("and", Update::And), ("or", Update::Or)];
                let update = updates.into_iter().find(|(word, _)| has(word)).map_or(Update::Other, |(_, it)| it);
                Rule::Atomic { size, update }
            }
            Cp => Rule::Copy,
            Bra | Brx | Ret | Exit | Trap => Rule::Branch,
            Call => Rule::Call,
            Bar | Barrier if has("red") => Rule::Whole,
            opcode => match opcode.class() {
                Class::Arithmetic if is_paired && size == 4 && *opcode != Cvt => Rule::Halves,
                Class::Arithmetic | Class::Video | Class::Comparison => Rule::Whole,
                _ => Rule::Opaque,
            },
        }
    }

    /// Whether it touches only registers.
    pub fn is_pure(self) -> bool {
        use Rule::*;
        matches!(self, Bitwise | Xor | Sum | Product | Halves | Pack | Whole)
    }
}

/// How many of the operands after the target are data. The rest steer.
fn data_operands(instruction: &Instruction, rule: Rule) -> usize {
    use Opcode::*;
    match instruction.opcode {
        _ if matches!(rule, Rule::Branch | Rule::Call) => 0,
        Shl | Shr | Bfe | Szext | Shfl | Vote | Redux | St => 1,
        Shf | Bfi | Prmt | Selp | Slct => 2,
        _ => usize::MAX,
    }
}

fn add_fields(fields: &mut Vec<Option<Field>>, operand: &Operand, storage: &Storage) {
    let before = fields.len();
    match operand {
        Operand::Name(symbol) | Operand::Offset(symbol, _) => fields.extend(rows(symbol, storage).map(Some)),
        Operand::Component(symbol, component) => {
            fields.push(rows(symbol, storage).nth(component_index(component).unwrap_or(0) as usize));
        }
        Operand::Not(inner) | Operand::Negate(inner) => add_fields(fields, inner, storage),
        Operand::Pair(first, second) => [first, second].iter().for_each(|part| add_fields(fields, part, storage)),
        Operand::Vector(items) => items.iter().for_each(|item| add_fields(fields, item, storage)),
        _ => {}
    }
    if fields.len() == before {
        fields.push(None);
    }
}

fn rows(symbol: &Symbol, storage: &Storage) -> impl Iterator<Item = Field> + use<> {
    let (rows, bits) = match storage.place(symbol) {
        Some(Place::Register { row, ty: Type::Pred, vector }) => (row..row + vector, 1),
        Some(Place::Register { row, ty: Type::B128, vector }) => (row..row + 2 * vector, u64::MAX),
        Some(Place::Register { row, ty, vector }) => (row..row + vector, u64::MAX >> (64 - 8 * ty.size())),
        _ => (0..0, 0),
    };
    rows.map(move |row| Field { register: Register(row), bits })
}
