//! The back end that runs on the CUDA driver.
//!
//! It never uses the null stream or `cuCtxSynchronize`, and it switches its thread to relaxed mode
//! around each call that a capture forbids, so it cannot break another library's capture.
//!
//! # Safety
//! One argument covers the handles in every driver call here, and comments refer to it as *live
//! handles*: the engine passes only handles and addresses that this crate gave out, or that the user
//! vouched for by wrapping them, and releases none while a caller or queued work can use it.

#[macro_use]
mod driver;
#[macro_use]
mod library;

mod blas;
mod builder;
mod call;
mod capture;
mod command;
mod context;
mod inspect;
mod instance;
mod mapping;
mod memory;
mod module;
pub mod nccl;
mod probe;
mod queue;
mod scheduling;
mod status;

use std::sync::OnceLock;
use std::time::Duration;

use context::{Context, Current};
use engine::backend::{
    CaptureMode, Card, EventOptions, Function, Handle, Image, Instance, Object, Resource, Segment, Transport,
};
use engine::communicator::UniqueId;
use engine::op::{LaunchRef, Work};
use engine::plan::Plan;
use engine::{Backend, DType, Device, Placement, Result};
pub use probe::{driver_release, is_driver_installed};

pub struct Cuda {
    cards: Vec<Card>,
    driver_version: u32,
    /// Made on first use: a context takes device memory, and most programs use one card.
    contexts: Vec<OnceLock<&'static Context>>,
}

impl Cuda {
    pub fn start() -> Result<Self> {
        let driver_version = probe::initialize()?;
        let cards = probe::cards()?;
        Ok(Self { contexts: cards.iter().map(|_| OnceLock::new()).collect(), cards, driver_version })
    }

    fn enter(&self, device: Device) -> Result<Current> {
        let slot = &self.contexts[device.index()];
        let retain = || Context::retain(device.index()).map(|new| slot.get_or_init(|| Box::leak(Box::new(new))));
        slot.get().map_or_else(retain, Ok)?.enter()
    }

    fn enter_relaxed(&self, device: Device) -> Result<Current> {
        self.enter(device).map(Current::relaxed)
    }
}

impl Backend for Cuda {
    fn cards(&self) -> &[Card] {
        &self.cards
    }

    fn cuda_release(&self) -> Option<(u32, u32)> {
        Some(probe::release(self.driver_version))
    }

    fn free_memory(&self, device: Device) -> Result<u64> {
        self.enter_relaxed(device)?.free_memory()
    }

    fn allocate(&self, device: Device, bytes: usize, placement: Placement, _: DType, zeroed: bool) -> Result<u64> {
        self.enter_relaxed(device)?.allocate(bytes, placement, zeroed)
    }

    fn reserve_addresses(&self, device: Device, bytes: usize) -> Result<(u64, usize)> {
        self.enter_relaxed(device)?.reserve_addresses(device, bytes)
    }

    fn map_memory(&self, device: Device, address: u64, bytes: usize) -> Result<usize> {
        self.enter_relaxed(device)?.map_memory(device, address, bytes)
    }

    fn bytes_from(&self, device: Device, address: u64) -> Result<Option<usize>> {
        self.enter_relaxed(device)?.bytes_from(address, device)
    }

    fn read(&self, device: Device, address: u64, placement: Placement, into: &mut [u8]) -> Result<()> {
        match placement {
            Placement::Pinned => memory::read_pinned(address, into),
            Placement::Device => self.enter_relaxed(device)?.read(address, into)?,
        }
        Ok(())
    }

    fn write(&self, device: Device, address: u64, placement: Placement, from: &[u8]) -> Result<()> {
        match placement {
            Placement::Pinned => memory::write_pinned(address, from),
            Placement::Device => self.enter_relaxed(device)?.write(address, from)?,
        }
        Ok(())
    }

