//! The syntax tree. Names are left unresolved.

use std::collections::BTreeMap;

use crate::Type;
use crate::usage::Index;

/// One PTX file.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The architecture, such as `sm_90a`; empty if it names none.
    pub target: String,
    /// The width of an address in bits.
    pub address_size: u32,
    /// Variables declared outside any function.
    pub variables: Vec<Variable>,
    /// Kernels and functions in order of definition, then those that are only declared.
    pub functions: Vec<Function>,
    /// Other names for functions, from `.alias`: the alias, then the function.
    pub aliases: BTreeMap<String, String>,
    /// Source file names by `.file` number.
    pub files: BTreeMap<u32, String>,
    pub(crate) index: Index,
}

impl Module {
    /// The index of the function `symbol`, if its body is here.
    pub(crate) fn definition(&self, symbol: &str) -> Option<usize> {
        self.function_index(symbol).filter(|&index| self.functions[index].is_defined)
    }

    /// The index of a function, by its name or an alias.
    pub fn function_index(&self, name: &str) -> Option<usize> {
        self.index.functions.get(name).copied()
    }

    /// A variable that is declared outside any function.
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.index.variables.get(name).map(|&index| &self.variables[index])
    }

    /// The module's variables, then those inside its functions.
    pub fn all_variables(&self) -> impl Iterator<Item = (Declaration, &Variable)> {
        let inner = (0..self.functions.len()).flat_map(|function| self.variables_in(function));
        self.variables.iter().map(|variable| (None, variable)).chain(inner)
    }

    pub(crate) fn variables_in(&self, function: usize) -> impl Iterator<Item = (Declaration, &Variable)> {
        self.functions[function].body.iter().enumerate().filter_map(move |(position, statement)| match statement {
            Statement::Variable(variable) => Some((Some((function, position)), &**variable)),
            _ => None,
        })
    }
}

/// The function and the statement that declare a variable; `None` at module level.
pub type Declaration = Option<(usize, usize)>;

/// A state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Register,
    Parameter,
    Local,
    Shared,
    Global,
    Constant,
    Texture,
}

/// A register, parameter or variable declaration.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub space: Space,
    pub ty: Type,
    /// The `N` of `.vN`, or 1.
    pub vector: u32,
    /// In bytes, and a power of two.
    pub align: u64,
    /// In bytes; 0 for an array of unstated length.
    pub size: u64,
    pub is_array: bool,
    /// `Some(N)` for `name<N>`, which declares `name0` to `name{N-1}`.
    pub count: Option<u32>,
    pub is_extern: bool,
    /// Whether a parameter is marked `.ptr`.
    pub is_pointer: bool,
    pub initializer: Initializer,
    pub line: u32,
}

impl Variable {
    /// Whether loading the module gives it a place in global memory.
    pub fn is_stored(&self) -> bool {
        matches!(self.space, Space::Global | Space::Constant) && !self.is_extern
    }

    /// Whether it outlives a launch and can change. The compiler's own tables and strings never do.
    pub(crate) fn is_module_state(&self) -> bool {
        matches!(self.space, Space::Global | Space::Constant | Space::Texture)
            && !["__cudart_", "$str", "__unnamed_"].iter().any(|prefix| self.name.starts_with(prefix))
    }
}

/// A variable's initial contents. Every part lies inside the variable, and the rest is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Initializer {
    /// Runs of bytes, each with its offset.
    pub runs: Vec<(u64, Vec<u8>)>,
    pub relocations: Vec<Relocation>,
}

/// Asks for `size` bytes of `(symbol + addend) >> shift` to be stored at `offset`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub size: usize,
    pub symbol: String,
    pub addend: i64,
    pub shift: u32,
}

