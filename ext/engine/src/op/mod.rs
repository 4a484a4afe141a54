//! The kinds of work: what a stream can run, and a node of a graph can hold. Every value here has been validated.
//!
//! All that is particular to a kind is in its file, behind `Op`. The rest of the engine, and the binding, see its
//! keywords only as [`Settings`].

mod call;
mod collective;
mod effects;
mod event;
mod foreign;
mod gemm;
mod host;
mod launch;
mod memcpy;
mod memset;
mod placeholders;
mod rectangle;
mod settings;

pub(crate) use call::Call;
pub use collective::{Collective, Message, Reduction, Transfer, Verb};
pub(crate) use effects::{Apart, Barrier, Effects};
pub use event::EventOp;
pub use foreign::{Foreign, GraphShape};
pub use gemm::{Gemm, Product};
pub use launch::{Aggregate, Argument, Arguments, Key, Leaf, LeafRef, Path, Shape};
pub use launch::{ConfiguredKernel, Launch, LaunchDims, LaunchOptions, LaunchRef, Scheduling, Slice};
pub use memcpy::{Direction, Memcpy};
pub use memset::Memset;
pub use placeholders::{Condition, ConditionalKind, Param, Predicate, Scalar};
pub(crate) use settings::Rewrite;
pub use settings::{Extent, Keyword, Kind, Setting, Settings, Type};
use smallvec::SmallVec;
use triomphe::Arc;

use crate::{Buffer, Caller, Device, Name, Number, Result};

/// The kinds that a verb makes from its keywords alone, besides those of the collectives.
static KINDS: [&Kind; 5] = [&memcpy::KIND, &memset::KIND, &gemm::KIND, &event::RECORD, &event::WAIT];

#[derive(Clone, derive_more::From)]
pub enum Work {
    Launch(Arc<Launch>),
    Memcpy(Arc<Memcpy>),
    Memset(Arc<Memset>),
    Gemm(Arc<Gemm>),
    Collective(Arc<Collective>),
    Host(crate::host::Call),
    #[from(Foreign)]
    Foreign(Arc<Foreign>),
    Event(EventOp),
}

pub(crate) type Buffers<'a> = SmallVec<[&'a Buffer; 4]>;
pub(crate) type Scalars = SmallVec<[Scalar; 4]>;
/// Loads a library or connects to a rank, which can take long.
type Setup = Box<dyn FnOnce() -> Result<()> + Send>;

/// Why an executable cannot take on other work in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    NodeCount,
    Edges,
    NodeType,
    CopyDirection,
    Unsupported,
}

/// The reason, and what the old and the new work are like. Each ends a sentence that begins with a node's name.
pub(crate) type Difference = (Reason, String, String);

pub(crate) trait Op {
    fn kind(&self) -> &'static Kind;
    /// The device that it ties its graph or stream to, if any.
    fn device(&self) -> Option<Device>;

    /// For work between devices, which ties its graph to none: the one that the graph is on until other work does.
    fn default_device(&self) -> Option<Device> {
        None
    }

    /// What its verb was given.
    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// What its node's readers give.
    fn report(&self) -> Settings {
        self.settings()
    }

    /// This work with other values for some of its keywords, validated again.
    fn changed(&self, changes: Settings) -> Result<Work> {
        (self.kind().build)(self.settings().merged(changes))
    }

