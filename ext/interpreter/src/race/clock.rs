//! Vector clocks over all the threads of a grid.
//!
//! A clock is an immutable radix tree over thread numbers, with paths compressed. One entry can stand for a lane, a
//! warp or a whole block. Clocks share their subtrees, so a copy is free and a join costs only where two differ.

use std::sync::Arc;

use crate::registers::{LANES, lanes};

/// Each cluster counts its own time, which moves on whenever some of its threads synchronize.
pub type Time = u32;

/// A thread of the grid. From the lowest bit: its lane, its warp, whether it stands for that thread's asynchronous
/// copies, and its block, numbered in the order in which blocks start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Thread(pub u64);

const WARP_SHIFT: u32 = LANES.ilog2();
const BLOCK_SHIFT: u32 = 2 * WARP_SHIFT;

impl Thread {
    pub const BITS: u32 = 36;
    pub const MAX_BLOCKS: u64 = 1 << (Self::BITS - BLOCK_SHIFT - 1);
    const COPIER: u64 = 1 << BLOCK_SHIFT;

    pub fn new(block: u64, index: usize) -> Thread {
        Thread(block << (BLOCK_SHIFT + 1) | index as u64)
    }

    pub fn block(self) -> u64 {
        self.0 >> (BLOCK_SHIFT + 1)
    }

    /// Its number within its block.
    pub fn index(self) -> usize {
        (self.0 % Self::COPIER) as usize
    }

    pub fn plus(self, lanes: usize) -> Thread {
        Thread(self.0 + lanes as u64)
    }

    /// What carries out this thread's asynchronous copies. It takes part in no barrier.
    pub fn copier(self) -> Thread {
        Thread(self.0 | Self::COPIER)
    }

    pub fn is_copier(self) -> bool {
        self.0 & Self::COPIER != 0
    }

    pub fn without_copier(self) -> Thread {
        Thread(self.0 & !Self::COPIER)
    }

    pub fn shares_warp(self, other: Thread) -> bool {
        (self.0 ^ other.0) >> WARP_SHIFT == 0
    }

    pub fn shares_barriers(self, other: Thread) -> bool {
        (self.0 ^ other.0) >> BLOCK_SHIFT == 0
    }
}

/// How far each thread has been seen.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Node>>);

/// Has a slot for each run of `1 << shift` threads from `start`.
struct Node {
    start: u64,
    shift: u32,
    /// How far all the threads of each slot have been seen.
    times: [Time; LANES],
    /// The greatest time here or below.
    latest: Time,
    /// One bit for each slot that has a child.
    occupied: u32,
    children: Vec<Arc<Node>>,
}

impl Clock {
    /// Has seen each lane of the warp of `thread` up to its time.
    pub fn of_warp(thread: Thread, times: [Time; LANES]) -> Clock {
        Clock(Some(Node::new(thread.0, 0, times, Vec::new())))
    }

    /// Has seen the block of `thread` up to `time`.
    pub fn of_block(thread: Thread, time: Time) -> Clock {
        let mut times = [0; LANES];
        times[slot(thread.0, BLOCK_SHIFT)] = time;
        Clock(Some(Node::new(thread.0, BLOCK_SHIFT, times, Vec::new())))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether it has seen what `thread` did at `time`.
    #[inline]
    pub fn covers(&self, thread: Thread, time: Time) -> bool {
        self.path(thread).any(|node| time < node.times[slot(thread.0, node.shift)])
    }

    /// The same for every lane of its warp.
    pub fn covers_warp(&self, thread: Thread, time: Time) -> bool {
        self.path(thread).any(|node| match node.shift {
            0 => node.times.iter().all(|&seen| time < seen),
            shift => time < node.times[slot(thread.0, shift)],
        })
    }

    #[inline]
    fn path(&self, Thread(key): Thread) -> impl Iterator<Item = &Arc<Node>> {
        std::iter::successors(self.0.as_ref(), move |node| node.child(slot(key, node.shift)))
            .take_while(move |node| node.spans(key))
    }

    pub fn join(&mut self, other: &Clock) {
        match (&mut self.0, &other.0) {
            (_, None) => {}
            (None, theirs) => self.0.clone_from(theirs),
            (Some(ours), Some(theirs)) if Arc::ptr_eq(ours, theirs) => {}
            (Some(ours), Some(theirs)) => *ours = join(theirs, ours),
        }
    }
}

fn slot(key: u64, shift: u32) -> usize {
    (key >> shift) as usize % LANES
}

impl Node {
    fn new(key: u64, shift: u32, times: [Time; LANES], children: Vec<Arc<Node>>) -> Arc<Node> {
        let latest = children.iter().map(|child| child.latest).fold(times.into_iter().fold(0, Time::max), Time::max);
        let occupied = children.iter().fold(0, |bits, child| bits | 1 << slot(child.start, shift));
        Arc::new(Node { start: key & u64::MAX << (shift + WARP_SHIFT), shift, times, latest, occupied, children })
    }

