//! Executables: instantiating and launching here, and each way to change one in a file of its own.

mod build;
mod change;
mod dial;
mod export;
mod lookup;
mod params;
mod profile;
mod rebind;
mod update;
mod users;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use build::{Built, build};
pub use export::Export;
pub use lookup::Trace;
use parking_lot::{Mutex, MutexGuard};
pub use profile::{Profiler, Timing};
pub use update::Outcome;

use crate::backend::Handle;
use crate::graph::Test;
use crate::optimize::{Caution, Report};
use crate::plan::{Action, Plan};
use crate::queue::Holdings;
use crate::queue::host::Block;
use crate::release::Deferred;
use crate::work::Name;
use crate::{Device, Fence, Graph, Number, Result, Stream};

const AUTO_FREE: u64 = 1;
const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;
const ALL_FLAGS: u64 = 15;
/// Holdings are gathered again once one step in this many has changed, so each change pays for that many steps.
const STEPS_PER_CHANGE: usize = 64;

pub struct Executable {
    device: Device,
    is_optimized: bool,
    launches: AtomicU64,
    node_count: AtomicUsize,
    blocks: Blocks,
    has_blocks: AtomicBool,
    /// Held across back-end calls. Whatever reads the plan or changes the instance takes it by [`Self::state`].
    state: Mutex<State>,
}

/// An executable's host blocks in the order of their steps, behind a lock of their own that a garbage collector can take.
pub type Blocks = Arc<Mutex<Vec<Block>>>;

struct State {
    device: Device,
    flags: u64,
    plan: Plan,
    built: Arc<Deferred<Built>>,
    /// A change failed halfway, so `built` no longer matches `plan` and must not be launched.
    is_stale: bool,
    holdings: Arc<Holdings>,
    /// The steps that have come to use other things since `holdings` was gathered. It must be 0 for a launch.
    ungathered: usize,
    step_count: usize,
    /// The stream and the number of the latest launch.
    last: Option<(Stream, u64)>,
    params: params::Params,
    /// While there is one, `plan` and `params` may have an older value for its param.
    dial: Option<dial::Dial>,
    /// The param that was last set by itself.
    last_set: Option<Name>,
    lookup: lookup::Lookup,
    /// Built when it is first needed.
    users: Option<users::Users>,
}

