//! Reachability for one pair at a time.
//!
//! The graph is divided into chains, within which the answer is a comparison. Between chains [`Reachability`] knows
//! most paths, and what a search for another finds is remembered for every chain that it crossed.

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Order, Reachability, Search, Topology};

pub struct Chains {
    places: Vec<Place>,
    index: OnceLock<Box<Reachability>>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// In the topological order.
    position: u32,
    chain: u32,
}

/// What searches of one graph have found so far.
#[derive(Default)]
pub struct Memo {
    /// For a node and a chain, a position from which on that chain is known to come after that node.
    after: FxHashMap<(u32, u32), u32>,
    /// The node that the latest searches started from, and the edges that they have followed.
    target: (u32, usize),
    /// The target's, once those edges outnumber the graph's nodes. The join of a wide fan asks about every branch.
    ancestors: Option<FxHashSet<u32>>,
}

impl Chains {
    /// Each node continues the chain of a dependency that still ends one, or starts a new chain.
    pub fn new(graph: &impl Topology) -> Self {
        let (mut places, mut ends) = (vec![Place::default(); graph.node_count()], Vec::new());
        for (position, &node) in (0..).zip(graph.order()) {
            let chains = graph.dependencies(node).iter().map(|earlier| (places[*earlier as usize].chain, *earlier));
            let continued = chains.filter(|(chain, earlier)| ends[*chain as usize] == *earlier).min();
            let chain = continued.map_or(ends.len() as u32, |(chain, _)| chain);
            ends.resize(ends.len().max(chain as usize + 1), node);
            ends[chain as usize] = node;
            places[node as usize] = Place { position, chain };
        }
        Self { places, index: OnceLock::new() }
    }

    pub fn is_one_chain(&self) -> bool {
        self.places.iter().all(|place| place.chain == 0)
    }

    /// Takes constant time, and may miss a path.
    pub fn is_known(&self, [from, to]: [u32; 2], memo: &Memo) -> bool {
        let [origin, end] = [from, to].map(|node| self.places[node as usize]);
        let is_remembered = || memo.after.get(&(from, end.chain)).is_some_and(|start| *start <= end.position);
        origin.position <= end.position && (origin.chain == end.chain || is_remembered())
    }

    /// `graph` must have the edges of the one that this was made from.
    pub fn leads(&self, graph: &impl Topology, [from, to]: [u32; 2], memo: &mut Memo) -> bool {
        let index = || self.index.get_or_init(|| Reachability::new(graph).into());
        if self.is_known([from, to], memo) || index().surely_leads(from, to) {
            return true;
        }
        if memo.target.0 != to {
            (memo.target, memo.ancestors) = ((to, 0), None);
        }
        let back_to = |first| {
            let edges =
                move |node| (self.places[node as usize].position >= first).then(|| graph.dependencies(node).iter());
            Search::new(Order::DepthFirst, &[to], edges)
        };
        if memo.target.1 > graph.node_count() {
            return memo.ancestors.get_or_insert_with(|| back_to(0).finish()).contains(&from);
        }
        let mut search = back_to(self.places[from as usize].position);
        while let Some(node) = search.next() {
            memo.target.1 += 1;
            if self.is_known([from, node], memo) {
                let path = search.open.iter().skip(1).rev().map(|(node, _)| self.places[*node as usize]);
                memo.after.extend(path.map(|place| ((from, place.chain), place.position)));
                return true;
            }
        }
        false
    }
}
