use cuda_graph_ptx::passes::{ReadOnlyLoads, dependent_launch};
use cuda_graph_ptx::{Module, parse};

const LOAD: &str = "ld.global.nc.u64 x, [x];";
const STORE: &str = "st.global.u64 [x], x;";

fn module(helper: &str, body: &str) -> Module {
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64
        .func helper() {{ .reg .b64 x; .reg .pred p; {helper} }}
        .entry k() {{ .reg .b64 x; .reg .pred p; {body} }}"
    );
    parse(&text).unwrap()
}

fn loads(helper: &str, body: &str) -> Option<ReadOnlyLoads> {
    dependent_launch(&module(helper, body)).unwrap().without_nc.get("k").copied()
}

#[test]
fn finds_loops_in_a_kernel_and_in_what_it_calls() {
    let has_loop = |helper, body| module(helper, body).effects("k", &Default::default()).unwrap().has_loop;
    assert!(has_loop("", "top: @p bra top;"));
    assert!(has_loop("top: @p bra top;", "call helper;"));
    assert!(!has_loop("top: @p bra top;", "@p bra end; end: ret;"));
    assert!(has_loop("", "top: list: .branchtargets top, end; brx.idx 0, list; end: ret;"));
    assert!(!has_loop("", "@p bra rare; back: ret; rare: bra back;"));
}

#[test]
fn leaves_loads_unhindered_that_come_before_every_store() {
    assert_eq!(loads(LOAD, STORE), None);
    for body in [
        format!("{LOAD} {LOAD} {STORE}"),
        format!("top: {LOAD} @p bra top; {STORE}"),
        format!("st.shared.u64 [x], x; {LOAD} top: bar.sync 0; @p bra top;"),
    ] {
        assert_eq!(loads("", &body), Some(ReadOnlyLoads::Unhindered), "{body}");
    }
}

#[test]
fn hinders_loads_that_could_have_overtaken_something() {
    for body in [
        format!("{STORE} {LOAD}"),
        format!("bar.sync 0; {LOAD}"),
        format!("top: {LOAD} {STORE} @p bra top;"),
        format!("outer: {LOAD} inner: @p bra outer; {STORE} @p bra inner;"),
    ] {
        assert_eq!(loads("", &body), Some(ReadOnlyLoads::Hindered), "{body}");
    }
    assert_eq!(loads(LOAD, "call helper;"), Some(ReadOnlyLoads::Hindered));
}
