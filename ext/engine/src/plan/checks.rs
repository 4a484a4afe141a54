//! Whether a plan can be built: for another card, and once more for this one.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::Plan;
use crate::Result;
use crate::backend::Card;

impl Plan {
    /// Checks each program, and that each launch's shared memory and cluster fit.
    pub fn check_for(&self, card: &Card) -> Result<()> {
        let mut programs = HashMap::new();
        for (_, step) in self.steps() {
            let Some(launch) = step.action.launch() else { continue };
            let kernel = launch.kernel();
            let signatures = match programs.entry(kernel.program().id()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(vacant) => vacant.insert(kernel.program().check_for(card)?),
            };
            let Some(signature) = signatures.iter().find(|signature| kernel.has_signature(signature)) else {
                bail!(
                    Unsupported,
                    "{} launches {}, which is not compiled for that card",
                    step.describe(),
                    kernel.name()
                );
            };
            let (needed, most) =
                (signature.static_shared_bytes + launch.dims().shared_bytes, card.shared_memory_per_block);
            if needed > most {
                bail!(
                    Unsupported,
                    "{} needs {needed} bytes of shared memory, but that card has {most} for a block",
                    step.describe()
                );
            }
            let blocks: u64 = launch.configured.scheduling.cluster.into_iter().flatten().map(u64::from).product();
            let most = card.max_cluster_blocks();
            if blocks > most {
                bail!(Unsupported, "{} has clusters of {blocks} blocks, but that card allows {most}", step.describe());
            }
        }
        Ok(())
    }

    /// Call before building, so that a refusal takes no segment out of its node.
    pub(crate) fn check_allocating_work(&self, may_take: bool) -> Result<()> {
        let mut seen = HashSet::new();
        let foreign_work = self.steps().filter_map(|(_, step)| Some((step, step.action.foreign()?)));
        for (step, foreign) in foreign_work.filter(|(_, foreign)| foreign.allocates()) {
            let problem = if !may_take {
                "it cannot be shown through a handle"
            } else if !seen.insert(foreign.id) {
                "it cannot be embedded twice"
            } else if foreign.graph().is_none() {
                "it cannot be instantiated again, profiled, or changed in a way that needs a new instantiation"
            } else {
                continue;
            };
            bail!(
                Unsupported,
                "the foreign work in {} allocates memory, and the driver allows such work in only one executable, so \
                 {problem}. Capture it again, or give the library a workspace (cublasSetWorkspace)",
                step.describe()
            );
        }
        Ok(())
    }
}
