use cuda_graph_interpreter::FaultKind;

use crate::harness::{Kernel, kernel_with};

const SYNC: &str = "barrier.cluster.arrive; barrier.cluster.wait;";

/// Two clusters of two blocks. `a` is the shared address of the thread's word and `b` that of the same word in the
/// other block, `c` is the block's index, and `own` is the thread's word among all of the grid.
fn pairs(body: &str) -> Kernel {
    let body = format!(
        "mov.u32 c, %ctaid.x; mad.wide.u32 own, c, 256, own; mov.u32 a, s; mad.lo.u32 a, t, 4, a;
         xor.b32 b, %cluster_ctarank, 1; mapa.shared::cluster.u32 b, a, b; {body}"
    );
    kernel_with(".shared .align 8 .b8 s[256]; .shared .align 8 .b64 flag;", &body).threads(64).blocks(4).cluster(2)
}

#[track_caller]
fn swaps(body: &str) {
    for slice in [1, 10_000] {
        assert_eq!(Kernel { slice, ..pairs(body) }.run().words[..256], Vec::from_iter((0..256).map(|i| (i / 64) ^ 1)));
    }
}

#[test]
fn special_registers_describe_the_cluster() {
    let names = "%clusterid.x %clusterid.y %clusterid.z %nclusterid.x %nclusterid.y %cluster_ctaid.x %cluster_ctaid.y \
                 %cluster_ctaid.z %cluster_nctaid.y %cluster_ctarank %cluster_nctarank";
    let stores = names
        .split_whitespace()
        .enumerate()
        .map(|(at, name)| format!("mov.u32 r, {name}; st.u32 [buf+{}], r;", 4 * at));
    let body = format!(
        "setp.ne.u32 p, %ctaid.x, 5; @p ret; setp.ne.u32 p, %ctaid.y, 4; @p ret; setp.ne.u32 p, %ctaid.z, 1; @p ret;
         {} mov.pred p, %is_explicit_cluster; selp.u32 r, 1, 0, p; st.u32 [buf+44], r;",
        String::from_iter(stores)
    );
    let mut kernel = kernel_with("", &body);
    kernel.launch.grid = [8, 6, 2];
    assert_eq!(kernel.run().words[..12], [5, 4, 1, 8, 6, 0, 0, 0, 1, 0, 1, 0]);
    kernel.launch.cluster = Some([2, 3, 2]);
    assert_eq!(kernel.run().words[..12], [2, 1, 0, 4, 2, 1, 1, 1, 3, 9, 12, 1]);
}

#[test]
fn blocks_read_write_and_update_one_another() {
    swaps(&format!("st.shared.u32 [a], c; {SYNC} ld.shared::cluster.u32 r, [b]; st.u32 [own], r; {SYNC}"));
    swaps(&format!("{SYNC} st.shared::cluster.u32 [b], c; {SYNC} ld.shared.u32 r, [a]; st.u32 [own], r;"));
    swaps(&format!(
        "st.shared.u32 [a], 0; {SYNC} cvt.u64.u32 x, b; cvta.shared::cluster.u64 x, x; red.add.u32 [x], c; {SYNC}
         ld.shared.u32 r, [a]; st.u32 [own], r;"
    ));
}

#[test]
fn an_address_knows_its_block() {
    let words = |body: &str| {
        let start = "cvta.shared.u64 x, s; mapa.u64 y, x, 1;";
        let words = pairs(&format!("{start} {body} st.u32 [own], r;")).run().words;
        [words[0], words[64]]
    };
    assert_eq!(words("getctarank.u64 r, x;"), [0, 1]);
    assert_eq!(words("getctarank.shared::cluster.u32 r, a;"), [0, 1]);
    assert_eq!(words("getctarank.shared::cluster.u32 r, b;"), [1, 0]);
    assert_eq!(words("isspacep.shared p, y; selp.u32 r, 1, 0, p;"), [0, 1]);
    assert_eq!(words("isspacep.shared::cluster p, y; selp.u32 r, 1, 0, p;"), [1, 1]);
    assert_eq!(words("setp.eq.u64 p, x, y; selp.u32 r, 1, 0, p;"), [0, 1]);
    assert_eq!(words("cvta.to.shared.u64 x, x; mov.u64 z, s; setp.eq.u64 p, x, z; selp.u32 r, 1, 0, p;"), [1, 1]);
}

#[test]
fn an_mbarrier_orders_an_asynchronous_store_from_another_block() {
    swaps(&format!(
        "setp.eq.u32 p, t, 0; @p mbarrier.init.shared.b64 [flag], 1;
         @p mbarrier.arrive.expect_tx.shared.b64 _, [flag], 256; {SYNC}
         xor.b32 r, %cluster_ctarank, 1; mapa.shared::cluster.u32 r, flag, r;
         st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [b], c, [r];
         WAIT: mbarrier.try_wait.parity.shared.b64 p, [flag], 0; @!p bra WAIT;
         ld.shared.u32 r, [a]; st.u32 [own], r;"
    ));
}

