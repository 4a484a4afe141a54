//! PTX's scalar and packed types.

macro_rules! types {
    ($($variant:ident $name:literal $size:literal,)*) => {
        /// A type that a variable can have or an ordinary instruction can name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Type {
            $(#[doc = concat!("`.", $name, "`")] $variant,)*
        }

        impl Type {
            /// The type spelled `name`, without its dot.
            pub fn from_name(name: &str) -> Option<Type> {
                match name {
                    $($name => Some(Type::$variant),)*
                    _ => None,
                }
            }

            /// The spelling, without its dot.
            pub fn name(self) -> &'static str {
                match self {
                    $(Type::$variant => $name,)*
                }
            }

            /// The size in bytes.
            pub fn size(self) -> usize {
                match self {
                    $(Type::$variant => $size,)*
                }
            }
        }
    };
}

types! {
    Pred "pred" 1,
    B8 "b8" 1, B16 "b16" 2, B32 "b32" 4, B64 "b64" 8, B128 "b128" 16,
    U8 "u8" 1, U16 "u16" 2, U32 "u32" 4, U64 "u64" 8, U16x2 "u16x2" 4,
    S8 "s8" 1, S16 "s16" 2, S32 "s32" 4, S64 "s64" 8, S16x2 "s16x2" 4,
    F16 "f16" 2, F16x2 "f16x2" 4, BF16 "bf16" 2, BF16x2 "bf16x2" 4,
    TF32 "tf32" 4, F32 "f32" 4, F32x2 "f32x2" 8, F64 "f64" 8,
    E4M3x2 "e4m3x2" 2, E5M2x2 "e5m2x2" 2,
    TexRef "texref" 8, SamplerRef "samplerref" 8, SurfRef "surfref" 8,
}

impl Type {
    /// Whether this is a scalar signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, Type::S8 | Type::S16 | Type::S32 | Type::S64)
    }

    /// Whether this is a scalar integer of either sign.
    pub fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, Type::U8 | Type::U16 | Type::U32 | Type::U64)
    }

    /// Whether this is a scalar integer, or one of the untyped `.bN`.
    pub fn is_integer_or_bits(self) -> bool {
        self.is_integer() || matches!(self, Type::B8 | Type::B16 | Type::B32 | Type::B64 | Type::B128)
    }

    /// Whether this is a scalar float.
    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::BF16 | Type::F32 | Type::F64)
    }
}
