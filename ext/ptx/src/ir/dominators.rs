//! Dominators, post-dominators and natural loops.

use cranelift_entity::{EntityRef, SecondaryMap};
use fixedbitset::FixedBitSet;

use super::{BlockId, ControlFlowGraph, Function, Opcode};

/// The dominator tree of a graph, by the algorithm of Cooper, Harvey and Kennedy.
struct Tree {
    /// The nodes that the root reaches, in reverse postorder.
    order: Vec<usize>,
    /// By node. The root is its own parent.
    parents: Vec<Option<usize>>,
}

impl Tree {
    fn new(root: usize, successors: &[Vec<usize>]) -> Self {
        let (mut order, mut predecessors) = (Vec::new(), vec![Vec::new(); successors.len()]);
        let mut stack = vec![(root, successors[root].iter().rev())];
        while let Some((node, rest)) = stack.last_mut() {
            let Some(&next) = rest.next() else {
                order.extend(stack.pop().map(|(node, _)| node));
                continue;
            };
            predecessors[next].push(*node);
            if predecessors[next].len() == 1 && next != root {
                stack.push((next, successors[next].iter().rev()));
            }
        }
        order.reverse();
        let (mut ranks, mut parents) = (vec![0; successors.len()], vec![None; successors.len()]);
        order.iter().enumerate().for_each(|(rank, node)| ranks[*node] = rank);
        parents[root] = Some(root);
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &node in &order[1..] {
                let known = predecessors[node].iter().copied().filter(|earlier| parents[*earlier].is_some());
                let common = known.reduce(|mut one, mut other| {
                    while one != other {
                        let later = if ranks[one] > ranks[other] { &mut one } else { &mut other };
                        *later = parents[*later].unwrap_or(root);
                    }
                    one
                });
                has_changed |= std::mem::replace(&mut parents[node], common) != common;
            }
        }
        Self { order, parents }
    }
}

/// The shape of a function whose every loop has one entry.
pub(crate) struct Structure {
    /// The reachable blocks, each after all that lead to it other than by a back edge.
    pub order: Vec<BlockId>,
    /// Each block's place in `order`.
    pub ranks: SecondaryMap<BlockId, usize>,
    /// The rank of each block's immediate dominator.
    pub dominators: SecondaryMap<BlockId, usize>,
    /// Each before those that it holds.
    pub loops: Vec<Loop>,
    /// The innermost loop of each block.
    pub loop_of: SecondaryMap<BlockId, Option<usize>>,
    /// The immediate post-dominator, where the paths from a block meet again. Paths that trap do not count.
    pub post_dominators: SecondaryMap<BlockId, Option<BlockId>>,
}

pub(crate) struct Loop {
    pub header: BlockId,
    /// The blocks that lead back to the header.
    pub latches: Vec<BlockId>,
    pub parent: Option<usize>,
    blocks: FixedBitSet,
}

impl Loop {
    pub fn holds(&self, block: BlockId) -> bool {
        self.blocks[block.index()]
    }
}

impl Structure {
    /// `None` if a loop can be entered in the middle.
    pub fn new(function: &Function, graph: &ControlFlowGraph) -> Option<Self> {
        let indices = |blocks: &[BlockId]| blocks.iter().map(|block| block.index()).collect::<Vec<_>>();
        let successors: Vec<_> = function.blocks.keys().map(|block| indices(graph.successors(block))).collect();
        let entry = *function.layout.first()?;
        let (tree, mut dominators) = (Tree::new(entry.index(), &successors), SecondaryMap::new());
        let order: Vec<_> = tree.order.into_iter().map(BlockId::new).collect();
        let (mut ranks, mut loops, mut loop_of) = (SecondaryMap::new(), Vec::new(), SecondaryMap::new());
        for (rank, &block) in order.iter().enumerate() {
            ranks[block] = rank;
            dominators[block] = ranks[tree.parents[block.index()].map_or(entry, BlockId::new)];
        }

        for &header in &order {
            let mut latches = graph.predecessors(header).to_vec();
            latches.retain(|latch| ranks[*latch] >= ranks[header]);
            if latches.is_empty() {
                continue;
            }
            let (mut blocks, mut pending) = (FixedBitSet::with_capacity(successors.len()), latches.clone());
            blocks.insert(header.index());
            while let Some(block) = pending.pop() {
                if ranks[block] < ranks[header] {
                    return None;
                } else if !blocks.put(block.index()) {
                    pending.extend(graph.predecessors(block));
                }
            }
            let parent = loop_of[header];
            blocks.ones().for_each(|block| loop_of[BlockId::new(block)] = Some(loops.len()));
            loops.push(Loop { header, latches, parent, blocks });
        }

        let exit = successors.len();
        let mut reversed: Vec<_> = function.blocks.keys().map(|block| indices(graph.predecessors(block))).collect();
        reversed.push(order.iter().filter(|block| function.may_return_from(**block)).map(|it| it.index()).collect());
        let (post, mut post_dominators) = (Tree::new(exit, &reversed), SecondaryMap::new());
        for &block in &order {
            post_dominators[block] = post.parents[block.index()].filter(|parent| *parent != exit).map(BlockId::new);
        }
        Some(Self { order, ranks, dominators, loops, loop_of, post_dominators })
    }
}

impl Function {
    pub(crate) fn may_return_from(&self, id: BlockId) -> bool {
        let block = &self.blocks[id];
        block.terminator().is_some_and(|last| matches!(last.opcode, Opcode::Ret | Opcode::Exit))
            || (block.falls_through() && self.layout.last() == Some(&id))
    }
}
