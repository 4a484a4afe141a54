//! The fused kernels that one executable has, and compiling those that it lacks.

use std::sync::Arc;

use ptx::passes::fuse::{Recipe, Scope};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Fusion, Group, Unfused};
use crate::analysis::AccessAnalysis;
use crate::plan::{Plan, StepId};
use crate::program::Code;
use crate::{Buffer, DType, Device, Kernel, Placement, Program};

#[derive(Clone, Default)]
pub(in crate::passes) struct Library {
    /// An error says why it did not assemble or load.
    kernels: FxHashMap<Arc<Recipe>, Result<Kernel, Arc<str>>>,
    /// For the barrier of a loop's grid, by the loop and its blocks.
    counters: FxHashMap<(StepId, u32), Buffer>,
    /// What has been put on the list of jobs.
    wanted_recipes: FxHashSet<Arc<Recipe>>,
    /// The same for code to probe, by its address.
    wanted_probes: FxHashSet<usize>,
}

/// A compilation, which can take long.
#[derive(Clone)]
pub(crate) enum Job {
    PdlVariants(Program),
    Probe(Arc<Code>, Program),
    Fuse(Device, Arc<Recipe>),
}

/// What a job has made for the library.
pub(crate) struct Made(Arc<Recipe>, Result<Kernel, Arc<str>>);

impl Made {
    pub(in crate::passes) fn failure(fusion: &Fusion, error: &crate::Error) -> Self {
        Self(fusion.recipe.clone(), Err(one_line(error)))
    }
}

fn one_line(error: &crate::Error) -> Arc<str> {
    error.to_string().replace('\n', " ").into()
}

impl Job {
    /// A failure is kept, as the reason why something stays as it is.
    pub fn run(self) -> Option<Made> {
        match self {
            Self::PdlVariants(program) => program.load_pdl_variants(),
            Self::Probe(code, program) => code.probe(&program),
            Self::Fuse(device, recipe) => {
                let kernel = Kernel::fused(device, &recipe).map_err(|error| one_line(&error));
                return Some(Made(recipe, kernel));
            }
        }
        None
    }
}

impl Library {
    pub fn extend(&mut self, made: Vec<Made>) {
        self.kernels.extend(made.into_iter().map(|Made(recipe, kernel)| (recipe, kernel)));
    }

    /// Takes what it needs from `known`, or adds it to `jobs`.
    pub(super) fn fusion(
        &mut self,
        known: &Self,
        (plan, analysis, device): (&Plan, &AccessAnalysis, Device),
        group: Group,
        jobs: &mut Vec<Job>,
    ) -> Result<Fusion, Unfused> {
        let fused = group.fuse(plan, group.strategy(device), &analysis.regions).ok_or(Unfused::Full)?;
        let mut is_probed = true;
        for call in group.candidates().map(|it| &it.call).filter(|call| call.code.contraction().is_none()) {
            let program = call.kernel.as_ref().filter(|_| self.wanted_probes.insert(Arc::as_ptr(&call.code).addr()));
            jobs.extend(program.map(|kernel| Job::Probe(call.code.clone(), kernel.program().clone())));
            is_probed = false;
        }
        let Some(kernel) = known.kernels.get(&fused.recipe) else {
            jobs.extend(self.wanted_recipes.insert(fused.recipe.clone()).then_some(Job::Fuse(device, fused.recipe)));
            return Err(Unfused::NotCompiled);
        };
        self.kernels.insert(fused.recipe.clone(), kernel.clone());
        let kernel = is_probed.then(|| kernel.clone()).ok_or(Unfused::NotCompiled)?.map_err(Unfused::Failed)?;

        let failed = |error: crate::Error| Unfused::Failed(one_line(&error));
        let grid = group.holder.zip(group.serial.filter(|serial| serial.scope == Scope::Grid));
        let counter = grid.map(|(holder, serial)| {
            let allocate = || Buffer::allocate(device, 1, DType::U64, Placement::Device, true);
            let counter = known.counters.get(&(holder, serial.blocks)).cloned().map_or_else(allocate, Ok)?;
            Ok(self.counters.entry((holder, serial.blocks)).or_insert(counter).clone())
        });
        let parts = (kernel, counter.transpose().map_err(failed)?);
        Fusion::new(plan, (group, fused), parts).map_err(failed)
    }
}
