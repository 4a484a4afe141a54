//! Instructions and operands, by shape alone.

use super::lexer::Kind;
use super::{Parser, Result};
use crate::syntax::{Constant, Guard, Instruction, Line, Operand};

impl Parser<'_> {
    pub(super) fn instruction(&mut self) -> Result<Instruction> {
        let line = Line(self.peek().line);
        let mut guard = None;
        if self.eat("@") {
            let negated = self.eat("!");
            guard = Some(Guard { predicate: self.name()?, negated });
        }
        if self.peek().text.starts_with(['%', '$', '_']) {
            return self.expected("an instruction");
        }
        let opcode = self.take(Kind::Name, "an instruction")?;
        let mut modifiers = Vec::new();
        while self.peek().kind == Kind::Dotted {
            modifiers.push(self.next().text[1..].into());
        }
        let mut is_unified = false;
        let operands = self.list(";", |parser| {
            // Anywhere but in a call, a parenthesis begins a constant expression.
            if opcode == "call" && parser.eat("(") {
                return parser.list(")", Self::operand).map(Operand::List);
            }
            let operand = parser.paired_operand()?;
            is_unified |= matches!(operand, Operand::Address(_)) && parser.eat(".unified");
            Ok(operand)
        })?;
        Ok(Instruction { guard, opcode: opcode.into(), modifiers, operands, is_unified, line })
    }

    fn paired_operand(&mut self) -> Result<Operand> {
        let first = self.operand()?;
        if self.eat("|") { Ok(Operand::Pair(first.into(), self.operand()?.into())) } else { Ok(first) }
    }

    fn operand(&mut self) -> Result<Operand> {
        self.nested(|parser| {
            if parser.eat("{") {
                parser.list("}", Self::operand).map(Operand::Vector)
            } else if parser.eat("[") {
                parser.list("]", Self::operand).map(Operand::Address)
            } else if parser.is_name(0) {
                parser.named_operand()
            } else if parser.is_name(1) && parser.eat("!") {
                Ok(Operand::Not(parser.named_operand()?.into()))
            } else if parser.is_name(1) && parser.eat("-") {
                Ok(Operand::Negate(parser.named_operand()?.into()))
            } else {
                Ok(match parser.constant()? {
                    Constant::Signed(value) => Operand::Integer(value),
                    Constant::Unsigned(value) => Operand::Integer(value as i64),
                    Constant::Single(bits) => Operand::Single(bits),
                    Constant::Double(bits) => Operand::Double(bits),
                })
            }
        })
    }

    pub(super) fn is_name(&self, distance: usize) -> bool {
        let token = self.ahead(distance);
        token.kind == Kind::Name && token.text != "WARP_SZ"
    }

    fn named_operand(&mut self) -> Result<Operand> {
        let name = self.name()?;
        Ok(if name == "_" {
            Operand::Sink
        } else if self.peek().kind == Kind::Dotted && self.peek().text != ".loc" {
            Operand::Component(name, self.next().text[1..].into())
        } else if self.eat("[") {
            let index = self.operand()?;
            self.expect("]")?;
            Operand::Element(name, index.into())
        } else if let Some(offset) = self.addend()? {
            Operand::Offset(name, offset)
        } else {
            Operand::Name(name)
        })
    }
}
