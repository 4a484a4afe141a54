//! Matrix products on the CPU. As in cuBLAS, 16-bit floats are summed in 32 bits and rounded once.

use engine::op::{Gemm, Product};
use engine::{Buffer, DType, Number, Result};
use ndarray::{Array2, LinalgScalar, ShapeBuilder};

use crate::machine::Machine;

pub fn multiply(gemm: &Gemm, machine: &Machine) -> Result<()> {
    if gemm.matrices[2].dtype() == DType::F64 {
        multiply_in(gemm, machine, |value| value)
    } else {
        multiply_in(gemm, machine, |value| value as f32)
    }
}

fn multiply_in<T: LinalgScalar + Into<f64>>(gemm: &Gemm, machine: &Machine, narrow: fn(f64) -> T) -> Result<()> {
    let Product { m, n, k, transpose_a, transpose_b } = gemm.product;
    let ([a, b, c], [alpha, beta]) = (gemm.used(), gemm.factors.map(narrow));
    // A matrix whose factor is zero is not read, so a NaN in it does not spread.
    let load = |buffer: &Buffer, rows: u32, columns: u32, is_transposed: bool, factor: T| {
        let (shape, dtype) = ((rows as usize, columns as usize).set_f(is_transposed), buffer.dtype());
        let element =
            |bytes| if let Number::Float(value) = Number::decode(dtype, bytes) { narrow(value) } else { T::zero() };
        let bytes = machine.with_bytes(buffer.address(), buffer.bytesize(), |bytes| bytes.to_vec())?;
        let elements =
            bytes.chunks_exact(dtype.size()).map(|bytes| if factor.is_zero() { T::zero() } else { element(bytes) });
        Ok::<_, engine::Error>(Array2::from_shape_vec(shape, elements.collect()).expect("`used` is of this shape"))
    };
    let (left, right) = (load(&a, m, k, transpose_a, alpha)?, load(&b, k, n, transpose_b, alpha)?);
    let mut result = load(&c, m, n, false, beta)?;
    ndarray::linalg::general_mat_mul(alpha, &left, &right, beta, &mut result);

    let (dtype, mut bytes) = (c.dtype(), Vec::with_capacity(c.bytesize()));
    for value in result {
        bytes.extend_from_slice(&Number::Float(value.into()).encode(dtype)?.to_le_bytes()[..dtype.size()]);
    }
    machine.with_bytes(c.address(), bytes.len(), |place| place.copy_from_slice(&bytes))
}
