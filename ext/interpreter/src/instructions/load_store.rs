//! `ld` and `st`.

use ptx::{Operand, Type};

use super::{Integer, require};
use crate::Access;
use crate::address::PARAMETER_WINDOW;
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::machine::{Pointer, Request, Space, little_endian};
use crate::race::{Acquire, Kind, Scope, Semantics};
use crate::registers::{ALL, LANES, Register, Source, accelerated, each_lane, lanes, select};

pub fn scope(d: &mut Decoder) -> Option<Scope> {
    d.choice(&[("cta", Scope::Block), ("cluster", Scope::Cluster), ("gpu", Scope::Device), ("sys", Scope::Device)])
}

/// The semantics of a strong access with this `ordering`, whose scope has yet to be claimed.
pub fn semantics(d: &mut Decoder, ordering: Option<&str>) -> Semantics {
    let scope = scope(d);
    let acquire = match ordering {
        Some("acquire" | "acq_rel") => Acquire::AtOnce,
        // Some compilers give `atomicCAS` an ordering, but no scope.
        Some("relaxed" | "release") if scope.is_some() => Acquire::AtFence,
        _ => Acquire::Implied,
    };
    let (releases, is_volatile) = (matches!(ordering, Some("release" | "acq_rel")), ordering == Some("volatile"));
    Semantics { scope: scope.unwrap_or_default(), releases, acquire, is_volatile, ..Semantics::default() }
}

pub fn vector_length(d: &mut Decoder) -> usize {
    d.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
}

pub fn space(d: &mut Decoder) -> Space {
    let named = d.claim(|word| match word {
        "global" | "const" => Some(Space::Global),
        "shared" | "shared::cta" => Some(Space::Shared),
        "shared::cluster" => Some(Space::Cluster),
        "local" => Some(Space::Local),
        "param" | "param::entry" | "param::func" => Some(Space::Parameter),
        _ => None,
    });
    named.unwrap_or(Space::Generic)
}

pub fn pointer(d: &mut Decoder, space: Space) -> Decoded<Pointer> {
    match d.operand()? {
        operand @ (Operand::Address(_) | Operand::Element(..)) => d.pointer_of(operand, space == Space::Generic),
        _ => Err(DecodeError::Malformed("an address in brackets")),
    }
}

/// Claims cache modifiers, and the policy that may follow the last operand.
pub fn ignore_caching(d: &mut Decoder) -> Decoded {
    if d.flag("L2::cache_hint") {
        d.operand()?;
    }
    d.ignore(&["ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"]);
    while d.claim(|word| (word.starts_with("L1::") || word.starts_with("L2::")).then_some(())).is_some() {}
    Ok(())
}

/// Claims the shape and ordering of an access. Returns it with its elements' type and number.
fn request(d: &mut Decoder, plain: Kind, strong: Kind) -> Decoded<(Request, Type, usize)> {
    let (space, length, ty) = (space(d), vector_length(d), d.ty()?);
    require(ty != Type::Pred)?;
    let mut request = Request::plain(space, ty.size() * length, plain);
    d.ignore(&["weak", "mmio"]);
    let ordering = d.one_of(&["volatile", "relaxed", "acquire", "release"]);
    request.semantics = semantics(d, ordering);
    if let Some(ordering) = ordering {
        request.kind = strong;
        if ordering != "volatile" {
            request.access = Access::Atomic;
        }
    }
    Ok(if ty == Type::B128 { (request, Type::B64, 2 * length) } else { (request, ty, length) })
}

pub fn load(d: &mut Decoder) -> Decoded {
    let (mut request, ty, length) = request(d, Kind::Read, Kind::StrongRead)?;
    require(request.size <= 32)?;
    request.semantics.is_seed = d.speculation.is_seed;
    [request.ignored, request.deferred] = [d.speculation.ignored, d.speculation.deferred].map(|elements| {
        let elements = lanes(elements).filter(|&index| index < length);
        elements.fold(0, |bytes, index| bytes | ((1 << ty.size()) - 1) << (index * ty.size()))
    });
    let to = d.operand()?;
    let (targets, pointer) = (d.targets_of(to, length)?, pointer(d, request.space)?);
    ignore_caching(d)?;
    if let (Some(offset), &[target]) = (kernel_argument(d, &request, &pointer), &targets[..]) {
        let int = Integer { bits: 8 * request.size as u32, is_signed: ty.is_signed() };
        return d.effect(move |context, mask| {
            let value = int.extend(little_endian(&context.grid.launch.parameters[offset..][..request.size]));
            context.warp.registers.write(target, mask, |_| value);
            Ok(())
        });
    }
    let emit = match (ty.size(), ty.is_signed()) {
        (1, false) => emit_load::<1, false>,
        (1, true) => emit_load::<1, true>,
        (2, false) => emit_load::<2, false>,
        (2, true) => emit_load::<2, true>,
        (4, false) => emit_load::<4, false>,
        (4, true) => emit_load::<4, true>,
        _ => emit_load::<8, false>,
    };
    emit(d, request, pointer, targets)?;
    let reads = d.speculation.reads.clone();
    if reads.is_empty() {
        return Ok(());
    }
    d.effect(move |context, mask| {
        context.note_reads(&reads, mask);
        Ok(())
    })
}

