//! Prints the syntax tree as PTX, one statement to a line.

use std::fmt::{Display, Formatter, Result};

use crate::syntax::{
    Constant, Directive, File, Function, Initializer, Instruction, Item, Linkage, Literal, Loc, Module, Name, Operand,
    Position, Pragma, Quoted, Space, Statement, TargetKind, TargetList, Variable,
};

/// Formats with commas between the items.
struct Commas<'a, T>(&'a [T]);

impl<T: Display> Display for Commas<'_, T> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        for (index, item) in self.0.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { ", " })?;
            item.fmt(f)?;
        }
        Ok(())
    }
}

/// Writes `value`, if there is one, between `before` and `after`.
fn optional(f: &mut Formatter, before: &str, value: Option<impl Display>, after: &str) -> Result {
    value.map_or(Ok(()), |value| write!(f, "{before}{value}{after}"))
}

fn spelling<T: PartialEq>(directives: &[(&'static str, T)], value: Option<T>) -> Option<&'static str> {
    directives.iter().find(|(_, known)| Some(known) == value.as_ref()).map(|(directive, _)| *directive)
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> Result {
        writeln!(f, ".version {}.{}", self.version.0, self.version.1)?;
        self.items.iter().try_for_each(|item| writeln!(f, "{item}"))
    }
}

impl Display for Item {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Target(names) => write!(f, ".target {}", Commas(names)),
            Self::AddressSize(bits) => write!(f, ".address_size {bits}"),
            Self::Variable(variable) => write!(f, "{variable};"),
            Self::Function(function) => function.fmt(f),
            Self::Alias { name, function } => write!(f, ".alias {name}, {function};"),
            Self::File(file) => file.fmt(f),
            Self::Section(section) => write!(f, ".section {}\n{{\n{}\n}}", section.name, section.contents.0),
            Self::Pragma(pragma) => pragma.fmt(f),
        }
    }
}

impl Display for File {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, ".file {} ", self.number)?;
        optional(f, "", self.directory.as_ref(), " ")?;
        self.name.fmt(f)?;
        self.stamps.iter().try_for_each(|stamp| write!(f, ", {stamp}"))
    }
}

impl Display for Pragma {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, ".pragma {};", Commas(&self.0))
    }
}

impl Display for Quoted {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(&self.0)
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> Result {
        optional(f, "", spelling(&Linkage::DIRECTIVES, self.linkage), " ")?;
        f.write_str(if self.is_kernel { ".entry " } else { ".func " })?;
        optional(f, ".attribute(", self.attribute.as_ref().map(|it| &it.0), ") ")?;
        optional(f, "(", (!self.results.is_empty()).then_some(Commas(&self.results)), ") ")?;
        write!(f, "{}({})", self.name, Commas(&self.parameters))?;
        self.directives.iter().try_for_each(|directive| write!(f, "\n{directive}"))?;
        let Some(body) = &self.body else { return f.write_str(";") };
        f.write_str("\n{\n")?;
        for statement in body {
            writeln!(f, "{}{statement}", if matches!(statement, Statement::Label(_)) { "" } else { "\t" })?;
        }
        f.write_str("}")
    }
}

impl Display for Directive {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, ".{}", self.name)?;
        optional(f, " ", (!self.arguments.is_empty()).then_some(Commas(&self.arguments)), "")?;
        f.write_str(if self.name == "pragma" { ";" } else { "" })
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Display for Statement {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Open => f.write_str("{"),
            Self::Close => f.write_str("}"),
            Self::Variable(variable) => write!(f, "{variable};"),
            Self::Label(name) => write!(f, "{name}:"),
            Self::Targets(TargetList { name, kind, targets }) => match kind {
                TargetKind::Branch => write!(f, "{name}: .branchtargets {};", Commas(targets)),
                TargetKind::Call => write!(f, "{name}: .calltargets {};", Commas(targets)),
                TargetKind::Prototype(prototype) => write!(f, "{name}: .callprototype {};", prototype.0),
            },
            Self::Loc(loc) => loc.fmt(f),
            Self::File(file) => file.fmt(f),
            Self::Pragma(pragma) => pragma.fmt(f),
            Self::Instruction(instruction) => instruction.fmt(f),
        }
    }
}

