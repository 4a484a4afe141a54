//! Keeping a topological order as edges are added, which is also how a cycle is found.
//!
//! An edge that agrees with the order costs nothing. For any other, two searches take turns among the nodes that lie
//! between its ends: forward from its head and backward from its tail. The first to run out has its nodes moved past
//! the other end, so the edge costs about as much as the smaller of the two.

use rustc_hash::FxHashSet;

use super::ranks::Ranks;
use super::table::Table;
use super::{IdList, Node, NodeId};

/// Reorders `ranks` so that `from` is before `to`. False, with nothing changed, if a path leads from `to` to `from`.
pub(super) fn make_way(nodes: &Table, ranks: &mut Ranks, from: NodeId, to: NodeId) -> bool {
    let between = ranks.of(to)..=ranks.of(from);
    if between.is_empty() || from == to {
        return from != to;
    }
    let is_between = |id| between.contains(&ranks.of(id));
    let (mut ahead, mut behind) = (FxHashSet::default(), FxHashSet::default());
    let mut forward = search(nodes, to, |node| &node.dependents, &mut ahead, is_between);
    let mut backward = search(nodes, from, |node| &node.dependencies, &mut behind, is_between);
    let is_forward_done = loop {
        match (forward.next(), backward.next()) {
            (Some(head), Some(tail)) if head == from || tail == to => return false,
            (Some(_), Some(_)) => {}
            (head, _) => break head.is_none(),
        }
    };
    drop((forward, backward));
    if is_forward_done {
        ranks.move_after(from, ahead.into_iter().collect());
    } else {
        ranks.move_before(to, behind.into_iter().collect());
    }
    true
}

/// The far end of each edge that it looks at, one edge at a time. It goes on only from nodes that `admits` accepts,
/// and adds those to `seen`.
fn search<'a>(
    nodes: &'a Table,
    start: NodeId,
    edges: fn(&Node) -> &IdList,
    seen: &'a mut FxHashSet<NodeId>,
    admits: impl Fn(NodeId) -> bool,
) -> impl Iterator<Item = NodeId> {
    let edges_of = move |id| nodes.get(id).map(|node| edges(node).iter());
    let mut stack = Vec::from_iter(edges_of(start));
    seen.insert(start);
    std::iter::from_fn(move || {
        loop {
            let Some(&id) = stack.last_mut()?.next() else {
                stack.pop();
                continue;
            };
            if admits(id) && seen.insert(id) {
                stack.extend(edges_of(id));
            }
            return Some(id);
        }
    })
}
