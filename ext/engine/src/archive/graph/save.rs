//! From a graph to records and tensors.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Names;
use super::schema::{self, Record};
use super::types::SavedTypes;
use super::values::Encoder;
use crate::architecture::Target;
use crate::archive::check_cancelled;
use crate::archive::writer::{self, Contents, Entry};
use crate::graph::{Child, Dag, NodeId, Operation};
use crate::op::{ConditionalKind, Work};
use crate::plan::Plan;
use crate::program::Compiled;
use crate::{Caller, Graph, Input, Program, Result};

/// In one record, which keeps it well within the limit.
const MAX_EDGES: usize = 4096;

/// `targets` are the cards to keep cubins for; by default, the graph's own.
pub fn save<C: Caller>(
    caller: &C,
    graph: &Graph,
    path: &Path,
    names: Names,
    targets: Option<Vec<Target>>,
) -> Result<(), C::Error> {
    // Other threads may go on editing the original.
    let graph = graph.duplicate()?;
    let draft = caller.on_worker(move || Draft::new(&graph, &names, targets.as_deref()))?;
    for memory in draft.values.memories.all.iter().filter(|memory| !memory.whole.is_scratch()) {
        memory.whole.wait_for_users(caller)?;
    }
    let entries = caller.on_worker(move || draft.finish())?;
    writer::write(caller, path, Some([(schema::MARK.to_owned(), schema::VERSION.to_string())].into()), entries)
}

/// Records, as they are in the file.
#[derive(Default)]
struct Lines(Vec<u8>);

impl Lines {
    /// `what` names it for a message.
    fn push(&mut self, record: &Record, what: impl FnOnce() -> String) -> Result<()> {
        let start = self.0.len();
        serde_json::to_writer(&mut self.0, record).expect("a record is names and numbers");
        self.0.push(b'\n');
        if self.0.len() - start > schema::MAX_RECORD_BYTES {
            let (what, limit) = (what(), schema::MAX_RECORD_BYTES >> 20);
            bail!(InvalidOperation, "{what:.200} cannot be saved, since it takes over {limit} MiB to describe");
        }
        Ok(())
    }

    /// For a record that is always short.
    fn mark(&mut self, record: &Record) -> Result<()> {
        self.push(record, String::new)
    }
}

/// All of a file that does not depend on what the memory holds.
#[derive(Default)]
struct Draft {
    values: Encoder,
    /// The types and the programs. The memories will come before them.
    definitions: Lines,
    graph: Lines,
    code: Vec<Entry>,
    texts: HashMap<String, usize>,
    /// By address.
    children: FxHashMap<usize, usize>,
}

impl Draft {
    fn new(graph: &Graph, names: &Names, targets: Option<&[Target]>) -> Result<Self> {
        let mut draft = Self::default();
        draft.names(names)?;
        draft.graph(graph)?;
        // Where a mistake is cheap: the loader may be far away.
        Plan::lower(graph)?;
        draft.programs(targets).map(|()| draft)
    }

    fn finish(mut self) -> Result<Vec<Entry>> {
        let (mut lines, mut entries) = (Lines::default(), Vec::new());
        for (position, memory) in self.values.memories.all.iter().enumerate() {
            lines.push(&Record::Memory(memory.record()), || "a variable".to_owned())?;
            entries.extend(memory.tensor(position)?);
        }
        self.graph.0.splice(..0, [lines.0, self.definitions.0].concat());
        entries.extend(self.code);
        entries.push(Entry::of_bytes(schema::RECORDS.to_owned(), self.graph.0));
        entries.push(Entry { name: schema::CHECKSUM.to_owned(), shape: vec![4], contents: Contents::Checksum });
        Ok(entries)
    }

    fn names(&mut self, Names { graph, buffers }: &Names) -> Result<()> {
        if let Some(name) = graph {
            self.graph.push(&Record::Name(name.into()), || "the graph's name".to_owned())?;
        }
        for (name, buffer) in buffers {
            buffer.check_real()?;
            let user = || format!("the buffer {:?}", name.text);
            self.graph.push(&Record::Buffer(name.into(), self.values.memories.view(buffer, user)?), user)?;
        }
        Ok(())
    }

    fn graph(&mut self, graph: &Graph) -> Result<()> {
        graph.read(|dag| {
            dag.nodes().try_for_each(|(id, _)| self.node(dag, id))?;
            // In this order, no edge leads to a node that has dependents yet, so the search for a cycle ends at once.
            let (index_of, mut edges) = (dag.indices(), Vec::new());
            for to in dag.topological_order() {
                for from in dag[to].dependencies.iter() {
                    edges.push((index_of(*from), index_of(to)));
                    if edges.len() == MAX_EDGES {
                        self.graph.mark(&Record::Edges(std::mem::take(&mut edges)))?;
                    }
                }
            }
            if !edges.is_empty() {
                self.graph.mark(&Record::Edges(edges))?;
            }
            self.graph.mark(&Record::End)
        })
    }

    fn node(&mut self, dag: &Dag, id: NodeId) -> Result<()> {
        check_cancelled()?;
        let (node, user) = (&dag[id], || dag.describe(id) + ",");
        let does = self.operation(&node.operation, &user)?;
        let section = node.meta.section.as_ref().map(|section| self.text(section.as_str())).transpose()?;
        let source =
            node.meta.location.map(|it| self.text(it.file.as_str()).map(|file| (file, it.line))).transpose()?;
        let label = node.meta.label.as_deref().map(Into::into);
        self.graph.push(&Record::Node(schema::Node { does, label, section, source }), user)?;
        match &node.operation {
            Operation::Conditional(conditional) => conditional.bodies.iter().try_for_each(|body| self.graph(body)),
            _ => Ok(()),
        }
    }

