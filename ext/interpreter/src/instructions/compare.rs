//! Comparison and selection.

use std::hint::select_unpredictable;

use ptx::Type;

use super::{Integer, require};
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::numeric::{Format, Rounding};
use crate::registers::{BITS, Mask, Predicate, Register, Row, SPARSE, Source, Value, accelerated, contains, select};

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// Each comparison, as the outcomes that make it true.
const RELATIONS: [(&str, u8); 18] = [
    ("eq", EQUAL),
    ("ne", LESS | GREATER),
    ("lt", LESS),
    ("le", LESS | EQUAL),
    ("gt", GREATER),
    ("ge", GREATER | EQUAL),
    ("lo", LESS),
    ("ls", LESS | EQUAL),
    ("hi", GREATER),
    ("hs", GREATER | EQUAL),
    ("equ", EQUAL | UNORDERED),
    ("neu", LESS | GREATER | UNORDERED),
    ("ltu", LESS | UNORDERED),
    ("leu", LESS | EQUAL | UNORDERED),
    ("gtu", GREATER | UNORDERED),
    ("geu", GREATER | EQUAL | UNORDERED),
    ("num", LESS | EQUAL | GREATER),
    ("nan", UNORDERED),
];

type Test = Box<dyn Fn(&Row, &Row, Mask) -> Mask + Send + Sync>;

pub fn combiner(name: &str) -> Option<fn(Mask, Mask) -> Mask> {
    Some(match name {
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        _ => return None,
    })
}

/// Claims a comparison, as a function of two integers.
pub fn integer_relation(d: &mut Decoder) -> Decoded<impl Fn(i128, i128) -> bool + Copy + use<>> {
    let relation = d.choice(&RELATIONS[..6]).ok_or(DecodeError::Unsupported)?;
    Ok(move |a, b| holds(relation, a, b))
}

#[inline(always)]
fn holds<T: PartialOrd>(relation: u8, a: T, b: T) -> bool {
    // Written so that a vector of lanes needs no branch: NaN is none of the three.
    let on = |outcome: u8| (relation & outcome != 0) != (relation & UNORDERED != 0);
    ((a < b) & on(LESS) | (a == b) & on(EQUAL) | (a > b) & on(GREATER)) != (relation & UNORDERED != 0)
}

fn test<T: PartialOrd>(relation: u8, read: impl Fn(u64) -> T + Send + Sync + 'static) -> Test {
    Box::new(move |a, b, mask| {
        accelerated(
            #[inline(always)]
            || {
                let test = |lane: usize| holds(relation, read(a[lane]), read(b[lane]));
                if mask.count_ones() <= SPARSE {
                    return select(mask, test);
                }
                let mut passed = 0;
                for (lane, bit) in BITS.iter().enumerate() {
                    passed |= bit * Mask::from(test(lane));
                }
                passed
            },
        )
    })
}

/// One test for each value that `ty` packs.
fn tests(d: &mut Decoder, ty: Type) -> Decoded<Vec<Test>> {
    let relation = d.choice(&RELATIONS).ok_or(DecodeError::Unsupported)?;
    let flushes = d.flag("ftz");
    Ok(match (ty, Format::of(ty)) {
        (Type::F32, _) if !flushes => vec![test(relation, f32::unpack)],
        (Type::F32, _) => vec![test(relation, |bits| f32::unpack(Format::Single.flush(bits)))],
        (Type::F64, _) => vec![test(relation, f64::unpack)],
        (_, Some((format, count))) => {
            let read = move |bits| format.widen(if flushes { format.flush(bits) } else { bits });
            (0..count).map(|index| test(relation, move |bits| read(bits >> (index * format.bits())))).collect()
        }
        (Type::S32, _) => vec![test(relation, i32::unpack)],
        (Type::U32 | Type::B32, _) => vec![test(relation, u32::unpack)],
        _ => {
            let int = Integer::of(ty)?;
            let bias = u64::from(int.is_signed) << 63;
            vec![test(relation, move |bits| bits << (64 - int.bits) ^ bias)]
        }
    })
}

