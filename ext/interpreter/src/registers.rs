//! A warp's registers, and loops over their lanes.
//!
//! Every register has 64 untyped bits in each lane. An instruction reads only as many low bits
//! as its type has, so the bits above a narrow value never matter.

use std::hint::select_unpredictable;
use std::sync::Arc;

pub const LANES: usize = 32;

/// One value for each lane.
pub type Row = [u64; LANES];
/// One bit for each lane.
pub type Mask = u32;
pub const ALL: Mask = Mask::MAX;

/// What uninitialized memory holds: a NaN in every float format, and a wild index or address.
const POISON: u64 = 0x7ff5_7fa5_7ff5_7fa5;

/// Each lane's bit. Vectorized loops look these up, since they cannot shift a mask cheaply.
pub const BITS: [Mask; LANES] = {
    let (mut bits, mut lane) = ([0; LANES], 0);
    while lane < LANES {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// With this many lanes or fewer, one at a time beats computing the whole warp.
pub const SPARSE: u32 = 6;

/// Runs `work` with AVX2 and fused multiply-add where the processor has them. The gem is built
/// for baseline x86-64, which has neither. Only code that is inlined into `work` benefits.
#[inline(always)]
pub fn accelerated<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// The lanes of `mask`, in order.
#[inline]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        (mask != 0).then(|| {
            let lane = first(mask);
            mask &= mask - 1;
            lane
        })
    })
}

/// Calls `visit` for each lane of `mask`, in a loop that can be unrolled for a full warp.
#[inline(always)]
pub fn each_lane(mask: Mask, mut visit: impl FnMut(usize)) {
    if mask == ALL {
        for lane in 0..LANES {
            visit(lane);
        }
    } else {
        for lane in lanes(mask) {
            visit(lane);
        }
    }
}

#[inline]
pub fn first(mask: Mask) -> usize {
    mask.trailing_zeros() as usize % LANES
}

#[inline]
pub fn contains(mask: Mask, lane: usize) -> bool {
    mask >> lane & 1 == 1
}

/// The lanes of `mask` that pass `test`.
#[inline(always)]
pub fn select(mask: Mask, mut test: impl FnMut(usize) -> bool) -> Mask {
    let mut chosen = 0;
    each_lane(mask, |lane| chosen |= Mask::from(test(lane)) << lane);
    chosen
}

pub fn poison(bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(POISON.to_le_bytes());
    rest.copy_from_slice(&POISON.to_le_bytes()[..rest.len()]);
}

/// A register's number within its function. Each number has both a row and a predicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u32);

impl Register {
    /// Takes results that nothing reads.
    pub const SINK: Register = Register(0);
}

#[derive(Clone, Debug)]
pub enum Source {
    Register(Register),
    Constant(Arc<Row>),
}

/// A predicate operand: a register, its negation or a constant, all read without a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predicate {
    register: Register,
    keep: Mask,
    invert: Mask,
}

impl Predicate {
    pub const TRUE: Predicate = Predicate { register: Register::SINK, keep: 0, invert: ALL };

    pub fn of(register: Register) -> Predicate {
        Predicate { register, keep: ALL, invert: 0 }
    }

