//! Names and parameter types from mangled C++ names.

use std::fmt;

use cpp_demangle::{DemangleOptions, DemangleWrite, Symbol};

use super::{Parameter, ParameterKind, VECTOR_TYPES};
use crate::DType;

/// Substitutions let a short symbol expand exponentially.
const MAX_DEMANGLED_BYTES: usize = 1 << 16;

struct Bounded(String);

impl DemangleWrite for Bounded {
    fn write_string(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

fn render(symbol: &str, options: DemangleOptions) -> Option<String> {
    // A bare `f` or `i` is a valid mangling too, of a type.
    if !symbol.starts_with("_Z") {
        return None;
    }
    let mut text = Bounded(String::new());
    let parsed = Symbol::new(symbol).ok()?;
    parsed.structured_demangle(&mut text, &options.no_return_type()).ok()?;
    Some(text.0)
}

/// The C++ name of `symbol` without return type or parameters, or `symbol` if it has none. It is the name
/// that the source would use, without the scopes that the compiler invents for what is private to a file.
pub fn demangle(symbol: &str) -> String {
    let Some(name) = render(symbol, DemangleOptions::new().no_params()) else { return symbol.to_owned() };
    let inner = name.split_once("::").filter(|(scope, _)| scope.starts_with("_INTERNAL_"));
    inner.map_or(name.as_str(), |(_, inner)| inner).replace("(anonymous namespace)::", "")
}

/// `parameters` with their C++ types, unless the name has none or contradicts the PTX.
pub(super) fn refine(
    symbol: &str,
    parameters: &[Parameter],
    is_ptx_float: impl Fn(usize) -> bool,
) -> Option<Vec<Parameter>> {
    let text = render(symbol, DemangleOptions::new())?;
    let types = parameter_list(&text)?;
    if types.len() != parameters.len() || expands_a_pattern(symbol) {
        return None;
    }
    let refined = types.into_iter().zip(parameters).enumerate();
    refined
        .map(|(index, (declared, parameter))| {
            let kind = match classify(declared) {
                Some((kind, size)) => {
                    let is_float = matches!(kind, ParameterKind::Float | ParameterKind::Half | ParameterKind::BFloat);
                    (size == parameter.size && (is_float || !is_ptx_float(index))).then_some(kind)?
                }
                // A class, an enum or a dependent type, which the PTX tells apart.
                None => parameter.kind,
            };
            Some(Parameter { kind, declared: const_first(declared), ..*parameter })
        })
        .collect()
}

/// Given `T*...`, the demangler puts the star on the last type of the pack alone.
fn expands_a_pattern(symbol: &str) -> bool {
    let is_plain = |pattern: &str| pattern.starts_with('T') || pattern.starts_with("KT");
    let after_pack = symbol.split_once('J').map_or("", |(_, rest)| rest);
    !after_pack.split("Dp").skip(1).all(is_plain)
}

/// The items of the final parenthesis.
fn parameter_list(text: &str) -> Option<Vec<&str>> {
    let text = text.strip_suffix(')')?;
    let (mut items, mut end, mut depth) = (Vec::new(), text.len(), 0usize);
    for (index, byte) in text.bytes().enumerate().rev() {
        match byte {
            b',' | b'(' if depth == 0 => {
                items.push(text[index + 1..end].trim());
                end = index;
                if byte == b'(' {
                    items.retain(|item| !item.is_empty());
                    items.reverse();
                    return Some(items);
                }
            }
            b')' | b'>' | b']' | b'}' => depth += 1,
            b'(' | b'<' | b'[' | b'{' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

fn unqualified(mut ty: &str) -> &str {
    let qualifiers = [" const", " volatile", " restrict"];
    while let Some(rest) = qualifiers.iter().find_map(|word| ty.strip_suffix(word)) {
        ty = rest;
    }
    ty
}

pub(super) fn classify(ty: &str) -> Option<(ParameterKind, usize)> {
    let ty = unqualified(ty);
    if let Some(pointee) = ty.strip_suffix(['*', '&']) {
        let pointee = unqualified(pointee);
        let plain = ParameterKind::Pointer(number(pointee).map(|(element, ..)| element));
        return Some((vector_element(pointee).map_or(plain, ParameterKind::VectorPointer), 8));
    }
    match ty {
        "bool" => Some((ParameterKind::Bool, 1)),
        // The sign of these follows the host's ABI.
        "char" => Some((ParameterKind::Integer, 1)),
        "wchar_t" => Some((ParameterKind::Integer, 4)),
        _ if points_to_array_or_function(ty) => Some((ParameterKind::Pointer(None), 8)),
        _ => number(ty).map(|(_, kind, size)| (kind, size)),
    }
}

/// The element of a built-in vector, or of the `complex` of any namespace.
fn vector_element(ty: &str) -> Option<DType> {
    let Some((template, argument)) = ty.strip_suffix('>').and_then(|ty| ty.split_once('<')) else {
        return VECTOR_TYPES.get(ty).map(|(element, _)| *element);
    };
    number(argument).filter(|_| template.rsplit("::").next() == Some("complex")).map(|(element, ..)| element)
}

fn points_to_array_or_function(ty: &str) -> bool {
    ty.ends_with([')', ']']) && (ty.contains(" (*") || ty.contains(" (&"))
}

fn number(ty: &str) -> Option<(DType, ParameterKind, usize)> {
    use ParameterKind::{BFloat, Float, Half, Signed, Unsigned};
    Some(match ty {
        "signed char" => (DType::I8, Signed, 1),
        "short" => (DType::I16, Signed, 2),
        "int" => (DType::I32, Signed, 4),
        "long" | "long long" => (DType::I64, Signed, 8),
        "unsigned char" | "char8_t" => (DType::U8, Unsigned, 1),
        "unsigned short" | "char16_t" => (DType::U16, Unsigned, 2),
        "unsigned int" | "char32_t" => (DType::U32, Unsigned, 4),
        "unsigned long" | "unsigned long long" => (DType::U64, Unsigned, 8),
        "__half" | "half" | "_Float16" => (DType::F16, Half, 2),
        "__nv_bfloat16" => (DType::BF16, BFloat, 2),
        "float" => (DType::F32, Float, 4),
        "double" => (DType::F64, Float, 8),
        _ => return None,
    })
}

/// Turns the demangler's `float const*` into the `const float*` that people write.
fn const_first(ty: &str) -> String {
    let head = ty.trim_end_matches(['*', '&']);
    match head.strip_suffix(" const") {
        Some(base) if !base.ends_with('*') => format!("const {base}{}", &ty[head.len()..]),
        _ => ty.to_owned(),
    }
}
