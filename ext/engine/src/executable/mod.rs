//! Executables: instantiating and launching here, and each way to change one in a file of its own.

mod build;
mod export;
mod lookup;
mod optimize;
mod params;
mod profile;
mod rebind;
mod replace_plan;
mod update_node;
mod users;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use build::{Built, UPLOAD, build, check_flags, interruptibly};
pub use export::Export;
use optimize::load_pdl_variants;
use parking_lot::Mutex;
pub use profile::Timing;
pub use replace_plan::Outcome;

use crate::backend::Handle;
use crate::graph::NODE_BYTES;
use crate::host::{Block, BlockSet};
use crate::op::Predicate;
use crate::passes::{Report, Schedule};
use crate::plan::{Action, Plan};
use crate::queue::{PlanResources, SharedScratch, before_collectives, drain_releases, retry_after_gc};
use crate::release::Deferred;
use crate::{Caller, Device, Fence, Graph, Name, Number, Result, ScratchPool, Stream, communicator};

/// Launches queued between looks for an interrupt.
const BATCH: u64 = 256;
/// Resources are gathered again once one step in this many has changed, so each change pays for that many steps.
const STEPS_PER_CHANGE: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Optimization {
    None,
    Edges,
    EdgesAndFusion,
}

pub struct Executable {
    pub device: Device,
    is_optimized: bool,
    /// About the host memory that it took when it was made.
    pub host_bytes: usize,
    /// These four are changed under the lock of `state`, and read without it.
    launches: AtomicU64,
    node_count: AtomicUsize,
    has_blocks: AtomicBool,
    blocks: Mutex<BlockSet>,
    /// Held across back-end calls.
    state: Mutex<State>,
}

struct State {
    device: Device,
    flags: u64,
    plan: Plan,
    built: Arc<Deferred<Built>>,
    /// A change failed halfway, so `built` no longer matches `plan` and must not be launched.
    is_stale: bool,
    resources: Arc<PlanResources>,
    /// The steps that have come to use other things since `resources` was gathered. It must be 0 for a launch.
    ungathered: usize,
    step_count: usize,
    /// The stream and the number of the latest launch.
    last: Option<(Stream, u64)>,
    pool: Option<Arc<SharedScratch>>,
    params: params::Params,
    lookup: lookup::Lookup,
    /// Built when it is first needed.
    users: Option<users::Users>,
}

impl Executable {
    /// `fallback` is the device for a graph that names none.
    pub fn instantiate<C: Caller>(
        caller: &C,
        graph: &Graph,
        fallback: Device,
        flags: u64,
        optimization: Optimization,
        pool: Option<&ScratchPool>,
    ) -> Result<Self, C::Error> {
        retry_after_gc(caller, || {
            let mut plan = Plan::lower(graph)?;
            let (revision, device) = (plan.revision, *plan.device.get_or_insert(fallback));
            check_flags(flags, &plan)?;
            let pool = pool.map(|pool| pool.on(device));
            if plan.has_scratch() {
                caller.without_gvl(|| {
                    if optimization != Optimization::None {
                        plan.separate_workspaces();
                    }
                    match &pool {
                        Some(pool) => plan.share_scratch(device, &pool.memory),
                        None => plan.allocate_scratch(device, None),
                    }
                })?;
            }
            let (plan, schedule) = match optimization {
                Optimization::None => (plan, None),
                _ => optimize::schedule(caller, plan, optimization == Optimization::EdgesAndFusion)
                    .map(|(plan, schedule)| (plan, Some(schedule)))?,
            };
            let executable = interruptibly(caller, plan, move |plan| Self::new(plan, device, flags, schedule, pool))?;
            graph.note_instantiated(revision);
            Ok(executable)
        })
    }

