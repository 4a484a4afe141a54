//! The instruction set. Each function here decodes one family and says what it computes.

mod asynchronous;
mod atomic;
mod bits;
mod cluster;
mod compare;
mod control;
mod convert;
mod float;
mod integer;
mod load_store;
mod matrix;
mod movement;
mod synchronization;
mod video;

use ptx::{Class, Opcode, Type};

use crate::decode::{DecodeError, Decoded, Decoder};
use crate::numeric::Format;

pub fn decode(d: &mut Decoder) -> Decoded {
    use Opcode::*;
    match d.opcode() {
        Add | Sub | Mul | Mad | Fma | Div | Rem | Abs | Neg | Min | Max | Addc | Subc | Madc | Mul24 | Mad24 | Sad => {
            let ty = d.ty()?;
            if Format::of(ty).is_some() { float::arithmetic(d, ty) } else { integer::arithmetic(d, ty) }
        }
        Rcp | Sqrt | Rsqrt | Sin | Cos | Lg2 | Ex2 | Tanh | Copysign => {
            let ty = d.ty()?;
            float::arithmetic(d, ty)
        }
        Dp2a | Dp4a => integer::dot_product(d),
        And | Or | Xor | Not | Cnot => bits::logic(d),
        Lop3 => bits::table(d),
        Shl | Shr => bits::shift(d),
        Shf => bits::funnel_shift(d),
        Popc | Clz | Bfind | Brev | Fns => bits::scan(d),
        Bfe | Bfi | Bmsk | Szext => bits::field(d),
        Prmt => bits::permute(d),
        Setp => compare::set_predicate(d),
        Set => compare::set(d),
        Selp => compare::select_by_predicate(d),
        Slct => compare::select_by_sign(d),
        Testp => compare::classify(d),
        Cvt => convert::convert(d),
        Mov => movement::copy(d),
        Cvta => movement::convert_address(d),
        Isspacep => movement::test_space(d),
        Mapa => cluster::map_address(d),
        Getctarank => cluster::rank_of_address(d),
        Ld | Ldu => load_store::load(d),
        St => load_store::store(d),
        Prefetch | Prefetchu | Applypriority | Discard | Createpolicy => load_store::cache_hint(d),
        Atom | Red => atomic::update(d),
        Cp => asynchronous::copy(d),
        Mbarrier => asynchronous::barrier(d),
        Bra | Brx => control::branch(d),
        Call => control::call(d),
        Ret | Exit | Trap | Brkpt => control::leave(d),
        Alloca | Stacksave | Stackrestore => control::stack(d),
        Nanosleep => control::sleep(d),
        Pmevent | Griddepcontrol | Setmaxnreg => control::hint(d),
        Bar | Barrier => synchronization::barrier(d),
        Membar | Fence => synchronization::fence(d),
        Shfl => synchronization::shuffle(d),
        Vote => synchronization::vote(d),
        Match => synchronization::match_lanes(d),
        Redux => synchronization::reduce(d),
        Elect => synchronization::elect(d),
        Activemask => synchronization::active_mask(d),
        Mma => matrix::mma(d),
        Wmma => matrix::wmma(d),
        Ldmatrix => matrix::load_rows(d),
        Stmatrix => matrix::store_rows(d),
        Movmatrix => matrix::transpose(d),
        opcode if opcode.class() == Class::Video => video::decode(d),
        _ => Err(DecodeError::Unsupported),
    }
}

/// The width and sign of a scalar integer or bit type.
#[derive(Clone, Copy)]
struct Integer {
    bits: u32,
    is_signed: bool,
}

impl Integer {
    fn of(ty: Type) -> Decoded<Integer> {
        let is_scalar = ty.is_integer_or_bits() && ty != Type::B128;
        require(is_scalar).map(|()| Integer { bits: ty.size() as u32 * 8, is_signed: ty.is_signed() })
    }

    fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// Extends the low bits to 64, by this type's sign.
    #[inline]
    fn extend(self, bits: u64) -> u64 {
        let sign = u64::from(self.is_signed) << (self.bits - 1);
        (bits & self.mask() ^ sign).wrapping_sub(sign)
    }

    #[inline]
    fn value(self, bits: u64) -> i128 {
        if self.is_signed { (self.extend(bits) as i64).into() } else { self.extend(bits).into() }
    }

    fn clamp(self, value: i128) -> i128 {
        let max = i128::from(self.mask() >> u32::from(self.is_signed));
        value.clamp(if self.is_signed { -max - 1 } else { 0 }, max)
    }
}

fn require(is_supported: bool) -> Decoded {
    if is_supported { Ok(()) } else { Err(DecodeError::Unsupported) }
}

/// Lifts `f` to a type that packs `count` values of `bits` bits each.
fn packed<const N: usize>(bits: u32, count: u32, f: impl Fn([u64; N]) -> u64) -> impl Fn([u64; N]) -> u64 {
    let mask = u64::MAX >> (64 - bits);
    move |operands| {
        let part = |index: u32| (f(operands.map(|operand| operand >> (index * bits) & mask)) & mask) << (index * bits);
        (0..count).fold(0, |all, index| all | part(index))
    }
}
