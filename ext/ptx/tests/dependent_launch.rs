use cuda_graph_ptx::passes::{NoPdlVariant, PdlModule, dependent_launch};
use cuda_graph_ptx::{ControlFlowGraph, Instruction, parse};

fn variant_for(target: &str, items: &str) -> Result<PdlModule, NoPdlVariant> {
    dependent_launch(&parse(&format!(".version 8.0\n.target {target}\n.address_size 64\n{items}")).unwrap())
}

fn mnemonics(variant: &PdlModule) -> Vec<String> {
    let module = parse(&variant.module.to_string()).unwrap();
    let functions = module.functions.values();
    functions.map(|function| function.instructions().map(Instruction::mnemonic).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn makes_every_kernel_wait_first_and_no_function() {
    let items = r#"
        .extern .entry elsewhere(.param .u32 x);
        .global .b8 $str[2] = {37, 0};
        .func helper() { ret; }
        .entry looping() .maxntid 32 .pragma "nounroll"; { top: { call helper; } bra top; }
        .entry empty() {}"#;
    let variant = variant_for("sm_90a", items).unwrap();
    assert_eq!(mnemonics(&variant), ["ret", "griddepcontrol.wait call bra", "griddepcontrol.wait", ""]);
    let header = ".version 8.0\n.target sm_90a\n.address_size 64\n";
    assert_eq!(variant.module.to_string().strip_prefix(header), Some(&*variant.module.to_fragment()));

    let printed = parse(&variant.module.to_string()).unwrap();
    let looping = &printed.functions[printed.kernel("looping").unwrap()];
    assert_eq!(ControlFlowGraph::new(looping).predecessors(looping.layout[0]), []);
}

#[test]
fn takes_nc_off_loads_and_says_whose() {
    let items = ".func load() { .reg .b64 x; ld.global.nc.L2::128B.u64 x, [x+-8]; }
        .entry caller() { call load; }
        .entry other() { .reg .b64 x; ld.global.u64 x, [x]; }";
    let variant = variant_for("sm_100", items).unwrap();
    assert!(variant.module.to_string().contains("ld.global.L2::128B.u64 x, [x+-8];"), "{}", variant.module);
    assert_eq!(Vec::from_iter(variant.without_nc.keys()), ["caller"]);
}

#[test]
fn drops_line_information_and_nothing_beside_it() {
    let items = r#".entry k() { .reg .b32 x;
            .loc 1 2 3 mov.b32 x, 1; // .loc {
            .loc 1 4 5, function_name $L__name+2, inlined_at 1 2 3 add.s32 x, x, x;
        }
        .file 1 "a.cu", 12, 34 .func after() { ret; }
        .section .debug_str { $L__name: .b8 95, 0 }"#;
    let variant = variant_for("sm_90", items).unwrap();
    assert_eq!(mnemonics(&variant), ["griddepcontrol.wait mov.b32 add.s32", "ret"]);
    assert!(
        [".loc", ".file", ".section", "$L__name"].iter().all(|word| !variant.module.to_string().contains(word)),
        "{}",
        variant.module
    );
}

#[test]
fn refuses_what_a_second_module_would_change() {
    let refusal = |body: &str| {
        let items = format!(".global .u32 total; .func f() {{ ret; }} .entry k() {{ .reg .b64 x; {body} }}");
        variant_for("sm_90", &items).err()
    };
    assert_eq!(refusal("call f;"), None);
    assert_eq!(refusal("st.global.u32 [total], 0;"), Some(NoPdlVariant::Variable("total".into())));
    assert_eq!(refusal(".global .u32 own; mov.u64 x, own;"), Some(NoPdlVariant::Variable("own".into())));
    assert_eq!(refusal("mov.u64 x, f;"), Some(NoPdlVariant::FunctionAddress("f".into())));
    assert_eq!(refusal("ldu.global.u64 x, [x];"), Some(NoPdlVariant::Instruction("ldu.global.u64".into())));
    assert_eq!(variant_for("sm_89", "").err(), Some(NoPdlVariant::Target("sm_89".into())));
    assert_eq!(variant_for("sm_90, debug", "").err(), Some(NoPdlVariant::Debug));
}
