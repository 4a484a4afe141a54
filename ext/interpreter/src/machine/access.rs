//! Checked access to every state space. No instruction reaches memory any other way.

use std::ops::Range;

use super::Context;
use crate::Access;
use crate::address::{
    GLOBAL_START, LOCAL_WINDOW, PARAMETER_WINDOW, SHARED_STRIDE, SHARED_WINDOW, STACK_START, WORKSPACE, split_shared,
    window, within_window,
};
use crate::fault::Outcome;
use crate::memory::Class;
use crate::race::{Kind, Semantics, Words};
use crate::registers::{
    ALL, LANES, Mask, Registers, Row, Source, accelerated, contains, each_lane, first, lanes, select,
};

/// The space that an instruction names. Constant memory is part of global memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    Shared,
    /// The shared memory of any block of the cluster.
    Cluster,
    Local,
    Parameter,
}

/// An address operand.
#[derive(Clone)]
pub struct Pointer {
    pub base: Source,
    pub offset: u64,
}

/// What an instruction does to memory, in each lane.
#[derive(Clone, Copy)]
pub struct Request {
    pub space: Space,
    pub size: usize,
    /// A power of two.
    pub align: usize,
    /// For the footprint.
    pub access: Access,
    /// For the race detector.
    pub kind: Kind,
    pub semantics: Semantics,
    /// Bytes that are checked and loaded, but do not count as read. One bit each.
    pub ignored: u32,
    /// Bytes that count as read, but are looked at for races only once their value is used.
    pub deferred: u32,
}

impl Request {
    /// The runs of bytes that are not ignored.
    pub(super) fn counted_runs(&self) -> impl Iterator<Item = Range<u64>> {
        let mut rest = u64::from(!self.ignored) & !u64::MAX.unbounded_shl(self.size as u32);
        std::iter::from_fn(move || {
            let start = (rest != 0).then(|| rest.trailing_zeros())?;
            let end = start + (rest >> start).trailing_ones();
            rest &= u64::MAX << end;
            Some(start.into()..end.into())
        })
    }

    /// An ordinary, naturally aligned access.
    pub fn plain(space: Space, size: usize, kind: Kind) -> Request {
        let access = if kind.writes() { Access::Write } else { Access::Read };
        Request { space, size, align: size, access, kind, semantics: Semantics::default(), ignored: 0, deferred: 0 }
    }
}

/// Lanes whose accesses have passed every check, and all fall in `bytes`.
pub struct Span<'a> {
    pub bytes: &'a mut [u8],
    pub offsets: &'a Row,
    pub lanes: Mask,
    pub is_shared: bool,
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Space {
    /// The space that `address` really lies in.
    pub fn resolve(self, address: u64) -> Space {
        match (self, window(address)) {
            (Space::Generic, SHARED_WINDOW) | (Space::Cluster, _) => Space::Shared,
            (Space::Generic | Space::Parameter, PARAMETER_WINDOW) => Space::Parameter,
            // A device function's parameters are on its stack.
            (Space::Generic, LOCAL_WINDOW) | (Space::Parameter, _) => Space::Local,
            (Space::Generic, _) => Space::Global,
            _ => self,
        }
    }
}

