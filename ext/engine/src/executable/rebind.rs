//! Repointing an executable's buffers.

use std::collections::BTreeMap;

use super::update_node::{Steps, check_replaceable};
use super::{Executable, State};
use crate::op::{Foreign, Op, Rewrite};
use crate::plan::Step;
use crate::{Buffer, Caller, Error, Result};

impl Executable {
    pub fn rebind<C: Caller>(&self, caller: &C, pairs: &[(Buffer, Buffer)]) -> Result<(), C::Error> {
        self.change(caller, |state| state.rebind(pairs))
    }
}

impl State {
    fn rebind(&mut self, pairs: &[(Buffer, Buffer)]) -> Result<()> {
        let mut rebind = Rebind::new(pairs)?;
        let mut steps = Steps::new();
        for id in self.users().of(pairs.iter().map(|(old, _)| old)) {
            let step = &self.plan[id];
            if let Some(foreign) = step.action.foreign()
                && let Some(old) = rebind.suspects(foreign).find(|old| foreign.may_use(old))
            {
                bail!(
                    Argument,
                    "cannot rebind {old}: the foreign work in {} may have its address built in; use recapture",
                    step.describe()
                );
            }
            for pointed_at in step.action.launch().map_or(&[][..], |launch| launch.addressed()) {
                if let Some(old) = rebind.overlapping(pointed_at) {
                    bail!(
                        Argument,
                        "cannot rebind {old}: {} has its address in a packed String or an Integer; give that node new \
                         args: with update_node, or use recapture",
                        step.describe()
                    );
                }
            }
            let about = |error: Error| error.about(format_args!("cannot rebind {}:", step.describe()));
            if let Some(action) = step.action.rewrite(&mut rebind).map_err(about)? {
                check_replaceable(step, &action).map_err(about)?;
                steps.push((id, Step { action, ..step.clone() }));
            }
        }
        if let Some(unused) = rebind.is_used.iter().position(|is_used| !is_used) {
            bail!(
                Argument,
                "cannot rebind {}: this executable does not use it. Keys are the buffers that are bound now",
                pairs[unused].0
            );
        }
        self.commit(&mut steps)?;
        self.outdate_resources(steps.len());
        Ok(())
    }
}

/// A view's allocation, whether it has any bytes, and its offset.
type Position = (u64, bool, usize);

fn position(buffer: &Buffer) -> Position {
    (buffer.allocation.id, buffer.length() > 0, buffer.offset)
}

struct Rebind<'a> {
    pairs: &'a [(Buffer, Buffer)],
    /// The place of each pair, by [`position`] of its key. Keys do not overlap.
    by_position: BTreeMap<Position, usize>,
    exposed: Option<&'a Buffer>,
    is_used: Vec<bool>,
}

impl<'a> Rebind<'a> {
    fn new(pairs: &'a [(Buffer, Buffer)]) -> Result<Self> {
        let exposed = pairs.iter().map(|(old, _)| old).find(|old| old.is_exposed());
        let mut rebind = Self { pairs, by_position: BTreeMap::new(), exposed, is_used: vec![false; pairs.len()] };
        for (index, (old, new)) in pairs.iter().enumerate() {
            old.device().expect("the buffer", new.device(), "the replacement")?;
            if old.is_scratch() || new.is_scratch() {
                bail!(Argument, "scratch memory belongs to the executable, so it cannot be rebound");
            }
            if old.dtype() != new.dtype() {
                bail!(Type, "cannot rebind {old} to {new}: the dtypes differ");
            }
            if old.length() != new.length() {
                bail!(Argument, "cannot rebind {old} to {new}: the lengths differ");
            }
            if rebind.overlapping(old).is_some() {
                bail!(Argument, "cannot rebind {old}: it overlaps another key");
            }
            rebind.by_position.entry(position(old)).or_insert(index);
        }
        Ok(rebind)
    }

    /// The pair whose key is the last to lie at `position` or before it.
    fn up_to(&self, position: Position) -> Option<usize> {
        self.by_position.range(..=position).next_back().map(|(_, index)| *index)
    }

    fn containing(&self, used: &Buffer) -> Option<usize> {
        let candidates = [false, true].map(|has_bytes| self.up_to((used.allocation.id, has_bytes, used.offset)));
        candidates.into_iter().flatten().find(|index| self.pairs[*index].0.contains(used))
    }

    fn overlapping(&self, used: &Buffer) -> Option<&'a Buffer> {
        let last_byte = (used.offset + used.bytesize()).checked_sub(1)?;
        Some(&self.pairs[self.up_to((used.allocation.id, true, last_byte))?].0).filter(|old| old.overlaps(used))
    }

    /// If `foreign` may use any key, it may use one of these.
    fn suspects(&self, foreign: &Foreign) -> impl Iterator<Item = &'a Buffer> {
        let named =
            foreign.buffers().into_iter().filter_map(|named| self.up_to((named.allocation.id, true, usize::MAX)));
        named.map(|index| &self.pairs[index].0).chain(self.exposed)
    }
}

impl Rewrite for Rebind<'_> {
    fn buffer(&mut self, used: &Buffer) -> Result<Option<Buffer>> {
        if let Some(index) = self.containing(used) {
            self.is_used[index] = true;
            let (old, new) = &self.pairs[index];
            return Ok(Some(used.moved(old.offset, new)));
        }
        match self.overlapping(used) {
            Some(old) => bail!(Argument, "it uses {used} that lies only partly within the key, {old}"),
            None => Ok(None),
        }
    }
}