/// Emits the comparison of the remaining operands. The second target gets the result for the
/// high half of a pair, or else the opposite of the first.
fn compare(d: &mut Decoder, ty: Type, [first, second]: [Register; 2]) -> Decoded {
    let (tests, [a, b]) = (tests(d, ty)?, d.sources(ty)?);
    let (combine, other) = match d.claim(combiner) {
        Some(combine) => (combine, d.predicate()?),
        None => ((|a, _| a) as fn(Mask, Mask) -> Mask, Predicate::TRUE),
    };
    d.compute(move |registers, mask| {
        let (a, b, other) = (registers.read(&a), registers.read(&b), registers.test(other));
        let low = tests[0](a, b, mask);
        let high = tests.get(1).map_or(!low, |test| test(a, b, mask));
        registers.set(second, mask, combine(high, other));
        registers.set(first, mask, combine(low, other));
    })
}

pub fn set_predicate(d: &mut Decoder) -> Decoded {
    let (ty, targets) = (d.ty()?, d.target_pair()?);
    compare(d, ty, targets)
}

pub fn set(d: &mut Decoder) -> Decoded {
    let (result, ty, target) = (d.ty()?, d.ty()?, d.target()?);
    let flags = [d.temporary(), d.temporary()];
    compare(d, ty, flags)?;
    let truth = Format::of(result).map_or(u64::MAX, |(format, _)| format.round(1.0, Rounding::Nearest));
    let is_pair = matches!(ty, Type::F16x2 | Type::BF16x2);
    let values = if is_pair { [truth & 0xffff, (truth & 0xffff) << 16] } else { [truth, 0] };
    d.compute(move |registers, mask| {
        let flags = flags.map(|flag| registers.test(Predicate::of(flag)));
        let part = |half: usize, lane| if contains(flags[half], lane) { values[half] } else { 0 };
        registers.write(target, mask, |lane| part(0, lane) | part(1, lane));
    })
}

pub fn select_by_predicate(d: &mut Decoder) -> Decoded {
    let ty = d.ty()?;
    require(ty != Type::Pred && ty != Type::B128)?;
    let (target, sources, predicate) = (d.target()?, d.sources(ty)?, d.predicate()?);
    d.compute(move |registers, mask| {
        let chosen = registers.test(predicate);
        let pick = |lane: usize, [a, b]: [u64; 2]| select_unpredictable(chosen & BITS[lane] != 0, a, b);
        accelerated(
            #[inline(always)]
            || registers.map(target, &sources, mask, pick),
        );
    })
}

pub fn select_by_sign(d: &mut Decoder) -> Decoded {
    let (ty, tested, flushes) = (d.ty()?, d.ty()?, d.flag("ftz"));
    require(matches!(tested, Type::S32 | Type::F32))?;
    let (target, sources) = (d.target()?, [d.source(ty)?, d.source(ty)?, d.source(tested)?]);
    d.lanewise(target, sources, move |[a, b, c]| {
        let c = if flushes { Format::Single.flush(c) } else { c };
        let is_not_negative = if tested == Type::S32 { c as i32 >= 0 } else { f32::unpack(c) >= 0.0 };
        if is_not_negative { a } else { b }
    })
}

pub fn classify(d: &mut Decoder) -> Decoded {
    let ty = d.ty()?;
    let (format, _) = Format::of(ty).ok_or(DecodeError::Unsupported)?;
    let infinity = format.infinity();
    let smallest_normal = format.smallest_normal();
    let class = d.one_of(&["finite", "infinite", "number", "notanumber", "normal", "subnormal"]);
    let magnitudes = match class.ok_or(DecodeError::Unsupported)? {
        "finite" => 0..infinity,
        "infinite" => infinity..infinity + 1,
        "number" => 0..infinity + 1,
        "notanumber" => infinity + 1..u64::MAX,
        "normal" => smallest_normal..infinity,
        _ => 1..smallest_normal,
    };
    // The ISA counts zero as normal.
    let takes_zero = class == Some("normal");
    let (target, source): (_, Source) = (d.target()?, d.source(ty)?);
    d.compute(move |registers, mask| {
        let members = select(mask, |lane| {
            let magnitude = registers.read(&source)[lane] & format.nan();
            magnitudes.contains(&magnitude) || (takes_zero && magnitude == 0)
        });
        registers.set(target, mask, members);
    })
}
