//! Copying code: functions from one module into another, and the body of one function into another.

use cranelift_entity::{EntityRef, PrimaryMap};
use rustc_hash::FxHashMap;

use super::{Block, BlockId, Function, FunctionId, Instruction, Module, Opcode, Operand, StaticId, Symbol};
use crate::syntax::File;

/// Copies functions of one module into another, with all that they mention. Each thing is copied once.
///
/// A copied static is a second variable. Where a program must keep one, `passes::relocate` comes first.
pub struct Importer<'a> {
    source: &'a Module,
    functions: FxHashMap<FunctionId, FunctionId>,
    statics: FxHashMap<StaticId, StaticId>,
    files: FxHashMap<u32, u32>,
    /// Copies that still hold the source's symbols.
    pending: Vec<Symbol>,
}

/// A copy of a body inside another function.
pub struct Spliced {
    /// In order, for the caller to put into the layout. Where the original returns, control leaves the last.
    pub blocks: Vec<BlockId>,
    /// The copies of the original's parameters, for the caller to fill or replace.
    pub parameters: Vec<Symbol>,
    pub results: Vec<Symbol>,
}

impl<'a> Importer<'a> {
    pub fn new(source: &'a Module) -> Self {
        let (functions, statics, files, pending) = Default::default();
        Self { source, functions, statics, files, pending }
    }

    /// `target` must be the same module at each call.
    pub fn import(&mut self, target: &mut Module, function: FunctionId) -> FunctionId {
        let copy = self.function(target, function);
        self.finish(target);
        copy
    }

    /// Imports all that a function mentions, and returns a copy of it that is in no module, for [`Function::splice`].
    pub fn detach(&mut self, target: &mut Module, function: FunctionId) -> Function {
        let copy = self.translate(target, self.source.functions[function].clone());
        self.finish(target);
        copy
    }

    fn finish(&mut self, target: &mut Module) {
        while let Some(symbol) = self.pending.pop() {
            match symbol {
                Symbol::Function(id) => {
                    let function = std::mem::take(&mut target.functions[id]);
                    target.functions[id] = self.translate(target, function);
                }
                Symbol::Static(id) => {
                    target.statics[id] = target.statics[id].clone().map(&mut |symbol| self.symbol(target, symbol));
                }
                _ => {}
            }
        }
    }

    fn translate(&mut self, target: &mut Module, mut function: Function) -> Function {
        function.map_symbols(|symbol| self.symbol(target, symbol));
        function.statics.iter_mut().for_each(|id| *id = self.variable(target, *id));
        for location in function.locations.values_mut() {
            location.position.file = self.file(target, location.position.file);
            // It points into a section, which is not copied.
            location.function_name = None;
        }
        function
    }

    fn symbol(&mut self, target: &mut Module, symbol: Symbol) -> Symbol {
        match symbol {
            Symbol::Function(id) => Symbol::Function(self.function(target, id)),
            Symbol::Static(id) => Symbol::Static(self.variable(target, id)),
            other => other,
        }
    }

    /// An external function, such as `vprintf`, is the same in every module.
    fn function(&mut self, target: &mut Module, id: FunctionId) -> FunctionId {
        let original = &self.source.functions[id];
        *self.functions.entry(id).or_insert_with(|| {
            target.function(&original.name).filter(|_| !original.is_defined()).unwrap_or_else(|| {
                self.pending.push(Symbol::Function(target.functions.next_key()));
                target.add_function(original.clone())
            })
        })
    }

    fn variable(&mut self, target: &mut Module, id: StaticId) -> StaticId {
        *self.statics.entry(id).or_insert_with(|| {
            self.pending.push(Symbol::Static(target.statics.next_key()));
            target.statics.push(self.source.statics[id].clone())
        })
    }

    fn file(&mut self, target: &mut Module, number: u32) -> u32 {
        *self.files.entry(number).or_insert_with(|| {
            let copy = target.files.last_key_value().map_or(1, |(last, _)| last.saturating_add(1));
            target
                .files
                .extend(self.source.files.get(&number).map(|file| (copy, File { number: copy, ..file.clone() })));
            copy
        })
    }
}

impl Function {
    /// Copies in the body of a function of the same module, with fresh registers, locals and blocks. The copy shares
    /// the original's statics.
    pub fn splice(&mut self, original: &Function) -> Spliced {
        let mut copy = original.clone();
        copy.map_symbols(|symbol| match symbol {
            Symbol::Register(id) => Symbol::Register(after(&self.registers, id)),
            Symbol::Local(id) => Symbol::Local(after(&self.locals, id)),
            Symbol::Block(id) => Symbol::Block(after(&self.blocks, id)),
            Symbol::TargetList(id) => Symbol::TargetList(after(&self.target_lists, id)),
            other => other,
        });
        copy.layout.push(copy.blocks.push(Block::default()));
        let blocks: Vec<_> = copy.layout.iter().map(|&id| after(&self.blocks, id)).collect();
        let exit = Operand::Name(Symbol::Block(blocks[blocks.len() - 1]));
        for instruction in copy.instructions_mut() {
            instruction.location = instruction.location.map(|id| after(&self.locations, id));
            if instruction.opcode == Opcode::Ret {
                *instruction = Instruction { opcode: Opcode::Bra, operands: vec![exit.clone()], ..instruction.clone() };
            }
        }
        for location in copy.locations.values_mut() {
            location.inlined_at = location.inlined_at.map(|id| after(&self.locations, id));
        }
        append(&mut self.registers, copy.registers);
        append(&mut self.locals, copy.locals);
        append(&mut self.blocks, copy.blocks);
        append(&mut self.target_lists, copy.target_lists);
        append(&mut self.locations, copy.locations);
        Spliced { blocks, parameters: copy.parameters, results: copy.results }
    }
}

/// What `key` becomes once its map is appended to `earlier`.
fn after<K: EntityRef, V>(earlier: &PrimaryMap<K, V>, key: K) -> K {
    K::new(earlier.len() + key.index())
}

fn append<K: EntityRef, V>(earlier: &mut PrimaryMap<K, V>, later: PrimaryMap<K, V>) {
    for (_, value) in later {
        earlier.push(value);
    }
}
