//! A graph lowered for running: validated, with its own scratch memory and conditions.
//!
//! A plan keeps its graph's shape. The graph, each body and each *use* of a child graph is one
//! [`Level`], so a graph embedded twice gets two sets of steps, scratch and conditions.

mod diff;
mod lanes;
mod lifetimes;
mod lower;
mod portability;
mod reachability;
mod resolve;
mod scratch;

use std::collections::{HashMap, HashSet};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

pub use diff::{Mismatch, Reason};
pub use reachability::Reachability;
pub(crate) use resolve::Resolver;
use smallvec::SmallVec;

use crate::foreign::Foreign;
use crate::graph::{Flow, Kind, NodeId, Note, Test};
use crate::queue::host;
use crate::work::{Launch, Name, Rewrite, Work};
use crate::{Buffer, DType, Device, Event, Number, Placement, Result};

#[derive(Clone, Default)]
pub struct Plan {
    /// The graph itself first. A level comes before those nested in it.
    pub levels: Vec<Level>,
    /// The value that each condition takes at the start of a launch.
    pub condition_defaults: Vec<u32>,
    pub(crate) device: Option<Device>,
    /// The revision of the graph that was lowered.
    pub(crate) revision: u64,
    arena: Option<Buffer>,
}

#[derive(Clone, Default)]
pub struct Level {
    /// In the order of the nodes' ids.
    pub steps: Vec<Step>,
    /// Indices of the steps, each after all that it depends on. An optimized plan leaves out joins that it does not need.
    pub order: Vec<u32>,
    /// The kernels whose one edge, from another kernel, is programmatic. Each runs as its `waiting_function`.
    pub waiting: HashSet<u32>,
    /// Its steps are active kernels with no edges, which run best if each starts once the one before in `order` has begun.
    pub is_abreast: bool,
    /// The identity of the graph that it came from.
    pub(crate) graph: u64,
    /// The step that holds it.
    pub parent: Option<StepId>,
    /// This level's own copy of each scratch allocation, by the id of the graph's.
    scratch: HashMap<u64, Buffer>,
    /// The index of each condition that this level or its bodies test, by the id of the graph's.
    conditions: HashMap<u64, usize>,
    layout: scratch::Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId {
    pub level: u32,
    pub index: u32,
}

#[derive(Clone)]
pub struct Step {
    pub action: Action,
    /// Indices in the same level, ascending.
    pub after: SmallVec<[u32; 4]>,
    pub is_enabled: bool,
    pub node: NodeId,
    pub kind: Kind,
    pub note: Note,
}

#[derive(Clone)]
pub enum Action {
    Work(Work),
    Host(host::Call),
    Foreign(Arc<Foreign>),
    Record(Event),
    Wait(Event),
    /// Runs a level.
    Child(u32),
    /// Runs one of some levels, or one level again and again.
    Branch {
        flow: Flow,
        test: Test,
        bodies: Vec<u32>,
    },
    /// Adds the device's time in nanoseconds to a `uint64`, or subtracts it.
    Clock {
        total: Buffer,
        subtract: bool,
    },
    /// Only orders other steps. The user asked for a node.
    Empty,
    /// Only orders other steps, and needs no node.
    Join,
}

impl Action {
    pub(crate) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        let (work, others): (_, &[Buffer]) = match self {
            Self::Work(work) => (Some(work), &[]),
            Self::Foreign(foreign) => (None, foreign.buffers()),
            Self::Branch { test: Test::Buffer(buffer), .. } | Self::Clock { total: buffer, .. } => {
                (None, std::slice::from_ref(buffer))
            }
            _ => (None, &[]),
        };
        work.into_iter().flat_map(Work::buffers).chain(others)
    }

    pub(crate) fn nested(&self) -> &[u32] {
        match self {
            Self::Child(level) => std::slice::from_ref(level),
            Self::Branch { bodies, .. } => bodies,
            _ => &[],
        }
    }

