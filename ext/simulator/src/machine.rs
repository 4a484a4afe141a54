//! The simulated memory and the modules loaded in it.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use engine::Name;
use engine::backend::{Handle, Image};
use engine::runtime::unique_id;
use engine::{Buffer, DType, Device, Error, Kernel, Placement, Result, bail};
use interpreter::{Fault, FaultKind, Memory, Module};
use parking_lot::Mutex;

use crate::cards;

/// What scratch memory starts with, so that code which needs zeros fails here as it would on a GPU.
const JUNK: u8 = 0xCD;
const JUNK_BYTES: usize = 16 << 20;

/// A GPU reports no race, so this is the driver's code for an unknown error.
pub const RACE: u32 = 999;
/// The driver's code for a launch that failed.
pub const LAUNCH_FAILED: u32 = 719;

const NEEDS_PTX: &str =
    "The simulator runs PTX, not machine code: load the source, the PTX, or a fatbin that has PTX for this card";

pub struct Machine {
    pub memory: Mutex<Memory>,
    modules: Mutex<HashMap<Handle, Arc<Module>>>,
    /// Bytes in use, by device and placement.
    used: Mutex<Vec<[u64; 2]>>,
    /// The card of each buffer in device memory, by its address.
    cards: Mutex<HashMap<u64, Device>>,
}

impl Machine {
    pub fn new(devices: usize) -> Self {
        let (memory, modules, cards) = Default::default();
        Self { memory, modules, used: Mutex::new(vec![[0; 2]; devices]), cards }
    }

    pub fn card_of(&self, allocation: u64) -> Option<Device> {
        self.cards.lock().get(&allocation).copied()
    }

    pub fn free_memory(&self, device: Device, placement: Placement) -> u64 {
        cards::MEMORY - self.used.lock()[device.index()][placement as usize]
    }

    pub fn allocate(&self, device: Device, bytes: usize, placement: Placement, dtype: DType) -> Result<u64> {
        self.charge(device, bytes, placement)?;
        let address = reserve(&mut self.memory.lock(), bytes, Memory::allocate, &format!("{dtype} buffer"));
        let address = address.inspect_err(|_| self.refund(device, bytes, placement))?;
        self.cards.lock().extend((placement == Placement::Device).then_some((address, device)));
        Ok(address)
    }

    /// Counts `bytes` against the card, if it has room.
    pub fn charge(&self, device: Device, bytes: usize, placement: Placement) -> Result<()> {
        let used = &mut self.used.lock()[device.index()][placement as usize];
        let free = cards::MEMORY - *used;
        if bytes as u64 > free {
            let what = if placement == Placement::Pinned { "page-locked host memory" } else { "the simulated device" };
            bail!(OutOfMemory, "cannot allocate {bytes} bytes: {what} has {free} free");
        }
        *used += bytes as u64;
        Ok(())
    }

    pub fn refund(&self, device: Device, bytes: usize, placement: Placement) {
        self.used.lock()[device.index()][placement as usize] -= bytes as u64;
    }

    /// Memory for a scratch buffer, apart from its arena so that it has bounds of its own. The arena is what
    /// counts against the card; nothing touches it, so it takes none of the host's memory.
    pub fn suballocate(&self, bytes: usize, dtype: DType) -> Result<u64> {
        let mut memory = self.memory.lock();
        let address = reserve(&mut memory, bytes, Memory::allocate_scratch, &format!("{dtype} scratch buffer"))?;
        memory.bytes_mut(address, bytes.min(JUNK_BYTES)).unwrap_or_default().fill(JUNK);
        Ok(address)
    }

    pub fn copy(&self) -> Self {
        let (memory, modules, used) =
            (self.memory.lock().clone(), self.modules.lock().clone(), self.used.lock().clone());
        Self { memory: memory.into(), modules: modules.into(), used: used.into(), cards: Mutex::default() }
    }

    pub fn add_clock(&self, total: &Buffer) -> Result<()> {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        let now = EPOCH.elapsed().as_nanos() as u64;
        self.with_bytes(total.address(), 8, |bytes| {
            let sum = u64::from_le_bytes(std::array::from_fn(|index| bytes[index]));
            bytes.copy_from_slice(&sum.wrapping_add(now).to_le_bytes());
        })
    }

    pub fn free(&self, device: Device, address: u64, bytes: usize, placement: Placement) {
        self.cards.lock().remove(&address);
        self.memory.lock().free(address);
        self.refund(device, bytes, placement);
    }

    pub fn with_bytes<T>(&self, address: u64, length: usize, using: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        match self.memory.lock().bytes_mut(address, length) {
            Some(bytes) => Ok(using(bytes)),
            None if length == 0 => Ok(using(&mut [])),
            None => Err(error(
                FaultKind::Address,
                format!("the {length} bytes at {address:#x} do not lie in a live allocation"),
            )),
        }
    }

    /// A cubin gets a handle with no module behind it: graphs can be built of its kernels, but not run.
    pub fn load(&self, image: &Image) -> Result<Handle> {
        let Some(ptx) = image.ptx else { return Ok(unique_id()) };
        let module =
            Module::load(ptx.module.clone(), &mut self.memory.lock()).map_err(
                |Fault { kind, message }| match kind {
                    FaultKind::Unsupported => Error::Unsupported(message),
                    _ => {
                        Error::Compile { message: format!("{} cannot be loaded: {message}", image.name), log: message }
                    }
                },
            )?;
        let handle = unique_id();
        self.modules.lock().insert(handle, Arc::new(module));
        Ok(handle)
    }

    pub fn module(&self, handle: Handle) -> Result<Arc<Module>> {
        self.modules
            .lock()
            .get(&handle)
            .cloned()
            .map_or_else(|| bail!(InvalidOperation, "the kernel's program has been unloaded"), Ok)
    }

    pub fn variable(&self, handle: Handle, symbol: &str) -> Result<(u64, usize)> {
        let found = self.module(handle).ok().and_then(|module| module.global(symbol));
        found.ok_or_else(|| Error::Unsupported(format!("the variable {symbol} is only in a cubin. {NEEDS_PTX}")))
    }

    pub fn unload(&self, handle: Handle) {
        let module = self.modules.lock().remove(&handle);
        module.into_iter().for_each(|module| module.unload(&mut self.memory.lock()));
    }
}

pub fn check_runnable(kernel: &Kernel) -> Result<()> {
    if kernel.program().ptx().is_none() {
        bail!(Unsupported, "{} has {} only as a cubin. {NEEDS_PTX}", kernel.program().name(), kernel.name());
    }
    Ok(())
}

fn reserve(
    memory: &mut Memory,
    bytes: usize,
    allocate: fn(&mut Memory, usize, &'static str) -> Option<u64>,
    description: &str,
) -> Result<u64> {
    match allocate(memory, bytes, Name::new(description).as_str()) {
        Some(address) => Ok(address),
        None => bail!(OutOfMemory, "cannot allocate {bytes} bytes: the host that runs the simulator is out of memory"),
    }
}

/// A fault, with the code that the driver gives for its nearest equivalent.
pub fn error(kind: FaultKind, message: String) -> Error {
    let code = match kind {
        FaultKind::Unsupported => return Error::Unsupported(message),
        FaultKind::Address => 700,
        FaultKind::Budget => 702,
        FaultKind::Assert => 710,
        FaultKind::StackOverflow => 714,
        FaultKind::Invalid => 715,
        FaultKind::Misaligned => 716,
        FaultKind::SharedRace => RACE,
        FaultKind::Barrier | FaultKind::Trap => LAUNCH_FAILED,
    };
    Error::KernelFault { code, message }
}
