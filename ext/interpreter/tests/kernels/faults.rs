use cuda_graph_interpreter::FaultKind::*;
use cuda_graph_interpreter::Memory;

use crate::harness::{Recorder, kernel, kernel_with};

#[test]
fn an_overrun_names_the_buffer_the_argument_the_line_and_the_thread() {
    let body = ".loc 1 14 3\n .loc 2 80 1, function_name f, inlined_at 1 14 3
        mad.wide.u32 own, %ctaid.x, 1024, own; st.global.u32 [own+8], 1;";
    let fault = kernel(body).threads(256).blocks(5).try_run().err().unwrap();
    let message = "kernel k wrote 4 bytes at offset 4096 of a 4096-byte uint32 buffer (argument 2)\n  k.cu:14, block (3,0,0), thread (254,0,0)";
    assert_eq!((fault.kind, fault.message.as_str()), (Address, message));
}

#[test]
fn a_fault_in_a_library_function_names_its_caller() {
    kernel_with(".func f() { .loc 2 80 1\n trap; }", ".loc 1 9 1\n call f;").faults(Trap, "executed a trap\n  k.cu:9,");
}

#[test]
fn every_space_is_bounded() {
    for (body, words) in [
        ("ld.u8 r, [buf-1];", "read 1 byte at offset -1 of a 4096-byte"),
        ("mad.wide.u32 x, -1, 4, buf; ld.u32 r, [x];", "offset 17179869180 of a 4096-byte uint32 buffer (argument 2)"),
        ("ld.u32 r, [0];", "read 4 bytes through a null pointer"),
        ("st.u32 [buf+0x400000000000], 0;", "in no live allocation"),
        (".shared .u32 s[4], u[4]; ld.shared.u32 r, [s+16];", "offset 16 of a 16-byte shared variable `s`"),
        (".shared .u32 s[4], u[4]; ld.u32 r, [u-4];", "offset -4 of a 16-byte shared variable `u`"),
        (".shared .u32 s; cvta.shared.u64 x, s; ld.global.u32 r, [x];", "in no live allocation"),
        (".local .u32 l[4]; st.local.u32 l[t], 0;", "offset 16 of a 16-byte stack"),
        ("ld.param.u32 r, [buffer+8];", "offset 16 of a 16-byte block of kernel arguments"),
        (".const .u32 k[32]; cvta.const.u64 x, k; mad.wide.u32 x, t, 4, x; st.u32 [x], 0;", "read-only"),
        ("call buf;", "not a function"),
    ] {
        kernel(body).faults(Address, words);
    }
}

#[test]
fn a_vector_load_at_the_very_end_of_the_address_space_is_a_fault() {
    // The first allocation of any memory is at this address, and a module's variables come first.
    let variable = Memory::default().allocate(8, "variable").unwrap();
    let body = format!("ld.global.v2.u32 {{a, b}}, [pair-{}]; add.u32 r, a, b;", variable + 4);
    kernel_with(".global .u32 pair[2];", &body).faults(Address, "at address 0xfffffffffffffffc");
}

#[test]
fn accesses_must_be_aligned_to_their_whole_size() {
    kernel("ld.u32 r, [own+2];")
        .faults(Misaligned, "offset 2 of a 4096-byte uint32 buffer (argument 2), which is not aligned to 4");
    kernel("ld.v2.u32 {a, b}, [own];").faults(Misaligned, "thread (1,0,0)");
    kernel(".shared .u64 s[2]; st.shared.u64 [s+4], 0;").faults(Misaligned, "8 bytes");
}

#[test]
fn memory_freed_between_slices_is_noticed_and_the_fault_sticks() {
    let (mut memory, mut host) = (Memory::default(), Recorder::default());
    let (mut execution, address) = kernel("top: ld.u32 r, [own]; bra top;").start(&mut memory).unwrap();
    assert_eq!(execution.advance(&mut memory, &mut host, 100), Ok(false));
    assert_eq!(execution.executed(), 100);
    memory.free(address);
    memory.allocate(4096, "newer buffer").unwrap();
    let fault = execution.advance(&mut memory, &mut host, 100).unwrap_err();
    assert!(fault.message.contains("uint32 buffer that has been freed"), "{fault}");
    assert_eq!(execution.advance(&mut memory, &mut host, 100), Err(fault));
}

#[test]
fn endless_work_is_stopped() {
    kernel("top: bra top;").faults(Budget, "when the budget ran out");
    kernel_with(".func f() { call f; }", "call f;").faults(StackOverflow, "1024 calls deep");
    kernel(".local .b8 huge[1000000];").faults(StackOverflow, "1000000 bytes of local memory");
}

#[test]
fn an_unsupported_instruction_matters_only_when_reached() {
    let body = "setp.eq.u32 p, t, 40; @p wgmma.fence.sync.aligned; st.u32 [own], 1;";
    kernel(body).leaves(|_| 1);
    kernel(body).threads(64).faults(Unsupported, "`wgmma.fence.sync.aligned` (PTX line 9)");
    kernel("add.novel.s32 r, 1, 2;").faults(Unsupported, "`add.novel.s32`");
    kernel_with(".extern .func mystery();", "call mystery;").faults(Unsupported, "external function mystery");
}

#[test]
fn malformed_code_and_launches_are_invalid() {
    kernel("ret; add.s32 r, missing, 1;").faults(Invalid, "uses missing, which is not declared");
    kernel(".reg .b32 %r<2>; mov.b32 %r2, 0;").faults(Invalid, "uses %r2");
    kernel("add.s32 r, 1;").faults(Invalid, "expected another operand");
    kernel("").threads(1025).faults(Invalid, "1025 threads");
    let mut unknown = kernel("");
    unknown.launch.symbol = "other".into();
    unknown.faults(Invalid, "no kernel other");
}
