//! From records and tensors to a graph.

use std::collections::HashSet;
use std::io::{BufRead, Read};
use std::path::Path;

use super::schema::{self, Keywords, Record};
use super::types::LoadedTypes;
use super::values::Decoder;
use super::{Names, entry};
use crate::archive::check_cancelled;
use crate::archive::reader::Reader;
use crate::backend::STAGING_BYTES;
use crate::graph::{Label, Location, NewNode, NodeId, NodeMeta, NodeRef, Operation, Section, check_depth};
use crate::op::{ConditionalKind, Kind, Launch, Work};
use crate::program::{Compiled, WantedKernel};
use crate::queue::retry_after_gc;
use crate::{Caller, Device, Error, Graph, Input, Name, Program, Result};

pub struct Loaded {
    pub graph: Graph,
    pub names: Names,
    /// The memory of its buffers.
    pub bytes: usize,
}

pub fn load<C: Caller>(caller: &C, path: &Path, device: Device) -> Result<Loaded, C::Error> {
    retry_after_gc(caller, || {
        let path = path.to_owned();
        caller.on_worker(move || {
            let reader = Reader::open(&path)?;
            check_version(&reader)?;
            check_sum(&reader)?;
            Loader::new(&reader, device)?.run()
        })
    })
}

/// Before all else, since a later format may differ in anything.
fn check_version(reader: &Reader) -> Result<()> {
    let Some(version) = reader.header.metadata().as_ref().and_then(|metadata| metadata.get(schema::MARK)) else {
        return Err(reader.refusal("is not a saved graph; if it holds weights, use Safetensors.load"));
    };
    match version.parse::<u64>() {
        Ok(1..=schema::VERSION) => Ok(()),
        Ok(later @ 1..) => Err(reader.refusal(format_args!(
            "is a saved graph of format {later}, but this release of cuda_graph reads up to format {}; update the gem",
            schema::VERSION
        ))),
        _ => Err(reader.damaged(format_args!("{version:?} is not the number of a format"))),
    }
}

fn check_sum(reader: &Reader) -> Result<()> {
    let Some((end, 4)) = reader.find(schema::CHECKSUM).filter(|(position, _)| position + 4 == reader.size()) else {
        return Err(reader.damaged("it does not end with a checksum"));
    };
    let (mut sum, mut stored) = (crc32fast::Hasher::new(), [0; 4]);
    let mut buffer = vec![0; STAGING_BYTES.min(end as usize)];
    for position in (0..end).step_by(STAGING_BYTES) {
        check_cancelled()?;
        let piece = &mut buffer[..STAGING_BYTES.min((end - position) as usize)];
        reader.read_at(position, piece)?;
        sum.update(piece);
    }
    reader.read_at(end, &mut stored)?;
    if sum.finalize() != u32::from_le_bytes(stored) {
        return Err(reader.damaged("its checksum does not match its contents; copy or save it again"));
    }
    Ok(())
}

/// One of a file's texts. Names are never freed, so it becomes one only if it is used as one.
struct Text {
    section: Section,
    file: Option<Name>,
}

struct Loader<'a> {
    reader: &'a Reader,
    device: Device,
    lines: Box<dyn BufRead + 'a>,
    /// What is being loaded, for a message.
    record: usize,
    node: Option<(NodeId, NodeMeta)>,
    values: Decoder,
    types: LoadedTypes,
    texts: Vec<Text>,
    programs: usize,
    children: Vec<Operation>,
    names: Names,
}

impl<'a> Loader<'a> {
    fn new(reader: &'a Reader, device: Device) -> Result<Self> {
        let (position, bytes) = reader.find(schema::RECORDS).ok_or_else(|| reader.damaged("it has no records"))?;
        let (lines, values) = (Box::new(reader.stream(position, bytes)?), Decoder::new(device));
        let (record, node, types, texts, programs, children, names) = Default::default();
        Ok(Self { reader, device, lines, record, node, values, types, texts, programs, children, names })
    }

    fn run(mut self) -> Result<Loaded> {
        let graph = Graph::default();
        let built = self.graph(&graph, 0).and_then(|()| match self.next()? {
            Some(_) => bail!(Argument, "it comes after the graph's end"),
            None => Ok(()),
        });
        built.map_err(|error| self.explain(error))?;
        Ok(Loaded { graph, bytes: self.values.memories.fill(self.reader)?, names: self.names })
    }

