//! Undefined bits on their way into and out of memory.

use super::{Origin, PASSED_TO_RUNTIME, Taint};
use crate::decode::{Field, Flow, Rule, Update};
use crate::machine::{Context, Request, Space};
use crate::marks::{Mark, Marks};
use crate::registers::{Mask, Row, lanes, select};

/// The shared memory of a cluster, one allocation, or the stacks of a warp.
#[derive(Clone, Copy)]
struct Region {
    space: Space,
    start: u64,
}

impl Context<'_> {
    /// Follows an access that has just been made at `offsets` from `start`.
    #[inline(never)]
    pub(in crate::machine) fn follow_access(
        &mut self,
        request: &Request,
        space: Space,
        start: u64,
        mask: Mask,
        offsets: &Row,
    ) {
        let (region, bytes) =
            (Region { space, start }, |lane: usize| offsets[lane] as usize..offsets[lane] as usize + request.size);
        let is_tracking = self.warp.undefined.is_some();
        let has_stack = self.warp.undefined.as_ref().is_some_and(|undefined| !undefined.stack.is_empty());
        let undefined = match self.marks(region) {
            Some(marks) if !is_tracking && !request.kind.reads() => {
                lanes(mask).for_each(|lane| marks.define(bytes(lane)));
                return self.drop_spent_marks(region);
            }
            Some(marks) => select(mask, |lane| !marks.is_defined(bytes(lane))),
            None if space == Space::Local && has_stack => mask,
            None => 0,
        };
        if undefined == 0 && !is_tracking {
            return;
        }
        let Some(flow) = self.grid.kernel.flows[self.pc].clone() else { return };
        let tainted = flow.sources.iter().fold(0, |lanes, &source| lanes | self.tainted_lanes(source));
        let is_routine = matches!(flow.rule, Rule::Load { .. } | Rule::Store { .. });
        for lane in lanes(if is_routine { mask & (undefined | tainted) } else { mask }) {
            let stack_start = if space == Space::Local { lane * self.warp.stack.stride } else { 0 };
            self.follow_lane(&flow, request, region, lane, offsets[lane] as usize - stack_start);
        }
        self.drop_spent_marks(region);
    }

    fn follow_lane(&mut self, flow: &Flow, request: &Request, region: Region, lane: usize, offset: usize) {
        let elements = |size: usize| (0..request.size / size).map(move |index| (index, offset + index * size));
        let nth = |fields: &[Option<Field>], index: usize| fields.get(index).copied().flatten();
        match flow.rule {
            Rule::Load { size, is_signed } => {
                for (index, offset) in elements(size) {
                    let taint = self.load_taint(region, lane, offset, size);
                    let sign = if is_signed { taint.bits & 1 << (8 * size - 1) } else { 0 };
                    self.set_taint(nth(&flow.targets, index), lane, taint.with_bits(taint.bits | sign.wrapping_neg()));
                }
            }
            Rule::Store { size } if elements(size).len() == flow.sources.len() => {
                for (index, offset) in elements(size) {
                    self.store_taint(region, lane, offset, size, self.taint(flow.sources[index], lane));
                }
            }
            Rule::Atomic { size, update } if request.kind.reads() => {
                for (index, offset) in elements(size) {
                    let old = self.load_taint(region, lane, offset, size);
                    // A compare-and-swap has two operands for each element.
                    let operands = flow.sources.iter().skip(index).step_by(request.size / size);
                    let given = operands.fold(Taint::default(), |all, &source| all.or(self.taint(source, lane)));
                    let operand = nth(&flow.sources, index).map(|it| self.warp.registers.row(it.register)[lane]);
                    let (both, operand) = (old.or(given), operand.unwrap_or(flow.constant));
                    let new = match update {
                        Update::Exchange => given,
                        Update::And => both.with_bits(old.bits & operand | given.bits),
                        Update::Or => both.with_bits(old.bits & !operand | given.bits),
                        Update::Other => both.computed(if both.bits == 0 { 0 } else { u64::MAX }),
                    };
                    self.store_taint(region, lane, offset, size, new);
                    self.set_taint(nth(&flow.targets, index), lane, old);
                }
            }
            Rule::Copy if !request.kind.writes() => {
                let bytes = (offset..offset + request.size).map(|offset| self.load_taint(region, lane, offset, 1));
                self.undefined().in_transit = bytes.collect();
            }
            Rule::Call if !request.kind.writes() => {
                let taint = self.load_taint(region, lane, offset, request.size.min(8));
                self.report_use(PASSED_TO_RUNTIME, lane, taint);
            }
            _ if request.kind.writes() => {
                let carried = self.warp.undefined.as_mut().map(|it| std::mem::take(&mut it.in_transit));
                let mut carried = carried.into_iter().flatten();
                for offset in offset..offset + request.size {
                    self.store_taint(region, lane, offset, 1, carried.next().unwrap_or_default());
                }
            }
            _ => {}
        }
    }

    fn marks(&mut self, region: Region) -> Option<&mut Marks> {
        match region.space {
            Space::Shared => Some(&mut self.cluster.marks),
            Space::Global => self.memory.holder(region.start)?.marks.as_deref_mut(),
            _ => None,
        }
    }

    fn drop_spent_marks(&mut self, region: Region) {
        if let Some(allocation) = (region.space == Space::Global).then(|| self.memory.holder(region.start)).flatten() {
            allocation.drop_spent_marks();
        }
    }

    fn load_taint(&mut self, region: Region, lane: usize, offset: usize, size: usize) -> Taint {
        if region.space == Space::Local {
            return Taint::of_bytes((offset..offset + size).map(|offset| self.undefined().stack_byte(lane, offset)));
        }
        let (address, step) = (region.start + offset as u64, self.blamed_step() as u32);
        let Some(marks) = self.marks(region) else { return Taint::default() };
        Taint::of_bytes((offset..offset + size).map(|offset| {
            let mark = marks.get(offset);
            let origin = Origin { address, step, size: size as u8, lane: lane as u8, mark };
            Taint { bits: marks.undefined_bits(offset).into(), is_computed: mark == Mark::Computed, origin }
        }))
    }

    fn store_taint(&mut self, region: Region, lane: usize, offset: usize, size: usize, taint: Taint) {
        let mut taint = taint.with_bits(taint.bits & u64::MAX >> (64 - 8 * size));
        if region.space == Space::Local {
            return (0..size)
                .for_each(|index| self.undefined().set_stack_byte(lane, offset + index, taint.byte(index)));
        }
        if region.space == Space::Global && taint.bits != 0 {
            let Some(allocation) = self.memory.holder(region.start) else { return };
            if taint.is_computed && allocation.is_visible() {
                let verb = "gave the program a result computed from";
                self.report_use(verb, lane, std::mem::take(&mut taint));
            } else {
                allocation.marks_or_new();
            }
        }
        let lacks_cause = taint.bits != 0 && self.marks(region).is_some_and(|marks| marks.cause.is_none());
        let cause = lacks_cause.then(|| {
            let inherited = self.marks_at(taint.origin.address).filter(|_| taint.origin.mark != Mark::Unwritten);
            let describe =
                || format!("in kernel {} {}", self.grid.kernel.name, self.describe_origin(taint.origin)).into();
            inherited.and_then(|marks| marks.cause.clone()).unwrap_or_else(describe)
        });
        let Some(marks) = self.marks(region) else { return };
        marks.cause = marks.cause.take().or(cause);
        let mark = if taint.is_computed { Mark::Computed } else { Mark::Copied };
        (0..size).for_each(|index| marks.set(offset + index, mark, taint.byte(index).bits as u8));
    }
}
