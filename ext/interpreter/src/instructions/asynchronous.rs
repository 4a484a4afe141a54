//! `cp.async` and `mbarrier`. A copy is made as soon as it is issued, but the race detector takes it to last until a
//! wait.

use ptx::{Operand, Type};

use super::load_store::{ignore_caching, pointer, scope, space};
use super::require;
use crate::decode::{DecodeError, Decoded, Decoder, Place};
use crate::fault::{Outcome, fail};
use crate::machine::{Context, Pointer, Request, Space, little_endian};
use crate::race::{Acquire, Copies, Kind, Semantics};
use crate::registers::{Mask, Predicate, Register, Source, contains, lanes};
use crate::{Access, FaultKind};

pub fn copy(d: &mut Decoder) -> Decoded {
    require(d.flag("async") && !d.flag("tensor"))?;
    let is_bulk = d.flag("bulk");
    if let Some(operation) = d.one_of(&["commit_group", "wait_group", "wait_all"]) {
        return group(d, operation, if is_bulk { Copies::Bulk } else { Copies::Small });
    }
    if d.flag("prefetch") {
        return super::load_store::cache_hint(d);
    }
    if d.flag("mbarrier") {
        require(d.flag("arrive") && d.flag("b64"))?;
        // Without `.noinc`, the arrival is first added to those expected.
        let (count, space) = (d.flag("noinc").into(), space(d));
        let (pointer, count) = (pointer(d, space)?, d.constant(count));
        return complete(d, space, pointer, count, |state, count| state.arrive(count));
    }

    let spaces = [space(d), space(d)];
    let pointers = [pointer(d, spaces[0])?, pointer(d, spaces[1])?];
    if is_bulk { bulk_copy(d, spaces, pointers) } else { small_copy(d, spaces, pointers) }
}

fn group(d: &mut Decoder, operation: &str, copies: Copies) -> Decoded {
    d.ignore(&["read"]);
    let (commits, waits) = (operation != "wait_group", operation != "commit_group");
    let in_flight = if commits { 0 } else { d.immediate()? as usize };
    d.effect(move |context, mask| {
        if commits {
            context.cluster.races.commit_copies(context.warp.id, mask, copies);
        }
        if waits {
            context.cluster.races.wait_for_copies(context.warp.id, mask, copies, in_flight);
        }
        Ok(())
    })
}

fn small_copy(d: &mut Decoder, spaces: [Space; 2], pointers: [Pointer; 2]) -> Decoded {
    let size = d.immediate()? as usize;
    require(matches!(size, 4 | 8 | 16))?;
    let has_policy = d.flag("L2::cache_hint");
    let (mut length, mut skipped) = (d.constant(size as u64), Predicate::TRUE.negated_if(true));
    match d.remaining() {
        rest if rest.len() <= usize::from(has_policy) => {}
        [Operand::Name(symbol), ..] if matches!(d.place(symbol), Some(Place::Register { ty: Type::Pred, .. })) => {
            skipped = d.predicate()?
        }
        _ => length = d.source(Type::U32)?,
    }
    if has_policy {
        d.operand()?;
    }
    ignore_caching(d)?;
    d.effect(move |context, mask| {
        lanes(mask).try_for_each(|lane| {
            let registers = &context.warp.registers;
            let length = if contains(registers.test(skipped), lane) { 0 } else { registers.read(&length)[lane] as u32 };
            transfer(context, lane, spaces, &pointers, 0, size, size.min(length as usize))
        })
    })
}

fn bulk_copy(d: &mut Decoder, spaces: [Space; 2], pointers: [Pointer; 2]) -> Decoded {
    let size = d.source(Type::U32)?;
    let barrier = d.flag("mbarrier::complete_tx::bytes").then(|| pointer(d, Space::Cluster)).transpose()?;
    require(barrier.is_some() || d.flag("bulk_group"))?;
    ignore_caching(d)?;
    let bytes = size.clone();
    d.effect(move |context, mask| {
        for lane in lanes(mask) {
            let size = context.warp.registers.read(&bytes)[lane] as u32;
            if !size.is_multiple_of(16) {
                return fail(
                    FaultKind::Misaligned,
                    lane,
                    format!("made a bulk copy of {size} bytes, which is not a multiple of 16"),
                );
            }
            (0..size)
                .step_by(16)
                .try_for_each(|offset| transfer(context, lane, spaces, &pointers, offset.into(), 16, 16))?;
        }
        Ok(())
    })?;
    match barrier {
        Some(barrier) => complete(d, Space::Cluster, barrier, size, |state, bytes| state.transact(-i64::from(bytes))),
        None => Ok(()),
    }
}