    fn new(
        plan: Plan,
        device: Device,
        flags: u64,
        schedule: Option<Schedule>,
        pool: Option<Arc<SharedScratch>>,
    ) -> Result<Self> {
        // The plan is in the processor's cache now, and will not be once the driver has run.
        let (resources, params, node_count) =
            (PlanResources::new(&plan), params::Params::new(&plan), plan.node_count());
        let (is_optimized, built) = (schedule.is_some(), build(device, &plan, flags, schedule)?);
        let mut state = State {
            device,
            flags,
            resources: resources.with(built.clone()),
            ungathered: 0,
            step_count: plan.step_count(),
            params,
            plan,
            built,
            is_stale: false,
            last: None,
            pool,
            lookup: lookup::Lookup::default(),
            users: None,
        };
        if flags & UPLOAD != 0 {
            state.upload(Stream::default_of(device)?)?;
        }
        let host_bytes = state.step_count * (NODE_BYTES + device.backend().instance_step_bytes());
        let (launches, has_blocks, blocks) = Default::default();
        let (node_count, state) = (node_count.into(), Mutex::new(state));
        let executable = Self { device, is_optimized, host_bytes, launches, node_count, has_blocks, blocks, state };
        executable.note_blocks(&executable.state.lock());
        Ok(executable)
    }

    /// Updates what is known of its host blocks without the lock. Call when it has a new plan.
    fn note_blocks(&self, state: &State) {
        self.has_blocks.store(!state.resources.calls.is_empty(), Ordering::Relaxed);
        self.blocks.lock().replace(state.resources.blocks());
    }

    fn with_state<C: Caller, T>(
        &self,
        caller: &C,
        using: impl FnOnce(&mut State) -> Result<T> + Send,
    ) -> Result<T, C::Error> {
        caller.without_gvl_if_blocking(|| using(&mut self.state.lock()))
    }

    /// For a change that may drop the last use of something.
    fn change<C: Caller>(
        &self,
        caller: &C,
        changing: impl FnOnce(&mut State) -> Result<()> + Send,
    ) -> Result<(), C::Error> {
        drain_releases(caller)?;
        self.with_state(caller, changing)?;
        self.fuse_more(caller)
    }

    pub fn launch_count(&self) -> u64 {
        self.launches.load(Ordering::Relaxed)
    }

    pub fn node_count(&self) -> usize {
        self.node_count.load(Ordering::Relaxed)
    }

    /// For the garbage collector; see `BlockSet::each_root`.
    pub fn each_root(&self, is_in_use: bool, visit: impl FnMut(Block)) {
        self.blocks.lock().each_root(is_in_use, visit);
    }

    pub fn handle<C: Caller>(&self, caller: &C) -> Result<Handle, C::Error> {
        self.with_state(caller, |state| Ok(state.built.instance.handle()))
    }

    /// One for each subplan; `None` if it is not optimized.
    pub fn report<C: Caller>(&self, caller: &C) -> Result<Option<Vec<Report>>, C::Error> {
        caller.without_gvl(|| {
            let state = self.state.lock();
            Ok(state.built.schedule.as_ref().map(|schedule| schedule.report(&state.plan)))
        })
    }

    /// Each batch sets `params` again, so another thread's `set` cannot reach these launches.
    pub fn launch<C: Caller>(
        &self,
        caller: &C,
        stream: &Stream,
        mut times: u64,
        params: &[(Name, Number)],
    ) -> Result<(), C::Error> {
        loop {
            stream.wait_for_room(caller)?;
            if communicator::is_any_alive() {
                before_collectives(caller, self.device)?;
            }
            times -= if self.has_blocks.load(Ordering::Relaxed) {
                // The driver may hold up each launch until an earlier host block has run.
                caller.start_dispatcher()?;
                caller.without_gvl(|| self.launch_batch(stream, times.min(1), params))?
            } else {
                caller.without_gvl_if_blocking(|| self.launch_batch(stream, times.min(BATCH), params))?
            };
            if times == 0 {
                return Ok(());
            }
            caller.check_interrupts()?;
        }
    }

