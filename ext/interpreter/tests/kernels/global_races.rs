use std::collections::BTreeSet;

use crate::harness::{Kernel, Random, kernel};

/// A barrier for a cooperative grid, over a count in word 1000 that only grows. `z` is the count to wait for.
const START: &str = "setp.eq.u32 q, t, 0; cvt.u64.u32 y, %nctaid.x; @q ld.relaxed.gpu.u64 z, [buf+4000]; div.u64 z, z, y; mul.lo.u64 z, z, y;";
const MEET: &str = "{
    .reg .b64 count; .reg .pred early;
    bar.sync 0; @!q bra JOIN; add.u64 z, z, y; red.release.gpu.global.add.u64 [buf+4000], 1;
    POLL: ld.acquire.gpu.global.u64 count, [buf+4000]; setp.lt.u64 early, count, z; @early bra POLL;
    JOIN: bar.sync 0;
}";

/// In each turn, each block takes the words of block `step` further on. One turn lacks its first barrier.
fn rotation(blocks: u32, step: u32, turns: u32, careless: u32) -> Kernel {
    let mut kernel = kernel(&format!(
        "{START} mov.u32 a, %ctaid.x; add.u32 b, a, {step}; rem.u32 b, b, %nctaid.x;
         mad.wide.u32 x, b, 256, own; mad.wide.u32 own, a, 256, own; mov.u32 c, 0;
         AGAIN: ld.u32 r, [x]; setp.eq.u32 p, c, {careless}; @p bra STORE; {MEET} STORE: st.u32 [own], r; {MEET}
         add.u32 c, c, 1; setp.lt.u32 p, c, {turns}; @p bra AGAIN;"
    ));
    kernel.launch.budget = 100_000_000;
    kernel.blocks(blocks).threads(64).cooperative().input(0..64 * blocks)
}

#[test]
fn a_counting_grid_barrier_orders_every_turn() {
    let run = rotation(7, 1, 1000, u32::MAX).run();
    assert_eq!(run.findings, []);
    assert_eq!(run.words[..448], Vec::from_iter((0..448).map(|word| (word + 64 * 1000) % 448)));
}

#[test]
fn a_missing_grid_barrier_is_found_in_any_turn_between_any_blocks() {
    for (step, careless) in (1..5).flat_map(|step| (0..5).map(move |turn| (step, turn))) {
        rotation(5, step, 5, careless).is_reported("with no barrier, or fence and flag, between them");
    }
}

#[test]
fn the_next_barrier_does_not_hide_a_race_between_two() {
    for (writer, reader) in (0..4).flat_map(|writer| (0..4).map(move |reader| (writer, reader))) {
        let body = format!(
            "{START} {MEET} {MEET} setp.eq.u32 p, %ctaid.x, {writer}; @p st.u32 [own], 1;
             setp.eq.u32 p, %ctaid.x, {reader}; @p ld.u32 r, [own]; @p st.u32 [own+512], r; {MEET}"
        );
        let findings = kernel(&body).blocks(4).threads(64).cooperative().run().findings;
        assert_eq!(findings.is_empty(), writer == reader, "{writer} and {reader}");
    }
}

#[test]
fn stores_of_one_value_race_only_with_reads() {
    kernel("st.u32 [own], 7;").blocks(3).is_clean();
    kernel("st.u32 [own], %ctaid.x;").blocks(3).is_reported("of block (0,0,0) wrote");
    let second_reads = "setp.eq.u32 p, %ctaid.x, 1; @!p st.u32 [own], 0; @p ld.u32 r, [own]; @p st.u32 [own+512], r;";
    kernel(second_reads).blocks(2).is_reported("kernel k read 4 bytes at offset 0");
    kernel("st.u32 [own], 7; setp.eq.u32 p, %ctaid.x, 1; @p st.u32 [own], 8;").blocks(2).is_reported("wrote");
}

