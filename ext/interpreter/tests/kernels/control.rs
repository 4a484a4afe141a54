use cuda_graph_interpreter::FaultKind;

use crate::harness::{kernel, kernel_with};

const FIBONACCI: &str = "
    .func (.param .b32 result) fibonacci(.param .b32 argument) {
        .reg .pred small; .reg .b32 n, first, second;
        ld.param.u32 n, [argument]; st.param.b32 [result], n;
        setp.lt.u32 small, n, 2; @small ret;
        { .param .b32 i, o; sub.u32 n, n, 1; st.param.b32 [i], n; call (o), fibonacci, (i); ld.param.b32 first, [o]; }
        { .param .b32 i, o; sub.u32 n, n, 1; st.param.b32 [i], n; call (o), fibonacci, (i); ld.param.b32 second, [o]; }
        add.u32 n, first, second; st.param.b32 [result], n; ret;
    }";

#[test]
fn every_thread_of_a_three_dimensional_launch_runs_once() {
    let mut kernel = kernel(
        "mov.u32 r, %ctaid.z;
        mad.lo.u32 r, r, %nctaid.y, %ctaid.y; mad.lo.u32 r, r, %nctaid.x, %ctaid.x;
        mad.lo.u32 r, r, %ntid.z, %tid.z; mad.lo.u32 r, r, %ntid.y, %tid.y; mad.lo.u32 r, r, %ntid.x, t;
        mad.wide.u32 own, r, 4, buf; ld.param.u32 a, [number]; red.add.u32 [own], a;",
    );
    (kernel.launch.grid, kernel.launch.block) = ([2, 3, 2], [5, 3, 3]);
    let words = kernel.run().words;
    assert_eq!(words[..540], [7; 540]);
    assert_eq!(words[540], 0);
}

#[test]
fn lanes_reconverge_after_a_loop_whose_exit_is_written_first() {
    kernel(
        "mov.u32 r, 0; bra top;
        done: activemask.b32 a; add.u32 r, r, a; st.u32 [own], r; ret;
        top: setp.ge.u32 p, r, t; @p bra done; add.u32 r, r, 1; bra top;",
    )
    .leaves(|t| t.wrapping_add(u32::MAX));
}

#[test]
fn lanes_reconverge_after_a_branch_to_the_end_of_the_function() {
    kernel(
        "setp.lt.u32 p, t, 3; @p bra rare;
        join: activemask.b32 r; st.u32 [own], r; ret;
        rare: activemask.b32 a; st.u32 [buf+128], a; bra join;",
    )
    .leaves(|_| u32::MAX);
}

#[test]
fn a_value_carried_round_a_loop_keeps_its_register() {
    kernel(
        "mov.u32 a, 0; mov.u32 r, 0;
        top: setp.ne.u32 p, a, 0; selp.u32 c, b, 0, p; add.u32 r, r, c; mov.u32 b, 10;
        mov.b64 x, 99; mov.b64 y, 99; mov.b64 z, 99;
        add.u32 a, a, 1; setp.lt.u32 q, a, 4; @q bra top; st.u32 [own], r;",
    )
    .leaves(|_| 30);
}

#[test]
fn a_branch_table_sends_each_lane_its_own_way() {
    let body = "table: .branchtargets one, two; brx.idx a, table; one: st.u32 [own], 1; ret; two: st.u32 [own], 2;";
    kernel(&format!("and.b32 a, t, 1; {body}")).leaves(|t| 1 + t % 2);
    kernel(&format!("mov.b32 a, t; {body}")).faults(FaultKind::Address, "entry 2 of a table of 2");
}

#[test]
fn inner_scopes_hide_registers_and_labels() {
    kernel(
        "mov.u32 r, 1;
        { .reg .b32 r; mov.u32 r, 50; bra skip; trap; skip: }
        { add.u32 r, r, 1; bra skip; trap; skip: }
        st.u32 [own], r;",
    )
    .leaves(|_| 2);
}

#[test]
fn recursion_may_differ_in_depth_between_lanes() {
    let body = ".param .b32 i, o; rem.u32 a, t, 10; st.param.b32 [i], a; call (o), fibonacci, (i);
        ld.param.b32 r, [o]; activemask.b32 a; and.b32 r, r, a; st.u32 [own], r;";
    kernel_with(FIBONACCI, body).threads(64).leaves(|t| [0, 1, 1, 2, 3, 5, 8, 13, 21, 34][t as usize % 10]);
}

#[test]
fn function_pointers_may_differ_between_lanes() {
    kernel_with(
        ".func (.reg .b32 o) twice(.reg .b32 i) { add.u32 o, i, i; }
        .func (.reg .b32 o) square(.reg .b32 i) { mul.lo.u32 o, i, i; }
        .global .u64 table[2] = {twice, square};",
        "and.b32 a, t, 1; ld.global.u64 x, table[a];
        shape: .callprototype (.reg .b32 _) _ (.reg .b32 _);
        call (r), x, (t), shape; st.u32 [own], r;",
    )
    .leaves(|t| if t % 2 == 0 { 2 * t } else { t * t });
}

