//! Which edges a subplan needs, and whether dropping the others pays. Steps are known here by their positions in a
//! topological order.
//!
//! The result never orders two steps that the capture left unordered. Reachability is kept as bit sets, which are
//! quadratic, so a long subplan is taken a window at a time.

mod branches;
mod needs;
#[cfg(test)]
mod tests;

use smallvec::SmallVec;

use crate::analysis::Footprint;
use crate::graph::reachability::Closure;

pub(super) const WINDOW: usize = 4096;

pub(super) type Positions = SmallVec<[u32; 4]>;

pub(super) struct Task<'a> {
    /// Ascending.
    pub after: Positions,
    /// `None` for a step that only joins others.
    pub footprint: Option<&'a Footprint>,
    /// The nanoseconds during which other tasks could run beside it.
    pub cost: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Placed {
    pub after: Positions,
    pub basis: Basis,
}

/// What explains an edge into a task, if what the two touch does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Basis {
    /// Branches would not have paid.
    Captured,
    /// It shares a branch with unrelated work.
    Branches,
    /// It has an edge to another window, so it keeps its order within its own.
    Window,
}

/// `None` for a join that is no longer needed.
pub(super) fn relax(tasks: &[Task], window: usize) -> Vec<Option<Placed>> {
    let mut is_border = vec![false; tasks.len()];
    for (position, task) in tasks.iter().enumerate() {
        for earlier in task.after.iter().map(|earlier| *earlier as usize) {
            if earlier / window != position / window {
                (is_border[earlier], is_border[position]) = (true, true);
            }
        }
    }
    let (barrier, mut all) = (Footprint::barrier(), Vec::with_capacity(tasks.len()));
    for (tasks, is_border) in tasks.chunks(window).zip(is_border.chunks(window)) {
        let start = all.len() as u32;
        let inside = tasks.iter().zip(is_border).map(|(task, is_border)| Task {
            after: task.after.iter().filter_map(|earlier| earlier.checked_sub(start)).collect(),
            footprint: if *is_border { Some(&barrier) } else { task.footprint },
            cost: task.cost,
        });
        let placed = relax_window(&inside.collect::<Vec<_>>());
        all.extend(placed.into_iter().zip(tasks).zip(is_border).map(|((placed, task), is_border)| {
            let Placed { after, basis } = placed?;
            let outside = task.after.iter().copied().filter(|earlier| *earlier < start);
            let after = outside.chain(after.iter().map(|earlier| earlier + start)).collect();
            Some(Placed { after, basis: if *is_border { Basis::Window } else { basis } })
        }));
    }
    all
}

/// A task that all others come before or after divides the window into stretches, and each is judged alone.
fn relax_window(tasks: &[Task]) -> Vec<Option<Placed>> {
    let mut captured = Closure::new(tasks.len());
    (0..).zip(tasks).for_each(|(position, task)| captured.set(position, &task.after));
    let Some(needs) = needs::Needs::new(tasks, &captured) else {
        return tasks.iter().map(|task| Some(Placed { after: task.after.clone(), basis: Basis::Captured })).collect();
    };
    let mut packer = branches::Packer::new(tasks, &captured, &needs.after);
    let (mut placed, mut source) = (Vec::with_capacity(tasks.len()), None);
    for last in needs.cut_vertices.iter().copied().chain((tasks.len() as u32).checked_sub(1)) {
        placed.extend(packer.best(source, placed.len() as u32..last + 1));
        source = Some(last);
    }
    placed
}