#[test]
fn a_finding_names_the_block_in_a_grid_of_clusters() {
    let mut pair = kernel(
        "mad.lo.u32 a, %ctaid.y, 4, %ctaid.x; setp.eq.u32 p, a, 7; @p st.u32 [buf], 1; setp.eq.u32 p, a, 12; @p st.u32 [buf], 2;",
    );
    (pair.launch.grid, pair.launch.cluster) = ([4, 4, 1], Some([2, 2, 1]));
    pair.is_reported(
        "of block (3,1,0) wrote at k.cu:1 with no barrier, or fence and flag, between them\n  k.cu:1, block (0,3,0)",
    );
}

#[test]
fn a_thread_that_has_read_a_flag_may_reset_it() {
    let reset = |wait: &str| {
        let body = format!("setp.eq.u32 p, %ctaid.x, 0; @p st.volatile.u32 [buf], 1; @p ret; {wait} st.u32 [buf], 0;");
        kernel(&body).blocks(2).threads(1)
    };
    reset("WAIT: ld.volatile.u32 r, [buf]; setp.eq.u32 p, r, 0; @p bra WAIT;").is_clean();
    reset("").is_reported("kernel k wrote");
}

#[test]
fn a_claim_is_no_lock() {
    let body = |end: &str| {
        format!("mad.wide.u32 x, %ctaid.x, 4, buf; atom.cas.b32 r, [x+4], 0, 1; st.volatile.u32 [buf], %ctaid.x; {end}")
    };
    kernel(&body("")).blocks(2).threads(1).is_clean();
    kernel(&body("atom.exch.b32 r, [x+4], 0;")).blocks(2).threads(1).is_reported("with no lock between them");
}

/// Random phases of plain accesses between barriers, judged pair by pair.
#[test]
fn findings_agree_with_a_comparison_of_all_pairs() {
    let (mut random, mut verdicts) = (Random(18), [0; 2]);
    for _ in 0..400 {
        // Each access has its thread, bytes and whether it writes, and how many barriers of each reach came before.
        let (mut body, mut accesses, mut barriers) = (START.to_owned(), Vec::new(), [0; 3]);
        for step in 0..6 {
            let reach = random.below(6);
            if let Some(barrier) = ["bar.warp.sync -1;", "bar.sync 0;", MEET].get(reach) {
                body += barrier;
                barriers[..=reach].iter_mut().for_each(|count| *count += 1);
            }
            let (warp, size, writes) = (random.below(4), [1, 4, 4, 8][random.below(4)], random.below(2) == 0);
            let start = [0, 0, 8, 128, 256, 512, 1024][random.below(7)];
            let (ty, value) = (8 * size, if size == 8 { "x" } else { "r" });
            let access = if writes {
                format!("mov.u32 r, {0}; mov.u64 x, {0}; @p st.u{ty} [own+{start}], {value};", 0x0101_0101 * (step + 1))
            } else {
                format!("@p ld.u{ty} {value}, [own+{start}];")
            };
            body += &format!(
                "shr.u32 a, t, 5; mad.lo.u32 a, %ctaid.x, 2, a; setp.eq.u32 p, a, {warp};
                 mad.wide.u32 own, %laneid, {size}, buf; {}",
                access.replace("mov.u64 x, ", "mov.u64 x, 0x100000001 * ")
            );
            let bytes = |lane: usize| BTreeSet::from_iter(start + lane * size..start + (lane + 1) * size);
            accesses.extend((0..32).map(|lane| (warp * 32 + lane, bytes(lane), writes, barriers)));
        }
        let has_race = accesses.iter().any(|(thread, bytes, writes, before)| {
            accesses.iter().any(|other| {
                let reach = [32, 64, 128].into_iter().take_while(|size| thread / size != other.0 / size).count();
                *thread != other.0 && *writes && before[reach] == other.3[reach] && !bytes.is_disjoint(&other.1)
            })
        });
        let findings = kernel(&body).blocks(2).threads(64).cooperative().run().findings;
        assert_eq!(!findings.is_empty(), has_race, "{findings:?}\n{body}");
        verdicts[usize::from(has_race)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 50), "{verdicts:?}");
}
