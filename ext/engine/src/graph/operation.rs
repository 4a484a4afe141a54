//! What a node does.

use std::sync::Arc;

use super::Graph;
use crate::foreign::Foreign;
use crate::queue::host::Block;
use crate::work::{Changes, Condition, GemmChanges, Work};
use crate::{Buffer, DType, Device, Event, Result};

#[derive(Clone)]
pub enum Operation {
    Work(Work),
    Empty,
    Host(Block),
    Foreign(Arc<Foreign>),
    Child(Arc<Child>),
    Conditional(Arc<Conditional>),
    Alloc(Buffer),
    Free(Buffer),
    Record(Event),
    Wait(Event),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kernel,
    Memcpy,
    Memset,
    Gemm,
    Empty,
    Host,
    Foreign,
    Child,
    Conditional(Flow),
    Alloc,
    Free,
    Record,
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    If,
    While,
    Switch,
}

/// Where a conditional node's value comes from.
#[derive(Clone, PartialEq)]
pub enum Test {
    Buffer(Buffer),
    Condition(Condition),
}

pub struct Conditional {
    pub flow: Flow,
    pub test: Test,
    pub bodies: Vec<Graph>,
}

/// A copy of a graph as it was when it was embedded. It cannot be edited, so clones share it.
pub struct Child {
    pub graph: Graph,
    pub(super) contents: Contents,
}

/// What decides where a graph can be embedded.
#[derive(Clone, Copy, Default)]
pub(super) struct Contents {
    pub depth: usize,
    /// A kind of node in it that a conditional's body cannot hold.
    pub unfit_for_body: Option<Kind>,
}

/// New values for some of the keywords of a node's verb.
#[derive(Clone, Default)]
pub struct Update {
    pub work: Changes,
    pub label: Option<Option<super::Label>>,
    pub test: Option<Test>,
    pub event: Option<Event>,
    pub block: Option<Block>,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Memcpy => "memcpy",
            Self::Memset => "memset",
            Self::Gemm => "gemm",
            Self::Foreign => "foreign",
            Self::Empty => "empty",
            Self::Host => "host",
            Self::Child => "child",
            Self::Conditional(Flow::If) => "if",
            Self::Conditional(Flow::While) => "while",
            Self::Conditional(Flow::Switch) => "switch",
            Self::Alloc => "alloc",
            Self::Free => "free",
            Self::Record => "event_record",
            Self::Wait => "event_wait",
        }
    }

    /// Whether it is one of the driver's plain nodes, which can be disabled, and launched from the device.
    pub(crate) fn is_plain_work(self) -> bool {
        matches!(self, Self::Kernel | Self::Memcpy | Self::Memset)
    }

    /// The keywords that an update of such a node takes, besides `label`.
    fn keywords(self) -> &'static [&'static str] {
        match self {
            Self::Kernel => &["kernel", "args", "grid", "block", "threads", "shared_memory"],
            Self::Memcpy => &["from", "to"],
            Self::Memset => &["buffer", "value"],
            Self::Gemm => &GemmChanges::KEYWORDS,
            Self::Conditional(_) => &["condition"],
            Self::Record | Self::Wait => &["event"],
            Self::Empty | Self::Host | Self::Foreign | Self::Child | Self::Alloc | Self::Free => &[],
        }
    }
}

impl Update {
    pub(crate) fn check_fits(&self, kind: Kind) -> Result<()> {
        if self.block.is_some() && kind != Kind::Host {
            bail!(Argument, "only a node of type :host has a block to replace, but this one is a :{}", kind.name());
        }
        let Changes { kernel, args, shape, from, to, buffer, value, gemm } = &self.work;
        let given = [
            ("kernel", kernel.is_some()),
            ("args", args.is_some()),
            ("grid", !shape.grid.is_empty()),
            ("block", !shape.block.is_empty()),
            ("threads", shape.threads.is_some()),
            ("shared_memory", shape.shared_memory.is_some()),
            ("from", from.is_some()),
            ("to", to.is_some()),
            ("buffer", buffer.is_some()),
            ("value", value.is_some()),
            ("condition", self.test.is_some()),
            ("event", self.event.is_some()),
        ];
        if let Some((keyword, _)) = given
            .into_iter()
            .chain(gemm.given())
            .find(|(keyword, is_given)| *is_given && !kind.keywords().contains(keyword))
        {
            let known = [kind.keywords(), &["label"]].concat().join(":, ");
            bail!(Argument, "a node of type :{} has no {keyword}: to update; it takes {known}:", kind.name());
        }
        Ok(())
    }
}

