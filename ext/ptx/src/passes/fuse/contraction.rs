//! Keeping the roundings that the assembler chose.
//!
//! An assembler may contract a `mul` and an `add` that name no rounding into an `fma`, and whether it does depends on
//! the code around them. So a fused kernel spells out every such choice. To learn the original's, a [`Probe`] is
//! assembled: a likely choice is the right one if it gives the very same machine code.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::part::{Part, extract};
use crate::analysis::dataflow;
use crate::{BlockId, Class, Function, Instruction, Module, Name, Opcode, Operand, RegisterId, Symbol, Type};

/// Which products are contracted into the sums that use them. One that anything else uses never is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Contraction {
    /// Those whose sums are in their own basic block.
    WithinBlocks,
    Everywhere,
    Never,
}

pub struct Probe {
    pub module: Module,
    /// The name of the kernel as it was.
    pub original: Name,
    pub variants: Vec<(Contraction, Name)>,
}

impl Part {
    /// Whether an assembler could contract anything in it.
    pub fn needs_probe(&self) -> bool {
        !open_sums(self.function()).is_empty()
    }

    pub fn probe(&self) -> Probe {
        let (mut module, kernel) = extract(&self.module, self.kernel);
        let variants = [Contraction::WithinBlocks, Contraction::Everywhere, Contraction::Never].map(|choice| {
            let mut variant = module.functions[kernel].clone();
            (variant.name, variant.statics) = (format!("cuda_graph_probe_{choice:?}").into(), Vec::new());
            let open = open_sums(&variant);
            spell_out(&mut variant, choice, |place| open.contains(&place));
            let name = variant.name.clone();
            module.add_function(variant);
            (choice, name)
        });
        Probe { module, original: self.function().name.clone(), variants: variants.into() }
    }
}

/// Makes `choice`, and leaves the assembler no other.
pub(super) fn pin(function: &mut Function, choice: Contraction) {
    spell_out(function, choice, |_| true);
}

type Place = (BlockId, usize);

fn places(function: &Function) -> impl Iterator<Item = (Place, &Instruction)> {
    let of_block = |&block: &BlockId| (0..).map(move |index| (block, index)).zip(&function.blocks[block].instructions);
    function.layout.iter().flat_map(of_block)
}

fn float_type(instruction: &Instruction) -> Option<Type> {
    instruction.types().next().filter(|ty| ty.is_float() || matches!(ty, Type::F16x2 | Type::BF16x2 | Type::F32x2))
}

fn is_unrounded(instruction: &Instruction) -> bool {
    float_type(instruction).is_some() && !["rn", "rz", "rm", "rp"].iter().any(|mode| instruction.has(mode))
}

fn is_sum(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, Opcode::Add | Opcode::Sub) && is_unrounded(instruction)
}

/// The sums that a product can reach. Approximate functions end in a product too, and so may a call.
fn open_sums(function: &Function) -> FxHashSet<Place> {
    use Opcode::{Abs, Div, Ex2, Lg2, Mov, Mul, Neg, Rcp, Rsqrt, Selp, Sqrt};
    let is_result =
        |it: &Instruction| it.has("param") && it.address_base().is_some_and(|it| !function.parameters.contains(it));
    let (mut users, mut pending) = (SecondaryMap::<RegisterId, Vec<_>>::new(), Vec::new());
    for (place, instruction) in places(function) {
        dataflow::inputs(instruction).for_each(|register| users[register].push(place));
        if (matches!(instruction.opcode, Mul | Div | Ex2 | Lg2 | Rcp | Rsqrt | Sqrt) && is_unrounded(instruction))
            || (instruction.opcode.class() == Class::Load && is_result(instruction))
        {
            pending.extend(instruction.written_registers());
        }
    }
    let mut open = FxHashSet::default();
    while let Some(register) = pending.pop() {
        for place @ (block, index) in std::mem::take(&mut users[register]) {
            let user = &function.blocks[block].instructions[index];
            open.extend(is_sum(user).then_some(place));
            pending.extend(user.written_registers().filter(|_| matches!(user.opcode, Mov | Neg | Abs | Selp)));
        }
    }
    open
}

/// A register that holds a product, or its negative.
#[derive(Clone, Copy)]
struct Product {
    place: Place,
    is_negated: bool,
}

