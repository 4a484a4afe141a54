//! Which of a stream's steps last touched each byte.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use engine::backend::Handle;
use engine::graph::{NodeId, NodeMeta};
use engine::plan::StepId;
use interpreter::{Access, FirstAccess};

use super::is_null_stream;
use crate::script::Script;

/// One run of one step. It outlasts the step, so it holds no buffer or program.
pub struct Actor {
    pub(super) stream: Handle,
    name: String,
    node: Option<(NodeId, NodeMeta)>,
    first_accesses: Vec<FirstAccess>,
}

impl Actor {
    pub fn new(stream: Handle, script: &Script, id: StepId, first_accesses: Vec<FirstAccess>) -> Self {
        // A fused kernel's lines are not the user's, so it goes by the name of its first node.
        let first_member = script.members(id).first().copied();
        let first_accesses = if first_member.is_some() { Vec::new() } else { first_accesses };
        let step = script.step(first_member.unwrap_or(id));
        let node = script.is_graph.then(|| (step.node, step.meta.clone()));
        Self { stream, name: super::name(step), node, first_accesses }
    }

    /// The same for every run of one piece of the program.
    pub(super) fn site(&self, access: Access, address: u64) -> (String, Option<String>, Option<String>) {
        let location = self.node.as_ref().and_then(|(_, meta)| meta.location).map(|location| location.to_string());
        (self.name.clone(), location, self.first_access(access, address).map(FirstAccess::line))
    }

    pub(super) fn describe(&self, access: Access, address: u64) -> String {
        let stream = match self.stream {
            handle if is_null_stream(handle) => "the null stream".to_owned(),
            handle => format!("stream {handle}"),
        };
        let node = self.node.as_ref().map(|(id, meta)| format!(", {}", meta.describe(*id))).unwrap_or_default();
        let first = self.first_access(access, address);
        let first =
            first.map(|first| format!("\n    its first such access to the buffer: {first}")).unwrap_or_default();
        format!("{} by {} on {stream}{node}{first}", super::verb(access), self.name)
    }

    fn first_access(&self, access: Access, address: u64) -> Option<&FirstAccess> {
        self.first_accesses.iter().find(|first| first.access == access && first.allocation.contains(&address))
    }
}

#[derive(Clone)]
pub struct Entry {
    end: u64,
    time: u64,
    pub actor: Arc<Actor>,
}

/// Whatever races with a step also races with the later steps of its stream, so only the last is kept.
#[derive(Default)]
pub struct Log {
    /// For each kind of access, disjoint ranges by their start.
    entries: [BTreeMap<u64, Entry>; 3],
    /// That of its latest step.
    pub time: u64,
}

impl Log {
    pub fn ranges(&self) -> usize {
        self.entries.iter().map(BTreeMap::len).sum()
    }

    pub fn add(&mut self, access: Access, bytes: Range<u64>, time: u64, actor: &Arc<Actor>) {
        let entries = &mut self.entries[access as usize];
        cut(entries, &bytes);
        entries.insert(bytes.start, Entry { end: bytes.end, time, actor: actor.clone() });
        self.time = time;
    }

    pub fn forget(&mut self, bytes: &Range<u64>) {
        self.entries.iter_mut().for_each(|entries| cut(entries, bytes));
    }

    /// An access after `time` that `access` may not run beside, with the bytes that they share.
    pub fn conflict(&self, access: Access, bytes: &Range<u64>, time: u64) -> Option<(Access, Range<u64>, &Entry)> {
        let mut kinds = [Access::Write, Access::Atomic, Access::Read].into_iter();
        kinds.find_map(|kind| {
            let entries = (kind != access || kind == Access::Write).then_some(&self.entries[kind as usize])?;
            let overlapping = entries.range(..bytes.end).rev().take_while(|(_, entry)| entry.end > bytes.start);
            let (&start, entry) = overlapping.into_iter().find(|(_, entry)| entry.time > time)?;
            Some((kind, start.max(bytes.start)..entry.end.min(bytes.end), entry))
        })
    }
}

/// Takes `bytes` out of every entry.
fn cut(entries: &mut BTreeMap<u64, Entry>, bytes: &Range<u64>) {
    while let Some((&start, entry)) = entries.range_mut(..bytes.end).next_back()
        && entry.end > bytes.start
    {
        let upper = (entry.end > bytes.end).then(|| entry.clone());
        if start < bytes.start {
            entry.end = bytes.start;
        } else {
            entries.remove(&start);
        }
        entries.extend(upper.map(|upper| (bytes.end, upper)));
    }
}
