//! Sections: names for stretches of a capture.
//!
//! The open ones are kept by a graph's family, so they reach every stream of the capture and every body. Each belongs
//! to the thread that opened it, so threads that record side by side do not name each other's nodes.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use super::{Graph, NodeMeta};

/// A section's full name, which its nodes share. The pointer is thin, since every node and step has room for one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Section(Arc<String>);

impl Section {
    pub fn new(full_name: &str) -> Self {
        Self(Arc::new(full_name.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `name` within `outer`.
    pub(crate) fn within(outer: Option<&Self>, name: &str) -> Self {
        outer.map_or_else(|| Self::new(name), |outer| Self(Arc::new(format!("{}/{name}", outer.0))))
    }
}

/// Innermost last.
#[derive(Clone, Default)]
pub(super) struct OpenSections(Vec<OpenSection>);

#[derive(Clone)]
struct OpenSection {
    section: Section,
    thread: ThreadId,
    /// The identity of the graph in whose capture it was opened.
    graph: u64,
}

impl OpenSections {
    /// Puts a new node in this thread's innermost section.
    pub fn name(&self, meta: &mut NodeMeta) {
        if !self.0.is_empty() {
            meta.section = self.of_this_thread().next_back().cloned();
        }
    }

    /// Call when the capture into `graph` ends. A Fiber that is abandoned closes nothing itself.
    pub fn close_all_in(&mut self, graph: u64) {
        self.0.retain(|open| open.graph != graph);
    }

    fn of_this_thread(&self) -> impl DoubleEndedIterator<Item = &Section> {
        let thread = thread::current().id();
        self.0.iter().filter(move |open| open.thread == thread).map(|open| &open.section)
    }
}

impl Graph {
    /// How many sections this thread has open.
    pub fn section_depth(&self) -> usize {
        self.0.family.lock().sections.of_this_thread().count()
    }

    /// The graph must be being captured into.
    pub fn open_section(&self, name: &str) {
        let sections = &mut self.0.family.lock().sections;
        let section = Section::within(sections.of_this_thread().next_back(), name);
        sections.0.push(OpenSection { section, thread: thread::current().id(), graph: self.identity() });
    }

    /// Closes all of this thread's but the outermost `depth`. Doing so twice is harmless.
    pub fn close_sections(&self, depth: usize) {
        let (thread, mut seen) = (thread::current().id(), 0);
        self.0.family.lock().sections.0.retain(|open| {
            seen += usize::from(open.thread == thread);
            open.thread != thread || seen <= depth
        });
    }
}
