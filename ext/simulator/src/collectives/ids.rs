//! Unique ids. As with NCCL's, each serves one set of ranks.

use std::collections::BTreeSet;

use engine::communicator::UniqueId;
use engine::{Result, bail, runtime};
use parking_lot::Mutex;

static UNUSED: Mutex<BTreeSet<UniqueId>> = Mutex::new(BTreeSet::new());

fn prefix() -> String {
    format!("cuda_graph simulator, process {}, id ", std::process::id())
}

pub fn unique_id() -> UniqueId {
    let (mut id, text) = ([0; size_of::<UniqueId>()], format!("{}{}", prefix(), runtime::unique_id()));
    id[..text.len()].copy_from_slice(text.as_bytes());
    UNUSED.lock().insert(id);
    id
}

pub fn claim_id(id: &UniqueId) -> Result<()> {
    if !id.starts_with(prefix().as_bytes()) {
        bail!(
            Unsupported,
            "this id was not made in this process, and the simulator runs only the ranks of one; use \
             Communicator.for_devices, with a card for each rank in CUDA_GRAPH_SIMULATE"
        );
    }
    if !UNUSED.lock().remove(id) {
        bail!(Argument, "this id has had its ranks already; each set of ranks needs a new id");
    }
    Ok(())
}