    /// What would be the user's mistake in a call is here the file's.
    fn explain(&self, error: Error) -> Error {
        match error {
            Error::Argument(_)
            | Error::Type(_)
            | Error::Range(_)
            | Error::Index(_)
            | Error::Key(_)
            | Error::InvalidOperation(_)
            | Error::Capture(_) => {
                let node = self.node.as_ref().map(|(id, meta)| meta.describe(*id));
                let place = node.unwrap_or_else(|| format!("record {}", self.record));
                self.reader.refusal(format_args!("cannot be loaded: {place:.400}: {:.600}", error.to_string()))
            }
            Error::Architecture(mut refusal) => {
                let arch = format!("sm_{}", refusal.capability.replace('.', ""));
                let advice = format!("has no code for this card; save it with {arch} in archs:. {}", refusal.message);
                refusal.message = self.reader.refusal(advice).to_string();
                Error::Architecture(refusal)
            }
            other => other,
        }
    }

    fn next(&mut self) -> Result<Option<Record>> {
        check_cancelled()?;
        (self.record, self.node) = (self.record + 1, None);
        let mut line = Vec::new();
        let read = self.lines.by_ref().take(schema::MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut line);
        match read.map_err(|error| self.reader.failure(&error))? {
            0 => Ok(None),
            1..=schema::MAX_RECORD_BYTES => {
                serde_json::from_slice(&line).map(Some).or_else(|it| bail!(Argument, "{it}"))
            }
            _ => bail!(Argument, "it is over the limit of {} MiB", schema::MAX_RECORD_BYTES >> 20),
        }
    }

    /// Reads up to the end of `graph`, which lies inside `depth` others.
    fn graph(&mut self, graph: &Graph, depth: usize) -> Result<()> {
        check_depth(depth)?;
        let (mut allocated, node) = (HashSet::new(), |id| NodeRef::Node(graph.identity(), id));
        loop {
            let Some(record) = self.next()? else { bail!(Argument, "the records end before the graph does") };
            match record {
                Record::Text(text) => self.texts.push(Text { section: Section::new(&text), file: None }),
                Record::Memory(memory) => self.values.memories.add(self.reader, memory)?,
                Record::Type(ty) => self.types.add(ty)?,
                Record::Program(program) => self.program(&program)?,
                Record::Name(name) => self.names.graph = Some(name.into()),
                Record::Buffer(name, view) => {
                    let buffer = self.values.buffer(view)?;
                    buffer.check_real()?;
                    self.names.buffers.push((name.into(), buffer));
                }
                Record::Child => {
                    let child = Graph::default();
                    self.graph(&child, depth + 1)?;
                    self.children.push(child.embedded()?);
                }
                Record::Node(record) => {
                    let bodies = self.node(graph, record, &mut allocated)?;
                    bodies.iter().try_for_each(|body| self.graph(body, depth + 1))?;
                }
                Record::Edges(edges) => {
                    edges.into_iter().try_for_each(|it| graph.add_edge(&node(it.0), &node(it.1)))?
                }
                Record::End => return Ok(()),
            }
        }
    }

    /// Returns its bodies. `allocated` has the scratch of the graph's alloc nodes so far.
    fn node(&mut self, graph: &Graph, record: schema::Node, allocated: &mut HashSet<u64>) -> Result<Vec<Graph>> {
        let meta = NodeMeta {
            label: record.label.map(|label| Label::from(label).into()),
            section: record
                .section
                .map(|text| entry(&self.texts, text, "text").map(|it| it.section.clone()))
                .transpose()?,
            location: record
                .source
                .map(|(text, line)| self.file(text).map(|file| Location { file, line }))
                .transpose()?,
        };
        self.node = Some((graph.peek(|dag| dag.node_count()) as NodeId, meta.clone()));
        let new = self.operation(record.does)?;
        if let NewNode::Operation(Operation::Alloc(buffer)) = &new
            && !(buffer.is_scratch() && !buffer.is_slice() && allocated.insert(buffer.allocation.id))
        {
            bail!(Argument, "an alloc node needs the whole of a scratch buffer of its own");
        }
        let id = graph.add(new, meta, &[])?;
        Ok(graph.peek(|dag| match &dag[id].operation {
            Operation::Conditional(conditional) => conditional.bodies.clone(),
            _ => Vec::new(),
        }))
    }

