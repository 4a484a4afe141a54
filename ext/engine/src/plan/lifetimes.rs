//! The lifetimes of scratch buffers, and checking that each use lies within one.

use std::collections::{BTreeMap, HashMap};

use super::{Plan, Step, StepId, Subplan};
use crate::graph::reachability::Reachability;
use crate::{Buffer, Result};

#[derive(Clone)]
pub(super) struct Lifetime {
    /// The plan's own copy.
    pub buffer: Buffer,
    pub alloc: StepId,
    /// A step in the same subplan. Without one, the memory lasts until the subplan ends.
    pub free: Option<u32>,
    /// It shares memory only with lifetimes of the same pool.
    pub pool: u8,
}

/// Pairs each free step, given by its index and the graph's buffer, with its allocation.
pub(super) fn match_frees(
    subplan: &Subplan,
    id: u32,
    lifetimes: &mut [Lifetime],
    frees: &[(u32, &Buffer)],
) -> Result<()> {
    if frees.is_empty() {
        return Ok(());
    }
    let own = lifetimes.iter_mut().filter(|lifetime| lifetime.alloc.subplan == id);
    let mut own: HashMap<_, _> = own.map(|lifetime| (lifetime.buffer.allocation.id, lifetime)).collect();
    for (index, buffer) in frees {
        let free = || subplan.steps[*index as usize].describe();
        let Some(lifetime) =
            subplan.scratch.get(&buffer.allocation.id).and_then(|copy| own.get_mut(&copy.allocation.id))
        else {
            bail!(InvalidOperation, "{} frees {buffer} that its own graph does not allocate", free());
        };
        if let Some(earlier) = lifetime.free.replace(*index) {
            bail!(
                InvalidOperation,
                "{} frees {buffer} that {} also frees",
                free(),
                subplan.steps[earlier as usize].describe()
            );
        }
    }
    Ok(())
}

/// A path that a use of scratch needs: from the alloc step, or to the free step.
struct Need<'a> {
    user: StepId,
    lifetime: &'a Lifetime,
    /// Indices in the alloc's subplan.
    path: [u32; 2],
    is_from_alloc: bool,
}

impl Plan {
    /// Every free step, and every step that uses scratch, must lie within its buffer's lifetime.
    pub(super) fn check_lifetimes(&self) -> Result<()> {
        let lifetimes =
            self.subplans.iter().flat_map(|subplan| &subplan.layout.lifetimes).map(|(lifetime, _)| lifetime);
        let frees = lifetimes
            .filter_map(|lifetime| Some((StepId { index: lifetime.free?, ..lifetime.alloc }, &lifetime.buffer)));
        self.check_uses(scratch_uses(self.steps_with_placeholders()).chain(frees))
    }

    /// The same for `steps` alone, which may be about to replace the plan's own.
    pub(crate) fn check_scratch_uses<'a>(&self, steps: impl Iterator<Item = (StepId, &'a Step)>) -> Result<()> {
        self.check_uses(scratch_uses(steps))
    }

    fn check_uses<'a>(&self, uses: impl Iterator<Item = (StepId, &'a Buffer)>) -> Result<()> {
        let mut by_subplan = BTreeMap::<_, Vec<_>>::new();
        for need in uses.flat_map(|(user, buffer)| self.needs(user, buffer)) {
            by_subplan.entry(need.lifetime.alloc.subplan).or_default().push(need);
        }
        for (subplan, needs) in by_subplan {
            let subplan = &self.subplans[subplan as usize];
            let paths = subplan.layout.paths.get_or_init(|| Reachability::new(subplan).into());
            let Some(unmet) = paths.first_unordered(needs.iter().map(|need| need.path)) else { continue };
            let Need { user, lifetime: Lifetime { buffer, .. }, path: [from, to], is_from_alloc } = &needs[unmet];
            let (relation, bound) =
                if *is_from_alloc { ("after that buffer's alloc,", from) } else { ("before that buffer's free,", to) };
            let (user, bound) = (self[*user].describe(), subplan.steps[*bound as usize].describe());
            bail!(InvalidOperation, "{user} uses {buffer}, but no edges order it {relation} {bound}");
        }
        Ok(())
    }

    /// A use in a nested subplan counts as a use by the step that holds that subplan.
    fn needs<'a>(&'a self, user: StepId, buffer: &Buffer) -> impl Iterator<Item = Need<'a>> + use<'a> {
        let found = self.lineage(user).find_map(|holder| {
            let layout = &self.subplans[holder.subplan as usize].layout;
            Some((holder.index, &layout.lifetimes[*layout.by_allocation.get(&buffer.allocation.id)?].0))
        });
        let needs = found.into_iter().flat_map(move |(index, lifetime)| {
            let need = |path, is_from_alloc| Need { user, lifetime, path, is_from_alloc };
            [Some(need([lifetime.alloc.index, index], true)), lifetime.free.map(|free| need([index, free], false))]
        });
        needs.flatten().filter(|need| need.path[0] != need.path[1])
    }
}

fn scratch_uses<'a>(steps: impl Iterator<Item = (StepId, &'a Step)>) -> impl Iterator<Item = (StepId, &'a Buffer)> {
    steps.flat_map(|(id, step)| {
        step.action.buffers().into_iter().filter(|buffer| buffer.is_scratch()).map(move |buffer| (id, buffer))
    })
}
