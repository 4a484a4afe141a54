//! One launch: walking a script's steps, one at a time in topological order, in resumable pieces.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use engine::backend::Handle;
use engine::host;
use engine::op::{ConditionalKind, EventOp, Work};
use engine::plan::{Action, StepId};
use engine::{Communicator, Error, Result};
use interpreter::Footprint;

use crate::collectives::{Arrival, Group};
use crate::fused::{self, Snapshot};
use crate::hazards::{Actor, Clock, Tracker};
use crate::machine::Machine;
use crate::processor::{Outcome, Processor, Running};
use crate::sanitizer::Sanitize;
use crate::scheduler::{Scheduler, Signal};
use crate::scratch::LiveScratch;
use crate::script::Script;

/// Warp instructions between chances for other streams to run.
const TURN: u64 = 2_000_000;

pub enum Progress {
    Finished,
    Blocked,
    /// It has had its turn.
    Yielded,
}

/// A subplan that has been entered.
pub struct Frame {
    subplan: u32,
    /// How far it has got in its order.
    position: usize,
    /// By the hazard tracker's clock.
    pub entered: u64,
    /// The fused kernel in whose place it runs the original steps, if it runs only those.
    unfused: Option<StepId>,
}

impl Frame {
    pub fn step(&self, script: &Script) -> Option<StepId> {
        let originals = self.unfused.and_then(|fused| script.originals(fused));
        let order = originals.unwrap_or(&script.subplans[self.subplan as usize].order);
        order.get(self.position).map(|&index| StepId { subplan: self.subplan, index })
    }
}

/// Where a job was queued, and after what.
pub struct Queueing {
    pub scheduler: &'static Scheduler,
    pub stream: Handle,
    /// The null stream, if it takes turns with that.
    pub null: Option<Handle>,
    /// It starts when all these have been raised.
    pub gates: Vec<Signal>,
    /// What comes before its next step.
    pub clock: Clock,
    /// What each record step raises, and what each wait step waits for.
    pub signals: HashMap<StepId, Signal>,
    /// The place of each collective among those of its rank.
    pub tickets: HashMap<StepId, u64>,
}

pub struct Job {
    script: Arc<Script>,
    /// `None` in a check for races, which runs no host block and waits for no other rank.
    queueing: Option<Queueing>,
    has_started: bool,
    stack: Vec<Frame>,
    /// The step at the top of the stack has begun, and this remains of it.
    activity: Option<Activity>,
    processor: Processor,
    sanitize: Sanitize,
    scratch: LiveScratch,
    /// Dropped at the first hazard.
    tracker: Option<Tracker>,
    /// After a fault, the remaining steps only release whoever waits for them.
    pub has_failed: bool,
    errors: Vec<Error>,
    /// From before the fused kernel that is under way, with the instructions executed by then.
    snapshot: Option<(Snapshot, u64)>,
    /// How a fused kernel failed, until one of its original steps fails too.
    unexplained: Option<Error>,
}

enum Activity {
    Kernel(Running),
    Await(Signal),
}

impl Job {
    pub fn new(script: Arc<Script>, queueing: Option<Queueing>) -> Self {
        let sanitize = Sanitize::current();
        let processor = Processor::new(&script, queueing.is_some(), sanitize != Sanitize::Off || queueing.is_none());
        let (stack, tracker) =
            (vec![Frame { subplan: 0, position: 0, entered: 0, unfused: None }], Some(Tracker::default()));
        Self {
            script,
            queueing,
            has_started: false,
            stack,
            activity: None,
            processor,
            sanitize,
            scratch: LiveScratch::default(),
            tracker,
            has_failed: false,
            errors: Vec::new(),
            snapshot: None,
            unexplained: None,
        }
    }

    pub fn blocked_on(&self) -> Option<&Signal> {
        let awaited = if let Some(Activity::Await(signal)) = &self.activity { Some(signal) } else { None };
        self.queueing.iter().flat_map(|it| &it.gates).chain(awaited).find(|signal| signal.get().is_none())
    }

    /// The signals of a finished job's record steps, and the clock at its end.
    pub fn into_records(self) -> (Vec<Signal>, Clock) {
        let is_record =
            |id: &StepId| matches!(self.script.step(*id).action, Action::Work(Work::Event(EventOp::Record(_))));
        let Some(Queueing { signals, clock, .. }) = self.queueing else { return Default::default() };
        (signals.into_iter().filter(|(id, _)| is_record(id)).map(|(_, signal)| signal).collect(), clock)
    }

