//! A recursive-descent parser. This file has the token cursor and the module's directives.

mod expression;
mod function;
mod instruction;
mod variable;

use std::collections::HashSet;

use crate::header::version;
use crate::lexer::{Kind, Token, tokenize};
use crate::usage::Index;
use crate::{Function, Module};

/// Keeps damaged input from overflowing the stack.
const MAX_NESTING: u32 = 48;

/// Why some text is not PTX.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    /// Counted from 1.
    pub line: u32,
    pub message: String,
}

type Result<T> = std::result::Result<T, ParseError>;

/// Parses a PTX module.
pub fn parse(text: &str) -> Result<Module> {
    let tokens = tokenize(text)?;
    Parser { tokens, position: 0, depth: 0 }.module()
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: u32,
}

impl<'a> Parser<'a> {
    fn module(&mut self) -> Result<Module> {
        let mut module = self.header()?;
        let mut declared: Vec<Function> = Vec::new();
        let mut defined = HashSet::new();
        while self.peek().kind != Kind::End {
            let mut is_extern = false;
            while matches!(self.peek().text, ".extern" | ".visible" | ".weak" | ".common") {
                is_extern |= self.next().text == ".extern";
            }
            match self.peek().text {
                ".entry" | ".func" => {
                    let function = self.function(&mut module)?;
                    if !function.is_defined {
                        declared.push(function);
                    } else if defined.insert(function.name.clone()) {
                        module.functions.push(function);
                    } else {
                        let message = format!("{} is defined twice", function.name);
                        return Err(ParseError { line: function.line, message });
                    }
                }
                ".address_size" => {
                    self.next();
                    module.address_size = self.count()?;
                }
                ".alias" => {
                    self.next();
                    let alias = self.name()?;
                    self.expect(",")?;
                    module.aliases.insert(alias, self.name()?);
                    self.expect(";")?;
                }
                ".target" => module.target = self.target()?,
                ".file" => self.file(&mut module)?,
                ".section" => self.skip_section()?,
                ".pragma" => self.skip_statement()?,
                ";" => self.position += 1,
                _ if self.at_space() => module.variables.extend(self.variables(is_extern)?),
                _ => return self.expected("a function, a variable or a directive"),
            }
        }
        declared
            .retain(|function| !module.aliases.contains_key(&function.name) && defined.insert(function.name.clone()));
        module.functions.extend(declared);
        module.index = Index::new(&module);
        Ok(module)
    }

    fn header(&mut self) -> Result<Module> {
        if !self.eat(".version") {
            return self.expected("`.version`, which begins every PTX module");
        }
        if version(self.peek().text).is_none() {
            return self.expected("a version such as 8.0");
        }
        self.next();
        let target = if self.peek().text == ".target" { self.target()? } else { String::new() };
        Ok(Module { target, address_size: 32, ..Module::default() })
    }

    fn target(&mut self) -> Result<String> {
        self.expect(".target")?;
        let mut names = self.names()?.into_iter();
        Ok(names.find(|name| name.starts_with("sm_") || name.starts_with("compute_")).unwrap_or_default())
    }

    fn file(&mut self, module: &mut Module) -> Result<()> {
        self.next();
        let number = self.count()?;
        let mut name = self.take(Kind::Text, "a file name in quotes")?;
        if self.peek().kind == Kind::Text {
            // What came first was a directory.
            name = self.next().text;
        }
        module.files.insert(number, unquote(name));
        while self.eat(",") {
            self.take(Kind::Integer, "a timestamp or size")?;
        }
        Ok(())
    }

    fn skip_section(&mut self) -> Result<()> {
        self.position += 1;
        self.next();
        self.expect("{")?;
        self.skip_past("}")
    }

    fn skip_statement(&mut self) -> Result<()> {
        self.skip_past(";")
    }

    fn skip_past(&mut self, mark: &str) -> Result<()> {
        while !self.eat(mark) {
            if self.next().kind == Kind::End {
                return self.expect(mark);
            }
        }
        Ok(())
    }

    fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        self.position += 1;
        token
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    fn take(&mut self, kind: Kind, what: &str) -> Result<&'a str> {
        if self.peek().kind == kind { Ok(self.next().text) } else { self.expected(what) }
    }

    fn name(&mut self) -> Result<String> {
        self.take(Kind::Name, "a name").map(String::from)
    }

    fn names(&mut self) -> Result<Vec<String>> {
        let mut names = vec![self.name()?];
        while self.eat(",") {
            names.push(self.name()?);
        }
        Ok(names)
    }

    /// An integer literal that fits in 32 bits.
    fn count(&mut self) -> Result<u32> {
        let value = self.literal()?;
        u32::try_from(value).or_else(|_| self.reject(format!("{value} is too large here")))
    }

    /// Items separated by commas, up to and including `close`.
    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return self.expected(&format!("`,` or `{close}`"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return self.reject(format!("this is nested more than {MAX_NESTING} deep"));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    /// An error about the next token.
    fn expected<T>(&self, what: &str) -> Result<T> {
        let Token { kind, text, line } = self.peek();
        let message = match kind {
            Kind::End => format!("expected {what}, but the text ends here"),
            _ => format!("expected {what}, found `{text:.40}`"),
        };
        Err(ParseError { line, message })
    }

    /// An error about what was just read.
    fn reject<T>(&self, message: impl Into<String>) -> Result<T> {
        let last = self.position.saturating_sub(1).min(self.tokens.len() - 1);
        Err(ParseError { line: self.tokens[last].line, message: message.into() })
    }
}

/// Undoes C escapes. Compilers write each byte of a non-ASCII file name in octal.
fn unquote(literal: &str) -> String {
    let mut rest = &literal.as_bytes()[1..literal.len() - 1];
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
