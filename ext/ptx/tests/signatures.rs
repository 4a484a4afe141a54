use cuda_graph_ptx::{DType, ParameterKind, Signature, parse};

use ParameterKind::*;

fn signatures(text: &str) -> Vec<Signature> {
    parse(&format!(".version 8.0\n.target sm_90\n.address_size 64\n{text}")).unwrap().signatures()
}

/// The signature of an empty kernel whose parameters are declared as `types`.
fn kernel(symbol: &str, types: &[&str]) -> Signature {
    let declare = |(index, ty): (usize, &&str)| match ty.split_once('[') {
        Some((ty, length)) => format!(".param {ty} p{index}[{length}"),
        None => format!(".param {ty} p{index}"),
    };
    let parameters: Vec<_> = types.iter().enumerate().map(declare).collect();
    signatures(&format!(".entry {symbol}({}) {{ ret; }}", parameters.join(","))).remove(0)
}

fn kinds(signature: &Signature) -> Vec<ParameterKind> {
    signature.parameters.iter().map(|parameter| parameter.kind).collect()
}

fn declared(signature: &Signature) -> Vec<&str> {
    signature.parameters.iter().map(|parameter| parameter.declared.as_str()).collect()
}

#[test]
fn takes_types_from_the_cpp_name() {
    let saxpy = kernel("_Z5saxpyifPKfPf", &[".u32", ".f32", ".u64", ".u64"]);
    let floats = Pointer(Some(DType::F32));
    assert_eq!(saxpy.name, "saxpy");
    assert_eq!(kinds(&saxpy), [Signed, Float, floats, floats]);
    assert_eq!(declared(&saxpy), ["int", "float", "const float*", "float*"]);
    assert_eq!(saxpy.parameter_bytes, 24);
}

#[test]
fn resolves_template_parameters_and_substitutions() {
    let sum = kernel("_ZN2ns3sumIdLi32EEEvPKT_S1_PS1_", &[".u64", ".b64", ".u64"]);
    let doubles = Pointer(Some(DType::F64));
    assert_eq!(sum.name, "ns::sum<double, 32>");
    assert_eq!(kinds(&sum), [doubles, Float, doubles]);
}

#[test]
fn tells_halves_structs_and_enums_apart() {
    let types = [".align 2 .b8[2]", ".align 2 .b8[2]", ".align 8 .b8[24]", ".u32", ".u8", ".u64"];
    let signature = kernel("_Z1k6__half13__nv_bfloat164PairIifE4ModebPS_", &types);
    let halves = Pointer(Some(DType::F16));
    assert_eq!(kinds(&signature), [Half, BFloat, Struct, Integer, Bool, halves]);
    assert_eq!(declared(&signature)[2], "Pair<int, float>");
    let offsets: Vec<_> = signature.parameters.iter().map(|parameter| parameter.offset).collect();
    assert_eq!(offsets, [0, 2, 8, 32, 36, 40]);
}

#[test]
fn leaves_other_pointers_untyped() {
    let signature = kernel("_Z1kPvPcPbP7floats4PPfPFiiEPA4_f", &[".u64"; 7]);
    assert_eq!(kinds(&signature), [Pointer(None); 7]);
}

#[test]
fn knows_the_element_of_a_vector_or_a_complex_number() {
    let signature = kernel("_Z1kPK6float4P7__half2P11double4_32aPN4cuda3std3__47complexIdEEP4PairIfE", &[".u64"; 5]);
    let elements = [DType::F32, DType::F16, DType::F64, DType::F64].map(VectorPointer);
    assert_eq!(kinds(&signature), [&elements[..], &[Pointer(None)]].concat());
}

#[test]
fn never_mistypes_an_expanded_pack() {
    let signature = kernel("_Z1kIJdlEEvDpPT_", &[".u64", ".u64"]);
    for (kind, element) in kinds(&signature).into_iter().zip([DType::F64, DType::I64]) {
        assert!([Pointer(Some(element)), Integer].contains(&kind), "{signature:?}");
    }
}

#[test]
fn falls_back_to_the_ptx_when_the_name_disagrees() {
    assert_eq!(declared(&kernel("_Z1kii", &[".u32"])), ["u32"]);
    assert_eq!(kinds(&kernel("_Z1kii", &[".u32", ".u64"])), [Integer, Integer]);
    assert_eq!(kinds(&kernel("_Z1ki", &[".f32"])), [Float]);
}

#[test]
fn keeps_a_c_name_that_reads_as_a_mangled_type() {
    let signature = kernel("f", &[".u32", ".u64 .ptr .global .align 1", ".align 4 .b8[12]"]);
    assert_eq!(signature.name, "f");
    assert_eq!(kinds(&signature), [Integer, Pointer(None), Struct]);
    assert_eq!(signature.parameters[1].offset, 8);
    assert_eq!(declared(&signature), ["u32", "u64", "b8[12]"]);
}

#[test]
fn infers_untyped_parameters_from_their_use() {
    let found = signatures(
        ".entry k(.param .b32 a, .param .b32 b, .param .b32 c, .param .b64 d) {
            .reg .b32 %r<9>; .reg .b64 %rd;
            ld.param.b32 %r0, [a]; ld.param.b32 %r1, [b]; ld.param.u32 %r2, [c];
            ld.param.b64 %rd, [d];
            mov.b32 %r3, %r0; mul.f32 %r4, %r3, %r3;
            cvt.rn.f32.s32 %r5, %r1;
            st.global.u32 [%rd], %r2;
        }",
    );
    assert_eq!(kinds(&found[0]), [Float, Integer, Bits, Integer]);
}

#[test]
fn counts_only_the_shared_memory_that_a_kernel_reaches() {
    let found = signatures(
        ".shared .align 4 .b8 used[100]; .shared .b8 unused[1000];
        .extern .shared .align 16 .b8 dynamic[];
        .func helper() { .shared .align 8 .b8 inner[16]; call helper; }
        .entry first() .maxntid 16, 8 {
            .reg .b32 %r; mov.u32 %r, used; mov.u32 %r, dynamic; call helper;
        }
        .entry second() .reqntid 32, 2 { ret; }",
    );
    assert_eq!(found[0].static_shared_bytes, 120);
    assert_eq!(found[0].max_threads, Some(128));
    assert_eq!(found[1].static_shared_bytes, 0);
    assert_eq!(found[1].required_block, Some([32, 2, 1]));
}
