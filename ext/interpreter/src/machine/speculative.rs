//! Reads of variables that count only once their value is used. `decode::speculation` finds them.

use super::{Context, Request, Space};
use crate::address::{GLOBAL_START, SHARED_STRIDE, within_window};
use crate::fault::Outcome;
use crate::race::{Kind, Semantics, Time, Words};
use crate::registers::{LANES, Mask};

#[derive(Clone, Copy, Default)]
pub struct SpeculativeRead {
    /// Its number within its function.
    pub number: usize,
    /// A generic address.
    pub address: u64,
    pub size: usize,
    pub is_seed: bool,
}

impl SpeculativeRead {
    fn request(&self, space: Space) -> Request {
        let semantics = Semantics { is_seed: self.is_seed, ..Semantics::default() };
        Request { semantics, ..Request::plain(space, self.size, Kind::Read) }
    }
}

#[derive(Clone, Copy, Default)]
pub struct PendingRead {
    read: SpeculativeRead,
    function: usize,
    pc: usize,
    time: Time,
    lanes: Mask,
}

impl Context<'_> {
    pub fn note_reads(&mut self, reads: &[SpeculativeRead], lanes: Mask) {
        let (time, function) = (self.cluster.races.note_access(), self.frame.function);
        for &read in reads {
            if self.warp.unconfirmed.len() <= read.number {
                self.warp.unconfirmed.resize(read.number + 1, PendingRead::default());
            }
            self.warp.unconfirmed[read.number] = PendingRead { read, function, pc: self.pc, time, lanes };
        }
    }

    /// Checks the reads numbered in `numbers` for races, unless threads have synchronized since.
    pub fn confirm_reads(&mut self, mut numbers: u64, mask: Mask) -> Outcome {
        while numbers != 0 {
            let Some(entry) = self.warp.unconfirmed.get_mut(numbers.trailing_zeros() as usize) else { break };
            numbers &= numbers - 1;
            let (lanes, read @ SpeculativeRead { address, size, .. }) = (entry.lanes & mask, entry.read);
            if lanes == 0 || entry.function != self.frame.function || entry.time != self.cluster.races.now() {
                continue;
            }
            entry.lanes &= !lanes;
            if address >= GLOBAL_START {
                let pc = entry.pc;
                self.confirm_global_read(pc, read, lanes);
                continue;
            }
            let address = within_window(address);
            let region = self.grid.kernel.shared.get(((address / SHARED_STRIDE) as usize).wrapping_sub(1));
            let offset = region.map(|region| region.offset as u64 + address % SHARED_STRIDE);
            // Only a load through a register that was never set can have been elsewhere.
            let Some(offset) = offset.filter(|&offset| offset as usize + size <= self.grid.block_shared_bytes) else {
                continue;
            };
            let offsets = [(self.block.rank * self.grid.block_shared_bytes) as u64 + offset; LANES];
            let access = self.warp_access(&read.request(Space::Shared), lanes, 0);
            let time = self.cluster.races.now();
            self.check_shared(&access, time, &offsets)?;
        }
        Ok(())
    }

    /// Judges it as of the load, at `pc`, so that a finding has that line.
    fn confirm_global_read(&mut self, pc: usize, read: SpeculativeRead, lanes: Mask) {
        let user = std::mem::replace(&mut self.pc, pc);
        let access = self.warp_access(&read.request(Space::Global), lanes, 0);
        let time = self.cluster.races.now();
        self.check_global(&access, time, Words { origin: read.address, offsets: &[0; LANES], size: read.size }, 0);
        self.pc = user;
    }
}
