//! The one table of opcodes, and what is known of each.

use crate::syntax::Name;

/// What kind of thing an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Computes its first operand from the others.
    Arithmetic,
    /// The same, on the bytes and half-words within 32 bits.
    Video,
    /// Gives truth values, from which no operand can be recovered.
    Comparison,
    /// Computes its first operand from the operands of other lanes too.
    Collective,
    /// Accesses shared memory and no other.
    SharedMemory,
    Load,
    Store,
    Atomic,
    AsyncCopy,
    /// Loads, stores or multiplies matrix fragments, as its modifiers say.
    Matrix,
    /// Reads a texture or a surface.
    TextureLoad,
    Stack,
    Barrier,
    Fence,
    Branch,
    Call,
    /// Ends the function or the thread.
    Exit,
    /// Changes timing, and no register or memory.
    Hint,
    /// It may do anything.
    Other,
}

const ALWAYS_WRITES: u8 = 1;
const SPECULATED: u8 = 2;

macro_rules! opcodes {
    ($($variant:ident $name:literal $class:ident $($flag:ident)*;)*) => {
        /// The part of an instruction before its first dot.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Opcode {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
            Unknown(Name),
        }

        impl Opcode {
            pub fn from_name(name: &str) -> Self {
                match name {
                    $($name => Self::$variant,)*
                    _ => Self::Unknown(name.into()),
                }
            }

            pub fn name(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Unknown(name) => name,
                }
            }

            pub fn class(&self) -> Class {
                match self {
                    $(Self::$variant => Class::$class,)*
                    Self::Unknown(_) => Class::Other,
                }
            }

            fn flags(&self) -> u8 {
                match self {
                    $(Self::$variant => 0 $(| $flag)*,)*
                    Self::Unknown(_) => 0,
                }
            }
        }
    };
}

