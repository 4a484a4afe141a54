//! Explaining a deadlock that the gem cannot prevent: another library waits for the device while it holds the GVL,
//! and the device waits for a host block, which needs the GVL.

use std::io::Write;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use engine::host;
use magnus::Ruby;

use crate::define::{Defined, Modules};
use crate::error::Result;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// Missed heartbeats are counted, and not timed, so that a process that was stopped is not taken for a stuck one.
const PATIENCE: u32 = 4;

const WARNING: &str = "cuda_graph: the device is waiting for a host block, which has not been able to get Ruby's GVL for \
    several seconds. If another library is waiting for the device while it holds the GVL, this is a deadlock: make that \
    call release the GVL (ffi: blocking: true; Fiddle: need_gvl: false), or synchronize through this gem first";

pub fn init(modules: Modules) -> Defined {
    functions!(modules; watchdog_run())
}

/// Sends heartbeats under the GVL to a native thread, until that thread has warned or this one is killed.
fn watchdog_run(ruby: &Ruby) -> Result<()> {
    let (heart, beats) = mpsc::channel();
    // If no thread can be had, the first beat fails, and the gem goes without the warning.
    drop(std::thread::Builder::new().name("cuda_graph".to_owned()).spawn(move || listen(&beats)));
    while heart.send(()).is_ok() {
        ruby.thread_sleep(HEARTBEAT)?;
    }
    Ok(())
}

fn listen(beats: &Receiver<()>) {
    let mut missed = 0;
    while missed < PATIENCE {
        match beats.recv_timeout(HEARTBEAT) {
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) if host::is_device_waiting() => missed += 1,
            _ => missed = 0,
        }
    }
    drop(writeln!(std::io::stderr(), "{WARNING}"));
}