impl Display for Loc {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, ".loc {}", self.position)?;
        if let Some((label, offset)) = &self.function_name {
            write!(f, ", function_name {label}")?;
            optional(f, "+", (*offset != 0).then_some(offset), "")?;
        }
        optional(f, ", inlined_at ", self.inlined_at, "")
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{} {} {}", self.file, self.line, self.column)
    }
}

impl Display for Variable {
    fn fmt(&self, f: &mut Formatter) -> Result {
        optional(f, "", spelling(&Linkage::DIRECTIVES, self.linkage), " ")?;
        optional(f, "", spelling(&Space::DIRECTIVES, Some(self.space)), " ")?;
        optional(f, ".attribute(", self.attribute.as_ref().map(|it| &it.0), ") ")?;
        optional(f, ".align ", self.stated_align, " ")?;
        optional(f, ".v", (self.vector > 1).then_some(self.vector), " ")?;
        write!(f, ".{} ", self.ty.name())?;
        if let Some(pointee) = self.pointee {
            f.write_str(".ptr ")?;
            optional(f, "", spelling(&Space::DIRECTIVES, pointee.space), " ")?;
            optional(f, ".align ", pointee.align, " ")?;
        }
        f.write_str(&self.name)?;
        optional(f, "<", self.count, ">")?;
        for length in &self.dimensions {
            f.write_str("[")?;
            optional(f, "", *length, "")?;
            f.write_str("]")?;
        }
        optional(f, " = ", self.initializer.as_ref(), "")
    }
}

impl Display for Initializer<Name> {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Constant(value) => value.fmt(f),
            Self::Address { name, is_generic, addend } => {
                if *is_generic { write!(f, "generic({name})") } else { f.write_str(name) }?;
                optional(f, "+", (*addend != 0).then_some(addend), "")
            }
            Self::Masked(mask, inner) => write!(f, "{mask:#X}({inner})"),
            Self::List(items) => write!(f, "{{{}}}", Commas(items)),
            Self::Bytes(bytes) => write!(f, "{{{}}}", Commas(bytes)),
            Self::Fields(fields) => write!(f, "{{{}}}", fields.0),
        }
    }
}

impl Display for Constant {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            // Its magnitude would be read as unsigned.
            Self::Signed(i64::MIN) => write!(f, "({}-1)", i64::MIN + 1),
            Self::Signed(value) => value.fmt(f),
            Self::Unsigned(value) => write!(f, "{value}U"),
            Self::Single(bits) => write!(f, "0f{bits:08X}"),
            Self::Double(bits) => write!(f, "0d{bits:016X}"),
        }
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if let Some(guard) = &self.guard {
            write!(f, "@{}{} ", if guard.negated { "!" } else { "" }, guard.predicate)?;
        }
        f.write_str(&self.opcode)?;
        self.modifiers.iter().try_for_each(|modifier| write!(f, ".{modifier}"))?;
        for (index, operand) in self.operands.iter().enumerate() {
            let suffix = if self.is_unified && matches!(operand, Operand::Address(_)) { ".unified" } else { "" };
            write!(f, "{}{operand}{suffix}", if index == 0 { " " } else { ", " })?;
        }
        f.write_str(";")
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Component(name, selector) => write!(f, "{name}.{selector}"),
            Self::Offset(name, offset) => write!(f, "{name}+{offset}"),
            Self::Element(name, index) => write!(f, "{name}[{index}]"),
            Self::Integer(value) => value.fmt(f),
            Self::Single(bits) => Constant::Single(*bits).fmt(f),
            Self::Double(bits) => Constant::Double(*bits).fmt(f),
            Self::Sink => f.write_str("_"),
            Self::Not(inner) => write!(f, "!{inner}"),
            Self::Negate(inner) => write!(f, "-{inner}"),
            Self::Pair(first, second) => write!(f, "{first}|{second}"),
            Self::Address(parts) => write!(f, "[{}]", Commas(parts)),
            Self::Vector(items) => write!(f, "{{{}}}", Commas(items)),
            Self::List(items) => write!(f, "({})", Commas(items)),
        }
    }
}
