//! Special registers, such as `%tid` and `%clock`.

use super::{DecodeError, Decoded, Decoder, RESERVED_REGISTERS, RESERVED_SHARED_BYTES};
use crate::address;
use crate::machine::Context;
use crate::registers::{LANES, Register};

/// Simulated time, chosen to pass at about the speed of real time.
const CYCLES_PER_INSTRUCTION: u64 = 32;
const NANOSECONDS_PER_INSTRUCTION: u64 = 20;

fn cycles(context: &Context) -> u64 {
    (context.grid.executed * CYCLES_PER_INSTRUCTION).wrapping_add(context.grid.slept * 2)
}

fn nanoseconds(context: &Context) -> u64 {
    (context.grid.executed * NANOSECONDS_PER_INSTRUCTION).wrapping_add(context.grid.slept)
}

fn multiprocessor(context: &Context) -> u64 {
    let ([x, y, z], [width, height, _]) =
        (context.block.index.map(u128::from), context.grid.launch.grid.map(u128::from));
    (((z * height + y) * width + x) % u128::from(context.grid.launch.sm_count.max(1))) as u64
}

fn workspace(context: &Context) -> u64 {
    if context.grid.launch.is_cooperative { address::WORKSPACE } else { 0 }
}

impl Decoder<'_> {
    /// Emits a step that copies a special register to `target`.
    pub(super) fn read_special(&mut self, name: &str, component: Option<&str>, target: Register) -> Decoded {
        let axis = component.and_then(|component| ["x", "y", "z"].iter().position(|&axis| axis == component));
        let uniform: fn(&Context, usize) -> u64 = match (name, axis) {
            ("%tid", Some(axis)) => {
                return self.effect(move |context, mask| {
                    let indexes = &context.grid.thread_indexes[context.warp.index][axis];
                    context.warp.registers.copy(target, mask, indexes);
                    Ok(())
                });
            }
            ("%ntid", Some(_)) => |context, axis| context.grid.launch.block[axis].into(),
            ("%ctaid", Some(_)) => |context, axis| context.block.index[axis].into(),
            ("%nctaid", Some(_)) => |context, axis| context.grid.launch.grid[axis].into(),
            ("%clusterid", Some(_)) => |context, axis| (context.block.index[axis] / context.grid.cluster[axis]).into(),
            ("%nclusterid", Some(_)) => {
                |context, axis| (context.grid.launch.grid[axis] / context.grid.cluster[axis]).into()
            }
            ("%cluster_ctaid", Some(_)) => {
                |context, axis| (context.block.index[axis] % context.grid.cluster[axis]).into()
            }
            ("%cluster_nctaid", Some(_)) => |context, axis| context.grid.cluster[axis].into(),
            ("%cluster_ctarank", None) => |context, _| context.block.rank as u64,
            ("%cluster_nctarank", None) => |context, _| context.grid.cluster_blocks() as u64,
            ("%gridid", None) => |_, _| 1,
            ("%tid" | "%ntid" | "%ctaid" | "%nctaid", None) if component == Some("w") => |_, _| 0,
            ("%tid" | "%ntid" | "%ctaid" | "%nctaid", None) => return Err(DecodeError::Unsupported),
            ("%warpid", _) => |context, _| context.warp.index as u64,
            ("%nwarpid", _) => |_, _| 64,
            ("%smid", _) => |context, _| multiprocessor(context),
            ("%nsmid", _) => |context, _| context.grid.launch.sm_count.into(),
            ("%clock" | "%clock64", _) => |context, _| cycles(context),
            ("%clock_hi", _) => |context, _| cycles(context) >> 32,
            ("%globaltimer" | "%globaltimer_lo", _) => |context, _| nanoseconds(context),
            ("%globaltimer_hi", _) => |context, _| nanoseconds(context) >> 32,
            ("%dynamic_smem_size", _) => |context, _| context.grid.launch.dynamic_shared_bytes.into(),
            ("%total_smem_size", _) => |context, _| {
                let bytes =
                    context.grid.kernel.static_shared_bytes + u64::from(context.grid.launch.dynamic_shared_bytes);
                bytes.next_multiple_of(128)
            },
            // Cooperative groups look here for the workspace of a cooperative launch.
            ("%envreg1", _) => |context, _| workspace(context) >> 32,
            ("%envreg2", _) => |context, _| address::within_window(workspace(context)),
            _ => return self.read_fixed_special(name, target),
        };
        let axis = axis.unwrap_or(0);
        self.effect(move |context, mask| {
            let value = uniform(context, axis);
            context.warp.registers.write(target, mask, |_| value);
            Ok(())
        })
    }

    fn read_fixed_special(&mut self, name: &str, target: Register) -> Decoded {
        let value: fn(u64) -> u64 = match (name, name.strip_prefix(RESERVED_REGISTERS)) {
            ("%laneid", _) => |lane| lane,
            ("%lanemask_eq", _) => |lane| 1 << lane,
            ("%lanemask_lt", _) => |lane| (1 << lane) - 1,
            ("%lanemask_le", _) => |lane| (2 << lane) - 1,
            ("%lanemask_ge", _) => |lane| 0xffff_ffff << lane,
            ("%lanemask_gt", _) => |lane| 0xffff_fffe << lane,
            (_, Some("_begin" | "_0")) => |_| address::of_shared_region(0),
            (_, Some("_1")) => |_| address::of_shared_region(0) + 256,
            (_, Some("_end")) => |_| address::of_shared_region(0) + RESERVED_SHARED_BYTES as u64,
            (_, Some("_cap")) => |_| RESERVED_SHARED_BYTES as u64,
            _ => return Err(DecodeError::Lacks(name.into())),
        };
        let values: [u64; LANES] = std::array::from_fn(|lane| value(lane as u64));
        self.compute(move |registers, mask| registers.write(target, mask, |lane| values[lane]))
    }
}
