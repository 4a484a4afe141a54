//! Compiling what an optimized executable needs. That is never done under its lock or the GVL, nor by `set`.

use std::num::NonZero;

use super::{Executable, build};
use crate::passes::{Draft, Job, Made, Restrictions, Schedule};
use crate::plan::Plan;
use crate::{Caller, Program, Result};

/// Each compilation takes a compiler's memory.
const MAX_THREADS: usize = 8;
const STACK_BYTES: usize = 16 << 20;

/// The schedule of a plan that has its scratch memory, with all that can be fused.
pub(super) fn schedule<C: Caller>(caller: &C, plan: Plan, is_fusing: bool) -> Result<(Plan, Schedule), C::Error> {
    let mut jobs = pdl_jobs(plan.programs());
    let (mut draft, mut plan) =
        caller.on_worker(move || Ok((Draft::new(&plan, Restrictions::new(is_fusing)), plan)))?;
    jobs.extend_from_slice(draft.wanted());
    while !jobs.is_empty() {
        let made = compile(caller, jobs)?;
        (draft, plan) = caller.on_worker(move || {
            draft.learn(&plan, made);
            Ok((draft, plan))
        })?;
        jobs = draft.wanted().to_vec();
    }
    let schedule = caller.without_gvl(|| Ok(draft.finish(&plan)))?;
    Ok((plan, schedule))
}

/// For every program that enters an optimized executable.
pub(super) fn load_pdl_variants<'a, C: Caller>(
    caller: &C,
    programs: impl Iterator<Item = &'a Program>,
) -> Result<(), C::Error> {
    compile(caller, pdl_jobs(programs)).map(drop)
}

fn pdl_jobs<'a>(programs: impl Iterator<Item = &'a Program>) -> Vec<Job> {
    let mut seen = rustc_hash::FxHashSet::default();
    let lacking = programs.filter(|program| program.lacks_pdl_variants() && seen.insert(program.id()));
    lacking.cloned().map(Job::PdlVariants).collect()
}

/// A few at a time, so that an interrupt leaves little running.
fn compile<C: Caller>(caller: &C, jobs: Vec<Job>) -> Result<Vec<Made>, C::Error> {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let mut made = Vec::new();
    for batch in jobs.chunks(threads).map(<[Job]>::to_vec) {
        made.extend(caller.on_worker(move || Ok(side_by_side(batch)))?);
    }
    Ok(made)
}

/// The first runs on this thread, and so does any other for which none can be started.
fn side_by_side(jobs: Vec<Job>) -> Vec<Made> {
    std::thread::scope(|scope| {
        let spawn = |job: &Job| {
            let (job, token) = (job.clone(), nvrtc::cancel::Token::current());
            let run = move || {
                token.adopt();
                job.run()
            };
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run).ok()
        };
        let threads: Vec<_> = jobs.iter().enumerate().map(|(index, job)| (index > 0).then(|| spawn(job))?).collect();
        let finished = jobs.into_iter().zip(threads).map(|(job, thread)| match thread {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => job.run(),
        });
        finished.flatten().collect()
    })
}

impl Executable {
    /// Call after a change, which has fused only what it had the kernels for.
    pub(super) fn fuse_more<C: Caller>(&self, caller: &C) -> Result<(), C::Error> {
        // The second round is for kernels whose roundings turned out otherwise than was guessed.
        for _ in 0..if self.is_optimized { 3 } else { 0 } {
            let jobs = self.with_state(caller, |state| {
                Ok(state.built.schedule.iter().flat_map(Schedule::wanted).cloned().collect::<Vec<_>>())
            })?;
            if jobs.is_empty() {
                break;
            }
            let made = compile(caller, jobs)?;
            caller.without_gvl(|| {
                let mut state = self.state.lock();
                let mut restrictions = state.built.restrictions();
                restrictions.iter_mut().zip([made]).for_each(|(restrictions, made)| restrictions.learn(made));
                let schedule = restrictions.map(|restrictions| Schedule::derive(&state.plan, restrictions));
                // The change has been made, and stands whether or not it can be made faster.
                if let Ok(built) = build(self.device, &state.plan, state.flags, schedule) {
                    state.adopt(built);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
