use cuda_graph_ptx::syntax::{self, Relocation};
use cuda_graph_ptx::{CallGraph, Function, Instruction, Module, Operand, Symbol, parse};

const SAMPLE: &str = include_str!("sample.ptx");
const HEADER: &str = ".version 8.0\n.target sm_90\n";

fn kernel(module: &Module) -> &Function {
    module.kernels().next().unwrap().1
}

fn instruction<'a>(module: &'a Module, opcode: &str) -> &'a Instruction {
    kernel(module).instructions().find(|found| found.opcode.name() == opcode).unwrap()
}

/// With the names of the source in place of symbols.
fn operands(module: &Module, opcode: &str) -> Vec<syntax::Operand> {
    let name = &mut |symbol| module.name_of(kernel(module), &symbol).into();
    instruction(module, opcode).operands.iter().map(|operand| operand.clone().map(name)).collect()
}

fn name(text: &str) -> syntax::Operand {
    syntax::Operand::Name(text.into())
}

/// For each kernel, the instructions that it can reach, and its shared memory.
fn shape(module: &Module) -> Vec<(Vec<String>, u64)> {
    let calls = CallGraph::new(module);
    let usages = module.kernels().map(|(id, _)| calls.usage(module, id));
    let shapes = usages.map(|usage| {
        let instructions = usage.functions.iter().flat_map(|&id| module.functions[id].instructions());
        (instructions.map(Instruction::mnemonic).collect(), usage.shared.static_bytes)
    });
    shapes.collect()
}

#[test]
fn reads_the_header_and_merges_prototypes() {
    let module = parse(SAMPLE).unwrap();
    assert_eq!((cuda_graph_ptx::header(SAMPLE).version, module.architecture()), (Some((8, 7)), "sm_90a"));
    let defined: Vec<_> = module.functions.values().map(|f| (f.name.as_str(), f.is_defined())).collect();
    assert_eq!(defined[1..], [("twice", true), ("vprintf", false)]);
    assert_eq!(module.files[&1].path(), "café.cu");
}

#[test]
fn lays_out_initializers() {
    let module = parse(SAMPLE).unwrap();
    let (sizes, contents): (Vec<_>, Vec<_>) = module.statics.values().map(|it| it.lay_out().unwrap()).unzip();
    let grid = [(0, vec![1, 0, 0, 0, 254, 255, 255, 255]), (12, vec![3, 0, 0, 0])];
    assert_eq!(contents[0].runs, grid);
    assert_eq!(sizes[1], 12);
    assert_eq!(contents[1].runs[0].1, [0.5f32, 1.0, -2.0].map(f32::to_le_bytes).concat());
    let target = &Symbol::Static(module.top_level[0]);
    let link = |size, addend, shift| Relocation { offset: 0, size, target, addend, shift };
    assert_eq!(contents[2].relocations[0], link(8, 4, 0));
    assert_eq!(contents[3].relocations, [link(1, 0, 8)]);
}

#[test]
fn reads_instructions_by_shape() {
    use syntax::Operand::{Address, Integer, List, Offset, Pair, Sink, Vector};
    let module = parse(SAMPLE).unwrap();
    let load = instruction(&module, "ld");
    assert_eq!((load.mnemonic().as_str(), load.line.0), ("ld.shared::cta.v2.f32", 26));
    assert!(load.guard.as_ref().unwrap().negated);
    assert_eq!(operands(&module, "ld"), [Vector(vec![name("%r2"), Sink]), Address(vec![Offset("tile".into(), -4)])]);
    let shuffle = operands(&module, "shfl");
    assert_eq!(shuffle[0], Pair(name("%r3").into(), name("%p2").into()));
    assert_eq!(shuffle[2..], [4, 31, 0xffff_ffff].map(Integer));
    assert_eq!(operands(&module, "call")[2], List(vec![name("%r2")]));
}

#[test]
fn links_inlined_code_to_its_caller() {
    let module = parse(SAMPLE).unwrap();
    let locations = &kernel(&module).locations;
    let inner = &locations[instruction(&module, "ld").location.unwrap()];
    let outer = &locations[inner.inlined_at.unwrap()];
    assert_eq!([inner, outer].map(|it| (it.position.file, it.position.line)), [(2, 80), (1, 14)]);
}

#[test]
fn folds_constant_expressions() {
    for (text, value) in [
        ("1 + 2 * 3 - 010", -1),
        ("(1 + 2) * 0b11", 9),
        ("-8 >> 1", -4),
        ("(.u64)-8 >> 60", 15),
        ("-1 < 1U", 0),
        ("7 % 4 == 3 && !0 ? ~0 : 5", -1),
    ] {
        let module = parse(&format!("{HEADER}.entry k {{ mov.b64 r, {text}; }}")).unwrap();
        assert_eq!(instruction(&module, "mov").operands[1], Operand::Integer(value), "{text}");
    }
}

#[test]
fn errors_name_the_line_and_the_cause() {
    let deep = format!(".global .u32 x = {}1;", "(".repeat(100_000));
    for (text, line, cause) in [
        (".entry k {\nadd.s32 a, b c;\n}", 4, "expected `,` or `;`, found `c`"),
        (".entry k {\nret;", 4, "closes k"),
        (".global .u8 x[1] = {1, 2};", 3, "too many initial values"),
        (".global .u64 x[99999999999][99999999999];", 3, "too large"),
        (".global .u32 x = 1 / 0;", 3, "`/` cannot take"),
        ("\n/* open", 4, "no closing */"),
        (".entry k {}\n.entry k {}", 4, "defined twice"),
        (&deep, 3, "nested"),
    ] {
        let error = parse(&format!("{HEADER}{text}")).unwrap_err();
        assert_eq!(error.line, line, "{error}");
        assert!(error.message.contains(cause), "{error}");
    }
    assert!(parse("__global__ void k() {}").unwrap_err().message.contains(".version"));
}

#[test]
fn damaged_input_parses_and_prints_or_names_a_line() {
    let mut state = 0x9E37_79B9_7F4A_7C15_u64;
    let mut random = |bound: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state % bound as u64) as usize
    };
    let insertions = ["{", "}", "[", "(", "\"", "/*", ";", "-", "<", "é", "0", "18446744073709551615", "[]", "S_", "I"];
    let (mut accepted, mut rejected) = (0, 0);
    for _ in 0..20_000 {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        for _ in 0..=random(3) {
            let start = random(bytes.len() + 1);
            let end = (start + random(24)).min(bytes.len());
            let (range, replacement) = match random(5) {
                0 => (start..end, Vec::new()),
                1 => (start..bytes.len(), Vec::new()),
                2 => (start..start, bytes[start..end].repeat(1 + random(80))),
                3 => (start..end.min(start + 1), vec![random(256) as u8]),
                _ => (start..start, insertions[random(insertions.len())].into()),
            };
            bytes.splice(range, replacement);
        }
        let text = String::from_utf8_lossy(&bytes);
        match parse(&text) {
            Ok(module) => {
                assert!(module.signatures().len() <= module.functions.len());
                let tree: syntax::Module = text.parse().unwrap();
                assert_eq!(tree.to_string().parse().as_ref(), Ok(&tree), "{text}");
                assert_eq!(shape(&parse(&module.to_string()).unwrap()), shape(&module), "{text}");
                accepted += 1;
            }
            Err(error) => {
                assert!((1..=text.split('\n').count()).contains(&(error.line as usize)), "{error}");
                rejected += 1;
            }
        }
    }
    assert!(accepted > 1000 && rejected > 1000, "{accepted} accepted, {rejected} rejected");
}
