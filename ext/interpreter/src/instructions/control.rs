//! Branches, calls and the ways a thread ends.

use ptx::syntax::TargetKind;
use ptx::{EntityRef, Opcode, Operand, Symbol, Type};

use super::require;
use crate::FaultKind;
use crate::address::STACK_START;
use crate::code::{Call, Operation, Slot};
use crate::decode::{DecodeError, Decoded, Decoder, Place};
use crate::fault::fail;
use crate::machine::RuntimeFunction;
use crate::registers::{first, lanes};

/// The ISA's limit on one `nanosleep`.
const MAX_SLEEP: u64 = 1_000_000;

fn named(d: &mut Decoder) -> Decoded<Place> {
    match d.operand()? {
        Operand::Name(symbol) => d.declared(symbol),
        _ => Err(DecodeError::Malformed("a name")),
    }
}

pub fn branch(d: &mut Decoder) -> Decoded {
    d.ignore(&["uni"]);
    let index = d.flag("idx").then(|| d.source(Type::U32)).transpose()?;
    match (index, named(d)?) {
        (None, Place::Block(block)) => d.emit(Operation::Branch(block.index())),
        (Some(index), Place::Targets(list)) if d.target_list(list).kind == TargetKind::Branch => {
            let blocks = d.target_list(list).targets.iter().filter_map(Symbol::block);
            d.emit(Operation::Switch(index, blocks.map(EntityRef::index).collect()))
        }
        _ => Err(DecodeError::Malformed("a label")),
    }
}

pub fn call(d: &mut Decoder) -> Decoded {
    d.ignore(&["uni"]);
    let results = slots(d)?;
    let callee = d.operand()?;
    let arguments = slots(d)?;
    // An indirect call ends with a prototype or a list of the possible callees.
    if !d.remaining().is_empty() {
        d.operand()?;
    }
    if let Operand::Name(symbol) = callee
        && let Place::Function(id) = d.declared(symbol)?
        && let function @ ptx::Function { name, .. } = &d.environment.module.source.functions[id]
        && !function.is_defined()
    {
        let lacks = || DecodeError::Lacks(format!("the external function {}", ptx::demangle(name)));
        let function = RuntimeFunction::named(name).ok_or_else(lacks)?;
        return d.effect(move |context, mask| context.call_runtime(function, &arguments, &results, mask));
    }
    let callee = d.source_of(callee, Type::U64)?;
    d.emit(Operation::Call(Box::new(Call { callee, arguments, results })))
}

/// A list of arguments or results, if one comes next.
fn slots(d: &mut Decoder) -> Decoded<Vec<Slot>> {
    let Some(Operand::List(items)) = d.remaining().first() else {
        return Ok(Vec::new());
    };
    d.operand()?;
    items.iter().map(|item| slot(d, item)).collect()
}

fn slot(d: &mut Decoder, operand: &Operand) -> Decoded<Slot> {
    if let Operand::Name(symbol) = operand
        && let Some(slot) = d.place(symbol).and_then(Place::slot)
    {
        return Ok(slot);
    }
    let (source, temporary) = (d.source_of(operand, Type::B64)?, d.temporary());
    d.assign(temporary, source)?;
    Ok(Slot::Register(temporary))
}

pub fn leave(d: &mut Decoder) -> Decoded {
    d.ignore(&["uni"]);
    match d.opcode() {
        Opcode::Ret => d.emit(Operation::Return),
        Opcode::Exit => d.synchronize(|context, mask| {
            context.exit(mask);
            Ok(())
        }),
        Opcode::Trap => d.effect(|context, mask| {
            let is_suspect = context.grid.kernel.may_sync_grid && !context.grid.launch.is_cooperative;
            let hint =
                if is_suspect { ", as its grid.sync() does unless it is launched with cooperative: true" } else { "" };
            fail(FaultKind::Trap, first(mask), format!("executed a trap{hint}"))
        }),
        _ => d.effect(|_, mask| fail(FaultKind::Trap, first(mask), "reached a breakpoint")),
    }
}

/// Lanes that allocate together share one stack pointer, so each gets the most that any asks for.
pub fn stack(d: &mut Decoder) -> Decoded {
    let ty = d.ty()?;
    if *d.opcode() == Opcode::Stackrestore {
        let saved = d.source(ty)?;
        return d.synchronize(move |context, mask| {
            let row = context.warp.registers.read(&saved);
            let top = lanes(mask).map(|lane| row[lane] as u32).max().unwrap_or(0);
            context.restore_stack(top.into(), mask)
        });
    }
    let target = d.target()?;
    if *d.opcode() == Opcode::Stacksave {
        return d.effect(move |context, mask| {
            let top = STACK_START + context.frame.stack_top as u64;
            context.warp.registers.write(target, mask, |_| top);
            Ok(())
        });
    }
    let (size, int) = (d.source(ty)?, super::Integer::of(ty)?);
    let align = if d.remaining().is_empty() { 8 } else { d.immediate()? };
    require(align.is_power_of_two() && align <= 1 << 23)?;
    d.synchronize(move |context, mask| {
        let row = context.warp.registers.read(&size);
        let size = lanes(mask).map(|lane| row[lane] & int.mask()).max().unwrap_or(0);
        let address = context.allocate_on_stack(size, align.max(8) as usize, mask)?;
        context.warp.registers.write(target, mask, |_| address);
        Ok(())
    })
}

pub fn sleep(d: &mut Decoder) -> Decoded {
    let ty = d.ty()?;
    let duration = d.source(ty)?;
    d.effect(move |context, mask| {
        let nanoseconds = context.warp.registers.read(&duration)[first(mask)] as u32;
        context.grid.slept = context.grid.slept.wrapping_add(u64::from(nanoseconds).min(MAX_SLEEP));
        Ok(())
    })
}

/// Profiler events, register budgets and early launch of the next grid, none of which a kernel
/// can observe here.
pub fn hint(d: &mut Decoder) -> Decoded {
    d.ignore(&["mask", "launch_dependents", "wait", "inc", "dec", "sync", "aligned", "u32"]);
    d.optional_source(Type::U32).map(drop)
}