/// What `st.async` and `red.async` do after their access: count its bytes as complete on an mbarrier.
pub fn signal_completion(d: &mut Decoder, access: &Request) -> Decoded {
    if !d.flag("async") || !d.flag("mbarrier::complete_tx::bytes") {
        return Ok(());
    }
    let (barrier, bytes) = (pointer(d, access.space)?, d.constant(access.size as u64));
    change(d, access.space, barrier, Register::SINK, bytes, |state, bytes| state.transact(-i64::from(bytes)))
}

/// Copies `length` bytes for one lane, and zeroes the rest of `size`.
fn transfer(
    context: &mut Context,
    lane: usize,
    spaces: [Space; 2],
    pointers: &[Pointer; 2],
    offset: u64,
    size: usize,
    length: usize,
) -> Outcome {
    let [to, from] = pointers.each_ref().map(|pointer| {
        context.warp.registers.read(&pointer.base)[lane].wrapping_add(pointer.offset).wrapping_add(offset)
    });
    let (mut buffer, semantics) = ([0; 16], Semantics { is_asynchronous: true, ..Semantics::default() });
    if length > 0 {
        let request = Request { align: size, semantics, ..Request::plain(spaces[1], length, Kind::Read) };
        context.access_one(&request, from, lane, |bytes| buffer[..length].copy_from_slice(bytes))?;
    }
    context.access_one(&Request { semantics, ..Request::plain(spaces[0], size, Kind::Write) }, to, lane, |bytes| {
        bytes.copy_from_slice(&buffer[..size])
    })
}

/// The contents of an mbarrier object, whose layout PTX leaves open.
#[derive(Clone, Copy)]
struct State {
    phase: bool,
    expected: u32,
    pending: u32,
    transactions: i64,
}

impl State {
    const MAX_COUNT: u32 = (1 << 20) - 1;

    fn unpack(bits: u64) -> State {
        let count = |shift: u32| (bits >> shift) as u32 & Self::MAX_COUNT;
        State { phase: bits >> 40 & 1 == 1, expected: count(20), pending: count(0), transactions: bits as i64 >> 41 }
    }

    fn pack(self) -> u64 {
        (self.transactions << 41) as u64
            | u64::from(self.phase) << 40
            | u64::from(self.expected) << 20
            | u64::from(self.pending)
    }

    fn arrive(self, count: u32) -> Option<State> {
        State { pending: self.pending.checked_sub(count)?, ..self }.transact(0)
    }

    fn transact(mut self, bytes: i64) -> Option<State> {
        self.transactions += bytes;
        if self.pending == 0 && self.transactions == 0 {
            (self.phase, self.pending) = (!self.phase, self.expected);
        }
        (self.transactions.abs() <= Self::MAX_COUNT.into()).then_some(self)
    }
}

