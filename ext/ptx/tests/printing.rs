use std::collections::BTreeMap;

use cuda_graph_ptx::passes::relocate;
use cuda_graph_ptx::{parse, syntax};

const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn check_ir(items: &str, expected: &str) {
    assert_eq!(words(&parse(&format!("{HEADER}{items}")).unwrap().to_fragment()), words(expected));
}

#[test]
fn the_syntax_tree_loses_no_token() {
    let text = r#".version 8.7 .target sm_90a, debug .address_size 64 .pragma "a", "b";
        .extern .func (.param .b32 status) stop(.param .b8 values[]) .noreturn;
        .visible .global .attribute(.unified(19, 95)) .align 4 .s32 grid[2][3] = {{1, -2}, {3U}};
        .common .global .v2 .f64 pair = {0d7FF8000000000001, 0f3F800000};
        .global .u8 links[] = {0xFF00(generic(grid)+-4), stop, (-9223372036854775807-1)};
        .global .samplerref sampler = {filter_mode = nearest};
        .weak .func .attribute(.unified(1, 2)) f(.reg .b32 x) { } .alias g, f;
        .entry k(.param .u64 .ptr .global .align 16 input) .maxntid 256, 1 .pragma "nounroll"; .explicitcluster {
            .reg .b32 %r<20>; .file 2 "folder" "b.h" .loc 2 80 1, function_name .debug_str+4, inlined_at 1 14 3
            { top: .pragma "nounroll"; @!%p1 ld.global.v2.f32 {%r2, _}, [input+-4].unified; }
            novel.L2::128B %r3|%p2, -%r2.b0, !%p1, grid[%r1], 0f7FC00001, -1;
            shape: .callprototype (.param .b32 _) _ (); list: .calltargets f, g; table: .branchtargets top, top;
            call (%r1), %r2, (), shape;
        }
        .file 1 "caf\303\251.cu", 1700000000, 120 .section .debug_str { $L__name: .b8 102,0 .b32 .debug_abbrev+4 }"#;
    assert_eq!(words(&text.parse::<syntax::Module>().unwrap().to_string()), words(text));
}

#[test]
fn names_from_different_scopes_stay_apart() {
    check_ir(
        ".global .b32 g; .entry k() {
            .reg .b32 %r<9>; mov.b32 %r5, %clock;
            { .reg .b32 %r<2>, g, %clock; again: add.s32 %r1, g, %clock; mov.b32 %r5, 0; bra again; }
            { again: st.b32 [g], %r1; bra again; }
        }",
        ".global .b32 g; .entry k() {
            .reg .b32 %r5; .reg .b32 g$1; .reg .b32 %clock$2; .reg .b32 %r1; .reg .b32 %r1$3; mov.b32 %r5, %clock;
            again: add.s32 %r1, g$1, %clock$2; mov.b32 %r5, 0; bra again;
            again$4: st.b32 [g], %r1$3; bra again$4;
        }",
    );
}

#[test]
fn everything_is_declared_before_its_use() {
    check_ir(
        ".extern .global .u64 b; .global .u64 a[2] = {b, f}; .global .u64 b; .visible .func other();
        .entry k() { call other; } .func f() .noreturn { trap; } .alias other, f;",
        ".func f() .noreturn; .visible .func other() .noreturn; .global .u64 b; .global .u64 a[2] = {b, f};
        .entry k() { call f; } .func f() .noreturn { trap; } .alias other, f;",
    );
}

#[test]
fn each_call_gets_its_parameters_in_braces() {
    check_ir(
        ".extern .func (.param .b32 o) f(.param .b32 i);
        .entry k() { .reg .b32 x; .param .b32 a, b, c;
            st.param.b32 [a], 1; call (b), f, (a); ld.param.b32 x, [b]; not.b32 x, x; call (c), f, (x); }",
        ".extern .func (.param .b32 o) f(.param .b32 i);
        .entry k() { .reg .b32 x;
            { .param .b32 a; .param .b32 b; st.param.b32 [a], 1; call (b), f, (a); ld.param.b32 x, [b]; }
            not.b32 x, x; { .param .b32 c; call (c), f, (x); } }",
    );
}

#[test]
fn relocating_redirects_a_variable_and_not_its_namesake() {
    let items = ".const .b32 c; .entry k() { .reg .b32 x; ld.const.b32 x, [c+4]; { .reg .b32 c; mov.b32 c, x; } }";
    let module = parse(&format!("{HEADER}{items}")).unwrap();
    let addresses = BTreeMap::from([(module.top_level[0], 4096)]);
    let expected = ".global .b32 c; .entry k() { .reg .b32 x; .reg .b32 c; .reg .b64 %address;
        mov.u64 %address, 4096; ld.global.b32 x, [%address+4]; mov.b32 c, x; }";
    assert_eq!(words(&relocate(module, &addresses).to_fragment()), words(expected));
}
