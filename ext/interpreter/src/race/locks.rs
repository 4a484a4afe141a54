//! Which threads hold a lock: a word of global memory that they have exchanged from zero, and not yet written again.

use crate::registers::{LANES, Mask, Row, lanes};

/// A thread that only claims words never gives them back, so just its latest few are kept.
const NESTING: usize = 4;

/// The addresses that each lane of a warp holds, latest first, or zeros.
#[derive(Default)]
pub struct Locks(Option<Box<[[u64; NESTING]; LANES]>>);

impl Locks {
    pub fn take(&mut self, mask: Mask, origin: u64, offsets: &Row) {
        for lane in lanes(mask) {
            let held = &mut self.0.get_or_insert_default()[lane];
            held.rotate_right(1);
            held[0] = origin + offsets[lane];
        }
    }

    /// Notes writes, and returns the lanes that gave a lock back by theirs.
    pub fn give_back(&mut self, mask: Mask, origin: u64, offsets: &Row) -> Mask {
        let Some(all) = &mut self.0 else { return 0 };
        crate::registers::select(mask, |lane| {
            all[lane].iter_mut().find(|held| **held == origin + offsets[lane]).map(|held| *held = 0).is_some()
        })
    }

    pub fn holders(&self, mask: Mask) -> Mask {
        self.0.as_ref().map_or(0, |all| crate::registers::select(mask, |lane| all[lane] != [0; NESTING]))
    }
}
