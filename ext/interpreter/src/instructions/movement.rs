//! Moves between registers, and between address spaces.

use ptx::{Operand, Type};

use super::require;
use crate::address::{GLOBAL_START, LOCAL_WINDOW, PARAMETER_WINDOW, SHARED_WINDOW, window, within_window};
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::memory::Class;
use crate::registers::{Source, select};

pub fn copy(d: &mut Decoder) -> Decoded {
    let (length, ty) = (super::load_store::vector_length(d), d.ty()?);
    if ty == Type::Pred {
        let (target, source) = (d.target()?, d.predicate()?);
        return d.compute(move |registers, mask| registers.set(target, mask, registers.test(source)));
    }
    let (to, from) = (d.operand()?, d.operand()?);
    match (to, from) {
        _ if length > 1 || ty == Type::B128 => {
            let count = if ty == Type::B128 { 2 } else { length };
            let (targets, sources) = (d.targets_of(to, count)?, d.sources_of(from, count, ty)?);
            // By way of temporaries, since the two vectors may overlap.
            let temporaries: Vec<_> = targets.iter().map(|_| d.temporary()).collect();
            temporaries.iter().zip(sources).try_for_each(|(&temporary, source)| d.assign(temporary, source))?;
            targets
                .into_iter()
                .zip(temporaries)
                .try_for_each(|(target, temporary)| d.assign(target, Source::Register(temporary)))
        }
        (Operand::Vector(parts), _) => unpack(d, ty, to, parts.len(), from),
        (_, Operand::Vector(parts)) => pack(d, ty, to, parts.len(), from),
        _ if d.is_special(from) => d.copy_special(from, d.target_of(to)?),
        _ => {
            let (target, source) = (d.target_of(to)?, d.source_of(from, ty)?);
            d.assign(target, source)
        }
    }
}

/// The width in bits and the type of each of `count` parts of `ty`.
fn part_of(ty: Type, count: usize) -> Decoded<(usize, Type)> {
    require(matches!(count, 1 | 2 | 4) && ty.size() >= count)?;
    let bits = ty.size() * 8 / count;
    Ok((bits, if bits == 32 { Type::B32 } else { Type::B64 }))
}

fn unpack(d: &mut Decoder, ty: Type, to: &Operand, count: usize, from: &Operand) -> Decoded {
    let ((bits, _), targets, source) = (part_of(ty, count)?, d.targets_of(to, count)?, d.source_of(from, ty)?);
    d.compute(move |registers, mask| {
        let whole = *registers.read(&source);
        for (index, &target) in targets.iter().enumerate() {
            registers.write(target, mask, |lane| whole[lane] >> (index * bits));
        }
    })
}

fn pack(d: &mut Decoder, ty: Type, to: &Operand, count: usize, from: &Operand) -> Decoded {
    let (bits, part) = part_of(ty, count)?;
    let (target, sources) = (d.target_of(to)?, d.sources_of(from, count, part)?);
    let join = move |high: u64, low: u64| high << bits | low & (u64::MAX >> (64 - bits));
    match &sources[..] {
        [a, b] => d.vectorized(target, [a, b].map(Source::clone), move |[a, b]| join(b, a)),
        [a, b, c, e] => {
            d.lanewise(target, [a, b, c, e].map(Source::clone), move |[a, b, c, e]| join(join(join(e, c), b), a))
        }
        _ => d.assign(target, sources[0].clone()),
    }
}

/// Claims a state space. Of the qualifiers it keeps only `::cluster`.
fn space<'a>(d: &mut Decoder<'a>) -> Decoded<&'a str> {
    let names = ["global", "const", "local", "shared", "shared::cta", "shared::cluster", "param", "param::entry"];
    let name = d.one_of(&names).ok_or(DecodeError::Unsupported)?;
    Ok(name.trim_end_matches("::cta").trim_end_matches("::entry"))
}

pub fn convert_address(d: &mut Decoder) -> Decoded {
    let (ty, leaves_generic) = (d.ty()?, d.flag("to"));
    require(ty == Type::U64)?;
    let window = match space(d)? {
        name @ ("shared" | "shared::cluster") if d.environment.maps_shared => {
            return super::cluster::convert_address(d, leaves_generic, name != "shared");
        }
        "shared" | "shared::cluster" => SHARED_WINDOW,
        "local" => LOCAL_WINDOW,
        _ => return d.map(ty, |[a]: [u64; 1]| a),
    };
    let window = if leaves_generic { 0 } else { window };
    d.map(ty, move |[a]| window | within_window(a))
}

pub fn test_space(d: &mut Decoder) -> Decoded {
    let (space, target, source) = (space(d)?.to_owned(), d.target()?, d.source(Type::U64)?);
    d.effect(move |context, mask| {
        let addresses = context.warp.registers.read(&source);
        let inside = select(mask, |lane| {
            let address = addresses[lane];
            let found = match window(address) {
                SHARED_WINDOW if space == "shared::cluster" || context.owner_of(address) != context.block.rank => {
                    "shared::cluster"
                }
                SHARED_WINDOW => "shared",
                LOCAL_WINDOW => "local",
                PARAMETER_WINDOW => "param",
                _ if address >= GLOBAL_START && context.memory.class_of(address) == Some(Class::Constant) => "const",
                _ => "global",
            };
            found == space
        });
        context.warp.registers.set(target, mask, inside);
        Ok(())
    })
}