impl Test {
    pub fn buffer(&self) -> Option<&Buffer> {
        if let Self::Buffer(buffer) = self { Some(buffer) } else { None }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.buffer() {
            Some(buffer) if buffer.dtype() != DType::I32 => {
                bail!(Type, "a condition must be a buffer of 1 int32, not {buffer}")
            }
            Some(buffer) if buffer.length() != 1 => {
                bail!(Argument, "a condition must be a buffer of 1 int32, not {buffer}; use slice to pick one element")
            }
            _ => Ok(()),
        }
    }
}

impl Operation {
    pub fn free(buffer: Buffer) -> Result<Self> {
        if !buffer.is_scratch() {
            bail!(
                Argument,
                "only the buffer of an alloc node can be freed by a graph, not {buffer}; use destroy! for that"
            );
        }
        Ok(Self::Free(buffer))
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Work(Work::Launch(_)) => Kind::Kernel,
            Self::Work(Work::Copy(_)) => Kind::Memcpy,
            Self::Work(Work::Fill(_)) => Kind::Memset,
            Self::Work(Work::Gemm(_)) => Kind::Gemm,
            Self::Foreign(_) => Kind::Foreign,
            Self::Empty => Kind::Empty,
            Self::Host(_) => Kind::Host,
            Self::Child(_) => Kind::Child,
            Self::Conditional(conditional) => Kind::Conditional(conditional.flow),
            Self::Alloc(_) => Kind::Alloc,
            Self::Free(_) => Kind::Free,
            Self::Record(_) => Kind::Record,
            Self::Wait(_) => Kind::Wait,
        }
    }

    /// The device that it ties its graph to, if any.
    #[inline]
    pub fn device(&self) -> Option<Device> {
        match self {
            Self::Work(work) => Some(work.device()),
            Self::Empty | Self::Host(_) => None,
            Self::Foreign(foreign) => Some(foreign.device()),
            Self::Child(child) => child.graph.device(),
            Self::Conditional(conditional) => conditional.test.buffer().map(Buffer::device),
            Self::Alloc(buffer) | Self::Free(buffer) => Some(buffer.device()),
            Self::Record(event) | Self::Wait(event) => Some(event.device()),
        }
    }

    /// How many nodes it counts as. Foreign work counts those inside.
    #[inline]
    pub fn node_count(&self) -> usize {
        if let Self::Foreign(foreign) = self { foreign.kinds().len() } else { 1 }
    }

    /// How many of those are roots, if it is one.
    pub fn root_count(&self) -> usize {
        if let Self::Foreign(foreign) = self { foreign.root_count() } else { 1 }
    }

    /// A conditional's bodies, or a child's graph.
    pub fn nested(&self) -> &[Graph] {
        match self {
            Self::Child(child) => std::slice::from_ref(&child.graph),
            Self::Conditional(conditional) => &conditional.bodies,
            _ => &[],
        }
    }

    pub(super) fn unfit_for_body(&self) -> Option<Kind> {
        match self {
            Self::Host(_) | Self::Record(_) | Self::Wait(_) => Some(self.kind()),
            Self::Foreign(foreign) if !foreign.is_fit_for_body() => Some(Kind::Foreign),
            Self::Child(child) => child.contents.unfit_for_body,
            _ => None,
        }
    }

    #[inline]
    pub(super) fn condition(&self) -> Option<Condition> {
        let Self::Conditional(conditional) = self else { return None };
        if let Test::Condition(condition) = conditional.test { Some(condition) } else { None }
    }

    pub(super) fn updated(&self, update: Update) -> Result<Self> {
        update.check_fits(self.kind())?;
        Ok(match (self, update.test, update.event) {
            (Self::Work(work), ..) => Self::Work(work.changed(update.work)?),
            (Self::Conditional(old), Some(test), _) => {
                test.check()?;
                Self::Conditional(Arc::new(Conditional { flow: old.flow, test, bodies: old.bodies.clone() }))
            }
            (Self::Record(_), _, Some(event)) => Self::Record(event),
            (Self::Wait(_), _, Some(event)) => Self::Wait(event),
            (Self::Host(old), ..) => Self::Host(update.block.unwrap_or(*old)),
            (unchanged, ..) => unchanged.clone(),
        })
    }
}
