//! A collective in NCCL's terms.

use std::ffi::c_int;

use engine::op::{Message, Reduction, Transfer};
use engine::{Buffer, DType, Result};

use super::library::{Library, Pointer};

/// What is only moved goes as bytes.
const BYTES: c_int = 1;

/// Where calls go.
#[derive(Clone, Copy)]
pub struct Target {
    pub library: &'static Library,
    pub communicator: Pointer,
    pub stream: Pointer,
}

impl Target {
    pub fn transfer(self, transfer: &Transfer) -> Result<()> {
        let (Self { library: nccl, communicator, stream }, at) = (self, |it: &Buffer| it.address() as Pointer);
        // SAFETY: live handles, and the engine checked that the buffers have these lengths.
        unsafe {
            match transfer {
                Transfer::AllReduce { from, to, op } | Transfer::ReduceScatter { from, to, op } => {
                    let is_scattered = matches!(transfer, Transfer::ReduceScatter { .. });
                    let function = if is_scattered { nccl.reduce_scatter } else { nccl.all_reduce };
                    let (dtype, op) = (data_type(to.dtype()), operation(*op));
                    checked!(nccl, function, at(from), at(to), to.length(), dtype, op, communicator, stream)
                }
                Transfer::Broadcast { buffer, root } => {
                    let (address, bytes) = (at(buffer), buffer.bytesize());
                    checked!(nccl, nccl.broadcast, address, address, bytes, BYTES, *root as c_int, communicator, stream)
                }
                Transfer::AllGather { from, to } => {
                    checked!(nccl, nccl.all_gather, at(from), at(to), from.bytesize(), BYTES, communicator, stream)
                }
                Transfer::Exchange { send, receive } => {
                    let half = |it: &Message| (it.buffer.address(), it.buffer.bytesize(), it.peer);
                    nccl.grouped(|| self.exchange([send, receive].map(|it| it.as_ref().map(half))))
                }
            }
        }
    }

    /// Takes the address, the bytes and the peer of what it sends and of what it receives. Call it inside a group.
    ///
    /// # Safety
    /// That memory must be there whenever the calls run.
    pub unsafe fn exchange(self, halves: [Option<(u64, usize, u32)>; 2]) -> Result<()> {
        let Self { library: nccl, communicator, stream } = self;
        for (function, half) in [nccl.send, nccl.receive].into_iter().zip(halves) {
            let Some((address, bytes, peer)) = half else { continue };
            // SAFETY: live handles, and the caller's promise.
            unsafe { checked!(nccl, function, address as Pointer, bytes, BYTES, peer as c_int, communicator, stream)? };
        }
        Ok(())
    }
}

/// The engine refuses arithmetic on 16-bit integers.
fn data_type(dtype: DType) -> c_int {
    match dtype {
        DType::I8 => 0,
        DType::U8 | DType::I16 | DType::U16 => BYTES,
        DType::I32 => 2,
        DType::U32 => 3,
        DType::I64 => 4,
        DType::U64 => 5,
        DType::F16 => 6,
        DType::F32 => 7,
        DType::F64 => 8,
        DType::BF16 => 9,
    }
}

fn operation(op: Reduction) -> c_int {
    match op {
        Reduction::Sum => 0,
        Reduction::Prod => 1,
        Reduction::Max => 2,
        Reduction::Min => 3,
        Reduction::Avg => 4,
    }
}
