use cuda_graph_ptx::{Opaque, Pointers, parse};

/// `a`, `b` and `c` are given buffers and `n` a number. Each is loaded into the register of its name.
fn effects_beside(items: &str, body: &str) -> Result<String, Opaque> {
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n{items}
        .entry k(.param .u64 pa, .param .u64 pb, .param .u64 pc, .param .u64 pn) {{
            .reg .b64 a, b, c, n, %d<9>; .reg .b32 %r<9>; .reg .pred p;
            ld.param.u64 a, [pa]; ld.param.u64 b, [pb]; ld.param.u64 c, [pc]; ld.param.u64 n, [pn];
            {body}
        }}"
    );
    describe(&text, &Pointers { buffers: (0..3).map(|index| (index, 0)).collect(), nulls: Vec::new() })
}

fn describe(text: &str, pointers: &Pointers) -> Result<String, Opaque> {
    let effects = parse(text).unwrap().effects("k", pointers)?.buffers;
    let words = effects.iter().map(|effect| ["-", "r", "w", "rw"][effect.reads as usize + 2 * effect.writes as usize]);
    Ok(words.collect::<Vec<_>>().join(" "))
}

#[track_caller]
fn check(body: &str, expected: &str) {
    assert_eq!(effects_beside("", body).as_deref(), Ok(expected), "{body}");
}

#[track_caller]
fn check_untraced(body: &str) {
    let found = effects_beside("", body);
    assert!(matches!(found, Err(Opaque::Address(_))), "{body} gave {found:?}");
}

#[test]
fn tells_reads_from_writes() {
    check("ld.global.u32 %r1, [a+4]; st.u32 [b], %r1;", "r w -");
    check("atom.global.add.u32 %r1, [a], 1; red.add.u32 [c], 1;", "rw - rw");
    check("cp.async.ca.shared.global [%r1], [b], 16; cp.async.wait_all;", "- r -");
    check("wmma.store.d.sync.aligned.row.m16n16k16.f16 [c], {%r1, %r2, %r3, %r4};", "- - w");
    check("st.global.u64 [a], b; setp.eq.u64 p, c, 0;", "w - -");
}

#[test]
fn follows_pointer_arithmetic() {
    check(
        "cvta.to.global.u64 %d1, a; shl.b64 %d4, n, 2; add.s64 %d2, %d4, %d1; sub.s64 %d3, %d2, 4; st.global.u8 [%d3], 0;",
        "w - -",
    );
    check("mad.wide.u32 %d1, %tid.x, 4, b; mad.lo.s64 %d2, n, 8, %d1; ld.u8 %r1, [%d2];", "- r -");
    check("add.s64 %d1, a, 15; and.b64 %d2, %d1, -16; or.b64 %d3, %d2, 4; st.u8 [%d3], 0;", "w - -");
    check("neg.s64 %d1, a; and.b64 %d2, %d1, 15; add.s64 %d3, b, %d2; st.u8 [%d3], 0;", "- w -");
}

#[test]
fn takes_a_loaded_number_as_an_index() {
    for index in [
        "ld.global.u64 %d1, [a]; shl.b64 %d2, %d1, 3;",
        "ld.global.u64 %d1, [a]; mul.lo.s64 %d2, %d1, n;",
        "ld.global.u64 %d1, [a]; rem.u64 %d2, %d1, n;",
        "ld.global.u64 %d1, [a]; shl.b64 %d3, %d1, 32; shr.s64 %d2, %d3, 30;",
        "ld.global.u64 %d1, [a]; cvt.s64.s32 %d2, %d1;",
        "ld.global.u32 %d1, [a]; and.b64 %d2, %d1, 0x3FFFFFFFC;",
    ] {
        check(&format!("{index} add.s64 %d4, b, %d2; st.global.u8 [%d4], 0;"), "r w -");
    }
}

#[test]
fn does_not_trust_a_term_that_may_be_an_address_or_a_distance() {
    for term in [
        "mov.b64 %d2, n;",
        "ld.u64 %d2, [b];",
        "ld.v2.u64 {%d1, %d3}, [b]; sub.s64 %d2, %d1, %d3;",
        "ld.u64 %d1, [b]; xor.b64 %d2, %d1, n;",
        "selp.b64 %d2, n, 0, p;",
        "mul.lo.s64 %d2, n, -1;",
        "mad.lo.s64 %d2, %d1, 4, n;",
        "and.b64 %d2, n, -16;",
        "shr.u64 %d2, n, 16;",
        "mov.b64 %d2, {%r1, %r2};",
        "cvt.u64.u32 %d1, %r1; shl.b64 %d2, %d1, 32;",
        "bfi.b64 %d2, %d1, %d3, 32, 32;",
        "mov.b64 %d2, 0x7F0000000000;",
        "{ .param .b64 s; st.param.b32 [s], %r1; st.param.b32 [s+4], %r2; ld.param.b64 %d2, [s]; }",
    ] {
        check_untraced(&format!("{term} add.s64 %d4, a, %d2; st.u8 [%d4], 0;"));
        check_untraced(&format!("{term} sub.s64 %d4, a, %d2; st.u8 [%d4], 0;"));
    }
}