    /// All the memory that it may use.
    fn buffers(&self) -> Buffers<'_> {
        Buffers::new()
    }

    /// The numbers among its settings that a param can stand for.
    fn scalars(&self) -> Scalars {
        Scalars::new()
    }

    /// Whether it has a param, scratch memory or a Condition. Most work has none, and lowering skips it.
    fn has_placeholders(&self) -> bool {
        self.buffers().iter().any(|it| it.is_scratch()) || self.scalars().iter().any(|it| it.param.is_some())
    }

    /// Refuses what has meaning only inside a graph.
    fn check_direct(&self) -> Result<()> {
        self.buffers().into_iter().try_for_each(Buffer::check_real)
    }

    /// What to call it in a refusal, if a conditional's body cannot hold it.
    fn unfit_for_body(&self) -> Option<&'static str> {
        None
    }

    /// Whether it has no threads or no bytes. The driver refuses such work, so it never sees it.
    fn is_empty(&self) -> bool {
        false
    }

    /// What must be done once, before such work can run.
    fn setup(&self) -> Option<Setup> {
        None
    }

    /// Whether it calls a library, which needs [`crate::Backend::workspace_bytes`] of memory and may allocate.
    fn needs_workspace(&self) -> bool {
        false
    }

    /// Whether a back end would do just the same for both.
    fn runs_as(&self, _other: &Work) -> bool {
        false
    }

    /// Why an executable could not put `new`, of the same kind, in its place.
    fn difference(&self, _new: &Work) -> Option<Difference> {
        None
    }

    /// Refuses such a difference, in a change to this one node.
    fn check_replacement(&self, _new: &Work) -> Result<()> {
        Ok(())
    }

    /// What it reads and writes and what it costs, or why it must keep its order.
    fn effects(&self) -> Result<Effects<'_>, Barrier> {
        Err(Barrier::Kind(self.kind()))
    }

    /// The same work as a launch that could be fused with others.
    fn call(&self) -> Result<Call, Apart> {
        Err(Apart::Kind(self.kind()))
    }

    /// Whether a GPU runs it as one kernel.
    fn is_kernel(&self) -> bool {
        false
    }
}

impl Work {
    /// A missing library is reported at the user's line, and not at a later instantiate.
    pub fn new<C: Caller>(caller: &C, kind: &Kind, settings: Settings) -> Result<Self, C::Error> {
        let work = (kind.build)(settings)?;
        work.op().setup().map(|setup| caller.on_worker(setup)).transpose()?;
        Ok(work)
    }

    pub fn kind(&self) -> &'static Kind {
        self.op().kind()
    }

    pub(crate) fn op(&self) -> &dyn Op {
        match self {
            Self::Launch(launch) => &**launch,
            Self::Memcpy(memcpy) => &**memcpy,
            Self::Memset(memset) => &**memset,
            Self::Gemm(gemm) => &**gemm,
            Self::Collective(collective) => &**collective,
            Self::Host(call) => call,
            Self::Foreign(foreign) => &**foreign,
            Self::Event(event) => event,
        }
    }

    /// The buffers that it names and may write.
    pub fn written(&self) -> Vec<&Buffer> {
        match self.op().effects() {
            Ok(effects) => {
                effects.accesses.into_iter().filter_map(|(it, is_written)| is_written.then_some(it)).collect()
            }
            Err(_) => self.op().buffers().into_vec(),
        }
    }

    /// Makes it the work that one place in a plan or a stream runs. It is copied only if something else shares it.
    pub(crate) fn prepare(&mut self, workspace: Option<Buffer>) {
        match self {
            Self::Gemm(gemm) => Arc::make_mut(gemm).workspace = workspace,
            // Each place has a call of its own, so that a failure is reported to whoever queued that one.
            Self::Host(call) => *self = call.block.into(),
            _ => {}
        }
    }

    /// Gives params new values; after an error, perhaps only some. A launch that nothing else shares changes in place.
    pub(crate) fn assign(&mut self, value_of: impl Fn(Name) -> Option<Number>) -> Result<()> {
        if let Self::Launch(launch) = self {
            return Arc::make_mut(launch).assign(value_of);
        }
        let mut settings = self.op().settings();
        settings.scalars_mut().for_each(|scalar| _ = scalar.assign(&value_of));
        self.op().changed(settings).map(|changed| *self = changed)
    }

    /// The rewritten work, validated again; `None` if nothing was replaced.
    pub(crate) fn rewrite(&self, with: &mut impl Rewrite) -> Result<Option<Self>> {
        let mut settings = self.op().settings();
        settings.rewrite(with)?.then(|| self.op().changed(settings)).transpose()
    }
}
