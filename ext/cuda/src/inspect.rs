//! Reading the shape and the launch attributes of a driver graph.

use std::collections::HashMap;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUgraph, CUgraphNode};
use engine::Result;
use engine::backend::Handle;
use engine::op::GraphShape;

use crate::driver::Symbol;
use crate::module;

/// By `CUgraphNodeType`.
const KINDS: [&str; 14] = [
    "kernel",
    "memcpy",
    "memset",
    "host",
    "child",
    "empty",
    "event_wait",
    "event_record",
    "semaphore_signal",
    "semaphore_wait",
    "alloc",
    "free",
    "memory_operation",
    "conditional",
];

/// Launch attributes are numbered from 1. This leaves room for those of drivers later than CUDA 13.
const LAST_ATTRIBUTE: u32 = 31;

/// A `CUlaunchAttributeValue`.
type AttributeValue = [u64; 8];

/// All that the driver keeps of a child graph when it is replaced in place, and does not compare with the new one's.
#[derive(Clone, PartialEq)]
pub struct LaunchAttributes {
    kernels: Vec<KernelAttributes>,
    edges: Vec<Vec<(usize, usize, EdgeData)>>,
}

#[derive(Clone, PartialEq)]
struct KernelAttributes {
    compiled_cluster: [u32; 3],
    values: Vec<(u32, AttributeValue)>,
}

/// The two ports and the type.
type EdgeData = [u8; 3];

impl LaunchAttributes {
    /// `None` if the driver will not tell them.
    pub fn of(graph: CUgraph) -> Option<Self> {
        let mut found = Self { kernels: Vec::new(), edges: Vec::new() };
        for (graph, nodes, kinds) in nested_graphs(graph).ok()? {
            found.edges.push(edges(graph, &nodes).ok()?);
            for (node, _) in nodes.into_iter().zip(kinds).filter(|(_, kind)| *kind == "kernel") {
                found.kernels.push(KernelAttributes::of(node)?);
            }
        }
        Some(found)
    }
}

impl KernelAttributes {
    fn of(node: CUgraphNode) -> Option<Self> {
        // cudarc's declaration takes only the attributes that it knows.
        type GetAttribute = unsafe extern "C" fn(CUgraphNode, u32, *mut AttributeValue) -> u32;
        static GET_ATTRIBUTE: Symbol = Symbol::new("cuGraphKernelNodeGetAttribute");
        // SAFETY: live handles, the function's own type, and pointers to locals of the sizes that the driver fills.
        // All zeros is a valid `CUDA_KERNEL_NODE_PARAMS`. The driver refuses an attribute that nodes do not have.
        unsafe {
            let get = std::mem::transmute::<usize, GetAttribute>(GET_ATTRIBUTE.address()?);
            let value = |id| {
                let mut value = AttributeValue::default();
                (get(node, id, &mut value) == 0 && value != AttributeValue::default()).then_some((id, value))
            };
            let mut params: sys::CUDA_KERNEL_NODE_PARAMS = std::mem::zeroed();
            driver!(cuGraphKernelNodeGetParams_v2(node, &mut params)).ok()?;
            let compiled_cluster = module::compiled_cluster(params.func as Handle).ok()?;
            Some(Self { compiled_cluster, values: (1..=LAST_ATTRIBUTE).filter_map(value).collect() })
        }
    }
}

pub fn inspect_graph(graph: CUgraph) -> Result<GraphShape> {
    let mut graphs = nested_graphs(graph)?;
    let all_kinds = graphs.iter().flat_map(|(_, _, kinds)| kinds).copied().collect();
    let (_, nodes, kinds) = graphs.swap_remove(0);
    let edges = edges(graph, &nodes)?.into_iter().map(|(from, to, _)| (from, to)).collect();
    Ok(GraphShape { kinds, edges, all_kinds })
}

/// A graph, its nodes and their types.
type Listing = (CUgraph, Vec<CUgraphNode>, Vec<&'static str>);

/// `graph` and then every graph nested in it.
fn nested_graphs(graph: CUgraph) -> Result<Vec<Listing>> {
    let (mut found, mut unread) = (Vec::new(), vec![graph]);
    while let Some(graph) = unread.pop() {
        let nodes = nodes(graph)?;
        let kinds = nodes.iter().map(|node| kind(*node)).collect::<Result<Vec<_>>>()?;
        for (node, _) in nodes.iter().zip(&kinds).filter(|(_, kind)| **kind == "child") {
            let mut child = null_mut();
            // SAFETY: live handles, and a pointer to a local. The node keeps the child's graph.
            unsafe { driver!(cuGraphChildGraphNodeGetGraph(*node, &mut child))? };
            unread.push(child);
        }
        found.push((graph, nodes, kinds));
    }
    Ok(found)
}

fn kind(node: CUgraphNode) -> Result<&'static str> {
    let mut code = 0_u32;
    // SAFETY: live handles, and a pointer to a local. The type is read as a number, since a newer driver has types
    // that cudarc's enum lacks.
    unsafe { driver!(cuGraphNodeGetType(node, (&raw mut code).cast()))? };
    Ok(KINDS.get(code as usize).copied().unwrap_or("unknown"))
}

fn nodes(graph: CUgraph) -> Result<Vec<CUgraphNode>> {
    let mut count = 0;
    // SAFETY: live handles. The second call is given room for as many nodes as it is told.
    unsafe {
        driver!(cuGraphGetNodes(graph, null_mut(), &mut count))?;
        let mut nodes = vec![null_mut(); count];
        if count > 0 {
            driver!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
        }
        Ok(nodes)
    }
}

fn edges(graph: CUgraph, nodes: &[CUgraphNode]) -> Result<Vec<(usize, usize, EdgeData)>> {
    let mut count = 0;
    // SAFETY: live handles. The second call is given room for as many edges as it is told, and all zeros is a
    // valid `CUgraphEdgeData`. The driver refuses to list programmatic edges without a place for their data.
    let (from, to, data) = unsafe {
        driver!(cuGraphGetEdges_v2(graph, null_mut(), null_mut(), null_mut(), &mut count))?;
        let (mut from, mut to) = (vec![null_mut(); count], vec![null_mut(); count]);
        let mut data = vec![std::mem::zeroed::<sys::CUgraphEdgeData>(); count];
        if count > 0 {
            driver!(cuGraphGetEdges_v2(graph, from.as_mut_ptr(), to.as_mut_ptr(), data.as_mut_ptr(), &mut count))?;
        }
        (from, to, data)
    };
    let indices: HashMap<_, _> = nodes.iter().zip(0..).collect();
    let edge = |((from, to), data): (_, sys::CUgraphEdgeData)| {
        Some((*indices.get(from)?, *indices.get(to)?, [data.from_port, data.to_port, data.type_]))
    };
    let mut edges: Vec<_> = from.iter().zip(&to).zip(data).filter_map(edge).collect();
    edges.sort_unstable();
    Ok(edges)
}
