//! The headers that the gem supplies to NVRTC, which has no standard library. Their texts are in `include/`.

use std::path::Path;
use std::sync::LazyLock;

use blake3::Hash;

use crate::cache::Key;

pub(crate) struct Builtin {
    /// The name by which the gem's headers include each other, which no header of the user's takes over.
    pub path: &'static str,
    /// The standard names that lead to it.
    names: &'static [&'static str],
    pub text: &'static str,
}

macro_rules! builtin {
    ($file:literal $(, $name:literal)*) => {
        Builtin {
            path: concat!("cuda_graph/", $file),
            names: &[$($name),*],
            text: include_str!(concat!("../include/", $file)),
        }
    };
}

/// Included before the source.
pub(crate) const PRELUDE: Builtin = builtin!("prelude.h");

/// A name that several of them declare belongs to the first.
static HEADERS: [Builtin; 23] = [
    PRELUDE,
    builtin!("stddef.h", "stddef.h", "cstddef"),
    builtin!("stdint.h", "stdint.h", "cstdint"),
    builtin!("inttypes.h", "inttypes.h", "cinttypes"),
    builtin!("types.h", "sys/types.h"),
    builtin!("limits.h", "limits.h", "climits"),
    builtin!("float.h", "float.h", "cfloat"),
    builtin!("math.h", "math.h", "cmath"),
    builtin!("stdio.h", "stdio.h", "cstdio"),
    builtin!("stdlib.h", "stdlib.h", "cstdlib"),
    builtin!("string.h", "string.h", "cstring", "memory.h"),
    builtin!("time.h", "time.h", "ctime"),
    builtin!("assert.h", "assert.h", "cassert"),
    builtin!("empty.h", "stdbool.h", "cstdbool", "initializer_list"),
    builtin!("cuda.h", "cuda.h"),
    builtin!("numeric_limits.h", "limits"),
    builtin!("type_traits.h", "type_traits"),
    builtin!("utility.h", "utility"),
    builtin!("algorithm.h", "algorithm"),
    builtin!("array.h", "array"),
    builtin!("tuple.h", "tuple"),
    builtin!("complex.h", "complex"),
    builtin!("cub.h", "cub/cub.cuh"),
];

/// The standard names.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    HEADERS.iter().flat_map(|header| header.names).copied()
}

pub(crate) fn named(name: &[u8]) -> Option<&'static Builtin> {
    HEADERS.iter().find(|header| header.names.iter().chain([&header.path]).any(|it| it.as_bytes() == name))
}

/// Whether `file` is NVIDIA's own `cuda.h` or `cub.cuh`, which NVRTC cannot compile wherever it was found.
pub(crate) fn is_replaced(file: &Path) -> bool {
    [("cuda.h", "cuda_runtime_api.h"), ("cub.cuh", "block/block_load.cuh")]
        .iter()
        .any(|(name, neighbour)| file.ends_with(name) && file.with_file_name(neighbour).exists())
}

/// Each `#include` name, with the text that NVRTC gets for it.
pub(crate) fn texts() -> impl Iterator<Item = (&'static str, &'static str)> + Clone {
    static TEXTS: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| {
        let each = HEADERS.iter().flat_map(|header| {
            let aliases = header.names.iter().map(|name| (*name, format!("#include <{}>\n", header.path)));
            aliases.chain([(header.path, yielding(header.text))])
        });
        each.collect()
    });
    TEXTS.iter().map(|(name, text)| (*name, text.as_str()))
}

pub(crate) fn digest() -> Hash {
    static DIGEST: LazyLock<Hash> = LazyLock::new(|| {
        let mut key = Key::new();
        for (name, text) in texts() {
            key.add(name).add(text);
        }
        key.finish()
    });
    *DIGEST
}

/// Makes each macro of one line give way to another definition, whether the user's or libcu++'s: to an earlier one by
/// `#ifndef`, and to a later one without a warning.
fn yielding(text: &str) -> String {
    let line = |line: &str| match line.strip_prefix("#define ").and_then(|rest| rest.split([' ', '(']).next()) {
        Some(name) if !line.ends_with('\\') => format!("#ifndef {name}\n{line}\n#endif\n"),
        _ => format!("{line}\n"),
    };
    let silence = if text.contains("#define ") { "#pragma nv_diag_suppress 47\n" } else { "" };
    text.lines().map(line).chain([silence.to_owned()]).collect()
}

/// The headers that declare a name which NVRTC's `log` complains of. A wrong guess costs only one more attempt.
pub(crate) fn missed_in(log: &str) -> impl Iterator<Item = &'static Builtin> {
    const COMPLAINTS: [&str; 3] =
        ["identifier \"", "namespace \"std\" has no member \"", "more than one instance of overloaded function \""];
    let errors = log.lines().filter_map(|line| line.split_once("error: ")).map(|(_, error)| error);
    let names = errors.filter_map(|error| COMPLAINTS.iter().find_map(|it| error.strip_prefix(it))?.split('"').next());
    names.filter_map(|name| HEADERS.iter().find(|header| header.declares(name)))
}

impl Builtin {
    fn declares(&self, name: &str) -> bool {
        let forms =
            [("#define ", " "), ("#define ", "("), ("using ", " ="), ("::", ";"), (" ", "(It "), (" ", "(const T&")];
        forms.iter().any(|(before, after)| self.text.contains(&format!("{before}{name}{after}")))
    }
}
