//! What the assembler gave each kernel, and so how many of its blocks the card holds.

use std::sync::OnceLock;

use ptx::GridSync;
use rustc_hash::FxHashMap;

use super::image::cubin;
use super::{Destination, compiler};
use crate::architecture::Suffix;
use crate::occupancy::KernelResources;
use crate::{Error, Kernel, Program, Result};

/// By symbol, from a program's cubin. One that has only PTX is assembled when that is first needed.
pub(super) struct Assembled(OnceLock<FxHashMap<String, KernelResources>>);

impl Assembled {
    pub fn from_cubin(cubin: &[u8]) -> Self {
        Self(cubin::resources(cubin).map(OnceLock::from).unwrap_or_default())
    }
}

impl Program {
    /// A cooperative launch is checked where no compiler can be called, so its kernel's registers are found ahead.
    /// Without them the check counts only threads and shared memory.
    pub(super) fn assemble_if_cooperative(&self) {
        if let Some(kernel) = self.kernels().find(|kernel| kernel.signature().grid_sync != GridSync::Never) {
            drop(kernel.resources());
        }
    }

    fn assemble(&self) -> Result<FxHashMap<String, KernelResources>> {
        let (name, destination) = (self.name(), Destination::of(self.device()));
        let unreadable = || Error::Unsupported(format!("the cubin of {name} does not say what its kernels need"));
        let mut module = ptx::Module::clone(&self.ptx().ok_or_else(unreadable)?.module);
        module.strip_debug_info();
        let suffix = self.preflight().target.map_or(Suffix::None, |target| target.suffix);
        let target = crate::architecture::Target { suffix, ..destination.capability().target() };
        let source = nvrtc::Source {
            name: "assembled.cu".to_owned(),
            text: compiler::carrier(&module.to_fragment()).into(),
            options: vec![format!("--gpu-architecture={target}").into()],
            headers: Vec::new(),
            frontend: nvrtc::Frontend::Nvrtc,
        };
        let output = compiler::compile(&source, None, &destination).map_err(|error| {
            let problem = format!("{name} is only PTX, which must be assembled to learn what its kernels need");
            match error {
                Error::LibraryNotFound(cause) => Error::LibraryNotFound(format!("{problem}. {cause}")),
                other => Error::Unsupported(format!("{problem}, and that failed: {other}")),
            }
        })?;
        cubin::resources(&output.cubin).ok_or_else(unreadable)
    }
}

impl Kernel {
    /// Whether [`Self::resources`] needs no compiler.
    pub fn has_resources(&self) -> bool {
        self.function().resources.is_some() || self.program().0.resources.0.get().is_some()
    }

    /// It may call a compiler.
    pub fn resources(&self) -> Result<KernelResources> {
        let (program, assembled) = (self.program(), &self.program().0.resources.0);
        if !self.has_resources() {
            drop(assembled.set(program.assemble()?));
        }
        let missing = || Error::Unsupported(format!("the cubin of {} does not list {}", program.name(), self.name()));
        self.known_resources().ok_or_else(missing)
    }

    /// The driver knows best, but does not tell the barriers.
    pub(super) fn known_resources(&self) -> Option<KernelResources> {
        let assembled = self.program().0.resources.0.get().and_then(|all| all.get(&self.signature().symbol)).copied();
        let barriers = assembled.map_or(0, |resources| resources.barriers);
        self.function().resources.map(|resources| KernelResources { barriers, ..resources }).or(assembled)
    }

    /// The most threads that its registers and its declaration allow in a block. It may call a compiler.
    pub fn max_block_size(&self) -> Result<u32> {
        let by_registers = self.resources()?.threads_by_registers(self.program().device().card());
        let required = self.signature().required_block.map(|block| block.into_iter().fold(1, u32::saturating_mul));
        Ok(self.function().max_threads.min(by_registers).min(required.unwrap_or(u32::MAX)))
    }

    /// On the whole card. It may call a compiler or the driver.
    pub(crate) fn resident_blocks(&self, block: [u32; 3], shared_bytes: u32) -> Result<u32> {
        let (device, function) = (self.program().device(), self.function());
        if block.iter().product::<u32>() > self.max_block_size()? {
            return Ok(0);
        }
        let reported = device.backend().resident_blocks(device, &function, block, shared_bytes)?;
        Ok(reported.unwrap_or_else(|| self.resident_limit(block, shared_bytes, function.compiled_cluster())))
    }

    /// The same by arithmetic alone. A real card may hold fewer clusters, as each must lie within one part of it.
    pub(crate) fn resident_limit(&self, block: [u32; 3], shared_bytes: u32, cluster: Option<[u32; 3]>) -> u32 {
        let static_shared_bytes = self.function().static_shared_bytes;
        let resources = self.known_resources().unwrap_or(KernelResources { static_shared_bytes, ..Default::default() });
        let card = self.program().device().card();
        let blocks = resources.resident_blocks(card, block.iter().product(), shared_bytes);
        blocks - blocks % cluster.into_iter().flatten().fold(1, u32::saturating_mul)
    }
}
