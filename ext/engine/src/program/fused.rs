//! Assembling and loading a fused kernel.

use std::sync::Arc;

use ptx::passes::fuse::{KERNEL, Recipe};

use super::{Build, Destination, Input, Kernel, Program, compiler};
use crate::{Device, Error, Result};

const NAME: &str = "fused kernel";

impl Kernel {
    /// That can take long. It spells out every rounding, so any assembler will do: NVRTC's, whose work is kept in the
    /// cache, or else the driver's.
    pub(crate) fn fused(device: Device, recipe: &Recipe) -> Result<Self> {
        let (module, destination) = (recipe.emit(), Destination::of(device));
        let source = compiler::carrier_source(NAME, &module, None);
        let build = match Build::new(Arc::new(Input::Source { source, instance: None }), &destination) {
            Err(Error::LibraryNotFound(_)) => {
                let text = destination.backdate(&module.to_string()).into_owned().into();
                Build::new(Arc::new(Input::Ptx { name: NAME.to_owned(), text }), &destination)
            }
            assembled => assembled,
        };
        let program = Program::load(device, build?)?;
        program.be_own_pdl_variant(recipe.strategy.waits);
        program.kernel(KERNEL)?.ok_or_else(|| program.no_kernel(KERNEL))
    }
}
