//! Running nvcc so that it can be stopped, along with the tools that it starts.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use libc::pid_t;

use crate::{Error, cancel};

const POLL: Duration = Duration::from_millis(2);
/// How long processes get to end in turn, before all that are left are killed at once.
const PATIENCE: Duration = Duration::from_millis(200);

/// Runs `command` with its output in the file `log`. There is no status if the program that hosts the gem reaped the
/// child first, as `Process.wait` in another thread does.
pub(super) fn run(mut command: Command, log: &Path) -> Result<Option<ExitStatus>, Error> {
    let log = File::create(log)?;
    let mut child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0).spawn()?;
    loop {
        match child.try_wait() {
            Ok(None) if cancel::is_requested() => {
                kill_all(child);
                return Err(Error::Cancelled);
            }
            Ok(None) => sleep(POLL),
            ended => return Ok(ended.unwrap_or_default()),
        }
    }
}

/// Kills from the bottom up, so that each process is reaped by its parent. An orphan stays a zombie until the system's
/// first process reaps it, which in a container may be never.
fn kill_all(mut leader: Child) {
    let (group, deadline) = (leader.id() as pid_t, Instant::now() + PATIENCE);
    while Instant::now() < deadline {
        let members = members(group);
        let childless = members.iter().filter(|(id, _)| members.iter().all(|(_, parent)| parent != id));
        childless.for_each(|(id, _)| kill(*id));
        sleep(POLL);
        if !matches!(leader.try_wait(), Ok(None)) {
            break;
        }
    }
    kill(-group);
    drop(leader.wait());
}

/// A process, or the group that is the negative of `id`.
fn kill(id: pid_t) {
    // SAFETY: it has no preconditions.
    unsafe { libc::kill(id, libc::SIGKILL) };
}

/// Each process of `group`, with its parent.
fn members(group: pid_t) -> Vec<(pid_t, pid_t)> {
    let ids =
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let with_parent = |id: pid_t| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        Some((id, status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?))
    };
    // SAFETY: it has no preconditions.
    ids.filter(|id| unsafe { libc::getpgid(*id) } == group).filter_map(with_parent).collect()
}

/// What `program` prints when given `option`.
pub(super) fn answer(program: &Path, option: &str) -> std::io::Result<String> {
    let mut command = Command::new(program);
    let mut child = command.arg(option).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut text = String::new();
    let read = child.stdout.take().map(|mut output| output.read_to_string(&mut text));
    drop(child.wait());
    read.transpose().map(|_| text)
}
