//! Tensor-core instructions. The 32 lanes of a warp hold a matrix together, each a fragment of it in its registers.
//!
//! Where the ISA leaves layouts or rounding open, these are an H100's.

mod arithmetic;
mod element;
mod layout;
mod movement;
mod product;
mod sparsity;

pub use movement::{load_rows, store_rows, transpose};
pub use product::mma;

use crate::FaultKind;
use crate::decode::{DecodeError, Decoded, Decoder};
use crate::fault::{Outcome, fail};
use crate::machine::{Collective, Context};
use crate::registers::{ALL, first};

/// A is `m` by `k`, B is `k` by `n`, and the accumulators C and D are `m` by `n`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Shape {
    m: usize,
    n: usize,
    k: usize,
}

impl Shape {
    fn claim(d: &mut Decoder) -> Decoded<Shape> {
        let shape = d.claim(|word| {
            let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            let [m, n, k] = [m, n, k].map(|size| size.parse::<u16>().ok().map(usize::from));
            Some(Shape { m: m?, n: n?, k: k? })
        });
        shape.ok_or(DecodeError::Unsupported)
    }
}

/// Claims the next `.row` or `.col`.
fn is_row_major(d: &mut Decoder) -> Decoded<bool> {
    d.choice(&[("row", true), ("col", false)]).ok_or(DecodeError::Unsupported)
}

pub fn wmma(d: &mut Decoder) -> Decoded {
    match d.one_of(&["load", "store", "mma"]) {
        Some("load") => movement::load_fragment(d),
        Some("store") => movement::store_fragment(d),
        Some(_) => product::wmma(d),
        None => Err(DecodeError::Unsupported),
    }
}

/// Emits a step that waits for every lane that has not exited.
fn converge(d: &mut Decoder, operation: Collective) -> Decoded {
    let members = d.constant(ALL.into());
    d.synchronize(move |context, mask| {
        context.join(operation, Some(&members), &[], 0, mask);
        Ok(())
    })
}

/// Emits `run`, for when the whole warp has come to this instruction.
fn warp_wide(
    d: &mut Decoder,
    operation: Collective,
    run: impl Fn(&mut Context) -> Outcome + Send + Sync + 'static,
) -> Decoded {
    d.ignore(&["sync", "aligned"]);
    converge(d, operation)?;
    d.effect(move |context, mask| {
        if mask != ALL {
            let what = format!("reached a matrix instruction with lanes {mask:#010x}, but it needs all 32 of a warp");
            return fail(FaultKind::Barrier, first(mask), what);
        }
        run(context)
    })
}
