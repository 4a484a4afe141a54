use cuda_graph_interpreter::FaultKind;

use crate::harness::{Kernel, kernel};

/// A barrier over the workspace: block 0 adds what brings the sum to the top bit, and each other block 1.
const SYNC: &str = "{
    .reg .b32 hi, lo, old, now, step; .reg .b64 w; .reg .pred s;
    mov.u32 hi, %envreg1; mov.u32 lo, %envreg2; mov.b64 w, {lo, hi};
    setp.eq.u64 s, w, 0; @s trap;
    bar.sync 0; setp.ne.u32 s, t, 0; @s bra JOIN;
    mov.u32 step, %nctaid.x; sub.u32 step, 0x80000001, step;
    setp.eq.u32 s, %ctaid.x, 0; selp.u32 step, step, 1, s;
    atom.add.release.gpu.u32 old, [w+4], step;
    POLL: ld.acquire.gpu.u32 now, [w+4]; xor.b32 now, now, old; setp.ge.s32 s, now, 0; @s bra POLL;
    JOIN: bar.sync 0;
}";

/// Five times, each block takes the word of the next.
fn rotation(blocks: u32) -> Kernel {
    kernel(&format!(
        "mov.u32 a, %ctaid.x; mad.wide.u32 x, a, 4, buf;
         add.u32 b, a, 1; rem.u32 b, b, %nctaid.x; mad.wide.u32 y, b, 4, buf; mov.u32 c, 0;
         AGAIN: ld.u32 r, [y]; {SYNC} st.u32 [x], r; {SYNC}
         add.u32 c, c, 1; setp.lt.u32 p, c, 5; @p bra AGAIN;"
    ))
    .blocks(blocks)
    .threads(64)
    .input(0..blocks)
}

#[test]
fn a_grid_barrier_holds_every_block() {
    for (blocks, cluster, slice) in [(1, 1, 10_000), (7, 1, 3), (600, 1, 10_000), (12, 4, 7)] {
        let run = Kernel { slice, ..rotation(blocks).cooperative().cluster(cluster) }.run();
        assert_eq!(run.words[..blocks as usize], Vec::from_iter((0..blocks).map(|block| (block + 5) % blocks)));
    }
}

#[test]
fn waiting_costs_each_block_the_same_in_any_grid() {
    let [small, large] = [10, 500].map(|blocks| rotation(blocks).cooperative().run().executed / u64::from(blocks));
    assert!(large <= small + small / 10, "{small} and {large}");
}

#[test]
fn a_block_that_skips_the_barrier_is_reported_at_once() {
    let skipping = kernel(&format!("setp.eq.u32 p, %ctaid.x, 2; @p ret; {SYNC}")).blocks(5).cooperative();
    skipping.faults(FaultKind::Barrier, "waits in grid.sync(), which cannot complete: 4 of 5 blocks reached it");
}

#[test]
fn a_plain_launch_has_no_workspace() {
    rotation(2).faults(FaultKind::Trap, "unless it is launched with cooperative: true");
    kernel("mov.u64 x, 0x6c00000004; ld.u32 r, [x];").faults(FaultKind::Address, "in no live allocation");
}