#[test]
fn counts_every_pointer_that_a_register_may_hold() {
    check("selp.b64 %d1, a, b, p; st.u8 [%d1], 0;", "w w -");
    check("mov.b64 %d1, a; top: st.u8 [%d1], 0; mov.b64 %d1, %d2; mov.b64 %d2, c; @p bra top;", "w - w");
    check("sub.s64 %d1, b, a; add.s64 %d2, a, %d1; st.u8 [%d2], 0;", "w w -");
}

#[test]
fn leaves_out_local_and_shared_memory() {
    check(".shared .b8 s[8]; st.shared.u8 [%r1], 0; cvta.shared.u64 %d1, s; st.u8 [%d1], 0; st.u8 [s+1], 0;", "- - -");
    check(
        ".local .b8 l[8]; mov.u64 %d1, l; cvta.local.u64 %d2, %d1; selp.b64 %d3, %d2, c, p; st.u8 [%d3], 0;",
        "- - w",
    );
}

#[test]
fn does_not_trust_an_address_from_anywhere_else() {
    check_untraced("ld.global.u64 %d1, [a]; st.global.u8 [%d1], 0;");
    check_untraced("ld.global.u64 %d1, [a]; add.s64 %d2, %d1, n; ld.u8 %r1, [%d2];");
    check_untraced("ld.shared.u64 %d1, [%r1]; selp.b64 %d2, %d1, a, p; st.u8 [%d2], 0;");
    check_untraced("@p ld.local.u64 a, [%d1]; st.u8 [a], 0;");
    check_untraced("atom.exch.b64 a, [b], 0; st.u8 [a], 0;");
    check_untraced("st.global.u8 [n], 0;");
    check_untraced("st.global.u8 [4096], 0;");
    check_untraced("st.global.u8 [%d1], 0;");
}

#[test]
fn does_not_let_one_address_hide_another() {
    let hidden = |arithmetic: &str| format!("ld.u64 %d1, [b]; {arithmetic} add.s64 %d3, a, %d2; st.u8 [%d3], 0;");
    check_untraced(&hidden("sub.s64 %d2, %d1, a;"));
    check_untraced(&hidden("not.b64 %d4, a; add.s64 %d2, %d1, %d4;"));
    check_untraced(&hidden("mad.lo.s64 %d2, a, -1, %d1;"));
    check_untraced("ld.u64 %d1, [b]; xor.b64 %d2, a, %d1; st.u8 [%d2], 0;");
    check_untraced(
        "mov.b64 {%r1, %r2}, a; shfl.sync.idx.b32 %r3, %r1, 0, 31, -1; mov.b64 %d1, {%r3, %r2}; st.u8 [%d1], 0;",
    );
}

#[test]
fn takes_a_volatile_or_ordered_access_to_a_buffer_for_a_signal() {
    for body in [
        "ld.volatile.global.u32 %r1, [a];",
        "st.release.gpu.u32 [a], 1;",
        "ld.relaxed.gpu.u32 %r1, [a];",
        "atom.sys.add.u32 %r1, [a], 1;",
        "atom.add.relaxed.gpu.u32 %r1, [a], 1;",
        "membar.gl; atom.exch.b32 %r1, [a], 1;",
        "atom.or.b32 %r1, [a], 0; fence.acq_rel.gpu;",
    ] {
        assert!(matches!(effects_beside("", body), Err(Opaque::Signal(_))), "{body}");
    }
    check(".shared .b8 s[8]; st.volatile.u8 [s], 0; membar.cta; atom.relaxed.cas.b32 %r1, [b], 1, 2;", "- rw -");
}

#[test]
fn keeps_scopes_apart() {
    check("{ .reg .b64 a; mov.b64 a, c; st.u8 [a], 0; } ld.u8 %r1, [a];", "r - w");
    check("mov.b64 %d5, b; { .reg .b64 %d<2>; st.u8 [%d5], 0; }", "- w -");
    check_untraced("{ .param .u64 pa; ld.param.u64 %d1, [pa]; st.u8 [%d1], 0; }");
}

#[test]
fn follows_calls_and_their_results() {
    let function = |extra: &str| {
        format!(
            ".func (.param .b64 out) next(.param .b64 in) {{
                .reg .b64 x, y; {extra} ld.param.b64 x, [in]; ld.u64 y, [x]; add.s64 x, x, 8; st.param.b64 [out], x;
            }}"
        )
    };
    let call =
        "{ .param .b64 i; .param .b64 o; st.param.b64 [i+0], b; call.uni (o), next, (i); ld.param.b64 %d1, [o+0]; }
        st.u8 [%d1], 0;";
    assert_eq!(effects_beside(&function(""), call).as_deref(), Ok("- rw -"));
    let overwritten = function("mov.b64 y, in; st.local.u64 [y], 64;");
    assert!(matches!(effects_beside(&overwritten, call), Err(Opaque::Address(_))));
}

