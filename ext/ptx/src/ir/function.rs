//! Functions and their basic blocks.

use std::ops::Range;

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::{
    BlockId, Instruction, LocalId, LocationId, Opcode, Operand, RegisterId, StaticId, Symbol, TargetList, TargetListId,
    Variable,
};
use crate::syntax::{Directive, Line, Linkage, Literal, Name, Position, Space, Type, Verbatim};

/// A kernel or device function.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: Name,
    pub linkage: Option<Linkage>,
    pub is_kernel: bool,
    pub attribute: Option<Verbatim>,
    /// Each is a local or a register.
    pub results: Vec<Symbol>,
    /// Each is a local, or in a device function perhaps a register.
    pub parameters: Vec<Symbol>,
    pub directives: Vec<Directive>,
    pub registers: PrimaryMap<RegisterId, Register>,
    /// Variables in the parameter and local spaces, of which each call has its own.
    pub locals: PrimaryMap<LocalId, Variable>,
    /// The statics that its body declares.
    pub statics: Vec<StaticId>,
    pub blocks: PrimaryMap<BlockId, Block>,
    /// The blocks in order, starting with the entry. Each may fall through to the next, and the last to a return.
    /// It is empty if the body is not in this module.
    pub layout: Vec<BlockId>,
    pub target_lists: PrimaryMap<TargetListId, TargetList>,
    /// One for each `.loc`, in order.
    pub locations: PrimaryMap<LocationId, Location>,
    pub line: Line,
}

#[derive(Clone, Debug)]
pub struct Register {
    pub name: Name,
    pub ty: Type,
    /// The `N` of `.vN`, or 1.
    pub vector: u32,
}

/// A basic block. Only its last instruction may be a terminator.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// What the source called it. Debugging information may refer to these.
    pub labels: Vec<Name>,
    pub instructions: Vec<Instruction>,
}

/// A place in the CUDA source.
#[derive(Clone, Debug)]
pub struct Location {
    pub position: Position,
    /// The call that this was inlined into, which is an earlier location.
    pub inlined_at: Option<LocationId>,
    /// The name of the inlined function: a label in `.debug_str`, and an offset from it.
    pub function_name: Option<(Name, i64)>,
}

/// The instructions that fill a call's `.param` variables, make the call and read its results.
#[derive(Clone, Debug)]
pub struct CallSequence {
    /// Within its block.
    pub instructions: Range<usize>,
    /// Nothing outside the sequence mentions these, so different sequences can share storage.
    pub parameters: Vec<LocalId>,
}

/// What a kernel declares of the clusters that it runs in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clustering {
    /// `.reqnctapercluster`
    pub required: Option<[u32; 3]>,
    /// `.maxclusterrank`
    pub max_blocks: Option<u32>,
    /// `.explicitcluster`: every launch must have a cluster size.
    pub is_explicit: bool,
    /// `.blocksareclusters`
    pub grid_counts_clusters: bool,
}

impl Block {
    /// Its last instruction, if that may branch or end the function.
    pub fn terminator(&self) -> Option<&Instruction> {
        self.instructions.last().filter(|last| last.opcode.is_terminator())
    }

    pub fn falls_through(&self) -> bool {
        self.terminator().is_none_or(|terminator| terminator.guard.is_some())
    }
}

impl Function {
    /// False for a declaration whose body is not in this module.
    pub fn is_defined(&self) -> bool {
        !self.layout.is_empty()
    }

