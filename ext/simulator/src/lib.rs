//! The back end that runs on the CPU.
//!
//! Queueing returns at once, as on a GPU, and one worker thread runs the streams. So a fault surfaces
//! at the next wait, and Ruby stays responsive while a kernel runs.

#![forbid(unsafe_code)]

mod cards;
mod collectives;
mod fused;
mod gemm;
mod hazards;
mod instance;
mod job;
mod machine;
mod processor;
mod sanitizer;
mod scheduler;
mod scratch;
mod script;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use engine::backend::{
    Awaited, Card, EventOptions, Function, Handle, Image, Instance, Object, PER_THREAD_STREAM, Resource, Transport,
};
use engine::communicator::UniqueId;
use engine::op::Work;
use engine::plan::Plan;
use engine::runtime::unique_id;
use engine::{Backend, DType, Device, Error, Kernel, Placement, Result, bail};
use hazards::stream_key;
use instance::Replay;
use job::{Job, Progress};
use machine::Machine;
use sanitizer::Finding;
use scheduler::Scheduler;
use script::Script;

/// The warp instructions that one launch, of a kernel or of a whole graph, may execute.
static BUDGET: AtomicU64 = AtomicU64::new(1_000_000_000);

pub fn budget() -> u64 {
    BUDGET.load(Ordering::Relaxed)
}

/// Applies to launches queued from now on.
pub fn set_budget(instructions: u64) {
    BUDGET.store(instructions, Ordering::Relaxed);
}

pub use cards::parse as parse_cards;
pub use collectives::unique_id as communicator_id;
pub use sanitizer::Sanitize;

pub struct Simulator {
    cards: Vec<Card>,
    machine: &'static Machine,
    scheduler: &'static Scheduler,
}

impl Simulator {
    /// `cards` is a list such as `sm_90,sm_86`. The simulator lasts as long as the process.
    pub fn start(cards: &str) -> Result<Self> {
        let cards = cards::parse(cards)?;
        let machine = Box::leak(Box::new(Machine::new(cards.len())));
        Ok(Self { cards, machine, scheduler: Scheduler::start(machine)? })
    }
}

impl Backend for Simulator {
    fn cards(&self) -> &[Card] {
        &self.cards
    }

    fn free_memory(&self, device: Device) -> Result<u64> {
        Ok(self.machine.free_memory(device, Placement::Device))
    }

    fn allocate(&self, device: Device, bytes: usize, placement: Placement, dtype: DType, _: bool) -> Result<u64> {
        self.machine.allocate(device, bytes, placement, dtype)
    }

    /// Every scratch buffer is a suballocation, so nothing uses these addresses.
    fn reserve_addresses(&self, _: Device, bytes: usize) -> Result<(u64, usize)> {
        Ok((0, bytes))
    }

    fn map_memory(&self, device: Device, _: u64, bytes: usize) -> Result<usize> {
        self.machine.charge(device, bytes, Placement::Device).map(|()| bytes)
    }

    fn bytes_from(&self, device: Device, address: u64) -> Result<Option<usize>> {
        let allocation = self.machine.memory.lock().allocation_at(address);
        let allocation = allocation.filter(|(start, ..)| self.machine.card_of(*start).is_none_or(|it| it == device));
        Ok(allocation.map(|(start, bytes, _)| bytes - (address - start) as usize))
    }

    fn instance_step_bytes(&self) -> usize {
        size_of::<engine::plan::Step>()
    }

    /// Only enough for two gemms that share one to show as a hazard.
    fn workspace_bytes(&self, _: Device) -> usize {
        1
    }

    fn read(&self, _: Device, address: u64, _: Placement, into: &mut [u8]) -> Result<()> {
        self.machine.with_bytes(address, into.len(), |bytes| into.copy_from_slice(bytes))
    }

    fn write(&self, _: Device, address: u64, _: Placement, from: &[u8]) -> Result<()> {
        self.machine.with_bytes(address, from.len(), |bytes| bytes.copy_from_slice(from))?;
        self.machine.memory.lock().mark_written(address..address + from.len() as u64);
        Ok(())
    }

    fn load(&self, _: Device, image: &Image) -> Result<Handle> {
        self.machine.load(image)
    }

    fn function(&self, _: Device, module: Handle, signature: &mut ptx::Signature) -> Result<Function> {
        let max_threads = signature.max_threads.unwrap_or(u32::MAX).min(cards::MAX_THREADS_PER_BLOCK);
        Ok(Function {
            handle: module,
            max_threads,
            static_shared_bytes: signature.static_shared_bytes,
            cluster: signature.clustering.required.unwrap_or_default(),
            resources: None,
        })
    }

