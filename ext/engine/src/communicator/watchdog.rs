//! The thread that watches a group, and ends it. Ending one can wait for other ranks, so no caller does that.

use std::sync::Arc;
use std::time::Duration;

use super::group::{Group, State};
use crate::backend::Wait;
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(20);

pub(super) fn start(group: Arc<Group>) -> Result<()> {
    let watch = move || {
        watch(&group);
        group.forget();
    };
    let thread = std::thread::Builder::new().name("cuda_graph ranks".to_owned()).spawn(watch);
    thread.map(drop).map_err(|error| Error::OutOfMemory(format!("cannot start a thread: {error}")))
}

fn watch(group: &Group) {
    while !group.has_failed() {
        let mut state = group.state.lock();
        let cause = cause_of_failure(group, &mut state);
        if cause.is_none() && !state.is_released() {
            group.changed.wait_for(&mut state, POLL);
            continue;
        }
        let has_joined = state.ranks.iter().all(|rank| rank.seen.0.wait.is_none());
        drop(state);
        match cause {
            None if has_joined => return group.transport.close(),
            cause => group.fail(cause.as_deref().unwrap_or("a rank stopped waiting for the others to join")),
        }
    }
    group.transport.abort();
}

fn cause_of_failure(group: &Group, state: &mut State) -> Option<String> {
    if let Some((rank, error)) = group.refresh(state) {
        return Some(format!("rank {rank} of {} has lost the other ranks: {error}", group.size));
    }
    let late = state.ranks.iter().find(|rank| rank.waiting_for() > rank.timeout)?;
    let duration = format!("for its timeout of {} s", late.timeout.as_secs_f64());
    late.seen.0.wait.map(|wait| explain(group, late.number, wait, &duration))
}

/// Fails each group that has a rank in a collective.
pub(super) fn fail_stalled() {
    for group in Group::all() {
        let mut state = group.state.lock();
        group.refresh(&mut state);
        let waiting = state.ranks.iter().find_map(|rank| Some((rank.number, rank.seen.0.wait?)));
        drop(state);
        let duration = "with no thread left to queue more";
        waiting.into_iter().for_each(|(rank, wait)| group.fail(&explain(&group, rank, wait, duration)));
    }
}

fn explain(group: &Group, rank: u32, wait: Wait, duration: &str) -> String {
    let problem = match wait {
        Wait::Join => format!(
            "for the others to join {duration}: a rank never came. Each calls Communicator.new with the same id and \
             size, from a thread or a process of its own; for one thread, use Communicator.for_devices"
        ),
        Wait::Connection => format!("to connect for an exchange {duration}: its peer has died, or never came to it"),
        Wait::Collective(verb) => format!(
            "in {verb} {duration}: another rank has died, never came to it, or is in another collective. One thread \
             that drives several ranks must queue the work of all before it waits for any, and a launch also waits \
             once 16 replays, or fewer of a large graph, are queued"
        ),
    };
    format!("rank {rank} of {} waited {problem}{}", group.size, group.transport.describe_ranks())
}
