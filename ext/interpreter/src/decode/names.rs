//! Resolves the names in a function, scope by scope, and lays out its frame.

use std::collections::HashMap;
use std::rc::Rc;

use ptx::{Declaration, Function, Instruction, Operand, Space, Statement, Type, Variable};

use super::Environment;
use super::speculation::Speculation;
use crate::address;
use crate::code::{Routine, Slot};
use crate::registers::Register;

/// What a name stands for.
#[derive(Clone)]
pub enum Symbol {
    /// A vector's components, and the halves of a `.b128`, have consecutive numbers.
    Register {
        number: u32,
        ty: Type,
        vector: u32,
    },
    /// A `.local` variable, or a `.param` of a device function or of a call.
    Frame {
        offset: usize,
        size: usize,
        element: u64,
    },
    /// A variable at a fixed generic address.
    Static {
        address: u64,
        element: u64,
    },
    Function(usize),
    /// A line number.
    Label(usize),
    Targets(Rc<[usize]>),
    /// An `.extern` variable, which another module would have to define.
    External,
    /// A texture, surface or sampler.
    Opaque,
}

/// An instruction, and the meaning of those of its names that are declared.
pub struct Line<'a> {
    pub instruction: &'a Instruction,
    pub names: Vec<(&'a str, Symbol)>,
    /// Whether it runs in the kernel's prologue instead of in its place.
    pub is_hoisted: bool,
    pub speculation: Speculation<'a>,
}

pub struct Resolved<'a> {
    pub lines: Vec<Line<'a>>,
    pub routine: Routine,
    /// How many rows each register needs. Until they are allocated, numbers index this.
    pub registers: Vec<u32>,
}

#[derive(Default)]
struct Scope<'a> {
    names: HashMap<&'a str, Symbol>,
    /// Declarations like `%r<100>`, by prefix. A register is made when it is first used.
    families: HashMap<&'a str, &'a Variable>,
    /// How much of the frame was in use when the scope opened.
    frame_mark: usize,
}

struct Resolver<'a> {
    environment: &'a Environment<'a>,
    scopes: Vec<Scope<'a>>,
    routine: Routine,
    registers: Vec<u32>,
    /// The end of the parameters that are in scope.
    frame_used: usize,
}

const MAX_SCOPE_DEPTH: usize = 256;

pub fn resolve<'a>(environment: &'a Environment<'a>, index: usize) -> Result<Resolved<'a>, String> {
    let function = &environment.module.source.functions[index];
    let mut labels = labels(function).into_iter();
    let mut resolver = Resolver {
        environment,
        scopes: vec![Scope { names: labels.next().unwrap_or_default(), ..Scope::default() }],
        routine: Routine { frame_align: 16, ..Routine::default() },
        registers: Vec::new(),
        frame_used: 0,
    };
    resolver.declare_parameters(function);
    let locals = resolver.place_locals(function);

    let mut lines = Vec::new();
    for (position, statement) in function.body.iter().enumerate() {
        match statement {
            Statement::Open if resolver.scopes.len() == MAX_SCOPE_DEPTH => {
                return Err(format!("nests blocks over {MAX_SCOPE_DEPTH} deep"));
            }
            Statement::Open => {
                let names = labels.next().unwrap_or_default();
                resolver.scopes.push(Scope { names, families: HashMap::new(), frame_mark: resolver.frame_used });
            }
            Statement::Close => resolver.close(),
            Statement::Variable(variable) => match locals.get(&position) {
                Some(symbol) => resolver.bind(&variable.name, symbol.clone()),
                None => resolver.declare(variable, Some((index, position))),
            },
            Statement::BranchTargets { name, labels } => {
                let targets = labels.iter().map(|label| match resolver.find(label) {
                    Some(Symbol::Label(line)) => Ok(line),
                    _ => Err(format!("lists the branch target {label}, which is not a label")),
                });
                let targets = targets.collect::<Result<_, _>>()?;
                resolver.bind(name, Symbol::Targets(targets));
            }
            Statement::Instruction(instruction) => lines.push(resolver.line(instruction)),
            Statement::Label(_) => {}
        }
    }
    Ok(Resolved { lines, routine: resolver.routine, registers: resolver.registers })
}