#[test]
fn a_callee_can_use_its_callers_locals_and_its_own_dynamic_stack() {
    kernel_with(
        ".func bump(.reg .b64 cell) {
            .reg .b32 v; .reg .b64 saved, room;
            stacksave.u64 saved; alloca.u64 room, 4096, 16;
            ld.u32 v, [cell]; st.local.u32 [room+4092], v; ld.local.u32 v, [room+4092];
            stackrestore.u64 saved; add.u32 v, v, 1; st.u32 [cell], v;
        }",
        ".local .u32 cell; st.local.u32 [cell], t; cvta.local.u64 x, cell; call bump, (x);
        ld.local.u32 r, [cell]; st.u32 [own], r;",
    )
    .leaves(|t| t + 1);
}

#[test]
fn calls_pass_vectors_and_predicates() {
    let functions = "
        .func (.reg .v4 .u32 o) turn(.reg .v4 .u32 i) { mov.v4.u32 o, {i.y, i.z, i.w, i.x}; }
        .func (.reg .v2 .u32 o) swap(.reg .v2 .u32 i) { mov.u32 o.x, i.y; mov.u32 o.y, i.x; }
        .func (.reg .pred o) negate(.reg .pred i) { not.pred o, i; }
        .func (.param .b128 o) same(.reg .b128 i) { st.param.b128 [o], i; }";
    let run = |body: &str| kernel_with(functions, &format!(".reg .v4 .u32 v; .reg .b128 w; {body} st.u32 [own], r;"));
    run("mov.v4.u32 v, {t, 100, 200, 300}; call (v), turn, (v); sub.u32 r, v.z, v.w;").leaves(|t| 300 - t);
    run("mov.b32 a, 9; mov.b64 x, {t, a}; call (x), swap, (x); mov.b64 {a, b}, x; mad.lo.u32 r, a, 100, b;")
        .leaves(|t| 900 + t);
    run("setp.lt.u32 p, t, 8; setp.lt.u32 q, t, 20; @q call (p), negate, (p); selp.u32 r, 1, 0, p;")
        .leaves(|t| (8..20).contains(&t).into());
    run("cvt.u64.u32 y, t; mov.b128 w, {buf, y}; call (w), same, (w); mov.b128 {x, z}, w; cvt.u32.u64 r, z;")
        .leaves(|t| t);
}

const LOCKED_INCREMENT: &str = "
    spin: atom.cas.b32 a, [buf+4], 0, 1; setp.ne.u32 p, a, 0; @p bra spin;
    ld.volatile.u32 r, [buf]; add.u32 r, r, 1; st.volatile.u32 [buf], r;
    mad.wide.u32 own, r, 4, buf; st.u32 [own+4], t;
    atom.exch.b32 a, [buf+4], 0;";

#[test]
fn lanes_of_one_warp_can_contend_for_a_lock() {
    assert_eq!(kernel(LOCKED_INCREMENT).threads(70).blocks(3).run().words[0], 210);
}

#[test]
fn slicing_does_not_change_a_run() {
    let mut kernel = kernel(LOCKED_INCREMENT).threads(70).blocks(3);
    let whole = kernel.run();
    kernel.slice = 1;
    let sliced = kernel.run();
    assert_eq!((whole.executed, whole.words), (sliced.executed, sliced.words));
}

#[test]
fn blocks_can_wait_for_each_other_only_if_the_card_holds_them_all() {
    let mut kernel = kernel(
        "setp.ne.u32 q, t, 0; @q bra done; red.add.u32 [buf], 1;
        spin: ld.volatile.u32 a, [buf]; setp.lt.u32 p, a, %nctaid.x; @p bra spin;
        done: bar.sync 0; red.add.u32 [buf+4], 1;",
    )
    .threads(1024);
    kernel.launch.budget = 50_000;
    assert_eq!(kernel.clone().blocks(8).run().words[..2], [8, 8192]);
    kernel.blocks(9).faults(FaultKind::Budget, "when the budget ran out");
}

#[test]
fn the_clock_advances_with_work_and_with_sleep() {
    kernel(
        "mov.u64 x, %globaltimer; nanosleep.u32 5000; mov.u64 y, %globaltimer; sub.u64 y, y, x; setp.ge.u64 q, y, 5000;
        mov.u32 a, %clock; wait: sub.u32 b, %clock, a; setp.lt.u32 p, b, 10000; @p bra wait;
        @q st.u32 [own], 1;",
    )
    .leaves(|_| 1);
}
