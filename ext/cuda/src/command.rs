//! Copies, fills and the gem's own kernels in the driver's terms, to be queued on a stream, added to a graph or put
//! into an instance.

use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUgraph, CUgraphExec, CUgraphNode, CUmemorytype, CUstream};
use engine::backend::Handle;
use engine::op::{Direction, LaunchDims, Memcpy, Memset, Work};
use engine::{Buffer, Result, StridedView, bail};

use crate::call::Call;
use crate::context::Context;
use crate::module;

/// The kernels of `builtins.ptx`.
pub struct Builtins {
    fill_rows: Handle,
    copy_rows: Handle,
    set_condition: Handle,
    add_clock: Handle,
    increment: Handle,
    sink: u64,
}

pub enum Command {
    Kernel(Kernel),
    Copy(sys::CUDA_MEMCPY3D),
    Fill(sys::CUDA_MEMSET_NODE_PARAMS),
}

pub struct Kernel {
    function: Handle,
    dims: LaunchDims,
    arguments: Vec<u8>,
}

impl Builtins {
    pub fn load() -> Result<Self> {
        let module = module::load("the gem's own kernels", include_str!("builtins.ptx"), &[])?;
        let find = |name| module::find(module, name);
        Ok(Self {
            fill_rows: find("fill_rows")?,
            copy_rows: find("copy_rows")?,
            set_condition: find("set_condition")?,
            add_clock: find("add_clock")?,
            increment: find("increment")?,
            sink: module::variable(module, "sink")?.0,
        })
    }

    pub fn set_condition(&self, condition: u64, from: &Buffer) -> Command {
        builtin(self.set_condition, 1, &[condition, from.address()])
    }

    pub fn add_clock(&self, total: &Buffer) -> Command {
        builtin(self.add_clock, 1, &[total.address()])
    }

    /// Adds 1 to `counter`, and stores `value` in `note`.
    pub fn count(&self, counter: u64, note: u64, value: u64) -> Command {
        builtin(self.increment, 1, &[counter, note, value])
    }

    /// Stands in for a disabled memset. The driver can disable one, but then does not keep the order around it.
    pub fn idle_fill(&self) -> Command {
        Command::Fill(fill_params(self.sink, 0, 4, 1))
    }

    /// For a copy or a fill.
    pub fn command(&self, work: &Work) -> Result<Command> {
        match work {
            Work::Memcpy(copy) => Ok(self.copy(copy)),
            Work::Memset(fill) => Ok(self.fill(fill)),
            _ => bail!(Unsupported, "only a copy or a fill is a command"),
        }
    }

    fn copy(&self, copy: &Memcpy) -> Command {
        if !copy.is_kernel() {
            return Command::Copy(copy_params(copy));
        }
        let (to, from) = (copy.to.span(), copy.from.span());
        let [to_pitch, from_pitch] = [&copy.to, &copy.from].map(pitch_bytes);
        let [count, unit, row_units] = units(&copy.to, from.address() | from_pitch);
        builtin(self.copy_rows, count, &[to.address(), from.address(), count, unit, row_units, to_pitch, from_pitch])
    }

    fn fill(&self, fill: &Memset) -> Command {
        let span = fill.to.span();
        match (span.address(), fill.bits, span.dtype().size() as u32, fill.to.is_contiguous()) {
            (to, 0, 8, true) => Command::Fill(fill_params(to, 0, 4, span.length() * 2)),
            (to, bits, width @ ..8, true) => Command::Fill(fill_params(to, bits as u32, width, span.length())),
            (to, bits, width, _) => {
                let pattern = (0..8).step_by(width as usize).fold(0, |pattern, byte| pattern | bits << (8 * byte));
                let [count, unit, row_units] = units(&fill.to, 0);
                builtin(self.fill_rows, count, &[to, pattern, count, unit, row_units, pitch_bytes(&fill.to)])
            }
        }
    }
}

/// That of a single row does not matter, and may be any number.
fn pitch_bytes(view: &StridedView) -> u64 {
    if view.strides.rows > 1 { (view.strides.pitch * view.buffer.dtype().size()) as u64 } else { 0 }
}

/// Cuts a rectangle into the widest units that a thread can move: how many there are, their bytes, and how many make a
/// row. A unit also divides `other`.
fn units(view: &StridedView, other: u64) -> [u64; 3] {
    let row_bytes = (view.strides.width * view.buffer.dtype().size()) as u64;
    let unit = 1 << (view.buffer.address() | pitch_bytes(view) | row_bytes | other | 16).trailing_zeros();
    [view.strides.rows as u64 * (row_bytes / unit), unit, row_bytes / unit]
}

