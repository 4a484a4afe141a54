//! Tensor-core instructions in kernels that go wrong. The differential suite has their results.

use cuda_graph_interpreter::FaultKind::{Address, Barrier, Budget, Invalid, Misaligned, SharedRace, Unsupported};

use crate::harness::{Kernel, Random, WORDS, kernel};

/// Every element of A and B is 1, so each of D is 16 more than that of C.
const ADD_16: &str = "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {r, a}, {0x01010101}, {0x01010101}, {t, t};";
const EIGHT: &str = "{r, a, a, a, a, a, a, a}";

/// Gives the body a shared array `s`, with the thread's own word at `mine` and its own 16 bytes at `row`.
fn shared(body: &str) -> Kernel {
    kernel(&format!(
        ".shared .align 32 .b32 s[128]; .reg .b32 mine, row;
        mov.u32 row, s; mad.lo.u32 mine, t, 4, row; mad.lo.u32 row, t, 16, row; {body}"
    ))
}

#[test]
fn a_product_needs_the_whole_warp() {
    kernel(&format!("{ADD_16} st.u32 [own], r;")).threads(64).leaves(|t| t + 16);
    kernel(ADD_16).threads(48).faults(Barrier, "with lanes 0x0000ffff, but it needs all 32");
    kernel(&format!("setp.eq.u32 p, t, 0; @p exit; {ADD_16}")).faults(Barrier, "lanes 0xfffffffe");
    kernel(&format!("setp.lt.u32 p, t, 8; @p {ADD_16} @!p {ADD_16}")).faults(Barrier, "needs all 32");
    kernel(&format!("setp.lt.u32 p, t, 8; @p {ADD_16} bar.sync 0;")).faults(Barrier, "");
}

#[test]
fn a_product_waits_for_a_lane_that_is_spinning() {
    let body = format!(
        "setp.eq.u32 p, t, 40; @p st.volatile.u32 [buf+512], 1; setp.ne.u32 p, t, 3; @p bra go;
        spin: ld.volatile.u32 b, [buf+512]; setp.eq.u32 q, b, 0; @q bra spin;
        go: {ADD_16} st.u32 [own], r;"
    );
    kernel(&body).threads(64).leaves(|t| t + 16);
}

#[test]
fn a_product_counts_as_its_multiply_adds() {
    let executed = |body: &str| kernel(body).run().executed;
    assert_eq!(executed(&ADD_16.repeat(2)) - executed(ADD_16), 2 + 8 * 8 * 16 / 32);
    kernel(&format!("again: {ADD_16} bra again;")).faults(Budget, "budget");
}

#[test]
fn a_tile_is_checked_up_to_its_last_element() {
    let last = 4 * (WORDS - (15 * 20 + 16));
    let load = |at| kernel(&format!("wmma.load.c.sync.aligned.row.m16n16k16.f32 {EIGHT}, [buf+{at}], 20;"));
    let store = |at| kernel(&format!("wmma.store.d.sync.aligned.col.m16n16k16.global.f32 [buf+{at}], {EIGHT}, 20;"));
    load(last).run();
    store(last).run();
    load(last + 8).faults(Address, "read 8 bytes at offset 4096");
    store(last + 4).faults(Address, "wrote 4 bytes at offset 4096");
    load(4).faults(Misaligned, "");
}

#[test]
fn a_store_leaves_the_padding_between_rows() {
    let body = "wmma.store.d.sync.aligned.row.m8n8k32.s32 [buf], {7, 7}, 12;";
    let words = kernel(body).run().words;
    assert!(words.iter().enumerate().all(|(at, &word)| word == if at < 96 && at % 12 < 8 { 7 } else { 0 }));
}

#[test]
fn the_rows_of_a_shared_factor_are_aligned_to_16_bytes() {
    let load = |at: &str| shared(&format!("wmma.load.b.sync.aligned.row.m32n8k16.shared.f16 {EIGHT}, {at};"));
    load("[s+16], 8").run();
    load("[s+8], 8").faults(Misaligned, "the first is 8 past a multiple");
    load("[s], 12").faults(Misaligned, "they are 24 apart");
}