/// The offset of a kernel argument that is read by name, and so is the same in every lane.
fn kernel_argument(d: &Decoder, request: &Request, pointer: &Pointer) -> Option<usize> {
    let Source::Constant(base) = &pointer.base else { return None };
    let offset = base[0].wrapping_add(pointer.offset).checked_sub(PARAMETER_WINDOW)? as usize;
    let is_inside = offset.saturating_add(request.size) <= d.environment.parameter_bytes;
    (request.space == Space::Parameter && is_inside && offset.is_multiple_of(request.align)).then_some(offset)
}

#[inline(always)]
fn widen<const SIZE: usize, const SIGNED: bool>(element: &[u8; SIZE]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..SIZE].copy_from_slice(element);
    let (value, unused) = (u64::from_le_bytes(bytes), 64 - 8 * SIZE);
    if SIGNED { ((value << unused) as i64 >> unused) as u64 } else { value }
}

#[inline(always)]
fn narrow<const SIZE: usize>(value: u64) -> [u8; SIZE] {
    let mut element = [0; SIZE];
    element.copy_from_slice(&value.to_le_bytes()[..SIZE]);
    element
}

fn emit_load<const SIZE: usize, const SIGNED: bool>(
    d: &mut Decoder,
    request: Request,
    pointer: Pointer,
    targets: Vec<Register>,
) -> Decoded {
    d.effect(move |context, mask| {
        let is_done = accelerated(
            #[inline(always)]
            || {
                let Some((registers, bytes)) = context.coalesced_access(&request, &pointer, mask) else { return false };
                let (elements, _) = bytes.as_chunks::<SIZE>();
                if let (&[target], Ok(run)) = (&targets[..], <&[_; LANES]>::try_from(elements)) {
                    registers.map(target, &[], ALL, |lane, []: [u64; 0]| widen::<SIZE, SIGNED>(&run[lane]));
                } else {
                    for (index, &target) in targets.iter().enumerate() {
                        registers
                            .write(target, ALL, |lane| widen::<SIZE, SIGNED>(&elements[lane * targets.len() + index]));
                    }
                }
                true
            },
        );
        if is_done {
            return Ok(());
        }
        context.access(&request, &pointer, mask, &mut |registers, span| {
            let (offsets, (elements, _)) = (span.offsets, span.bytes.as_chunks::<SIZE>());
            for (index, &target) in targets.iter().enumerate() {
                registers.write(target, span.lanes, |lane| {
                    widen::<SIZE, SIGNED>(&elements[offsets[lane] as usize / SIZE + index])
                });
            }
            0
        })
    })
}

pub fn store(d: &mut Decoder) -> Decoded {
    let (request, ty, length) = request(d, Kind::Write, Kind::StrongWrite)?;
    let (pointer, from) = (pointer(d, request.space)?, d.operand()?);
    let sources = d.sources_of(from, length, ty)?;
    // A sink here asks for that element of memory to be left alone.
    require(!sources.iter().any(|source| matches!(source, Source::Register(Register::SINK))))?;
    ignore_caching(d)?;
    let emit = match ty.size() {
        1 => emit_store::<1>,
        2 => emit_store::<2>,
        4 => emit_store::<4>,
        _ => emit_store::<8>,
    };
    emit(d, request, pointer, sources)?;
    super::asynchronous::signal_completion(d, &request)
}

fn emit_store<const SIZE: usize>(d: &mut Decoder, request: Request, pointer: Pointer, sources: Vec<Source>) -> Decoded {
    d.effect(move |context, mask| {
        let is_done = accelerated(
            #[inline(always)]
            || {
                let Some((registers, bytes)) = context.coalesced_access(&request, &pointer, mask) else { return false };
                let (elements, _) = bytes.as_chunks_mut::<SIZE>();
                if let ([source], Ok(run)) = (&sources[..], <&mut [_; LANES]>::try_from(&mut *elements)) {
                    let (row, mut values) = (registers.read(source), [[0; SIZE]; LANES]);
                    each_lane(ALL, |lane| values[lane] = narrow(row[lane]));
                    *run = values;
                } else {
                    for (index, source) in sources.iter().enumerate() {
                        let row = registers.read(source);
                        each_lane(ALL, |lane| elements[lane * sources.len() + index] = narrow(row[lane]));
                    }
                }
                true
            },
        );
        if is_done {
            return Ok(());
        }
        context.access(&request, &pointer, mask, &mut |registers, span| {
            let (offsets, (elements, _)) = (span.offsets, span.bytes.as_chunks_mut::<SIZE>());
            let mut changed = 0;
            for (index, source) in sources.iter().enumerate() {
                let row = registers.read(source);
                changed |= select(span.lanes, |lane| {
                    let new = narrow(row[lane]);
                    std::mem::replace(&mut elements[offsets[lane] as usize / SIZE + index], new) != new
                });
            }
            changed
        })
    })
}

/// Instructions that only steer caches. Their addresses are never dereferenced.
pub fn cache_hint(d: &mut Decoder) -> Decoded {
    while d.claim(Some).is_some() {}
    while d.operand().is_ok() {}
    Ok(())
}