    fn spans(&self, key: u64) -> bool {
        (self.start ^ key) >> (self.shift + WARP_SHIFT) == 0
    }

    fn child(&self, slot: usize) -> Option<&Arc<Node>> {
        let before = (self.occupied & !(u32::MAX << slot)).count_ones();
        (self.occupied >> slot & 1 == 1).then(|| &self.children[before as usize])
    }

    fn holds(&self, times: &[Time; LANES], children: &[Arc<Node>]) -> bool {
        self.times == *times && self.children.iter().map(Arc::as_ptr).eq(children.iter().map(Arc::as_ptr))
    }
}

/// Returns one of the two where it can, so that clocks go on sharing. It recurses once for each level of the tree.
fn join(a: &Arc<Node>, b: &Arc<Node>) -> Arc<Node> {
    if Arc::ptr_eq(a, b) {
        return a.clone();
    }
    let (a, b) = if a.shift >= b.shift { (a, b) } else { (b, a) };
    if !a.spans(b.start) {
        let shift = (a.start ^ b.start).ilog2() / WARP_SHIFT * WARP_SHIFT;
        let children = if a.start < b.start { [a, b] } else { [b, a] };
        return Node::new(a.start, shift, [0; LANES], children.map(Arc::clone).into());
    }
    let (is_level, place) = (a.shift == b.shift, slot(b.start, a.shift));
    let times = if is_level { std::array::from_fn(|slot| a.times[slot].max(b.times[slot])) } else { a.times };
    let occupied = a.occupied | if is_level { b.occupied } else { 1 << place };
    let mut children = Vec::with_capacity(occupied.count_ones() as usize);
    for slot in lanes(occupied) {
        let theirs = if is_level { b.child(slot) } else { (slot == place).then_some(b) };
        match [a.child(slot), theirs].map(|child| child.filter(|child| child.latest > times[slot])) {
            [Some(ours), Some(theirs)] => children.push(join(ours, theirs)),
            [ours, theirs] => children.extend(ours.or(theirs).cloned()),
        }
    }
    if a.holds(&times, &children) {
        a.clone()
    } else if is_level && b.holds(&times, &children) {
        b.clone()
    } else {
        Node::new(a.start, a.shift, times, children)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_has_seen_just_what_its_parts_have() {
        let mut seed = 1u64;
        let mut below = |bound: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % bound
        };
        let blocks = [0, 1, 15, 16, 600, 1 << 20, Thread::MAX_BLOCKS - 1];
        let threads =
            Vec::from_iter(blocks.iter().flat_map(|&block| [0, 1, 32, 1023].map(|it| Thread::new(block, it))));
        let mut clocks = vec![(Clock::default(), vec![0; threads.len()]); 6];
        for now in 1..2000 {
            let (thread, time) = (threads[below(threads.len())], 1 + below(now) as Time);
            let times = |is_seen: &dyn Fn(Thread) -> bool| {
                Vec::from_iter(threads.iter().map(|&other| if is_seen(other) { time } else { 0 }))
            };
            let lanes = std::array::from_fn(|lane| if lane == thread.index() % LANES { time } else { 0 });
            let (other, seen) = match below(3) {
                0 => (Clock::of_block(thread, time), times(&|other| other.block() == thread.block())),
                1 => (Clock::of_warp(thread, lanes), times(&|other| other == thread)),
                _ => clocks[below(6)].clone(),
            };
            let (clock, expected) = &mut clocks[below(6)];
            clock.join(&other);
            for ((&thread, expected), seen) in threads.iter().zip(expected).zip(seen) {
                *expected = seen.max(*expected);
                assert!(!clock.covers(thread, *expected) && (*expected == 0 || clock.covers(thread, *expected - 1)));
            }
        }
    }
}
