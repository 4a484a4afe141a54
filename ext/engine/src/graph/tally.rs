//! Running totals over a graph and all that is nested in it, and the limits on them.
//!
//! Every edit keeps them exact, so no check walks the nodes, and a graph that exists can be lowered.

use std::sync::atomic::Ordering;

use derive_more::{Add, Sub};
use rustc_hash::FxHashSet;

use super::{Graph, Operation};
use crate::Result;
use crate::host::{Block, BlockSet};
use crate::op::{Argument, Work};

/// Each of these counts what a nested graph has once for each place that holds it, as lowering will copy it.
const MAX_NODES: usize = 4_000_000;
const MAX_EDGES: usize = 100_000_000;
const MAX_ARGUMENT_BYTES: usize = 4 << 30;
/// About what a launch keeps for each value among its arguments, besides its bytes.
const ARGUMENT_OVERHEAD: usize = 32;

#[derive(Clone, Copy, Default, Add, Sub)]
pub(super) struct Size {
    /// A conditional's body counts as one, even if it is empty.
    nodes: usize,
    edges: usize,
    argument_bytes: usize,
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub size: Size,
    /// Those that its own nodes hold, themselves or in their child.
    pub blocks: BlockSet,
    /// The Conditions that drive its nodes and those of its bodies. A child's are not counted.
    pub conditions: FxHashSet<u64>,
}

impl Size {
    pub fn of_edges(edges: usize) -> Self {
        Self { edges, ..Self::default() }
    }

    /// That of a node with no edges.
    pub fn of(operation: &Operation) -> Self {
        let nodes = |nodes| Self { nodes, ..Self::default() };
        match operation {
            Operation::Work(Work::Launch(launch)) => {
                let bytes = launch.kernel().signature().parameter_bytes;
                let values: usize = launch.args.iter().map(Argument::value_count).sum();
                Self { argument_bytes: bytes + ARGUMENT_OVERHEAD * values, ..nodes(1) }
            }
            Operation::Work(Work::Foreign(foreign)) => {
                Self { edges: foreign.edge_count(), ..nodes(foreign.kinds().len().max(1)) }
            }
            Operation::Child(child) => nodes(1) + child.graph.size(),
            Operation::Conditional(conditional) => {
                conditional.bodies.iter().fold(nodes(1), |total, body| total + nodes(1) + body.size())
            }
            _ => nodes(1),
        }
    }

    pub fn check(self) -> Result<()> {
        let (most, what, advice) = if self.nodes > MAX_NODES {
            (MAX_NODES, "nodes", "repeat work with a loop instead")
        } else if self.edges > MAX_EDGES {
            (MAX_EDGES, "edges", "let two wide fans meet at one node")
        } else if self.argument_bytes > MAX_ARGUMENT_BYTES {
            (MAX_ARGUMENT_BYTES >> 30, "GiB of kernel arguments", "pass large structs in a buffer")
        } else {
            return Ok(());
        };
        bail!(InvalidOperation, "a graph holds at most {most} {what}, nested ones included; {advice}")
    }
}

impl Tally {
    /// Counts a node, but not the Conditions in its bodies, which each body reports as it gains them.
    pub fn add(&mut self, operation: &Operation, size: Size) {
        self.size = self.size + size;
        self.conditions.extend(operation.condition().map(|condition| condition.id));
        each_block(operation, |block| self.blocks.add(block));
    }

    pub fn subtract(&mut self, operation: &Operation, size: Size) {
        self.size = self.size - size;
        if let Some(condition) = operation.condition() {
            self.conditions.remove(&condition.id);
        }
        each_block(operation, |block| self.blocks.remove(block));
    }

    /// Forgets the Conditions in a body that has been detached.
    pub fn subtract_conditions(&mut self, body: &Graph) {
        body.0.tally.lock().conditions.iter().for_each(|id| _ = self.conditions.remove(id));
    }
}

fn each_block(operation: &Operation, mut visit: impl FnMut(Block)) {
    match operation {
        Operation::Work(Work::Host(call)) => visit(call.block),
        Operation::Child(child) => child.graph.0.tally.lock().blocks.iter().for_each(visit),
        _ => {}
    }
}

impl Graph {
    fn size(&self) -> Size {
        self.0.tally.lock().size
    }

    /// The graph that has this one as a body, unless that conditional has been removed.
    pub(super) fn holder(&self) -> Option<Self> {
        self.0.parent.upgrade().filter(|_| !self.0.is_detached.load(Ordering::Relaxed)).map(Self)
    }

    /// If `check` accepts the tally of the outermost holder, changes every tally from there down to this graph's.
    pub(super) fn try_recount(
        &self,
        check: impl FnOnce(&Tally) -> Result<()>,
        change: &impl Fn(&mut Tally),
    ) -> Result<()> {
        let Some(holder) = self.holder() else {
            let tally = &mut self.0.tally.lock();
            return check(tally).map(|()| change(tally));
        };
        holder.try_recount(check, change).map(|()| change(&mut self.0.tally.lock()))
    }

    /// Changes this graph's tally and those of its holders.
    pub(super) fn recount(&self, change: impl Fn(&mut Tally)) {
        std::iter::successors(Some(self.clone()), Self::holder).for_each(|graph| change(&mut graph.0.tally.lock()));
    }
}