    fn admit_launch(&self, kernel: &Kernel, block: [u32; 3]) -> Result<bool> {
        let sanitize = Sanitize::current();
        if kernel.surely_fits(block) || sanitize == Sanitize::Off {
            return Ok(kernel.surely_fits(block));
        }
        let Err(refusal) = kernel.check_fit(block) else { return Ok(true) };
        let source = kernel.program().ptx().map(|ptx| &ptx.text);
        sanitize.report(Finding::new((source, kernel.name()), false, refusal)).map(|()| false)
    }

    fn variable(&self, _: Device, module: Handle, symbol: &str) -> Result<(u64, usize)> {
        self.machine.variable(module, symbol)
    }

    fn create_stream(&self, device: Device, non_blocking: bool, _: i32) -> Result<Handle> {
        let stream = PER_THREAD_STREAM + unique_id();
        if !non_blocking {
            self.scheduler.add_blocking_stream(device, stream);
        }
        Ok(stream)
    }

    fn adopt_stream(&self, _: Device, stream: Handle) -> Result<()> {
        if stream != hazards::NULL_STREAM {
            bail!(Unsupported, "the simulator runs no other library's work, so it cannot wrap the stream {stream:#x}");
        }
        Ok(())
    }

    fn is_stream_idle(&self, device: Device, stream: Handle) -> Result<bool> {
        Ok(self.scheduler.is_idle(stream_key(device, stream)))
    }

    fn is_stream_capturing(&self, _: Device, _: Handle) -> bool {
        false
    }

    fn enqueue(&self, device: Device, stream: Handle, work: &Work) -> Result<()> {
        if let Work::Launch(launch) = work {
            machine::check_runnable(launch.kernel())?;
        }
        self.scheduler.queue(device, stream, Script::single(work).into());
        Ok(())
    }

    fn transport(&self, id: &UniqueId, size: u32) -> Result<Box<dyn Transport>> {
        collectives::claim_id(id)?;
        Ok(Box::new(collectives::Group::new(self.scheduler, size)))
    }

    fn is_stalled(&self) -> bool {
        self.scheduler.is_stalled()
    }

    fn create_event(&self, _: Device, _: EventOptions) -> Result<Handle> {
        Ok(unique_id())
    }

    fn wait_for_event(&self, _: Device, event: Handle, limit: Duration) -> Result<bool> {
        Ok(self.scheduler.wait_for_event(event, limit).is_some())
    }

    fn note_wait(&self, awaited: Awaited) {
        self.scheduler.note_wait(awaited);
    }

    fn note_order(&self, device: Device, earlier: Handle, later: Handle) {
        self.scheduler.history.lock().order(stream_key(device, earlier), stream_key(device, later));
    }

    fn milliseconds_between(&self, _: Device, start: Handle, stop: Handle) -> Result<f64> {
        match [start, stop].map(|event| self.scheduler.wait_for_event(event, Duration::ZERO)) {
            [Some(start), Some(stop)] => Ok(((stop - start).as_secs_f64() - (start - stop).as_secs_f64()) * 1000.0),
            _ => bail!(InvalidOperation, "both events must have completed"),
        }
    }

    fn export(&self, device: Device, plan: &Plan) -> Result<Box<dyn Object>> {
        Ok(Box::new(Replay::new(self.scheduler, device, plan)))
    }

    fn instantiate(&self, device: Device, plan: &Plan, _: u64) -> Result<Box<dyn Instance>> {
        Ok(Box::new(Replay::new(self.scheduler, device, plan)))
    }

    fn suballocate(&self, bytes: usize, dtype: DType) -> Result<Option<u64>> {
        self.machine.suballocate(bytes, dtype).map(Some)
    }

    fn check_races(&self, plan: &Plan) -> Result<Option<String>> {
        let (machine, mut job, mut errors) =
            (self.machine.copy(), Job::new(Script::new(plan).into(), None), Vec::new());
        while errors.is_empty() && !matches!(job.advance(&machine, &mut |error| errors.push(error)), Progress::Finished)
        {
        }
        match errors.into_iter().next() {
            Some(Error::Hazard(message) | Error::KernelFault { code: machine::RACE, message }) => Ok(Some(message)),
            other => other.map_or(Ok(None), Err),
        }
    }

    fn release(&self, device: Device, resource: Resource) {
        match resource {
            Resource::Memory { address, placement, bytes } => {
                self.scheduler.history.lock().forget_memory(&(address..address + bytes as u64));
                self.machine.free(device, address, bytes, placement);
            }
            Resource::Mapping { bytes, .. } => self.machine.refund(device, bytes, Placement::Device),
            Resource::Suballocation(address) => self.machine.memory.lock().free(address),
            Resource::Module(module) => self.machine.unload(module),
            Resource::Event(event) => self.scheduler.forget_event(event),
            Resource::Stream(stream) => self.scheduler.forget_stream(stream),
            Resource::Graph(_) | Resource::Addresses { .. } => {}
        }
    }
}
