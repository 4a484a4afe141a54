//! A graph lowered for running: validated, with its own scratch memory and conditions.
//!
//! A plan keeps its graph's shape. The graph, each body and each *use* of a child graph is one
//! [`Subplan`], so a graph embedded twice gets two sets of steps, scratch and conditions.

mod checks;
mod collectives;
mod diff;
mod lifetimes;
mod lower;
mod resolve;
mod scratch;
mod trace;

use std::collections::{HashMap, HashSet};
use std::ops::{Index, IndexMut};

pub use diff::Mismatch;
pub(crate) use resolve::Resolver;
use smallvec::{SmallVec, smallvec};
pub use trace::Trace;

use crate::graph::reachability::Topology;
use crate::graph::{NodeId, NodeMeta};
use crate::memory::GrowingMemory;
use crate::op::{Buffers, ConditionalKind, Foreign, Kind, Launch, Predicate, Rewrite, Work};
use crate::{Buffer, DType, Device, Name, Number, Placement, Result};

#[derive(Clone, Default)]
pub struct Plan {
    /// The graph itself first. A subplan comes before those nested in it.
    pub subplans: Vec<Subplan>,
    /// The value that each condition takes at the start of a launch.
    pub condition_defaults: Vec<u32>,
    pub(crate) device: Option<Device>,
    /// Whether its work must run there, as all does but copies and waits between devices.
    is_tied: bool,
    /// The revision of the graph that was lowered.
    pub(crate) revision: u64,
    pub(crate) arena: Option<Buffer>,
}

#[derive(Clone, Default)]
pub struct Subplan {
    /// In the order of the nodes' ids.
    pub steps: Vec<Step>,
    /// Indices of the steps, each after all that it depends on. An optimized plan leaves out joins that it does not
    /// need.
    pub order: Vec<u32>,
    /// The kernels whose one edge, from another kernel, is programmatic. Each runs as its `pdl_function`.
    pub dependent_launches: HashSet<u32>,
    /// For each step that is a fused kernel, the steps that it stands in for, in order. Those are not in `order`.
    pub fusions: HashMap<u32, Vec<u32>>,
    /// Its steps are active kernels with no edges, which run best if each starts once the one before in `order` has
    /// begun.
    pub has_launch_order: bool,
    /// The identity of the graph that it came from.
    pub(crate) graph: u64,
    /// The step that holds it.
    pub parent: Option<StepId>,
    /// This subplan's own copy of each scratch allocation, by the id of the graph's.
    scratch: HashMap<u64, Buffer>,
    /// The index of each condition that this subplan or its bodies test, by the id of the graph's.
    conditions: HashMap<u64, usize>,
    layout: scratch::Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StepId {
    pub subplan: u32,
    pub index: u32,
}

#[derive(Clone)]
pub struct Step {
    pub action: Action,
    /// Indices in the same subplan, ascending.
    pub after: SmallVec<[u32; 4]>,
    pub is_enabled: bool,
    pub node: NodeId,
    pub kind: &'static Kind,
    pub meta: NodeMeta,
}

#[derive(Clone)]
pub enum Action {
    Work(Work),
    /// Runs a subplan.
    Child(u32),
    /// Runs one of some subplans, or one subplan again and again.
    Branch {
        kind: ConditionalKind,
        predicate: Predicate,
        bodies: Vec<u32>,
    },
    /// Adds the device's time in nanoseconds to a `uint64`, which wraps.
    Clock(Buffer),
    /// Only orders other steps. The user asked for a node.
    Empty,
    /// Only orders other steps, and needs no node.
    Join,
}

impl Action {
    pub fn buffers(&self) -> Buffers<'_> {
        match self {
            Self::Work(work) => work.op().buffers(),
            Self::Branch { predicate: Predicate::Buffer(it), .. } | Self::Clock(it) => smallvec![it],
            _ => Buffers::new(),
        }
    }

    pub fn nested(&self) -> &[u32] {
        match self {
            Self::Child(subplan) => std::slice::from_ref(subplan),
            Self::Branch { bodies, .. } => bodies,
            _ => &[],
        }
    }