#[test]
fn only_the_lanes_that_name_a_row_need_a_good_address() {
    let load = |form: &str| shared(&format!("ldmatrix.sync.aligned.m8n8.{form};"));
    load("x2.shared.b16 {r, a}, [row+256]").run();
    load("x2.shared.b16 {r, a}, [row+272]").faults(Address, "thread (15,0,0)");
    load("x1.shared.b16 {r}, [row+8]").faults(Misaligned, "");
    load("x1.b16 {r}, [buf]").faults(Address, "outside shared memory");
    shared("stmatrix.sync.aligned.m8n8.x4.shared.b16 [row+16], {t, t, t, t};").faults(Address, "wrote 16 bytes");
}

#[test]
fn a_matrix_access_is_ordered_with_its_own_warp_and_no_other() {
    let load = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r}, [row];";
    let within = format!("st.shared.u32 [mine], t; {load} st.shared.u32 [mine], 99; st.u32 [own], r;");
    shared(&within).leaves(|t| t);
    let across = |barrier| {
        let body = format!("st.shared.u32 [mine], t; {barrier} and.b32 a, t, 32; mad.lo.s32 row, a, -16, row; {load}");
        shared(&format!("{body} st.u32 [own], r;")).threads(64)
    };
    across("bar.sync 0;").leaves(|t| t % 32);
    across("").faults(SharedRace, "shared variable `s`");
    shared("wmma.store.d.sync.aligned.row.m8n8k32.shared.s32 [s], {t, t};").threads(64).faults(SharedRace, "");
}

#[test]
fn forms_that_sm_90_lacks_are_refused_by_name() {
    for (mnemonic, operands) in [
        ("mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32", "{r,r,r,r}, {a,a,a,a}, {b,b}, {c,c,c,c}"),
        ("mma.sync.aligned.m16n8k64.row.col.f32.f16.f16.f32", "{r,r,r,r}, {a,a,a,a}, {b,b}, {c,c,c,c}"),
        ("mma.sync.aligned.m16n8k8.col.col.f32.f16.f16.f32", "{r,r,r,r}, {a,a}, {b}, {c,c,c,c}"),
        ("ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8", "{r, a}, [b]"),
        ("wmma.load.a.sync.aligned.col.m8n8k32.s4", "{r}, [buf]"),
    ] {
        kernel(&format!("{mnemonic} {operands};")).faults(Unsupported, mnemonic);
    }
    let sparse = "mma.sp.sync.aligned.m16n8k32.row.col.f16.f16.f16.f16 {r,r}, {a,a,a,a}, {b,b,b,b}, {c,c}, t, 2;";
    kernel(sparse).faults(Invalid, "sparsity selector");
}

#[test]
fn any_mixture_of_shapes_types_and_operands_finishes_or_faults() {
    let mut random = Random(0x2545_f491_4f6c_dd1d);
    let mut pick = |words: &'static str| {
        let words: Vec<_> = words.split(' ').collect();
        words[random.below(words.len())]
    };
    let (types, sums) = ("f16 bf16 tf32 f64 e4m3 s8 u4 b1 f32", "f16 f32 f32 s32 s32 f64");
    let mut finished = 0;
    for _ in 0..30_000 {
        let shape = format!("{}k{}", pick("m8n8 m16n8 m16n8 m16n16 m8n32 m0n8"), pick("0 4 8 16 16 32 64 128 65535"));
        let [one, two, three] = [(); 3].map(|()| pick("{t} {t,t} {t,t} {t,t,t,t} {t,t,t,t} {t,t,t,t,t,t,t,t}"));
        let (factor, sum, major) = (pick(types), pick(sums), pick("row col"));
        let product = format!("{shape}.row.col.{sum}.{factor}.{factor}.{sum} {one}, {two}, {three}, {one}");
        let body = match pick("mma sparse wmma load store") {
            "mma" => format!("mma.{product};"),
            "sparse" => format!("mma.sp.{product}, r, {};", pick("0 0 1 3 -1")),
            "wmma" => format!("wmma.mma.{product};"),
            "load" => {
                format!("wmma.load.{}.{major}.{shape}.{factor} {one}, [buf], {};", pick("a b c"), pick("0 32 -1"))
            }
            _ => format!("wmma.store.d.{major}.{shape}.{sum} [own], {one};"),
        };
        finished += usize::from(kernel(&body).try_run().is_ok());
    }
    assert!(finished > 50, "{finished} finished");
}
