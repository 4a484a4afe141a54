//! The control-flow graph of a function. Every walk here is iterative.

use std::ops::Range;

use cranelift_entity::SecondaryMap;

use super::{BlockId, Function};

/// A snapshot, which does not follow later changes to the function.
pub struct ControlFlowGraph {
    /// The block that it falls through to comes first.
    successors: SecondaryMap<BlockId, Vec<BlockId>>,
    /// Only those that can be reached.
    predecessors: SecondaryMap<BlockId, Vec<BlockId>>,
    /// The times at which a depth-first search from the entry reached and left each block; `0..0` if it never did.
    visits: SecondaryMap<BlockId, Range<usize>>,
}

impl ControlFlowGraph {
    pub fn new(function: &Function) -> Self {
        let mut successors = SecondaryMap::<_, Vec<_>>::new();
        for (position, &id) in function.layout.iter().enumerate() {
            let block = &function.blocks[id];
            successors[id].extend(function.layout.get(position + 1).filter(|_| block.falls_through()));
            successors[id].extend(block.terminator().into_iter().flat_map(|branch| function.targets(branch)));
        }
        let visits = depth_first_search(&successors, function.layout.first().copied());
        let mut predecessors = SecondaryMap::<_, Vec<_>>::new();
        for &block in function.layout.iter().filter(|&&block| !visits[block].is_empty()) {
            successors[block].iter().for_each(|&successor| predecessors[successor].push(block));
        }
        Self { successors, predecessors, visits }
    }

    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        &self.successors[block]
    }

    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[block]
    }

    /// Whether a path leads to it from the entry.
    pub fn is_reachable(&self, block: BlockId) -> bool {
        !self.visits[block].is_empty()
    }

    /// Whether this edge closes a loop. Without such edges the graph is acyclic.
    pub fn is_back_edge(&self, from: BlockId, to: BlockId) -> bool {
        self.is_ancestor(to, from)
    }

    pub fn has_loop(&self) -> bool {
        self.successors.iter().any(|(from, all)| all.iter().any(|&to| self.is_back_edge(from, to)))
    }

    /// The blocks that a path of one edge or more leads to from any of `starts`.
    pub fn reachable_from(&self, starts: impl IntoIterator<Item = BlockId>) -> SecondaryMap<BlockId, bool> {
        let (mut is_reached, mut pending) = (SecondaryMap::<_, bool>::new(), Vec::from_iter(starts));
        while let Some(block) = pending.pop() {
            let successors = self.successors[block].iter().copied();
            pending.extend(successors.filter(|&next| !std::mem::replace(&mut is_reached[next], true)));
        }
        is_reached
    }

    /// How many loops hold each block. A loop's header counts as outside it.
    pub fn loop_depths(&self) -> SecondaryMap<BlockId, u32> {
        let (mut depths, mut counted_for) = (SecondaryMap::new(), SecondaryMap::<_, Option<_>>::new());
        for (header, predecessors) in self.predecessors.iter() {
            let mut pending = predecessors.clone();
            while let Some(block) = pending.pop() {
                if block != header && self.is_ancestor(header, block) && counted_for[block] != Some(header) {
                    counted_for[block] = Some(header);
                    depths[block] += 1;
                    pending.extend(&self.predecessors[block]);
                }
            }
        }
        depths
    }

    /// In the tree of the search, where a block is its own ancestor.
    fn is_ancestor(&self, ancestor: BlockId, block: BlockId) -> bool {
        self.visits[ancestor].contains(&self.visits[block].start)
    }
}

fn depth_first_search(
    successors: &SecondaryMap<BlockId, Vec<BlockId>>,
    entry: Option<BlockId>,
) -> SecondaryMap<BlockId, Range<usize>> {
    let mut visits = SecondaryMap::<_, Range<usize>>::new();
    let Some(entry) = entry else { return visits };
    let mut time = 1;
    visits[entry].start = time;
    let mut stack = vec![(entry, successors[entry].iter())];
    while let Some((block, rest)) = stack.last_mut() {
        time += 1;
        if let Some(&next) = rest.find(|&&next| visits[next].start == 0) {
            visits[next].start = time;
            stack.push((next, successors[next].iter()));
        } else {
            visits[*block].end = time;
            stack.pop();
        }
    }
    visits
}
