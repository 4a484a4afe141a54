//! Doing one launch's work, within its budget, and saying which bytes each piece touched.

use std::io::Write;
use std::ops::Range;

use engine::op::{ConditionalKind, Launch, Predicate, Product, Slice, Work};
use engine::{Error, Kernel, Result, StridedView};
use interpreter::{Access, Execution, FaultKind, FirstAccess, Footprint};
use parking_lot::MutexGuard;

use crate::machine::{self, Machine};
use crate::sanitizer::Finding;
use crate::script::{FIRST_CONDITION, Script};

/// Warp instructions between chances for other threads to use the memory.
const SLICE: u64 = 20_000;
/// What a loop's test takes from the budget, so that even an empty endless loop stops.
const LOOP_COST: u64 = 10;
/// How many of a gemm's multiplications take about as long as one interpreted instruction.
const PRODUCTS_PER_INSTRUCTION: u64 = 1024;

pub struct Processor {
    services: Services,
    budget: u64,
    executed: u64,
    /// The turns that while loops have begun.
    turns: u64,
    is_sanitized: bool,
    /// The job takes these after each piece of work.
    pub findings: Vec<Finding>,
    /// And these after each kernel.
    pub first_accesses: Vec<FirstAccess>,
}

/// A kernel that is under way.
pub struct Running(Box<Execution>, Kernel);

pub enum Outcome {
    Done(Footprint),
    Paused(Running),
}

/// What a kernel can ask of the world outside its memory.
struct Services {
    conditions: Vec<u32>,
    /// The handles that the running kernel has set. Each counts as a byte at that address.
    set: Vec<u64>,
    may_print: bool,
}

impl interpreter::Host for Services {
    fn set_conditional(&mut self, handle: u64, value: u32) -> bool {
        let Some(condition) = self.conditions.get_mut(handle.wrapping_sub(FIRST_CONDITION) as usize) else {
            return false;
        };
        *condition = value;
        if !self.set.contains(&handle) {
            self.set.push(handle);
        }
        true
    }

    fn print(&mut self, text: &[u8]) {
        if self.may_print {
            let mut out = std::io::stdout().lock();
            // A closed stdout does not fail a kernel on a GPU either.
            let _ = out.write_all(text).and_then(|()| out.flush());
        }
    }
}

impl Processor {
    pub fn new(script: &Script, may_print: bool, is_sanitized: bool) -> Self {
        let services = Services { conditions: script.condition_defaults.clone(), set: Vec::new(), may_print };
        let (findings, first_accesses) = Default::default();
        Self { services, budget: crate::budget(), executed: 0, turns: 0, is_sanitized, findings, first_accesses }
    }

    pub fn executed(&self) -> u64 {
        self.executed
    }

    pub fn is_exhausted(&self) -> bool {
        self.executed >= self.budget
    }

    /// Gives back the budget of work that has been undone.
    pub fn rewind(&mut self, executed: u64) {
        self.executed = executed;
    }

    pub fn start(&mut self, work: &Work, script: &Script, machine: &Machine) -> Result<Outcome> {
        let outcome = self.perform(work, script, machine)?;
        if let Outcome::Done(footprint) = &outcome {
            self.follow_unwritten(work, footprint, machine);
        }
        Ok(outcome)
    }

    /// A kernel follows unwritten memory by itself, and a copy passes it on. All other work uses whatever it reads.
    fn follow_unwritten(&mut self, work: &Work, footprint: &Footprint, machine: &Machine) {
        let name = work.kind().name;
        match work {
            Work::Launch(_) => {}
            Work::Memcpy(copy) => {
                let delivered = machine.memory.lock().copy_marks(addresses(&copy.from), addresses(&copy.to));
                self.report_unwritten(name, "delivered a result computed from", delivered);
            }
            _ => {
                let accumulated = match work {
                    Work::Gemm(gemm) if gemm.factors[1] != 0.0 => Some(&gemm.matrices[2]),
                    _ => None,
                };
                let read = footprint.ranges(Access::Read).chain(accumulated.into_iter().flat_map(addresses));
                self.use_memory(name, read, machine);
                let mut memory = machine.memory.lock();
                footprint.ranges(Access::Write).for_each(|bytes| memory.mark_written(bytes));
            }
        }
    }

