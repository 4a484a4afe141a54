//! The intermediate representation: a module whose every name is resolved to a [`Symbol`].
//!
//! There are no scopes. A function owns its registers, locals and basic blocks, the module owns all that has static
//! storage, and instructions refer to each by index. Names are only suggestions to the printer, which makes them
//! unique. So a pass can copy code anywhere by mapping its symbols, as [`Importer`] and [`Function::splice`] do.

mod cfg;
mod dominators;
mod emit;
mod function;
mod instruction;
mod opcode;
mod resolve;
mod scopes;
mod special;
mod splice;

use std::collections::BTreeMap;

pub use cfg::ControlFlowGraph;
use cranelift_entity::{PrimaryMap, entity_impl};
pub(crate) use dominators::Structure;
pub use function::{Block, CallSequence, Clustering, Function, Location, Register};
pub use instruction::{Annotation, Call, Instruction};
pub use opcode::{Class, Opcode};
pub(crate) use resolve::resolve;
use rustc_hash::FxHashMap;
pub use splice::{Importer, Spliced};

use crate::syntax::{self, File, Linkage, Name, Pragma, Section, Space};

pub type Guard = syntax::Guard<Symbol>;
pub type Operand = syntax::Operand<Symbol>;
pub type TargetList = syntax::TargetList<Symbol>;
pub type Variable = syntax::Variable<Symbol>;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);
        entity_impl!($name);
    )*};
}

ids! {
    /// A key of [`Module::functions`].
    FunctionId,
    /// A key of [`Module::statics`].
    StaticId,
    /// A key of [`Function::registers`].
    RegisterId,
    /// A key of [`Function::locals`].
    LocalId,
    /// A key of [`Function::blocks`].
    BlockId,
    /// A key of [`Function::target_lists`].
    TargetListId,
    /// A key of [`Function::locations`].
    LocationId,
}

/// What a name stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Register(RegisterId),
    Local(LocalId),
    Block(BlockId),
    TargetList(TargetListId),
    Static(StaticId),
    Function(FunctionId),
    /// A special register, such as `%tid`.
    Special(Name),
    /// A mistake, or a special register of a later ISA. Whoever runs the code decides.
    Undeclared(Name),
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The ISA version, major and minor.
    pub version: (u32, u32),
    /// What `.target` lists: an architecture, and options such as `debug`.
    pub target: Vec<Name>,
    /// The width of an address in bits.
    pub address_size: u32,
    /// Kernels and functions in order of definition, then those that are only declared.
    pub functions: PrimaryMap<FunctionId, Function>,
    /// Variables in the global, constant, shared and texture spaces, wherever they are declared.
    pub statics: PrimaryMap<StaticId, Variable>,
    /// The statics that are declared outside any function.
    pub top_level: Vec<StaticId>,
    pub aliases: Vec<Alias>,
    /// By their numbers.
    pub files: BTreeMap<u32, File>,
    pub sections: Vec<Section>,
    pub pragmas: Vec<Pragma>,
    by_name: FxHashMap<Name, FunctionId>,
}

/// Another name for a function. Uses of it are resolved to the function itself.
#[derive(Clone, Debug)]
pub struct Alias {
    pub name: Name,
    pub linkage: Option<Linkage>,
    pub function: FunctionId,
}

impl Module {
    /// The architecture, such as `sm_90a`; empty if it names none.
    pub fn architecture(&self) -> &str {
        self.target.iter().rfind(|name| is_architecture(name)).map_or("", Name::as_str)
    }

    /// Whether it was compiled for a debugger, as by `-G`.
    pub fn is_debug(&self) -> bool {
        self.target.iter().any(|option| option == "debug")
    }

    /// If its name is taken, the printer gives it another.
    pub fn add_function(&mut self, function: Function) -> FunctionId {
        self.by_name.entry(function.name.clone()).or_insert(self.functions.next_key());
        self.functions.push(function)
    }

    /// A function, by the name that it was added with or by an alias.
    pub fn function(&self, name: &str) -> Option<FunctionId> {
        self.by_name.get(name).copied()
    }

    /// The kernel `name`, if its body is here.
    pub fn kernel(&self, name: &str) -> Option<FunctionId> {
        self.function(name).filter(|&id| self.functions[id].is_kernel && self.functions[id].is_defined())
    }

    /// The kernels whose bodies are here, in order.
    pub fn kernels(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        self.functions.iter().filter(|(_, function)| function.is_kernel && function.is_defined())
    }

    /// The `__device__` and `__constant__` variables that the host can ask for by name.
    pub fn globals(&self) -> impl Iterator<Item = (StaticId, &Variable)> {
        self.top_level.iter().map(|&id| (id, &self.statics[id])).filter(|(_, variable)| variable.is_stored())
    }

    /// The name that the source gave to a symbol of `function`; empty if it gave none.
    pub fn name_of<'a>(&'a self, function: &'a Function, symbol: &'a Symbol) -> &'a str {
        match *symbol {
            Symbol::Register(id) => &function.registers[id].name,
            Symbol::Local(id) => &function.locals[id].name,
            Symbol::Block(id) => function.blocks[id].labels.last().map_or("", Name::as_str),
            Symbol::TargetList(id) => &function.target_lists[id].name,
            Symbol::Static(id) => &self.statics[id].name,
            Symbol::Function(id) => &self.functions[id].name,
            Symbol::Special(ref name) | Symbol::Undeclared(ref name) => name,
        }
    }

    /// Drops line numbers and all else that only a debugger reads.
    pub fn strip_debug_info(&mut self) {
        self.files.clear();
        self.sections.clear();
        for function in self.functions.values_mut() {
            function.locations.clear();
            function.instructions_mut().for_each(|instruction| instruction.location = None);
        }
    }
}

impl Symbol {
    pub fn register(&self) -> Option<RegisterId> {
        if let Self::Register(id) = *self { Some(id) } else { None }
    }

    pub fn block(&self) -> Option<BlockId> {
        if let Self::Block(id) = *self { Some(id) } else { None }
    }
}

impl Variable {
    /// Whether this static outlives a launch and can change. The compiler's own tables and strings never do.
    pub(crate) fn is_module_state(&self) -> bool {
        self.space != Space::Shared
            && !["__cudart_", "$str", "__unnamed_"].iter().any(|prefix| self.name.starts_with(prefix))
    }
}

/// 90 for `sm_90a`, and 0 for what is no architecture.
pub(crate) fn architecture_number(name: &str) -> u32 {
    name.trim_matches(|character: char| !character.is_ascii_digit()).parse().unwrap_or(0)
}

fn is_architecture(name: &str) -> bool {
    name.starts_with("sm_") || name.starts_with("compute_")
}