/// A kernel or device function.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub is_entry: bool,
    /// False for a declaration whose body is not in this module.
    pub is_defined: bool,
    pub results: Vec<Variable>,
    pub parameters: Vec<Variable>,
    /// `.maxntid`
    pub max_block: Option<[u32; 3]>,
    /// `.reqntid`
    pub required_block: Option<[u32; 3]>,
    /// `.reqnctapercluster`
    pub required_cluster: Option<[u32; 3]>,
    /// Nested blocks are flattened between balanced `Open` and `Close`.
    pub body: Vec<Statement>,
    /// One for each `.loc`, in order.
    pub locations: Vec<Location>,
    pub line: u32,
}

impl Function {
    /// The body's instructions, in order.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.body.iter().filter_map(|statement| match statement {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        })
    }
}

/// A place in the CUDA source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// A key of [`Module::files`].
    pub file: u32,
    /// 0 where the compiler gave none.
    pub line: u32,
    /// The call that this was inlined into: the index of an earlier location.
    pub inlined_at: Option<usize>,
}

/// One item of a function's body.
#[derive(Clone, Debug)]
pub enum Statement {
    /// `{`, which opens a scope for variables and labels.
    Open,
    /// `}`
    Close,
    Variable(Box<Variable>),
    Label(String),
    /// A named `.branchtargets` list.
    BranchTargets {
        name: String,
        labels: Vec<String>,
    },
    Instruction(Instruction),
}

/// An instruction, such as `@!p ld.global.f32 %f1, [%rd1+4]`.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub guard: Option<Guard>,
    /// The text before the first dot.
    pub opcode: String,
    /// Everything after it, types included, without the dots.
    pub modifiers: Vec<String>,
    pub operands: Vec<Operand>,
    /// The line of PTX.
    pub line: u32,
    /// An index into [`Function::locations`].
    pub location: Option<usize>,
}

impl Instruction {
    /// The opcode with its modifiers, as written.
    pub fn mnemonic(&self) -> String {
        let modifiers = self.modifiers.iter();
        modifiers.fold(self.opcode.clone(), |text, word| text + "." + word)
    }

    /// Whether it has this modifier, with or without a qualifier such as `::cta`.
    pub(crate) fn has(&self, modifier: &str) -> bool {
        self.modifiers.iter().any(|word| word.split("::").next() == Some(modifier))
    }

    /// The modifiers that are types, in order.
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.modifiers.iter().filter_map(|word| Type::from_name(word))
    }
}

/// `@p` or `@!p`.
#[derive(Clone, Debug)]
pub struct Guard {
    pub predicate: String,
    pub negated: bool,
}

/// An operand, with constant expressions already folded.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// A register, variable, label or function.
    Name(String),
    /// `%tid.x` or `r.b0`: a name and a selector.
    Component(String, String),
    /// `name+bytes`
    Offset(String, i64),
    /// `name[index]`
    Element(String, Box<Operand>),
    Integer(i64),
    /// The bits of a `0f` literal.
    Single(u32),
    Double(f64),
    /// `_`
    Sink,
    /// `!p`
    Not(Box<Operand>),
    /// `-r`
    Negate(Box<Operand>),
    /// `d|p`
    Pair(Box<Operand>, Box<Operand>),
    /// `[address]`, or a texture's `[handle, coordinates]`.
    Address(Vec<Operand>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// The `(a, b)` of a call.
    List(Vec<Operand>),
}

impl Operand {
    /// Calls `visit` with every name in this operand.
    pub fn visit_names<'a>(&'a self, visit: &mut impl FnMut(&'a str)) {
        match self {
            Operand::Name(name) | Operand::Component(name, _) | Operand::Offset(name, _) => {
                visit(name);
            }
            Operand::Element(name, index) => {
                visit(name);
                index.visit_names(visit);
            }
            Operand::Not(inner) | Operand::Negate(inner) => inner.visit_names(visit),
            Operand::Pair(first, second) => {
                first.visit_names(visit);
                second.visit_names(visit);
            }
            Operand::Address(items) | Operand::Vector(items) | Operand::List(items) => {
                items.iter().for_each(|item| item.visit_names(visit));
            }
            Operand::Integer(_) | Operand::Single(_) | Operand::Double(_) | Operand::Sink => {}
        }
    }
}
