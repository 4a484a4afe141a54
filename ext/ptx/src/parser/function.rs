//! Function headers and bodies.

use super::lexer::Kind;
use super::{Parser, Result};
use crate::syntax::{
    Directive, Function, Line, Linkage, Literal, Loc, Name, Position, Statement, TargetKind, TargetList,
};

impl Parser<'_> {
    pub(super) fn function(&mut self, linkage: Option<Linkage>) -> Result<Function> {
        let keyword = self.next();
        let (is_kernel, line) = (keyword.text == ".entry", Line(keyword.line));
        let attribute = self.eat(".attribute").then(|| self.attribute()).transpose()?;
        let results = if !is_kernel && self.eat("(") { self.list(")", Self::parameter)? } else { Vec::new() };
        let name = self.name()?;
        let parameters = if self.eat("(") { self.list(")", Self::parameter)? } else { Vec::new() };
        let mut directives = Vec::new();
        while self.peek().kind == Kind::Dotted && !self.at_module_item() {
            directives.push(self.directive()?);
        }
        let body = self.eat("{").then(|| self.body(&name)).transpose()?;
        if body.is_none() && !self.eat(";") && self.peek().kind != Kind::Dotted {
            return self.expected("`{` or `;`");
        }
        Ok(Function { linkage, is_kernel, attribute, results, name, parameters, directives, body, line })
    }

    /// A prototype may omit its semicolon, so the next item is what ends it.
    fn at_module_item(&self) -> bool {
        let starts = [".entry", ".func", ".extern", ".visible", ".weak", ".common", ".alias", ".file", ".section"];
        self.at_space() || starts.contains(&self.peek().text)
    }

    fn directive(&mut self) -> Result<Directive> {
        let name = &self.next().text[1..];
        let mut arguments = Vec::new();
        match name {
            "pragma" => arguments.extend(self.pragma()?.0.into_iter().map(Literal::Text)),
            "maxntid" | "reqntid" | "reqnctapercluster" => {
                while arguments.is_empty() || (arguments.len() < 3 && self.eat(",")) {
                    arguments.push(Literal::Integer(self.count()?.into()));
                }
            }
            // The rest are hints, and each ISA version adds more.
            _ => loop {
                match self.peek().kind {
                    Kind::Integer => arguments.push(Literal::Integer(self.literal()?)),
                    Kind::Text => arguments.push(Literal::Text(self.quoted("a string")?)),
                    _ if self.eat(",") => {}
                    _ => break,
                }
            },
        }
        Ok(Directive { name: name.into(), arguments })
    }

    fn body(&mut self, function: &str) -> Result<Vec<Statement>> {
        let (mut body, mut depth) = (Vec::new(), 0usize);
        loop {
            let token = self.peek();
            let statement = match token.kind {
                Kind::End => return self.expected(&format!("the `}}` that closes {function}")),
                Kind::Name if self.ahead(1).text == ":" => self.labelled()?,
                Kind::Name => Statement::Instruction(self.instruction()?),
                _ if self.eat(";") => continue,
                _ if self.eat("{") => {
                    depth += 1;
                    Statement::Open
                }
                _ if self.eat("}") => {
                    let Some(outer) = depth.checked_sub(1) else { return Ok(body) };
                    depth = outer;
                    Statement::Close
                }
                _ if self.eat(".loc") => Statement::Loc(self.loc()?),
                _ if self.eat(".file") => Statement::File(self.file()?),
                _ if self.eat(".pragma") => Statement::Pragma(self.pragma()?),
                _ if self.at_space() || token.text == ".extern" => {
                    let linkage = self.eat(".extern").then_some(Linkage::Extern);
                    body.extend(self.variables(linkage)?.into_iter().map(Box::new).map(Statement::Variable));
                    continue;
                }
                _ => Statement::Instruction(self.instruction()?),
            };
            body.push(statement);
        }
    }

    fn labelled(&mut self) -> Result<Statement> {
        let name = self.name()?;
        self.next();
        let (kind, targets) = if self.eat(".branchtargets") {
            (TargetKind::Branch, self.targets()?)
        } else if self.eat(".calltargets") {
            (TargetKind::Call, self.targets()?)
        } else if self.eat(".callprototype") {
            (TargetKind::Prototype(self.verbatim_until(";")?), Vec::new())
        } else {
            return Ok(Statement::Label(name));
        };
        Ok(Statement::Targets(TargetList { name, kind, targets }))
    }

    fn targets(&mut self) -> Result<Vec<Name>> {
        const MAX_RANGE: u32 = 4096;
        let groups = self.list(";", |parser| {
            let name = parser.name()?;
            if !parser.eat("<") {
                return Ok(vec![name]);
            }
            let count = parser.count()?;
            if count > MAX_RANGE {
                return parser.reject(format!("a range of labels is limited to {MAX_RANGE}"));
            }
            parser.expect(">")?;
            Ok((0..count).map(|index| format!("{name}{index}").into()).collect())
        })?;
        Ok(groups.concat())
    }

    fn loc(&mut self) -> Result<Loc> {
        let mut loc = Loc { position: self.source_position()?, function_name: None, inlined_at: None };
        while self.eat(",") {
            if self.eat("inlined_at") {
                loc.inlined_at = Some(self.source_position()?);
            } else {
                self.expect("function_name")?;
                loc.function_name = Some((self.section_or_label()?, self.addend()?.unwrap_or(0)));
            }
        }
        Ok(loc)
    }

    fn source_position(&mut self) -> Result<Position> {
        Ok(Position { file: self.count()?, line: self.count()?, column: self.count()? })
    }
}
