//! Whether a kernel calls `grid.sync()`.
//!
//! Cooperative groups read the address of a workspace from `%envreg1` and `%envreg2`, and trap if it is null, as it is
//! in any launch that is not cooperative.

use cranelift_entity::SecondaryMap;

use crate::{BlockId, Class, Function, Module, Opcode, Operand, RegisterId, Symbol, Usage};

/// Whether a kernel traps unless it is launched cooperatively.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GridSync {
    #[default]
    Never,
    /// It depends on the path that its threads take.
    Maybe,
    /// No thread can finish.
    Always,
}

/// The registers whose values follow from a null workspace. A predicate is 0 or 1.
type Known = SecondaryMap<RegisterId, Option<bool>>;

impl GridSync {
    pub fn of(module: &Module, usage: &Usage) -> Self {
        let code = |from: usize| usage.functions[from..].iter().flat_map(|&id| module.functions[id].instructions());
        if !code(0).any(|it| it.opcode == Opcode::Trap) || !code(0).any(|it| it.operands.iter().any(is_workspace)) {
            return Self::Never;
        }
        let kernel = &module.functions[usage.functions[0]];
        let may_exit = code(1).any(|it| it.opcode == Opcode::Exit);
        let is_doomed = !may_finish(kernel, &propagate_null(kernel)) && may_finish(kernel, &Known::new());
        if is_doomed && !may_exit { Self::Always } else { Self::Maybe }
    }
}

fn is_workspace(operand: &Operand) -> bool {
    matches!(operand, Operand::Name(Symbol::Special(name)) if name == "%envreg1" || name == "%envreg2")
}

/// Follows only registers that are written once, so what it finds holds wherever they are read.
fn propagate_null(kernel: &Function) -> Known {
    let (writes, mut known) = (kernel.write_counts(), Known::new());
    for instruction in kernel.instructions().filter(|it| it.guard.is_none()) {
        let [Operand::Name(Symbol::Register(target)), sources @ ..] = &instruction.operands[..] else { continue };
        let is_null = |operand: &Operand| {
            is_workspace(operand) || matches!(operand, Operand::Name(Symbol::Register(it)) if known[*it] == Some(false))
        };
        let value = match (&instruction.opcode, sources) {
            (Opcode::Mov | Opcode::Cvt, [a]) | (Opcode::Shl, [a, _]) if is_null(a) => Some(false),
            (Opcode::Or, [a, b]) | (Opcode::Bfi, [a, b, _, _]) if is_null(a) && is_null(b) => Some(false),
            (Opcode::Setp, [a, Operand::Integer(0)]) if is_null(a) && instruction.has("eq") => Some(true),
            (Opcode::Setp, [a, Operand::Integer(0)]) if is_null(a) && instruction.has("ne") => Some(false),
            _ => None,
        };
        known[*target] = value.filter(|_| writes[*target] == 1);
    }
    known
}

/// Whether some path from the entry ends other than in a trap, if branches go as `known` says.
fn may_finish(kernel: &Function, known: &Known) -> bool {
    let mut following = SecondaryMap::<BlockId, Option<BlockId>>::new();
    kernel.layout.windows(2).for_each(|pair| following[pair[0]] = Some(pair[1]));
    let (mut is_seen, mut pending) =
        (SecondaryMap::<BlockId, bool>::new(), Vec::from_iter(kernel.layout.first().copied()));
    while let Some(block) = pending.pop() {
        if std::mem::replace(&mut is_seen[block], true) {
            continue;
        }
        let terminator = kernel.blocks[block].terminator();
        let is_taken = terminator.map_or(Some(false), |terminator| match &terminator.guard {
            Some(guard) => Some(known[guard.predicate.register()?]? != guard.negated),
            None => Some(true),
        });
        match terminator.filter(|_| is_taken != Some(false)) {
            Some(branch) if branch.opcode.class() == Class::Branch => pending.extend(kernel.targets(branch)),
            Some(end) if end.opcode != Opcode::Trap => return true,
            _ => {}
        }
        if is_taken != Some(true) {
            let Some(next) = following[block] else { return true };
            pending.push(next);
        }
    }
    false
}