opcodes! {
    Abs "abs" Arithmetic ALWAYS_WRITES SPECULATED;
    Add "add" Arithmetic ALWAYS_WRITES SPECULATED;
    Addc "addc" Arithmetic;
    And "and" Arithmetic ALWAYS_WRITES SPECULATED;
    Bfe "bfe" Arithmetic ALWAYS_WRITES SPECULATED;
    Bfi "bfi" Arithmetic ALWAYS_WRITES SPECULATED;
    Bfind "bfind" Arithmetic;
    Bmsk "bmsk" Arithmetic;
    Brev "brev" Arithmetic;
    Clz "clz" Arithmetic;
    Cnot "cnot" Arithmetic;
    Copysign "copysign" Arithmetic;
    Cos "cos" Arithmetic;
    Createpolicy "createpolicy" Arithmetic;
    Cvt "cvt" Arithmetic ALWAYS_WRITES SPECULATED;
    Cvta "cvta" Arithmetic ALWAYS_WRITES SPECULATED;
    Div "div" Arithmetic ALWAYS_WRITES SPECULATED;
    Dp2a "dp2a" Arithmetic;
    Dp4a "dp4a" Arithmetic;
    Ex2 "ex2" Arithmetic ALWAYS_WRITES;
    Fma "fma" Arithmetic ALWAYS_WRITES SPECULATED;
    Fns "fns" Arithmetic;
    Getctarank "getctarank" Arithmetic;
    Lg2 "lg2" Arithmetic ALWAYS_WRITES;
    Lop3 "lop3" Arithmetic;
    Mad "mad" Arithmetic ALWAYS_WRITES SPECULATED;
    Mad24 "mad24" Arithmetic;
    Madc "madc" Arithmetic;
    Mapa "mapa" Arithmetic;
    Max "max" Arithmetic ALWAYS_WRITES SPECULATED;
    Min "min" Arithmetic ALWAYS_WRITES SPECULATED;
    Mov "mov" Arithmetic ALWAYS_WRITES SPECULATED;
    Mul "mul" Arithmetic ALWAYS_WRITES SPECULATED;
    Mul24 "mul24" Arithmetic;
    Neg "neg" Arithmetic ALWAYS_WRITES SPECULATED;
    Not "not" Arithmetic ALWAYS_WRITES SPECULATED;
    Or "or" Arithmetic ALWAYS_WRITES SPECULATED;
    Popc "popc" Arithmetic ALWAYS_WRITES;
    Prmt "prmt" Arithmetic ALWAYS_WRITES SPECULATED;
    Rcp "rcp" Arithmetic ALWAYS_WRITES SPECULATED;
    Rem "rem" Arithmetic ALWAYS_WRITES;
    Rsqrt "rsqrt" Arithmetic;
    Sad "sad" Arithmetic;
    Selp "selp" Arithmetic ALWAYS_WRITES;
    Shf "shf" Arithmetic ALWAYS_WRITES SPECULATED;
    Shl "shl" Arithmetic ALWAYS_WRITES SPECULATED;
    Shr "shr" Arithmetic ALWAYS_WRITES SPECULATED;
    Sin "sin" Arithmetic;
    Slct "slct" Arithmetic;
    Sqrt "sqrt" Arithmetic ALWAYS_WRITES SPECULATED;
    Sub "sub" Arithmetic ALWAYS_WRITES SPECULATED;
    Subc "subc" Arithmetic;
    Szext "szext" Arithmetic;
    Tanh "tanh" Arithmetic;
    Xor "xor" Arithmetic ALWAYS_WRITES SPECULATED;
    Vabsdiff "vabsdiff" Video;
    Vabsdiff2 "vabsdiff2" Video;
    Vabsdiff4 "vabsdiff4" Video;
    Vadd "vadd" Video;
    Vadd2 "vadd2" Video;
    Vadd4 "vadd4" Video;
    Vavrg2 "vavrg2" Video;
    Vavrg4 "vavrg4" Video;
    Vmad "vmad" Video;
    Vmax "vmax" Video;
    Vmax2 "vmax2" Video;
    Vmax4 "vmax4" Video;
    Vmin "vmin" Video;
    Vmin2 "vmin2" Video;
    Vmin4 "vmin4" Video;
    Vset "vset" Video;
    Vset2 "vset2" Video;
    Vset4 "vset4" Video;
    Vshl "vshl" Video;
    Vshr "vshr" Video;
    Vsub "vsub" Video;
    Vsub2 "vsub2" Video;
    Vsub4 "vsub4" Video;
    Isspacep "isspacep" Comparison;
    Set "set" Comparison;
    Setp "setp" Comparison ALWAYS_WRITES SPECULATED;
    Testp "testp" Comparison;
    Vote "vote" Comparison;
    Activemask "activemask" Collective;
    Elect "elect" Collective;
    Match "match" Collective;
    Mma "mma" Collective;
    Movmatrix "movmatrix" Collective;
    Redux "redux" Collective;
    Shfl "shfl" Collective ALWAYS_WRITES;
    Ldmatrix "ldmatrix" SharedMemory;
    Stmatrix "stmatrix" SharedMemory;
    Ld "ld" Load ALWAYS_WRITES;
    Ldu "ldu" Load;
    St "st" Store;
    Atom "atom" Atomic ALWAYS_WRITES;
    Red "red" Atomic;
    Cp "cp" AsyncCopy;
    Wmma "wmma" Matrix;
    Suld "suld" TextureLoad;
    Tex "tex" TextureLoad;
    Tld4 "tld4" TextureLoad;
    Alloca "alloca" Stack;
    Stackrestore "stackrestore" Stack;
    Stacksave "stacksave" Stack;
    Bar "bar" Barrier;
    Barrier "barrier" Barrier;
    Mbarrier "mbarrier" Barrier;
    Fence "fence" Fence;
    Membar "membar" Fence;
    Bra "bra" Branch;
    Brx "brx" Branch;
    Call "call" Call;
    Exit "exit" Exit;
    Ret "ret" Exit;
    Trap "trap" Exit;
    Griddepcontrol "griddepcontrol" Hint;
    Nanosleep "nanosleep" Hint;
    Pmevent "pmevent" Hint;
    Prefetch "prefetch" Hint;
    Prefetchu "prefetchu" Hint;
    Setmaxnreg "setmaxnreg" Hint;
    Applypriority "applypriority" Other;
    Brkpt "brkpt" Other;
    Discard "discard" Other;
}

impl Opcode {
    /// Whether it ends a basic block.
    pub fn is_terminator(&self) -> bool {
        matches!(self.class(), Class::Branch | Class::Exit)
    }

    /// Whether its destination is sure to be written whole, in every lane that runs it. False is always safe.
    pub fn always_writes(&self) -> bool {
        self.flags() & ALWAYS_WRITES != 0
    }

    /// Whether compilers run it ahead of need, along with the load that feeds it.
    pub fn is_speculated(&self) -> bool {
        self.flags() & SPECULATED != 0
    }
}
