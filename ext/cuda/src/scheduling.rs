//! Cooperative launch, clusters and priorities in the driver's terms.

use std::collections::BTreeSet;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUlaunchAttribute, CUlaunchAttributeID as Id, CUlaunchAttributeValue};
use engine::backend::{Card, Handle};
use engine::op::{ConfiguredKernel, LaunchDims, Scheduling, Work};
use engine::plan::Plan;
use engine::{Result, bail};
use parking_lot::Mutex;
use ptx::GridSync;
use smallvec::SmallVec;

const USE_NODE_PRIORITY: u64 = 8;
const MAX_SUSPECTS: usize = 8;

/// The names of kernels with a `grid.sync()` that were launched without `cooperative: true`.
static SUSPECTS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Those of a launch, or of a kernel node. A cluster size that is compiled in needs none.
pub fn attributes(configured: &ConfiguredKernel) -> SmallVec<[CUlaunchAttribute; 3]> {
    let Scheduling { is_cooperative, cluster, priority } = configured.scheduling;
    let given_cluster = cluster.filter(|_| configured.kernel.function().compiled_cluster().is_none());
    let cooperative = is_cooperative.then(|| attribute(Id::CU_LAUNCH_ATTRIBUTE_COOPERATIVE, |it| it.cooperative = 1));
    let priority = priority.map(|priority| attribute(Id::CU_LAUNCH_ATTRIBUTE_PRIORITY, |it| it.priority = priority));
    [given_cluster.map(cluster_attribute), cooperative, priority].into_iter().flatten().collect()
}

fn cluster_attribute([x, y, z]: [u32; 3]) -> CUlaunchAttribute {
    let size = sys::CUlaunchAttributeValue_union__bindgen_ty_1 { x, y, z };
    attribute(Id::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, |value| value.clusterDim = size)
}

fn attribute(id: Id, fill: impl FnOnce(&mut CUlaunchAttributeValue)) -> CUlaunchAttribute {
    let mut value = CUlaunchAttributeValue { pad: [0; 64] };
    fill(&mut value);
    CUlaunchAttribute { id, pad: [0; 4], value }
}

/// The result points at `attributes`.
pub fn config(dims: LaunchDims, stream: sys::CUstream, attributes: &mut [CUlaunchAttribute]) -> sys::CUlaunchConfig {
    let LaunchDims { grid, block, shared_bytes } = dims;
    sys::CUlaunchConfig {
        gridDimX: grid[0],
        gridDimY: grid[1],
        gridDimZ: grid[2],
        blockDimX: block[0],
        blockDimY: block[1],
        blockDimZ: block[2],
        sharedMemBytes: shared_bytes,
        hStream: stream,
        attrs: if attributes.is_empty() { null_mut() } else { attributes.as_mut_ptr() },
        numAttrs: attributes.len() as u32,
    }
}

/// The driver ignores the priorities of nodes unless it is asked not to.
pub fn instantiate_flags(plan: &Plan) -> u64 {
    let mut works = plan.subplans.iter().flat_map(|subplan| &subplan.steps).filter_map(|step| step.action.work());
    let has_priority = |work: &Work| matches!(work, Work::Launch(it) if it.configured.scheduling.priority.is_some());
    if works.any(has_priority) { USE_NODE_PRIORITY } else { 0 }
}

/// On the whole card. The context must be current.
pub fn resident_blocks(
    card: &Card,
    function: Handle,
    block: [u32; 3],
    shared_bytes: u32,
    cluster: Option<[u32; 3]>,
) -> Result<u32> {
    let (mut count, function) = (0, function as sys::CUfunction);
    let Some(cluster) = cluster else {
        let (threads, bytes) = (block.iter().product::<u32>() as i32, shared_bytes as usize);
        // SAFETY: live handles, and a pointer to a local.
        unsafe { driver!(cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut count, function, threads, bytes))? };
        return Ok(count.unsigned_abs() * card.sm_count);
    };
    let mut attributes = [cluster_attribute(cluster)];
    let config = config(LaunchDims { grid: cluster, block, shared_bytes }, null_mut(), &mut attributes);
    // SAFETY: live handles, and pointers to locals. The null stream only stands for the current context.
    unsafe { driver!(cuOccupancyMaxActiveClusters(&mut count, function, &config))? };
    Ok(count.unsigned_abs() * cluster.iter().product::<u32>())
}

/// Refuses a cooperative grid or a cluster that the engine's arithmetic let through, but the card has no room for. The
/// driver's own refusal would give no numbers. The context must be current.
pub fn check_room(configured: &ConfiguredKernel) -> Result<()> {
    let ConfiguredKernel { kernel, dims, scheduling, .. } = configured;
    if !scheduling.is_cooperative && scheduling.cluster.is_none() {
        return Ok(());
    }
    let (card, name) = (kernel.program().device().card(), kernel.name());
    match (
        resident_blocks(card, kernel.function().handle, dims.block, dims.shared_bytes, scheduling.cluster),
        scheduling.cluster,
    ) {
        (Ok(resident), _) if scheduling.is_cooperative => {
            scheduling.check_resident(kernel, *dims, resident).map_err(|error| error.about(format_args!("{name}:")))
        }
        (Ok(0), Some(cluster)) => {
            bail!(Argument, "{name}: {} has no room for a cluster of {cluster:?} blocks of this size", card.name)
        }
        // The launch itself is left to say what is wrong.
        _ => Ok(()),
    }
}

/// Call for each kernel that is queued or put in a graph.
#[inline]
pub fn note_launch(configured: &ConfiguredKernel) {
    if configured.kernel.signature().grid_sync != GridSync::Never && !configured.scheduling.is_cooperative {
        suspect(configured.kernel.name());
    }
}

#[cold]
fn suspect(name: &str) {
    let mut suspects = SUSPECTS.lock();
    if suspects.len() < MAX_SUSPECTS && !suspects.contains(name) {
        suspects.insert(name.to_owned());
    }
}

/// A sentence on what may have caused a trap, with a space after it; or else nothing.
pub fn explain_trap() -> String {
    let names = Vec::from_iter(SUSPECTS.lock().iter().cloned()).join(", ");
    if names.is_empty() {
        return names;
    }
    format!("grid.sync() traps unless its kernel is launched with cooperative: true, and these were not: {names}. ")
}
