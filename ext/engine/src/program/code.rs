//! A kernel's PTX as the optimizer sees it, and what has been worked out about its launches.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use ptx::passes::fuse::{Contraction, Part};
use ptx::{Basis, Indexing, Invocation, Opaque, Pointers, Shape};
use rustc_hash::FxHashMap;

use super::image::cubin;
use super::{Kernel, Program};
use crate::occupancy::KernelResources;
use crate::{Buffer, DType, Result};

/// For one kernel. Launches that differ only in what no address depends on share one.
const MAX_ANALYSES: usize = 32;
/// For a kernel that has not been assembled here.
const USUAL_REGISTERS: u32 = 32;

/// By a kernel's index.
pub(super) type CodeCache = Mutex<FxHashMap<usize, Result<Arc<Code>, Opaque>>>;

pub(crate) struct Code {
    pub part: Arc<Part>,
    /// For each of the part's.
    pub variables: Vec<Buffer>,
    pub resources: KernelResources,
    /// What its assembler chose; `None` inside if that could not be learnt.
    contraction: OnceLock<Option<Contraction>>,
    analyses: Mutex<VecDeque<Analysis>>,
}

struct Analysis {
    inputs: (Shape, Basis, Pointers),
    parameters: Vec<Box<[u8]>>,
    indexing: Result<Arc<Indexing>, Opaque>,
}

impl Code {
    fn new(part: Part, variables: Vec<Buffer>, resources: KernelResources) -> Arc<Self> {
        let contraction = if part.needs_probe() { OnceLock::new() } else { Some(Contraction::Never).into() };
        Arc::new(Self { part: part.into(), variables, resources, contraction, analyses: Mutex::default() })
    }

    /// See [`Part::fill`].
    pub fn fill(element_bytes: usize) -> Option<Arc<Self>> {
        static ALL: LazyLock<[Option<Arc<Code>>; 4]> = LazyLock::new(|| Code::for_each_size(Part::fill));
        ALL.get(element_bytes.ilog2() as usize)?.clone()
    }

    /// See [`Part::copy`].
    pub fn copy(element_bytes: usize) -> Option<Arc<Self>> {
        static ALL: LazyLock<[Option<Arc<Code>>; 4]> = LazyLock::new(|| Code::for_each_size(Part::copy));
        ALL.get(element_bytes.ilog2() as usize)?.clone()
    }

    fn for_each_size(part: fn(u32) -> Option<Part>) -> [Option<Arc<Self>>; 4] {
        [1, 2, 4, 8].map(|bytes| Some(Self::new(part(bytes)?, Vec::new(), KernelResources::default())))
    }

    pub fn analyze(&self, invocation: &Invocation) -> Result<Arc<Indexing>, Opaque> {
        let Invocation { shape, variable, pointers, parameters } = invocation;
        let holds = |known: &&Analysis| {
            let basis = known.indexing.as_ref().map_or(Basis::MAX, |indexing| indexing.basis);
            let mut pairs = known.parameters.iter().zip(parameters).enumerate();
            (&known.inputs.0, &known.inputs.1, &known.inputs.2) == (shape, variable, pointers)
                && pairs.all(|(index, (old, new))| basis & ptx::basis_of(index) == 0 || **old == **new)
        };
        if let Some(known) = self.analyses.lock().iter().find(holds) {
            return known.indexing.clone();
        }
        let indexing = self.part.analyze(invocation).map(Arc::new);
        let (mut analyses, parameters) = (self.analyses.lock(), parameters.iter().map(|it| (*it).into()).collect());
        analyses.truncate(MAX_ANALYSES - 1);
        analyses.push_front(Analysis {
            inputs: (*shape, *variable, pointers.clone()),
            parameters,
            indexing: indexing.clone(),
        });
        indexing
    }

    /// `None` until [`Self::probe`] has run, if that is needed.
    pub fn contraction(&self) -> Option<Option<Contraction>> {
        self.contraction.get().copied()
    }

    /// Learns which products the assembler of `program` contracts in it. That can take long.
    pub fn probe(&self, program: &Program) {
        let probe = self.part.probe();
        let found = match program.assemble_alike(&probe.module) {
            Ok(Some(cubin)) => cubin::code(&cubin, &probe.original).and_then(|original| {
                let mut variants = probe.variants.iter();
                variants.find(|(_, name)| cubin::code(&cubin, name) == Some(original)).map(|(choice, _)| *choice)
            }),
            Ok(None) => Some(Contraction::Never),
            Err(_) if nvrtc::cancel::is_requested() => return,
            Err(_) => None,
        };
        self.contraction.get_or_init(|| found);
    }
}

impl Kernel {
    pub(crate) fn code(&self) -> Result<Arc<Code>, Opaque> {
        let (program, symbol) = (self.program(), &self.signature().symbol);
        let make = || {
            let part = program.exact_ptx().and_then(|ptx| Part::new(&ptx.module, symbol)).ok_or(Opaque::NoPtx)?;
            let variables = part
                .variables
                .iter()
                .map(|name| program.variable(name, DType::U8).map_err(|_| Opaque::Variable(ptx::demangle(name))));
            let variables = variables.collect::<Result<_, _>>()?;
            let static_shared_bytes = self.function().static_shared_bytes;
            let usual = KernelResources { registers: USUAL_REGISTERS, static_shared_bytes, ..Default::default() };
            Ok(Code::new(part, variables, self.known_resources().unwrap_or(usual)))
        };
        program.0.code.lock().entry(self.index).or_insert_with(make).clone()
    }
}