    /// The body's instructions, in order.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.layout.iter().flat_map(|&block| &self.blocks[block].instructions)
    }

    /// In no particular order.
    pub fn instructions_mut(&mut self) -> impl Iterator<Item = &mut Instruction> {
        self.blocks.values_mut().flat_map(|block| &mut block.instructions)
    }

    /// Every mention of a symbol in its body.
    pub fn symbols(&self) -> impl Iterator<Item = &Symbol> {
        let listed = self.target_lists.values().flat_map(|list| &list.targets);
        self.instructions().flat_map(Instruction::symbols).chain(listed)
    }

    /// How many instructions may write each register.
    pub fn write_counts(&self) -> SecondaryMap<RegisterId, u32> {
        let mut counts = SecondaryMap::with_capacity(self.registers.len());
        self.instructions().flat_map(Instruction::written_registers).for_each(|register| counts[register] += 1);
        counts
    }

    /// Replaces every mention of a symbol, in its body and in its signature.
    pub fn map_symbols(&mut self, mut replace: impl FnMut(Symbol) -> Symbol) {
        self.instructions_mut().for_each(|instruction| instruction.map_symbols(&mut replace));
        let listed = self.target_lists.values_mut().flat_map(|list| &mut list.targets);
        for symbol in listed.chain(&mut self.results).chain(&mut self.parameters) {
            *symbol = replace(symbol.clone());
        }
    }

    /// Adds a block of these instructions, if there are any, which runs once before all others.
    pub fn prepend(&mut self, instructions: Vec<Instruction>) {
        if !instructions.is_empty() {
            self.layout.insert(0, self.blocks.push(Block { labels: Vec::new(), instructions }));
        }
    }

    pub(crate) fn add_register(&mut self, ty: Type) -> Operand {
        Operand::Name(Symbol::Register(self.registers.push(Register { name: "%t".into(), ty, vector: 1 })))
    }

    /// The parameters that are not registers, which for a kernel is all of them.
    pub fn parameter_variables(&self) -> impl Iterator<Item = (LocalId, &Variable)> {
        self.parameters.iter().filter_map(|parameter| match *parameter {
            Symbol::Local(id) => Some((id, &self.locals[id])),
            _ => None,
        })
    }

    /// The blocks that `branch` may jump to.
    pub fn targets<'a>(&'a self, branch: &'a Instruction) -> impl Iterator<Item = BlockId> {
        let listed = branch.symbols().flat_map(|symbol| match *symbol {
            Symbol::TargetList(list) => &self.target_lists[list].targets[..],
            _ => std::slice::from_ref(symbol),
        });
        listed.filter_map(Symbol::block)
    }

    /// `.maxntid`
    pub fn max_block(&self) -> Option<[u32; 3]> {
        self.extent("maxntid")
    }

    /// `.reqntid`
    pub fn required_block(&self) -> Option<[u32; 3]> {
        self.extent("reqntid")
    }

    pub fn clustering(&self) -> Clustering {
        Clustering {
            required: self.extent("reqnctapercluster"),
            max_blocks: self.extent("maxclusterrank").map(|[blocks, ..]| blocks),
            is_explicit: self.extent("explicitcluster").is_some(),
            grid_counts_clusters: self.extent("blocksareclusters").is_some(),
        }
    }

    fn extent(&self, name: &str) -> Option<[u32; 3]> {
        let directive = self.directives.iter().rfind(|directive| directive.name == name)?;
        Some([0, 1, 2].map(|axis| match directive.arguments.get(axis) {
            Some(&Literal::Integer(length)) => length as u32,
            _ => 1,
        }))
    }

    /// Those of each block, in order and disjoint. Compilers write each in braces of its own.
    pub fn call_sequences(&self) -> SecondaryMap<BlockId, Vec<CallSequence>> {
        struct Mentions {
            block: BlockId,
            instructions: Range<usize>,
            is_passed: bool,
            is_in_one_block: bool,
        }
        let mut mentions = Vec::from_iter(self.locals.keys().map(|_| None));
        for &block in &self.layout {
            for (index, instruction) in self.blocks[block].instructions.iter().enumerate() {
                for symbol in instruction.symbols() {
                    let Symbol::Local(local) = symbol else { continue };
                    let first = Mentions { block, instructions: index..index, is_passed: false, is_in_one_block: true };
                    let seen = mentions[local.as_u32() as usize].get_or_insert(first);
                    seen.instructions.end = index + 1;
                    seen.is_passed |= instruction.opcode == Opcode::Call;
                    seen.is_in_one_block &= seen.block == block;
                }
            }
        }
        for own in self.parameters.iter().chain(&self.results) {
            if let Symbol::Local(local) = own {
                mentions[local.as_u32() as usize] = None;
            }
        }

        let mut arguments: Vec<_> = (self.locals.iter().zip(mentions))
            .filter_map(|((local, variable), seen)| Some((local, seen.filter(|_| variable.space == Space::Parameter)?)))
            .filter(|(_, seen)| seen.is_passed && seen.is_in_one_block)
            .collect();
        arguments.sort_by_key(|(_, seen)| seen.instructions.start);
        let mut sequences = SecondaryMap::<BlockId, Vec<CallSequence>>::new();
        for (local, Mentions { block, instructions, .. }) in arguments {
            match sequences[block].last_mut().filter(|last| instructions.start < last.instructions.end) {
                Some(last) => {
                    last.instructions.end = last.instructions.end.max(instructions.end);
                    last.parameters.push(local);
                }
                None => sequences[block].push(CallSequence { instructions, parameters: vec![local] }),
            }
        }
        sequences.values_mut().flatten().for_each(|sequence| sequence.parameters.sort_unstable());
        sequences
    }
}
