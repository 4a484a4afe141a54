//! Repointing an executable's buffers.

use super::Executable;
use super::change::{Steps, check_direction};
use crate::plan::{Action, Step};
use crate::work::Rewrite;
use crate::{Buffer, Error, Result};

impl Executable {
    pub fn rebind(&self, pairs: &[(Buffer, Buffer)]) -> Result<()> {
        let mut state = self.state();
        let mut rebind = Rebind::new(pairs, self)?;
        let mut steps = Steps::new();
        for (id, step) in state.plan.steps() {
            if let Action::Foreign(foreign) = &step.action
                && let Some((old, _)) = pairs.iter().find(|(old, _)| foreign.may_use(old))
            {
                bail!(
                    Argument,
                    "cannot rebind {old}: the foreign work in {} may have its address built in; use recapture",
                    step.describe()
                );
            }
            for pointed_at in step.action.launch().map_or(&[][..], |launch| launch.addressed()) {
                if let Some((old, _)) = pairs.iter().find(|(old, _)| old.overlaps(pointed_at)) {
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
                check_direction(step, &action).map_err(about)?;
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
        state.commit(&mut steps)?;
        state.gather_holdings();
        Ok(())
    }
}

struct Rebind<'a> {
    pairs: &'a [(Buffer, Buffer)],
    is_used: Vec<bool>,
}

impl<'a> Rebind<'a> {
    fn new(pairs: &'a [(Buffer, Buffer)], executable: &Executable) -> Result<Self> {
        for (index, (old, new)) in pairs.iter().enumerate() {
            executable.device.expect("the executable", new.device(), "the replacement")?;
            if old.is_scratch() || new.is_scratch() {
                bail!(Argument, "scratch memory belongs to the executable, so it cannot be rebound");
            }
            if old.dtype() != new.dtype() {
                bail!(Type, "cannot rebind {old} to {new}: the dtypes differ");
            }
            if old.length() != new.length() {
                bail!(Argument, "cannot rebind {old} to {new}: the lengths differ");
            }
            if pairs[..index].iter().any(|(other, _)| other.overlaps(old)) {
                bail!(Argument, "cannot rebind {old}: it overlaps another key");
            }
        }
        Ok(Self { pairs, is_used: vec![false; pairs.len()] })
    }
}

impl Rewrite for Rebind<'_> {
    fn buffer(&mut self, used: &Buffer) -> Result<Option<Buffer>> {
        if let Some(index) = self.pairs.iter().position(|(old, _)| old.contains(used)) {
            self.is_used[index] = true;
            let (old, new) = &self.pairs[index];
            return Ok(Some(used.moved(old.offset(), new)));
        }
        match self.pairs.iter().find(|(old, _)| old.overlaps(used)) {
            Some((old, _)) => bail!(Argument, "it uses {used} that lies only partly within the key, {old}"),
            None => Ok(None),
        }
    }
}