    /// An error is reported before the next step, which may be a record that someone is waiting for.
    pub fn advance(&mut self, machine: &Machine, report: &mut dyn FnMut(Error)) -> Progress {
        let (script, turn_ends) = (self.script.clone(), self.processor.executed() + TURN);
        if let Some(Queueing { scheduler, stream, null, gates, clock, .. }) = &mut self.queueing
            && !std::mem::replace(&mut self.has_started, true)
        {
            gates.clear();
            scheduler.history.lock().start_job(*stream, *null, clock);
        }
        while let Some(frame) = self.stack.last() {
            if self.blocked_on().is_some() {
                return Progress::Blocked;
            }
            if self.processor.executed() > turn_ends {
                return Progress::Yielded;
            }
            let Some(id) = frame.step(&script) else {
                self.leave_subplan();
                self.errors.drain(..).for_each(&mut *report);
                continue;
            };
            let bug = |_| Err(Error::Unsupported("the simulator failed: this is a bug in cuda_graph".to_owned()));
            if let Err(error) = catch_unwind(AssertUnwindSafe(|| self.step(&script, id, machine))).unwrap_or_else(bug) {
                self.fail(id, error);
            }
            self.errors.drain(..).for_each(&mut *report);
        }
        if let Some(Queueing { scheduler, stream, null, clock, .. }) = &self.queueing {
            scheduler.history.lock().finish_job(*stream, *null, &script, clock);
        }
        Progress::Finished
    }

    fn fail(&mut self, id: StepId, mut error: Error) {
        self.name_node(id, &mut error);
        self.errors.push(error);
        (self.has_failed, self.activity) = (true, None);
        self.next_step();
    }

    fn name_node(&self, id: StepId, error: &mut Error) {
        if let (true, Error::KernelFault { message, .. } | Error::Unsupported(message)) = (self.script.is_graph, error)
        {
            *message += &format!("\n  {}", self.script.describe(id));
        }
    }

    /// Findings come first, since one may be the cause of a fault in the same piece of work. A finding that is raised
    /// stops the work as a fault does, and this returns whether one was.
    fn report_findings(&mut self, id: StepId) -> bool {
        for mut finding in std::mem::take(&mut self.processor.findings) {
            self.name_node(id, &mut finding.error);
            self.unexplained = None;
            let is_wanted = finding.is_race && self.queueing.is_none();
            if let Err(error) = if is_wanted { Sanitize::Raise } else { self.sanitize }.report(finding) {
                self.errors.push(error);
                return true;
            }
        }
        false
    }

    fn next_step(&mut self) {
        if let Some(frame) = self.stack.last_mut() {
            frame.position += 1;
        }
    }

    fn enter_subplan(&mut self, subplan: u32) {
        self.scratch.end(&self.script.subplans[subplan as usize]);
        let entered = self.tracker.as_ref().map_or(0, Tracker::time);
        self.stack.push(Frame { subplan, position: 0, entered, unfused: None });
    }

    /// A loop stays at its step, which tests again.
    fn leave_subplan(&mut self) {
        if self.stack.pop().is_some_and(|frame| frame.unfused.is_some()) {
            self.errors.extend(self.unexplained.take().filter(|_| !self.has_failed).as_ref().map(fused::bug));
        }
        let holder = self.stack.last().and_then(|frame| frame.step(&self.script));
        if holder.is_none_or(|id| {
            !matches!(self.script.step(id).action, Action::Branch { kind: ConditionalKind::While, .. })
        }) {
            self.next_step();
        }
    }