    fn file(&mut self, text: usize) -> Result<Name> {
        entry(&self.texts, text, "text")?;
        let Text { section, file } = &mut self.texts[text];
        Ok(*file.get_or_insert_with(|| Name::new(section.as_str())))
    }

    fn operation(&mut self, record: schema::Operation) -> Result<NewNode> {
        let mut conditional = |kind, condition, bodies| {
            self.values.predicate(condition).map(|predicate| NewNode::Conditional { kind, predicate, bodies })
        };
        Ok(match record {
            schema::Operation::If(it, otherwise) => conditional(ConditionalKind::If, it, 1 + usize::from(otherwise))?,
            schema::Operation::While(it) => conditional(ConditionalKind::While, it, 1)?,
            schema::Operation::Switch(it, arms) => conditional(ConditionalKind::Switch, it, arms)?,
            schema::Operation::Kernel(keywords) => {
                Launch::from_given(self.values.settings(Launch::KIND, keywords)?)?.into()
            }
            schema::Operation::Memcpy(keywords) => self.work("memcpy", keywords)?.into(),
            schema::Operation::Memset(keywords) => self.work("memset", keywords)?.into(),
            schema::Operation::Gemm(keywords) => self.work("gemm", keywords)?.into(),
            schema::Operation::Empty => NewNode::Operation(Operation::Empty),
            schema::Operation::Child(child) => NewNode::Operation(entry(&self.children, child, "child")?.clone()),
            schema::Operation::Alloc(view) => NewNode::Operation(Operation::Alloc(self.values.buffer(view)?.into())),
            schema::Operation::Free(view) => NewNode::Operation(Operation::free(self.values.buffer(view)?)?),
        })
    }

    fn work(&mut self, kind: &str, keywords: Keywords) -> Result<Work> {
        let kind = Kind::named(kind)?;
        let work = (kind.build)(self.values.settings(kind, keywords)?)?;
        work.op().setup().map_or(Ok(()), |setup| setup()).map(|()| work)
    }

    fn program(&mut self, schema::Program { name, kernels, variables }: &schema::Program) -> Result<()> {
        let mut wanted = Vec::new();
        for schema::Kernel { symbol, parameters, types, .. } in kernels {
            let types = types.iter().map(|ty| ty.map(|ty| self.types.get(ty)).transpose()).collect::<Result<_>>()?;
            wanted.push(WantedKernel { symbol, parameters, types });
        }
        let homes = variables.iter().map(|(symbol, memory)| Ok((symbol.as_str(), self.values.memories.home(*memory)?)));
        let homes = homes.collect::<Result<Vec<_>>>()?;
        let (program, memories) = Program::restore(self.device, self.code(name.clone())?, wanted, &homes)?;
        for ((symbol, position), memory) in variables.iter().zip(memories) {
            memory.map(|memory| self.values.memories.supply(*position, symbol, memory)).transpose()?;
        }
        self.values.kernels.extend(kernels.iter().map(|kernel| kernel.id).zip(program.kernels()));
        self.programs += 1;
        Ok(())
    }

    /// That of the next program.
    fn code(&self, name: String) -> Result<Input> {
        let mut room = schema::MAX_BINARY_BYTES;
        let mut read = |tensor: String, limit: usize| {
            let Some((position, length)) = self.reader.find(&tensor) else { return Ok(None) };
            if length > limit.min(room) {
                let (limit, all) = (limit >> 20, schema::MAX_BINARY_BYTES >> 20);
                bail!(Argument, "{tensor} is over the limit of {limit} MiB, or of {all} MiB for a program");
            }
            room -= length;
            let mut bytes = vec![0; length];
            self.reader.read_at(position, &mut bytes).map(|()| Some(bytes))
        };
        if let Some(bytes) = read(schema::binary_tensor(self.programs), schema::MAX_BINARY_BYTES)? {
            return Ok(Input::Binary { name, bytes });
        }
        let (mut images, tensor) = (Vec::new(), |image, format| schema::image_tensor(self.programs, image, format));
        while let Some(ptx) = read(tensor(images.len(), "ptx"), schema::MAX_PTX_BYTES)? {
            let cubin = read(tensor(images.len(), "cubin"), schema::MAX_BINARY_BYTES)?.unwrap_or_default();
            images.push(Compiled { ptx: String::from_utf8_lossy(&ptx).into_owned(), cubin });
        }
        if images.is_empty() {
            bail!(Argument, "{name} has no code");
        }
        Ok(Input::Saved { name, images })
    }
}
