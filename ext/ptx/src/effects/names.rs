//! What each name in a function stands for, scope by scope.

use std::collections::HashMap;

use crate::{Module, Space, Variable};

pub(super) enum Meaning<'a> {
    Register(usize),
    /// A `.param` variable of a call or of a device function. All its fields share the slot.
    Argument(usize),
    KernelParameter(usize),
    /// A variable in any other space.
    Memory(&'a Variable),
    /// A special register, a label or a function.
    Other,
}

pub(super) struct Names<'a> {
    module: &'a Module,
    /// From the function inwards.
    scopes: Vec<Scope<'a>>,
    kernel_parameters: &'a [Variable],
    /// By the declaration's address, and the number within a range such as `%r<9>`.
    slots: HashMap<(*const Variable, u32), usize>,
}

#[derive(Default)]
struct Scope<'a> {
    single: HashMap<&'a str, &'a Variable>,
    ranges: Vec<&'a Variable>,
}

impl<'a> Names<'a> {
    pub fn new(module: &'a Module, entry: usize) -> Self {
        let kernel_parameters = &module.functions[entry].parameters;
        Self { module, scopes: Vec::new(), kernel_parameters, slots: HashMap::new() }
    }

    pub fn open(&mut self) {
        self.scopes.push(Scope::default());
    }

    pub fn close(&mut self) {
        self.scopes.pop();
    }

    pub fn declare(&mut self, variable: &'a Variable) {
        let Some(scope) = self.scopes.last_mut() else { return };
        match variable.count {
            Some(_) => scope.ranges.push(variable),
            None => drop(scope.single.insert(&variable.name, variable)),
        }
    }

    pub fn meaning(&mut self, name: &str) -> Meaning<'a> {
        let inner = self.scopes.iter().rev().find_map(|scope| scope.find(name));
        let Some((variable, number)) = inner.or_else(|| Some((self.module.variable(name)?, 0))) else {
            return Meaning::Other;
        };
        match variable.space {
            Space::Register => Meaning::Register(self.slot(variable, number)),
            Space::Parameter => match self.kernel_parameters.iter().position(|own| std::ptr::eq(own, variable)) {
                Some(index) => Meaning::KernelParameter(index),
                None => Meaning::Argument(self.slot(variable, number)),
            },
            _ => Meaning::Memory(variable),
        }
    }

    pub fn slot(&mut self, variable: &Variable, number: u32) -> usize {
        let next = self.slots.len();
        *self.slots.entry((variable, number)).or_insert(next)
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }
}

impl<'a> Scope<'a> {
    fn find(&self, name: &str) -> Option<(&'a Variable, u32)> {
        let in_range = |range: &&'a Variable| {
            let number = name.strip_prefix(range.name.as_str())?.parse().ok()?;
            (Some(number) < range.count).then_some((*range, number))
        };
        self.single.get(name).map(|variable| (*variable, 0)).or_else(|| self.ranges.iter().find_map(in_range))
    }
}
