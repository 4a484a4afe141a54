//! What is known of a register, and of all registers at one place in a kernel.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::affine::{Affine, Atom, Bounds, Fact, Interval};
use super::{Basis, Shape};
use crate::RegisterId;

const WARP: i64 = 32;
/// Later facts are dropped, which loses only precision.
const MAX_FACTS: usize = 16;

/// The largest group of threads that surely agree on a value, from the largest to the smallest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Uniform {
    #[default]
    Grid,
    Block,
    Warp,
    Thread,
}

#[derive(Clone, Default)]
pub(super) struct Value {
    /// It equals the register's bits, modulo the register's width. A predicate is 0 or 1.
    pub form: Affine,
    /// For a predicate that compares integers.
    pub test: Option<Rc<Test>>,
    pub basis: Basis,
    /// How many loads it has had to wait for, one after another.
    pub depth: u32,
}

#[derive(Clone, Default)]
pub(super) struct Test {
    /// When it is false, and when it is true.
    pub outcomes: [Outcome; 2],
    /// Between the two sides of each comparison.
    pub differences: Vec<Affine>,
}

#[derive(Clone, Default)]
pub(super) struct Outcome {
    pub facts: Vec<Fact>,
    /// The facts hold only with this outcome.
    pub is_exact: bool,
}

#[derive(Clone, Default)]
pub(super) struct State {
    pub registers: FxHashMap<RegisterId, Value>,
    pub facts: Vec<Fact>,
}

/// The atoms that one analysis has made.
pub(super) struct Atoms {
    pub shape: Shape,
    pub ranges: Vec<Interval>,
    uniforms: Vec<Uniform>,
    /// By loop.
    pub turns: Vec<Uniform>,
}

impl State {
    pub fn learn(&mut self, facts: &[Fact]) {
        for fact in facts {
            if self.facts.len() < MAX_FACTS && !fact.form().terms.is_empty() && !self.facts.contains(fact) {
                self.facts.push(fact.clone());
            }
        }
    }
}

impl Atoms {
    pub fn new(shape: Shape, loops: usize) -> Self {
        Self { shape, ranges: Vec::new(), uniforms: Vec::new(), turns: vec![Uniform::Grid; loops] }
    }

    pub fn unknown(&mut self, range: Interval, uniform: Uniform) -> Affine {
        self.ranges.push(range);
        self.uniforms.push(uniform);
        Atom::Unknown(self.ranges.len() as u32 - 1).into()
    }

    pub fn bounds<'a>(&'a self, facts: &'a [Fact]) -> Bounds<'a> {
        Bounds { shape: self.shape, unknowns: &self.ranges, facts }
    }

    pub fn uniform(&self, form: &Affine) -> Uniform {
        let of_atom = |atom| match atom {
            Atom::Thread(0) => Uniform::Thread,
            Atom::Thread(_) if self.has_rows_of_warps() => Uniform::Warp,
            Atom::Thread(_) => Uniform::Thread,
            Atom::Block(_) => Uniform::Block,
            Atom::Pointer(_) => Uniform::Grid,
            Atom::Turn(index) => self.turns[index as usize],
            Atom::Unknown(index) => self.uniforms[index as usize],
        };
        form.atoms().map(of_atom).max().unwrap_or_default()
    }

    /// Who agrees on `form` divided by 32 and rounded down, and so on its sign.
    pub fn uniform_in_warps(&self, form: &Affine) -> Uniform {
        let rest = form.filtered(|atom, _| atom != Atom::Thread(0));
        let first_lane = match form.coefficient(Atom::Thread(0)) {
            1 => 0,
            -1 => WARP - 1,
            _ => return self.uniform(form),
        };
        let is_aligned = self.has_rows_of_warps()
            && rest.constant.rem_euclid(WARP.into()) == first_lane.into()
            && rest.terms.iter().all(|(_, coefficient)| coefficient % WARP == 0);
        if is_aligned { self.uniform(&rest).max(Uniform::Warp) } else { Uniform::Thread }
    }

    fn has_rows_of_warps(&self) -> bool {
        i64::from(self.shape.block[0]) % WARP == 0
    }
}
