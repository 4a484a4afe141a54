//! Barriers, fences and warp-wide operations.

use ptx::{Opcode, Type};

use super::load_store::scope;
use super::{Integer, require};
use crate::FaultKind;
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::fault::fail;
use crate::machine::{Arrival, BARRIERS, Collective, Reduction, Shuffle};
use crate::race::Scope;
use crate::registers::{ALL, LANES, Predicate, Register, Source, first};

pub fn barrier(d: &mut Decoder) -> Decoded {
    if d.flag("warp") {
        require(d.flag("sync"))?;
        return join(d, Collective::Synchronize, Vec::new(), Predicate::TRUE, true);
    }
    if d.flag("cluster") {
        return super::cluster::barrier(d);
    }
    d.ignore(&["cta"]);
    let is_aligned = d.flag("aligned") || *d.opcode() == Opcode::Bar;
    let mode = d.one_of(&["sync", "arrive", "red"]).ok_or(DecodeError::Unsupported)?;
    let (waits, reduces) = (mode != "arrive", mode == "red");
    let target = if reduces { d.target()? } else { Register::SINK };
    let number = d.source(Type::U32)?;
    let has_count = d.remaining().len() > usize::from(reduces);
    let count = has_count.then(|| d.source(Type::U32)).transpose()?;
    let vote = if reduces { d.predicate()? } else { Predicate::TRUE };
    d.synchronize(move |context, mask| {
        let (registers, lane) = (&context.warp.registers, first(mask));
        let barrier = registers.read(&number)[lane] as u32 as usize;
        let threads = count.as_ref().map(|count| registers.read(count)[lane] as u32).filter(|&count| count != 0);
        if barrier >= BARRIERS {
            return fail(FaultKind::Barrier, lane, format!("used barrier {barrier}, but a block has only {BARRIERS}"));
        }
        if let Some(threads) = threads.filter(|threads| !threads.is_multiple_of(LANES as u32)) {
            return fail(
                FaultKind::Barrier,
                lane,
                format!("gave barrier {barrier} a count of {threads}, which is not a multiple of 32"),
            );
        }
        let votes = registers.test(vote);
        context.reach_barrier(Arrival { barrier, threads, waits, is_aligned, votes }, mask)
    })?;
    if reduces { read_reduction(d, target) } else { Ok(()) }
}

fn read_reduction(d: &mut Decoder, target: Register) -> Decoded {
    d.ty()?;
    let operation = d.one_of(&["popc", "and", "or"]).ok_or(DecodeError::Unsupported)?;
    let (counts, needs_all) = (operation == "popc", operation == "and");
    d.effect(move |context, mask| {
        let (result, registers) = (context.warp.barrier.result, &mut context.warp.registers);
        if counts {
            registers.write(target, mask, |_| result.true_count.into());
        } else {
            let holds = if needs_all { result.true_count == result.thread_count } else { result.true_count != 0 };
            registers.set(target, mask, if holds { ALL } else { 0 });
        }
        Ok(())
    })
}

/// Memory is sequentially consistent here, so only the race detector cares.
pub fn fence(d: &mut Decoder) -> Decoded {
    let mut scope = scope(d).or(Some(Scope::Device));
    let (acquires, releases) = (!d.flag("release"), !d.flag("acquire"));
    d.ignore(&["gl", "sc", "acq_rel", "mbarrier_init"]);
    d.ignore(&["sync_restrict::shared::cta", "sync_restrict::shared::cluster"]);
    if d.flag("proxy") {
        scope = None;
        d.ignore(&["alias", "async", "global", "shared::cta", "shared::cluster"]);
    }
    d.effect(move |context, mask| {
        context.cluster.races.fence(context.warp.id, mask, scope, acquires, releases);
        Ok(())
    })
}

/// Emits the first half of a warp-wide operation. Its member mask, if any, is the next operand.
fn join(d: &mut Decoder, operation: Collective, operands: Vec<Source>, vote: Predicate, has_mask: bool) -> Decoded {
    let members = has_mask.then(|| d.source(Type::B32)).transpose()?;
    d.synchronize(move |context, mask| {
        let votes = context.warp.registers.test(vote);
        context.join(operation, members.as_ref(), &operands, votes, mask);
        Ok(())
    })
}

