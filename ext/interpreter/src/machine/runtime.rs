//! The functions that the driver links into a module.

use super::Context;
use crate::FaultKind;
use crate::code::Slot;
use crate::fault::{Outcome, fail};
use crate::memory::Class;
use crate::registers::{LANES, Mask, lanes, poison};

#[derive(Clone, Copy)]
pub enum RuntimeFunction {
    Print,
    AssertFail,
    SetConditional,
    Malloc,
    Free,
}

impl RuntimeFunction {
    pub fn named(name: &str) -> Option<RuntimeFunction> {
        Some(match name {
            "vprintf" => RuntimeFunction::Print,
            "__assertfail" | "__assert_fail" => RuntimeFunction::AssertFail,
            "cudaGraphSetConditional" => RuntimeFunction::SetConditional,
            "malloc" | "__nv_aligned_device_malloc" => RuntimeFunction::Malloc,
            "free" => RuntimeFunction::Free,
            _ => return None,
        })
    }
}

impl Context<'_> {
    pub fn call_runtime(
        &mut self,
        function: RuntimeFunction,
        arguments: &[Slot],
        results: &[Slot],
        mask: Mask,
    ) -> Outcome {
        if self.warp.undefined.is_some() {
            self.follow_runtime_call(arguments, results, mask);
        }
        let mut rows = [[0; LANES]; 4];
        for (row, &slot) in rows.iter_mut().zip(arguments) {
            *row = self.read_slot((self.frame, slot), 0, mask);
        }
        let mut values = [0; LANES];
        for lane in lanes(mask) {
            values[lane] = self.call_runtime_in_lane(function, rows.each_ref().map(|row| row[lane]), lane)?;
        }
        if let Some(&slot) = results.first() {
            self.write_slot((self.frame, slot), 0, mask, &values);
        }
        Ok(())
    }

    fn call_runtime_in_lane(&mut self, function: RuntimeFunction, [a, b, c, d]: [u64; 4], lane: usize) -> Outcome<u64> {
        match function {
            RuntimeFunction::Print => self.printf(a, b, lane),
            RuntimeFunction::AssertFail => {
                let mut text = |address| -> Outcome<String> {
                    Ok(String::from_utf8_lossy(&self.read_string(address, usize::MAX, lane)?).into_owned())
                };
                let (condition, file, function) = (text(a)?, text(b)?, text(d)?);
                let what = format!("failed the assertion `{condition}` in {function} ({file}:{})", c as u32);
                fail(FaultKind::Assert, lane, what)
            }
            RuntimeFunction::SetConditional if self.host.set_conditional(a, b as u32) => Ok(0),
            RuntimeFunction::SetConditional => {
                let what =
                    format!("called cudaGraphSetConditional with {a:#x}, which is no condition of the running graph");
                fail(FaultKind::Address, lane, what)
            }
            RuntimeFunction::Malloc => {
                let Some(address) = self.memory.allocate_as(Class::Heap, a as usize, "block from malloc") else {
                    return Ok(0);
                };
                if let Some(bytes) = self.memory.bytes_mut(address, a as usize) {
                    poison(bytes);
                }
                if self.grid.launch.is_sanitized {
                    self.memory.mark_unwritten(address);
                }
                Ok(address)
            }
            RuntimeFunction::Free => {
                let block = self.memory.holder(a);
                if a != 0 && block.is_none_or(|block| block.address != a || block.class != Class::Heap) {
                    return fail(
                        FaultKind::Address,
                        lane,
                        format!("freed {a:#x}, which is not a live block from malloc"),
                    );
                }
                self.memory.free(a);
                Ok(0)
            }
        }
    }

    /// A C string of at most `limit` bytes.
    pub(super) fn read_string(&mut self, address: u64, limit: usize, lane: usize) -> Outcome<Vec<u8>> {
        if address == 0 {
            return Ok(b"(null)".to_vec());
        }
        let mut text = Vec::new();
        while text.len() < limit {
            match self.peek(address.wrapping_add(text.len() as u64), 1, lane)? {
                0 => break,
                byte => text.push(byte as u8),
            }
        }
        Ok(text)
    }
}
