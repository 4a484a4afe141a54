//! What is worked out once for each program: its kernels' effects, and its waiting copy.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ptx::passes::{NoPdlVariant, ReadOnlyLoads};
use ptx::{KernelEffects, Opaque};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::programmatic::FIRST_MAJOR;
use crate::backend::Function;
use crate::work::{Launch, Value};
use crate::{Kernel, Program};

type Reading = Result<Arc<KernelEffects>, Opaque>;
/// A kernel's index, and which of its arguments are pointers.
type Call = (usize, SmallVec<[bool; 16]>);

#[derive(Default)]
pub(crate) struct Study {
    readings: Mutex<FxHashMap<Call, Reading>>,
    /// The error reads on from the program's name.
    copy: OnceLock<Result<Twins, String>>,
}

struct Twins {
    /// For each of the original's kernels.
    kernels: Vec<Option<Twin>>,
    _program: Program,
}

/// A kernel that does what another does, once the kernel before it has finished.
#[derive(Clone, Copy)]
pub(super) struct Twin {
    function: Function,
    /// `None` if the original has none.
    pub loads: Option<ReadOnlyLoads>,
}

impl Launch {
    pub(super) fn conduct(&self) -> Reading {
        let (kernel, program) = (self.kernel(), self.kernel().program());
        let is_pointer = self.args().iter().map(|arg| matches!(arg, Value::Buffer(_) | Value::Null)).collect();
        let mut known = program.study().readings.lock();
        let reading = known.entry((kernel.identity().1, is_pointer)).or_insert_with_key(|(_, is_pointer)| {
            let (module, symbol) = (&program.exact_ptx().ok_or(Opaque::NoPtx)?.module, &kernel.signature().symbol);
            module.effects(symbol, is_pointer).map(Arc::new)
        });
        reading.clone()
    }
}

impl Program {
    /// Whether optimizing a plan that uses it may call for [`Self::make_waiting_copy`].
    pub fn lacks_waiting_copy(&self) -> bool {
        self.device().card().major >= FIRST_MAJOR && self.study().copy.get().is_none()
    }

    /// Compiles and loads the copy, once. That can take long, and the driver waits for all running work.
    pub fn make_waiting_copy(&self) {
        self.twins();
    }

    fn twins(&self) -> &Result<Twins, String> {
        self.study().copy.get_or_init(|| Twins::new(self))
    }
}

impl Kernel {
    /// What to launch behind a programmatic edge. A kernel that a schedule put there has one.
    #[inline]
    pub fn waiting_function(&self) -> Option<Function> {
        let twins = self.program().study().copy.get()?.as_ref().ok()?;
        twins.kernels[self.identity().1].map(|twin| twin.function)
    }

    pub(super) fn twin(&self) -> Result<Twin, &str> {
        let twins = self.program().twins().as_ref().map_err(String::as_str)?;
        twins.kernels[self.identity().1].ok_or("has a waiting copy that needs more of the card than the original")
    }
}

impl Twins {
    fn new(original: &Program) -> Result<Self, String> {
        let ptx = original.exact_ptx().ok_or_else(|| NoPdlVariant::NoPtx.to_string())?;
        let copy = ptx::passes::dependent_launch(&ptx.module).map_err(|refusal| refusal.to_string())?;
        let body = copy.module.to_fragment();
        let program = load(original, &copy.module, &body).map_err(|error| {
            format!("has a waiting copy that did not load ({})", error.to_string().replace('\n', " "))
        })?;
        if !program.ptx().is_some_and(|ptx| ptx.text.contains(body.trim())) {
            return Err("has a waiting copy that the compiler did not pass on unchanged".to_owned());
        }
        let kernels: Vec<_> = program.kernels().collect();
        let functions: FxHashMap<_, _> = kernels.iter().map(|it| (&it.signature().symbol, it.function())).collect();
        let twin = |kernel: Kernel| {
            let (symbol, own) = (&kernel.signature().symbol, kernel.function());
            let function = *functions.get(symbol)?;
            (function.max_threads >= own.max_threads && function.static_shared_bytes <= own.static_shared_bytes)
                .then_some(Twin { function, loads: copy.without_nc.get(symbol.as_str()).copied() })
        };
        Ok(Self { kernels: original.kernels().map(twin).collect(), _program: program })
    }
}

/// An assembler chooses which multiplications and additions to fuse, so the copy must go through the one that the
/// original went through, with the same options. That is the driver's for PTX, and NVRTC's for source. NVRTC takes
/// no PTX, but it pastes the text of an `asm` into its own, so the copy rides in one that closes the kernel around it.
fn load(original: &Program, copy: &ptx::Module, body: &str) -> crate::Result<Program> {
    let carrier = format!(
        "extern \"C\" __global__ void cuda_graph_carrier() {{\n\
         asm volatile(R\"cuda_graph(ret; }}\n{body}.func cuda_graph_carrier_end() {{)cuda_graph\");\n}}\n"
    );
    original.with_source(carrier).unwrap_or_else(|| original.with_ptx(&copy.to_string()))
}
