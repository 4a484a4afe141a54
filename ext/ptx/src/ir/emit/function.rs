//! The syntax of one function. All is declared at the top of its body, except the parameters of its calls.

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::namer::Namer;
use super::{ModuleEmitter, NO_FUNCTION_NAME};
use crate::ir::{Annotation, BlockId, CallSequence, Function, FunctionId, Instruction, LocationId, Symbol};
use crate::syntax::{self, Loc, Name, Operand, Space, Statement};

pub(super) struct FunctionEmitter<'a> {
    outer: &'a ModuleEmitter<'a>,
    id: FunctionId,
    function: &'a Function,
    namer: Namer,
    names: FxHashMap<Symbol, Name>,
    body: Vec<Statement>,
    /// The location that is in effect.
    location: Option<LocationId>,
    /// How many of the function's locations have been written, in their order.
    locations_written: usize,
}

impl<'a> FunctionEmitter<'a> {
    pub fn new(outer: &'a ModuleEmitter<'a>, id: FunctionId) -> Self {
        let (namer, names, body) = Default::default();
        Self {
            outer,
            id,
            function: &outer.module.functions[id],
            namer,
            names,
            body,
            location: None,
            locations_written: 0,
        }
    }

    pub fn prototype(mut self) -> syntax::Function {
        let mut header = self.header();
        header.directives.retain(|directive| !header.is_kernel && directive.name != "pragma");
        header
    }

    pub fn definition(mut self) -> syntax::Function {
        let function = self.function;
        let mut mentioned = FxHashSet::default();
        let referents = function.statics.iter().flat_map(|&id| self.outer.module.statics[id].referents());
        for symbol in function.symbols().chain(referents).filter(|symbol| mentioned.insert(*symbol)) {
            self.namer.reserve(&self.outer.name(symbol));
        }
        let header = self.header();

        let sequences = function.call_sequences();
        let passed =
            sequences.values().flatten().flat_map(|sequence| &sequence.parameters).map(|&id| Symbol::Local(id));
        let signature = function.results.iter().chain(&function.parameters).cloned();
        let declared_elsewhere: FxHashSet<_> = passed.chain(signature).collect();
        let registers = function.registers.keys().map(Symbol::Register).filter(|it| mentioned.contains(it));
        let statics = function.statics.iter().filter(|&&id| self.outer.top_level[id].is_none());
        let variables = function.locals.keys().map(Symbol::Local).chain(statics.map(|&id| Symbol::Static(id)));
        for symbol in registers.chain(variables).filter(|symbol| !declared_elsewhere.contains(symbol)) {
            self.declare(&symbol);
        }
        for (id, list) in function.target_lists.iter() {
            let list = list.clone().map(|target| self.name(&target));
            let name = self.name(&Symbol::TargetList(id));
            self.body.push(Statement::Targets(syntax::TargetList { name, ..list }));
        }
        for &block in &function.layout {
            self.block(block, mentioned.contains(&Symbol::Block(block)), &sequences[block]);
        }
        syntax::Function { body: Some(self.body), ..header }
    }

    fn header(&mut self) -> syntax::Function {
        let function = self.function;
        syntax::Function {
            linkage: function.linkage,
            is_kernel: function.is_kernel,
            attribute: function.attribute.clone(),
            results: function.results.iter().filter_map(|result| self.declaration(result)).collect(),
            name: self.outer.functions[self.id].clone(),
            parameters: function.parameters.iter().filter_map(|parameter| self.declaration(parameter)).collect(),
            directives: function.directives.clone(),
            body: None,
            line: function.line,
        }
    }

    fn declaration(&mut self, symbol: &Symbol) -> Option<syntax::Variable> {
        let name = self.name(symbol);
        let variable = match *symbol {
            Symbol::Register(id) => {
                let register = &self.function.registers[id];
                let scalar = syntax::Variable::new(Space::Register, register.ty, name);
                let size = scalar.size * u64::from(register.vector);
                return Some(syntax::Variable { vector: register.vector, size, ..scalar });
            }
            Symbol::Local(id) => &self.function.locals[id],
            Symbol::Static(id) => &self.outer.module.statics[id],
            _ => return None,
        };
        Some(syntax::Variable { name, ..variable.clone().map(&mut |referent| self.name(&referent)) })
    }

