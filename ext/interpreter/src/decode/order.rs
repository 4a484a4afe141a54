//! Orders a function's basic blocks so that lanes reconverge.
//!
//! The scheduler runs the lanes that are furthest back. For that to bring them together, every
//! block must come after all that lead to it, loops aside, and a loop's exits after its whole
//! body. Compilers order blocks by likelihood instead.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ptx::{ControlFlowGraph, Function, SecondaryMap};

/// Positions in the function's layout, in a topological order that stays inside a loop for as long as it can. Blocks
/// that cannot be reached come last.
pub fn blocks(function: &Function) -> Vec<usize> {
    let (graph, layout) = (&ControlFlowGraph::new(function), &function.layout);
    let forward = |block| graph.successors(block).iter().copied().filter(move |&next| !graph.is_back_edge(block, next));
    let (mut positions, mut waiting_for) = (SecondaryMap::new(), SecondaryMap::<_, u32>::new());
    for (position, &block) in layout.iter().enumerate().filter(|(_, block)| graph.is_reachable(**block)) {
        positions[block] = position;
        forward(block).for_each(|next| waiting_for[next] += 1);
    }

    // A loop's header counts as outside it, so a finished loop is not confused with the next.
    let depths = graph.loop_depths();
    let mut order = Vec::with_capacity(layout.len());
    let mut ready = BinaryHeap::from([(0, Reverse(0))]);
    while let Some((_, Reverse(position))) = ready.pop() {
        order.push(position);
        for next in forward(layout[position]) {
            waiting_for[next] -= 1;
            if waiting_for[next] == 0 {
                ready.push((depths[next], Reverse(positions[next])));
            }
        }
    }
    order.extend((0..layout.len()).filter(|&position| !graph.is_reachable(layout[position])));
    order
}
