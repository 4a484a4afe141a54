//! What the engine needs from a place to run.
//!
//! - A back end validates nothing. Arguments, shapes and graphs were checked above it, so both back
//!   ends accept and refuse the same things.
//! - Resources are plain integers. The engine owns their lifetimes and calls [`Backend::release`]
//!   only when no queued work can use them.
//! - The only call that waits for queued work is [`Backend::wait_for_event`], which has a time limit,
//!   so that Ruby can interrupt any wait. Loading, instantiating and releasing may wait, as the driver's calls do.
//! - A back end may refuse any [`Instance::change`]. The engine then instantiates again, so what the
//!   driver cannot update is slower but never visible.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use crate::communicator::UniqueId;
use crate::occupancy::{KernelResources, Multiprocessor};
use crate::op::{GraphShape, LaunchRef, Verb, Work};
use crate::plan::{Plan, Step, StepId};
use crate::{DType, Device, Kernel, Placement, Result};

/// A back end's name for a stream, event, module, function or graph. On a GPU, the driver's pointer.
pub type Handle = u64;

/// `CU_STREAM_PER_THREAD`. It is the highest of the stream handles that are not pointers, after null and legacy.
pub const PER_THREAD_STREAM: Handle = 2;

/// The most that [`Backend::with_staging`] lends.
pub const STAGING_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, Default)]
pub struct Card {
    pub name: String,
    pub major: u32,
    pub minor: u32,
    /// 0 if the driver would not say.
    pub sm_count: u32,
    pub total_memory: u64,
    /// The most shared memory, static and dynamic together, that one block can have.
    pub shared_memory_per_block: u32,
    pub multiprocessor: Multiprocessor,
}

impl Card {
    /// Clusters came with 9.0. 8 blocks are portable, and the data-centre cards take 16.
    pub(crate) fn max_cluster_blocks(&self) -> u64 {
        match self.major {
            ..9 => 1,
            9 | 10 => 16,
            _ => 8,
        }
    }
}

pub struct Ptx {
    pub text: String,
    pub module: Arc<ptx::Module>,
}

/// A program in the forms that a back end may want. It has at least one.
pub struct Image<'a> {
    pub name: &'a str,
    pub ptx: Option<&'a Ptx>,
    /// Empty when there is only PTX.
    pub cubin: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Function {
    pub handle: Handle,
    /// The largest block, which a kernel's use of registers can put under the card's limit.
    pub max_threads: u32,
    pub static_shared_bytes: u32,
    /// The cluster size that it was compiled with, or zeros.
    pub cluster: [u32; 3],
    /// `None` on a back end that has no machine code.
    pub resources: Option<KernelResources>,
}

impl Function {
    pub fn compiled_cluster(&self) -> Option<[u32; 3]> {
        Some(self.cluster).filter(|cluster| !cluster.contains(&0))
    }
}

#[derive(Clone, Copy)]
pub struct EventOptions {
    pub blocking: bool,
    pub timed: bool,
}

/// Which threads the driver forbids the calls that would break a capture.
#[derive(Clone, Copy, PartialEq)]
pub enum CaptureMode {
    Global,
    ThreadLocal,
    Relaxed,
}

/// A graph that the driver captured.
pub struct Segment {
    pub graph: Handle,
    pub shape: GraphShape,
}

#[derive(Clone, Copy)]
pub enum Resource {
    Memory { address: u64, placement: Placement, bytes: usize },
    Suballocation(u64),
    Addresses { address: u64, bytes: usize },
    Mapping { address: u64, bytes: usize },
    Module(Handle),
    Graph(Handle),
    Stream(Handle),
    Event(Handle),
}

/// What the program has waited for.
#[derive(Clone, Copy)]
pub enum Awaited {
    Stream(Device, Handle),
    Event(Handle),
    /// The work that was given the allocation at `start`. Any host block may have been given pinned memory.
    Users {
        start: u64,
        placement: Placement,
    },
    Everything,
}

pub trait Backend: Send + Sync {
    fn cards(&self) -> &[Card];
    /// The CUDA release that the driver supports, major and minor, where there is a driver.
    fn cuda_release(&self) -> Option<(u32, u32)> {
        None
    }
    fn free_memory(&self, device: Device) -> Result<u64>;

