//! The headers that the gem supplies to NVRTC, which has no standard library. Their texts are in `include/`.
//! The parameters of their templates have reserved names, since a source may `#define` any other.

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use blake3::Hash;
use tempfile::TempDir;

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
pub(crate) static HEADERS: [Builtin; 23] = [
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
    builtin!("cuda.h"),
    builtin!("numeric_limits.h", "limits"),
    builtin!("type_traits.h", "type_traits"),
    builtin!("utility.h", "utility"),
    builtin!("algorithm.h", "algorithm"),
    builtin!("array.h", "array"),
    builtin!("tuple.h", "tuple"),
    builtin!("complex.h", "complex"),
    builtin!("cub.h"),
];

/// NVIDIA's headers that NVRTC cannot compile: the name of each, a file beside it, and the text to use instead.
pub(crate) const REPLACED: [(&str, &str, &str); 2] = [
    ("cuda.h", "cuda_runtime_api.h", "#include <cuda_graph/cuda.h>\n"),
    ("cub/cub.cuh", "block/block_load.cuh", "#include <cuda_graph/cub.h>\n"),
];

/// The standard names.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    HEADERS.iter().flat_map(|header| header.names).copied()
}

pub(crate) fn named(name: &[u8]) -> Option<&'static Builtin> {
    HEADERS.iter().find(|header| header.names.iter().chain([&header.path]).any(|it| it.as_bytes() == name))
}

/// Each header's path, with the text that NVRTC gets for it.
pub(crate) fn texts() -> impl Iterator<Item = (&'static str, &'static str)> {
    static TEXTS: LazyLock<Vec<String>> =
        LazyLock::new(|| HEADERS.iter().map(|header| yielding(header.text)).collect());
    HEADERS.iter().zip(TEXTS.iter()).map(|(header, text)| (header.path, text.as_str()))
}

pub(crate) fn digest() -> Hash {
    static DIGEST: LazyLock<Hash> = LazyLock::new(|| {
        let mut key = Key::new();
        key.add(format!("{:?}", (REPLACED, HEADERS.each_ref().map(|header| header.names))));
        for (path, text) in texts() {
            key.add(path).add(text);
        }
        key.finish()
    });
    *DIGEST
}

/// A temporary folder for the include path, in which each of `names` is a file that leads to its header.
///
/// A header that NVRTC is given as text would answer to its name everywhere. It would hide a user's `math.h`, and the
/// `"type_traits"` by which older releases of libcu++ mean a file of their own.
pub(crate) fn folder(names: &[&str]) -> io::Result<TempDir> {
    let folder = TempDir::with_prefix("cuda_graph").or_else(|_| TempDir::with_prefix_in("cuda_graph", "/dev/shm"))?;
    for (name, header) in names.iter().filter_map(|name| Some((name, named(name.as_bytes())?))) {
        write(&folder.path().join(name), format!("#include <{}>\n", header.path).as_bytes())?;
    }
    Ok(folder)
}

/// Makes the file's folder too.
pub(crate) fn write(file: &Path, text: &[u8]) -> io::Result<()> {
    std::fs::create_dir_all(file.with_file_name(""))?;
    std::fs::write(file, text)
}

/// Makes each macro of one line give way to another definition, whether the user's or libcu++'s: to an earlier one by
/// `#ifndef`, and to a later one without a warning.
pub(crate) fn yielding(text: &str) -> String {
    let line = |line: &str| match line.strip_prefix("#define ").and_then(|rest| rest.split([' ', '(']).next()) {
        Some(name) if !line.ends_with('\\') => format!("#ifndef {name}\n{line}\n#endif\n"),
        _ => format!("{line}\n"),
    };
    let silence = if text.contains("#define ") { "#pragma nv_diag_suppress 47\n" } else { "" };
    text.lines().map(line).chain([silence.to_owned()]).collect()
}
