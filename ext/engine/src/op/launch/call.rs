//! A launch as the optimizer weighs and fuses it, and the launch of a fused kernel.

use ptx::passes::fuse::{Fused, Scope};
use ptx::{Opaque, SHAPE, Shape, basis_of};

use super::{Argument, ConfiguredKernel, Launch, LaunchOptions, Leaf};
use crate::op::{Call, Work};
use crate::{Kernel, Result};

impl Launch {
    pub(super) fn to_call(&self) -> Result<Call, Opaque> {
        let (code, dims, pointers) = (self.kernel().code()?, self.dims(), self.pointers());
        let conditions = self.conditions().map(|condition| condition.id as usize + 1).max();
        let bytes = self.parameter_bytes(&vec![0; conditions.unwrap_or(0)]);
        let (mut arguments, mut variable) = (Vec::new(), if self.configured.has_params { SHAPE } else { 0 });
        for (index, (arg, parameter)) in self.args.iter().zip(&self.kernel().signature().parameters).enumerate() {
            arguments.push(match arg {
                Argument::Leaf(buffer @ Leaf::Buffer(it)) if it.address() != 0 => buffer.clone(),
                _ => Leaf::Bytes(bytes[parameter.offset..][..parameter.size].into()),
            });
            let is_param = |leaf: &Leaf| matches!(leaf, Leaf::Scalar(scalar) if scalar.param.is_some());
            variable |= if arg.leaves().iter().any(is_param) { basis_of(index) } else { 0 };
        }
        let named = pointers.buffers.into_iter().zip(self.leaves().filter_map(Leaf::buffer).cloned());
        let lifted = (arguments.len()..).map(|index| (index, 0)).zip(code.variables.iter().cloned());
        let (buffers, empty): (smallvec::SmallVec<_>, _) = named.chain(lifted).partition(|(_, it)| it.address() != 0);
        let nulls = pointers.nulls.into_iter().chain(empty.into_iter().map(|(place, _)| place)).collect();
        arguments.extend(code.variables.iter().cloned().map(Leaf::Buffer));
        let (kernel, shape) = (Some(self.kernel().clone()), Shape { grid: dims.grid, block: dims.block });
        Ok(Call { code, kernel, shape, shared_bytes: dims.shared_bytes, arguments, buffers, nulls, variable })
    }

    pub(crate) fn fused(
        kernel: Kernel,
        fused: &Fused,
        scope: Scope,
        arguments: impl Iterator<Item = Leaf>,
    ) -> Result<Work> {
        let options = LaunchOptions::of_fused(fused.shape, fused.dynamic_shared_bytes, scope);
        Self::lay_out(ConfiguredKernel::new(kernel, options)?, arguments.map(Argument::Leaf).collect())
    }
}
