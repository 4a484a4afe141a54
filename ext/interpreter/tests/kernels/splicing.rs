//! Code that has been copied between modules and functions does what it did before.

use cuda_graph_interpreter::FaultKind;
use ptx::{Importer, Symbol};

use crate::harness::{Kernel, kernel, kernel_with};

/// One kernel that runs the bodies of these in turn, each from a module of its own.
fn in_sequence(parts: &[&Kernel]) -> Kernel {
    let mut module = ptx::parse(&kernel("").text).unwrap();
    let whole = module.kernel("k").unwrap();
    for part in parts {
        let source = ptx::parse(&part.text).unwrap();
        let copy = Importer::new(&source).import(&mut module, source.kernel("k").unwrap());
        let body = module.functions[copy].clone();
        let function = &mut module.functions[whole];
        let spliced = function.splice(&body);
        function.layout.extend(spliced.blocks);
        let own = function.parameters.clone();
        let position = |symbol: &Symbol| spliced.parameters.iter().position(|parameter| parameter == symbol);
        function.map_symbols(|symbol| position(&symbol).map_or(symbol, |index| own[index].clone()));
    }
    Kernel { text: module.to_string(), ..kernel("") }
}

/// Every part has the same names. It leaves `own * factor + addend`, and returns early in thread 0.
fn part(factor: u32, addend: u32) -> Kernel {
    let declarations = format!(
        ".global .u32 addend = {addend}; .global .u64 pointer = generic(addend);
        .func (.param .b32 out) scale(.param .b32 in) {{
            .reg .b32 r; ld.param.b32 r, [in]; mul.lo.u32 r, r, {factor}; st.param.b32 [out], r;
        }}"
    );
    let body = ".shared .u32 staged[32]; .local .u32 kept; setp.eq.u32 p, t, 0; @p ret;
        ld.u32 a, [own]; st.shared.u32 staged[t], a; list: .branchtargets next; brx.idx 0, list; trap;
        next: .loc 1 5 0\n .loc 2 9 0, function_name f, inlined_at 1 5 0\n ld.shared.u32 a, staged[t];
        { .param .b32 i, o; st.param.b32 [i], a; call (o), scale, (i); ld.param.b32 a, [o]; }
        st.local.u32 [kept], a; ld.global.u64 x, [pointer]; ld.u32 b, [x]; ld.local.u32 a, [kept];
        add.u32 a, a, b; st.u32 [own], a; ret;";
    kernel_with(&declarations, body)
}

#[test]
fn kernels_of_different_modules_with_the_same_names_run_as_one() {
    let (first, second) = (part(2, 1), part(10, 7));
    let whole = in_sequence(&[&first, &second, &first]).input(100..132);
    whole.leaves(|thread| if thread == 0 { 100 } else { (((100 + thread) * 2 + 1) * 10 + 7) * 2 + 1 });
}

#[test]
fn a_fault_in_spliced_code_names_its_own_source() {
    let mut faulty = kernel(".loc 1 14 3\n .loc 2 80 1, function_name f, inlined_at 1 14 3\n trap;");
    faulty.text = faulty.text.replace("k.cu", "other.cu");
    in_sequence(&[&part(2, 1), &faulty]).faults(FaultKind::Trap, "other.cu:14,");
}
