//! Which functions and variables a kernel can reach, and how much shared memory that takes.

use std::collections::BTreeSet;

use cranelift_entity::PrimaryMap;
use rustc_hash::FxHashSet;

use crate::{Function, FunctionId, Instruction, Module, Space, StaticId, Symbol};

/// What each function of a module mentions, worked out once for any number of kernels.
pub struct CallGraph {
    mentions: PrimaryMap<FunctionId, Mentions>,
    /// What an indirect call may reach. A pointer can come from anywhere, another kernel included.
    address_taken: Vec<FunctionId>,
}

#[derive(Default)]
struct Mentions {
    functions: Vec<FunctionId>,
    statics: Vec<StaticId>,
    has_indirect_call: bool,
}

/// What one kernel uses.
#[derive(Clone, Debug)]
pub struct Usage {
    /// The kernel, then all that it may call.
    pub functions: Vec<FunctionId>,
    /// The statics that those mention.
    pub statics: BTreeSet<StaticId>,
    pub shared: SharedLayout,
}

/// A block's shared memory.
#[derive(Clone, Debug, Default)]
pub struct SharedLayout {
    /// The variables of stated size, in the order that they are laid out.
    pub fixed: Vec<StaticId>,
    /// The arrays that all begin after those, and whose size the launch gives.
    pub dynamic: Vec<StaticId>,
    pub static_bytes: u64,
}

impl CallGraph {
    pub fn new(module: &Module) -> Self {
        let referents = module.statics.values().flat_map(|variable| variable.referents());
        let stored = referents.filter_map(|symbol| if let Symbol::Function(id) = *symbol { Some(id) } else { None });
        let instructions = module.functions.values().flat_map(Function::instructions);
        let address_taken = stored.chain(instructions.flat_map(Instruction::function_pointers)).collect();
        Self { mentions: module.functions.values().map(Mentions::of).collect(), address_taken }
    }

    /// `module` is the one that this was made from.
    pub fn usage(&self, module: &Module, kernel: FunctionId) -> Usage {
        let (mut functions, mut seen, mut statics) = (vec![kernel], FxHashSet::from_iter([kernel]), BTreeSet::new());
        let (mut address_taken, mut next) = (&self.address_taken[..], 0);
        while let Some(mentions) = functions.get(next).map(|&id| &self.mentions[id]) {
            let indirect = if mentions.has_indirect_call { std::mem::take(&mut address_taken) } else { &[] };
            let callees = mentions.functions.iter().chain(indirect).copied();
            functions.extend(callees.filter(|&id| !module.functions[id].is_kernel && seen.insert(id)));
            statics.extend(&mentions.statics);
            next += 1;
        }
        let shared = SharedLayout::new(module, &functions, &statics);
        Usage { functions, statics, shared }
    }
}

impl Mentions {
    fn of(function: &Function) -> Self {
        let (mut mentions, mut seen) = (Self::default(), FxHashSet::default());
        for symbol in function.instructions().flat_map(Instruction::symbols) {
            match *symbol {
                Symbol::Function(id) if seen.insert(symbol) => mentions.functions.push(id),
                Symbol::Static(id) if seen.insert(symbol) => mentions.statics.push(id),
                _ => {}
            }
        }
        let mut calls = function.instructions().filter_map(Instruction::as_call);
        Self { has_indirect_call: calls.any(|call| call.callee.is_none()), ..mentions }
    }
}

impl Usage {
    /// The statics that the kernel mentions, and those that their initializers point at.
    pub fn reachable_statics(&self, module: &Module) -> BTreeSet<StaticId> {
        let (mut reached, mut pending) = (self.statics.clone(), Vec::from_iter(self.statics.iter().copied()));
        while let Some(id) = pending.pop() {
            pending.extend(module.statics[id].referents().into_iter().filter_map(|symbol| match *symbol {
                Symbol::Static(referent) if reached.insert(referent) => Some(referent),
                _ => None,
            }));
        }
        reached
    }
}

impl SharedLayout {
    /// A variable that one of the functions declares takes room whether it is used or not.
    fn new(module: &Module, functions: &[FunctionId], mentioned: &BTreeSet<StaticId>) -> Self {
        let declared: Vec<_> = functions.iter().flat_map(|&id| &module.functions[id].statics).collect();
        let is_declared: FxHashSet<_> = declared.iter().copied().collect();
        let all = mentioned.iter().filter(|id| !is_declared.contains(id)).chain(declared);

        let mut layout = Self::default();
        for (id, variable) in all.map(|&id| (id, &module.statics[id])).filter(|(_, it)| it.space == Space::Shared) {
            if variable.is_extern() && variable.size == 0 {
                layout.dynamic.push(id);
            } else {
                let offset = layout.static_bytes.next_multiple_of(variable.align());
                layout.static_bytes = (offset + variable.size).min(u64::MAX / 2);
                layout.fixed.push(id);
            }
        }
        layout
    }
}
