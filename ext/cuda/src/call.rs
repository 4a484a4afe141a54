//! A kernel call in the driver's terms.

use std::ffi::c_void;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUgraph, CUgraphExec, CUgraphNode, CUstream};
use engine::backend::Handle;
use engine::op::{ConfiguredKernel, Launch, LaunchDims, Scheduling};
use engine::{Result, bail};

use crate::command::dependencies;
use crate::scheduling;

/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: Handle,
    pub dims: LaunchDims,
    /// The parameters, laid out as the kernel reads them.
    pub bytes: &'a [u8],
    /// The launch, if it is cooperative or has a cluster size or a priority.
    pub scheduled: Option<&'a ConfiguredKernel>,
}

/// What a kernel node keeps from when it was added, whatever it is given to run later.
#[derive(Clone, Copy, PartialEq)]
pub struct NodeAttributes {
    compiled_cluster: [u32; 3],
    scheduling: Scheduling,
}

impl NodeAttributes {
    pub fn of(launch: &Launch) -> Self {
        Self { compiled_cluster: launch.kernel().function().cluster, scheduling: launch.configured.scheduling }
    }

    pub fn is_cooperative(self) -> bool {
        self.scheduling.is_cooperative
    }
}

impl<'a> Call<'a> {
    pub fn new(configured: &'a ConfiguredKernel, bytes: &'a [u8]) -> Self {
        scheduling::note_launch(configured);
        let scheduled = (configured.scheduling != Scheduling::default()).then_some(configured);
        Self { function: configured.kernel.function().handle, dims: configured.dims, bytes, scheduled }
    }

    /// A kernel node's call. Behind a programmatic edge it runs the kernel's PDL variant.
    pub fn of_node(launch: &'a Launch, bytes: &'a [u8], is_dependent: bool) -> Result<Self> {
        let call = Self::new(&launch.configured, bytes);
        match is_dependent.then(|| launch.kernel().pdl_function()) {
            None => Ok(call),
            Some(Some(variant)) => Ok(Self { function: variant.handle, ..call }),
            Some(None) => bail!(Unsupported, "{} has no variant for dependent launch", launch.kernel().name()),
        }
    }

    pub fn enqueue(self, stream: CUstream) -> Result<()> {
        let launch = |attributes: &mut [sys::CUlaunchAttribute]| {
            let config = scheduling::config(self.dims, stream, attributes);
            // SAFETY: live handles, and pointers to locals that the driver copies from during the call.
            self.with_arguments(|each, extra| unsafe {
                driver!(cuLaunchKernelEx(&config, self.function as _, each, extra))
            })
        };
        match self.scheduled {
            None => launch(&mut []),
            Some(it) => {
                launch(&mut scheduling::attributes(it)).or_else(|error| scheduling::check_room(it).and(Err(error)))
            }
        }
    }

    pub fn add_to(self, graph: CUgraph, after: &[CUgraphNode]) -> Result<CUgraphNode> {
        self.scheduled.map_or(Ok(()), scheduling::check_room)?;
        let (mut node, (after, count)) = (null_mut(), dependencies(after));
        // SAFETY: live handles, and pointers to locals that the driver copies from during the call.
        self.with_params(|params| unsafe { driver!(cuGraphAddKernelNode_v2(&mut node, graph, after, count, params)) })?;
        if let Some(configured) = self.scheduled {
            for attribute in scheduling::attributes(configured) {
                // SAFETY: as above.
                unsafe { driver!(cuGraphKernelNodeSetAttribute(node, attribute.id, &attribute.value))? };
            }
        }
        Ok(node)
    }

    /// `node` must be a kernel node that was added with the same [`NodeAttributes`].
    pub fn put_into(self, instance: CUgraphExec, node: CUgraphNode) -> Result<()> {
        self.scheduled.map_or(Ok(()), scheduling::check_room)?;
        // SAFETY: live handles, and pointers to locals that the driver copies from during the call.
        self.with_params(|params| unsafe { driver!(cuGraphExecKernelNodeSetParams_v2(instance, node, params)) })
    }

    /// Gives `using` the driver's `kernelParams` and `extra`, which are valid until it returns. The parameters go as
    /// one block in `extra`, which saves making a pointer to each. The driver refuses that for a cooperative kernel.
    fn with_arguments<T>(self, using: impl FnOnce(*mut *mut c_void, *mut *mut c_void) -> T) -> T {
        if let Some(configured) = self.scheduled.filter(|it| it.scheduling.is_cooperative && !self.bytes.is_empty()) {
            return using(self.each_parameter(configured).as_mut_ptr(), null_mut());
        }
        let size = self.bytes.len();
        let mut list = [
            BUFFER_POINTER as *mut c_void,
            self.bytes.as_ptr().cast_mut().cast(),
            BUFFER_SIZE as *mut c_void,
            (&raw const size).cast_mut().cast(),
            null_mut(),
        ];
        using(null_mut(), if size == 0 { null_mut() } else { list.as_mut_ptr() })
    }

    fn each_parameter(self, configured: &ConfiguredKernel) -> Vec<*mut c_void> {
        let parameters = configured.kernel.signature().parameters.iter();
        parameters.map(|it| self.bytes[it.offset..].as_ptr().cast_mut().cast()).collect()
    }

    fn with_params<T>(self, using: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        let LaunchDims { grid, block, shared_bytes } = self.dims;
        self.with_arguments(|each, extra| {
            using(&sys::CUDA_KERNEL_NODE_PARAMS {
                func: self.function as _,
                gridDimX: grid[0],
                gridDimY: grid[1],
                gridDimZ: grid[2],
                blockDimX: block[0],
                blockDimY: block[1],
                blockDimZ: block[2],
                sharedMemBytes: shared_bytes,
                kernelParams: each,
                extra,
                kern: null_mut(),
                ctx: null_mut(),
            })
        })
    }
}
