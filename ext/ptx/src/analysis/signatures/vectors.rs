//! CUDA's built-in vector types.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::DType;

/// The name of each scalar, as it begins those of its vectors.
const FAMILIES: [(&str, DType); 12] = [
    ("char", DType::I8),
    ("uchar", DType::U8),
    ("short", DType::I16),
    ("ushort", DType::U16),
    ("int", DType::I32),
    ("uint", DType::U32),
    ("long", DType::I64),
    ("ulong", DType::U64),
    ("longlong", DType::I64),
    ("ulonglong", DType::U64),
    ("float", DType::F32),
    ("double", DType::F64),
];

const OTHERS: [(&str, DType, usize); 3] =
    [("dim3", DType::U32, 3), ("__half2", DType::F16, 2), ("__nv_bfloat162", DType::BF16, 2)];

/// The element and the length of each, by name. None has padding.
pub static VECTOR_TYPES: LazyLock<FxHashMap<String, (DType, usize)>> = LazyLock::new(|| {
    let mut all = FxHashMap::from_iter(OTHERS.map(|(name, element, length)| (name.to_owned(), (element, length))));
    for (family, element) in FAMILIES {
        all.extend((1..=4).map(|length| (format!("{family}{length}"), (element, length))));
        if element.size() == 8 {
            all.extend([16, 32].map(|alignment| (format!("{family}4_{alignment}a"), (element, 4))));
        }
    }
    all
});