    fn with_staging(&self, device: Device, _: usize, using: &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<()> {
        self.enter_relaxed(device)?.with_staging(using)
    }

    fn packs_buffers(&self) -> bool {
        true
    }

    fn runs_machine_code(&self) -> bool {
        true
    }

    fn assemble(&self, device: Device, ptx: &str) -> Result<Option<Vec<u8>>> {
        let _current = self.enter_relaxed(device)?;
        module::assemble(ptx).map(Some)
    }

    fn load(&self, device: Device, image: &Image) -> Result<Handle> {
        let _current = self.enter_relaxed(device)?;
        module::load(image.name, image.ptx.map_or("", |ptx| &ptx.text), image.cubin)
    }

    fn function(&self, device: Device, module: Handle, signature: &mut ptx::Signature) -> Result<Function> {
        let _current = self.enter_relaxed(device)?;
        module::function(module, signature, device.card())
    }

    fn resident_blocks(
        &self,
        device: Device,
        function: &Function,
        block: [u32; 3],
        shared: u32,
    ) -> Result<Option<u32>> {
        let _current = self.enter_relaxed(device)?;
        scheduling::resident_blocks(device.card(), function.handle, block, shared, function.compiled_cluster())
            .map(Some)
    }

    fn variable(&self, device: Device, module: Handle, symbol: &str) -> Result<(u64, usize)> {
        let _current = self.enter_relaxed(device)?;
        module::variable(module, symbol)
    }

    fn create_stream(&self, device: Device, non_blocking: bool, priority: i32) -> Result<Handle> {
        let _current = self.enter_relaxed(device)?;
        queue::create_stream(non_blocking, priority)
    }

    fn adopt_stream(&self, device: Device, stream: Handle) -> Result<()> {
        self.enter_relaxed(device)?.check_stream(stream, device)
    }

    fn is_stream_idle(&self, device: Device, stream: Handle) -> Result<bool> {
        self.enter_relaxed(device)?.is_stream_idle(stream)
    }

    fn is_stream_capturing(&self, device: Device, stream: Handle) -> bool {
        self.enter(device).is_ok_and(|current| current.is_stream_capturing(stream))
    }

    fn enqueue(&self, device: Device, stream: Handle, work: &Work) -> Result<()> {
        match work {
            Work::Gemm(gemm) => self.enter_relaxed(device)?.context.blas.enqueue(stream, gemm),
            Work::Collective(it) => self.enter_relaxed(device).and_then(|_current| nccl::enqueue(stream, it)),
            _ => self.enter(device)?.enqueue(stream, work),
        }
    }

    fn launch_kernel(&self, device: Device, stream: Handle, launch: &LaunchRef) -> Result<()> {
        let _current = self.enter(device)?;
        call::Call::new(&launch.configured, launch.parameter_bytes().unwrap_or_default()).enqueue(stream as _)
    }

    fn runs_foreign_work(&self) -> bool {
        true
    }

    fn with_context(&self, device: Device, body: &mut dyn FnMut()) -> Result<()> {
        self.enter(device).map(|_current| body())
    }

    fn begin_capture(&self, device: Device, stream: Handle, mode: CaptureMode) -> Result<()> {
        let _current = self.enter(device)?;
        capture::begin(stream, mode)
    }

    fn is_capture_untouched(&self, device: Device, stream: Handle) -> bool {
        self.enter(device).is_ok_and(|current| current.is_capture_untouched(stream))
    }

    fn end_capture(&self, device: Device, stream: Handle) -> Result<Segment> {
        self.enter(device)?.end_capture(stream)
    }

    fn prepare_gemm(&self) -> Result<()> {
        let limits = self.cards.iter().map(|card| engine::architecture::Capability::of(card).newest_cuda_major());
        blas::load(limits.fold(probe::release(self.driver_version).0, u32::min))
    }

    /// A kernel's, with driver 580. A memset takes about half.
    fn instance_step_bytes(&self) -> usize {
        7680
    }

    /// What NVIDIA recommends.
    fn workspace_bytes(&self, device: Device) -> usize {
        if device.card().major >= 9 { 32 << 20 } else { 4 << 20 }
    }

    fn transport(&'static self, id: &UniqueId, size: u32) -> Result<Box<dyn Transport>> {
        Ok(Box::new(nccl::Group::new(self, id, size)?))
    }

    fn create_event(&self, device: Device, options: EventOptions) -> Result<Handle> {
        self.enter_relaxed(device)?.create_event(options)
    }

    fn wait_for_event(&self, device: Device, event: Handle, limit: Duration) -> Result<bool> {
        self.enter_relaxed(device)?.wait_for_event(event, limit)
    }

    fn milliseconds_between(&self, device: Device, start: Handle, stop: Handle) -> Result<f64> {
        self.enter_relaxed(device)?.milliseconds_between(start, stop)
    }

    fn export(&self, device: Device, plan: &Plan) -> Result<Box<dyn Object>> {
        Ok(Box::new(builder::DriverGraph::build(self.enter_relaxed(device)?.context, plan, builder::Purpose::Export)?))
    }

    fn instantiate(&self, device: Device, plan: &Plan, flags: u64) -> Result<Box<dyn Instance>> {
        let current = self.enter_relaxed(device)?;
        let graph = builder::DriverGraph::build(current.context, plan, builder::Purpose::Instance)?;
        Ok(Box::new(instance::DriverInstance::new(graph, flags | scheduling::instantiate_flags(plan))?))
    }

    fn release(&self, device: Device, resource: Resource) {
        let Ok(_current) = self.enter_relaxed(device) else { return };
        // SAFETY: live handles, each released once. Releasing fails only when the context is lost,
        // and the resource is then gone with it.
        unsafe {
            match resource {
                Resource::Memory { address, placement: Placement::Device, .. } => driver_status!(cuMemFree_v2(address)),
                Resource::Memory { address, placement: Placement::Pinned, .. } => {
                    driver_status!(cuMemFreeHost(address as _))
                }
                Resource::Suballocation(_) => return,
                Resource::Addresses { address, bytes } => driver_status!(cuMemAddressFree(address, bytes)),
                Resource::Mapping { address, bytes } => driver_status!(cuMemUnmap(address, bytes)),
                Resource::Module(module) => driver_status!(cuModuleUnload(module as _)),
                Resource::Graph(graph) => driver_status!(cuGraphDestroy(graph as _)),
                Resource::Stream(stream) => driver_status!(cuStreamDestroy_v2(stream as _)),
                Resource::Event(event) => driver_status!(cuEventDestroy_v2(event as _)),
            }
        };
    }
}