    fn operation(&mut self, operation: &Operation, user: &dyn Fn() -> String) -> Result<schema::Operation> {
        Ok(match operation {
            Operation::Work(work) => self.work(work, user)?,
            Operation::Empty => schema::Operation::Empty,
            Operation::Child(child) => schema::Operation::Child(self.child(child)?),
            Operation::Conditional(conditional) => {
                let (condition, bodies) =
                    (self.values.predicate(&conditional.predicate, user)?, conditional.bodies.len());
                match conditional.kind {
                    ConditionalKind::If => schema::Operation::If(condition, bodies == 2),
                    ConditionalKind::While => schema::Operation::While(condition),
                    ConditionalKind::Switch => schema::Operation::Switch(condition, bodies),
                }
            }
            Operation::Alloc(buffer) => schema::Operation::Alloc(self.values.memories.view(buffer, user)?),
            Operation::Free(buffer) => schema::Operation::Free(self.values.memories.view(buffer, user)?),
        })
    }

    fn work(&mut self, work: &Work, user: &dyn Fn() -> String) -> Result<schema::Operation> {
        let mut keywords = |settings| self.values.keywords(settings, user);
        let (problem, advice) = match work {
            Work::Launch(launch) => {
                let keywords = keywords(launch.as_given())?;
                if launch.addressed().is_empty() {
                    return Ok(schema::Operation::Kernel(keywords));
                }
                ("has an address in an Integer or a packed String", "pass the Buffer itself, in a Hash for a struct")
            }
            Work::Memcpy(copy) if copy.is_between_cards() => ("is a copy between cards", "add it after loading"),
            Work::Memcpy(_) => return keywords(work.op().settings()).map(schema::Operation::Memcpy),
            Work::Memset(_) => return keywords(work.op().settings()).map(schema::Operation::Memset),
            Work::Gemm(_) => return keywords(work.op().settings()).map(schema::Operation::Gemm),
            Work::Collective(_) => ("is a collective", "add it after loading"),
            Work::Host(_) => ("is a host block", "add it after loading"),
            Work::Foreign(_) => ("is foreign work", "capture it after loading"),
            Work::Event(_) => ("is an external event", "add it after loading"),
        };
        bail!(InvalidOperation, "{} {problem}, which cannot be saved; {advice}", user())
    }

    /// Clones share their children, and so do the records.
    fn child(&mut self, child: &Arc<Child>) -> Result<usize> {
        let address = Arc::as_ptr(child).addr();
        if !self.children.contains_key(&address) {
            self.graph.mark(&Record::Child)?;
            self.graph(&child.graph)?;
            self.children.insert(address, self.children.len());
        }
        Ok(self.children[&address])
    }

    fn text(&mut self, text: &str) -> Result<usize> {
        if !self.texts.contains_key(text) {
            self.graph.push(&Record::Text(text.to_owned()), || format!("the name {text}"))?;
            self.texts.insert(text.to_owned(), self.texts.len());
        }
        Ok(self.texts[text])
    }

    /// Oldest first, which puts a program before the instances that use its variables.
    fn programs(&mut self, targets: Option<&[Target]>) -> Result<()> {
        let (mut programs, mut types) = (BTreeMap::new(), SavedTypes::default());
        for (id, kernel) in self.values.kernels.iter().enumerate() {
            let (signature, program) = (kernel.signature(), kernel.program());
            programs.entry(program.id()).or_insert_with(|| (program.clone(), Vec::new())).1.push(schema::Kernel {
                id,
                symbol: signature.symbol.clone(),
                parameters: signature.parameters.iter().map(|parameter| parameter.declared.clone()).collect(),
                types: kernel.known_types().iter().map(|ty| ty.as_ref().map(|ty| types.add(ty))).collect(),
            });
        }
        for ty in types.records {
            self.definitions.push(&Record::Type(ty), || "a struct".to_owned())?;
        }
        for (position, (program, kernels)) in programs.into_values().enumerate() {
            check_cancelled()?;
            self.code(position, &program, targets)?;
            let variables = program.used_variables()?.into_iter().map(|it| self.values.memories.variable(it)).collect();
            let record = schema::Program { name: program.name().to_owned(), kernels, variables };
            self.definitions.push(&Record::Program(record), || program.name().to_owned())?;
        }
        Ok(())
    }

    fn code(&mut self, position: usize, program: &Program, targets: Option<&[Target]>) -> Result<()> {
        let mut add = |name, bytes: &[u8], limit: usize| {
            if bytes.len() > limit {
                bail!(
                    InvalidOperation,
                    "{} cannot be saved, since its code is over {} MiB",
                    program.name(),
                    limit >> 20
                );
            }
            self.code.extend((!bytes.is_empty()).then(|| Entry::of_bytes(name, bytes.to_vec())));
            Ok(())
        };
        let mut add_image = |image, ptx: &[u8], cubin: &[u8]| {
            add(schema::image_tensor(position, image, "ptx"), ptx, schema::MAX_PTX_BYTES)?;
            add(schema::image_tensor(position, image, "cubin"), cubin, schema::MAX_BINARY_BYTES)
        };
        match &*program.portable(targets)? {
            Input::Saved { images, .. } => (0..)
                .zip(images)
                .try_for_each(|(image, Compiled { ptx, cubin })| add_image(image, ptx.as_bytes(), cubin)),
            Input::Ptx { text, .. } => add_image(0, text, &[]),
            Input::Binary { bytes, .. } => add(schema::binary_tensor(position), bytes, schema::MAX_BINARY_BYTES),
            Input::Source { .. } => unreachable!("portable code has no source"),
        }
    }
}