    /// Begins or continues the step at the top of the stack.
    fn step(&mut self, script: &Script, id: StepId, machine: &Machine) -> Result<()> {
        let step = script.step(id);
        let (mut nested, depth) = (None, self.stack.len());
        if self.activity.is_none() && self.sanitize != Sanitize::Off {
            self.scratch.begin(script, id, machine);
        }
        match (self.activity.take(), &step.action) {
            (Some(Activity::Kernel(running)), _) => {
                let outcome = self.processor.resume(running, machine);
                self.settle(id, outcome, machine)?;
            }
            (Some(Activity::Await(signal)), action) => {
                if let (Some(queueing), Some((_, clock))) = (&mut self.queueing, signal.get()) {
                    queueing.clock.join(clock);
                }
                if let Action::Work(work @ Work::Collective(collective)) = action {
                    self.finish_collective(work, &collective.communicator, id, machine)?;
                }
            }
            (None, Action::Child(subplan)) => nested = Some(*subplan),
            // A lone record is raised by the scheduler, once the job is off its stream.
            (None, Action::Work(Work::Event(EventOp::Record(_)))) if script.is_graph => {
                if let Some(Queueing { scheduler, signals, clock, .. }) = &self.queueing {
                    signals.get(&id).into_iter().for_each(|signal| scheduler.raise(signal, clock));
                }
            }
            (None, Action::Work(Work::Event(EventOp::Wait(_)))) => {
                self.activity = self.queueing.as_ref().and_then(|it| it.signals.get(&id)).cloned().map(Activity::Await)
            }
            (None, Action::Work(Work::Collective(collective)))
                if self.queueing.as_ref().is_some_and(|it| it.tickets.contains_key(&id)) =>
            {
                let arrive = |it: &Queueing| {
                    let place = script.is_graph.then(|| script.describe(id));
                    Group::arrive(Arrival::new(collective.clone(), place, it.clock.clone()), it.tickets[&id], machine)
                };
                self.activity = self.queueing.as_ref().map(arrive).map(Activity::Await)
            }
            (None, Action::Work(Work::Host(call))) if self.has_failed => host::cancel(call.id),
            (None, Action::Work(Work::Host(call))) => {
                let request = |it: &Queueing| it.scheduler.request_host_block(call.id, &it.clock);
                self.activity = self.queueing.as_ref().map(request).map(Activity::Await)
            }
            _ if self.has_failed || !step.is_active() => {}
            (None, Action::Work(work)) => self.run(work, id, machine)?,
            (None, Action::Branch { kind, predicate, bodies }) => {
                let (arm, footprint) = self.processor.choose(*kind, predicate, machine)?;
                self.settle(id, Ok(Outcome::Done(footprint)), machine)?;
                if self.has_failed {
                    self.next_step();
                    return Ok(());
                }
                nested = arm.and_then(|arm| bodies.get(arm)).copied();
            }
            (None, Action::Clock(sum)) => machine.add_clock(sum)?,
            (None, Action::Empty | Action::Join) => {}
        }
        match nested {
            Some(subplan) => self.enter_subplan(subplan),
            None if self.activity.is_none() && self.stack.len() == depth => self.next_step(),
            None => {}
        }
        Ok(())
    }

    /// Its ranks have moved the data, and what is left is to check and note what this one has touched.
    fn finish_collective(&mut self, work: &Work, own: &Communicator, id: StepId, machine: &Machine) -> Result<()> {
        self.has_failed |= self.queueing.as_ref().is_some_and(|it| !Group::has_ended(own, it.tickets[&id]));
        self.queueing.iter_mut().for_each(|it| Group::take_turn(own, &mut it.clock));
        let outcome = if self.has_failed { Ok(()) } else { self.run(work, id, machine) };
        self.queueing.iter_mut().for_each(|it| Group::take_turn(own, &mut it.clock));
        outcome
    }

    fn run(&mut self, work: &Work, id: StepId, machine: &Machine) -> Result<()> {
        let script = &self.script;
        let snapshot = script.originals(id).map(|_| Snapshot::take(script, id, machine)).transpose()?;
        self.snapshot = snapshot.map(|snapshot| (snapshot, self.processor.executed()));
        let outcome = self.processor.start(work, script, machine);
        self.settle(id, outcome, machine)
    }

    fn settle(&mut self, id: StepId, outcome: Result<Outcome>, machine: &Machine) -> Result<()> {
        let has_failed = outcome.is_err() || !self.processor.findings.is_empty();
        if let Some((snapshot, executed)) = self.snapshot.take_if(|_| has_failed) {
            let race = self.processor.findings.drain(..).find(|finding| finding.is_race).map(|finding| finding.error);
            // Its own instructions may be what exhausted the budget.
            self.unexplained = race.or(outcome.err().filter(|_| !self.processor.is_exhausted()));
            self.processor.rewind(executed);
            self.scratch.rewind(&self.script, id);
            self.stack.push(Frame { subplan: id.subplan, position: 0, entered: 0, unfused: Some(id) });
            return snapshot.restore(machine);
        }
        if self.report_findings(id) {
            self.has_failed = true;
            return Ok(());
        }
        match outcome? {
            Outcome::Done(footprint) => self.track(id, &footprint, machine),
            Outcome::Paused(running) => self.activity = Some(Activity::Kernel(running)),
        }
        Ok(())
    }

    /// A hazard stops nothing: the results are still those of one order that the edges allow.
    fn track(&mut self, id: StepId, footprint: &Footprint, machine: &Machine) {
        let first_accesses = std::mem::take(&mut self.processor.first_accesses);
        if let Some(queueing) = self.queueing.as_mut().filter(|_| self.sanitize != Sanitize::Off) {
            let actor = Actor::new(queueing.stream, &self.script, id, first_accesses);
            let races = queueing.scheduler.history.lock().check(actor, &mut queueing.clock, footprint, machine);
            self.errors.extend(races.into_iter().filter_map(|race| self.sanitize.report(race).err()));
        }
        if self.stack.iter().any(|frame| frame.unfused.is_some()) {
            return;
        }
        if let Some(Err(hazard)) =
            self.tracker.as_mut().map(|tracker| tracker.check(&self.script, &self.stack, footprint, machine))
        {
            self.errors.push(hazard);
            self.tracker = None;
        }
    }
}
