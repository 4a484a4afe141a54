//! Warp-wide operations: shuffles, votes, matches and reductions.
//!
//! The lanes of one operation may come from different instructions, as they can since Volta. So
//! each lane leaves its operands in the warp's `Exchange`, and picks up its result a step later.

use super::Context;
use crate::registers::{ALL, LANES, Mask, Row, Source, contains, each_lane, first, lanes, select};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Collective {
    #[default]
    Synchronize,
    Shuffle(Shuffle),
    All,
    Any,
    Uniform,
    Ballot,
    /// With the bits that count.
    MatchAny(u64),
    MatchAll(u64),
    Reduce(Reduction),
    Elect,
    /// The wait for the whole warp that begins `mma` and `movmatrix`.
    Matrix,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    Add,
    And,
    Or,
    Xor,
    Signed { is_max: bool },
    Unsigned { is_max: bool },
    Float { is_max: bool, keeps_nan: bool },
}

#[derive(Default)]
pub struct Exchange {
    /// Lanes whose partners have yet to come.
    pub waiting: Mask,
    operations: [Collective; LANES],
    members: [Mask; LANES],
    operands: [[u32; LANES]; 2],
    inputs: Row,
    votes: Mask,
    pub results: Row,
    pub flags: Mask,
}

impl Context<'_> {
    /// Enters `mask` into an operation among `members`, or else among `mask` alone.
    pub fn join(
        &mut self,
        operation: Collective,
        members: Option<&Source>,
        operands: &[Source],
        votes: Mask,
        mask: Mask,
    ) {
        let (registers, exchange) = (&self.warp.registers, &mut self.warp.exchange);
        if let Some((input, rest)) = operands.split_first() {
            let input = registers.read(input);
            each_lane(mask, |lane| exchange.inputs[lane] = input[lane]);
            for (kept, source) in exchange.operands.iter_mut().zip(rest) {
                let row = registers.read(source);
                each_lane(mask, |lane| kept[lane] = row[lane] as u32);
            }
        }
        exchange.votes = exchange.votes & !mask | votes & mask;
        let members = members.map(|source| registers.read(source));
        each_lane(mask, |lane| {
            exchange.members[lane] = members.map_or(mask, |row| row[lane] as Mask);
            exchange.operations[lane] = operation;
        });
        exchange.waiting |= mask;
        self.complete_among(mask, mask);
    }

    /// Completes whatever was waiting only for lanes that have exited.
    pub(super) fn complete_collectives(&mut self) {
        self.complete_among(self.warp.exchange.waiting, 0);
    }

    fn complete_among(&mut self, mut candidates: Mask, converged: Mask) {
        let (exchange, live) = (&mut self.warp.exchange, self.warp.live);
        while candidates != 0 {
            let leader = first(candidates);
            let (operation, members) = (exchange.operations[leader], exchange.members[leader]);
            // Lanes that are all at one instruction do not wait, even if their masks differ.
            let is_together = converged != 0 && members & live & !converged == 0;
            let group = if is_together {
                select(candidates, |lane| exchange.members[lane] == members)
            } else {
                exchange.waiting_in(operation, members)
            };
            candidates &= !group;
            if is_together || members & live & !group == 0 {
                let present = if is_together { converged } else { group };
                exchange.evaluate(operation, group, members & live, present);
                exchange.waiting &= !group;
                let is_barrier = operation == Collective::Synchronize;
                self.cluster.races.synchronize_lanes(self.warp.id, group | members & live, live, is_barrier);
            }
        }
    }
}

impl Exchange {
    /// The lanes that have come to `operation` with this member mask.
    #[inline(always)]
    fn waiting_in(&self, operation: Collective, members: Mask) -> Mask {
        select(self.waiting, |lane| self.members[lane] == members && self.operations[lane] == operation)
    }

