//! Which functions and variables a kernel can reach, and how much shared memory that takes.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{Declaration, Function, Module, Operand, Space};

/// What one kernel uses.
#[derive(Clone, Debug)]
pub struct Usage {
    /// Indexes into [`Module::functions`]: the kernel, then all that it may call.
    pub functions: Vec<usize>,
    pub shared: SharedLayout,
}

/// A block's shared memory: static variables, then the dynamic part.
#[derive(Clone, Debug, Default)]
pub struct SharedLayout {
    pub variables: Vec<SharedVariable>,
    pub static_bytes: u64,
}

/// One shared variable.
#[derive(Clone, Debug)]
pub struct SharedVariable {
    pub name: String,
    pub declaration: Declaration,
    /// `None` for a dynamic array.
    pub size: Option<u64>,
}

/// A module's names, indexed once for any number of kernels.
#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    pub functions: HashMap<String, usize>,
    pub variables: HashMap<String, usize>,
    /// The functions whose addresses are taken. A pointer can come from anywhere, another kernel included.
    address_taken: Vec<usize>,
}

impl Index {
    pub fn new(module: &Module) -> Self {
        let mut functions: HashMap<_, _> = module.functions.iter().map(|it| it.name.clone()).zip(0..).collect();
        for (alias, name) in &module.aliases {
            if let Some(&index) = functions.get(name) {
                functions.insert(alias.clone(), index);
            }
        }
        let mut address_taken = Vec::new();
        let mut visit = |name: &str| address_taken.extend(functions.get(name));
        for (_, variable) in module.all_variables() {
            variable.initializer.relocations.iter().for_each(|entry| visit(&entry.symbol));
        }
        for instruction in module.functions.iter().flat_map(Function::instructions) {
            if instruction.opcode != "call" {
                instruction.operands.iter().for_each(|operand| operand.visit_names(&mut visit));
            }
        }
        let variables = module.variables.iter().map(|variable| variable.name.clone()).zip(0..).collect();
        Self { functions, variables, address_taken }
    }
}

impl Module {
    /// What the function at `entry`, an index into `functions`, uses.
    pub fn usage(&self, entry: usize) -> Usage {
        let mut functions = Vec::from_iter((entry < self.functions.len()).then_some(entry));
        let mut seen: HashSet<usize> = functions.iter().copied().collect();
        let mut variables = BTreeSet::new();
        let mut has_indirect_call = false;
        let mut next = 0;
        while let Some(&index) = functions.get(next) {
            next += 1;
            let mut reach = |callee: usize| {
                if !self.functions[callee].is_entry && seen.insert(callee) {
                    functions.push(callee);
                }
            };
            for instruction in self.functions[index].instructions() {
                let operands = &instruction.operands;
                for operand in operands {
                    operand.visit_names(&mut |name| match self.function_index(name) {
                        Some(callee) => reach(callee),
                        None => variables.extend(self.index.variables.get(name)),
                    });
                }
                let is_function =
                    |operand: &Operand| matches!(operand, Operand::Name(name) if self.function_index(name).is_some());
                if instruction.opcode == "call" && !has_indirect_call && !operands.iter().any(is_function) {
                    has_indirect_call = true;
                    self.index.address_taken.iter().copied().for_each(&mut reach);
                }
            }
        }
        let shared = self.shared_layout(&functions, &variables);
        Usage { functions, shared }
    }

    fn shared_layout(&self, functions: &[usize], used: &BTreeSet<usize>) -> SharedLayout {
        let inner = functions.iter().flat_map(|&function| self.variables_in(function));
        let all = used.iter().map(|&index| (None, &self.variables[index])).chain(inner);
        let (dynamic, fixed): (Vec<_>, Vec<_>) = all
            .filter(|(_, variable)| variable.space == Space::Shared)
            .partition(|(_, variable)| variable.is_extern && variable.size == 0);

        let mut layout = SharedLayout::default();
        for (declaration, variable) in fixed {
            let offset = layout.static_bytes.next_multiple_of(variable.align.max(1));
            layout.static_bytes = (offset + variable.size).min(u64::MAX / 2);
            let (name, size) = (variable.name.clone(), Some(variable.size));
            layout.variables.push(SharedVariable { name, declaration, size });
        }
        for (declaration, variable) in dynamic {
            layout.variables.push(SharedVariable { name: variable.name.clone(), declaration, size: None });
        }
        layout
    }
}
