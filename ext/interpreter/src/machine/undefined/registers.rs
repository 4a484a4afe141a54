//! Undefined bits on their way through registers.

use super::Taint;
use crate::code::{Kernel, Operation};
use crate::decode::{Field, Flow, Rule};
use crate::machine::Context;
use crate::registers::{LANES, Mask, Predicate, Row, contains, first, lanes, select};

impl Context<'_> {
    /// Call before `ready` runs the step at `self.pc`. What an instruction does to memory is followed as it does it.
    pub(in crate::machine) fn follow_undefined(&mut self, kernel: &Kernel, ready: Mask) {
        let Some(flow) = &kernel.flows[self.pc] else { return };
        let mask = ready & self.warp.registers.test(kernel.code[self.pc].guard);
        if self.pc == flow.steps.start {
            self.begin_flow(kernel, flow, mask);
            self.follow_guard(flow, ready);
        }
        if self.pc + 1 == flow.steps.end && flow.rule == Rule::Shuffle {
            for lane in lanes(mask) {
                let source = self.warp.exchange.shuffle_source(lane);
                let taint = self.undefined().shuffled[source];
                self.set_taint(flow.targets.first().copied().flatten(), lane, taint);
            }
        }
    }

    fn follow_guard(&mut self, flow: &Flow, ready: Mask) {
        if !flow.rule.is_pure() {
            return self.use_fields("branched on", flow.guard.as_slice(), ready);
        }
        for lane in lanes(ready & self.tainted_lanes(flow.guard)) {
            let taint = self.taint(flow.guard, lane).computed(u64::MAX);
            flow.targets.iter().for_each(|&target| self.set_taint(target, lane, taint));
        }
    }

    fn begin_flow(&mut self, kernel: &Kernel, flow: &Flow, mask: Mask) {
        self.use_fields("took an address from", &flow.addresses, mask);
        let inputs = flow.sources.iter().copied().chain(flow.controls.iter().copied().map(Some));
        let tainted = mask & inputs.fold(0, |lanes, input| lanes | self.tainted_lanes(input));
        let mut results = Vec::new();
        match flow.rule {
            Rule::Branch | Rule::Call => self.use_fields("branched on", &flow.controls, mask),
            Rule::Shuffle => {
                self.use_fields("chose a lane by", &flow.controls, mask);
                for lane in lanes(mask) {
                    self.undefined().shuffled[lane] = self.joined(&flow.sources, lane);
                }
            }
            // Its target may also be a source, which the access has yet to read.
            Rule::Atomic { .. } => return,
            _ if tainted == 0 => {}
            Rule::Ballot | Rule::Collective => {
                let bits = if flow.rule == Rule::Ballot { tainted.into() } else { u64::MAX };
                let taint = self.joined(&flow.sources, first(tainted)).computed(bits);
                results.extend(lanes(mask).map(|lane| (flow.targets.first().copied().flatten(), lane, taint)));
            }
            rule if rule.is_pure() => results = self.evaluate(kernel, flow, tainted),
            _ => {}
        }
        for target in flow.targets.iter().flatten() {
            let row = self.row_of(*target);
            self.undefined().clear(row, mask);
        }
        results.into_iter().for_each(|(target, lane, taint)| self.set_taint(target, lane, taint));
    }

    /// The taint of each target in each of the `tainted` lanes.
    fn evaluate(&mut self, kernel: &Kernel, flow: &Flow, tainted: Mask) -> Vec<(Option<Field>, usize, Taint)> {
        let varying = matches!(flow.rule, Rule::Bitwise | Rule::Product).then(|| self.probe(kernel, flow, tainted));
        let and_above = |bits: u64| bits | bits.wrapping_neg();
        let spread = |bits: u64, part: u64| if bits & part != 0 { part } else { 0 };
        let mut results = Vec::new();
        for lane in lanes(tainted) {
            let data = self.joined(&flow.sources, lane);
            let control = flow.controls.iter().fold(Taint::default(), |all, &it| all.or(self.taint(Some(it), lane)));
            for (index, &target) in flow.targets.iter().enumerate() {
                let taint = match (flow.rule, varying.as_ref().and_then(|rows| Some(rows.as_ref()?[index][lane]))) {
                    _ if control.bits != 0 => control.computed(u64::MAX),
                    (Rule::Bitwise, Some(bits)) => data.with_bits(bits),
                    (Rule::Product, Some(bits)) => data.computed(and_above(bits)),
                    (Rule::Xor, _) => data.computed(data.bits),
                    (Rule::Sum, _) => data.computed(and_above(data.bits)),
                    (Rule::Halves, _) => data.computed(spread(data.bits, 0xffff) | spread(data.bits, 0xffff << 16)),
                    (Rule::Pack, _) => {
                        let low = target.map_or(0, |target| target.bits >> (target.bits.count_ones() / 2));
                        let halves = flow.sources.iter().zip([!low, low]);
                        let halves = halves.filter(|&(&source, _)| self.taint(source, lane).bits != 0);
                        data.computed(halves.fold(0, |bits, (_, half)| bits | half))
                    }
                    _ => data.computed(u64::MAX),
                };
                results.push((target, lane, taint));
            }
        }
        results
    }

    /// For each target, the bits that differ between a run with all undefined bits clear and one with all set. The
    /// registers are left as they were. `None` if the instruction does more than compute.
    fn probe(&mut self, kernel: &Kernel, flow: &Flow, mask: Mask) -> Option<Vec<Row>> {
        let computations = kernel.code[flow.steps.clone()].iter().map(|step| match &step.operation {
            Operation::Compute(compute) => Some(compute),
            _ => None,
        });
        let computations: Vec<_> = computations.collect::<Option<_>>()?;
        let fields = flow.sources.iter().chain(&flow.targets).flatten();
        let saved: Vec<_> = fields.map(|&field| (field, self.values(field))).collect();
        let mut varying = vec![[0; LANES]; flow.targets.len()];
        for filler in [0, u64::MAX] {
            for &source in flow.sources.iter().flatten() {
                let mut values = self.values(source);
                for lane in lanes(mask) {
                    let bits = self.taint(Some(source), lane).bits;
                    values[lane] = values[lane] & !bits | filler & bits;
                }
                self.set_values(source, mask, &values);
            }
            computations.iter().for_each(|compute| compute(&mut self.warp.registers, mask));
            for (row, target) in varying.iter_mut().zip(&flow.targets) {
                let values = target.map_or([0; LANES], |target| self.values(target));
                lanes(mask).for_each(|lane| row[lane] ^= values[lane]);
            }
            saved.iter().for_each(|(field, values)| self.set_values(*field, mask, values));
        }
        Some(varying)
    }

    fn values(&self, Field { register, bits }: Field) -> Row {
        if bits != 1 {
            return *self.warp.registers.row(register);
        }
        let holds = self.warp.registers.test(Predicate::of(register));
        std::array::from_fn(|lane| contains(holds, lane).into())
    }

    fn set_values(&mut self, Field { register, bits }: Field, mask: Mask, values: &Row) {
        match bits {
            1 => self.warp.registers.set(register, mask, select(mask, |lane| values[lane] & 1 == 1)),
            _ => self.warp.registers.copy(register, mask, values),
        }
    }

    /// Reports the first tainted lane. The fields then count as defined, so that one bug is one finding.
    fn use_fields(&mut self, verb: &str, fields: &[Field], mask: Mask) {
        for &field in fields {
            let (tainted, row) = (mask & self.tainted_lanes(Some(field)), self.row_of(field));
            if tainted != 0 {
                self.report_use(verb, first(tainted), self.taint(Some(field), first(tainted)));
                self.undefined().clear(row, tainted);
            }
        }
    }

    fn row_of(&self, field: Field) -> usize {
        self.frame.registers + field.register.0 as usize
    }

    pub(super) fn tainted_lanes(&self, field: Option<Field>) -> Mask {
        self.warp.undefined.as_ref().zip(field).map_or(0, |(undefined, field)| undefined.lanes_of(self.row_of(field)))
    }

    pub(super) fn taint(&self, field: Option<Field>, lane: usize) -> Taint {
        let taint = self.warp.undefined.as_ref().zip(field).map(|(undefined, it)| undefined.get(self.row_of(it), lane));
        taint.unwrap_or_default()
    }

    fn joined(&self, fields: &[Option<Field>], lane: usize) -> Taint {
        fields.iter().fold(Taint::default(), |all, &field| all.or(self.taint(field, lane)))
    }

    pub(super) fn set_taint(&mut self, field: Option<Field>, lane: usize, taint: Taint) {
        if let Some(field) = field {
            let row = self.row_of(field);
            self.undefined().set(row, lane, taint.with_bits(taint.bits & field.bits));
        }
    }
}
