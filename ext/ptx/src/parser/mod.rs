//! A recursive-descent parser. This file has the token cursor and the module's directives.

mod expression;
mod function;
mod header;
mod instruction;
mod lexer;
mod variable;

use std::ops::Range;
use std::str::FromStr;

pub use header::{Header, header};
use lexer::{Kind, Token, tokenize};
use rustc_hash::FxHashSet;

use crate::syntax::{File, Item, Linkage, Module, Name, Pragma, Quoted, Section, Verbatim};

/// Bounds the recursion of the parser, and of all that walks an operand or an initializer.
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

impl FromStr for Module {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self> {
        Parser { tokens: tokenize(text)?, position: 0, depth: 0 }.module()
    }
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: u32,
}

impl<'a> Parser<'a> {
    fn module(&mut self) -> Result<Module> {
        let (version, mut items, mut defined) = (self.version()?, Vec::new(), FxHashSet::default());
        while self.peek().kind != Kind::End {
            let linkage = self.linkage();
            let item = match self.peek().text {
                ".entry" | ".func" => {
                    let function = self.function(linkage)?;
                    if function.body.is_some() && !defined.insert(function.name.clone()) {
                        let message = format!("{} is defined twice", function.name);
                        return Err(ParseError { line: function.line.0, message });
                    }
                    Item::Function(function.into())
                }
                _ if self.at_space() => {
                    items.extend(self.variables(linkage)?.into_iter().map(Box::new).map(Item::Variable));
                    continue;
                }
                _ if self.eat(";") => continue,
                _ if self.eat(".target") => Item::Target(self.names()?),
                _ if self.eat(".address_size") => Item::AddressSize(self.count()?),
                _ if self.eat(".alias") => self.alias()?,
                _ if self.eat(".file") => Item::File(self.file()?),
                _ if self.eat(".section") => Item::Section(self.section()?),
                _ if self.eat(".pragma") => Item::Pragma(self.pragma()?),
                _ => return self.expected("a function, a variable or a directive"),
            };
            items.push(item);
        }
        Ok(Module { version, items })
    }

    fn version(&mut self) -> Result<(u32, u32)> {
        if !self.eat(".version") {
            return self.expected("`.version`, which begins every PTX module");
        }
        let Some(version) = header::version(self.peek().text) else {
            return self.expected("a version such as 8.0");
        };
        self.next();
        Ok(version)
    }

    fn linkage(&mut self) -> Option<Linkage> {
        let mut linkage = None;
        while let Some(found) = lookup(&Linkage::DIRECTIVES, self.peek().text) {
            self.next();
            linkage = linkage.filter(|&earlier| earlier == Linkage::Extern).or(Some(found));
        }
        linkage
    }

    fn alias(&mut self) -> Result<Item> {
        let name = self.name()?;
        self.expect(",")?;
        let function = self.name()?;
        self.expect(";")?;
        Ok(Item::Alias { name, function })
    }

    fn file(&mut self) -> Result<File> {
        let (number, mut name) = (self.count()?, self.quoted("a file name in quotes")?);
        let mut directory = None;
        if self.peek().kind == Kind::Text {
            directory = Some(std::mem::replace(&mut name, self.quoted("a file name in quotes")?));
        }
        let mut stamps = Vec::new();
        while self.eat(",") {
            stamps.push(self.literal()?);
        }
        Ok(File { number, directory, name, stamps })
    }

    fn section(&mut self) -> Result<Section> {
        let name = self.section_or_label()?;
        self.expect("{")?;
        Ok(Section { name, contents: self.verbatim_until("}")? })
    }

    fn section_or_label(&mut self) -> Result<Name> {
        if self.peek().kind == Kind::Dotted { Ok(self.next().text.into()) } else { self.name() }
    }

    fn pragma(&mut self) -> Result<Pragma> {
        self.list(";", |parser| parser.quoted("a string")).map(Pragma)
    }

    /// All that comes before the next `mark`, which is consumed too.
    fn verbatim_until(&mut self, mark: &str) -> Result<Verbatim> {
        let start = self.position;
        while !self.eat(mark) {
            if self.next().kind == Kind::End {
                self.expect(mark)?;
            }
        }
        Ok(self.verbatim(start..self.position - 1))
    }

    /// These tokens, touching where they touched and with one space or newline elsewhere.
    fn verbatim(&self, range: Range<usize>) -> Verbatim {
        let tokens = &self.tokens[range];
        let mut text = String::from(tokens.first().map_or("", |token| token.text));
        for (before, token) in tokens.iter().zip(tokens.iter().skip(1)) {
            if token.line != before.line {
                text.push('\n');
            } else if token.text.as_ptr() != before.text.as_bytes().as_ptr_range().end {
                text.push(' ');
            }
            text.push_str(token.text);
        }
        Verbatim(text)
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

    fn name(&mut self) -> Result<Name> {
        self.take(Kind::Name, "a name").map(Name::new)
    }

    fn quoted(&mut self, what: &str) -> Result<Quoted> {
        self.take(Kind::Text, what).map(|text| Quoted(text.into()))
    }

    fn names(&mut self) -> Result<Vec<Name>> {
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

fn lookup<T: Copy>(directives: &[(&str, T)], text: &str) -> Option<T> {
    directives.iter().find(|(directive, _)| *directive == text).map(|&(_, value)| value)
}
