//! Divergence: which lanes of a warp are where, and which of them run next.
//!
//! The lanes furthest back always run first, and stop on catching up with others. Since code is
//! laid out in topological order, that reconverges them at the earliest point possible.

use std::cmp::Ordering;

use crate::registers::Mask;

/// One function's share of the registers and of the stack.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Frame {
    pub function: usize,
    pub registers: usize,
    pub stack_base: usize,
    pub stack_top: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Caller {
    pub frame: Frame,
    /// The step that made the call.
    pub pc: usize,
}

/// Lanes that are at the same step, by way of the same calls.
#[derive(Clone)]
pub struct Path {
    pub lanes: Mask,
    pub pc: usize,
    pub frame: Frame,
    pub callers: Vec<Caller>,
}

impl Path {
    /// Moves `lanes` to a path of their own.
    pub fn split(&mut self, lanes: Mask) -> Path {
        self.lanes &= !lanes;
        Path { lanes, ..self.clone() }
    }

    /// The steps of the call stack, innermost first, given the innermost.
    pub fn stack(&self, pc: usize) -> impl Iterator<Item = usize> {
        std::iter::once(pc).chain(self.callers.iter().rev().map(|caller| caller.pc))
    }

    /// Lanes inside a call come after the call and before the step that follows it.
    fn order(&self, other: &Path) -> Ordering {
        let position = |path: &Path, depth: usize| match path.callers.get(depth) {
            Some(caller) => 2 * caller.pc + 1,
            None => 2 * path.pc,
        };
        let depths = 0..=self.callers.len().min(other.callers.len());
        let mut orders = depths.map(|depth| position(self, depth).cmp(&position(other, depth)));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

#[derive(Default)]
pub struct Paths(Vec<Path>);

impl Paths {
    pub fn push(&mut self, path: Path) {
        if path.lanes != 0 {
            self.0.push(path);
        }
    }

    pub fn of_lane(&self, lane: usize) -> Option<&Path> {
        self.0.iter().find(|path| crate::registers::contains(path.lanes, lane))
    }

    /// Takes out the `ready` lanes that should run next, with the step at which they should stop.
    #[inline]
    pub fn take_next(&mut self, ready: Mask) -> Option<(Path, usize)> {
        match &self.0[..] {
            _ if ready == 0 => None,
            [only] if only.lanes & !ready == 0 => self.0.pop().map(|path| (path, usize::MAX)),
            _ => self.choose(ready),
        }
    }

    fn choose(&mut self, ready: Mask) -> Option<(Path, usize)> {
        let candidates = self.0.iter().enumerate().filter(|(_, path)| path.lanes & ready != 0);
        let (index, _) = candidates.min_by(|(_, a), (_, b)| a.order(b))?;
        let mut next = self.0.swap_remove(index);
        if next.lanes & !ready != 0 {
            self.0.push(next.split(next.lanes & !ready));
        }

        let mut stop = usize::MAX;
        self.0.retain_mut(|other| {
            if other.lanes & ready == 0 || !other.callers.starts_with(&next.callers) {
                return true;
            }
            match other.callers.get(next.callers.len()) {
                Some(caller) => stop = stop.min(caller.pc + 1),
                None if other.pc == next.pc && other.frame == next.frame => {
                    next.lanes |= other.lanes & ready;
                    other.lanes &= !ready;
                }
                None => stop = stop.min(other.pc.max(next.pc + 1)),
            }
            other.lanes != 0
        });
        Some((next, stop))
    }
}