    pub fn negated_if(self, negate: bool) -> Predicate {
        Predicate { invert: if negate { !self.invert } else { self.invert }, ..self }
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned(Row);

/// The registers of every frame of one warp. Lanes in different functions can use the same
/// rows, since each keeps to its own column.
#[derive(Default)]
pub struct Registers {
    rows: Vec<Aligned>,
    predicates: Vec<Mask>,
    /// Where the running function's registers begin.
    pub base: usize,
    pub carry: Mask,
    /// The lanes that hold the results of the kernel's prologue.
    pub prepared: Mask,
}

impl Registers {
    /// Makes room for `count` registers, or returns `None` if the host cannot.
    pub fn reserve(&mut self, count: usize) -> Option<()> {
        if count > self.rows.len() {
            self.rows.try_reserve(count - self.rows.len()).ok()?;
            self.rows.resize(count, Aligned([POISON; LANES]));
            self.predicates.resize(count, 0);
        }
        Some(())
    }

    #[inline(always)]
    pub fn read<'a>(&'a self, source: &'a Source) -> &'a Row {
        match source {
            Source::Register(register) => self.row(*register),
            Source::Constant(row) => row,
        }
    }

    #[inline(always)]
    pub fn row(&self, register: Register) -> &Row {
        &self.rows[self.base + register.0 as usize].0
    }

    #[inline(always)]
    pub fn row_mut(&mut self, register: Register) -> &mut Row {
        &mut self.rows[self.base + register.0 as usize].0
    }

    #[inline(always)]
    pub fn write(&mut self, register: Register, mask: Mask, mut value: impl FnMut(usize) -> u64) {
        let row = self.row_mut(register);
        each_lane(mask, |lane| row[lane] = value(lane));
    }

    #[inline(always)]
    pub fn copy(&mut self, register: Register, mask: Mask, values: &Row) {
        if mask == ALL {
            *self.row_mut(register) = *values;
        } else {
            self.write(register, mask, |lane| values[lane]);
        }
    }

    #[inline(always)]
    pub fn test(&self, predicate: Predicate) -> Mask {
        self.predicates[self.base + predicate.register.0 as usize] & predicate.keep ^ predicate.invert
    }

    #[inline(always)]
    pub fn set(&mut self, register: Register, mask: Mask, value: Mask) {
        let bits = &mut self.predicates[self.base + register.0 as usize];
        *bits = *bits & !mask | value & mask;
    }

    /// One lane of each of `sources`.
    #[inline(always)]
    pub fn column<T: Value, const N: usize>(&self, sources: &[Source; N], lane: usize) -> [T; N] {
        column(&self.read_all(sources), lane)
    }

    #[inline(always)]
    fn read_all<'a, const N: usize>(&'a self, sources: &'a [Source; N]) -> [&'a Row; N] {
        let mut rows = [&[0; LANES]; N];
        for index in 0..N {
            rows[index] = self.read(&sources[index]);
        }
        rows
    }

    /// Sets `target` to `f` of `sources`. `f` may also be applied to lanes outside `mask`.
    #[inline(always)]
    pub fn map<const N: usize, A: Value, R: Value>(
        &mut self,
        target: Register,
        sources: &[Source; N],
        mask: Mask,
        f: impl Fn(usize, [A; N]) -> R,
    ) {
        if mask.count_ones() <= SPARSE {
            for lane in lanes(mask) {
                self.row_mut(target)[lane] = f(lane, self.column(sources, lane)).pack();
            }
            return;
        }
        let (inputs, mut results) = (self.read_all(sources), [0; LANES]);
        for (lane, result) in results.iter_mut().enumerate() {
            *result = f(lane, column(&inputs, lane)).pack();
        }
        let row = self.row_mut(target);
        if mask == ALL {
            *row = results;
        } else {
            for lane in 0..LANES {
                row[lane] = select_unpredictable(mask & BITS[lane] != 0, results[lane], row[lane]);
            }
        }
    }
}

/// A type that a lane can be read as.
pub trait Value: Copy + Default + Send + Sync + 'static {
    fn unpack(bits: u64) -> Self;
    fn pack(self) -> u64;
}

macro_rules! integer_values {
    ($($ty:ty as $unsigned:ty),*) => {$(
        impl Value for $ty {
            #[inline(always)]
            fn unpack(bits: u64) -> Self {
                bits as $ty
            }

            #[inline(always)]
            fn pack(self) -> u64 {
                self as $unsigned as u64
            }
        }
    )*};
}

integer_values!(u32 as u32, i32 as u32, u64 as u64, i64 as u64);

impl Value for f32 {
    #[inline(always)]
    fn unpack(bits: u64) -> Self {
        f32::from_bits(bits as u32)
    }

    /// A GPU's single-precision arithmetic has only one NaN.
    #[inline(always)]
    fn pack(self) -> u64 {
        u64::from(if self.is_nan() { 0x7fff_ffff } else { self.to_bits() })
    }
}

impl Value for f64 {
    #[inline(always)]
    fn unpack(bits: u64) -> Self {
        f64::from_bits(bits)
    }

    #[inline(always)]
    fn pack(self) -> u64 {
        self.to_bits()
    }
}

#[inline(always)]
fn column<T: Value, const N: usize>(rows: &[&Row; N], lane: usize) -> [T; N] {
    let mut values = [T::default(); N];
    for index in 0..N {
        values[index] = T::unpack(rows[index][lane]);
    }
    values
}
