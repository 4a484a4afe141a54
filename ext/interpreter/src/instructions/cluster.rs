//! The cluster's barrier, and addresses in the shared memory of its blocks.

use ptx::Type;

use super::require;
use crate::address::{SHARED_WINDOW, in_block, split_shared, within_window};
use crate::decode::{Decoded, Decoder};
use crate::registers::{Register, Source};

pub fn barrier(d: &mut Decoder) -> Decoded {
    d.ignore(&["aligned", "acquire", "release"]);
    if d.flag("wait") {
        return d.synchronize(|context, mask| {
            context.wait_at_cluster_barrier(mask);
            Ok(())
        });
    }
    require(d.flag("arrive"))?;
    let releases = !d.flag("relaxed");
    d.effect(move |context, mask| context.arrive_at_cluster_barrier(releases, mask))
}

pub fn map_address(d: &mut Decoder) -> Decoded {
    let (window, ty) = (if d.flag("shared::cluster") { 0 } else { SHARED_WINDOW }, d.ty()?);
    let (target, sources) = (d.target()?, [d.source(ty)?, d.source(Type::U32)?]);
    d.lanewise(target, sources, move |[address, rank]| window | in_block(address, rank as u32 as usize))
}

pub fn rank_of_address(d: &mut Decoder) -> Decoded {
    d.ignore(&["shared::cluster"]);
    let (ty, is_mapped) = (d.ty()?, d.environment.maps_shared);
    let (target, source) = (d.target()?, d.source(ty)?);
    with_rank(d, target, source, move |address, own| {
        split_shared(address).0.filter(|_| is_mapped).unwrap_or(own) as u64
    })
}

/// `cvta` for shared memory in a kernel that uses `mapa`. As on a GPU, a generic address always names its block, so it
/// equals what `mapa` gives for that block, and means the same in every block.
pub fn convert_address(d: &mut Decoder, leaves_generic: bool, is_cluster: bool) -> Decoded {
    let (target, source) = (d.target()?, d.source(Type::U64)?);
    with_rank(d, target, source, move |address, own| match split_shared(address) {
        (Some(rank), local) if leaves_generic && !is_cluster && rank == own => local,
        _ if leaves_generic => within_window(address),
        (rank, local) => SHARED_WINDOW | in_block(local, rank.unwrap_or(own)),
    })
}

/// Applies `f` to an address and the running block's rank.
fn with_rank(
    d: &mut Decoder,
    target: Register,
    source: Source,
    f: impl Fn(u64, usize) -> u64 + Send + Sync + 'static,
) -> Decoded {
    d.effect(move |context, mask| {
        let (addresses, rank) = (*context.warp.registers.read(&source), context.block.rank);
        context.warp.registers.write(target, mask, |lane| f(addresses[lane], rank));
        Ok(())
    })
}