    /// Whether a back end would do just the same for both. Nested subplans are not compared.
    pub(crate) fn runs_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Work(ours), Self::Work(theirs)) => ours.op().runs_as(theirs),
            (Self::Branch { predicate: ours, .. }, Self::Branch { predicate: theirs, .. }) => ours == theirs,
            (Self::Child(_), Self::Child(_)) | (Self::Empty, Self::Empty) | (Self::Join, Self::Join) => true,
            _ => false,
        }
    }

    /// Each use of a param, with its value.
    pub(crate) fn params(&self) -> impl Iterator<Item = (Name, Number)> {
        let scalars = self.work().map(|work| work.op().scalars()).unwrap_or_default();
        scalars.into_iter().filter_map(|scalar| Some((scalar.param?, scalar.number)))
    }

    pub fn work(&self) -> Option<&Work> {
        if let Self::Work(work) = self { Some(work) } else { None }
    }

    pub fn launch(&self) -> Option<&Launch> {
        if let Self::Work(Work::Launch(launch)) = self { Some(launch) } else { None }
    }

    pub(crate) fn foreign(&self) -> Option<&Foreign> {
        if let Self::Work(Work::Foreign(foreign)) = self { Some(foreign) } else { None }
    }

    /// `None` if nothing was replaced.
    pub(crate) fn rewrite(&self, with: &mut impl Rewrite) -> Result<Option<Self>> {
        Ok(match self {
            Self::Work(work) => work.rewrite(with)?.map(Self::Work),
            Self::Branch { kind, predicate, bodies } => {
                let predicate = match predicate {
                    Predicate::Buffer(buffer) => with.buffer(buffer)?.map(Predicate::Buffer),
                    Predicate::Condition(condition) => with.condition(condition)?.map(Predicate::Condition),
                };
                predicate.map(|predicate| Self::Branch { kind: *kind, predicate, bodies: bodies.clone() })
            }
            _ => None,
        })
    }
}

impl Step {
    /// Whether a replay does anything for it.
    pub fn is_active(&self) -> bool {
        self.is_enabled && !self.action.work().is_some_and(|work| work.op().is_empty())
    }

    pub fn describe(&self) -> String {
        self.meta.describe(self.node)
    }
}

impl Plan {
    pub fn steps(&self) -> impl Iterator<Item = (StepId, &Step)> {
        let subplans = (0..).zip(&self.subplans);
        subplans.flat_map(|(subplan, Subplan { steps, .. })| {
            (0..).zip(steps).map(move |(index, step)| (StepId { subplan, index }, step))
        })
    }

    /// The program of each launch.
    pub fn programs(&self) -> impl Iterator<Item = &crate::Program> {
        self.steps().filter_map(|(_, step)| Some(step.action.launch()?.kernel().program()))
    }

    pub(crate) fn step_count(&self) -> usize {
        self.subplans.iter().map(|subplan| subplan.steps.len()).sum()
    }

    /// The steps that may have a param, scratch memory or a Condition.
    pub(crate) fn steps_with_placeholders(&self) -> impl Iterator<Item = (StepId, &Step)> {
        self.steps().filter(|(_, step)| step.action.work().is_none_or(|work| work.op().has_placeholders()))
    }

    /// Its graph's own nodes, with those inside foreign work.
    pub(crate) fn node_count(&self) -> usize {
        self.subplans[0].steps.iter().map(|step| step.action.foreign().map_or(1, |it| it.kinds().len())).sum()
    }

    pub(crate) fn has_scratch(&self) -> bool {
        self.subplans[0].layout.bytes > 0
    }

    /// Gives the scratch buffers their memory, from `spare` if that is large enough.
    pub(crate) fn allocate_scratch(&mut self, device: Device, spare: Option<&Buffer>) -> Result<()> {
        let bytes = self.subplans[0].layout.bytes;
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

    /// The same from memory that other plans use too.
    pub(crate) fn share_scratch(&mut self, device: Device, memory: &GrowingMemory) -> Result<()> {
        let arena = self.has_scratch().then(|| memory.first(self.subplans[0].layout.bytes)).transpose()?;
        self.allocate_scratch(device, arena.as_ref())
    }

    /// Looks for a race without changing any buffer. `fallback` is the device for a graph that names none.
    pub fn check_races(mut self, fallback: Device) -> Result<Option<String>> {
        let device = self.device.unwrap_or(fallback);
        self.allocate_scratch(device, None)?;
        device.backend().check_races(&self)
    }

    /// `step`, and the steps that hold its subplan, from the inside out.
    pub(crate) fn lineage(&self, step: StepId) -> impl Iterator<Item = StepId> {
        std::iter::successors(Some(step), |step| self.subplans[step.subplan as usize].parent)
    }
}

impl Topology for Subplan {
    fn node_count(&self) -> usize {
        self.steps.len()
    }

    fn order(&self) -> &[u32] {
        &self.order
    }

    fn dependencies(&self, index: u32) -> &[u32] {
        &self.steps[index as usize].after
    }
}

impl Index<StepId> for Plan {
    type Output = Step;

    fn index(&self, id: StepId) -> &Step {
        &self.subplans[id.subplan as usize].steps[id.index as usize]
    }
}

impl IndexMut<StepId> for Plan {
    fn index_mut(&mut self, id: StepId) -> &mut Step {
        &mut self.subplans[id.subplan as usize].steps[id.index as usize]
    }
}
