//! The syntax tree, in source order and with names unresolved.
//!
//! It holds all that an assembler reads, so printing it and parsing that gives an equal tree. Only comments, layout
//! and the spelling of constant expressions are gone. The parts that the IR shares are generic over their names.

mod initializer;
mod operand;
mod types;
mod variable;

pub use initializer::{Contents, Initializer, Relocation};
pub use operand::{Constant, Guard, Operand};
pub use types::Type;
pub use variable::{Pointee, Space, Variable};

/// An identifier, or a modifier without its dot.
pub type Name = smol_str::SmolStr;

/// A line of the PTX text, counted from 1. It is only for messages, so all lines compare equal.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line(pub u32);

impl PartialEq for Line {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// Tokens that nothing here looks into, kept as text.
#[derive(Clone, Debug, PartialEq)]
pub struct Verbatim(pub String);

/// A string literal, with its quotes and escapes.
#[derive(Clone, Debug, PartialEq)]
pub struct Quoted(pub String);

/// One PTX file.
#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    /// The ISA version, major and minor.
    pub version: (u32, u32),
    pub items: Vec<Item>,
}

/// What may stand outside any function.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Target(Vec<Name>),
    AddressSize(u32),
    Variable(Box<Variable>),
    Function(Box<Function>),
    Alias { name: Name, function: Name },
    File(File),
    Section(Section),
    Pragma(Pragma),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    Extern,
    Visible,
    Weak,
    Common,
}

/// A `.file` directive.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub number: u32,
    pub directory: Option<Quoted>,
    pub name: Quoted,
    /// The timestamp and the size, where they are given.
    pub stamps: Vec<u64>,
}

/// A `.section` of debugging information.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub name: Name,
    pub contents: Verbatim,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pragma(pub Vec<Quoted>);

/// A kernel or device function, or the prototype of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub linkage: Option<Linkage>,
    pub is_kernel: bool,
    /// What is inside `.attribute(...)`.
    pub attribute: Option<Verbatim>,
    pub results: Vec<Variable>,
    pub name: Name,
    pub parameters: Vec<Variable>,
    pub directives: Vec<Directive>,
    /// Nested blocks are flattened between balanced `Open` and `Close`, so nothing recurses over their depth.
    pub body: Option<Vec<Statement>>,
    pub line: Line,
}

/// A directive between a function's parameters and its body, such as `.maxntid 256, 1, 1`.
#[derive(Clone, Debug, PartialEq)]
pub struct Directive {
    /// Without its dot.
    pub name: Name,
    pub arguments: Vec<Literal>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Integer(u64),
    Text(Quoted),
}

/// One item of a function's body.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// `{`, which opens a scope for variables and labels.
    Open,
    /// `}`
    Close,
    Variable(Box<Variable>),
    Label(Name),
    Targets(TargetList),
    Loc(Loc),
    File(File),
    Pragma(Pragma),
    Instruction(Instruction),
}

/// A named description of where an indirect branch or call may go.
#[derive(Clone, Debug, PartialEq)]
pub struct TargetList<N = Name> {
    pub name: Name,
    pub kind: TargetKind,
    /// Empty for a prototype.
    pub targets: Vec<N>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TargetKind {
    /// `.branchtargets`
    Branch,
    /// `.calltargets`
    Call,
    /// `.callprototype`
    Prototype(Verbatim),
}

/// A place in the CUDA source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// The number of a [`File`].
    pub file: u32,
    /// 0 where the compiler gave none.
    pub line: u32,
    pub column: u32,
}

/// A `.loc` directive.
#[derive(Clone, Debug, PartialEq)]
pub struct Loc {
    pub position: Position,
    /// A label in `.debug_str`, and an offset from it.
    pub function_name: Option<(Name, i64)>,
    pub inlined_at: Option<Position>,
}

/// An instruction, such as `@!p ld.global.f32 %f1, [%rd1+4]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub guard: Option<Guard>,
    /// The text before the first dot.
    pub opcode: Name,
    /// Everything after it, types included.
    pub modifiers: Vec<Name>,
    pub operands: Vec<Operand>,
    /// Whether `.unified` follows its address.
    pub is_unified: bool,
    pub line: Line,
}

impl Linkage {
    pub(crate) const DIRECTIVES: [(&str, Self); 4] =
        [(".extern", Self::Extern), (".visible", Self::Visible), (".weak", Self::Weak), (".common", Self::Common)];
}

impl File {
    /// The name, with C escapes undone. Compilers write each byte of a non-ASCII name in octal.
    pub fn path(&self) -> String {
        let mut rest = self.name.0.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or_default().as_bytes();
        let mut bytes = Vec::new();
        loop {
            let (byte, tail) = match rest {
                [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                    ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), tail)
                }
                [b'\\', byte, tail @ ..] | [byte, tail @ ..] => (*byte, tail),
                [] => return String::from_utf8_lossy(&bytes).into_owned(),
            };
            bytes.push(byte);
            rest = tail;
        }
    }
}

impl<N> TargetList<N> {
    /// The same, with each target replaced.
    pub fn map<M>(self, replace: impl FnMut(N) -> M) -> TargetList<M> {
        TargetList { name: self.name, kind: self.kind, targets: self.targets.into_iter().map(replace).collect() }
    }
}