    /// Gives `group` its results. `members` take part, and `present` lanes can be read from.
    fn evaluate(&mut self, operation: Collective, group: Mask, members: Mask, present: Mask) {
        let (inputs, votes) = (&self.inputs, self.votes & members);
        let equal_to = |value: u64, bits: u64| select(members, |lane| (inputs[lane] ^ value) & bits == 0);
        let everyone = |holds: bool| if holds { ALL } else { 0 };
        let (result, flags) = match operation {
            Collective::Synchronize | Collective::Matrix => return,
            Collective::Shuffle(mode) => return self.shuffle(mode, group, present),
            Collective::MatchAny(bits) => {
                return lanes(group).for_each(|lane| self.results[lane] = equal_to(inputs[lane], bits).into());
            }
            Collective::MatchAll(bits) => {
                let agree = everyone(equal_to(inputs[first(members)], bits) == members);
                (members & agree, agree)
            }
            Collective::All => (0, everyone(votes == members)),
            Collective::Any => (0, everyone(votes != 0)),
            Collective::Uniform => (0, everyone(votes == 0 || votes == members)),
            Collective::Ballot => (votes, 0),
            Collective::Elect => (first(members) as u32, 1 << first(members)),
            Collective::Reduce(reduction) => {
                let values = lanes(members).map(|lane| inputs[lane] as u32);
                (values.reduce(|a, b| reduction.apply(a, b)).unwrap_or(0), 0)
            }
        };
        each_lane(group, |lane| self.results[lane] = result.into());
        self.flags = self.flags & !group | flags & group;
    }

    fn shuffle(&mut self, mode: Shuffle, group: Mask, present: Mask) {
        let in_range = select(group, |lane| {
            let (source, in_range) = self.source_by(mode, lane);
            self.results[lane] = if contains(present, source) { self.inputs[source] } else { 0 };
            in_range
        });
        self.flags = self.flags & !group | in_range;
    }

    /// The lane that `lane` takes its value from, and whether that was in range.
    #[inline(always)]
    fn source_by(&self, mode: Shuffle, lane: usize) -> (usize, bool) {
        let [offset, bounds] = [self.operands[0][lane] as i32 & 31, self.operands[1][lane] as i32];
        let (own, segment) = (lane as i32, bounds >> 8 & 31);
        let limit = own & segment | bounds & 31 & !segment;
        let source = match mode {
            Shuffle::Up => own - offset,
            Shuffle::Down => own + offset,
            Shuffle::Butterfly => own ^ offset,
            Shuffle::Index => own & segment | offset & !segment,
        };
        let in_range = if mode == Shuffle::Up { source >= limit } else { source <= limit };
        (if in_range { source as usize % LANES } else { lane }, in_range)
    }

    /// The lane whose value `lane` got from its last shuffle.
    pub fn shuffle_source(&self, lane: usize) -> usize {
        if let Collective::Shuffle(mode) = self.operations[lane] { self.source_by(mode, lane).0 } else { lane }
    }

    pub fn describe_wait(&self, live: Mask) -> String {
        let leader = first(self.waiting);
        let (operation, members) = (self.operations[leader], self.members[leader]);
        let came = self.waiting_in(operation, members);
        let name = match operation {
            Collective::Synchronize => "__syncwarp",
            Collective::Shuffle(_) => "shuffle",
            Collective::MatchAny(_) | Collective::MatchAll(_) => "match",
            Collective::Reduce(_) => "warp reduction",
            Collective::Matrix => "matrix instruction",
            _ => "vote",
        };
        let missing = members & live & !came;
        format!("waits in a {name} with mask {members:#010x}, which lanes {missing:#010x} never reach")
    }
}

impl Reduction {
    fn apply(self, a: u32, b: u32) -> u32 {
        let pick = |takes_first: bool| if takes_first { a } else { b };
        match self {
            Reduction::Add => a.wrapping_add(b),
            Reduction::And => a & b,
            Reduction::Or => a | b,
            Reduction::Xor => a ^ b,
            Reduction::Signed { is_max } => pick((a as i32 > b as i32) == is_max),
            Reduction::Unsigned { is_max } => pick((a > b) == is_max),
            Reduction::Float { is_max, keeps_nan } => {
                crate::numeric::Format::Single.extremum(a.into(), b.into(), is_max, keeps_nan) as u32
            }
        }
    }
}