/// The products that `choice` contracts.
fn products(function: &Function, choice: Contraction) -> FxHashMap<RegisterId, Product> {
    let (writes, mut all) = (function.write_counts(), FxHashMap::<_, Product>::default());
    let (mut kept, mut copies) = (FxHashSet::default(), FxHashSet::default());
    for (place, instruction) in places(function).filter(|(_, it)| it.guard.is_none() && choice != Contraction::Never) {
        let [Operand::Name(Symbol::Register(target)), sources @ ..] = &instruction.operands[..] else { continue };
        let is_quotient = instruction.opcode == Opcode::Div && instruction.has("approx") && instruction.has("ftz");
        let product = match (&instruction.opcode, sources) {
            _ if writes[*target] > 1 || instruction.has("sat") => None,
            (Opcode::Mul, _) if is_unrounded(instruction) => Some(Product { place, is_negated: false }),
            _ if is_quotient => Some(Product { place, is_negated: false }),
            (Opcode::Neg | Opcode::Mov, [Operand::Name(Symbol::Register(source))]) => all.get(source).map(|product| {
                copies.insert(place);
                Product { is_negated: product.is_negated != (instruction.opcode == Opcode::Neg), ..*product }
            }),
            _ => None,
        };
        all.extend(product.map(|product| (*target, product)));
    }
    for (place, user) in places(function).filter(|(place, _)| !copies.contains(place)) {
        for product in dataflow::inputs(user).filter_map(|register| all.get(&register)) {
            let maker = &function.blocks[product.place.0].instructions[product.place.1];
            let is_alike = float_type(maker) == float_type(user) && maker.has("ftz") == user.has("ftz");
            if !is_sum(user) || !is_alike || (choice == Contraction::WithinBlocks && place.0 != product.place.0) {
                kept.insert(product.place);
            }
        }
    }
    all.retain(|_, product| !kept.contains(&product.place));
    all
}

/// Gives a rounding to each sum that `is_wanted`, or makes it an `fma`.
fn spell_out(function: &mut Function, choice: Contraction, is_wanted: impl Fn(Place) -> bool) {
    let (products, mut factors) = (products(function, choice), FxHashMap::default());
    let mut makers: Vec<_> = products.values().map(|product| product.place).collect();
    makers.sort_unstable();
    makers.dedup();
    for place @ (block, index) in makers {
        let ty = float_type(&function.blocks[block].instructions[index]).map_or(Type::B32, bits_like);
        factors.insert(place, [(); 2].map(|()| function.add_register(ty)));
    }
    for block in function.layout.clone() {
        let mut code = Vec::new();
        for (index, mut instruction) in std::mem::take(&mut function.blocks[block].instructions).into_iter().enumerate()
        {
            if let Some(copies) = factors.get(&(block, index)) {
                code.extend(keep_factors(&instruction, copies));
            } else if is_sum(&instruction) && is_wanted((block, index)) {
                instruction.modifiers.insert(0, "rn".into());
                let product = |side: usize| match instruction.operands.get(side) {
                    Some(Operand::Name(Symbol::Register(register))) => Some((side, *products.get(register)?)),
                    _ => None,
                };
                if let Some((side, product)) = product(1).or(product(2)) {
                    let factors = factors[&product.place].clone();
                    code.extend(contract(function, &mut instruction, (side, product.is_negated), factors));
                }
            }
            code.push(instruction);
        }
        function.blocks[block].instructions = code;
    }
}

fn bits_like(ty: Type) -> Type {
    [Type::B16, Type::B32, Type::B64][ty.size().ilog2() as usize - 1]
}

/// Its operands may be written again before the sum.
fn keep_factors(maker: &Instruction, copies: &[Operand; 2]) -> [Instruction; 2] {
    let ty = float_type(maker).map(|ty| if matches!(ty, Type::F32 | Type::F64) { ty } else { bits_like(ty) });
    [0, 1].map(|side| {
        let operands = [copies[side].clone()].into_iter().chain(maker.operands.get(side + 1).cloned()).collect();
        match (side, &maker.opcode) {
            (1, Opcode::Div) => Instruction::new(Opcode::Rcp, &["approx", "ftz", "f32"], operands),
            _ => Instruction::new(Opcode::Mov, &[ty.map_or("", Type::name)], operands),
        }
    })
}

/// Turns `sum` into an `fma` of the product on one side of it. Returns the negations that must come first.
fn contract(
    function: &mut Function,
    sum: &mut Instruction,
    (side, is_negated): (usize, bool),
    [factor, other_factor]: [Operand; 2],
) -> Vec<Instruction> {
    let (Some(ty), Some(addend)) = (float_type(sum), sum.operands.get(3 - side).cloned()) else { return Vec::new() };
    let (is_difference, mut negations) = (sum.opcode == Opcode::Sub, Vec::new());
    let mut signed = |operand: Operand, is_negated: bool| {
        if !is_negated {
            return operand;
        }
        let negative = function.add_register(bits_like(ty));
        negations.push(Instruction::new(Opcode::Neg, &[ty.name()], vec![negative.clone(), operand]));
        negative
    };
    let factor = signed(factor, is_negated != (is_difference && side == 2));
    sum.operands = vec![sum.operands[0].clone(), factor, other_factor, signed(addend, is_difference && side == 1)];
    sum.opcode = Opcode::Fma;
    negations
}