impl Context<'_> {
    /// The short cut for the commonest access of all: a plain one by a whole warp to one run of
    /// global memory. Returns that run if it passes every check, or else leaves it to `access`.
    #[inline(always)]
    pub fn coalesced_access(
        &mut self,
        request: &Request,
        pointer: &Pointer,
        mask: Mask,
    ) -> Option<(&mut Registers, &mut [u8])> {
        if mask != ALL
            || !matches!(request.space, Space::Global | Space::Generic)
            || request.kind.is_strong()
            || request.ignored != 0
        {
            return None;
        }
        let (bases, size) = (self.warp.registers.read(&pointer.base), request.size as u64);
        let address = bases[0].wrapping_add(pointer.offset);
        let (mut expected, mut gaps) = (bases[0], address & (request.align as u64 - 1));
        for base in bases {
            gaps |= base ^ expected;
            expected = expected.wrapping_add(size);
        }
        if gaps != 0 || address < GLOBAL_START {
            return None;
        }
        let access = self.grid.launch.is_sanitized.then(|| self.warp_access(request, ALL, ALL));
        let (allocation, recorder) = self.grid.allocations.find(self.memory, address, request.access)?;
        if request.kind.writes() && allocation.class == Class::Constant {
            return None;
        }
        let offset = address - allocation.address;
        let bytes = allocation.bytes.get_mut(offset as usize..)?.get_mut(..request.size * LANES)?;
        if let Some(access) = access {
            let run = offset as usize..offset as usize + bytes.len();
            if offset < recorder.cleared.start || run.end as u64 > recorder.cleared.end || self.warp.undefined.is_some()
            {
                return None;
            }
            match &mut allocation.marks {
                Some(marks) if request.kind.writes() => marks.define(run),
                Some(marks) if !marks.is_defined(run) => return None,
                _ => {}
            }
            allocation.marks.take_if(|marks| marks.is_all_defined());
            if !self.cluster.races.admits_run(&mut self.grid.races, &access, address) {
                return None;
            }
        }
        recorder.add(offset..offset + bytes.len() as u64);
        Some((&mut self.warp.registers, bytes))
    }

    /// Checks an access by the lanes of `mask`, and has `transfer` carry it out, one region of
    /// memory at a time. `transfer` returns the lanes that changed memory.
    #[inline]
    pub fn access(
        &mut self,
        request: &Request,
        pointer: &Pointer,
        mut mask: Mask,
        transfer: &mut dyn FnMut(&mut Registers, Span) -> Mask,
    ) -> Outcome {
        while mask != 0 {
            mask &= !self.dispatch_region(request, pointer, mask, transfer)?;
        }
        Ok(())
    }

    /// It is kept out of the loop, where every access would pay for what the optimizer hoists from the fallback for
    /// processors without AVX2.
    #[inline(never)]
    fn dispatch_region(
        &mut self,
        request: &Request,
        pointer: &Pointer,
        mask: Mask,
        transfer: &mut dyn FnMut(&mut Registers, Span) -> Mask,
    ) -> Outcome<Mask> {
        accelerated(
            #[inline(always)]
            || self.access_region(request, pointer, mask, transfer),
        )
    }

    /// Serves the first lane of `mask`, and all others that fall in the same region.
    #[inline(always)]
    fn access_region(
        &mut self,
        request: &Request,
        pointer: &Pointer,
        mask: Mask,
        transfer: &mut dyn FnMut(&mut Registers, Span) -> Mask,
    ) -> Outcome<Mask> {
        let bases = self.warp.registers.read(&pointer.base);
        let leader = first(mask);
        let address = bases[leader].wrapping_add(pointer.offset);
        let space = request.space.resolve(address);
        let (size, writes) = (request.size as u64, request.kind.writes());

        // The region is `length` bytes at `start` within its space, and at `position` in `bytes`.
        let (mut recorder, mut position, mut owner) = (None, 0, self.block.rank);
        let (mut has_marks, mut is_cleared) = (false, true);
        let (bytes, start, length): (&mut [u8], u64, usize) = match space {
            Space::Shared => {
                let index = (within_window(address) / SHARED_STRIDE) as usize;
                let regions = &self.grid.kernel.shared;
                let mut number = index;
                if index > regions.len() {
                    (owner, number) = self.reach_block(request, address, leader)?;
                }
                let Some(region) = regions.get(number.wrapping_sub(1)) else {
                    return self.refuse(request, address, leader);
                };
                position = (owner * self.grid.block_shared_bytes + region.offset) as u64;
                let length =
                    if number == regions.len() { self.grid.launch.dynamic_shared_bytes as usize } else { region.size };
                has_marks = !self.cluster.marks.is_all_defined();
                (&mut self.cluster.shared, index as u64 * SHARED_STRIDE, length)
            }
            Space::Local => (&mut self.warp.stack.bytes, STACK_START, self.frame.stack_top),
            Space::Parameter if !writes => {
                let length = self.grid.launch.parameters.len();
                (&mut self.grid.launch.parameters, PARAMETER_WINDOW, length)
            }
            Space::Global if window(address) == WORKSPACE && self.grid.launch.is_cooperative => {
                self.warp.grid_barrier.note_access(&self.grid.workspace, request.kind, mask);
                if self.warp.grid_barrier.waiting != 0 {
                    self.warp.spin_detector.give_up();
                }
                let length = self.grid.workspace.0.len();
                (&mut self.grid.workspace.0, WORKSPACE, length)
            }
            _ => match self.grid.allocations.find(self.memory, address, request.access) {
                Some((allocation, found)) if !(writes && allocation.class == Class::Constant) => {
                    (has_marks, is_cleared) = (allocation.marks.is_some(), found.cleared.end == u64::MAX);
                    recorder = Some(found);
                    let length = allocation.bytes.len();
                    (&mut allocation.bytes, allocation.address, length)
                }
                _ => return self.refuse(request, address, leader),
            },
        };
        let is_narrow = matches!(space, Space::Shared | Space::Local);
        let (start, significant) = match request.space {
            Space::Generic if is_narrow => (window(address) + start, u64::MAX),
            _ if is_narrow => (start, u32::MAX.into()),
            _ => (start, u64::MAX),
        };

        let shift = pointer.offset.wrapping_sub(start);
        let (mut offsets, mut any_bits, mut gaps) = ([0; LANES], 0, u64::from(mask != ALL));
        let mut expected = bases[leader].wrapping_add(shift) & significant;
        each_lane(
            mask,
            #[inline(always)]
            |lane| {
                let offset = bases[lane].wrapping_add(shift) & significant;
                offsets[lane] = offset.wrapping_add(position);
                any_bits |= offset;
                gaps |= offset ^ expected;
                expected = expected.wrapping_add(size);
            },
        );
        let fits = |lane: usize| offsets[lane].wrapping_sub(position).saturating_add(size) <= length as u64;
        let misaligned = request.align as u64 - 1;
        // No offset is greater than the union of their bits, which settles most cases.
        let all_fit = any_bits.saturating_add(size) <= length as u64 || (gaps == 0 && fits(0) && fits(LANES - 1));
        let mut served = mask;
        if !all_fit || any_bits & misaligned != 0 {
            served = select(
                mask,
                #[inline(always)]
                |lane| fits(lane) & (offsets[lane] & misaligned == 0),
            );
            if !contains(served, leader) {
                return self.refuse(request, address, leader);
            }
        }

        let is_contiguous = gaps == 0 && served == ALL && space != Space::Local;
        if space == Space::Local {
            let stride = self.warp.stack.stride as u64;
            each_lane(served, |lane| offsets[lane] += lane as u64 * stride);
        }
        match recorder {
            Some(recorder) if request.ignored != 0 => {
                for run in request.counted_runs() {
                    lanes(served).for_each(|lane| recorder.add(offsets[lane] + run.start..offsets[lane] + run.end));
                }
            }
            Some(recorder) if is_contiguous => recorder.add(offsets[0]..offsets[LANES - 1] + size),
            Some(recorder) => lanes(served).for_each(|lane| recorder.add(offsets[lane]..offsets[lane] + size)),
            None => {}
        }

        let is_shared = space == Space::Shared;
        let origin = if is_shared { SHARED_WINDOW } else { start };
        let mut found_zero = 0;
        if request.kind.is_strong() && request.kind.reads() {
            self.warp.spin_detector.polled_global |= space == Space::Global;
            self.cluster.has_polled |= space == Space::Global;
            for lane in lanes(served) {
                let found = &bytes[offsets[lane] as usize..][..request.size.min(8)];
                self.warp.spin_detector.observe(origin + offsets[lane], little_endian(found));
                found_zero |= Mask::from(little_endian(found) == 0) << lane;
            }
        }
        let span = Span { bytes, offsets: &offsets, lanes: served, is_shared };
        let changed = transfer(&mut self.warp.registers, span);

        if self.grid.launch.is_sanitized {
            if !is_cleared {
                self.note_first_access(request, origin, leader);
                self.check_slices(request, origin, served, &offsets);
            }
            if has_marks || self.warp.undefined.is_some() {
                self.follow_access(request, space, origin, served, &offsets);
            }
        }
        if is_shared || space == Space::Global && (self.grid.launch.is_sanitized || request.kind.is_strong()) {
            let words = Words { origin, offsets: &offsets, size: request.size };
            self.look_for_races(&self.warp_access(request, served, changed), words, found_zero, owner)?;
        }
        Ok(served)
    }

    /// The rank of the block whose memory a shared address is in.
    pub fn owner_of(&self, address: u64) -> usize {
        split_shared(address).0.filter(|_| self.grid.kernel.maps_shared).unwrap_or(self.block.rank)
    }

    /// The block and the number of the region that a shared address from `mapa` names, if `request` can reach it.
    #[cold]
    fn reach_block(&self, request: &Request, address: u64, lane: usize) -> Outcome<(usize, usize)> {
        match split_shared(address) {
            (Some(rank), local) if self.grid.kernel.maps_shared && self.unreachable(request, rank).is_none() => {
                Ok((rank, (local / SHARED_STRIDE) as usize))
            }
            _ => self.refuse(request, address, lane),
        }
    }

    /// Why `request` cannot reach the shared memory of block `rank`, as the end of a sentence.
    pub(super) fn unreachable(&self, request: &Request, rank: usize) -> Option<&'static str> {
        if rank >= self.grid.cluster_blocks() {
            Some(", of a block that is not in its cluster")
        } else if request.space == Space::Shared && rank != self.block.rank {
            Some(", with an instruction that reaches only its own block's shared memory")
        } else {
            (self.cluster.exited >> rank & 1 == 1).then_some(", which has exited")
        }
    }

    /// Has `visit` read or write the bytes at one address, on behalf of one lane.
    pub fn access_one(
        &mut self,
        request: &Request,
        address: u64,
        lane: usize,
        mut visit: impl FnMut(&mut [u8]),
    ) -> Outcome {
        let sink = crate::registers::Register::SINK;
        self.warp.registers.row_mut(sink)[lane] = address;
        let pointer = Pointer { base: Source::Register(sink), offset: 0 };
        self.access(request, &pointer, 1 << lane, &mut |_, span| {
            visit(&mut span.bytes[span.offsets[lane] as usize..][..request.size]);
            span.lanes
        })
    }

    /// Reads up to 8 bytes at a generic address.
    pub(super) fn peek(&mut self, address: u64, size: usize, lane: usize) -> Outcome<u64> {
        let mut value = 0;
        let request = Request::plain(Space::Generic, size, Kind::Read);
        self.access_one(&request, address, lane, |bytes| value = little_endian(bytes))?;
        Ok(value)
    }
}