    /// Whether a back end would do just the same for both. Nested levels are not compared.
    #[inline]
    pub(crate) fn runs_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Work(ours), Self::Work(theirs)) => ours.runs_as(theirs),
            (Self::Foreign(ours), Self::Foreign(theirs)) => ours.id() == theirs.id(),
            (Self::Branch { test: ours, .. }, Self::Branch { test: theirs, .. }) => ours == theirs,
            (Self::Child(_), Self::Child(_)) | (Self::Empty, Self::Empty) | (Self::Join, Self::Join) => true,
            _ => false,
        }
    }

    /// Each use of a param, with its value.
    pub(crate) fn params(&self) -> impl Iterator<Item = (Name, Number)> {
        self.work().into_iter().flat_map(Work::params)
    }

    #[inline]
    pub fn work(&self) -> Option<&Work> {
        if let Self::Work(work) = self { Some(work) } else { None }
    }

    pub fn launch(&self) -> Option<&Launch> {
        if let Self::Work(Work::Launch(launch)) = self { Some(launch) } else { None }
    }

    /// `None` if nothing was replaced.
    pub(crate) fn rewrite(&self, with: &mut impl Rewrite) -> Result<Option<Self>> {
        Ok(match self {
            Self::Work(work) => work.rewrite(with)?.map(Self::Work),
            Self::Branch { flow, test, bodies } => {
                let test = match test {
                    Test::Buffer(buffer) => with.buffer(buffer)?.map(Test::Buffer),
                    Test::Condition(condition) => with.condition(condition)?.map(Test::Condition),
                };
                test.map(|test| Self::Branch { flow: *flow, test, bodies: bodies.clone() })
            }
            _ => None,
        })
    }
}

impl Step {
    /// Whether a launch does anything for it.
    pub fn is_active(&self) -> bool {
        self.is_enabled && !self.action.work().is_some_and(Work::is_empty)
    }

    pub fn describe(&self) -> String {
        self.note.describe(self.node)
    }
}

impl Plan {
    pub fn steps(&self) -> impl Iterator<Item = (StepId, &Step)> {
        let levels = (0..).zip(&self.levels);
        levels.flat_map(|(level, Level { steps, .. })| {
            (0..).zip(steps).map(move |(index, step)| (StepId { level, index }, step))
        })
    }

    /// The program of each launch.
    pub fn programs(&self) -> impl Iterator<Item = &crate::Program> {
        self.levels
            .iter()
            .flat_map(|level| &level.steps)
            .filter_map(|step| Some(step.action.launch()?.kernel().program()))
    }

    pub fn step_count(&self) -> usize {
        self.levels.iter().map(|level| level.steps.len()).sum()
    }

    /// The steps that may have a param, scratch memory or a Condition.
    pub(crate) fn steps_with_placeholders(&self) -> impl Iterator<Item = (StepId, &Step)> {
        self.steps().filter(|(_, step)| step.action.work().is_none_or(Work::has_placeholders))
    }

    /// Its graph's own nodes, with those inside foreign work.
    pub(crate) fn node_count(&self) -> usize {
        let weight = |step: &Step| if let Action::Foreign(foreign) = &step.action { foreign.kinds().len() } else { 1 };
        self.levels[0].steps.iter().map(weight).sum()
    }

    pub(crate) fn arena(&self) -> Option<&Buffer> {
        self.arena.as_ref()
    }

    /// Gives the scratch buffers their memory, from `spare` if that is large enough.
    pub(crate) fn allocate_scratch(&mut self, device: Device, spare: Option<&Buffer>) -> Result<()> {
        let bytes = self.levels[0].layout.bytes;
        if bytes == 0 {
            return Ok(());
        }
        let arena = match spare.filter(|spare| spare.length() >= bytes) {
            Some(spare) => spare.clone(),
            None => Buffer::allocate(device, bytes, DType::U8, Placement::Device, false)?,
        };
        scratch::bind(self, &arena)?;
        self.arena = Some(arena);
        Ok(())
    }

    /// Looks for a race without changing any buffer. `fallback` is the device for a graph that names none.
    pub fn rehearse(mut self, fallback: Device) -> Result<Option<String>> {
        let device = self.device.unwrap_or(fallback);
        self.allocate_scratch(device, None)?;
        device.backend().rehearse(&self)
    }

    /// `step`, and the steps that hold its level, from the inside out.
    pub(crate) fn lineage(&self, step: StepId) -> impl Iterator<Item = StepId> {
        std::iter::successors(Some(step), |step| self.levels[step.level as usize].parent)
    }
}

impl Index<StepId> for Plan {
    type Output = Step;

    #[inline]
    fn index(&self, id: StepId) -> &Step {
        &self.levels[id.level as usize].steps[id.index as usize]
    }
}

impl IndexMut<StepId> for Plan {
    #[inline(always)]
    fn index_mut(&mut self, id: StepId) -> &mut Step {
        &mut self.levels[id.level as usize].steps[id.index as usize]
    }
}