    fn declare(&mut self, symbol: &Symbol) {
        let declaration = self.declaration(symbol);
        self.body.extend(declaration.map(Box::new).map(Statement::Variable));
    }

    fn block(&mut self, id: BlockId, is_target: bool, sequences: &[CallSequence]) {
        let block = &self.function.blocks[id];
        block.labels.iter().rev().skip(1).rev().for_each(|label| self.label(label));
        if is_target || !block.labels.is_empty() {
            let name = self.name(&Symbol::Block(id));
            self.body.push(Statement::Label(name));
        }
        let mut written = 0;
        for CallSequence { instructions, parameters } in sequences {
            self.instructions(&block.instructions[written..instructions.start]);
            // A label inside the braces could not be seen from outside.
            let inside = &block.instructions[instructions.clone()];
            inside.iter().for_each(|instruction| self.labels(instruction));
            self.body.push(Statement::Open);
            parameters.iter().for_each(|&parameter| self.declare(&Symbol::Local(parameter)));
            inside.iter().for_each(|instruction| self.instruction(instruction));
            self.body.push(Statement::Close);
            written = instructions.end;
        }
        self.instructions(&block.instructions[written..]);
    }

    fn instructions(&mut self, instructions: &[Instruction]) {
        for instruction in instructions {
            self.labels(instruction);
            self.instruction(instruction);
        }
    }

    fn labels(&mut self, instruction: &Instruction) {
        for annotation in &instruction.annotations {
            if let Annotation::Label(name) = annotation {
                self.label(name);
            }
        }
    }

    fn label(&mut self, name: &Name) {
        self.body.push(Statement::Label(self.namer.unique(name)));
    }

    fn instruction(&mut self, instruction: &Instruction) {
        if let Some(location) = instruction.location.filter(|&location| Some(location) != self.location) {
            self.enter(location);
        }
        for annotation in &instruction.annotations {
            if let Annotation::Pragma(pragma) = annotation {
                self.body.push(Statement::Pragma(pragma.clone()));
            }
        }
        let instruction = syntax::Instruction {
            guard: instruction.guard.clone().map(|guard| guard.map(|predicate| self.name(&predicate))),
            opcode: instruction.opcode.name().into(),
            modifiers: instruction.modifiers.clone(),
            operands: Operand::map_all(instruction.operands.clone(), &mut |symbol| self.name(&symbol)),
            is_unified: instruction.is_unified,
            line: instruction.line,
        };
        self.body.push(Statement::Instruction(instruction));
    }

    /// A `.loc` must follow that of the call that it was inlined into. Writing them in their order sees to that, and
    /// where a pass has moved code back, so does writing the chain of calls again.
    fn enter(&mut self, location: LocationId) {
        let all = &self.function.locations;
        let mut latest_first: Vec<_> = (self.locations_written..=location.index()).rev().map(LocationId::new).collect();
        if latest_first.is_empty() {
            latest_first.extend(std::iter::successors(Some(location), |&inner| all[inner].inlined_at));
        }
        for location in latest_first.into_iter().rev().map(|id| &all[id]) {
            let inlined_at = location.inlined_at.map(|call| all[call].position);
            let function_name = location.function_name.clone().or(inlined_at.map(|_| (NO_FUNCTION_NAME.into(), 0)));
            self.body.push(Statement::Loc(Loc { position: location.position, function_name, inlined_at }));
        }
        (self.location, self.locations_written) = (Some(location), self.locations_written.max(location.index() + 1));
    }

    fn name(&mut self, symbol: &Symbol) -> Name {
        let outer = self.outer.name(symbol);
        if !outer.is_empty() {
            return outer;
        }
        let name = self.names.entry(symbol.clone()).or_insert_with(|| {
            let wanted = self.outer.module.name_of(self.function, symbol);
            self.namer.unique(&Name::new(if wanted.is_empty() { "$L__unnamed" } else { wanted }))
        });
        name.clone()
    }
}