/// The labels of each scope, in order of opening. They are visible before their definition.
fn labels(function: &Function) -> Vec<HashMap<&str, Symbol>> {
    let (mut scopes, mut open, mut line) = (vec![HashMap::new()], vec![], 0);
    for statement in &function.body {
        match statement {
            Statement::Open => {
                open.push(scopes.len());
                scopes.push(HashMap::new());
            }
            Statement::Close => drop(open.pop()),
            Statement::Label(name) => drop(scopes[*open.last().unwrap_or(&0)].insert(&**name, Symbol::Label(line))),
            Statement::Instruction(_) => line += 1,
            _ => {}
        }
    }
    scopes
}

fn element_size(variable: &Variable) -> u64 {
    variable.ty.size() as u64 * u64::from(variable.vector)
}

/// Puts `variable` after `end`, and moves `end` past it.
fn place(variable: &Variable, end: &mut usize) -> Symbol {
    let (offset, size) = (end.next_multiple_of(variable.align.max(1) as usize), variable.size as usize);
    *end = (offset + size).min(usize::MAX / 4);
    Symbol::Frame { offset, size, element: element_size(variable) }
}

impl<'a> Resolver<'a> {
    fn declare_parameters(&mut self, function: &'a Function) {
        if function.is_entry {
            for (parameter, range) in function.parameters.iter().zip(function.parameter_ranges()) {
                let address = address::PARAMETER_WINDOW + range.start as u64;
                self.bind(&parameter.name, Symbol::Static { address, element: element_size(parameter) });
            }
        } else {
            self.routine.results = function.results.iter().map(|result| self.slot(result)).collect();
            self.routine.parameters = function.parameters.iter().map(|parameter| self.slot(parameter)).collect();
        }
    }

    fn slot(&mut self, variable: &'a Variable) -> Slot {
        let symbol = match variable.space {
            Space::Register => self.new_register(variable),
            _ => self.new_parameter(variable),
        };
        self.bind(&variable.name, symbol.clone());
        symbol.slot().unwrap_or(Slot::Register(Register::SINK))
    }

    /// Puts `.local` variables at the top of the frame, where overrunning them is a fault. The
    /// arguments of calls go below, and share room when their scopes do not overlap.
    fn place_locals(&mut self, function: &Function) -> HashMap<usize, Symbol> {
        let (mut used, mut marks, mut locals) = (self.frame_used, Vec::new(), Vec::new());
        let mut end = used;
        for (position, statement) in function.body.iter().enumerate() {
            match statement {
                Statement::Open => marks.push(used),
                Statement::Close => used = marks.pop().unwrap_or(used),
                Statement::Variable(variable) if variable.space == Space::Parameter => drop(place(variable, &mut used)),
                Statement::Variable(variable) if variable.space == Space::Local => locals.push((position, variable)),
                _ => {}
            }
            end = end.max(used);
        }
        let aligns = locals.iter().map(|(_, variable)| variable.align as usize);
        self.routine.frame_align = aligns.fold(self.routine.frame_align, usize::max);
        let placed = locals.into_iter().map(|(position, variable)| (position, place(variable, &mut end))).collect();
        self.routine.frame_bytes = end;
        placed
    }

    fn declare(&mut self, variable: &'a Variable, declaration: Declaration) {
        let symbol = match variable.space {
            Space::Register if variable.count.is_some() => {
                if let Some(scope) = self.scopes.last_mut() {
                    scope.families.insert(&variable.name, variable);
                }
                return;
            }
            Space::Register => self.new_register(variable),
            Space::Parameter => self.new_parameter(variable),
            _ => self.stored(variable, declaration),
        };
        self.bind(&variable.name, symbol);
    }

    fn new_register(&mut self, &Variable { ty, vector, .. }: &Variable) -> Symbol {
        self.registers.push(vector * if ty == Type::B128 { 2 } else { 1 });
        Symbol::Register { number: self.registers.len() as u32 - 1, ty, vector }
    }

