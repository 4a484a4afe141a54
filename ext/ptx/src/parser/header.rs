//! What a module is written for, read even where the rest of it does not parse.

use logos::Logos;

use super::lexer::Kind;

#[derive(Debug, Default, PartialEq)]
pub struct Header<'a> {
    /// The ISA version, major and minor.
    pub version: Option<(u32, u32)>,
    /// All that `.target` directives list: architectures, and options such as `debug`.
    pub targets: Vec<&'a str>,
}

pub fn header(text: &str) -> Header<'_> {
    let (mut header, mut directive) = (Header::default(), "");
    for (kind, span) in Kind::lexer(text).spanned() {
        let token = text.get(span).unwrap_or_default();
        directive = match (directive, kind) {
            (_, Ok(Kind::Comment)) => directive,
            (".version", _) => {
                header.version = header.version.or(version(token));
                ""
            }
            (".target", Ok(Kind::Name)) => {
                header.targets.push(token);
                "a target"
            }
            ("a target", _) if token == "," => ".target",
            _ => token,
        };
    }
    header
}

pub(super) fn version(text: &str) -> Option<(u32, u32)> {
    let (major, minor) = text.split_once('.')?;
    major.parse().ok().zip(minor.parse().ok())
}
