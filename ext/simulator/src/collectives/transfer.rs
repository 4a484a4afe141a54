//! What a collective does to memory, and what its ranks must agree on.

use engine::op::{Collective, Message, Reduction, Transfer};
use engine::{Buffer, DType, Number, Result};

use crate::machine::Machine;

const CONSEQUENCE: &str = "On GPUs they would hang, or give garbage";
pub const DEADLOCK: &str =
    "the ranks disagree on the order of their collectives, so that each waits for another. On GPUs they could hang";

/// All that must be the same on every rank.
struct Terms {
    op: Option<Reduction>,
    root: Option<u32>,
    /// A part, where each rank has one.
    length: usize,
    dtype: DType,
}

impl Terms {
    fn of(collective: &Collective) -> Option<Self> {
        let (op, root, buffer) = match &collective.transfer {
            Transfer::AllReduce { to, op, .. } | Transfer::ReduceScatter { to, op, .. } => (Some(*op), None, to),
            Transfer::Broadcast { buffer, root } => (None, Some(*root), buffer),
            Transfer::AllGather { from, .. } => (None, None, from),
            Transfer::Exchange { .. } => return None,
        };
        Some(Self { op, root, length: buffer.length(), dtype: buffer.dtype() })
    }
}

pub fn describe(collective: &Collective) -> String {
    let half = |message: &Option<Message>, verb, preposition| {
        message.as_ref().map(|Message { buffer, peer }| {
            format!(", {verb} {} {} {preposition} rank {peer}", buffer.length(), buffer.dtype())
        })
    };
    let details = match (&collective.transfer, Terms::of(collective)) {
        (Transfer::Exchange { send, receive }, _) => [half(send, "sending", "to"), half(receive, "receiving", "from")],
        (_, terms) => [
            terms.as_ref().map(|it| format!(" of {} {}", it.length, it.dtype)),
            terms.and_then(|it| it.op.map(|op| format!(", op: :{op}")).or(it.root.map(|it| format!(", root: {it}")))),
        ],
    };
    details.into_iter().flatten().fold(collective.verb.to_string(), |text, detail| text + &detail)
}

/// `parts` are those of the ranks that have come so far.
pub fn check_agreement(parts: &[&Collective]) -> Result<(), String> {
    let difference = |pair: &[&Collective]| {
        let (ours, theirs) = (Terms::of(pair[0])?, Terms::of(pair[1])?);
        let differences = [
            (pair[0].verb != pair[1].verb, "verb, or the order of their collectives"),
            (ours.dtype != theirs.dtype, "dtype"),
            (ours.length != theirs.length, "length"),
            (ours.op != theirs.op, "op"),
            (ours.root != theirs.root, "root"),
        ];
        let (_, what) = differences.into_iter().find(|(differs, _)| *differs)?;
        Some(disagreement([pair[0], pair[1]].map(|it| it.communicator.rank()), what))
    };
    parts.windows(2).find_map(difference).map_or(Ok(()), Err)
}

fn disagreement([first, second]: [u32; 2], what: &str) -> String {
    format!("ranks {first} and {second} disagree on the {what}. {CONSEQUENCE}")
}

pub fn deliver(sent: &Message, wanted: &Message, machine: &Machine) -> Result<(), String> {
    if sent.shape() != wanted.shape() {
        let what = if sent.buffer.dtype() == wanted.buffer.dtype() { "length" } else { "dtype" };
        return Err(disagreement([wanted.peer, sent.peer], what));
    }
    read(&sent.buffer, machine).and_then(|bytes| write(&wanted.buffer, &bytes, machine)).map_err(|it| it.to_string())
}

/// `parts` are by rank, and agree.
pub fn perform(parts: &[&Collective], machine: &Machine) -> Result<()> {
    let inputs = parts.iter().filter_map(|part| part.input()).map(|input| read(input, machine));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let result = match Terms::of(parts[0]) {
        Some(Terms { op: Some(op), dtype, .. }) => reduce(&inputs, op, dtype)?,
        _ => inputs.concat(),
    };
    for (rank, part) in parts.iter().enumerate() {
        let Some(output) = part.output() else { continue };
        let start = if matches!(part.transfer, Transfer::ReduceScatter { .. }) { rank * output.bytesize() } else { 0 };
        write(output, &result[start..][..output.bytesize()], machine)?;
    }
    Ok(())
}

fn read(buffer: &Buffer, machine: &Machine) -> Result<Vec<u8>> {
    machine.with_bytes(buffer.address(), buffer.bytesize(), |bytes| bytes.to_vec())
}

fn write(buffer: &Buffer, from: &[u8], machine: &Machine) -> Result<()> {
    machine.with_bytes(buffer.address(), buffer.bytesize(), |bytes| bytes.copy_from_slice(from))
}

fn reduce(inputs: &[Vec<u8>], op: Reduction, dtype: DType) -> Result<Vec<u8>> {
    let (size, mut result) = (dtype.size(), inputs[0].clone());
    for (index, element) in result.chunks_exact_mut(size).enumerate() {
        let terms = inputs.iter().map(|input| Number::decode(dtype, &input[index * size..][..size]));
        let bits = match Number::decode(dtype, element) {
            Number::Float(_) => reduce_floats(terms.map(float), op, dtype)?,
            _ => reduce_integers(terms.map(integer), op, dtype),
        };
        element.copy_from_slice(&bits.to_le_bytes()[..size]);
    }
    Ok(result)
}

/// As in NCCL, each step rounds to the dtype, and an average scales its terms before it adds them.
fn reduce_floats(terms: impl ExactSizeIterator<Item = f64>, op: Reduction, dtype: DType) -> Result<u64> {
    let round = |value| Number::Float(value).encode(dtype).map_or(value, |bits| float(from_bits(bits, dtype)));
    let scale = if op == Reduction::Avg { round(1.0 / terms.len() as f64) } else { 1.0 };
    let combine = |total: f64, term| match op {
        Reduction::Sum | Reduction::Avg => round(total + term),
        Reduction::Prod => round(total * term),
        Reduction::Min => total.min(term),
        Reduction::Max => total.max(term),
    };
    Number::Float(terms.map(|term| round(term * scale)).reduce(combine).unwrap_or_default()).encode(dtype)
}

/// Sums and products wrap, and an average divides the wrapped sum.
fn reduce_integers(terms: impl ExactSizeIterator<Item = i128>, op: Reduction, dtype: DType) -> u64 {
    let divisor = if op == Reduction::Avg { terms.len() as i128 } else { 1 };
    let combine = match op {
        Reduction::Sum | Reduction::Avg => i128::wrapping_add,
        Reduction::Prod => i128::wrapping_mul,
        Reduction::Min => i128::min,
        Reduction::Max => i128::max,
    };
    (integer(from_bits(terms.reduce(combine).unwrap_or_default() as u64, dtype)) / divisor) as u64
}

fn from_bits(bits: u64, dtype: DType) -> Number {
    Number::decode(dtype, &bits.to_le_bytes()[..dtype.size()])
}

fn float(number: Number) -> f64 {
    if let Number::Float(value) = number { value } else { 0.0 }
}

fn integer(number: Number) -> i128 {
    match number {
        Number::Signed(value) => value.into(),
        Number::Unsigned(value) => value.into(),
        _ => 0,
    }
}
