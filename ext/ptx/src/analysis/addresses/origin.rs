//! Where a value can have come from, and how instructions pass that on.

pub const MAX_POINTERS: usize = u128::BITS as usize;

/// What is known of every value that a register ever holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Origin {
    /// A bit for each buffer argument that it may be computed from.
    buffers: u128,
    /// Some known address may have gone into it.
    has_address: bool,
    /// It is certainly a known address plus an offset.
    is_address: bool,
    /// An address went into it in such a way that adding it could cancel another address.
    is_nonlinear: bool,
    /// One of its terms is of unknown origin, and wide enough to be an address or the distance between two.
    has_unknown_term: bool,
}

/// How an instruction's result follows from its inputs.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// It is one of them, or near enough.
    Choice,
    Sum,
    Difference,
    /// The product of the first two, plus the third.
    ProductSum,
    /// It is too narrow to be an address, or on another scale than its inputs.
    Index,
    Other,
}

#[derive(Clone, Copy)]
pub(super) enum Input {
    Slot(usize),
    Known(Origin),
}

pub(super) struct Assignment {
    pub slot: usize,
    pub rule: Rule,
    pub inputs: Vec<Input>,
}

impl Origin {
    pub const NUMBER: Self =
        Self { buffers: 0, has_address: false, is_address: false, is_nonlinear: false, has_unknown_term: false };
    /// What is loaded from memory, or from a part of a parameter that is not given a pointer.
    pub const UNKNOWN: Self = Self { has_unknown_term: true, ..Self::NUMBER };
    /// An address in memory that no other kernel writes: local, shared, one of the compiler's tables, or null.
    pub const PRIVATE: Self = Self { has_address: true, is_address: true, ..Self::NUMBER };

    pub fn buffer(index: usize) -> Self {
        Self { buffers: 1 << index, ..Self::PRIVATE }
    }

    /// The buffers that it may point into; `None` if it may point anywhere.
    pub fn pointees(self) -> Option<u128> {
        (self.is_address && !self.is_nonlinear && !self.has_unknown_term).then_some(self.buffers)
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            buffers: self.buffers | other.buffers,
            has_address: self.has_address || other.has_address,
            is_address: self.is_address && other.is_address,
            is_nonlinear: self.is_nonlinear || other.is_nonlinear,
            has_unknown_term: self.has_unknown_term || other.has_unknown_term,
        }
    }

    fn plus(self, other: Self) -> Self {
        Self { is_address: self.is_address || other.is_address, ..self.or(other) }
    }

    /// Compilers step through `q` as `p + (q - p)`, so a difference remembers both. If `q` is not a known
    /// address, that sum would pass for one in `p`.
    fn minus(self, other: Self) -> Self {
        if !other.has_address {
            return self.plus(other);
        }
        let both = self.or(other);
        Self { is_address: false, is_nonlinear: both.is_nonlinear || !self.is_address, ..both }
    }

    pub fn nonlinear(self) -> Self {
        Self { is_address: false, is_nonlinear: self.has_address, ..self }
    }

    fn index(self) -> Self {
        Self { has_unknown_term: false, ..self.nonlinear() }
    }
}

impl Input {
    pub const NUMBER: Self = Self::Known(Origin::NUMBER);
    pub const UNKNOWN: Self = Self::Known(Origin::UNKNOWN);
    pub const PRIVATE: Self = Self::Known(Origin::PRIVATE);

    pub fn origin(self, slots: &[Option<Origin>]) -> Option<Origin> {
        match self {
            Self::Slot(slot) => slots[slot],
            Self::Known(origin) => Some(origin),
        }
    }
}

impl Rule {
    /// `None` while the inputs that it needs have no value yet.
    fn apply(self, inputs: &[Input], slots: &[Option<Origin>]) -> Option<Origin> {
        let mut origins = inputs.iter().map(|input| input.origin(slots));
        Some(match (self, inputs.len()) {
            (Self::Choice, 1..) => origins.flatten().reduce(Origin::or)?,
            (Self::Sum, 2) => origins.next()??.plus(origins.next()??),
            (Self::Difference, 2) => origins.next()??.minus(origins.next()??),
            (Self::ProductSum, 3) => origins.next()??.or(origins.next()??).index().plus(origins.next()??),
            (Self::Index, _) => origins.flatten().fold(Origin::NUMBER, Origin::or).index(),
            _ => origins.flatten().fold(Origin::NUMBER, Origin::or).nonlinear(),
        })
    }
}

/// The origin of each slot. It only ever becomes less certain, so this ends.
pub(super) fn solve(assignments: &[Assignment], slot_count: usize) -> Vec<Option<Origin>> {
    let mut slots = vec![Some(Origin::NUMBER); slot_count];
    let mut readers = vec![Vec::new(); slot_count];
    for assignment in assignments {
        slots[assignment.slot] = None;
        for input in &assignment.inputs {
            if let Input::Slot(slot) = input {
                readers[*slot].push(assignment);
            }
        }
    }
    let mut pending: Vec<_> = assignments.iter().rev().collect();
    while let Some(Assignment { slot, rule, inputs }) = pending.pop() {
        let Some(result) = rule.apply(inputs, &slots) else { continue };
        let merged = Some(slots[*slot].map_or(result, |old| old.or(result)));
        if merged != slots[*slot] {
            slots[*slot] = merged;
            pending.extend(&readers[*slot]);
        }
    }
    slots
}
