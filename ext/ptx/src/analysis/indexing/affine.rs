//! Integers as sums of multiples of a thread's indices, and what is known of their bounds.

use smallvec::SmallVec;

use super::Shape;

/// With these limits no bound overflows.
const MAX_TERMS: usize = 12;
const MAX_COEFFICIENT: u64 = 1 << 48;
/// More turns than a loop can take.
const MAX_TURNS: i128 = 1 << 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Atom {
    /// `%tid`, by axis.
    Thread(u8),
    /// `%ctaid`, by axis.
    Block(u8),
    /// The address of a buffer, by its place in [`crate::Pointers::buffers`].
    Pointer(u8),
    /// How many turns a loop has finished.
    Turn(u32),
    /// The latest result of something that is not affine.
    Unknown(u32),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    /// Ordered by atom. No coefficient is 0.
    pub terms: SmallVec<[(Atom, i64); 4]>,
    pub constant: i128,
}

/// An [`Affine`] that is known to be at most 0. Its coefficients have no common factor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fact(Affine);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interval {
    pub low: i128,
    pub high: i128,
}

/// What holds of the atoms at one place in a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Bounds<'a> {
    pub shape: Shape,
    pub unknowns: &'a [Interval],
    pub facts: &'a [Fact],
}

impl Atom {
    pub fn is_index(self) -> bool {
        matches!(self, Self::Thread(_) | Self::Block(_))
    }
}

impl From<Atom> for Affine {
    fn from(atom: Atom) -> Self {
        Self { terms: [(atom, 1)].into_iter().collect(), constant: 0 }
    }
}

impl From<i128> for Affine {
    fn from(constant: i128) -> Self {
        Self { terms: SmallVec::new(), constant }
    }
}

impl Affine {
    /// A thread's index in a one-dimensional grid of blocks of `width`.
    pub fn flat_index(width: u32) -> Self {
        Self { terms: [(Atom::Thread(0), 1), (Atom::Block(0), width.into())].into_iter().collect(), constant: 0 }
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn coefficient(&self, atom: Atom) -> i64 {
        self.terms.iter().find(|(own, _)| *own == atom).map_or(0, |(_, coefficient)| *coefficient)
    }

    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.terms.iter().map(|(atom, _)| *atom)
    }

    pub fn has_turns(&self) -> bool {
        self.atoms().any(|atom| matches!(atom, Atom::Turn(_)))
    }

    /// Its constant, and those of its terms that `keep` is true of.
    pub fn filtered(&self, mut keep: impl FnMut(Atom, i64) -> bool) -> Self {
        let terms = self.terms.iter().copied().filter(|(atom, coefficient)| keep(*atom, *coefficient));
        Self { terms: terms.collect(), constant: self.constant }
    }

    pub fn shifted(&self, by: i128) -> Self {
        Self { terms: self.terms.clone(), constant: self.constant + by }
    }

    pub fn negated(&self) -> Self {
        Self { terms: self.terms.iter().map(|(atom, it)| (*atom, -it)).collect(), constant: -self.constant }
    }

    /// `self + factor * other`; `None` if that is too long or too large.
    pub fn plus(&self, factor: i128, other: &Self) -> Option<Self> {
        let mut terms = self.terms.clone();
        for &(atom, coefficient) in &other.terms {
            let added = i64::try_from(factor.checked_mul(coefficient.into())?).ok()?;
            match terms.binary_search_by_key(&atom, |(own, _)| *own) {
                Ok(index) => terms[index].1 = terms[index].1.checked_add(added)?,
                Err(index) => terms.insert(index, (atom, added)),
            }
        }
        terms.retain(|(_, coefficient)| *coefficient != 0);
        let constant = self.constant.checked_add(factor.checked_mul(other.constant)?)?;
        let is_small = terms.iter().all(|(_, it)| it.unsigned_abs() < MAX_COEFFICIENT) && constant.abs() >> 112 == 0;
        (is_small && terms.len() <= MAX_TERMS).then_some(Self { terms, constant })
    }

    /// `None` unless one of the two is a constant.
    pub fn times(&self, other: &Self) -> Option<Self> {
        match (self.as_constant(), other.as_constant()) {
            (Some(factor), _) => Self::default().plus(factor, other),
            (_, factor) => Self::default().plus(factor?, self),
        }
    }

