//! Scratch memory: packing lifetimes into one arena.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use super::lifetimes::Lifetime;
use super::{Plan, StepId, Subplan};
use crate::backend::Resource;
use crate::graph::reachability::{Order, Reachability, Search};
use crate::memory::ALIGNMENT;
use crate::memory::Binding;
use crate::release::Owned;
use crate::{Buffer, Result};

/// How many edges are followed back from an allocation in search of memory to reuse. The limit keeps
/// lowering linear, and missing a chance only costs memory.
const REUSE_HORIZON: usize = 4096;

/// A subplan's share of the arena.
#[derive(Clone, Default)]
pub(super) struct Layout {
    pub bytes: usize,
    /// From the start of the parent subplan's share.
    offset: usize,
    /// Each with its offset in this share.
    pub lifetimes: Vec<(Lifetime, usize)>,
    /// The place of each in `lifetimes`, by the id of its allocation.
    pub by_allocation: HashMap<u64, usize>,
    /// Built when a use is first checked, and kept for the uses that changes bring.
    pub paths: OnceLock<Arc<Reachability>>,
}

pub(super) fn lay_out(plan: &mut Plan, lifetimes: Vec<Lifetime>) -> Result<()> {
    if lifetimes.is_empty() {
        return Ok(());
    }
    for lifetime in lifetimes {
        let layout = &mut plan.subplans[lifetime.alloc.subplan as usize].layout;
        layout.by_allocation.insert(lifetime.buffer.allocation.id, layout.lifetimes.len());
        layout.lifetimes.push((lifetime, 0));
    }
    plan.check_lifetimes()?;
    (0..plan.subplans.len()).rev().for_each(|subplan| pack(&mut plan.subplans, subplan));
    Ok(())
}

pub(super) fn bind(plan: &Plan, arena: &Buffer) -> Result<()> {
    let device = arena.device();
    let mut bindings = HashMap::new();
    for (buffer, offset) in plan.scratch_places() {
        let address = arena.address() + offset as u64;
        let binding = match bindings.entry((address, buffer.bytesize(), buffer.dtype())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => {
                let separate = device.backend().suballocate(buffer.bytesize(), buffer.dtype())?;
                let _suballocation =
                    separate.map(|separate| Arc::new(Owned(device, Resource::Suballocation(separate))));
                vacant.insert(Binding { address: separate.unwrap_or(address), _suballocation })
            }
        };
        buffer.bind_scratch(binding.clone());
    }
    Ok(())
}

impl Subplan {
    /// The scratch buffers whose lifetimes begin in it.
    pub fn scratch(&self) -> impl Iterator<Item = &Buffer> {
        self.layout.lifetimes.iter().map(|(lifetime, _)| &lifetime.buffer)
    }
}

impl Plan {
    /// Lays out the arena again, with the memory that each of these steps allocates in a pool of that number.
    pub(crate) fn divide_scratch(&mut self, pools: &HashMap<StepId, u8>) {
        for subplan in (0..self.subplans.len()).rev() {
            for (lifetime, _) in &mut self.subplans[subplan].layout.lifetimes {
                lifetime.pool = pools.get(&lifetime.alloc).copied().unwrap_or(0);
            }
            pack(&mut self.subplans, subplan);
        }
    }

    /// Each scratch buffer, with its offset in the arena.
    pub(crate) fn scratch_places(&self) -> Vec<(&Buffer, usize)> {
        let (mut bases, mut places) = (Vec::with_capacity(self.subplans.len()), Vec::new());
        for Subplan { parent, layout, .. } in &self.subplans {
            let base = parent.map_or(0, |parent| bases[parent.subplan as usize]) + layout.offset;
            places.extend(layout.lifetimes.iter().map(|(lifetime, offset)| (&lifetime.buffer, base + offset)));
            bases.push(base);
        }
        places
    }
}

/// Gives each allocation, and each nested subplan, a block of the subplan's share. It takes over the
/// block of an ancestor that has freed one, since nothing can then use both at once.
fn pack(subplans: &mut [Subplan], id: usize) {
    let subplan = &subplans[id];
    let allocs: HashMap<_, _> =
        subplan.layout.lifetimes.iter().map(|(lifetime, _)| (lifetime.alloc.index, lifetime)).collect();
    let mut sizes = Vec::new();
    let mut blocks = HashMap::new();
    let mut positions = vec![0; subplan.steps.len()];
    (0..).zip(&subplan.order).for_each(|(position, index)| positions[*index as usize] = position);
    // Each block, by the position in the order of the step that frees it, and its pool.
    let mut freed_at = BTreeMap::<(u32, u8), usize>::new();
    for (position, &index) in (0..).zip(&subplan.order) {
        let nested = subplan.steps[index as usize]
            .action
            .nested()
            .iter()
            .map(|nested| subplans[*nested as usize].layout.bytes)
            .max();
        let (bytes, free) = match (allocs.get(&index), nested) {
            (Some(lifetime), _) => (lifetime.buffer.bytesize().max(1).next_multiple_of(ALIGNMENT), lifetime.free),
            (None, Some(bytes)) if bytes > 0 => (bytes, Some(index)),
            _ => continue,
        };
        let pool = allocs.get(&index).map_or(0, |lifetime| lifetime.pool);
        let earliest_free = freed_at.first_key_value().map_or(position, |((at, _), _)| *at);
        let onward =
            |step| (positions[step as usize] > earliest_free).then(|| subplan.steps[step as usize].after.iter());
        let mut ancestors = Search::new(Order::BreadthFirst, &[index], onward).take(REUSE_HORIZON);
        let block = ancestors
            .find_map(|ancestor| freed_at.remove(&(positions[ancestor as usize], pool)))
            .unwrap_or_else(|| {
                sizes.push(0);
                sizes.len() - 1
            });
        sizes[block] = bytes.max(sizes[block]);
        blocks.insert(index, block);
        freed_at.extend(free.map(|free| ((positions[free as usize], pool), block)));
    }

    let mut total = 0_usize;
    let mut offsets = Vec::new();
    for size in sizes {
        offsets.push(total);
        total = total.saturating_add(size);
    }
    for (index, block) in &blocks {
        for nested in subplans[id].steps[*index as usize].action.nested().to_vec() {
            subplans[nested as usize].layout.offset = offsets[*block];
        }
    }
    let layout = &mut subplans[id].layout;
    layout.bytes = total;
    layout.lifetimes.iter_mut().for_each(|(lifetime, offset)| *offset = offsets[blocks[&lifetime.alloc.index]]);
}