    /// `dtype` is only for messages. The memory is cleared if `zeroed`, and undefined otherwise.
    fn allocate(&self, device: Device, bytes: usize, placement: Placement, dtype: DType, zeroed: bool) -> Result<u64>;
    /// Addresses for at least `bytes` of scratch, with no memory behind them. Returns the first, and how many.
    fn reserve_addresses(&self, device: Device, bytes: usize) -> Result<(u64, usize)>;
    /// Puts at least `bytes` of memory behind reserved addresses, from the first that has none. Returns how many.
    fn map_memory(&self, device: Device, address: u64, bytes: usize) -> Result<usize>;
    /// Separate memory to stand in for a part of a scratch arena, on a back end that checks bounds.
    fn suballocate(&self, _bytes: usize, _dtype: DType) -> Result<Option<u64>> {
        Ok(None)
    }
    /// How many bytes of its allocation lie at and after `address`; `None` if that is not memory on `device`.
    fn bytes_from(&self, device: Device, address: u64) -> Result<Option<usize>>;
    /// Copies at once, whatever is queued.
    fn read(&self, device: Device, address: u64, placement: Placement, into: &mut [u8]) -> Result<()>;
    /// Copies at once, whatever is queued.
    fn write(&self, device: Device, address: u64, placement: Placement, from: &[u8]) -> Result<()>;
    /// Lends the host memory that is quickest to read into and write from: at least `bytes`, or the most that it has.
    fn with_staging(&self, _: Device, bytes: usize, using: &mut dyn FnMut(&mut [u8]) -> Result<()>) -> Result<()> {
        using(&mut vec![0; bytes.min(STAGING_BYTES)])
    }
    /// Whether buffers that are made together should share an allocation. One that checks bounds keeps them apart.
    fn packs_buffers(&self) -> bool {
        false
    }

