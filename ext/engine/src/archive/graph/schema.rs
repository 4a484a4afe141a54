//! Format 1. Every later release must read it, so nothing here may be renamed, removed or given another meaning, and
//! it borrows no type from the engine. A release that writes anything new raises [`VERSION`].
//!
//! The tensor [`RECORDS`] has a [`Record`] on each line, as JSON. A record refers only to those before it, by their
//! position among the records of their kind. So a file is read a line at a time, and can hold no cycle.

use serde::{Deserialize, Serialize};

/// The key of the version in the header's metadata.
pub const MARK: &str = "cuda_graph";
pub const VERSION: u64 = 1;

pub const RECORDS: &str = "graph";
/// The last four bytes of the file: the CRC-32 of all before them, little-endian.
pub const CHECKSUM: &str = "checksum";

/// Parsing one can take about 20 times as much memory.
pub const MAX_RECORD_BYTES: usize = 4 << 20;
/// These two are the limits on the files that programs are loaded from.
pub const MAX_PTX_BYTES: usize = 64 << 20;
pub const MAX_BINARY_BYTES: usize = 1 << 30;

/// Device or pinned memory with no such tensor is zeros.
pub fn memory_tensor(memory: usize) -> String {
    format!("memory/{memory}")
}

/// Images count from 0. Each has `ptx`, and perhaps the `cubin` that was made of it.
pub fn image_tensor(program: usize, image: usize, format: &str) -> String {
    format!("program/{program}/{image}.{format}")
}

/// In the place of images, for a program that was loaded from a cubin or a fatbin.
pub fn binary_tensor(program: usize) -> String {
    format!("program/{program}/binary")
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The name of a source file or of a section.
    Text(String),
    Memory(Memory),
    Type(Type),
    Program(Program),
    /// The graph's.
    Name(Key),
    /// One of `graph.buffers`.
    Buffer(Key, View),
    /// Begins a graph for `child` nodes to embed. It takes its position when it ends.
    Child,
    /// After a conditional come its bodies, each up to its `End`.
    Node(Node),
    /// From and to, by position among the nodes of the graph that is open.
    Edges(Vec<(u32, u32)>),
    /// Of the graph that is open. The last ends the file.
    End,
}

/// One allocation, or one variable.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    pub place: Place,
    pub dtype: String,
    pub length: usize,
    /// The start and end of each run of bytes that a variable keeps as its module's loader set them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Device,
    Pinned,
    Scratch,
}

/// A Buffer: its memory, its offset in bytes, its length and its dtype.
#[derive(Serialize, Deserialize)]
pub struct View(pub usize, pub usize, pub usize, pub String);

/// One module. A template instance is a module of its own.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    pub name: String,
    pub kernels: Vec<Kernel>,
    /// A symbol and its memory. The first program to name a memory holds it, and later ones are pointed there.
    pub variables: Vec<(String, usize)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    /// What nodes call it.
    pub id: usize,
    pub symbol: String,
    /// As they are declared. They tell overloads apart where a private symbol differs between images.
    pub parameters: Vec<String>,
    /// Empty, or for each parameter its type if that is a struct.
    pub types: Vec<Option<usize>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Type {
    Plain { name: String, size: usize, takes: Takes },
    Array { element: usize, length: usize },
    Record { name: String, size: usize, fields: Vec<Field> },
}

/// What a field with no parts takes. A pointer has the dtype of its elements, if that is known.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Takes {
    Pointer(Option<String>),
    VectorPointer(String),
    Bool,
    Signed,
    Unsigned,
    Integer,
    Float,
    Half,
    Bfloat,
    Bytes,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub name: String,
    pub offset: usize,
    /// The shift and the width of a bit-field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bits: Option<(usize, usize)>,
    #[serde(rename = "type")]
    pub ty: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Node {
    pub does: Operation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Key>,
    /// A text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub section: Option<usize>,
    /// A text and a line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<(usize, u32)>,
}

/// The keywords of a verb, as in Ruby.
pub type Keywords = std::collections::BTreeMap<String, Value>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Kernel(Keywords),
    Memcpy(Keywords),
    Memset(Keywords),
    Gemm(Keywords),
    Empty,
    Child(usize),
    /// Its condition, and whether it has an else body.
    If(Value, bool),
    While(Value),
    /// Its condition, and the number of its arms.
    Switch(Value, usize),
    Alloc(View),
    Free(View),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Nil,
    Number(Number),
    /// Its name and its default.
    Param(String, Number),
    Bytes(Vec<u8>),
    Buffer(View),
    /// What tells it from the others in the file, and its default.
    Condition(usize, u32),
    Kernel(usize),
    Array(Vec<Value>),
    Hash(Vec<(Key, Value)>),
    Complex(Box<[Value; 2]>),
}

/// JSON has no NaN and no infinity, so a float is kept as its 64 bits.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Number {
    Bool(bool),
    Int(i64),
    Uint(u64),
    /// An Integer beyond 64 bits, as the nearest float.
    Huge(u64),
    Float(u64),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    String(String),
    Symbol(String),
}
