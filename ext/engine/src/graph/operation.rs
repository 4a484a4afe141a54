//! What a node does: a piece of work, or something that only a graph has.

use std::sync::Arc;

use super::{Graph, Label};
use crate::host::Block;
use crate::op::{Condition, ConditionalKind, Foreign, Keyword, Kind, Predicate, Setting, Settings, Type, Work};
use crate::{Buffer, Device, Result};

const CONDITION: [Keyword; 1] = [Keyword::new("condition", Type::Predicate, "condition:")];

pub static EMPTY: Kind = Kind::new("empty", &[]);
static CHILD: Kind = Kind::new("child", &[]);
static ALLOC: Kind = Kind::new("alloc", &[]);
static FREE: Kind = Kind::new("free", &[]);
/// By [`ConditionalKind`].
static CONDITIONALS: [Kind; 3] =
    [Kind::new("if", &CONDITION), Kind::new("while", &CONDITION), Kind::new("switch", &CONDITION)];

#[derive(Clone)]
pub enum Operation {
    Work(Work),
    Empty,
    Child(Arc<Child>),
    Conditional(Arc<Conditional>),
    /// These two are boxed, since a buffer would make every node larger.
    Alloc(Box<Buffer>),
    Free(Box<Buffer>),
}

pub struct Conditional {
    pub kind: ConditionalKind,
    pub predicate: Predicate,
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
    /// Something in it that a conditional's body cannot hold.
    pub unfit_for_body: Option<&'static str>,
}

/// New values for some of the keywords of a node's verb.
#[derive(Clone)]
pub struct NodePatch {
    pub settings: Settings,
    pub label: Option<Option<Arc<Label>>>,
    pub block: Option<Block>,
}

impl NodePatch {
    /// What it makes of a node of `kind` that holds `work`, or no work.
    pub(crate) fn apply(&self, kind: &Kind, work: Option<&Work>) -> Result<Option<Work>> {
        match (work, self.block) {
            (Some(Work::Host(_)), block) => Ok(block.map(Work::from)),
            (_, Some(_)) => {
                bail!(Argument, "only a node of type :host has a block to replace, but this one is a :{}", kind.name)
            }
            (Some(work), None) if !kind.keywords.is_empty() => work.op().changed(self.settings.clone()).map(Some),
            _ => Ok(None),
        }
    }

    pub(crate) fn predicate(&self) -> Result<Option<Predicate>> {
        let Some(Setting::Predicate(predicate)) = self.settings.get("condition") else { return Ok(None) };
        predicate.check().map(|()| Some(predicate.clone()))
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
        Ok(Self::Free(buffer.into()))
    }

    pub fn kind(&self) -> &'static Kind {
        match self {
            Self::Work(work) => work.op().kind(),
            Self::Empty => &EMPTY,
            Self::Child(_) => &CHILD,
            Self::Conditional(conditional) => &CONDITIONALS[conditional.kind as usize],
            Self::Alloc(_) => &ALLOC,
            Self::Free(_) => &FREE,
        }
    }

    /// The device that it ties its graph to, if any.
    pub(super) fn device(&self) -> Option<Device> {
        match self {
            Self::Work(work) => work.op().device(),
            Self::Empty => None,
            Self::Child(child) => child.graph.tied_device(),
            Self::Conditional(conditional) => conditional.predicate.buffer().map(Buffer::device),
            Self::Alloc(buffer) | Self::Free(buffer) => Some(buffer.device()),
        }
    }

    /// See `Op::default_device`.
    pub(super) fn default_device(&self) -> Option<Device> {
        match self {
            Self::Work(work) => work.op().default_device(),
            Self::Child(child) => child.graph.device(),
            _ => None,
        }
    }

    /// What its node's readers give.
    pub fn report(&self) -> Settings {
        match self {
            Self::Work(work) => work.op().report(),
            Self::Conditional(it) => [("condition", Setting::Predicate(it.predicate.clone()))].into(),
            Self::Alloc(buffer) | Self::Free(buffer) => {
                [("buffer", Setting::Buffer(Buffer::clone(buffer))), ("bytesize", Setting::count(buffer.bytesize()))]
                    .into()
            }
            Self::Empty | Self::Child(_) => Settings::default(),
        }
    }

    pub(super) fn foreign(&self) -> Option<&Foreign> {
        if let Self::Work(Work::Foreign(foreign)) = self { Some(foreign) } else { None }
    }

    /// How many nodes it counts as. Foreign work counts those inside.
    pub(super) fn node_count(&self) -> usize {
        self.foreign().map_or(1, |foreign| foreign.kinds().len())
    }

    /// A conditional's bodies, or a child's graph.
    pub fn nested(&self) -> &[Graph] {
        match self {
            Self::Child(child) => std::slice::from_ref(&child.graph),
            Self::Conditional(conditional) => &conditional.bodies,
            _ => &[],
        }
    }

    pub(super) fn unfit_for_body(&self) -> Option<&'static str> {
        match self {
            Self::Work(work) => work.op().unfit_for_body(),
            Self::Child(child) => child.contents.unfit_for_body,
            _ => None,
        }
    }

    pub(super) fn condition(&self) -> Option<Condition> {
        let Self::Conditional(conditional) = self else { return None };
        if let Predicate::Condition(condition) = conditional.predicate { Some(condition) } else { None }
    }

    pub(super) fn patched(&self, patch: &NodePatch) -> Result<Self> {
        let work = if let Self::Work(work) = self { Some(work) } else { None };
        Ok(match (self, patch.apply(self.kind(), work)?, patch.predicate()?) {
            (_, Some(work), _) => Self::Work(work),
            (Self::Conditional(old), _, Some(predicate)) => {
                Self::Conditional(Arc::new(Conditional { kind: old.kind, predicate, bodies: old.bodies.clone() }))
            }
            _ => self.clone(),
        })
    }
}
