//! Packing a stretch of tasks into a few branches, if that beats the capture.
//!
//! Only the time that tasks could overlap is counted, since the rest is the same in any order.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use super::{Basis, Closure, Placed, Positions, Task};

/// The numbers of branches that are tried.
const WIDTHS: [usize; 3] = [2, 4, 8];
const BRANCH_COST: u64 = crate::cost::BRANCH as u64;
/// A capture that is wider than this is left as it is.
const MAX_CAPTURED_WIDTH: usize = 64;

pub(super) struct Packer<'a> {
    tasks: &'a [Task<'a>],
    captured: &'a Closure,
    needs: &'a [Positions],
    /// Of the packing that is being tried.
    packed: Closure,
    finish: Vec<u64>,
}

type Packing = Vec<Option<Placed>>;

impl<'a> Packer<'a> {
    pub fn new(tasks: &'a [Task], captured: &'a Closure, needs: &'a [Positions]) -> Self {
        Self { tasks, captured, needs, packed: Closure::new(tasks.len()), finish: vec![0; tasks.len()] }
    }

    /// `source` is the task just before `stretch`. It needs all before it, and all in the stretch need it.
    pub fn best(&mut self, source: Option<u32>, stretch: Range<u32>) -> Packing {
        let is_work = |position: &u32| self.tasks[*position as usize].footprint.is_some();
        if stretch.clone().filter(is_work).nth(1).is_none() {
            let placed = |_| Placed { after: source.into_iter().collect(), basis: Basis::Captured };
            return stretch.map(|position| Some(position).filter(is_work).map(placed)).collect();
        }
        let as_captured = stretch.clone().map(|position| {
            let after = self.tasks[position as usize].after.iter().copied().filter(|earlier| Some(*earlier) >= source);
            Some(Placed { after: after.collect(), basis: Basis::Captured })
        });
        let mut packings = vec![as_captured.collect()];
        packings.extend(WIDTHS.into_iter().filter_map(|width| self.pack(source, stretch.clone(), width)));
        packings.into_iter().min_by_key(|packing| self.cost(packing, stretch.start)).unwrap_or_default()
    }

    /// Gives each task in turn to a branch, of which there are more than `width` only if the capture had more.
    fn pack(&mut self, source: Option<u32>, stretch: Range<u32>, width: usize) -> Option<Packing> {
        if let Some(source) = source {
            self.packed.set(source, &[]);
            self.finish[source as usize] = 0;
        }
        let mut tails = Vec::from_iter(source);
        let mut packing = Packing::with_capacity(stretch.len());
        for position in stretch {
            let task = &self.tasks[position as usize];
            if task.footprint.is_none() {
                packing.push(None);
                continue;
            }
            let mut wanted = FixedBitSet::with_capacity(self.tasks.len());
            wanted.extend(self.needs[position as usize].iter().map(|earlier| *earlier as usize));
            match self.choose(position, &tails, width) {
                Some(branch) => wanted.insert(std::mem::replace(&mut tails[branch], position) as usize),
                None if tails.len() < MAX_CAPTURED_WIDTH => tails.push(position),
                None => return None,
            }
            let after = self.packed.link(position, wanted);
            self.finish[position as usize] = self.ready(&after) + task.cost;
            packing.push(Some(Placed { after, basis: Basis::Branches }));
        }
        Some(packing)
    }

    /// The branch to continue; `None` for a new one.
    fn choose(&self, position: u32, tails: &[u32], width: usize) -> Option<usize> {
        let needs = &self.needs[position as usize];
        let branches = || (0..tails.len()).filter(|branch| self.captured.leads(tails[*branch], position));
        let finish = |branch: &usize| self.finish[tails[*branch] as usize];
        let is_awaited_anyway = |branch: &usize| needs.iter().any(|need| self.packed.leads(tails[*branch], *need));
        let free = branches().filter(is_awaited_anyway).max_by_key(finish);
        if free.is_some() || tails.len() < width {
            return free;
        }
        let ready = self.ready(needs);
        branches().min_by_key(|branch| {
            let crossings = needs.iter().filter(|need| !self.packed.leads(**need, tails[*branch])).count();
            finish(branch).max(ready) + BRANCH_COST * crossings as u64
        })
    }

    fn ready(&self, after: &[u32]) -> u64 {
        after.iter().map(|earlier| self.finish[*earlier as usize]).max().unwrap_or(0)
    }

    /// The longest path, and the edges that one chain would not have.
    fn cost(&self, packing: &Packing, start: u32) -> u64 {
        let mut finish = vec![0; packing.len()];
        let mut is_leaf: Vec<_> = packing.iter().map(Option::is_some).collect();
        let mut joins = 0;
        for (index, placed) in packing.iter().enumerate() {
            let Some(Placed { after, .. }) = placed else { continue };
            for earlier in after.iter().filter_map(|earlier| earlier.checked_sub(start)) {
                finish[index] = finish[index].max(finish[earlier as usize]);
                is_leaf[earlier as usize] = false;
            }
            finish[index] += self.tasks[start as usize + index].cost;
            joins += after.len().saturating_sub(1);
        }
        joins += is_leaf.iter().filter(|is_leaf| **is_leaf).count().saturating_sub(1);
        finish.into_iter().max().unwrap_or(0) + BRANCH_COST * joins as u64
    }
}