/// Emits the second half, which takes the value and the flag that the operation left.
fn collect(d: &mut Decoder, [value, flag]: [Register; 2]) -> Decoded {
    d.effect(move |context, mask| {
        let (registers, exchange) = (&mut context.warp.registers, &context.warp.exchange);
        registers.copy(value, mask, &exchange.results);
        registers.set(flag, mask, exchange.flags);
        Ok(())
    })
}

pub fn shuffle(d: &mut Decoder) -> Decoded {
    let modes = [("up", Shuffle::Up), ("down", Shuffle::Down), ("bfly", Shuffle::Butterfly), ("idx", Shuffle::Index)];
    let (mode, has_mask, ty) = (d.choice(&modes).ok_or(DecodeError::Unsupported)?, d.flag("sync"), d.ty()?);
    let (targets, operands) = (d.target_pair()?, d.sources::<3>(ty)?);
    join(d, Collective::Shuffle(mode), operands.into(), Predicate::TRUE, has_mask)?;
    collect(d, targets)
}

pub fn vote(d: &mut Decoder) -> Decoded {
    let modes = [
        ("all", Collective::All),
        ("any", Collective::Any),
        ("uni", Collective::Uniform),
        ("ballot", Collective::Ballot),
    ];
    let (mode, has_mask, ty) = (d.choice(&modes).ok_or(DecodeError::Unsupported)?, d.flag("sync"), d.ty()?);
    let (target, vote) = (d.target()?, d.predicate()?);
    join(d, mode, Vec::new(), vote, has_mask)?;
    collect(d, if ty == Type::Pred { [Register::SINK, target] } else { [target, Register::SINK] })
}

pub fn match_lanes(d: &mut Decoder) -> Decoded {
    let ty = d.ty()?;
    let bits = Integer::of(ty)?.mask();
    let mode = d.choice(&[("any", Collective::MatchAny(bits)), ("all", Collective::MatchAll(bits))]);
    let (mode, has_mask) = (mode.ok_or(DecodeError::Unsupported)?, d.flag("sync"));
    let (targets, value) = (d.target_pair()?, d.source(ty)?);
    join(d, mode, vec![value], Predicate::TRUE, has_mask)?;
    collect(d, targets)
}

pub fn reduce(d: &mut Decoder) -> Decoded {
    let (ty, has_mask) = (d.ty()?, d.flag("sync"));
    let operation = d.one_of(&["add", "and", "or", "xor", "min", "max"]).ok_or(DecodeError::Unsupported)?;
    let is_max = operation == "max";
    let reduction = match (operation, ty) {
        ("min" | "max", Type::F32) => Reduction::Float { is_max, keeps_nan: d.flag("NaN") },
        ("min" | "max", Type::S32) => Reduction::Signed { is_max },
        ("min" | "max", Type::U32) => Reduction::Unsigned { is_max },
        ("add", Type::S32 | Type::U32) => Reduction::Add,
        ("and", Type::B32) => Reduction::And,
        ("or", Type::B32) => Reduction::Or,
        ("xor", Type::B32) => Reduction::Xor,
        _ => return Err(DecodeError::Unsupported),
    };
    let (target, mut value) = (d.target()?, d.source(ty)?);
    if d.flag("abs") {
        let magnitude = d.temporary();
        d.lanewise(magnitude, [value], |[a]| a & 0x7fff_ffff)?;
        value = Source::Register(magnitude);
    }
    join(d, Collective::Reduce(reduction), vec![value], Predicate::TRUE, has_mask)?;
    collect(d, [target, Register::SINK])
}

pub fn elect(d: &mut Decoder) -> Decoded {
    let (has_mask, targets) = (d.flag("sync"), d.target_pair()?);
    join(d, Collective::Elect, Vec::new(), Predicate::TRUE, has_mask)?;
    collect(d, targets)
}

pub fn active_mask(d: &mut Decoder) -> Decoded {
    d.ty()?;
    let target = d.target()?;
    d.compute(move |registers, mask| registers.write(target, mask, |_| mask.into()))
}