    /// Whether kernels run as an assembler's code, which may round otherwise than their PTX says.
    fn runs_machine_code(&self) -> bool {
        false
    }
    /// The cubin that loading `ptx` would run, on such a back end.
    fn assemble(&self, _: Device, _ptx: &str) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }
    fn load(&self, device: Device, image: &Image) -> Result<Handle>;
    /// Also moves the parameters of `signature` to the offsets at which this back end's code reads them.
    fn function(&self, device: Device, module: Handle, signature: &mut ptx::Signature) -> Result<Function>;
    /// How many blocks the driver says that the card holds at once, where there is a driver.
    fn resident_blocks(&self, _: Device, _: &Function, _block: [u32; 3], _shared_bytes: u32) -> Result<Option<u32>> {
        Ok(None)
    }
    /// Lets a back end without machine code refuse what a card would, by [`Kernel::check_fit`]. Returns whether its
    /// consent holds for later launches too.
    fn admit_launch(&self, _: &Kernel, _block: [u32; 3]) -> Result<bool> {
        Ok(true)
    }
    /// The address and size of a variable that the module defines.
    fn variable(&self, device: Device, module: Handle, symbol: &str) -> Result<(u64, usize)>;

    fn create_stream(&self, device: Device, non_blocking: bool, priority: i32) -> Result<Handle>;
    /// Prepares for work on a stream that another library owns. 0 is the null stream.
    fn adopt_stream(&self, device: Device, stream: Handle) -> Result<()>;
    fn is_stream_idle(&self, device: Device, stream: Handle) -> Result<bool>;
    /// Whether the driver is capturing the stream, so that waiting on it would ruin that capture.
    fn is_stream_capturing(&self, device: Device, stream: Handle) -> bool;
    fn enqueue(&self, device: Device, stream: Handle, work: &Work) -> Result<()>;
    /// The same for a kernel whose arguments are borrowed, which a back end may manage without a copy.
    fn launch_kernel(&self, device: Device, stream: Handle, launch: &LaunchRef) -> Result<()> {
        self.enqueue(device, stream, &launch.clone().into_work())
    }

    /// Whether other libraries can queue work on its streams. If not, the next four are never called.
    fn runs_foreign_work(&self) -> bool {
        false
    }
    /// Runs `body` with the device's context current on this thread, as another library's calls need.
    fn with_context(&self, _: Device, _body: &mut dyn FnMut()) -> Result<()> {
        bail!(Unsupported, "this back end runs no foreign work")
    }
    fn begin_capture(&self, _: Device, _stream: Handle, _: CaptureMode) -> Result<()> {
        bail!(Unsupported, "this back end captures no foreign work")
    }
    /// Whether the capture is still sound and has gathered nothing.
    fn is_capture_untouched(&self, _: Device, _stream: Handle) -> bool {
        true
    }
    fn end_capture(&self, _: Device, _stream: Handle) -> Result<Segment> {
        bail!(Unsupported, "this back end captures no foreign work")
    }

    /// Loads what a gemm needs, which can take long.
    fn prepare_gemm(&self) -> Result<()> {
        Ok(())
    }
    /// About the host memory that an instance takes for each step of its plan.
    fn instance_step_bytes(&self) -> usize;
    /// The memory that one call to a library, such as a gemm, needs for itself while it runs.
    fn workspace_bytes(&self, device: Device) -> usize;

    /// For this process's ranks among the `size` that have `id`.
    fn transport(&'static self, id: &UniqueId, size: u32) -> Result<Box<dyn Transport>>;
    /// Whether it can tell that a collective is waiting for a rank, and that nothing will run until more is queued.
    fn is_stalled(&self) -> bool {
        false
    }

    fn create_event(&self, device: Device, options: EventOptions) -> Result<Handle>;
    /// Whether the event's last record completed within `limit`.
    fn wait_for_event(&self, device: Device, event: Handle, limit: Duration) -> Result<bool>;
    /// The program has waited, so what it queues from now on comes later. Polling is no such wait, and a wait for work
    /// that polling has seen finish reaches the back end in no other way.
    fn note_wait(&self, _: Awaited) {}
    /// The same for a stream, whose next work comes after what has finished on `earlier`.
    fn note_order(&self, _: Device, _earlier: Handle, _later: Handle) {}
    fn milliseconds_between(&self, device: Device, start: Handle, stop: Handle) -> Result<f64>;

    /// Builds the back end's own graph, for other libraries to look at.
    fn export(&self, device: Device, plan: &Plan) -> Result<Box<dyn Object>>;
    fn instantiate(&self, device: Device, plan: &Plan, flags: u64) -> Result<Box<dyn Instance>>;

    /// Runs the plan on a copy of all memory, without its host blocks, and describes its first race.
    /// Any other fault is an error.
    fn check_races(&self, _plan: &Plan) -> Result<Option<String>> {
        bail!(Unsupported, "only the simulator can look for races; set CUDA_GRAPH_BACKEND=simulator")
    }

    fn release(&self, device: Device, resource: Resource);
}

/// What a rank is waiting for.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    Join,
    Connection,
    Collective(Verb),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Progress {
    /// How many of a rank's collectives have ended.
    pub ended: u64,
    pub wait: Option<Wait>,
}

/// What carries the collectives of this process's ranks of one id. Only `connect`, `abort` and `close` may wait.
pub trait Transport: Any + Send + Sync {
    /// Begins to; [`Self::progress`] says when it has.
    fn join(&self, rank: u32, device: Device) -> Result<()>;
    /// An error means that the rank cannot go on.
    fn progress(&self, rank: u32) -> Result<Progress>;
    fn is_connected(&self, _rank: u32, _peers: &[u32]) -> bool {
        true
    }
    /// Makes it possible to exchange with `peers`. It waits only for those in other processes.
    fn connect(&self, _rank: u32, _peers: &[u32]) -> Result<()> {
        Ok(())
    }
    /// What it knows of where the ranks are, as lines to end a message with.
    fn describe_ranks(&self) -> String {
        String::new()
    }
    /// Ends every wait, now and from now on.
    fn abort(&self);
    /// For ranks that have no work left.
    fn close(&self);
}

/// Something that a back end releases by dropping it.
pub trait Object: Send + Sync {
    fn handle(&self) -> Handle;
}

/// An instantiated plan.
pub trait Instance: Object {
    /// Queues up to `times` replays, at least one, and returns how many. It stops short only at a failure.
    fn launch(&self, stream: Handle, times: u64) -> Result<u64>;
    fn upload(&self, stream: Handle) -> Result<()>;
    /// Makes later launches run `step` in place `id`, with the edges that it has; false if this instance cannot.
    fn change(&self, id: StepId, step: &Step, was_active: bool) -> bool;
}