pub fn barrier(d: &mut Decoder) -> Decoded {
    require(d.flag("b64"))?;
    let operations = [
        "init",
        "inval",
        "arrive",
        "arrive_drop",
        "expect_tx",
        "complete_tx",
        "test_wait",
        "try_wait",
        "pending_count",
    ];
    let (operation, space) = (d.one_of(&operations).ok_or(DecodeError::Unsupported)?, space(d));
    scope(d);
    d.ignore(&["relaxed", "acquire", "release", "noComplete"]);
    match operation {
        "pending_count" => return d.map_bits(Type::B64, |[state]| State::unpack(state).pending.into()),
        "test_wait" | "try_wait" => return wait(d, space),
        _ => {}
    }
    let target = if operation.starts_with("arrive") { d.target()? } else { Register::SINK };
    let pointer = pointer(d, space)?;
    let count = d.optional_source(Type::U32)?.unwrap_or_else(|| d.constant(1));
    let (drops, expects) = (u32::from(operation == "arrive_drop"), d.flag("expect_tx"));
    let arrive = move |state: State, count: u32| {
        State { expected: state.expected.checked_sub(count * drops)?, ..state }.arrive(count)
    };
    match operation {
        "init" => change(d, space, pointer, target, count, |_, count| {
            (1..=State::MAX_COUNT).contains(&count).then_some(State {
                phase: false,
                expected: count,
                pending: count,
                transactions: 0,
            })
        }),
        "inval" => change(d, space, pointer, target, count, |_, _| Some(State::unpack(0))),
        "expect_tx" => change(d, space, pointer, target, count, |state, bytes| state.transact(bytes.into())),
        "complete_tx" => change(d, space, pointer, target, count, |state, bytes| state.transact(-i64::from(bytes))),
        _ if expects => {
            change(d, space, pointer, target, count, move |state, bytes| arrive(state.transact(bytes.into())?, 1))
        }
        _ => change(d, space, pointer, target, count, arrive),
    }
}

/// Makes an mbarrier's next state from its present one and an operand, unless a count would leave its range.
trait Change: Fn(State, u32) -> Option<State> + Send + Sync + 'static {}

impl<F: Fn(State, u32) -> Option<State> + Send + Sync + 'static> Change for F {}

/// Emits an atomic change to an mbarrier. `target` gets the state as it was.
fn change(
    d: &mut Decoder,
    space: Space,
    pointer: Pointer,
    target: Register,
    operand: Source,
    f: impl Change,
) -> Decoded {
    emit_change(d, releasing(space, false), pointer, target, operand, f)
}

/// The same for a change that comes when the thread's copies are complete.
fn complete(d: &mut Decoder, space: Space, pointer: Pointer, operand: Source, f: impl Change) -> Decoded {
    emit_change(d, releasing(space, true), pointer, Register::SINK, operand, f)
}

fn releasing(space: Space, is_asynchronous: bool) -> Request {
    let semantics = Semantics { releases: true, is_asynchronous, ..Semantics::default() };
    Request { access: Access::Atomic, semantics, ..Request::plain(space, 8, Kind::StrongWrite) }
}

fn emit_change(
    d: &mut Decoder,
    request: Request,
    pointer: Pointer,
    target: Register,
    operand: Source,
    f: impl Change,
) -> Decoded {
    d.effect(move |context, mask| {
        let mut refused = None;
        context.access(&request, &pointer, mask, &mut |registers, span| {
            for lane in lanes(span.lanes) {
                let bytes = &mut span.bytes[span.offsets[lane] as usize..][..8];
                let old = little_endian(bytes);
                match f(State::unpack(old), registers.read(&operand)[lane] as u32) {
                    Some(new) => bytes.copy_from_slice(&new.pack().to_le_bytes()),
                    None => refused = refused.or(Some(lane)),
                }
                registers.row_mut(target)[lane] = old;
            }
            span.lanes
        })?;
        refused.map_or(Ok(()), |lane| fail(FaultKind::Barrier, lane, "took a count of an mbarrier out of its range"))
    })
}

fn wait(d: &mut Decoder, space: Space) -> Decoded {
    let by_parity = d.flag("parity");
    let (target, pointer, token) = (d.target()?, pointer(d, space)?, d.source(Type::B64)?);
    // A time limit makes no difference, since the test never suspends the thread.
    d.optional_source(Type::U32)?;
    let semantics = Semantics { acquire: Acquire::AtOnce, ..Semantics::default() };
    let request = Request { semantics, ..Request::plain(space, 8, Kind::StrongRead) };
    d.effect(move |context, mask| {
        context.access(&request, &pointer, mask, &mut |registers, span| {
            let tokens = registers.read(&token);
            let complete: Mask = crate::registers::select(span.lanes, |lane| {
                let awaited = if by_parity { tokens[lane] & 1 == 1 } else { State::unpack(tokens[lane]).phase };
                State::unpack(little_endian(&span.bytes[span.offsets[lane] as usize..][..8])).phase != awaited
            });
            registers.set(target, span.lanes, complete);
            0
        })
    })
}