#[test]
fn a_block_barrier_passes_on_what_one_thread_acquired() {
    swaps(&format!(
        "setp.eq.u32 p, t, 0; @p st.shared.u32 [flag], 0; {SYNC} st.shared::cluster.u32 [b], c; bar.sync 0;
         @!p bra JOIN; xor.b32 r, %cluster_ctarank, 1; mapa.shared::cluster.u32 r, flag, r;
         st.release.cluster.shared::cluster.u32 [r], 1;
         WAIT: ld.acquire.cluster.shared.u32 r, [flag]; setp.eq.u32 q, r, 0; @q bra WAIT;
         JOIN: bar.sync 0; ld.shared.u32 r, [a]; st.u32 [own], r;"
    ));
}

#[test]
fn only_the_cluster_barrier_orders_two_blocks() {
    let read = format!("ld.shared::cluster.u32 r, [b]; st.u32 [own], r; {SYNC}");
    for write in [
        "st.shared.u32 [a], c; bar.sync 0;",
        "barrier.cluster.arrive; st.shared.u32 [a], c; barrier.cluster.wait;",
        "st.shared.u32 [a], c; barrier.cluster.arrive.relaxed; barrier.cluster.wait;",
    ] {
        pairs(&format!("{write} {read}")).faults(FaultKind::SharedRace, "shared variable `s` of block (");
    }
    swaps(&format!(
        "st.shared.u32 [a], c; fence.acq_rel.cluster; barrier.cluster.arrive.relaxed; barrier.cluster.wait; {read}"
    ));
}

#[test]
fn races_within_a_block_of_a_cluster_are_still_found() {
    let exchange = |barrier| {
        pairs(&format!("st.shared.u32 [a], c; {barrier} xor.b32 a, a, 128; ld.shared.u32 r, [a]; st.u32 [own], r;"))
    };
    exchange("").faults(FaultKind::SharedRace, "with no barrier between them");
    assert_eq!(exchange("bar.sync 0;").run().words[..256], Vec::from_iter((0..256).map(|i| i / 64)));
}

#[test]
fn a_block_must_outlast_every_access_to_it() {
    let only =
        |rank| pairs(&format!("{SYNC} setp.eq.u32 p, %cluster_ctarank, {rank}; @p st.shared::cluster.u32 [b], c;"));
    only(1).faults(FaultKind::Address, "of block (0,0,0), which has exited");
    only(0).faults(FaultKind::SharedRace, "wrote the shared memory of block (1,0,0), which may have exited");
}

#[test]
fn another_block_has_the_same_bounds() {
    pairs(&format!("{SYNC} ld.shared::cluster.u32 r, [b+4];"))
        .faults(FaultKind::Address, "at offset 256 of a 256-byte shared variable `s` of block (1,0,0)");
    pairs("ld.shared.u32 r, [b];").faults(FaultKind::Address, "reaches only its own block's shared memory");
    for rank in [2, 17, u32::MAX] {
        pairs(&format!("mapa.shared::cluster.u32 b, a, {rank}; ld.shared::cluster.u32 r, [b];"))
            .faults(FaultKind::Address, "of a block that is not in its cluster");
    }
}

#[test]
fn the_barrier_does_not_wait_for_threads_that_have_exited() {
    let words = pairs(&format!("setp.ge.u32 p, t, 40; @p ret; setp.eq.u32 p, c, 1; @p ret; {SYNC} st.u32 [own], 7;"))
        .run()
        .words;
    assert_eq!([words[39], words[40], words[64], words[128]], [7, 0, 0, 7]);
}

#[test]
fn a_barrier_that_cannot_complete_is_reported() {
    pairs("setp.eq.u32 p, c, 0; @p barrier.cluster.arrive; barrier.cluster.wait;")
        .faults(FaultKind::Barrier, "its cluster's barrier, which cannot complete: 64 of 128 threads arrived");
    pairs(&format!("setp.lt.u32 p, t, 32; @p bar.sync 0; {SYNC}")).faults(FaultKind::Barrier, "waits at barrier 0");
    pairs("barrier.cluster.arrive; barrier.cluster.arrive;").faults(FaultKind::Barrier, "twice");
}

#[test]
fn a_cluster_must_divide_the_grid() {
    pairs("").blocks(3).faults(FaultKind::Invalid, "cannot run a grid of [3, 1, 1] in clusters of [2, 1, 1]");
}
