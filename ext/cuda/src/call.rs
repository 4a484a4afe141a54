//! A kernel call in the driver's terms.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUgraph, CUgraphExec, CUgraphNode, CUstream};
use engine::backend::Handle;
use engine::op::{ConfiguredKernel, Launch, LaunchDims};
use engine::{Result, bail};

use crate::command::dependencies;

/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: Handle,
    pub dims: LaunchDims,
    /// The parameters, laid out as the kernel reads them.
    pub bytes: &'a [u8],
}

/// What a kernel node keeps from when it was added, whatever it is given to run later.
#[derive(Clone, Copy, PartialEq)]
pub struct NodeAttributes {
    cluster: [u32; 3],
}

impl NodeAttributes {
    pub fn of(launch: &Launch) -> Self {
        Self { cluster: launch.kernel().function().cluster }
    }
}

impl<'a> Call<'a> {
    pub fn new(configured: &ConfiguredKernel, bytes: &'a [u8]) -> Self {
        Self { function: configured.kernel.function().handle, dims: configured.dims, bytes }
    }

    /// A kernel node's call. Behind a programmatic edge it runs the kernel's PDL variant.
    pub fn of_node(launch: &Launch, bytes: &'a [u8], is_dependent: bool) -> Result<Self> {
        let call = Self::new(&launch.configured, bytes);
        match is_dependent.then(|| launch.kernel().pdl_function()) {
            None => Ok(call),
            Some(Some(variant)) => Ok(Self { function: variant.handle, ..call }),
            Some(None) => bail!(Unsupported, "{} has no variant for dependent launch", launch.kernel().name()),
        }
    }

    pub fn enqueue(self, stream: CUstream) -> Result<()> {
        let LaunchDims { grid, block, shared_bytes } = self.dims;
        let config = sys::CUlaunchConfig {
            gridDimX: grid[0],
            gridDimY: grid[1],
            gridDimZ: grid[2],
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: shared_bytes,
            hStream: stream,
            attrs: null_mut(),
            numAttrs: 0,
        };
        // SAFETY: live handles, and pointers to locals that the driver copies from during the call.
        self.with_extra(|extra| unsafe { driver!(cuLaunchKernelEx(&config, self.function as _, null_mut(), extra)) })
    }

    pub fn add_to(self, graph: CUgraph, after: &[CUgraphNode]) -> Result<CUgraphNode> {
        let (mut node, (after, count)) = (null_mut(), dependencies(after));
        // SAFETY: live handles, and pointers to locals that the driver copies from during the call.
        self.with_params(|params| unsafe { driver!(cuGraphAddKernelNode_v2(&mut node, graph, after, count, params)) })?;
        Ok(node)
    }

    /// `node` must be a kernel node.
    pub fn put_into(self, instance: CUgraphExec, node: CUgraphNode) -> Result<()> {
        // SAFETY: live handles, and pointers to locals that the driver copies from during the call.
        self.with_params(|params| unsafe { driver!(cuGraphExecKernelNodeSetParams_v2(instance, node, params)) })
    }

    /// The parameters go as one block, which saves making a pointer to each. The list is valid during `using`.
    fn with_extra<T>(self, using: impl FnOnce(*mut *mut c_void) -> T) -> T {
        let size = self.bytes.len();
        let mut list = [
            BUFFER_POINTER as *mut c_void,
            self.bytes.as_ptr().cast_mut().cast(),
            BUFFER_SIZE as *mut c_void,
            (&raw const size).cast_mut().cast(),
            null_mut(),
        ];
        using(if size == 0 { null_mut() } else { list.as_mut_ptr() })
    }

    fn with_params<T>(self, using: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let LaunchDims { grid, block, shared_bytes } = self.dims;
        self.with_extra(|extra| {
            using(&sys::CUDA_KERNEL_NODE_PARAMS {
                func: self.function as _,
                gridDimX: grid[0],
                gridDimY: grid[1],
                gridDimZ: grid[2],
                blockDimX: block[0],
                blockDimY: block[1],
                blockDimZ: block[2],
                sharedMemBytes: shared_bytes,
                kernelParams: null_mut(),
                extra,
                kern: null_mut(),
                ctx: null_mut(),
            })
        })
    }
}