/// The built-in kernels stride over their items, so any grid covers them.
fn builtin(function: Handle, items: u64, arguments: &[u64]) -> Command {
    let (blocks, threads) = (items.div_ceil(256).min(1 << 16) as u32, items.min(256) as u32);
    let dims = LaunchDims { grid: [blocks, 1, 1], block: [threads, 1, 1], ..LaunchDims::default() };
    Command::Kernel(Kernel { function, dims, arguments: arguments.iter().flat_map(|it| it.to_le_bytes()).collect() })
}

impl Kernel {
    fn call(&self) -> Call<'_> {
        Call { function: self.function, dims: self.dims, bytes: &self.arguments, scheduled: None }
    }
}

impl Command {
    pub fn enqueue(&self, stream: CUstream) -> Result<()> {
        // SAFETY: live handles.
        unsafe {
            match self {
                Self::Kernel(kernel) => kernel.call().enqueue(stream),
                Self::Copy(copy) if copy.Height > 1 => driver!(cuMemcpy3DAsync_v2(copy, stream)),
                Self::Copy(copy) => driver!(cuMemcpyAsync(copy.dstDevice, copy.srcDevice, copy.WidthInBytes, stream)),
                Self::Fill(fill) => match fill.elementSize {
                    1 => driver!(cuMemsetD8Async(fill.dst, fill.value as u8, fill.width, stream)),
                    2 => driver!(cuMemsetD16Async(fill.dst, fill.value as u16, fill.width, stream)),
                    _ => driver!(cuMemsetD32Async(fill.dst, fill.value, fill.width, stream)),
                },
            }
        }
    }

    pub fn add_to(&self, graph: CUgraph, after: &[CUgraphNode], context: &Context) -> Result<CUgraphNode> {
        let (mut node, nodes, (after, count)) = (null_mut(), after, dependencies(after));
        // SAFETY: live handles, and pointers to values that the driver copies from during the call.
        unsafe {
            match self {
                Self::Kernel(kernel) => return kernel.call().add_to(graph, nodes),
                Self::Copy(copy) => driver!(cuGraphAddMemcpyNode(&mut node, graph, after, count, copy, context.raw())),
                Self::Fill(fill) => driver!(cuGraphAddMemsetNode(&mut node, graph, after, count, fill, context.raw())),
            }?;
        }
        Ok(node)
    }

    /// `node` must have been added by a command of the same variant.
    pub fn put_into(&self, instance: CUgraphExec, node: CUgraphNode, context: &Context) -> Result<()> {
        // SAFETY: live handles, and pointers to values that the driver copies from during the call.
        unsafe {
            match self {
                Self::Kernel(kernel) => kernel.call().put_into(instance, node),
                Self::Copy(copy) => driver!(cuGraphExecMemcpyNodeSetParams(instance, node, copy, context.raw())),
                Self::Fill(fill) => driver!(cuGraphExecMemsetNodeSetParams(instance, node, fill, context.raw())),
            }
        }
    }
}

/// The driver wants a null pointer, not a dangling one, for no dependencies.
pub fn dependencies(nodes: &[CUgraphNode]) -> (*const CUgraphNode, usize) {
    (if nodes.is_empty() { null() } else { nodes.as_ptr() }, nodes.len())
}

fn copy_params(copy: &Memcpy) -> sys::CUDA_MEMCPY3D {
    let (to, from, direction) = (copy.to.buffer.address(), copy.from.buffer.address(), copy.direction());
    let rows = if copy.to.is_contiguous() && copy.from.is_contiguous() { 1 } else { copy.to.strides.rows };
    let pitch = |view| if rows > 1 { pitch_bytes(view) as usize } else { 0 };
    let height = if rows > 1 { rows } else { 0 };
    let memory = |is_host| if is_host { CUmemorytype::CU_MEMORYTYPE_HOST } else { CUmemorytype::CU_MEMORYTYPE_DEVICE };
    sys::CUDA_MEMCPY3D {
        srcXInBytes: 0,
        srcY: 0,
        srcZ: 0,
        srcLOD: 0,
        srcMemoryType: memory(direction == Direction::HostToDevice),
        srcHost: from as _,
        srcDevice: from,
        srcArray: null_mut(),
        reserved0: null_mut(),
        srcPitch: pitch(&copy.from),
        srcHeight: height,
        dstXInBytes: 0,
        dstY: 0,
        dstZ: 0,
        dstLOD: 0,
        dstMemoryType: memory(direction == Direction::DeviceToHost),
        dstHost: to as _,
        dstDevice: to,
        dstArray: null_mut(),
        reserved1: null_mut(),
        dstPitch: pitch(&copy.to),
        dstHeight: height,
        WidthInBytes: copy.to.bytesize() / rows,
        Height: rows,
        Depth: 1,
    }
}

fn fill_params(to: u64, value: u32, width: u32, count: usize) -> sys::CUDA_MEMSET_NODE_PARAMS {
    sys::CUDA_MEMSET_NODE_PARAMS { dst: to, pitch: 0, value, elementSize: width, width: count, height: 1 }
}
