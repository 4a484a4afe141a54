//! Constant expressions, folded as they are read.

use super::lexer::Kind;
use super::{Parser, Result};
use crate::syntax::Constant::{self, Double, Signed, Single, Unsigned};

/// Binary operators, loosest first.
const LEVELS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

impl Parser<'_> {
    pub(super) fn literal(&mut self) -> Result<u64> {
        let text = self.take(Kind::Integer, "an integer")?.trim_end_matches('U');
        let (digits, radix) = match text.as_bytes() {
            [b'0', b'x' | b'X', ..] => (&text[2..], 16),
            [b'0', b'b' | b'B', ..] => (&text[2..], 2),
            [b'0', _, ..] => (&text[1..], 8),
            _ => (text, 10),
        };
        u64::from_str_radix(digits, radix).or_else(|_| self.reject(format!("`{text:.40}` is not a 64-bit integer")))
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        let value = self.constant()?.integer();
        value.map_or_else(|| self.reject("expected an integer, found a float"), Ok)
    }

    /// The `+4`, `+-4` or `-4` that may follow a name.
    pub(super) fn addend(&mut self) -> Result<Option<i64>> {
        matches!(self.peek().text, "+" | "-").then(|| self.integer()).transpose()
    }

    pub(super) fn constant(&mut self) -> Result<Constant> {
        let value = self.binary(0)?;
        if !self.eat("?") {
            return Ok(value);
        }
        let chosen = self.nested(Self::constant)?;
        self.expect(":")?;
        let otherwise = self.nested(Self::constant)?;
        Ok(if value.float() != 0.0 { chosen } else { otherwise })
    }

    fn binary(&mut self, loosest: usize) -> Result<Constant> {
        let mut left = self.nested(Self::unary)?;
        loop {
            let operator = self.peek().text;
            let level = LEVELS.iter().position(|level| level.contains(&operator));
            let Some(level) = level.filter(|&level| level >= loosest) else {
                return Ok(left);
            };
            self.next();
            let right = self.nested(|parser| parser.binary(level + 1))?;
            left = match apply(operator, left, right) {
                Some(value) => value,
                None => return self.reject(format!("`{operator}` cannot take these operands")),
            };
        }
    }

    fn unary(&mut self) -> Result<Constant> {
        let token = self.peek();
        if token.kind == Kind::Integer {
            let value = self.literal()?;
            let signed = i64::try_from(value).ok().filter(|_| !token.text.ends_with('U'));
            return Ok(signed.map_or(Unsigned(value), Signed));
        }
        self.next();
        let hex = || u64::from_str_radix(&token.text[2..], 16).ok();
        let value = match (token.kind, token.text) {
            (Kind::Single, _) => hex().map(|bits| Single(bits as u32)),
            (Kind::Double, _) => hex().map(Double),
            (Kind::Decimal | Kind::Dotted, text) => text.parse().ok().map(Constant::from_float),
            (_, "WARP_SZ") => Some(Signed(32)),
            (_, "(") if matches!(self.peek().text, ".s64" | ".u64") => {
                let signed = self.next().text == ".s64";
                self.expect(")")?;
                let value = self.nested(Self::unary)?.integer();
                value.map(|value| if signed { Signed(value) } else { Unsigned(value as u64) })
            }
            (_, "(") => {
                let value = self.constant()?;
                self.expect(")")?;
                Some(value)
            }
            (_, "+") => Some(self.nested(Self::unary)?),
            (_, "-") => Some(match self.nested(Self::unary)? {
                Signed(value) => Signed(value.wrapping_neg()),
                Unsigned(value) => Unsigned(value.wrapping_neg()),
                Single(bits) => Single(bits ^ (1 << 31)),
                Double(bits) => Double(bits ^ (1 << 63)),
            }),
            (_, "!") => self.nested(Self::unary)?.integer().map(|value| truth(value == 0)),
            (_, "~") => self.nested(Self::unary)?.integer().map(|value| Unsigned(!value as u64)),
            _ => None,
        };
        value.map(Ok).unwrap_or_else(|| {
            self.position -= 1;
            self.expected("a value")
        })
    }
}

fn truth(value: bool) -> Constant {
    Signed(value.into())
}

fn compare<T: PartialOrd>(operator: &str, a: T, b: T) -> Option<Constant> {
    Some(truth(match operator {
        "==" => a == b,
        "!=" => a != b,
        "<" => a < b,
        ">" => a > b,
        "<=" => a <= b,
        ">=" => a >= b,
        _ => return None,
    }))
}

fn apply(operator: &str, left: Constant, right: Constant) -> Option<Constant> {
    let (Some(a), Some(b)) = (left.integer(), right.integer()) else {
        let (a, b) = (left.float(), right.float());
        return match operator {
            "+" => Some(Constant::from_float(a + b)),
            "-" => Some(Constant::from_float(a - b)),
            "*" => Some(Constant::from_float(a * b)),
            "/" => Some(Constant::from_float(a / b)),
            _ => compare(operator, a, b),
        };
    };
    let is_shift = matches!(operator, "<<" | ">>");
    let unsigned = matches!(left, Unsigned(_)) || (matches!(right, Unsigned(_)) && !is_shift);
    let widen = |value: i64| {
        if unsigned { i128::from(value as u64) } else { i128::from(value) }
    };
    let (a, b) = (widen(a), widen(b));
    let value = match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        "%" => (a as u64).checked_rem(b as u64)?.into(),
        "<<" => a << (b as u32).min(64),
        ">>" => a >> (b as u32).min(64),
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "&&" => return Some(truth(a != 0 && b != 0)),
        "||" => return Some(truth(a != 0 || b != 0)),
        _ => return compare(operator, a, b),
    };
    Some(if unsigned { Unsigned(value as u64) } else { Signed(value as i64) })
}
