//! The driver's own stream capture, which gathers other libraries' work.

use std::ptr::{null, null_mut};

use cudarc::driver::sys::{self, CUgraph, CUgraphNode, CUstreamCaptureMode, CUstreamCaptureStatus};
use engine::backend::{CaptureMode, Handle, Segment};
use engine::{Error, Result, bail};

use crate::command::dependencies;
use crate::context::Current;
use crate::inspect::inspect_graph;

const NOT_CAPTURING: u32 = 401;
const UNJOINED: u32 = 904;
const INVALIDATED: u32 = 901;

/// A driver graph that is destroyed with this value.
pub struct OwnedGraph(pub Handle);

impl OwnedGraph {
    pub fn raw(&self) -> CUgraph {
        self.0 as CUgraph
    }
}

impl Drop for OwnedGraph {
    fn drop(&mut self) {
        // SAFETY: the graph is this value's own.
        unsafe { driver_status!(cuGraphDestroy(self.raw())) };
    }
}

/// The context must be current.
pub fn begin(stream: Handle, mode: CaptureMode) -> Result<()> {
    let mode = match mode {
        CaptureMode::Global => CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL,
        CaptureMode::ThreadLocal => CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
        CaptureMode::Relaxed => CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED,
    };
    // SAFETY: live handles.
    unsafe { driver!(cuStreamBeginCapture_v2(stream as _, mode)) }
}

/// The context must be current.
fn end(stream: Handle) -> Result<OwnedGraph> {
    let mut graph = null_mut();
    // SAFETY: live handles, and a pointer to a local.
    let status = unsafe { driver_status!(cuStreamEndCapture(stream as _, &mut graph)) };
    let cause = match status {
        INVALIDATED => {
            "a call that CUDA forbids during a capture was made, such as an allocation, a wait or work on the null \
             stream. Make that call before the capture; for an allocation, mode: :relaxed also does"
        }
        UNJOINED => "it forked a stream of its own, and had not joined it again",
        NOT_CAPTURING => "something else ended the driver's capture of the stream",
        _ => return crate::status::check(status, "cuStreamEndCapture").map(|()| OwnedGraph(graph as Handle)),
    };
    bail!(Capture, "the work that another library queued in this capture is lost: {cause}")
}

/// What `queue` puts on `stream`, which is private to the caller. The context must be current.
pub fn of_calls(stream: Handle, queue: impl FnOnce() -> Result<()>) -> Result<OwnedGraph> {
    begin(stream, CaptureMode::Relaxed)?;
    queue().and(end(stream))
}

impl Current {
    pub fn is_capture_untouched(&self, stream: Handle) -> bool {
        let (mut status, mut graph) = (CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE, null_mut());
        let (stream, mut count) = (stream as sys::CUstream, 0);
        // SAFETY: live handles, and pointers to locals or null. An active capture has a graph, which may be read.
        unsafe {
            driver!(cuStreamGetCaptureInfo_v3(
                stream,
                &mut status,
                null_mut(),
                &mut graph,
                null_mut(),
                null_mut(),
                null_mut()
            ))
            .is_ok()
                && status == CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE
                && driver!(cuGraphGetNodes(graph, null_mut(), &mut count)).is_ok()
                && count == 0
        }
    }

    pub fn end_capture(&self, stream: Handle) -> Result<Segment> {
        let graph = end(stream)?;
        let shape = inspect_graph(graph.raw())?;
        if shape.all_kinds.contains("conditional") {
            bail!(
                Unsupported,
                "another library added a conditional node to this capture, and the driver cannot nest a graph that \
                 has one; use if_then, while_loop or switch around that library's work"
            );
        }
        Ok(Segment { graph: std::mem::ManuallyDrop::new(graph).0, shape })
    }
}

/// Adds foreign work that allocates. The driver cannot copy that, so `graph` takes it out of `slot` for good.
pub fn move_child(graph: CUgraph, after: &[CUgraphNode], slot: &mut Option<Handle>) -> Result<CUgraphNode> {
    let Some(child) = *slot else {
        bail!(Unsupported, "foreign work that allocates can be in only one executable, and another has just taken it")
    };
    let (mut node, (after, count)) = (null_mut(), dependencies(after));
    // SAFETY: live handles. All zeros is a valid `CUgraphNodeParams`, and the driver requires them in what is unused.
    let added = unsafe {
        let mut params: sys::CUgraphNodeParams = std::mem::zeroed();
        params.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_GRAPH;
        params.__bindgen_anon_1.graph = sys::CUDA_CHILD_GRAPH_NODE_PARAMS {
            graph: child as _,
            ownership: sys::CUgraphChildGraphNodeOwnership::CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE,
        };
        driver!(cuGraphAddNode_v2(&mut node, graph, after, null(), count, &mut params))
    };
    added.map_err(|error| {
        Error::Unsupported(format!(
            "the driver will not nest foreign work that allocates, which needs CUDA 12.9 or later ({error}); give the \
             library a workspace (cublasSetWorkspace)"
        ))
    })?;
    *slot = None;
    Ok(node)
}
