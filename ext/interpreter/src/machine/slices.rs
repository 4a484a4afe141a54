//! Holds a kernel to the slices that it was given. The rest of their buffers is real memory, so this is no fault.

use std::ops::Range;

use super::diagnosis::verb;
use super::{Context, Request};
use crate::fault::byte_count;
use crate::registers::{Mask, Row, lanes};
use crate::{FindingKind, Slice};

impl Context<'_> {
    /// Checks an access at `offsets` in the allocation at `start`.
    #[inline(never)]
    pub(super) fn check_slices(&mut self, request: &Request, start: u64, mask: Mask, offsets: &Row) {
        let Some((allocation, recorder)) = self.grid.allocations.find(self.memory, start, request.access) else {
            return;
        };
        let whole = start..=start + allocation.bytes.len() as u64;
        let given = || self.grid.launch.slices.iter().filter(|slice| whole.contains(&slice.addresses.start));
        if given().next().is_none() {
            recorder.cleared = 0..u64::MAX;
            return;
        }
        let is_open = |slice: &&Slice| if request.kind.writes() { slice.may_write } else { slice.may_read };
        let counted = match request.ignored {
            0 => Some(0..request.size as u64),
            _ => request.counted_runs().reduce(|first, last| first.start..last.end),
        };
        let Some(counted) = counted else { return };
        for lane in lanes(mask) {
            let bytes = offsets[lane] + counted.start..offsets[lane] + counted.end;
            if recorder.cleared.start <= bytes.start && bytes.end <= recorder.cleared.end {
                continue;
            }
            let bytes = start + bytes.start..start + bytes.end;
            let nearest = given().min_by_key(|slice| (!is_open(slice), overhang(&bytes, &slice.addresses)));
            let Some(Slice { argument, addresses, .. }) = nearest.cloned() else { return };
            if overhang(&bytes, &addresses) == 0 {
                recorder.cleared = addresses.start - start..addresses.end - start;
                continue;
            }
            let (size, description) = (allocation.bytes.len(), allocation.description);
            return self.report(FindingKind::OutsideSlice, lane, |_| {
                format!(
                    "{} {} at offset {} of a {}-byte slice (argument {argument}), which is outside it, at offset {} \
                     of its {size}-byte {description}",
                    verb(request.kind),
                    byte_count((bytes.end - bytes.start) as usize),
                    bytes.start.wrapping_sub(addresses.start) as i64,
                    addresses.end - addresses.start,
                    bytes.start - start,
                )
            });
        }
    }
}

/// How far `bytes` reaches beyond `bounds`.
fn overhang(bytes: &Range<u64>, bounds: &Range<u64>) -> u64 {
    bounds.start.saturating_sub(bytes.start).max(bytes.end.saturating_sub(bounds.end))
}