    fn use_memory(&mut self, user: &str, mut ranges: impl Iterator<Item = Range<u64>>, machine: &Machine) {
        let memory = machine.memory.lock();
        self.report_unwritten(user, "used", ranges.find_map(|bytes| memory.describe_undefined(bytes)));
    }

    fn report_unwritten(&mut self, user: &str, verb: &str, bytes: Option<String>) {
        if let Some(bytes) = bytes.filter(|_| self.is_sanitized) {
            let message = format!("{user} {verb} an uninitialized value: it read {bytes}");
            let error = Error::KernelFault { code: machine::LAUNCH_FAILED, message: message.clone() };
            self.findings.push(Finding::new(message, false, error));
        }
    }

    fn perform(&mut self, work: &Work, script: &Script, machine: &Machine) -> Result<Outcome> {
        match work {
            Work::Launch(launch) => self.resume(self.start_kernel(launch, script, machine)?, machine),
            Work::Memcpy(copy) => {
                let (from, to) = (copy.from.span(), copy.to.span());
                let gather = |bytes: &mut [u8]| copy.from.runs().map(|run| &bytes[run]).collect::<Vec<_>>().concat();
                let mut rest = &machine.with_bytes(from.address(), from.bytesize(), gather)?[..];
                machine.with_bytes(to.address(), to.bytesize(), |bytes| {
                    for run in copy.to.runs() {
                        let (first, others) = rest.split_at(run.len());
                        bytes[run].copy_from_slice(first);
                        rest = others;
                    }
                })?;
                Ok(Outcome::Done(footprint([(Access::Read, &copy.from), (Access::Write, &copy.to)])))
            }
            Work::Memset(fill) => {
                let (to, bits) = (fill.to.span(), fill.bits.to_le_bytes());
                let element = &bits[..to.dtype().size()];
                machine.with_bytes(to.address(), to.bytesize(), |bytes| {
                    for run in fill.to.runs() {
                        bytes[run].chunks_exact_mut(element.len()).for_each(|place| place.copy_from_slice(element));
                    }
                })?;
                Ok(Outcome::Done(footprint([(Access::Write, &fill.to)])))
            }
            Work::Gemm(gemm) => {
                crate::gemm::multiply(gemm, machine)?;
                let Product { m, n, k, batch, .. } = gemm.product;
                self.executed +=
                    [m, n, k, batch].map(u64::from).into_iter().fold(1, u64::saturating_mul) / PRODUCTS_PER_INSTRUCTION;
                let [a, b, c] = &gemm.matrices;
                let [bias, workspace] = [&gemm.bias, &gemm.workspace].map(|it| it.clone().map(StridedView::whole));
                let written = workspace.iter().chain([c]).map(|view| (Access::Write, view));
                Ok(Outcome::Done(footprint(written.chain(bias.iter().chain([a, b]).map(|view| (Access::Read, view))))))
            }
            // Its ranks have moved the data together.
            Work::Collective(collective) => {
                let [input, output] =
                    [collective.input(), collective.output()].map(|it| it.cloned().map(StridedView::whole));
                let read = input.iter().map(|view| (Access::Read, view));
                Ok(Outcome::Done(footprint(read.chain(output.iter().map(|view| (Access::Write, view))))))
            }
            // The job handles these, and they touch no memory.
            Work::Host(_) | Work::Event(_) | Work::Foreign(_) => Ok(Outcome::Done(Footprint::default())),
        }
    }

    fn start_kernel(&self, launch: &Launch, script: &Script, machine: &Machine) -> Result<Running> {
        let (kernel, dims, scheduling) = (launch.kernel(), launch.dims(), launch.configured.scheduling);
        crate::machine::check_runnable(kernel)?;
        let slices = self.is_sanitized.then(|| launch.slices()).into_iter().flatten();
        let slices = slices.map(|Slice { argument, addresses, may_read, may_write }| interpreter::Slice {
            argument,
            addresses,
            may_read,
            may_write,
        });
        let launch = interpreter::Launch {
            symbol: kernel.signature().symbol.clone(),
            grid: scheduling.blocks(kernel, dims.grid),
            block: dims.block,
            cluster: scheduling.cluster,
            is_cooperative: scheduling.is_cooperative,
            dynamic_shared_bytes: dims.shared_bytes,
            parameters: launch.parameter_bytes(&script.condition_handles).into_owned(),
            sm_count: kernel.program().device().card().sm_count,
            budget: self.budget.saturating_sub(self.executed),
            is_sanitized: self.is_sanitized,
            slices: slices.collect(),
        };
        let execution = Execution::start(&machine.module(kernel.function().handle)?, launch);
        execution
            .map(|execution| Running(Box::new(execution), kernel.clone()))
            .map_err(|fault| self.fault(fault.kind, fault.message))
    }

