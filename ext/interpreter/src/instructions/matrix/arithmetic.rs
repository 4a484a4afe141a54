//! How the products of a row and a column are summed and rounded.
//!
//! Values are `f64`s, which hold every element exactly, and every product but those of `.f64`.

use super::element::Element;
use crate::numeric::{Arithmetic, Format, Rounding};
use crate::registers::accelerated;

/// Every matrix has a multiple of this many columns, and so many are computed side by side.
pub const WIDTH: usize = 8;
pub type Values = [f64; WIDTH];

/// A tensor core keeps this many bits below the largest exponent among the terms of a sum.
const KEPT_BITS: i32 = 25;
/// It takes that exponent to be at least this.
const LEAST_EXPONENT: i32 = -133;

/// One element of a row of A, and the elements of B that it multiplies.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub a: f64,
    pub b: &'a Values,
}

#[derive(Clone, Copy)]
pub enum Summation {
    Integer {
        saturates: bool,
    },
    /// Counts the bits that differ.
    Xor,
    /// A chain of fused multiply-adds.
    Double(Rounding),
    /// Tensor-core sums of `terms` products, each of which is the next one's accumulator.
    Aligned {
        factor: Format,
        sum: Format,
        terms: usize,
    },
    /// 8-bit floats, as halves. The low two of each register are summed, then the high two, and C is added last.
    Minifloat(Format),
    /// `mma.m8n8k4` on halves, which runs on the ordinary `.f32` units.
    QuadPair(Format),
}

impl Summation {
    /// The sum of `c` and the products, which may yet have to be rounded to D's type.
    pub fn apply(self, terms: &[Term], c: Values) -> Values {
        match self {
            Summation::Integer { saturates } => {
                let sums = chain(terms, c, |a, b, sum| a * b + sum);
                if saturates { sums.map(|sum| sum.clamp(i32::MIN.into(), i32::MAX.into())) } else { sums }
            }
            Summation::Xor => chain(terms, c, |a, b, sum| (a - b).abs() + sum),
            Summation::Double(rounding) => chain(terms, c, |a, b, sum| {
                f64::from_bits(Format::Double.evaluate(Arithmetic::Fused, rounding, [a, b, sum].map(f64::to_bits)))
            }),
            Summation::Aligned { factor, sum, terms: count } => {
                terms.chunks(count).fold(c, |c, terms| aligned_sum(terms.iter(), c, factor, sum))
            }
            Summation::Minifloat(format) => {
                let half = |start: usize| terms.chunks(4).flat_map(move |register| &register[start..start + 2]);
                let low = aligned_sum(half(0), [0.0; WIDTH], Format::Half, format);
                add(format, aligned_sum(half(2), low, Format::Half, format), c)
            }
            Summation::QuadPair(format) => {
                let fused = |a: f64, b: f64, sum: f64| (a as f32).mul_add(b as f32, sum as f32).into();
                match format {
                    Format::Half => {
                        terms.chunks(2).fold(c, |c, pair| add(Format::Single, c, chain(pair, [-0.0; WIDTH], fused)))
                    }
                    _ => add(Format::Single, c, chain(terms, [0.0; WIDTH], fused)),
                }
            }
        }
    }
}

/// The bits of an element of D. Integers wrap.
pub fn encode(element: Element, value: f64) -> u64 {
    match element {
        Element::Float(format) => format.round(value, Rounding::Nearest),
        _ => (value as i64 as u32).into(),
    }
}

fn chain(terms: &[Term], mut sums: Values, step: impl Fn(f64, f64, f64) -> f64) -> Values {
    for term in terms {
        sums.iter_mut().zip(term.b).for_each(|(sum, &b)| *sum = step(term.a, b, *sum));
    }
    sums
}

/// An `f64` has over twice the bits of `format`, so rounding to it first does no harm.
fn add(format: Format, x: Values, y: Values) -> Values {
    std::array::from_fn(|index| format.widen(format.round(x[index] + y[index], Rounding::Nearest)))
}

fn smallest_normal(format: Format) -> f64 {
    if format == Format::Half { half::f16::MIN_POSITIVE.into() } else { f32::MIN_POSITIVE.into() }
}

/// Two to the exponent that `value` is stored with, or zero for a zero.
#[inline(always)]
fn scale(value: f64, smallest: f64) -> f64 {
    let power = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
    if power < smallest && value != 0.0 { smallest } else { power }
}

/// What a tensor core does. The products are exact and not normalized. They and `c` are aligned to the largest exponent
/// among them, truncated and added. An `.f32` result is truncated again, and an `.f16` is rounded to nearest.
fn aligned_sum<'a>(
    terms: impl Iterator<Item = &'a Term<'a>> + Clone,
    c: Values,
    factor: Format,
    sum: Format,
) -> Values {
    let (of_factor, of_sum) = (smallest_normal(factor), smallest_normal(sum));
    let totals = accelerated(
        #[inline(always)]
        || {
            let mut largest = c.map(|c| scale(c, of_sum));
            for term in terms.clone() {
                let of_a = scale(term.a, of_factor);
                for (largest, &b) in largest.iter_mut().zip(term.b) {
                    let product = of_a * scale(b, of_factor);
                    *largest = if product > *largest { product } else { *largest };
                }
            }
            // Only an infinity reaches the upper limit, which keeps it from making a NaN.
            let units =
                largest.map(|largest| largest.clamp(2f64.powi(LEAST_EXPONENT), 2f64.powi(300)) / 2f64.powi(KEPT_BITS));
            let inverses = units.map(f64::recip);
            let mut totals: Values = std::array::from_fn(|index| (c[index] * inverses[index]).trunc());
            for Term { a, b } in terms {
                for index in 0..WIDTH {
                    totals[index] += (a * b[index] * inverses[index]).trunc();
                }
            }
            std::array::from_fn::<_, WIDTH, _>(|index| totals[index] * units[index])
        },
    );
    totals.map(|total| {
        let overflows = total.abs() >= 2f64.powi(f32::MAX_EXP);
        let rounding = if sum == Format::Half || overflows { Rounding::Nearest } else { Rounding::Zero };
        // Adding zero drops the sign of a zero, which a tensor core never gives.
        sum.widen(sum.round(total, rounding)) + 0.0
    })
}
