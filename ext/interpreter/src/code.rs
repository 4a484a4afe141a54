//! A decoded kernel.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use ptx::syntax::Position;
use ptx::{EntityRef, FunctionId, LocationId};

use crate::decode::Flow;
use crate::fault::Outcome;
use crate::machine::Context;
use crate::registers::{Mask, Predicate, Register, Registers, Source};

/// A kernel and every function that it may call, in one run of code.
pub struct Kernel {
    pub name: String,
    pub source: Arc<ptx::Module>,
    pub code: Vec<Step>,
    /// Where each step came from.
    pub debug_locations: Vec<DebugLocation>,
    /// That of each step's instruction. Steps that the decoder adds have none.
    pub flows: Vec<Option<Arc<Flow>>>,
    /// The steps before this compute values that hold for the whole launch.
    pub prologue_end: usize,
    /// The kernel itself is the first.
    pub functions: Vec<DecodedFunction>,
    /// Indexes into `functions`.
    pub function_index: HashMap<FunctionId, usize>,
    pub parameters: Vec<Range<usize>>,
    /// The last region is the dynamic one, whose size the launch gives.
    pub shared: Vec<SharedRegion>,
    pub static_shared_bytes: u64,
    /// Whether it uses `mapa`, so that a shared address may name a block.
    pub maps_shared: bool,
    pub may_sync_grid: bool,
    /// The `.file` number of the kernel's own source.
    pub file: Option<u32>,
}

pub struct Step {
    pub guard: Predicate,
    pub operation: Operation,
}

pub type Compute = dyn Fn(&mut Registers, Mask) + Send + Sync;
pub type Effect = dyn Fn(&mut Context, Mask) -> Outcome + Send + Sync;

pub enum Operation {
    /// Touches only registers, and cannot fail.
    Compute(Box<Compute>),
    Effect(Box<Effect>),
    /// An effect that may block, wake or end lanes, or resize their frame.
    Synchronize(Box<Effect>),
    Branch(usize),
    Switch(Source, Box<[usize]>),
    Call(Box<Call>),
    Return,
}

pub struct Call {
    /// The function's address.
    pub callee: Source,
    pub arguments: Vec<Slot>,
    pub results: Vec<Slot>,
}

/// Where an argument or result is kept.
#[derive(Clone, Copy)]
pub enum Slot {
    Register(Register),
    Predicate(Register),
    /// `count` consecutive registers of `size` bytes each.
    Vector {
        first: Register,
        count: usize,
        size: usize,
    },
    Frame {
        offset: usize,
        size: usize,
    },
}

impl Slot {
    /// How many 8-byte words it fills.
    pub fn words(self) -> usize {
        match self {
            Slot::Register(_) | Slot::Predicate(_) => 1,
            Slot::Vector { count, size, .. } => (count * size).div_ceil(8),
            Slot::Frame { size, .. } => size.div_ceil(8),
        }
    }
}

/// What a call must know of a function.
pub struct DecodedFunction {
    pub start: usize,
    pub registers: usize,
    pub frame_bytes: usize,
    pub frame_align: usize,
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
}

#[derive(Clone, Copy)]
pub struct DebugLocation {
    pub function: FunctionId,
    pub ptx_line: u32,
    pub location: Option<LocationId>,
}

pub struct SharedRegion {
    /// What follows "a 64-byte" in a message.
    pub description: String,
    /// Where it lies in the block's storage.
    pub offset: usize,
    pub size: usize,
}

impl Kernel {
    pub fn parameter_bytes(&self) -> usize {
        self.parameters.last().map_or(0, |last| last.end)
    }

    pub fn push(&mut self, step: Step, origin: DebugLocation) {
        self.code.push(step);
        self.flows.push(None);
        self.debug_locations.push(origin);
    }

    /// A step's line, and those that it was inlined at.
    fn positions(&self, origin: &DebugLocation) -> impl Iterator<Item = Position> {
        let all = &self.source.functions[origin.function].locations;
        // Code that the optimizer has moved has line 0, and the line before is the best guess.
        let mut before = all.values().take(origin.location.map_or(0, |id| id.index() + 1));
        let innermost = before.rfind(|location| location.position.line != 0);
        let locations = std::iter::successors(innermost, |location| all.get(location.inlined_at?));
        locations.map(|location| location.position).filter(|position| position.line != 0)
    }

    pub fn is_in_own_file(&self, pc: usize) -> bool {
        self.debug_locations.get(pc).is_some_and(|origin| self.positions(origin).any(|it| Some(it.file) == self.file))
    }

    /// Whether the step was written in a file whose path has `name` in it.
    pub fn is_in_header(&self, pc: usize, name: &str) -> bool {
        let position = self.debug_locations.get(pc).and_then(|origin| self.positions(origin).next());
        let is_named = |file: u32| self.source.files.get(&file).is_some_and(|file| file.path().contains(name));
        position.is_some_and(|position| is_named(position.file))
    }

    /// The source line for a call stack, given innermost first. It is the innermost line in the
    /// kernel's own file, since a line of a library's header would not help the user.
    pub fn locate(&self, stack: impl Iterator<Item = usize>) -> String {
        let origins: Vec<_> = stack.filter_map(|pc| self.debug_locations.get(pc)).collect();
        let known: Vec<_> = origins.iter().flat_map(|origin| self.positions(origin)).collect();
        let best = known.iter().find(|location| Some(location.file) == self.file).or(known.last());
        match best.and_then(|best| Some((self.source.files.get(&best.file)?.path(), best.line))) {
            // NVRTC puts the working directory before even a made-up name.
            Some((path, line)) => format!("{}:{line}", path.rsplit(['/', '\\']).next().unwrap_or(&path)),
            None => format!("PTX line {}", origins.first().map_or(0, |origin| origin.ptx_line)),
        }
    }
}