impl Executable {
    /// `plan` is `graph` lowered. `fallback` is the device for a graph that names none.
    pub fn new(graph: &Graph, mut plan: Plan, fallback: Device, flags: u64, optimize: bool) -> Result<Self> {
        check_flags(flags, &plan)?;
        let device = *plan.device.get_or_insert(fallback);
        plan.allocate_scratch(device, None)?;
        let built = build(device, &plan, flags, optimize.then(Caution::default))?;
        let holdings = Arc::new(Holdings::new(&plan, Some(built.clone())));
        let (params, lookup) = (params::Params::new(&plan), lookup::Lookup::default());
        let (revision, node_count) = (plan.revision, plan.node_count().into());
        let (blocks, has_blocks) = (Arc::new(Mutex::new(holdings.blocks())), (!holdings.calls.is_empty()).into());
        let state = State {
            device,
            flags,
            ungathered: 0,
            step_count: plan.step_count(),
            plan,
            built,
            is_stale: false,
            holdings,
            last: None,
            params,
            dial: None,
            last_set: None,
            lookup,
            users: None,
        };
        let (launches, state) = (AtomicU64::new(0), Mutex::new(state));
        let executable = Self { device, is_optimized: optimize, launches, node_count, blocks, has_blocks, state };
        if flags & UPLOAD != 0 {
            executable.upload(device.default_stream()?)?;
        }
        graph.note_instantiated(revision);
        Ok(executable)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.put_dial_away();
        state
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    pub fn is_optimized(&self) -> bool {
        self.is_optimized
    }

    pub fn launch_count(&self) -> u64 {
        self.launches.load(Ordering::Relaxed)
    }

    pub fn node_count(&self) -> usize {
        self.node_count.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn has_blocks(&self) -> bool {
        self.has_blocks.load(Ordering::Relaxed)
    }

    pub fn blocks(&self) -> &Blocks {
        &self.blocks
    }

    pub fn handle(&self) -> Handle {
        self.state.lock().built.instance.handle()
    }

    /// One for each level; `None` if it is not optimized.
    pub fn report(&self) -> Option<Vec<Report>> {
        let state = self.state();
        state.built.schedule.as_ref().map(|schedule| schedule.report(&state.plan))
    }

    /// Sets `params`, then queues up to `times` launches, stopping when the stream is full.
    /// Returns how many it queued.
    pub fn launch(&self, stream: &Stream, times: u64, params: &[(Name, Number)]) -> Result<u64> {
        self.device.expect("the executable", stream.device(), "the stream")?;
        let mut state = self.state.lock();
        if !params.is_empty() {
            state.set(params)?;
        }
        let mut queued = 0;
        while queued < times && (queued == 0 || !stream.is_full()) {
            state.submit(stream, |state| {
                let (number, count) = stream.launch(state.built.instance.as_ref(), &state.holdings, times - queued)?;
                self.launches.fetch_add(count, Ordering::Relaxed);
                queued += count;
                Ok(number)
            })?;
        }
        Ok(queued)
    }

    /// One [`Self::launch`], with no lock taken. No other thread may be in the engine.
    #[inline(always)]
    pub fn replay(&mut self, stream: &Stream) -> Result<()> {
        match self.state.get_mut() {
            State { last: Some((last, number)), is_stale: false, ungathered: 0, built, holdings, .. }
                if last.is(stream) =>
            {
                *number = stream.replay(built.instance.as_ref(), holdings)?;
                *self.launches.get_mut() += 1;
                Ok(())
            }
            _ => self.launch(stream, 1, &[]).map(drop),
        }
    }

    pub fn upload(&self, stream: &Stream) -> Result<()> {
        self.device.expect("the executable", stream.device(), "the stream")?;
        self.state.lock().submit(stream, |state| stream.upload(state.built.instance.as_ref(), &state.holdings))
    }

    /// The launches that have been queued so far.
    pub fn fence(&self) -> Fence {
        self.state.lock().last.as_ref().map(|(stream, number)| Fence::at(stream, *number)).unwrap_or_default()
    }
}

impl State {
    /// Queues something after this executable's latest launch, whichever stream that was on.
    #[inline]
    fn submit(&mut self, stream: &Stream, queue: impl FnOnce(&Self) -> Result<u64>) -> Result<()> {
        if self.is_stale {
            self.rebuild().or_else(|error| if self.resynchronize() { Ok(()) } else { Err(error) })?;
        }
        if self.ungathered > 0 {
            self.gather_holdings();
        }
        if let Some((other, number)) = self.last.as_ref().filter(|(last, _)| !last.is(stream)) {
            stream.follow(other, *number)?;
        }
        let queued = queue(self)?;
        match &mut self.last {
            Some((last, number)) if last.is(stream) => *number = queued,
            last => *last = Some((stream.clone(), queued)),
        }
        Ok(())
    }

    fn users(&mut self) -> &users::Users {
        self.users.get_or_insert_with(|| users::Users::new(&self.plan))
    }

    fn rebuild(&mut self) -> Result<()> {
        self.built = build(self.device, &self.plan, self.flags, self.built.caution())?;
        self.is_stale = false;
        self.gather_holdings();
        Ok(())
    }

    /// Undoes a half-made change by giving the instance every step again, for a plan that cannot be built twice.
    #[cold]
    fn resynchronize(&mut self) -> bool {
        let is_settable = |action: &Action| !matches!(action, Action::Branch { test: Test::Condition(_), .. });
        let mut steps = self.plan.steps().filter(|(_, step)| is_settable(&step.action));
        self.is_stale = !steps.all(|(id, step)| self.built.change(id, step, false));
        !self.is_stale
    }

    /// Launches already queued keep the holdings that they were queued with.
    fn gather_holdings(&mut self) {
        self.holdings = Arc::new(Holdings::new(&self.plan, Some(self.built.clone())));
        (self.ungathered, self.step_count) = (0, self.plan.step_count());
    }

    /// The plan keeps what the changed steps use now. What they used before is let go by the next launch at the latest.
    fn outdate_holdings(&mut self, changed_steps: usize) {
        self.ungathered += changed_steps;
        if self.ungathered * STEPS_PER_CHANGE >= self.step_count {
            self.gather_holdings();
        }
    }
}

fn check_flags(flags: u64, plan: &Plan) -> Result<()> {
    if flags > ALL_FLAGS {
        bail!(
            Argument,
            "flags: {flags} is not a sum of 1 (auto free), 2 (upload), 4 (device launch) and 8 (node priority)"
        );
    }
    if flags & DEVICE_LAUNCH == 0 {
        return Ok(());
    }
    if flags & AUTO_FREE != 0 {
        bail!(Argument, "flags 1 (auto free) and 4 (device launch) cannot be combined");
    }
    let is_fit =
        |step: &crate::plan::Step| step.kind.is_plain_work() || matches!(step.action, Action::Child(_) | Action::Join);
    if let Some((_, step)) = plan.steps().find(|(_, step)| !is_fit(step)) {
        bail!(Argument, "flag 4 (device launch) allows only kernels, copies and memsets, not {}", step.describe());
    }
    if !plan.steps().any(|(_, step)| step.action.work().is_some_and(|work| !work.is_empty())) {
        bail!(Argument, "flag 4 (device launch) needs a graph with some work in it");
    }
    Ok(())
}
