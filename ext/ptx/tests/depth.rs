//! Input of any length is read, analyzed and printed on a small stack.

use cuda_graph_ptx::passes::dependent_launch;
use cuda_graph_ptx::{Effect, Pointers, parse};

const LENGTH: usize = 20_000;
const HEADER: &str = ".version 8.0\n.target sm_90\n.address_size 64\n";

fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(256 << 10).spawn(test).unwrap().join().unwrap();
}

fn repeated(part: impl Fn(usize) -> String) -> String {
    (0..LENGTH).map(part).collect()
}

/// The kernel must end up writing through its parameter, which is in `%d0`.
fn check_writes(items: String, body: String) {
    on_a_small_stack(move || {
        let registers = LENGTH + 1;
        let kernel = format!(".entry k(.param .u64 a) {{ .reg .b64 %d<{registers}>; ld.param.u64 %d0, [a]; {body} }}");
        let text = format!("{HEADER}{items}{kernel}");
        let module = parse(&text).unwrap();
        let pointers = Pointers { buffers: [(0, 0)].into_iter().collect(), nulls: Vec::new() };
        assert_eq!(module.effects("k", &pointers).unwrap().buffers, [Effect { reads: false, writes: true }]);
        assert_eq!(module.signatures().len(), 1);
        assert!(parse(&dependent_launch(&module).unwrap().module.to_string()).is_ok());
    });
}

#[test]
fn follows_blocks_nested_to_any_depth() {
    check_writes(String::new(), format!("{} st.u8 [%d0], 0; {}", "{".repeat(LENGTH), "}".repeat(LENGTH)));
}

#[test]
fn follows_a_long_chain_of_definitions() {
    let chain = repeated(|index| format!("add.s64 %d{}, %d{}, 1;", LENGTH - index, LENGTH - index - 1));
    check_writes(String::new(), format!("top: st.u8 [%d{LENGTH}], 0; {chain} bra top;"));
}

#[test]
fn follows_a_long_chain_of_calls() {
    let chain = repeated(|index| format!(".func f{}(.reg .b64 x) {{ call f{index}, (x); }}", index + 1));
    check_writes(format!(".func f0(.reg .b64 x) {{ st.u8 [x], 0; }} {chain}"), format!("call f{LENGTH}, (%d0);"));
}

#[test]
fn follows_a_long_chain_of_branches() {
    let chain = repeated(|index| format!("block{}: bra block{index};", index + 1));
    check_writes(String::new(), format!("bra block{LENGTH}; block0: st.u8 [%d0], 0; {chain}"));
}

#[test]
fn prints_a_long_chain_of_initializers() {
    let chain = repeated(|index| format!(".global .u64 v{index} = v{};", index + 1));
    check_writes(format!("{chain} .global .u64 v{LENGTH};"), "st.u8 [%d0], 0;".into());
}

#[test]
fn refuses_expressions_and_initializers_that_are_nested_too_deep() {
    on_a_small_stack(|| {
        let in_operand = |opening: &str| format!(".entry k() {{ mov.b32 x, {}", opening.repeat(LENGTH));
        let operands = ["(", "-", "{", "[", "x[", "1?", "1?1:", "(.s64)", "1||1&&1|1^1&("].map(in_operand);
        let initializer = format!(".global .u8 x{} = {}", "[1]".repeat(LENGTH), "{".repeat(LENGTH));
        let attribute = format!(".global .attribute{}", "(".repeat(LENGTH));
        for items in operands.into_iter().chain([initializer, attribute]) {
            let message = parse(&format!("{HEADER}{items}")).unwrap_err().message;
            assert_eq!(message, "this is nested more than 48 deep", "{items:.60}");
        }
    });
}

#[test]
fn leaves_a_name_mangled_that_is_nested_too_deep() {
    on_a_small_stack(|| {
        let symbol = format!("_Z1k{}i", "P".repeat(LENGTH));
        assert_eq!(cuda_graph_ptx::demangle(&symbol), symbol);
    });
}
