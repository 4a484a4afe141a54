//! Points a module's code at variables that live in another module.

use std::collections::BTreeMap;

use crate::{Function, Instruction, Module, Opcode, Operand, Register, Space, StaticId, Symbol, Type};

/// Makes the module's functions find each variable of `addresses` there, and not in the module's own copy.
///
/// An instruction can name only its own module's constant bank. So if any of those variables is constant, all of
/// the constant space becomes global, through which the same memory can be read.
pub fn relocate(mut module: Module, addresses: &BTreeMap<StaticId, u64>) -> Module {
    if addresses.keys().any(|&id| module.statics[id].space == Space::Constant) {
        make_constants_global(&mut module);
    }
    module.functions.values_mut().for_each(|function| redirect(function, addresses));
    module
}

fn make_constants_global(module: &mut Module) {
    for variable in module.statics.values_mut().filter(|variable| variable.space == Space::Constant) {
        variable.space = Space::Global;
    }
    for function in module.functions.values_mut() {
        let pointees = function.locals.values_mut().filter_map(|local| local.pointee.as_mut()?.space.as_mut());
        pointees.filter(|space| **space == Space::Constant).for_each(|space| *space = Space::Global);
        let modifiers = function.instructions_mut().flat_map(|instruction| &mut instruction.modifiers);
        modifiers.filter(|modifier| *modifier == "const").for_each(|modifier| *modifier = "global".into());
    }
}

/// An address cannot be written into an instruction, so each that the body uses is put in a register.
fn redirect(function: &mut Function, addresses: &BTreeMap<StaticId, u64>) {
    let (mut holders, mut registers) = (BTreeMap::new(), std::mem::take(&mut function.registers));
    function.map_symbols(|symbol| match symbol {
        Symbol::Static(id) if addresses.contains_key(&id) => {
            let holder = || registers.push(Register { name: "%address".into(), ty: Type::B64, vector: 1 });
            Symbol::Register(*holders.entry(id).or_insert_with(holder))
        }
        other => other,
    });
    function.registers = registers;
    if !holders.is_empty() {
        let moves = holders.into_iter().map(|(id, holder)| {
            let operands = vec![Operand::Name(Symbol::Register(holder)), Operand::Integer(addresses[&id] as i64)];
            Instruction::new(Opcode::Mov, &["u64"], operands)
        });
        function.prepend(moves.collect());
    }
}
