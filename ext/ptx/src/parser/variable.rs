//! Declarations and their initializers.

use super::lexer::Kind;
use super::{Parser, Result, lookup};
use crate::syntax::{Constant, Initializer, Line, Linkage, Name, Pointee, Space, Type, Variable, Verbatim};

const MAX_ALIGN: u32 = 1 << 20;

impl Parser<'_> {
    pub(super) fn at_space(&self) -> bool {
        self.peek().kind == Kind::Dotted && lookup(&Space::DIRECTIVES, self.peek().text).is_some()
    }

    /// A whole declaration: `.reg .b32 a, b<4>;`.
    pub(super) fn variables(&mut self, linkage: Option<Linkage>) -> Result<Vec<Variable>> {
        let template = Variable { linkage, ..self.qualifiers()? };
        self.list(";", |parser| parser.declarator(template.clone()))
    }

    pub(super) fn parameter(&mut self) -> Result<Variable> {
        let template = self.qualifiers()?;
        self.declarator(template)
    }

    /// Everything before the name, as a nameless scalar.
    fn qualifiers(&mut self) -> Result<Variable> {
        let line = Line(self.peek().line);
        let Some(space) = lookup(&Space::DIRECTIVES, self.peek().text) else {
            return self.expected("a state space such as `.param`");
        };
        self.next();
        let (mut ty, mut vector, mut stated_align, mut attribute) = (None, 1, None, None);
        let mut pointee: Option<Pointee> = None;
        while self.peek().kind == Kind::Dotted {
            let word = self.next().text;
            // After `.ptr`, the alignment and space are those of the pointee.
            match (word, &mut pointee, lookup(&Space::DIRECTIVES, word)) {
                (".align", Some(pointee), _) => pointee.align = Some(self.alignment()?),
                (_, Some(pointee), space @ Some(_)) => pointee.space = space,
                (".align", ..) => stated_align = Some(self.alignment()?),
                (".ptr", ..) => pointee = Some(Pointee::default()),
                (".v2", ..) => vector = 2,
                (".v4", ..) => vector = 4,
                (".v8", ..) => vector = 8,
                (".attribute", ..) => attribute = Some(self.attribute()?),
                _ => match Type::from_name(&word[1..]) {
                    Some(named) if ty.is_none() => ty = Some(named),
                    _ => return self.reject(format!("`{word:.40}` has no place in a declaration")),
                },
            }
        }
        let Some(ty) = ty else {
            return self.expected("a type");
        };
        Ok(Variable { attribute, stated_align, vector, pointee, line, ..Variable::new(space, ty, Name::default()) })
    }

    fn alignment(&mut self) -> Result<u32> {
        let bytes = self.count()?;
        if !bytes.is_power_of_two() || bytes > MAX_ALIGN {
            return self.reject(format!("{bytes} is not a usable alignment"));
        }
        Ok(bytes)
    }

    /// The parenthesis after `.attribute`.
    pub(super) fn attribute(&mut self) -> Result<Verbatim> {
        let start = self.position + 1;
        self.skip_parenthesis()?;
        Ok(self.verbatim(start..self.position - 1))
    }

    fn skip_parenthesis(&mut self) -> Result<()> {
        self.expect("(")?;
        while !self.eat(")") {
            match self.peek() {
                token if token.kind == Kind::End => return self.expect(")"),
                token if token.text == "(" => self.nested(Self::skip_parenthesis)?,
                _ => self.position += 1,
            }
        }
        Ok(())
    }

    fn declarator(&mut self, mut variable: Variable) -> Result<Variable> {
        variable.name = self.name()?;
        if self.eat("<") {
            variable.count = Some(self.count()?);
            self.expect(">")?;
        }
        while self.eat("[") {
            let is_stated = self.peek().text != "]";
            variable.dimensions.push(is_stated.then(|| self.integer()).transpose()?.map(|length| length as u64));
            self.expect("]")?;
        }
        if self.eat("=") {
            variable.initializer = Some(match variable.ty {
                Type::TexRef | Type::SamplerRef | Type::SurfRef => {
                    self.expect("{")?;
                    Initializer::Fields(self.verbatim_until("}")?)
                }
                _ => self.initializer()?,
            });
        }
        variable.size = variable.lay_out().or_else(|problem| self.reject(problem))?.0;
        Ok(variable)
    }

    fn initializer(&mut self) -> Result<Initializer<Name>> {
        if self.eat("{") {
            let items = self.nested(|parser| parser.list("}", Self::initializer))?;
            let bytes = items.iter().map(|item| match *item {
                Initializer::Constant(Constant::Signed(value)) => u8::try_from(value).ok(),
                _ => None,
            });
            return Ok(bytes.collect::<Option<_>>().map_or(Initializer::List(items), Initializer::Bytes));
        }
        if self.peek().kind != Kind::Integer || self.ahead(1).text != "(" {
            return self.initial_value();
        }
        let mask = self.literal()?;
        self.next();
        let value = self.initial_value()?;
        self.expect(")")?;
        Ok(Initializer::Masked(mask, value.into()))
    }

    fn initial_value(&mut self) -> Result<Initializer<Name>> {
        if !self.is_name(0) {
            return self.constant().map(Initializer::Constant);
        }
        let is_generic = self.ahead(1).text == "(" && self.eat("generic") && self.eat("(");
        let name = self.name()?;
        if is_generic {
            self.expect(")")?;
        }
        Ok(Initializer::Address { name, is_generic, addend: self.addend()?.unwrap_or(0) })
    }
}