    pub fn resume(&mut self, Running(mut execution, kernel): Running, machine: &Machine) -> Result<Outcome> {
        let before = execution.executed();
        let mut memory = machine.memory.lock();
        let outcome = execution.advance(&mut memory, &mut self.services, SLICE);
        MutexGuard::unlock_fair(memory);
        self.executed += execution.executed() - before;
        self.findings.extend(execution.take_findings().into_iter().map(|found| finding_in(&kernel, found)));
        if !outcome.map_err(|fault| self.fault(fault.kind, fault.message))? {
            return Ok(Outcome::Paused(Running(execution, kernel)));
        }
        self.first_accesses = execution.take_first_accesses();
        let mut footprint = execution.into_footprint();
        self.services.set.drain(..).for_each(|handle| footprint.add(Access::Write, handle..handle + 1));
        Ok(Outcome::Done(footprint))
    }

    /// The index of the body to run, and what was read to decide.
    pub fn choose(
        &mut self,
        kind: ConditionalKind,
        predicate: &Predicate,
        machine: &Machine,
    ) -> Result<(Option<usize>, Footprint)> {
        let flag = predicate.buffer().cloned().map(StridedView::whole);
        let mut read = footprint(flag.iter().map(|view| (Access::Read, view)));
        self.use_memory("a conditional", read.ranges(Access::Read), machine);
        let value = match predicate {
            Predicate::Buffer(buffer) => machine.with_bytes(buffer.address(), 4, |bytes| {
                u32::from_le_bytes(std::array::from_fn(|index| bytes[index]))
            })?,
            Predicate::Condition(condition) => {
                read.add(Access::Read, FIRST_CONDITION + condition.id..FIRST_CONDITION + condition.id + 1);
                self.services.conditions[condition.id as usize]
            }
        };
        if kind == ConditionalKind::While {
            self.executed += LOOP_COST;
            if value != 0 && self.executed > self.budget {
                return Err(self.fault(FaultKind::Budget, "a while loop did not end".to_owned()));
            }
            self.turns += u64::from(value != 0);
        }
        let arm = match kind {
            ConditionalKind::If => Some(usize::from(value == 0)),
            ConditionalKind::While => (value != 0).then_some(0),
            ConditionalKind::Switch => Some(value as usize),
        };
        Ok((arm, read))
    }

    fn fault(&self, kind: FaultKind, mut message: String) -> Error {
        if kind == FaultKind::Budget {
            // An endless loop mostly runs out inside one of its kernels, which is not to blame.
            if self.turns > 1 {
                message += &format!(
                    "\n  while loops had taken {} turns; each goes on until its body sets its condition to 0",
                    self.turns
                );
            }
            message += &format!(
                "\n  one launch may execute {} instructions; CudaGraph.simulator.budget= changes that",
                self.budget
            );
        }
        machine::error(kind, message)
    }
}

fn finding_in(kernel: &Kernel, interpreter::Finding { kind, line, message }: interpreter::Finding) -> Finding {
    // Sources that were given no name all have the same one.
    let source = kernel.program().ptx().map(|ptx| &ptx.text);
    let code = if kind.is_race() { machine::RACE } else { machine::LAUNCH_FAILED };
    Finding::new((source, line, kind), kind.is_race(), Error::KernelFault { code, message })
}

fn footprint<'a>(accesses: impl IntoIterator<Item = (Access, &'a StridedView)>) -> Footprint {
    let mut footprint = Footprint::default();
    for (access, view) in accesses {
        addresses(view).for_each(|bytes| footprint.add(access, bytes));
    }
    footprint
}

fn addresses(view: &StridedView) -> impl Iterator<Item = Range<u64>> {
    let address = view.buffer.address();
    view.runs().map(move |run| address + run.start as u64..address + run.end as u64)
}
