//! Writing a function from top to bottom.

use crate::{Block, BlockId, Function, Guard, Instruction, Opcode, Operand, Symbol, Type};

pub(super) struct Builder {
    pub function: Function,
    pub current: BlockId,
}

/// `modifiers` are joined by dots.
pub(super) fn instruction(opcode: Opcode, modifiers: &str, operands: impl Into<Vec<Operand>>) -> Instruction {
    Instruction::new(opcode, &Vec::from_iter(modifiers.split_terminator('.')), operands.into())
}

impl Builder {
    pub fn new(mut function: Function) -> Self {
        let current = function.blocks.push(Block::default());
        function.layout.push(current);
        Self { function, current }
    }

    /// It is in no layout until it is entered.
    pub fn new_block(&mut self) -> BlockId {
        self.function.blocks.push(Block::default())
    }

    /// The current block falls through to it.
    pub fn enter(&mut self, block: BlockId) {
        self.function.layout.push(block);
        self.current = block;
    }

    /// The place of the next instruction.
    pub fn place(&self) -> (BlockId, usize) {
        (self.current, self.function.blocks[self.current].instructions.len())
    }

    pub fn push(&mut self, instruction: Instruction) {
        self.function.blocks[self.current].instructions.push(instruction);
    }

    pub fn emit<const N: usize>(&mut self, opcode: Opcode, modifiers: &str, operands: [Operand; N]) {
        self.push(instruction(opcode, modifiers, operands));
    }

    /// Computes into a new register of `ty`.
    pub fn value<const N: usize>(&mut self, opcode: Opcode, modifiers: &str, ty: Type, from: [Operand; N]) -> Operand {
        let result = self.function.add_register(ty);
        self.push(instruction(opcode, modifiers, Vec::from_iter([result.clone()].into_iter().chain(from))));
        result
    }

    /// The same for an operation on `u32`.
    pub fn word<const N: usize>(&mut self, opcode: Opcode, from: [Operand; N]) -> Operand {
        self.value(opcode, "u32", Type::B32, from)
    }

    /// The remainder and the quotient.
    pub fn divide(&mut self, dividend: Operand, divisor: Operand) -> (Operand, Operand) {
        (self.word(Opcode::Rem, [dividend.clone(), divisor.clone()]), self.word(Opcode::Div, [dividend, divisor]))
    }

    /// The place of `index` in a box of this width and height, or else in a row.
    pub fn coordinates(&mut self, index: Operand, sides: Option<[Operand; 2]>) -> [Operand; 3] {
        let Some([width, height]) = sides else {
            let zero = self.word(Opcode::Mov, [Operand::Integer(0)]);
            return [index, zero.clone(), zero];
        };
        let (x, rows) = self.divide(index, width);
        let (y, z) = self.divide(rows, height);
        [x, y, z]
    }

    pub fn jump(&mut self, target: BlockId) {
        self.emit(Opcode::Bra, "", [Operand::Name(Symbol::Block(target))]);
    }

    /// `test` is a comparison and a type.
    pub fn branch_if(&mut self, test: &str, sides: [Operand; 2], target: BlockId) {
        let predicate = self.value(Opcode::Setp, test, Type::Pred, sides).names().next().cloned();
        let branch = instruction(Opcode::Bra, "", [Operand::Name(Symbol::Block(target))]);
        self.push(Instruction { guard: predicate.map(|predicate| Guard { predicate, negated: false }), ..branch });
        let next = self.new_block();
        self.enter(next);
    }
}
