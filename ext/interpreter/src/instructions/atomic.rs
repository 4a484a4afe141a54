//! `atom` and `red`. Lanes take effect one at a time, in order.

use ptx::{Opcode, Type};

use super::load_store::{ignore_caching, pointer, semantics, space, vector_length};
use super::{Integer, packed, require};
use crate::Access;
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::machine::{Request, little_endian};
use crate::numeric::{Arithmetic, Format, Rounding};
use crate::race::{Acquire, Kind};
use crate::registers::{Mask, Register, lanes};

/// Makes the new value from the old one and the operand, given whether memory is shared.
type Update = Box<dyn Fn(u64, u64, bool) -> u64 + Send + Sync>;

const OPERATIONS: [&str; 10] = ["add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"];

pub fn update(d: &mut Decoder) -> Decoded {
    let operation = d.one_of(&OPERATIONS).ok_or(DecodeError::Unsupported)?;
    let (space, length, ty) = (space(d), vector_length(d), d.ty()?);
    let size = ty.size() * length;
    let (ty, length) = if ty == Type::B128 { (Type::B64, 2 * length) } else { (ty, length) };
    let ordering = d.one_of(&["relaxed", "acquire", "release", "acq_rel"]);
    let mut semantics = semantics(d, ordering);
    semantics.is_exchange = matches!(operation, "exch" | "cas");
    // The assembler makes an `atom` whose result is unused into a `red`, which reads nothing for its thread.
    if *d.opcode() == Opcode::Red || d.speculation.is_unused && semantics.acquire == Acquire::Implied {
        semantics.acquire = Acquire::Never;
    }
    let request = Request {
        access: Access::Atomic,
        semantics,
        ..Request::plain(space, size, if operation == "cas" { Kind::Swap } else { Kind::Atomic })
    };
    let targets = match d.opcode() {
        Opcode::Atom => d.operand().and_then(|operand| d.targets_of(operand, length))?,
        _ => vec![Register::SINK; length],
    };
    let pointer = pointer(d, space)?;
    let mut values = || d.operand().and_then(|operand| d.sources_of(operand, length, ty));
    let expected = if operation == "cas" { values()? } else { Vec::new() };
    let operands = values()?;
    let update = match Format::of(ty) {
        Some((format, count)) => float_update(d, operation, format, count)?,
        None => integer_update(operation, Integer::of(ty)?),
    };
    ignore_caching(d)?;

    let width = ty.size();
    d.effect(move |context, mask| {
        context.access(&request, &pointer, mask, &mut |registers, span| {
            let mut changed = 0;
            for lane in lanes(span.lanes) {
                let memory = &mut span.bytes[span.offsets[lane] as usize..][..size];
                let mut pairs = memory.chunks_exact(width).zip(&expected);
                let applies =
                    pairs.all(|(found, expected)| found == &registers.read(expected)[lane].to_le_bytes()[..width]);
                let mut olds = [0; 16];
                for ((element, operand), old) in memory.chunks_exact_mut(width).zip(&operands).zip(&mut olds) {
                    *old = little_endian(element);
                    if applies {
                        let new = update(*old, registers.read(operand)[lane], span.is_shared);
                        element.copy_from_slice(&new.to_le_bytes()[..width]);
                        changed |= Mask::from(little_endian(element) != *old) << lane;
                    }
                }
                targets.iter().zip(olds).for_each(|(&target, old)| registers.row_mut(target)[lane] = old);
            }
            changed
        })
    })?;
    super::asynchronous::signal_completion(d, &request)
}

fn integer_update(operation: &str, int: Integer) -> Update {
    match operation {
        "add" => Box::new(|old, value, _| old.wrapping_add(value)),
        "min" => Box::new(move |old, value, _| int.value(old).min(int.value(value)) as u64),
        "max" => Box::new(move |old, value, _| int.value(old).max(int.value(value)) as u64),
        "inc" => Box::new(move |old, limit, _| if old >= limit & int.mask() { 0 } else { old + 1 }),
        "dec" => Box::new(move |old, limit, _| if old == 0 || old > limit & int.mask() { limit } else { old - 1 }),
        "and" => Box::new(|old, value, _| old & value),
        "or" => Box::new(|old, value, _| old | value),
        "xor" => Box::new(|old, value, _| old ^ value),
        _ => Box::new(|_, value, _| value),
    }
}

fn float_update(d: &mut Decoder, operation: &str, format: Format, count: u32) -> Decoded<Update> {
    require(matches!(operation, "add" | "min" | "max"))?;
    // Single-precision addition flushes subnormals in global memory, but not in shared.
    let flushes_in_global = !d.flag("noftz") && format == Format::Single;
    let (is_add, is_max) = (operation == "add", operation == "max");
    Ok(Box::new(move |old, value, is_shared| {
        let flush = |bits| if flushes_in_global && !is_shared { format.flush(bits) } else { bits };
        let one = |[a, b]: [u64; 2]| match is_add {
            true => flush(format.evaluate(Arithmetic::Add, Rounding::Nearest, [flush(a), flush(b), 0])),
            false => format.extremum(a, b, is_max, false),
        };
        packed(format.bits(), count, one)([old, value])
    }))
}