    fn new_parameter(&mut self, variable: &Variable) -> Symbol {
        self.routine.frame_align = self.routine.frame_align.max(variable.align as usize);
        place(variable, &mut self.frame_used)
    }

    fn stored(&self, variable: &Variable, declaration: Declaration) -> Symbol {
        let Environment { module, shared, .. } = self.environment;
        let address = match variable.space {
            _ if matches!(variable.ty, Type::TexRef | Type::SurfRef | Type::SamplerRef) => return Symbol::Opaque,
            Space::Shared => {
                shared.get(&(&*variable.name, declaration)).map(|address| address::SHARED_WINDOW + address)
            }
            _ => module.variable(&variable.name, declaration).map(|(address, _)| address),
        };
        address.map_or(Symbol::External, |address| Symbol::Static { address, element: element_size(variable) })
    }

    fn bind(&mut self, name: &'a str, symbol: Symbol) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.names.insert(name, symbol);
        }
    }

    fn close(&mut self) {
        if let Some(scope) = self.scopes.pop() {
            self.frame_used = scope.frame_mark;
        }
    }

    fn find(&mut self, name: &'a str) -> Option<Symbol> {
        for depth in (0..self.scopes.len()).rev() {
            if let Some(symbol) = self.scopes[depth].names.get(name) {
                return Some(symbol.clone());
            }
            if let Some(family) = self.scopes[depth].family_of(name) {
                let symbol = self.new_register(family);
                self.scopes[depth].names.insert(name, symbol.clone());
                return Some(symbol);
            }
        }
        match self.environment.module.source.variable(name) {
            Some(variable) => Some(self.stored(variable, None)),
            None => self.environment.module.source.function_index(name).map(Symbol::Function),
        }
    }

    fn line(&mut self, instruction: &'a Instruction) -> Line<'a> {
        let mut names = Vec::new();
        let mut note = |name: &'a str| names.extend(self.find(name).map(|symbol| (name, symbol)));
        instruction.operands.iter().for_each(|operand| operand.visit_names(&mut note));
        instruction.guard.iter().for_each(|guard| note(&guard.predicate));
        Line { instruction, names, is_hoisted: false, speculation: Speculation::default() }
    }
}

impl<'a> Scope<'a> {
    fn family_of(&self, name: &str) -> Option<&'a Variable> {
        let digits = name.bytes().rev().take(10).take_while(u8::is_ascii_digit).count();
        (name.len() - digits..name.len()).find_map(|split| {
            let family = *self.families.get(&name[..split])?;
            (name[split..].parse::<u32>().ok()? < family.count?).then_some(family)
        })
    }
}

impl Symbol {
    /// Where a call finds this, if it can be an argument or result.
    pub fn slot(&self) -> Option<Slot> {
        match *self {
            Symbol::Register { number, .. } => Some(Slot::Register(Register(number))),
            Symbol::Frame { offset, size, .. } => Some(Slot::Frame { offset, size }),
            _ => None,
        }
    }
}

/// How many lines may write each register. PTX puts every result in the first operand.
pub fn count_writes(lines: &[Line], registers: usize) -> Vec<u32> {
    let mut writes = vec![0; registers];
    for line in lines {
        let first = line.instruction.operands.first();
        if let Some(first) = first.filter(|first| !matches!(first, Operand::Address(_))) {
            first.visit_names(&mut |name| {
                if let Some(number) = line.register(name) {
                    writes[number] += 1;
                }
            });
        }
    }
    writes
}

impl Line<'_> {
    pub fn register(&self, name: &str) -> Option<usize> {
        match self.symbol(name)? {
            &Symbol::Register { number, .. } => Some(number as usize),
            _ => None,
        }
    }

    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.names.iter().find(|(other, _)| *other == name).map(|(_, symbol)| symbol)
    }

    /// The lines that this one can jump to.
    pub fn targets(&self) -> impl Iterator<Item = usize> {
        let targets = self.names.iter().flat_map(|(_, symbol)| match symbol {
            Symbol::Label(line) => std::slice::from_ref(line),
            Symbol::Targets(lines) => lines,
            _ => &[],
        });
        targets.copied()
    }
}
