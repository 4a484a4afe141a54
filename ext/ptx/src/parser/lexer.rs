//! Splits PTX into tokens, each with its line.

use logos::Logos;

use super::ParseError;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f\x00\u{feff}]+")]
#[logos(skip(r"(//|@@DWARF|#[ \t]*(line|[0-9]))[^\n]*", allow_greedy = true))]
pub(super) enum Kind {
    #[regex(r"[a-zA-Z_$%][a-zA-Z0-9_$]*")]
    Name,
    /// A directive, modifier or selector: `.entry`, `.shared::cta`, `.2d`.
    #[regex(r"\.[a-zA-Z0-9_$]+(::[a-zA-Z0-9_]+)*")]
    Dotted,
    #[regex(r"(0[xX][0-9a-fA-F]+|0[bB][01]+|[0-9]+)U?")]
    Integer,
    #[regex(r"0[fF][0-9a-fA-F]{8}")]
    Single,
    #[regex(r"0[dD][0-9a-fA-F]{16}")]
    Double,
    #[regex(r"[0-9]+(\.[0-9]*([eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+)")]
    Decimal,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Text,
    #[regex(r"[,;:(){}\[\]<>@!|+\-*/&^~?=]|<<|>>|<=|>=|==|!=|&&|\|\|")]
    Mark,
    #[token("/*", block_comment)]
    Comment,
    End,
}

fn block_comment(lexer: &mut logos::Lexer<Kind>) -> bool {
    let end = lexer.remainder().find("*/");
    end.map(|end| lexer.bump(end + 2)).is_some()
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub line: u32,
}

/// The tokens of `text`, the last of which is `End`.
pub(super) fn tokenize(text: &str) -> Result<Vec<Token<'_>>, ParseError> {
    let mut tokens = Vec::new();
    let (mut line, mut counted) = (1u32, 0);
    for (kind, span) in Kind::lexer(text).spanned() {
        let passed = &text.as_bytes()[counted..span.start];
        line = line.saturating_add(passed.iter().filter(|&&byte| byte == b'\n').count() as u32);
        counted = span.start;
        match (kind, text.get(span)) {
            (Ok(Kind::Comment), _) => {}
            (Ok(kind), Some(text)) => tokens.push(Token { kind, text, line }),
            _ => {
                let message = unexpected(text.get(counted..).unwrap_or_default());
                return Err(ParseError { line, message });
            }
        }
    }
    tokens.push(Token { kind: Kind::End, text: "", line });
    Ok(tokens)
}

fn unexpected(rest: &str) -> String {
    match rest.chars().next() {
        Some('"') => "this string has no closing quote".into(),
        Some('/') => "this comment has no closing */".into(),
        Some('#') => "preprocessor directives must be expanded before PTX is loaded".into(),
        other => format!("unexpected character {:?}", other.unwrap_or_default()),
    }
}
