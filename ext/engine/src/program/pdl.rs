//! Each kernel's variant for programmatic dependent launch (PDL), made once for each program.

use ptx::passes::fuse::Part;
use ptx::passes::{NoPdlVariant, ReadOnlyLoads};
use rustc_hash::FxHashMap;

use super::NO_ASSEMBLER;
use crate::backend::{Card, Function};
use crate::{Kernel, Program};

pub(crate) struct PdlProgram {
    /// For each of the original's kernels. An error ends a sentence that begins with the program's name.
    kernels: Vec<Result<PdlVariant, &'static str>>,
    /// The module of the variants, unless that is the original.
    _program: Option<Program>,
}

/// A kernel that does what another does, once the kernel before it has finished.
#[derive(Clone, Copy)]
pub(crate) struct PdlVariant {
    function: Function,
    /// `None` if the original has none.
    pub loads: Option<ReadOnlyLoads>,
}

impl Card {
    /// Programmatic dependent launch came with compute capability 9.0.
    pub(crate) fn has_pdl(&self) -> bool {
        self.major >= 9
    }
}

impl Program {
    /// Whether optimizing a plan that uses it may call for [`Self::load_pdl_variants`].
    pub(crate) fn lacks_pdl_variants(&self) -> bool {
        self.device().card().has_pdl() && self.0.pdl.get().is_none()
    }

    /// Compiles and loads them. That can take long, and the driver waits for all running work. A failure is kept too,
    /// unless an interrupt may have caused it.
    pub(crate) fn load_pdl_variants(&self) {
        let _loading = self.0.pdl_loading.lock();
        if self.0.pdl.get().is_none() {
            let loaded = PdlProgram::new(self);
            if loaded.is_ok() || !nvrtc::cancel::is_requested() {
                self.0.pdl.get_or_init(|| loaded);
            }
        }
    }

    /// For a program whose kernels have been written to wait, or not to.
    pub(super) fn be_own_pdl_variant(&self, waits: bool) {
        let kernels = self.kernels().map(|kernel| Ok(PdlVariant { function: kernel.function(), loads: None }));
        let own = waits.then(|| PdlProgram { kernels: kernels.collect(), _program: None });
        self.0
            .pdl
            .get_or_init(|| own.ok_or_else(|| "is a loop, or could be slower without its read-only loads".to_owned()));
    }
}

impl Kernel {
    /// What to launch behind a programmatic edge. A kernel that a schedule put there has one.
    pub fn pdl_function(&self) -> Option<Function> {
        let pdl = self.program().0.pdl.get()?.as_ref().ok()?;
        pdl.kernels[self.index].ok().map(|variant| variant.function)
    }

    pub(crate) fn pdl_variant(&self) -> Result<PdlVariant, &str> {
        let pdl =
            self.program().0.pdl.get_or_init(|| PdlProgram::new(self.program())).as_ref().map_err(String::as_str)?;
        pdl.kernels[self.index]
    }
}

impl PdlProgram {
    fn new(original: &Program) -> Result<Self, String> {
        let ptx = original.exact_ptx().ok_or_else(|| NoPdlVariant::NoPtx.to_string())?;
        let copy = ptx::passes::dependent_launch(&ptx.module).map_err(|refusal| refusal.to_string())?;
        let body = copy.module.to_fragment();
        let program = load(original, &copy.module, &body).map_err(|error| {
            format!(
                "has a variant for programmatic dependent launch that did not load ({})",
                error.to_string().replace('\n', " ")
            )
        })?;
        if !program.ptx().is_some_and(|ptx| ptx.text.contains(body.trim())) {
            return Err("has a variant for programmatic dependent launch that the compiler did not pass on unchanged"
                .to_owned());
        }
        let kernels: Vec<_> = program.kernels().collect();
        let functions: FxHashMap<_, _> = kernels.iter().map(|it| (&it.signature().symbol, it.function())).collect();
        let variant = |kernel: Kernel| {
            let (symbol, own) = (&kernel.signature().symbol, kernel.function());
            if original.lacks_assembler() && Part::new(&ptx.module, symbol).is_none_or(|part| part.needs_probe()) {
                return Err(NO_ASSEMBLER);
            }
            let fits =
                |it: &&Function| it.max_threads >= own.max_threads && it.static_shared_bytes <= own.static_shared_bytes;
            let function = *functions.get(symbol).filter(fits).ok_or(
                "has a variant for programmatic dependent launch that needs more of the card than the original",
            )?;
            Ok(PdlVariant { function, loads: copy.without_nc.get(symbol.as_str()).copied() })
        };
        Ok(Self { kernels: original.kernels().map(variant).collect(), _program: Some(program) })
    }
}

/// An assembler chooses which multiplications and additions to fuse, so the copy must go through the one that the
/// original went through, with the same options. That is the driver's for PTX, and the compiler's for source.
fn load(original: &Program, copy: &ptx::Module, body: &str) -> crate::Result<Program> {
    original.with_source(super::compiler::carrier(body)).unwrap_or_else(|| original.with_ptx(&copy.to_string()))
}