    /// Queues up to `times` launches, as many as the stream has room for, and returns how many.
    fn launch_batch(&self, stream: &Stream, times: u64, params: &[(Name, Number)]) -> Result<u64> {
        self.device.expect("the executable", stream.device(), "the stream")?;
        let (state, mut queued) = (&mut *self.state.lock(), 0);
        if !params.is_empty() {
            state.set(params)?;
        }
        if times > 0 {
            state.submit(stream, |state| {
                let (number, count) = stream.replay(state.built.instance.as_ref(), &state.resources, times)?;
                queued = count;
                Ok(number)
            })?;
            self.launches.store(self.launch_count() + queued, Ordering::Relaxed);
        }
        Ok(queued)
    }

    pub fn upload<C: Caller>(&self, caller: &C, stream: &Stream) -> Result<(), C::Error> {
        self.device.expect("the executable", stream.device(), "the stream")?;
        stream.wait_for_room(caller)?;
        caller.without_gvl(|| self.state.lock().upload(stream))
    }

    /// Waits for the launches that have been queued so far.
    pub fn synchronize<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        let latest = |(stream, number): &(Stream, u64)| Fence::at(stream, *number);
        Fence::wait_for(caller, || Ok(self.state.lock().last.as_ref().map(latest).unwrap_or_default()))
    }
}

impl State {
    /// Queues something after the latest launch of this executable, or of any in its pool, whichever stream that was
    /// on.
    fn submit(&mut self, stream: &Stream, queue: impl FnOnce(&Self) -> Result<u64>) -> Result<()> {
        if self.is_stale {
            self.rebuild().or_else(|error| if self.resynchronize() { Ok(()) } else { Err(error) })?;
        }
        if self.ungathered > 0 {
            self.gather_resources();
        }
        let queued = match &self.pool {
            Some(pool) => pool.in_turn(stream, || queue(self))?,
            None => stream.follow_last(self.last.as_ref()).and_then(|()| queue(self))?,
        };
        stream.note_last(&mut self.last, queued);
        Ok(())
    }

    fn upload(&mut self, stream: &Stream) -> Result<()> {
        self.submit(stream, |state| stream.upload(state.built.instance.as_ref(), &state.resources))
    }

    fn users(&mut self) -> &users::Users {
        self.users.get_or_insert_with(|| users::Users::new(&self.plan))
    }

    fn rebuild(&mut self) -> Result<()> {
        let schedule = self.built.restrictions().map(|restrictions| Schedule::derive(&self.plan, restrictions));
        build(self.device, &self.plan, self.flags, schedule).map(|built| self.adopt(built))
    }

    fn adopt(&mut self, built: Arc<Deferred<Built>>) {
        (self.built, self.is_stale) = (built, false);
        self.gather_resources();
    }

    /// Undoes a half-made change by giving the instance every step again, for a plan that cannot be built twice.
    #[cold]
    fn resynchronize(&mut self) -> bool {
        let is_settable =
            |action: &Action| !matches!(action, Action::Branch { predicate: Predicate::Condition(_), .. });
        let steps = self.plan.steps().filter(|(_, step)| is_settable(&step.action));
        self.is_stale = !self.built.change(&self.plan, steps.map(|(id, _)| (id, false)));
        !self.is_stale
    }

    /// Launches already queued keep the resources that they were queued with.
    fn gather_resources(&mut self) {
        self.resources = PlanResources::new(&self.plan).with(self.built.clone());
        (self.ungathered, self.step_count) = (0, self.plan.step_count());
    }

    /// The plan keeps what the changed steps use now. What they used before is let go by the next launch at the latest.
    fn outdate_resources(&mut self, changed_steps: usize) {
        self.ungathered += changed_steps;
        if self.ungathered * STEPS_PER_CHANGE >= self.step_count {
            self.gather_resources();
        }
    }
}
