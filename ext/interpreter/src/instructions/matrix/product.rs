//! `mma` and `wmma.mma`, which compute D = A × B + C.

use super::arithmetic::{Summation, Term, WIDTH, encode};
use super::element::Element;
use super::layout::{Layout, is_wmma_factor, wmma_factor_registers};
use super::sparsity::Sparsity;
use super::{Shape, is_row_major, warp_wide};
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::instructions::require;
use crate::machine::Collective;
use crate::numeric::{Format, Rounding};
use crate::registers::{LANES, Register, Registers, Source};

/// The types of the four operands.
#[derive(Clone, Copy)]
struct Types {
    d: Element,
    a: Element,
    b: Element,
    c: Element,
}

impl Types {
    /// Claims all four, or the two of a `wmma.mma` whose factors are halves.
    fn claim(decoder: &mut Decoder) -> Decoded<Types> {
        let (d, second) = (Element::claim(decoder)?, Element::claim(decoder)?);
        let (a, b, c) = match Element::claim(decoder) {
            Ok(b) => (second, b, Element::claim(decoder)?),
            Err(_) => (Element::F16, Element::F16, second),
        };
        let can_mix = a.bits() <= 8 && a.bits() == b.bits() && a.is_integer() == b.is_integer();
        require(a.is_factor() && (a == b || can_mix) && a.accumulates_in(c) && a.accumulates_in(d))?;
        Ok(Types { d, a, b, c })
    }

    /// Claims the modifiers that affect the sum. A tensor core takes `terms` products at once.
    fn summation(self, d: &mut Decoder, terms: usize) -> Decoded<Summation> {
        let sum = if self.c == Element::F16 && self.d == Element::F16 { Format::Half } else { Format::Single };
        Ok(match self.a {
            Element::B1 => match (d.one_of(&["xor", "and"]), d.flag("popc")) {
                (Some("xor"), true) => Summation::Xor,
                (Some(_), true) => Summation::Integer { saturates: false },
                _ => return Err(DecodeError::Unsupported),
            },
            Element::Signed(_) | Element::Unsigned(_) => Summation::Integer { saturates: d.flag("satfinite") },
            Element::F64 => Summation::Double(d.rounding().unwrap_or(Rounding::Nearest)),
            Element::Float(factor) => Summation::Aligned { factor, sum, terms },
            Element::Tf32 => Summation::Aligned { factor: Format::Single, sum, terms },
            Element::Minifloat(_) => Summation::Minifloat(sum),
        })
    }
}

struct Operand {
    layout: Layout,
    sources: Vec<Source>,
}

impl Operand {
    fn claim(d: &mut Decoder, count: fn(&Layout) -> usize, layout: Layout) -> Decoded<Operand> {
        let operand = d.operand()?;
        Ok(Operand { sources: d.sources_of(operand, count(&layout), layout.element.register_type())?, layout })
    }
}

struct Product {
    result: Layout,
    targets: Vec<Register>,
    a: Operand,
    b: Operand,
    c: Operand,
    sparsity: Option<Sparsity>,
    summation: Summation,
}

pub fn mma(d: &mut Decoder) -> Decoded {
    let is_sparse = d.one_of(&["sp", "sp::ordered_metadata"]).is_some();
    let (shape @ Shape { m, n, k }, types) = (Shape::claim(d)?, Types::claim(d)?);
    let majors = [is_row_major(d)?, is_row_major(d)?];
    if shape == (Shape { m: 8, n: 8, k: 4 }) && types.a == Element::F16 && !is_sparse {
        return quad_pairs(d, types, majors);
    }
    let stored = if is_sparse { k / 2 } else { k };
    // How many registers of each lane hold eight rows of A.
    let depth = Some(4 * types.a.per_register()).filter(|&step| stored.is_multiple_of(step)).map(|step| stored / step);
    let exists = match (m, depth) {
        _ if is_sparse && (matches!(types.a, Element::F64 | Element::B1) || k != 2 * stored) => false,
        (8, Some(1)) => !is_sparse && (types.a.is_integer() || types.a == Element::F64),
        (16, Some(1 | 2)) => true,
        (16, Some(4)) => types.a == Element::F64,
        _ => false,
    };
    require(exists && n == 8 && majors == [true, false])?;
    let layouts = [
        Layout::accumulator(types.d, m, n),
        Layout::a(types.a, m, stored),
        Layout::b(types.b, k, n),
        Layout::accumulator(types.c, m, n),
    ];
    let summation = types.summation(d, stored)?;
    let product = Product::claim(d, layouts, Layout::registers, summation)?;
    let sparsity = is_sparse.then(|| Sparsity::claim(d, types.a, stored)).transpose()?;
    Product { sparsity, ..product }.emit(d)
}

