//! A piece of work as the launch of one kernel whose PTX is known, which is what can be weighed and fused.

use std::sync::Arc;

use ptx::{Basis, Indexing, Invocation, Opaque, ParameterOffset, Pointers, Shape, Workload};
use smallvec::SmallVec;

use super::Leaf;
use crate::cost::Cost;
use crate::program::Code;
use crate::{Buffer, Device, Kernel};

const BLOCK_THREADS: u32 = 256;

#[derive(Clone)]
pub(crate) struct Call {
    pub code: Arc<Code>,
    /// `None` for a memset or a copy.
    pub kernel: Option<Kernel>,
    pub shape: Shape,
    pub shared_bytes: u32,
    /// For each of the code's parameters, a buffer or bytes.
    pub arguments: Vec<Leaf>,
    pub buffers: SmallVec<[(ParameterOffset, Buffer); 4]>,
    pub nulls: Vec<ParameterOffset>,
    /// The inputs that have params.
    pub variable: Basis,
}

impl Call {
    /// For a memset or a copy. `other` is its value or its source.
    pub(super) fn element_wise(code: Option<Arc<Code>>, to: Buffer, other: Leaf) -> Option<Self> {
        let blocks = i32::try_from(to.length().div_ceil(BLOCK_THREADS as usize)).ok()? as u32;
        let arguments = vec![Leaf::word(to.length() as u64), Leaf::Buffer(to), other];
        let buffers = arguments.iter().enumerate().filter_map(|(index, it)| Some(((index, 0), it.buffer()?.clone())));
        let (buffers, shape) = (buffers.collect(), Shape { grid: [blocks, 1, 1], block: [BLOCK_THREADS, 1, 1] });
        Some(Self {
            code: code?,
            kernel: None,
            shape,
            shared_bytes: 0,
            arguments,
            buffers,
            nulls: Vec::new(),
            variable: 0,
        })
    }

    pub fn indexing(&self) -> Result<Arc<Indexing>, Opaque> {
        let buffers = self.buffers.iter().map(|(place, _)| *place).collect();
        let parameters = self.arguments.iter().map(|it| if let Leaf::Bytes(bytes) = it { bytes } else { &[0; 8][..] });
        let (parameters, pointers) = (parameters.collect(), Pointers { buffers, nulls: self.nulls.clone() });
        self.code.analyze(&Invocation { shape: self.shape, parameters, pointers, variable: self.variable })
    }

    pub fn workload(&self, indexing: &Indexing) -> Workload {
        let sizes: SmallVec<[_; 8]> = self.buffers.iter().map(|(_, buffer)| buffer.bytesize() as u64).collect();
        indexing.workload(&sizes, |_, _| {})
    }

    pub fn cost(&self, device: Device, indexing: &Indexing) -> Cost {
        Cost::of_kernel(device.card(), self.shape, &self.workload(indexing), self.code.resources)
    }
}

impl Leaf {
    pub(crate) fn word(value: u64) -> Self {
        Self::Bytes(value.to_le_bytes().into())
    }
}
