//! Matrix products on the CPU. As in cuBLAS, 16-bit floats are summed in 32 bits and rounded once.

use engine::op::Gemm;
use engine::{DType, Number, Result, StridedView, Strides};
use ndarray::{Array2, LinalgScalar};

use crate::machine::Machine;

/// The first compute capability with TF32.
const FIRST_TF32_MAJOR: u32 = 8;

pub fn multiply(gemm: &Gemm, machine: &Machine) -> Result<()> {
    let input = &gemm.matrices[0].buffer;
    match input.dtype() {
        DType::F64 => multiply_in(gemm, machine, |value| value, |value| value),
        DType::F32 if gemm.product.tf32 && input.device().card().major >= FIRST_TF32_MAJOR => {
            multiply_in(gemm, machine, |value| value as f32, round_to_tf32)
        }
        _ => multiply_in(gemm, machine, |value| value as f32, |value| value),
    }
}

/// To the nearest number with 10 bits of fraction, away from zero in a tie.
fn round_to_tf32(value: f32) -> f32 {
    if value.is_finite() { f32::from_bits((value.to_bits() + (1 << 12)) & !0x1fff) } else { value }
}

/// `narrow` gives the type that sums are kept in, and `round` is applied to the elements of `a` and `b`.
fn multiply_in<T: LinalgScalar + Into<f64>>(
    gemm: &Gemm,
    machine: &Machine,
    narrow: fn(f64) -> T,
    round: fn(T) -> T,
) -> Result<()> {
    let ([a, b, c], [alpha, beta]) = (&gemm.matrices, gemm.factors.map(narrow));
    // A matrix whose factor is zero is not read, so a NaN in it does not spread.
    let load_if = |factor: T, view: &StridedView, index| match factor.is_zero() {
        true => Ok(Array2::zeros((view.strides.rows, view.strides.width))),
        false => load(view, index, machine, narrow),
    };
    let input = |view, index, is_transposed: bool| {
        load_if(alpha, view, index)
            .map(|matrix| (if is_transposed { matrix.reversed_axes() } else { matrix }).mapv(round))
    };
    let row = |bias: &engine::Buffer| StridedView::whole(bias.clone());
    let bias = gemm.bias.as_ref().map(|bias| load(&row(bias), 0, machine, narrow)).transpose()?;
    for index in 0..gemm.product.batch as usize {
        let (left, right) = (input(a, index, gemm.product.transpose_a)?, input(b, index, gemm.product.transpose_b)?);
        let mut result = load_if(beta, c, index)?;
        ndarray::linalg::general_mat_mul(alpha, &left, &right, beta, &mut result);
        store(c, index, machine, &if let Some(bias) = &bias { result + bias } else { result })?;
    }
    Ok(())
}

/// Runs `using` on the bytes from the first element of the matrix at `index` to the last of the batch.
fn with_matrix<T>(
    view: &StridedView,
    index: usize,
    machine: &Machine,
    using: impl FnOnce(&mut [u8]) -> T,
) -> Result<T> {
    let span = view.span();
    let start = index.saturating_mul(view.strides.stride).saturating_mul(span.dtype().size()).min(span.bytesize());
    machine.with_bytes(span.address() + start as u64, span.bytesize() - start, using)
}

fn load<T>(view: &StridedView, index: usize, machine: &Machine, narrow: fn(f64) -> T) -> Result<Array2<T>> {
    let (Strides { rows, width, pitch, .. }, dtype) = (view.strides, view.buffer.dtype());
    with_matrix(view, index, machine, |bytes| {
        Array2::from_shape_fn((rows, width), |(row, column)| {
            let element = &bytes[(row * pitch + column) * dtype.size()..][..dtype.size()];
            narrow(if let Number::Float(value) = Number::decode(dtype, element) { value } else { 0.0 })
        })
    })
}

fn store<T: Copy + Into<f64>>(view: &StridedView, index: usize, machine: &Machine, matrix: &Array2<T>) -> Result<()> {
    let (pitch, dtype) = (view.strides.pitch, view.buffer.dtype());
    with_matrix(view, index, machine, |bytes| {
        matrix.indexed_iter().try_for_each(|((row, column), value)| {
            let bits = Number::Float((*value).into()).encode(dtype)?.to_le_bytes();
            bytes[(row * pitch + column) * dtype.size()..][..dtype.size()].copy_from_slice(&bits[..dtype.size()]);
            Ok(())
        })
    })?
}