fn quad_pairs(d: &mut Decoder, types: Types, [of_a, of_b]: [bool; 2]) -> Decoded {
    let [result, c] = [types.d, types.c].map(Layout::quad_pair_accumulator);
    let summation = Summation::QuadPair(if types.d == Element::F16 { Format::Half } else { Format::Single });
    let layouts = [result, Layout::quad_pair_a(of_a), Layout::quad_pair_b(of_b), c];
    Product::claim(d, layouts, Layout::registers, summation)?.emit(d)
}

pub fn wmma(d: &mut Decoder) -> Decoded {
    let (shape, types) = (Shape::claim(d)?, Types::claim(d)?);
    require(is_wmma_factor(types.a, shape))?;
    // A fragment is the same whichever way its matrix lay in memory.
    is_row_major(d)?;
    is_row_major(d)?;
    let [result, c] = [types.d, types.c].map(|element| Layout::wmma_accumulator(element, shape));
    let layouts = [result, Layout::wmma_a(types.a, shape), Layout::wmma_b(types.b, shape), c];
    let summation = types.summation(d, if types.a == Element::Tf32 { 4 } else { shape.k })?;
    Product::claim(d, layouts, wmma_factor_registers, summation)?.emit(d)
}

impl Product {
    /// Claims the operands D, A, B and C.
    fn claim(
        d: &mut Decoder,
        [result, a, b, c]: [Layout; 4],
        factor_registers: fn(&Layout) -> usize,
        summation: Summation,
    ) -> Decoded<Product> {
        let to = d.operand()?;
        let targets = d.targets_of(to, result.registers())?;
        let (a, b) = (Operand::claim(d, factor_registers, a)?, Operand::claim(d, factor_registers, b)?);
        let c = Operand::claim(d, Layout::registers, c)?;
        Ok(Product { result, targets, a, b, c, sparsity: None, summation })
    }

    fn emit(self, d: &mut Decoder) -> Decoded {
        // It counts as the multiply-adds that it stands for, so that a budget or a slice takes about as long as ever.
        let cost = (self.result.rows * self.result.columns * self.a.layout.columns / LANES) as u64;
        warp_wide(d, Collective::Matrix, move |context| {
            context.grid.executed += cost;
            self.run(&mut context.warp.registers);
            Ok(())
        })
    }

    fn run(&self, registers: &mut Registers) {
        let [a, b, c] = [&self.a, &self.b, &self.c].map(|operand| operand.layout.gather(registers, &operand.sources));
        let columns = self.sparsity.as_ref().map(|sparsity| sparsity.columns(registers));
        let (b, c) = (b.as_chunks::<WIDTH>().0, c.as_chunks::<WIDTH>().0);
        let (depth, of_b, of_c) = (self.a.layout.columns, self.b.layout.columns / WIDTH, self.result.columns / WIDTH);
        let (mut terms, mut result) = (Vec::with_capacity(depth), Vec::with_capacity(c.len() * WIDTH));
        for (index, &c) in c.iter().enumerate() {
            let row = index / of_c;
            // Of the four products of quad pairs, each has eight rows and a B of its own.
            let strip = if of_b > of_c { row / 8 } else { index % of_c };
            terms.clear();
            terms.extend((row * depth..).zip(0..depth).map(|(at, k)| {
                let k = columns.as_ref().map_or(k, |columns| columns[at]);
                Term { a: a[at], b: &b[k * of_b + strip] }
            }));
            result.extend(self.summation.apply(&terms, c).map(|value| encode(self.result.element, value)));
        }
        self.result.scatter(registers, &self.targets, &result);
    }
}
