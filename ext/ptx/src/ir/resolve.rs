//! From syntax to IR: resolves names, scope by scope, and cuts bodies into basic blocks.

use std::mem::take;

use cranelift_entity::EntityRef;
use rustc_hash::{FxHashMap, FxHashSet};

use super::scopes::Scopes;
use super::special::is_special_register;
use super::{
    Alias, Annotation, Block, BlockId, Function, FunctionId, Instruction, Location, LocationId, Module, Opcode,
    Register, StaticId, Symbol, Variable,
};
use crate::syntax::{self, Item, Loc, Name, Operand, Position, Space, Statement};

pub(crate) fn resolve(source: syntax::Module) -> Module {
    let module = Module { version: source.version, address_size: 32, ..Module::default() };
    let mut resolver = Resolver { module, ..Resolver::default() };
    let (mut variables, mut functions, mut aliases) = (Vec::new(), Vec::new(), Vec::new());
    for item in source.items {
        let module = &mut resolver.module;
        match item {
            Item::Target(names) => {
                if names.iter().any(|name| super::is_architecture(name)) {
                    module.target.retain(|name| !super::is_architecture(name));
                }
                module.target.extend(names);
            }
            Item::AddressSize(bits) => module.address_size = bits,
            Item::Variable(variable) => variables.push(*variable),
            Item::Function(function) => functions.push(*function),
            Item::Alias { name, function } => aliases.push((name, function)),
            Item::File(file) => drop(module.files.insert(file.number, file)),
            Item::Section(section) => module.sections.push(section),
            Item::Pragma(pragma) => module.pragmas.push(pragma),
        }
    }
    let functions = resolver.declare_functions(functions, aliases);
    resolver.declare_top_level(variables);
    for (id, function) in functions {
        resolver.module.functions[id] = resolver.function(function);
    }
    resolver.module
}

#[derive(Default)]
struct Resolver {
    module: Module,
    scopes: Scopes,
    /// The one that is being resolved.
    function: Function,
    /// The latest location at each position, which is what `inlined_at` refers to.
    call_sites: FxHashMap<Position, LocationId>,
}

impl Resolver {
    /// A function's definition stands for its prototypes.
    fn declare_functions(
        &mut self,
        mut functions: Vec<syntax::Function>,
        aliases: Vec<(Name, Name)>,
    ) -> Vec<(FunctionId, syntax::Function)> {
        functions.sort_by_key(|function| function.body.is_none());
        let mut alias_linkages: FxHashMap<_, _> = aliases.iter().map(|(name, _)| (name.clone(), None)).collect();
        let mut declared = Vec::new();
        for function in functions {
            if let Some(linkage) = alias_linkages.get_mut(&function.name).filter(|_| function.body.is_none()) {
                *linkage = function.linkage;
            } else if self.module.function(&function.name).is_none() {
                let id = self.module.add_function(Function { name: function.name.clone(), ..Function::default() });
                self.scopes.bind(function.name.clone(), Symbol::Function(id));
                declared.push((id, function));
            }
        }
        for (name, function) in aliases {
            let Some(function) = self.module.function(&function) else { continue };
            self.scopes.bind(name.clone(), Symbol::Function(function));
            self.module.by_name.insert(name.clone(), function);
            self.module.aliases.push(Alias { linkage: alias_linkages[&name], name, function });
        }
        declared
    }

    /// A variable's definition stands for its `.extern` declarations. An initializer may name any of them.
    fn declare_top_level(&mut self, mut variables: Vec<syntax::Variable>) {
        let mut known: FxHashSet<_> = variables.iter().filter(|it| !it.is_extern()).map(|it| it.name.clone()).collect();
        variables.retain(|variable| !variable.is_extern() || known.insert(variable.name.clone()));
        let mut declared = Vec::new();
        for variable in variables {
            if variable.count.is_some() {
                self.scopes.bind_range(variable);
            } else {
                let id = add_top_level(&mut self.module, Variable::new(variable.space, variable.ty, Name::default()));
                self.scopes.bind(variable.name.clone(), Symbol::Static(id));
                declared.push((id, variable));
            }
        }
        for (id, variable) in declared {
            self.module.statics[id] = variable.map(&mut |name| self.find_referent(name));
        }
    }

