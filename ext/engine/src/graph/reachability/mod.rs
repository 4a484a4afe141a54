//! Whether a path leads from one node to another, and what lies before a node.
//!
//! `Search` is the one traversal, and suits a graph that is being edited. For a graph that stays as it is, three
//! structures answer many questions: `Reachability` in a batch, [`Chains`] one at a time, and `Closure` as sets.

mod chains;
mod closure;
mod index;

use std::collections::VecDeque;

pub use chains::{Chains, Memo};
pub(crate) use closure::Closure;
pub(crate) use index::Reachability;
use rustc_hash::FxHashSet;

/// An acyclic graph whose nodes are numbered from 0.
pub trait Topology {
    fn node_count(&self) -> usize;
    /// A topological order. It may leave out nodes that have no edges, which must then not be asked about.
    fn order(&self) -> &[u32];
    fn dependencies(&self, node: u32) -> &[u32];
}

pub(crate) enum Order {
    DepthFirst,
    BreadthFirst,
}

/// Gives the far end of one edge at a time, so a caller can bound the work. A node comes once for each edge to it.
pub(crate) struct Search<F, I> {
    order: Order,
    /// A node's edges, or `None` if the search is not to enter it.
    edges: F,
    /// Depth first, this is the path back to the start.
    open: VecDeque<(u32, I)>,
    pub entered: FxHashSet<u32>,
}

impl<'a, F: Fn(u32) -> Option<I>, I: Iterator<Item = &'a u32>> Search<F, I> {
    pub fn new(order: Order, starts: &[u32], edges: F) -> Self {
        let mut search = Self { order, edges, open: VecDeque::new(), entered: FxHashSet::default() };
        starts.iter().for_each(|start| search.enter(*start));
        search
    }

    /// Runs to the end, and returns every node that it entered.
    pub fn finish(mut self) -> FxHashSet<u32> {
        self.by_ref().for_each(drop);
        self.entered
    }

    fn enter(&mut self, node: u32) {
        if let Some(edges) = (self.edges)(node).filter(|_| self.entered.insert(node)) {
            match self.order {
                Order::DepthFirst => self.open.push_front((node, edges)),
                Order::BreadthFirst => self.open.push_back((node, edges)),
            }
        }
    }
}

impl<'a, F: Fn(u32) -> Option<I>, I: Iterator<Item = &'a u32>> Iterator for Search<F, I> {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        loop {
            if let Some(&node) = self.open.front_mut()?.1.next() {
                self.enter(node);
                return Some(node);
            }
            self.open.pop_front();
        }
    }
}
