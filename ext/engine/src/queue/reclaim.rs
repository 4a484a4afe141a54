//! The safe points at which dropped resources are released.

use std::time::{Duration, Instant};

use super::stream::retire_finished_work;
use super::{Fence, foreign_capture};
use crate::{Caller, Device, Result, communicator, host, release, runtime};

/// How long one host block or collective may take before a release stops waiting for it: for memory that is needed now,
/// and otherwise.
const PATIENCE_IN_NEED: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Routine,
    /// See [`before_collectives`].
    Pause,
    OutOfMemory,
}

/// A safe point. It costs nothing unless something has been dropped.
pub fn drain_releases<C: Caller>(caller: &C) -> Result<(), C::Error> {
    if release::is_pending() { release_finished_work(caller) } else { Ok(()) }
}

/// Also lets go of what finished work held.
pub fn release_finished_work<C: Caller>(caller: &C) -> Result<(), C::Error> {
    reclaim(caller, Occasion::Routine)
}

/// Call before queueing what may have collectives. Several ranks in one process can always have one under way, which
/// lets nothing be freed. So once much has piled up, a rank that no other is waiting for pauses here.
pub(crate) fn before_collectives<C: Caller>(caller: &C, device: Device) -> Result<(), C::Error> {
    runtime::check_process()?;
    let is_leading = || Ok(communicator::has_several_ranks() && !communicator::lagging_cards().contains(&device));
    if release::is_pending() && release::is_overdue() && caller.without_gvl(is_leading)? {
        reclaim(caller, Occasion::Pause)?;
    }
    caller.identify()
}

/// If memory runs out, collects garbage, releases it, and tries once more.
pub(crate) fn retry_after_gc<C: Caller, T>(
    caller: &C,
    mut attempt: impl FnMut() -> Result<T, C::Error>,
) -> Result<T, C::Error> {
    drain_releases(caller)?;
    match attempt() {
        Err(error) if C::is_out_of_memory(&error) => {
            caller.collect_garbage()?;
            reclaim(caller, Occasion::OutOfMemory)?;
            attempt()
        }
        other => other,
    }
}

/// For a call that is quick on an idle device, but in which the driver may wait for the work on a busy one.
pub(crate) fn beside_queued_work<C: Caller, T: Send + 'static>(
    caller: &C,
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T, C::Error> {
    let attempt = caller.without_gvl(|| if retire_finished_work() { call().map(Ok) } else { Ok(Err(call)) })?;
    attempt.or_else(|call| caller.on_worker(call))
}

/// Freeing memory waits for the whole device, so that is put off while the device is busy, unless memory has run out or
/// too much has piled up. Even then it gives up on a host block or a collective that goes on and on, since that may be
/// waiting for this very thread.
fn reclaim<C: Caller>(caller: &C, occasion: Occasion) -> Result<(), C::Error> {
    if runtime::is_forked() || caller.is_in_host_block() {
        return Ok(());
    }
    let (mut has_waited, is_urgent) = (false, occasion == Occasion::OutOfMemory);
    // This thread may be the one that the lagging rank is left to.
    let are_ranks_level = || caller.without_gvl_if_blocking(|| Ok(communicator::lagging_cards().is_empty()));
    if occasion != Occasion::Routine || (release::is_overdue() && are_ranks_level()?) {
        let patience = if is_urgent { PATIENCE_IN_NEED } else { PATIENCE };
        let fence = caller.without_gvl_if_blocking(|| Ok(Fence::for_everything()))?;
        let start = Instant::now();
        caller.wait_until(|limit| {
            // A block that has run for long may be about to end, so an urgent release waits for the full time.
            let stuck_for = host::running_for().max(communicator::longest_wait());
            let is_stuck = stuck_for > patience && (!is_urgent || start.elapsed() > patience);
            // A fault ends the wait too. It is left for a wait that the user asked for to report.
            has_waited = !is_stuck && fence.wait(limit).unwrap_or(true);
            Ok(has_waited || is_stuck)
        })?;
    }
    let is_idle = caller.without_gvl(|| {
        let is_idle = retire_finished_work() && !foreign_capture::is_any_open();
        release::drain_quick();
        if is_idle {
            drain(is_urgent);
        }
        Ok(is_idle)
    })?;
    if has_waited && !is_idle {
        // Other threads have queued more since, and may never leave the device idle.
        caller.on_worker(move || {
            drain(is_urgent);
            Ok(())
        })?;
    }
    Ok(())
}

fn drain(needs_memory: bool) {
    communicator::between_collectives(|| release::drain(needs_memory));
}

/// For the end of the process, when Ruby has dropped every object. Unless work is unfinished, it gives the
/// communicators a moment to send what they still hold. Returns whether none is left.
pub fn close_communicators() -> bool {
    if !communicator::is_any_alive() || runtime::is_forked() {
        return true;
    }
    let (sender, is_idle) = std::sync::mpsc::channel();
    let release = move || {
        let is_idle = retire_finished_work();
        if sender.send(is_idle).is_ok() && is_idle {
            release::drain(true);
        }
    };
    // The driver's calls cannot be given up, but a thread can.
    std::thread::Builder::new().spawn(release).is_ok()
        && is_idle.recv_timeout(PATIENCE) == Ok(true)
        && communicator::wait_until_closed(PATIENCE_IN_NEED)
}