#[test]
fn says_why_a_kernel_is_opaque() {
    let items = ".global .u32 total; .const .u32 scale; .global .b8 __cudart_table[4] = {1};
        .extern .func vprintf(); .extern .func malloc(); .func deep() { .reg .b32 r; ld.const.u32 r, [scale]; }";
    let reason = |body| effects_beside(items, body).unwrap_err();
    assert_eq!(reason("mov.u64 %d1, total;"), Opaque::Variable("total".into()));
    assert_eq!(reason("call deep;"), Opaque::Variable("scale".into()));
    assert_eq!(reason(".global .u32 own; red.global.add.u32 [own], 1;"), Opaque::Variable("own".into()));
    assert_eq!(reason("call vprintf, ();"), Opaque::Printf);
    assert_eq!(reason("call malloc, ();"), Opaque::Call("malloc".into()));
    assert_eq!(reason("call %d1, (), prototype;"), Opaque::IndirectCall);
    assert_eq!(reason("discard.global.L2 [a], 128;"), Opaque::Instruction("discard.global.L2".into()));
    assert_eq!(effects_beside(items, "ld.global.nc.u8 %r1, [__cudart_table];").as_deref(), Ok("- - -"));
}

/// The struct `s` has buffers at 0 and 8, a number at 16, a null pointer at 24, and a buffer at 33. The body leaves an
/// address in `x`, which is then written through.
fn struct_effects(body: &str) -> Result<String, Opaque> {
    let text = format!(
        ".version 8.3\n.target sm_90\n.address_size 64
        .func f(.param .align 8 .b8 t[16]) {{ .reg .b64 x; ld.param.u64 x, [t]; st.u8 [x], 0; }}
        .entry k(.param .u64 n, .param .align 16 .b8 s[48]) {{
            .reg .b64 x, y, z; .reg .b32 %r<4>; .reg .pred p; .reg .v2 .b64 v; .reg .b128 w;
            {body} st.global.u8 [x], 0;
        }}"
    );
    describe(&text, &Pointers { buffers: [(1, 0), (1, 8), (1, 33)].into_iter().collect(), nulls: vec![(1, 24)] })
}

#[test]
fn tells_the_pointers_of_a_struct_apart() {
    for (body, expected) in [
        ("ld.param.u64 x, [s];", "w - -"),
        ("ld.param.u64 x, [s+8]; ld.param.b64 y, [s+0]; ld.u8 %r1, [y];", "r w -"),
        ("ld.param.v2.u64 {y, x}, [s];", "- w -"),
        ("ld.param.v2.u64 {x, _}, [s];", "w - -"),
        ("ld.param.u64 x, [s+24];", "- - -"),
        ("mov.b64 y, s; mov.u64 z, y; ld.param.u64 x, [z+8];", "- w -"),
        ("mov.b64 y, s+16; ld.param.u64 x, [y+-16];", "w - -"),
        ("ld.param.u64 y, [s]; ld.param.u32 %r1, [s+16]; mad.wide.u32 x, %r1, 4, y;", "w - -"),
    ] {
        assert_eq!(struct_effects(body).as_deref(), Ok(expected), "{body}");
    }
}

#[test]
fn does_not_trust_any_other_part_of_a_struct() {
    for body in [
        "ld.param.u64 x, [n];",
        "ld.param.u64 x, [s+16];",
        "ld.param.u64 x, [s+4];",
        "ld.param.u64 x, [s+32];",
        "ld.param.u64 x, [s+-8];",
        "ld.param.u32 x, [s];",
        "ld.param.v2.u64 {x, y}, [s+16];",
        "ld.param.v2.u64 v, [s]; mov.b64 x, v.y;",
        "ld.param.b128 w, [s]; mov.b128 {y, x}, w;",
        "ld.param.v2.u32 {%r1, %r2}, [s]; mov.b64 x, {%r1, %r2};",
        "ld.param.u64 y, [s]; ld.param.u64 z, [s+16]; add.s64 x, y, z;",
        "ld.param.u64 y, [s]; ld.param.u32 %r1, [s+12]; mad.wide.u32 x, %r1, 4, y;",
        "mov.b64 y, s; mad.wide.u32 z, %tid.x, 8, y; ld.param.u64 x, [z];",
        "mov.b64 y, s; @p add.s64 y, y, 16; ld.param.u64 x, [y];",
        "mov.b64 y, s; cvta.param.u64 z, y; ld.u64 x, [z];",
        "ld.param.u64 x, [s]; ld.param.u64 y, [s+16]; { .param .align 8 .b8 t[16]; st.param.b64 [t], y; call f, (t); }",
    ] {
        assert!(matches!(struct_effects(body), Err(Opaque::Address(_))), "{body}");
    }
}

#[test]
fn follows_as_many_as_128_buffers() {
    let text = ".version 8.0\n.target sm_90\n.address_size 64
        .entry k(.param .align 8 .b8 s[2048]) { .reg .b64 x; ld.param.u64 x, [s+1016]; st.global.u8 [x], 0; }";
    let first = |count| Pointers { buffers: (0..count).map(|index| (0, 8 * index)).collect(), nulls: Vec::new() };
    assert_eq!(describe(text, &first(128)), Ok("- ".repeat(127) + "w"));
    assert_eq!(describe(text, &first(129)), Err(Opaque::Parameters));
}
