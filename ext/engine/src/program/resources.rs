//! What the assembler gave each kernel, and so how many of its blocks the card holds.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use ptx::GridSync;
use rustc_hash::FxHashMap;

use super::image::cubin;
use super::{Destination, compiler};
use crate::architecture::{Suffix, Target};
use crate::occupancy::KernelResources;
use crate::{Error, Kernel, Program, Result};

/// A thread has at most 255 registers, so every card has enough for a block of this many.
const ALWAYS_FITTING_THREADS: u32 = 256;
/// Only code for one architecture, such as `sm_90a`, may have more.
const MAX_STATIC_SHARED_BYTES: u32 = 48 << 10;

/// By symbol, from a program's cubin. One that has only PTX is assembled when that is first needed.
pub(super) struct Assembled {
    kernels: OnceLock<FxHashMap<String, KernelResources>>,
    /// Whether a launch's check has tried to assemble it, so that a failure is not repeated.
    was_tried: AtomicBool,
}

impl Assembled {
    pub fn from_cubin(cubin: &[u8]) -> Self {
        Self { kernels: cubin::resources(cubin).map(OnceLock::from).unwrap_or_default(), was_tried: false.into() }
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
        let target = Target { suffix, ..destination.capability().target() };
        let source = compiler::carrier_source("assembled.cu", &module, Some(target));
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
        self.function().resources.is_some() || self.program().0.resources.kernels.get().is_some()
    }

    /// It may call a compiler.
    pub fn resources(&self) -> Result<KernelResources> {
        let (program, assembled) = (self.program(), &self.program().0.resources.kernels);
        if !self.has_resources() {
            drop(assembled.set(program.assemble()?));
        }
        let missing = || Error::Unsupported(format!("the cubin of {} does not list {}", program.name(), self.name()));
        self.known_resources().ok_or_else(missing)
    }

    /// The driver knows best, but does not tell the barriers.
    pub(super) fn known_resources(&self) -> Option<KernelResources> {
        let assembled =
            self.program().0.resources.kernels.get().and_then(|all| all.get(&self.signature().symbol)).copied();
        let barriers = assembled.map_or(0, |resources| resources.barriers);
        self.function().resources.map(|resources| KernelResources { barriers, ..resources }).or(assembled)
    }

    /// The most threads that its registers and its declaration allow in a block. It may call a compiler.
    pub fn max_block_size(&self) -> Result<u32> {
        let by_registers = self.resources()?.threads_by_registers(self.program().device().card());
        let required = self.signature().required_block.map(|block| block.into_iter().fold(1, u32::saturating_mul));
        Ok(self.function().max_threads.min(by_registers).min(required.unwrap_or(u32::MAX)))
    }

    /// Whether [`Self::check_fit`] passes whatever the assembler makes of it.
    pub fn surely_fits(&self, block: [u32; 3]) -> bool {
        block.iter().product::<u32>() <= ALWAYS_FITTING_THREADS
            && self.function().static_shared_bytes <= MAX_STATIC_SHARED_BYTES
    }

    /// Refuses what a driver would, for its static shared memory or its registers. It may call a compiler, and without
    /// one it lets the registers pass.
    pub fn check_fit(&self, block: [u32; 3]) -> Result<()> {
        let (name, card, bytes) = (self.name(), self.program().device().card(), self.function().static_shared_bytes);
        let is_portable = self.program().preflight().target.is_none_or(|target| target.suffix == Suffix::None);
        let most = if is_portable { MAX_STATIC_SHARED_BYTES } else { card.shared_memory_per_block };
        if bytes > most {
            bail!(
                Argument,
                "{name}: it has {bytes} bytes of static shared memory, but a GPU allows at most {most}. \
                 Declare the array extern, and give its size as shared_memory:"
            );
        }
        let was_tried = self.program().0.resources.was_tried.swap(true, Ordering::Relaxed);
        let Some(resources) = (if was_tried { self.known_resources() } else { self.resources().ok() }) else {
            return Ok(());
        };
        let (threads, most) = (block.iter().product::<u32>(), resources.threads_by_registers(card));
        if threads > most {
            bail!(
                Argument,
                "{name}: block: {block:?} has {threads} threads, but this kernel allows at most {most}, since each \
                 needs {} registers. Use a smaller block, or declare __launch_bounds__({threads})",
                resources.registers
            );
        }
        Ok(())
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
