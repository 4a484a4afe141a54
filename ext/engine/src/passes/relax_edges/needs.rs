//! The fewest edges that keep every pair of conflicting tasks in its captured order.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{Closure, Positions, Task};
use crate::analysis::Region;

/// Beyond this, two fans are needed in full, and the join between them is the better way to say so.
const MAX_EDGES_PER_TASK: usize = 16;

pub(super) struct Needs {
    /// Empty for a join.
    pub after: Vec<Positions>,
    /// The tasks that every other comes before or after, ascending.
    pub cut_vertices: Vec<u32>,
}

impl Needs {
    pub fn new(tasks: &[Task], captured: &Closure) -> Option<Self> {
        let none = FixedBitSet::with_capacity(tasks.len());
        let (mut all, mut barriers, mut needed) = (none.clone(), none.clone(), Closure::new(tasks.len()));
        // Those that touch and those that write each region, and under `None` any region.
        let mut users = FxHashMap::<Option<Region>, [FixedBitSet; 2]>::default();
        let (mut after, mut cut_vertices) = (vec![Positions::new(); tasks.len()], Vec::new());
        let mut edges_left = tasks.len() * MAX_EDGES_PER_TASK;

        for (position, task) in tasks.iter().enumerate() {
            let Some(footprint) = task.footprint else { continue };
            let mut conflicting = if footprint.is_barrier { all.clone() } else { barriers.clone() };
            for &(region, is_written) in &footprint.regions {
                for key in [(region != Region::Borrowed).then_some(region), Some(Region::Borrowed)] {
                    if let Some([touchers, writers]) = users.get(&key) {
                        conflicting.union_with(if is_written { touchers } else { writers });
                    }
                }
            }
            conflicting.intersect_with(captured.ancestors(position));
            after[position] = needed.link(position as u32, conflicting);
            edges_left = edges_left.checked_sub(after[position].len())?;

            while cut_vertices.last().is_some_and(|last| !needed.leads(*last, position as u32)) {
                cut_vertices.pop();
            }
            if *needed.ancestors(position) == all {
                cut_vertices.push(position as u32);
            }
            all.insert(position);
            barriers.set(position, footprint.is_barrier);
            for &(region, is_written) in &footprint.regions {
                for key in [Some(region), None] {
                    let sets = users.entry(key).or_insert_with(|| [none.clone(), none.clone()]);
                    sets[..=usize::from(is_written)].iter_mut().for_each(|set| set.insert(position));
                }
            }
        }
        Some(Self { after, cut_vertices })
    }
}
