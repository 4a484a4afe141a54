//! The interpreter's inner loop.

use super::Context;
use super::paths::Path;
use crate::code::{Kernel, Operation, Step};
use crate::fault::{Failure, Outcome, fail};
use crate::registers::{Mask, Predicate, Source, first, select};
use crate::{Fault, FaultKind};

impl Context<'_> {
    /// Runs the warp until no lane is ready. Returns false if the slice ended first.
    pub(super) fn run(&mut self, kernel: &Kernel) -> Result<bool, Fault> {
        while let Some((mut path, stop)) = self.warp.paths.take_next(self.warp.ready()) {
            if self.grid.executed >= self.grid.launch.budget {
                // In a graph this budget is only what earlier nodes left, so its size would mislead.
                let what = "was still running when the budget ran out".to_owned();
                let failure = Failure { kind: FaultKind::Budget, lane: first(path.lanes), what };
                return Err(self.explain(&failure, path.stack(path.pc)));
            }
            if self.grid.executed >= self.grid.pause_at {
                self.warp.paths.push(path);
                return Ok(false);
            }
            if let Err(failure) = self.follow(kernel, &mut path, stop) {
                return Err(self.explain(&failure, path.stack(self.pc)));
            }
            path.lanes &= self.warp.live;
            self.warp.paths.push(path);
        }
        Ok(true)
    }

    /// Runs `path` until it reaches `stop`, or until other lanes might have the better claim.
    fn follow(&mut self, kernel: &Kernel, path: &mut Path, stop: usize) -> Outcome {
        self.frame = path.frame;
        self.warp.registers.base = path.frame.registers;
        self.warp.calls.clear();
        self.warp.calls.extend(path.callers.iter().map(|caller| caller.pc));
        while let Some((step, mask)) = self.next_effect(kernel, path, stop) {
            match &step.operation {
                Operation::Compute(_) => {}
                Operation::Effect(effect) => effect(self, mask)?,
                Operation::Synchronize(effect) => {
                    let ready = self.warp.ready();
                    effect(self, mask)?;
                    if self.frame != path.frame {
                        self.split_path(path, mask);
                        path.frame = self.frame;
                        break;
                    }
                    if self.warp.ready() != ready {
                        break;
                    }
                }
                &Operation::Branch(target) => {
                    let is_uniform = mask == path.lanes;
                    self.split_path(path, mask);
                    path.pc = target;
                    if self.yields(path) || !is_uniform {
                        break;
                    }
                }
                Operation::Switch(index, targets) => return self.switch(path, mask, index, targets),
                Operation::Call(call) => return self.call(kernel, path, mask, call),
                Operation::Return => {
                    self.split_path(path, mask);
                    return self.finish_call(kernel, path);
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn next_effect<'k>(&mut self, kernel: &'k Kernel, path: &mut Path, stop: usize) -> Option<(&'k Step, Mask)> {
        match self.warp.undefined {
            None => self.compute_until_effect(kernel, path, stop),
            Some(_) => self.step_until_effect(kernel, path, stop),
        }
    }

    /// [`Self::compute_until_effect`] for a warp that holds undefined values, which are followed through each step.
    #[cold]
    #[inline(never)]
    fn step_until_effect<'k>(&mut self, kernel: &'k Kernel, path: &mut Path, stop: usize) -> Option<(&'k Step, Mask)> {
        while path.pc < stop.min(kernel.code.len()) && self.grid.executed < self.grid.pause_at {
            self.pc = path.pc;
            self.follow_undefined(kernel, path.lanes);
            if let Some(found) = self.compute_until_effect(kernel, path, path.pc + 1) {
                return Some(found);
            }
        }
        None
    }

    /// Runs steps that touch only registers, with the counters in local variables. Returns the
    /// first other step that any lane executes, having counted it and moved past it.
    #[inline(always)]
    fn compute_until_effect<'k>(
        &mut self,
        kernel: &'k Kernel,
        path: &mut Path,
        stop: usize,
    ) -> Option<(&'k Step, Mask)> {
        let (start, lanes, registers) = (path.pc, path.lanes, &mut self.warp.registers);
        let allowance = self.grid.pause_at.saturating_sub(self.grid.executed);
        let end = stop.min(start.saturating_add(allowance as usize)).min(kernel.code.len());
        let (mut count, mut found) = (0, None);
        for step in kernel.code.get(start..end)? {
            count += 1;
            let mask = if step.guard == Predicate::TRUE { lanes } else { lanes & registers.test(step.guard) };
            match &step.operation {
                _ if mask == 0 => {}
                Operation::Compute(compute) => compute(registers, mask),
                _ => {
                    found = Some((step, mask));
                    break;
                }
            }
        }
        self.grid.executed += count as u64;
        path.pc = start + count;
        self.pc = path.pc.saturating_sub(1);
        found
    }

    /// Narrows `path` to `mask`. Its other lanes go on from where it is.
    #[inline]
    pub(super) fn split_path(&mut self, path: &mut Path, mask: Mask) {
        if mask != path.lanes {
            self.warp.paths.push(path.split(path.lanes & !mask));
        }
    }

    /// Narrows `path` to the lanes of `mask` whose `source` agrees with the first, and returns
    /// that value. The rest of `mask` will run this step again.
    pub(super) fn narrow_to_one_value(&mut self, path: &mut Path, mask: Mask, source: &Source) -> u64 {
        self.split_path(path, mask);
        let row = self.warp.registers.read(source);
        let value = row[first(mask)];
        let others = select(mask, |lane| row[lane] != value);
        if others != 0 {
            self.warp.paths.push(Path { pc: self.pc, ..path.split(others) });
        }
        value
    }

    fn switch(&mut self, path: &mut Path, mask: Mask, index: &Source, targets: &[usize]) -> Outcome {
        let index = self.narrow_to_one_value(path, mask, index) as u32;
        let Some(&target) = targets.get(index as usize) else {
            let what = format!("branched to entry {index} of a table of {}", targets.len());
            return fail(FaultKind::Address, first(path.lanes), what);
        };
        path.pc = target;
        self.yields(path);
        Ok(())
    }

    /// Called after a jump. Sets `path` aside if it seems to be waiting for other threads.
    #[inline]
    fn yields(&mut self, path: &Path) -> bool {
        let yields = path.pc <= self.pc && self.warp.spin_detector.is_spinning();
        if yields {
            self.warp.yielded |= path.lanes;
        }
        yields
    }

    pub fn exit(&mut self, mask: Mask) {
        self.warp.live &= !mask;
        if self.warp.exchange.waiting != 0 {
            self.complete_collectives();
        }
    }
}
