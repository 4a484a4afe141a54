//! Builds the messages of faults.

use super::access::little_endian;
use super::{Context, Grid, Request, Space};
use crate::address::{SHARED_STRIDE, STACK_START, of_shared_region, split_shared, within_window};
use crate::fault::{Failure, Outcome, byte_count, fail};
use crate::memory::{Class, Extent};
use crate::race::Kind;
use crate::registers::LANES;
use crate::{Fault, FaultKind};

/// Addresses below this are taken to be offsets from a null pointer.
const NULL_REACH: u64 = 1 << 32;
/// An access this far outside its allocation is taken to come from an index that has wrapped at 32 bits.
const WRAPPED: u64 = 1 << 30;

/// Adds the kernel, line, block and thread to a failure.
pub fn explain(
    grid: &Grid,
    block: [u32; 3],
    warp: usize,
    failure: &Failure,
    stack: impl Iterator<Item = usize>,
) -> Fault {
    let (name, place) = (&grid.kernel.name, grid.kernel.locate(stack));
    let thread = grid.name_thread(warp * LANES + failure.lane);
    let message = format!("kernel {name} {}\n  {place}, {}, {thread}", failure.what, name_block(block));
    Fault { kind: failure.kind, message }
}

pub fn name_block([x, y, z]: [u32; 3]) -> String {
    format!("block ({x},{y},{z})")
}

pub fn verb(kind: Kind) -> &'static str {
    match kind {
        Kind::Read | Kind::StrongRead => "read",
        Kind::Write | Kind::AgreedWrite | Kind::StrongWrite => "wrote",
        Kind::Atomic | Kind::Swap => "atomically updated",
    }
}

fn offset_in(offset: i64, size: usize, description: &str) -> String {
    format!("at offset {offset} of a {size}-byte {description}")
}

impl Context<'_> {
    pub(super) fn explain(&self, failure: &Failure, stack: impl Iterator<Item = usize>) -> Fault {
        explain(self.grid, self.block.index, self.warp.index, failure, stack)
    }

    /// The failure of an access that did not pass its checks.
    #[cold]
    pub(super) fn refuse<T>(&self, request: &Request, address: u64, lane: usize) -> Outcome<T> {
        let narrow = within_window(address);
        let space = request.space.resolve(address);
        let place = match space {
            Space::Shared | Space::Cluster => {
                let (rank, local) = (self.owner_of(narrow), split_shared(narrow).1);
                let place = self.place_in_shared(if self.grid.kernel.maps_shared { local } else { narrow });
                place + &self.of_block(rank) + self.unreachable(request, rank).unwrap_or_default()
            }
            Space::Local => {
                offset_in(narrow as i64 - STACK_START as i64, self.frame.stack_top, "stack of local variables")
            }
            Space::Parameter => {
                offset_in(narrow as i64, self.grid.launch.parameters.len(), "block of kernel arguments")
            }
            Space::Global | Space::Generic => self.place_in_global(address),
        };
        let what = format!("{} {} {place}", verb(request.kind), byte_count(request.size));
        let is_read_only = space == Space::Parameter || self.memory.class_of(address) == Some(Class::Constant);
        let is_wild = space == Space::Global && self.memory.class_of(address).is_none();
        if !address.is_multiple_of(request.align as u64) && !is_wild {
            fail(FaultKind::Misaligned, lane, format!("{what}, which is not aligned to {} bytes", request.align))
        } else if is_read_only && request.kind.writes() {
            fail(FaultKind::Address, lane, format!("{what}, which is read-only"))
        } else {
            fail(FaultKind::Address, lane, what)
        }
    }

    /// Names block `rank` if it is another block of the cluster.
    pub(super) fn of_block(&self, rank: usize) -> String {
        if rank == self.block.rank || rank >= self.grid.cluster_blocks() {
            return String::new();
        }
        format!(" of {}", name_block(self.grid.block_index(self.cluster.origin, rank)))
    }

    /// `offset` counts from the start of the cluster's storage.
    pub(super) fn place_in_cluster(&self, offset: usize) -> String {
        let (regions, bytes) = (&self.grid.kernel.shared, self.grid.block_shared_bytes);
        let (rank, offset) = (offset / bytes, offset % bytes);
        let index = regions.iter().rposition(|region| region.offset <= offset).unwrap_or(0);
        let address = of_shared_region(index) + (offset - regions[index].offset) as u64;
        self.place_in_shared(address) + &self.of_block(rank)
    }

    fn place_in_shared(&self, address: u64) -> String {
        let regions = &self.grid.kernel.shared;
        let nearest = (address + SHARED_STRIDE / 2) / SHARED_STRIDE;
        let Some(region) = regions.get((nearest as usize).wrapping_sub(1)) else {
            return format!("at shared address {address:#x}, far from any shared variable");
        };
        let is_dynamic = nearest as usize == regions.len();
        let size = if is_dynamic { self.grid.launch.dynamic_shared_bytes as usize } else { region.size };
        offset_in(address as i64 - (nearest * SHARED_STRIDE) as i64, size, &region.description)
    }

    pub(super) fn place_in_global(&self, address: u64) -> String {
        if address < NULL_REACH {
            let offset = if address == 0 { String::new() } else { format!("at offset {address} ") };
            return format!("{offset}through a null pointer");
        }
        let Some(extent) = self.memory.nearest(address) else {
            return format!("at address {address:#x}, which is in no live allocation");
        };
        let Extent { size, description, .. } = extent;
        let mut place = offset_in(address.wrapping_sub(extent.address) as i64, size, description);
        if extent.is_freed {
            place += " that has been freed";
        }
        // Of several arguments that point into one allocation, the likeliest is the last below, or the nearest
        // before the index wrapped.
        let inside = self.arguments().filter(|&(_, pointer)| extent.distance(pointer) == 0);
        let distance = |pointer: u64| match address.wrapping_sub(pointer) {
            offset if extent.distance(address) >= WRAPPED => (offset as i32).unsigned_abs().into(),
            _ if address < extent.address => pointer - address,
            offset => offset,
        };
        if let Some((number, _)) = inside.min_by_key(|&(_, pointer)| distance(pointer)) {
            place += &format!(" (argument {number})");
        }
        place
    }

    /// Whatever in the arguments could be a pointer, with the argument's number.
    fn arguments(&self) -> impl Iterator<Item = (usize, u64)> {
        (1..).zip(&self.grid.kernel.parameters).flat_map(|(number, range)| {
            let words = self.grid.launch.parameters[range.clone()].chunks_exact(8);
            words.map(move |word| (number, little_endian(word)))
        })
    }
}
