//! A gemm in cuBLAS's terms. cuBLAS is column-major, and a row-major matrix is its transpose there, so this asks for
//! cᵀ = bᵀ aᵀ.

use std::ffi::c_int;
use std::ptr::{from_ref, null_mut};

use engine::op::{Gemm, Product};
use engine::{DType, StridedView};

use super::library::{Input, Pointer};

/// Values of `cublasComputeType_t`.
const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const COMPUTE_32F_FAST_TF32: c_int = 77;

pub struct Call {
    /// m, n and k.
    pub sizes: [c_int; 3],
    /// A, B and C.
    pub operands: [Operand; 3],
    pub batch: c_int,
    pub compute_type: c_int,
    /// The `cudaDataType` of the factors.
    pub scale_type: c_int,
    pub workspace: (Pointer, usize),
    wide_factors: [f64; 2],
    narrow_factors: [f32; 2],
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub pointer: Pointer,
    /// A `cublasOperation_t`: 1 if it is transposed.
    pub operation: c_int,
    pub data_type: c_int,
    /// Its rows and columns as it is stored.
    pub shape: [u64; 2],
    pub leading: c_int,
    pub stride: i64,
    /// In bytes, that of every column of every matrix.
    pub alignment: u32,
}

impl Call {
    pub fn new(gemm: &Gemm) -> Self {
        let (Product { m, n, k, transpose_a, transpose_b, batch, tf32 }, [a, b, c]) = (gemm.product, &gemm.matrices);
        let (compute_type, scale) = match a.buffer.dtype() {
            DType::F64 => (COMPUTE_64F, DType::F64),
            DType::F32 if tf32 => (COMPUTE_32F_FAST_TF32, DType::F32),
            _ => (COMPUTE_32F, DType::F32),
        };
        Self {
            sizes: [n, m, k].map(|size| size as c_int),
            operands: [Operand::new(b, transpose_b), Operand::new(a, transpose_a), Operand::new(c, false)],
            batch: batch as c_int,
            compute_type,
            scale_type: data_type(scale),
            workspace: gemm.workspace.as_ref().map_or((null_mut(), 0), |it| (it.address() as Pointer, it.bytesize())),
            wide_factors: gemm.factors,
            narrow_factors: gemm.factors.map(|factor| factor as f32),
        }
    }

    /// Pointers to alpha and beta, which last as long as `self` stays in place.
    pub fn factors(&self) -> [Input; 2] {
        match self.compute_type {
            COMPUTE_64F => self.wide_factors.each_ref().map(|factor| from_ref(factor).cast()),
            _ => self.narrow_factors.each_ref().map(|factor| from_ref(factor).cast()),
        }
    }
}

impl Operand {
    fn new(StridedView { buffer, strides }: &StridedView, is_transposed: bool) -> Self {
        let stride = if strides.batch > 1 { strides.stride as u64 } else { 0 };
        let steps = (strides.pitch as u64 | stride).wrapping_mul(buffer.dtype().size() as u64);
        Self {
            pointer: buffer.address() as Pointer,
            operation: is_transposed.into(),
            data_type: data_type(buffer.dtype()),
            shape: [strides.width as u64, strides.rows as u64],
            leading: strides.pitch.max(1) as c_int,
            stride: stride as i64,
            alignment: alignment(buffer.address() | steps),
        }
    }
}

/// The largest that cuBLASLt asks about is 256 bytes.
pub fn alignment(address: u64) -> u32 {
    1 << (address | 256).trailing_zeros()
}

/// A `cudaDataType`.
fn data_type(dtype: DType) -> c_int {
    match dtype {
        DType::F64 => 1,
        DType::F16 => 2,
        DType::BF16 => 14,
        _ => 0,
    }
}