    /// The same modulo 2 to the `bits`, with its constant as a signed number of that width.
    pub fn wrapped(mut self, bits: u32) -> Self {
        self.constant = self.constant << (128 - bits) >> (128 - bits);
        self
    }

    /// With `atom` fixed at `value`.
    pub fn with(&self, atom: Atom, value: i128) -> Self {
        self.filtered(|own, _| own != atom).shifted(value * i128::from(self.coefficient(atom)))
    }
}

impl Fact {
    /// That `form` is at most 0.
    pub fn new(mut form: Affine) -> Self {
        let divisor = form.terms.iter().fold(0, |divisor, (_, it)| gcd(divisor, it.unsigned_abs())).max(1) as i64;
        form.terms.iter_mut().for_each(|(_, coefficient)| *coefficient /= divisor);
        form.constant = -(-form.constant).div_euclid(divisor.into());
        Self(form)
    }

    pub fn form(&self) -> &Affine {
        &self.0
    }
}

impl Interval {
    /// The values of an integer type.
    pub fn of_type(bits: u32, is_signed: bool) -> Self {
        let low = if is_signed { -(1 << (bits - 1)) } else { 0 };
        Self { low, high: low + (1 << bits) - 1 }
    }

    pub fn holds(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub fn as_point(self) -> Option<i128> {
        (self.low == self.high).then_some(self.low)
    }
}

impl Bounds<'_> {
    pub fn range(&self, form: &Affine) -> Interval {
        Interval { low: -self.upper(&form.negated()), high: self.upper(form) }
    }

    pub fn proves(&self, fact: &Fact) -> bool {
        self.upper(&fact.0) <= 0
    }

    /// The least of the bounds that its atoms give one by one, and that each fact about several of them gives.
    fn upper(&self, form: &Affine) -> i128 {
        let by_atoms = form.terms.iter().map(|(atom, coefficient)| extreme(self.of_atom(*atom), *coefficient));
        let by_facts = self.facts.iter().enumerate().filter_map(|(index, Fact(known))| {
            let [(first, coefficient), _, ..] = known.terms[..] else { return None };
            let ratio = form.coefficient(first) / coefficient;
            let is_part = |(atom, it): &(Atom, i64)| it.checked_mul(ratio) == Some(form.coefficient(*atom));
            let rest =
                (ratio > 0 && known.terms.iter().all(is_part)).then(|| form.plus(-i128::from(ratio), known))??;
            // The order in which facts are applied does not matter, so only one is tried.
            Some(Bounds { facts: &self.facts[..index], ..*self }.upper(&rest))
        });
        by_facts.fold(form.constant + by_atoms.sum::<i128>(), i128::min)
    }

    pub fn of_atom(&self, atom: Atom) -> Interval {
        let mut range = self.declared(atom);
        for Fact(known) in self.facts {
            let coefficient = i128::from(known.coefficient(atom));
            if coefficient != 0 {
                let others = known.terms.iter().filter(|(other, _)| *other != atom);
                let room = others.map(|(other, it)| extreme(self.declared(*other), -it)).sum::<i128>() - known.constant;
                match room.div_euclid(coefficient.abs()) {
                    most if coefficient > 0 => range.high = range.high.min(most.max(range.low)),
                    most => range.low = range.low.max((-most).min(range.high)),
                }
            }
        }
        range
    }

    fn declared(&self, atom: Atom) -> Interval {
        let below = |count: u32| Interval { low: 0, high: i128::from(count) - 1 };
        match atom {
            Atom::Thread(axis) => below(self.shape.block[axis as usize]),
            Atom::Block(axis) => below(self.shape.grid[axis as usize]),
            Atom::Pointer(_) => Interval { low: 1, high: 1 << 62 },
            Atom::Turn(_) => Interval { low: 0, high: MAX_TURNS },
            Atom::Unknown(index) => self.unknowns[index as usize],
        }
    }
}

/// The most that `coefficient` times a value of `range` can be.
fn extreme(range: Interval, coefficient: i64) -> i128 {
    i128::from(coefficient) * if coefficient > 0 { range.high } else { range.low }
}

pub(crate) fn gcd(mut one: u64, mut other: u64) -> u64 {
    while other != 0 {
        (one, other) = (other, one % other);
    }
    one
}
