//! Keeping a topological order as edges are added, which is also how a cycle is found.
//!
//! An edge that agrees with the order costs nothing. For any other, two searches take turns among the nodes that lie
//! between its ends: forward from its head and backward from its tail. The first to run out has its nodes moved past
//! the other end, so the edge costs about as much as the smaller of the two.

use super::NodeId;
use super::ranks::Ranks;
use super::reachability::{Order, Search};
use super::table::Table;

/// Reorders `ranks` so that `from` is before `to`. False, with nothing changed, if a path leads from `to` to `from`.
pub(super) fn order_before(nodes: &Table, ranks: &mut Ranks, from: NodeId, to: NodeId) -> bool {
    let between = ranks.of(to)..=ranks.of(from);
    if between.is_empty() || from == to {
        return from != to;
    }
    let within = |id| nodes.get(id).filter(|_| between.contains(&ranks.of(id)));
    let mut forward = Search::new(Order::DepthFirst, &[to], |id| Some(within(id)?.dependents.iter()));
    let mut backward = Search::new(Order::DepthFirst, &[from], |id| Some(within(id)?.dependencies.iter()));
    let is_forward_done = loop {
        match (forward.next(), backward.next()) {
            (Some(head), Some(tail)) if head == from || tail == to => return false,
            (Some(_), Some(_)) => {}
            (head, _) => break head.is_none(),
        }
    };
    let (ahead, behind) = ({ forward }.entered, { backward }.entered);
    if is_forward_done {
        ranks.move_after(from, ahead.into_iter().collect());
    } else {
        ranks.move_before(to, behind.into_iter().collect());
    }
    true
}
