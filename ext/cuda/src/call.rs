//! A kernel call in the driver's terms.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUgraph, CUgraphExec, CUgraphNode, CUstream};
use engine::backend::Handle;
use engine::work::{Geometry, Launch};
use engine::{Result, bail};

use crate::command::dependencies;

/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: Handle,
    pub geometry: Geometry,
    /// The parameters, laid out as the kernel reads them.
    pub bytes: &'a [u8],
}

impl Call<'_> {
    /// `conditions` has the handle for each of the plan's conditions.
    #[inline]
    pub fn of<T>(launch: &Launch, conditions: &[u64], using: impl FnOnce(Call) -> T) -> T {
        let bytes = launch.parameter_bytes(conditions);
        using(Call { function: launch.kernel().function().handle, geometry: launch.geometry(), bytes: &bytes })
    }

    /// Like [`Self::of`], with the kernel's copy that waits at a programmatic edge.
    #[inline]
    pub fn waiting<T>(launch: &Launch, using: impl FnOnce(Call) -> Result<T>) -> Result<T> {
        let Some(function) = launch.kernel().waiting_function() else {
            bail!(Unsupported, "{} has no waiting copy", launch.kernel().name())
        };
        Self::of(launch, &[], |call| using(Call { function: function.handle, ..call }))
    }

    #[inline]
    pub fn enqueue(self, stream: CUstream) -> Result<()> {
        let Geometry { grid, block, shared_bytes } = self.geometry;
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

    #[inline]
    pub fn add_to(self, graph: CUgraph, after: &[CUgraphNode]) -> Result<CUgraphNode> {
        let (mut node, (after, count)) = (null_mut(), dependencies(after));
        // SAFETY: live handles, and pointers to locals that the driver copies from during the call.
        self.with_params(|params| unsafe { driver!(cuGraphAddKernelNode_v2(&mut node, graph, after, count, params)) })?;
        Ok(node)
    }

    /// `node` must be a kernel node.
    #[inline(always)]
    pub fn put_into(self, instance: CUgraphExec, node: CUgraphNode) -> Result<()> {
        // SAFETY: live handles, and pointers to locals that the driver copies from during the call.
        self.with_params(|params| unsafe { driver!(cuGraphExecKernelNodeSetParams_v2(instance, node, params)) })
    }

    /// The parameters go as one block, which saves making a pointer to each. The list is valid during `using`.
    #[inline]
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

    #[inline]
    fn with_params<T>(self, using: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let Geometry { grid, block, shared_bytes } = self.geometry;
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