    fn function(&mut self, source: syntax::Function) -> Function {
        let syntax::Function { linkage, is_kernel, attribute, results, name, parameters, directives, body, line } =
            source;
        self.function = Function { name, linkage, is_kernel, attribute, directives, line, ..Function::default() };
        self.call_sites = FxHashMap::default();
        self.scopes.open();
        self.function.results = results.into_iter().map(|result| self.parameter(result)).collect();
        self.function.parameters = parameters.into_iter().map(|parameter| self.parameter(parameter)).collect();
        if let Some(body) = body {
            let instructions = self.body(body);
            form_blocks(&mut self.function, instructions);
        }
        self.scopes.close();
        take(&mut self.function)
    }

    fn parameter(&mut self, source: syntax::Variable) -> Symbol {
        let name = source.name.clone();
        let variable = Variable { count: None, ..source.map(&mut Symbol::Undeclared) };
        let symbol = match variable.space {
            Space::Register if !self.function.is_kernel => {
                add_to_function(&mut self.module, &mut self.function, variable)
            }
            _ => Symbol::Local(self.function.locals.push(variable)),
        };
        self.scopes.bind(name, symbol.clone());
        symbol
    }

    /// Until blocks are formed, a label stands for the block whose number is its position among the instructions.
    fn body(&mut self, statements: Vec<Statement>) -> Body {
        let mut labels = labels_by_scope(&statements).into_iter();
        let mut bind_labels = |scopes: &mut Scopes| {
            for (name, position) in labels.next().unwrap_or_default() {
                scopes.bind(name, Symbol::Block(BlockId::from_u32(position)));
            }
        };
        bind_labels(&mut self.scopes);
        let (mut instructions, mut annotations) = (Vec::new(), Vec::new());
        for statement in statements {
            match statement {
                Statement::Open => {
                    self.scopes.open();
                    bind_labels(&mut self.scopes);
                }
                Statement::Close => self.scopes.close(),
                Statement::Variable(variable) if variable.count.is_some() => self.scopes.bind_range(*variable),
                Statement::Variable(variable) => {
                    let variable = variable.map(&mut |name| self.find_referent(name));
                    let name = variable.name.clone();
                    self.scopes.bind(name, add_to_function(&mut self.module, &mut self.function, variable));
                }
                Statement::Targets(list) => {
                    let list = list.map(|name| self.find(name));
                    let name = list.name.clone();
                    self.scopes.bind(name, Symbol::TargetList(self.function.target_lists.push(list)));
                }
                Statement::Loc(loc) => self.loc(loc),
                Statement::File(file) => drop(self.module.files.insert(file.number, file)),
                Statement::Label(name) => annotations.push(Annotation::Label(name)),
                Statement::Pragma(pragma) => annotations.push(Annotation::Pragma(pragma)),
                Statement::Instruction(source) => instructions.push(self.instruction(source, take(&mut annotations))),
            }
        }
        Body { instructions, trailing: annotations }
    }

    fn instruction(&mut self, source: syntax::Instruction, annotations: Vec<Annotation>) -> Instruction {
        let syntax::Instruction { guard, opcode, modifiers, operands, is_unified, line } = source;
        let operands = Operand::map_all(operands, &mut |name| self.find(name));
        let guard = guard.map(|guard| guard.map(|name| self.find(name)));
        let (opcode, location) = (Opcode::from_name(&opcode), self.function.locations.keys().next_back());
        Instruction { guard, opcode, modifiers, operands, is_unified, annotations, location, line }
    }

    fn loc(&mut self, Loc { position, function_name, inlined_at }: Loc) {
        let locations = &mut self.function.locations;
        let inlined_at = inlined_at.map(|position| {
            let outermost = || locations.push(Location { position, inlined_at: None, function_name: None });
            *self.call_sites.entry(position).or_insert_with(outermost)
        });
        self.call_sites.insert(position, locations.push(Location { position, inlined_at, function_name }));
    }

    /// An initializer can hold the address of nothing that a function owns.
    fn find_referent(&mut self, name: Name) -> Symbol {
        match self.find(name.clone()) {
            symbol @ (Symbol::Static(_) | Symbol::Function(_)) => symbol,
            _ => Symbol::Undeclared(name),
        }
    }

