//! A gemm with a bias, which cuBLASLt adds in the same kernel.

use std::ffi::c_int;
use std::ptr::{from_ref, null_mut};

use engine::{Result, bail};

use super::call::{Call, Operand, alignment};
use super::library::{Heuristic, Input, Library, Pointer};
use crate::library::Function;

/// Attributes of a `cublasLtMatmulDesc_t`.
const TRANSPOSE_A: c_int = 3;
const TRANSPOSE_B: c_int = 4;
const EPILOGUE: c_int = 7;
const BIAS_POINTER: c_int = 8;
/// Of a `cublasLtMatrixLayout_t`.
const BATCH_COUNT: c_int = 5;
const BATCH_STRIDE: c_int = 6;
/// Of a `cublasLtMatmulPreference_t`. The alignments are those of A, B, C and D.
const WORKSPACE_BYTES: c_int = 1;
const REDUCTION_SCHEMES: c_int = 3;
const ALIGNMENTS: [c_int; 4] = [5, 6, 7, 8];

const EPILOGUE_BIAS: u32 = 4;
/// Partial sums stay in the compute type.
const REDUCE_IN_COMPUTE_TYPE: u32 = 2;

/// One of cuBLASLt's descriptors, which is destroyed with this value.
struct Descriptor {
    library: &'static Library,
    raw: Pointer,
    set: Function<unsafe extern "C" fn(Pointer, c_int, Input, usize) -> c_int>,
    destroy: Function<unsafe extern "C" fn(Pointer) -> c_int>,
}

impl Descriptor {
    fn operation(library: &'static Library, call: &Call, bias: u64) -> Result<Self> {
        let mut new = Self { library, raw: null_mut(), set: library.set_operation, destroy: library.destroy_operation };
        // SAFETY: the pointer is to a local.
        unsafe { checked!(library, library.create_operation, &mut new.raw, call.compute_type, call.scale_type)? };
        new.set(TRANSPOSE_A, call.operands[0].operation)?;
        new.set(TRANSPOSE_B, call.operands[1].operation)?;
        new.set(EPILOGUE, EPILOGUE_BIAS)?;
        new.set(BIAS_POINTER, bias).map(|()| new)
    }

    fn layout(library: &'static Library, operand: Operand, batch: c_int) -> Result<Self> {
        let mut new = Self { library, raw: null_mut(), set: library.set_layout, destroy: library.destroy_layout };
        let Operand { data_type, shape: [rows, columns], leading, stride, .. } = operand;
        // SAFETY: the pointer is to a local.
        unsafe { checked!(library, library.create_layout, &mut new.raw, data_type, rows, columns, leading.into())? };
        new.set(BATCH_COUNT, batch)?;
        new.set(BATCH_STRIDE, stride).map(|()| new)
    }

    /// cuBLASLt has no attribute for the alignment of the bias, and reads it as it writes D.
    fn preference(library: &'static Library, call: &Call, bias: u64) -> Result<Self> {
        let mut new =
            Self { library, raw: null_mut(), set: library.set_preference, destroy: library.destroy_preference };
        // SAFETY: the pointer is to a local.
        unsafe { checked!(library, library.create_preference, &mut new.raw)? };
        let [a, b, c] = call.operands.map(|operand| operand.alignment);
        let result = c.min(alignment(bias));
        ALIGNMENTS
            .into_iter()
            .zip([a, b, result, result])
            .try_for_each(|(attribute, bytes)| new.set(attribute, bytes))?;
        new.set(REDUCTION_SCHEMES, REDUCE_IN_COMPUTE_TYPE)?;
        new.set(WORKSPACE_BYTES, call.workspace.1 as u64).map(|()| new)
    }

    fn set<T>(&self, attribute: c_int, value: T) -> Result<()> {
        // SAFETY: the descriptor is live, and the library copies the value, whose size it checks.
        unsafe { checked!(self.library, self.set, self.raw, attribute, from_ref(&value).cast(), size_of::<T>()) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: the descriptor is this value's own.
            unsafe { (self.destroy.call)(self.raw) };
        }
    }
}

/// `handle` is cuBLAS's, which also serves as cuBLASLt's.
#[rustfmt::skip]
pub fn multiply(library: &'static Library, handle: Pointer, stream: Pointer, call: &Call, bias: u64) -> Result<()> {
    let operation = Descriptor::operation(library, call, bias)?;
    let preference = Descriptor::preference(library, call, bias)?;
    let layout = |operand| Descriptor::layout(library, operand, call.batch);
    let ([a, b, c], [alpha, beta], (workspace, bytes)) = (call.operands, call.factors(), call.workspace);
    let (a_layout, b_layout, c_layout) = (layout(a)?, layout(b)?, layout(c)?);
    let (mut best, mut found) = (Heuristic::default(), 0);
    // SAFETY: live handles and descriptors, pointers to locals with room for one result, and matrices that the engine
    // checked to hold these sizes. The factors have the operation's scale type, and are read during the call.
    unsafe {
        checked!(
            library, library.heuristic, handle, operation.raw, a_layout.raw, b_layout.raw, c_layout.raw, c_layout.raw,
            preference.raw, 1, &mut best, &mut found,
        )?;
        if found == 0 {
            bail!(Unsupported, "cuBLASLt has no kernel for this gemm with a bias");
        }
        checked!(
            library, library.matmul, handle, operation.raw, alpha, a.pointer, a_layout.raw, b.pointer, b_layout.raw,
            beta, c.pointer, c_layout.raw, c.pointer, c_layout.raw, &best, workspace, bytes, stream,
        )
    }
}
