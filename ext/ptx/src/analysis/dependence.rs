//! Whether two accesses can meet at one byte, and if so whether only within one thread or one block.
//!
//! An address is read as a number in mixed radix, with a digit for each stride. Going down from the largest, a digit of
//! two equal addresses is equal once the digits below it cannot make up a whole stride.

use smallvec::SmallVec;

use super::indexing::{Affine, Atom, Bounds, Fact, Interval, gcd};

const INDICES: [Atom; 6] =
    [Atom::Thread(0), Atom::Thread(1), Atom::Thread(2), Atom::Block(0), Atom::Block(1), Atom::Block(2)];

/// Between which threads two accesses may touch the same byte, from the nearest to the farthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dependence {
    None,
    Thread,
    Block,
    Grid,
}

/// The bytes that one instruction touches, in a form that can be compared with those of other kernels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pattern {
    /// `None` if its address is not known.
    start: Option<i128>,
    bytes: u32,
    /// By the size of their strides, ascending.
    digits: SmallVec<[Digit; 3]>,
    /// For each of [`INDICES`], its value if only one comes to the instruction.
    fixed: [Option<u32>; 6],
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Digit {
    atom: Atom,
    stride: i64,
    /// Of its term and all lower ones together.
    range: Interval,
}

impl Pattern {
    pub fn new(mut address: Option<Affine>, bytes: u32, bounds: Bounds) -> Self {
        let fixed = INDICES.map(|index| bounds.of_atom(index).as_point().map(|value| value as u32));
        let mut forms: Vec<_> = bounds.facts.iter().map(|fact| fact.form().clone()).collect();
        for (index, value) in INDICES.into_iter().zip(fixed).filter_map(|(index, value)| Some((index, value?))) {
            address.iter_mut().chain(&mut forms).for_each(|form| *form = form.with(index, value.into()));
        }
        let facts: Vec<_> = forms.into_iter().map(Fact::new).collect();
        let bounds = Bounds { facts: &facts, ..bounds };
        let mut terms = address.as_ref().map(|address| address.terms.clone()).unwrap_or_default();
        terms.sort_by_key(|(_, stride)| stride.abs());
        let digits = terms.iter().enumerate().map(|(place, &(atom, stride))| {
            let mut lower = Affine { terms: terms[..=place].into(), constant: 0 };
            lower.terms.sort_unstable();
            // Only indices mean the same in another kernel.
            Digit { atom: if atom.is_index() { atom } else { Atom::Unknown(0) }, stride, range: bounds.range(&lower) }
        });
        Self { start: address.as_ref().map(|address| address.constant), bytes, digits: digits.collect(), fixed }
    }

    /// The same at another origin.
    pub fn moved(&self, by: i128) -> Self {
        Self { start: self.start.map(|start| start + by), ..self.clone() }
    }

    pub fn dependence(&self, other: &Self) -> Dependence {
        let mut is_equal: [_; 6] =
            std::array::from_fn(|it| self.fixed[it].is_some() && self.fixed[it] == other.fixed[it]);
        if let Some((ours, theirs)) = self.start.zip(other.start)
            && !self.may_meet(other, ours - theirs, &mut is_equal)
        {
            return Dependence::None;
        }
        match is_equal {
            [true, true, true, true, true, true] => Dependence::Thread,
            [.., true, true, true] => Dependence::Block,
            _ => Dependence::Grid,
        }
    }

    /// Marks the indices that are equal wherever the two meet. `distance` is between their starts.
    fn may_meet(&self, other: &Self, mut distance: i128, is_equal: &mut [bool; 6]) -> bool {
        let mut rests = [&self.digits[..], &other.digits[..]];
        // The digits that have been passed but not settled.
        let mut upper: [SmallVec<[&Digit; 4]>; 2] = Default::default();
        loop {
            let [ours, theirs] = rests.map(|rest| rest.last().map_or(Interval { low: 0, high: 0 }, |it| it.range));
            // Where they meet, the upper digits of ours fall short of theirs by this much.
            let low = distance + ours.low - theirs.high - i128::from(other.bytes - 1);
            let high = distance + ours.high - theirs.low + i128::from(self.bytes - 1);
            let unit = upper.iter().flatten().fold(0, |unit, digit| gcd(unit, digit.stride.unsigned_abs()));
            let (first, last) = match i128::from(unit) {
                0 => (low.max(0), high.min(0)),
                unit => (-(-low).div_euclid(unit) * unit, high.div_euclid(unit) * unit),
            };
            if first > last {
                return false;
            }
            if first == last {
                if let (0, [ours], [theirs]) = (first, &upper[0][..], &upper[1][..])
                    && (ours.atom, ours.stride) == (theirs.atom, theirs.stride)
                    && let Some(index) = INDICES.iter().position(|index| *index == ours.atom)
                {
                    is_equal[index] = true;
                }
                (distance, upper) = (distance - first, Default::default());
            }
            let Some(stride) = rests.iter().filter_map(|rest| Some(rest.last()?.stride.abs())).max() else {
                return true;
            };
            for (rest, upper) in rests.iter_mut().zip(&mut upper) {
                let (lower, passed) = rest.split_at(rest.partition_point(|digit| digit.stride.abs() < stride));
                upper.extend(passed);
                *rest = lower;
            }
        }
    }
}