    fn find(&mut self, name: Name) -> Symbol {
        let found = self.scopes.find(&name, |range, is_top_level| {
            let member = Variable { name: name.clone(), count: None, ..range.clone().map(&mut Symbol::Undeclared) };
            if is_top_level {
                Symbol::Static(add_top_level(&mut self.module, member))
            } else {
                add_to_function(&mut self.module, &mut self.function, member)
            }
        });
        found.unwrap_or_else(
            || if is_special_register(&name) { Symbol::Special(name) } else { Symbol::Undeclared(name) },
        )
    }
}

fn add_top_level(module: &mut Module, variable: Variable) -> StaticId {
    module.top_level.push(module.statics.next_key());
    module.statics.push(variable)
}

fn add_to_function(module: &mut Module, function: &mut Function, variable: Variable) -> Symbol {
    match variable.space {
        Space::Register => {
            let Variable { name, ty, vector, .. } = variable;
            Symbol::Register(function.registers.push(Register { name, ty, vector }))
        }
        Space::Parameter | Space::Local => Symbol::Local(function.locals.push(variable)),
        Space::Shared | Space::Global | Space::Constant | Space::Texture => {
            function.statics.push(module.statics.next_key());
            Symbol::Static(module.statics.push(variable))
        }
    }
}

/// The labels of each scope with their positions, in order of opening. A label is visible before its definition.
fn labels_by_scope(statements: &[Statement]) -> Vec<Vec<(Name, u32)>> {
    let (mut scopes, mut open, mut position) = (vec![Vec::new()], Vec::new(), 0);
    for statement in statements {
        match statement {
            Statement::Open => {
                open.push(scopes.len());
                scopes.push(Vec::new());
            }
            Statement::Close => drop(open.pop()),
            Statement::Label(name) => scopes[*open.last().unwrap_or(&0)].push((name.clone(), position)),
            Statement::Instruction(_) => position += 1,
            _ => {}
        }
    }
    scopes
}

/// A body that is not yet cut into blocks.
struct Body {
    instructions: Vec<Instruction>,
    /// What follows the last instruction.
    trailing: Vec<Annotation>,
}

/// The last block is always an empty one, which stands for the closing brace.
fn form_blocks(function: &mut Function, Body { mut instructions, mut trailing }: Body) {
    let mut is_leader = vec![false; instructions.len() + 1];
    (is_leader[0], is_leader[instructions.len()]) = (true, true);
    for (position, instruction) in instructions.iter().enumerate() {
        is_leader[position + 1] |= instruction.opcode.is_terminator();
    }
    let listed = function.target_lists.values().flat_map(|list| &list.targets);
    let targets = instructions.iter().flat_map(Instruction::symbols).chain(listed).filter_map(Symbol::block);
    targets.for_each(|position| is_leader[position.index()] = true);
    let starts: Vec<_> = (0..is_leader.len()).filter(|&position| is_leader[position]).collect();

    let mut renumber = |symbol| match symbol {
        Symbol::Block(at) => Symbol::Block(BlockId::new(starts.partition_point(|&start| start < at.index()))),
        other => other,
    };
    let branches = instructions.iter_mut().filter(|it| it.symbols().any(|symbol| symbol.block().is_some()));
    branches.for_each(|branch| branch.map_symbols(&mut renumber));
    function.target_lists.values_mut().for_each(|list| *list = list.clone().map(&mut renumber));

    let mut rest = instructions.into_iter();
    for bounds in starts.windows(2) {
        let mut instructions: Vec<_> = rest.by_ref().take(bounds[1] - bounds[0]).collect();
        let labels = take_labels(&mut instructions[0].annotations);
        function.blocks.push(Block { labels, instructions });
    }
    function.blocks.push(Block { labels: take_labels(&mut trailing), instructions: Vec::new() });
    function.layout = function.blocks.keys().collect();
}

fn take_labels(annotations: &mut Vec<Annotation>) -> Vec<Name> {
    let mut labels = Vec::new();
    annotations.retain(|annotation| {
        let Annotation::Label(name) = annotation else { return true };
        labels.push(name.clone());
        false
    });
    labels
}
