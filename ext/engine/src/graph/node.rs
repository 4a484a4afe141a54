//! Nodes, and how messages and users name them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{IdList, Operation, Section};
use crate::{Name, Result};

pub type NodeId = u32;
pub type NodeIds = SmallVec<[NodeId; 4]>;

#[derive(Clone)]
pub struct Node {
    pub operation: Operation,
    pub meta: NodeMeta,
    pub dependencies: IdList,
    pub dependents: IdList,
}

/// What the user said about a node, and where.
#[derive(Clone, Default)]
pub struct NodeMeta {
    /// Behind a pointer, since every node and step has room for one, and most have none.
    pub label: Option<Arc<Label>>,
    pub location: Option<Location>,
    /// A graph sets it as it takes the node, if a section is open.
    pub section: Option<Section>,
}

#[derive(Clone)]
pub struct Label {
    pub text: Arc<str>,
    /// Only so that it reads back as it was given.
    pub is_symbol: bool,
}

#[derive(Clone, Copy, PartialEq, derive_more::Display)]
#[display("{file}:{line}")]
pub struct Location {
    pub file: Name,
    pub line: u32,
}

/// How a user refers to a node.
#[derive(Clone)]
pub enum NodeRef {
    /// The graph's identity and the node's id.
    Node(u64, NodeId),
    Label(Arc<str>),
}

impl Label {
    pub(crate) fn ambiguous<T>(label: &str, count: usize, [first, second]: [String; 2]) -> Result<T> {
        bail!(Argument, "the label {label:?} is ambiguous: {count} nodes have it, among them {first} and {second}")
    }
}

impl NodeMeta {
    /// `node 3 "smooth" in section "blur", captured at app/filters.rb:31`
    pub fn describe(&self, id: NodeId) -> String {
        let label = self.label.as_ref().map(|label| format!(" {:?}", label.text)).unwrap_or_default();
        let section = self.section.as_ref().map(|it| format!(" in section {:?}", it.as_str())).unwrap_or_default();
        let location = self.location.map(|location| format!(", captured at {location}")).unwrap_or_default();
        format!("node {id}{label}{section}{location}")
    }
}
