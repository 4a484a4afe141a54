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
    for function in module.functions.values_mut() {
        let holders = redirect(function, |id| addresses.contains_key(&id));
        let moves = holders.into_iter().map(|(id, holder)| {
            Instruction::new(Opcode::Mov, &["u64"], vec![holder, Operand::Integer(addresses[&id] as i64)])
        });
        function.prepend(moves.collect());
    }
    module
}

pub(super) fn make_constants_global(module: &mut Module) {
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

/// An address cannot be written into an instruction, so the body is made to find that of each static that `is_moved` in
/// a register. Returns those registers, for the caller to fill.
pub(super) fn redirect(function: &mut Function, is_moved: impl Fn(StaticId) -> bool) -> Vec<(StaticId, Operand)> {
    let (mut holders, mut registers) = (BTreeMap::new(), std::mem::take(&mut function.registers));
    function.map_symbols(|symbol| match symbol {
        Symbol::Static(id) if is_moved(id) => {
            let holder = || registers.push(Register { name: "%address".into(), ty: Type::B64, vector: 1 });
            Symbol::Register(*holders.entry(id).or_insert_with(holder))
        }
        other => other,
    });
    function.registers = registers;
    holders.into_iter().map(|(id, holder)| (id, Operand::Name(Symbol::Register(holder)))).collect()
}
